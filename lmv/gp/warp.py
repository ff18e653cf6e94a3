"""The Box–Cox warp of labels that are not negative, which takes out their skew."""

from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding


class Warp(NamedTuple):
    """y ↦ (u^power − centre) / spread, for u = (y + shift) / unit. Fields may be arrays.

    `unit` makes u 1 at the largest label. Beyond that the power continues as a straight line, and
    below 0 it is mirrored. So the warp takes any number, and its inverse never explodes.
    """

    power: Any
    centre: Any
    spread: Any
    shift: Any = 0.0
    unit: Any = 1.0

    @classmethod
    def standardising(cls, y: Array, powers: Array, shift: float, unit: float) -> "Warp":
        """For a column of powers, the warps that give these labels the mean 0 and the spread 1."""
        bent = cls(powers, 0.0, 1.0, shift, unit)(y)
        centres = bent.mean(axis=1, keepdims=True)
        spreads = bent.std(axis=1, keepdims=True)
        spreads[spreads <= _CONSTANT * np.abs(centres)] = 1
        return cls(powers, centres, spreads, shift, unit)

    def __call__(self, y: Array) -> Array:
        u = (y + self.shift) / self.unit
        return np.asarray((_bent(u, self.power, self.power) - self.centre) / self.spread)

    def inverse(self, z: Array) -> Array:
        u = _bent(self.centre + self.spread * z, 1 / self.power, 1 / self.power)
        return np.asarray(u * self.unit - self.shift)


def _bent(u: Array, power: Any, slope: Any) -> Array:
    inside = np.clip(u, -1, 1)
    return np.asarray(np.copysign(np.abs(inside) ** power, u) + slope * (u - inside))
