"""One candidate for the learnt kernel, on coordinates z of unit spread:

    k = 1 + s₁ Matérn(r² = g Σ w_j (z_j − z'_j)²) + s₂ Σ w_j additive_j + s₃ Σ w_j z_j z'_j

The column weights w add up to 1. Their logarithms are normal, with a part for each view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.kernels.radial import half_integer_matern, squared_distances
from lmv.kernels.simple import WAVES
from lmv.learning.evidence import FLOOR, Optimum, hypercube, log_normal, misfit, most_probable

_SIZES = [[0.5, 2], [-3, 3], [-3, 3]]  # the priors of log s₁, s₂ and s₃
_RATE = [-1, 1.5]  # of log g
_FIRST = 5  # variables before those of the columns: the three sizes, the noise and g
_OF_RATE = slice(4, 5)
_VIEW_SPREAD = 1.5
_STARTS = 8
_NARROW = 3.0  # nats between the diameter's g and the neighbours', within which one start will do
_LEAST_WEIGHT = 1e-12


class Terms(NamedTuple):
    """One batch as a candidate sees it."""

    z: Array
    """Where the `features` are these same coordinates, the same array."""
    features: Array
    """The linear kernel's, and then the additive one's unless the columns are too many."""
    fixed: Array
    """The part of the kernel that nothing changes."""
    y: Array


class Values(NamedTuple):
    rough: float
    additive: float
    linear: float
    noise: float
    rate: float
    weights: Array


@dataclass(frozen=True, eq=False)
class Candidate:
    nu: float
    spread: float
    """Of the columns' log weights."""
    base: Array
    """The weights that the prior expects."""
    views: Indices
    noise: tuple[float, float]
    """The prior of log σ²."""

    @cached_property
    def _prior(self) -> Array:
        return np.array([*_SIZES, self.noise, _RATE])

    def values(self, x: Array) -> Values:
        of_columns, of_views = x[_FIRST : _FIRST + len(self.base)], x[_FIRST + len(self.base) :]
        logs = self.spread * of_columns + _VIEW_SPREAD * of_views[self.views]
        weights = self.base * np.exp(logs - logs.max()) + _LEAST_WEIGHT
        rough, additive, linear, noise, rate = log_normal(x[:_FIRST], self._prior).tolist()
        noise += FLOOR * (1 + rough + additive + linear)
        return Values(rough, additive, linear, noise, rate, weights / weights.sum())

    def likelihood(self, x: Array, batches: Sequence[Terms]) -> tuple[float, Array]:
        now = self.values(x)
        weights, total = now.weights, 0.0
        of_rough = of_noise = 0.0
        # By the logarithms of g, s₂ and s₃, and of each column's weight in all three parts
        of_rate, of_sizes, by_column = 0.0, np.zeros(2), np.zeros(len(weights))
        sizes = now.linear * weights
        if batches[0].features.shape[1] > len(weights):
            sizes = np.append(sizes, np.repeat(now.additive * weights, WAVES))
        for z, plain, fixed, y in batches:
            features = plain * np.sqrt(sizes)
            covariance = features @ features.T
            if z is plain:  # a wide table's time goes on such products, so one serves both parts
                squares = _squares(covariance) * (now.rate / now.linear)
            else:
                squares = squared_distances(*[z * np.sqrt(now.rate * weights)] * 2)
            steepness = np.empty_like(squares)
            rough = half_integer_matern(squares.copy(), self.nu, steepness)
            whole = covariance + fixed
            whole += now.rough * rough
            whole.flat[:: len(y) + 1] += now.noise
            cost, slope = misfit(whole, y)
            total += cost
            of_rough += now.rough * float(np.vdot(slope, rough))
            of_noise += slope.trace()
            steepness *= slope
            of_rate -= now.rough * float(np.vdot(steepness, squares))
            # Σ w_j (z_j − z'_j)² changes as a quadratic form of each column, by this Laplacian.
            steepness.flat[:: len(y) + 1] -= steepness.sum(axis=1)
            steepness *= 2 * now.rough * now.rate
            if z is plain:
                steepness += now.linear * slope
                of_sizes[1] += np.vdot(slope, covariance)
            else:
                by_feature = np.einsum("ij,ij->j", slope @ features, features)
                linear, additive = by_feature[: len(weights)], by_feature[len(weights) :]
                by_column += linear + additive.reshape(len(weights), -1).sum(axis=1)
                of_sizes += additive.sum(), linear.sum()
            by_column += weights * np.einsum("ij,ij->j", steepness @ z, z)
        floors = FLOOR * np.array([*now[:3], -1 - sum(now[:3]), 0])
        first = np.array([of_rough, *of_sizes, now.noise * of_noise, of_rate])
        of_logs = by_column - weights * by_column.sum()
        of_views = _VIEW_SPREAD * np.bincount(self.views, of_logs)
        first = (first + floors * of_noise) * self._prior[:, 1]
        return total, np.concatenate([first, self.spread * of_logs, of_views])

    def fit(self, batches: Sequence[Terms], start: Array, steps: int = 40) -> Optimum:
        return most_probable(lambda x: self.likelihood(x, batches), start, _OF_RATE, steps)

    def start(self, batches: Sequence[Terms]) -> Array:
        """The prior's mode, or a better point of a hypercube whose scales go down to the
        neighbours' distance. From too wide a scale, all detail passes for noise."""
        mode = np.zeros(_FIRST + len(self.base) + self.views.max() + 1)
        scaled = batches[-1].z * np.sqrt(self.values(mode).weights)
        squares = squared_distances(scaled, scaled)
        nearest = np.where(squares > 0, squares, np.inf).min(axis=1)
        finest = min(-np.log(np.median(nearest)), 25) - 1 if squares.any() else -np.inf
        if finest - _RATE[0] < _NARROW:
            return mode
        starts = np.tile(mode, (_STARTS + 1, 1))
        rates, noises = hypercube(_STARTS, 2).T
        starts[1:, 4] = rates * (finest - _RATE[0]) / _RATE[1]
        starts[1:, 3] = (-1 - 4 * noises - self.noise[0]) / self.noise[1]
        return min((self.fit(batches, x, 0) for x in starts), key=lambda found: found.cost).x


def _squares(inner: Array) -> Array:
    """The squared distances that go with these inner products."""
    return np.maximum(np.add.outer(inner.diagonal(), inner.diagonal()) - 2 * inner, 0)
