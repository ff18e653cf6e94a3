"""α = 0: the interpolant of least norm, (16), among those centred at the labelled points.

The labels fix C = K⁻¹ (Y − b) A⁻ᵀ, but for the intercept b and the missing components of Y.
"""

from itertools import pairwise

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.inverse import Inverse, invert
from lmv.banach.multipliers import Response, Split, minimise, norm_term
from lmv.banach.norms import project, row_norms
from lmv.banach.problem import Fit, Problem
from lmv.banach.programme import solve_damped
from lmv.linalg.memory import require_memory
from lmv.solution import Status


def interpolate(problem: Problem, tol: float) -> Fit:
    """The objective is the norm, and the residual the largest miss of a label.

    Several labels of one output at one point count as their mean.
    """
    design, space = problem.design, problem.space
    counts = design.collect(1.0 * problem.known)
    known, y = counts > 0, design.collect(problem.y) / np.maximum(counts, 1)
    inverse = invert(design)
    # Where the kernel vanishes, only the intercept can meet a label.
    pinned = known & ~inverse.live[:, None] & problem.fit_intercept
    y_less_pinned = known * (y - (y * pinned).sum(axis=0) / np.maximum(pinned.sum(axis=0), 1))
    free = np.asarray(problem.fit_intercept & ~pinned.any(axis=0) & known.any(axis=0))
    split = _Freedom(problem, inverse, y_less_pinned, known, free)
    coef, pull, error = split.least()

    def misses(coef: Array) -> tuple[Array, float]:
        errors = known * (y - design.gram @ space.mix(coef))
        intercept = problem.fit_intercept * errors.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        return intercept, float(np.abs(errors - known * intercept).max())

    # Rows that only rounding made are dropped, if the labels are met as well without them.
    sizes, scale = row_norms(coef, space.p), np.abs(y).max()
    trimmed = coef * (sizes > 1e-8 * sizes.max())[:, None]
    if misses(trimmed)[1] <= max(misses(coef)[1], 1e-13 * scale):
        coef = trimmed
    intercept, residual = misses(coef)

    dual = known * (inverse @ (pull @ split.undo))
    dual -= pinned * dual.sum(axis=0) / np.maximum(pinned.sum(axis=0), 1)
    dual = problem.balanced(design.spread(dual / np.maximum(counts, 1)) * problem.known)
    norm, highest = space.penalty(coef), row_norms(problem.pull(dual), space.q).max()
    met = inverse.regular and residual <= tol * scale
    # A function that misses the labels can have less than the least norm, which proves nothing.
    bound = min(interpolation_bound(problem, dual, highest), norm) if met else 0.0
    status = Status.CONVERGED if met and error <= tol else Status.STALLED
    rows = np.flatnonzero(coef.any(axis=1))
    return Fit(rows, coef[rows], intercept, dual, 0.0, norm, bound, residual, status, 1)


def interpolation_bound(problem: Problem, dual: Array, highest: float) -> float:
    """A lower bound on the norm of any interpolant with centres at which ‖g‖_q ≤ `highest`."""
    return max(float(np.vdot(dual, problem.y) / highest), 0.0) if highest else 0.0


class _Freedom(Split):
    """The interpolants, as a fixed one plus orthonormal directions in each column of C Aᵀ."""

    def __init__(
        self, problem: Problem, inverse: Inverse, y: Array, known: Mask, free: Mask
    ) -> None:
        self.space, (size, outputs) = problem.space, y.shape
        coupling = self.space.coupling
        self.undo = np.eye(outputs) if coupling is None else np.linalg.inv(coupling)
        missing = ~known & inverse.live[:, None]
        counts = missing.sum(axis=0) + free
        require_memory(
            counts.sum() * (4 * size + 3 * counts.sum()),
            f"Interpolation at {size:,} points with {missing.sum():,} missing components",
            "Give an alpha above 0.",
        )
        self.spans = [slice(a, b) for a, b in pairwise([0, *np.cumsum(counts)])]
        self.basis, mixed = np.zeros((size, counts.sum()), order="F"), inverse @ y
        for j, span in enumerate(self.spans):
            changes, gaps = self.basis[:, span], np.flatnonzero(missing[:, j])
            changes[gaps, np.arange(len(gaps))] = 1
            changes[:, len(gaps) :] = known[:, j, None]
            if counts[j]:
                changes[:] = np.linalg.qr(inverse @ changes)[0]
                mixed[:, j] -= changes @ (changes.T @ mixed[:, j])
        self.directions = np.repeat(self.undo, counts, axis=1)
        self.fixed = mixed @ self.undo.T
        self.terms = [norm_term(self.space.p, 1.0, self.space.penalty(self.fixed) / size)]

    def least(self) -> tuple[Array, Array, float]:
        """The coefficients of least norm, a subgradient that shows it, and their relative gap."""
        sizes = row_norms(self.fixed, self.space.p)
        if not sizes.any():
            return self.fixed, self.fixed, 0.0
        if not self.basis.size:
            far = self.fixed * (1e9 / np.maximum(sizes, 1e-9 * sizes.mean()))[:, None]
            return self.fixed, project(far, self.space.p).inside, 0.0
        start = np.zeros(self.basis.shape[1])
        x, responses = minimise(self, start, [np.zeros_like(self.fixed)], 1e-13, 1.0)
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
        gradient = ((norm.slope.T @ self.basis) * self.directions).sum(axis=0)
        return solve_damped(hessian, -gradient)

    def _feasible(self, slope: Array) -> Array:
        """The slope without its part along the free directions."""
        mixed = slope @ self.undo
        for column, span in zip(mixed.T, self.spans, strict=True):
            column -= self.basis[:, span] @ (column @ self.basis[:, span])
        return self.space.unmix(mixed)

    def error(self, x: Array, responses: list[Response]) -> float:
        pull = self._feasible(responses[0].slope)
        bound = np.vdot(pull, self.fixed) / (row_norms(pull, self.space.q).max() or 1)
        return float(1 - bound / self.space.penalty(self.images(x)[0]))
