"""Complex scalars, block kernels, φ, B^# and the further losses, against Clarabel."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lmv import BanachSpace, GroupLassoRegressor, InputError
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, PerOutput, Separable, Wendland
from lmv.kernels.operators import as_operator
from lmv.losses import Huber, Quantile

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

NORMS = [1, 1.5, 2, np.inf]
KERNEL = Exponential(0.3)
CELLS = {
    "squared": lambda y, z: cp.square(cp.abs(y - z)),
    "hinge": lambda y, z: cp.pos(1 - cp.multiply(y, z)),
    "logistic": lambda y, z: cp.logistic(-cp.multiply(y, z)),
    Huber(0.2): lambda y, z: cp.huber(cp.abs(y - z), 0.2),
    Quantile(0.8): lambda y, z: cp.maximum(0.8 * (y - z), 0.2 * (z - y)),
}


def draw(seed, kind=float, rows=12, outputs=2):
    """With a repeated point, and by turns gaps and an intercept."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 1))
    x[-1] = x[0]
    y = np.exp(1j * x * rng.normal(0, 5, outputs)) + rng.normal(0, 0.3, (rows, outputs, 2)) @ [
        1,
        1j,
    ]
    y = y if kind is complex else y.imag if kind is float else np.sign(y.imag)
    if kind is int:
        y[1], y[2] = 1, -1
    if seed % 2:
        y[3:][rng.random((rows - 3, outputs)) < 0.2] = np.nan
    return x, y, {"fit_intercept": seed % 3 > 0}


def square(seed, kind=float):
    drawn = np.random.default_rng(seed).normal(0, 0.4, (2, 2, 2))
    return np.eye(2) + drawn @ ([1, 1j] if kind is complex else [1, 0])


def gram(model, x, centres):
    if isinstance(model.kernel, Kernel):
        return np.kron(model.kernel(x, centres), model.coupling_)
    return as_operator(model.kernel)(x, centres)


def row_norms(rows, p):
    sizes = cp.abs(rows)
    if p in (1, 2, np.inf):
        return cp.norm(sizes, p, axis=1)
    return cp.hstack([cp.pnorm(row, p, approx=False) for row in sizes])


def optimum(model, x, y, phi=lambda norm: norm):
    labelled = ~np.isnan(y).all(axis=1)
    x, y, is_complex = x[labelled], y[labelled], np.iscomplexobj(model.dual_coef_)
    centres, outputs = np.unique(x, axis=0), y.shape[1]
    coef = cp.Variable((len(centres), outputs), complex=is_complex)

    def at(points):
        flat = gram(model, points, centres) @ cp.vec(coef, "C")
        return cp.reshape(flat, (len(points), outputs), "C")

    values, known = at(x), np.nonzero(~np.isnan(y))
    if model.fit_intercept:
        values += np.ones((len(x), 1)) @ cp.Variable((1, outputs), complex=is_complex)
    norm = cp.sum(row_norms(coef, model.p))
    if model.space == "sharp":
        q = np.inf if model.p == 1 else 1 + 1 / (model.p - 1)
        norm = cp.max(row_norms(at(np.vstack([centres, np.linspace(0, 1, 7)[:, None]])), q))
    if not model.alpha_:
        problem = cp.Problem(cp.Minimize(norm), [values[known] == y[known]])
    else:
        loss = cp.sum(CELLS[model.loss](y[known], values[known])) / len(x)
        problem = cp.Problem(cp.Minimize(loss + model.alpha_ * phi(norm)))
    problem.solve(cp.CLARABEL, tol_feas=1e-9, tol_gap_abs=1e-9, tol_gap_rel=1e-9)
    return problem.solution.opt_val


