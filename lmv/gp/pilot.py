"""The plain kernel by which outliers are found, at its MAP estimate:

    k = 1 + s₁ Matérn(r² = g Σ w_j (z_j − z'_j)²) + s₂ Σ w_j additive_j + s₃ Σ w_j z_j z'_j

The default kernel is flexible enough to explain an outlier. Stores up to format 8 do not say which
labels were outliers, so their intervals rest on this file as it is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lmv.arrays import Array
from lmv.gp.examples import Examples
from lmv.gp.likelihoods import GaussianNoise
from lmv.gp.marginal import JITTER, Marginal, Pullback, Term
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import descend, hypercube
from lmv.gp.terms import ConstantTerm
from lmv.inputs.frames import COMPONENTS, RankFrame, StandardFrame
from lmv.kernels import Additive, Constant, Kernel, Linear, Mapped, Matern, as_kernel
from lmv.kernels.radial import squared_distances

_LIGHT = 1e6  # tails that are those of a normal distribution
_SIZES = LogNormal(np.array([0.5, -3, -3, -1]), np.array([2, 3, 3, 1.5]), _LIGHT)  # s₁, s₂, s₃, g
_RATE = 3  # the place of g
_NOISE = LogNormal(-3, 3, _LIGHT)
_VIEW_DEVIATION = 1.5
_FREEDOM = 4  # of Student's prior on log g, which lets clear evidence go far
_NARROW = 3.0  # nats between the usual g and the neighbours', within which one start will do
_LEAST_WEIGHT = 1e-12
_LUCK = 4  # nats
_LUCKY_NOISE = 3
_STEPS = 40
_SETTLED = 0.02  # nats


class Pilot(NamedTuple):
    kernel: Kernel
    noise: float


def learn_pilot(examples: Examples) -> Pilot:
    """For one batch of labels, of unit spread."""
    term = PlainTerm(examples)
    labels = GaussianNoise([examples.standard], _NOISE)
    marginal = Marginal([term, ConstantTerm()], labels)

    def cost(x: Array) -> tuple[float, Array]:
        value, gradient = marginal(x, 0)
        penalties, slopes = x * x / 2, x.copy()
        penalties[_RATE] = (_FREEDOM + 1) / 2 * np.log1p(x[_RATE] ** 2 / _FREEDOM)
        slopes[_RATE] *= (_FREEDOM + 1) / (_FREEDOM + x[_RATE] ** 2)
        return value + penalties.sum(), gradient + slopes

    starts = [np.zeros(marginal.size)]
    finest = term.finest_rate() - _SIZES.mean[_RATE]
    for rate, noise in hypercube() if finest >= _NARROW else []:
        starts.append(np.zeros(marginal.size))
        starts[-1][_RATE] = rate * finest / _SIZES.deviation[_RATE]
        starts[-1][-1] = _NOISE.variable(-1 - 4 * noise)
    x = descend(cost, min(starts, key=lambda x: cost(x)[0]), _STEPS, _SETTLED, 1)
    noise = _NOISE(x[-1]) + JITTER * (1 + _SIZES(x[:4])[:_RATE].sum())
    # A MAP estimate can fit pure noise by a few nats, and honest labels would then stand out.
    of_noise = Marginal([ConstantTerm()], labels)(_NOISE.variable(np.zeros(1)), 0)[0]
    noise += _LUCKY_NOISE * expit((_LUCK - of_noise + cost(x)[0]) / 2)
    return Pilot(term.kernel(x[:-1]).on(examples.cloud), float(noise))


class PlainTerm(Term):
    """Its variables are s₁, s₂, s₃ and g, then one for each column and one for each view."""

    def __init__(self, examples: Examples) -> None:
        cloud = examples.cloud
        self._views = examples.views
        self._base = cloud.varies / np.bincount(self._views, cloud.varies).clip(1)[self._views]
        self._base /= self._base.sum() or 1
        self._z = cloud.part(StandardFrame)(examples.points)
        count = len(self._base)
        self._waves = np.empty((len(self._z), 0))
        if count <= COMPONENTS:
            self._waves = Additive((1.0,) * count).features(cloud.part(RankFrame)(examples.points))
        self.size = 4 + count + len(examples.widths)

    def _weights(self, x: Array) -> Array:
        of_columns, of_views = np.split(x[4:], [len(self._base)])
        logs = of_columns + _VIEW_DEVIATION * of_views[self._views]
        weights = self._base * np.exp(logs - logs.max()) + _LEAST_WEIGHT
        return np.asarray(weights / weights.sum())

    def finest_rate(self) -> float:
        """The log of the g at which a row is still correlated with its nearest neighbour."""
        scaled = self._z * np.sqrt(self._weights(np.zeros(self.size)))
        squares = squared_distances(scaled, scaled)
        nearest = np.median(np.where(squares > 0, squares, np.inf).min(axis=1))
        return float(min(-np.log(nearest), 25) - 1)

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        z = self._z
        smooth, additive, linear, rate = _SIZES(x[:4].clip(-8, 8))
        weights = self._weights(x)
        scaled = z * np.sqrt(rate * weights)
        s = np.sqrt(5 * squared_distances(scaled, scaled))
        decay = smooth * np.exp(-s)
        matern = (1 + s + s * s / 3) * decay
        trends = z * np.sqrt(linear * weights)
        waves = self._waves * np.sqrt(additive * weights).repeat(self._waves.shape[1] // len(z.T))
        covariance += matern + trends @ trends.T + waves @ waves.T

        def pullback(cotangent: Array) -> Array:
            both = (cotangent + cotangent.T) / 2
            # Σ w_j (z_j − z'_j)² changes as a quadratic form of each column, by this Laplacian.
            laplacian = 5 / 3 * (1 + s) * decay * both
            laplacian -= np.diag(laplacian.sum(axis=1))
            by_part = np.array(
                [
                    np.sum(part * (form @ part), axis=0).reshape(len(weights), -1).sum(axis=1)
                    for form, part in ((both, waves), (both, trends), (laplacian, scaled))
                ]
            )
            by_size = np.append(np.vdot(both, matern), by_part.sum(axis=1)) * _SIZES.deviation
            by_log = by_part.sum(axis=0) - weights * by_part.sum()
            by_view = _VIEW_DEVIATION * np.bincount(self._views, by_log)
            return np.concatenate([by_size, by_log, by_view])

        return pullback

    def kernel(self, x: Array) -> Kernel:
        smooth, additive, linear, rate = _SIZES(x[:4].clip(-8, 8)).tolist()
        weights = self._weights(x)
        matern = smooth * Matern(((rate * weights) ** -0.5).tolist(), 2.5)
        trend = Linear(((linear * weights) ** -0.5).tolist())
        parts = [Constant(), Mapped("standard", matern + trend)]
        if self._waves.size:
            parts.append(Mapped("ranks", Additive((additive * weights).tolist())))
        return as_kernel(parts)
