import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import lmv
from lmv import InputError, ToyRegressor
from tests.steps import prepare, reloaded, solve


def table(points, dims, labels):
    X = pd.DataFrame(points, columns=["x1", "x2"]).assign(region=np.array(dims, dtype=float))
    return X, np.array([[*(label or []), np.nan, np.nan][:2] for label in labels])


@pytest.fixture(scope="module")
def example(cases):
    case = cases("paper_example")
    return case, *table(case["points"], case["problem"]["dims"], case["problem"]["labels"])


def by_the_formulas(x, dims, labels, sigma, alpha, gamma_a, gamma_i):
    r = cdist(x, x)
    weights = np.exp(-(r**2) / (2 * sigma**2))
    laplacian = np.diag(weights.sum(axis=1)) - weights
    first, second = np.diag([1, 0]), np.diag([0, 1])
    gram = np.kron(np.exp(-(r**2) / sigma**2), first) + np.kron(np.exp(-alpha * r), second)
    manifold = np.kron(laplacian, first) + np.kron(np.diag(np.diag(laplacian)), second)
    cells = np.ix_(*[np.ravel([[True, dim == 2] for dim in dims])] * 2)
    blocks = gram[cells], manifold[cells]
    return lmv.Problem.from_blocks(*blocks, dims, labels, None, "exp_squared", gamma_a, gamma_i)


@pytest.mark.parametrize("method", ["reduced", "cube"])
def test_the_defaults_solve_example_3_11(example, method):
    case, X, y = example
    model = ToyRegressor(method=method, starts=8).fit(X, y)
    assert model.solution_.objective == pytest.approx(0.8185994021, abs=1e-9)
    assert model.solution_.residual < 1e-8
    assert model.solution_.certified
    assert_allclose(model.solution_.coef, case["coef"], atol=1e-8)
    values = np.array(case["problem"]["gram"]) @ case["coef"]
    assert_array_equal(np.isnan(model.transduction_[:, 1]), X.region == 1)
    assert_allclose(model.predict(X)[np.isfinite(model.transduction_)], values, atol=1e-8)


def test_its_blocks_are_the_papers(example):
    case, X, y = example
    problem = ToyRegressor().problem(X, y)
    assert_allclose(problem.gram, case["problem"]["gram"], rtol=1e-12)
    assert_allclose(problem.manifold, case["problem"]["manifold"], atol=1e-15)


@pytest.mark.parametrize(("rows", "share"), [(7, 0.5), (7, 0), (70, 0.5), (70, 0), (70, 1)])
def test_one_preparation_serves_every_setting(rows, share):
    rng = np.random.default_rng(rows)
    x, dims = rng.uniform(size=(rows, 2)), 1 + (rng.uniform(size=rows) < share)
    labels = [list(rng.normal(size=dim)) if j < 4 else None for j, dim in enumerate(dims)]
    X, y = table(x, dims, labels)
    prepared = prepare(ToyRegressor(), X)
    for setting in [(0.3, 2, 0.1, 1), (0.3, 5, 0.1, 1), (0.2, 5, 0.1, 1), (0.2, 5, 0.3, 0)]:
        expected = lmv.solve(by_the_formulas(x, dims, labels, *setting))
        model = solve(ToyRegressor(*setting), prepared, y)
        assert model.solution_.objective == pytest.approx(expected.objective, rel=1e-10)
        assert_allclose(model.solution_.coef, expected.coef, atol=1e-7)
        assert_allclose(reloaded(model, X, y).predict(X), model.predict(X))


def test_a_second_output_in_the_first_region_is_refused(example):
    _, X, y = example
    with pytest.raises(InputError, match="region '1' does not have that output"):
        ToyRegressor().fit(X, np.nan_to_num(y))
