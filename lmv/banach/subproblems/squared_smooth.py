"""The squared loss with 1 < p < ∞, by Newton steps on one weight η ≥ 0 for each row.

At p = 2, α‖c‖ is the least of ½ (‖c‖² / η + α² η). Given the weights, C = η g with
g = (I + H η)⁻¹ g₀, where g₀ is g at C = 0. What remains is smooth and convex in η, with the
gradient ½ (α² − ‖g‖²).

At any other p, each step replaces the ball ‖g‖_q ≤ α by the ellipsoid that fits it best where the
row now points. That converges as fast, but is not sure to.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetrs

from lmv.arrays import Array, Indices
from lmv.banach.numerics.patience import StallCounter
from lmv.banach.numerics.programme import damped_cholesky, nonnegative_step
from lmv.banach.subproblems.hessians import Hessian
from lmv.banach.subproblems.quadratic import Quadratic
from lmv.linalg.norms import row_norms

STEPS = 100
_STALL_LIMIT = 2
# Above these errors a slow step is no sign of rounding: on one support, and while that changes.
_SMALL_ERROR, _SMALL_ERROR_NEW_SUPPORT = 1e-6, 1e-9
_DIVERGED = 1e12  # g has diverged once it is this many times its starting size
# The least squared ratio of an ellipsoid's axes follows the error within this range, since a flat
# ellipsoid misleads far from the minimum. It changes the steps, and not their limit.
_AXIS_RATIO_RANGE = 1e-10, 0.03

_LuFactors = list[tuple[Array, Indices]]
"""The LU factor and the pivots of each block."""


class _Balls:
    """The dual constraint ‖g‖² ≤ α² of each row."""

    metric: Array | float = 1.0

    def __init__(self, model: Quadratic, coef: Array, g: Array) -> None:
        self._level = model.alpha**2

    def normal(self, g: Array) -> Array:
        """Half the gradient of each constraint. A row of C is its weight times this."""
        return g

    def violation(self, g: Array, other: Array) -> Array:
        """Each constraint's left side less its right, as a symmetric form in two points.

        With `other` equal to g, it is the violation at g.
        """
        return np.asarray(np.vecdot(g, other) - self._level)


class _Ellipsoids(_Balls):
    """The constraint ⟨g, metric · g + 2 offset⟩ ≤ level of each row, which stands for a q-ball."""

    def __init__(self, model: Quadratic, coef: Array, g: Array) -> None:
        p = model.hessian.space.p
        q = model.hessian.space.q
        alpha = model.alpha
        # A row's unit direction follows from g or from C. Newton's method is safe with the one
        # whose norm has a power above 2.
        direction = np.sign(g) * (np.abs(g) / (row_norms(g, q)[:, None] + 1e-300)) ** (q - 1)
        if p > 2:
            norms = row_norms(coef, p)[:, None]
            direction = np.where(norms > 0, coef / (norms + 1e-300), direction)
        axis_ratio = np.clip(model.error(coef, g) / 10, *_AXIS_RATIO_RANGE)
        metric = np.maximum(np.abs(direction), axis_ratio ** (1 / abs(p - 2))) ** (2 - p) / (p - 1)
        contact = np.sign(direction) * np.abs(direction) ** (p - 1)  # it is on the unit q-sphere
        self.metric = metric
        self._offset = alpha * (direction - metric * contact)
        self._level = alpha**2 * (2 - np.vecdot(contact, metric * contact))

    def normal(self, g: Array) -> Array:
        return np.asarray(self.metric * g + self._offset)

    def violation(self, g: Array, other: Array) -> Array:
        return np.asarray(super().violation(g, self.normal(other)) + np.vecdot(self._offset, other))


class _Point(NamedTuple):
    """Weights η with what follows from them. `factors` are those of I + H η."""

    weights: Array
    coef: Array
    g: Array
    factors: _LuFactors
    constraints: _Balls


class _Blocks:
    """The Hessian as the smallest square blocks that the outputs allow."""

    def __init__(self, hessian: Hessian) -> None:
        coupling = hessian.space.coupling
        euclidean = hessian.space.p == 2
        self.outputs = hessian.outputs
        self.matrices = hessian.grams
        self.rotation = None
        self.joint = hessian.joint if euclidean else hessian.coupled
        if self.joint:
            whole = hessian.dense()
            self.matrices = whole.reshape(1, len(whole) * self.outputs, -1)
        elif coupling is not None:  # the 2-norm allows a rotation, which decouples the outputs
            _, singular_values, right_vectors = np.linalg.svd(coupling)
            self.matrices = singular_values[:, None, None] ** 2 * hessian.grams
            self.rotation = right_vectors.T
        elif not euclidean:
            self.matrices = np.broadcast_to(self.matrices, (self.outputs, *hessian.grams.shape[1:]))

    def stack(self, rows: Array) -> Array:
        """Rearrange a value for each row and output into the right-hand sides of the blocks."""
        rows = rows if self.rotation is None else rows @ self.rotation
        if self.joint:
            return rows.reshape(1, -1, 1)
        return rows[None] if len(self.matrices) == 1 else rows.T[:, :, None]

    def factor(self, weights: Array) -> _LuFactors:
        """Factor I + H η, for one column of weights or one for each output."""
        if self.joint:
            weights = np.broadcast_to(weights, (len(weights), self.outputs)).reshape(-1, 1)
        # H is symmetric, and LAPACK reads transposes.
        systems = np.multiply(self.matrices, weights.T[:, :, None], order="C")
        systems.reshape(len(systems), -1)[:, :: len(weights) + 1] += 1
        return [dgetrf(system.T, overwrite_a=True)[:2] for system in systems]

    def solve(self, factors: _LuFactors, rows: Array) -> Array:
        """(I + H η)⁻¹ times these rows."""
        solved = _lu_solve(factors, self.stack(rows)).transpose(1, 0, 2).reshape(rows.shape)
        return solved if self.rotation is None else solved @ self.rotation.T

    def curvature(self, point: _Point) -> Array:
        """The Hessian in the weights: n_iᵀ R_ik n_k, with R = (I + H η)⁻¹ H and the normals n."""
        normals = point.constraints.normal(point.g)
        if self.joint:
            moved = np.einsum("aik,ik->ai", self.matrices.reshape(-1, *normals.shape), normals)
            solved = _lu_solve(point.factors, moved[None]).reshape(*normals.shape, -1)
            matrix = np.einsum("ij,ijk->ik", normals, solved)
        else:
            stacked = self.stack(normals)
            matrix = _lu_solve(point.factors, self.matrices)
            matrix *= stacked @ stacked.transpose(0, 2, 1)
            matrix = matrix.sum(axis=0)
        return np.asarray((matrix + matrix.T) / 2)


def _lu_solve(factors: _LuFactors, blocks: Array) -> Array:
    return np.array([dgetrs(*lu, right)[0] for lu, right in zip(factors, blocks, strict=True)])


@np.errstate(over="ignore", invalid="ignore")
def solve_weights(model: Quadratic, accuracy: float) -> Array:
    """The coefficients that minimise the model, up to this error if the steps converge."""
    blocks = _Blocks(model.hessian)
    p = model.hessian.space.p
    stall = StallCounter(_STALL_LIMIT + (p != 2))
    weights = row_norms(model.start, p) / model.alpha
    coef = model.start
    g = model.start_g
    point = None
    for _ in range(STEPS):
        if point is None or p != 2:
            constraints = (_Balls if p == 2 else _Ellipsoids)(model, coef, g)
            point = _point_at(model, blocks, coef, g, weights, constraints)
        if not _is_bounded(model, point):
            break
        trial = _newton(model, blocks, point)
        same_support = trial is None or np.array_equal(trial.weights > 0, weights > 0)
        point = trial or point
        weights, coef, g, _, _ = point
        error = model.error(coef, g)
        if same_support:
            progressed = p == 2 and error >= _SMALL_ERROR
        else:
            progressed = error >= _SMALL_ERROR_NEW_SUPPORT
        if error <= accuracy or (p == 2 and trial is None) or stall.record(error, progressed):
            break
    return coef


def _is_bounded(model: Quadratic, point: _Point) -> bool:
    """Whether g has not diverged, as it can at a tiny α if rounding has made H indefinite."""
    return bool(np.abs(point.g).max() < _DIVERGED * max(np.abs(model.start_g).max(), model.alpha))


def _point_at(
    model: Quadratic, blocks: _Blocks, coef: Array, g: Array, weights: Array, constraints: _Balls
) -> _Point:
    """The point of these weights, as a correction to a known one so that rounding stays small."""
    column = weights[:, None]
    factors = blocks.factor(column * constraints.metric)
    g = g + blocks.solve(factors, model.hessian @ (coef - column * constraints.normal(g)))
    return _Point(weights, column * constraints.normal(g), g, factors, constraints)


def _newton(model: Quadratic, blocks: _Blocks, point: _Point) -> _Point | None:
    """The next point, or None if no step lowers the objective."""
    constraints = point.constraints
    descent = constraints.violation(point.g, point.g) / 2
    factor = damped_cholesky(blocks.curvature(point))
    # 1/‖g‖ is nearly linear in η, so a Newton step on the secular equation 1/‖g‖ = 1/α goes much
    # further than the plain one. About its centre, an ellipsoid's ‖g‖² / α² is this ratio.
    ratios = np.maximum(1 + 2 * (model.hessian.space.q - 1) * descent / model.alpha**2, 0)
    secular_descent = 2 * descent * ratios / (1 + np.sqrt(ratios))
    for right, backtracks in ((secular_descent, 2), (descent, 20)):
        step = nonnegative_step(factor, right, point.weights) - point.weights
        if not descent @ step > 0:
            continue
        for length in 0.3 ** np.arange(backtracks):
            weights = point.weights + length * step
            trial = _point_at(model, blocks, point.coef, point.g, weights, constraints)
            # This has the sign of the objective's fall, and takes no difference of large numbers.
            fall = step @ constraints.violation(point.g, trial.g)
            if fall > 0 and _is_bounded(model, trial):
                return trial
    return None
