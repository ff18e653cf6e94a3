"""What the group lasso chooses by itself, and its losses without a dual."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from lmv import GroupLassoRegressor
from lmv.banach.selection import path
from lmv.fitting.lasso.task import LassoTask
from lmv.kernels import Exponential, Gaussian, Separable
from lmv.losses import ExpSquared, as_loss
from lmv.solution import Starts
from tests.steps import prepare, run_starts, solve

pytestmark = pytest.mark.filterwarnings("error")

KERNEL, NEW = Exponential(0.3), np.linspace(0.02, 0.98, 400)[:, None]


def sine(cycles, rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 1))
    return x, np.sin(2 * np.pi * cycles * x[:, 0]) + rng.normal(0, noise, rows)


@pytest.mark.parametrize("seed", range(3))
def test_the_path_goes_on_while_neighbours_err_alike(seed):
    model = GroupLassoRegressor(Exponential("median")).fit(*sine(20, 500, seed))
    assert model.score(NEW, np.sin(40 * np.pi * NEW[:, 0])) > 0.95


def test_it_looks_past_a_trend_to_the_ripple_on_it():
    x, y = sine(30, 600, noise=0.05)
    model = GroupLassoRegressor(KERNEL).fit(x, 20 * x[:, 0] ** 2 + y)
    assert np.std(model.predict(NEW) - 20 * NEW[:, 0] ** 2 - np.sin(60 * np.pi * NEW[:, 0])) < 0.15


def test_it_stops_soon_on_noise():
    model = GroupLassoRegressor(KERNEL).fit(*sine(0, 2000))
    assert len(model.cv_alphas_) < 15
    assert np.abs(model.predict(NEW)).max() < 0.03


def test_the_limit_of_the_support_is_not_silent(monkeypatch):
    monkeypatch.setattr(path, "MOST_ROWS", 10)
    with pytest.warns(ConvergenceWarning, match="ended at its limit"):
        assert GroupLassoRegressor(KERNEL).fit(*sine(8, 100))._fitted.report.facts["path_cut"]


def test_the_scale_is_validated_with_alpha():
    x, y = sine(10, 120)
    model = GroupLassoRegressor("gaussian").fit(x, y)
    assert model.kernel_.scale < 0.15
    assert model.score(NEW, np.sin(20 * np.pi * NEW[:, 0])) > 0.97
    assert_allclose(
        GroupLassoRegressor(**model.chosen_).fit(x, y).dual_coef_, model.dual_coef_, atol=1e-3
    )
    assert model.set_params(alpha=1).fit(x, y).kernel_ == Gaussian("median").resolved(x)


def spoilt(seed, rows=80):
    x, y = sine(1, rows, seed, 0.05)
    rng = np.random.default_rng(seed)
    far = [rng.choice([-1, 1], rows) * rng.uniform(2, 4, rows), 5, -9999][seed]
    return x, y, y + far * (np.arange(rows) < rows / 5)


@pytest.mark.parametrize("seed", range(3))
def test_a_fifth_of_far_labels_at_most_doubles_the_error(seed):
    x, *labels = spoilt(seed)
    fits = (GroupLassoRegressor(loss="exp_squared", starts=4).fit(x, y) for y in labels)
    clean, dirty = (
        np.sqrt(np.mean((m.predict(NEW) - np.sin(2 * np.pi * NEW[:, 0])) ** 2)) for m in fits
    )
    assert dirty <= 2 * clean < 0.08


@pytest.mark.parametrize(
    ("loss", "keywords"),
    [
        (ExpSquared(0.3), {}),
        (ExpSquared(0.3), {"p": 1, "fit_intercept": False}),
        ("sigmoid", {"p": "inf"}),
        (ExpSquared(0.3), {"penalty": "squared"}),
        (ExpSquared(0.3), {"centres": "free", "kernel": Gaussian(0.3)}),
    ],
)
def test_each_start_ends_where_the_first_order_conditions_hold(loss, keywords):
    x, clean, y = spoilt(0, 30)
    y, loss = np.column_stack([y, clean]), as_loss(loss)
    y = np.sign(y) if loss.margin else y
    y[7, 1] = np.nan
    model = GroupLassoRegressor(**{"kernel": KERNEL} | keywords, alpha=1e-3, loss=loss, starts=3)
    solution, known = model.fit(x, y).solution_, ~np.isnan(y)
    norm, space, power = model.function_.norm(), model.function_.space, 1 + ("penalty" in keywords)
    pair = np.nan_to_num(y), model.predict(x) * known
    total = loss.value(*pair).sum() - 0.5 * loss.margin
    assert solution.objective == pytest.approx(total / 30 + 1e-3 * norm**power)
    assert solution.objective <= solution.starts.objective.min() * (1 + 1e-9)
    assert solution.starts.converged.tolist() == [True] * 3
    assert not solution.certified
    g, alpha = (
        space.sharp_function(x, -loss.gradient(*pair) / 30),
        1e-3 * power * norm ** (power - 1),
    )
    assert np.linalg.norm(g(x), space.q, axis=1).max() <= alpha * (1 + 3e-3)
    assert space.bilinear(model.function_, g) == pytest.approx(alpha * norm, rel=3e-3)


def test_more_starts_extend_fewer():
    x, _, y = spoilt(0, 30)
    model = GroupLassoRegressor(KERNEL, alpha=1e-3, loss=ExpSquared(0.2), starts=6)
    whole, prepared = model.fit(x, y).solution_, prepare(model, x)
    parts = Starts.join([run_starts(model, prepared, y, part) for part in (range(2), range(2, 5))])
    joined = solve(model, prepared, y, parts).solution_
    assert whole.basins > 1
    assert_allclose(joined.starts.objective, whole.starts.objective)
    assert_allclose(joined.coef, whole.coef)


@pytest.mark.parametrize("keywords", [{"p": 1.5}, {"loss": "huber"}])
def test_a_guided_path_ends_where_the_whole_path_does(keywords, monkeypatch):
    x, y = sine(2, 60)
    y = np.column_stack([y, x[:, 0] - y])
    guided = GroupLassoRegressor(KERNEL, **keywords).fit(x, y)
    monkeypatch.setattr(LassoTask, "_is_costly", lambda *_: False)
    whole = GroupLassoRegressor(KERNEL, **keywords).fit(x, y)
    assert len(guided.cv_alphas_) < len(whole.cv_alphas_)
    assert guided.alpha_ == whole.alpha_
    assert_allclose(guided.predict(NEW), whole.predict(NEW), atol=1e-3)


def test_a_correlation_inside_the_kernel_is_that_of_the_labels():
    x, y = sine(1, 30)
    y = np.column_stack([y, x[:, 0] - y])

    def predicted(kernel, **keywords):
        return GroupLassoRegressor(kernel, alpha=0.01, **keywords).fit(x, y).predict(NEW)

    expected = predicted(KERNEL, coupling=np.corrcoef(y.T))
    half = Separable(0.5 * KERNEL, "correlation")
    assert_allclose(predicted(Separable(KERNEL, "correlation")), expected, atol=1e-8)
    assert_allclose(predicted(half + half), expected, atol=1e-3)
