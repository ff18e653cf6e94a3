"""Solve a problem from many starts, and say what is proved about the best."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.hilbert.labels import Labels
from lmv.hilbert.problem import Problem
from lmv.hilbert.proofs.branching import prove
from lmv.hilbert.proofs.budget import CERTIFY, Budget
from lmv.hilbert.proofs.sites import require_provable
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.solvers.bounds import cheap_bound
from lmv.hilbert.solvers.cube import run_cube
from lmv.hilbert.solvers.local import minimise, run_starts
from lmv.hilbert.solvers.objective import Ends, Objective
from lmv.rules import one_of, whole
from lmv.solution import BLOCK, TIE, Solution, Starts, Status, certified_gap

__all__ = ["CERTIFY", "METHOD", "STARTS", "search", "search_reduced", "solve", "solve_reduced"]

METHOD = one_of("reduced", "cube")
STARTS = whole(1, 10_000_000)
_SEED = whole(0)

Certify = bool | Mapping[str, float]
T = TypeVar("T", Ends, Array)


def solve(
    problem: Problem,
    starts: int = BLOCK,
    seed: int = 0,
    method: str = "reduced",
    certify: Certify = False,
    earlier: Starts | None = None,
) -> Solution:
    """The best minimum found from Latin-hypercube starts, with a lower bound on the objective.

    `method="cube"` is the paper's Algorithm 1. `certify` closes the gap to the bound by branch and
    bound: give True, or a budget of `nodes`, `seconds` or both. `earlier` holds the outcomes of
    the first starts, from `search`, which then need not run again.
    """
    METHOD.check("method", method)
    reduction, labels = problem.reduction, problem.labels
    if method == "reduced":
        return solve_reduced(
            reduction, labels, starts=starts, seed=seed, certify=certify, earlier=earlier
        )
    objective = Objective(reduction, labels)
    budget = _budget(objective, certify)
    (coef,), outcomes = _best(
        lambda part: [run_cube(problem, part, seed)], _all(labels, starts, seed), earlier
    )
    winner = outcomes.best
    value, residual = float(outcomes.objective[winner]), float(outcomes.residual[winner])
    # The bounds live in label space, and start from the minimum next to the cube's best point.
    slopes = labels.gradient(problem.picks @ (problem.gram @ coef))
    nearest = minimise(objective, -slopes[None] / (2 * labels.count))
    best, bound = _bounded(objective, nearest, value, budget)
    refuted = best.points.value[0] < value and value - bound > certified_gap(value)
    if budget and refuted:
        return _solution(objective, best, bound, outcomes)
    status = Status(outcomes.status[winner])
    return Solution(coef, value, residual, status, min(bound, value), outcomes)


def search(problem: Problem, starts: range, seed: int = 0, method: str = "reduced") -> Starts:
    """The outcomes of these starts alone, to be joined and given to `solve`."""
    METHOD.check("method", method)
    if method == "cube":
        return run_cube(problem, _checked(problem.labels, starts, seed), seed)[1]
    return search_reduced(problem.reduction, problem.labels, starts, seed)


def solve_reduced(
    reduction: Reduction,
    labels: Labels,
    *,
    starts: int = BLOCK,
    seed: int = 0,
    certify: Certify = False,
    earlier: Starts | None = None,
) -> Solution:
    """As `solve`, for a problem in label space. One whose losses are all convex takes one start."""
    objective = Objective(reduction, labels)
    budget = _budget(objective, certify)
    best, outcomes = _best(
        lambda part: run_starts(objective, part, seed), _all(labels, starts, seed), earlier
    )
    best, bound = _bounded(objective, best, float(best.points.value[0]), budget)
    return _solution(objective, best, bound, outcomes)


def search_reduced(reduction: Reduction, labels: Labels, starts: range, seed: int = 0) -> Starts:
    """As `search`, for a problem in label space."""
    batches = run_starts(Objective(reduction, labels), _checked(labels, starts, seed), seed)
    return Starts.join([outcomes for _, outcomes in batches])


def _budget(objective: Objective, certify: Certify) -> Budget | None:
    """What a proof may take, if one is asked for and needed. One that cannot run is refused."""
    budget = Budget.of(certify)
    if budget is None or objective.convex:
        return None
    require_provable(objective.labels)
    return budget


def _bounded(
    objective: Objective, best: Ends, attained: float, budget: Budget | None
) -> tuple[Ends, float]:
    """This minimum, or a better one that a proof meets, and a bound below them all."""
    bound = cheap_bound(objective, best.points)
    if budget is None or attained - bound <= certified_gap(attained):
        return best, bound
    best, proved = prove(objective, best, budget)
    return best, max(bound, proved)


def _all(labels: Labels, starts: int, seed: int) -> range:
    STARTS.check("starts", starts)
    return _checked(labels, range(starts), seed)


def _checked(labels: Labels, starts: range, seed: int) -> range:
    _SEED.check("seed", seed)
    if not starts or starts.start < 0 or starts.step != 1:
        raise InputError(f"starts: {starts} is not allowed. Give consecutive starts, from 0 up.")
    return range(1) if labels.convex else starts


def _best(
    run: Callable[[range], Iterable[tuple[T, Starts]]], starts: range, earlier: Starts | None
) -> tuple[T, Starts]:
    """The end of the best start, as a batch of one, and the outcomes of all.

    Only the batch with the lowest objective is kept. A winner from elsewhere runs again.
    """
    parts = [] if earlier is None else [earlier[: len(starts)]]
    first = sum(map(len, parts))
    kept, held, lowest = None, range(0), np.inf
    for ends, outcomes in run(starts[first:]) if first < len(starts) else []:
        least = outcomes.objective[outcomes.best]
        if kept is None or least < lowest - TIE * abs(lowest):
            kept, held, lowest = ends, range(first, first + len(outcomes)), least
        parts.append(outcomes)
        first += len(outcomes)
    outcomes = parts[0] if len(parts) == 1 else Starts.join(parts)
    winner = outcomes.best
    if kept is None or winner not in held:
        held = range(winner, winner + 1)
        [(kept, _)] = run(held)
    place = held.index(winner)
    return kept[place : place + 1], outcomes


def _solution(objective: Objective, best: Ends, bound: float, outcomes: Starts) -> Solution:
    reduction, point = objective.reduction, best.points
    value, residual = float(point.value[0]), float(reduction.residual(point.mismatch)[0])
    coef, status = reduction.lift(point.beta[0]), Status(best.status[0])
    return Solution(coef, value, residual, status, min(bound, value), outcomes)
