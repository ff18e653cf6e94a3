"""A lower bound on Λ in O(m) memory, for exponential kernels added to Brownian or Wendland ones.

Any f = Σ c_i k(·, x_i) has |f(x)| ≤ Λ max |f(x_i)|. Here f interpolates ±1 on a few hundred of the
points, and one fast product with K gives its values on all of them. Where it overshoots, those
points join in for another round.
"""

import math
from itertools import pairwise

import numpy as np

from lmv.admissibility.blocks import BlockKernel
from lmv.admissibility.cardinal import ILL_CONDITIONED, Cardinal
from lmv.admissibility.domain import Box
from lmv.admissibility.peak import local_maxima
from lmv.admissibility.verdict import LebesgueCheck, searched, unknown, worst
from lmv.arrays import EPS, Array, Indices
from lmv.kernels import Kernel
from lmv.kernels.products import gram_on

KEPT_POINTS = 256
"""How many evenly spread points are kept, besides those near the widest gaps."""
_GAPS = 4  # so many of the widest gaps are searched, besides those at the two ends
_GAP_SAMPLES = 33
_ROUNDS = 3


def thinned_constant(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck:
    """A check that refutes (A4) or is undetermined, since it gives no upper bound."""
    x = np.unique(points[:, 0])
    span = x[-1] - x[0]
    knots = np.concatenate([box.low, x, box.high])
    widths = np.diff(knots)
    widest = np.argpartition(widths, -_GAPS)[-_GAPS:]
    searched_gaps = np.union1d([0, len(x)], widest[widths[widest] > span / KEPT_POINTS])
    gaps = np.column_stack([knots[searched_gaps], knots[searched_gaps + 1]])
    # Each step of the product's running sums and recurrences may round.
    rounding = 8 * EPS * (len(x) + 16)
    kept = _thin(x, gaps.ravel(), 4 * math.sqrt(rounding * span * box.width[0]))
    scalar = BlockKernel.of_scalar(kernel)
    gram = gram_on(kernel, x[:, None])
    checks = []
    for _ in range(_ROUNDS):
        cardinal = Cardinal(scalar, x[kept, None], 1, scalar.bound(box, 1))
        if not cardinal.trusted:
            checks.append(unknown(x[:1], ILL_CONDITIONED))
            break
        witness = _highest_in_gaps(cardinal, gaps)
        coef = np.zeros(len(x))
        coef[kept] = cardinal.extremal(witness[None])[0][0]
        at_witness = coef[kept] @ kernel.matrix(cardinal.points, witness[None])[:, 0]
        at_points = np.abs(gram @ coef)
        error = rounding * cardinal.kappa * np.abs(coef).sum()
        lower = float((at_witness - error) / (at_points.max() + error))
        checks.append(searched(lower, math.inf, witness, x[:1]))
        if at_witness - error <= 1 or at_points.max() <= 1 + error:
            break
        kept = np.union1d(kept, _overshoots(at_points, kept, 1 + error))
    return worst(checks)


def _overshoots(values: Array, kept: Indices, level: float) -> Indices:
    """The highest point between each two kept ones, where it is above the level."""
    peaks = np.array([start + values[start:stop].argmax() for start, stop in pairwise(kept)])
    highest: Indices = peaks[np.argsort(-values[peaks], kind="stable")[:KEPT_POINTS]]
    return highest[values[highest] > level]


def _thin(x: Array, edges: Array, closest: float) -> Indices:
    """The points to keep: evenly spread ones, and ever closer ones towards each edge of a gap.

    They keep about `closest` apart: opposite signs on close points need large coefficients, which
    magnify rounding.
    """
    even = np.linspace(x[0], x[-1], int(np.clip((x[-1] - x[0]) / closest, 2, KEPT_POINTS)))
    steps = closest * 2.0 ** np.arange(24)
    steps = steps[steps < even[1] - even[0]]
    inner = edges[(edges >= x[0]) & (edges <= x[-1])]
    places = np.append(even, inner[:, None] + np.append(0, steps))
    above = np.searchsorted(x, places)
    below = np.searchsorted(x, (inner[:, None] - steps).ravel(), side="right") - 1
    return np.unique(np.clip(np.append(above, below), 0, len(x) - 1))


def _highest_in_gaps(cardinal: Cardinal, gaps: Array) -> Array:
    """Where the Lebesgue function is highest in these gaps. Other gaps are due to the thinning."""
    samples = np.linspace(gaps[:, 0], gaps[:, 1], _GAP_SAMPLES, axis=1).reshape(-1, 1)
    best = cardinal.lebesgue(samples).argmax()
    gap = Box(*gaps[best // _GAP_SAMPLES, :, None])
    start = gap.clip(samples[best, None])
    if not len(gap.free):
        return np.asarray(start[0])
    return np.asarray(local_maxima(cardinal, gap, start, gap.width / (_GAP_SAMPLES - 1))[0])
