"""Any p and any convex loss on a working set, as problems for the method of multipliers."""

from dataclasses import replace

import numpy as np

from lmv.arrays import Array
from lmv.banach.numerics.multipliers import ConvexSum, MoreauEnvelope, Term, minimise, norm_term
from lmv.banach.numerics.programme import damped_inverse, solve_damped
from lmv.banach.problem import Iterate, LassoProblem, relative_gap
from lmv.banach.real import RealSpace
from lmv.banach.subproblems.hessians import BlockColumns, Hessian, KernelColumns
from lmv.banach.subproblems.quadratic import Quadratic
from lmv.banach.subproblems.squared_smooth import solve_weights
from lmv.linalg.pairs import pair_blocks

_ROUNDING = 1e-8  # below this error, `solve_weights` stalls only where any method would
_DENSE_SIZE = 120  # up to so many unknowns, one dense system is faster than one for each output


def solve_any_norm(model: Quadratic, accuracy: float) -> Array:
    """Minimise the squared loss with any p.

    `solve_weights` is far faster when it converges, so the method of multipliers is its fallback.
    """
    space = model.hessian.space
    if not space.by_modulus:
        coef = solve_weights(model, accuracy)
        g = model.correlation(coef)
        error = model.error(coef, g)
        fell = not model.rises(model.start, model.start_g, coef)
        if error <= _ROUNDING or (fell and error <= accuracy):
            return coef
        if fell and error < model.error(model.start, model.start_g):
            model = replace(model, start=coef, start_g=g)
    multipliers = [-model.start_g, _into_dual_ball(model.start_g, space, model.alpha)]
    smoothing = _first_smoothing(accuracy)
    _, (_, norm) = minimise(_Squared(model), model.start, multipliers, accuracy, smoothing)
    return norm.prox


def solve_any_loss(
    problem: LassoProblem, start: Iterate, g: Array, alpha: float, accuracy: float
) -> Iterate:
    """Minimise any convex loss with any p on the rows of `start`, where the correlation is g."""
    terms = _AnyLoss(problem, start, alpha)
    multipliers = [-problem.cells(start.dual), _into_dual_ball(g, problem.space, alpha)]
    x, envelopes = minimise(terms, terms.start, multipliers, accuracy, _first_smoothing(accuracy))
    return terms.iterate(x, envelopes)


def _into_dual_ball(g: Array, space: RealSpace, alpha: float) -> Array:
    """The rows shrunk into the q-ball of radius α, where the penalty's multipliers lie."""
    return g * (alpha / np.maximum(space.dual_norms(g), alpha))[:, None]


def _first_smoothing(accuracy: float) -> float:
    """A high accuracy is asked only of a start that is nearly right, which needs less smoothing."""
    return float(np.clip(10 * accuracy, 1e-3, 1))


def _solve(
    hessian: Hessian, diagonal: Array, normal: Array, pairs: Array | None, right: Array
) -> Array:
    """Solve a Newton system: the Hessian, plus each row's diag − n nᵀ and any 2×2 blocks."""
    size, outputs = right.shape
    rows = np.arange(size)
    if hessian.coupled or pairs is not None or right.size <= _DENSE_SIZE:
        matrix = hessian.dense()
        matrix[rows, :, rows, :] += (
            pair_blocks(diagonal, pairs) - normal[:, :, None] * normal[:, None, :]
        )
        return solve_damped(matrix.reshape(right.size, -1), right.ravel()).reshape(right.shape)
    # Only the normals join the outputs, so Woodbury's formula leaves systems of one output's size.
    systems = np.broadcast_to(hessian.grams, (outputs, size, size)).copy()
    systems[:, rows, rows] += diagonal.T
    inverses = np.array(list(map(damped_inverse, systems)))
    uncoupled = (inverses @ right.T[:, :, None])[:, :, 0].T
    inverses *= normal.T[:, None, :]
    capacitance = np.eye(size) - np.einsum("ij,jik->ik", normal, inverses)
    correction = solve_damped(capacitance, (normal * uncoupled).sum(axis=1))
    return np.asarray(uncoupled + (inverses @ correction).T)


class _Squared(ConvexSum):
    """A quadratic model plus the penalty, with the coefficients as the unknowns."""

    def __init__(self, model: Quadratic) -> None:
        self.model = model
        space = model.hessian.space
        g = model.start_g
        cauchy_step = g * np.vdot(g, g) / np.vdot(g, model.hessian @ g)
        row_size = max(space.penalty(model.start), space.penalty(cauchy_step)) / len(g)
        self.terms = [self._loss, norm_term(space, model.alpha, row_size)]

    def _loss(self, image: Array, multiplier: Array, smoothing: float) -> MoreauEnvelope:
        """A smooth term needs no smoothing, and `newton` knows its curvature."""
        unused = np.zeros(0)
        return MoreauEnvelope(-self.model.correlation(image), image, unused, unused, unused, 0.0)

    def images(self, x: Array) -> list[Array]:
        return [x, x]

    def newton(self, envelopes: list[MoreauEnvelope], damping: float) -> Array:
        loss, norm = envelopes
        diagonal = norm.diagonal + damping * norm.secant
        right = -loss.gradient - norm.gradient
        return _solve(self.model.hessian, diagonal, norm.normal, norm.pairs, right)

    def error(self, x: Array, envelopes: list[MoreauEnvelope]) -> float:
        coef = envelopes[1].prox
        return self.model.error(coef, self.model.correlation(coef))


