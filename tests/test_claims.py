"""A user's loss or kernel gets what it declares, and a new formula inherits no claim."""

from dataclasses import InitVar, dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lmv
from lmv import GroupLassoRegressor, InputError, check_admissibility, lebesgue_constant
from lmv.errors import LimitError
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, Sum, Wendland
from lmv.kernels.products import on_line
from lmv.linalg.line import decaying, semiseparable
from lmv.losses import ExpSquared, Hinge, LeakyHockeyStick, Loss, Squared

X = np.random.default_rng(0).random((60, 1))
Y = np.sin(X * [5, 9])
POINTS = [0.1, 0.2, 0.5, 0.9]


def solve(loss):
    gram, labels = Exponential(0.3)(X), list(np.sign(Y[:, 0]))
    return lmv.solve(lmv.Problem.from_blocks(gram, None, [1] * 60, labels, loss=loss, gamma_a=1e-3))


def twin(loss, **declared):
    """The same formula in a class that is no relative of the loss's own."""
    methods = ["value", "gradient", "conjugate", "prox"]
    formula = {name: staticmethod(getattr(loss, name)) for name in methods}
    facts = {name: getattr(loss, name) for name in ["convex", "separable", "margin", "smooth"]}
    return type("Twin", (Loss,), formula | facts | {"floor": loss.floor} | declared)()


@pytest.mark.parametrize(
    ("loss", "claim"),
    [
        (Squared(), {"is_squared": True}),
        (Hinge(), {"hinge_tail": "flat"}),
        (LeakyHockeyStick(), {"hinge_tail": "log"}),
    ],
)
def test_a_loss_gets_the_solver_that_it_declares(loss, claim):
    own, known = solve(twin(loss, proximal=True, **claim)), solve(loss)
    assert_array_equal(own.coef, known.coef)
    assert_array_equal(own.starts.iterations, known.starts.iterations)
    assert own.certified


def test_the_group_lasso_takes_any_loss_that_is_proximal():
    twins = (twin(Hinge(), proximal=True, hinge_tail=tail) for tail in (None, "flat"))
    plain, own, known = (
        GroupLassoRegressor(alpha=0.01, loss=loss).fit(X, np.sign(Y)) for loss in (*twins, Hinge())
    )
    assert plain.objective_ == pytest.approx(known.objective_, rel=1e-6)
    assert_array_equal(own.dual_coef_, known.dual_coef_)
    with pytest.raises(InputError, match="ConvexLoss"):
        GroupLassoRegressor(loss=twin(Hinge())).fit(X, np.sign(Y))


class Doubling:
    def value(self, y, z):
        return 2 * super().value(y, z)

    def gradient(self, y, z):
        return 2 * super().gradient(y, z)


def test_a_loss_with_a_new_formula_is_solved_as_that_formula():
    class Doubled(Doubling, Squared):
        proximal = False

    gram = Exponential(0.3)(X)
    ridge = np.linalg.solve(gram + 60 * 1e-3 / 2 * np.eye(60), np.sign(Y[:, 0]))
    assert_allclose(solve(Doubled()).coef, ridge, atol=1e-7)


def test_what_a_loss_inherits():
    assert type("Renamed", (Squared,), {}).is_squared
    assert type("Doubled", (Doubling, Hinge), {}).hinge_tail is None
    assert type("Doubled", (Doubling, ExpSquared), {}).robust


class Decay(Kernel):
    is_definite = is_radial = is_exponential = True

    def matrix(self, x, y):
        return np.exp(-4 * np.abs(x - y.T))

    def line_form(self, points, weight):
        return decaying(points[:, 0], 4, weight)


class Bridge(Kernel):
    """Brownian(−1), which reaches Λ = 4/3 on the points ¼ and ½."""

    interval, is_definite, linear_pieces = (0.0, 1.0), True, (0, 1, 0, 1)

    def matrix(self, x, y):
        return np.minimum(x, y.T) + x * y.T

    def line_form(self, points, weight):
        return semiseparable(points[:, 0], weight * (1 + points[:, 0]))


class Bell(Kernel):
    is_definite = is_radial = True

    def matrix(self, x, y):
        return np.exp(-(((x - y.T) / 0.3) ** 2))

    def bend_norm(self):
        return np.sqrt(12) / 0.3**2


