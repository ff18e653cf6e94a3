import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lmv
from lmv import Problem
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Objective, Reduction
from lmv.hilbert.solvers import descent
from lmv.linalg.grams import Dense
from lmv.losses import Hinge, LeakyHockeyStick, Quantile, Squared
from tests.hilbert.problems import Huber, LowRank, many_labels, random_blocks, whitened

MIXES = [
    ["squared"],
    ["hinge"],
    ["leaky_hockey_stick"],
    ["hinge", "squared", "leaky_hockey_stick"],
    [Huber()],
    [Huber(), "hinge"],
]


def conic(loss, y, z):
    if isinstance(loss, Squared):
        return cp.sum_squares(z - y)
    if isinstance(loss, Huber):
        return cp.sum(cp.huber(z - y, 0.5))
    if isinstance(loss, Hinge):
        return cp.sum(cp.pos(1 - cp.multiply(y, z)))
    beyond = cp.Variable(len(y), nonneg=True)
    return cp.sum(cp.pos(1 + beyond - cp.multiply(y, z)) - cp.log1p(beyond))


def least_by_clarabel(terms, count):
    scale = max(1, np.abs(terms[0][2]).max())
    x = cp.Variable(terms[0][2].shape[1])
    losses = sum(conic(loss, y, b @ x / scale**0.5) for loss, y, b in terms)
    return cp.Problem(cp.Minimize(losses / count + cp.sum_squares(x) / scale)).solve(cp.CLARABEL)


@pytest.mark.parametrize("number", range(4))
def test_reference_cases(cases, number):
    case = cases("convex_blocks")[number]
    problem = Problem.from_blocks(**case["problem"])
    solution = lmv.solve(problem)
    assert solution.objective == pytest.approx(case["objective"], abs=1e-10)
    assert problem.objective(solution.coef) == pytest.approx(solution.objective, abs=1e-12)
    assert max(solution.residual, problem.residual(solution.coef)) < 1e-9
    assert solution.converged
    assert 0 <= solution.gap < 1e-11
    assert len(solution.starts) == 1


@pytest.mark.parametrize("gamma_a", [1e-10, 1e-4, 1e3])
@pytest.mark.parametrize("losses", MIXES, ids=range(len(MIXES)))
def test_repeated_rows_at_any_gamma(losses, gamma_a):
    blocks = random_blocks(4, 9, losses, gamma_a, 0.1, repeated=True)
    problem = Problem.from_blocks(**blocks)
    solution, expected = lmv.solve(problem), least_by_clarabel(whitened(blocks), 9)
    tolerance = 1e-7 if gamma_a > 1e-10 else 1e-5
    assert solution.converged
    assert solution.objective == pytest.approx(expected, abs=tolerance)
    assert problem.objective(solution.coef) == pytest.approx(expected, abs=tolerance)
    assert solution.lower_bound <= expected + 1e-7
    assert solution.certified or gamma_a == 1e-10


@pytest.mark.parametrize("loss", ["hinge", "leaky_hockey_stick"])
def test_margin_labels_of_any_size_or_none(loss):
    blocks = random_blocks(5, 6, [loss], widest=1)
    blocks["labels"][:6] = np.array([[0.0], [3], [-0.2], [1], [0], [-5]])
    solution = lmv.solve(Problem.from_blocks(**blocks))
    assert solution.certified
    assert solution.objective == pytest.approx(least_by_clarabel(whitened(blocks), 6), abs=1e-7)
    blocks["labels"][:6] = np.zeros((6, 1))
    constant = lmv.solve(Problem.from_blocks(**blocks))
    assert constant.converged
    assert_allclose([constant.objective, constant.lower_bound], 1)


@pytest.mark.parametrize("loss", [Squared(), Hinge(), LeakyHockeyStick(), Huber()], ids=range(4))
def test_many_labels_need_no_matrix(loss):
    features, y = many_labels()
    y = np.sign(y) if loss.margin else y
    solution = lmv.solve(Objective(LowRank(features), Labels(y, np.ones(len(y)), loss)))
    assert solution.converged
    assert solution.gap < 1e-10
    assert solution.objective == pytest.approx(
        least_by_clarabel([(loss, y, features)], len(y)), abs=1e-6
    )


def test_a_kink_that_the_solver_is_not_told_of_is_not_called_solved():
    class Absolute(lmv.Loss):
        convex = True

        def value(self, y, z):
            return np.abs(z - y).sum(axis=-1)

        def gradient(self, y, z):
            return np.sign(z - y)

    solution = lmv.solve(Problem.from_blocks(**random_blocks(0, 6, [Absolute()], 1e-3)))
    assert not solution.converged
    assert not solution.certified


@pytest.mark.parametrize("loss", [Hinge(), Quantile(0.8)], ids=repr)
@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_working_sets_equal_the_interior_point_method(loss, scale):
    """The same G of low rank, as a matrix and as a factor, with more labels than a first set."""
    features, y = many_labels(400)
    labels = Labels(np.sign(y) if loss.margin else y, np.ones(len(y)), loss)
    features = features * np.sqrt(scale) / 10
    by_sets = lmv.solve(Objective(Reduction(Dense(features @ features.T)), labels))
    inside = lmv.solve(Objective(LowRank(features), labels))
    assert by_sets.converged
    assert by_sets.objective == pytest.approx(inside.objective, rel=1e-7)
    assert by_sets.lower_bound <= inside.objective
    assert by_sets.certified or scale == 1e6


@pytest.mark.parametrize("loss", ["logistic", "huber"])
def test_newton_steps_without_a_matrix_reach_the_same_minimum(loss, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.random((30, 2)), rng.choice([-1.0, 1.0], 30)
    gram = lmv.kernels.Gaussian(0.3)(x)
    problem = Problem.from_blocks(gram, None, [1] * 30, y, loss=loss, gamma_a=1e-4)
    dense = lmv.solve(problem)
    monkeypatch.setattr(descent, "_DENSE_NEWTON", 0)
    monkeypatch.setattr(descent.Newton, "_dense", None)
    solution = lmv.solve(problem)
    assert solution.certified
    assert_allclose(gram @ solution.coef, gram @ dense.coef, atol=1e-7)
