"""Each training row's nearest neighbours, as a value of plain arrays that a store keeps."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from lmv.arrays import Array, Indices
from lmv.inputs.ordering import bounding_box
from lmv.linalg.neighbors import closest
from lmv.scaling import column_moments

_TIE = 1e-6  # the share of a row's mean square by which an earlier row wins among equally near ones
_MANY_VALUES = 20  # a column with no more distinct values keeps its whole range
_WIDER = 3  # the whole range gives way to the trimmed one once it is this many times as wide


def trimmed_ranges(points: Array) -> Array:
    """Each column's range, without its outermost thousandths where those make most of it."""
    ranges = bounding_box(points)[1]
    for column, values in enumerate(map(np.unique, points.T)):
        if len(values) > _MANY_VALUES and np.isfinite(ranges[column]):
            cut = 1 + len(values) // 1000
            trimmed = values[-1 - cut] - values[cut]
            if _WIDER * trimmed < ranges[column]:
                ranges[column] = trimmed
    return ranges


@dataclass(frozen=True, eq=False)
class NearestRows:
    """Distances are between weighted columns, each in units of its trimmed range."""

    name: ClassVar[str] = "nearest"
    centre: Array
    ranges: Array
    weights: Array
    tie_breaks: Array
    """One more coordinate of each training row, so that rounding decides no equal distances."""
    neighbours: Indices
    """The nearest other rows of each training row, the nearest first."""
    squares: Array
    """The squared distances to those rows."""

    @classmethod
    def fit(cls, points: Array, weights: Array, count: int) -> Self:
        centre = column_moments(points)[0]
        ranges = trimmed_ranges(points)
        placed = (points - centre) / ranges * weights
        handicaps = _TIE * np.linspace(0, 1, len(points)) * np.mean(placed**2) * placed.shape[1]
        tie_breaks = np.sqrt(handicaps)
        nodes = np.column_stack([placed, tie_breaks])
        queries = np.column_stack([placed, np.zeros(len(points))])
        return cls(centre, ranges, weights, tie_breaks, *closest(nodes, queries, count, True))

    def nodes(self, points: Array) -> Array:
        """The training rows in the coordinates that are searched."""
        return np.column_stack([self._placed(points), self.tie_breaks])

    def queries(self, x: Array) -> Array:
        """Any rows in those coordinates."""
        return np.column_stack([self._placed(x), np.zeros(len(x))])

    def _placed(self, x: Array) -> Array:
        return np.asarray((x - self.centre) / self.ranges * self.weights)
