"""Rows seen through several views, each with its own kernel and weight."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.kernels import Gaussian, Kernel
from lmv.kernels.radial import median_distance
from lmv.progress import blocks


@dataclass(frozen=True, eq=False)
class Views:
    """A table cut into views. A row that lacks a view holds NaN in all of that view's columns."""

    points: Sequence[Array]
    given_kernels: Sequence[Kernel]
    """A kernel for each view, whose scale may still be "median"."""
    weights: Array
    _medians: dict[int, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def rows(self) -> int:
        return len(self.points[0])

    @property
    def count(self) -> int:
        return len(self.points)

    @cached_property
    def present(self) -> Mask:
        """Whether each row has each view."""
        return np.column_stack([~np.isnan(points[:, 0]) for points in self.points])

    @cached_property
    def members(self) -> list[Indices]:
        """The rows that have each view."""
        return [np.flatnonzero(column) for column in self.present.T]

    @cached_property
    def shares(self) -> Array:
        """The combination C of each row: a weighted mean of the views that it has."""
        weights = self.present * self.weights
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def kernels(self) -> list[Kernel]:
        return [
            Gaussian(self.median(view))
            if kernel == Gaussian()
            else kernel.resolved(self.own_points(view))
            for view, kernel in enumerate(self.given_kernels)
        ]

    def own_points(self, view: int) -> Array:
        """The points of the rows that have this view."""
        whole = len(self.members[view]) == self.rows
        return self.points[view] if whole else self.points[view][self.members[view]]

    def median(self, view: int) -> float:
        """The view's median distance, which the default kernel and the joint graph share."""
        if view not in self._medians:
            self._medians[view] = median_distance(self.own_points(view))
        return self._medians[view]

    def gram(self, view: int, rows: Indices | slice, centres: Array) -> Array:
        """The view's kernel between rows and the points `centres`; 0 for a row that lacks it."""
        points, has = self.points[view][rows], self.present[rows, view]
        if has.all():
            return self.kernels[view].matrix(points, centres)
        gram = np.zeros((len(points), len(centres)))
        if has.any():
            gram[has] = self.kernels[view].matrix(points[has], centres)
        return gram

    def sample_grams(self) -> list[Array]:
        """Each view's kernel among a few of its rows."""
        samples = [rows[:: 1 + len(rows) // 32] for rows in self.members]
        return [self.gram(view, rows, self.points[view][rows]) for view, rows in enumerate(samples)]

    def values(self, coef: Array, at: Sequence[Array]) -> Array:
        """C K a at new rows, for coefficients of shape (rows, views, outputs) on these rows."""
        new = Views(at, self.kernels, self.weights)
        values = np.zeros((new.rows, coef.shape[2]))
        for view in range(self.count):
            used = np.flatnonzero(coef[:, view].any(axis=1))
            centres, weights = self.points[view][used], coef[used, view]
            for part in blocks(new.rows if len(used) else 0, len(used), "Predicting"):
                own = new.gram(view, part, centres) @ weights
                values[part] += new.shares[part, view, None] * own
        return values
