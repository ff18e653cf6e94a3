"""Any p and any convex loss on a working set, as problems for the method of multipliers."""

from dataclasses import replace

import numpy as np

from lmv.arrays import Array
from lmv.banach.numerics.multipliers import ConvexSum, Response, Term, minimise, norm_term
from lmv.banach.numerics.programme import damped_inverse, solve_damped
from lmv.banach.problem import Iterate, LassoProblem, relative_gap
from lmv.banach.real import RealSpace
from lmv.banach.subproblems.hessians import BlockColumns, Hessian, KernelColumns
from lmv.banach.subproblems.quadratic import Quadratic
from lmv.banach.subproblems.squared_smooth import solve_weights
from lmv.linalg.pairs import pair_blocks

_ROUNDING = 1e-8  # an error at which the weights stall only where any method would
_SMALL = 120  # unknowns up to which one dense system is the faster


def solve_any_norm(model: Quadratic, accuracy: float) -> Array:
    """The squared loss with any p. The weights are far faster, where they arrive."""
    if not model.hessian.space.by_modulus:
        coef = solve_weights(model, accuracy)
        error = model.error(coef, g := model.correlation(coef))
        fell = not model.rises(model.start, model.start_g, coef)
        if error <= _ROUNDING or (fell and error <= accuracy):
            return coef
        if fell and error < model.error(model.start, model.start_g):
            model = replace(model, start=coef, start_g=g)
    multipliers = [-model.start_g, _inside(model.start_g, model.hessian.space, model.alpha)]
    _, (_, norm) = minimise(
        _Squared(model), model.start, multipliers, accuracy, first_width(accuracy)
    )
    return norm.point


def solve_any_loss(
    problem: LassoProblem, start: Iterate, g: Array, alpha: float, accuracy: float
) -> Iterate:
    """Any convex loss with any p. g is the correlation on the rows of `start`."""
    terms = _AnyLoss(problem, start, alpha)
    multipliers = [-problem.cells(start.dual), _inside(g, problem.space, alpha)]
    return terms.iterate(
        *minimise(terms, terms.start, multipliers, accuracy, first_width(accuracy))
    )


def _inside(g: Array, space: RealSpace, alpha: float) -> Array:
    """The rows shrunk into the q-ball of radius α, where the penalty's multipliers lie."""
    return g * (alpha / np.maximum(space.heights(g), alpha))[:, None]


def first_width(accuracy: float) -> float:
    """A start that is nearly right needs less smoothing."""
    return float(np.clip(10 * accuracy, 1e-3, 1))


def _solve(
    hessian: Hessian, diagonal: Array, normal: Array, pairs: Array | None, right: Array
) -> Array:
    """Solves with the Hessian plus diag − n nᵀ and any pairs' blocks, for each row."""
    size, outputs = right.shape
    each = np.arange(size)
    if hessian.coupled or pairs is not None or right.size <= _SMALL:
        matrix = hessian.dense()
        matrix[each, :, each, :] += (
            pair_blocks(diagonal, pairs) - normal[:, :, None] * normal[:, None, :]
        )
        return solve_damped(matrix.reshape(right.size, -1), right.ravel()).reshape(right.shape)
    # Only the normals join the outputs, so Woodbury's formula leaves systems of one row's size.
    systems = np.broadcast_to(hessian.grams, (outputs, size, size)).copy()
    systems[:, each, each] += diagonal.T
    inverses = np.array(list(map(damped_inverse, systems)))
    plain = (inverses @ right.T[:, :, None])[:, :, 0].T
    inverses *= normal.T[:, None, :]
    joint = np.eye(size) - np.einsum("ij,jik->ik", normal, inverses)
    forces = solve_damped(joint, (normal * plain).sum(axis=1))
    return np.asarray(plain + (inverses @ forces).T)


class _Squared(ConvexSum):
    def __init__(self, model: Quadratic) -> None:
        self.model = model
        space, g = model.hessian.space, model.start_g
        descent = g * np.vdot(g, g) / np.vdot(g, model.hessian @ g)
        size = max(space.penalty(model.start), space.penalty(descent)) / len(g)
        self.terms = [self._loss, norm_term(space, model.alpha, size)]

    def _loss(self, image: Array, multiplier: Array, width: float) -> Response:
        """A smooth term needs no envelope, and `newton` knows its curvature."""
        none = np.zeros(0)
        return Response(-self.model.correlation(image), image, none, none, none, 0.0)

    def images(self, x: Array) -> list[Array]:
        return [x, x]

    def newton(self, responses: list[Response], damping: float) -> Array:
        loss, norm = responses
        diagonal = norm.diagonal + damping * norm.secant
        return _solve(
            self.model.hessian, diagonal, norm.normal, norm.pairs, -loss.slope - norm.slope
        )

    def error(self, x: Array, responses: list[Response]) -> float:
        coef = responses[1].point
        return self.model.error(coef, self.model.correlation(coef))


