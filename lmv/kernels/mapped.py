"""Kernels on other coordinates than the columns as given."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lmv.arrays import Array
from lmv.kernels.base import KERNEL, Expansion, Kernel
from lmv.kernels.cloud import Cloud, OnRows, require_columns
from lmv.rules import NUMBERS, one_of
from lmv.specs import keyword

_MAPS: dict[str, Callable[..., Array]] = {
    "standard": Cloud.standard,
    "ranks": Cloud.ranks,
    "principal": Cloud.principal,
    "radius": Cloud.radius,
}
_WEIGHED = ("principal", "radius")


@dataclass(frozen=True)
class Mapped(OnRows):
    """A kernel on coordinates that the training rows define, and that have no unit."""

    onto: str = keyword(one_of(*_MAPS))
    kernel: Kernel = keyword(KERNEL)
    weights: tuple[float, ...] | None = keyword(NUMBERS, None)
    """Of the columns, in the principal components and the radius."""
    name = "mapped"

    def coordinates(self, x: Array) -> Array:
        return _MAPS[self.onto](self.cloud(x), x, *self._weights(x))

    def image(self) -> Cloud:
        """The training rows in the new coordinates."""
        assert self.rows
        return self.rows.image(_MAPS[self.onto], *self._weights(self.rows.points))

    def _weights(self, x: Array) -> tuple[Array, ...]:
        weights = np.array(self.weights or np.ones(x.shape[1]))
        require_columns(x, len(weights))
        return (weights,) if self.onto in _WEIGHED else ()

    def matrix(self, x: Array, y: Array) -> Array:
        left = self.coordinates(x)
        return self.kernel.matrix(left, left if y is x else self.coordinates(y))

    def against(self, centres: Array) -> Expansion:
        inner = self.kernel.against(self.coordinates(centres))
        return lambda x: inner(self.coordinates(x))

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        inner = self.kernel.expansion(self.coordinates(centres), coef)
        return lambda x: inner(self.coordinates(x))

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(self.coordinates(x))

    def on(self, rows: Cloud | None) -> Kernel:
        if rows is None:
            return replace(self, rows=None, kernel=self.kernel.on(None))
        if self.rows:
            return self
        image = replace(self, rows=rows).image()
        return replace(self, rows=rows, kernel=self.kernel.on(image).resolved(image.points))


@dataclass(frozen=True)
class Joint(Kernel):
    """One kernel on all views side by side, in place of one for each."""

    kernel: Kernel = keyword(KERNEL)
    name = "joint"
    spans_views = True

    def matrix(self, x: Array, y: Array) -> Array:
        return self.kernel.matrix(x, y)

    def against(self, centres: Array) -> Expansion:
        return self.kernel.against(centres)

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        return self.kernel.expansion(centres, coef)

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(x)

    def with_parts(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return Joint(change(self.kernel))
