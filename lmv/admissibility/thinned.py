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
from lmv.admissibility.peak import climb
from lmv.admissibility.verdict import LebesgueCheck, searched, unknown, worst
from lmv.arrays import EPS, Array, Indices
from lmv.kernels import Kernel
from lmv.kernels.products import gram_on

KEPT = 256
"""How many evenly spread points are kept, besides those near the widest gaps."""
_GAPS = 4
_ROUNDS = 3


def thinned_constant(kernel: Kernel, points: Array, box: Box) -> LebesgueCheck:
    """A refutation, or "undetermined"."""
    x = np.unique(points[:, 0])
    knots = np.concatenate([box.low, x, box.high])
    widths, span = np.diff(knots), x[-1] - x[0]
    widest = np.argpartition(widths, -_GAPS)[-_GAPS:]
    sides = np.union1d([0, len(x)], widest[widths[widest] > span / KEPT])
    gaps = np.column_stack([knots[sides], knots[sides + 1]])
    # Each step of the product's running sums and recurrences may round.
    rounding = 8 * EPS * (len(x) + 16)
    kept = _thin(x, gaps.ravel(), 4 * math.sqrt(rounding * span * box.width[0]))
    scalar, gram = BlockKernel.of_scalar(kernel), gram_on(kernel, x[:, None])
    checks = []
    for _ in range(_ROUNDS):
        cardinal = Cardinal(scalar, x[kept, None], 1, scalar.bound(box, 1))
        if not cardinal.trusted:
            checks.append(unknown(x[:1], ILL_CONDITIONED))
            break
        witness, coef = _highest(cardinal, gaps), np.zeros(len(x))
        coef[kept] = cardinal.extremal(witness[None])[0][0]
        value = coef[kept] @ kernel.matrix(cardinal.points, witness[None])[:, 0]
        sizes, error = np.abs(gram @ coef), rounding * cardinal.kappa * np.abs(coef).sum()
        lower = float((value - error) / (sizes.max() + error))
        checks.append(searched(lower, math.inf, witness, x[:1]))
        if value - error <= 1 or sizes.max() <= 1 + error:
            break
        kept = np.union1d(kept, _overshoots(sizes, kept, 1 + error))
    return worst(checks)


def _overshoots(sizes: Array, kept: Indices, level: float) -> Indices:
    """The highest point between each two kept ones, where it is above the level."""
    peaks = np.array([start + sizes[start:stop].argmax() for start, stop in pairwise(kept)])
    highest: Indices = peaks[np.argsort(-sizes[peaks], kind="stable")[:KEPT]]
    return highest[sizes[highest] > level]


def _thin(x: Array, edges: Array, closest: float) -> Indices:
    """Evenly spread points, and ever closer ones towards each edge of a gap.

    They keep about `closest` apart: opposite signs on close points need large coefficients, which
    magnify rounding.
    """
    even = np.linspace(x[0], x[-1], int(np.clip((x[-1] - x[0]) / closest, 2, KEPT)))
    steps = closest * 2.0 ** np.arange(24)
    steps = steps[steps < even[1] - even[0]]
    inner = edges[(edges >= x[0]) & (edges <= x[-1])]
    places = np.append(even, inner[:, None] + np.append(0, steps))
    above = np.searchsorted(x, places)
    below = np.searchsorted(x, (inner[:, None] - steps).ravel(), side="right") - 1
    return np.unique(np.clip(np.append(above, below), 0, len(x) - 1))


def _highest(cardinal: Cardinal, gaps: Array) -> Array:
    """The highest point inside these gaps. Elsewhere thinning has made gaps that are not there."""
    samples = np.linspace(gaps[:, 0], gaps[:, 1], 33, axis=1)
    best = cardinal.lebesgue(samples.reshape(-1, 1)).argmax()
    gap = Box(*gaps[best // 33, :, None])
    start = gap.clip(samples.reshape(-1, 1)[best, None])
    return np.asarray((climb(cardinal, gap, start, gap.width / 32) if len(gap.free) else start)[0])
