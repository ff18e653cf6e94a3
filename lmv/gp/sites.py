"""Classes and censored values as Gaussian labels, by expectation propagation.

Either says only on which side of a threshold the function plus its noise lies.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from lmv.arrays import Array, Indices
from lmv.inputs.frames import StandardFrame
from lmv.inputs.transform import InputTransform
from lmv.linalg.grams import Cholesky
from lmv.measures import PLAIN, Measures

_DAMPING = 0.6
_OVERSHOOT = 3  # the most that a class's step may exceed Newton's, before the damping
_LEAST_CURVATURE = 1e-6
_SWEEPS = 8, 3  # under the first draw, and under each later one, which starts from the last
_FIRST_SCATTER = (
    0.08  # starts a censored label half a spread beyond its limit, give or take as much
)
_SETTLED = 0.01  # standard deviations, by less than which a last sweep moves each value
_MOST_SWEEPS = 60
_PATCH = 500  # the most rows whose sites inform one another's cavities


class ProbitSites:
    """`signs` has ±1 for each class against the rest, or for the side of a limit.

    A row's sites share their variance, so that one factorisation serves all classes. Their `y`
    counts from the threshold, and their `noise` includes each label's own, `scatter`.
    """

    def __init__(self, signs: Array, scatter: Array | float = 1.0) -> None:
        self._signs = signs
        self.scatter = scatter
        self.noise = np.full(len(signs), 3.0) * scatter
        self.y = 2.0 * signs * np.sqrt(self.noise / 3)[:, None]
        self.cavity_variances = np.ones(len(signs))

    def sweep(self, coef: Array, precisions: Array) -> None:
        """Move all sites towards the moments of their tilted distributions, given C⁻¹ Y."""
        variances = np.maximum(1 / precisions - self.noise, 0)
        means = self.y - coef / precisions[:, None]
        deviations = np.sqrt(self.scatter + variances)[:, None]
        margins = self._signs * means / deviations
        hazards = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
        slopes = self._signs * hazards / deviations
        each = np.clip(hazards * (hazards + margins), _LEAST_CURVATURE, 1)
        shared = each.mean(axis=1, keepdims=True)
        curvatures = shared[:, 0] / (self.scatter + variances)
        # Sites are damped in their natural parameters.
        new = _DAMPING / (1 / curvatures - variances)
        self.noise = 1 / (new + (1 - _DAMPING) / self.noise)
        # A class whose curvature is far above the shared one would overshoot, and then diverge.
        steps = (new * self.noise)[:, None] * np.minimum(_OVERSHOOT * shared / each, 1)
        self.y = self.y + steps * (means + slopes / curvatures[:, None] - self.y)
        self.cavity_variances = variances


class LimitSites:
    """The sites of the censored ones among one column of labels, in which each is its limit."""

    def __init__(self, sides: Array) -> None:
        self.rows = np.flatnonzero(sides)
        self._sites = ProbitSites(sides[self.rows], _FIRST_SCATTER)
        self._added = self._sites.noise

    def labels(self, y: Array, noise: Array | float) -> tuple[Array, Array]:
        """These labels and their noise, with the sites in place of the censored ones."""
        y = y.copy()
        y[self.rows] += self._sites.y
        noises = noise * np.ones(len(y))
        self._sites.scatter = noises[self.rows]
        noises[self.rows] = self._sites.noise = self._sites.scatter + self._added
        return y, noises

    def sweep(self, coef: Array, precisions: Array) -> None:
        """Move the sites, given C⁻¹ y and C⁻¹'s diagonal at their rows."""
        self._sites.sweep(coef, precisions)
        self._added = np.maximum(self._sites.noise - self._sites.scatter, 0)

    def settle(self, gram: Array, y: Array, noise: Array) -> tuple[Array, Array]:
        """`labels` once the sites have stopped moving under this Gram matrix."""
        rows = self.rows
        exact = np.delete(np.arange(len(y)), rows)
        # The exact labels are taken in once, which leaves a smaller system to sweep.
        cross = gram[np.ix_(rows, exact)]
        gains = Cholesky(gram[np.ix_(exact, exact)], noise[exact]).apply(cross)
        covariance = gram[np.ix_(rows, rows)] - gains @ cross.T
        prior = gains @ y[exact]
        means = prior
        for _ in range(_MOST_SWEEPS):
            values, noises = self.labels(y, noise)
            inverse = Cholesky(covariance.copy(), noises[rows])
            coef = inverse.apply((values[rows] - prior).T).T
            before, means = means, prior + covariance @ coef
            self.sweep(coef, np.vecdot(inverse.root, inverse.root))
            deviations = np.sqrt(noise[rows] + self._sites.cavity_variances)
            if np.all(np.abs(means - before)[:, 0] < _SETTLED * deviations):
                break
        return self.labels(y, noise)


class FittedSites(NamedTuple):
    gram: Array
    y: Array
    noise: Array
    deviation: float
    """That of a new row's latent value with the probit's noise, as the cavities have it."""


def fitted_sites(
    grams: Iterable[Array],
    signs: Array,
    points: Array,
    cloud: InputTransform,
    noise: float,
    measures: Measures = PLAIN,
) -> Iterator[FittedSites]:
    """The sites under each of these Gram matrices, for a probit with this noise variance."""
    patches = _patches(cloud.part(StandardFrame)(points), np.arange(len(signs)))
    each = [ProbitSites(signs[rows], 1 / measures.take(rows).row_weights) for rows in patches]
    back = np.argsort(np.concatenate(patches))
    for draw, gram in enumerate(grams):
        for rows, sites in zip(patches, each, strict=True):
            part = gram[np.ix_(rows, rows)] / noise
            for _ in range(_SWEEPS[draw > 0]):
                inverse = Cholesky(part.copy(), sites.noise)
                sites.sweep(inverse.apply(sites.y.T).T, np.vecdot(inverse.root, inverse.root))
        y = np.concatenate([sites.y for sites in each])[back]
        noises = np.concatenate([sites.noise for sites in each])[back]
        variance = np.concatenate([sites.cavity_variances for sites in each]).mean()
        deviation = float(np.sqrt(noise * (1 / measures.median_weight + variance)))
        yield FittedSites(gram, y * np.sqrt(noise), noises * noise, deviation)


def _patches(z: Array, rows: Indices) -> list[Indices]:
    """The rows, halved across their longest direction until the parts are small enough."""
    if len(rows) <= _PATCH:
        return [rows]
    first = z[rows[np.linalg.norm(z[rows] - z[rows[0]], axis=1).argmax()]]
    second = z[rows[np.linalg.norm(z[rows] - first, axis=1).argmax()]]
    order = rows[np.argsort((z[rows] @ (first - second)).astype(np.float32), kind="stable")]
    return [patch for half in np.array_split(order, 2) for patch in _patches(z, np.sort(half))]
