"""Kernels of one variable on (0, 1), or on any `domain` that is mapped onto it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.kernels.base import Interval, Kernel, Pieces
from lmv.linalg.line import LineForm, semiseparable, tent
from lmv.rules import NUMBER, Rule, as_float, is_number, list_of
from lmv.specs import keyword

_NUMBERS = list_of(NUMBER, "numbers")
_DOMAIN = Rule(
    lambda v: len(v) == 2 and v[0] < v[1],
    "two numbers, the smaller first",
    read=lambda v: tuple(map(float, v)) if _NUMBERS.test(v) else (),
)
_BRIDGE = Rule(lambda t: is_number(t) and t <= 1, "a number of at most 1")


@dataclass(frozen=True)
class OnInterval(Kernel):
    """A kernel whose formula takes one variable between 0 and 1."""

    _: KW_ONLY
    domain: Interval = keyword(_DOMAIN, (0.0, 1.0))

    @property
    def interval(self) -> Interval:
        return self.domain

    def unit(self, points: Array) -> Array:
        """The points as a flat array in [0, 1]."""
        if points.shape[1] != 1:
            raise InputError(
                f"{self!r} takes one input column, not {points.shape[1]}. "
                "Use one column, or an exponential or Gaussian kernel."
            )
        (low, high), x = self.domain, points[:, 0]
        outside = (x < low) | (x > high)
        if outside.any():
            raise InputError(
                f"The point {x[outside][0]:g} lies outside the domain of {self!r}. "
                f"Give a `domain` that covers {x.min():g} to {x.max():g}."
            )
        return (x - low) / (high - low)

    def resolved(self, points: Array) -> Kernel:
        self.unit(points)
        return self


@dataclass(frozen=True)
class Brownian(OnInterval):
    """min(x, y) − t x y: Brownian motion at t = 0 and the bridge at t = 1.

    Above t = 1 it is not positive semidefinite.
    """

    t: float = keyword(as_float(_BRIDGE), 1.0)
    name = "brownian"
    is_definite = True

    def matrix(self, x: Array, y: Array) -> Array:
        u, v = self.unit(x), self.unit(y)
        return np.asarray(np.minimum.outer(u, v) * (1 - self.t * np.maximum.outer(u, v)))

    @property
    def linear_pieces(self) -> Pieces:
        return 0, 1, 0, -self.t

    def line_form(self, points: Array, weight: float) -> LineForm:
        u = self.unit(points)
        return semiseparable(u, weight * (1 - self.t * u))


class Wendland(OnInterval):
    """max(0, 1 − r)."""

    name = "wendland"
    is_definite = True
    linear_pieces = (1, 1, -1, 0)

    def matrix(self, x: Array, y: Array) -> Array:
        return np.asarray(1 - np.abs(np.subtract.outer(self.unit(x), self.unit(y))))

    def line_form(self, points: Array, weight: float) -> LineForm:
        return tent(self.unit(points), weight)
