import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import lmv
from benchmarks.starts import outlier_blocks
from lmv import InputError, Problem, Status
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solve import search
from lmv.hilbert.solvers import descent
from lmv.hilbert.solvers.cube import half_width
from lmv.hilbert.solvers.local import minimise
from lmv.losses import ExpSquared, Sigmoid
from lmv.solution import Starts
from tests.hilbert.problems import Cauchy, LowRank, least_by_scipy, many_labels, random_blocks

SMOOTH = ["exp_squared", "sigmoid", "sigmoid_difference", "leaky_hockey_stick", "squared"]


@pytest.mark.parametrize("method", ["reduced", "cube"])
def test_paper_example(cases, method):
    case = cases("paper_example")
    problem = Problem.from_blocks(**case["problem"])
    solution = lmv.solve(problem, method=method)
    assert solution.objective == pytest.approx(0.8185994021, abs=1e-9)
    assert max(solution.residual, problem.residual(solution.coef)) < 1e-8
    assert solution.certified
    assert solution.starts.converged.sum() == 64
    assert solution.starts.accepted.tolist() == [True] + [False] * 63
    assert_allclose(solution.coef, case["coef"], atol=1e-6)
    assert half_width(problem) == pytest.approx(case["cube_half_width"])


@pytest.mark.parametrize("number", range(4))
def test_outlier_cases(cases, number):
    case = cases("outliers")[number]
    problem = Problem.from_blocks(**outlier_blocks(case))
    solution = lmv.solve(problem, starts=256)
    assert solution.objective == pytest.approx(case["objective"], abs=1e-8)
    assert problem.objective(solution.coef) == pytest.approx(solution.objective, abs=1e-12)
    assert problem.residual(solution.coef) < 1e-7
    assert solution.starts.converged.all()
    assert solution.basins > 1
    assert not solution.certified


@pytest.mark.parametrize("losses", [[Cauchy()], ["sigmoid"], SMOOTH], ids=["own", "sigmoid", "mix"])
@pytest.mark.parametrize("labelled", [5, 30])
def test_smooth_losses_do_as_well_as_scipy(losses, labelled):
    blocks = random_blocks(1, labelled, losses)
    problem = Problem.from_blocks(**blocks)
    solution = lmv.solve(problem)
    assert solution.starts.converged.all()
    assert problem.residual(solution.coef) < 1e-7
    assert (
        solution.lower_bound
        <= problem.objective(solution.coef)
        <= least_by_scipy(blocks, 3) + 1e-10
    )


def test_starts_find_the_narrow_wells_of_a_narrow_loss():
    problem = Problem.from_blocks(**random_blocks(0, 15, [ExpSquared(0.2)], 1e-5, 3e-6))
    through_all = lmv.solve(Problem.from_blocks(**random_blocks(0, 15, ["squared"], 1e-5, 3e-6)))
    assert lmv.solve(problem).objective <= problem.objective(through_all.coef)


def test_a_hinge_among_other_losses_ends_on_its_kink():
    problem = Problem.from_blocks(**random_blocks(2, 8, ["hinge", "exp_squared"], gamma_a=1e-3))
    solution = lmv.solve(problem, starts=8)
    assert solution.starts.converged.all()
    margins = problem.labels.values * (problem.picks @ problem.gram @ solution.coef)
    assert np.abs(margins - 1).min() < 1e-9
    assert problem.residual(solution.coef) < 1e-6
    nudges = 1e-4 * np.random.default_rng(0).normal(size=(200, len(solution.coef)))
    assert min(problem.objective(solution.coef + nudge) for nudge in nudges) > solution.objective


@pytest.mark.parametrize("gamma_a", [1e-10, 1e-5, 1e3])
@pytest.mark.parametrize("losses", [["exp_squared"], SMOOTH], ids=["exp_squared", "mix"])
def test_repeated_rows_at_any_gamma(losses, gamma_a):
    problem = Problem.from_blocks(**random_blocks(3, 10, losses, gamma_a, 1.0, repeated=True))
    solution = lmv.solve(problem, starts=16)
    assert solution.converged
    assert problem.objective(solution.coef) == pytest.approx(solution.objective, abs=1e-6)
    assert (
        minimize(problem.objective, solution.coef, options={"maxiter": 5}).fun
        > solution.objective - 1e-6
    )


