"""A smooth loss without a dual, by iteratively reweighted least squares from many starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import Fit, LassoProblem
from lmv.banach.scheme import Scheme
from lmv.banach.subproblems.majoriser import LEAST_DAMPING, largest_weight, quadratic_majoriser
from lmv.progress import steps
from lmv.solution import Starts, Status
from lmv.starts import StartDesign, first_values

STEPS = 300
_COARSE = 1e-2  # each least squares is solved to this share of the last gap
_FINISH_SHARE = 1e-4  # aiming at this share of `tol` makes all starts in a basin agree
# The damping is the least weight of a label, as a share of the largest. A radial loss that levels
# off descends with next to none.
_FIRST_DAMPING, _RADIAL_DAMPING, _MOST_DAMPING = 0.1, 1e-12, 1e4


class _EvaluatedFit(NamedTuple):
    """A fit under the true loss."""

    fit: Fit
    values: Array
    """Its values at the samples."""
    penalty: float
    objective: float


@dataclass(frozen=True, eq=False)
class Descent:
    """Local minimisation of the loss plus `weight` times the scheme's penalty."""

    problem: LassoProblem
    scheme: Scheme
    weight: float
    tol: float

    def run(
        self, starts: range, design: StartDesign, guess: Array | None
    ) -> Iterator[tuple[list[Fit], Starts]]:
        """Descend from each start, which is a least-squares fit to values that `design` draws.

        If there is a `guess`, the first start is fitted to that.
        """
        problem = self.problem
        known = problem.known
        unbounded = np.full(1, -np.inf), np.full(1, np.inf)
        if guess is not None:
            guess = (guess[problem.samples] - problem.offset)[known]
        for number in steps(starts, "Running the starts"):
            targets = np.zeros(known.shape)
            (targets[known],) = first_values(
                range(number, number + 1), design, problem.y[known], unbounded, guess
            )
            weights = np.full((len(targets), 1), largest_weight(problem))
            solver = self.scheme.solver(problem.weighted(targets, weights))
            first = self.scheme.minimise(solver, self.weight, _COARSE)
            last = self.descend(first)
            history = [*last.earlier, last.objective]
            start_point = (problem.fitted(first) + problem.offset)[known]
            yield [last], Starts.single(history, last.residual, last.status, start_point)

    def descend(self, fit: Fit) -> Fit:
        """A stationary point, by majorisation and minimisation from this fit.

        Its residual is what the last least squares could gain, which is 0 at a stationary point.
        """
        problem = self.problem
        least_damping = _RADIAL_DAMPING if problem.loss.radial else LEAST_DAMPING
        damping = _RADIAL_DAMPING if problem.loss.radial else _FIRST_DAMPING
        # The search for any other φ already aims below the tolerance that it is given.
        finest = self.tol / 10 * (_FINISH_SHARE if self.scheme.penalty.power == 1 else 1)
        current = self._evaluate(fit)
        history = []
        gap = np.inf
        status = Status.MAX_ITERATIONS
        for _ in range(STEPS):
            model = quadratic_majoriser(problem, current.values, damping)
            model_objective = model.mean_loss(current.values) + current.penalty
            scale = max(abs(current.objective), current.penalty)
            accuracy = np.clip(_COARSE * gap / (model_objective or 1), finest, _COARSE)
            solver = self.scheme.solver(model)
            model_fit = self.scheme.minimise(solver, self.weight, accuracy, current.fit)
            gap = max(model_objective - model_fit.lower_bound, 0)
            trial = self._evaluate(model_fit)
            if trial.objective < current.objective:
                history.append(current.objective)
                current = trial
                damping = max(damping / 3, least_damping)
            else:
                damping = max(10 * damping, LEAST_DAMPING)
            converged = gap <= self.tol * scale
            tiny_gain = model_objective - model_fit.objective <= self.tol * _FINISH_SHARE * scale
            if (converged and tiny_gain) or damping > _MOST_DAMPING:
                status = Status.CONVERGED if converged else Status.STALLED
                break
        return replace(
            current.fit,
            objective=current.objective,
            lower_bound=current.objective - gap,
            residual=gap,
            status=status,
            earlier=history,
            proved=False,
        )

    def _evaluate(self, fit: Fit) -> _EvaluatedFit:
        values = self.problem.fitted(fit)
        penalty = self.weight * float(self.scheme.penalty(fit.norm))
        return _EvaluatedFit(fit, values, penalty, self.problem.mean_loss(values) + penalty)
