"""The squared loss with p = 2, by Newton steps on one weight η ≥ 0 for each row.

α‖c‖ is the least of ½ (‖c‖² / η + α² η). Given the weights, C = η g with g = (I + H η)⁻¹ g₀, where
g₀ is g at C = 0. What remains is smooth and convex in η, with the gradient ½ (α² − ‖g‖²).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from lmv.arrays import Array, Indices
from lmv.banach.hessians import Hessian
from lmv.banach.patience import Patience
from lmv.banach.programme import damped_cholesky, nonnegative_step
from lmv.banach.quadratic import Quadratic
from lmv.linalg.norms import row_norms

STEPS = 100
_PATIENCE = 2
# Above these errors a slow step is no sign of rounding: on one support, and while that changes.
_NEAR, _NEAR_NEW_SUPPORT = 1e-6, 1e-9
_RUNAWAY = 1e12


class _Point(NamedTuple):
    weights: Array
    coef: Array
    g: Array
    factors: list[tuple[Array, Indices]]


class _Blocks:
    """The Hessian as the smallest square blocks that the outputs allow."""

    def __init__(self, hessian: Hessian) -> None:
        coupling, self.outputs = hessian.space.coupling, hessian.outputs
        self.matrices, self.rotation = hessian.grams, np.eye(self.outputs)
        self.joint = hessian.joint
        if self.joint:
            whole = hessian.dense()
            self.matrices = whole.reshape(1, len(whole) * self.outputs, -1)
        elif coupling is not None:  # the 2-norm allows a rotation, which parts the outputs
            _, strengths, turn = np.linalg.svd(coupling)
            self.matrices, self.rotation = strengths[:, None, None] ** 2 * hessian.grams, turn.T

    def stack(self, rows: Array) -> Array:
        """A value for each row and output, as the right-hand sides of the blocks."""
        rows = rows @ self.rotation
        if self.joint:
            return rows.reshape(1, -1, 1)
        return rows[None] if len(self.matrices) == 1 else rows.T[:, :, None]

    def factor(self, weights: Array) -> list[tuple[Array, Indices]]:
        """Of I + H η."""
        columns = np.repeat(weights, self.outputs) if self.joint else weights
        systems = self.matrices * columns[:, None]  # H is symmetric, and LAPACK reads transposes
        systems.reshape(len(systems), -1)[:, :: len(columns) + 1] += 1
        return [dgetrf(own.T, overwrite_a=True)[:2] for own in systems]

    def solve(self, factors: list[tuple[Array, Indices]], rows: Array) -> Array:
        """(I + H η)⁻¹ times these rows."""
        solved = _solved(factors, self.stack(rows))
        return np.asarray(solved.transpose(1, 0, 2).reshape(rows.shape) @ self.rotation.T)

    def curvature(self, point: _Point) -> Array:
        """The Hessian in the weights: g_iᵀ R_ik g_k, where R = (I + H η)⁻¹ H."""
        stacked, size = self.stack(point.g), len(point.weights)
        matrix = (
            _solved(point.factors, self.matrices) * (stacked @ stacked.transpose(0, 2, 1))
        ).sum(axis=0)
        if self.joint:
            matrix = matrix.reshape(size, self.outputs, size, self.outputs).sum(axis=(1, 3))
        return np.asarray((matrix + matrix.T) / 2)


def _solved(factors: list[tuple[Array, Indices]], blocks: Array) -> Array:
    return np.array([dgetrs(*own, right)[0] for own, right in zip(factors, blocks, strict=True)])


@np.errstate(over="ignore", invalid="ignore")
def solve_weights(model: Quadratic, accuracy: float) -> Array:
    blocks = _Blocks(model.hessian)
    weights = row_norms(model.start, 2) / model.alpha
    point = _move(model, blocks, model.start, model.start_g, weights)
    if not _sane(model, point):
        return model.start
    patience = Patience(_PATIENCE)
    for _ in range(STEPS):
        ahead = _newton(model, blocks, point)
        if ahead is None:
            break
        same = np.array_equal(ahead.weights > 0, point.weights > 0)
        point, error = ahead, model.error(ahead.coef, ahead.g)
        far = error >= (_NEAR if same else _NEAR_NEW_SUPPORT)
        if error <= accuracy or patience.runs_out(error, excused=far):
            break
    return point.coef


def _sane(model: Quadratic, point: _Point) -> bool:
    """g runs away only where a tiny α meets an H that rounding has made indefinite."""
    return bool(np.abs(point.g).max() < _RUNAWAY * max(np.abs(model.start_g).max(), model.alpha))


def _move(model: Quadratic, blocks: _Blocks, coef: Array, g: Array, weights: Array) -> _Point:
    """The point of these weights, as a correction to a known one so that rounding stays small."""
    column = weights[:, None]
    factors = blocks.factor(weights)
    change = blocks.solve(factors, model.hessian @ (coef - column * g))
    return _Point(weights, column * (g + change), g + change, factors)


def _newton(model: Quadratic, blocks: _Blocks, point: _Point) -> _Point | None:
    """The next point, or None if no step lowers the objective."""
    alpha, sizes = model.alpha, row_norms(point.g, 2)
    descent, factor = (sizes**2 - alpha**2) / 2, damped_cholesky(blocks.curvature(point))
    # 1/‖g‖ is nearly linear in η, so aiming at 1/‖g‖ = 1/α goes much further than the plain step.
    for aim, trials in ((sizes**2 * (sizes / alpha - 1), 2), (descent, 20)):
        step = nonnegative_step(factor, aim, point.weights) - point.weights
        for length in 0.3 ** np.arange(trials if descent @ step > 0 else 0):
            ahead = _move(model, blocks, point.coef, point.g, point.weights + length * step)
            # Twice the fall of the objective, exactly, with no difference of large numbers.
            fall = step @ (np.einsum("ij,ij->i", point.g, ahead.g) - alpha**2)
            if fall > 0 and _sane(model, ahead):
                return ahead
    return None
