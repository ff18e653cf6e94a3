"""The rows whose labels are expected to beat the best so far by the most, picked as a batch.

Each pick is the row that most raises the expected best of the batch. Only the earlier picks' labels
are sampled. Given those, a candidate's label is normal under each draw, so its gain is exact.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import erfcx, logsumexp, ndtr, ndtri

from lmv.arrays import Array, Indices, Mask
from lmv.gp.predictive import Predictive
from lmv.uncertainty.twins import Twins

_SHORTLIST = 600
_SURE = 0.25  # the share of it that goes to the very best. The rest is drawn in proportion to gain
_SAMPLES = 512  # of the picks' labels, over all draws
_LEAST_VARIANCE = 1e-10  # the share of a label's variance that the picks leave at least


class Leads(NamedTuple):
    """By how much each candidate's label may beat the best so far, by draw and row."""

    means: Array
    deviations: Array
    slopes: Array
    """For each draw, what turns its warped labels into these units."""

    @classmethod
    def of(cls, labels: Predictive, best: float, sign: int) -> Self:
        """`sign` is 1 where large labels are good, and −1 where small ones are."""
        slopes = 1 / labels.warp.slope(np.array([[best]]))
        leads = sign * (labels.means - labels.warp(np.array([[best]])))
        return cls(slopes * leads, slopes * labels.deviations, slopes)

    def take(self, rows: Indices) -> "Leads":
        return Leads(self.means[:, rows], self.deviations[:, rows], self.slopes)

    def chances(self) -> Array:
        return np.asarray(ndtr(self.means / self.deviations).mean(axis=0))


def log_improvement(means: Array, deviations: Array) -> Array:
    """log E max(Y, 0) for a normal Y. Its logarithm still ranks rows that have almost no chance."""
    z = means / deviations
    tail = -np.abs(z).clip(max=1e6)
    logs = -(tail**2) / 2 + np.log(1 / np.sqrt(2 * np.pi) + tail / 2 * erfcx(-tail / np.sqrt(2)))
    ahead = z > 0
    logs[ahead] = np.log(z[ahead] + np.exp(logs[ahead]))
    return np.asarray(logs + np.log(deviations))


def shortlist(leads: Leads, copies: Indices, count: int) -> Indices:
    """The rows among which a batch is built, from what each would gain alone.

    The very best often crowd on one peak, so others are drawn too. Equal rows, which have the same
    number in `copies`, come last. The rows must be in an order that looks random.
    """
    size = max(_SHORTLIST, 2 * count)
    gains = logsumexp(log_improvement(leads.means, leads.deviations), axis=0)
    keys = gains + np.random.default_rng(0).gumbel(size=len(gains))
    is_repeat = np.ones(len(gains), bool)
    is_repeat[np.unique(copies, return_index=True)[1]] = False
    keys[np.lexsort([-gains, is_repeat])[: int(_SURE * size)]] = np.inf
    return np.sort(np.lexsort([-keys, is_repeat])[:size])


def pick(leads: Leads, covariances: Array, twins: Twins, count: int) -> Indices:
    """`covariances` are those of the warped labels by draw. Their diagonal is not read."""
    draws, rows = leads.means.shape
    samples = _SAMPLES // draws
    rng = np.random.default_rng(0)
    strata = np.tile(ndtri((np.arange(samples) + 0.5) / samples), (draws, 1))
    means = leads.means[:, None].repeat(samples, axis=1)  # by draw, sample and row
    variances = leads.deviations**2
    least = _LEAST_VARIANCE * variances
    best = np.zeros((draws, samples, 1))
    free = np.ones((rows, 1), bool)
    picks = np.empty(min(count, rows), np.intp)
    factor = np.zeros((draws, len(picks), rows))  # the rows of a Cholesky factor
    for turn in range(len(picks)):
        gains = logsumexp(log_improvement(means - best, np.sqrt(variances)[:, None]), axis=(0, 1))
        allowed: Mask = twins.preferred(free)[:, 0]
        row = picks[turn] = np.flatnonzero(allowed)[gains[allowed].argmax()]
        free[row] = False
        twins.pick(row)
        column = leads.slopes**2 * covariances[:, row]
        column -= np.einsum("dk,dkr->dr", factor[:, :turn, row], factor[:, :turn])
        column[:, row] = variances[:, row]
        factor[:, turn] = column = column / np.sqrt(variances[:, row, None])
        means += rng.permuted(strata, axis=1)[:, :, None] * column[:, None]
        variances = np.maximum(variances - column**2, least)
        best = np.maximum(best, means[:, :, row, None])
    return picks
