"""The estimator's minimum and its lower bound against Clarabel, across all options."""

import itertools

import cvxpy as cp
import numpy as np
import pytest

from lmv import GroupLassoRegressor
from lmv.kernels import Brownian, Exponential, Gaussian, Wendland
from lmv.losses import as_loss

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

LINE = [Exponential(0.3), Brownian(1), Wendland() + Exponential(0.1), Gaussian(0.2)]
SPACE = [Exponential(0.5), Gaussian(0.5)]
CELLS = {
    "squared": lambda y, z: cp.square(y - z),
    "hinge": lambda y, z: cp.pos(1 - cp.multiply(y, z)),
}


def draw(seed, signs=False, rows=18, outputs=3):
    """Unsorted points with repeats, and by turns gaps, a coupling, an intercept and a plane."""
    rng = np.random.default_rng(seed)
    plane, gaps, coupled, intercept = rng.random(4) < [0.3, 0.5, 0.5, 0.5]
    x = rng.random((rows, 1 + plane))
    x[-2:] = x[:2]
    y = np.sin(x @ rng.normal(0, 5, (x.shape[1], outputs))) + rng.normal(0, 0.3, (rows, outputs))
    if signs:
        y = np.sign(y)
        y[2], y[3] = 1, -1
    if gaps:
        y[4:][rng.random((rows - 4, outputs)) < 0.25] = np.nan
        y[5] = np.nan
    kernels = SPACE if plane else LINE
    options = {
        "kernel": kernels[rng.integers(len(kernels))],
        "coupling": np.eye(outputs) + rng.normal(0, 0.3, (outputs,) * 2) if coupled else None,
        "fit_intercept": bool(intercept),
    }
    return x, y, options


def expansion(model, x, y):
    """cvxpy's values at the labelled cells, those labels, the norm, and the number of samples."""
    labelled = ~np.isnan(y).all(axis=1)
    x, y = x[labelled], y[labelled]
    coef = cp.Variable(y.shape)
    values = model.kernel(x) @ coef @ model.coupling_.T
    if model.fit_intercept:
        values += np.ones((len(x), 1)) @ cp.Variable((1, y.shape[1]))
    p, known = float(model.p), np.nonzero(~np.isnan(y))
    if p in (1, 2, np.inf):
        norm = cp.sum(cp.norm(coef, p, axis=1))
    else:
        norm = sum(cp.pnorm(row, p, approx=False) for row in coef)
    return values[known], y[known], norm, len(x)


