"""The process and its picks against dense twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_swiss_roll
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import lmv
from lmv import kernels
from lmv.hilbert.model import Pattern
from lmv.hilbert.reductions.dense import matrices
from lmv.kernels import Exponential, Gaussian, Matern, PerOutput, Separable, diffusion
from lmv.uncertainty import process
from tests.steps import seen

B = np.array([[1.0, 0.7], [0.7, 2.0]])
FIXED = {"gamma_a": 0.01, "gamma_w": 0, "standardize_targets": False}
REGIONS = {
    "low": {"where": {0: {"to": 0}}, "targets": [0]},
    "high": {"where": {0: {"from": 0}}, "combine": {0: {0: 1, "extra": 0.5}}, "targets": [0, 1]},
}
MODELS = {
    "views": lmv.MultiviewRegressor(
        [[0, 1], [2]], [Gaussian(2), Exponential(1)], coupling=B, view_weights=[1, 3], **FIXED
    ),
    "sum": lmv.MultiviewRegressor(
        kernel=Separable(Gaussian(2), B) + PerOutput([Matern(1), Exponential(3)]), **FIXED
    ),
    "function": lmv.MultiviewRegressor(kernel=lambda u, v: B * np.exp(-(u - v) @ (u - v)), **FIXED),
    "regions": lmv.LocalisedRegressor(REGIONS, Gaussian(2), coupling=np.eye(3) + 0.4, **FIXED),
}


def table(name, rows=30):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(rows, 3))
    y = np.sin(X[:, :2]) + X[:, 2:] + 0.2 * rng.normal(size=(rows, 2))
    y[rng.random(y.shape) < 0.4] = np.nan
    X[:: 5 if name == "views" else rows + 1, 2] = np.nan if name == "views" else 0
    y[(X[:, 0] < 0) & (name == "regions"), 1] = np.nan
    return X, y


def dense_posterior(model, y):
    """From E K Eᵀ of the dense problem: the cells, the covariance, and the noise."""
    rows, outputs = np.nonzero(
        model._fitted.function.model.combinations.has[model._fitted.function.model.sample.regions]
    )
    own = matrices(model._fitted.function.model, Pattern(rows, outputs), ())
    prior, known = own.picks @ own.gram @ own.picks.T, ~np.isnan(y[rows, outputs])
    prior += prior.diagonal()[known].mean() * (outputs[:, None] == outputs)
    (group,) = model._assessment.process.groups
    labels = prior[known][:, known] + group.noise * np.eye(known.sum())
    covariance = prior - prior[:, known] @ np.linalg.solve(labels, prior[known])
    return (rows, outputs), group.sizes * covariance, group.sizes * group.noise


@pytest.mark.parametrize("name", MODELS)
def test_deviations_are_those_of_the_dense_problem(name):
    X, y = table(name)
    model = MODELS[name].fit(X, y)
    cells, covariance, noise = dense_posterior(model, y)
    deviations = model._assessment.process.deviations(seen(model, X))
    assert_allclose(deviations[cells] ** 2, covariance.diagonal() + noise, 1e-8)
    assert np.isfinite(deviations).sum() == len(covariance)


@pytest.mark.parametrize("name", MODELS)
def test_each_pick_cuts_the_variance_most(name):
    X, y = table(name)
    model = MODELS[name].fit(X, y)
    (rows, outputs), covariance, noise = dense_posterior(model, y)
    weights, free = np.nanvar(y, axis=0)[outputs] ** -1, np.isnan(y[rows, outputs])
    for row, wanted in zip(*model.suggest(X, 5, return_targets=True), strict=True):
        after = [covariance - np.outer(c, c) / (c[i] + noise) for i, c in enumerate(covariance)]
        best = np.where(free, [weights @ own.diagonal() for own in after], np.inf).argmin()
        assert (row, np.flatnonzero(wanted).tolist()) == (rows[best], [outputs[best]])
        covariance, free = after[best], free & (rows != row)


def test_the_deviation_is_scikit_learns_at_the_same_noise_and_size():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 50, 2))
    y = 100 + 7 * (np.sin(X[:, 0]) + 0.2 * rng.normal(size=50))
    model = lmv.MultiviewRegressor(kernel=Gaussian(2**0.5), gamma_w=0).fit(X, y)
    (group,) = model._assessment.process.groups
    kernel = group.sizes[0] * (RBF(1) + ConstantKernel(1) + WhiteKernel(group.noise))
    peer = GaussianProcessRegressor(kernel, alpha=0, optimizer=None, normalize_y=True)
    found = model._assessment.process.deviations(seen(model, new))[:, 0]
    assert_allclose(found, peer.fit(X, y).predict(new, True)[1], 1e-8)
    folds = np.arange(50) % 4
    hidden = model._assessment.process.hidden_deviations(np.arange(50), folds[:, None])[:, 0]
    for fold in range(4):
        own = peer.fit(X[folds != fold], y[folds != fold]).predict(X[folds == fold], True)[1]
        assert_allclose(hidden[folds == fold], own / y[folds != fold].std() * y.std(), 1e-8)


def test_outputs_that_share_their_factors_keep_their_sizes():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    model = lmv.MultiviewRegressor(kernel=Gaussian(1), coupling=None, **FIXED)
    std = model.fit(X, np.outer(y, [1, 30])).predict(X + 0.1, return_std=True)[1]
    assert len(model._assessment.process.groups) == 1
    assert_allclose(std[:, 1], 30 * std[:, 0], 1e-8)


@pytest.mark.parametrize("coupling", [None, B])
def test_with_many_labels_a_part_gives_the_shape(coupling, monkeypatch):
    monkeypatch.setattr(process, "MOST_LABELS", 400)
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 2))
    y = np.sin(4 * X) + 0.1 * rng.normal(size=X.shape)
    model = lmv.MultiviewRegressor(kernel=Matern(1), coupling=coupling, landmarks=100, gamma_w=0)
    lower, upper = model.fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    assert all(len(group.labelled.rows) == 300 for group in model._assessment.process.groups)
    assert 0.86 < np.mean((lower < y[1000:]) & (y[1000:] < upper)) < 0.94


@pytest.mark.parametrize("whole", [10, 1000])
def test_a_graphs_sketch_is_exact_at_the_centres_and_near_elsewhere(whole, monkeypatch):
    monkeypatch.setattr(diffusion, "_EXACT_NODES", whole)
    X = make_swiss_roll(500, random_state=0)[0]
    kernel = kernels.Diffusion((64, 4), (1, 0.5), (0.3, 0)).resolved(X[:400])
    exact, sketch = kernel(X), kernel.sketched(X[:30])
    assert_allclose(sketch.against(X[:30])(X), exact[:30], atol=1e-6 * exact.max())
    ratios = sketch.diagonal(X) / exact.diagonal()
    assert np.abs(ratios - 1).max() < (1e-6 if whole > 400 else 0.4)
    assert abs(ratios.mean() - 1) < 0.03


def test_a_diagonal_is_that_of_the_matrix():
    X = np.random.default_rng(0).uniform(size=(150, 3))
    learnt = lmv.MultiviewClassifier([[0], [1, 2]], gamma_w=0).fit(X, X[:, 0] > 0.5).kernels_[0]
    for kernel in (learnt, 2 * Matern(1) + kernels.Linear(2) * Gaussian(1) + kernels.Nugget()):
        assert_allclose(kernel.diagonal(X), kernel(X).diagonal(), 1e-7)
