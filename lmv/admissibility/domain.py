"""The box over which a Lebesgue constant is taken, and the distinct points in it."""

import reprlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.kernels.base import Interval, as_points
from lmv.linalg.matrices import as_numbers
from lmv.linalg.points import sorted_rows


@dataclass(frozen=True, eq=False)
class Box:
    """A closed box. A side may have no width."""

    low: Array
    high: Array

    @cached_property
    def width(self) -> Array:
        return self.high - self.low

    @cached_property
    def free(self) -> Indices:
        """The columns that can vary."""
        return np.flatnonzero(self.width)

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.low), self.high)

    def place(self, shares: Array) -> Array:
        """Map the unit cube onto the box. A coordinate outside [0, 1] is clipped to a face."""
        return self.clip(self.low + self.width * shares)


def some_points(points: ArrayLike) -> Array:
    """The points as rows, of which there must be at least one."""
    rows = as_points(points)
    if not rows.size:
        raise InputError("There are no points. Give at least one.")
    return rows


def as_box(domain: ArrayLike, columns: int, interval: Interval | None) -> Box:
    """A box from a pair for all columns or a pair for each, inside the kernel's interval."""
    pairs = as_numbers("domain", domain)
    if pairs.shape not in [(2,), (1, 2), (columns, 2)] or (np.diff(pairs) < 0).any():
        raise InputError(
            f"domain: {reprlib.repr(domain)} is not allowed. Give one finite pair (low, high), "
            f"or such a pair for each of the {columns} columns."
        )
    low, high = np.broadcast_to(pairs, (columns, 2)).T
    if interval and (low.min() < interval[0] or high.max() > interval[1]):
        raise InputError(
            f"domain: {reprlib.repr(domain)} reaches outside {interval}, where the kernel is "
            "defined. Give a smaller domain, or give the kernel a larger one."
        )
    return Box(low, high)


def box_around(points: Array, domain: ArrayLike | None, interval: Interval | None) -> Box:
    """The given domain, else the kernel's interval, else the points' bounding box."""
    least = points.min(axis=0)
    most = points.max(axis=0)
    given = interval if domain is None else domain
    if given is None:
        return Box(least, most)
    box = as_box(given, points.shape[1], interval)
    outside = (least < box.low) | (most > box.high)
    if outside.any():
        j = outside.argmax()
        raise InputError(
            f"Column {j} of the points runs from {least[j]:g} to {most[j]:g}, outside the domain "
            f"({box.low[j]:g}, {box.high[j]:g}). Give a `domain` that covers them."
        )
    return box


def distinct(points: Array, most: int) -> Array | None:
    """The distinct points in order, or None if there are more than `most`."""
    # In a long table, a subsample nearly always has too many already, which saves the full sort.
    stride = len(points) // (2 * most + 64)
    if stride > 1 and distinct(points[::stride], most) is None:
        return None
    order, firsts = sorted_rows(points)
    return points[order[firsts]] if len(firsts) <= most else None
