"""Each start's objective at each iteration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lmv
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solve import search
from lmv.hilbert.solvers.starts import first_betas
from lmv.history import histories
from lmv.losses import as_loss
from lmv.solution import Starts
from lmv.starts import StartDesign
from tests.hilbert.problems import random_blocks


def problem_of(labelled, *losses):
    return lmv.Problem.from_blocks(**random_blocks(0, labelled, list(map(as_loss, losses))))


def assert_whole(starts):
    lengths = np.isfinite(starts.history).sum(axis=1)
    assert_array_equal(lengths, starts.iterations + 1)
    assert_array_equal(starts.history[range(len(starts)), lengths - 1], starts.objective)


@pytest.mark.parametrize(
    ("labelled", "losses", "method"),
    [
        (6, ["squared"], "reduced"),
        (6, ["hinge"], "reduced"),
        (6, ["exp_squared"], "reduced"),
        (40, ["exp_squared"], "reduced"),
        (6, ["exp_squared", "hinge"], "reduced"),
        (3, ["exp_squared"], "cube"),
    ],
)
def test_a_history_has_every_iteration_and_changes_nothing(labelled, losses, method):
    problem = problem_of(labelled, *losses)
    plain = lmv.solve(problem, 8, method=method)
    with histories():
        kept = lmv.solve(problem, 8, method=method)
    assert not plain.starts.history.size
    assert not plain.starts.start_point.size
    assert len(kept.starts.start_point) == len(kept.starts)
    assert_allclose(kept.coef, plain.coef, 1e-12)
    assert_whole(kept.starts)


def test_it_begins_at_the_start_and_goes_downhill_in_any_batch():
    problem = problem_of(40, "exp_squared")
    with histories():
        whole = search(problem, range(6))
        joined = Starts.join([search(problem, range(i, i + 1)) for i in range(6)])
    objective = Objective(problem.reduction, problem.labels)
    firsts = list(map(problem.reduction.lift, first_betas(objective, range(6), StartDesign())))
    assert_allclose(whole.start_point, firsts @ problem.gram @ problem.picks.T, atol=1e-9)
    assert_allclose(joined.start_point, whole.start_point, atol=1e-9)
    assert_allclose(whole.history[:, 0], list(map(problem.objective, firsts)), 1e-9)
    assert np.nanmax(np.diff(whole.history)) < 1e-12
    assert_whole(joined)
    assert_allclose(joined.history[:, :5], whole.history[:, :5], 1e-7)


def test_algorithm_1_begins_at_its_start_points():
    problem = problem_of(3, "exp_squared")
    with histories():
        starts = search(problem, range(4), method="cube", design="sobol")
    assert_allclose(starts.history[:, 0], list(map(problem.objective, starts.start_point)), 1e-9)


def test_the_group_lasso_begins_at_the_intercept_alone():
    rng = np.random.default_rng(0)
    X, Y = rng.random((60, 1)), rng.normal(size=(60, 2))
    with histories():
        starts = lmv.GroupLassoRegressor(alpha_ratio=0.01).fit(X, Y).solution_.starts
    assert_whole(starts)
    assert starts.history[0, 0] == pytest.approx(Y.var(axis=0).sum())
