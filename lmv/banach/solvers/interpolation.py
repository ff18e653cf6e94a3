"""α = 0: the interpolant of least norm, (16), among those centred at the labelled points.

The labels fix C = K⁻¹ (Y − b) A⁻ᵀ, but for the intercept b and the missing components of Y.
"""

from itertools import pairwise

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.design import Design
from lmv.banach.numerics.multipliers import ConvexSum, MoreauEnvelope, minimise, norm_term
from lmv.banach.numerics.programme import solve_damped
from lmv.banach.problem import Fit, LassoProblem
from lmv.linalg.points import PointInverse
from lmv.solution import Status

_ROUNDING = 1e-13  # a relative residual or gap that no step can lower
_NEGLIGIBLE = 1e-8  # a row this far below the largest may be nothing but rounding


def interpolate(problem: LassoProblem, tol: float) -> Fit:
    """The interpolant, with its norm as the objective and its largest error as the residual.

    Several labels of one output at one point count as their weighted mean.
    """
    design = problem.design
    space = problem.space
    counts = problem.repeats
    known = counts > 0
    y = problem.means
    inverse = Inverses(design, problem.outputs)
    # Where the kernel vanishes, only the intercept can meet a label, so that label pins it.
    pinning = known & ~inverse.live & problem.fit_intercept
    pinning_counts = np.maximum(pinning.sum(axis=0), 1)
    shifted_y = known * (y - (y * pinning).sum(axis=0) / pinning_counts)
    free_intercept = np.asarray(problem.fit_intercept & ~pinning.any(axis=0) & known.any(axis=0))
    interpolants = _Interpolants(problem, inverse, shifted_y, known, free_intercept)
    coef, subgradient, error = interpolants.least_norm()

    def intercept_and_residual(coef: Array) -> tuple[Array, float]:
        errors = known * (y - design.expand(np.arange(len(y)), space.mix(coef)))
        intercept = problem.fit_intercept * errors.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return intercept, float(np.abs(errors - known * intercept).max())

    # Rows that only rounding made are dropped, if the labels are met as well without them.
    scale = np.abs(y).max()
    row_norms = space.norms(coef)
    trimmed = coef * (row_norms > _NEGLIGIBLE * row_norms.max())[:, None]
    allowed_residual = max(intercept_and_residual(coef)[1], _ROUNDING * scale)
    if intercept_and_residual(trimmed)[1] <= allowed_residual:
        coef = trimmed
    intercept, residual = intercept_and_residual(coef)

    dual = known * (inverse @ (subgradient @ interpolants.inverse_coupling))
    dual -= pinning * dual.sum(axis=0) / pinning_counts
    dual = problem.balanced(design.spread(dual / np.maximum(counts, 1)) * problem.known)
    dual_norm = space.dual_norms(problem.correlation(dual)).max()
    norm = space.penalty(coef)
    feasible = inverse.regular and residual <= tol * scale
    # A function that misses the labels can have less than the least norm, which proves nothing.
    bound = min(problem.interpolation_bound(dual, dual_norm), norm) if feasible else 0.0
    rows = np.flatnonzero(coef.any(axis=1))
    return Fit(
        rows,
        coef[rows],
        intercept,
        dual,
        centres=design.points[rows],
        alpha=0.0,
        norm=norm,
        dual_norm=dual_norm,
        objective=norm,
        lower_bound=bound,
        residual=residual,
        status=Status.CONVERGED if feasible and error <= tol else Status.STALLED,
        earlier=[np.nan],
    )


class Inverses:
    """K⁻¹ of each output's scalar kernel, as a map of values with a column for each output."""

    def __init__(self, design: Design, outputs: int) -> None:
        distinct = {gram: gram.inverse() for gram in set(design.grams)}
        self.by_output: list[PointInverse] = [distinct[gram] for gram in design.grams]
        self.by_output *= outputs // len(self.by_output)
        self.live: Mask = np.column_stack([inverse.live for inverse in self.by_output])
        """For each point and output, whether the kernel is other than zero there."""
        self.regular = all(inverse.regular for inverse in self.by_output)

    def __matmul__(self, values: Array) -> Array:
        if len(set(self.by_output)) == 1:
            return self.by_output[0] @ values
        return np.hstack([inverse @ values[:, [j]] for j, inverse in enumerate(self.by_output)])


