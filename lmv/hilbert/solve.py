"""Solve a problem from many starts, and say what is proved about the best."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

from lmv.arrays import Array
from lmv.hilbert.problem import Problem
from lmv.hilbert.proofs.branching import Budget, as_budget, prove
from lmv.hilbert.proofs.sites import require_provable
from lmv.hilbert.reduction import Ends, Objective
from lmv.hilbert.solvers.bounds import cheap_bound
from lmv.hilbert.solvers.cube import run_cube
from lmv.hilbert.solvers.local import minimise, run_starts
from lmv.linalg.pairs import unpaired
from lmv.rules import one_of, parsed, whole
from lmv.solution import BLOCK, Solution, Starts, Status, certified_gap
from lmv.starts import DESIGN, STARTS, StartDesign, best_start

METHOD = one_of("reduced", "cube")
CERTIFY = parsed(as_budget)
_SEED = whole(0)

AnyProblem = Problem | Objective
"""A problem by its blocks, or in label space alone, where the cube cannot be had."""
Batches = Iterable[tuple[Ends | Array, Starts]]


def solve(
    problem: AnyProblem,
    starts: int = BLOCK,
    seed: int = 0,
    method: str = "reduced",
    certify: bool | Mapping[str, float] = False,
    earlier: Starts | None = None,
    design: str = "latin",
) -> Solution:
    """The best minimum found from many starts, with a lower bound on the objective.

    `design` draws the starts from Latin hypercubes ("latin"), from a scrambled Sobol' sequence
    ("sobol") or independently ("random"). Convex losses take one start.
    `method="cube"` is the paper's Algorithm 1. `certify` closes the gap to the bound by branch and
    bound: give True, or a budget of `nodes`, `seconds` or both. `earlier` holds the outcomes of
    the first starts, from `search`, which then need not run again.
    """
    STARTS.check("starts", starts)
    objective = Objective(problem.reduction, problem.labels)
    budget = CERTIFY.check("certify", certify)
    if budget and objective.convex:
        budget = None
    elif budget:
        require_provable(objective.labels)
    run = partial(_run, problem, objective, StartDesign(design, seed), method)
    best, outcomes = best_start(run, range(1 if problem.labels.convex else starts), earlier)
    if isinstance(best, Ends):
        best, bound = _bounded(objective, best, float(best.points.value[0]), budget)
        found = _solution(objective, best, bound, outcomes)
    else:
        found = _from_cube(cast(Problem, problem), objective, best[0], outcomes, budget)
    is_complex = isinstance(problem, Problem) and problem.is_complex
    return replace(found, coef=unpaired(found.coef)) if is_complex else found


def search(
    problem: AnyProblem,
    starts: range,
    seed: int = 0,
    method: str = "reduced",
    design: str = "latin",
) -> Starts:
    """The outcomes of these starts alone, to be joined and given to `solve`."""
    objective = Objective(problem.reduction, problem.labels)
    starts = range(1) if problem.labels.convex else starts
    batches = _run(problem, objective, StartDesign(design, seed), method, starts)
    return Starts.join([outcomes for _, outcomes in batches])


def _run(
    problem: AnyProblem, objective: Objective, design: StartDesign, method: str, starts: range
) -> Batches:
    _SEED.check("seed", design.seed)
    DESIGN.check("design", design.name)
    if METHOD.check("method", method) == "cube":
        return [run_cube(cast(Problem, problem), starts, design)]
    return run_starts(objective, starts, design)


def _from_cube(
    problem: Problem, objective: Objective, coef: Array, outcomes: Starts, budget: Budget | None
) -> Solution:
    winner, labels = outcomes.best, problem.labels
    value, residual = float(outcomes.objective[winner]), float(outcomes.residual[winner])
    # The bounds live in label space, and start from the minimum next to the cube's best point.
    slopes = labels.gradient(problem.picks @ (problem.gram @ coef))
    nearest = minimise(objective, -slopes[None] / (2 * labels.count))
    best, bound = _bounded(objective, nearest, value, budget)
    refuted = best.points.value[0] < value and value - bound > certified_gap(value, labels.at_zero)
    if budget and refuted:
        return _solution(objective, best, bound, outcomes)
    status = Status(outcomes.status[winner])
    return Solution(coef, value, residual, status, min(bound, value), outcomes, labels.at_zero)


def _bounded(
    objective: Objective, best: Ends, attained: float, budget: Budget | None
) -> tuple[Ends, float]:
    """This minimum, or a better one that a proof meets, and a bound below them all."""
    bound = cheap_bound(objective, best.points)
    if budget is None or attained - bound <= certified_gap(attained, objective.labels.at_zero):
        return best, bound
    best, proved = prove(objective, best, budget)
    return best, max(bound, proved)


def _solution(objective: Objective, best: Ends, bound: float, outcomes: Starts) -> Solution:
    reduction, point = objective.reduction, best.points
    value, residual = float(point.value[0]), float(reduction.residual(point.mismatch)[0])
    coef, status = reduction.lift(point.beta[0]), Status(best.status[0])
    bound, at_zero = min(bound, value), objective.labels.at_zero
    return Solution(coef, value, residual, status, bound, outcomes, at_zero)
