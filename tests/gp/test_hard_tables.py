"""Tables on which a best guess of the kernel is wrong, or falsely sure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1, make_moons
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from lmv import FunctionalRegressor, MultiviewClassifier, MultiviewRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


def covered(model, X, y):
    lower, upper = model.predict_interval(X)
    return (lower <= y) & (y <= upper)


def test_a_few_clean_labels_are_not_taken_for_noise():
    x, new = (np.linspace(0, 1, count)[:, None] for count in (11, 200))
    model = MultiviewRegressor().fit(x, np.sin(9 * x[:, 0]))
    assert rmse(model.predict(new), np.sin(9 * new[:, 0])) < 0.05


def test_a_linear_law_on_skewed_inputs_is_found(rng):
    X = np.exp(rng.normal(size=(1100, 3)))
    truth = X @ [3, 1, 1]
    y = truth[:100] + 0.1 * rng.normal(size=100)
    inside = ((X[:100].min(axis=0) <= X) & (X[:100].max(axis=0) >= X)).all(axis=1)
    models = (model.fit(X[:100], y) for model in (MultiviewRegressor(), RidgeCV()))
    error, of_ridge = (rmse(model.predict(X[inside]), truth[inside]) for model in models)
    assert error < 2 * of_ridge


@pytest.mark.parametrize("copy", [np.float32, lambda v: v.round(6), lambda v: v.round(3)])
def test_rounded_copies_do_not_pass_for_labels_without_noise(rng, copy):
    X = rng.uniform(size=(580, 5))
    y = np.sin(3 * X[:, 0]) + 2 * X[:, 1] + 0.5 * rng.normal(size=580)
    model = MultiviewRegressor().fit(*(np.r_[part[:80], copy(part[:80])] for part in (X, y)))
    assert covered(model, X[80:], y[80:]).mean() > 0.8


@pytest.mark.parametrize("columns", [64, 65, 200])
def test_two_columns_are_found_among_any_number(rng, columns):
    X = rng.uniform(size=(400, columns))
    truth = np.sin(6 * X[:, 0]) + np.cos(6 * X[:, -1])
    model = MultiviewRegressor().fit(X[:150], truth[:150] + 0.1 * rng.normal(size=150))
    assert rmse(model.predict(X[150:]), truth[150:]) < 0.15


def test_a_further_target_leaves_the_others_as_they_are(rng):
    X = rng.uniform(size=(60, 17))
    Y = np.sin(6 * X) + 0.1 * rng.normal(size=X.shape)
    fewer, more = (MultiviewRegressor().fit(X[:30], Y[:30, :k]).predict(X[30:]) for k in (16, 17))
    assert rmse(fewer, more[:, :16]) < 0.01


@pytest.mark.parametrize("kind", ["flag", "trend"])
def test_intervals_follow_uneven_noise(rng, kind):
    X = rng.uniform(size=(2300, 3))
    noisy = X[:, 2] > 0.8
    deviations = np.where(noisy, 1, 0.1) if kind == "flag" else 0.02 + 0.8 * X[:, 2] ** 2
    X[:, 2] = noisy if kind == "flag" else X[:, 2]
    y = np.sin(6 * X[:, 0]) + deviations * rng.normal(size=2300)
    held = covered(MultiviewRegressor().fit(X[:300], y[:300]), X[300:], y[300:])
    for part in (noisy[300:], ~noisy[300:]):
        assert 0.83 < held[part].mean() < 0.97


def test_an_idle_category_keeps_the_coverage(rng):
    X = np.c_[rng.normal(size=(600, 2)), np.eye(200)[rng.integers(0, 200, 600)]]
    y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=600)
    model = MultiviewRegressor().fit(X, np.where(np.arange(600) < 75, y, np.nan))
    assert covered(model, X[75:], y[75:]).mean() > 0.87


def test_unlabelled_subjects_get_no_wild_level(rng):
    subject = np.arange(16).repeat(8)
    X = np.c_[subject, np.tile(7.0 * np.arange(8), 16)]
    new = np.isin(subject, [3, 4, 14, 15])
    ratios = []
    for _ in range(4):
        y = 300 + X[:, 1] + rng.normal(0, 35, 16)[subject] + rng.normal(0, 3, 128)
        predicted = MultiviewRegressor().fit(X, np.where(new, np.nan, y)).transduction_[new]
        ratios.append(rmse(predicted, y[new]) / rmse(y[~new].mean(), y[new]))
    assert np.mean(ratios) < 1
    assert max(ratios) < 1.6


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_equal_labels_give_no_interval(rng, loss):
    model = MultiviewRegressor(loss=loss).fit(rng.random((10, 3)), np.zeros(10))
    assert model.predict([[5, 5, 5]]) == pytest.approx(0)
    with pytest.warns(UserWarning, match="give no scale"):
        assert np.isnan(model.predict_interval([[0.5, 0.5, 0.5]], level=0.99)).all()


@pytest.mark.parametrize(("shape", "seed"), [(np.exp, 0), (np.positive, 2)])
def test_a_blank_deciding_cell_makes_a_coin_toss(shape, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[shape(rng.normal(size=2100)), rng.normal(size=(2100, 2))]
    y = X[:, 0] > shape(0)
    model = MultiviewClassifier().fit(X[:100], y[:100])
    X[:, 0] = np.nan
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.8


def test_a_rare_class_keeps_its_share(rng):
    X = rng.normal(size=(1000, 4))
    y = np.where(np.arange(1000) % 100 == 0, 2, X[:, 0] + rng.logistic(size=1000) > 1.5)
    model = MultiviewClassifier().fit(X[:300], y[:300])
    shares = model.predict_proba(X[300:]).mean(axis=0)
    assert 0.005 < shares[2] < 0.02
    assert_allclose(shares, np.bincount(y[:300]) / 300, atol=0.025)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_follow_the_clusters(seed):
    X, y = make_moons(300, noise=0.05, random_state=seed)
    model = MultiviewClassifier().fit(X, np.where(np.arange(300) < 6, y, -1))
    assert np.mean(model.transduction_ == y) > 0.97


def test_a_dear_target_follows_a_cheap_one():
    x = np.linspace(0, 1, 61)
    cheap = np.sin(12 * x)
    dear = 2 * cheap + 3 * x
    y = np.c_[cheap, np.where(np.arange(61) % 12 == 0, dear, np.nan)]
    assert rmse(MultiviewRegressor().fit(x[:, None], y).transduction_[:, 1], dear) < 0.05


def test_a_curve_stays_low_between_its_late_positions(rng):
    hours = np.array([0.25, 0.5, 1, 2, 4, 8, 12, 24, 48, 96, 168])
    X = rng.random((60, 2))
    y = 100 * (1 + X[:, :1]) * (np.exp(-hours * (0.05 + 0.1 * X[:, 1:])) - np.exp(-2 * hours))
    model = FunctionalRegressor(hours).fit(X, y * np.exp(0.1 * rng.normal(size=y.shape)))
    assert np.abs(model.predict([[0.5, 0.5]], at=[72, 130])).max() < 3


def test_a_level_for_each_curve_does_not_hide_their_shape(rng):
    grid = np.linspace(0, 6, 25)
    X = rng.random((240, 2))
    truth = np.sin(grid + 2 * X[:, :1])
    y = truth[:40] + 0.5 * rng.normal(size=(40, 1)) + 0.05 * rng.normal(size=(40, 25))
    models = (model.fit(X[:40], y) for model in (FunctionalRegressor(grid), MultiviewRegressor()))
    error, apart = (rmse(model.predict(X[40:]), truth[40:]) for model in models)
    assert error < 1.15 * apart


def skewed(rng):
    X = rng.normal(size=(340, 4))
    return X, np.exp(X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * rng.normal(size=340))


def test_an_empty_cell_widens_the_interval_of_a_skewed_label_within_reason(rng):
    X, y = skewed(rng)
    model = MultiviewRegressor().fit(X[:40], y[:40])
    full, gapped = model.predict_interval([[-1, 0, 0, 0], [-1, np.nan, 0, 0]])[1]
    assert full < gapped < 5 * full


def test_a_label_just_below_zero_keeps_the_warp(rng):
    X, y = skewed(rng)
    predicted = [
        MultiviewRegressor().fit(X[:40], np.where(y == y[:40].min(), least, y)[:40]).predict(X)
        for least in (0, -1e-9)
    ]
    assert rmse(*predicted) < 0.01 * y.std()


def test_what_was_chosen_suits_labels_in_other_units(rng):
    X, y = skewed(rng)
    model = MultiviewRegressor(bounds=None).fit(X[:40], y[:40])
    other = MultiviewRegressor(**model.chosen_, bounds=None).fit(X[:40], 1000 * y[:40] - 50)
    assert_allclose(other.predict_interval(X), 1000 * np.array(model.predict_interval(X)) - 50)


def test_what_was_chosen_repeats_a_fit_of_three_classes(rng):
    X = rng.normal(size=(60, 3))
    model = MultiviewClassifier().fit(X, X.argmax(axis=1))
    again = MultiviewClassifier(**model.chosen_).fit(X, X.argmax(axis=1))
    assert_allclose(again.predict_proba(X), model.predict_proba(X))


def beside_a_clean_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    shared = X[:, 0] + np.sin(2 * X[:, 1])
    return X, np.column_stack([shared + 0.3 * rng.normal(size=300), shared + X[:, 2]])


def test_a_known_target_without_noise_does_no_harm():
    X, Y = beside_a_clean_target()
    model = MultiviewRegressor().fit(X[:60], Y[:60])
    alone, informed = (model.predict(X[60:], known=k) for k in (None, Y[60:] * [np.nan, 1]))
    assert rmse(informed[:, 0], Y[60:, 0]) < rmse(alone[:, 0], Y[60:, 0])


def test_the_order_of_rows_does_not_matter_beside_a_target_without_noise(rng):
    X, Y = beside_a_clean_target()
    Y[rng.random(Y.shape) < 0.4] = np.nan
    orders = np.arange(60), rng.permutation(60)
    assert_allclose(*(MultiviewRegressor().fit(X[k], Y[k]).predict(X) for k in orders), atol=1e-6)


def test_many_clean_labels_find_their_narrow_peak(rng):
    X, truth = make_friedman1(1500, random_state=0)
    model = MultiviewRegressor().fit(X[:1000], truth[:1000] + 0.1 * rng.normal(size=1000))
    assert rmse(model.predict(X[1000:]), truth[1000:]) < 0.06
