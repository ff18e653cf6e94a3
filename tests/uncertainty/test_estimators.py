"""Intervals, probabilities, importances and suggestions, as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score, log_loss

import lmv
from lmv.kernels import Gaussian, Linear
from lmv.uncertainty.calibration import Misses, floors, sharpness

REGRESSORS = {
    "default": lmv.MultiviewRegressor(),
    "robust": lmv.MultiviewRegressor([[0], [1]], loss="exp_squared", starts=4),
    "graph": lmv.MultiviewRegressor(kernel="matern", gamma_w=1e-4, graph="plain"),
    "tied": lmv.MultiviewRegressor([[0], [1]], "gaussian", gamma_w=0, gamma_b=1e-6),
    "landmarks": lmv.MultiviewRegressor(kernel="gaussian", gamma_w=0, landmarks=25),
    "localised": lmv.LocalisedRegressor(gamma_w=0),
    "group lasso": lmv.GroupLassoRegressor(),
}


def surface(rows, labels, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, 2))
    truth = 50 + 10 * (np.sin(5 * X[:, 0]) + X[:, 1] + 0.15 * rng.normal(size=rows))
    return X, truth, np.where(np.arange(rows) < labels, truth, np.nan)


@pytest.mark.parametrize("name", REGRESSORS)
def test_intervals_cover_and_widen_away_from_the_data(name):
    X, truth, y = surface(2000, 150)
    model = clone(REGRESSORS[name]).fit(X[:250], y[:250])
    (mean, std), truth = model.predict(X[250:], return_std=True), truth[250:]
    assert_allclose(mean, model.predict(X[250:]))
    assert 0.8 < np.std((truth - mean) / std) < 1.2
    for level in (0.5, 0.9):
        lower, upper = model.predict_interval(X[250:], level)
        chance = 3 * np.sqrt(level * (1 - level) / 150)  # of a quantile of so many misses
        assert abs(np.mean((lower < truth) & (truth < upper)) - level) < chance
    assert model.predict([[3.0, -2.0]], return_std=True)[1] > 1.5 * np.median(std)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_fit_that_is_too_stiff_errs_on_the_wide_side(level):
    """Its folds have fewer labels and are stiffer still, so one draw can be far too wide."""
    model, inside = lmv.MultiviewRegressor(kernel=Gaussian(0.3), gamma_a=0.05, gamma_w=0), []
    for X, truth, y in (surface(2000, 150, seed) for seed in range(6)):
        lower, upper = model.fit(X[:250], y[:250]).predict_interval(X[250:], level)
        inside.append(np.mean((lower < truth[250:]) & (truth[250:] < upper)))
    assert level < np.mean(inside) < level + 0.08


def test_intervals_hold_on_pure_noise_where_a_kernel_flatters_its_own_labels():
    rng, inside = np.random.default_rng(0), []
    for _ in range(10):
        X, y = rng.normal(size=(330, 8)), rng.normal(size=330)
        lower, upper = lmv.MultiviewRegressor().fit(X[:30], y[:30]).predict_interval(X[30:])
        inside.append(np.mean((lower < y[30:]) & (y[30:] < upper)))
    assert 0.86 < np.mean(inside) < 0.95


def test_intervals_hold_at_new_rows_of_a_wide_table():
    """Its lesser principal components are the training rows' own, and new rows lack them."""
    rng, inside = np.random.default_rng(0), []
    for columns in (60, 80, 1000, 1000):
        factors = rng.normal(size=(300, 4))
        X = factors @ rng.normal(size=(4, columns)) + 2 * rng.normal(size=(300, columns))
        y = factors[:, 0] + np.sin(factors[:, 1]) + 0.2 * rng.normal(size=300)
        lower, upper = lmv.MultiviewRegressor().fit(X[:60], y[:60]).predict_interval(X[60:])
        inside.append(np.mean((lower < y[60:]) & (y[60:] < upper)))
    assert np.mean(inside) > 0.85


def test_one_miss_where_the_process_is_sure_does_not_set_the_scale():
    rng = np.random.default_rng(0)
    deviations = rng.uniform(0.5, 2, (50, 2))
    errors = deviations * rng.normal(size=(50, 2))
    deviations[0, 1], errors[0, 1] = 1e-4, 1
    found = floors(errors, deviations)
    assert found[0] == 0
    assert Misses(errors / np.hypot(deviations, found)).scales[1] < 1.5


