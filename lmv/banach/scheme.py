"""The scheme (14) for a convex loss: which solver, and what is built around it."""

from dataclasses import dataclass, replace

import numpy as np

from lmv.banach.problem import Fit, LassoProblem
from lmv.banach.solvers.free_centres import FreeCentres
from lmv.banach.solvers.interpolation import interpolate
from lmv.banach.solvers.penalty import PathSolver, Penalised, Penalty
from lmv.banach.solvers.sharp_space import SharpSolver
from lmv.banach.solvers.working_set import Solver
from lmv.solution import Status

_FALL = 0.1
_VANISHING = _FALL ** np.arange(1, 13)  # α / α_max on the way to an interpolant


@dataclass(frozen=True)
class Scheme:
    sharp: bool = False
    free: bool = False
    penalty: Penalty = Penalty("norm")  # noqa: RUF009

    def solver(self, problem: LassoProblem) -> PathSolver:
        """Of α times the norm itself."""
        return (SharpSolver if self.sharp else FreeCentres if self.free else Solver)(problem)

    def minimise(
        self, solver: PathSolver, weight: float, tol: float, start: Fit | None = None
    ) -> Fit:
        if self.penalty.power == 1:
            return solver.solve(weight, tol, start)
        return Penalised(solver, self.penalty).solve(weight, tol, start)

    def examined(
        self, solver: PathSolver, weight: float | None, tol: float, start: Fit | None = None
    ) -> tuple[Fit, float, bool]:
        """The minimum, its gap over the whole space, and whether that is a bound.

        A weight of None asks for the interpolant of least norm.
        """
        problem = solver.problem
        if weight is None:
            fit = self.interpolant(solver, tol)
            highest, exact = solver.beyond(fit)
            bound = problem.interpolation_bound(fit.dual, highest)
        elif self.penalty.power == 1:
            fit = solver.solve(weight, tol, start)
            highest, exact = solver.beyond(fit)
            bound = problem.bound(fit.dual, highest, weight) if weight else fit.objective
        else:
            fit = (search := Penalised(solver, self.penalty)).solve(weight, tol, start)
            bound, exact = search.domain_bound(fit, tol)
        return fit, fit.objective - min(bound, fit.lower_bound), exact

    def interpolant(self, solver: PathSolver, tol: float) -> Fit:
        """For a problem with the squared loss. Where no K⁻¹ gives it, it is the path's limit."""
        problem = solver.problem
        if not (self.sharp or self.free or problem.space.block):
            return interpolate(problem, tol)
        design, found, fit = problem.design, [], None
        means = design.spread(design.collect(problem.y) / np.maximum(problem.repeats, 1))
        ones, scale = np.ones((problem.size, 1)), float(np.abs(means).max()) or 1.0
        problem, labels = problem.weighted(means, ones), means
        for alpha in (solver.alpha_max * _VANISHING).tolist():
            fit = self.solver(problem.weighted(labels, ones)).solve(alpha, tol / 10, fit)
            # The method of multipliers: the next labels overshoot by what this α lets go.
            labels = means + _FALL * (labels - (values := problem.fitted(fit)))
            miss = float(np.abs(problem.known * (values - means)).max())
            bound = problem.interpolation_bound(fit.dual, fit.highest)
            error = max(miss / scale, abs(fit.norm - bound) / (fit.norm or 1))
            status = Status.CONVERGED if error <= tol else Status.STALLED
            bound = min(bound, fit.norm) if error <= tol else 0.0
            limit = replace(fit, alpha=0.0, objective=fit.norm, lower_bound=bound, residual=miss)
            found.append((error, replace(limit, status=status, earlier=[np.nan])))
            if error <= tol / 10:
                break
        return min(found, key=lambda pair: pair[0])[1]
