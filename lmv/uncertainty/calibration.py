"""Intervals and probabilities, from what fits made of labels that they had not seen."""

from itertools import cycle
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, stdtrit

from lmv.arrays import Array, Indices
from lmv.rules import Rule, is_number
from lmv.validation import deal_by_class

LEVEL = Rule(lambda v: is_number(v) and 0 < v < 1, "a number above 0 and below 1, such as 0.9")

FOLDS = 5
ENOUGH = 400
"""Hidden rows, after which more fits would hardly change a calibration."""

_TRUSTED = 40  # misses at which their own quantile counts as much as Student's
_TAILS = 4  # degrees of freedom beyond the largest miss, as real errors have heavy tails
_FLOORS = np.append(0, 10 ** np.arange(-6, 0.1, 0.25))  # as shares of the mean variance
_REFINEMENTS = 2  # more would let a few rows without a gap set the scale alone
_CLEAR = 4  # nats. The least floor is taken that comes this near to the likeliest
_DOUBT = 0.5  # labels' worth that is taken off the true classes, or no miss would mean certainty
_SHARPNESS, _SPREAD = 2.0, 3.0  # the prior of t, and the spread of its logarithm


def some_folds(units: Indices, classes: Indices) -> Indices:
    """For rows in a random order. With many, few folds hide enough and the others are −1."""
    count = max(FOLDS, len(units) // ENOUGH)
    folds = deal_by_class(units, classes, count)
    return np.where(folds * len(units) < 0.9 * ENOUGH * count, folds, -1)


def floors(errors: Array, deviations: Array) -> Array:
    """For each output, a deviation to add in quadrature, where the errors clearly ask for one.

    A process can be sure of a label that the model misses, and that one miss would set the scale.
    """
    found = np.zeros(errors.shape[1])
    for output in np.flatnonzero(np.nansum(np.abs(errors * deviations), axis=0)):
        known = ~np.isnan(errors[:, output] * deviations[:, output])
        squares, variances = errors[known, output] ** 2, deviations[known, output] ** 2
        tried = variances.mean() * _FLOORS
        sums = variances + tried[:, None]
        costs = len(squares) * np.log(np.mean(squares / sums, axis=1)) + np.log(sums).sum(axis=1)
        found[output] = np.sqrt(tried[np.argmax(costs / 2 <= costs.min() / 2 + _CLEAR)])
    return found


class Misses:
    """Hidden labels' errors over the deviations that the process gave them, with NaN for none."""

    def __init__(self, table: Array) -> None:
        self._each = [np.abs(column[~np.isnan(column)]) for column in table.T]
        self.scales = np.array([np.sqrt(own @ own / (len(own) or np.nan)) for own in self._each])
        """What turns each output's deviation into a standard deviation."""

    def widened(self, deviations: Array, doubts: Array) -> Array:
        """With `doubts` that are standard deviations already, and so must escape the `scales`."""
        return np.hypot(deviations, doubts / np.where(self.scales > 0, self.scales, 1))

    def reach(self, levels: Any) -> Array:
        """The half widths of intervals in deviations, with the outputs along the last axis."""
        each = zip(self._each, self.scales, strict=True)
        return np.stack([_reach(own, scale, np.asarray(levels)) for own, scale in each], axis=-1)

    def levels(self, misses: Array) -> Array:
        """The least level whose interval holds each of these misses."""
        levels = np.linspace(0, 0.999, 1000)
        each = zip(np.abs(misses.T), cycle(self.reach(levels).T))  # a curve has one for all
        return np.column_stack([np.interp(own, reach, levels, right=1) for own, reach in each])


def calibrated_with(doubts: Array, errors: Array, deviations: Array) -> Array:
    """The deviations of these errors, `widened` by about the scales that they then give."""
    found = np.hypot(deviations, doubts)
    for _ in range(_REFINEMENTS):
        found = Misses(errors / found).widened(deviations, doubts)
    return found


def _reach(misses: Array, scale: float, levels: Array) -> Array:
    """Student's quantile is steady on few misses, and their own is right for any shape."""
    if not (count := len(misses)):
        return np.full(levels.shape, np.nan)
    ranks = np.linspace(0, count / (count + 1), count + 1)
    beyond = stdtrit(_TAILS, (1 + levels) / 2) / stdtrit(_TAILS, (1 + ranks[-1]) / 2)
    own = np.interp(levels, ranks, np.sort(np.append(misses, 0))) * np.maximum(beyond, 1)
    share = count / (count + _TRUSTED)
    return np.asarray(share * own + (1 - share) * scale * stdtrit(count, (1 + levels) / 2))


def by_class(decisions: Array) -> Array:
    """A column for each class, where two had one between them."""
    return np.hstack([-decisions, decisions]) if decisions.shape[1] == 1 else decisions


def sharpness(decisions: Array, labels: Array) -> float:
    """The t for which softmax(t · decisions) fits hidden labels best. A label is ± its weight."""
    decisions, labels = by_class(decisions), by_class(labels)
    count, classes = labels.shape
    doubt = _DOUBT / (count + 2)
    shares = np.where(labels > 0, 1 - doubt, doubt / (classes - 1)) * np.abs(labels)

    def cost(log: float) -> float:
        logs = log_softmax(_SHARPNESS * np.exp(log) * decisions, axis=1)
        return float((log / _SPREAD) ** 2 / 2 - np.vdot(shares, logs))

    return float(_SHARPNESS * np.exp(minimize_scalar(cost, bounds=(-10, 15)).x))
