"""Predictions from targets that are known at the new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lmv
from lmv.fitting import known as module
from lmv.kernels import Gaussian

B = np.array([[1.0, 0.9], [0.9, 1.0]])
FIXED = {"coupling": B, "gamma_a": 0.002, "gamma_w": 0}


def twins(rows=140):
    """Two targets that share a rough part, which no input explains."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 2))
    shared = np.sin(4 * X[:, 0]) + 0.6 * rng.normal(size=rows)
    Y = np.column_stack([10 + shared, -30 * shared]) + [0.05, 1.5] * rng.normal(size=(rows, 2))
    return X, Y, np.column_stack([np.full(rows, np.nan), Y[:, 1]])


def test_known_values_condition_the_gaussian_process():
    X, Y, K = twins(60)
    model = lmv.MultiviewRegressor(kernel=Gaussian(0.3), **FIXED).fit(X[:40], Y[:40])
    centre, spread = Y[:40].mean(axis=0), Y[:40].std(axis=0)
    z, prior = (
        ((np.vstack([Y[:40], K[40:]]) - centre) / spread).ravel(),
        np.kron(Gaussian(0.3)(X), B),
    )
    seen = ~np.isnan(z)
    beta = np.linalg.solve(prior[seen][:, seen] + 40 * 0.002 * np.eye(seen.sum()), z[seen])
    expected = (prior[:, seen] @ beta).reshape(60, 2)[40:] * spread + centre
    assert_allclose(model.predict(X[40:], known=K[40:]), expected, 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        lmv.MultiviewRegressor([[0], [1]], Gaussian(0.3), gamma_b=1e-4, **FIXED),
        lmv.MultiviewRegressor(kernel=Gaussian(0.3), graph="plain", **FIXED | {"gamma_w": 1e-3}),
        lmv.LocalisedRegressor(kernels=Gaussian(0.3), **FIXED),
    ],
)
def test_they_give_the_fit_that_had_them_with_the_same_noise(model):
    X, Y, K = twins(60)
    model = clone(model).set_params(standardize_targets=False)
    gammas = {k: v * 40 / 60 for k, v in model.get_params().items() if k.startswith("gamma")}
    whole = clone(model).set_params(**gammas).fit(X, np.vstack([Y[:40], K[40:]]))
    found = model.fit(X[:40], Y[:40]).predict(X[40:], known=K[40:])
    assert_allclose(found, whole.transduction_[40:], 1e-6, 1e-6)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        lmv.MultiviewRegressor([[0], [1]]),
        lmv.MultiviewRegressor(loss="exp_squared", starts=4),
        lmv.LocalisedRegressor(),
    ],
)
def test_by_default_they_cut_the_error_and_the_intervals(model, gaps, monkeypatch):
    X, Y, K = twins(260)
    y = np.where(gaps * (np.arange(60) % 4 == 0)[:, None], K[:60], Y[:60])
    model = clone(model).fit(X[:60], y)
    monkeypatch.setattr(module, "TOGETHER", 70)
    X, truth, K = X[60:], Y[60:, 0], K[60:]
    alone, informed = (model.predict(X, True, known) for known in (None, K))
    assert np.std(informed[0][:, 0] - truth) < 0.3 * np.std(alone[0][:, 0] - truth)
    assert informed[1][:, 0].mean() < 0.4 * alone[1][:, 0].mean()
    lower, upper = model.predict_interval(X, known=K)
    assert np.mean((lower[:, 0] < truth) & (truth < upper[:, 0])) > 0.8
    assert_allclose(model.predict(X), alone[0])


def test_no_label_counts_twice():
    X, Y, K = twins(60)
    model = lmv.MultiviewRegressor(kernel=Gaussian(0.3), **FIXED).fit(X[:40], Y[:40])
    assert_allclose(model.predict(X, known=np.nan * Y), model.predict(X))
    assert_allclose(model.predict(X[39::-1], known=Y[39::-1]), model.predict(X[39::-1]))
    once, again = model.predict(X[40:], known=K[40:]), np.r_[40:60, 0:60]
    assert_allclose(model.predict(X[again], known=K[again])[:20], once)
    assert not np.allclose(model.predict(X[:40], known=Y[:40] + 1), model.predict(X[:40]))


def test_a_localised_model_takes_them_by_name_and_only_where_the_region_has_them():
    X, Y, K = twins(60)
    regions = {
        "a": {"where": {0: {"to": 0.3}}, "targets": ["u"]},
        "b": {"where": {0: {"from": 0.3}}},
    }
    Y[X[:, 0] < 0.3, 1] = K[X[:, 0] < 0.3, 1] = np.nan
    model = lmv.LocalisedRegressor(regions, Gaussian(0.3), outputs=["u", "v"], **FIXED)
    named = pd.DataFrame(K[40:, ::-1], columns=["v", "u"])
    found = model.fit(X[:40], Y[:40]).predict(X[40:], known=named)
    assert_allclose(found, model.predict(X[40:], known=K[40:]))
    with pytest.raises(lmv.InputError, match="has no output 1"):
        model.predict(X, known=np.ones(Y.shape))
