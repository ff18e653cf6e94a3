"""The labels that a robust loss is there to ignore, which must not choose its kernel or width.

A plain kernel is fitted to all labels, and then to the half whose misses lie closest together. That
core takes in each label that it predicts, and drops each that the rest of it does not.
"""

from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.gp.examples import BATCH, Examples
from lmv.gp.pilot import Pilot, learn_pilot
from lmv.progress import blocks

_ROUNDS = 8
_FAR = 4.0  # standard deviations
_QUARTILE = 0.6745  # the median size of a standard normal value
_LEAST_SCALE = 0.01  # of the spread of the labels, which may have no noise at all
_FEWEST = 8  # labels, among fewer of which none stands out


class Screened(NamedTuple):
    inliers: Mask
    guess: Array
    """The labels, with a prediction in place of each outlier."""
    scale: float
    """The root mean square by which the other inliers miss an inlier."""


def screen(examples: Examples, trusted: Mask) -> Screened:
    """For one output with a label in every row. Those that are not `trusted` are outliers."""
    y, rows = examples.y[:, 0], np.sort(examples.order[trusted[examples.order]][:BATCH])
    if len(rows) < _FEWEST or not np.ptp(y[rows]):
        return Screened(trusted, np.where(trusted, y, y[rows].mean()), float(y[rows].std()))
    core = rows
    for turn in range(_ROUNDS):
        kept = examples.take(core)
        pilot, fitted = learn_pilot(kept), core
        guess, scores = _misses(pilot, kept, fitted, examples, rows)
        # A core that holds outliers overstates the noise, which its median miss does not.
        limit = _FAR * min(1, np.median(scores[np.isin(rows, core)]) / _QUARTILE * 1.5)
        limit = max(limit, float(np.median(scores)))
        core = rows[scores <= limit] if turn else rows[_densest_half(y[rows] - guess)]
        if np.array_equal(core, fitted):
            break
    if len(rows) < len(y):
        guess, scores = _misses(pilot, kept, fitted, examples, np.arange(len(y)))
    inliers = trusted & (scores <= limit)
    scale = max(np.sqrt(np.mean((y - guess)[inliers] ** 2)), _LEAST_SCALE * y[rows].std())
    return Screened(inliers, np.where(inliers, y, guess), float(scale))


def _densest_half(values: Array) -> Mask:
    ranked, half = np.sort(values), len(values) // 2
    first = np.argmin(ranked[half:] - ranked[:-half])
    return np.asarray((ranked[first] <= values) & (values <= ranked[first + half]))


def _misses(
    pilot: Pilot, kept: Examples, core: Indices, examples: Examples, rows: Indices
) -> tuple[Array, Array]:
    """What the core predicts for each label without it, and by how many deviations it misses."""
    (kernel, noise), ((centre,), (spread,)) = pilot, kept.moments
    inverse = np.linalg.inv(kernel.matrix(kept.points, kept.points) + noise * np.eye(len(core)))
    beta = inverse @ kept.standard[:, 0]
    mean, variance = np.empty((2, len(rows)))
    for part in blocks(len(rows), 2**19, "Looking for outliers", BATCH):
        x = examples.points[rows[part]]
        across = kernel.matrix(x, kept.points)
        mean[part] = across @ beta
        variance[part] = kernel.matrix(x, x).diagonal() - np.vecdot(across @ inverse, across)
    variance = np.maximum(variance, 0) + noise
    own = np.searchsorted(rows, core)
    variance[own] = 1 / inverse.diagonal()
    mean[own] = kept.standard[:, 0] - beta * variance[own]
    guess = centre + spread * mean
    return guess, np.abs(examples.y[rows, 0] - guess) / spread / np.sqrt(variance)