def check(x, y, phi=lambda norm: norm, **keywords):
    model = GroupLassoRegressor(**keywords).fit(x, y)
    norm, known = model.function_.norm(), ~np.isnan(y)
    norm = getattr(norm, "value", norm)
    if model.alpha_:
        loss = CELLS[model.loss](y[known], cp.Constant(model.predict(x)[known])).value.sum()
        objective = loss / known.any(axis=1).sum() + model.alpha_ * phi(cp.Constant(norm)).value
        assert model.objective_ == pytest.approx(objective, rel=1e-8)
    else:
        assert_allclose(model.predict(x)[known], y[known], atol=3e-6)
        assert model.objective_ == pytest.approx(norm)
    best = optimum(model, x, y, phi)
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert model.solution_.lower_bound <= best * (1 + 1e-7)
    assert model.solution_.certified
    return model


@pytest.mark.parametrize(("p", "seed"), list(itertools.product(NORMS, range(3))))
def test_complex_labels_and_couplings(p, seed):
    x, y, options = draw(seed, complex)
    coupling = [None, square(seed, complex), square(seed)][seed]
    check(x, y, kernel=KERNEL, p=p, alpha_ratio=0.1 / 8**seed, coupling=coupling, **options)


def blocks(seed, kind):
    root = square(seed, kind)
    coupling = root @ root.conj().T
    return [
        PerOutput([KERNEL, Gaussian(0.2)]),
        PerOutput([Wendland(), KERNEL], coupling),
        Separable(KERNEL, coupling) + Separable(Gaussian(0.2), np.ones((2, 2))),
        lambda u, v: np.exp(-np.abs(u - v) / [0.2, 0.5]) * root,  # not symmetric
    ][seed % 4]


