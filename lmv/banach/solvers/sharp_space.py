"""Learning in B^#: the mean loss plus α sup ‖g(x)‖_q, where that supremum is exact.

The unknowns are g's values at the points. Its values at the domain's ends follow from the two
outermost ones, so every system is sparse.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lmv.arrays import EPS, Array
from lmv.banach.numerics.multipliers import ConvexSum, Response, minimise
from lmv.banach.problem import Fit, LassoProblem, relative_gap
from lmv.banach.solvers.interpolation import Inverses
from lmv.banach.solvers.working_set import Solver
from lmv.banach.subproblems.any_loss import label_reach, loss_term
from lmv.banach.supremum import Landscape
from lmv.linalg.pairs import pair_blocks
from lmv.solution import Status

_STEPS = 100  # more than a bisection needs to reach rounding
_RAISED = 1e-13  # of the diagonal, so that rounding leaves no pivot at 0
_FINER = 1e-4  # the share of `tol` that a finished solve aims at


class SharpSolver:
    """For a space without a coupling, which changes the coefficients of g but not its values."""

    cubic_in_support = False

    def __init__(self, problem: LassoProblem) -> None:
        self.problem, self.empty = problem, Solver(problem).empty
        self.inverse = Inverses(problem.design, problem.outputs)

    @cached_property
    def alpha_max(self) -> float:
        return self._mass(self.empty.dual)

    def norm(self, centres: Array, coef: Array) -> float:
        return Landscape(self.problem.space, centres, coef).supremum().value

    def beyond(self, fit: Fit) -> tuple[float, bool]:
        """Other functions of B^# are tied to no value at the ends."""
        return self._mass(fit.dual), True

    def _mass(self, dual: Array) -> float:
        return self.problem.space.penalty(self.problem.design.collect(dual) * self.inverse.live)

    def solve(self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True) -> Fit:
        problem, terms = self.problem, _Values(self, alpha)
        x = np.zeros((len(problem.design.points) + 1, problem.outputs))
        x[-1], dual = self.empty.intercept, self.empty.dual
        forces = terms.forces(dual, np.zeros((len(terms.ends), problem.outputs)))
        if alpha < self.alpha_max:
            multipliers = [-problem.cells(dual), forces * alpha / self.alpha_max]
            x, responses = minimise(terms, x.ravel(), multipliers, tol * _FINER**finish, 1.0)
            x, (dual, forces) = x.reshape(-1, problem.outputs), terms.dual(responses)
        loss, norm = terms.measure(x.ravel())
        highest, objective = problem.space.penalty(forces), loss + alpha * norm
        bound = min(problem.bound(dual, highest, alpha), objective)
        closed = relative_gap(objective, bound, alpha * norm) <= tol
        coef = self.inverse @ x[:-1]
        rows = np.flatnonzero(coef.any(axis=1))
        at = rows, coef[rows], x[-1] * problem.fit_intercept, dual, problem.design.points[rows]
        status = Status.CONVERGED if closed else Status.STALLED
        return Fit(*at, alpha, norm, highest, objective, bound, objective - bound, status, [])

    @cached_property
    def maps(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """From the values and then the intercept: to the labelled cells, and to all knots."""
        problem, design, live = self.problem, self.problem.design, self.inverse.live
        size, outputs = live.shape
        own = sparse.diags_array(live.ravel() * 1.0, shape=(live.size, live.size + outputs)).tocsr()
        numbers = design.spread(np.arange(live.size).reshape(live.shape))[problem.known]
        constants = sparse.eye_array(outputs, own.shape[1], k=live.size, format="csr")
        to_cells = own[numbers] + problem.fit_intercept * constants[numbers % outputs]
        ends = np.reshape(problem.space.interval or (), (-1, 1))
        to_ends = sparse.lil_array((len(ends) * outputs, own.shape[1]))
        for output in np.flatnonzero(live.any(axis=0)).tolist() if len(ends) else ():
            kernel = problem.space.scalars[output % len(problem.space.scalars)]
            outer = np.unique(np.arange(size)[live[:, output]][[0, -1]])
            x = design.points[outer]
            places = np.ix_(output + outputs * np.arange(len(ends)), output + outputs * outer)
            to_ends[places] = np.linalg.solve(kernel(x), kernel(x, ends)).T
        return to_cells, sparse.vstack([own, to_ends], format="csr")


class _Values(ConvexSum):
    def __init__(self, solver: SharpSolver, alpha: float) -> None:
        self.problem, self.alpha, self._live = solver.problem, alpha, solver.inverse.live
        self._to_cells, self._to_knots = solver.maps
        self.ends = np.reshape(self.problem.space.interval or (), (-1, 1))
        slope = float(np.abs(solver.empty.dual).mean()) or 1 / self.problem.size
        self._radius = label_reach(self.problem)
        self._stiffness = slope / self._radius
        self.terms = [loss_term(self.problem, self._stiffness), self._largest]

    def images(self, x: Array) -> list[Array]:
        cells = (self._to_cells @ x).reshape(self.problem.labels.shape)
        return [cells, (self._to_knots @ x).reshape(-1, self.problem.outputs)]

    def _largest(self, image: Array, multiplier: Array, width: float) -> Response:
        """α max ‖row‖_q. Its prox pulls all rows into one ball, as far as the pulls add up to α.

        The Hessian is a block for each row, less one n nᵀ over all rows.
        """
        space, width = self.problem.space, width / self._stiffness
        rows, budget, secant = image + width * multiplier, width * self.alpha, np.full(1, 1 / width)
        eye = np.broadcast_to(np.eye(rows.shape[1]), (*rows.shape, rows.shape[1]))
        if space.penalty(rows) <= budget:
            return Response(rows / width, 0 * rows, eye / width, 0 * rows, secant, width)
        low, high = 0.0, float(space.heights(rows).max())
        for _ in range(_STEPS):  # Newton's method on the radius, from the last one
            radius = self._radius if low < self._radius < high else (low + high) / 2
            own = space.project(rows / radius)
            blocks = eye - pair_blocks(own.diagonal, own.pairs)
            blocks += own.normal[:, :, None] * own.normal[:, None]
            yields = (blocks @ own.inside[:, :, None])[:, :, 0]
            over, rate = radius * space.penalty(own.excess) - budget, np.vdot(yields, own.inside)
            low, high = (radius, high) if over > 0 else (low, radius)
            self._radius = radius + over / max(float(rate), EPS)
            if min(abs(self._radius - radius), high - low) <= 4 * EPS * radius:
                break
        self._radius, normal = radius, yields / np.sqrt(max(float(rate), EPS) * width)
        slope, point = own.excess * (radius / width), own.inside * radius
        return Response(slope, point, blocks / width, normal, secant, width)

    def newton(self, responses: list[Response], damping: float) -> Array:
        (loss, norm), cells, knots = responses, self._to_cells, self._to_knots
        width = 1 if loss.pairs is None else 2
        bends = pair_blocks(loss.diagonal.reshape(-1, width), loss.pairs)
        matrix = cells.T @ _along(bends) @ cells + knots.T @ _along(norm.diagonal) @ knots
        matrix += sparse.diags_array(damping * self._stiffness + _RAISED * matrix.diagonal())
        right = -cells.T @ loss.slope.ravel() - knots.T @ norm.slope.ravel()
        normal = knots.T @ norm.normal.ravel()
        # In the given order, only the intercept and the ends fill anything in.
        factors = splu(sparse.csc_array(matrix), "NATURAL", diag_pivot_thresh=0)
        plain, along = factors.solve(np.column_stack([right, normal])).T
        return np.asarray(plain + along * (normal @ plain) / max(1 - normal @ along, EPS))

    def forces(self, dual: Array, at_ends: Array) -> Array:
        """What the knots must bear of a dual point, if the ends bear this."""
        taken = at_ends.ravel() @ self._to_knots[self._live.size :]
        left = self.problem.design.collect(dual) - taken[: self._live.size].reshape(-1, len(dual.T))
        return np.vstack([left * self._live, at_ends])

    def dual(self, responses: list[Response]) -> tuple[Array, Array]:
        dual = self.problem.balanced(-self.problem.table(responses[0].slope))
        return dual, self.forces(dual, responses[1].slope[len(self._live) :])

    def measure(self, x: Array) -> tuple[float, float]:
        """The mean loss and the norm."""
        problem, (cells, knots) = self.problem, self.images(x)
        return problem.mean_loss(problem.table(cells)), float(problem.space.heights(knots).max())

    def error(self, x: Array, responses: list[Response]) -> float:
        (loss, norm), (dual, forces) = self.measure(x), self.dual(responses)
        bound = self.problem.bound(dual, self.problem.space.penalty(forces), self.alpha)
        return relative_gap(loss + self.alpha * norm, bound, self.alpha * norm)


def _along(blocks: Array) -> sparse.bsr_array:
    """The matrix with these blocks on its diagonal."""
    places = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, places[:-1], places))