def test_a_kernel_gets_the_proofs_that_it_declares():
    assert check_admissibility(Decay() * Exponential(1), POINTS).verdict == "admissible"
    report = check_admissibility(Bridge(), [0, 0.25, 0.5])
    assert (report.lebesgue.lower, report.lebesgue.upper) == (4 / 3, 4 / 3)
    assert (report.kappa, report.a1.holds) == (2, False)
    bell = lebesgue_constant(Bell(), POINTS, (0, 1))
    assert bell.lower <= bell.upper == pytest.approx(2.77164279, rel=1e-7)


@pytest.mark.parametrize("ratio", [0.05, 0])
@pytest.mark.parametrize(("own", "known"), [(Decay(), Exponential(0.25)), (Bridge(), Brownian(-1))])
def test_a_kernel_with_a_line_form_needs_no_matrix(own, known, ratio, monkeypatch):
    x = np.linspace(0.01, 1, 3000)[:, None]
    y = known(x, x[[500, 2000]]) @ [[1, 2], [-1, 0.5]]
    expected = GroupLassoRegressor(known, alpha_ratio=ratio).fit(x, y)
    monkeypatch.setenv("LMV_MEMORY_GB", "0.01")  # K would take 0.07
    model = GroupLassoRegressor(2 * own * 0.5, alpha_ratio=ratio).fit(x, y)
    assert_allclose(model.predict(x), expected.predict(x), atol=1e-8)
    assert model.domain_gap_exact_


class Squaring:
    def matrix(self, x, y):
        return super().matrix(x, y) ** 2


class Smoothed(Exponential):
    profile = Gaussian.profile


@pytest.mark.parametrize(
    "kernel",
    [
        Smoothed(0.3),
        type("Squared", (Squaring, Brownian), {})(0),
        type("Squared", (Squaring, Sum), {})(Wendland(), Exponential(1)),
    ],
)
def test_a_kernel_with_a_new_formula_inherits_no_claim(kernel, monkeypatch):
    assert not on_line(kernel, X)
    report = check_admissibility(kernel, POINTS, (0, 1))
    assert (report.a3.holds, report.lebesgue.upper) == (None, np.inf)
    monkeypatch.setenv("LMV_MEMORY_GB", "1e-5")
    with pytest.raises(LimitError, match="kernel matrix"):
        GroupLassoRegressor(kernel).fit(X, Y)


def test_a_kernel_with_the_same_formula_keeps_its_claims():
    kernel = type("Renamed", (Exponential,), {})(0.3)
    assert on_line(kernel, X)
    assert check_admissibility(kernel, POINTS).verdict == "admissible"


def test_a_field_with_a_new_default_keeps_its_rule():
    @dataclass(frozen=True)
    class Narrow(Gaussian):
        scale: float = 0.3

    assert Narrow().scale == 0.3
    with pytest.raises(lmv.InputError, match="scale: -1 is not allowed"):
        Narrow(-1)


def test_a_users_fields_are_no_claims():
    @dataclass(frozen=True)
    class Periodic(Kernel):
        exponential: Kernel
        period: float
        unused: InitVar[int] = 0

        def matrix(self, x, y):
            return self.exponential.matrix(x, y) * np.cos((x - y.T) / self.period)

    check = lmv.lebesgue_constant(Periodic(Exponential(1), 0.1), [0.2, 0.5, 0.6], (0, 1))
    assert check.verdict == "not_admissible"


def test_a_steeper_loss_is_not_certified_by_its_parents_bounds():
    class Steep(ExpSquared):
        def value(self, y, z):
            return 50 * super().value(y, z)

        def gradient(self, y, z):
            return 50 * super().gradient(y, z)

    problem = lmv.Problem.from_blocks([[1.0]], None, [1], [4.0], loss=Steep(), gamma_a=1)
    assert lmv.solve(problem, starts=1).lower_bound <= problem.objective([3.92])
    with pytest.raises(InputError, match="cannot be bounded from below"):
        lmv.solve(problem, certify=True)


def test_a_capped_loss_is_not_taken_for_its_convex_parent():
    class Capped(Squared):
        def value(self, y, z):
            return 50 * ExpSquared().value(y, z)

        def gradient(self, y, z):
            return 50 * ExpSquared().gradient(y, z)

    problem = lmv.Problem.from_blocks([[1.0]], None, [1], [4.0], loss=Capped(), gamma_a=1)
    found = lmv.solve(problem)
    assert found.objective <= problem.objective([3.92])
    assert not found.certified
    lasso = GroupLassoRegressor(loss=Capped(), alpha=1, starts=2).fit(X, Y)
    assert len(lasso.solution_.starts) == 2
    assert not lasso.solution_.certified
