"""Kernels at the edge of what a factorisation takes, against the dense problem."""

from fractions import Fraction

import numpy as np
import pytest

import lmv
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel

RNG = np.random.default_rng(0)
X = RNG.random((100, 2))
Y = np.where(np.arange(100) < 60, np.sin(4 * X[:, 0]), np.nan)


class SameTenth(Kernel):
    def matrix(self, x, y):
        return x[:, :1].round(1) == y[:, 0].round(1)


def assert_solves_its_problem(model, X, y):
    expected = lmv.solve(model.problem(X, y)).objective
    assert model.fit(X, y).solution_.objective == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("keywords", [{}, {"gamma_w": 0.01}, {"gamma_w": 0.01, "landmarks": 75}])
def test_a_kernel_may_vanish_on_all_rows_of_an_output(keywords):
    t = np.r_[np.zeros(10), X[:70, 0]][:, None]
    y = np.c_[np.sin(3 * t), np.where(t == 0, 1 + X[:80, 1:], np.nan)]
    y[60:] = np.nan
    regions = {
        "start": {"where": {0: {"to": 0}}, "targets": [0, 1]},
        "later": {"where": {0: {"from": 1e-9}}, "targets": [0]},
    }
    model = lmv.LocalisedRegressor(regions, Brownian(0), **keywords)
    if "landmarks" not in keywords:
        assert_solves_its_problem(model, t, y)
    np.testing.assert_allclose(model.fit(t, y).predict(t)[:10, 1], y[:10, 1].mean())


@pytest.mark.parametrize("gamma_w", [0, Fraction(1, 100)])
def test_a_kernel_may_give_flags(gamma_w):
    assert_solves_its_problem(lmv.LocalisedRegressor(None, SameTenth(), gamma_w=gamma_w), X, Y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("step", [1, 3])
def test_a_kernel_that_gives_nan_is_refused(step):
    with pytest.raises(lmv.InputError, match="kernel: its matrix"):
        lmv.MultiviewRegressor(kernel=Gaussian(1e-200)).fit(X[::step], Y[::step])


def test_the_cube_takes_no_landmarks_where_memory_is_short(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.0015")
    model = lmv.LocalisedRegressor(None, Exponential(0.02), gamma_a=0.1, gamma_w=1e-3)
    assert model.fit(X, Y).landmarks_
    assert model.set_params(method="cube").fit(X, Y).landmarks_ == 0


@pytest.mark.parametrize("cls", [lmv.MultiviewRegressor, lmv.GroupLassoRegressor])
def test_a_number_is_no_coupling(cls):
    with pytest.raises(lmv.InputError, match=r"coupling: 0\.5 is no square matrix"):
        cls(coupling=0.5).fit(X, Y)
