"""Curves as outputs, against the dense Gaussian process of the same two kernels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from lmv import FunctionalRegressor, InputError, MultiviewRegressor
from lmv.fitting.positions import positions_in
from lmv.gp.curves import USUAL, learn_curve
from lmv.kernels import Exponential, Gaussian, Matern
from lmv.linalg import kronecker
from lmv.linalg.grams import Dense
from tests.steps import held_out, seen

pytestmark = pytest.mark.filterwarnings("error")

ACROSS, ALONG, GAMMA = Gaussian(0.5), Matern(0.3, 1.5), 1e-3
AT = np.array([-0.1, 0.333, 0.5])


def curves(rows, positions, gaps=0.0, own=0.0, seed=0):
    rng = np.random.default_rng(seed)
    x, t = rng.random((rows, 2)), np.linspace(0, 1, positions) ** 1.5
    truth = np.sin(5 * t + 3 * x[:, :1]) + 2 * t + own * rng.normal(size=(rows, 1))
    y = truth + 0.1 * rng.normal(size=truth.shape)
    return x, t, np.where(rng.random(y.shape) < gaps, np.nan, y), truth


def fixed(grid, **keywords):
    return FunctionalRegressor(grid, ACROSS, ALONG, gamma_a=GAMMA, gamma_w=0, **keywords)


def twin(x, t, y, new, at, count=None):
    """The mean and the variance of a new label."""
    known = ~np.isnan(y)
    noise, cells = GAMMA * (count or known.any(axis=1).sum()), known.ravel()
    gram = np.kron(ACROSS(x), ALONG(t))[np.ix_(cells, cells)] + noise * np.eye(cells.sum())
    between = np.kron(ACROSS(new, x), ALONG(at, t))[:, cells]
    weights = np.linalg.solve(gram, between.T).T
    variance = 1 + noise - np.vecdot(weights, between)
    return (weights @ y[known]).reshape(len(new), -1), variance.reshape(len(new), -1)


@pytest.fixture
def iterates(monkeypatch):
    monkeypatch.setattr(kronecker, "is_direct", lambda known: False)


@pytest.mark.usefixtures("iterates")
@pytest.mark.parametrize("phase", [1, np.exp(1j)])
@pytest.mark.parametrize("gaps", [0, 0.3, 0.9])
@pytest.mark.parametrize("positions", [1, 7, 30])
def test_it_equals_its_dense_twin(positions, gaps, phase):
    x, t, y, _ = curves(25, positions, gaps)
    y, new = y * phase, x[:4] + 0.1
    y[3] = np.nan
    centre, model = np.nanmean(y), fixed(t).fit(x, y)
    assert model.solution_.certified
    assert_allclose(
        model.predict(new, at=AT), centre + twin(x, t, y - centre, new, AT)[0], atol=1e-8
    )
    assert_allclose(model.transduction_, centre + twin(x, t, y - centre, x, t)[0], atol=1e-8)
    assert_allclose(model.predict(new), model.predict(new, at=t), atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_its_variance_is_the_twins_on_a_full_grid_and_near_it_with_gaps(gaps):
    x, t, y, _ = curves(25, 30, gaps)
    model, new = fixed(t, standardize_targets=False).fit(x, y), np.vstack([x[:5], x[:5] + 0.2])
    found = model._assessment.process.at(AT).deviations(seen(model, new))
    assert_allclose(found, twin(x, t, y, new, AT)[1] ** 0.5, rtol=0.15 if gaps else 1e-8)


@pytest.mark.usefixtures("iterates")
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_hidden_rows_and_known_parts_are_those_of_a_refit(gaps):
    x, t, y, _ = curves(20, 30, gaps)
    model, hidden = fixed(t, standardize_targets=False).fit(x, y), np.arange(20) < 4
    held = held_out(model, np.where(hidden, 0, -1))
    expected = twin(x[4:], t, y[4:], x[:4], t, 20)[0]
    assert_allclose(held[:4], np.where(np.isnan(y[:4]), np.nan, expected), atol=1e-8)
    known = np.where(t < 0.3, y[:4], np.nan)
    found = model.fit(x[4:], y[4:]).predict(x[:4], known=known, at=AT)
    assert_allclose(found, twin(x, t, np.vstack([known, y[4:]]), x[:4], AT, 16)[0], atol=1e-8)


def test_views_and_unlabelled_rows_work_as_in_the_multiview_model():
    x, t, y, _ = curves(20, 26, 0.2)
    y[10:] = np.nan
    shared = {"views": [[0], [1]], "gamma_a": GAMMA, "gamma_w": 0.01, "gamma_b": 0.02}
    shared |= {"kernel": ACROSS, "graph": "plain", "standardize_targets": False}
    model = FunctionalRegressor(t, curve_kernel=ALONG, **shared).fit(x, y)
    other = MultiviewRegressor(coupling=ALONG(t), **shared).fit(x, y)
    assert_allclose(model.predict(x + 0.1, at=t), other.predict(x + 0.1), atol=1e-8)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_its_memory_grows_with_the_table(gaps):
    x, t, y, truth = curves(300, 200, gaps)
    tracemalloc.start()
    model = fixed(t).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * y.nbytes
    assert model.solution_.certified
    assert np.abs(model.transduction_ - truth).mean() < 0.03


def test_the_defaults_learn_both_kernels_and_calibrate_both_kinds_of_rows():
    x, t, y, truth = curves(90, 40, own=0.3)
    seen = np.where(np.random.default_rng(1).random(y.shape) < 0.75, np.nan, y)[:30]
    model, gaps = FunctionalRegressor(t, views=[[0], [1]]).fit(x[:30], seen), np.isnan(seen)
    alone = np.array(
        [np.interp(t, t[~own], row[~own]) for row, own in zip(seen, gaps, strict=True)]
    )
    errors = (np.std((own - truth[:30])[gaps]) for own in (model.transduction_, alone))
    assert next(errors) < 0.6 * next(errors)
    lower, upper = model.predict_interval(x)
    inside = (lower < y) & (y < upper)
    assert 0.8 < inside[:30][gaps].mean() < 0.97
    assert 0.8 < inside[30:].mean() < 0.99
    assert (upper - lower)[:30].mean() < 0.6 * (upper - lower)[30:].mean()
    assert model.feature_importances_[0] > 0.8
    assert (model.suggest(x, 3) >= 30).all()
    again = FunctionalRegressor(t, views=[[0], [1]], **model.chosen_).fit(x[:30], seen)
    for other in (again, pickle.loads(pickle.dumps(model))):
        assert_allclose(other.predict(x, at=AT), model.predict(x, at=AT), atol=1e-6)


def test_a_named_kernel_learns_its_scale_in_the_grids_unit():
    x, t, y, _ = curves(15, 20)
    model = FunctionalRegressor(t, ACROSS, "gaussian").fit(x, y)
    other = FunctionalRegressor(1000 * t + 7, ACROSS, "gaussian").fit(x, 1e-6 * y)
    assert other.curve_kernel_.scale == pytest.approx(1000 * model.curve_kernel_.scale, rel=1e-2)
    assert_allclose(1e6 * other.predict(x), model.predict(x), atol=1e-2)


@pytest.mark.parametrize(
    ("names", "positions"),
    [
        (["no2_day-1", "no2_day-10", "no2_day-2"], [1, 10, 2]),
        (["t_-1.5", "t_0", "t_2,5 h"], [-1.5, 0, 2.5]),
        ([400, 410], [400, 410]),
        (["1970-01-02", "1970-02-01"], [1, 31]),
        (["early", "late1"], None),
    ],
)
def test_names_give_the_positions(names, positions):
    assert np.array_equal(positions_in(names), positions)


def test_dates_and_bad_grids():
    x, _, y, _ = curves(10, 3)
    days = pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09"])
    model = FunctionalRegressor(None, ACROSS, Exponential(3)).fit(x, pd.DataFrame(y, columns=days))
    assert_allclose(np.diff(model.grid_), [1, 7])
    assert_allclose(model.predict(x, at=days.to_numpy("M8[D]")), model.predict(x))
    with pytest.raises(InputError, match="2 positions, and y has 3"):
        FunctionalRegressor([1, 2]).fit(x, y)
    with pytest.raises(InputError, match="at: "):
        model.predict(x, at=[[1, np.nan]])


@pytest.mark.usefixtures("iterates")
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_the_evidence_of_a_grid_is_the_twins(gaps):
    x, t, y, _ = curves(8, 6, gaps)
    cells = ~np.isnan(y.ravel())
    gram = kronecker.Kronecker(Dense(ACROSS(x)), *np.linalg.eigh(ALONG(t)), ~np.isnan(y))
    whole = np.kron(ACROSS(x), ALONG(t))[np.ix_(cells, cells)] + 0.1 * np.eye(cells.sum())
    assert_allclose(gram.inverse(0.1).log_determinant(), np.linalg.slogdet(whole)[1])


def test_patches_of_many_labels_find_their_noise():
    x, t, y, _ = curves(30, 40, 0.2)
    found = learn_curve(Matern(), t, y, lambda rows: ACROSS(x[rows])[None], np.array([USUAL]))
    assert found.noise == pytest.approx(0.1**2, rel=0.3)
