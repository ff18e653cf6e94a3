"""Learning in B^#: the mean loss plus α sup ‖g(x)‖_q, where that supremum is exact.

The supremum is taken at a knot, which is a sample's point or an end of the domain. The unknowns
are g's values at the points. Its values at the ends follow from the two outermost ones, so every
system is sparse.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lmv.arrays import EPS, Array
from lmv.banach.numerics.multipliers import ConvexSum, MoreauEnvelope, minimise
from lmv.banach.problem import DualNorm, Fit, LassoProblem, relative_gap
from lmv.banach.solvers.interpolation import Inverses
from lmv.banach.solvers.working_set import Solver
from lmv.banach.subproblems.any_loss import loss_term, value_scale
from lmv.banach.supremum import Landscape
from lmv.linalg.pairs import pair_blocks
from lmv.solution import Status

_STEPS = 100  # more than a bisection needs to reach rounding
_JITTER = 1e-13  # this share is added to the diagonal, so that rounding leaves no pivot at 0
_FINISH_SHARE = 1e-4  # the share of `tol` that a solve with `finish` aims at


class SharpSolver:
    """A `PathSolver` in B^#. It takes no coupling, which would change g's coefficients alone."""

    cubic_in_support = False

    def __init__(self, problem: LassoProblem) -> None:
        self.problem = problem
        self.null_fit = Solver(problem).null_fit
        self.inverse = Inverses(problem.design, problem.outputs)

    @cached_property
    def alpha_max(self) -> float:
        return self._dual_norm(self.null_fit.dual)

    def norm(self, centres: Array, coef: Array) -> float:
        return Landscape(self.problem.space, centres, coef).supremum().value

    def domain_dual_norm(self, fit: Fit) -> DualNorm:
        """Over all of B^#, the values at the ends are free, so the ends carry no multiplier."""
        return DualNorm(self._dual_norm(fit.dual), exact=True)

    def _dual_norm(self, dual: Array) -> float:
        """Σ ‖U_i‖_p over the points, which is the norm dual to the supremum of ‖g‖_q."""
        return self.problem.space.penalty(self.problem.design.collect(dual) * self.inverse.live)

    def solve(self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True) -> Fit:
        problem = self.problem
        terms = _SharpObjective(self, alpha)
        # The rows of x are g's values at the points, and then the intercept.
        x = np.zeros((len(problem.design.points) + 1, problem.outputs))
        x[-1] = self.null_fit.intercept
        dual = self.null_fit.dual
        knot_dual = terms.knot_dual(dual, np.zeros((len(terms.ends), problem.outputs)))
        if alpha < self.alpha_max:
            multipliers = [-problem.cells(dual), knot_dual * alpha / self.alpha_max]
            target = tol * _FINISH_SHARE if finish else tol
            x, envelopes = minimise(terms, x.ravel(), multipliers, target, 1.0)
            x = x.reshape(-1, problem.outputs)
            dual, knot_dual = terms.duals(envelopes)
        loss, norm = terms.loss_and_norm(x.ravel())
        objective = loss + alpha * norm
        dual_norm = problem.space.penalty(knot_dual)
        bound = min(problem.bound(dual, dual_norm, alpha), objective)
        converged = relative_gap(objective, bound, alpha * norm) <= tol
        coef = self.inverse @ x[:-1]
        rows = np.flatnonzero(coef.any(axis=1))
        return Fit(
            rows,
            coef[rows],
            x[-1] * problem.fit_intercept,
            dual,
            centres=problem.design.points[rows],
            alpha=alpha,
            norm=norm,
            dual_norm=dual_norm,
            objective=objective,
            lower_bound=bound,
            residual=objective - bound,
            status=Status.CONVERGED if converged else Status.STALLED,
            earlier=[],
        )

    @cached_property
    def maps(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The maps from the unknowns to the fitted values of the labels, and to g at the knots."""
        problem = self.problem
        design = problem.design
        live = self.inverse.live
        size, outputs = live.shape
        unknowns = live.size + outputs
        to_points = sparse.diags_array(live.ravel() * 1.0, shape=(live.size, unknowns)).tocsr()
        to_intercept = sparse.eye_array(outputs, unknowns, k=live.size, format="csr")
        labelled = design.spread(np.arange(live.size).reshape(live.shape))[problem.known]
        to_cells = to_points[labelled] + problem.fit_intercept * to_intercept[labelled % outputs]
        ends = np.reshape(problem.space.interval or (), (-1, 1))
        to_ends = sparse.lil_array((len(ends) * outputs, unknowns))
        extrapolated = np.flatnonzero(live.any(axis=0)).tolist() if len(ends) else []
        for output in extrapolated:
            kernel = problem.space.scalars[output % len(problem.space.scalars)]
            outermost = np.unique(np.arange(size)[live[:, output]][[0, -1]])
            x = design.points[outermost]
            places = np.ix_(output + outputs * np.arange(len(ends)), output + outputs * outermost)
            to_ends[places] = np.linalg.solve(kernel(x), kernel(x, ends)).T
        return to_cells, sparse.vstack([to_points, to_ends], format="csr")


class _SharpObjective(ConvexSum):
    """The loss of the labelled cells, plus α times the largest ‖g‖_q among the knots."""

    def __init__(self, solver: SharpSolver, alpha: float) -> None:
        self.problem = solver.problem
        self.alpha = alpha
        self._live = solver.inverse.live
        self._to_cells, self._to_knots = solver.maps
        self.ends = np.reshape(self.problem.space.interval or (), (-1, 1))
        typical_slope = float(np.abs(solver.null_fit.dual).mean()) or 1 / self.problem.size
        self._radius = value_scale(self.problem)
        self._curvature = typical_slope / self._radius
        self.terms = [loss_term(self.problem, self._curvature), self._max_norm_term]

    def images(self, x: Array) -> list[Array]:
        cells = (self._to_cells @ x).reshape(self.problem.labels.shape)
        return [cells, (self._to_knots @ x).reshape(-1, self.problem.outputs)]

    def _max_norm_term(self, image: Array, multiplier: Array, smoothing: float) -> MoreauEnvelope:
        """The envelope of α max ‖row‖_q.

        Its prox projects all rows on one q-ball, of the radius at which the p-norms of the parts
        cut off add up to α times the smoothing. The Hessian is a block for each row, which is
        returned as `diagonal`, less one n nᵀ over all rows.
        """
        space = self.problem.space
        smoothing = smoothing / self._curvature
        rows = image + smoothing * multiplier
        budget = smoothing * self.alpha
        secant = np.full(1, 1 / smoothing)
        eye = np.broadcast_to(np.eye(rows.shape[1]), (*rows.shape, rows.shape[1]))
        if space.penalty(rows) <= budget:
            zero = 0 * rows
            return MoreauEnvelope(rows / smoothing, zero, eye / smoothing, zero, secant, smoothing)
        low = 0.0
        high = float(space.dual_norms(rows).max())
        for _ in range(_STEPS):  # Newton's method in a bracket, from the last call's radius
            radius = self._radius if low < self._radius < high else (low + high) / 2
            projection = space.project(rows / radius)
            # These are the Jacobians of the parts cut off, and their rates as the radius shrinks.
            blocks = eye - pair_blocks(projection.diagonal, projection.pairs)
            blocks += projection.normal[:, :, None] * projection.normal[:, None]
            row_rates = (blocks @ projection.inside[:, :, None])[:, :, 0]
            rate = max(float(np.vdot(row_rates, projection.inside)), EPS)
            surplus = radius * space.penalty(projection.excess) - budget
            if surplus > 0:
                low = radius
            else:
                high = radius
            self._radius = radius + surplus / rate
            if min(abs(self._radius - radius), high - low) <= 4 * EPS * radius:
                break
        self._radius = radius
        return MoreauEnvelope(
            gradient=projection.excess * (radius / smoothing),
            prox=projection.inside * radius,
            diagonal=blocks / smoothing,
            normal=row_rates / np.sqrt(rate * smoothing),
            secant=secant,
            smoothing=smoothing,
        )

    def newton(self, envelopes: list[MoreauEnvelope], damping: float) -> Array:
        loss, norm = envelopes
        to_cells = self._to_cells
        to_knots = self._to_knots
        block_size = 1 if loss.pairs is None else 2
        loss_blocks = pair_blocks(loss.diagonal.reshape(-1, block_size), loss.pairs)
        loss_hessian = to_cells.T @ _block_diagonal(loss_blocks) @ to_cells
        matrix = loss_hessian + to_knots.T @ _block_diagonal(norm.diagonal) @ to_knots
        matrix += sparse.diags_array(damping * self._curvature + _JITTER * matrix.diagonal())
        right = -to_cells.T @ loss.gradient.ravel() - to_knots.T @ norm.gradient.ravel()
        normal = to_knots.T @ norm.normal.ravel()
        # In the given order, only the intercept and the ends fill anything in.
        factors = splu(sparse.csc_array(matrix), "NATURAL", diag_pivot_thresh=0)
        # The Sherman–Morrison formula takes off the term n nᵀ.
        step, correction = factors.solve(np.column_stack([right, normal])).T
        return np.asarray(step + correction * (normal @ step) / max(1 - normal @ correction, EPS))

    def knot_dual(self, dual: Array, at_ends: Array) -> Array:
        """The multipliers of all knots that balance this dual point, given those of the ends."""
        from_ends = (at_ends.ravel() @ self._to_knots[self._live.size :])[: self._live.size]
        at_points = self.problem.design.collect(dual) - from_ends.reshape(self._live.shape)
        return np.vstack([at_points * self._live, at_ends])

    def duals(self, envelopes: list[MoreauEnvelope]) -> tuple[Array, Array]:
        """The dual point of the samples, and the multipliers of the knots."""
        loss, norm = envelopes
        dual = self.problem.balanced(-self.problem.table(loss.gradient))
        return dual, self.knot_dual(dual, norm.gradient[len(self._live) :])

    def loss_and_norm(self, x: Array) -> tuple[float, float]:
        cells, knots = self.images(x)
        loss = self.problem.mean_loss(self.problem.table(cells))
        return loss, float(self.problem.space.dual_norms(knots).max())

    def error(self, x: Array, envelopes: list[MoreauEnvelope]) -> float:
        loss, norm = self.loss_and_norm(x)
        dual, knot_dual = self.duals(envelopes)
        bound = self.problem.bound(dual, self.problem.space.penalty(knot_dual), self.alpha)
        return relative_gap(loss + self.alpha * norm, bound, self.alpha * norm)


def _block_diagonal(blocks: Array) -> sparse.bsr_array:
    """The sparse matrix with these blocks on its diagonal."""
    places = np.arange(len(blocks) + 1)
    return sparse.bsr_array((blocks, places[:-1], places))
