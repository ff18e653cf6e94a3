"""What "auto" does, in every regressor that shares it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from lmv import LocalisedRegressor, MultiviewRegressor

regressors = pytest.mark.parametrize("regressor", [MultiviewRegressor, LocalisedRegressor])


def table(labels):
    rng = np.random.default_rng(0)
    X = rng.random((80, 2))
    y = np.c_[np.sin(5 * X[:, 0]), X[:, 1] ** 2] + 0.05 * rng.normal(size=(80, 2))
    y[labels:] = np.nan
    return X, y


@regressors
@pytest.mark.parametrize("labels", [1, 30, 80])
def test_what_was_chosen_repeats_the_fit(regressor, labels):
    X, y = table(labels)
    model = regressor().fit(X, y)
    again = clone(model).set_params(**model.chosen_).fit(X, y)
    assert_allclose(again.predict(X), model.predict(X), atol=1e-9)


@regressors
@pytest.mark.parametrize("size", [1e-8, 1e8])
def test_the_units_of_the_coupling_do_not_matter(regressor, size):
    X, y = table(30)
    expected = regressor(coupling=np.eye(2)).fit(X, y).predict(X)
    assert_allclose(regressor(coupling=size * np.eye(2)).fit(X, y).predict(X), expected, atol=1e-7)


@regressors
def test_no_graph_is_no_graph_whatever_its_weight(regressor):
    X, y = table(30)
    expected = regressor(gamma_w=0).fit(X, y).predict(X)
    assert_allclose(regressor(graph="none", gamma_w=1).fit(X, y).predict(X), expected)


@pytest.mark.parametrize("landmarks", ["auto", 15])
@pytest.mark.parametrize("coupling", [None, "correlation"])
@pytest.mark.parametrize("loss", ["squared", "exp_squared"])
def test_one_region_is_one_view(loss, coupling, landmarks):
    X, y = table(30)
    y[0] += 5
    y[3:9, 1] = np.nan
    view, region = (
        cls(loss=loss, coupling=coupling, landmarks=landmarks).fit(X, y)
        for cls in (MultiviewRegressor, LocalisedRegressor)
    )
    assert (view.gamma_a_, view._fitted.report.facts) == (
        region.gamma_a_,
        region._fitted.report.facts,
    )
    assert_allclose(view.predict(X + 0.01), region.predict(X + 0.01), atol=1e-9)
