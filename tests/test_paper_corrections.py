"""Each place where lmv departs from the first paper, with the printed form shown to fail."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, root
from scipy.spatial.distance import cdist
from scipy.stats import qmc

import lmv
from lmv.hilbert.solvers.cube import half_width
from lmv.kernels import Exponential, Gaussian
from lmv.solution import Starts, Status

LABELLED = 3  # the example's first three coefficients belong to its l = 2 labelled points


@pytest.fixture(scope="module")
def toy(cases):
    case = cases("paper_example")
    blocks = case["problem"]
    return SimpleNamespace(
        problem=lmv.Problem.from_blocks(**blocks),
        points=np.array(case["points"]),
        dims=blocks["dims"],
        K=np.array(blocks["gram"]),
        M=np.array(blocks["manifold"]),
        y=np.concatenate(blocks["labels"][:2]),
        gamma_a=blocks["gamma_a"],
        gamma_i=blocks["gamma_i"],
        minimiser=np.array(case["coef"]),
        published=np.array(case["published_coef"]),
    )


def residuals_and_weights(toy, a):
    """z − y, and each labelled point's exp(−‖z − y‖²) repeated for its components."""
    r = toy.K[:LABELLED] @ a - toy.y
    return r, np.exp(-np.array([r[0] ** 2, r[1:] @ r[1:], r[1:] @ r[1:]]))


def with_terms(toy, a, pull, manifold=None):
    """a + (γ_I/γ_A) M K a, plus pull / (l γ_A) in the labelled rows."""
    h = a + toy.gamma_i / toy.gamma_a * (toy.M @ toy.K if manifold is None else manifold) @ a
    h[:LABELLED] += pull / (2 * toy.gamma_a)
    return h


def corrected(toy, a, manifold=None):
    r, weights = residuals_and_weights(toy, a)
    return with_terms(toy, a, weights * r, manifold)


def printed(toy, a):
    """(3.29)–(3.30): the weight is on a_j and not on y_i, and j runs over labelled points only."""
    weighted = residuals_and_weights(toy, a)[1] * a[:LABELLED]
    return with_terms(toy, a, toy.K[:LABELLED, :LABELLED] @ weighted - toy.y)


def derivative(function, a, step=1e-6):
    moves = step * np.eye(len(a))
    return np.array([function(a + move) - function(a - move) for move in moves]).T / (2 * step)


def outlier_problem(case, repeat=False):
    x = np.array(case["points"]).reshape(len(case["points"]), -1)
    r = cdist(*[np.vstack([x, x[:1]]) if repeat else x] * 2)
    weights = np.exp(-(r**2) / (2 * 0.08**2))
    labels = [np.atleast_1d(label) for label in case["labels"]]
    return lmv.Problem.from_blocks(
        np.exp(-r / 0.3),
        np.diag(weights.sum(axis=1)) - weights,
        [1] * len(r),
        labels + [None] * (len(r) - len(labels)),
        loss="exp_squared",
        gamma_a=case["gamma_a"],
        gamma_i=case["gamma_i"],
    )


def test_the_corrected_system_is_the_gradient(toy):
    for a in np.random.default_rng(0).normal(size=(5, 9)):
        gradient = derivative(toy.problem.objective, a)
        assert_allclose(2 * toy.gamma_a * toy.K @ corrected(toy, a), gradient, atol=1e-6)
        assert toy.problem.residual(a) == pytest.approx(norm(corrected(toy, a)))


def test_the_minimiser_meets_remark_3_8(toy):
    r, weights = residuals_and_weights(toy, toy.minimiser)
    left = 4 * (toy.gamma_i * toy.M @ toy.K + toy.gamma_a * np.eye(9)) @ toy.minimiser
    assert_allclose(left, np.pad(-2 * weights * r, (0, 6)), atol=1e-9)


def test_the_printed_system_is_not_stationarity(toy):
    assert norm(printed(toy, toy.minimiser)) > 9
    found = root(lambda a: printed(toy, a), toy.published)
    assert norm(found.fun) < 1e-8
    assert norm(derivative(toy.problem.objective, found.x)) > 1
    assert toy.problem.objective(found.x) > toy.problem.objective(np.zeros(9))


def test_the_printed_systems_jacobian_inherits_the_fault(toy):
    """K times the true Jacobian is a Hessian, so it is symmetric."""
    right, wrong = (
        toy.K @ derivative(lambda a, system=system: system(toy, a), toy.minimiser)
        for system in (corrected, printed)
    )
    assert np.abs(right - right.T).max() < 1e-6
    assert np.abs(wrong - wrong.T).max() > 1e-3


def test_equation_3_24_needs_the_manifold_term(toy):
    r, weights = residuals_and_weights(toy, toy.minimiser)
    assert abs(toy.minimiser[0] + weights[0] * r[0] / (2 * toy.gamma_a)) > 0.1
    assert norm(corrected(toy, toy.minimiser)) < 1e-9


def test_equations_3_4_and_3_5_need_a_matrix_product(toy):
    """They print M_ij K(x_i, x_j), an entrywise product where the blocks are diagonal."""
    assert norm(corrected(toy, toy.minimiser, manifold=toy.M * toy.K)) > 1


