"""The huber, logistic and quantile losses in both learners, and verdicts in any unit."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import lmv
from lmv import GroupLassoRegressor, MultiviewClassifier, MultiviewRegressor
from lmv.kernels import Exponential, Gaussian, Linear
from lmv.losses import ExpSquared, Huber, Quantile

KERNEL = Exponential(0.3)


def sample(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 1))
    return x, np.sin(5 * x[:, 0]) + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize(
    "kinds",
    [[0], [1], [2], [2, 3], [0, 1, 2, 3]],
    ids=["huber", "logistic", "quantile", "dual", "all"],
)
def test_a_problem_against_clarabel(kinds):
    (x, y), which = sample(16), np.resize(kinds, 16)
    y = np.where(which % 2, np.sign(y), y)
    losses = np.array([Huber(0.2), "logistic", Quantile(0.7), "hinge"], object)[which]
    found = lmv.solve(lmv.Problem.from_blocks(KERNEL(x), None, [1] * 16, y, None, losses, 1e-3))
    w = cp.Variable(16)
    z = np.linalg.cholesky(KERNEL(x)) @ w
    margins, r = cp.multiply(y, z), y - z
    each = (
        cp.huber(r, 0.2),
        cp.logistic(-margins),
        cp.maximum(0.7 * r, -0.3 * r),
        cp.pos(1 - margins),
    )
    total = sum((which == kind) @ each[kind] for kind in kinds) / 16 + 1e-3 * cp.sum_squares(w)
    assert found.objective == pytest.approx(
        cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL), rel=1e-6
    )
    assert found.certified


def test_the_logistic_loss_is_scikit_learns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 3))
    y = x[:, 0] + rng.normal(size=60) > 0
    model = MultiviewClassifier(kernel=Linear(1), loss="logistic", gamma_a=0.01, gamma_w=0).fit(
        x, y
    )
    peer = LogisticRegression(C=1 / (2 * 0.01 * 60), fit_intercept=False, tol=1e-10).fit(x, y)
    assert_allclose(model.decision_function(x), peer.decision_function(x), atol=1e-5)
    learnt, squared = (MultiviewClassifier(loss=own).fit(x, y) for own in ("logistic", "squared"))
    new = rng.normal(size=(500, 3))
    assert learnt.score(new, squared.predict(new)) > 0.9


@pytest.mark.parametrize("level", [0.1, 0.8])
@pytest.mark.parametrize(
    "model", [MultiviewRegressor(), GroupLassoRegressor(KERNEL, alpha_ratio=0.05)]
)
def test_a_quantile_has_its_share_of_new_labels_below(model, level):
    new, labels = sample(3000, 1)
    model.set_params(loss=Quantile(level)).fit(*sample(200))
    assert np.mean(labels < model.predict(new)) == pytest.approx(level, abs=0.06)


@pytest.mark.parametrize(
    "model", [MultiviewRegressor(), GroupLassoRegressor(KERNEL, alpha_ratio=0.03)]
)
def test_huber_takes_its_width_from_the_inliers(model):
    x, y = sample(100)
    y[:10] += 1000 * (-1) ** np.arange(10)
    model.set_params(loss="huber").fit(x, y)
    assert np.std(model.predict(x) - np.sin(5 * x[:, 0])) < 0.15
    assert model.solution_.certified
    assert 0.3 < model.chosen_["loss"]["width"] < 0.8


def fits(unit):
    hilbert = {"kernel": KERNEL, "gamma_w": 0, "standardize_targets": False, "gamma_a": 3e-3}
    yield MultiviewRegressor(loss=ExpSquared(0.3 * unit), **hilbert)
    yield MultiviewRegressor(loss=ExpSquared(0.3 * unit), certify=True, **hilbert)
    yield MultiviewRegressor(loss=Huber(0.3 * unit), **hilbert)
    yield MultiviewRegressor(loss="quantile", **hilbert | {"gamma_a": 3e-3 / unit})
    yield GroupLassoRegressor(Gaussian(0.5), alpha_ratio=1e-13)
    for keywords in [
        {"loss": ExpSquared(0.3 * unit), "starts": 3},
        {"loss": Huber(0.3 * unit)},
        {"loss": "quantile"},
        {"penalty": "squared"},
        {"space": "sharp"},
        {"centres": "free", "kernel": Gaussian(0.3)},
    ]:
        yield GroupLassoRegressor(**{"kernel": KERNEL} | keywords, alpha_ratio=0.03)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("number", range(11))
def test_no_verdict_depends_on_the_unit(number):
    (x, y), verdicts, predictions = sample(14), set(), []
    for unit in (1e-6, 1, 1e6):
        model = list(fits(unit))[number].fit(x, y * unit)
        verdicts.add((model.solution_.certified, model.solution_.converged, model.solution_.basins))
        predictions.append(model.predict(x) / unit)
    ((certified, converged, _),) = verdicts
    assert certified == (number not in (0, 4, 5))
    assert not converged or np.ptp(predictions, axis=0).max() < 1e-3
