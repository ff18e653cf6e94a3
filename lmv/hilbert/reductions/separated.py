"""The exact elimination of one space, view by view.

A system is that of γ_A = 1, with `within` = γ_W / γ_A and `between` = γ_B / γ_A. Scaling every γ
only divides G and a, so one system serves them all. It knows no label.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from lmv.arrays import Array, Indices
from lmv.hilbert.laplacians import Laplacian
from lmv.hilbert.reductions.blocks import Space
from lmv.linalg.grams import Dense, Explicit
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

STIFF = 1e6
"""γ_I ‖M K‖ / γ_A, roughly, up to which an elimination needs no symmetric factors."""

_COLUMNS = 128  # columns of Φ that the graph acts on at once, so they stay in the processor's cache


class System(Protocol):
    """The elimination of one space, which gives G and the way back to the coefficients."""

    def gram(self, sites: Indices) -> Explicit:
        """G = E K (I + M K)⁻¹ Eᵀ for labels on these sites."""

    def lift(self, sites: Indices, beta: Array) -> Array:
        """The coefficients by site, view and column, for β with any number of columns."""


class Supervised:
    """M = 0, so only the labelled sites take part."""

    def __init__(self, space: Space) -> None:
        self._space = space

    def gram(self, sites: Indices) -> Dense:
        total = np.zeros((len(sites), len(sites)))
        for part in blocks(len(sites), 2 * len(sites), "Computing a kernel"):
            before = slice(part.stop)
            for view, shares in enumerate(self._space.shares[sites].T):
                gram = self._space.gram(view, sites[part], sites[before])
                if (shares != 1).any():
                    gram *= shares[before]
                    gram *= shares[part, None]
                total[part, before] += gram
            total[: part.start, part] = total[part, : part.start].T
        return Dense(total)

    def lift(self, sites: Indices, beta: Array) -> Array:
        coef = np.zeros((*self._space.shares.shape, beta.shape[1]))
        coef[sites] = self._space.shares[sites, :, None] * beta[:, None]
        return coef


class Features:
    """One view's kernel as K = Φ Φᵀ, with the sites that have the view put in pivot order."""

    def __init__(self, gram: Array, shares: Array) -> None:
        """It reads the lower triangle of `gram`, on the sites with a share, and overwrites it."""
        self.shares = shares
        self.members = np.flatnonzero(shares)
        self.order, self.matrix = pivoted_cholesky(gram)
        self.sites: Indices = self.members[self.order]
        self.places = np.zeros(len(shares), dtype=np.intp)
        """The row of Φ for each site. It is arbitrary for a site that lacks the view."""
        self.places[self.sites] = np.arange(len(self.sites))
        rank = self.matrix.shape[1]
        self.centres = self.sites[:rank]
        self.top = self.matrix[:rank]
        self.nbytes = self.matrix.nbytes

    def picked(self, sites: Indices) -> Array:
        """E_v Φ_v: the rows of Φ at these sites, each times the view's share."""
        return self.matrix[self.places[sites]] * self.shares[sites, None]

    def apply(self, coef: Array) -> Array:
        """K a at every site. It is arbitrary at a site that lacks the view."""
        return (self.matrix @ (self.matrix.T @ coef[self.sites]))[self.places]


def factor_kernels(space: Space) -> list[Features]:
    """Each view's kernel matrix, by a pivoted Cholesky factorisation."""
    features = []
    for view in steps(range(len(space.members)), "Factoring the kernels"):
        members = space.members[view]
        gram = np.zeros((len(members),) * 2)
        for part in blocks(*gram.shape, "Computing a kernel"):
            gram[part, : part.stop] = space.gram(view, members[part], members[: part.stop])
        features.append(Features(gram, space.shares[:, view]))
    return features