def test_intervals_follow_the_unit_and_not_the_order_of_rows_nor_later_keywords():
    X, _, y = surface(60, 40)
    ends = np.array(lmv.MultiviewRegressor().fit(X, y).predict_interval(X))
    other = lmv.MultiviewRegressor().fit(X[::-1], labels := 1e-6 * y[::-1])
    other, labels[:] = pickle.loads(pickle.dumps(other.set_params(gamma_a=100))), 0
    assert_allclose(other.predict_interval(X), 1e-6 * ends, 1e-3)


def test_outliers_do_not_widen_a_robust_fits_intervals():
    X, _, y = surface(100, 100)
    model = lmv.MultiviewRegressor(loss="exp_squared", starts=4)
    clean = np.subtract(*model.fit(X, y).predict_interval(X + 0.01)).mean()
    y[:15] = -9999
    assert np.subtract(*model.fit(X, y).predict_interval(X + 0.01)).mean() / clean < 1.3


def test_what_no_label_can_tell_is_nan():
    X, _, y = surface(30, 30)
    Y = np.column_stack([y, np.nan * y])
    lower, _ = (
        lmv.MultiviewRegressor(kernel="gaussian", coupling=None).fit(X, Y).predict_interval(X)
    )
    assert np.isnan(lower).tolist() == [[False, True]] * 30
    assert np.isnan(lmv.MultiviewRegressor().fit(X[:1], y[:1]).predict_interval(X)).all()


def test_the_reach_is_the_normal_quantile_or_that_of_the_misses_own_shape():
    shares, levels = (np.arange(4000) + 0.5) / 4000, np.array([0.2, 0.9, 0.99])
    laws = stats.norm, stats.laplace
    misses = Misses(np.column_stack([law.ppf(shares) for law in laws]))
    expected = np.column_stack([law.ppf((1 + levels) / 2) for law in laws])
    assert_allclose(misses.reach(levels), expected, 0.02)
    assert_allclose(misses.levels(expected), np.column_stack([levels] * 2), atol=0.005)
    assert (np.diff(Misses(np.array([[1.0], [-2]])).reach(shares)[:, 0]) > 0).all()


def test_the_sharpness_is_that_which_made_the_labels():
    rng = np.random.default_rng(0)
    decisions = rng.normal(size=(20_000, 1))
    labels = np.where(rng.random(decisions.shape) < stats.logistic.cdf(2 * 1.3 * decisions), 1, -1)
    assert sharpness(decisions, labels) == pytest.approx(1.3, rel=0.05)


@pytest.mark.parametrize("loss", ["squared", "hinge"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_agree_with_predictions_and_with_how_often_they_are_right(loss, classes):
    X, y = make_classification(1500, 6, n_informative=3, n_classes=classes, random_state=1)
    names = np.array(["c", "a", "b"])[y]
    model = lmv.MultiviewClassifier(loss=loss).fit(X[:120], names[:120])
    found, predicted = model.predict_proba(X[120:]), model.predict(X[120:])
    assert_allclose(found.sum(axis=1), 1)
    assert (model.classes_[found.argmax(axis=1)] == predicted).all()
    assert abs(found.max(axis=1).mean() - np.mean(predicted == names[120:])) < 0.07
    assert log_loss(names[120:], found) < 0.8 * np.log(classes)


def test_one_label_a_class_gives_probabilities_that_are_not_certain():
    X, y = make_moons(100, noise=0.05, random_state=0)
    y[np.setdiff1d(range(100), [y.argmin(), y.argmax()])] = -1
    assert 0.5 < lmv.MultiviewClassifier().fit(X, y).predict_proba(X).max() < 0.99


@pytest.mark.parametrize("loss", ["squared", "hinge", "sigmoid", "exp_squared"])
def test_class_weights_find_a_rare_class(loss):
    rng = np.random.default_rng(0)
    y = 1 * (rng.random(3000) < 0.08)
    X = rng.normal(size=(3000, 3)) + 0.9 * y[:, None]

    def fitted(weights):
        model = lmv.MultiviewClassifier(loss=loss, class_weight=weights, starts=4)
        return model.fit(X[:200], y[:200]).predict(X[200:])

    plain, balanced = (balanced_accuracy_score(y[200:], fitted(w)) for w in (None, "balanced"))
    assert balanced > (plain if loss == "sigmoid" else max(0.7, plain + 0.08))
    assert (fitted({1: 200 / y[:200].sum() - 1}) == fitted("balanced")).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, X: m.predict_interval(X, 90), "level: 90"),
        (lambda m, X: m.suggest(X, 0), "count: 0"),
        (lambda m, X: m.suggest(X, goal=[1, 0]), "goal"),
        (lambda m, X: m.predict(X, known=X), "known: give 20 rows"),
        (lambda m, X: lmv.GroupLassoRegressor().fit(X, X).predict(X, known=X), "only a multiview"),
        (lambda m, X: lmv.MultiviewClassifier(class_weight={"c": 2}).fit(X, [*"ab"] * 10), "'c'"),
        (lambda m, X: lmv.MultiviewClassifier(class_weight={0: -1}).fit(X, [0, 1] * 10), "above 0"),
    ],
)
def test_bad_arguments_are_named(call, words):
    X, _, y = surface(20, 20)
    with pytest.raises(lmv.InputError, match=words):
        call(lmv.MultiviewRegressor(kernel=Gaussian(1)).fit(X, y), X)