def optimum(model, x, y):
    values, labels, norm, size = expansion(model, x, y)
    if model.loss == "leaky_hockey_stick":  # the least of (t − y z) − log t over t ≥ max(1, y z)
        t = cp.Variable(len(labels))
        short = t - cp.multiply(labels, values)
        cells, limits = short - cp.log(t), [t >= 1, short >= 0]
    else:
        cells, limits = CELLS[model.loss](labels, values), []
    problem = cp.Problem(cp.Minimize(cp.sum(cells) / size + model.alpha_ * norm), limits)
    problem.solve(cp.CLARABEL, tol_feas=1e-10, tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    return (
        problem.solution.opt_val
    )  # `problem.value` takes the norm again, and underflows at large p


def check(model, x, y):
    known = ~np.isnan(y)
    loss = as_loss(model.loss).value(y[known], model.predict(x)[known]) / known.any(axis=1).sum()
    assert model.objective_ == pytest.approx(loss + model.alpha_ * model.function_.norm(), rel=1e-9)
    best = optimum(model, x, y)
    assert model.objective_ == pytest.approx(best, rel=2e-6, abs=1e-7)
    assert model.solution_.lower_bound <= best + 1e-7 * max(1, abs(best))
    assert model.gap_ <= 1e-6 * max(1, abs(best))


@pytest.mark.parametrize(("p", "seed"), list(itertools.product([1, 2, "inf"], range(16))))
def test_squared_loss(p, seed):
    x, y, options = draw(seed)
    ratio = [0.3, 1e-2, 1e-3, 1e-5][seed % 4]
    check(GroupLassoRegressor(p=p, alpha_ratio=ratio, **options).fit(x, y), x, y)


@pytest.mark.parametrize(("seed", "p"), list(enumerate([1.001, 1.05, 1.5, 3, 20, 500] * 2)))
def test_any_norm(seed, p):
    x, y, options = draw(100 + seed)
    check(GroupLassoRegressor(p=p, alpha_ratio=[0.1, 1e-3][seed // 6], **options).fit(x, y), x, y)


@pytest.mark.parametrize("loss", ["hinge", "leaky_hockey_stick"])
@pytest.mark.parametrize(("seed", "p"), list(enumerate([1, 2, "inf"] * 2 + [1.5])))
def test_other_losses(loss, seed, p):
    x, y, options = draw(200 + seed, signs=True)
    ratio = [0.1, 1e-3][seed % 2]
    check(GroupLassoRegressor(p=p, alpha_ratio=ratio, loss=loss, **options).fit(x, y), x, y)


@pytest.mark.parametrize("p", [1, 1.5, 2, "inf"])
def test_a_support_of_most_rows(p):
    x, y, _ = draw(1, rows=60, outputs=4)
    model = GroupLassoRegressor(Exponential(0.1), p, alpha_ratio=1e-4).fit(x, y)
    assert len(model.support_) > 45
    check(model, x, y)


@pytest.mark.parametrize("p", [1, "inf"])
@pytest.mark.parametrize("kind", ["plain", "gaps", "diagonal", "coupled"])
def test_many_outputs_from_a_warm_and_a_cold_start(p, kind):
    rng = np.random.default_rng(0)
    x, d = rng.random((30, 1)), 12
    y = np.sin(x * rng.normal(6, 1, d)) + rng.normal(0, 0.1, (30, d))
    y[rng.random(y.shape) < 0.1 * (kind == "gaps")] = np.nan
    couplings = {"diagonal": np.diag(rng.uniform(0.3, 3, d)), "coupled": np.eye(d) + 0.1}
    model = GroupLassoRegressor(Exponential(1), p, coupling=couplings.get(kind))
    warm = model.path(x, y, [1e-2, 1e-3, 1e-4])[-1]
    check(warm, x, y)
    cold = model.set_params(alpha_ratio=1e-4).fit(x, y)
    known = ~np.isnan(y)  # the minimum can leave the other cells open
    np.testing.assert_allclose(warm.transduction_[known], cold.transduction_[known], atol=1e-8)
    np.testing.assert_array_equal(warm.dual_coef_ == 0, cold.dual_coef_ == 0)


@pytest.mark.parametrize("seed", range(8))
def test_more_unknowns_than_labels(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.random((15, 4)), rng.normal(size=(15, 3))
    y[rng.random(y.shape) < 0.4] = np.nan
    check(GroupLassoRegressor(Gaussian(0.5), "inf", alpha_ratio=1e-5).fit(x, y), x, y)


@pytest.mark.parametrize(("seed", "p"), list(enumerate([1, 1.5, 2, "inf"] * 4)))
def test_interpolant_of_least_norm(seed, p):
    x, y, options = draw(300 + seed)
    y[-2:] = y[:2]
    if isinstance(options["kernel"], Gaussian):
        options["kernel"] = Gaussian(0.002 if x.shape[1] == 1 else 0.2)  # keeps K regular
    model = GroupLassoRegressor(p=p, alpha=0, **options).fit(x, y)
    known = ~np.isnan(y)
    np.testing.assert_allclose(model.predict(x)[known], y[known], atol=1e-8)
    values, labels, norm, _ = expansion(model, x, y)
    least = cp.Problem(cp.Minimize(norm), [values == labels]).solve(cp.CLARABEL)
    assert model.function_.norm() == pytest.approx(model.objective_)
    assert model.objective_ == pytest.approx(least, rel=1e-5)
    assert model.solution_.certified