class Separated:
    """One n×n system for each view, and one more where γ_B ties the views together.

    With f_v = Φ_v w_v and D the number of views of each row, the regularisers give view v the
    matrix I + Φ_vᵀ (within L_v + between D) Φ_v = C_vᵀ C_v. In the variables C_v w_v, and with the
    Y_v = Φ_v C_v⁻¹ side by side, the whole matrix is I − between Yᵀ Y. Its inverse needs only that
    of the n×n capacitance matrix W = I − between Y Yᵀ, by Woodbury's identity.

    Every step is a symmetric factorisation. Factoring I + M K itself would be simpler, but its
    rounding makes G indefinite, and a disagree with G, once γ_W / γ_A nears 1e8.
    """

    def __init__(
        self,
        features: Sequence[Features],
        laplacians: Sequence[Laplacian],
        within: float,
        between: float,
        stationary_up_to: float,
    ) -> None:
        """With one view, and up to that stiffness, `lift` gives the a that makes H zero."""
        self._features = features
        self._laplacians = laplacians
        self._within = within
        self._between = between
        self._size = len(features[0].shares)
        largest = laplacians[0].matrix.diagonal().max() ** laplacians[0].power
        stiffness = within * largest * np.vdot(features[0].matrix, features[0].matrix)
        self._stationary = len(features) == 1 and stiffness < stationary_up_to
        self._cholesky_factors: list[Array] = []
        self._smoothers: list[Array] = []  # Y_v Y_vᵀ, in pivot order
        counts = np.count_nonzero([factor.shares for factor in features], axis=0)
        capacitance = np.zeros((self._size if between else 0,) * 2)
        for view in steps(range(len(features)), "Factoring the views"):
            factor = features[view]
            diagonal = between * counts[factor.sites]
            triangle = _view_factor(factor, laplacians[view], within, diagonal)
            self._cholesky_factors.append(triangle)
            if between:
                self._smoothers.append(lower_outer(lower_quotient(factor.matrix, triangle)))
                places = factor.places[factor.members]
                for part in blocks(len(places), 8 * len(places), "Tying the views"):
                    rows = self._smoothers[-1][places[part]].take(places, axis=1)
                    capacitance[_cells(factor.members, part, self._size)] += rows
        capacitance *= -between
        capacitance.flat[:: len(capacitance) + 1] += 1
        self._capacitance_factor = cholesky(capacitance) if between else capacitance
        self.nbytes = sum(
            matrix.nbytes for matrix in [capacitance, *self._cholesky_factors, *self._smoothers]
        )

    def gram(self, sites: Indices) -> Dense:
        total = np.zeros((len(sites), len(sites)))
        if not self._between:
            for factor, triangle in zip(self._features, self._cholesky_factors, strict=True):
                picked = divide(factor.picked(sites), triangle)
                total += picked @ picked.T
            return Dense(total)
        sums = np.zeros((len(sites), self._size))
        for factor, smoother in zip(self._features, self._smoothers, strict=True):
            picked = smoother[factor.places[sites]] * factor.shares[sites, None]
            total += picked[:, factor.places[sites]] * factor.shares[sites]
            sums[:, factor.sites] += picked
        sums = divide(sums, self._capacitance_factor, transposed=True)
        return Dense(total + self._between * (sums @ sums.T))

    def lift(self, sites: Indices, beta: Array) -> Array:
        features = list(enumerate(self._features))
        weights = [self._solve(view, beta.T @ factor.picked(sites)) for view, factor in features]
        if self._between:
            sums = np.zeros((beta.shape[1], self._size))
            for view, factor in features:
                sums[:, factor.sites] += weights[view] @ factor.matrix.T
            sums = divide(sums, self._capacitance_factor, transposed=True)
            correction = self._between * divide(sums, self._capacitance_factor)
            for view, factor in features:
                weights[view] += self._solve(view, correction[:, factor.sites] @ factor.matrix)
        coef = np.zeros((self._size, len(features), beta.shape[1]))
        if self._stationary:
            # a = Eᵀβ − M f makes H zero, but rounding spoils the part of it that f depends on. The
            # last loop corrects that part. Without this branch, it sets all of a.
            factor = self._features[0]
            laplacian = self._laplacians[0]
            coef[:, 0] = -self._within * (laplacian @ (factor.matrix @ weights[0].T)[factor.places])
            coef[sites, 0] += beta
            weights[0] -= coef[factor.sites, 0].T @ factor.matrix
        for view, factor in features:
            coef[factor.centres, view] += divide(weights[view], factor.top).T
        return coef

    def _solve(self, view: int, rows: Array) -> Array:
        """The rows times (C_vᵀ C_v)⁻¹."""
        triangle = self._cholesky_factors[view]
        return divide(divide(rows, triangle), triangle, transposed=True)


def _view_factor(features: Features, laplacian: Laplacian, within: float, diagonal: Array) -> Array:
    """C, with Cᵀ C = I + Φᵀ (within L + diag(diagonal)) Φ."""
    matrix = laplacian.matrix[features.order][:, features.order]
    last = within * matrix
    others = Laplacian(matrix, laplacian.power - 1)
    # Only the lower triangle of the product is read.
    product = np.zeros(features.matrix.shape)
    for start in range(0, len(features.centres), _COLUMNS):
        part = slice(start, start + _COLUMNS)
        columns = np.ascontiguousarray(features.matrix[:, part])
        smoothed = last[start:] @ (others @ columns)
        product[start:, part] = smoothed + diagonal[start:, None] * columns[start:]
    system = inner_triangle(features.matrix, product, lower=True)
    del product
    system.flat[:: len(system) + 1] += 1
    return reverse_cholesky(system)


def _cells(rows: Indices, part: slice, size: int) -> tuple[slice | Indices, ...]:
    """The index of some rows of a principal submatrix. It copies nothing if that is the whole."""
    return (part,) if len(rows) == size else np.ix_(rows[part], rows)
