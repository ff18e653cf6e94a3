"""The training rows as a kernel may know them, with the frames that are fitted to them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from lmv.arrays import Array, Indices
from lmv.inputs.ordering import bounding_box, distinct_rows, fingerprints
from lmv.linalg.cache import Cache, digest

MOST_ROWS = 10_000
"""Frames and graphs are fitted to no more distinct rows than this."""

Parts = Mapping[str, Mapping[str, Any]]
"""The fields of fitted parts, by each part's name in a store."""


class FittedPart(Protocol):
    """A dataclass of plain arrays, such as a frame, that `fit(points, *options)` makes."""

    name: ClassVar[str]

    @classmethod
    def fit(cls, points: Array, *args: Any, **kwargs: Any) -> Self: ...


PartType = TypeVar("PartType", bound=FittedPart)


class InputTransform:
    """Distinct training rows, labelled or not. Two transforms of the same rows are equal.

    Each part is fitted when it is first asked for, unless a store has kept it.
    """

    def __init__(self, points: Array, stored: Parts | None = None, path: str = "") -> None:
        self.points = points
        self.cache = Cache()
        self.low, self.span = bounding_box(points)
        self.varies = np.isfinite(self.span)
        self._stored = stored or {}
        self._path = path  # the frames through which the training rows became these points
        self._hash = hash(digest(points))

    @classmethod
    def of(cls, points: Array) -> Self:
        return cls(points[kept_rows(points)])

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, InputTransform) and np.array_equal(self.points, other.points)
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return InputTransform, (self.points, self._stored, self._path)

    def spec(self) -> Any:
        return self.points.tolist()

    def part(self, kind: type[PartType], *options: Any) -> PartType:
        """A frame or another part, fitted to these rows with these numeric options."""

        def build() -> PartType:
            fields = self._stored.get(self._name(kind, options))
            part: PartType = kind(**fields) if fields else kind.fit(self.points, *options)
            return part

        return self.cache.remember(kind, options, build)

    def saved_part(self, kind: type[FittedPart], *options: Any) -> Parts:
        """That part as a store keeps it."""
        return {self._name(kind, options): vars(self.part(kind, *options))}

    def image(self, kind: type[Any], *options: Any) -> "InputTransform":
        """These rows in the coordinates of a frame."""

        def build() -> InputTransform:
            frame: Callable[[Array], Array] = self.part(kind, *options)
            return InputTransform(frame(self.points), self._stored, self._name(kind, options))

        return self.cache.remember(InputTransform.image, (kind, *options), build)

    def _name(self, kind: type[FittedPart], options: tuple[Any, ...]) -> str:
        numbers = np.hstack([*options, []]).astype("<f8")
        return f"{self._path}/{kind.name} {digest(numbers).hex()[:16]}"

    def find(self, x: Array) -> Indices:
        """The position of each of these rows among the training rows, or −1."""
        keys, order = self._index
        nearest = np.searchsorted(keys, fingerprints(x, self.low, self.span))
        positions = order[np.minimum(nearest, len(keys) - 1)]
        return np.where((self.points[positions] == x).all(axis=1), positions, -1)

    @cached_property
    def _index(self) -> tuple[Array, Indices]:
        keys = fingerprints(self.points, self.low, self.span)
        return np.sort(keys), np.argsort(keys)


def kept_rows(points: Array) -> Indices:
    """The rows of a table that its `InputTransform` is made of."""
    return distinct_rows(points)[:MOST_ROWS]