@pytest.mark.parametrize("loss", [ExpSquared(), Sigmoid()], ids=repr)
def test_many_labels_need_no_matrix(loss):
    features, y = many_labels()
    labels = Labels(np.sign(y) if loss.margin else y, np.ones(len(y)), loss)
    solution = lmv.solve(Objective(LowRank(features), labels), starts=4)
    expected = minimize(lambda w: labels.mean(features @ w) + w @ w, np.zeros(8), tol=1e-7)
    assert solution.starts.converged.all()
    assert_allclose(solution.coef, expected.x, atol=1e-5)


def test_a_start_on_a_saddle_leaves_it():
    problem = Problem.from_blocks(np.ones((2, 2)), None, [1, 1], [2, -2], None, "exp_squared", 1e-3)
    objective = Objective(problem.reduction, problem.labels)
    saddle = objective.at(-problem.labels.gradient(np.zeros((1, 2))) / 4)
    assert objective.stationary(saddle).all()
    ends = minimise(objective, saddle.beta)
    assert ends.status.tolist() == [Status.CONVERGED]
    assert ends.points.value[0] < 0.51 < saddle.value[0]


def test_an_iteration_limit_is_reported(cases, monkeypatch):
    monkeypatch.setattr(descent, "_NEWTON_STEPS", 0)
    solution = lmv.solve(Problem.from_blocks(**cases("paper_example")["problem"]))
    assert solution.status == Status.MAX_ITERATIONS
    assert not solution.starts.accepted.any()
    assert solution.lower_bound <= 0.8185994021 <= solution.objective


def test_a_loss_that_gives_nan_fails_its_starts():
    class Broken(Cauchy):
        def value(self, y, z):
            return np.where(np.abs(z).sum(axis=-1) > 0, np.nan, 1.0)

    solution = lmv.solve(Problem.from_blocks(**random_blocks(0, 4, [Broken()])), starts=4)
    assert solution.starts.status.tolist() == [Status.FAILED] * 4
    assert not solution.certified


@pytest.mark.parametrize(
    ("number", "method", "cuts"),
    [(2, "reduced", [0, 1, 64, 100]), (3, "reduced", [0, 30, 100]), (0, "cube", [0, 1, 4])],
)
def test_results_do_not_depend_on_how_starts_are_shared_out(cases, number, method, cuts):
    problem = Problem.from_blocks(**outlier_blocks(cases("outliers")[number]))
    plain = lmv.solve(problem, cuts[-1], 3, method)
    parts = [search(problem, part, 3, method) for part in map(range, cuts, cuts[1:])]
    for earlier in (parts[0], Starts.join(parts), Starts.join(parts * 2)):
        resumed = lmv.solve(problem, cuts[-1], 3, method, earlier=earlier)
        assert_allclose(resumed.starts.objective, plain.starts.objective, atol=1e-12)
        assert_array_equal(resumed.starts.accepted, plain.starts.accepted)
        assert_allclose(resumed.coef, plain.coef, atol=1e-8)


@pytest.mark.parametrize(
    "blocks",
    [random_blocks(0, 4, ["exp_squared"], repeated=True), random_blocks(0, 4, ["hinge"])],
    ids=["repeated row", "hinge"],
)
def test_the_cube_refuses_what_it_cannot_solve(blocks):
    with pytest.raises(InputError, match='Use method="reduced"'):
        lmv.solve(Problem.from_blocks(**blocks), method="cube")


@pytest.mark.parametrize(
    "keywords",
    [
        {"starts": 0},
        {"seed": -1},
        {"method": "fmincon"},
        {"certify": "yes"},
        {"certify": {"node": 5}},
        {"certify": {"seconds": 0}},
    ],
    ids=str,
)
def test_bad_keywords_are_refused(cases, keywords):
    with pytest.raises(InputError, match=f"^{next(iter(keywords))}: "):
        lmv.solve(Problem.from_blocks(**cases("paper_example")["problem"]), **keywords)
