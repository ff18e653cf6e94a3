"""Latitude and longitude as coordinates whose distances are those on the Earth."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Array

LATITUDE = re.compile(r"(decimal[ _]?)?lat(itude)?(?![a-z]).*", re.I)
LONGITUDE = re.compile(r"(decimal[ _]?)?(lon(g|gitude)?|lng)(?![a-z]).*", re.I)
LIMITS = 90, 360
_RADIUS = 6371.0  # km
_FLAT = np.radians(15)  # Within this angle of its centre, a flat map errs by 1.2% at most.


@dataclass(frozen=True, eq=False)
class Globe:
    """Kilometres east and north of the rows' centre, and also up if a flat map would distort."""

    east: float
    """The centre's longitude."""
    axes: Array
    """The unit vectors east, north and up at the centre, as columns."""
    flat: bool

    @classmethod
    def fit(cls, latitude: Array, longitude: Array) -> Self:
        points = _on_sphere(latitude, longitude)
        x, y, z = np.nansum(points, axis=0)
        north, east = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        ends = np.array([[0, north + 90, north], [east + 90, east, east]])
        axes = np.ascontiguousarray(_on_sphere(*ends).T)
        return cls(east, axes, flat=not (points @ axes[:, 2] < np.cos(_FLAT)).any())

    @property
    def names(self) -> list[str]:
        return ["east", "north"] if self.flat else ["east", "north", "up"]

    def __call__(self, latitude: Array, longitude: Array) -> Array:
        """A flat map keeps distances from its centre. In space, a distance is a chord."""
        points = _on_sphere(latitude, longitude) @ self.axes
        if not self.flat:
            return np.asarray(_RADIUS * (points - [0, 0, 1]))
        angle = np.arctan2(np.hypot(*points[:, :2].T), points[:, 2])
        return np.asarray(_RADIUS * points[:, :2] / np.sinc(angle / np.pi)[:, None])

    def unwrapped(self, longitude: Array) -> Array:
        """The longitudes within 180° of the centre's, so that the date line cuts no map."""
        return np.asarray(longitude - 360 * np.round((longitude - self.east) / 360))


def _on_sphere(latitude: Array, longitude: Array) -> Array:
    """Unit vectors for the points, which are NaN throughout where either angle is missing."""
    up, around = np.radians([latitude + 0 * longitude, longitude])
    return np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
