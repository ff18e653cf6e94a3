"""`exp_squared` must ignore wild labels of any size, and keep steps and peaks."""

import numpy as np
import pytest
from sklearn.base import clone

from lmv import LocalisedRegressor, Loss, MultiviewClassifier, MultiviewRegressor
from lmv.fitting.gross_outliers import gross_outliers
from tests.steps import held_out, prepare, solve

MODELS = [
    cls(loss="exp_squared", starts=8, gamma_w=0) for cls in (MultiviewRegressor, LocalisedRegressor)
]


def wave(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 1))
    return X, np.sin(6 * X[:, 0]) + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize("model", MODELS, ids=type)
@pytest.mark.parametrize("wild", [[-9999] * 6, [30] * 12, np.geomspace(50, 1e9, 8)], ids=len)
def test_the_fit_is_that_of_the_other_labels(model, wild):
    X, y = wave()
    y[: len(wild)] = wild
    fitted = clone(model).fit(X, y)
    assert np.abs(fitted.predict(X) - np.sin(6 * X[:, 0])).max() < 0.2
    # Each label weighs 1/l, so the same problem without the wild ones has a larger γ_A.
    gamma_a = fitted.chosen_["gamma_a"] * len(y) / (len(y) - len(wild))
    y[: len(wild)] = np.nan
    twin = clone(model).set_params(gamma_a=gamma_a).fit(X, y)
    np.testing.assert_allclose(fitted.predict(X), twin.predict(X), atol=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=type)
def test_gross_outliers_reach_neither_validation_nor_the_coupling(model):
    X, y = wave()
    model = clone(model).set_params(gamma_a=1e-3, coupling="correlation")
    prepared, found = prepare(model, X), []
    for wild in (1e3, -1e7):
        Y = np.column_stack([y, y + X[:, 0]])
        Y[:5, 0] = wild
        folds = np.repeat(np.arange(60) % 4, 2).reshape(Y.shape)
        found.append(held_out(solve(model, prepared, Y), folds, prepared.cache))
    np.testing.assert_allclose(*found, atol=1e-6)
    assert np.abs(found[0][:, 0] - y).mean() < 0.15


@pytest.mark.parametrize(
    "shape",
    [
        lambda x, noise: noise,
        lambda x, noise: (x > 0.8) + 1e-3 * noise,
        lambda x, noise: np.exp(-(((x - 0.5) / 0.05) ** 2)),
        lambda x, noise: np.exp(12 * x),
        lambda x, noise: 1.0 * (noise > 1.3),
        lambda x, noise: 0 * x,
    ],
    ids=["noise", "step", "peak", "growth", "rare ones", "constant"],
)
def test_only_the_planted_labels_are_wild(shape):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 1))
    y = shape(X, rng.normal(size=X.shape))
    X = np.column_stack([X, np.where(X < 0.3, np.nan, X)])  # some rows lack a view
    assert not gross_outliers(y, X).any()
    if y.any():
        y[:3] = 1e9
        assert np.flatnonzero(gross_outliers(y, X)).tolist() == [0, 1, 2]


class Welsch(Loss):
    """A user's copy of `exp_squared`."""

    robust = True

    def value(self, y, z):
        return 1 - np.exp(-((z - y) ** 2).sum(axis=-1))

    def gradient(self, y, z):
        return 2 * (z - y) * np.exp(-((z - y) ** 2).sum(axis=-1, keepdims=True))


@pytest.mark.parametrize("model", MODELS, ids=type)
def test_a_users_loss_that_says_it_is_robust_fits_like_ours(model):
    X, y = wave()
    y[:6] = -9999
    losses = {"type": "exp_squared", "width": 1}, Welsch()
    ours, theirs = (clone(model).set_params(loss=loss).fit(X, y) for loss in losses)
    assert theirs.chosen_ == ours.chosen_
    np.testing.assert_allclose(theirs.predict(X), ours.predict(X), atol=1e-7)


def test_the_squared_loss_and_a_rare_class_count_every_label():
    X, y = wave()
    y[0] = 1e4
    flat = MultiviewRegressor(gamma_a=1e12, gamma_w=0).fit(X, y)
    np.testing.assert_allclose(flat.predict(X), y.mean())
    classes = np.arange(60) < 3
    model = MultiviewClassifier(loss="exp_squared", gamma_a=1e12, gamma_w=0).fit(X, classes)
    np.testing.assert_allclose(model.decision_function(X), -0.9)
