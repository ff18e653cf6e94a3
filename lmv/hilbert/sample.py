"""The rows of a table as a model sees them: a point in each view, and a region."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.inputs.ordering import hash_order
from lmv.inputs.transform import InputTransform, kept_rows
from lmv.kernels import Kernel, OperatorKernel
from lmv.kernels.base import fitted_parts
from lmv.kernels.radial import median_distance

AnyKernel = TypeVar("AnyKernel", Kernel, OperatorKernel)


@dataclass(frozen=True, eq=False)
class Sample:
    points: Sequence[Array]
    """The columns of each view. A row that lacks a view holds NaN in all of them."""
    weights: Array
    """Each view's weight in the mean over views."""
    regions: Indices
    parts: "Sample | None" = None
    """Where its one view is several views side by side, those views."""
    stored: Sequence[Mapping[str, Any] | None] = ()
    """What `saved_transform` gave for each view, if the rows come from a store."""
    groups: Indices | None = None
    """Of rows that are to be predicted, the fit's number for each one's group."""
    _transforms: dict[int, InputTransform] = field(default_factory=dict, init=False)
    _medians: dict[int, float] = field(default_factory=dict, init=False)

    @classmethod
    def of_points(cls, points: Array) -> "Sample":
        """One view and one region."""
        return cls([points], np.ones(1), np.zeros(len(points), dtype=np.intp))

    @property
    def n_rows(self) -> int:
        return len(self.regions)

    @property
    def n_views(self) -> int:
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
            self._medians[view] = median_distance(self.view_points(view))
        return self._medians[view]

    def view_points(self, view: int) -> Array:
        """The points of the rows that have this view."""
        present = self.present[:, view]
        return self.points[view] if present.all() else self.points[view][present]

    def take(self, rows: Indices) -> "Sample":
        points = [view[rows] for view in self.points]
        parts = self.parts and self.parts.take(rows)
        groups = None if self.groups is None else self.groups[rows]
        return Sample(points, self.weights, self.regions[rows], parts, groups=groups)

    def followed_by(self, other: "Sample") -> "Sample":
        points = list(map(np.vstack, zip(self.points, other.points, strict=True)))
        parts = self.parts and other.parts and self.parts.followed_by(other.parts)
        return Sample(points, self.weights, np.append(self.regions, other.regions), parts)

    @property
    def table(self) -> Array:
        """Each row's points and region side by side, which is all that tells rows apart."""
        return np.column_stack([*self.points, self.regions])

    def order(self, rows: Indices) -> Indices:
        """These rows in an order that looks random, and does not depend on the one given."""
        return rows[hash_order(np.nan_to_num(self.take(rows).table))] if len(rows) else rows

    def transform(self, view: int = 0) -> InputTransform:
        """The view's rows as a kernel may know them."""
        if view not in self._transforms:
            points = self.view_points(view)
            stored = self.stored[view] if self.stored else None
            if stored:
                self._transforms[view] = InputTransform(points[stored["rows"]], stored["parts"])
            else:
                self._transforms[view] = InputTransform.of(points)
        return self._transforms[view]

    def saved_transform(self, view: int, kernels: Sequence[Kernel]) -> dict[str, Any] | None:
        """All that these kernels have fitted to the view's rows, as plain arrays."""
        if not any(leaf.needs_rows for kernel in kernels for leaf in kernel.leaves()):
            return None
        parts = fitted_parts(kernels, self.transform(view))
        return {"rows": kept_rows(self.view_points(view)), "parts": parts}

    def resolved(
        self, kernel: OperatorKernel, view: int = 0, scales: bool = True
    ) -> OperatorKernel:
        """The kernel with this view's rows and median distance filled in.

        With `scales`, a scale of "auto" becomes the median distance too.
        """
        points = self.view_points(view)

        def with_median(leaf: Any) -> Any:
            return replace(leaf, scale=self.median(view)) if leaf.median_scale else leaf

        def resolve(scalar: Kernel, _output: int | None) -> Kernel:
            scalar = scalar.with_leaves(with_median)
            return scalar.resolved(points) if scales else scalar.with_medians(points)

        return self.with_rows(kernel, view).with_scalars(resolve)

    def with_rows(self, kernel: AnyKernel, view: int = 0) -> AnyKernel:
        """The kernel with this view's rows, wherever it depends on the training rows."""
        if not any(leaf.needs_rows for leaf in kernel.leaves()):
            return kernel
        return kernel.on(self.transform(view))

    def without_rows(self, kernel: AnyKernel, view: int = 0) -> AnyKernel:
        """The kernel without its training rows, if `with_rows` would give them back."""
        if not any(leaf.needs_rows for leaf in kernel.leaves()):
            return kernel
        bare = kernel.on(None)
        return bare if self.with_rows(bare, view) == kernel else kernel

    @cached_property
    def joined(self) -> "Sample":
        """All views side by side as one. An absent view stands at its mean."""
        if self.n_views == 1:
            return self
        points = np.hstack(self.points)
        if not self.present.all():
            with warnings.catch_warnings(action="ignore"):  # new rows may all lack a view
                points = np.where(np.isnan(points), np.nanmean(points, axis=0), points)
        return Sample([points], np.ones(1), self.regions, self, groups=self.groups)

    def joint_points(self, rows: Indices, views: Sequence[int] = ()) -> Array:
        """These views, or all, side by side. Their median distances give them a common unit."""
        if self.n_views == 1:
            return self.points[0][rows]
        return np.hstack(
            [self.points[v][rows] / self.median(v) for v in views or range(self.n_views)]
        )
