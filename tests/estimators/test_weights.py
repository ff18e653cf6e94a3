"""Weights and known errors, against cvxpy, copies of rows and the noise that made the labels."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lmv
from lmv.fitting.fit import held_out
from lmv.kernels import Exponential
from lmv.linalg.cache import Cache

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(24, 2))
Y = np.sin(4 * X) + 0.3 * RNG.normal(size=X.shape)
WEIGHTS = RNG.lognormal(0, 1.2, 24)
COPIES = RNG.integers(0, 4, 24)
KERNEL = Exponential(0.5)
FIXED = {"kernel": KERNEL, "gamma_a": 0.01, "gamma_w": 0, "coupling": None}
LOSSES = {
    "squared": lambda y, z: cp.square(y - z),
    "huber": lambda y, z: cp.huber(y - z, 0.3),
    "quantile": lambda y, z: cp.abs(y - z) / 2,
    "hinge": lambda y, z: cp.pos(1 - cp.multiply(y, z)),
    "logistic": lambda y, z: cp.logistic(-cp.multiply(y, z)),
}


def posed(name, gaps):
    """The loss as a keyword, the labels, and cvxpy's weighted mean loss of some values."""
    y = np.sign(Y) if name in ("hinge", "logistic") else Y.copy()
    y[::3, 0] = np.nan if gaps else y[::3, 0]
    shares = ~np.isnan(y) * WEIGHTS[:, None] / WEIGHTS.sum()
    loss = {"type": name, "width": 0.3} if name == "huber" else name
    return loss, y, lambda z: cp.sum(cp.multiply(shares, LOSSES[name](np.nan_to_num(y), z)))


def least(objective):
    problem = cp.Problem(cp.Minimize(objective))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_a_weighted_fit_is_cvxpys(name, gaps):
    loss, y, mean_loss = posed(name, gaps)
    model = lmv.MultiviewRegressor(loss=loss, standardize_targets=False, **FIXED).fit(X, y, WEIGHTS)
    root, w = np.linalg.cholesky(KERNEL(X)), cp.Variable(y.shape)
    assert model.solution_.objective == pytest.approx(
        least(mean_loss(root @ w) + 0.01 * cp.sum_squares(w)), 1e-8
    )
    assert_allclose(model.predict(X), root @ w.value, atol=1e-6)
    assert model.solution_.certified


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_a_weighted_group_lasso_is_cvxpys(name, gaps):
    loss, y, mean_loss = posed(name, gaps)
    model = lmv.GroupLassoRegressor(KERNEL, alpha=0.01, loss=loss, tol=1e-8).fit(X, y, WEIGHTS)
    coef, intercept = cp.Variable(y.shape), cp.Variable((1, 2))
    values = KERNEL(X) @ coef + np.ones((24, 1)) @ intercept
    expected = least(mean_loss(values) + 0.01 * cp.sum(cp.norm(coef, 2, axis=1)))
    assert model.objective_ == pytest.approx(expected, 1e-6)
    assert model.solution_.lower_bound <= expected + 1e-9


