import numpy as np
import pytest

from lmv import InputError, lebesgue_constant
from lmv.kernels import Brownian, Exponential, Gaussian, PerOutput, Separable, Wendland

POINTS = [0.1, 0.2, 0.5, 0.9]
COUPLING = [[2, 1], [1, 2]]
EXPONENTS = [1, 1.5, 2, 3, np.inf]


def brute_force(kernel, x, p):
    """sup Σ ‖B_i c‖_p over these x and over c on the unit p-circle."""
    angles = np.linspace(0, np.pi, 721)
    c = np.stack([np.cos(angles), np.sin(angles)])
    c /= np.linalg.norm(c, p, axis=0)
    blocks = np.linalg.solve(kernel(POINTS), kernel(POINTS, x)).reshape(4, 2, len(x), 2)
    return np.linalg.norm(blocks @ c, p, axis=1).sum(axis=0).max()


@pytest.mark.parametrize("p", EXPONENTS)
@pytest.mark.parametrize(
    "kernel",
    [
        PerOutput([Brownian(0), Wendland()]),
        PerOutput([Brownian(0), Wendland()], COUPLING),
        PerOutput([Gaussian(0.3), Exponential(1)]),
        Separable(Gaussian(0.3), COUPLING) + Separable(Wendland(), [[1, 0], [0, 0]]),
    ],
)
def test_the_bracket_holds_the_brute_force_value(kernel, p):
    check = lebesgue_constant(kernel, POINTS, (0, 1), p=p)
    expected = brute_force(kernel, np.linspace(0, 1, 201), p)
    assert check.lower == pytest.approx(expected, rel=1e-3)
    assert check.lower <= brute_force(kernel, [check.at], p) * (1 + 1e-5)
    assert expected <= check.upper * (1 + 1e-12)
    assert check.verdict == ("not_admissible" if expected > 1 + 1e-9 else "admissible")


def test_piecewise_linear_blocks_are_exact_for_p_one():
    kernel = PerOutput([Brownian(0), Wendland()], COUPLING)
    check = lebesgue_constant(kernel, POINTS, p=1)
    assert check.lower == check.upper == pytest.approx(brute_force(kernel, [0, 1], 1), rel=1e-12)


@pytest.mark.parametrize("p", EXPONENTS)
def test_a_coupling_changes_nothing(p):
    assert lebesgue_constant(Separable(Brownian(-1), COUPLING), [0.25, 0.5], p=p).upper == 4 / 3
    assert lebesgue_constant(Separable(Exponential(1), COUPLING), POINTS, p=p).upper == 1
    both = PerOutput([Brownian(0), Brownian(1)])
    assert lebesgue_constant(both, POINTS, p=p).verdict == "admissible"


@pytest.mark.parametrize("p", [1, 2, 500])
def test_a_matrix_function_with_a_coupling_that_is_not_symmetric(p):
    def kernel(x, y):
        return np.exp(-((x - y) ** 2) / 0.09) * np.array([[1, 2], [0, 1]])

    assert lebesgue_constant(kernel, POINTS, (0, 1), p=p).lower == pytest.approx(2.77164279)


def test_a_singular_k_is_undetermined():
    for kernel, points in [
        (Separable(Exponential(1), np.ones((2, 2))), POINTS),
        (PerOutput([Brownian(0), Wendland()]), [0, 0.5]),
    ]:
        check = lebesgue_constant(kernel, points)
        assert check.verdict == "undetermined"
        assert "singular" in check.reason


@pytest.mark.parametrize("p", [0.5, np.nan, "two"])
def test_a_bad_p_is_named(p):
    with pytest.raises(InputError, match="p: "):
        lebesgue_constant(Wendland(), POINTS, p=p)
