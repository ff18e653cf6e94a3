import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from lmv import InputError
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, Wendland, as_kernel
from lmv.kernels.base import KERNELS

KINDS = [
    Gaussian(0.3),
    Exponential(2),
    Brownian(-1),
    Brownian(1),
    Brownian(0.5, domain=(-1, 2)),
    Wendland(),
    Brownian(0) + 2 * Wendland(),
    Gaussian(1) * Exponential(0.5),
    3 * (Gaussian(1) * (Wendland() + Brownian(1)) + Exponential(1)),
]


def points(rows, columns, seed=0):
    return np.random.default_rng(seed).uniform(size=(rows, columns))


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_radial_kernels_are_scikit_learns(columns):
    x, y = points(9, columns), points(6, columns, 1)
    assert_allclose(Gaussian(1.7)(x, y), rbf_kernel(x, y, gamma=1 / 1.7**2), rtol=1e-12)
    assert_allclose(Exponential(1.7)(x, y), Matern(1.7, nu=0.5)(x, y), rtol=1e-12)


def test_sums_products_and_multiples_are_scikit_learns():
    x = points(8, 2)
    ours = 2 * Gaussian(0.5) + Gaussian(2) * Exponential(0.7) * np.float64(0.5)
    theirs = 2 * RBF(0.5 / 2**0.5) + RBF(2 / 2**0.5) * Matern(0.7, nu=0.5) * 0.5
    assert_allclose(ours(x), theirs(x), rtol=1e-12)
    assert np.float64(2) * Gaussian(1) == Gaussian(1) * 2


def test_close_wide_rows_far_from_the_origin_keep_their_distance():
    x = 1e6 + points(5, 40)
    x = np.vstack([x, x + 1e-7])
    assert_allclose(Exponential(1e-6)(x), np.exp(-cdist(x, x) / 1e-6), atol=1e-12)
    assert_array_equal(np.diag(Exponential(1)(x)), 1)


@pytest.mark.parametrize("t", [-1, 0, 0.3, 1])
def test_interval_kernels_follow_their_formulas(t):
    x, y = [0, 0.2, 0.7, 1], [0.1, 0.7]
    assert_allclose(Brownian(t)(x, y), [[min(u, v) - t * u * v for v in y] for u in x], atol=1e-15)
    assert_allclose(Wendland()(x, y), [[max(0, 1 - abs(u - v)) for v in y] for u in x])


def test_a_domain_is_mapped_onto_the_unit_interval():
    days = np.array([10.0, 100, 375])
    assert_allclose(Brownian(0.5, domain=(10, 375))(days), Brownian(0.5)((days - 10) / 365))
    assert (Wendland(domain=(0, 3)) + 2 * Brownian(domain=(1, 5)) * Gaussian(1)).interval == (1, 3)
    assert Gaussian(1).interval is None


@pytest.mark.parametrize("kernel", KINDS, ids=repr)
def test_gram_matrices_are_positive_semidefinite(kernel):
    gram = kernel(points(30, 1))
    assert_array_equal(gram, gram.T)
    assert np.linalg.eigvalsh(gram)[0] > -1e-12


@pytest.mark.parametrize("kernel", KINDS, ids=repr)
def test_specs_terms_and_pickles_give_the_same_kernel(kernel):
    x = points(7, 1)
    assert_allclose(as_kernel(json.loads(json.dumps(kernel.spec())))(x), kernel(x), rtol=1e-14)
    assert_allclose(sum(weight * term(x) for weight, term in kernel.terms()), kernel(x))
    assert {pickle.loads(pickle.dumps(kernel))} == {kernel}


def test_a_study_file_writes_a_sum_as_a_list():
    spec = [{"type": "brownian", "t": 0}, {"type": "wendland", "weight": 2}]
    assert as_kernel(spec) == Brownian(0) + 2 * Wendland()
    assert as_kernel("exponential") == Exponential("auto")
    assert Brownian(1) != Wendland()
    assert Gaussian(1) != Exponential(1)


def test_the_median_scale_skips_repeated_rows_and_reaches_every_term():
    x = points(11, 2)
    median = np.median(pdist(x))
    assert Gaussian().resolved(x).scale == pytest.approx(median)
    assert Gaussian().resolved(np.vstack([x, x, x])).scale == pytest.approx(median)
    assert Gaussian().resolved(np.ones((4, 2))).scale == 1
    mixed = (2 * Gaussian() + Exponential() * Gaussian(3)).resolved(x)
    assert_allclose(mixed(x), (2 * Gaussian(median) + Exponential(median) * Gaussian(3))(x))


def test_a_kernel_of_ones_own_needs_one_method(monkeypatch):
    monkeypatch.setattr(KERNELS, "shared", dict(KERNELS.shared))

    @dataclass(frozen=True)
    class Affine(Kernel):
        offset: float = 0.0
        name = "affine"

        def matrix(self, x, y):
            return x @ y.T + self.offset

    x = points(5, 3)
    kernel = as_kernel([{"type": "affine", "offset": 2}, {"type": "gaussian", "scale": 1}])
    assert_allclose(kernel(x), linear_kernel(x) + 2 + rbf_kernel(x, gamma=1))
    assert Affine(2).spec() == {"type": "affine", "offset": 2}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Gaussian(0), "scale"),
        (lambda: Exponential(np.nan), "scale"),
        (lambda: Brownian(1.5), "at most 1"),
        (lambda: Wendland(domain=(1, 0)), "domain"),
        (lambda: -1 * Gaussian(1), "weight"),
        (lambda: Wendland() + Wendland(domain=(2, 3)), "do not overlap"),
        (lambda: Gaussian()([1, 2]), "Give it a scale"),
        (lambda: Wendland()([0.5, 2]), "outside the domain"),
        (lambda: Brownian()(points(3, 2)), "one input column"),
        (lambda: Gaussian(1)(points(3, 2), points(3, 3)), "coordinates"),
        (lambda: Gaussian(1)([0, np.inf]), "NaN or infinity"),
        (lambda: as_kernel("gausian"), "Did you mean 'gaussian'"),
        (lambda: as_kernel({"type": "gaussian", "scal": 1}), "Did you mean 'scale'"),
        (lambda: as_kernel({"scale": 1}), "`type`"),
        (lambda: as_kernel([]), "no kernel"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(InputError, match=words):
        call()
