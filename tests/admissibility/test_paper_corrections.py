"""Two claims of Chen, Zhang and Zhang that are false, in fractions and without lmv's formulas."""

from fractions import Fraction as F

import pytest

from lmv import lebesgue_constant
from lmv.kernels import Brownian, Wendland


def family(t, c=0):
    """(20) plus c times (21)."""
    return lambda x, y: min(x, y) - t * x * y + c * (1 - abs(x - y))


def lebesgue_function(k, a, b, x):
    """‖K⁻¹k(x)‖₁ on the two points a and b, by Cramer's rule."""
    first = k(b, b) * k(a, x) - k(a, b) * k(b, x)
    second = k(a, a) * k(b, x) - k(a, b) * k(a, x)
    return (abs(first) + abs(second)) / (k(a, a) * k(b, b) - k(a, b) ** 2)


def largest(k, a, b):
    return max(lebesgue_function(k, a, b, F(i, 100)) for i in range(101))


def test_proposition_v1_fails_for_negative_t():
    assert largest(family(-1), F(1, 4), F(1, 2)) == F(4, 3)
    # The paper's domain is open, and the failure does not need its end.
    assert lebesgue_function(family(-1), F(1, 4), F(1, 2), F(3, 4)) == F(7, 6)
    check = lebesgue_constant(Brownian(-1), [0.25, 0.5])
    assert (check.lower, check.upper, check.at) == (4 / 3, 4 / 3, 1)
    assert check.verdict == "not_admissible"


@pytest.mark.parametrize("t", [F(-1), F(-1, 1000), F(0), F(1, 2), F(1)])
def test_beyond_the_last_point_the_brownian_function_is_a_ratio(t):
    last, x = F(1, 2), F(9, 10)
    value = lebesgue_function(family(t), F(1, 4), last, x)
    assert value == (1 - t * x) / (1 - t * last)
    assert (value > 1) == (t < 0)


def test_a_positive_combination_of_section_vc_fails():
    assert largest(family(0, 1), F(1, 10), F(1, 5)) == F(5, 4)
    assert lebesgue_function(family(0, 1), F(1, 10), F(1, 5), F(9, 10)) > 1
    check = lebesgue_constant(Brownian(0) + Wendland(), [0.1, 0.2])
    assert check.lower == check.upper == pytest.approx(5 / 4, rel=1e-15)
    assert check.verdict == "not_admissible"


@pytest.mark.parametrize("t", [F(-1), F(0), F(49, 100)])
@pytest.mark.parametrize("c", [F(1, 10), F(1), F(10)])
def test_combinations_fail_below_one_half_as_points_approach_zero(t, c):
    small = F(1, 10**12)
    limit = 2 * (1 + c - t) / (1 + 2 * c)
    assert limit > 1
    assert abs(largest(family(t, c), small, 2 * small) - limit) < F(1, 10**9)
