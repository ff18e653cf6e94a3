"""What the model predicts for labels that it is not shown."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Objective, Reduction
from lmv.hilbert.solvers.local import run_starts
from lmv.progress import steps
from lmv.solution import START_BLOCK, Status
from lmv.starts import StartDesign, best_start
from lmv.validation import Centre, held_out_residuals

LARGE_FOLD = 2000
"""A fold of more components is refitted, since the closed form needs its dense block."""


def held_out(
    reduction: Reduction,
    labels: Labels,
    folds: Indices,
    centres: Sequence[Centre] = (),
    *,
    apart: bool = False,
    starts: int = START_BLOCK,
    design: StartDesign = StartDesign(),  # noqa: B008
) -> Array:
    """The z of each label component while its whole fold is hidden; NaN where its fold is −1.

    Every label keeps the weight 1/l that it has in the full problem. Each fold fits the
    `centres` anew, since a hidden label would reach its own prediction through them.
    """
    names, sizes = np.unique(folds[folds >= 0], return_counts=True)
    folds = np.where(folds >= 0, np.searchsorted(names, folds), -1)
    shifts = [(centre, centre.shifts(labels.values, folds, len(names))) for centre in centres]
    refitted = np.flatnonzero((sizes > LARGE_FOLD) | (not labels.squared))
    predicted = np.full(labels.size, np.nan)
    if len(refitted) < len(names):
        rest = np.where(np.isin(folds, refitted), -1, folds)
        inverse = reduction.inverse(labels.divisors)
        predicted = labels.values - held_out_residuals(inverse, labels.values, rest, shifts, apart)
    for fold in steps(refitted.tolist(), "Refitting the folds"):
        hidden = folds == fold
        offsets = np.zeros(labels.size)
        for centre, shift in shifts:
            offsets[centre.components] = centre.weights @ shift[fold]
        moved = labels.shifted(offsets)
        z = _refit(reduction, moved, ~hidden, min(starts, START_BLOCK), design, names[fold])
        predicted[hidden] = (z + offsets)[hidden]
    return predicted


def _refit(
    reduction: Reduction, labels: Labels, kept: Mask, starts: int, design: StartDesign, fold: int
) -> Array:
    """z on all components, from a solve that sees only the kept ones."""
    beta = np.zeros(labels.size)
    if kept.any():
        objective = Objective(reduction.keep(kept), labels.keep(kept))
        # Where the objective is proved convex, every start would end at the same point.
        tried = range(1 if objective.convex else starts)
        best, _ = best_start(partial(run_starts, objective, design=design), tried)
        status = Status(best.status[0])
        if status != Status.CONVERGED:
            message = f"The solve without fold {fold} ended as {status.name.lower()}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        beta[kept] = best.points.beta[0]
    return reduction.apply(beta)
