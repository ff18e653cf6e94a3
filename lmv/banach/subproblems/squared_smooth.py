"""The squared loss with 1 < p < ∞, by Newton steps on one weight η ≥ 0 for each row.

At p = 2, α‖c‖ is the least of ½ (‖c‖² / η + α² η). Given the weights, C = η g with
g = (I + H η)⁻¹ g₀, where g₀ is g at C = 0. What remains is smooth and convex in η, with the
gradient ½ (α² − ‖g‖²).

At any other p, each step puts in the place of the ball ‖g‖_q ≤ α the ellipsoid that fits it best
where the row now points. That converges as fast, but is not sure to.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from lmv.arrays import Array, Indices
from lmv.banach.numerics.patience import Patience
from lmv.banach.numerics.programme import damped_cholesky, nonnegative_step
from lmv.banach.subproblems.hessians import Hessian
from lmv.banach.subproblems.quadratic import Quadratic
from lmv.linalg.norms import row_norms

STEPS = 100
_PATIENCE = 2
# Above these errors a slow step is no sign of rounding: on one support, and while that changes.
_NEAR, _NEAR_NEW_SUPPORT = 1e-6, 1e-9
_RUNAWAY = 1e12
# The least squared ratio of an ellipsoid's axes follows the error, since a flat one misleads from
# afar. It changes the steps, and not their limit.
_FLAT = 1e-10, 0.03


class _Balls:
    """For each row, ‖g‖² ≤ α²."""

    stretch: Array | float = 1.0

    def __init__(self, model: Quadratic, coef: Array, g: Array) -> None:
        self._level = model.alpha**2

    def outward(self, g: Array) -> Array:
        """A row of C is its weight times this."""
        return g

    def excess(self, g: Array, other: Array) -> Array:
        """Over the bound: of one g, or the mean along the way to another."""
        return np.asarray(np.vecdot(g, other) - self._level)


class _Ellipsoids(_Balls):
    """For each row, ⟨g, stretch · g + 2 offset⟩ ≤ level."""

    def __init__(self, model: Quadratic, coef: Array, g: Array) -> None:
        p, q, alpha = model.hessian.space.p, model.hessian.space.q, model.alpha
        # Newton's method is safe on the side whose power is above 2.
        toward = np.sign(g) * (np.abs(g) / (row_norms(g, q)[:, None] + 1e-300)) ** (q - 1)
        if p > 2:
            sizes = row_norms(coef, p)[:, None]
            toward = np.where(sizes > 0, coef / (sizes + 1e-300), toward)
        flat = np.clip(model.error(coef, g) / 10, *_FLAT)
        stretch = np.maximum(np.abs(toward), flat ** (1 / abs(p - 2))) ** (2 - p) / (p - 1)
        normal = np.sign(toward) * np.abs(toward) ** (p - 1)
        self.stretch, self._offset = stretch, alpha * (toward - stretch * normal)
        self._level = alpha**2 * (2 - np.vecdot(normal, stretch * normal))

    def outward(self, g: Array) -> Array:
        return np.asarray(self.stretch * g + self._offset)

    def excess(self, g: Array, other: Array) -> Array:
        return np.asarray(super().excess(g, self.outward(other)) + np.vecdot(self._offset, other))


class _Point(NamedTuple):
    weights: Array
    coef: Array
    g: Array
    factors: list[tuple[Array, Indices]]
    balls: _Balls


class _Blocks:
    """The Hessian as the smallest square blocks that the outputs allow."""

    def __init__(self, hessian: Hessian) -> None:
        coupling, self.outputs = hessian.space.coupling, hessian.outputs
        self.matrices, self.rotation, round_ = hessian.grams, None, hessian.space.p == 2
        self.joint = hessian.joint if round_ else hessian.coupled
        if self.joint:
            whole = hessian.dense()
            self.matrices = whole.reshape(1, len(whole) * self.outputs, -1)
        elif coupling is not None:  # the 2-norm allows a rotation, which parts the outputs
            _, strengths, turn = np.linalg.svd(coupling)
            self.matrices, self.rotation = strengths[:, None, None] ** 2 * hessian.grams, turn.T
        elif not round_:
            self.matrices = np.broadcast_to(self.matrices, (self.outputs, *hessian.grams.shape[1:]))

    def stack(self, rows: Array) -> Array:
        """A value for each row and output, as the right-hand sides of the blocks."""
        rows = rows if self.rotation is None else rows @ self.rotation
        if self.joint:
            return rows.reshape(1, -1, 1)
        return rows[None] if len(self.matrices) == 1 else rows.T[:, :, None]

    def factor(self, weights: Array) -> list[tuple[Array, Indices]]:
        """Of I + H η, for one column of weights or one for each output."""
        if self.joint:
            weights = np.broadcast_to(weights, (len(weights), self.outputs)).reshape(-1, 1)
        # H is symmetric, and LAPACK reads transposes.
        systems = np.multiply(self.matrices, weights.T[:, :, None], order="C")
        systems.reshape(len(systems), -1)[:, :: len(weights) + 1] += 1
        return [dgetrf(own.T, overwrite_a=True)[:2] for own in systems]

    def solve(self, factors: list[tuple[Array, Indices]], rows: Array) -> Array:
        """(I + H η)⁻¹ times these rows."""
        solved = _solved(factors, self.stack(rows)).transpose(1, 0, 2).reshape(rows.shape)
        return solved if self.rotation is None else solved @ self.rotation.T

    def curvature(self, point: _Point) -> Array:
        """The Hessian in the weights: n_iᵀ R_ik n_k, with R = (I + H η)⁻¹ H and outward n."""
        outward = point.balls.outward(point.g)
        if self.joint:
            moved = np.einsum("aik,ik->ai", self.matrices.reshape(-1, *outward.shape), outward)
            solved = _solved(point.factors, moved[None]).reshape(*outward.shape, -1)
            matrix = np.einsum("ij,ijk->ik", outward, solved)
        else:
            stacked = self.stack(outward)
            matrix = _solved(point.factors, self.matrices)
            matrix *= stacked @ stacked.transpose(0, 2, 1)
            matrix = matrix.sum(axis=0)
        return np.asarray((matrix + matrix.T) / 2)


def _solved(factors: list[tuple[Array, Indices]], blocks: Array) -> Array:
    return np.array([dgetrs(*own, right)[0] for own, right in zip(factors, blocks, strict=True)])


@np.errstate(over="ignore", invalid="ignore")
def solve_weights(model: Quadratic, accuracy: float) -> Array:
    blocks, p = _Blocks(model.hessian), model.hessian.space.p
    weights, patience = row_norms(model.start, p) / model.alpha, Patience(_PATIENCE + (p != 2))
    coef, g, point = model.start, model.start_g, None
    for _ in range(STEPS):
        if point is None or p != 2:
            balls = (_Balls if p == 2 else _Ellipsoids)(model, coef, g)
            point = _move(model, blocks, coef, g, weights, balls)
        if not _sane(model, point):
            break
        ahead = _newton(model, blocks, point)
        same = ahead is None or np.array_equal(ahead.weights > 0, weights > 0)
        weights, coef, g = (point := ahead or point)[:3]
        error = model.error(coef, g)
        far = error >= (_NEAR if same else _NEAR_NEW_SUPPORT) and (p == 2 or not same)
        if error <= accuracy or (p == 2 and not ahead) or patience.runs_out(error, excused=far):
            break
    return coef


def _sane(model: Quadratic, point: _Point) -> bool:
    """g runs away only where a tiny α meets an H that rounding has made indefinite."""
    return bool(np.abs(point.g).max() < _RUNAWAY * max(np.abs(model.start_g).max(), model.alpha))


def _move(
    model: Quadratic, blocks: _Blocks, coef: Array, g: Array, weights: Array, balls: _Balls
) -> _Point:
    """The point of these weights, as a correction to a known one so that rounding stays small."""
    column = weights[:, None]
    factors = blocks.factor(column * balls.stretch)
    g = g + blocks.solve(factors, model.hessian @ (coef - column * balls.outward(g)))
    return _Point(weights, column * balls.outward(g), g, factors, balls)


def _newton(model: Quadratic, blocks: _Blocks, point: _Point) -> _Point | None:
    """The next point, or None if no step lowers the objective."""
    alpha, balls = model.alpha, point.balls
    descent, factor = balls.excess(point.g, point.g) / 2, damped_cholesky(blocks.curvature(point))
    # 1/‖g‖ is nearly linear in η, so aiming at 1/‖g‖ = 1/α goes much further than the plain step.
    # About its centre, an ellipsoid's ‖g‖² / α² is 1 + 2 (q − 1) descent / α².
    shares = np.maximum(1 + 2 * (model.hessian.space.q - 1) * descent / alpha**2, 0)
    for aim, trials in ((2 * descent * shares / (1 + np.sqrt(shares)), 2), (descent, 20)):
        step = nonnegative_step(factor, aim, point.weights) - point.weights
        for length in 0.3 ** np.arange(trials if descent @ step > 0 else 0):
            ahead = _move(model, blocks, point.coef, point.g, point.weights + length * step, balls)
            # Twice the fall of the objective, exactly, with no difference of large numbers.
            if step @ balls.excess(point.g, ahead.g) > 0 and _sane(model, ahead):
                return ahead
    return None
