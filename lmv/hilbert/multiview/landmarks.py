"""The problem restricted to expansions on a few rows, the landmarks.

The regularisers still run over all rows. Their kernel values are computed in blocks and dropped, so
the cost is O(n r²) and nothing of size n×r is held.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import dijkstra

from lmv.arrays import Array, Indices
from lmv.hilbert.multiview.graphs import Laplacian
from lmv.hilbert.multiview.views import Views
from lmv.linalg.grams import Dense, LowRank
from lmv.linalg.triangles import (
    cholesky,
    divide,
    inner_triangle,
    inverse_root,
    pivoted_cholesky,
    times_upper,
)
from lmv.progress import blocks, steps

_PATCH = 4096  # rows in a block of the graph
_FEW_LABELS = 2000


class Basis:
    """For each view, an orthonormal basis Φ = K R⁻¹ of the span of its landmarks."""

    def __init__(self, views: Views, count: int, seed: int) -> None:
        self.views = views
        self.rows: list[Indices] = []
        self.whiteners: list[Array] = []
        order = np.random.default_rng(seed).permutation(views.rows)
        for view in range(views.count):
            drawn = order[views.present[order, view]][:count]
            gram = views.gram(view, drawn, views.points[view][drawn])
            # Pivoting leaves out the landmarks that the others span to rounding.
            pivots, factor = pivoted_cholesky(gram)
            rank = factor.shape[1]
            self.rows.append(drawn[pivots[:rank]])
            self.whiteners.append(inverse_root(factor[:rank]))
        self._centres = [views.points[view][rows] for view, rows in enumerate(self.rows)]
        ends = np.cumsum([0, *map(len, self.rows)])
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.size = int(ends[-1])

    def raw(self, view: int, rows: Indices | slice) -> Array:
        """The kernel between rows and the view's landmarks."""
        return self.views.gram(view, rows, self._centres[view])

    def combined(self, rows: Indices) -> Array:
        """E K: the views' kernel rows side by side, each times its share."""
        found = np.empty((len(rows), self.size))
        for view, span in enumerate(self.spans):
            np.multiply(self.raw(view, rows), self.views.shares[rows, view, None], found[:, span])
        return found

    def within(self, laplacians: Sequence[Laplacian]) -> list[Array]:
        """Φᵀ L Φ for each view."""
        patches = {own: _patches(own.matrix) for own in dict.fromkeys(laplacians)}
        return [self._smoothness(view, own, patches[own]) for view, own in enumerate(laplacians)]

    @cached_property
    def between(self) -> Array:
        """Φᵀ M_B Φ over all views."""
        total = np.zeros((self.size, self.size))
        for part in blocks(self.views.rows, self.size // 4, "Comparing the views"):
            features = [self._whiten(v, self.raw(v, part)) for v in range(self.views.count)]
            stacked = np.hstack(features)
            total -= stacked.T @ stacked
            stacked *= np.sqrt(self.views.present[part].sum(axis=1, keepdims=True))
            for span in self.spans:
                total[span, span] += stacked[:, span].T @ stacked[:, span]
        return total

    def _whiten(self, view: int, raw: Array) -> Array:
        """raw R⁻¹. A product of two raw rows would cancel."""
        return times_upper(raw, self.whiteners[view])

    def _smoothness(self, view: int, laplacian: Laplacian, patches: Sequence[Indices]) -> Array:
        half = sparse.csr_array(sparse.linalg.matrix_power(laplacian.matrix, laplacian.power // 2))
        sides = [half, laplacian.matrix @ half] if laplacian.power % 2 else [half]
        total = np.zeros(self.whiteners[view].shape)
        for patch in steps(patches, "Smoothing over the graph"):
            raw = self._mapped(view, sparse.vstack([side[patch] for side in sides], "csr"))
            left = self._whiten(view, raw[: len(patch)])
            total += inner_triangle(left, raw[-len(patch) :])
        # R⁻¹ is upper triangular, so a lower triangle is all that the right side needs.
        lower = np.tril(self._whiten(view, np.tril(total)))
        return lower + np.tril(lower, -1).T

    def _mapped(self, view: int, operator: sparse.csr_array) -> Array:
        """operator K, from the kernel at just the rows that the operator touches."""
        touched, places = np.unique(operator.indices, return_inverse=True)
        shape = operator.shape[0], len(touched)
        columns = sparse.csr_array((operator.data, places, operator.indptr), shape).tocsc()
        rows = self.views.members[view][touched]
        total = np.zeros((shape[0], len(self.rows[view])))
        for start in range(0, len(rows), 2 * _PATCH):
            part = slice(start, start + 2 * _PATCH)
            total += columns[:, part].tocsr() @ self.raw(view, rows[part])
        return total


def _patches(laplacian: sparse.csr_array) -> list[Indices]:
    """The rows in blocks that are compact in the graph, so that few edges leave a block."""
    size = laplacian.shape[0]
    seeds = np.random.default_rng(0).permutation(size)[: 1 + 2 * size // _PATCH]
    *_, owners = dijkstra(
        abs(laplacian), indices=seeds, unweighted=True, min_only=True, return_predecessors=True
    )
    order = np.argsort(owners, kind="stable")
    cells = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1)
    return [patch for cell in cells for patch in np.array_split(cell, 1 + len(cell) // _PATCH)]


class Restricted:
    """The system of `lmv.hilbert.multiview.separated` on a basis: G = E Φ (I + Φᵀ M Φ)⁻¹ Φᵀ Eᵀ."""

    def __init__(self, basis: Basis, within: Sequence[Array], between: float) -> None:
        """`within` holds each view's Φᵀ L Φ times γ_W / γ_A, or nothing where γ_W = 0."""
        self._basis = basis
        whiteners, penalties = basis.whiteners, within
        if between:
            whiteners = [block_diag(*whiteners)]
            penalties = [between * basis.between + (block_diag(*within) if within else 0)]
        if penalties:
            roots = [cholesky(penalty + np.eye(len(penalty))) for penalty in penalties]
            whiteners = [
                divide(w, root, transposed=True) for w, root in zip(whiteners, roots, strict=True)
            ]
        self._mix: Array = block_diag(*whiteners)

    def gram(self, rows: Indices) -> Dense | LowRank:
        if len(rows) > max(self._basis.size, _FEW_LABELS):
            return self._low_rank(rows)
        features = times_upper(self._basis.combined(rows), self._mix)
        return Dense(features @ features.T)

    def lift(self, rows: Indices, beta: Array) -> Array:
        basis = self._basis
        stacked = self._mix @ self._low_rank(rows).project(beta.T).T
        coef = np.zeros((basis.views.rows, basis.views.count, beta.shape[1]))
        for view, span in enumerate(basis.spans):
            coef[basis.rows[view], view] = stacked[span]
        return coef

    def _low_rank(self, rows: Indices) -> LowRank:
        basis = self._basis
        return LowRank(len(rows), lambda index: basis.combined(rows[index]), self._mix)
