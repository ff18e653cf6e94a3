"""Groups, censored labels and bounds, against dense algebra, a sampler and how labels were made."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, norm, truncnorm

import lmv
from lmv.gp.examples import Examples
from lmv.gp.groups import GroupTerm
from lmv.gp.likelihoods import Censored, Warped
from lmv.gp.marginal import Marginal
from lmv.gp.terms import ConstantTerm, KnownTerm
from lmv.inputs.transform import InputTransform
from lmv.kernels import Matern
from lmv.measures import Measures


def patients(count, seed=0, slopes=0.0):
    """Six visits each. Their age and weight tell them apart, and nothing else."""
    rng = np.random.default_rng(seed)
    who = np.arange(count).repeat(6)
    visit = np.tile(np.arange(6.0), count)
    X = np.column_stack([visit, rng.normal([60, 80], 10, (count, 2)).round()[who]])
    level, slope = rng.normal(size=(2, count))[:, who]
    return X, (0.3 + slopes * slope) * visit + level + rng.normal(0, 0.3, len(who)), who


def coverage(model, X, y, **groups):
    lower, upper = model.predict_interval(X, **groups)
    return np.mean((lower <= y) & (y <= upper))


def rmse(predicted, y):
    return np.sqrt(np.mean((predicted - y) ** 2))


def measured_marginal(sides):
    rng = np.random.default_rng(0)
    X, y, who = patients(5)
    y = np.exp(y / 2)[:, None]
    measures = Measures(rng.lognormal(size=(30, 1)), 0.2 * y * rng.random((30, 1)), sides, who)
    examples = Examples(X, y, InputTransform.of(X), (3,), measures=measures)
    rows = examples.batches[0].rows
    observer = Warped(examples, np.arange(1), [X[rows, :1] / 5])
    terms = [KnownTerm([Matern(20.0)(X[rows])]), ConstantTerm(), GroupTerm(examples)]
    return Marginal(terms, observer if sides is None else Censored(observer))


@pytest.mark.parametrize("sides", [None, np.resize([0.0, 0, -1, 0, 1], (30, 1))])
def test_the_gradient_with_groups_weights_errors_and_limits(sides):
    marginal = measured_marginal(sides)
    x = np.random.default_rng(1).normal(size=marginal.size) - 0.7
    assert_allclose(
        marginal(x, 0)[1], approx_fprime(x, lambda v: marginal(v, 0)[0], 1e-6), 1e-3, 1e-4
    )


def test_a_new_subject_gets_the_population_and_a_known_one_its_level():
    X, y, who = patients(25)
    new_X, new_y, new_who = patients(200, seed=1)
    early = X[:, 0] < 5
    model = lmv.MultiviewRegressor().fit(X[early], y[early], groups=who[early])
    assert rmse(model.predict(new_X), new_y) < 1.15
    assert 0.85 < coverage(model, new_X, new_y) < 0.96
    assert_array_equal(model.predict(new_X), model.predict(new_X, groups=new_who + 100))
    assert rmse(model.predict(X, groups=who)[~early], y[~early]) < 0.45
    lower, upper = model.predict_interval(X[~early], groups=who[~early])
    assert np.mean(upper - lower) < 1.5
    assert_allclose(model.transduction_, model.predict(X[early], groups=who[early]))
    assert model.group_share_[0] == pytest.approx(0.78, abs=0.12)


def test_a_subject_gets_a_trend_where_the_labels_show_one():
    X, y, who = patients(20, slopes=0.6)
    early = X[:, 0] < 5
    model = lmv.MultiviewRegressor().fit(X, np.where(early, y, np.nan), groups=who)
    assert rmse(model.transduction_[~early], y[~early]) < 0.65


def test_the_groups_posterior_is_the_dense_one():
    X, y, who = patients(8, slopes=0.3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 48)
    weights /= weights.mean()
    model = lmv.MultiviewRegressor(kernel=Matern(30.0), gamma_w=0).fit(X, y, weights, groups=who)
    (normal,) = model.chosen_["likelihood"]
    features = np.column_stack([np.ones(48), (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()])
    own = features @ normal["group_covariance"][0] @ features.T
    visits = features[:, 1]
    own += normal["group_drift"][0] * np.exp(-np.abs(visits[:, None] - visits) / 2)
    own *= np.equal.outer(who, who)
    shared = Matern(30.0)(X) / normal["amplitude"]
    shared += normal["trend_variance"][0][0] * np.outer(visits, visits)
    noise = 48 * model.gamma_a_ / normal["amplitude"]
    inverse = np.linalg.inv(shared + own + np.diag(noise / weights))
    shares = np.minimum(weights / np.quantile(weights, 0.8), 1)
    centre = np.average(y, weights=shares)
    variance = np.average((y - centre) ** 2, weights=shares)
    for groups, cross in ((who, shared + own), (None, shared)):
        mean, std = model.predict(X, return_std=True, groups=groups)
        left = np.diag(shared + own - cross @ inverse @ cross) + noise / np.median(weights)
        assert_allclose(mean, centre + cross @ inverse @ (y - centre), atol=1e-8)
        assert_allclose(std, np.sqrt(variance * left), 1e-6)


def test_neither_the_groups_names_nor_the_rows_order_matter_and_chosen_repeats_the_fit():
    X, y, who = patients(8)
    model = lmv.MultiviewRegressor().fit(X, y, groups=who)
    before = model.predict_interval(X, groups=who)
    order = np.random.default_rng(0).permutation(48)
    names = pd.Series([f"P{99 - number}" for number in who])
    model.fit(X[order], y[order], groups=names[order])
    assert_allclose(model.predict_interval(X, groups=names), before, 1e-9)
    model.set_params(**model.chosen_).fit(X, y, groups=who)
    assert_allclose(model.predict_interval(X, groups=who), before, 1e-9)
    with pytest.raises(lmv.InputError, match=r"likelihood: .* groups"):
        model.fit(X, y)


def test_a_known_visit_gives_a_new_subject_its_level():
    X, y, who = patients(15)
    model = lmv.MultiviewRegressor().fit(X, y, groups=who)
    X, y, who = patients(30, seed=1)
    known = np.where(X[:, 0] < 2, y, np.nan)
    assert rmse(model.predict(X, known=known, groups=who + 100), y) < 0.5


def test_classes_and_related_targets_take_groups():
    X, y, who = patients(20)
    late = X[:, 0] >= 4
    model = lmv.MultiviewClassifier().fit(
        X[~late, :1], y[~late] > 0.3 * X[~late, 0], groups=who[~late]
    )
    right = (y > 0.3 * X[:, 0])[late]
    assert np.mean(model.predict(X[late, :1], groups=who[late]) == right) > 0.8
    assert model.predict_proba(X[late, :1]).max() < 0.8
    both = np.column_stack([np.where(late, np.nan, y), patients(20, seed=1)[1]])
    model = lmv.MultiviewRegressor().fit(X, both, groups=who)
    assert rmse(model.transduction_[late, 0], y[late]) < 0.55


def test_the_censored_posterior_is_a_gibbs_samplers():
    rng = np.random.default_rng(0)
    X = np.linspace(0, 1, 26)[:, None]
    raw = 1.5 * np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=26)
    y, sides = raw.clip(-0.6, 1.1), np.sign(raw - raw.clip(-0.6, 1.1))
    model = lmv.MultiviewRegressor(kernel=Matern(0.3), gamma_a=0.002, gamma_w=0)
    mean, std = model.fit(X, y, censored=sides).predict(X, return_std=True)
    # The prior has the moments of the normal law that, cut at these shares, has the labels'.
    cuts = norm.ppf([np.sum(sides < 0) / 27, 1 - np.sum(sides > 0) / 27])
    cut = norm.ppf(np.linspace(0, 1, 20_001)).clip(*cuts)
    spread = y.std() / cut.std()
    centre = y.mean() - spread * cut.mean()
    gram = Matern(0.3)(X) * spread**2 / model.chosen_["likelihood"][0]["amplitude"]
    noise = 26 * 0.002 * gram[0, 0]
    precision = np.linalg.inv(gram + noise * np.eye(26))
    limits = y - centre
    chains = np.tile(limits, (3000, 1))
    for row in np.tile(np.flatnonzero(sides), 40):
        deviation = precision[row, row] ** -0.5
        centres = chains[:, row] - chains @ precision[row] * deviation**2
        beyond = truncnorm.rvs(
            sides[row] * (limits[row] - centres) / deviation, np.inf, random_state=rng
        )
        chains[:, row] = centres + sides[row] * deviation * beyond
    means = chains @ precision @ gram
    expected = np.sqrt(np.diag(gram - gram @ precision @ gram) + noise + means.var(axis=0))
    assert_allclose((mean - centre - means.mean(axis=0)) / expected, 0, atol=0.04)
    assert_allclose(std, expected, 0.04)


def test_the_sites_give_the_gradient_of_the_censored_likelihood():
    sides = np.where(np.arange(30) == 7, -1.0, 0.0)[:, None]
    marginal = measured_marginal(sides)
    exact = marginal.observer._exact
    row = np.flatnonzero(exact.measures[0].sides)[0]
    rest = np.arange(30) != row

    def cost(x):
        """With one censored label, the likelihood is a density times a probability."""
        y, noise, jacobian, _ = exact.observe(x[marginal.slices[-1]], 0)
        covariance = np.diag(noise)
        for term, at in zip(marginal.terms, marginal.slices, strict=False):
            term.add_to(covariance, x[at], 0)
        gains = np.linalg.solve(covariance[rest][:, rest], covariance[rest, row])
        given = multivariate_normal(
            gains @ y[rest, 0], covariance[row, row] - gains @ covariance[rest, row]
        )
        density = multivariate_normal(cov=covariance[rest][:, rest]).logpdf(y[rest, 0])
        return jacobian - density - given.logcdf(y[row, 0])

    x = np.random.default_rng(1).normal(size=marginal.size) - 0.7
    marginal.observer.begin()
    gradient = [marginal(x, 0)[1] for _ in range(30)][-1]
    assert_allclose(gradient, approx_fprime(x, cost, 1e-6), 1e-3, 1e-4)


def soil(rows=80):
    rng = np.random.default_rng(1)
    X = rng.uniform([4, 5], [8, 50], (rows + 300, 2))
    return X, np.exp(0.5 * (X[:, 0] - 6) + rng.normal(0, 0.3, len(X)))


def test_labels_below_a_limit_are_predicted_below_it():
    X, truth = soil()
    cells = pd.Series([f"{value:.3f}" if value > 0.8 else "<0.8" for value in truth[:80]])
    model = lmv.MultiviewRegressor().fit(X[:80], cells)
    low = truth < 0.8
    assert np.mean(model.predict(X)[low] < 0.8) > 0.7
    assert coverage(model, X[low], truth[low]) > 0.8
    assert model.predict_interval(X)[0].min() >= 0
    assert model.score(X[:80], cells) > model.score(X[:80], truth[:80].clip(0.8))
    y = truth[:80].round(3).clip(0.8)
    assert_array_equal(model.predict(X), model.fit(X[:80], y, censored=-1 * low[:80]).predict(X))


def test_intervals_reach_far_below_a_limit_that_most_labels_lie_under():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.uniform(size=(240, 2))
        y = 5 + 3 * X[:, 0] + rng.normal(0, 0.5, 240)
        limit = np.quantile(y[:40], 0.8)
        model = lmv.MultiviewRegressor().fit(
            X[:40], y[:40].clip(limit), censored=-1 * (y[:40] < limit)
        )
        covered.append(coverage(model, X[40:], y[40:]))
    assert np.mean(covered) > 0.75


@pytest.mark.parametrize("gamma_a", [1e-3, 10.0])
def test_a_given_gamma_leaves_the_intervals_the_size_that_the_labels_show(gamma_a):
    X, y, who = patients(20)
    model = lmv.MultiviewRegressor(kernel=Matern(30.0), gamma_a=gamma_a, gamma_w=0)
    lower, upper = model.fit(X, y, groups=who).predict_interval(X)
    assert np.mean(upper - lower) < 6 * y.std()
    assert coverage(model, *patients(50, seed=1)[:2]) > 0.85


def test_a_score_uses_the_groups_and_a_name_of_another_kind_is_pointed_out():
    X, y, who = patients(10)
    days = pd.Series(pd.to_datetime(who, unit="D"))
    model = lmv.MultiviewRegressor().fit(X[:, :1], y, groups=days)
    assert model.score(X[:, :1], y, groups=days.to_numpy()) > 0.85 > 0.5 > model.score(X[:, :1], y)
    with pytest.warns(UserWarning, match="all count as new"):
        model.predict(X[:, :1], groups=days.astype(str))


def test_a_censored_target_is_related_to_another():
    X, truth = soil()
    other = np.log(truth) + 0.02 * np.random.default_rng(0).normal(size=len(X))
    y = pd.DataFrame({"cd": truth.clip(0.8), "zn": other})[:120]
    y.loc[50:, "cd"] = np.nan
    sides = pd.DataFrame({"zn": 0, "cd": -1 * (truth[:120] < 0.8)})
    model = lmv.MultiviewRegressor().fit(X[:120], y, censored=sides)
    alone = lmv.MultiviewRegressor().fit(X[:120], y.cd, censored=sides.cd).transduction_[50:]
    assert rmse(model.transduction_[50:, 0], truth[50:120]) < 0.7 * rmse(alone, truth[50:120])


def yields():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(360, 2))
    return X, (160 * X[:, 0] - 30 + 20 * X[:, 1] ** 2 + rng.normal(0, 6, 360)).clip(0, 100)


@pytest.mark.parametrize(
    "model",
    [
        lmv.MultiviewRegressor(),
        lmv.LocalisedRegressor(),
        lmv.GroupLassoRegressor("gaussian"),
        lmv.FunctionalRegressor(),
    ],
)
def test_labels_that_are_never_negative_give_no_negative_prediction(model):
    X, y = yields()
    y = np.column_stack([y, y]) if isinstance(model, lmv.FunctionalRegressor) else y
    model.fit(X[:40], y[:40])
    assert (
        min(model.predict(X).min(), model.transduction_.min(), model.predict_interval(X)[0].min())
        == 0
    )
    assert model.set_params(bounds=None).fit(X[:40], y[:40]).predict_interval(X)[0].min() < 0


def test_labels_on_a_bound_are_censored_there():
    X, y = yields()
    model = lmv.MultiviewRegressor(bounds=(0, 100)).fit(X[:60], y[:60])
    lower, upper = model.predict_interval(X)
    assert (lower.min(), upper.max()) == (0, 100)
    assert coverage(model, X, y) > 0.88
    assert model.predict(X, return_std=True)[1][upper == 0].max() < 2
    assert rmse(model.predict(X), y) < rmse(
        lmv.MultiviewRegressor().fit(X[:60], y[:60]).predict(X), y
    )
    both = model.set_params(bounds=([0, None], [None, 0])).fit(X[:30], np.c_[y, -y][:30]).predict(X)
    assert both[:, 1].max() <= 0 <= both[:, 0].min()


REFUSALS = {
    "bounds: row 0 has 71": (lmv.MultiviewRegressor(bounds=(0, 50)), {}),
    "bounds: .* lower and a higher": (lmv.MultiviewRegressor(bounds=(1, 0)), {}),
    "labels on a bound, need a likelihood": (
        lmv.MultiviewRegressor(loss="huber", bounds=(0, 100)),
        {},
    ),
    "Groups need .* squared loss": (
        lmv.MultiviewRegressor(likelihood=None),
        {"groups": np.arange(20) // 4},
    ),
    "Groups need .* group lasso": (lmv.GroupLassoRegressor(), {"groups": np.arange(20) // 4}),
    "Groups need .* no curves": (lmv.FunctionalRegressor(), {"groups": np.arange(20) // 4}),
    "all labels are in one group": (lmv.MultiviewRegressor(), {"groups": ["a"] * 20}),
    "each of the 20 rows": (lmv.MultiviewRegressor(), {"groups": [1, 2]}),
    "do not tell the side": (lmv.MultiviewRegressor(), {"censored": np.arange(20) < 3}),
    "censored: row 2 has 2": (lmv.MultiviewRegressor(), {"censored": np.arange(20)}),
    "all on one side": (lmv.MultiviewRegressor(), {"censored": -1}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_honoured_is_refused(message):
    X, y = yields()
    model, given = REFUSALS[message]
    with pytest.raises(lmv.InputError, match=message):
        model.fit(X[:20], y[:20], **given)


def test_groups_at_prediction_need_a_fit_with_groups():
    X, y = yields()
    with pytest.raises(lmv.InputError, match="fitted without any"):
        lmv.MultiviewRegressor().fit(X[:10], y[:10]).predict(X[:2], groups=[1, 2])
