"""The rows of a table as a model sees them: a point in each view, and a region."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.kernels.radial import median_distance


@dataclass(frozen=True, eq=False)
class Sample:
    points: Sequence[Array]
    """The columns of each view. A row that lacks a view holds NaN in all of them."""
    weights: Array
    """Of each view in the mean."""
    regions: Indices

    @property
    def rows(self) -> int:
        return len(self.regions)

    @property
    def views(self) -> int:
        return len(self.points)

    @cached_property
    def present(self) -> Mask:
        """Whether each row has each view."""
        return np.column_stack([~np.isnan(points[:, 0]) for points in self.points])

    @cached_property
    def shares(self) -> Array:
        """The share of each view in each row's value: a weighted mean of the views that it has."""
        weights = self.present * self.weights
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def medians(self) -> list[float]:
        """Each view's median distance, which the default kernel and the joint graph share."""
        return [median_distance(self.own_points(view)) for view in range(self.views)]

    def own_points(self, view: int) -> Array:
        """The points of the rows that have this view."""
        has = self.present[:, view]
        return self.points[view] if has.all() else self.points[view][has]

    def joint_points(self, rows: Indices, views: Sequence[int] = ()) -> Array:
        """These views, or all, side by side. Their median distances give them a common unit."""
        units = self.medians if self.views > 1 else [1.0]
        return np.hstack([self.points[v][rows] / units[v] for v in views or range(self.views)])
