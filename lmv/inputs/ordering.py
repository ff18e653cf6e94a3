"""An order of a table's rows that looks random, but depends on neither their order nor units."""

import numpy as np

from lmv.arrays import Array, Indices

_CONSTANT = 1e-13  # a range below this share of the values is rounding


def bounding_box(points: Array) -> tuple[Array, Array]:
    """Each column's least value and range. A constant column's range is infinite."""
    low = points.min(axis=0)
    span = np.ptp(points, axis=0)
    return low, np.where(span > _CONSTANT * np.abs(low), span, np.inf)


def fingerprints(points: Array, low: Array, span: Array) -> Array:
    """A hash in [0, 1) of each row's position in this bounding box."""
    mix = 1e3 * np.cos(np.arange(1, points.shape[1] + 1) ** 2)
    positions = np.ascontiguousarray((points - low) / span)
    return np.asarray(np.einsum("ij,j->i", positions, mix) % 1)


def hash_order(points: Array) -> Indices:
    """The rows in the order of their fingerprints."""
    return np.argsort(fingerprints(points, *bounding_box(points)), kind="stable")


def distinct_rows(points: Array) -> Indices:
    """The first of each set of equal rows, in the order of their fingerprints."""
    return np.unique(fingerprints(points, *bounding_box(points)), return_index=True)[1]
