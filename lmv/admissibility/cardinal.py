"""The cardinal functions K⁻¹k(x) of a point set, and bounds on Λ that allow for rounding."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from lmv.admissibility.blocks import BlockKernel
from lmv.admissibility.domain import Box
from lmv.admissibility.norms import conjugate_signs, norming_vectors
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
_PARTS = 16  # a round splits each open cell into so many


class Cardinal:
    """K and its inverse on distinct points. `kappa` bounds the size of the kernel's values."""

    def __init__(self, kernel: BlockKernel, points: Array, p: float, kappa: float) -> None:
        self.kernel = kernel
        self.points = points
        self.p = p
        self._columns = kernel.against(points)
        self.gram = np.ascontiguousarray(self._columns(points))
        self.kappa = max(kappa, float(np.abs(self.gram).max()))
        self.inverse = _invert(self.gram, definite=kernel.known)
        column_sums = np.abs(self.inverse).sum(axis=0)
        inverse_norm = float(column_sums.max())
        self.trusted = bool(np.linalg.norm(self.gram, 1) * inverse_norm <= MAX_CONDITION)
        # Distances between wide rows come from a matrix product, which loses up to three digits.
        columns = points.shape[1]
        self.rounding = EPS * (len(self.gram) + columns * (16 if columns <= 16 else 1000))
        """A bound on the relative rounding error of a sum of the kernel's values."""
        self.inverse_error = 2 * self.rounding * self.kappa * len(self.gram) * inverse_norm
        """A bound on the relative change that rounding makes to K⁻¹."""
        self._inverse_sum = float(column_sums.sum())

    def lebesgue(self, x: Array) -> Array:
        """The Lebesgue function at each x, with no allowance for rounding.

        For a matrix-valued kernel and p > 1, it is an estimate from below.
        """
        weights = self._weights(x)
        directions, duals = self._norming_vectors(weights)
        return np.asarray(np.einsum("bi,ibn,bn->b", duals, weights, directions).real)

    def extremal(self, x: Array) -> tuple[Array, Array]:
        """For each x, the coefficients of an interpolant of unit data that is large at x.

        With them comes the unit direction, among the outputs, in which it is large.
        """
        directions, duals = self._norming_vectors(self._weights(x))
        return duals @ self.inverse, directions

    def minorant(self, x: Array) -> Callable[[Array], Array]:
        """For each x, a smooth function below the Lebesgue function that touches it there.

        The result takes a table of points for each x, and solves no system.
        """
        coef, directions = self.extremal(x)

        def values(trials: Array) -> Array:
            columns = self._columns(trials.reshape(-1, trials.shape[2]))
            sums = coef[:, None] @ columns.reshape(len(columns), len(x), -1).swapaxes(0, 1)
            projected = sums.reshape(*trials.shape[:2], -1) @ directions[..., None]
            return np.asarray(projected[..., 0].real)

        return values

    def lower_bound(self, x: Array) -> float:
        """A value that the Lebesgue function truly reaches at the point x.

        Any f = Σ k(·, x_i) c_i has ‖f(x)‖ ≤ L(x) max ‖f(x_i)‖. So a poor solve only weakens the
        bound, and the rounding that is left to allow for is that of evaluating f.
        """
        coef = self.extremal(x[None])[0][0]
        column = self._columns(x[None])
        outputs = self.kernel.outputs
        largest = max(self.kappa, np.abs(column).max())
        error = outputs * self.rounding * largest * np.abs(coef).sum()
        values = np.append(coef @ column, coef @ self.gram).reshape(-1, outputs)
        norms = row_norms(values, conjugate_exponent(self.p))
        return float((norms[0] - error) / (norms[1:].max() + error))

    def hilbert_norm_bound(self) -> float:
        """A bound on the Hilbert norm of any interpolant of unit data: √Σ|K⁻¹|.

        By Cauchy–Schwarz, Λ is at most √κ times this. Both need a positive semidefinite kernel.
        """
        if not self.kernel.known or self.inverse_error >= 1:
            return math.inf
        return math.sqrt(self._inverse_sum / (1 - self.inverse_error))

    def _weights(self, x: Array) -> Array:
        """K⁻¹k(x), indexed by row of K, point x and output."""
        weights = self.inverse @ self._columns(x)
        return weights.reshape(len(weights), len(x), -1)

    def _norming_vectors(self, weights: Array) -> tuple[Array, Array]:
        """`norming_vectors` of each point's weights. For a scalar kernel they are just signs."""
        _, count, n = weights.shape
        if n == 1:
            return np.ones((count, 1)), conjugate_signs(weights[..., 0].T)
        blocks = weights.reshape(-1, n, count, n).transpose(2, 0, 1, 3)
        directions, duals = norming_vectors(blocks, self.p)
        return directions, duals.reshape(count, -1)


def enclose(kernel: Kernel, cardinal: Cardinal, box: Box, witness: Array) -> tuple[float, Array]:
    """A true upper bound on Λ, and the witness or a higher point that was met on the way.

    This is branch and bound, for smooth kernels on a line. The Lebesgue function is the largest of
    the interpolants of ±1. Their second derivatives are bounded, so on a cell of width h it exceeds
    its values at the two ends by at most curvature · h²/8.
    """
    (column,) = box.free
    size = len(cardinal.points)
    norms = (math.sqrt(weight) * term.bend_norm() for weight, term in kernel.terms())
    curvature = cardinal.hilbert_norm_bound() * math.hypot(*norms)
    if not math.isfinite(curvature):
        return math.inf, witness
    upper = math.inf
    highest = cardinal.lebesgue(witness[None])[0]
    cells = box.low[box.free]  # each open cell is given by its left end
    width = float(box.width[column])
    while 0 < len(cells) * _PARTS * size * (size + 200) <= WORK:
        width /= _PARTS
        grid = cells[:, None] + width * np.arange(_PARTS + 1)
        x = np.tile(box.low, (grid.size, 1))
        x[:, column] = np.minimum(grid.ravel(), box.high[column])
        values = cardinal.lebesgue(x).reshape(grid.shape)
        if values.max() > highest:
            highest = values.max()
            witness = x[values.argmax()]
        bounds = np.maximum(values[:, 1:], values[:, :-1]) + curvature * width * width / 8
        pruning_level = highest * (1 + TOLERANCE)
        upper = max(bounds.max(), pruning_level)
        cells = grid[:, :-1][bounds > pruning_level]
    if math.isinf(upper):
        return upper, witness
    return float((upper + cardinal.inverse_error) / (1 - cardinal.inverse_error)), witness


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
