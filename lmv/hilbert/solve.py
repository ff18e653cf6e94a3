"""Solve a problem from many starts, and say what is proved about the best."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

from lmv.arrays import Array
from lmv.hilbert.problem import Problem
from lmv.hilbert.proofs.branching import Budget, as_budget, prove
from lmv.hilbert.proofs.sites import require_provable
from lmv.hilbert.reduction import Endpoints, Objective
from lmv.hilbert.solvers.bounds import cheap_bound
from lmv.hilbert.solvers.cube import run_cube
from lmv.hilbert.solvers.local import minimise, run_starts
from lmv.linalg.pairs import unpaired
from lmv.rules import one_of, parsed, whole
from lmv.solution import START_BLOCK, Solution, Starts, Status, certified_gap
from lmv.starts import DESIGN, STARTS, StartDesign, best_start

METHOD = one_of("reduced", "cube")
CERTIFY = parsed(as_budget)
_SEED = whole(0)

AnyProblem = Problem | Objective
"""A problem given by its blocks, or in label space alone, which rules out Algorithm 1."""
Batches = Iterable[tuple[Endpoints | Array, Starts]]


def solve(
    problem: AnyProblem,
    starts: int = START_BLOCK,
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
    if isinstance(best, Endpoints):
        best, bound = _lower_bound(objective, best, float(best.points.value[0]), budget)
        solution = _solution(objective, best, bound, outcomes)
    else:
        solution = _from_cube(cast(Problem, problem), objective, best[0], outcomes, budget)
    is_complex = isinstance(problem, Problem) and problem.is_complex
    return replace(solution, coef=unpaired(solution.coef)) if is_complex else solution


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
    """The solution at Algorithm 1's best point, unless branch and bound finds a lower one."""
    winner = outcomes.best
    labels = problem.labels
    value = float(outcomes.objective[winner])
    residual = float(outcomes.residual[winner])
    # The bounds live in label space, and start from the minimum next to the cube's best point.
    slopes = labels.gradient(problem.picks @ (problem.gram @ coef))
    nearest = minimise(objective, -slopes[None] / (2 * labels.count))
    best, bound = _lower_bound(objective, nearest, value, budget)
    refuted = best.points.value[0] < value and value - bound > certified_gap(value, labels.at_zero)
    if budget and refuted:
        return _solution(objective, best, bound, outcomes)
    status = Status(outcomes.status[winner])
    return Solution(coef, value, residual, status, min(bound, value), outcomes, labels.at_zero)


def _lower_bound(
    objective: Objective, best: Endpoints, attained: float, budget: Budget | None
) -> tuple[Endpoints, float]:
    """This minimum, or a better one found by branch and bound, and a global lower bound."""
    bound = cheap_bound(objective, best.points)
    if budget is None or attained - bound <= certified_gap(attained, objective.labels.at_zero):
        return best, bound
    best, proved = prove(objective, best, budget)
    return best, max(bound, proved)


def _solution(objective: Objective, best: Endpoints, bound: float, outcomes: Starts) -> Solution:
    reduction = objective.reduction
    point = best.points
    value = float(point.value[0])
    residual = float(reduction.residual(point.half_gradient)[0])
    coef = reduction.lift(point.beta[0])
    status = Status(best.status[0])
    bound = min(bound, value)
    at_zero = objective.labels.at_zero
    return Solution(coef, value, residual, status, bound, outcomes, at_zero)
