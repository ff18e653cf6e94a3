import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

from lmv import MultiviewRegressor
from lmv.gp import operator
from lmv.hilbert import sample
from lmv.kernels import Gaussian, radial
from lmv.linalg.cache import Cache, budget
from tests.steps import held_out, prepare, solve


@dataclass
class Unhashable:
    scale: float


def test_a_step_runs_once_for_equal_values():
    cache, calls = Cache(), []

    def step(*values):
        calls.append(values)
        return len(calls)

    results = [cache(step, np.arange(n), [Unhashable(s)]) for n, s in [(2, 1), (3, 1), (2, 2)] * 2]
    assert results == [1, 2, 3, 1, 2, 3]


def test_large_results_leave_before_the_next_is_built(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.001")
    cache, made, alive = Cache(), [], []

    def step(share, _):
        alive.append(sum(own() is not None for own in made))
        made.append(weakref.ref(result := np.zeros(int(share * budget()), np.uint8)))
        return result

    for number, share in enumerate([0.4] * 4 + [5] * 3):
        cache(step, share, number)
    assert alive == [0, 1, 1, 1, 1, 0, 0]
    assert cache(step, 5, 6) is made[-1]()


def test_a_preparation_is_freed_without_the_garbage_collector():
    X = np.random.default_rng(0).random((100, 2))
    model = MultiviewRegressor()
    gc.disable()
    try:
        prepared = prepare(model, X)
        solve(model, prepared, np.where(X[:, 0] < 0.5, X[:, 1], np.nan))
        cache = weakref.ref(prepared.cache)
        del prepared
        assert cache() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("targets", "hidden"), [(8, 8), (3, 1)])
def test_a_sweep_learns_each_target_once_for_each_set_of_its_labels(targets, hidden, monkeypatch):
    calls = []
    learnt = operator.LearntScalar(Gaussian(1), 0.1)
    monkeypatch.setattr(operator, "learn_scalar", lambda *given: calls.append(given) or learnt)
    X, y = np.hsplit(np.random.default_rng(0).random((40, 2 + targets)), [2])
    folds = np.where(np.arange(targets) < hidden, np.arange(40)[:, None] % 10, -1)
    model = MultiviewRegressor()
    prepared = prepare(model, X)
    for gamma in (0.1, 0.01):
        held_out(solve(model.set_params(gamma_a=gamma), prepared, y), folds, prepared.cache)
    assert len(calls) == targets + 10 * hidden


def test_a_views_kernel_and_the_joint_graph_share_its_median(monkeypatch):
    calls, median = [], radial.median_distance
    for module in (radial, sample):
        monkeypatch.setattr(module, "median_distance", lambda x: calls.append(x) or median(x))
    X = np.random.default_rng(0).random((50, 2))
    model = MultiviewRegressor([[0], [1]], Gaussian("median"), gamma_w=0.1).fit(X, X[:, 0])
    assert len(calls) == 2
    assert model.kernels_[1] == Gaussian(median(X[:, 1:]))