def value_scale(problem: LassoProblem) -> float:
    """The typical size of the fitted values that the loss asks for, which outliers do not set."""
    sizes = np.abs(problem.y[problem.y != 0])
    if not len(sizes):
        return 1.0
    return float(1 / sizes.max() if problem.loss.margin else np.quantile(sizes, 0.7))


def loss_term(problem: LassoProblem, curvature: float) -> Term:
    """The mean loss of `problem.cells`, whose slopes are about `curvature` times its arguments."""
    loss = problem.loss
    labels = problem.labels
    weights = np.full(1, 1 / problem.size)
    if loss.is_squared and problem.weights is not None:
        weights = problem.cells(np.broadcast_to(problem.weights / problem.size, problem.y.shape))

    def envelope(image: Array, multiplier: Array, smoothing: float) -> MoreauEnvelope:
        smoothing /= curvature
        shifted = image + smoothing * multiplier
        prox, prox_derivative = loss.prox(labels, shifted, smoothing * weights)
        gradient = (shifted - prox) / smoothing
        # Away from a kink the loss's gradient is the same number, without the cancellation.
        direct = loss.gradient(labels, prox) * weights
        agrees = np.abs(direct - gradient) * smoothing <= 1e-15 * np.abs(prox)
        gradient = np.where(agrees, direct, gradient)
        no_normal = np.zeros(0)
        secant = np.full(1, curvature)
        if loss.separable:
            diagonal = (1 - prox_derivative) / smoothing
            return MoreauEnvelope(gradient, prox, diagonal, no_normal, secant, smoothing)
        hessians = loss.hessian(labels, prox) * weights
        pairs = np.linalg.solve(np.eye(2) + smoothing * hessians, hessians)[:, None]
        return MoreauEnvelope(gradient, prox, 0 * prox, no_normal, secant, smoothing, pairs)

    return envelope


class _AnyLoss(ConvexSum):
    """Any convex loss plus the penalty, on a working set.

    The unknowns are the coefficients and, as a last row, the c that gives the intercept A c.
    """

    def __init__(self, problem: LassoProblem, start: Iterate, alpha: float) -> None:
        self.problem = problem
        self.rows = start.rows
        self.alpha = alpha
        self.start = start.coef
        size = len(start.rows)
        space = problem.space
        columns_type = BlockColumns if space.block else KernelColumns
        self.columns = columns_type(problem.design.columns(start.rows), space)
        coupling = space.matrix(problem.outputs)
        if problem.fit_intercept:
            self.columns, self.means = self.columns.with_intercept()
            centred_intercept = start.intercept + (self.means @ start.coef)[0]
            self.start = np.vstack([start.coef, np.linalg.solve(coupling, centred_intercept)])
        # The typical sizes of the values, the slopes and the rows set each term's smoothing.
        value_size = value_scale(problem)
        largest_entry = np.abs(self.columns.entries[:, :, :size]).max(initial=0)
        kernel_size = float(largest_entry * np.abs(coupling).max())
        slope_size = float(np.abs(start.dual).max()) or 1 / problem.size
        if kernel_size:  # ‖K U A‖ ≤ α holds the multipliers down
            slope_size = min(slope_size, alpha / kernel_size)
        row_size = max(space.penalty(start.coef), value_size / (kernel_size or 1)) / max(size, 1)
        self.terms = [
            loss_term(problem, slope_size / value_size),
            norm_term(space, alpha, row_size),
        ]

    def images(self, x: Array) -> list[Array]:
        return [self.problem.cells(self.columns @ x), x[: len(self.rows)]]

    def newton(self, envelopes: list[MoreauEnvelope], damping: float) -> Array:
        problem = self.problem
        loss, norm = envelopes
        loss_pairs = None
        if loss.pairs is not None:
            loss_pairs = np.zeros((problem.size, problem.outputs // 2, 2, 2))
            loss_pairs[problem.known[:, ::2]] = loss.pairs[:, 0]
        loss_diagonal = problem.table(loss.diagonal + damping * loss.secant)
        hessian = self.columns.hessian(loss_diagonal, loss_pairs)

        def padded(rows: Array) -> Array:
            """Append zeros for the intercept's row, which has no penalty."""
            return np.concatenate([rows, np.zeros((problem.fit_intercept * 1, *rows.shape[1:]))])

        right = -self.columns.adjoint(problem.table(loss.gradient)) - padded(norm.gradient)
        diagonal = padded(norm.diagonal + damping * norm.secant)
        pairs = None if norm.pairs is None else padded(norm.pairs)
        return _solve(hessian, diagonal, padded(norm.normal), pairs, right)

    def iterate(self, x: Array, envelopes: list[MoreauEnvelope]) -> Iterate:
        """The iterate at x. Its coefficients are the penalty's prox, which has exact zeros."""
        problem = self.problem
        loss, norm = envelopes
        intercept = np.zeros(problem.outputs)
        if problem.fit_intercept:
            intercept = problem.space.mix(x[-1]) - (self.means @ norm.prox)[0]
        dual = problem.balanced(-problem.table(loss.gradient))
        return Iterate(self.rows, norm.prox, intercept, dual)

    def error(self, x: Array, envelopes: list[MoreauEnvelope]) -> float:
        problem = self.problem
        size = len(self.rows)
        iterate = self.iterate(x, envelopes)
        penalty = self.alpha * problem.space.penalty(iterate.coef)
        objective = problem.mean_loss(self.columns @ np.vstack([iterate.coef, x[size:]])) + penalty
        g = self.columns.adjoint(iterate.dual)[:size]
        dual_norm = problem.space.dual_norms(g).max(initial=0)
        return relative_gap(objective, problem.bound(iterate.dual, dual_norm, self.alpha), penalty)
