"""Intervals for rows with an empty cell, and for rows beyond the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lmv
from lmv.kernels import Brownian, Exponential

RNG = np.random.default_rng(0)
X = RNG.random((460, 3))
Y = 5 * X[:, 0] + RNG.normal(0, 0.1, 460)
MODELS = [
    lmv.MultiviewRegressor(),
    lmv.MultiviewRegressor(views=[[0], [1, 2]]),
    lmv.LocalisedRegressor(),
    lmv.GroupLassoRegressor(Exponential(2)),
]


def without(column, rows=X[60:]):
    return np.where(np.arange(3) == column, np.nan, rows)


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_intervals_widen_by_what_an_empty_cell_would_have_told(model):
    model.fit(X[:60], Y[:60])
    lower, upper = model.predict_interval(without(0))
    assert np.mean((lower < Y[60:]) & (Y[60:] < upper)) > 0.8
    assert np.mean(upper - lower) < 7  # the labels span 5
    full, idle = (model.predict(rows, return_std=True)[1] for rows in (X[60:], without(2)))
    assert idle.mean() < 1.5 * full.mean()
    assert_allclose(model.predict_interval(without(0)[:1])[0], lower[:1], rtol=1e-6)


def test_gaps_in_the_fit_do_not_widen_the_intervals_of_full_rows():
    model = lmv.MultiviewRegressor().fit(np.vstack([X[:90], without(0, X[90:100])]), Y[:100])
    full, lacking = (model.predict(own, return_std=True)[1] for own in (X[100:], without(0)))
    assert lacking.mean() > 2 * full.mean()


def test_a_trend_is_measured_within_the_rows_own_region():
    t = np.append(X[:20, 0], 9 + X[20:40, 0])[:, None]
    late = {"where": {0: {"from": 5}}, "kernels": Brownian(t=0, domain=(8, 13))}
    model = lmv.LocalisedRegressor({"early": {"where": {0: {"to": 5}}}, "late": late})
    lower, upper = model.fit(t, Y[:40]).predict_interval([[12.5]])
    assert lower < model.predict([[12.5]]) < upper


@pytest.mark.parametrize("unlabelled", [[], [3]])
def test_far_outside_the_labels_an_interval_holds_the_trend(unlabelled):
    x, y = np.append(X[:60, 0], unlabelled), np.append(Y[:60], [np.nan] * len(unlabelled))
    model = lmv.MultiviewRegressor(bounds=None).fit(x[:, None], y)
    far = np.array([-3, 1.5, 2, 3, 10])
    lower, upper = model.predict_interval(far[:, None])
    assert ((lower < 5 * far) & (5 * far < upper)).all()
