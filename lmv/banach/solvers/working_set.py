"""The working-set solver, for a convex loss and a fixed set of possible centres.

Each round minimises on a few rows of C, and then adds the rows at which ‖g‖_q has a local maximum
above α. The duality gap over all rows ends the solve.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.numerics.patience import StallCounter
from lmv.banach.problem import DualNorm, Fit, Iterate, LassoProblem, relative_gap
from lmv.banach.subproblems import kinked_loss
from lmv.banach.subproblems.any_loss import solve_any_loss, solve_any_norm
from lmv.banach.subproblems.hessians import SMALLER_SUPPORT
from lmv.banach.subproblems.majoriser import quadratic_majoriser
from lmv.banach.subproblems.quadratic import Grams, Quadratic
from lmv.banach.subproblems.squared_polyhedral import solve_faces
from lmv.banach.subproblems.squared_smooth import solve_weights
from lmv.banach.supremum import Landscape
from lmv.linalg.memory import require_memory
from lmv.solution import Status

ROUNDS = 500
"""The most working sets that one solve takes."""
_ROUNDING = 1e-12  # a relative gap that no further step would lower by much
_DIVERGED = 1e3  # only rounding raises the objective by this factor, and no round recovers from it
_STALL_LIMIT = 4
# A solve goes on past `tol` for at most so many rounds, and so many stalled ones.
_FINISH_ROUNDS, _FINISH_STALL_LIMIT = 10, 2
# It does so only up to these sizes. The rows count only for a loss other than the squared.
_CHEAP_LABELS, _CHEAP_ROWS = 500_000, 100
# A subproblem is solved to this share of the gap: while the working set grows, and once it is full.
_COARSE, _FINE = 0.1, 1e-6

# The interior-point and proximal Newton methods solve a series of weighted least squares.
_OUTER_STEPS, _OUTER_STALL_LIMIT = 60, 6
_INNER_ROUNDS = 12  # the most working sets for each of those least squares
_LARGE_GAP = 1e-2  # above this relative gap, slow progress is no sign of rounding
_INTERIOR_DIVERGED = 20  # a gap that grows by this factor shows weights too unequal for rounding
_FIRST_DAMPING, _LEAST_DAMPING = 0.03, 1e-6


@dataclass(frozen=True, eq=False)
class _Checked:
    """An iterate with its duality gap over all the possible centres."""

    iterate: Iterate
    g: Array
    dual_norms: Array
    """‖g‖_q at each centre."""
    objective: float
    bound: float
    error: float
    """The relative duality gap."""


def _better(best: _Checked, other: _Checked) -> _Checked:
    return other if other.error < best.error else best


class Solver:
    """Solves one problem at any α > 0, and keeps what solves at neighbouring α can share."""

    cubic_in_support = True

    def __init__(self, problem: LassoProblem) -> None:
        self.problem = problem
        self._grams = Grams(problem)
        space = problem.space
        self._solve_quadratic = solve_weights if space.p == 2 else solve_any_norm
        # With one output, all norms are the same. Those of complex entries have no flat faces.
        if 1 in (space.p, space.q, problem.outputs) and not space.paired:
            self._solve_quadratic = solve_faces

    def at(self, centres: Array) -> "Solver":
        """The solver among these centres, which are distinct and sorted."""
        other = Solver(self.problem.at(centres))
        other.null_fit = self.null_fit
        return other

    def norm(self, centres: Array, coef: Array) -> float:
        return self.problem.space.penalty(coef)

    def domain_dual_norm(self, fit: Fit) -> DualNorm:
        design = self.problem.design
        g = Landscape(self.problem.space, design.points, design.collect(fit.dual))
        supremum = g.supremum()
        return DualNorm(supremum.value, supremum.exact)

    @cached_property
    def null_fit(self) -> Iterate:
        """The minimum with C = 0, where only the intercept is fitted."""
        problem = self.problem
        rows = np.empty(0, dtype=np.intp)
        coef = np.empty((0, problem.outputs))
        if problem.loss.is_squared:
            return problem.least_squares(rows, coef)
        zero = np.zeros(problem.y.shape)
        if problem.mean_loss(zero) <= problem.floor:
            return Iterate(rows, coef, zero[0], zero)
        slopes = problem.loss.gradient(problem.labels, np.zeros_like(problem.labels))
        dual = -problem.table(slopes) / problem.size
        start = Iterate(rows, coef, np.zeros(problem.outputs), dual)
        return solve_any_loss(problem, start, coef, 1.0, 1e-15) if problem.fit_intercept else start

    @cached_property
    def alpha_max(self) -> float:
        """From this α upwards, C = 0 is a minimum. It is 0 if no centre can lower the loss."""
        problem = self.problem
        dual = self.null_fit.dual
        if np.abs(problem.design.collect(dual)).sum() <= 1e-14 * np.abs(dual).sum():
            return 0.0
        return float(problem.space.dual_norms(problem.correlation(dual)).max())

    def solve(
        self, alpha: float, tol: float, start: Iterate | None = None, finish: bool = True
    ) -> Fit:
        """Reach a relative gap of `tol`. `finish` goes on towards rounding where that is cheap."""
        if alpha >= self.alpha_max:
            return self._fit(self._check(self.null_fit, alpha), alpha, tol, [])
        loss = self.problem.loss
        if start and loss.is_squared:  # its dual point may be another problem's
            start = self.problem.least_squares(start.rows, start.coef)
        current = self._check(start or self.null_fit, alpha)
        history: list[float] = []
        if kinked_loss.suits(self.problem):
            if current.error > tol:
                current = self._interior_point(current, alpha, tol, history)
            finish = False  # with a kinked loss, the last digits are never cheap
        elif loss.smooth and loss.separable and not loss.is_squared:
            current = self._proximal_newton(current, alpha, tol, history)
        best = self._working_set_rounds(current, alpha, tol, history, finish)
        return self._fit(best, alpha, tol, history)

    def _working_set_rounds(
        self, current: _Checked, alpha: float, tol: float, history: list[float], finish: bool
    ) -> _Checked:
        """The iterate of least gap among the rounds, each of which adds to `history`."""
        best = current
        extra_rounds = _FINISH_ROUNDS if finish else 0
        finest = (_ROUNDING if finish else tol) / 10
        stall = StallCounter(_STALL_LIMIT, current.error)
        lowest = current.objective
        fell = True
        while len(history) < ROUNDS:
            iterate = current.iterate
            converged = best.error <= tol
            if converged:
                at_rounding = best.error <= _ROUNDING or stall.stalled_steps >= _FINISH_STALL_LIMIT
                if not extra_rounds or at_rounding or not self._round_is_cheap(iterate):
                    break
                extra_rounds -= 1
            history.append(current.objective)
            # Rows leave only after a fall of the objective, so the working sets cannot cycle.
            kept = iterate.rows[iterate.coef.any(axis=1)] if fell else iterate.rows
            entering = self._entering(current.g, current.dual_norms, kept, alpha)
            growing = len(entering) > 0 and not converged
            accuracy = max((_COARSE if growing else _FINE) * min(current.error, 1), finest)
            rows = np.union1d(kept, entering)
            current = self._check(self._solve_on(rows, iterate, current.g, alpha, accuracy), alpha)
            if current.objective - lowest > _DIVERGED * max(abs(lowest), 1e-300):
                break
            only_grew = growing and not fell  # a set that no row has left was never tried before
            fell = current.objective < lowest - _ROUNDING * abs(lowest)
            best = _better(best, current)
            lowest = min(lowest, current.objective)
            if stall.record(current.error, progressed=fell or only_grew):
                break
        return best

    def _interior_point(
        self, current: _Checked, alpha: float, tol: float, history: list[float]
    ) -> _Checked:
        """The best iterate of the interior-point method. Rounding may stop it short of `tol`."""
        problem = self.problem
        best = current
        iterate = current.iterate
        values = problem.values(iterate.rows, iterate.coef) + iterate.intercept
        path = kinked_loss.CentralPath(problem, values, current.objective - current.bound)
        stall = StallCounter(_OUTER_STALL_LIMIT)
        while best.error > tol and current.error > 0 and len(history) < _OUTER_STEPS:
            history.append(current.objective)
            inner = Solver(path.least_squares(current.objective - current.bound))
            iterate = inner._solve_roughly(iterate, alpha, _COARSE * min(current.error, 1))
            path.advance(iterate.dual)
            current = self._check(replace(iterate, dual=path.dual), alpha)
            best = _better(best, current)
            diverged = current.error > _INTERIOR_DIVERGED * best.error
            if diverged or stall.record(current.error, progressed=current.error > _LARGE_GAP):
                break
        return best

    def _proximal_newton(
        self, current: _Checked, alpha: float, tol: float, history: list[float]
    ) -> _Checked:
        """Damped proximal Newton steps for a smooth loss. Rounding may stop them short of `tol`.

        The working-set rounds would converge without them. But these steps take the squared loss's
        solvers, which are many times faster where the samples far outnumber the rows kept.
        """
        problem = self.problem
        damping = _FIRST_DAMPING
        stall = StallCounter(_OUTER_STALL_LIMIT)
        start = current.iterate
        values = problem.values(start.rows, start.coef) + start.intercept
        while current.error > tol and len(history) < _OUTER_STEPS:
            history.append(current.objective)
            inner = Solver(quadratic_majoriser(problem, values, damping))
            iterate = inner._solve_roughly(current.iterate, alpha, _COARSE * min(current.error, 1))
            trial_values = problem.values(iterate.rows, iterate.coef) + iterate.intercept
            trial = self._check(replace(iterate, dual=problem.dual_at(trial_values)), alpha)
            accepted = trial.objective <= current.objective + _ROUNDING * abs(current.objective)
            if accepted:
                current = trial
                values = trial_values
                damping = max(damping / 10, _LEAST_DAMPING)
            else:
                damping = min(30 * damping, 1)
            if stall.record(current.error, progressed=accepted and current.error > _LARGE_GAP):
                break
        return current

    def _solve_roughly(self, start: Iterate, alpha: float, accuracy: float) -> Iterate:
        """A few rounds on a squared loss, until ‖g‖_q is nearly within α. No gap is computed."""
        problem = self.problem
        iterate = problem.least_squares(start.rows, start.coef)
        for done in range(_INNER_ROUNDS):
            g = problem.correlation(iterate.dual)
            dual_norms = problem.space.dual_norms(g)
            if done and dual_norms.max() <= alpha * (1 + accuracy):
                break
            kept = iterate.rows[iterate.coef.any(axis=1)]
            rows = np.union1d(kept, self._entering(g, dual_norms, kept, alpha))
            iterate = self._solve_on(rows, iterate, g, alpha, accuracy)
        return iterate

    def _round_is_cheap(self, iterate: Iterate) -> bool:
        quick_subproblem = self.problem.loss.is_squared or len(iterate.rows) <= _CHEAP_ROWS
        return quick_subproblem and self.problem.y.size <= _CHEAP_LABELS

    def _check(self, iterate: Iterate, alpha: float) -> _Checked:
        problem = self.problem
        g = problem.correlation(iterate.dual)
        dual_norms = problem.space.dual_norms(g)
        penalty = alpha * problem.space.penalty(iterate.coef)
        if problem.loss.is_squared:
            loss = problem.squared_loss(iterate.dual)
        else:
            loss = problem.mean_loss(problem.values(iterate.rows, iterate.coef) + iterate.intercept)
        objective = loss + penalty
        dual_norm = dual_norms.max() if self.alpha_max else 0.0
        bound = min(problem.bound(iterate.dual, dual_norm, alpha), objective)
        error = relative_gap(objective, bound, penalty)
        return _Checked(iterate, g, dual_norms, objective, bound, error)

    def _entering(self, g: Array, dual_norms: Array, kept: Indices, alpha: float) -> Indices:
        """The rows to add to the working set, which are local maxima of ‖g‖_q above α.

        Neighbouring columns of K are nearly parallel, so other rows above α would add little.
        """
        space = self.problem.space
        design = self.problem.design
        scores = space.group_dual_norms(g) if space.p == 1 else dual_norms[:, None].copy()
        scores[kept] = np.minimum(scores[kept], alpha)
        peaks = design.neighbours.peaks(scores, alpha * (1 + _ROUNDING / 10))
        if design.points.shape[1] == 1:
            # Noise splits a maximum into many, so the best between each two kept rows goes first.
            _, leaders = np.unique(np.searchsorted(kept, peaks), return_index=True)
            peaks = np.concatenate([peaks[np.sort(leaders)], np.delete(peaks, leaders)])
        return peaks[: max(10 * scores.shape[1], len(kept))]

    def _solve_on(
        self, rows: Indices, start: Iterate, g: Array, alpha: float, accuracy: float
    ) -> Iterate:
        """The minimum on this working set, from an iterate whose correlation is g."""
        problem = self.problem
        size = len(rows)
        if not size:
            return self.null_fit
        floats = problem.design.floats + self._floats(size)
        require_memory(floats, f"A working set of {size:,} rows", SMALLER_SUPPORT)
        used = start.coef.any(axis=1)
        coef = np.zeros((size, problem.outputs))
        coef[np.searchsorted(rows, start.rows[used])] = start.coef[used]
        if not problem.loss.is_squared:
            start = replace(start, rows=rows, coef=coef)
            return solve_any_loss(problem, start, g[rows], alpha, accuracy)
        model = Quadratic(self._grams.hessian(rows), coef, g[rows], alpha)
        return problem.least_squares(rows, self._solve_quadratic(model, accuracy))

    def _floats(self, size: int) -> int:
        """The most numbers that a working set holds at once: its data, and a Newton system."""
        problem = self.problem
        space = problem.space
        outputs = problem.outputs
        quadratic = problem.loss.is_squared
        if space.block or (space.paired and not quadratic):
            return int((3 * problem.size + 6 * size) * size * outputs**2)
        grams = self._grams.count
        coupled = space.coupling is not None or space.by_modulus
        data = (6 * grams + 10) * size**2 if quadratic else 6 * problem.size * size
        if not quadratic or self._solve_quadratic is solve_any_norm:
            return int(data + 5 * size**2 * (outputs**2 if coupled else outputs))
        joint = self._solve_quadratic is solve_weights and coupled and grams > 1
        return int(data + size**2 * (4 * outputs**2 if joint else 3 * outputs * coupled))

    def _fit(self, best: _Checked, alpha: float, tol: float, history: list[float]) -> Fit:
        """The result of a solve, without the rows that are zero."""
        iterate = best.iterate
        used = iterate.coef.any(axis=1)
        failure = Status.MAX_ITERATIONS if len(history) == ROUNDS else Status.STALLED
        return Fit(
            iterate.rows[used],
            iterate.coef[used],
            iterate.intercept,
            iterate.dual,
            centres=self.problem.design.centres[iterate.rows[used]],
            alpha=alpha,
            norm=self.problem.space.penalty(iterate.coef),
            dual_norm=float(best.dual_norms.max()),
            objective=best.objective,
            lower_bound=best.bound,
            residual=best.objective - best.bound,
            status=Status.CONVERGED if best.error <= tol else failure,
            earlier=history,
        )
