"""The cardinal functions K⁻¹k(x) of a point set, and bounds on Λ that allow for rounding."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from lmv.admissibility.blocks import BlockKernel
from lmv.admissibility.domain import Box
from lmv.admissibility.norms import against_phase, stretch
from lmv.arrays import EPS, Array
from lmv.kernels import Kernel
from lmv.linalg.norms import conjugate_exponent, row_norms

MAX_CONDITION = 1e13
"""Above this condition number of K, in the 1-norm, no figure is trusted."""
ILL_CONDITIONED = "K is too ill-conditioned for a figure to be trusted."
TOLERANCE = 1e-9
"""Cells are split until the bound is within this share of the highest value."""
WORK = 2e8
"""One round of splitting takes about this many multiplications at most."""
_PARTS = 16


class Cardinal:
    """K and its inverse on distinct points. κ is the size of the kernel's values."""

    def __init__(self, kernel: BlockKernel, points: Array, p: float, kappa: float) -> None:
        self.kernel, self.points, self.p = kernel, points, p
        self._columns = kernel.against(points)
        self.gram = np.ascontiguousarray(self._columns(points))
        self.kappa = max(kappa, float(np.abs(self.gram).max()))
        self.inverse = _invert(self.gram, definite=kernel.known)
        sums = np.abs(self.inverse).sum(axis=0)
        self.trusted = bool(np.linalg.norm(self.gram, 1) * sums.max() <= MAX_CONDITION)
        # Distances between wide rows come from a matrix product, which loses up to three digits.
        columns = points.shape[1]
        self.rounding = EPS * (len(self.gram) + columns * (16 if columns <= 16 else 1000))
        self.doubt = 2 * self.rounding * self.kappa * len(self.gram) * float(sums.max())
        """A bound on the relative change that rounding makes to K⁻¹."""
        self._inverse_sum = float(sums.sum())

    def lebesgue(self, x: Array) -> Array:
        """The Lebesgue function as rounding leaves it; an estimate from below for blocks, p > 1."""
        weights = self._weights(x)
        directions, duals = self._stretch(weights)
        return np.asarray(np.einsum("bi,ibn,bn->b", duals, weights, directions).real)

    def extremal(self, x: Array) -> tuple[Array, Array]:
        """For each x, the coefficients of an interpolant of unit data that is large at x.

        With them comes the unit direction, among the outputs, in which it is large.
        """
        directions, duals = self._stretch(self._weights(x))
        return duals @ self.inverse, directions

    def minorant(self, x: Array) -> Callable[[Array], Array]:
        """For each x, a smooth function below the Lebesgue function that touches it there.

        The result takes a table of points for each x, and solves no system.
        """
        coef, directions = self.extremal(x)

        def values(trials: Array) -> Array:
            columns = self._columns(trials.reshape(-1, trials.shape[2]))
            sums = coef[:, None] @ columns.reshape(len(columns), len(x), -1).swapaxes(0, 1)
            return np.asarray(sums.reshape(*trials.shape[:2], -1) @ directions[..., None]).real[
                ..., 0
            ]

        return values

    def lower_bound(self, x: Array) -> float:
        """A value that the Lebesgue function truly reaches at the point x.

        Any f = Σ k(·, x_i) c_i has ‖f(x)‖ ≤ L(x) max ‖f(x_i)‖. So a poor solve only weakens the
        bound, and the rounding that is left to allow for is that of evaluating f.
        """
        coef, column = self.extremal(x[None])[0][0], self._columns(x[None])
        n, largest = self.kernel.outputs, max(self.kappa, np.abs(column).max())
        error = n * self.rounding * largest * np.abs(coef).sum()
        values = np.append(coef @ column, coef @ self.gram).reshape(-1, n)
        sizes = row_norms(values, conjugate_exponent(self.p))
        return float((sizes[0] - error) / (sizes[1:].max() + error))

    def gain(self) -> float:
        """A bound on the Hilbert norm of any interpolant of unit data: √Σ|K⁻¹|.

        By Cauchy–Schwarz, Λ ≤ gain · √κ. Both hold only for a positive semidefinite kernel.
        """
        if not self.kernel.known or self.doubt >= 1:
            return math.inf
        return math.sqrt(self._inverse_sum / (1 - self.doubt))

    def _weights(self, x: Array) -> Array:
        weights = self.inverse @ self._columns(x)
        return weights.reshape(len(weights), len(x), -1)

    def _stretch(self, weights: Array) -> tuple[Array, Array]:
        _, count, n = weights.shape
        if n == 1:
            return np.ones((count, 1)), against_phase(weights[..., 0].T)
        directions, duals = stretch(weights.reshape(-1, n, count, n).transpose(2, 0, 1, 3), self.p)
        return directions, duals.reshape(count, -1)


def enclose(kernel: Kernel, cardinal: Cardinal, box: Box, witness: Array) -> tuple[float, Array]:
    """A true upper bound on Λ, and the witness or a higher point that was met on the way.

    This is branch and bound, for smooth kernels on a line. The Lebesgue function is the largest of
    the interpolants of ±1. Their second derivatives are bounded, so on a cell of width h it exceeds
    its values at the two ends by at most bend · h²/8.
    """
    (column,), m = box.free, len(cardinal.points)
    norms = (math.sqrt(weight) * term.bend_norm() for weight, term in kernel.terms())
    bend = cardinal.gain() * math.hypot(*norms)
    if not math.isfinite(bend):
        return math.inf, witness
    upper, height = math.inf, cardinal.lebesgue(witness[None])[0]
    lefts, width = box.low[box.free], float(box.width[column])
    while 0 < len(lefts) * _PARTS * m * (m + 200) <= WORK:
        width /= _PARTS
        grid = lefts[:, None] + width * np.arange(_PARTS + 1)
        x = np.tile(box.low, (grid.size, 1))
        x[:, column] = np.minimum(grid.ravel(), box.high[column])
        values = cardinal.lebesgue(x).reshape(grid.shape)
        if values.max() > height:
            height, witness = values.max(), x[values.argmax()]
        bounds = np.maximum(values[:, 1:], values[:, :-1]) + bend * width * width / 8
        settled = height * (1 + TOLERANCE)
        upper, lefts = max(bounds.max(), settled), grid[:, :-1][bounds > settled]
    if math.isinf(upper):
        return upper, witness
    return float((upper + cardinal.doubt) / (1 - cardinal.doubt)), witness


def _invert(gram: Array, definite: bool) -> Array:
    """The inverse, or NaN throughout if the factorisation breaks down."""
    if definite and not np.iscomplexobj(gram):
        factor, failed = lapack.dpotrf(gram.T)
        if not failed:
            upper: Array = lapack.dpotri(factor, overwrite_c=True)[0]
            inverse = upper + upper.T
            np.fill_diagonal(inverse, upper.diagonal())
            return inverse
    else:
        getrf, getri = lapack.get_lapack_funcs(("getrf", "getri"), (gram,))
        factor, pivots, failed = getrf(gram)
        if not failed:
            return np.asarray(getri(factor, pivots, 64 * len(gram), overwrite_lu=True)[0])
    return np.full_like(gram, np.nan)
