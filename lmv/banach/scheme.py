"""The learning scheme (14) for a convex loss: the choice of a solver, and the calls to it."""

from dataclasses import dataclass, replace

import numpy as np

from lmv.banach.problem import Fit, LassoProblem
from lmv.banach.solvers.free_centres import FreeCentres
from lmv.banach.solvers.interpolation import interpolate
from lmv.banach.solvers.penalty import PathSolver, Penalty, PenaltySearch
from lmv.banach.solvers.sharp_space import SharpSolver
from lmv.banach.solvers.working_set import Solver
from lmv.solution import Status

_ALPHA_FACTOR = 0.1  # on the way to an interpolant, each α is this share of the last
_VANISHING_RATIOS = _ALPHA_FACTOR ** np.arange(1, 13)  # the values of α / α_max on that way


@dataclass(frozen=True)
class Scheme:
    """Whether to learn in B^# (`sharp`), whether the centres are `free`, and the penalty φ."""

    sharp: bool = False
    free: bool = False
    penalty: Penalty = Penalty("norm")  # noqa: RUF009

    def solver(self, problem: LassoProblem) -> PathSolver:
        """The solver of the loss plus α times the norm, which leaves φ out."""
        if self.sharp:
            return SharpSolver(problem)
        return FreeCentres(problem) if self.free else Solver(problem)

    def minimise(
        self, solver: PathSolver, weight: float, tol: float, start: Fit | None = None
    ) -> Fit:
        """The minimum of the loss plus `weight` times φ of the norm."""
        if self.penalty.power == 1:
            return solver.solve(weight, tol, start)
        return PenaltySearch(solver, self.penalty).solve(weight, tol, start)

    def examined(
        self, solver: PathSolver, weight: float | None, tol: float, start: Fit | None = None
    ) -> tuple[Fit, float, bool]:
        """The minimum, its duality gap over the whole space, and whether that gap is proved.

        A weight of None asks for the interpolant of least norm.
        """
        problem = solver.problem
        if weight is None:
            fit = self.interpolant(solver, tol)
            dual_norm, exact = solver.domain_dual_norm(fit)
            bound = problem.interpolation_bound(fit.dual, dual_norm)
        elif self.penalty.power == 1:
            fit = solver.solve(weight, tol, start)
            dual_norm, exact = solver.domain_dual_norm(fit)
            bound = problem.bound(fit.dual, dual_norm, weight) if weight else fit.objective
        else:
            search = PenaltySearch(solver, self.penalty)
            fit = search.solve(weight, tol, start)
            bound, exact = search.domain_bound(fit, tol)
        return fit, fit.objective - min(bound, fit.lower_bound), exact

    def interpolant(self, solver: PathSolver, tol: float) -> Fit:
        """The interpolant of least norm. The solver's problem must have the squared loss."""
        if self.sharp or self.free or solver.problem.space.block:
            return self._path_limit(solver, tol)
        return interpolate(solver.problem, tol)

    def _path_limit(self, solver: PathSolver, tol: float) -> Fit:
        """The interpolant as the limit of the fits as α falls, where no K⁻¹ gives it."""
        problem = solver.problem
        means = problem.design.spread(problem.means)
        scale = float(np.abs(means).max()) or 1.0
        ones = np.ones((problem.size, 1))
        problem = problem.weighted(means, ones)
        labels = means
        fit = None
        attempts = []
        for alpha in (solver.alpha_max * _VANISHING_RATIOS).tolist():
            fit = self.solver(problem.weighted(labels, ones)).solve(alpha, tol / 10, fit)
            values = problem.fitted(fit)
            # The method of multipliers: the next labels are shifted by this fit's scaled residuals.
            labels = means + _ALPHA_FACTOR * (labels - values)
            residual = float(np.abs(problem.known * (values - means)).max())
            bound = problem.interpolation_bound(fit.dual, fit.dual_norm)
            error = max(residual / scale, abs(fit.norm - bound) / (fit.norm or 1))
            converged = error <= tol
            interpolant = replace(
                fit,
                alpha=0.0,
                objective=fit.norm,
                lower_bound=min(bound, fit.norm) if converged else 0.0,
                residual=residual,
                status=Status.CONVERGED if converged else Status.STALLED,
                earlier=[np.nan],
            )
            attempts.append((error, interpolant))
            if error <= tol / 10:
                break
        return min(attempts, key=lambda attempt: attempt[0])[1]