MIXED = {
    "left": {"where": {0: {"to": 0.5}}, "loss": "quantile"},
    "right": {"where": {0: {"from": 0.5}}},
}
ROBUST = {"type": "exp_squared", "width": 1.5}
MODELS = {
    "squared": lmv.MultiviewRegressor(**FIXED),
    "coupled": lmv.MultiviewRegressor(**FIXED | {"coupling": [[1, 0.5], [0.5, 1]]}),
    "robust": lmv.MultiviewRegressor(loss=ROBUST, certify=True, **FIXED | {"gamma_a": 0.1}),
    "leaky": lmv.MultiviewClassifier(loss="leaky_hockey_stick", **FIXED),
    "sigmoid": lmv.MultiviewClassifier(loss="sigmoid", **FIXED | {"gamma_a": 0.05}),
    "dual": lmv.LocalisedRegressor(MIXED, KERNEL, gamma_a=0.01, gamma_w=0, coupling=None),
    "kinks": lmv.LocalisedRegressor(
        MIXED, KERNEL, loss=ROBUST, gamma_a=0.1, gamma_w=0, coupling=None
    ),
    "robust lasso": lmv.GroupLassoRegressor(KERNEL, alpha=0.02, loss=ROBUST, starts=4, tol=1e-9),
    "lasso": lmv.GroupLassoRegressor(KERNEL, alpha=0.02, p=1.5, coupling=[[1, 0.5], [0, 1]]),
    "interpolant": lmv.GroupLassoRegressor(KERNEL, alpha=0),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_whole_weight_is_so_many_copies_of_its_row(name):
    model = MODELS[name]
    y = 1 * (Y[:, 0] > 0.3) if isinstance(model, lmv.MultiviewClassifier) else Y
    method = "predict" if y is Y else "decision_function"
    weighted = getattr(model.fit(X, y, COPIES), method)(X)
    copied = getattr(model.fit(X.repeat(COPIES, 0), y.repeat(COPIES, 0)), method)(X)
    assert_allclose(weighted, copied, atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_complex_labels_take_weights(loss):
    loss = {"type": loss, "width": 0.5} if loss == "huber" else loss
    y = Y @ [1, 1j]
    for model in (
        lmv.MultiviewRegressor(loss=loss, **FIXED),
        lmv.GroupLassoRegressor(KERNEL, alpha=0.02, loss=loss),
    ):
        weighted = model.fit(X, y, COPIES).predict(X)
        assert_allclose(
            weighted, model.fit(X.repeat(COPIES, 0), y.repeat(COPIES)).predict(X), atol=1e-4
        )


@pytest.mark.parametrize("keywords", [{}, {"landmarks": 10}, {"gamma_w": 0.01}])
def test_hidden_labels_keep_their_weights_in_closed_form(keywords):
    model = lmv.MultiviewRegressor(**FIXED | keywords).fit(X, Y, WEIGHTS)
    folds = np.arange(24) % 4
    quick = held_out(model._fitted, folds, Cache())
    slow = {"type": "huber", "width": 1e3}
    model.set_params(loss=slow).fit(X, Y, WEIGHTS)
    assert_allclose(quick, held_out(model._fitted, folds, Cache()), atol=1e-7)


def uneven(seed=0, rows=60):
    """Half of the labels are thirty times as noisy as the others, which no input tells."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows + 200, 2))
    truth = np.sin(4 * x[:, 0]) + x[:, 1]
    deviations = np.where(rng.random(len(x)) < 0.5, 0.05, 1.5)
    y = truth + deviations * rng.normal(size=len(x))
    return x, np.where(np.arange(len(x)) < rows, y, np.nan), deviations, truth


LEARNT = {
    "default": lmv.MultiviewRegressor(),
    "huber": lmv.MultiviewRegressor(loss="huber"),
    "named": lmv.MultiviewRegressor(kernel="matern"),
    "views": lmv.MultiviewRegressor([[0], [1]], kernel=["auto", "auto"]),
    "lasso": lmv.GroupLassoRegressor(),
}


@pytest.mark.parametrize("name", LEARNT)
def test_weights_or_errors_halve_the_error_where_labels_differ(name):
    x, y, deviations, truth = uneven()
    plain, *others = (
        np.std(LEARNT[name].fit(x, y, **given).transduction_ - truth)
        for given in ({}, {"sample_weight": deviations**-2}, {"errors": deviations})
    )
    assert max(others) < plain / 2


def test_only_ratios_of_weights_matter_and_zero_drops_a_label():
    model = lmv.MultiviewRegressor()
    y = np.exp(Y[:, 0])
    assert_array_equal(model.fit(X, y, np.full(24, 7)).predict(X), model.fit(X, y).predict(X))
    assert_allclose(model.fit(X, y, WEIGHTS).predict(X), model.fit(X, y, 1024 * WEIGHTS).predict(X))
    dropped = model.fit(X, np.where(COPIES, y, -9999), COPIES > 0).predict_interval(X)
    assert_array_equal(dropped, model.fit(X, np.where(COPIES, y, np.nan)).predict_interval(X))


@pytest.mark.parametrize("key", ["sample_weight", "errors"])
def test_a_worthless_label_does_no_harm_however_far_off(key):
    x, _, _, truth = uneven()
    y = truth[:40] + 0.02 * np.random.default_rng(0).normal(size=40)
    y[:4] += 1000
    errors = np.where(np.arange(40) < 4, 1000, 0.02)
    model = lmv.MultiviewRegressor().fit(
        x[:40], y, **{key: errors if key == "errors" else errors**-2}
    )
    lower, upper = model.predict_interval(x)
    assert model.score(x, truth) > 0.99
    assert np.median(upper - lower) < 0.3


def test_a_light_label_has_less_say_in_its_class():
    x = np.random.default_rng(0).normal(size=(260, 2))
    truth = 1 * (x[:, 0] > 0)
    wrong = np.arange(60) % 5 < 2
    y = np.where(wrong, 1 - truth[:60], truth[:60])
    model = lmv.MultiviewClassifier()
    assert model.fit(x[:60], y, np.where(wrong, 1e-4, 1)).score(x, truth) > 0.9
    assert model.fit(x[:60], y).score(x, truth) < 0.85


def test_a_cell_brings_its_error():
    x, y, deviations, _ = uneven()
    y = y[:30].round(3)
    cells = pd.Series([f"{value} ± {error}" for value, error in zip(y, deviations, strict=False)])
    model = lmv.MultiviewRegressor()
    assert_array_equal(
        model.fit(x[:30], cells).predict(x), model.fit(x[:30], y, errors=deviations[:30]).predict(x)
    )


def test_they_pass_through_pipelines_and_searches():
    x, y, deviations, truth = uneven()
    x, y, deviations = x[:60], y[:60], deviations[:60]
    model = lmv.MultiviewRegressor(kernel=KERNEL, gamma_w=0)
    steps = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(steps, {"multiviewregressor__gamma_a": [0.001]}, cv=2)
    search.fit(x, y, multiviewregressor__sample_weight=deviations**-2)
    assert search.score(x, truth[:60]) > 0.8
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(errors=True)
        assert search.fit(x, y, errors=deviations).score(x, truth[:60]) > 0.8
    assert search.fit(x, y).score(x, truth[:60]) < 0


@pytest.mark.parametrize("key", ["sample_weight", "errors"])
@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_one_is_refused_by_its_row_if_that_has_a_label(key, bad):
    values = np.where(np.arange(24) == 5, bad, WEIGHTS)
    model = lmv.MultiviewRegressor(**FIXED)
    with pytest.raises(lmv.InputError, match=f"{key}: row 5 has"):
        model.fit(X, Y, **{key: values})
    assert model.fit(
        X, np.where(values == WEIGHTS, Y[:, 0], np.nan), **{key: values}
    ).solution_.converged


def test_a_model_without_a_place_for_them_refuses():
    with pytest.raises(lmv.InputError, match="curves takes no weights"):
        lmv.FunctionalRegressor().fit(X, Y, WEIGHTS)
    with pytest.raises(lmv.InputError, match="A class has no error"):
        lmv.MultiviewClassifier().fit(X, Y[:, 0] > 0, errors=WEIGHTS)
    with pytest.raises(lmv.InputError, match="one number for each of the 24 rows"):
        lmv.MultiviewRegressor().fit(X, Y, WEIGHTS[1:])
