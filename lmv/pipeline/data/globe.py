"""Latitude and longitude as coordinates whose distances are those on the Earth."""

import re

import numpy as np

from lmv.arrays import Array

LATITUDE = re.compile(r"(decimal[ _]?)?lat(itude)?(?![a-z]).*", re.I)
LONGITUDE = re.compile(r"(decimal[ _]?)?(lon(g|gitude)?|lng)(?![a-z]).*", re.I)
LIMITS = 90, 360
_RADIUS = 6371.0  # km
_FLAT = np.radians(15)  # Within this angle of its centre, a flat map errs by 1.2% at most.


class Globe:
    """Kilometres east and north of the rows' centre, and also up if a flat map would distort."""

    def __init__(self, latitude: Array, longitude: Array) -> None:
        points = _on_sphere(latitude, longitude)
        x, y, z = np.nansum(points, axis=0)
        north, self.east = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        ends = np.array([[0, north + 90, north], [self.east + 90, self.east, self.east]])
        self._axes = _on_sphere(*ends).T
        self.flat = not (points @ self._axes[:, 2] < np.cos(_FLAT)).any()
        self.names = ["east", "north", "up"][: 3 - self.flat]

    def __call__(self, latitude: Array, longitude: Array) -> Array:
        """A flat map keeps distances from its centre. In space, a distance is a chord."""
        points = _on_sphere(latitude, longitude) @ self._axes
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
