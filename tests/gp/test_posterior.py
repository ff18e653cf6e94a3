"""The mixture of the draws' solves, against dense twins and plain sampling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import lmv
from lmv.gp.draws import KernelDraws
from lmv.gp.sites import fitted_sites
from lmv.gp.warp import Warp
from lmv.inputs.transform import InputTransform
from lmv.kernels import Gaussian


def skewed(rows=60):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(rows, 3))
    return X, np.exp(2 * np.sin(4 * X[:, 0]) + (0.1 + 0.4 * X[:, 1]) * rng.normal(size=rows))


@pytest.fixture(scope="module")
def model():
    X, y = skewed()
    return lmv.MultiviewRegressor().fit(X[:50], y[:50])


def dense_draws(mixture, new):
    """Each draw's Gram matrix of the labelled and the new rows, its noise, and its labels."""
    points = np.vstack([mixture.table[mixture.rows], new])
    (term,), (normal,) = mixture.kernel.terms, mixture.likelihoods
    grams = KernelDraws(term.kernel, points, mixture.n_draws).grams()
    noises = mixture.noise * normal.relative_noise(points, mixture.cloud)
    y = mixture.y[:, 0]
    return zip(grams, noises, normal.warp(y)(y), strict=True)


def test_the_learnt_kernel_is_the_mean_of_its_draws(model):
    X, _ = skewed()
    mixture = model._fitted.mixture
    grams = [gram for gram, *_ in dense_draws(mixture, X[50:])]
    assert len(grams) == 16
    assert_allclose(np.mean(grams, axis=0)[50:, 50:], model.kernels_[0](X[50:]), rtol=1e-6)


def test_the_objective_is_that_of_the_solves_that_predict(model):
    mixture = model._fitted.mixture
    objectives = []
    for gram, noise, y in dense_draws(mixture, np.empty((0, 3))):
        coef = np.linalg.solve(gram + np.diag(noise), y)
        loss = np.mean(mixture.noise / noise * (y - gram @ coef) ** 2)
        objectives.append(loss + model.gamma_a_ * coef @ gram @ coef)
    assert model.solution_.objective == pytest.approx(np.mean(objectives))
    assert model.solution_.certified


def test_intervals_are_the_quantiles_of_labels_drawn_from_the_mixture(model):
    new = skewed()[0][50:]
    mixture = model._fitted.mixture
    rng = np.random.default_rng(0)
    scores = []
    for gram, noise, y in dense_draws(mixture, new):
        whole = gram + np.diag(noise)
        gain = np.linalg.solve(whole[:50, :50], whole[:50, 50:])
        variances = (whole[50:, 50:] - whole[50:, :50] @ gain).diagonal()
        scores.append(y @ gain + np.sqrt(variances) * rng.normal(size=(20_000, 10)))
    warp = mixture.likelihoods[0].warp(mixture.y[:, 0])
    labels = warp.inverse(np.reshape(scores, (16, -1))).reshape(-1, 10)
    assert warp.power.mean() < 0.5
    (predictive,) = mixture.predictive(new)
    for share in (0.05, 0.5, 0.95):
        assert_allclose(np.mean(labels < predictive.quantile(share), axis=0), share, atol=0.004)
    assert_allclose(model.predict(new), labels.mean(axis=0), rtol=0.1)


@pytest.mark.parametrize("power", [0.02, 0.5, 1, 2])
def test_a_warp_rises_and_has_an_inverse_everywhere(power):
    warp = Warp(power, 0.3, 0.2, 0.1, 5.0)
    y = np.linspace(-20, 20, 80)
    assert np.all(np.diff(warp(y)) > 0)
    assert_allclose(warp.inverse(warp(y)), y, atol=1e-9)


def test_the_sites_give_the_mean_of_the_probit_posterior():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8, 1))
    signs = np.sign(x + 0.5 * rng.normal(size=x.shape))
    gram = 4 * Gaussian(1.5)(x)
    *_, sites = fitted_sites([gram] * 3, signs, x, InputTransform.of(x), 1.0)
    prior = rng.multivariate_normal(np.zeros(8), gram, 400_000)
    expected = np.average(prior, 0, ndtr(prior * signs.T).prod(axis=1))
    mean = gram @ np.linalg.solve(gram + np.diag(sites.noise), sites.y[:, 0])
    assert_allclose(mean, expected, atol=0.05)


def test_the_sites_of_many_classes_stay_bounded():
    rng = np.random.default_rng(0)
    y = np.arange(192) % 32
    X = 3 * rng.normal(size=(32, 6))[y] + rng.normal(size=(192, 6))
    assert lmv.MultiviewClassifier().fit(X[:96], y[:96]).score(X[96:], y[96:]) > 0.85


def test_a_seed_gives_one_model_in_any_order_and_another_seed_a_close_one():
    X, y = skewed(260)
    fits = [
        lmv.MultiviewRegressor(random_state=seed).fit(X[:60][rows], y[:60][rows]).predict(X[60:])
        for seed, rows in ((0, slice(None)), (0, slice(None, None, -1)), (1, slice(None)))
    ]
    assert_allclose(fits[0], fits[1], rtol=1e-9)
    assert 0 < np.std(fits[0] - fits[2]) < 0.2 * np.std(fits[0] - y[60:])


@pytest.mark.parametrize(
    "other", [{"loss": "huber"}, {"gamma_w": 1, "graph": "plain"}, {"kernel": "auto"}]
)
def test_a_likelihood_goes_only_with_what_it_was_learnt_with(model, other):
    with pytest.raises(lmv.InputError, match="likelihood: it"):
        lmv.MultiviewRegressor(**model.chosen_ | other).fit(*skewed())


def test_decisions_are_as_sharp_as_the_dense_variance_allows():
    X, y = skewed()
    model = lmv.MultiviewClassifier().fit(X[:50], y[:50] > 2)
    mixture = model._fitted.mixture
    points = np.vstack([mixture.table[mixture.rows], X[50:]])
    grams = KernelDraws(mixture.kernel.terms[0].kernel, points, mixture.n_draws).grams()
    variances = []
    for gram, noise in zip(grams, mixture.site_noises, strict=True):
        gain = np.linalg.solve(gram[:50, :50] + np.diag(noise), gram[:50, 50:])
        variances.append((gram[50:, 50:] - gram[50:, :50] @ gain).diagonal() + mixture.noise)
    ratios = np.sqrt(np.mean(mixture.deviations**2) / np.mean(variances, axis=0))
    assert_allclose(model.decision_function(X[50:]), mixture(X[50:])[:, 0] * ratios)


@pytest.mark.parametrize("columns", [1, 4, 70])
def test_the_running_sums_of_a_prediction_are_the_draws_matrices(columns):
    rng = np.random.default_rng(columns)
    X = rng.integers(0, 6, (330, columns)) * rng.uniform(size=columns)
    X[:, 0] += rng.normal(size=330).round(1)
    X[-5:] *= 9
    mixture = lmv.MultiviewRegressor().fit(X[:30], np.sin(X[:30, 0]))._fitted.mixture
    draws = KernelDraws(mixture.kernel.terms[0].kernel, X[:30], mixture.n_draws)
    coef = rng.normal(size=(mixture.n_draws, 30, 3))
    assert_allclose(draws.expansion(coef)(X), np.array(list(draws.matrices(X))) @ coef, atol=1e-10)
