"""What is O(m) on a line, against its dense twin."""

import tracemalloc

import numpy as np
import pytest

from lmv import GroupLassoRegressor
from lmv.banach.design import Design
from lmv.banach.problem import LassoProblem
from lmv.banach.real import RealSpace
from lmv.banach.subproblems.quadratic import Grams
from lmv.kernels import Brownian, Exponential, Kernel, Wendland
from lmv.losses import Squared

KERNELS = [Exponential(0.2), Brownian(0.5), 2 * Wendland() + Brownian(1) + Exponential(1e-4)]


class Plain(Kernel):
    """The same values, with the structure hidden."""

    def __init__(self, kernel):
        self.kernel = kernel

    def matrix(self, x, y):
        return self.kernel.matrix(x, y)


def sample(size, gaps=0.0):
    rng = np.random.default_rng(size)
    x = rng.random((size, 1)).round(5)
    y = np.sin(x * [3, 9]) + rng.normal(0, 0.1, (size, 2))
    y[rng.random(size) < gaps, 1] = np.nan
    return x, y


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("size", [300, 3000])
def test_grams_of_working_sets(kernel, intercept, size):
    problem = LassoProblem(RealSpace([kernel]), *sample(size, 0.3), Squared(), intercept)
    grams, last = Grams(problem), len(problem.design.points) - 1
    for rows in ([5, 6, 200], [0, 6, 100, 200, last]):
        matrices = grams.hessian(np.array(rows)).grams
        for gram, known in zip(matrices, problem.known.T, strict=True):
            columns = kernel(
                problem.design.spread(problem.design.points)[known], problem.design.points[rows]
            )
            columns -= intercept * columns.mean(axis=0)
            np.testing.assert_allclose(gram, 2 * columns.T @ columns / size, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("size", [1, 2, 50])
def test_banded_inverse(kernel, size):
    design = Design(RealSpace([kernel]), sample(size)[0])
    inverse = design.grams[0].inverse() @ np.eye(size)
    np.testing.assert_allclose(inverse @ kernel(design.points), np.eye(size), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("p", [1, 2, "inf"])
def test_fits(kernel, p):
    x, y = sample(200, 0.2)
    fast, dense = (
        GroupLassoRegressor(k, p, alpha_ratio=0.01).fit(x, y) for k in (kernel, Plain(kernel))
    )
    assert fast.objective_ == pytest.approx(dense.objective_, rel=1e-11)
    np.testing.assert_allclose(fast.predict(x), dense.predict(x), atol=1e-7)


@pytest.mark.parametrize("ratio", [0.01, 0])
def test_memory_is_linear(ratio):
    x = np.linspace(0, 1, 20_000)[:, None]
    y = sample(len(x))[1] + np.sin(x * [3, 9])
    tracemalloc.start()
    model = GroupLassoRegressor(Brownian(0.5) + Wendland(), alpha_ratio=ratio).fit(x, y)
    model.predict(x / 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.solution_.converged
    assert peak < 8 * len(x) ** 2 / 20
