"""A smooth loss without a dual, as a series of weighted least squares from each of many starts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import Fit, LassoProblem
from lmv.banach.scheme import Scheme
from lmv.banach.subproblems.majoriser import LEAST_DAMPING, quadratic_majoriser, sharpest
from lmv.progress import steps
from lmv.solution import Starts, Status
from lmv.starts import StartDesign, first_values

STEPS = 300
_ROUGH = 1e-2  # the share of its gap to which a step is solved
_FINER = 1e-4  # the share of `tol` that is aimed at, so that one basin gives one objective
# Least weights, as shares of the largest. A radial loss that levels off needs none to descend.
_FIRST_DAMPING, _RADIAL_DAMPING, _MOST_DAMPING = 0.1, 1e-12, 1e4


@dataclass(frozen=True, eq=False)
class Descent:
    problem: LassoProblem
    scheme: Scheme
    weight: float
    tol: float

    def run(
        self, starts: range, design: StartDesign, guess: Array | None
    ) -> Iterator[tuple[list[Fit], Starts]]:
        """Each start sets out from the least-squares fit to its z. `guess` is the first's z."""
        problem, known = self.problem, self.problem.known
        box = np.full(1, -np.inf), np.full(1, np.inf)
        guess = None if guess is None else (guess[problem.samples] - problem.offset)[known]
        for number in steps(starts, "Running the starts"):
            z = np.zeros(known.shape)
            (z[known],) = first_values(
                range(number, number + 1), design, problem.y[known], box, guess
            )
            ridge = self.scheme.solver(problem.weighted(z, np.full((len(z), 1), sharpest(problem))))
            first = self.scheme.minimise(ridge, self.weight, _ROUGH)
            last = self.descend(first)
            path = [*last.earlier, last.objective]
            start_point = (problem.fitted(first) + problem.offset)[known]
            yield [last], Starts.single(path, last.residual, last.status, start_point)

    def descend(self, fit: Fit) -> Fit:
        """The residual is what the last least squares could gain, which is 0 at a stationary f."""
        problem, earlier, status = self.problem, [], Status.MAX_ITERATIONS
        least = _RADIAL_DAMPING if problem.loss.radial else LEAST_DAMPING
        damping, gap = least if problem.loss.radial else _FIRST_DAMPING, np.inf
        values, penalty, objective = self._measured(fit)
        finest = self.tol / 10 * (_FINER if self.scheme.penalty.power == 1 else 1)  # φ aims finer
        for _ in range(STEPS):
            model = quadratic_majoriser(problem, values, damping)
            here, size = model.mean_loss(values) + penalty, max(abs(objective), penalty)
            accuracy = np.clip(_ROUGH * gap / (here or 1), finest, _ROUGH)
            ahead = self.scheme.minimise(self.scheme.solver(model), self.weight, accuracy, fit)
            gap = max(here - ahead.lower_bound, 0)
            if fell := (found := self._measured(ahead))[2] < objective:
                earlier.append(objective)
                fit, (values, penalty, objective) = ahead, found
            damping = max(damping / 3, least) if fell else max(10 * damping, LEAST_DAMPING)
            settled = here - ahead.objective <= self.tol * _FINER * size and gap <= self.tol * size
            if settled or damping > _MOST_DAMPING:
                status = Status.CONVERGED if gap <= self.tol * size else Status.STALLED
                break
        found_here = {"objective": objective, "lower_bound": objective - gap, "residual": gap}
        return replace(fit, **found_here, status=status, earlier=earlier, proved=False)  # type: ignore[arg-type]

    def _measured(self, fit: Fit) -> tuple[Array, float, float]:
        """The values at the samples, the regulariser and the objective."""
        values = self.problem.fitted(fit)
        penalty = self.weight * float(self.scheme.penalty(fit.norm))
        return values, penalty, self.problem.mean_loss(values) + penalty
