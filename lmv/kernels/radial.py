"""Kernels of the distance between two points."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels.base import Kernel
from lmv.linalg.line import LineForm, decaying
from lmv.rules import POSITIVE, Rule, as_float, list_of, one_of, to_floats
from lmv.specs import keyword

MEDIAN_ROWS = 2000
"""The median distance is taken among at most this many rows, evenly spaced."""

_BLOCK = 256  # rows whose distances are formed at once
_SCALE = POSITIVE | one_of("auto", "median") | list_of(POSITIVE, "one for each column")
_NU = Rule(lambda v: POSITIVE.test(v) and v <= 20, "a number above 0, up to 20")


def squared_distances(x: Array, y: Array) -> Array:
    """‖x_i − y_j‖². Equal rows give exactly 0."""
    if x.shape[1] <= 16 or not len(x) or not len(y):
        return np.asarray(cdist(x, y, "sqeuclidean"))
    # A matrix product is far faster for wide rows, but cancels for close pairs: redo those.
    centre = y.mean(axis=0)
    a = x - centre
    b = a if y is x else y - centre  # NumPy then takes the symmetric product, at half the cost
    sizes = np.einsum("ij,ij->i", a, a)
    squares: Array = a @ b.T
    squares *= -2
    squares += sizes[:, None]
    squares += np.einsum("ij,ij->i", b, b)
    squares.flat[: squares.size * (y is x) : len(y) + 1] = np.inf
    close = np.flatnonzero(squares <= 1e-3 * sizes[:, None])
    squares.flat[: squares.size * (y is x) : len(y) + 1] = 0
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
class WithScale(Kernel):
    """A kernel of x / scale. Where no labels choose "auto", it is the median distance."""

    scale: Any = keyword(replace(_SCALE, read=to_floats), "auto")

    @property
    def trainable_scale(self) -> bool:
        return bool(self.scale == "auto")

    @property
    def median_scale(self) -> bool:
        return bool(self.scale == "median")

    @property
    def aspect(self) -> Array | float:
        return np.array(self.scale) / min(self.scale) if np.ndim(self.scale) else 1.0

    def lengths(self, x: Array) -> Array:
        """The scale of these points' columns."""
        if isinstance(self.scale, str):
            raise InputError(f"{self!r} has no data to take a median from. Give it a scale.")
        if np.size(self.scale) != x.shape[1] and np.ndim(self.scale):
            raise InputError(
                f"scale: there are {len(self.scale)} for {x.shape[1]} columns. "
                "Give one number, or one for each column."
            )
        return np.array(self.scale)

    def resolved(self, points: Array) -> Kernel:
        if isinstance(self.scale, str):
            return replace(self, scale=median_distance(points))
        self.lengths(points)
        return self


class Radial(WithScale):
    """A function of distance / scale."""

    @abstractmethod
    def profile(self, squares: Array) -> Array:
        """The kernel at these values of (distance / scale)², which it may overwrite."""

    def matrix(self, x: Array, y: Array) -> Array:
        lengths = self.lengths(x)
        least = lengths.min()
        if lengths.size > 1:
            # Subtracting first keeps a column's offset out of the rounding.
            origin = y[:1].sum(axis=0)
            same = y is x
            x = (x - origin) * (least / lengths)
            y = x if same else (y - origin) * (least / lengths)
        squares = squared_distances(x, y)
        squares /= least**2
        return self.profile(squares)


class Gaussian(Radial):
    """exp(−r² / scale²)."""

    name = "gaussian"
    is_definite = is_radial = fades = True

    def profile(self, squares: Array) -> Array:
        return np.exp(np.negative(squares, out=squares), out=squares)

    def bend_norm(self) -> float:
        least = float(np.min(self.scale))
        return math.sqrt(12) / least / least


class Exponential(Radial):
    """exp(−r / scale)."""

    name = "exponential"
    is_definite = is_radial = fades = is_exponential = True

    def profile(self, squares: Array) -> Array:
        return np.exp(np.negative(np.sqrt(squares, out=squares), out=squares), out=squares)

    def line_form(self, points: Array, weight: float) -> LineForm:
        return decaying(points[:, 0], 1 / self.lengths(points).item(), weight)


@dataclass(frozen=True)
class Matern(Radial):
    """2^(1−ν) / Γ(ν) · s^ν K_ν(s), with s = √(2ν) r / scale. A larger ν is smoother."""

    nu: float = keyword(as_float(_NU), 1.5)
    name = "matern"
    is_definite = is_radial = fades = True

    def profile(self, squares: Array) -> Array:
        if self.nu in (0.5, 1.5, 2.5):
            return _half_integer_matern(squares, self.nu)
        squares *= 2 * self.nu
        s = np.sqrt(squares, out=squares)
        tiny = s < 10 ** (-200 / max(self.nu, 1))  # K_ν overflows, and the kernel is 1
        s[tiny] = 1
        return np.where(tiny, 1, 2 ** (1 - self.nu) / gamma(self.nu) * s**self.nu * kv(self.nu, s))

    def bend_norm(self) -> float:
        if self.nu <= 2:
            return math.inf
        least = float(np.min(self.scale))
        return self.nu * math.sqrt(3 / (self.nu - 1) / (self.nu - 2)) / least / least


def _half_integer_matern(squares: Array, nu: float) -> Array:
    """The Matérn kernel of ν = ½, 3/2 or 5/2, in place of these squared distances."""
    squares *= 2 * nu
    s = np.sqrt(squares, out=squares)
    polynomial = 1 if nu < 1 else s + 1 if nu < 2 else _quadratic(s)
    values = np.exp(np.negative(s, out=s), out=s)
    values *= polynomial
    return values


def _quadratic(s: Array) -> Array:
    """1 + s + s² / 3, in one new array."""
    values = s * (1 / 3)
    values += 1
    values *= s
    values += 1
    return values
