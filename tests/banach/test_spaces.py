import numpy as np
import pytest

from lmv import BanachSpace, GroupLassoRegressor, InputError
from lmv.kernels import Brownian, Exponential, Gaussian, Wendland

COUPLING = np.array([[1.0, 0.6], [-0.2, 1.5]])
GRID = np.linspace(0, 1, 4001)
EXACT = [Exponential(0.2), Brownian(-1), Brownian(0) + 2 * Wendland()]


def pair(kernel, p, seed=0):
    rng, space = np.random.default_rng(seed), BanachSpace(kernel, p, COUPLING)
    f = space.function(rng.choice(GRID, 5), rng.normal(size=(5, 2)))
    return space, f, space.sharp_function(rng.choice(GRID, 7), rng.normal(size=(7, 2)))


def test_the_kernel_reproduces_both_spaces():
    space, f, g = pair(Exponential(0.3), 3)
    x, c = [0.4], np.array([[0.7, -1.2]])
    assert space.bilinear(f, space.sharp_function(x, c)) == pytest.approx(np.vdot(f(x), c))
    assert space.bilinear(space.function(x, c), g) == pytest.approx(np.vdot(c, g(x)))
    np.testing.assert_allclose(space.function(x, c)(x)[0], COUPLING @ c[0])


@pytest.mark.parametrize("kernel", EXACT, ids=repr)
@pytest.mark.parametrize("p", [1, 1.5, 2, np.inf])
def test_the_papers_inequalities(kernel, p):
    for seed in range(5):
        space, f, g = pair(kernel, p, seed)
        top = g.norm()
        assert top.exact
        # Proposition III.2, and with it (11).
        assert top.value == pytest.approx(np.linalg.norm(g(GRID), space.q, axis=1).max())
        # (13), which a single kernel at the peak attains: this is the definition (10).
        assert abs(space.bilinear(f, g)) <= f.norm() * top.value
        peak = g([top.at])
        c = np.sign(peak) * (np.abs(peak) / np.abs(peak).max()) ** (space.q - 1)
        best = space.function([top.at], c)
        assert space.bilinear(best, g) == pytest.approx(best.norm() * top.value)
        # Proposition III.1. The q-norm of A's entries bounds its norm from p to q.
        kappa = kernel(GRID[::400]).max() * np.linalg.norm(COUPLING.ravel(), space.q)
        assert np.linalg.norm(f(GRID), space.q, axis=1).max() <= kappa * f.norm()


def test_the_norm_joins_repeated_centres():
    space = BanachSpace(Wendland(), 1)
    assert space.function([0.5, 0.2, 0.5], [[1, 2], [0, -3], [-1, 1]]).norm() == 6
    assert space.function([], np.empty((0, 2))).norm() == 0
    assert space.sharp_function([], np.empty((0, 2))).norm().value == 0


def test_a_sampled_supremum_says_so():
    top = BanachSpace(Gaussian(1)).sharp_function([[0, 0], [1, 0]], [1, 1]).norm()
    assert not top.exact
    assert top.value == pytest.approx(2 * np.exp(-0.25), rel=1e-5)


def test_bad_arguments():
    space, f, g = pair(Wendland(), 2)
    with pytest.raises(InputError, match="sharp_function"):
        space.bilinear(g, f)
    with pytest.raises(InputError, match="a row for each"):
        space.function([0.1, 0.2], [[1, 2]])
    with pytest.raises(InputError, match="coordinates"):
        f([[0.1, 0.2]])


@pytest.mark.parametrize("ratio", [0.01, 0])
@pytest.mark.parametrize("kernel", [Exponential(0.3), Brownian(0.5), Wendland()], ids=repr)
def test_admissible_kernels_gain_nothing_off_the_samples(kernel, ratio):
    rng = np.random.default_rng(0)
    x, y = rng.random((30, 1)), rng.normal(size=(30, 2))
    model = GroupLassoRegressor(kernel, alpha_ratio=ratio, coupling=COUPLING).fit(x, y)
    assert model.domain_gap_exact_
    assert model.domain_gap_ <= 1e-9 * model.objective_


@pytest.mark.parametrize("alpha", [1e-3, 0])
def test_the_domain_gap_covers_what_a_centre_off_the_samples_gains(alpha):
    kernel, x = Brownian(-1), np.array([[0.25], [0.5]])
    y = kernel(x, [1.0])
    model = GroupLassoRegressor(kernel, alpha=alpha, fit_intercept=False).fit(x, y)
    elsewhere = alpha or 1  # the objective of k(·, 1), which has no loss and the norm 1
    assert model.domain_gap_exact_
    assert model.gap_ < 1e-9 < model.objective_ - elsewhere <= model.domain_gap_ + 1e-12


def test_a_gaussian_fit_has_a_sampled_domain_gap():
    x = np.array([[0.0], [1.0]])
    model = GroupLassoRegressor(Gaussian(1), alpha=0.01, fit_intercept=False).fit(x, [1, 1])
    assert not model.domain_gap_exact_
    assert model.domain_gap_ > 0.1 * model.objective_