class _Interpolants(ConvexSum):
    """The affine set of all interpolants' coefficients, over which the norm is minimised.

    It is one `particular` solution, plus orthonormal directions in each column of C Aᵀ. Each
    missing label and each free intercept gives one direction, and `spans` lists each output's.
    """

    def __init__(
        self, problem: LassoProblem, inverse: Inverses, y: Array, known: Mask, free_intercept: Mask
    ) -> None:
        self.space = problem.space
        size, outputs = y.shape
        self.inverse_coupling = np.linalg.inv(self.space.matrix(outputs)).astype(np.float64)
        missing = ~known & inverse.live
        counts = missing.sum(axis=0) + free_intercept
        self.spans = [slice(start, stop) for start, stop in pairwise([0, *np.cumsum(counts)])]
        self.basis = np.zeros((size, counts.sum()), order="F")
        mixed = inverse @ y
        for j, span in enumerate(self.spans):
            basis = self.basis[:, span]
            gaps = np.flatnonzero(missing[:, j])
            basis[gaps, np.arange(len(gaps))] = 1
            basis[:, len(gaps) :] = known[:, j, None]
            if counts[j]:
                basis[:] = np.linalg.qr(inverse.by_output[j] @ basis)[0]
                mixed[:, j] -= basis @ (basis.T @ mixed[:, j])
        self.directions = np.repeat(self.inverse_coupling, counts, axis=1)
        """For each column of the basis, the direction in which it moves a row of C."""
        self.particular = mixed @ self.inverse_coupling.T
        self.terms = [norm_term(self.space, 1.0, self.space.penalty(self.particular) / size)]

    def least_norm(self) -> tuple[Array, Array, float]:
        """The coefficients of least norm, a subgradient that shows it, and their relative gap."""
        row_norms = self.space.norms(self.particular)
        if not row_norms.any():
            return self.particular, self.particular, 0.0
        if not self.basis.size:
            # From far outside the q-ball, a row's projection on it is its subgradient.
            far = self.particular * (1e9 / np.maximum(row_norms, 1e-9 * row_norms.mean()))[:, None]
            return self.particular, self.space.project(far).inside, 0.0
        start = np.zeros(self.basis.shape[1])
        x, envelopes = minimise(self, start, [np.zeros_like(self.particular)], _ROUNDING, 1.0)
        subgradient = self._dual_feasible(envelopes[0].gradient)
        return self.images(x)[0], subgradient, self.error(x, envelopes)

    def images(self, x: Array) -> list[Array]:
        return [self.particular + self.moves(x)[0]]

    def moves(self, step: Array) -> list[Array]:
        return [self.basis @ (self.directions * step).T]

    def newton(self, envelopes: list[MoreauEnvelope], damping: float) -> Array:
        (norm,) = envelopes
        diagonal = norm.diagonal + damping * norm.secant
        normals = self.basis * (norm.normal @ self.directions)
        hessian = -normals.T @ normals
        for direction, span in zip(self.inverse_coupling.T, self.spans, strict=True):
            weights = diagonal @ (direction[:, None] * self.directions)
            hessian[span] += self.basis[:, span].T @ (self.basis * weights)
        if norm.pairs is not None:
            for pair in range(norm.pairs.shape[1]):
                moves = self.basis[:, None] * self.directions[2 * pair : 2 * pair + 2]
                hessian += np.tensordot(moves, norm.pairs[:, pair] @ moves, ((0, 1), (0, 1)))
        gradient = ((norm.gradient.T @ self.basis) * self.directions).sum(axis=0)
        return solve_damped(hessian, -gradient)

    def _dual_feasible(self, subgradient: Array) -> Array:
        """The subgradient without its part along the free directions."""
        mixed = subgradient @ self.inverse_coupling
        for column, span in zip(mixed.T, self.spans, strict=True):
            column -= self.basis[:, span] @ (column @ self.basis[:, span])
        return self.space.unmix(mixed)

    def error(self, x: Array, envelopes: list[MoreauEnvelope]) -> float:
        dual = self._dual_feasible(envelopes[0].gradient)
        bound = np.vdot(dual, self.particular) / (self.space.dual_norms(dual).max() or 1)
        return float(1 - bound / self.space.penalty(self.images(x)[0]))
