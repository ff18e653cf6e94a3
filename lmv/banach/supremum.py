"""The largest norm that a kernel expansion takes over the kernel's whole domain."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lmv.arrays import Array
from lmv.banach.norms import row_norms
from lmv.kernels.base import Kernel, is_exponential, is_piecewise_linear
from lmv.kernels.products import product

_DRAWS = 256
_CLIMBERS, _TRIALS, _ROUNDS = 8, 8, 12


@dataclass(frozen=True, eq=False)
class Supremum:
    value: float
    at: Array
    """A point at which `value` is taken."""
    exact: bool
    """If false, `value` is the largest of a sample, and the supremum may be larger."""


def supremum(kernel: Kernel, centres: Array, vectors: Array, q: float) -> Supremum:
    """sup over x of ‖Σ k(x, x_i) v_i‖_q."""

    def heights(x: Array) -> Array:
        return row_norms(product(kernel, x, centres, vectors), q)

    ends = np.reshape(kernel.interval or (), (-1, centres.shape[1]))
    points = np.concatenate([centres, ends])
    if not len(centres):
        return Supremum(0.0, points[0] if len(points) else np.zeros(centres.shape[1]), True)
    # On a line, piecewise-linear terms make the norm convex between centres. With exponentials of
    # one scale, a value combines those at the nearest centres, with positive weights that add up
    # to at most 1. Either way the norm is largest at a centre or at an end of the domain.
    exact = centres.shape[1] == 1 and (is_piecewise_linear(kernel) or is_exponential(kernel))
    points, values = (points, heights(points)) if exact else _search(heights, points)
    return Supremum(float(values.max()), points[values.argmax()], exact)


def _search(heights: Callable[[Array], Array], points: Array) -> tuple[Array, Array]:
    """Draws points in the box around these, then climbs from the best in shrinking steps."""
    rng = np.random.default_rng(0)
    low, high = points.min(axis=0), points.max(axis=0)
    drawn = rng.uniform(low, high, (_DRAWS, len(low)))
    points = np.concatenate([points, np.clip(drawn, low, high)])
    values = heights(points)
    best = np.argsort(-values)[:_CLIMBERS]
    points, values = points[best], values[best]
    for shrink in 0.1 * 0.6 ** np.arange(_ROUNDS):
        moves = shrink * (high - low) * rng.normal(size=(_TRIALS, *points.shape))
        moves[0] = 0
        trials = np.clip(points + moves, low, high)
        found = heights(trials.reshape(-1, len(low))).reshape(_TRIALS, -1)
        points, values = trials[found.argmax(axis=0), np.arange(len(points))], found.max(axis=0)
    return points, values
