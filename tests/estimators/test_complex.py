"""Complex scalars in the Hilbert models, against cvxpy and against solves in complex numbers."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lmv
from lmv import InputError, LocalisedRegressor, MultiviewRegressor, Problem
from lmv.kernels import Exponential, Gaussian, Kernel, PerOutput, Separable
from lmv.losses import Huber
from tests.steps import held_out

pytestmark = pytest.mark.filterwarnings("error")

KERNEL = Gaussian(0.4)
COUPLING = np.array([[1, 0.5j], [-0.5j, 1]])
FIXED = {"gamma_a": 1e-3, "gamma_w": 0, "standardize_targets": False}


def normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


def table(rows=30, gaps=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((rows, 1))
    y = np.exp(4j * x) * [1, 2 - 1j] + 0.05 * normal(rng, rows, 2)
    y[rng.random(y.shape) < gaps] = np.nan
    return x, y


def twin(gram, across, y, gamma=1e-3):
    known = ~np.isnan(y)
    shift, cells = gamma * known.any(axis=1).sum(), known.ravel()
    beta = np.linalg.solve(gram[np.ix_(cells, cells)] + shift * np.eye(cells.sum()), y[known])
    return (across[:, cells] @ beta).reshape(-1, y.shape[1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_problem_of_complex_blocks(seed):
    rng, loss = np.random.default_rng(seed), ["squared", Huber(0.3)][seed % 2]
    root, smooth, dims = normal(rng, 7, 7), normal(rng, 7, 2), [2, 1, 3, 1]
    labels = [normal(rng, 2), None, np.array([1j, np.nan]), 2.0]
    combine = [None, None, normal(rng, 2, 3), [[1j]]]
    manifold = [sparse.csr_array, np.array][seed // 2](smooth @ smooth.conj().T)
    gram = root @ root.conj().T
    problem = Problem.from_blocks(gram, manifold, dims, labels, combine, loss, 0.5, 0.1)
    w = cp.Variable(7, complex=True)
    f = root @ w
    r = cp.abs(cp.hstack([f[:2] - labels[0], combine[2][:1] @ f[3:6] - 1j, 1j * f[6:] - 2]))
    cost = cp.sum(cp.huber(r, 0.3) if seed % 2 else r**2) / 3 + 0.5 * cp.sum_squares(w)
    best = cp.Problem(cp.Minimize(cost + 0.1 * cp.sum_squares(smooth.conj().T @ f))).solve(
        cp.CLARABEL
    )
    found = lmv.solve(problem)
    assert found.objective == pytest.approx(best, rel=1e-6)
    assert problem.objective(found.coef) == pytest.approx(found.objective)
    assert_allclose(gram @ found.coef, f.value, atol=1e-3)
    assert found.certified
    assert problem.residual(found.coef) < 1e-8


def test_a_complex_minimum_is_proved():
    x = np.linspace(0, 1, 5)
    labels = np.exp(3j * x) + np.array([0, 0, 4j, 0, 0])
    problem = Problem.from_blocks(KERNEL(x), None, [1] * 5, labels, None, "exp_squared", 0.01)
    found = lmv.solve(problem, certify=True)
    assert found.certified
    assert abs(KERNEL(x)[2] @ found.coef - np.exp(1.5j)) < 0.2
    assert lmv.solve(problem, 4, method="cube").objective >= found.objective * (1 - 1e-9)


def swirl(u, v):
    return np.exp(-np.abs(u - v) + 3j * (u - v)) * COUPLING


@pytest.mark.parametrize("rows", [8, 40])
@pytest.mark.parametrize(
    "kernel", [Separable(KERNEL, COUPLING), PerOutput([KERNEL, Exponential(1)], COUPLING), swirl]
)
@pytest.mark.parametrize("kind", [MultiviewRegressor, LocalisedRegressor])
def test_estimators_equal_a_solve_in_complex_numbers(kind, kernel, rows):
    (x, y), new = table(rows), np.array([[0.1], [0.77]])
    model = kind(None, kernel, **FIXED).fit(x, y)
    blocks = lmv.kernels.operators.as_operator(kernel)
    assert_allclose(model.predict(new), twin(blocks(x), blocks(new, x), y), atol=1e-8)
    assert_allclose(
        model.set_params(**model.chosen_).fit(x, y).transduction_,
        twin(blocks(x), blocks(x), y),
        atol=1e-8,
    )


def test_real_labels_keep_a_complex_coupling():
    x, y = table(gaps=0)
    model = MultiviewRegressor(kernel=KERNEL, coupling=[[1, "0.5i"], ["-0.5j", 1]], **FIXED)
    gram = np.kron(KERNEL(x), COUPLING)
    assert_allclose(model.fit(x, y.real).predict(x), twin(gram, gram, y.real), atol=1e-8)
    assert_allclose(model.coupling_, COUPLING)
    assert_allclose(model.set_params(coupling="correlation").fit(x, y).coupling_, np.corrcoef(y.T))


def test_complex_combinations():
    x, y = table(gaps=0)
    weights = np.array([[1, 1j], [0, 2 - 1j]])
    regions = {"all": {"combine": {"u": {"a": 1, "b": 1j}, "v": {"b": "2-1j"}}}}
    model = LocalisedRegressor(regions, KERNEL, coupling=None, **FIXED)
    model.fit(x, frame := pd.DataFrame(y, columns=["u", "v"]))
    gram = np.kron(KERNEL(x), weights @ weights.conj().T)
    assert_allclose(model.predict(x), twin(gram, gram, y), atol=1e-8)
    f, h = model.function_, np.array([1j, 2])
    assert f.inner(f.section(x[:1], h)) == pytest.approx(np.vdot(h, f(x[:1])))
    assert model.problem(x, frame).objective(f.coef) == pytest.approx(model.solution_.objective)


@pytest.mark.parametrize("loss", ["squared", Huber(0.1), {"type": "exp_squared", "width": 0.3}])
def test_real_data_in_any_phase_give_the_real_answer(loss):
    x, y = table()
    y, phase = np.where(np.isnan(y), np.nan, y.real), np.exp([0.4j, 2j])
    model = MultiviewRegressor(None, KERNEL, loss, None, 1e-3, 1e-3, graph="plain", starts=4)
    real = model.fit(x, y).predict(x)
    assert_allclose(model.fit(x, y + 0j).predict(x), real)
    assert_allclose(model.fit(x, y * phase + 5j).predict(x), real * phase + 5j, atol=1e-6)


def test_held_out_labels_are_those_of_a_refit():
    x, y = table(gaps=0)
    model, hidden = MultiviewRegressor(kernel=KERNEL, coupling=COUPLING, **FIXED), np.arange(30) < 6
    held = held_out(model.fit(x, y), np.where(hidden, 0, -1))
    model.set_params(gamma_a=1e-3 * 30 / 24).fit(x[~hidden], y[~hidden])
    assert_allclose(held[hidden], model.predict(x[hidden]), atol=1e-8)


@pytest.mark.parametrize("kind", [MultiviewRegressor, lmv.GroupLassoRegressor])
def test_the_defaults_learn_and_say_how_sure_they_are(kind):
    (x, y), (new, truth) = table(50), table(300, 0, 1)
    model = kind().fit(x, y)
    assert model.score(new, truth) > 0.98
    lower, upper = model.predict_interval(new)
    for part in (np.real, np.imag):
        assert 0.8 < np.mean((part(lower) < part(truth)) & (part(truth) < part(upper))) < 0.99
    std = model.predict(new, return_std=True)[1]
    assert np.isrealobj(std)
    assert 0.05 < np.median(std) < 0.15
    assert model.suggest(new, 3, return_targets=True)[1].shape == (3, 2)


def test_a_rare_target_borrows_its_phase_from_another():
    rng = np.random.default_rng(0)
    x = rng.random((50, 1))
    truth = np.exp(20j * x) * [1, 1j]
    y = np.where(np.arange(50)[:, None] < [50, 10], truth + 0.02 * normal(rng, 50, 2), np.nan)
    model = MultiviewRegressor().fit(x, y)
    assert np.abs(model.predict(x) - truth).mean() < 0.1
    again = MultiviewRegressor(**model.chosen_).fit(x, y)
    assert_allclose(again.predict(x), model.predict(x), atol=1e-6)
    far = np.exp(20j * np.array([[1.4]])) * [1, 1j]
    assert abs(model.predict([[1.4]], known=far * [1, np.nan]) - far)[0, 1] < 0.3


def test_the_lebesgue_constant_of_complex_blocks():
    points, x = np.array([0.2, 0.45, 0.8]), np.linspace(0, 1, 4001)

    def kernel(u, v):
        return np.exp(-((u - v) ** 2) / 0.1) + 0.5 * np.exp(-((u - v) ** 2) + 6j * (u - v))

    weights = np.linalg.solve(kernel(points[:, None], points), kernel(points[:, None], x))
    check = lmv.lebesgue_constant(kernel, points, (0, 1))
    assert check.lower == pytest.approx(np.abs(weights).sum(axis=0).max(), rel=1e-5)
    assert (
        lmv.lebesgue_constant(Separable(Exponential(1), COUPLING), points).verdict == "admissible"
    )
    blocks = PerOutput([KERNEL, Exponential(1)], COUPLING)
    cardinal = np.linalg.solve(blocks(points), blocks(points, x[::8]))
    found = lmv.check_admissibility(blocks, points, (0, 1), p=1).lebesgue
    assert found.lower == pytest.approx(np.abs(cardinal).sum(axis=0).max(), rel=1e-4)
    assert lmv.lebesgue_constant(blocks, points, (0, 1)).verdict == "not_admissible"


class Wave(Kernel):
    def matrix(self, x, y):
        return np.exp(1j * (x - y.T))


def test_no_imaginary_part_is_dropped():
    x, y = table(gaps=0)
    for call, cause in [
        (lambda: MultiviewRegressor(loss="hinge").fit(x, y), "no meaning for complex"),
        (lambda: LocalisedRegressor(loss="quantile").fit(x, y), "no meaning for complex"),
        (lambda: Problem.from_blocks([[1]], None, [1], [1j], loss="sigmoid"), "no meaning"),
        (lambda: Problem.from_blocks([[1, 1j], [1j, 1]], None, [2], [[1, 1]]), "conjugate"),
        (lambda: MultiviewRegressor(coupling=[[1, 1j], [1j, 1]]).fit(x, y), "conjugate"),
        (
            lambda: lmv.MultiviewClassifier(coupling=np.eye(2) + COUPLING).fit(x, x[:, 0] > 0.5),
            "real",
        ),
        (lambda: MultiviewRegressor(kernel=Wave()).fit(x, y), "as a function"),
        (lambda: lmv.lebesgue_constant(Wave(), [0, 1]), "as a function"),
        (lambda: KERNEL(y), "coordinates are real"),
        (lambda: MultiviewRegressor(None, KERNEL).fit(x, y.real).predict(x, known=y), "complex"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
