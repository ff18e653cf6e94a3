"""The exact elimination for one output, view by view.

A system is that of γ_A = 1, with `within` = γ_W / γ_A and `between` = γ_B / γ_A. Scaling every γ
only divides G and a, so one system serves them all. It knows no label.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lmv.arrays import Array, Indices
from lmv.hilbert.multiview.graphs import Laplacian
from lmv.hilbert.multiview.views import Views
from lmv.linalg.grams import Dense, LowRank
from lmv.linalg.triangles import (
    cholesky,
    divide,
    inner_triangle,
    lower_outer,
    lower_quotient,
    pivoted_cholesky,
    reverse_cholesky,
)
from lmv.progress import blocks, steps

_COLUMNS = 128


class System(Protocol):
    def gram(self, rows: Indices) -> Dense | LowRank:
        """G = E K (I + M K)⁻¹ Eᵀ for labels on these rows."""

    def lift(self, rows: Indices, beta: Array) -> Array:
        """The coefficients by row, view and output, for β with a column for each output."""


class Supervised:
    """M = 0, so only the labelled rows take part."""

    def __init__(self, views: Views) -> None:
        self._views = views

    def gram(self, rows: Indices) -> Dense:
        views, total = self._views, np.zeros((len(rows), len(rows)))
        for view in range(views.count):
            has = np.flatnonzero(views.present[rows, view])
            if len(has):
                own, shares = rows[has], views.shares[rows[has], view]
                gram = views.gram(view, own, views.points[view][own])
                gram *= shares
                gram *= shares[:, None]
                total[_cells(has, slice(None), len(rows))] += gram
        return Dense(total)

    def lift(self, rows: Indices, beta: Array) -> Array:
        coef = np.zeros((self._views.rows, self._views.count, beta.shape[1]))
        coef[rows] = self._views.shares[rows, :, None] * beta[:, None]
        return coef


class Features:
    """One view's kernel as K = Φ Φᵀ, with the rows that have the view put in pivot order."""

    def __init__(self, views: Views, view: int) -> None:
        members, points = views.members[view], views.own_points(view)
        gram = np.zeros((len(members),) * 2)
        for part in blocks(*gram.shape, "Computing a kernel"):
            gram[part, : part.stop] = views.gram(view, members[part], points[: part.stop])
        self.order, self.matrix = pivoted_cholesky(gram)
        self.rows: Indices = members[self.order]
        self.places = np.zeros(views.rows, dtype=np.intp)
        """Where each row of the table stands in Φ. For a row that lacks the view, anywhere."""
        self.places[self.rows] = np.arange(len(self.rows))
        rank = self.matrix.shape[1]
        self.centres, self.top = self.rows[:rank], self.matrix[:rank]

    def values(self, coef: Array) -> Array:
        """K a on `rows`, for a view's coefficients that are zero off the centres."""
        return self.matrix @ (self.top.T @ coef[self.centres])


class Separated:
    """One n×n system for each view, and one more where γ_B ties the views together.

    With f_v = Φ_v w_v and D the number of views of each row, the regularisers give view v the
    matrix I + Φ_vᵀ (within L_v + between D) Φ_v = C_vᵀ C_v. In the variables C_v w_v, and with the
    Y_v = Φ_v C_v⁻¹ side by side, the whole matrix is I − between Yᵀ Y. Its inverse needs only that
    of the n×n matrix W = I − between Y Yᵀ.

    Every step is a symmetric factorisation. Factoring I + M K itself would be simpler, but its
    rounding makes G indefinite, and a disagree with G, once γ_W / γ_A nears 1e8.
    """

    def __init__(
        self,
        views: Views,
        features: Sequence[Features],
        laplacians: Sequence[Laplacian],
        within: float,
        between: float,
    ) -> None:
        self._views, self._features, self._between = views, features, between
        self._roots: list[Array] = []
        self._smoothers: list[Array] = []  # Y_v Y_vᵀ, in pivot order
        counts = views.present.sum(axis=1)
        tie = np.zeros((views.rows if between else 0,) * 2)
        for view in steps(range(views.count), "Factoring the views"):
            own, members = features[view], views.members[view]
            self._roots.append(_root(own, laplacians[view], within, between * counts[own.rows]))
            if between:
                self._smoothers.append(lower_outer(lower_quotient(own.matrix, self._roots[-1])))
                back = own.places[members]
                for part in blocks(len(members), 8 * len(members), "Tying the views"):
                    rows = self._smoothers[-1][back[part]].take(back, axis=1)
                    tie[_cells(members, part, views.rows)] += rows
        tie *= -between
        tie.flat[:: len(tie) + 1] += 1
        self._tie = cholesky(tie) if between else tie

    def gram(self, rows: Indices) -> Dense:
        total = np.zeros((len(rows), len(rows)))
        if not self._between:
            for view, root in enumerate(self._roots):
                picked = divide(self._picked(view, rows), root)
                total += picked @ picked.T
            return Dense(total)
        sums = np.zeros((len(rows), self._views.rows))
        for own, smoother, shares in zip(
            self._features, self._smoothers, self._views.shares[rows].T, strict=True
        ):
            picked = smoother[own.places[rows]] * shares[:, None]
            total += picked[:, own.places[rows]] * shares
            sums[:, own.rows] += picked
        sums = divide(sums, self._tie, transposed=True)
        return Dense(total + self._between * (sums @ sums.T))

    def lift(self, rows: Indices, beta: Array) -> Array:
        views, features = self._views, list(enumerate(self._features))
        weights = [self._solve(view, beta.T @ self._picked(view, rows)) for view, _ in features]
        if self._between:
            sums = np.zeros((beta.shape[1], views.rows))
            for view, own in features:
                sums[:, own.rows] += weights[view] @ own.matrix.T
            pull = self._between * divide(divide(sums, self._tie, transposed=True), self._tie)
            for view, own in features:
                weights[view] += self._solve(view, pull[:, own.rows] @ own.matrix)
        coef = np.zeros((views.rows, views.count, beta.shape[1]))
        for view, own in features:
            coef[own.centres, view] = divide(weights[view], own.top).T
        return coef

    def _picked(self, view: int, rows: Indices) -> Array:
        """E_v Φ_v."""
        own = self._features[view]
        return own.matrix[own.places[rows]] * self._views.shares[rows, view, None]

    def _solve(self, view: int, rows: Array) -> Array:
        return divide(divide(rows, self._roots[view]), self._roots[view], transposed=True)


def _root(features: Features, laplacian: Laplacian, within: float, pulls: Array) -> Array:
    """C, with Cᵀ C = I + Φᵀ (within L + diag(pulls)) Φ."""
    matrix = laplacian.matrix[features.order][:, features.order]
    last = within * matrix
    # Only the lower triangle of the product is read, and a few columns stay in the cache.
    product = np.zeros(features.matrix.shape)
    for start in range(0, len(features.centres), _COLUMNS):
        part = slice(start, start + _COLUMNS)
        columns = smoothed = np.ascontiguousarray(features.matrix[:, part])
        for _ in range(laplacian.power - 1):
            smoothed = matrix @ smoothed
        product[start:, part] = last[start:] @ smoothed + pulls[start:, None] * columns[start:]
    system = inner_triangle(features.matrix, product, lower=True)
    del product
    system.flat[:: len(system) + 1] += 1
    return reverse_cholesky(system)


def _cells(rows: Indices, part: slice, size: int) -> tuple[slice | Indices, ...]:
    """The index of some rows of a principal submatrix. It copies nothing if that is the whole."""
    return (part,) if len(rows) == size else np.ix_(rows[part], rows)