def test_the_published_vector_is_worse_than_the_zero_function(toy):
    assert toy.problem.objective(toy.published) == pytest.approx(5.7170, abs=5e-5)
    assert toy.problem.objective(np.zeros(9)) == pytest.approx(0.8846, abs=5e-5)
    solution = lmv.solve(toy.problem)
    assert solution.objective == pytest.approx(0.8185994021, abs=1e-9)
    assert solution.certified
    assert_allclose(solution.coef, [0.42725, 0, 0, 0.222755, 0.19987, 0, 0, 0, 0], atol=5e-7)


def test_the_published_vector_meets_eight_of_the_nine_printed_equations(toy):
    """So this K and this M are the paper's."""
    assert np.count_nonzero(np.abs(printed(toy, toy.published)) < 0.007) == 8


def test_the_examples_second_region_has_its_signs_swapped(toy):
    def in_second(x):
        return ((x >= [-1, 0.25]) & (x <= [-0.25, 1])).all(axis=1)

    second = np.array(toy.dims) == 2
    assert np.flatnonzero(second).tolist() == [1, 4, 5]
    assert not in_second(toy.points).any()
    assert in_second(-toy.points[second]).all()


def test_the_diagonal_of_3_40_shrinks_a_constant_output():
    x = np.random.default_rng(0).uniform(size=(20, 2))
    X = np.c_[x, np.full(20, 2)]
    y = np.where(np.arange(20)[:, None] < 4, [1.0, 1.0], np.nan)
    shared = {"loss": "squared", "gamma_a": 1e-4}
    frame = pd.DataFrame(X, columns=["x1", "x2", "region"])
    paper = lmv.ToyRegressor(sigma=0.5, alpha=2, gamma_i=10, **shared).fit(frame, y)
    graph = lmv.Graph(kind="full", width=0.5, normalized=False)
    kernels = {0: Gaussian(0.5), 1: Exponential(0.5)}
    ours = lmv.LocalisedRegressor(None, kernels, gamma_w=10, graph=graph, **shared)
    ours.set_params(standardize_targets=False).fit(x, y)
    assert_allclose(paper.transduction_[:, 0], ours.transduction_[:, 0], atol=1e-8)
    assert_allclose(paper.transduction_[:, 1], 0, atol=0.01)
    assert_allclose(ours.transduction_[:, 1], 1, atol=0.01)


def test_minimising_the_residual_finds_no_root_where_minimising_the_objective_does(cases):
    case = cases("outliers")[0]
    problem, y = outlier_problem(case), np.ravel(case["labels"])
    seen, scale = problem.gram[: len(y)], len(y) * problem.gamma_a
    linear = np.eye(60) + problem.gamma_i / problem.gamma_a * problem.manifold @ problem.gram

    def system(a):
        r = seen @ a - y
        return linear @ a + np.pad(r * np.exp(-(r**2)), (0, 60 - len(y))) / scale

    def jacobian(a):
        r = seen @ a - y
        bend = ((1 - 2 * r**2) * np.exp(-(r**2)))[:, None] * seen
        return linear + np.pad(bend, ((0, 60 - len(y)), (0, 0))) / scale

    delta = half_width(problem)
    for start in delta * (2 * qmc.LatinHypercube(60, rng=0).random(8) - 1):
        found = least_squares(system, start, jacobian, (-delta, delta), ftol=1e-6)
        assert found.success
        assert problem.residual(found.x) == pytest.approx(norm(found.fun))
        assert norm(found.fun) > 0.1
    solution = lmv.solve(problem, starts=8, method="cube")
    assert solution.objective == pytest.approx(case["objective"], abs=1e-8)


def test_remark_3_10_must_not_compare_residuals_that_are_rounding():
    """The second start is lower, and its residual is larger only by rounding."""
    objective, residual = np.array([0.5, 0.3]), np.array([1e-15, 2e-15])
    starts = Starts(
        objective,
        residual,
        np.full(2, Status.CONVERGED),
        np.ones(2, dtype=int),
        *np.empty((2, 2, 0)),
    )
    assert not residual[1] < residual[0]
    assert starts.accepted.tolist() == [True, True]
    assert starts.best == 1


def test_the_cube_grows_without_bound(toy, cases):
    first, *_, largest = cases("outliers")
    assert half_width(toy.problem) == pytest.approx(4.6, abs=0.05)
    assert half_width(outlier_problem(largest)) == pytest.approx(354, abs=0.5)
    repeated = outlier_problem(first, repeat=True)
    with pytest.raises(lmv.InputError, match="repeated row"):
        lmv.solve(repeated, method="cube")
    assert lmv.solve(repeated).converged


def test_the_printed_sigmoid_cannot_classify():
    def fitted(loss):
        problem = lmv.Problem.from_blocks(np.eye(2), None, [1, 1], [[1], [-1]], None, loss, 0.01)
        return np.sign(lmv.solve(problem).coef).tolist()

    assert fitted("sigmoid_difference") == [1, 1]
    assert fitted("sigmoid") == [1, -1]