def test_an_unfitted_model_says_so():
    assert not hasattr(lmv.MultiviewRegressor(), "feature_importances_")
    with pytest.raises(NotFittedError):
        lmv.GroupLassoRegressor().suggest([[1.0]])


@pytest.mark.parametrize("columns", [5, 600])
def test_importances_of_a_linear_function_are_its_squared_slopes(columns):
    X, slopes = np.random.default_rng(0).normal(size=(700, columns)), np.zeros(columns)
    slopes[[1, -1]] = 1, 2
    model = lmv.MultiviewRegressor(kernel=Linear(1), gamma_a=1e-8, gamma_w=0).fit(X, X @ slopes)
    assert_allclose(model.feature_importances_, slopes**2 / 5, atol=0.05)
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_importances_stand_at_the_columns_of_x_and_add_up_by_view():
    X, y = make_friedman1(120, 7, noise=0.3, random_state=0)
    frame = pd.DataFrame(X, columns=[*"abcdefg"]).assign(note="text")[[*"gf", "note", *"edcba"]]
    model = lmv.MultiviewRegressor([[*"abcde"], [*"fg"]]).fit(frame, y)
    found = dict(zip(frame, model.feature_importances_, strict=True))
    assert found["note"] == 0
    assert min(found[c] for c in "abcde") > 10 * max(found["f"], found["g"])
    assert_allclose(model.view_importances_[1], found["f"] + found["g"])
    local = lmv.LocalisedRegressor().fit(frame, y).feature_importances_
    assert_allclose(local, model.feature_importances_, atol=0.03)


@pytest.mark.parametrize("keywords", [{}, {"kernel": Gaussian(1), "gamma_w": 1.0}])
def test_the_unlabelled_rows_have_a_share_only_through_a_graph(keywords):
    X, y = make_moons(300, noise=0.05, random_state=0)
    model = lmv.MultiviewClassifier(**keywords).fit(X, y := np.where(np.arange(300) < 6, y, -1))
    assert 0.1 < model.unlabelled_share_ < 1
    assert model.set_params(gamma_w=0).fit(X, y).unlabelled_share_ == 0


def test_suggestions_go_where_labels_lack_and_never_to_a_label():
    X, _, _ = surface(300, 0)
    y = np.where(X[:, 0] < 0.3, np.sin(5 * X[:, 0]) + X[:, 1], np.nan)
    model = lmv.MultiviewRegressor().fit(X, y)
    picks = model.suggest(X, 6)
    assert len(set(picks)) == 6
    assert (X[picks, 0] > 0.4).all()
    for rows in (np.arange(300), np.arange(250)[::-1]):
        assert sorted(rows[model.suggest(X[rows], 300)]) == sorted(rows[np.isnan(y[rows])])
    assert not set(picks) & set(model.suggest(X, 6, measured=np.isin(range(300), picks)[:, None]))
