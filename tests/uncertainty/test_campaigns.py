"""The search for the best row, first batches, twins, and the test for labels that were chosen."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.spatial.distance import cdist, pdist

import lmv
from lmv.uncertainty import improvement
from lmv.uncertainty.shift import UNLIKE, shift_p_value
from lmv.uncertainty.twins import Twins


def hill(rows=300, labels=20, noise=0.01, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 2))
    truth = np.exp(-4 * np.sum((X - [0.7, 0.3]) ** 2, axis=1)) + rng.normal(0, noise, rows)
    return X, truth, np.where(np.arange(rows) < labels, truth, np.nan)


@pytest.mark.parametrize("mean", [3.0, 0.4, 0.0, -2.0, -30.0])
def test_expected_improvement_is_its_integral(mean):
    log_density = stats.norm(mean, 1.5).logpdf
    scaled = integrate.quad(lambda y: y * np.exp(log_density(y) - log_density(0)), 0, np.inf)[0]
    logs = improvement.log_improvement(np.array([mean]), np.array([1.5]))
    assert_allclose(logs, np.log(scaled) + log_density(0), 1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_each_pick_raises_the_batchs_expected_best_the_most(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(size=(2, 25, 1))
    covariances = np.exp(-20 * (points - points.swapaxes(1, 2)) ** 2) + 0.01 * np.eye(25)
    means = rng.normal(-0.5, 0.3, (2, 25))
    leads = improvement.Leads(means, np.full((2, 25), 1.01**0.5), np.ones((2, 1)))
    no_twins = Twins(np.arange(25), np.zeros((25, 1), bool), np.zeros(1, bool))
    picks = improvement.pick(leads, covariances, no_twins, 4)
    draws = zip(means, covariances, strict=True)
    labels = np.vstack([rng.multivariate_normal(*draw, 50_000) for draw in draws])
    best = np.zeros((len(labels), 1))
    for row in picks:
        gains = np.maximum(labels - best, 0).mean(axis=0)
        assert gains[row] > 0.93 * gains.max()
        best = np.maximum(best, labels[:, [row]])


def test_a_mixtures_covariance_is_that_of_its_variances():
    X, _, y = hill(60)
    mixture = lmv.MultiviewRegressor().fit(X, y)._fitted.mixture
    covariances = mixture.covariances(X[20:], None, 0)
    noise = mixture.noise * mixture.likelihoods[0].relative_noise(X[20:], mixture.cloud)
    variances = mixture.predictive(X[20:])[0].deviations ** 2
    assert_allclose(covariances.diagonal(axis1=1, axis2=2) + noise, variances, 1e-5)
    assert np.linalg.eigvalsh(covariances).min() > -1e-9


@pytest.mark.parametrize(
    "model",
    [
        lmv.MultiviewRegressor(),
        lmv.MultiviewRegressor(kernel="gaussian"),
        lmv.MultiviewRegressor(loss="huber"),
        lmv.GroupLassoRegressor(),
    ],
)
@pytest.mark.parametrize(("aim", "sign"), [("max", 1), ("min", -1)])
def test_a_batch_beats_the_best_label(model, aim, sign):
    X, truth, y = hill()
    rows = model.fit(X, sign * y).suggest(X, 4, aim=aim)
    assert len(set(rows) - set(range(20))) == 4
    assert truth[rows].max() > max(np.nanmax(y), np.quantile(truth, 0.97))


def test_the_one_promising_row_among_many_is_found():
    X, _, y = hill(30)
    far = np.random.default_rng(1).uniform([0, 0.8], [0.2, 1], (9000, 2))
    far[7654] = [0.7, 0.3]
    assert lmv.MultiviewRegressor().fit(X, y).suggest(far, 1, aim="max").tolist() == [7654]


def test_the_one_informative_row_among_many_is_found():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(-1, 0.01, (9000, 1)), [[0]], rng.normal(1, 0.01, (9000, 1))])
    labelled = np.array([[-3.0], [3]])
    model = lmv.MultiviewRegressor(kernel=lmv.kernels.Gaussian(3), gamma_a=1e-4)
    assert model.fit(labelled, [0, 1.0]).suggest(X, 1).tolist() == [9000]


def test_the_goal_names_the_target_that_is_to_be_best():
    X, truth, y = hill()
    model = lmv.MultiviewRegressor().fit(X, np.column_stack([-y, y]))
    rows, targets = model.suggest(X, 3, aim="max", goal=[False, True], return_targets=True)
    assert truth[rows[0]] > 0.9
    assert targets.tolist() == [[False, True]] * 3
    with pytest.raises(lmv.InputError, match="flag the one of the 2 targets"):
        model.suggest(X, aim="max")
    with pytest.raises(lmv.InputError, match="aim"):
        model.suggest(X, aim="best")
    with pytest.raises(lmv.InputError, match="Only a real number"):
        lmv.MultiviewClassifier().fit(X[:20], truth[:20] > 0.5).suggest(X, aim="max")


def test_equal_labels_give_the_first_batch():
    X, _, y = hill(labels=5)
    rows = lmv.MultiviewRegressor().fit(X, 0 * y).suggest(X, 6, aim="max")
    assert_array_equal(rows, lmv.first_batch(X, 6, labelled=~np.isnan(y)))


@pytest.mark.parametrize("aim", ["learn", "max"])
@pytest.mark.parametrize("seed", range(3))
def test_a_batch_holds_no_twin_of_its_own_or_of_a_label(aim, seed):
    rng = np.random.default_rng(seed)
    recipes = rng.normal(size=(60, 5))
    X = np.vstack([recipes, recipes.round(2)])
    y = np.where(np.arange(120) < 8, X.sum(axis=1) + rng.normal(0, 0.1, 120), np.nan)
    model = lmv.MultiviewRegressor().fit(X, y)
    assert len(set(model.suggest(X, 30, aim=aim) % 60) - set(range(8))) == 30
    assert len(set(model.suggest(X, 500, aim=aim))) == 112


def test_a_repeat_is_picked_where_twins_show_much_noise():
    rng = np.random.default_rng(0)
    X = np.linspace(0, 1, 12).repeat(6)[:, None]
    y = np.where(np.arange(72) % 6 < 2, 3 * X[:, 0] + rng.normal(0, 1, 72), np.nan)
    y[:18] = np.nan
    rows = lmv.MultiviewRegressor().fit(X, y).suggest(X, 3, aim="max")
    assert X[rows].max() == 1


def test_many_near_copies_are_twins_too():
    rng = np.random.default_rng(0)
    X = np.tile(rng.uniform(size=(15, 3)), (20, 1)) + rng.normal(0, 1e-4, (300, 3))
    model = lmv.MultiviewRegressor().fit(X, np.where(np.arange(300) < 6, X[:, 0], np.nan))
    assert sorted(model.suggest(X, 9, aim="max") % 15) == list(range(6, 15))


def test_the_low_doses_of_a_series_are_no_twins():
    X = np.geomspace(1e-3, 100, 11)[:, None] - 5
    twins = Twins.of(X[1:], X[:1], np.ones((1, 1)))
    assert len(set(twins.sets)) == 10
    assert not twins.repeats.any()


def test_one_rough_reading_is_not_the_value_to_beat():
    X, truth, y = hill()
    y[0] = 3
    model = lmv.MultiviewRegressor().fit(X, y, errors=np.where(y == 3, 2, 0.01))
    assert truth[model.suggest(X, 2, aim="max")].min() > 0.9


def test_known_inputs_in_a_new_group_lack_a_label():
    X, _, y = hill(20)
    model = lmv.MultiviewRegressor().fit(X, y, groups=np.arange(20) % 4)
    assert len(model.suggest(X, 3, aim="max", groups=np.arange(20) % 4)) == 0
    assert len(model.suggest(X, 3, aim="max", groups=[9] * 20)) == 3


def test_a_first_batch_is_spread_out_in_any_units_and_order():
    X = np.random.default_rng(0).uniform(size=(400, 2))
    rows = lmv.first_batch(X, 12)
    at_random = [pdist(X[start : start + 12]).min() for start in range(0, 388, 4)]
    assert pdist(X[rows]).min() > np.quantile(at_random, 0.95)
    assert cdist(X, X[rows]).min(axis=1).max() < 0.3
    assert_array_equal(lmv.first_batch(X * [1000, 0.1] + 5, 12), rows)
    assert_array_equal(399 - lmv.first_batch(X[::-1], 12), rows)
    assert X[lmv.first_batch(X, 4, labelled=X[:, 0] < 0.5), 0].min() > 0.6


def test_a_first_batch_takes_each_category_and_no_more_rows_than_there_are():
    frame = pd.DataFrame({"solvent": [*"aaaaaaaabbbbcc"], "heat": [1, 2, np.nan, *range(11)]})
    assert set(frame.solvent[lmv.first_batch(frame, 4)]) == {*"abc"}
    assert sorted(lmv.first_batch(frame, 99)) == list(range(14))
    with pytest.raises(lmv.InputError, match="labelled"):
        lmv.first_batch(frame, labelled=[1, 2])


def test_chosen_rows_are_told_from_random_ones():
    def is_unlike(X, rows):
        rest = np.delete(X, rows, axis=0)
        return shift_p_value(X[rows], rest, X[rows, :1], rest[:, :1]) < UNLIKE

    tables = [np.random.default_rng(seed).normal(size=(200, 3)) for seed in range(60)]
    assert sum(is_unlike(X, np.arange(25)) for X in tables) <= 6
    X = tables[0]
    assert is_unlike(X, np.argsort(X[:, 0])[-70::3])
    assert is_unlike(X, np.argsort(np.vecdot(X, X))[-70::3])
    assert is_unlike(X, lmv.first_batch(X, 25))
