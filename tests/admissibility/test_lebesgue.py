import tracemalloc
from decimal import Decimal, localcontext

import numpy as np
import pytest

from lmv import InputError, kernels, lebesgue_constant
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, Wendland


def heights(kernel, points, x):
    return np.abs(np.linalg.solve(kernel(points), kernel(points, x))).sum(axis=0)


def on_grid(kernel, points, count=2001, low=0, high=1):
    """The dense twin: the largest value on a grid, and at least the 1 at the points."""
    columns = np.reshape(points, (len(points), -1)).shape[1]
    grid = np.stack(np.meshgrid(*[np.linspace(low, high, count)] * columns), axis=-1)
    return max(1, heights(kernel, points, grid.reshape(-1, columns)).max())


def test_reference_cases(cases):
    for case in cases("lebesgue"):
        kernel = eval(case["kernel"], vars(kernels))
        check = lebesgue_constant(kernel, case["points"], case["domain"])
        assert check.verdict == case["verdict"]
        assert [check.lower, check.upper] == pytest.approx([case["constant"]] * 2, abs=1e-8)
        assert heights(kernel, case["points"], [check.at]) == pytest.approx(check.lower)


@pytest.mark.parametrize("seed", range(30))
def test_piecewise_linear_sums_equal_the_grid(seed):
    rng = np.random.default_rng(seed)
    terms = [
        Brownian(rng.uniform(-2, 1)),
        Wendland(),
        Brownian(rng.uniform(-2, 1), domain=(-0.5, 1.25)),
        Wendland(domain=(-1, 3)),
    ]
    first, *rest = (rng.uniform(0.1, 3) * terms[i] for i in rng.permutation(4)[: 1 + seed % 3])
    kernel, points = sum(rest, first), rng.random(1 + seed % 7) * rng.random()
    check = lebesgue_constant(kernel, points)
    expected = on_grid(kernel, points, 501, *kernel.interval)
    assert check.lower == check.upper == pytest.approx(expected, rel=1e-8)
    assert check.verdict == ("not_admissible" if expected > 1 + 1e-8 else "admissible")


def test_the_edges_at_zero_and_one_half_are_sharp():
    close = [1e-30, 2e-30]
    assert lebesgue_constant(Brownian(0), close).verdict == "admissible"
    assert lebesgue_constant(Brownian(-1e-20), close).verdict == "not_admissible"
    rng = np.random.default_rng(0)
    for c in 0.01, 1, 100:
        below = Brownian(np.nextafter(0.5, 0)) + c * Wendland()
        assert lebesgue_constant(below, close).verdict == "not_admissible"
        for t in 0.5, 0.75, 1:
            for points in close, rng.random(5), 1e-6 * rng.random(3), [0, 1]:
                check = lebesgue_constant(Brownian(t) + c * Wendland(), points)
                assert (check.lower, check.upper, check.verdict) == (1, 1, "admissible")


