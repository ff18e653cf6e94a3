"""Any p and any convex loss on a working set, as problems for the method of multipliers."""

import numpy as np

from lmv.arrays import Array
from lmv.banach.multipliers import ConvexSum, Response, minimise, norm_term
from lmv.banach.problem import Iterate, LassoProblem, relative_gap
from lmv.banach.programme import solve_damped
from lmv.banach.quadratic import Hessian, Quadratic
from lmv.linalg.norms import row_norms

_SMALL = 120  # unknowns up to which one dense system is the faster


def solve_any_norm(model: Quadratic, accuracy: float) -> Array:
    """The squared loss with any p."""
    multipliers = [-model.start_g, _inside(model.start_g, model.hessian.space.q, model.alpha)]
    _, (_, norm) = minimise(_Squared(model), model.start, multipliers, accuracy, _width(accuracy))
    return norm.point


def solve_any_loss(
    problem: LassoProblem, start: Iterate, g: Array, alpha: float, accuracy: float
) -> Iterate:
    """Any convex loss with any p. g is the correlation on the rows of `start`."""
    terms = _AnyLoss(problem, start, alpha)
    multipliers = [-problem.cells(start.dual), _inside(g, problem.space.q, alpha)]
    return terms.iterate(*minimise(terms, terms.start, multipliers, accuracy, _width(accuracy)))


def _inside(g: Array, q: float, alpha: float) -> Array:
    """The rows shrunk into the q-ball of radius α, where the penalty's multipliers lie."""
    return g * (alpha / np.maximum(row_norms(g, q), alpha))[:, None]


def _width(accuracy: float) -> float:
    """A start that is nearly right needs less smoothing."""
    return float(np.clip(10 * accuracy, 1e-3, 1))


def _solve(hessian: Hessian, diagonal: Array, normal: Array, right: Array) -> Array:
    """Solves with the Hessian plus diag − n nᵀ for each row."""
    size, outputs = right.shape
    each = np.arange(size)
    if hessian.space.coupling is not None or right.size <= _SMALL:
        matrix = hessian.dense()
        matrix[each, :, each, :] += (
            diagonal[:, :, None] * np.eye(outputs) - normal[:, :, None] * normal[:, None, :]
        )
        return solve_damped(matrix.reshape(right.size, -1), right.ravel()).reshape(right.shape)
    # Only the normals join the outputs, so Woodbury's formula leaves systems of one row's size.
    systems = np.broadcast_to(hessian.grams, (outputs, size, size)).copy()
    systems[:, each, each] += diagonal.T + 1e-300
    systems[:, each, each] *= 1 + 1e-13
    inverses = np.linalg.inv(systems)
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
        self.terms = [self._loss, norm_term(space.p, model.alpha, size)]

    def _loss(self, image: Array, multiplier: Array, width: float) -> Response:
        """A smooth term needs no envelope, and `newton` knows its curvature."""
        none = np.zeros(0)
        return Response(-self.model.correlation(image), image, none, none, none, 0.0)

    def images(self, x: Array) -> list[Array]:
        return [x, x]

    def newton(self, responses: list[Response], damping: float) -> Array:
        loss, norm = responses
        diagonal = norm.diagonal + damping * norm.secant
        return _solve(self.model.hessian, diagonal, norm.normal, -loss.slope - norm.slope)

    def error(self, x: Array, responses: list[Response]) -> float:
        coef = responses[1].point
        return self.model.error(coef, self.model.correlation(coef))


class _AnyLoss(ConvexSum):
    """The unknowns are the coefficients and, as a last row, the c with intercept A c."""

    def __init__(self, problem: LassoProblem, start: Iterate, alpha: float) -> None:
        self.problem, self.rows, self.alpha = problem, start.rows, alpha
        size, space = len(start.rows), problem.space
        self.columns, self.start = problem.design.columns(start.rows), start.coef
        self.means = self.columns.mean(axis=0) * problem.fit_intercept
        if problem.fit_intercept:
            self.columns = np.column_stack([self.columns - self.means, np.ones(problem.size)])
            last = start.intercept + space.mix(self.means @ start.coef)
            self.start = np.vstack([start.coef, np.linalg.solve(space.matrix(len(last)), last)])
        labels = float(np.abs(problem.y).max()) or 1.0
        self.reach = 1 / labels if problem.loss.margin else labels
        """The size of the values that the loss asks for."""
        entries = np.abs(self.columns[:, :size]).max(initial=0)
        unit = float(entries * np.abs(space.matrix(problem.outputs)).max())
        self.slope = float(np.abs(start.dual).max()) or 1 / problem.size
        """The size of the smaller multipliers, which ‖K U A‖ ≤ α holds down."""
        self.slope = min(self.slope, alpha / unit) if unit else self.slope
        typical = max(space.penalty(start.coef), self.reach / (unit or 1)) / max(size, 1)
        self.terms = [self._loss, norm_term(space.p, alpha, typical)]

    def _loss(self, image: Array, multiplier: Array, width: float) -> Response:
        problem, width = self.problem, width * self.reach / self.slope
        shifted = image + width * multiplier
        point, rate = problem.loss.prox(problem.labels, shifted, width / problem.size)
        slope = (shifted - point) / width
        # Away from a kink the gradient is the same number, without the cancellation.
        smooth = problem.loss.gradient(problem.labels, point) / problem.size
        slope = np.where(np.abs(smooth - slope) * width <= 1e-15 * np.abs(point), smooth, slope)
        secant = np.full(1, self.slope / self.reach)
        return Response(slope, point, (1 - rate) / width, np.zeros(0), secant, width)

    def images(self, x: Array) -> list[Array]:
        values = self.columns @ self.problem.space.mix(x)
        return [self.problem.cells(values), x[: len(self.rows)]]

    def newton(self, responses: list[Response], damping: float) -> Array:
        problem, (loss, norm), size = self.problem, responses, len(self.rows)
        weights = problem.table(loss.diagonal + damping * loss.secant)
        roots = (self.columns * np.sqrt(column)[:, None] for column in weights.T.clip(0))
        grams = np.stack([root.T @ root for root in roots])
        right = -problem.space.unmix(self.columns.T @ problem.table(loss.slope))
        right[:size] -= norm.slope
        diagonal, normal = np.zeros((2, *right.shape))
        diagonal[:size], normal[:size] = norm.diagonal + damping * norm.secant, norm.normal
        return _solve(Hessian(grams, problem.space, problem.outputs), diagonal, normal, right)

    def iterate(self, x: Array, responses: list[Response]) -> Iterate:
        problem, coef = self.problem, responses[1].point
        intercept = np.zeros(problem.outputs)
        if problem.fit_intercept:
            intercept = problem.space.mix(x[-1] - self.means @ coef)
        dual = problem.balanced(-problem.table(responses[0].slope))
        return Iterate(self.rows, coef, intercept, dual)

    def error(self, x: Array, responses: list[Response]) -> float:
        problem, at, size = self.problem, self.iterate(x, responses), len(self.rows)
        values = self.columns @ problem.space.mix(np.vstack([at.coef, x[size:]]))
        objective = problem.objective(values, at.coef, self.alpha)
        g = problem.space.unmix(self.columns[:, :size].T @ at.dual)
        bound = problem.bound(at.dual, row_norms(g, problem.space.q).max(initial=0), self.alpha)
        return relative_gap(objective, bound, self.alpha * problem.space.penalty(at.coef))
