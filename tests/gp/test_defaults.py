"""What the defaults must get right with no tuning."""

import ast
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_friedman1, make_moons
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge

from lmv import (
    InputError,
    LocalisedRegressor,
    MultiviewClassifier,
    MultiviewRegressor,
    lebesgue_constant,
)
from lmv.kernels import Exponential, Gaussian, Matern
from tests.steps import held_out, prepare, reloaded, solve

regressors = pytest.mark.parametrize("regressor", [MultiviewRegressor, LocalisedRegressor])


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def only(y, count, blank=np.nan):
    return np.where(np.arange(len(y)) < count, y.T, blank).T


def test_it_beats_extra_trees_where_half_of_the_columns_are_idle():
    X, y = make_friedman1(400, noise=0.5, random_state=0)
    trees = ExtraTreesRegressor(random_state=0).fit(X[:80], y[:80]).predict(X[80:])
    own = MultiviewRegressor().fit(X, only(y, 80)).transduction_[80:]
    assert rmse(own, y[80:]) < 0.6 * rmse(trees, y[80:])


@pytest.mark.parametrize("seed", range(60))
def test_noise_is_not_fitted(seed):
    """With near-duplicate rows, far-off rows and 8 to 30 labels."""
    rng = np.random.default_rng(seed)
    columns, count = rng.integers(1, 6), rng.integers(8, 31)
    X, new = rng.normal(size=(100, columns)), rng.normal(size=(500, columns))
    X[1:count:3] = X[: count - 1 : 3] + 1e-3 * rng.normal(size=X[1:count:3].shape)
    X[rng.integers(100, size=2)] *= 100
    new[:10] *= 100
    y, truth = rng.normal(size=100), rng.normal(size=500)
    predicted = MultiviewRegressor().fit(X, only(y, count)).predict(new)
    assert rmse(predicted, truth) <= 1.3 * rmse(y[:count].mean(), truth)


@pytest.mark.parametrize("seed", range(8))
def test_an_island_without_labels_gets_no_wild_value(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.normal(size=(500, 8)), 4 + 0.01 * rng.normal(size=(5, 8))])
    y = only(0.3 * X[:, 0] + rng.exponential(size=505), 100)
    assert np.nanmin(y) < MultiviewRegressor().fit(X, y).transduction_[-1] < np.nanmax(y)


def test_sites_with_a_near_twin_give_no_wild_map():
    rng = np.random.default_rng(0)
    sites, new = rng.uniform(0, 1000, (20, 2)), rng.uniform(0, 1000, (200, 2))
    X = np.vstack([sites, sites + 1])
    y = 75 + 10 * np.sin(X[:, 0] / 300) + np.tile(4 * rng.normal(size=20), 2)
    predicted = MultiviewRegressor().fit(X, y + 0.2 * rng.normal(size=40)).predict(new)
    assert rmse(predicted, 75 + 10 * np.sin(new[:, 0] / 300)) < 5


@pytest.mark.parametrize("kernel", ["auto", "gaussian", "exponential"])
def test_fine_detail_is_found_far_below_the_median_distance(kernel):
    rng = np.random.default_rng(0)
    x, u = rng.random((700, 1)), rng.random((600, 2))
    plots = u + 100 * np.array([[0, 0], [1, 0], [0, 1]])[np.arange(600) % 3]
    for X, truth in (x, np.sin(20 * np.pi * x[:, 0])), (plots, np.sin(6 * u[:, 0]) * u[:, 1]):
        y = truth + 0.05 * rng.normal(size=len(X))
        model = MultiviewRegressor(kernel=kernel).fit(X[:450], y[:450])
        assert model.score(X[450:], truth[450:]) > 0.97


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("labels", [40, 300])
def test_neither_units_nor_the_order_of_rows_matter(labels, classify):
    X, y = make_friedman1(700, 6, noise=1, random_state=0)
    X[:, 5] = X[:, 5] > 0.5
    model = MultiviewClassifier() if classify else MultiviewRegressor()
    y = only(1.0 * (y > 14) if classify else y, labels)
    order, other = np.random.default_rng(0).permutation(700), X * [1e-4, 1, 1e5, 3, 0.1, 7] + 50
    predict = "decision_function" if classify else "predict"
    values = [
        getattr(model.fit(rows, labels), predict)(new)
        for rows, labels, new in ((X, y, X), (other[order], y[order], other))
    ]
    assert rmse(*values) < 0.01 * values[0].std()


