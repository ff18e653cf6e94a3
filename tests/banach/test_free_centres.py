"""Centres anywhere, against the spikes that made the data and against a fine grid of centres."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmv import GroupLassoRegressor
from lmv.banach.real import RealSpace
from lmv.banach.supremum import Landscape, Supremum
from lmv.kernels import Brownian, Exponential, Gaussian, Matern, PerOutput, Wendland

pytestmark = pytest.mark.filterwarnings("error")

KERNEL, SPIKES = Gaussian(0.1), np.array([0.3137, 0.6521])
X = np.linspace(0, 1, 25)[:, None]


def noisy(columns=1, rows=30):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 0.8, (rows, columns))
    return x, np.sin(x.sum(axis=1, keepdims=True) * [4, 7]) + rng.normal(0, 0.1, (rows, 2))


@pytest.mark.parametrize("strength", [{"alpha_ratio": 1e-5}, {"alpha": 0}, {}], ids=str)
@pytest.mark.parametrize("heights", [[1, -0.7], [1j, 0.5 + 0.5j]], ids=str)
def test_two_spikes_between_the_samples_are_recovered(strength, heights):
    y = KERNEL(X, SPIKES) @ heights
    model = GroupLassoRegressor(KERNEL, centres="free", **strength).fit(X, y)
    assert_allclose(model.centres_[:, 0], SPIKES, atol=1e-5)
    assert_allclose(model.dual_coef_[:, 0], heights, atol=1e-4)
    assert model.solution_.certified
    assert model.domain_gap_exact_


@pytest.mark.parametrize("kernel", [Exponential(0.3), Brownian(0.5), Wendland()], ids=repr)
def test_an_admissible_kernel_gains_nothing(kernel):
    x, y = noisy()
    fixed, free = (
        GroupLassoRegressor(kernel, alpha_ratio=0.01, centres=centres).fit(x, y)
        for centres in ("samples", "free")
    )
    assert free.objective_ == pytest.approx(fixed.objective_, rel=1e-9)
    assert np.array_equal(free.centres_, np.sort(fixed.centres_[fixed.support_], axis=0))
    assert free.solution_.certified


@pytest.mark.parametrize(
    ("columns", "keywords"),
    [
        (1, {"kernel": Gaussian(0.3), "p": 1}),
        (1, {"kernel": Matern(0.3, 2.5), "p": "inf", "coupling": [[1, 0.5], [0, 1]]}),
        (1, {"kernel": PerOutput([Gaussian(0.3), Gaussian(0.2)])}),
        (1, {"kernel": Brownian(-1), "fit_intercept": False}),
        (2, {"kernel": Gaussian(0.4)}),
        (2, {"kernel": Gaussian((0.3, 0.9))}),
    ],
)
def test_no_point_of_a_fine_grid_could_do_better(columns, keywords):
    x, y = noisy(columns)
    model = GroupLassoRegressor(alpha_ratio=0.003, **keywords)
    fixed = model.fit(x, y).objective_
    model.set_params(centres="free").fit(x, y)
    errors, space = y - model.predict(x), model.function_.space
    objective = np.sum(errors**2) / len(x) + model.alpha_ * model.function_.norm()
    assert objective == pytest.approx(model.objective_)
    assert objective < fixed * (1 - 1e-5)
    side = np.linspace(*getattr(model.kernel_, "interval", None) or (-1, 2), 201 ** (3 - columns))
    grid = np.reshape(np.meshgrid(*[side] * columns), (columns, -1)).T
    g = space.sharp_function(x, 2 * errors / len(x))(grid)
    assert np.linalg.norm(g, space.q, axis=1).max() <= model.alpha_ * (1 + 1e-4)
    assert model.solution_.certified


@pytest.mark.parametrize("keywords", [{"loss": "quantile"}, {"penalty": "squared"}], ids=str)
def test_any_loss_and_penalty_can_free_the_centres(keywords):
    x, y = noisy(rows=15)
    model = GroupLassoRegressor(Gaussian(0.3), alpha=1e-3, **keywords)
    fixed = model.fit(x, y[:, 0]).objective_
    assert model.set_params(centres="free").fit(x, y[:, 0]).objective_ < fixed
    assert model.solution_.certified


def test_a_sampled_supremum_certifies_nothing():
    model = GroupLassoRegressor(Exponential(0.5), alpha_ratio=0.03, centres="free").fit(*noisy(2))
    assert model.solution_.converged
    assert model.solution_.lower_bound == 0
    assert not model.solution_.certified
    assert not model.domain_gap_exact_


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_finds_a_peak_that_no_search_has_seen(seed):
    rng = np.random.default_rng(seed)
    kernel = [Gaussian(0.2), Matern(0.2, 3) + Gaussian(0.5)][seed % 2]
    g = Landscape(RealSpace([kernel], 1.5), rng.random((9, 1)), rng.normal(size=(9, 2)))
    far = np.array([[1.3]])
    bound, top = g.enclose(Supremum(g.norms(far)[0], far[0], False), 1e-9)
    sampled = g.norms(np.linspace(-1, 2, 30_001)[:, None]).max()
    assert sampled <= bound <= top.value * (1 + 1e-8) <= sampled * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_with_a_scale_for_each_column(seed):
    rng, units = np.random.default_rng(seed), np.array([1, 100])
    kernel = [Gaussian((0.2, 60)), Matern((0.5, 20), 3) + Gaussian((0.3, 90))][seed % 2]
    centres, vectors = rng.random((9, 2)) * units, rng.normal(size=(9, 2))
    g, far = Landscape(RealSpace([kernel], 1.5), centres, vectors), 1.2 * units[None]
    bound, _ = g.enclose(Supremum(g.norms(far)[0], far[0], False), 1e-6)
    grid = np.reshape(np.meshgrid(*[np.linspace(-1, 2, 401)] * 2), (2, -1)).T * units
    sampled = g.norms(grid).max()
    assert sampled <= bound <= sampled * (1 + 2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_sampled_supremum_on_a_line_is_no_lower_than_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    g = Landscape(RealSpace([Gaussian(0.05)]), rng.random((20, 1)), rng.normal(size=(20, 2)))
    grid = np.linspace(g.centres.min(), g.centres.max(), 100_001)[:, None]
    supremum = g.supremum()
    assert supremum.value >= g.norms(grid).max() * (1 - 1e-10)
    assert supremum.value == pytest.approx(g.norms(supremum.at[None])[0], rel=1e-12)
