"""The designs of the starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lmv
from lmv.history import histories
from lmv.starts import StartDesign
from tests.hilbert.problems import random_blocks
from tests.steps import prepare, run_starts

DESIGNS = ["latin", "sobol", "random"]


def has_one_in_each_stratum(points):
    strata = np.sort((len(points) * points).astype(int), axis=0)
    return (np.arange(len(points)) == strata.T).all()


def test_each_design_has_its_own_balance():
    latin, sobol, random = (StartDesign(name, 5).points(range(256), 7) for name in DESIGNS)
    assert all(map(has_one_in_each_stratum, np.split(latin, 4)))
    assert not has_one_in_each_stratum(latin)
    assert all(has_one_in_each_stratum(sobol[:count]) for count in (2, 8, 64, 256))
    assert (np.histogram2d(*sobol.T[:2], 16, [(0, 1)] * 2)[0] == 1).all()
    assert not has_one_in_each_stratum(random[:64])
    assert stats.kstest(random.ravel(), "uniform").pvalue > 0.01


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("size", [3, 300])
def test_a_start_depends_on_its_number_and_the_seed_alone(name, size):
    points = StartDesign(name, 5).points(range(4200), size)
    for starts in (range(1), range(7), range(61, 70), range(4090, 4101)):
        assert_array_equal(StartDesign(name, 5).points(starts, size), points[starts])
    assert len(np.unique(points, axis=0)) == len(points)
    assert not np.isin(StartDesign(name, 6).points(range(8), 3), points[:8]).any()


def test_bad_designs_are_refused():
    problem = lmv.Problem.from_blocks(**random_blocks(0, 4, [lmv.losses.as_loss("exp_squared")]))
    with pytest.raises(lmv.InputError, match=r"design.*sobol"):
        lmv.solve(problem, design="halton")
    with pytest.raises(lmv.InputError, match="at most 21,201"):
        StartDesign("sobol").points(range(2), 30_000)


@pytest.mark.parametrize(
    "model",
    [
        lmv.MultiviewRegressor(kernel="exponential", gamma_a=0.01, gamma_w=0),
        lmv.LocalisedRegressor(kernels="exponential", gamma_a=0.01, gamma_w=0, method="cube"),
        lmv.GroupLassoRegressor(alpha_ratio=0.3),
    ],
    ids=lambda model: model.name,
)
def test_a_model_takes_its_design_to_its_solve_and_its_search(model):
    X = np.linspace(0, 1, 8)[:, None]
    y, points = np.sin(3 * X[:, 0]), []
    model.set_params(loss={"type": "exp_squared", "width": 1}, starts=3)
    for design in DESIGNS:
        with histories():
            points.append(model.set_params(design=design).fit(X, y).solution_.starts.start_point)
            searched = run_starts(model, prepare(model, X), y, range(1, 3))
        assert_allclose(searched.start_point, points[-1][1:], atol=1e-9)
    assert len(np.unique(np.round([drawn[1] for drawn in points], 6), axis=0)) == 3
