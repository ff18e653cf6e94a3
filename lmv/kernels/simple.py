"""The plain parts of a learnt kernel: a constant, a trend, a curve for each column, a nugget."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lmv.arrays import Array
from lmv.kernels.base import Expansion, Kernel
from lmv.kernels.radial import WithScale, squared_distances
from lmv.kernels.rows import require_columns
from lmv.rules import NUMBERS
from lmv.specs import keyword

WAVES = 12
"""The cosines of each column in an `Additive` kernel."""

_ORDERS = np.arange(1, WAVES + 1)
_POWER = 1 / (1.5 + _ORDERS)  # falls slowly, so that a step or a spike is plausible
_AMPLITUDES = np.sqrt(2 * _POWER / _POWER.sum())


class OfFeatures(Kernel):
    """φ(x)ᵀφ(y), so an expansion is one weighted sum of the features."""

    @abstractmethod
    def features(self, x: Array) -> Array: ...

    def matrix(self, x: Array, y: Array) -> Array:
        left = self.features(x)
        return left @ (left if y is x else self.features(y)).T

    def against(self, centres: Array) -> Expansion:
        left = self.features(centres)
        return lambda x: left @ self.features(x).T

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        weights = self.features(centres).T @ coef
        return lambda x: self.features(x) @ weights

    def diagonal(self, x: Array) -> Array:
        features = self.features(x)
        return np.asarray(np.vecdot(features, features))


@dataclass(frozen=True)
class Constant(OfFeatures):
    """k(x, y) = 1."""

    name = "constant"

    def features(self, x: Array) -> Array:
        return np.ones((len(x), 1))


class Linear(WithScale, OfFeatures):
    """Σ_j x_j y_j / scale_j²."""

    name = "linear"

    def features(self, x: Array) -> Array:
        return x / self.lengths(x)


@dataclass(frozen=True)
class Additive(OfFeatures):
    """Σ_j weights_j k(x_j, y_j), for columns from 0 to 1. k is a sum of cosines, of variance 1."""

    weights: tuple[float, ...] = keyword(NUMBERS)
    name = "additive"

    def features(self, x: Array) -> Array:
        require_columns(x, len(self.weights))
        # cos(m θ) is a Chebyshev polynomial of cos θ, which spares all cosines but one.
        waves = np.polynomial.chebyshev.chebvander(np.cos(np.pi * x), WAVES)[:, :, 1:]
        amplitudes = np.outer(np.sqrt(self.weights), _AMPLITUDES)
        features = np.multiply(waves, amplitudes, order="C")
        return np.asarray(features.reshape(len(x), amplitudes.size))


@dataclass(frozen=True)
class Nugget(Kernel):
    """1 between equal points, and 0 between any others."""

    name = "nugget"
    is_noise = True

    def matrix(self, x: Array, y: Array) -> Array:
        return np.asarray(squared_distances(x, y) == 0, dtype=np.float64)
