import numpy as np
import pytest

import lmv
from benchmarks.starts import outlier_blocks
from lmv import InputError, Problem
from lmv.errors import LimitError
from lmv.hilbert.labels import Labels
from lmv.hilbert.proofs import branching
from lmv.hilbert.proofs.branching import Budget
from lmv.hilbert.proofs.sites import Sites
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers.local import minimise
from lmv.hilbert.solvers.starts import first_betas
from lmv.losses import ExpSquared
from lmv.starts import StartDesign
from tests.hilbert.problems import Cauchy, LowRank, least_by_scipy, many_labels, random_blocks


class BoundedCauchy(Cauchy):
    floor = 0.0
    radial = True

    def curvature(self, y, low, high):
        return 2.0


MIXES = [
    ["exp_squared"],
    [ExpSquared(0.5)],
    ["sigmoid"],
    ["sigmoid_difference"],
    ["exp_squared", "sigmoid", "sigmoid_difference"],
    ["exp_squared", "leaky_hockey_stick", "squared"],
    [BoundedCauchy()],
    ["exp_squared", "hinge"],
]
each_mix = pytest.mark.parametrize("losses", MIXES, ids=range(len(MIXES)))


@pytest.mark.parametrize("number", range(3))
def test_outlier_cases_are_certified(cases, number):
    case = cases("outliers")[number]
    solution = lmv.solve(Problem.from_blocks(**outlier_blocks(case)), certify=True)
    assert solution.certified
    assert solution.lower_bound <= case["objective"] == pytest.approx(solution.objective, abs=1e-8)


@pytest.mark.parametrize(("number", "method"), [(1, "reduced"), (2, "reduced"), (0, "cube")])
def test_a_single_bad_start_still_ends_at_the_global_minimum(cases, number, method):
    case = cases("outliers")[number]
    problem = Problem.from_blocks(**outlier_blocks(case))
    seed = max(range(6), key=lambda seed: lmv.solve(problem, 1, seed, method).objective)
    solution = lmv.solve(problem, 1, seed, method, certify=True)
    assert solution.starts.objective[0] > case["objective"] + 1e-3
    assert solution.certified
    assert solution.converged
    assert problem.objective(solution.coef) == pytest.approx(case["objective"], abs=1e-8)


@each_mix
@pytest.mark.parametrize("seed", range(3))
def test_nothing_lies_below_a_bound(losses, seed):
    gamma_a = [0.3, 1e-2, 1e-3][seed]
    blocks = random_blocks(seed, 5, losses, gamma_a, widest=3, repeated=seed == 1)
    problem, least = Problem.from_blocks(**blocks), least_by_scipy(blocks, 6)
    for certify in (False, {"nodes": 1}, True):
        solution = lmv.solve(problem, starts=1, seed=seed, certify=certify)
        assert solution.lower_bound <= least
    assert solution.certified
    assert problem.objective(solution.coef) <= least + 1e-6 * max(1, abs(least))


@each_mix
def test_no_box_with_a_lower_point_is_ever_dropped(losses, monkeypatch):
    """With the best value held just above the minimum, only valid bounds can stay below it."""
    monkeypatch.setattr(branching._Tree, "_improve", lambda *_: None)
    problem = Problem.from_blocks(**random_blocks(7, 5, losses, 3e-3, widest=3))
    objective = Objective(problem.reduction, problem.labels)
    ends = minimise(objective, first_betas(objective, range(32), StartDesign()))
    held = ends[np.array([ends.points.value.argmin()])]
    least = held.points.value[0]
    held.points.value += 1e-4
    _, bound = branching.prove(objective, held, Budget(nodes=60))
    assert least - 1e-2 < bound <= least


@each_mix
def test_control_points_bound_each_site_on_its_whole_interval(losses):
    rng = np.random.default_rng(0)
    problem = Problem.from_blocks(**random_blocks(0, 6, losses))
    sites = Sites(Objective(problem.reduction, problem.labels))
    ends = rng.normal(size=(2, 30, sites.count)) * 10 ** rng.uniform(-1, 2, (30, 1))
    low, high = np.sort(np.where(sites.radial, np.abs(ends), ends), axis=0)
    d, n = rng.normal(size=(2, 30, sites.count, 1)) * 10 ** rng.uniform(-4, 0, (30, 1, 1))
    controls, t = sites.control_points(low, high), np.linspace(low, high, 2001, axis=-1)
    sampled = (sites.losses(t) + d * t**2 - n * t).min(axis=-1)
    assert np.all((controls.v + d * controls.s - n * controls.t).min(axis=-1) <= sampled + 1e-12)


@pytest.mark.parametrize("budget", [{"nodes": 3}, {"seconds": 1e-3}], ids=str)
def test_a_spent_budget_leaves_a_valid_bound(cases, budget):
    case = cases("outliers")[3]
    solution = lmv.solve(Problem.from_blocks(**outlier_blocks(case)), certify=budget)
    assert not solution.certified
    assert 0 <= solution.lower_bound < case["objective"]


def test_convexity_is_proved_only_up_to_its_threshold():
    def solve(gamma_a):
        return lmv.solve(
            Problem.from_blocks(np.eye(2), None, [1, 1], [1, 3], None, "exp_squared", gamma_a)
        )

    threshold = np.exp(-1.5)  # where 4 exp(−3/2) λ_max(G) = 2 l
    assert solve(1.001 * threshold).certified
    assert not solve(0.999 * threshold).certified


def test_a_loss_without_bounds_is_solved_but_not_proved():
    problem = Problem.from_blocks(**random_blocks(0, 4, [Cauchy()], widest=1))
    assert lmv.solve(problem).lower_bound == -np.inf
    with pytest.raises(InputError, match="Cauchy cannot be bounded"):
        lmv.solve(problem, certify=True)


def test_too_large_a_proof_is_refused():
    features, y = many_labels()
    with pytest.raises(LimitError, match="1,000 label components"):
        lmv.solve(
            Objective(LowRank(features), Labels(y, np.ones(len(y)), ExpSquared())), certify=True
        )
