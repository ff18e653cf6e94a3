"""The Box–Cox warp of labels, which takes out their skew."""

from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.scaling import column_moments

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding


def label_moments(y: Array, shares: Array | None = None) -> tuple[Array, Array]:
    """Each column's mean and spread, which is 0 if its labels differ by rounding alone.

    The sums are in sorted order, since the sampler would magnify the rounding of another.
    `shares` weigh the labels.
    """
    if shares is None:
        centre, spread = column_moments(np.sort(y, axis=0))
    else:
        order = np.lexsort([np.broadcast_to(shares, y.shape), y.imag, y.real], axis=0)
        centre, spread = column_moments(*(np.take_along_axis(a, order, 0) for a in (y, shares)))
    return centre, np.where(spread > _CONSTANT * np.abs(centre), spread, 0)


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
    def standardising(
        cls, y: Array, powers: Array, margin: float, shares: Array | None = None
    ) -> "Warp":
        """For each power, a row of the warp that gives these labels the mean 0 and the spread 1.

        Its origin lies `margin` spreads below the least label. `shares` weigh them.
        """
        (centre,), (spread,) = label_moments(y[:, None])
        shift = margin * (spread or 1 + abs(centre)) - y.min()
        bent = cls(powers[:, None], 0.0, 1.0, shift, y.max() + shift)
        centres, spreads = label_moments(bent(y).T, shares)
        spreads[spreads == 0] = 1
        return bent._replace(centre=centres[:, None], spread=spreads[:, None])

    def __call__(self, y: Array) -> Array:
        u = (y + self.shift) / self.unit
        return np.asarray((_bent(u, self.power, self.power) - self.centre) / self.spread)

    def slope(self, y: Array) -> Array:
        inside = np.clip(np.abs((y + self.shift) / self.unit), np.finfo(float).tiny, 1)
        return np.asarray(self.power * inside ** (self.power - 1) / (self.unit * self.spread))

    def inverse(self, z: Array) -> Array:
        u = _bent(self.centre + self.spread * z, 1 / self.power, 1 / self.power)
        return np.asarray(u * self.unit - self.shift)


def _bent(u: Array, power: Any, slope: Any) -> Array:
    inside = np.clip(u, -1, 1)
    return np.asarray(np.copysign(np.abs(inside) ** power, u) + slope * (u - inside))
