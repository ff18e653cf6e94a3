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
from lmv.hilbert.laplacians import Laplacian
from lmv.hilbert.reductions.blocks import Space
from lmv.linalg.low_rank import LowRank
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


class Basis:
    """For each view, an orthonormal basis Φ = K R⁻¹ of the span of its landmarks."""

    def __init__(self, space: Space, count: int, seed: int) -> None:
        self.space = space
        self.sites: list[Indices] = []
        self.whiteners: list[Array] = []
        # One order of the rows serves every function, so that they share their landmarks.
        ranks = np.argsort(np.random.default_rng(seed).permutation(space.sample.n_rows))[space.rows]
        orders = [sites[np.argsort(ranks[sites])] for sites in space.functions]
        for view, shares in enumerate(space.shares.T):
            drawn = np.concatenate([order[shares[order] > 0][:count] for order in orders])
            # Pivoting leaves out the landmarks that the others span to rounding.
            pivots, factor = pivoted_cholesky(space.gram(view, drawn, drawn))
            rank = factor.shape[1]
            self.sites.append(drawn[pivots[:rank]])
            self.whiteners.append(inverse_root(factor[:rank]))
        ends = np.cumsum([0, *map(len, self.sites)])
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.size = int(ends[-1])
        self.nbytes = 8 * self.size**2

    def kernel_rows(self, view: int, sites: Indices | slice) -> Array:
        """The kernel between sites and the view's landmarks."""
        return self.space.gram(view, sites, self.sites[view])

    def combined(self, sites: Indices) -> Array:
        """E K: the views' kernel rows side by side, each times its share."""
        rows = np.empty((len(sites), self.size))
        for view, span in enumerate(self.spans):
            shares = self.space.shares[sites, view, None]
            np.multiply(self.kernel_rows(view, sites), shares, out=rows[:, span])
        return rows

    @cached_property
    def between(self) -> Array:
        """Φᵀ M_B Φ over all views."""
        total = np.zeros((self.size, self.size))
        views = range(len(self.spans))
        counts = np.count_nonzero(self.space.shares, axis=1)
        for part in blocks(len(counts), self.size // 4, "Comparing the views"):
            stacked = np.hstack(
                [self._whiten(view, self.kernel_rows(view, part)) for view in views]
            )
            total -= stacked.T @ stacked
            stacked *= np.sqrt(counts[part, None])
            for span in self.spans:
                total[span, span] += stacked[:, span].T @ stacked[:, span]
        return total

    def _whiten(self, view: int, rows: Array) -> Array:
        """Kernel rows times R⁻¹. Products of rows that are not whitened would lose digits."""
        return times_upper(rows, self.whiteners[view])

    def within(self, view: int, laplacian: Laplacian, patches: Sequence[Indices]) -> Array:
        """Φᵀ L Φ for one view, summed over patches of the graph."""
        matrix = laplacian.matrix
        half = sparse.csr_array(sparse.linalg.matrix_power(matrix, laplacian.power // 2))
        sides = [half, matrix @ half] if laplacian.power % 2 else [half]
        total = np.zeros(self.whiteners[view].shape)
        for patch in steps(patches, "Smoothing over the graph"):
            mapped = self._times_kernel(view, sparse.vstack([side[patch] for side in sides], "csr"))
            left = self._whiten(view, mapped[: len(patch)])
            total += inner_triangle(left, mapped[-len(patch) :])
        # R⁻¹ is upper triangular, so a lower triangle is all that the right side needs.
        lower = np.tril(self._whiten(view, np.tril(total)))
        return lower + np.tril(lower, -1).T

    def _times_kernel(self, view: int, operator: sparse.csr_array) -> Array:
        """The product operator · K, from the kernel at just the rows that the operator touches."""
        touched, places = np.unique(operator.indices, return_inverse=True)
        shape = operator.shape[0], len(touched)
        columns = sparse.csr_array((operator.data, places, operator.indptr), shape).tocsc()
        rows = self.space.members[view][touched]
        total = np.zeros((shape[0], len(self.sites[view])))
        for start in range(0, len(rows), 2 * _PATCH):
            part = slice(start, start + 2 * _PATCH)
            total += columns[:, part].tocsr() @ self.kernel_rows(view, rows[part])
        return total


class Smoothness:
    """Φᵀ L Φ for each view, which every γ_W shares."""

    def __init__(self, basis: Basis, laplacians: Sequence[Laplacian]) -> None:
        patches = {laplacian: _patches(laplacian.matrix) for laplacian in dict.fromkeys(laplacians)}
        self.views = [
            basis.within(v, laplacian, patches[laplacian]) for v, laplacian in enumerate(laplacians)
        ]
        # The cache keeps the graphs alive as long as this.
        self.nbytes = basis.nbytes + sum(laplacian.nbytes for laplacian in patches)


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
    """The system of `separated` on a basis: G = E Φ (I + Φᵀ M Φ)⁻¹ Φᵀ Eᵀ."""

    def __init__(
        self, basis: Basis, smoothness: Smoothness | None, within: float, between: float
    ) -> None:
        self._basis = basis
        whiteners = basis.whiteners
        penalties = [within * penalty for penalty in smoothness.views] if smoothness else []
        if between:
            whiteners = [block_diag(*whiteners)]
            penalties = [between * basis.between + (block_diag(*penalties) if penalties else 0)]
        if penalties:
            factors = [cholesky(penalty + np.eye(len(penalty))) for penalty in penalties]
            whiteners = [
                divide(whitener, factor, transposed=True)
                for whitener, factor in zip(whiteners, factors, strict=True)
            ]
        self._transform: Array = block_diag(*whiteners)
        self.nbytes = self._transform.nbytes + (smoothness.nbytes if smoothness else 0)

    def gram(self, sites: Indices) -> LowRank:
        basis = self._basis
        return LowRank(len(sites), lambda index: basis.combined(sites[index]), self._transform)

    def lift(self, sites: Indices, beta: Array) -> Array:
        basis = self._basis
        stacked = self._transform @ self.gram(sites).project(beta.T).T
        coef = np.zeros((*basis.space.shares.shape, beta.shape[1]))
        for view, span in enumerate(basis.spans):
            coef[basis.sites[view], view] = stacked[span]
        return coef
