"""The solver: minimise on a few rows, add the peaks of ‖g‖_q, and stop on the duality gap."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.numerics.patience import Patience
from lmv.banach.problem import Fit, Iterate, LassoProblem, relative_gap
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
_LOST = 1e3  # a rise of the objective by this factor is rounding's, and no round returns from it
_FINISH = 10  # the most rounds past the tolerance
# Up to these, a solve goes on past tol. The rows count only for a loss other than the squared.
_CHEAP_LABELS, _CHEAP_ROWS = 500_000, 100
_PATIENCE, _FINISH_PATIENCE = 4, 2
# The share of its error that a round aims at: one that the next will revise, and one that may end.
_ROUGH, _FINE = 0.1, 1e-6
# Of a series of least squares that stands for another loss, and of each of them.
_SQUARES_STEPS, _SQUARES_ROUNDS, _SQUARES_PATIENCE = 60, 12, 6
_INTERIOR_LOST = 20  # a rise of the error that shows the weights to be too unequal for rounding
_FIRST_DAMPING, _LEAST_DAMPING = 0.03, 1e-6
_FAR = 1e-2  # an error above which a short step is no sign of rounding


@dataclass(frozen=True, eq=False)
class _Checked:
    """An iterate with its duality gap over all the points."""

    at: Iterate
    g: Array
    heights: Array
    """‖g‖_q at each point."""
    objective: float
    bound: float
    error: float


class Solver:
    """Solves one problem at any α > 0, and keeps what solves at neighbouring α can share."""

    cubic_in_support = True

    def __init__(self, problem: LassoProblem) -> None:
        self.problem = problem
        self._grams = Grams(problem)
        space = problem.space
        self._method = solve_weights if space.p == 2 else solve_any_norm
        # With one output, all norms are the same. Those of complex entries have no flat faces.
        if 1 in (space.p, space.q, problem.outputs) and not space.paired:
            self._method = solve_faces

    def at(self, centres: Array) -> "Solver":
        """The solver among these centres, which are distinct and sorted."""
        other = Solver(self.problem.at(centres))
        other.empty = self.empty
        return other

    def norm(self, centres: Array, coef: Array) -> float:
        return self.problem.space.penalty(coef)

    def beyond(self, fit: Fit) -> tuple[float, bool]:
        """`highest` where a centre may stand anywhere, and whether that is a bound."""
        design = self.problem.design
        top = Landscape(self.problem.space, design.points, design.collect(fit.dual)).supremum()
        return top.value, top.exact

    @cached_property
    def empty(self) -> Iterate:
        """The minimum at C = 0."""
        problem, rows = self.problem, np.empty(0, dtype=np.intp)
        coef = np.empty((0, problem.outputs))
        if problem.loss.is_squared:
            return problem.least_squares(rows, coef)
        zero = np.zeros(problem.y.shape)
        if problem.mean_loss(zero) <= problem.floor:
            return Iterate(rows, coef, zero[0], zero)
        slopes = problem.loss.gradient(problem.labels, np.zeros_like(problem.labels))
        start = Iterate(
            rows, coef, np.zeros(problem.outputs), -problem.table(slopes) / problem.size
        )
        return solve_any_loss(problem, start, coef, 1.0, 1e-15) if problem.fit_intercept else start

    @cached_property
    def alpha_max(self) -> float:
        """From this α upwards, C = 0 is a minimum. It is 0 where an intercept leaves nothing."""
        problem, dual = self.problem, self.empty.dual
        if np.abs(problem.design.collect(dual)).sum() <= 1e-14 * np.abs(dual).sum():
            return 0.0
        return float(problem.space.heights(problem.correlation(dual)).max())

    def solve(
        self, alpha: float, tol: float, start: Iterate | None = None, finish: bool = True
    ) -> Fit:
        """Reach a relative gap of `tol`. `finish` goes on towards rounding where that is cheap."""
        if alpha >= self.alpha_max:
            return self._fit(self._check(self.empty, alpha), alpha, tol, [])
        if start and self.problem.loss.is_squared:  # its dual point may be another problem's
            start = self.problem.least_squares(start.rows, start.coef)
        now = best = self._check(start or self.empty, alpha)
        earlier: list[float] = []
        if kinked_loss.suits(self.problem):
            now = best = self._from_inside(now, alpha, tol, earlier) if now.error > tol else now
            finish = False  # the last digits of a kink are never cheap
        elif (loss := self.problem.loss).smooth and loss.separable and not loss.is_squared:
            now = best = self._by_parabolas(now, alpha, tol, earlier)
        spare, patience = _FINISH if finish else 0, Patience(_PATIENCE, now.error)
        lowest, fell = now.objective, True
        while len(earlier) < ROUNDS:
            if there := best.error <= tol:
                at_rounding = best.error <= _ROUNDING or patience.idle >= _FINISH_PATIENCE
                if not spare or at_rounding or not self._cheap(now.at):
                    break
                spare -= 1
            earlier.append(now.objective)
            # Rows leave only after a fall of the objective, so the working sets cannot cycle.
            kept = now.at.rows[now.at.coef.any(axis=1)] if fell else now.at.rows
            new = self._entering(now.g, now.heights, kept, alpha)
            growing = len(new) > 0 and not there
            accuracy = max(
                (_ROUGH if growing else _FINE) * min(now.error, 1),
                (_ROUNDING if finish else tol) / 10,
            )
            at = self._restricted(now.at, now.g, np.union1d(kept, new), alpha, accuracy)
            now = self._check(at, alpha)
            if now.objective - lowest > _LOST * max(abs(lowest), 1e-300):
                break
            only_grew = growing and not fell  # a set that no row has left was never tried before
            fell = now.objective < lowest - _ROUNDING * abs(lowest)
            best = min(best, now, key=lambda checked: checked.error)
            lowest = min(lowest, now.objective)
            if patience.runs_out(now.error, excused=fell or only_grew):
                break
        return self._fit(best, alpha, tol, earlier)

    def _from_inside(
        self, now: _Checked, alpha: float, tol: float, earlier: list[float]
    ) -> _Checked:
        """The best point of the interior-point method. Rounding may stop it short of `tol`."""
        problem, best, at = self.problem, now, now.at
        values = problem.values(at.rows, at.coef) + at.intercept
        path = kinked_loss.CentralPath(problem, values, now.objective - now.bound)
        patience = Patience(_SQUARES_PATIENCE)
        while best.error > tol and now.error > 0 and len(earlier) < _SQUARES_STEPS:
            earlier.append(now.objective)
            squares = Solver(path.least_squares(now.objective - now.bound))
            at = squares._improved(at, alpha, _ROUGH * min(now.error, 1))
            path.advance(at.dual)
            now = self._check(replace(at, dual=path.dual), alpha)
            best = min(best, now, key=lambda checked: checked.error)
            lost = now.error > _INTERIOR_LOST * best.error
            if lost or patience.runs_out(now.error, excused=now.error > _FAR):
                break
        return best

    def _by_parabolas(
        self, now: _Checked, alpha: float, tol: float, earlier: list[float]
    ) -> _Checked:
        """Newton's method with the penalty as it is. Rounding may stop it short of `tol`."""
        problem, damping, patience = self.problem, _FIRST_DAMPING, Patience(_SQUARES_PATIENCE)
        values = problem.values(now.at.rows, now.at.coef) + now.at.intercept
        while now.error > tol and len(earlier) < _SQUARES_STEPS:
            earlier.append(now.objective)
            squares = Solver(quadratic_majoriser(problem, values, damping))
            at = squares._improved(now.at, alpha, _ROUGH * min(now.error, 1))
            there = problem.values(at.rows, at.coef) + at.intercept
            ahead = self._check(replace(at, dual=problem.dual_at(there)), alpha)
            if fell := ahead.objective <= now.objective + _ROUNDING * abs(now.objective):
                now, values = ahead, there
            damping = max(damping / 10, _LEAST_DAMPING) if fell else min(30 * damping, 1)
            if patience.runs_out(now.error, excused=fell and now.error > _FAR):
                break
        return now

    def _improved(self, at: Iterate, alpha: float, accuracy: float) -> Iterate:
        """A few rounds of a squared loss, with no look at the gap."""
        at = self.problem.least_squares(at.rows, at.coef)
        for turn in range(_SQUARES_ROUNDS):
            g, kept = self.problem.correlation(at.dual), at.rows[at.coef.any(axis=1)]
            heights = self.problem.space.heights(g)
            if turn and heights.max() <= alpha * (1 + accuracy):
                break
            rows = np.union1d(kept, self._entering(g, heights, kept, alpha))
            at = self._restricted(at, g, rows, alpha, accuracy)
        return at

    def _cheap(self, at: Iterate) -> bool:
        quick_round = self.problem.loss.is_squared or len(at.rows) <= _CHEAP_ROWS
        return quick_round and self.problem.y.size <= _CHEAP_LABELS

    def _check(self, at: Iterate, alpha: float) -> _Checked:
        problem = self.problem
        g = problem.correlation(at.dual)
        heights = problem.space.heights(g)
        penalty = alpha * problem.space.penalty(at.coef)
        if problem.loss.is_squared:
            objective = problem.squares(at.dual) + penalty
        else:
            objective = problem.mean_loss(problem.values(at.rows, at.coef) + at.intercept) + penalty
        highest = heights.max() if self.alpha_max else 0.0
        bound = min(problem.bound(at.dual, highest, alpha), objective)
        return _Checked(at, g, heights, objective, bound, relative_gap(objective, bound, penalty))

    def _entering(self, g: Array, heights: Array, kept: Indices, alpha: float) -> Indices:
        """Neighbouring columns of K are nearly parallel, so only a local peak is worth a place."""
        space = self.problem.space
        heights = space.hills(g) if space.p == 1 else heights[:, None].copy()
        heights[kept] = np.minimum(heights[kept], alpha)
        peaks = self.problem.design.near.peaks(heights, alpha * (1 + _ROUNDING / 10))
        if self.problem.design.points.shape[1] == 1:
            # Noise puts many peaks on one hill. The best of each gap between kept rows goes first.
            _, leaders = np.unique(np.searchsorted(kept, peaks), return_index=True)
            peaks = np.concatenate([peaks[np.sort(leaders)], np.delete(peaks, leaders)])
        return peaks[: max(10 * heights.shape[1], len(kept))]

    def _restricted(
        self, at: Iterate, g: Array, rows: Indices, alpha: float, accuracy: float
    ) -> Iterate:
        problem, size = self.problem, len(rows)
        if not size:
            return self.empty
        floats = problem.design.floats + self._floats(size)
        require_memory(floats, f"A working set of {size:,} rows", SMALLER_SUPPORT)
        coef, used = np.zeros((size, problem.outputs)), at.coef.any(axis=1)
        coef[np.searchsorted(rows, at.rows[used])] = at.coef[used]
        if not problem.loss.is_squared:
            start = replace(at, rows=rows, coef=coef)
            return solve_any_loss(problem, start, g[rows], alpha, accuracy)
        model = Quadratic(self._grams.hessian(rows), coef, g[rows], alpha)
        return problem.least_squares(rows, self._method(model, accuracy))

    def _floats(self, size: int) -> int:
        """The most numbers that a working set holds at once: its data, and a Newton system."""
        problem, outputs = self.problem, self.problem.outputs
        quadratic, coupled = problem.loss.is_squared, problem.space.coupling is not None
        if problem.space.block or (problem.space.paired and not quadratic):
            return int((3 * problem.size + 6 * size) * size * outputs**2)
        grams, coupled = self._grams.count, coupled or problem.space.by_modulus
        data = (6 * grams + 10) * size**2 if quadratic else 6 * problem.size * size
        if not quadratic or self._method is solve_any_norm:
            return int(data + 5 * size**2 * (outputs**2 if coupled else outputs))
        joint = self._method is solve_weights and coupled and grams > 1
        return int(data + size**2 * (4 * outputs**2 if joint else 3 * outputs * coupled))

    def _fit(self, best: _Checked, alpha: float, tol: float, earlier: list[float]) -> Fit:
        at, used = best.at, best.at.coef.any(axis=1)
        failure = Status.MAX_ITERATIONS if len(earlier) == ROUNDS else Status.STALLED
        return Fit(
            at.rows[used],
            at.coef[used],
            at.intercept,
            at.dual,
            centres=self.problem.design.centres[at.rows[used]],
            alpha=alpha,
            norm=self.problem.space.penalty(at.coef),
            highest=float(best.heights.max()),
            objective=best.objective,
            lower_bound=best.bound,
            residual=best.objective - best.bound,
            status=Status.CONVERGED if best.error <= tol else failure,
            earlier=earlier,
        )
