"""The marginal likelihood and the sampler, against SciPy, scikit-learn and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import lmv
from lmv.gp import sampler
from lmv.gp.columns import FOR_CLASSES, FOR_NUMBERS, ColumnsTerm
from lmv.gp.examples import Examples
from lmv.gp.likelihoods import NOISE, Classes, GaussianNoise
from lmv.gp.marginal import Marginal
from lmv.gp.pilot import PlainTerm
from lmv.gp.priors import LogNormal
from lmv.gp.terms import ConstantTerm, FixedTerm
from lmv.inputs.transform import InputTransform
from lmv.kernels import Gaussian, Matern
from lmv.linalg.grams import Dense
from lmv.linalg.low_rank import LowRank
from lmv.linalg.outputs import Coupled, Separate


def table(columns=4, outputs=1, rows=30):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X[:, :4] = np.column_stack([X[:, 0], np.exp(X[:, 1]), X[:, 2] > 1, np.arange(rows) % 7])
    return X, np.sin(X[:, [0]] + np.arange(outputs)) + 0.1 * rng.normal(size=(rows, outputs))


def examples(columns=4, outputs=1):
    X, y = table(columns, outputs)
    return Examples(X, y, InputTransform.of(X), (3, columns - 3))


def scaled(gram, y):
    """The process s K + 1 + σ² I, whose variables are those of s and σ²."""
    return Marginal(
        [FixedTerm([gram[None]], [LogNormal(0, 2)]), ConstantTerm()], GaussianNoise([y])
    )


def test_it_is_minus_the_log_density():
    X, y = table(outputs=2)
    covariance = LogNormal(0, 2)(0.5) * Gaussian(3)(X) + 1 + NOISE(0.2) * np.eye(30)
    expected = -multivariate_normal(cov=covariance).logpdf(y.T).sum() - 30 * np.log(2 * np.pi)
    cost = scaled(Gaussian(3)(X), y)(np.array([0.5, 0.2]), 0)[0]
    assert cost == pytest.approx(expected, abs=1e-4)


def with_gaps(y):
    y[::2, 0] = y[::5, -1] = np.nan
    return y


X, Y = table(outputs=3)
FITS = {
    "warped": lambda: lmv.MultiviewRegressor().fit(X, np.exp(Y[:, 0])),
    "nearly linear": lambda: lmv.MultiviewRegressor().fit(X, X @ [1, -2, 3, 0] + 0.01 * Y[:, 0]),
    "pooled": lambda: lmv.MultiviewRegressor([range(50), range(50, 90)]).fit(*table(90)),
    "classes": lambda: lmv.MultiviewClassifier().fit(X, Y.argmax(axis=1)),
    "scales": lambda: lmv.MultiviewRegressor(kernel=Gaussian() + Matern()).fit(X, Y),
    "views": lambda: lmv.MultiviewRegressor([[0], [1, 2]], kernel="matern").fit(X, Y),
    "related": lambda: lmv.MultiviewRegressor().fit(X, with_gaps(Y.copy())),
    "complex": lambda: lmv.MultiviewRegressor().fit(X, with_gaps(Y[:, :2] + 1j * Y[:, 1:])),
    "curves": lambda: lmv.FunctionalRegressor([0, 1, 40]).fit(X, Y),
    "outliers": lambda: lmv.MultiviewRegressor(loss="huber").fit(X, Y[:, 0]),
}


@pytest.mark.parametrize("name", FITS)
def test_each_gradient_is_the_slope_of_its_cost(name, monkeypatch):
    built = []
    build = Marginal.__init__
    monkeypatch.setattr(Marginal, "__init__", lambda m, *parts: built.append(m) or build(m, *parts))
    FITS[name]()
    assert built
    rng = np.random.default_rng(1)
    for marginal in built[:]:
        if isinstance(marginal.observer, Classes):  # its sites move with each evaluation
            marginal = Marginal(marginal.terms, GaussianNoise([np.sign(Y)]))
        x, step = 0.4 * rng.normal(size=(2, marginal.size))
        x[0] = -abs(x[0])  # the gate acts below 0
        slope = (marginal(x + 1e-5 * step, 0)[0] - marginal(x - 1e-5 * step, 0)[0]) / 2e-5
        assert marginal(x, 0)[1] @ step == pytest.approx(slope, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("columns", [4, 90])
@pytest.mark.parametrize("priors", [FOR_NUMBERS, FOR_CLASSES, None])
def test_the_kernel_that_is_given_back_has_the_matrix_that_was_learnt(priors, columns):
    labelled = examples(columns)
    term = ColumnsTerm(labelled, priors) if priors else PlainTerm(labelled)
    x = 0.5 * np.random.default_rng(0).normal(size=term.size)
    learnt = np.zeros((30, 30))
    term.add_to(learnt, x, 0)
    if priors:
        given = term.kernel(x[None])(labelled.points[labelled.batches[0].rows])
    else:
        given = term.kernel(x).on(labelled.cloud)(labelled.points) - 1
    assert_allclose(np.tril(given), np.tril(learnt), atol=2e-3 * learnt.max())


def test_the_draws_follow_the_posterior():
    X, y = table()
    marginal = scaled(Gaussian(3)(X), y)
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 81)] * 2), axis=2).reshape(-1, 2)
    weights = np.exp([-marginal(x, 0)[0] - x @ x / 2 for x in grid])
    mean = np.average(grid, 0, weights)
    deviation = np.sqrt(np.average((grid - mean) ** 2, 0, weights))
    chains = [sampler.draw(marginal, sampler.Schedule(seed=seed)) for seed in range(30)]
    draws = np.vstack(list(map(np.hstack, chains)))
    assert_allclose((draws.mean(axis=0) - mean) / deviation, 0, atol=0.25)
    assert_allclose(draws.std(axis=0), deviation, rtol=0.25)


def test_with_many_labels_a_named_scale_is_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(240, 2))
    y = rng.multivariate_normal(np.zeros(240), 3 * Matern(0.15)(X) + 0.05 * np.eye(240))
    peer = sk.ConstantKernel() * sk.Matern(0.2) + sk.WhiteKernel(0.1)
    peer = GaussianProcessRegressor(peer, normalize_y=True).fit(X, y)
    model = lmv.MultiviewRegressor(kernel="matern").fit(X, y)
    assert model.kernels_[0].scale == pytest.approx(peer.kernel_.k1.k2.length_scale, rel=0.1)
    assert_allclose(model.transduction_, peer.predict(X), atol=0.06)


@pytest.mark.parametrize("form", ["dense", "spectral", "low rank", "apart", "coupled", "gaps"])
def test_each_inverse_knows_its_determinant(form):
    rng = np.random.default_rng(0)
    factor, known = rng.normal(size=(9, 4)), rng.random((9, 2)) < 0.7
    known[:, 0] = True
    dense, spectrum = Dense(factor @ factor.T), np.linalg.eigh([[2, 1], [1, 3]])
    gram = {
        "low rank": LowRank(9, lambda rows: factor[rows], np.eye(4)),
        "apart": Separate.of(dense, known),
        "coupled": Coupled([dense] * 2, *spectrum, known | True),
        "gaps": Coupled([dense] * 2, *spectrum, known),
    }.get(form, dense)
    for shift in [1, 2, 3] * (form == "spectral") + [0.3]:
        expected = np.linalg.slogdet(gram.entries() + shift * np.eye(gram.size))[1]
        assert gram.inverse(shift).log_determinant() == pytest.approx(expected)
