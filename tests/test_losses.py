import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmv import InputError, Loss
from lmv.losses import ExpSquared, Huber, Quantile, as_loss

CONVEX = ["squared", "hinge", "leaky_hockey_stick", "logistic", "huber", Quantile(0.3)]
ALL = [
    *CONVEX,
    "exp_squared",
    {"type": "exp_squared", "width": 0.6},
    "sigmoid",
    "sigmoid_difference",
]
GRID = np.linspace(-12, 12, 24_001)[:, None]


@pytest.fixture
def pairs():
    return np.random.default_rng(0).normal(size=(2, 40, 3))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("squared", 1 + 2.25),
        ("exp_squared", 1 - np.exp(-3.25)),
        ("hinge", 1.5),
        (Huber(1.2), 1 + 2.4 * 1.5 - 1.44),
        (Quantile(0.9), 0.1 * 2.5),
        ("logistic", np.log1p(np.exp(-2)) + np.log1p(np.exp(0.5))),
        ("leaky_hockey_stick", 1.5 - np.log(2)),
        ("sigmoid", 1 / (1 + np.exp(2)) + 1 / (1 + np.exp(-0.5))),
        ("sigmoid_difference", 1 / (1 + np.exp(1)) + 1 / (1 + np.exp(1.5))),
    ],
)
def test_values(name, expected):
    assert as_loss(name).value(np.array([1.0, -1]), np.array([2, 0.5])) == pytest.approx(expected)


@pytest.mark.parametrize("loss", [*map(as_loss, ALL)], ids=repr)
class TestEveryLoss:
    def test_gradient_is_the_values_slope(self, loss, pairs):
        y, z = pairs
        slopes = [(loss.value(y, z + h) - loss.value(y, z - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
        assert_allclose(loss.gradient(y, z), np.transpose(slopes), atol=1e-7)

    def test_hessian_is_the_gradients_slope(self, loss, pairs):
        assert_allclose(loss.hessian(*pairs), Loss.hessian(loss, *pairs), atol=1e-6)

    def test_curvature_bounds_each_interval(self, loss):
        for y in (-2.0, 0.0, 0.7):
            bends = loss.hessian(np.array([y]), GRID[:-1]).reshape(48, -1)
            ends = GRID[::500, 0]
            assert np.all(
                bends.max(axis=1) <= loss.curvature(np.array([y]), ends[:-1], ends[1:]) + 1e-12
            )
            assert -bends.min() <= loss.concavity(np.array([[y]])) + 1e-12

    def test_curvature_bounds_vector_labels(self, loss, pairs):
        y, z = pairs
        spectrum = np.linalg.eigvalsh(loss.hessian(y, z))
        assert spectrum.max() <= np.max(loss.curvature(y, y - np.inf, y + np.inf)) + 1e-12
        assert -spectrum.min() <= loss.concavity(y) + 1e-12

    def test_is_separable_or_radial_as_it_says(self, loss, pairs):
        y, z = pairs
        if loss.separable:
            expected = loss.value(y[..., None], z[..., None]).sum(axis=-1)
        else:
            assert loss.radial
            expected = loss.value(np.zeros(1), np.linalg.norm(z - y, axis=-1, keepdims=True))
        assert_allclose(loss.value(y, z), expected)

    def test_stays_finite_and_above_its_floor_far_out(self, loss):
        y, z = np.ones(1), np.array([[-1e8], [1e8]])
        assert np.all(loss.value(y, z) >= loss.floor)
        assert all(np.isfinite(f(y, z)).all() for f in (loss.value, loss.gradient, loss.hessian))


@pytest.mark.parametrize("y", [-2.0, 0.0, 0.8])
@pytest.mark.parametrize("loss", [*map(as_loss, CONVEX)], ids=repr)
class TestConvexLoss:
    def test_conjugate_is_the_supremum(self, loss, y):
        y = np.array([y])
        for u in loss.gradient(y, np.array([[-3.0], [0.3], [2.0]])).mean() * np.array([[0.7], [1]]):
            highest = np.max(GRID @ u - loss.value(y, GRID))
            assert loss.conjugate(y, u) == pytest.approx(highest, abs=1e-5)

    def test_prox_is_the_minimiser(self, loss, y):
        y = np.array([y])
        for v in np.array([[-3.0], [-0.4], [0.9], [4.0]]):
            z, slope = loss.prox(y, v, 0.7)
            best = GRID[np.argmin(0.7 * loss.value(y, GRID) + (GRID - v)[:, 0] ** 2 / 2)]
            assert z == pytest.approx(best, abs=1e-3)
            assert slope == pytest.approx((loss.prox(y, v + 1e-7, 0.7)[0] - z) / 1e-7, abs=1e-5)


def test_bad_losses_are_refused():
    with pytest.raises(InputError, match="Did you mean 'hinge'"):
        as_loss("hing")
    with pytest.raises(InputError, match="width"):
        ExpSquared(0)
