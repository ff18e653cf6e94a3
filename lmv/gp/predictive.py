"""The distribution of new labels: an equal mixture of normal ones, each behind its own warp."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr, ndtri

from lmv.arrays import Array, Indices
from lmv.gp.warp import Warp

UNBOUNDED = np.array([-np.inf, np.inf])

_NODES, _WEIGHTS = hermegauss(7)
_WEIGHTS /= _WEIGHTS.sum()
# Equally likely nodes, which suit a function with kinks better than those of Gauss and Hermite.
_EVEN_SCORES = ndtri((np.arange(24) + 0.5) / 24)
_EVEN_SCORES /= _EVEN_SCORES.std()
_STEPS = 40  # at most, towards a quantile
_PRECISION = 1e-7  # of a quantile, in standard normal scores


def expected_label(
    warp: Warp, means: Array, variances: Array, bounds: Array | None = None
) -> Array:
    """The mixture's mean, if labels beyond the `bounds` stop there. Tables have a row a draw."""
    if bounds is not None:
        deviations = np.sqrt(variances)
        each = (warp.inverse(means + score * deviations).clip(*bounds) for score in _EVEN_SCORES)
        return np.asarray(sum(labels.mean(axis=0) for labels in each) / len(_EVEN_SCORES))
    if np.all(warp.power == 1):
        return np.asarray(warp.inverse(means).mean(axis=0))
    return np.asarray(_WEIGHTS @ _at_nodes(warp, means, np.sqrt(variances)).mean(axis=1))


def _at_nodes(warp: Warp, means: Array, deviations: Array) -> Array:
    return warp.inverse(means + _NODES[:, None, None] * deviations)


class Predictive(NamedTuple):
    """Of one output. The tables are by draw and row, and hold warped values."""

    warp: Warp
    means: Array
    deviations: Array
    prediction: Array
    """The model's value for each row: the mean label, if each draw's function were exact."""
    spread: float
    """That of the warped labels."""

    def widened(self, extra: Array) -> "Predictive":
        """With a further standard deviation for each row, in spreads of the warped labels."""
        return self._replace(deviations=np.hypot(self.deviations, self.spread * extra))

    def std(self, bounds: Array = UNBOUNDED) -> Array:
        """The root mean square distance of a new label from the prediction."""
        labels = _at_nodes(self.warp, self.means, self.deviations).clip(*bounds)
        return np.asarray(np.sqrt(_WEIGHTS @ np.mean((labels - self.prediction) ** 2, axis=1)))

    def below(self, y: Array) -> Array:
        """The chance that each row's label lies below y."""
        return np.asarray(ndtr((self.warp(y) - self.means) / self.deviations).mean(axis=0))

    def quantile(self, share: float) -> Array:
        """By the Illinois method on normal scores, which are nearly linear in y."""
        score = ndtri(share)
        each = self.warp.inverse(self.means + score * self.deviations)
        found = each.max(axis=0)
        other = each.min(axis=0)

        def miss(y: Array, rows: Indices) -> Array:
            part = self._replace(means=self.means[:, rows], deviations=self.deviations[:, rows])
            return np.asarray(ndtri(part.below(y).clip(1e-300, 1 - 1e-16)) - score)

        rows = np.flatnonzero(found > other)
        other = other[rows]
        last, before = miss(found[rows], rows), miss(other, rows)
        for _ in range(_STEPS):
            unsettled = (np.abs(last) > _PRECISION) & (last * before < 0)
            rows = rows[unsettled]
            other, last, before = (a[unsettled] for a in (other, last, before))
            if not len(rows):
                break
            y = found[rows] + last / (last - before) * (other - found[rows])
            now = miss(y, rows)
            crossed = now * last < 0
            other = np.where(crossed, found[rows], other)
            before = np.where(crossed, last, before / 2)
            found[rows] = y
            last = now
        return np.asarray(found)
