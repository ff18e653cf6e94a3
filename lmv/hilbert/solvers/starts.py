"""Where the starts of a problem in label space set out."""

import numpy as np

from lmv.arrays import Array
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers.bounds import Bowl
from lmv.starts import StartDesign, first_values


def first_betas(objective: Objective, starts: range, design: StartDesign) -> Array:
    """Each start's β: the ridge fit to its z."""
    labels = objective.labels
    z = first_values(starts, design, labels.values, _box(objective), labels.guess)
    return objective.reduction.solve(objective.shift, z)


def _box(objective: Objective) -> tuple[Array, Array]:
    """The box for U = I(0). Losses with no floor take their tangents, or else a guess."""
    labels = objective.labels
    zero = np.zeros((1, labels.size))
    attained = labels.at_zero
    bowl = Bowl(labels.floor, zero[0])
    if not np.isfinite(bowl.least):
        bowl = Bowl.below(objective, objective.at(zero))
    if not np.isfinite(bowl.least):
        bowl = Bowl(attained - abs(attained) - 1, zero[0])
    return bowl.box(objective, attained)
