"""The training rows as a kernel may know them, labelled or not: their spread, ranks and axes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.kernels.base import Kernel, as_points
from lmv.linalg.cache import Cache, digest
from lmv.rules import parsed
from lmv.specs import keyword

CLOUD_ROWS = 10_000
COMPONENTS = 128
"""The most principal components that are kept."""

_SIDE = 2000  # of the largest matrix that is decomposed for them
_KNOTS = 257  # of each column's distribution function
_NEAR = 2.5  # standard deviations, beyond which a value grows only as its logarithm
_MANY_VALUES = 20
_WIDER = 3  # times the range without its outermost thousandths, beyond which a column takes that
_FLAT = 1e-10  # a component with less than this share of the first one's variance is rounding
_CONSTANT = 1e-13  # a range below this share of the values is rounding


def fingerprints(points: Array, low: Array, span: Array) -> Array:
    """A number for each row that looks random, but depends on neither row order nor units."""
    mix = 1e3 * np.cos(np.arange(1, points.shape[1] + 1) ** 2)
    return np.asarray(np.einsum("ij,j->i", np.ascontiguousarray((points - low) / span), mix) % 1)


def shuffled(points: Array) -> Indices:
    """An order of the rows by their fingerprints."""
    return np.argsort(fingerprints(points, *_box(points)), kind="stable")


def _box(points: Array) -> tuple[Array, Array]:
    """Each column's least value and range. An infinite range leaves a constant column out."""
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    return low, np.where(span > _CONSTANT * np.abs(low), span, np.inf)


class Cloud:
    """Distinct rows. Two clouds of the same rows are equal."""

    def __init__(self, points: Array) -> None:
        self.points, self.cache = points, Cache()
        self.low, self.span = _box(points)
        self.varies = np.isfinite(self.span)
        self._hash = hash(digest(points))

    @classmethod
    def of(cls, points: Array) -> Self:
        """At most `CLOUD_ROWS` of these rows, drawn by their fingerprints."""
        first = np.unique(fingerprints(points, *_box(points)), return_index=True)[1]
        return cls(points[first[:CLOUD_ROWS]])

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Cloud) and np.array_equal(self.points, other.points)
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Cloud, (self.points,)

    def spec(self) -> Any:
        return self.points.tolist()

    def find(self, x: Array) -> Indices:
        """The place of each of these rows in the cloud, or −1."""
        keys, order = self._index
        near = np.searchsorted(keys, fingerprints(x, self.low, self.span))
        places = order[np.minimum(near, len(keys) - 1)]
        return np.where((self.points[places] == x).all(axis=1), places, -1)

    @cached_property
    def _index(self) -> tuple[Array, Indices]:
        keys = fingerprints(self.points, self.low, self.span)
        return np.sort(keys), np.argsort(keys)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each column's mean and standard deviation."""
        return self.points.mean(axis=0), np.where(self.varies, self.points.std(axis=0), np.inf)

    @cached_property
    def ranges(self) -> Array:
        """Each column's range, unless a few far values make most of it."""
        ranges = self.span.copy()
        for column, values in enumerate(map(np.unique, self.points.T)):
            if len(values) > _MANY_VALUES and self.varies[column]:
                cut = 1 + len(values) // 1000
                if _WIDER * (middle := values[-1 - cut] - values[cut]) < ranges[column]:
                    ranges[column] = middle
        return ranges

    def standard(self, x: Array) -> Array:
        """Standard scores, with the far ones drawn in so that no row can carry a trend off."""
        z = (x - self.moments[0]) / self.moments[1]
        far = np.abs(z) > _NEAR
        z[far] = np.copysign(_NEAR + np.log1p(np.abs(z[far]) - _NEAR), z[far])
        return z

    def ranks(self, x: Array) -> Array:
        """The share of the rows that lie below each value."""
        each = zip(x.T, self._knots, strict=True)
        return np.column_stack([np.interp(column, *knots) for column, knots in each])

    @cached_property
    def _knots(self) -> list[tuple[Array, Array]]:
        values = np.sort(self.points.T)
        # Values that differ by rounding alone are tied, or their ranks would be chance.
        shares = (rankdata(np.round((values.T - self.low) / self.span, 9), axis=0).T - 0.5) / len(
            values.T
        )
        kept = np.linspace(0, len(values.T) - 1, _KNOTS).round().astype(int)
        firsts = [kept[np.unique(own[kept], return_index=True)[1]] for own in shares]
        return [(values[j, first], shares[j, first]) for j, first in enumerate(firsts)]

    def principal(self, x: Array, weights: Array) -> Array:
        """The principal components of the weighted standard scores, each of unit variance."""
        return np.asarray(self.standard(x) @ self.axes(weights)[0] - self.axes(weights)[1])

    def axes(self, weights: Array) -> tuple[Array, Array, Array]:
        """The map onto the components, its image of the centre, and their relative spreads."""
        return self.cache(Cloud._axes, self, weights)

    def _axes(self, weights: Array) -> tuple[Array, Array, Array]:
        # A designed experiment has equal variances, among which rounding would pick the axes.
        weights = weights * np.linspace(1, 1.001, len(weights))
        z = self.standard(self.points[: _SIDE if len(weights) > _SIDE else None]) * weights
        z -= (centre := z.mean(axis=0))
        wide = z.shape[1] > len(z)
        values, vectors = np.linalg.eigh(z @ z.T if wide else z.T @ z)
        if values[-1] <= 0:
            return np.zeros((len(weights), 1)), np.zeros(1), np.ones(1)
        kept = np.flatnonzero(values > _FLAT * values[-1])[::-1][:COMPONENTS]
        sizes, vectors = np.sqrt(values[kept]), vectors[:, kept]
        axes = (z.T @ vectors / sizes if wide else vectors) * np.sqrt(len(z)) / sizes
        return weights[:, None] * axes, centre @ axes, sizes / sizes[0]

    def radius(self, x: Array, weights: Array) -> Array:
        """The distance from the centre, by the weighted standard scores."""
        return np.asarray(np.linalg.norm(self.standard(x) * weights, axis=1, keepdims=True))

    def image(self, change: Callable[..., Array], *values: Array) -> "Cloud":
        """The cloud of these rows under one of the maps above."""
        return self.cache(Cloud._image, self, change, *values)

    def _image(self, change: Callable[..., Array], *values: Array) -> "Cloud":
        return Cloud(change(self, self.points, *values))


def _as_cloud(given: Any) -> Cloud:
    return given if isinstance(given, Cloud) else Cloud(as_points(given))


@dataclass(frozen=True)
class OnRows(Kernel):
    """A kernel that depends on the training rows. A fit fills in `rows` if they are missing."""

    rows: Cloud | None = field(
        default=None, repr=False, kw_only=True, metadata=keyword(parsed(_as_cloud)).metadata
    )

    needs_rows = True

    def on(self, rows: Cloud | None) -> Kernel:
        return replace(self, rows=rows) if None in (rows, self.rows) else self

    def resolved(self, points: Array) -> Kernel:
        return self if self.rows else self.on(Cloud.of(points))

    def cloud(self, x: Array) -> Cloud:
        """Its rows, which must be like these."""
        if self.rows is None:
            raise InputError(f"The {self.name} kernel has no rows yet. Take `resolved(points)`.")
        require_columns(x, self.rows.points.shape[1])
        return self.rows


def require_columns(x: Array, count: int) -> None:
    if x.shape[1] != count:
        raise InputError(
            f"kernel: it was made for {count} columns, and these points have {x.shape[1]}. "
            "Give it the columns that it was made for."
        )
