"""The starting points of a problem in label space."""

import numpy as np

from lmv.arrays import Array
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers.bounds import QuadraticMinorant
from lmv.starts import StartDesign, first_values


def first_betas(objective: Objective, starts: range, design: StartDesign) -> Array:
    """Each start's β: the ridge fit to its z."""
    labels = objective.labels
    z = first_values(starts, design, labels.values, _box(objective), labels.guess)
    return objective.reduction.solve(objective.shift, z)


def _box(objective: Objective) -> tuple[Array, Array]:
    """The box outside which I exceeds I(0). Losses with no floor give tangents, or else a guess."""
    labels = objective.labels
    zero = np.zeros((1, labels.size))
    attained = labels.at_zero
    minorant = QuadraticMinorant(labels.floor, zero[0])
    if not np.isfinite(minorant.minimum):
        minorant = QuadraticMinorant.below(objective, objective.at(zero))
    if not np.isfinite(minorant.minimum):
        minorant = QuadraticMinorant(attained - abs(attained) - 1, zero[0])
    return minorant.box(objective, attained)
