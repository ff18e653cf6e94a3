"""Classes under the probit likelihood, as Gaussian labels by expectation propagation."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from lmv.arrays import Array, Indices
from lmv.inputs.frames import StandardFrame
from lmv.inputs.transform import InputTransform
from lmv.linalg.grams import Cholesky

_DAMPING = 0.6
_OVERSHOOT = 3  # the most that a class's step may exceed Newton's, before the damping
_LEAST_CURVATURE = 1e-6
_SWEEPS = 8, 3  # under the first draw, and under each later one, which starts from the last
_PATCH = 500  # the most rows whose sites inform one another's cavities


class ProbitSites:
    """`signs` has ±1 for each class against the rest, and the probit's own noise is 1.

    A row's sites share their variance, so that one factorisation serves all classes.
    """

    def __init__(self, signs: Array) -> None:
        self._signs = signs
        self.y = 2.0 * signs
        self.noise = np.full(len(signs), 3.0)
        self.cavity_variances = np.ones(len(signs))

    def sweep(self, coef: Array, precisions: Array) -> None:
        """Move all sites towards the moments of their tilted distributions, given C⁻¹ Y."""
        variances = np.maximum(1 / precisions - self.noise, 0)
        means = self.y - coef / precisions[:, None]
        deviations = np.sqrt(1 + variances)[:, None]
        margins = self._signs * means / deviations
        hazards = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
        slopes = self._signs * hazards / deviations
        each = np.clip(hazards * (hazards + margins), _LEAST_CURVATURE, 1)
        shared = each.mean(axis=1, keepdims=True)
        curvatures = shared[:, 0] / (1 + variances)
        # Sites are damped in their natural parameters.
        new = _DAMPING / (1 / curvatures - variances)
        self.noise = 1 / (new + (1 - _DAMPING) / self.noise)
        # A class whose curvature is far above the shared one would overshoot, and then diverge.
        steps = (new * self.noise)[:, None] * np.minimum(_OVERSHOOT * shared / each, 1)
        self.y = self.y + steps * (means + slopes / curvatures[:, None] - self.y)
        self.cavity_variances = variances


class FittedSites(NamedTuple):
    gram: Array
    y: Array
    noise: Array
    deviation: float
    """That of a new row's latent value with the probit's noise, as the cavities have it."""


def fitted_sites(
    grams: Iterable[Array], signs: Array, points: Array, cloud: InputTransform, noise: float
) -> Iterator[FittedSites]:
    """The sites under each of these Gram matrices, for a probit with this noise variance."""
    patches = _patches(cloud.part(StandardFrame)(points), np.arange(len(signs)))
    each = [ProbitSites(signs[rows]) for rows in patches]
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
        deviation = float(np.sqrt(noise * (1 + variance)))
        yield FittedSites(gram, y * np.sqrt(noise), noises * noise, deviation)


def _patches(z: Array, rows: Indices) -> list[Indices]:
    """The rows, halved across their longest direction until the parts are small enough."""
    if len(rows) <= _PATCH:
        return [rows]
    first = z[rows[np.linalg.norm(z[rows] - z[rows[0]], axis=1).argmax()]]
    second = z[rows[np.linalg.norm(z[rows] - first, axis=1).argmax()]]
    order = rows[np.argsort((z[rows] @ (first - second)).astype(np.float32), kind="stable")]
    return [patch for half in np.array_split(order, 2) for patch in _patches(z, np.sort(half))]
