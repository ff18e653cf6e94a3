"""The kernels of which a learnt one is made, each against a formula or a library."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.gaussian_process import kernels as sk

from lmv import InputError
from lmv.kernels import (
    Additive,
    Constant,
    Diffusion,
    Exponential,
    Gaussian,
    Joint,
    Linear,
    Mapped,
    Matern,
    Nugget,
    as_kernel,
    feature_map,
)

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(size=(80, 3)) * [1, 20, 0.1], RNG.uniform(size=(9, 3)) * [1, 20, 0.1]
SCALES = [0.5, 7, 0.2]
HEAT = Diffusion((40, 3), (2, 1), (0.5, 0))
KERNELS = [
    Constant(),
    Nugget(),
    Linear(SCALES),
    Matern(SCALES, 0.8),
    Mapped("standard", Matern(1, 2.5) + Linear(2)),
    Mapped("ranks", Additive((1, 0, 2))),
    Mapped("principal", Mapped("ranks", Additive((1, 2, 3))), (1, 2, 1)),
    Mapped("radius", Gaussian("median")),
    Joint(2 * HEAT + Linear(9)),
]


@pytest.mark.parametrize("scale", [3.0, SCALES])
@pytest.mark.parametrize("nu", [0.3, 0.5, 1, 1.5, 2.5, 7])
def test_matern_is_scikit_learns(nu, scale):
    assert_allclose(Matern(scale, nu)(X, NEW), sk.Matern(scale, nu=nu)(X, NEW), atol=1e-12)
    assert (Matern(scale, nu)(X).diagonal() == 1).all()


def test_a_scale_for_each_column_divides_that_column():
    for cls in (Gaussian, Exponential, Linear):
        assert_allclose(cls(SCALES)(X, NEW), cls(1)(X / SCALES, NEW / SCALES), atol=1e-12)
    assert_allclose(Linear(2)(X, NEW), X @ NEW.T / 4)
    with pytest.raises(InputError, match="2 for 3 columns"):
        Gaussian([1, 2])(X)


def test_the_additive_kernel_is_its_sum_of_cosines():
    u, orders = RNG.uniform(size=(7, 2)), np.arange(1, 13)
    waves = np.cos(np.pi * u[:, :, None] * orders) / np.sqrt(1.5 + orders)
    expected = 2 * np.einsum("j,ijm,kjm->ik", [1, 3], waves, waves) / np.sum(1 / (1.5 + orders))
    assert_allclose(Additive((1, 3))(u), expected, atol=1e-12)


def test_the_coordinates_are_scores_ranks_and_components():
    def on(onto):
        return Mapped(onto, Linear(1)).resolved(X).coordinates(X)

    z = (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(on("standard"), z, atol=1e-12)
    assert_allclose(on("ranks"), (rankdata(X, axis=0) - 0.5) / len(X))
    whitened = PCA(whiten=True).fit_transform(z * [1, 1.0005, 1.001]) * np.sqrt(80 / 79)
    assert_allclose(np.abs(on("principal")), np.abs(whitened), atol=1e-9)


@pytest.mark.parametrize("rows", [5, 80], ids=["by products", "by eigenvectors"])
def test_diffusion_is_the_matrix_exponential(rows):
    kernel = HEAT.resolved(X)
    network, expected = kernel.network(X), 0
    for walk, weights in zip(network.walks, (HEAT.wide, HEAT.tight), strict=True):
        steps = walk.steps.toarray()
        for time, weight in zip(HEAT.times, weights, strict=True):
            heat = expm(-time * (np.eye(80) - steps)) / walk._degrees
            expected += weight * heat
    places = network.shares(X).indices
    assert_allclose(kernel(X, X[:rows]), expected[places][:, places[:rows]], atol=1e-7)
    assert_allclose(kernel(X[:rows]), expected[places[:rows]][:, places[:rows]], atol=1e-7)


def test_the_graphs_join_each_row_to_its_nearest_by_range():
    kernel = HEAT.resolved(X)
    z = X[np.argsort(kernel.network(X).shares(X).indices)] / np.ptp(X, axis=0)
    ranks = np.linalg.norm(z[:, None] - z, axis=2).argsort(axis=1).argsort(axis=1)
    for walk, count in zip(kernel.network(X).walks, (8, 3), strict=True):
        near = (ranks > 0) & (ranks <= count)
        assert ((walk.steps.toarray() > 0) == (near | near.T)).all()


@pytest.mark.parametrize("given", KERNELS, ids=lambda kernel: repr(kernel)[:24])
def test_each_is_a_kernel_on_old_and_new_rows_and_can_be_stored(given):
    kernel, points = given.resolved(X), np.vstack([X[:20], NEW, 100 * NEW])
    feature_map(kernel, points)  # refuses one that is not positive semidefinite
    coef = RNG.normal(size=(12, 2))
    assert_allclose(
        kernel.expansion(X[:12], coef)(points), kernel(points, X[:12]) @ coef, atol=1e-9
    )
    for centres in X[:12], X:
        assert_allclose(kernel.against(centres)(points), kernel(centres, points), atol=1e-9)
    written = as_kernel(json.loads(json.dumps(kernel.spec())))
    recipe = as_kernel(json.loads(json.dumps(kernel.on(None).spec()))).resolved(X[::-1])
    for twin in written, recipe, pickle.loads(pickle.dumps(kernel)):
        assert_allclose(twin(points), kernel(points), atol=1e-9)


def test_a_kernel_without_its_rows_or_on_other_columns_says_so():
    with pytest.raises(InputError, match="no rows yet"):
        HEAT(X)
    with pytest.raises(InputError, match="made for 3 columns"):
        Mapped("ranks", Linear(1)).resolved(X)(X[:, :2])
    with pytest.raises(InputError, match="only a multiview or localised model"):
        as_kernel(["auto", "gaussian"]).resolved(X)
