"""`hinge` and `quantile`, whose dual is a quadratic programme over a box, by working sets.

With the kinks t, β minimises ½ βᵀG β − tᵀβ between two bounds. At the minimum all but a few labels
are at a bound, so only those few need a factor. Their set is found by proximal steps: each adds
½ ε ‖β − β₀‖², which keeps a singular G regular, and is solved by Newton's method in the primal.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.optimize import brentq

from lmv.arrays import EPS, Array, Indices
from lmv.errors import InputError
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import Ends, Objective
from lmv.history import Trace
from lmv.linalg.grams import Matrix
from lmv.linalg.triangles import INDEFINITE
from lmv.solution import Status

_ROUNDS, _STEPS = 200, 300
_ENTERING = 80  # labels a round in each direction, which keeps both signs in a first set
_ROUGH = 0.3  # the share of its error that a round aims at, while many labels still enter
_FEW = 3
# A first ε frees the labels within two errors of their kink, or is half of G's diagonal.
_WIDE, _OF_DIAGONAL, _FALL = 2.0, 0.5, 0.3
_SETTLED = 0.02  # of the proximal term: a Newton step that gains less ends its problem


def suits(labels: Labels) -> bool:
    return all(group.loss.is_straight for group in labels.groups)


class _Box(NamedTuple):
    low: Array
    high: Array

    def take(self, rows: Indices) -> "_Box":
        return _Box(self.low[rows], self.high[rows])

    def clip(self, beta: Array) -> Array:
        return np.minimum(np.maximum(beta, self.low), self.high)

    def violations(self, beta: Array, short: Array) -> Array:
        """How far each z is on the wrong side of its kink: two rows, for a rise and a fall of β."""
        return np.array([short * (beta < self.high), -short * (beta > self.low)])


def solve_boxes(objective: Objective, matrices: Sequence[Matrix], trace: Trace) -> Ends:
    labels, divisor = objective.labels, objective.reduction.divisor
    pieces = [np.array(group.loss.pieces(group.y)) for group in labels.groups]
    kinks, ends = labels.gather(pieces)[0], labels.gather(pieces)[1:] / (2 * labels.count)
    beta, z, rounds, solved = np.zeros((1, len(kinks))), np.zeros((1, len(kinks))), 0, True
    trace(beta, z)
    for cells, matrix, scale in matrices:
        unit = scale / divisor
        box = _Box(*(unit * ends[:, cells]))
        for own, short, there in _working_sets(matrix, kinks[cells], box):  # noqa: B007
            beta[0, cells], z[0, cells] = box.clip(own) / unit, kinks[cells] - short
            trace(beta, z)
            rounds += 1
        solved &= there
    points = objective.at(_Box(*ends).clip(beta))
    points.mismatch[:] = 0  # a kink takes the slope that the dual gives it
    return Ends.of(points, Status.CONVERGED if solved else Status.MAX_ITERATIONS, rounds)


def _working_sets(gram: Array, kinks: Array, box: _Box) -> Iterator[tuple[Array, Array, bool]]:
    """After each round: β, t − z, and whether no label is wrong by more than rounding."""
    beta, short, kept = np.zeros(len(kinks)), kinks.copy(), np.arange(0)
    roots, unit = np.sqrt(gram.diagonal().clip(0)), np.abs(kinks).max() or 1.0
    reach, size = np.mean(box.high - box.low), np.mean(roots**2) or 1.0
    for _ in range(_ROUNDS):
        violations = box.violations(beta, short)
        error, noise = violations.max(), 4 * EPS * (unit + roots.max() * (roots @ np.abs(beta)))
        yield beta, short, error <= noise
        if error <= noise:
            return
        inside = (beta[kept] > box.low[kept]) & (beta[kept] < box.high[kept])
        kept = kept[inside | (np.abs(short[kept]) < error)]
        violations[:, kept] = 0
        count = min(max(_ENTERING, int(np.count_nonzero(beta)) // 4), len(beta))
        worst = np.argpartition(-violations, count - 1)[:, :count]
        new = worst[np.take_along_axis(violations, worst, axis=1) > noise]
        kept = np.concatenate([kept, new])
        rows = gram.take(kept, axis=0)
        first = error * min(_WIDE / reach, _OF_DIAGONAL * size / unit)
        goal = max(_ROUGH * error * (len(new) > _FEW), noise / 2)
        ahead = _proximal(rows.take(kept, 1), beta[kept], short[kept], box.take(kept), first, goal)
        short -= (ahead - beta[kept]) @ rows
        beta[kept] = ahead


def _proximal(gram: Array, beta: Array, short: Array, box: _Box, eps: float, goal: float) -> Array:
    """A β in the box at which no label is wrong by more than the goal."""
    least = 64 * EPS * (gram.trace() or 1.0)  # any less, and a singular G has no factor
    eps, centre, wanted = max(eps, least), beta, beta
    for _ in range(_STEPS):
        aim = centre + short / eps
        miss = (wanted := box.clip(aim)) - beta
        step, change = _newton(gram, miss, (aim == wanted).nonzero()[0], eps)
        gain = float(miss @ change)
        length = _length(box, beta, aim, step, change, eps, gain)
        beta, short = beta + length * step, short - length * change
        moved = (wanted := box.clip(centre + short / eps)) - centre
        off = wanted - beta
        settled = gain <= _SETTLED * eps * (moved @ moved)
        arrived = off @ off <= EPS * (miss @ miss)
        if settled or arrived or not length:
            if box.violations(wanted, short - gram @ off).max() <= goal:
                break
            centre, eps = wanted, max(_FALL * eps, least)
    return wanted


def _newton(gram: Array, miss: Array, free: Indices, eps: float) -> tuple[Array, Array]:
    """The steps in β and in z. The other labels go straight to their bounds."""
    step = miss.copy()
    step[free] = 0
    change = gram @ step
    if len(free):
        rows = gram.take(free, axis=0)
        system = rows.take(free, axis=1)
        system.ravel()[:: len(free) + 1] += eps
        right = eps * miss[free] - change[free]
        _, step[free], failed = dposv(system.T, right, lower=True, overwrite_a=True)
        if failed:
            raise InputError(INDEFINITE)
        change += step[free] @ rows
    return step, change


def _length(
    box: _Box, beta: Array, aim: Array, step: Array, change: Array, eps: float, gain: float
) -> float:
    """About where the primal objective is least along the step. Its slope starts at −gain."""
    drift, bend = change / eps, step @ change

    def slope(length: float) -> float:
        if not length:
            return -gain
        return float((beta - box.clip(aim - length * drift)) @ change + length * bend)

    if not gain > 0 or slope(1) <= 1e-3 * gain:
        return 1.0
    return float(brentq(slope, 0, 1, xtol=1e-12, rtol=0.03, disp=False))
