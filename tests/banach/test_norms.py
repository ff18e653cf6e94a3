import numpy as np
import pytest

from lmv.linalg.norms import conjugate_exponent, project, row_norms

EXPONENTS = [1, 1 + 1e-9, 1.01, 1.5, 2, 3, 100, 1e9, np.inf]


def test_row_norms_do_not_overflow():
    rows = np.array([[3e200, -4e200], [0, 0]])
    np.testing.assert_allclose(row_norms(rows, 1e6), [4e200, 0])
    np.testing.assert_allclose(row_norms(rows, 3), [91 ** (1 / 3) * 1e200, 0])


@pytest.mark.parametrize("p", EXPONENTS)
def test_projection_meets_its_optimality_conditions(p):
    rng, q = np.random.default_rng(0), conjugate_exponent(p)
    rows = rng.normal(size=(60, 5))
    rows[::3, 0] = 0
    rows *= ((1 + 10 ** rng.uniform(-6, 6, 60)) / row_norms(rows, q))[:, None]
    inside, excess, _, _, _ = project(rows, p)
    np.testing.assert_allclose(inside + excess, rows, rtol=1e-12)
    np.testing.assert_allclose(row_norms(inside, q), 1, rtol=1e-9)
    np.testing.assert_allclose((inside * excess).sum(axis=1), row_norms(excess, p), rtol=1e-9)
    assert not project(0.9 * inside, p).excess.any()


@pytest.mark.parametrize("p", EXPONENTS)
def test_projection_has_the_derivative_of_finite_differences(p):
    rows, move = np.random.default_rng(1).normal(size=(2, 30, 4))
    _, _, diagonal, normal, _ = project(rows, p)
    slope = (project(rows + 1e-6 * move, p).inside - project(rows - 1e-6 * move, p).inside) / 2e-6
    expected = diagonal * move - normal * (normal * move).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(slope, expected, atol=1e-6)