@pytest.mark.parametrize(("p", "seed"), list(itertools.product(NORMS, range(4))))
def test_block_kernels(p, seed):
    kind = [float, complex][(seed + NORMS.index(p)) % 2]
    x, y, options = draw(seed + NORMS.index(p) // 2, kind)
    check(x, y, kernel=blocks(seed, kind), p=p, alpha_ratio=0.02, **options)


@pytest.mark.parametrize(("seed", "p"), list(enumerate(NORMS)))
def test_interpolants(seed, p):
    x, y, options = draw(seed, complex, rows=8)
    check(x[:-1], y[:-1], kernel=KERNEL, p=p, alpha=0, coupling=square(seed, complex), **options)
    kernel = [PerOutput([KERNEL, Wendland()]), blocks(1, float)][seed // 2]
    check(x[:-1], y[:-1].real, kernel=kernel, p=p, alpha=0, **options)


PHIS = {
    "squared": cp.square,
    1.5: lambda t: cp.power(cp.pos(t), 1.5),
    np.expm1: lambda t: cp.exp(t) - 1,
    lambda t: max(t, 30 * t - 15): lambda t: cp.maximum(t, 30 * t - 15),
}


@pytest.mark.parametrize(("p", "seed"), list(itertools.product(NORMS, range(4))))
def test_convex_penalties(p, seed):
    x, y, options = draw(seed + NORMS.index(p))
    penalty, phi = list(PHIS.items())[seed]
    check(x, y, phi, kernel=KERNEL, p=p, alpha=0.01, penalty=penalty, **options)


def test_a_penalty_can_stop_inside_a_straight_piece_of_the_path():
    x, y, _ = draw(2, int, outputs=1)
    check(x, y, cp.square, kernel=KERNEL, alpha=0.02, penalty="squared", loss="hinge")


@pytest.mark.parametrize("penalty", [0.5, np.log1p, lambda t: t + np.floor(t)])
def test_any_other_penalty_takes_the_best_point_of_the_path(penalty):
    x, y, _ = draw(4)
    model = GroupLassoRegressor(KERNEL, alpha=0.05, penalty=penalty).fit(x, y)
    phi = penalty if callable(penalty) else np.sqrt
    path = GroupLassoRegressor(KERNEL).path(x, y, np.geomspace(1, 1e-3, 60))
    norms = np.array([step.function_.norm() for step in path])
    values = np.array([step.objective_ for step in path]) + 0.05 * phi(norms)
    values -= norms * [step.alpha_ for step in path]
    assert 0.97 * values.min() < model.objective_ <= values.min() * (1 + 1e-9)
    assert model.solution_.certified


def test_a_penalty_follows_the_same_path_by_default():
    x, y, _ = draw(4, rows=40)
    plain, squared = (GroupLassoRegressor(KERNEL, penalty=name) for name in ("norm", "squared"))
    assert_allclose(squared.fit(x, y).predict(x), plain.fit(x, y).predict(x), atol=1e-4)
    assert squared.domain_gap_exact_
    assert squared.domain_gap_ < 1e-6 * squared.objective_
    with pytest.raises(InputError, match="penalty: it falls"):
        GroupLassoRegressor(KERNEL, alpha=0.1, penalty=np.cos).fit(x, y)


@pytest.mark.parametrize(
    ("loss", "kind"),
    [("logistic", int), (Huber(0.2), float), (Huber(0.2), complex), (Quantile(0.8), float)],
)
@pytest.mark.parametrize(("seed", "p"), list(enumerate(NORMS)))
def test_further_losses(loss, kind, seed, p):
    x, y, options = draw(seed, kind)
    kernel = [KERNEL, blocks(0, float), blocks(1, float), KERNEL][seed]
    check(x, y, kernel=kernel, p=p, alpha_ratio=0.03, loss=loss, **options)


SHARP = [Brownian(-1), Brownian(0) + Wendland(), KERNEL, PerOutput([Brownian(-1), Wendland()])]


@pytest.mark.parametrize(("p", "seed"), list(itertools.product(NORMS, range(4))))
def test_the_sharp_space(p, seed):
    turn = (seed + NORMS.index(p)) % 4
    loss, kind = [("squared", float), ("squared", complex), ("hinge", int), (Huber(0.2), complex)][
        turn
    ]
    x, y, options = draw(turn + 2 * seed, kind, rows=8)
    check(x, y, kernel=SHARP[seed], p=p, alpha_ratio=0.4, loss=loss, space="sharp", **options)


def test_the_sharp_space_with_a_coupling_a_penalty_and_no_alpha():
    x, y, _ = draw(2, complex, rows=8)
    options = {"kernel": Brownian(-1), "space": "sharp"}
    plain = check(x, y, cp.square, alpha=0.3, penalty="squared", **options)
    coupled = GroupLassoRegressor(**plain.get_params(False) | {"coupling": square(0, complex)})
    assert_allclose(coupled.fit(x, y).predict(x), plain.predict(x), atol=1e-6)
    check(x[:-1], y[:-1], alpha=0, **options)
    with pytest.raises(InputError, match="exact norm"):
        GroupLassoRegressor("gaussian", space="sharp").fit(x, y)


@pytest.mark.parametrize("p", NORMS)
def test_real_data_in_any_phase_give_the_real_answer(p):
    x, y, _ = draw(2)
    model, phase = GroupLassoRegressor(KERNEL, p, alpha_ratio=0.05), np.exp([0.7j, -2j])
    real = model.fit(x, y).predict(x)
    assert_allclose(model.fit(x, y + 0j).predict(x), real)
    assert_allclose(model.fit(x, y * phase).predict(x), real * phase, atol=1e-5)


@pytest.mark.parametrize("loss", ["hinge", "logistic", "quantile", "sigmoid_difference"])
def test_a_loss_that_needs_an_order_refuses_complex_labels(loss):
    with pytest.raises(InputError, match="no meaning for complex"):
        GroupLassoRegressor(loss=loss).fit(*draw(0, complex)[:2])


@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize("kernel", [KERNEL, blocks(1, complex), blocks(3, complex)])
def test_complex_functions_reproduce(kernel, p):
    space = BanachSpace(kernel, p, square(0, complex) if kernel is KERNEL else None)
    (x, c, _), (at, d, _) = draw(0, complex, rows=3), draw(2, complex, rows=4)
    f, g = space.function(x[:2], c[:2]), space.sharp_function(at, d)
    assert f.norm() == pytest.approx(np.linalg.norm(c[:2], p, axis=1).sum())
    assert space.bilinear(f, g) == pytest.approx(np.sum(f(at) * d))
    top = g.norm()
    assert top.value == pytest.approx(np.linalg.norm(g(top.at[None])[0], space.q))
    assert abs(space.bilinear(f, g)) <= f.norm() * top.value
