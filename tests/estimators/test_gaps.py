"""Empty input cells, and labels that say less than they seem to."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import lmv
from lmv.inputs import imputer
from lmv.inputs.imputer import ChainedRidge, imputed
from tests.steps import prepare, reloaded

REGRESSORS = [
    lmv.MultiviewRegressor(),
    lmv.MultiviewRegressor([[0, 1], [2, 3]], "gaussian"),
    lmv.LocalisedRegressor(),
    lmv.GroupLassoRegressor(alpha_ratio=0.01),
]


def table(rows=80, columns=4, seed=0):
    """Columns of unlike units that all follow two hidden ones, and a tenth of them emptied."""
    rng, mix = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, columns))
    hidden = rng.normal(size=(rows, 2))
    X = hidden @ mix + 0.02 * rng.normal(size=(rows, columns))
    return X, np.where(rng.uniform(size=X.shape) < 0.1, np.nan, X), hidden[:, 0]


@pytest.mark.parametrize(("chained", "most"), [(128, 0.2), (3, 0.6)], ids=["ridge", "neighbours"])
def test_cells_are_filled_from_the_others_in_any_order_and_unit(monkeypatch, chained, most):
    monkeypatch.setattr(imputer, "_RIDGE_COLUMNS", chained)
    X, holed, _ = table(200, 8)
    filled = imputed(holed)
    assert_array_equal(filled[~np.isnan(holed)], holed[~np.isnan(holed)])
    assert np.sqrt(np.mean(((filled - X) / X.std(axis=0))[np.isnan(holed)] ** 2)) < most
    other = holed[::-1] * np.logspace(-4, 4, 8)
    assert_allclose(imputed(other)[::-1] / np.logspace(-4, 4, 8), filled, atol=1e-5)
    row = np.flatnonzero(np.isnan(holed).any(axis=1))[:1]
    inputs = prepare(lmv.MultiviewRegressor(), holed).inputs
    assert_array_equal(inputs.filled(inputs.given.take(row)).points[0], filled[row])


@pytest.mark.filterwarnings("ignore:.*Early stopping")
@pytest.mark.parametrize("columns", [1, 2, 9])
def test_the_chained_regressions_are_scikit_learns(columns):
    pytest.importorskip("sklearn.experimental.enable_iterative_imputer")
    from sklearn.impute import IterativeImputer

    holed, new = table(200, columns)[1], table(30, columns, seed=1)[1]
    limits = {"min_value": np.nanmin(holed, axis=0), "max_value": np.nanmax(holed, axis=0)}
    peer = IterativeImputer(Ridge(imputer._RIDGE), max_iter=imputer._ROUNDS, tol=0, **limits)
    assert_allclose(ChainedRidge.fit(holed)(new), peer.fit(holed).transform(new), atol=1e-10)


def test_an_absent_view_stays_absent_unless_every_view_is():
    X = table()[0]
    X[0, :2] = X[1] = X[2, 0] = X[3, :3] = np.nan
    filled = np.hstack(prepare(lmv.MultiviewRegressor([[0, 1], [2, 3]]), X).sample.points)
    assert np.argwhere(np.isnan(filled)).tolist() == [[0, 0], [0, 1], [3, 0], [3, 1]]
    assert_allclose(filled[1], np.nanmean(X, axis=0), atol=0.05)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("in_fit", [True, False])
def test_every_regressor_takes_gaps(model, in_fit):
    (X, holed, y), (_, new, truth) = table(), table(seed=1)
    X, before = holed if in_fit else X, holed.copy()
    model = clone(model).fit(X, y)
    assert model.score(new, truth) > 0.85
    assert_array_equal(holed, before)
    assert_allclose(model.transduction_, model.predict(X), atol=1e-6)
    for twin in (pickle.loads(pickle.dumps(model)), reloaded(model, X, y)):
        assert_allclose(twin.predict(new), model.predict(new), atol=1e-9)


def test_a_classifier_takes_gaps_in_a_data_frame():
    _, holed, y = table()
    frame = pd.DataFrame(holed).astype("Float64")
    assert lmv.MultiviewClassifier().fit(frame, y > 0).score(frame, y > 0) > 0.9


def test_a_column_without_values_counts_for_nothing():
    X, _, y = table()
    model = lmv.MultiviewRegressor(kernel=lmv.kernels.Gaussian(2), gamma_a=1e-3, gamma_w=0)
    expected = model.fit(X, y).predict(X)
    assert_allclose(model.fit(np.c_[X, y * np.nan], y).predict(np.c_[X, y]), expected)
    with pytest.raises(lmv.InputError, match="every row"):
        model.fit(X * np.nan, y)


@pytest.mark.parametrize("model", [*REGRESSORS, lmv.GroupLassoRegressor(alpha=0)], ids=repr)
def test_a_target_that_no_label_informs_is_missing(model):
    X, _, y = table(30)
    model = clone(model).fit(X, np.c_[y, y * np.nan])
    restored = reloaded(model, X, np.c_[y, y * np.nan])
    for found in (model.transduction_, restored.predict(X), *model.predict_interval(X)):
        assert (np.isnan(found) == [False, True]).all()
    assert model.score(X, np.c_[y, y]) > 0.9


def test_a_coupling_informs_a_target_and_the_toy_keeps_its_zero():
    X, _, y = table(30)
    model = lmv.MultiviewRegressor(kernel="gaussian", coupling=[[1, 0.5], [0.5, 1]])
    assert np.corrcoef(model.fit(X, np.c_[y, y * np.nan]).predict(X)[:, 1], y)[0, 1] > 0.9
    points = pd.DataFrame({"x1": [0.5, -0.5], "x2": [0.4, 0.6], "region": [1, 2]})
    assert lmv.ToyRegressor().fit(points, [[1, np.nan], [np.nan] * 2]).predict(points)[1, 1] == 0


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("loss", ["hinge", "leaky_hockey_stick"])
def test_a_margin_loss_takes_only_signs(model, loss):
    X, _, y = table(20)
    with pytest.raises(lmv.InputError, match="−1 and 1, and one is 0"):
        clone(model).set_params(loss=loss).fit(X, 1.0 * (y > 0))


@pytest.mark.parametrize("gap", [None, np.nan, "", -1])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_gaps_among_text_labels(gap, kind):
    X, y = [[0.0], [5.0], [0.2], [5.2]], kind(["oak", "elm", gap, gap])
    model = lmv.MultiviewClassifier().fit(X, y)
    assert model.transduction_.tolist() == ["oak", "elm"] * 2
    assert model.score(X, y) == 1


@pytest.mark.parametrize(("mark", "classes"), [(-1, [0, 1]), (None, [-1, 0, 1]), (0, [-1, 1])])
def test_the_mark_of_an_unlabelled_row(mark, classes):
    y = np.repeat([-1, 0, 1], 4)
    X = (y + np.linspace(0, 0.1, 12))[:, None]
    model = lmv.MultiviewClassifier(unlabelled=mark).fit(X, y)
    assert (model.classes_.tolist(), model.score(X, y)) == (classes, 1)
