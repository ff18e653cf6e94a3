"""Local maxima of a function: among given points, and between them by gradient ascent."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from lmv.arrays import Array, Indices

_NEIGHBOURS = 5  # the size of a point's neighbourhood, itself included
_GROWTH = 3  # a step is at most this many times the last, so that it stays near its maximum
_DIFFERENCE_STEP = 1e-4  # the spacing of the central differences, in the columns' units

BatchObjective = Callable[[Array, Indices], Array]
"""Maps trial points, indexed by start, trial and column, to values indexed by start and trial.

Its second argument numbers the starts that are still moving. Each start's first trial is the point
at which the gradient is wanted.
"""


class Neighbourhood:
    """The nearest-neighbour graph of distinct points. Points on a line must be sorted."""

    def __init__(self, points: Array, units: Array | float = 1.0) -> None:
        """Distances measure each column in its entry of `units`."""
        self.points = points
        self._units = units

    def peaks(self, values: Array, above: float) -> Indices:
        """The points where a column of `values` has a local maximum above this level.

        The largest maxima come first.
        """
        if self.points.shape[1] == 1:
            is_peak = values > above
            is_peak[1:] &= values[1:] >= values[:-1]
            is_peak[:-1] &= values[:-1] > values[1:]
        else:
            is_peak = (values > above) & (values >= values[self.nearest].max(axis=1))
        peaks = np.flatnonzero(is_peak.any(axis=1))
        peak_values = (values[peaks] * is_peak[peaks]).max(axis=1)
        return peaks[np.argsort(-peak_values, kind="stable")]

    @cached_property
    def nearest(self) -> Indices:
        """A row for each point, with its index and then those of its nearest neighbours."""
        size = len(self.points)
        count = min(_NEIGHBOURS, size)
        if self.points.shape[1] == 1:
            # An index beyond either end is reflected back into the range.
            places = np.abs(np.arange(size)[:, None] + np.array([0, 1, -1, 2, -2])[:count])
            return np.asarray(size - 1 - np.abs(size - 1 - places))
        points = self.points / self._units
        search = NearestNeighbors(n_neighbors=count).fit(points)
        return np.asarray(search.kneighbors(points, return_distance=False))


def climb(
    objective: BatchObjective,
    starts: Array,
    units: Array,
    low: Array | float,
    high: Array | float,
    *,
    steps: int = 60,
    first_step: Array | float = 0.05,
    last_step: float = 1e-7,
) -> tuple[Array, Array]:
    """A local maximum near each start, within the bounds `low` and `high`, and its value.

    This is projected gradient ascent, with central differences and the step lengths of Barzilai
    and Borwein. A step is taken only if it raises the value, and a start stops once its step is
    down to `last_step`. Lengths measure each column in its unit, and a unit of 0 fixes the column.
    """
    free = np.flatnonzero(units)
    axes = np.zeros((len(free), len(units)))
    axes[np.arange(len(free)), free] = 1
    stencil = _DIFFERENCE_STEP * np.vstack([np.zeros(len(units)), axes, -axes]) * units

    def evaluate(points: Array, rows: Indices) -> tuple[Array, Array]:
        """The values at these points, and a fixed multiple of the gradients."""
        trials = objective(np.clip(points[:, None] + stencil, low, high), rows)
        gradients = np.zeros(points.shape)
        gradients[:, free] = trials[:, 1 : len(free) + 1] - trials[:, len(free) + 1 :]
        return trials[:, 0], gradients

    x = starts.copy()
    rows = np.arange(len(x))
    values, gradients = evaluate(x, rows)
    lengths = np.full(len(x), first_step)
    for _ in range(steps):
        slopes = np.linalg.norm(gradients[rows], axis=1)
        moving = (slopes > 0) & (lengths[rows] > last_step)
        rows = rows[moving]
        if not len(rows):
            break
        slopes = slopes[moving]
        directions = gradients[rows] / slopes[:, None]
        trial = np.clip(x[rows] + lengths[rows, None] * directions * units, low, high)
        trial_values, trial_gradients = evaluate(trial, rows)
        rose = trial_values > values[rows]
        # The next length is the slope over the curvature, which the secant of this step estimates.
        slope_change = np.vecdot(gradients[rows] - trial_gradients, directions)
        next_slopes = np.where(rose, np.linalg.norm(trial_gradients, axis=1), slopes)
        most_growth = np.where(rose, _GROWTH, 1 / _GROWTH)
        lengths[rows] *= next_slopes / np.maximum(slope_change, next_slopes / most_growth + 1e-300)
        moved = rows[rose]
        x[moved] = trial[rose]
        values[moved] = trial_values[rose]
        gradients[moved] = trial_gradients[rose]
    return x, values
