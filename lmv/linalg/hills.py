"""Local maxima: among a set of points, and between them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from lmv.arrays import Array, Indices

_NEIGHBOURS = 5  # off a line, a peak is the highest of this many nearest points, itself included
_STEPS = 60
_GROWTH = 3  # a step is at most this many times the last, so that it stays on its hill
_FIRST, _DIFFERENCE, _SETTLED = 0.05, 1e-4, 1e-7  # in the unit of the coordinates


class Neighbourhood:
    """Of distinct points. On a line they are sorted."""

    def __init__(self, points: Array, units: Array | float = 1.0) -> None:
        """Distances count each column in its unit."""
        self.points, self._units = points, units

    def peaks(self, heights: Array, above: float) -> Indices:
        """The points where a column of `heights` has a local maximum above this level.

        The highest come first.
        """
        if self.points.shape[1] == 1:
            peak = heights > above
            peak[1:] &= heights[1:] >= heights[:-1]
            peak[:-1] &= heights[:-1] > heights[1:]
        else:
            peak = (heights > above) & (heights >= heights[self.nearest].max(axis=1))
        found = np.flatnonzero(peak.any(axis=1))
        return found[np.argsort(-(heights[found] * peak[found]).max(axis=1), kind="stable")]

    @cached_property
    def nearest(self) -> Indices:
        """For each point: itself, and then the nearest others."""
        count, size = min(_NEIGHBOURS, len(self.points)), len(self.points)
        if self.points.shape[1] == 1:
            places = np.abs(np.arange(size)[:, None] + np.array([0, 1, -1, 2, -2])[:count])
            return np.asarray(size - 1 - np.abs(size - 1 - places))
        points = self.points / self._units
        search = NearestNeighbors(n_neighbors=count).fit(points)
        return np.asarray(search.kneighbors(points, return_distance=False))


def climb(
    hills: Callable[[Array], Array], x: Array, which: Indices, unit: Array, box: Array
) -> tuple[Array, Array]:
    """The top of each point's hill and its height, in the column of `hills` that it is to climb.

    Steps follow the slope, with the length of Barzilai and Borwein. `box` has the least and the
    largest coordinates allowed.
    """
    columns = x.shape[1]
    stencil = _DIFFERENCE * np.vstack([np.zeros(columns), np.eye(columns), -np.eye(columns)])

    def look(at: Array, which: Indices) -> tuple[Array, Array]:
        trials = np.clip(at[:, None] + stencil * unit, *box).reshape(-1, columns)
        values = hills(trials)[np.arange(len(trials)), which.repeat(len(stencil))]
        values = values.reshape(len(at), len(stencil))
        return values[:, 0], values[:, 1 : columns + 1] - values[:, columns + 1 :]

    x, (heights, slopes) = x.copy(), look(x, which)
    lengths, rows = np.full(len(x), _FIRST), np.arange(len(x))
    for _ in range(_STEPS):
        steep = np.linalg.norm(slopes[rows], axis=1)
        going = (steep > 0) & (lengths[rows] > _SETTLED)
        if not len(rows := rows[going]):
            break
        way = slopes[rows] / steep[going, None]
        ahead = np.clip(x[rows] + lengths[rows, None] * way * unit, *box)
        found, turned = look(ahead, which[rows])
        rose, bend = found > heights[rows], np.vecdot(slopes[rows] - turned, way)
        left = np.where(rose, np.linalg.norm(turned, axis=1), steep[going])
        most = np.where(rose, _GROWTH, 1 / _GROWTH)
        lengths[rows] *= left / np.maximum(bend, left / most + 1e-300)
        moved = rows[rose]
        x[moved], heights[moved], slopes[moved] = ahead[rose], found[rose], turned[rose]
    return x, heights
