import numpy as np
import pytest

from lmv import InputError
from lmv.kernels import Brownian, Exponential, Gaussian, Wendland
from lmv.kernels.products import gram_on, on_line, product

KERNELS = [
    *(Exponential(scale) for scale in (1e-9, 1e-3, 0.3, 1e12)),
    *(Brownian(t) for t in (-1, 0, 1)),
    Wendland(),
    3 * Brownian(0.5, domain=(-1, 4)) + 0.2 * Wendland(domain=(0, 2)) + 2 * Exponential(0.1),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("size", [1, 2, 200])
def test_products_equal_the_dense_ones(kernel, size):
    rng = np.random.default_rng(size)
    points = np.sort(rng.random((size, 1)).round(2), axis=0)  # with repeats
    others, coef = rng.random((40, 1)), rng.normal(size=(size, 3))
    gram = gram_on(kernel, points)
    assert not gram.floats
    np.testing.assert_allclose(gram @ coef, kernel(points) @ coef, atol=1e-12)
    np.testing.assert_allclose(gram @ coef[:, 0], kernel(points) @ coef[:, 0], atol=1e-12)
    centres = rng.permutation(points)
    np.testing.assert_allclose(
        product(kernel, others, centres, coef), kernel(others, centres) @ coef, atol=1e-12
    )


def test_no_centres_give_zero():
    values = product(Wendland(), np.array([[0.3], [0.1]]), np.empty((0, 1)), np.empty((0, 2)))
    np.testing.assert_array_equal(values, np.zeros((2, 2)))


def test_other_kernels_and_points_are_refused():
    points = np.array([[0.2], [0.1]])
    assert on_line(Wendland() + Exponential(1), points)
    assert not on_line(Wendland() + Gaussian(1), points)
    assert not on_line(Exponential(1), points.T)
    with pytest.raises(InputError, match="sorted"):
        gram_on(Wendland(), points)
    with pytest.raises(InputError, match="median"):
        gram_on(Exponential(), points[::-1])
