from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag, orthogonal_procrustes, sqrtm

from lmv import InputError
from lmv.kernels import (
    Cells,
    Exponential,
    Gaussian,
    MatrixFunction,
    PerOutput,
    Separable,
    feature_map,
)
from lmv.kernels.expansion import KernelExpansion
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.operators import as_operator

B = np.array([[2.0, -0.6], [-0.6, 1.0]])
SMOOTH, ROUGH = Gaussian(0.7), Exponential(0.4)


def smooth(u, v):
    return np.exp(-((u - v) ** 2).sum() / 0.49)


def rough(u, v):
    return np.exp(-np.linalg.norm(u - v) / 0.4)


def each(u, v):
    return np.diag([smooth(u, v), rough(u, v)])


def curl_free(u, v):
    """Its blocks differ from pair to pair by more than a factor."""
    return (np.eye(2) - 2 * np.outer(u - v, u - v)) * np.exp(-((u - v) ** 2).sum())


def lopsided(u, v):
    """K(u, v) is the transpose of K(v, u), but not of itself."""
    return np.outer([1, u[0]], [1, v[0]]) * smooth(u, v)


def gram(function, x, y):
    return np.block([[function(u, v) for v in y] for u in x])


TWINS = {
    "separable": (Separable(SMOOTH, B), lambda u, v: smooth(u, v) * B),
    "per output": (PerOutput([SMOOTH, ROUGH]), each),
    "mixed": (PerOutput([SMOOTH, ROUGH], B), lambda u, v: sqrtm(B) @ each(u, v) @ sqrtm(B)),
    "mixed alike": (PerOutput([ROUGH, ROUGH], B), lambda u, v: rough(u, v) * B),
    "function": (MatrixFunction(lopsided), lopsided),
    "batched": (
        MatrixFunction(lambda x, y: SMOOTH(x, y)[..., None, None] * B, batched=True),
        lambda u, v: smooth(u, v) * B,
    ),
    "sum": (
        ROUGH + Separable(SMOOTH, [[0, 0], [0, 3]]) + curl_free,
        lambda u, v: rough(u, v) * np.eye(2) + smooth(u, v) * np.diag([0, 3]) + curl_free(u, v),
    ),
    "plain data": (
        as_operator(
            [
                {"type": "separable", "kernel": SMOOTH.spec(), "coupling": B.tolist()},
                {"type": "per_output", "kernels": [SMOOTH.spec(), ROUGH.spec()]},
            ]
        ),
        lambda u, v: smooth(u, v) * B + each(u, v),
    ),
}
twins = pytest.mark.parametrize(("kernel", "twin"), TWINS.values(), ids=TWINS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@twins
def test_blocks_follow_the_formula_on_any_cells(kernel, twin, rng):
    x, y = rng.uniform(size=(7, 2)), rng.uniform(size=(5, 2))
    assert_allclose(kernel(x, y), gram(twin, x, y), atol=1e-13)
    left, right = rng.uniform(size=(7, 2)) < 0.6, rng.uniform(size=(5, 2)) < 0.6
    expected = gram(twin, x, y)[np.ix_(left.ravel(), right.ravel())]
    assert_allclose(kernel(Cells.of(x, left), Cells.of(y, right)), expected, atol=1e-13)


@twins
def test_a_function_has_the_reproducing_property(kernel, twin, rng, monkeypatch):
    monkeypatch.setattr(
        "lmv.kernels.localised.blocks", lambda rows, *_: [slice(i, i + 1) for i in range(rows)]
    )
    x, new, has = rng.uniform(size=(6, 2)), rng.uniform(size=(4, 2)), rng.uniform(size=(6, 2)) < 0.7
    coef, h = rng.normal(size=has.sum()), rng.normal(size=2)
    f = KernelExpansion(kernel.localised(2), Cells.of(x, has), coef)
    assert_allclose(f(new), gram(twin, new, x)[:, has.ravel()] @ coef, atol=1e-13)
    section = f.section(new[:1], h)
    assert f.inner(section) == pytest.approx(f(new[:1]) @ h)
    assert section.norm() ** 2 == pytest.approx(h @ twin(new[0], new[0]) @ h)
    assert f.norm() == pytest.approx(np.linalg.norm(coef @ feature_map(kernel, f.centres)))


@twins
def test_the_feature_map_is_a_minimal_linearisation(kernel, twin, rng):
    x = rng.uniform(size=(4, 2))[[0, 1, 2, 3, 0]]
    features = feature_map(kernel, x)
    assert_allclose(features @ features.T, gram(twin, x, x), atol=1e-12)
    assert features.shape == (10, np.linalg.matrix_rank(gram(twin, x, x)))


def test_a_minimal_feature_map_is_unique_up_to_a_rotation(rng):
    x = rng.normal(size=(20, 3))
    features = feature_map(MatrixFunction(np.dot), x)
    assert_allclose(features @ orthogonal_procrustes(features, x)[0], x, atol=1e-12)
    assert_allclose(feature_map(ROUGH, x) @ feature_map(ROUGH, x).T, ROUGH(x), atol=1e-12)


def test_the_toy_kernel_is_a_kernel_for_each_output_on_cells(cases):
    case = cases("paper_example")
    cells = Cells.of(case["points"], [[True, dim == 2] for dim in case["problem"]["dims"]])
    kernel = PerOutput([Gaussian(0.1), Exponential(1 / 10)])
    assert_allclose(kernel(cells), case["problem"]["gram"], rtol=1e-12)


def test_terms_on_different_outputs_have_zero_blocks_between_them(rng):
    x = rng.uniform(size=(1, 2))
    (first,), (second,) = (
        k.terms(2, None) for k in [Separable(SMOOTH, B), MatrixFunction(lopsided)]
    )
    kernel = LocalisedKernel((first, replace(second, outputs=np.array([2, 3]))), 4)
    assert_allclose(kernel(x), block_diag(B, lopsided(x[0], x[0])))
    assert_array_equal(kernel.links(), block_diag(np.ones((2, 2)), np.ones((2, 2))))


def test_mixing_links_only_what_the_coupling_links():
    coupling = np.array([[1, 0, 0.5], [0, 1, 0], [0.5, 0, 1]])
    kernel = PerOutput([SMOOTH, ROUGH, Gaussian(3)], coupling).localised(3)
    assert_array_equal(kernel.links(), coupling != 0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: Separable(SMOOTH, [[1, 2], [2, 1]]), "not positive semidefinite"),
        (lambda x: Separable(SMOOTH, [[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda x: Separable(SMOOTH, [[1, 0], [0]]), "square matrix"),
        (lambda x: Separable(SMOOTH, "covariance"), "square matrix"),
        (lambda x: Separable(SMOOTH, [[0]]), "is zero"),
        (lambda x: Separable(SMOOTH)(x), "number of outputs"),
        (lambda x: Separable(SMOOTH, "correlation").localised(2), "needs labels"),
        (lambda x: (Separable(SMOOTH, B) + PerOutput([ROUGH]))(x), "do not fit 2 outputs"),
        (lambda x: as_operator(PerOutput([ROUGH]), "correlation"), "scalar kernels"),
        (lambda x: MatrixFunction(lambda u, v: u)(x), "2×2 matrix"),
        (lambda x: MatrixFunction(lambda u, v: np.nan)(x), "finite"),
        (lambda x: feature_map(MatrixFunction(lambda u, v: 1 - smooth(u, v)), x), "semidefinite"),
        (lambda x: Cells.of(x, [[True]]), "a row for each point"),
    ],
)
def test_bad_input_names_its_cause(call, words, rng):
    with pytest.raises(InputError, match=words):
        call(rng.uniform(size=(4, 2)))
