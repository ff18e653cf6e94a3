"""Kernels of the distance between two points."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels.base import Kernel
from lmv.linalg.line import LineForm, decaying
from lmv.rules import POSITIVE, as_float, one_of
from lmv.specs import keyword

MEDIAN_ROWS = 2000
"""The median distance is taken among at most this many rows, evenly spaced."""

_BLOCK = 256


def squared_distances(x: Array, y: Array) -> Array:
    """‖x_i − y_j‖². Equal rows give exactly 0."""
    if x.shape[1] <= 16 or not len(x) or not len(y):
        return np.asarray(cdist(x, y, "sqeuclidean"))
    # A matrix product is far faster for wide rows, but cancels for close pairs: redo those.
    centre = y.mean(axis=0)
    a, b = x - centre, y - centre
    sizes = np.einsum("ij,ij->i", a, a)
    left = np.column_stack([-2 * a, sizes, np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), np.einsum("ij,ij->i", b, b)])
    squares: Array = left @ right.T
    close = np.flatnonzero(squares <= 1e-3 * sizes[:, None])
    step = max(1, 2**18 // x.shape[1])
    for start in range(0, len(close), step):
        i, j = np.divmod(close[start : start + step], len(y))
        gaps = x[i] - y[j]
        squares[i, j] = np.einsum("ij,ij->i", gaps, gaps)
    return squares


def median_distance(points: Array) -> float:
    """The median distance between rows that differ; 1 if none do."""
    rows = points[np.linspace(0, len(points) - 1, min(len(points), MEDIAN_ROWS)).astype(int)]
    parts = []
    for start in range(0, len(rows), _BLOCK):
        squares = squared_distances(rows[start : start + _BLOCK], rows[start:])
        parts.append(squares[np.triu(squares > 0, 1)])
    apart = np.concatenate([np.empty(0), *parts])
    if not len(apart):
        return 1.0
    # np.median would partition twice.
    middle = len(apart) // 2
    apart.partition(middle)
    below = apart[middle] if len(apart) % 2 else apart[:middle].max()
    return float(np.sqrt(below) + np.sqrt(apart[middle])) / 2


@dataclass(frozen=True)
class Radial(Kernel):
    """A function of distance / scale. An estimator sets "median" from its training rows."""

    scale: float | Literal["median"] = keyword(as_float(POSITIVE | one_of("median")), "median")

    @abstractmethod
    def profile(self, squares: Array) -> Array:
        """The kernel at these values of (distance / scale)², which it may overwrite."""

    @property
    def _length(self) -> float:
        if self.scale == "median":
            raise InputError(f"{self!r} has no data to take a median from. Give it a scale.")
        return self.scale

    def matrix(self, x: Array, y: Array) -> Array:
        squares = squared_distances(x, y)
        squares /= self._length**2
        return self.profile(squares)

    def resolved(self, points: Array) -> Kernel:
        return replace(self, scale=median_distance(points)) if self.scale == "median" else self


class Gaussian(Radial):
    """exp(−r² / scale²)."""

    name = "gaussian"
    is_definite = is_radial = True

    def profile(self, squares: Array) -> Array:
        return np.exp(np.negative(squares, out=squares), out=squares)

    def bend_norm(self) -> float:
        return math.sqrt(12) / self._length / self._length


class Exponential(Radial):
    """exp(−r / scale)."""

    name = "exponential"
    is_definite = is_radial = is_exponential = True

    def profile(self, squares: Array) -> Array:
        return np.exp(np.negative(np.sqrt(squares, out=squares), out=squares), out=squares)

    def line_form(self, points: Array, weight: float) -> LineForm:
        return decaying(points[:, 0], 1 / self._length, weight)
