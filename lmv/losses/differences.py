"""The losses of the difference between a label and a value."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.linalg.pairs import along_moduli, moduli, pair_blocks
from lmv.losses.base import ConvexLoss, Loss, diagonal, summed
from lmv.rules import AUTO, POSITIVE, Rule, as_float, is_number, list_of, to_floats
from lmv.specs import keyword

_WIDTH = POSITIVE | AUTO | list_of(POSITIVE, "one for each output")
_LEVEL = Rule(lambda v: is_number(v) and 0 < v < 1, "a number above 0 and below 1")


@dataclass(frozen=True)
class Squared(ConvexLoss):
    """‖y − z‖²."""

    name = "squared"
    floor = 0.0
    is_squared = True

    def value(self, y: Array, z: Array) -> Array:
        return summed((z - y) ** 2)

    def gradient(self, y: Array, z: Array) -> Array:
        return 2 * (z - y)

    def hessian(self, y: Array, z: Array) -> Array:
        return diagonal(np.full_like(z - y, 2.0))

    def curvature(self, y: Array, low: Array, high: Array) -> float:
        return 2.0

    def conjugate(self, y: Array, u: Array) -> Array:
        return summed(u * y + u**2 / 4)

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        z = (v + 2 * step * y) / (1 + 2 * step)
        return z, np.ones_like(z) / (1 + 2 * step)


@dataclass(frozen=True)
class _WithWidth(Loss):
    """A loss that is `squared` for residuals well within a width. An unset "auto" width is 1."""

    width: Any = keyword(replace(_WIDTH, read=to_floats), "auto")
    robust = True
    _tuning_constant: ClassVar[float]
    """The width, in residual scales, at which normal noise is fitted with 95% efficiency."""

    @property
    def _w(self) -> float:
        if isinstance(self.width, tuple):
            raise InputError("width: only a multiview or localised model takes a list. Give one.")
        return 1.0 if self.is_open else float(self.width)

    @property
    def is_open(self) -> bool:
        return bool(self.width == "auto")

    def resolved(self, scales: Array) -> Loss:
        widths = [float(f"{self._tuning_constant * scale:.4g}") for scale in scales]
        return replace(self, width=widths if len(widths) > 1 else widths[0])

    def with_units(self) -> tuple[Loss, Array | None]:
        if not isinstance(self.width, tuple):
            return self, None
        common = float(np.exp(np.log(self.width).mean()))
        return replace(self, width=common), np.array(self.width) / common


class ExpSquared(_WithWidth):
    """w² (1 − exp(−‖y − z‖² / w²)), which is flat far beyond the width w."""

    name = "exp_squared"
    floor = 0.0
    radial = True
    _tuning_constant = 3

    def value(self, y: Array, z: Array) -> Array:
        return -(self._w**2) * np.expm1(-summed((z - y) ** 2) / self._w**2)

    def gradient(self, y: Array, z: Array) -> Array:
        r = z - y
        return np.asarray(r * (2 * np.exp(summed(r**2) / -(self._w**2)))[..., None])

    def hessian(self, y: Array, z: Array) -> Array:
        r = (z - y) / self._w
        shape = np.eye(r.shape[-1]) - 2 * r[..., :, None] * r[..., None, :]
        return np.asarray(shape * (2 * np.exp(-summed(r**2)))[..., None, None])

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        nearest = (np.clip(y, low, high) - y) / self._w
        return np.asarray(2 * np.maximum(0, 1 - 2 * nearest**2))

    def concavity(self, y: Array) -> float:
        return 4 * math.exp(-1.5)


class Huber(_WithWidth, ConvexLoss):
    """Σ (r² where |r| ≤ w, else 2 w |r| − w²), with r = y − z and the width w."""

    name = "huber"
    floor = 0.0
    of_difference = True
    _tuning_constant = 1.345

    def value(self, y: Array, z: Array) -> Array:
        sizes = np.abs(z - y)
        near = np.minimum(sizes, self._w)
        return summed(near * (2 * sizes - near))

    def gradient(self, y: Array, z: Array) -> Array:
        return 2 * np.clip(z - y, -self._w, self._w)

    def hessian(self, y: Array, z: Array) -> Array:
        return diagonal(np.where(np.abs(z - y) <= self._w, 2.0, 0.0))

    def curvature(self, y: Array, low: Array, high: Array) -> float:
        return 2.0

    def conjugate(self, y: Array, u: Array) -> Array:
        return summed(np.where(np.abs(u) <= 2 * self._w, u * y + u**2 / 4, np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        shrunk = (v - y) / (1 + 2 * step)
        near = np.abs(shrunk) <= self._w
        z = np.where(near, y + shrunk, v - 2 * step * self._w * np.sign(shrunk))
        return z, np.where(near, 1 / (1 + 2 * step), 1.0)

    def on_pairs(self) -> Loss:
        return OfModuli(self)


@dataclass(frozen=True)
class Quantile(ConvexLoss):
    """Σ max(τ r, (τ − 1) r), with r = y − z. It is least at the quantile of the level τ."""

    level: float = keyword(as_float(_LEVEL), 0.5)
    name = "quantile"
    floor = 0.0
    smooth = False

    @property
    def pinball(self) -> float:
        return self.level

    def value(self, y: Array, z: Array) -> Array:
        return summed((z - y) * self.gradient(y, z))

    def gradient(self, y: Array, z: Array) -> Array:
        return np.asarray((z > y) - self.level)

    def conjugate(self, y: Array, u: Array) -> Array:
        return summed(np.where((-self.level <= u) & (u <= 1 - self.level), u * y, np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        low = v - step * (1 - self.level)
        high = v + step * self.level
        z = np.clip(y, low, high)
        return z, 1.0 * (z != y)


@dataclass(frozen=True)
class OfModuli(ConvexLoss):
    """A smooth, even and convex loss, summed over the moduli of complex differences."""

    loss: ConvexLoss
    floor = 0.0
    separable = False
    of_difference = True

    def value(self, y: Array, z: Array) -> Array:
        return self.loss.value(np.zeros(1), moduli(z - y))

    def gradient(self, y: Array, z: Array) -> Array:
        return self._derivatives(z - y)[0]

    def hessian(self, y: Array, z: Array) -> Array:
        return pair_blocks(*self._derivatives(z - y)[1:])

    def curvature(self, y: Array, low: Array, high: Array) -> Array | float:
        return self.loss.curvature(y, low, high)

    def conjugate(self, y: Array, u: Array) -> Array:
        return np.asarray(np.vecdot(u, y) + self.loss.conjugate(np.zeros(1), moduli(u)))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        moved, rates, _ = along_moduli(v - y, *self.loss.prox(np.zeros(1), moduli(v - y), step))
        return y + moved, rates

    def _derivatives(self, r: Array) -> tuple[Array, Array, Array]:
        """The gradient, and the Hessian's diagonal and 2×2 blocks, at the differences r."""
        sizes = moduli(r)
        zero = np.zeros(1)
        curvatures = self.loss.hessian(zero, sizes[..., None])[..., 0, 0]
        return along_moduli(r, self.loss.gradient(zero, sizes), curvatures)