def test_the_learnt_kernel_is_an_ordinary_one():
    X, y = make_moons(200, noise=0.1, random_state=0)
    y = only(y + X[:, 0], 30)
    model = MultiviewRegressor(likelihood=None).fit(X, y)
    kernel, centre = model.kernels_[0], np.nanmean(y)
    ridge = KernelRidge(30 * model.gamma_a_, kernel="precomputed")
    expected = ridge.fit(kernel(X[:30]), y[:30] - centre).predict(kernel(X + 0.01, X[:30]))
    assert_allclose(model.predict(X + 0.01), expected + centre, atol=1e-7)
    given = MultiviewRegressor(kernel=kernel, gamma_a=model.gamma_a_).fit(X[:30], y[:30])
    assert_allclose(given.predict(X + 0.01), expected + centre, atol=1e-7)
    assert model.solution_.certified
    assert lebesgue_constant(kernel, X[:30]).verdict == "not_admissible"


def two_targets(rows=130):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 2))
    field = np.sin(7 * X[:, 0]) * np.cos(5 * X[:, 1])
    truth = np.column_stack([3 + field, 30 - 8 * field])
    return X, truth + [0.05, 0.4] * rng.normal(size=truth.shape), truth


ZONES = {"west": {"where": {0: {"to": 0.5}}}, "east": {"where": {0: {"from": 0.5}}}}
OWN = ZONES | {"east": ZONES["east"] | {"kernels": {0: "matern"}, "loss": "exp_squared"}}
MODELS = [
    MultiviewRegressor(),
    MultiviewRegressor([[0], [1]], loss="exp_squared", starts=2),
    MultiviewRegressor([[0, 1], [1]], gamma_b=1e-5),
    MultiviewRegressor([[0, 1], [1]], ["auto", Gaussian(1)], coupling="correlation"),
    MultiviewRegressor([[0], [1]], gamma_w=1e-4, coupling=None),
    MultiviewRegressor(kernel=Gaussian() + 0.1 * Exponential(1), graph="tight"),
    MultiviewRegressor(landmarks=30, standardize_targets=False),
    LocalisedRegressor(ZONES),
    LocalisedRegressor(OWN, starts=2),
    LocalisedRegressor(OWN, {0: "auto", 1: Matern()}, coupling=[[1, -0.9], [-0.9, 1]], starts=2),
]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_what_was_learnt_is_plain_data_and_repeats_the_fit(model, gaps):
    X, y, truth = two_targets()
    y = only(y, 60)
    y[30 : 60 * gaps, 0] = np.nan
    fitted = clone(model).fit(X, y)
    assert fitted.score(X, truth) > 0.75
    assert_allclose(fitted.predict(X), fitted.transduction_, atol=1e-6)
    again = clone(model).set_params(**ast.literal_eval(repr(fitted.chosen_))).fit(X, y)
    assert not again._fitted.kernel_used_labels
    assert_allclose(again.predict(X + 0.01), fitted.predict(X + 0.01), atol=1e-7)
    loaded = reloaded(fitted, X, y)
    assert_allclose(loaded.predict(X + 0.01), fitted.predict(X + 0.01), atol=1e-9)


def test_what_the_user_fixes_stays_fixed():
    X, y, _ = two_targets()
    model = MultiviewRegressor(kernel=2 * Matern(nu=2.5) + Exponential(3), gamma_a=1e-3)
    (weight, matern), second = model.fit(X, y).kernels_[0].terms()
    assert (weight, matern.nu, second, model.gamma_a_) == (2, 2.5, (1, Exponential(3)), 1e-3)
    assert 0.1 < matern.scale < 1
    assert (model.coupling_ == np.eye(2)).all()
    assert MultiviewRegressor().set_params(kernel__scale=2).kernel == Gaussian(2)


@regressors
@pytest.mark.parametrize("coupling", ["auto", "correlation"])
def test_a_target_with_few_labels_follows_its_twin(regressor, coupling):
    X, y, truth = two_targets()
    y[10:, 0] = np.nan
    assert rmse(regressor(coupling=coupling).fit(X, y).transduction_[:, 0], truth[:, 0]) < 0.1
    assert rmse(regressor(coupling=None).fit(X, y).transduction_[:, 0], truth[:, 0]) > 0.25


def test_a_correlation_comes_from_the_rows_that_have_both():
    X, y, _ = two_targets()
    y[10:, 0] = np.nan
    model = MultiviewRegressor(coupling="correlation").fit(X, y)
    assert_allclose(model.coupling_, pd.DataFrame(y).corr())


