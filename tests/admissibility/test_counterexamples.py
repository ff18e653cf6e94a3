import numpy as np
import pytest

from lmv import InputError, find_counterexample
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, PerOutput, Wendland


class Own(Kernel):
    """min(x, y) − t x y + c (1 − r), in a form that cancels near 1."""

    def __init__(self, t, c=0):
        self.t, self.c = t, c

    def matrix(self, x, y):
        return np.minimum(x, y.T) - self.t * x * y.T + self.c * (1 - np.abs(x - y.T))


@pytest.mark.parametrize(
    ("kernel", "domain", "size"),
    [
        (Brownian(-1), None, 1),
        (Brownian(-0.001, domain=(1, 365)), None, 1),
        (Brownian(0) + Wendland(), None, 2),
        (Brownian(0.49) + 5 * Wendland(), None, 2),
        (Gaussian(0.3), None, 2),
        (Exponential(1), [(0, 1), (0, 1)], 3),
        (Own(-1), None, 1),
        (Own(0, 1), None, 2),
    ],
)
def test_a_counterexample_is_small_and_real(kernel, domain, size):
    example = find_counterexample(kernel, domain)
    weights = np.linalg.solve(kernel(example.points), kernel(example.points, [example.check.at]))
    assert len(example.points) == size
    assert 1 < example.check.lower <= np.abs(weights).sum() * (1 + 1e-7)


@pytest.mark.parametrize(
    "kernel",
    [Brownian(0), Brownian(1), Wendland(), Brownian(0.5) + Wendland(), Exponential(0.3), Own(1)],
)
def test_an_admissible_kernel_has_none(kernel):
    assert find_counterexample(kernel) is None


def test_plain_functions_and_block_kernels():
    assert find_counterexample(lambda x, y: min(x, y) + x * y, tries=4).check.lower > 1
    assert find_counterexample(lambda x, y: min(x, y), tries=4, max_points=3) is None
    blocks = PerOutput([Brownian(0), Wendland()])
    assert find_counterexample(blocks, p=1, tries=8) is None
    assert find_counterexample(blocks, p=2, tries=8).check.lower > 1


def test_the_seed_decides_the_sets():
    first, again, other = (find_counterexample(Brownian(-1), seed=s).points for s in (1, 1, 2))
    assert first == again
    assert first != other


@pytest.mark.parametrize("keywords", [{"tries": 0}, {"max_points": 1.5}, {"domain": (1, 0)}])
def test_bad_keywords_are_named(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        find_counterexample(Wendland(), **keywords)
