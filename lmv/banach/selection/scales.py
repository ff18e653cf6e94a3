"""The scales that a kernel leaves at "auto", by cross-validation under the squared loss."""

from functools import cache as memoised
from itertools import repeat

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem
from lmv.banach.real import RealSpace
from lmv.banach.selection.path import Validation, cross_validate
from lmv.banach.solvers.working_set import Solver
from lmv.kernels import Kernel
from lmv.kernels.cloud import shuffled
from lmv.kernels.radial import median_distance
from lmv.losses import Squared

ROWS = 300
"""The choice looks at no more labelled rows than this."""

_CONSTANT = 1e-13  # a spread below this share of the values is rounding
_ALIKE = 1e-9  # spreads that agree so well take one scale
_IDLE = 1e12  # the spread that takes a constant column out of the distances
_STRIDE = 2
_WIDEST, _NARROWEST = 4, -8  # doublings of the median distance
_GAIN = 0.01  # the least share of the loss that is worth another scale
# Standard errors of the gain. A narrow kernel that won by luck costs much more than a wide one.
_NARROWER, _WIDER = 2.0, 1.0


def median_scales(inputs: Array) -> Array | float:
    """The median distance among the standardised rows, in the unit of each column."""
    spreads, low, high = inputs.std(axis=0), inputs.min(axis=0), inputs.max(axis=0)
    # By its standard deviation, a rare category would lie far from all other rows.
    two_valued = ((inputs == low) | (inputs == high)).all(axis=0)
    spreads = np.where(two_valued, high - low, spreads)
    varies = spreads > _CONSTANT * np.abs(high)
    if not varies.any() or (varies.all() and np.ptp(spreads) <= _ALIKE * spreads.min()):
        return median_distance(inputs)
    spreads = np.where(varies, spreads, _IDLE * np.maximum(np.abs(high), 1))
    return np.asarray(median_distance(inputs / spreads) * spreads)


def with_median_scales(kernel: Kernel, inputs: Array) -> Kernel:
    """Resolved, so that no scale that was left open depends on the columns' units."""
    if kernel.open_scales:
        kernel = kernel.with_scales(repeat(median_scales(inputs)))
    return kernel.resolved(inputs)


def validated_scale(kernel: Kernel, inputs: Array, y: Array, intercept: bool) -> Kernel:
    """All open scales become one multiple of the `median_scales`."""
    median, rows = median_scales(inputs), np.flatnonzero(~np.isnan(y).all(axis=1))
    rows = rows[shuffled(inputs[rows])[:ROWS]] if len(rows) > ROWS else rows

    def scaled(doublings: int) -> Kernel:
        return kernel.with_scales(repeat(median * 2.0**doublings)).resolved(inputs)

    @memoised
    def trial(doublings: int) -> Validation:
        space = RealSpace([scaled(doublings)])
        problem = LassoProblem(space, inputs[rows], y[rows], Squared(), intercept)
        return cross_validate(Solver(problem), _STRIDE)

    def gains(new: int, old: int) -> bool:
        """By more than chance explains. A few large errors would rule a test of the squares."""
        after, before = (np.linalg.norm(trial(own).slopes, axis=-1) for own in (new, old))
        if (both := ~np.isnan(after + before)).sum() < 2:
            return False
        after, before, doubt = after[both], before[both], _NARROWER if new < old else _WIDER
        clear = np.mean(before - after) > doubt * np.std(before - after) / np.sqrt(len(after))
        return bool(clear and after @ after < (1 - _GAIN) * (before @ before))

    best = 0
    for step in (-2, 2) if len(rows) and kernel.open_scales else ():
        tried = best
        while _NARROWEST <= (tried := tried + step) <= _WIDEST:
            if gains(tried, best):
                best = tried
            # A scale that is far too wide sees no more of a wiggly target than a wider one.
            elif not (step < 0 and trial(tried).unexplained and not gains(best, tried)):
                break
        if best:
            near = [own for own in (best - 1, best + 1) if gains(own, best)]
            return scaled(min(near, key=lambda own: min(trial(own).losses.values()), default=best))
    return scaled(best)
