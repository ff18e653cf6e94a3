"""The rows of a table as a model sees them: a point in each view, and a region."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

from lmv.arrays import Array, Indices, Mask
from lmv.kernels import Kernel, OperatorKernel
from lmv.kernels.cloud import Cloud, shuffled
from lmv.kernels.radial import median_distance


@dataclass(frozen=True, eq=False)
class Sample:
    points: Sequence[Array]
    """The columns of each view. A row that lacks a view holds NaN in all of them."""
    weights: Array
    """Of each view in the mean."""
    regions: Indices
    parts: "Sample | None" = None
    """The views that stand side by side in its one view, if they do."""
    _clouds: dict[int, Cloud] = field(default_factory=dict, init=False)
    _medians: dict[int, float] = field(default_factory=dict, init=False)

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

    def median(self, view: int) -> float:
        """The view's median distance: a kernel's "median" scale, and a unit in the joint graph."""
        if view not in self._medians:
            self._medians[view] = median_distance(self.own_points(view))
        return self._medians[view]

    def own_points(self, view: int) -> Array:
        """The points of the rows that have this view."""
        has = self.present[:, view]
        return self.points[view] if has.all() else self.points[view][has]

    def take(self, rows: Indices) -> "Sample":
        points, parts = [own[rows] for own in self.points], self.parts and self.parts.take(rows)
        return Sample(points, self.weights, self.regions[rows], parts)

    def followed_by(self, other: "Sample") -> "Sample":
        points = list(map(np.vstack, zip(self.points, other.points, strict=True)))
        parts = self.parts and other.parts and self.parts.followed_by(other.parts)
        return Sample(points, self.weights, np.append(self.regions, other.regions), parts)

    @property
    def table(self) -> Array:
        """All that tells one row from another."""
        return np.column_stack([*self.points, self.regions])

    def order(self, rows: Indices) -> Indices:
        """These rows as if at random, but whatever order they came in."""
        return rows[shuffled(np.nan_to_num(self.take(rows).table))]

    def cloud(self, view: int = 0) -> Cloud:
        if view not in self._clouds:
            self._clouds[view] = Cloud.of(self.own_points(view))
        return self._clouds[view]

    def resolved(
        self, kernel: OperatorKernel, view: int = 0, scales: bool = True
    ) -> OperatorKernel:
        """With this view's rows and median distance filled in. "auto" takes that with `scales`."""

        points = self.own_points(view)

        def shared(leaf: Any) -> Any:
            return replace(leaf, scale=self.median(view)) if leaf.median_scale else leaf

        def fill(own: Kernel, _output: int | None) -> Kernel:
            own = own.with_leaves(shared)
            return own.resolved(points) if scales else own.with_medians(points)

        return self.with_rows(kernel, view).with_scalars(fill)

    def with_rows(self, kernel: OperatorKernel, view: int = 0) -> OperatorKernel:
        """With this view's rows wherever it depends on them."""
        if not any(leaf.needs_rows for leaf in kernel.leaves()):
            return kernel
        return kernel.with_scalars(lambda own, _: own.on(self.cloud(view)))

    @cached_property
    def joined(self) -> "Sample":
        """All views side by side as one. An absent view stands at its mean."""
        if self.views == 1:
            return self
        points = np.hstack(self.points)
        if not self.present.all():
            with warnings.catch_warnings(action="ignore"):  # new rows may all lack a view
                points = np.where(np.isnan(points), np.nanmean(points, axis=0), points)
        return Sample([points], np.ones(1), self.regions, self)

    def filled_from(self, donors: "Sample") -> "Sample":
        """`joined`, with each absent view as the mean of the nearest donors' by the other views."""
        lacking = ~self.present.all(axis=1)
        if not lacking.any():
            return self.joined
        cloud, points = donors.joined.cloud(), np.hstack(self.points)
        centre, spread = cloud.moments
        spread = np.where(cloud.varies, spread, 1)
        imputer = KNNImputer().fit((cloud.points - centre) / spread)
        filled = imputer.transform((points[lacking] - centre) / spread) * spread + centre
        points[lacking] = np.where(np.isnan(points[lacking]), filled, points[lacking])
        return replace(self.joined, points=[points])

    def joint_points(self, rows: Indices, views: Sequence[int] = ()) -> Array:
        """These views, or all, side by side. Their median distances give them a common unit."""
        if self.views == 1:
            return self.points[0][rows]
        return np.hstack(
            [self.points[v][rows] / self.median(v) for v in views or range(self.views)]
        )


def like_views(points: Array, views: Sequence[Array]) -> list[Array]:
    """Columns that stand side by side, parted as these views' are."""
    ends = np.cumsum([own.shape[1] for own in views[:-1]], dtype=int)
    return list(map(np.ascontiguousarray, np.split(points, ends, axis=1)))
