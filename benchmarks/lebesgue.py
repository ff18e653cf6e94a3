"""The Lebesgue constant in one dimension, beside a dense evaluation on a grid."""

import tracemalloc
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from benchmarks.harness import Section, main, timed
from lmv import lebesgue_constant
from lmv.kernels import Brownian, Exponential, Gaussian, Wendland

ACCURACY = 1e-6
DENSE_POINTS = 4000
GRIDS = [2, 11, 101, 1001, 10_001, 100_001]
SIZES = [1000, 4000, 100_000, 1_000_000]
KERNELS = {
    "Brownian(0) + Wendland()": Brownian(0) + Wendland(),
    "Exponential(0.1) + Exponential(1)": Exponential(0.1) + Exponential(1),
    "Exponential(1) + Brownian(−1)": Exponential(1) + Brownian(-1),
}

METHOD = """\
Λ over (0, 1), on one thread. The points are a shuffled, jittered grid on (0.1, 0.6), or on (0, 1)
for the Gaussian, whose scale is 1.5 spacings. The peer is SciPy's Cholesky solve for ‖K⁻¹k(x)‖₁ on
an even grid. It is given the coarsest grid, of 2, 11, 101, … points, whose maximum is no more than
1e-6 (relative) below lmv's lower bound, and finding that grid is not timed. A grid gives neither
a proof nor an upper bound. The peer is not run above 4,000 points: at 100,000 its K takes 80 GB.
The Gaussian has no linear-time path. Memory is lmv's peak allocation."""


def on_grid(kernel, points, count):
    factor = cho_factor(kernel(points), overwrite_a=True, check_finite=False)
    pieces = np.array_split(np.linspace(0, 1, count), 1 + count // 2000)
    weights = (cho_solve(factor, kernel(points, x), check_finite=False) for x in pieces)
    return max(1.0, *(np.abs(w).sum(axis=0).max() for w in weights))


def peer(kernel, points, check, seconds):
    """The peer's cells: its grid, its value, its time, and that time over lmv's."""
    if len(points) > DENSE_POINTS:
        return ["not run", "", "", ""]
    for count in GRIDS:
        if on_grid(kernel, points, count) >= check.lower * (1 - ACCURACY):
            taken, value = timed(partial(on_grid, kernel, points, count))
            return [f"{count:,}", f"{value:.7f}", f"{1e3 * taken:,.1f}", f"{taken / seconds:,.1f}"]
    return [f"short of it at {GRIDS[-1]:,}", "", "", ""]


def megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(name, kernel, size, low, high):
    rng = np.random.default_rng(0)
    points = low + (high - low) * (rng.permutation(size) + rng.uniform(0.1, 0.9, size)) / size
    call = partial(lebesgue_constant, kernel, points, (0, 1))
    seconds, check = timed(call)
    ours = [f"{check.lower:.7f}", f"{check.upper:.7f}", check.verdict, f"{1e3 * seconds:,.1f}"]
    return [
        name,
        f"{size:,}",
        *ours,
        f"{megabytes(call):.1f}",
        *peer(kernel, points, check, seconds),
    ]


def run(data):
    rows = [row(name, kernel, size, 0.1, 0.6) for name, kernel in KERNELS.items() for size in SIZES]
    rows += [row("Gaussian", Gaussian(1.5 / size), size, 0, 1) for size in (10, 100)]
    header = ["kernel", "points", "lower", "upper", "verdict", "lmv, ms", "lmv, MB"]
    header += ["peer's grid", "peer's value", "peer, ms", "peer / lmv"]
    return [Section("The Lebesgue constant on a line", METHOD, header, rows)]


if __name__ == "__main__":
    main(run)