def test_points_where_a_brownian_kernel_vanishes_are_left_out():
    bridge = lebesgue_constant(Brownian(1, domain=(1, 365)), np.arange(1, 366))
    assert bridge.verdict == "admissible"
    assert "left out" in bridge.reason
    assert lebesgue_constant(Brownian(-1), [0, 0.25, 0.5]).lower == 4 / 3
    assert lebesgue_constant(Brownian(1), [0, 1]).verdict == "undetermined"
    assert "left out" not in lebesgue_constant(Brownian(1) + Wendland(), [0, 1]).reason
    product = Brownian(0) * Gaussian(0.3)
    check = lebesgue_constant(product, [0, 0.1, 0.2])
    assert check.lower == pytest.approx(on_grid(product, [0.1, 0.2]), rel=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_exponential_sums_have_no_value_above_one_on_a_line(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.uniform(0.1, 9) * Exponential(10 ** rng.uniform(-2, 1)) for _ in range(3))
    points = rng.random(8) ** 2
    for kernel in a, a + b + c, (a + b) * c:
        assert lebesgue_constant(kernel, points, (-1, 2)).verdict == "admissible"
        assert on_grid(kernel, points, 2001, -1, 2) <= 1 + 1e-8


def test_a_constant_column_counts_only_where_the_domain_lets_it_vary():
    points = np.column_stack([[0.1, 0.2, 0.5, 0.9], np.full(4, 7.0)])
    assert lebesgue_constant(Exponential(1), points).verdict == "admissible"
    assert lebesgue_constant(Exponential(1), points, [(0, 1), (6, 8)]).verdict != "admissible"
    check = lebesgue_constant(Gaussian(0.3), points, [(0, 1), (7, 7)])
    assert check.lower == pytest.approx(2.77164279, abs=1e-8)
    assert check.at.tolist() == [0, 7]


def test_one_point_and_two():
    for kernel, points in [
        (Gaussian(0.3) + Exponential(2), [[0.2, 0.3]]),
        (Exponential(0.7), [[0.2, 0.3], [0.6, 0.5]]),
    ]:
        assert lebesgue_constant(kernel, points * 2, (0, 1)).verdict == "admissible"
        assert on_grid(kernel, points, 101) <= 1 + 1e-12
    assert lebesgue_constant(Gaussian(), [[1.0, 2.0]]).verdict == "admissible"
    assert lebesgue_constant(Exponential(1) + Brownian(-1), [0.1]).verdict == "undetermined"


@pytest.mark.parametrize("seed", range(10))
def test_a_gaussian_on_a_line_is_bracketed_narrowly(seed):
    rng = np.random.default_rng(seed)
    kernel, points = Gaussian(0.15) + rng.random() * Gaussian(0.3), rng.random(3 + seed % 5)
    check = lebesgue_constant(kernel, points, (0, 1))
    assert check.upper - check.lower < 1e-6 * check.lower
    assert check.lower * (1 - 1e-6) <= on_grid(kernel, points, 20001) <= check.upper


@pytest.mark.parametrize(("columns", "count"), [(2, 101), (3, 21)])
@pytest.mark.parametrize("kernel", [Gaussian(0.5), Exponential(0.5)], ids=repr)
def test_the_search_comes_near_a_grid_and_its_witness_is_real(kernel, columns, count):
    rng = np.random.default_rng(columns)
    for size in range(4, 14):
        points = rng.random((size, columns))
        check, expected = lebesgue_constant(kernel, points, (0, 1)), on_grid(kernel, points, count)
        assert 0.97 * expected <= check.lower <= heights(kernel, points, [check.at])[0] + 1e-12
        assert max(expected, check.lower) <= check.upper < np.inf
        assert check.verdict == "not_admissible" or expected < 1 + 1e-6
        assert ((check.at >= 0) & (check.at <= 1)).all()


def test_many_dimensions_are_refuted():
    points = np.random.default_rng(0).normal(size=(150, 100))
    check = lebesgue_constant(Gaussian(), points)
    assert check.verdict == "not_admissible"
    kernel = Gaussian().resolved(points)
    assert check.lower == pytest.approx(heights(kernel, points, [check.at])[0])
    assert check.lower > heights(kernel, points, (points[1:] + points[:-1]) / 2).max()


def test_order_and_repeats_change_nothing():
    rng = np.random.default_rng(0)
    points = rng.random((9, 2))
    one = lebesgue_constant(Gaussian(0.4), points)
    other = lebesgue_constant(Gaussian(0.4), rng.permutation(np.tile(points, (2000, 1))))
    assert (one.lower, one.upper, one.at.tolist()) == (other.lower, other.upper, other.at.tolist())


@pytest.mark.parametrize("scale", [0.01, 0.3, 100])
def test_close_points_get_no_figure(scale):
    check = lebesgue_constant(Gaussian(scale), np.linspace(0.4, 0.6, 500), (0, 1))
    assert (check.lower, check.upper, check.verdict) == (1, np.inf, "undetermined")
    assert "ill-conditioned" in check.reason


def precise_height(points, x):
    """The Lebesgue function of Gaussian(1), to 60 digits."""
    with localcontext(prec=60):
        z = [Decimal(value) for value in [*points, x]]
        rows = np.array([[(-((a - b) ** 2)).exp() for b in z] for a in z[:-1]])
        for i in range(len(rows)):
            pivot = rows[i] / rows[i, i]
            rows -= np.outer(rows[:, i], pivot)
            rows[i] = pivot
        return np.abs(rows[:, -1]).sum()


@pytest.mark.parametrize("size", range(3, 13))
def test_the_bracket_holds_as_k_becomes_singular(size):
    points = np.linspace(0.1, 0.9, size)
    check = lebesgue_constant(Gaussian(1), points, (0, 1))
    assert check.lower <= precise_height(points, check.at) + Decimal("1e-40")
    assert precise_height(points, 0.0) <= check.upper
    assert size > 7 or check.verdict == "not_admissible"


class Disguised(Exponential):
    def matrix(self, x, y):
        return Gaussian(self.scale).matrix(x, y)


class Rough(Kernel):
    def matrix(self, x, y):
        return np.exp(-np.abs(x - y.T))


def test_a_users_kernel_can_be_refuted_and_never_proved():
    points = [0.1, 0.2, 0.5, 0.9]
    for kernel in Disguised(0.3), lambda x, y: np.exp(-((x - y) ** 2) / 0.09):
        check = lebesgue_constant(kernel, points, (0, 1))
        assert (check.lower, check.upper) == (pytest.approx(2.77164279), np.inf)
    check = lebesgue_constant(Rough(), points, (0, 1))
    assert (check.lower, check.verdict) == (1, "undetermined")


@pytest.mark.parametrize("ends", [(0, 1), (0.1, 0.6), (0, 0.01)])
@pytest.mark.parametrize(
    "kernel",
    [Exponential(1) + Brownian(-1), Exponential(0.02) + Brownian(-1), Exponential(1) + Wendland()],
    ids=repr,
)
def test_a_thinned_set_bounds_its_dense_twin_from_below(kernel, ends):
    points = np.random.default_rng(0).uniform(*ends, 400)
    check, expected = lebesgue_constant(kernel, points), on_grid(kernel, points, 501)
    assert check.lower <= heights(kernel, points, [check.at])[0] + 1e-7
    assert check.lower == pytest.approx(expected, rel=1e-3)
    assert check.verdict == ("not_admissible" if expected > 1 + 1e-6 else "undetermined")


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (Exponential(0.1) + Exponential(1), "admissible"),
        (Brownian(1), "admissible"),
        (Brownian(0) + Wendland(), "not_admissible"),
        (Exponential(1) + Brownian(-1), "not_admissible"),
        (Gaussian(0.1), "undetermined"),
    ],
    ids=repr,
)
def test_a_million_points_take_linear_memory(kernel, verdict):
    points = np.random.default_rng(0).uniform(0, 0.5, 10**6)
    tracemalloc.start()
    check = lebesgue_constant(kernel, points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert check.verdict == verdict
    assert peak < 25 * points.nbytes


def test_a_large_set_says_why_it_is_undetermined():
    check = lebesgue_constant(Exponential(1), np.random.default_rng(0).random((4001, 2)))
    assert check.verdict == "undetermined"
    assert "4,000" in check.reason


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((Gaussian(1), []), "no points"),
        ((Gaussian(1), [0.1, np.nan]), "NaN"),
        ((Gaussian(1), [0.1, 2], (0, 1)), "outside the domain"),
        ((Gaussian(1), [0.5], (1, 0)), "domain"),
        ((Gaussian(1), [0.5], (0, np.inf)), "finite"),
        ((Gaussian(1), [0.5], 0.5), "pair"),
        ((Gaussian(1), [[0.5, 0.5]], [(0, 1)] * 3), "2 columns"),
        ((Brownian(), [0.5], (0, 2)), "reaches outside"),
        ((Brownian(), [1.5]), "outside the domain"),
        ((Wendland(), [[0.5, 0.5]]), "one input column"),
        (("gausian", [0.5]), "gaussian"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(InputError, match=words):
        lebesgue_constant(*arguments)
