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
from lmv.hilbert.reduction import Endpoints, Objective
from lmv.history import Trace
from lmv.linalg.grams import Matrix
from lmv.linalg.triangles import INDEFINITE
from lmv.solution import Status

_ROUNDS = 200
_STEPS = 300
_ENTERING = 80  # labels that enter per round in each direction, so a first set has both signs
# While more than _FEW labels enter, a round only reduces the violation to this share of itself.
_INEXACT_SHARE = 0.3
_FEW = 3
# The first ε is the smaller of two: one frees the labels within _FREED times the violation of
# their kink, and the other is this share of G's diagonal, scaled by the relative violation.
_FREED = 2.0
_OF_DIAGONAL = 0.5
_EPS_DECAY = 0.3
_SETTLED = 0.02  # a Newton step that gains less than this share of the proximal term is the last


def suits(labels: Labels) -> bool:
    return all(group.loss.is_straight for group in labels.groups)


class _Box(NamedTuple):
    """The bounds on each component of β."""

    low: Array
    high: Array

    def take(self, rows: Indices) -> "_Box":
        return _Box(self.low[rows], self.high[rows])

    def clip(self, beta: Array) -> Array:
        return np.minimum(np.maximum(beta, self.low), self.high)

    def violations(self, beta: Array, residual: Array) -> Array:
        """How far each z is on the wrong side of its kink: two rows, for a rise and a fall of β."""
        return np.array([residual * (beta < self.high), -residual * (beta > self.low)])


def solve_boxes(objective: Objective, matrices: Sequence[Matrix], trace: Trace) -> Endpoints:
    """The minimiser, found for each independent block of G in turn."""
    labels = objective.labels
    divisor = objective.reduction.divisor
    pieces = [np.array(group.loss.pieces(group.y)) for group in labels.groups]
    kinks = labels.gather(pieces)[0]
    bounds = labels.gather(pieces)[1:] / (2 * labels.count)
    beta = np.zeros((1, len(kinks)))
    z = np.zeros((1, len(kinks)))
    rounds = 0
    solved = True
    trace(beta, z)
    for cells, matrix, scale in matrices:
        unit = scale / divisor
        box = _Box(*(unit * bounds[:, cells]))
        for block_beta, residual, converged in _working_sets(matrix, kinks[cells], box):  # noqa: B007
            beta[0, cells] = box.clip(block_beta) / unit
            z[0, cells] = kinks[cells] - residual
            trace(beta, z)
            rounds += 1
        solved &= converged
    points = objective.at(_Box(*bounds).clip(beta))
    points.half_gradient[:] = 0  # a kink takes the slope that the dual gives it
    return Endpoints.of(points, Status.CONVERGED if solved else Status.MAX_ITERATIONS, rounds)


def _working_sets(gram: Array, kinks: Array, box: _Box) -> Iterator[tuple[Array, Array, bool]]:
    """Yield β, the residual t − z, and whether the KKT conditions hold, round by round."""
    beta = np.zeros(len(kinks))
    residual = kinks.copy()
    working = np.arange(0)
    root_diagonal = np.sqrt(gram.diagonal().clip(0))
    unit = np.abs(kinks).max() or 1.0
    box_width = np.mean(box.high - box.low)
    mean_diagonal = np.mean(root_diagonal**2) or 1.0
    for _ in range(_ROUNDS):
        violations = box.violations(beta, residual)
        error = violations.max()
        noise = 4 * EPS * (unit + root_diagonal.max() * (root_diagonal @ np.abs(beta)))
        yield beta, residual, error <= noise
        if error <= noise:
            return
        inside = (beta[working] > box.low[working]) & (beta[working] < box.high[working])
        working = working[inside | (np.abs(residual[working]) < error)]
        violations[:, working] = 0
        count = min(max(_ENTERING, int(np.count_nonzero(beta)) // 4), len(beta))
        worst = np.argpartition(-violations, count - 1)[:, :count]
        entering = worst[np.take_along_axis(violations, worst, axis=1) > noise]
        working = np.concatenate([working, entering])
        rows = gram.take(working, axis=0)
        first_eps = error * min(_FREED / box_width, _OF_DIAGONAL * mean_diagonal / unit)
        tolerance = max(_INEXACT_SHARE * error * (len(entering) > _FEW), noise / 2)
        ahead = _proximal(
            rows.take(working, 1),
            beta[working],
            residual[working],
            box.take(working),
            first_eps,
            tolerance,
        )
        residual -= (ahead - beta[working]) @ rows
        beta[working] = ahead


def _proximal(
    gram: Array, beta: Array, residual: Array, box: _Box, eps: float, tolerance: float
) -> Array:
    """A β in the box that violates the KKT conditions by at most the tolerance."""
    least_eps = 64 * EPS * (gram.trace() or 1.0)  # any less, and a singular G has no factor
    eps = max(eps, least_eps)
    centre = beta
    projected = beta
    for _ in range(_STEPS):
        unclipped = centre + residual / eps
        projected = box.clip(unclipped)
        error_in_beta = projected - beta
        step, change = _newton(gram, error_in_beta, (unclipped == projected).nonzero()[0], eps)
        decrease = float(error_in_beta @ change)
        length = _step_length(box, beta, unclipped, step, change, eps, decrease)
        beta = beta + length * step
        residual = residual - length * change
        projected = box.clip(centre + residual / eps)
        moved = projected - centre
        remaining = projected - beta
        settled = decrease <= _SETTLED * eps * (moved @ moved)
        arrived = remaining @ remaining <= EPS * (error_in_beta @ error_in_beta)
        if settled or arrived or not length:
            if box.violations(projected, residual - gram @ remaining).max() <= tolerance:
                break
            centre = projected
            eps = max(_EPS_DECAY * eps, least_eps)
    return projected


def _newton(gram: Array, error_in_beta: Array, free: Indices, eps: float) -> tuple[Array, Array]:
    """Newton's steps in β and in z. Components that are not `free` go to their bounds."""
    step = error_in_beta.copy()
    step[free] = 0
    change = gram @ step
    if len(free):
        rows = gram.take(free, axis=0)
        system = rows.take(free, axis=1)
        system.ravel()[:: len(free) + 1] += eps
        right = eps * error_in_beta[free] - change[free]
        _, step[free], failed = dposv(system.T, right, lower=True, overwrite_a=True)
        if failed:
            raise InputError(INDEFINITE)
        change += step[free] @ rows
    return step, change


def _step_length(
    box: _Box,
    beta: Array,
    unclipped: Array,
    step: Array,
    change: Array,
    eps: float,
    decrease: float,
) -> float:
    """The step length that about minimises the primal objective, whose first slope is −decrease."""
    drift = change / eps
    curvature = step @ change

    def slope(length: float) -> float:
        if not length:
            return -decrease
        return float((beta - box.clip(unclipped - length * drift)) @ change + length * curvature)

    if not decrease > 0 or slope(1) <= 1e-3 * decrease:
        return 1.0
    return float(brentq(slope, 0, 1, xtol=1e-12, rtol=0.03, disp=False))