def label_reach(problem: LassoProblem) -> float:
    """The size of the values that the loss asks for. A few wild labels do not set it."""
    sizes = np.abs(problem.y[problem.y != 0])
    if not len(sizes):
        return 1.0
    return float(1 / sizes.max() if problem.loss.margin else np.quantile(sizes, 0.7))


def loss_term(problem: LassoProblem, stiffness: float) -> Term:
    """The mean loss of `problem.cells`, whose slopes are about `stiffness` times its values."""
    loss, labels, weights = problem.loss, problem.labels, np.full(1, 1 / problem.size)
    if loss.is_squared and problem.weights is not None:
        weights = problem.cells(np.broadcast_to(problem.weights / problem.size, problem.y.shape))

    def respond(image: Array, multiplier: Array, width: float) -> Response:
        width /= stiffness
        shifted = image + width * multiplier
        point, rate = loss.prox(labels, shifted, width * weights)
        slope = (shifted - point) / width
        # Away from a kink the gradient is the same number, without the cancellation.
        smooth = loss.gradient(labels, point) * weights
        slope = np.where(np.abs(smooth - slope) * width <= 1e-15 * np.abs(point), smooth, slope)
        none, secant = np.zeros(0), np.full(1, stiffness)
        if loss.separable:
            return Response(slope, point, (1 - rate) / width, none, secant, width)
        bends = loss.hessian(labels, point) * weights
        pairs = np.linalg.solve(np.eye(2) + width * bends, bends)
        return Response(slope, point, 0 * point, none, secant, width, pairs[:, None])

    return respond


class _AnyLoss(ConvexSum):
    """The unknowns are the coefficients and, as a last row, the c with intercept A c."""

    def __init__(self, problem: LassoProblem, start: Iterate, alpha: float) -> None:
        self.problem, self.rows, self.alpha = problem, start.rows, alpha
        size, space, self.start = len(start.rows), problem.space, start.coef
        kind = BlockColumns if space.block else KernelColumns
        self.columns = kind(problem.design.columns(start.rows), space)
        a = space.matrix(problem.outputs)
        if problem.fit_intercept:
            self.columns, self.means = self.columns.with_intercept()
            last = start.intercept + (self.means @ start.coef)[0]
            self.start = np.vstack([start.coef, np.linalg.solve(a, last)])
        reach = label_reach(problem)
        unit = float(np.abs(self.columns.entries[:, :, :size]).max(initial=0) * np.abs(a).max())
        slope = float(np.abs(start.dual).max()) or 1 / problem.size
        slope = (
            min(slope, alpha / unit) if unit else slope
        )  # ‖K U A‖ ≤ α holds the multipliers down
        typical = max(space.penalty(start.coef), reach / (unit or 1)) / max(size, 1)
        self.terms = [loss_term(problem, slope / reach), norm_term(space, alpha, typical)]

    def images(self, x: Array) -> list[Array]:
        return [self.problem.cells(self.columns @ x), x[: len(self.rows)]]

    def newton(self, responses: list[Response], damping: float) -> Array:
        problem, (loss, norm), bends = self.problem, responses, None
        if loss.pairs is not None:
            bends = np.zeros((problem.size, problem.outputs // 2, 2, 2))
            bends[problem.known[:, ::2]] = loss.pairs[:, 0]
        hessian = self.columns.hessian(problem.table(loss.diagonal + damping * loss.secant), bends)

        def padded(rows: Array) -> Array:
            """The intercept's row has no penalty."""
            return np.concatenate([rows, np.zeros((problem.fit_intercept * 1, *rows.shape[1:]))])

        right = -self.columns.adjoint(problem.table(loss.slope)) - padded(norm.slope)
        diagonal, pairs = padded(norm.diagonal + damping * norm.secant), norm.pairs
        pairs = None if pairs is None else padded(pairs)
        return _solve(hessian, diagonal, padded(norm.normal), pairs, right)

    def iterate(self, x: Array, responses: list[Response]) -> Iterate:
        problem, coef = self.problem, responses[1].point
        intercept = np.zeros(problem.outputs)
        if problem.fit_intercept:
            intercept = problem.space.mix(x[-1]) - (self.means @ coef)[0]
        dual = problem.balanced(-problem.table(responses[0].slope))
        return Iterate(self.rows, coef, intercept, dual)

    def error(self, x: Array, responses: list[Response]) -> float:
        problem, at, size = self.problem, self.iterate(x, responses), len(self.rows)
        penalty = self.alpha * problem.space.penalty(at.coef)
        objective = problem.mean_loss(self.columns @ np.vstack([at.coef, x[size:]])) + penalty
        highest = problem.space.heights(self.columns.adjoint(at.dual)[:size]).max(initial=0)
        return relative_gap(objective, problem.bound(at.dual, highest, self.alpha), penalty)
