"""α = 0: the interpolant of least norm, (16), among those centred at the labelled points.

The labels fix C = K⁻¹ (Y − b) A⁻ᵀ, but for the intercept b and the missing components of Y.
"""

from itertools import pairwise
from typing import cast

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.design import Design
from lmv.banach.numerics.multipliers import ConvexSum, Response, minimise, norm_term
from lmv.banach.numerics.programme import solve_damped
from lmv.banach.problem import Fit, LassoProblem
from lmv.linalg.points import PointInverse
from lmv.solution import Status

_ROUNDING = 1e-13  # a relative miss or gap that no step can lower
_FAINT = 1e-8  # a row this far below the largest may be rounding's alone


def interpolate(problem: LassoProblem, tol: float) -> Fit:
    """The objective is the norm, and the residual the largest miss of a label.

    Several labels of one output at one point count as their mean.
    """
    design, space, counts = problem.design, problem.space, problem.repeats
    known, y = counts > 0, design.collect(problem.y) / np.maximum(counts, 1)
    inverse, every = Inverses(design, problem.outputs), np.arange(len(y))
    # Where the kernel vanishes, only the intercept can meet a label.
    pinned = known & ~inverse.live & problem.fit_intercept
    y_less_pinned = known * (y - (y * pinned).sum(axis=0) / np.maximum(pinned.sum(axis=0), 1))
    free = np.asarray(problem.fit_intercept & ~pinned.any(axis=0) & known.any(axis=0))
    freedom = _Freedom(problem, inverse, y_less_pinned, known, free)
    coef, slope, error = freedom.least()

    def misses(coef: Array) -> tuple[Array, float]:
        errors = known * (y - design.expand(every, space.mix(coef)))
        intercept = problem.fit_intercept * errors.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return intercept, float(np.abs(errors - known * intercept).max())

    # Rows that only rounding made are dropped, if the labels are met as well without them.
    sizes, scale = space.norms(coef), np.abs(y).max()
    trimmed = coef * (sizes > _FAINT * sizes.max())[:, None]
    if misses(trimmed)[1] <= max(misses(coef)[1], _ROUNDING * scale):
        coef = trimmed
    intercept, residual = misses(coef)

    dual = known * (inverse @ (slope @ freedom.undo))
    dual -= pinned * dual.sum(axis=0) / np.maximum(pinned.sum(axis=0), 1)
    dual = problem.balanced(design.spread(dual / np.maximum(counts, 1)) * problem.known)
    norm, highest = space.penalty(coef), space.heights(problem.correlation(dual)).max()
    met = inverse.regular and residual <= tol * scale
    # A function that misses the labels can have less than the least norm, which proves nothing.
    bound = min(problem.interpolation_bound(dual, highest), norm) if met else 0.0
    status = Status.CONVERGED if met and error <= tol else Status.STALLED
    rows = np.flatnonzero(coef.any(axis=1))
    at = rows, coef[rows], intercept, dual, design.points[rows]
    return Fit(*at, 0.0, norm, highest, norm, bound, residual, status, [np.nan])


class Inverses:
    """K⁻¹ of each output's scalar kernel, as a map of values with a column for each output."""

    def __init__(self, design: Design, outputs: int) -> None:
        distinct = {gram: gram.inverse() for gram in set(design.grams)}
        self.each: list[PointInverse] = [distinct[own] for own in design.grams]
        self.each *= outputs // len(self.each)
        self.live: Mask = np.column_stack([own.live for own in self.each])
        self.regular = all(own.regular for own in self.each)

    def __matmul__(self, values: Array) -> Array:
        if len(set(self.each)) == 1:
            return self.each[0] @ values
        return np.hstack([own @ values[:, [j]] for j, own in enumerate(self.each)])


class _Freedom(ConvexSum):
    """The interpolants, as a fixed one plus orthonormal directions in each column of C Aᵀ."""

    def __init__(
        self, problem: LassoProblem, inverse: Inverses, y: Array, known: Mask, free: Mask
    ) -> None:
        self.space, (size, outputs) = problem.space, y.shape
        self.undo = np.linalg.inv(self.space.matrix(outputs)).astype(np.float64)
        missing = ~known & inverse.live
        counts = missing.sum(axis=0) + free
        self.spans = [slice(a, b) for a, b in pairwise([0, *np.cumsum(counts)])]
        self.basis, mixed = np.zeros((size, counts.sum()), order="F"), inverse @ y
        for j, span in enumerate(self.spans):
            changes, gaps = self.basis[:, span], np.flatnonzero(missing[:, j])
            changes[gaps, np.arange(len(gaps))] = 1
            changes[:, len(gaps) :] = known[:, j, None]
            if counts[j]:
                changes[:] = np.linalg.qr(inverse.each[j] @ changes)[0]
                mixed[:, j] -= changes @ (changes.T @ mixed[:, j])
        self.directions = np.repeat(self.undo, counts, axis=1)
        self.fixed = mixed @ self.undo.T
        self.terms = [norm_term(self.space, 1.0, self.space.penalty(self.fixed) / size)]

    def least(self) -> tuple[Array, Array, float]:
        """The coefficients of least norm, a subgradient that shows it, and their relative gap."""
        sizes = self.space.norms(self.fixed)
        if not sizes.any():
            return self.fixed, self.fixed, 0.0
        if not self.basis.size:
            # From far outside the q-ball, a row's projection on it is its subgradient.
            far = self.fixed * (1e9 / np.maximum(sizes, 1e-9 * sizes.mean()))[:, None]
            return self.fixed, self.space.project(far).inside, 0.0
        start = np.zeros(self.basis.shape[1])
        x, responses = minimise(self, start, [np.zeros_like(self.fixed)], _ROUNDING, 1.0)
        return self.images(x)[0], self._feasible(responses[0].slope), self.error(x, responses)

    def images(self, x: Array) -> list[Array]:
        return [self.fixed + self.moves(x)[0]]

    def moves(self, step: Array) -> list[Array]:
        return [self.basis @ (self.directions * step).T]

    def newton(self, responses: list[Response], damping: float) -> Array:
        (norm,) = responses
        diagonal = norm.diagonal + damping * norm.secant
        normals = self.basis * (norm.normal @ self.directions)
        hessian = -normals.T @ normals
        for direction, span in zip(self.undo.T, self.spans, strict=True):
            weights = diagonal @ (direction[:, None] * self.directions)
            hessian[span] += self.basis[:, span].T @ (self.basis * weights)
        for pair in range(0 if norm.pairs is None else norm.pairs.shape[1]):
            moves = self.basis[:, None] * self.directions[2 * pair : 2 * pair + 2]
            hessian += np.tensordot(
                moves, cast(Array, norm.pairs)[:, pair] @ moves, ((0, 1), (0, 1))
            )
        gradient = ((norm.slope.T @ self.basis) * self.directions).sum(axis=0)
        return solve_damped(hessian, -gradient)

    def _feasible(self, slope: Array) -> Array:
        """The slope without its part along the free directions."""
        mixed = slope @ self.undo
        for column, span in zip(mixed.T, self.spans, strict=True):
            column -= self.basis[:, span] @ (column @ self.basis[:, span])
        return self.space.unmix(mixed)

    def error(self, x: Array, responses: list[Response]) -> float:
        slope = self._feasible(responses[0].slope)
        bound = np.vdot(slope, self.fixed) / (self.space.heights(slope).max() or 1)
        return float(1 - bound / self.space.penalty(self.images(x)[0]))
