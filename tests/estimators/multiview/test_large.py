"""Landmarks, memory and rounding: what only larger tables show."""

import io
import time
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_moons

from lmv import InputError, LocalisedRegressor, MultiviewClassifier, MultiviewRegressor, progress
from lmv.hilbert.graphs import PLAIN
from lmv.kernels import Exponential, Gaussian


def sheet(rows, labels):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, 2))
    truth = np.sin(2 * X[:, 0]) * X[:, 1]
    y = np.where(np.arange(rows) < labels, truth + 0.1 * rng.normal(size=rows), np.nan)
    return X, y, truth


def peak_floats(fit):
    tracemalloc.start()
    try:
        fit()
        return tracemalloc.get_traced_memory()[1] / 8
    finally:
        tracemalloc.stop()


def test_auto_is_exact_while_that_fits_and_says_when_it_is_not(monkeypatch):
    X, y, _ = sheet(4000, 100)
    model = MultiviewRegressor(
        kernel={"type": "gaussian", "scale": "median"}, gamma_a=1e-6, gamma_w=1e-5
    )
    exact = model.fit(X, y).transduction_
    monkeypatch.setenv("LMV_MEMORY_GB", "0.25")
    assert model.fit(X[:500], y[:500]).landmarks_ == 0
    assert model.fit(X, y)._fitted.report.facts == {"landmarks": 1000, "neighbor_recall": 1}
    np.testing.assert_allclose(model.transduction_, exact, atol=1e-6)
    with pytest.raises(InputError, match="Set landmarks to 'auto'"):
        model.set_params(landmarks=0).fit(X, y)
    with pytest.raises(InputError, match="fewer landmarks"):
        model.set_params(landmarks=3999).fit(X, y)


def test_a_supervised_fit_stays_exact_on_any_number_of_rows():
    X, y, truth = sheet(100_000, 200)
    model = MultiviewRegressor(gamma_w=0)
    assert peak_floats(lambda: model.fit(X, y)) < 100_000 * 200 / 3
    assert model.landmarks_ == 0
    assert model.score(X[:999], truth[:999]) > 0.98


def test_many_labels_on_landmarks_hold_no_tall_matrix(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "1")
    X, y, truth = sheet(80_000, 70_000)
    model = MultiviewRegressor(kernel=Exponential(1), gamma_a=1e-7, gamma_w=1e-7, landmarks=200)
    assert peak_floats(lambda: model.fit(X, y)) < 70_000 * 200
    assert model.solution_.converged
    assert 0.9 < model.neighbor_recall_ <= 1
    assert model.score(X[-999:], truth[-999:]) > 0.999


def test_regions_on_landmarks_hold_no_tall_matrix():
    X, y, truth = sheet(60_000, 300)
    east = {"where": {0: {"from": 0}}, "kernels": Exponential(2)}
    model = LocalisedRegressor({"west": {"where": {0: {"to": 0}}}, "east": east}, Exponential(1))
    model.set_params(gamma_a=1e-3, gamma_w=1e-5, landmarks=150)
    assert peak_floats(lambda: model.fit(X, y)) < 60_000 * 300
    assert np.count_nonzero(model.solution_.coef) == 2 * model.landmarks_ == 300
    assert 0.9 < model.neighbor_recall_ <= 1
    assert model.score(X[-999:], truth[-999:]) > 0.98


def test_landmarks_follow_the_manifold_and_the_seed():
    X, classes = make_moons(3000, noise=0.05, random_state=0)
    y = np.where(np.arange(3000) < 6, classes, -1)
    first, again, other = (
        MultiviewClassifier(landmarks=50, random_state=seed).fit(X, y) for seed in (None, None, 1)
    )
    assert (
        first.score(X, classes)
        > 0.99
        > 0.9
        > MultiviewClassifier(gamma_w=0).fit(X, y).score(X, classes)
    )
    np.testing.assert_array_equal(first.dual_coef_, again.dual_coef_)
    assert not np.array_equal(first.dual_coef_ != 0, other.dual_coef_ != 0)


@pytest.mark.parametrize("gamma_b", [0, 0.1])
def test_a_tiny_gamma_a_on_a_smooth_kernel_gives_the_minimum(gamma_b):
    """K is singular to rounding and γ_W / γ_A is 1e9. The reference solves no normal equation."""
    X, y, _ = sheet(300, 30)
    kernels, zero = [Gaussian(1), Gaussian(2)], np.zeros((300, 300))
    model = MultiviewRegressor(
        [[0, 1]] * 2, kernels, gamma_a=1e-10, gamma_w=0.1, gamma_b=gamma_b, graph=["plain"] * 2
    ).fit(X, y)
    first, second, smooth = (
        vectors * np.sqrt(np.maximum(values, 0))
        for values, vectors in map(
            np.linalg.eigh, [*(kernel(X) for kernel in kernels), PLAIN.laplacian(X).toarray()]
        )
    )
    mean, centre = np.hstack([first, second]) / 2, y[:30].mean()
    stacked = np.vstack(
        [
            mean[:30] / np.sqrt(30),
            1e-5 * np.eye(600),
            np.sqrt(0.1) * np.block([[smooth.T @ first, zero], [zero, smooth.T @ second]]),
            np.sqrt(gamma_b) * np.hstack([first, -second]),
        ]
    )
    weights = np.linalg.lstsq(stacked, np.pad((y[:30] - centre) / np.sqrt(30), (0, 1500)))[0]
    np.testing.assert_allclose(model.predict(X), mean @ weights + centre, atol=1e-5)


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_fit_shows_progress_on_a_terminal_only(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress.shown("Quick"):
        list(progress.steps([1, 2], "Stepping"))
    assert screen.getvalue() == ""
    monkeypatch.setattr(progress, "DELAY", 0)
    with progress.shown("Slow"):
        for _ in progress.steps(range(500 if terminal else 2), "Stepping"):
            if "Stepping" in screen.getvalue():
                break
            time.sleep(0.01)
    assert ("Stepping" in screen.getvalue()) == terminal