@pytest.mark.parametrize("kernel", ["auto", "matern"])
@pytest.mark.parametrize("coupling", ["auto", "correlation"])
@pytest.mark.parametrize("sign", [1, -1])
def test_targets_that_share_no_row_are_related(sign, coupling, kernel):
    x = np.r_[np.linspace(0, 1, 40), np.linspace(0.02, 0.52, 9), np.linspace(0.6, 0.95, 8)][:, None]
    truth = np.sin(12 * x) * [1, 2 * sign] + [0, 1]
    y = np.full(truth.shape, np.nan)
    y[:40, 0], y[40:49, 1] = truth[:40, 0], truth[40:49, 1]
    model = MultiviewRegressor(kernel=kernel, coupling=coupling).fit(x, y)
    assert rmse(model.transduction_[49:, 1], truth[49:, 1]) < 0.3
    assert sign * model.coupling_[0, 1] > 0


def test_noise_that_targets_share_is_used_within_a_row():
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(size=(150, 2)), rng.normal(size=150)
    y = np.column_stack([3 * X[:, 0] + noise, 3 * X[:, 1] ** 2 + noise])
    gaps = np.column_stack([only(y[:, 0], 50), y[:, 1]])
    assert rmse(MultiviewRegressor().fit(X, gaps).transduction_[50:, 0], y[50:, 0]) < 0.4


def test_complete_targets_are_fitted_as_each_would_be_alone():
    X, y, _ = two_targets()
    y[:, 1] = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    alone = [MultiviewRegressor().fit(X, column).predict(X + 0.01) for column in y.T]
    assert_allclose(MultiviewRegressor().fit(X, y).predict(X + 0.01).T, alone, atol=2e-3)


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("share", [0.3, 0.4])
@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_and_the_width_survive_many_outliers(seed, share, size):
    rng = np.random.default_rng(100 + seed)
    X, new = rng.random((150, 1)), rng.random((300, 1))
    y = np.sin(6 * X[:, 0]) + 0.05 * rng.normal(size=150) + size * (np.arange(150) < share * 150)
    model = MultiviewRegressor(loss="exp_squared", starts=4).fit(X, y)
    assert rmse(model.predict(new), np.sin(6 * new[:, 0])) < 0.05
    assert 0.1 < model.chosen_["loss"]["width"] * model._fitted.function.scaling.spread[0] < 0.25


def test_a_weak_view_costs_little():
    errors = []
    for seed in range(5):
        rng, y = np.random.default_rng(seed), np.arange(100) % 5
        X = np.hstack([rng.normal(size=(100, 100)), rng.normal(size=(5, 12))[y]])
        X[:, 100:] += 0.7 * rng.normal(size=(100, 12))
        views = [range(100, 112)], [range(100), range(100, 112)]
        errors.append(
            [1 - MultiviewClassifier(v).fit(X, only(y, 10, -1)).score(X, y) for v in views]
        )
    alone, both = np.mean(errors, axis=0)
    assert both <= alone + 0.03


def test_views_interact_and_a_new_row_may_lack_one():
    X = np.random.default_rng(0).uniform(-1, 1, (150, 3))
    X[:, 2] = X[:, 0] + 0.02 * X[:, 2]
    model = MultiviewRegressor([[0, 1], [2]]).fit(X, X[:, 1] * X[:, 2])
    assert model.score(0.9 * X, 0.81 * X[:, 1] * X[:, 2]) > 0.99
    assert model.score(X * [1, 1, np.nan], X[:, 1] * X[:, 2]) > 0.95


def test_the_graph_serves_new_rows_and_takes_no_square_matrix():
    X, y = make_moons(16_000, noise=0.06, random_state=0)
    tracemalloc.start()
    model = MultiviewClassifier().fit(X[:15_000], only(y, 6, -1)[:15_000])
    peak = tracemalloc.get_traced_memory()[1] / 8
    tracemalloc.stop()
    assert peak < 15_000**2 / 20
    assert np.mean(model.transduction_ == y[:15_000]) > 0.99
    assert model.score(X[15_000:], y[15_000:]) > 0.99


@regressors
def test_each_fold_learns_again(regressor):
    X, y, _ = two_targets(40)
    model, folds = regressor(), np.arange(40) % 2
    prepared = prepare(model, X)
    found = held_out(solve(model, prepared, y[:, 0]), folds, prepared.cache)
    refit = regressor().fit(X, np.where(folds == 0, np.nan, y[:, 0]))
    assert_allclose(found[::2], refit.transduction_[::2])


