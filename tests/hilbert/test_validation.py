import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import lmv
from lmv import Problem
from lmv.hilbert.held_out import held_out
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers import descent
from lmv.losses import ExpSquared, Hinge
from tests.hilbert.problems import LowRank, many_labels, random_blocks


def refitted(blocks, problem, hidden):
    """A new problem without the hidden components, with γ scaled to keep each label's weight."""
    labels = problem.labels
    left = np.split(np.where(hidden, np.nan, labels.values), np.cumsum(labels.sizes)[:-1])
    scale = labels.count / sum(not np.isnan(y).all() for y in left)
    gammas = {key: scale * blocks[key] for key in ("gamma_a", "gamma_i")}
    solution = lmv.solve(Problem.from_blocks(**blocks | gammas | {"labels": left + [None] * 4}))
    return (problem.picks @ problem.gram @ solution.coef)[hidden]


@pytest.mark.parametrize(
    "losses", [["squared"], ["hinge", "squared"], ["exp_squared"]], ids="+".join
)
def test_equals_a_fit_without_the_fold(losses):
    blocks = random_blocks(0, 9, losses)
    problem = Problem.from_blocks(**blocks)
    folds = np.random.default_rng(1).choice([-1, 0, 2, 7], problem.labels.size)
    predicted = held_out(problem.reduction, problem.labels, folds)
    assert np.isnan(predicted[folds < 0]).all()
    for fold in (0, 2, 7):
        hidden = folds == fold
        assert_allclose(predicted[hidden], refitted(blocks, problem, hidden), atol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "exp_squared"])
def test_hiding_every_label_predicts_zero(loss):
    problem = Problem.from_blocks(**random_blocks(0, 4, [loss]))
    folds = np.zeros(problem.labels.size, dtype=int)
    assert_allclose(held_out(problem.reduction, problem.labels, folds), 0, atol=1e-12)
    assert np.isnan(held_out(problem.reduction, problem.labels, folds - 1)).all()


@pytest.mark.parametrize("loss", [Hinge(), ExpSquared()], ids=repr)
def test_many_labels_need_no_matrix(loss):
    features, y = many_labels()
    labels = Labels(np.sign(y) if loss.margin else y, np.ones(len(y)), loss)
    kept = np.arange(len(y)) % 4 > 0
    predicted = held_out(LowRank(features), labels, np.where(kept, -1, 0), starts=2)
    weights = lmv.solve(Objective(LowRank(features[kept]), labels.keep(kept)), starts=2).coef
    assert_allclose(predicted[~kept], features[~kept] @ weights, atol=1e-7)


def test_a_fold_that_does_not_converge_warns(monkeypatch):
    monkeypatch.setattr(descent, "_NEWTON_STEPS", 0)
    problem = Problem.from_blocks(**random_blocks(0, 4, ["sigmoid"], 1e-4))
    with pytest.warns(ConvergenceWarning, match="without fold"):
        held_out(problem.reduction, problem.labels, np.arange(problem.labels.size) % 2)


@pytest.mark.parametrize("gap", [0.42, 0.46, 0.56, 0.68])
def test_a_laplacian_may_have_lost_its_diagonal_to_rounding(gap):
    x = gap * np.arange(3)
    weights = np.exp(-((x[:, None] - x) ** 2) / 0.01)
    blocks = {"gram": np.exp(-np.abs(x[:, None] - x)), "dims": [1] * 3, "labels": [1, None, 2]}
    laplacian = np.diag(weights.sum(axis=1)) - weights
    solution, expected = (
        lmv.solve(lmv.Problem.from_blocks(manifold=matrix, **blocks))
        for matrix in (laplacian, None)
    )
    assert solution.objective == pytest.approx(expected.objective, rel=1e-5)
    with pytest.raises(lmv.InputError, match="not positive semidefinite"):  # here it would count
        lmv.Problem.from_blocks(manifold=-1e-17 * np.eye(3), gamma_i=1e20, **blocks)
