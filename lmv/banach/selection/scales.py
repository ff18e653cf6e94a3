"""The scales that a kernel leaves at "auto", by cross-validation under the squared loss."""

from functools import cache as memoised
from itertools import repeat

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem
from lmv.banach.real import RealSpace
from lmv.banach.selection.path import Validation, cross_validate
from lmv.banach.solvers.working_set import Solver
from lmv.inputs.ordering import hash_order
from lmv.kernels import Kernel
from lmv.kernels.radial import median_distance
from lmv.losses import Squared

ROWS = 300
"""The choice looks at no more labelled rows than this."""

_CONSTANT = 1e-13  # a spread below this share of the values is rounding
_SAME_SPREAD = 1e-9  # columns whose spreads agree to this share take one scale
_HUGE_SPREAD = 1e12  # dividing by this takes a constant column out of the distances
_STRIDE = 2  # each trial takes every other value of α
_WIDEST, _NARROWEST = 4, -8  # the range of the scale, in doublings of the median distance
_LEAST_GAIN = 0.01  # another scale must lower the loss by this share
# The gain must also be so many standard errors. A narrow kernel that won by luck costs much more
# than a wide one.
_ERRORS_TO_NARROW, _ERRORS_TO_WIDEN = 2.0, 1.0


def median_scales(inputs: Array) -> Array | float:
    """The median distance among the standardised rows, in the unit of each column."""
    low = inputs.min(axis=0)
    high = inputs.max(axis=0)
    # By its standard deviation, a rare category would lie far from all other rows.
    two_valued = ((inputs == low) | (inputs == high)).all(axis=0)
    spreads = np.where(two_valued, high - low, inputs.std(axis=0))
    varies = spreads > _CONSTANT * np.abs(high)
    if not varies.any() or (varies.all() and np.ptp(spreads) <= _SAME_SPREAD * spreads.min()):
        return median_distance(inputs)
    spreads = np.where(varies, spreads, _HUGE_SPREAD * np.maximum(np.abs(high), 1))
    return np.asarray(median_distance(inputs / spreads) * spreads)


def with_median_scales(kernel: Kernel, inputs: Array) -> Kernel:
    """The kernel with `median_scales` for its open scales, so that no column's unit matters."""
    if kernel.trainable_scales:
        kernel = kernel.with_scales(repeat(median_scales(inputs)))
    return kernel.resolved(inputs)


def validated_scale(
    kernel: Kernel, inputs: Array, y: Array, intercept: bool, weights: Array | None = None
) -> Kernel:
    """The kernel with the best multiple of the `median_scales` for all of its open scales."""
    median = median_scales(inputs)
    rows = np.flatnonzero(~np.isnan(y).all(axis=1))
    if len(rows) > ROWS:
        rows = rows[hash_order(inputs[rows])[:ROWS]]

    weights = None if weights is None else weights[rows]

    def scaled(doublings: int) -> Kernel:
        return kernel.with_scales(repeat(median * 2.0**doublings)).resolved(inputs)

    @memoised
    def trial(doublings: int) -> Validation:
        space = RealSpace([scaled(doublings)])
        problem = LassoProblem(space, inputs[rows], y[rows], Squared(), intercept, weights)
        return cross_validate(Solver(problem), _STRIDE)

    def is_better(new: int, old: int) -> bool:
        """Whether the new scale lowers the held-out errors by more than chance explains.

        The paired test takes their sizes, since a few large errors would rule one of the squares.
        """
        after = np.linalg.norm(trial(new).gradients, axis=-1)
        before = np.linalg.norm(trial(old).gradients, axis=-1)
        in_both = ~np.isnan(after + before)
        if in_both.sum() < 2:
            return False
        after = after[in_both]
        before = before[in_both]
        gains = before - after
        standard_errors = _ERRORS_TO_NARROW if new < old else _ERRORS_TO_WIDEN
        significant = np.mean(gains) > standard_errors * np.std(gains) / np.sqrt(len(gains))
        return bool(significant and after @ after < (1 - _LEAST_GAIN) * (before @ before))

    def least_loss(doublings: int) -> float:
        return min(trial(doublings).losses.values())

    if not (len(rows) and kernel.trainable_scales):
        return scaled(0)
    best = 0
    for step in (-2, 2):
        tried = step
        while _NARROWEST <= tried <= _WIDEST:
            if is_better(tried, best):
                best = tried
            # Scales that are far too wide all underfit alike, so a tie is no reason to stop.
            elif not (step < 0 and trial(tried).underfits and not is_better(best, tried)):
                break
            tried += step
        if best:
            refinements = [near for near in (best - 1, best + 1) if is_better(near, best)]
            return scaled(min(refinements, key=least_loss, default=best))
    return scaled(0)