@pytest.mark.parametrize("model", [MultiviewRegressor(), MultiviewClassifier()], ids=repr)
def test_degenerate_tables_give_finite_answers(model):
    y = np.array([0, 1, np.nan, np.nan, 1, np.nan, np.nan, np.nan])
    wide = make_blobs(8, 300, random_state=0)[0]
    for X in np.ones((8, 2)), np.eye(2)[[0, 1] * 4], wide, wide * 1e-150, wide + 1e12:
        assert np.isfinite(model.fit(X, y).predict(X + 1)).all()


def test_a_noisy_target_does_not_hide_anothers_outliers():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(60, 2))
    truth = np.sin(4 * X[:, 0])
    y = np.c_[truth, X[:, 1]] + rng.normal(size=(60, 2)) * [0.01, 0.3]
    y[:10, 0] += 1.5
    model = MultiviewRegressor(loss="exp_squared", starts=4).fit(X, y)
    assert rmse(model.transduction_[:, 0], truth) < 0.02
    assert rmse(model.transduction_[:, 1], X[:, 1]) < 0.15


def test_a_list_of_widths_is_one_width_in_other_units():
    X, y, _ = two_targets(30)
    fixed = {"kernel": Gaussian(0.3), "gamma_a": 1e-3, "standardize_targets": False, "starts": 8}

    def fit(width, y):
        loss = {"type": "exp_squared", "width": width}
        return MultiviewRegressor(loss=loss, **fixed).fit(X, y).predict(X)

    assert_allclose(fit([1, 16], y), fit(4, y / [0.25, 4]) * [0.25, 4], atol=1e-7)
    with pytest.raises(InputError, match="one for each of the 2 outputs"):
        fit([1, 2, 3], y)


def test_a_robust_classifier_gives_up_no_class():
    X = np.random.default_rng(0).uniform(size=(300, 4))
    y = np.digitize(np.sin(4 * X[:, 0]) + X[:, 2], [0.7, 1.3])
    plain, robust = (
        MultiviewClassifier(loss=loss, starts=4).fit(X, only(y, 25, -1)).score(X, y)
        for loss in ("squared", "exp_squared")
    )
    assert robust > plain - 0.05


@regressors
def test_one_gap_does_not_make_the_noise_part_of_the_prediction(regressor):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(100, 2))
    y = np.c_[np.sin(4 * X[:, 0]), X[:, 1]] + rng.normal(size=(100, 2)) * [0.5, 0.02]
    y[0, 1] = np.nan
    model = regressor().fit(X, y)
    assert rmse(model.transduction_[:, 0], np.sin(4 * X[:, 0])) < 0.2
    assert_allclose(model.predict(X + 1e-9)[1:], model.predict(X)[1:], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_regions_with_their_own_kernels_keep_their_own_noise(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(size=(300, 2)), np.arange(300) % 2]
    truth = np.sin(4 * X[:, 0]) + X[:, 1]
    y = only(truth + rng.normal(size=300) * np.where(X[:, 2], 0.5, 0.005), 80)
    zones = {"quiet": {"where": {2: 0}}, "noisy": {"where": {2: 1}, "kernels": "auto"}}
    found = LocalisedRegressor(zones).fit(X, y).transduction_
    assert rmse(found[::2], truth[::2]) < 0.03
    assert rmse(found[1::2], truth[1::2]) < 0.35


@pytest.mark.parametrize("weight", [0.01, -1, 100])
def test_the_unit_of_a_component_does_not_matter(weight):
    X, y, truth = two_targets()
    model = LocalisedRegressor({"all": {"combine": {0: {"part": weight}}}})
    assert model.fit(X, only(y, 70)).score(X, truth) > 0.95


def test_replicates_of_a_design_are_no_copies():
    X = np.repeat(np.eye(5), 3, axis=0)
    assert MultiviewRegressor().fit(X, X @ [3, 1, 4, 1, 5]).score(X, X @ [3, 1, 4, 1, 5]) > 0.999


def test_one_far_row_does_not_flatten_the_graph():
    X, y = make_moons(500, noise=0.07, random_state=0)
    X[-1, 0] = 30
    assert MultiviewClassifier().fit(X, only(y, 10, -1)).score(X, y) > 0.98
