"""Kernels on other coordinates than the columns as given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.inputs.frames import PrincipalFrame, RadiusFrame, RankFrame, StandardFrame
from lmv.inputs.transform import InputTransform, Parts
from lmv.kernels.base import KERNEL, Expansion, Kernel, fitted_parts
from lmv.kernels.rows import OnRows, require_columns
from lmv.rules import NUMBER, NUMBERS, POSITIVE, as_float, one_of
from lmv.specs import keyword

_FRAMES: dict[str, Any] = {
    frame.name: frame for frame in (StandardFrame, RankFrame, PrincipalFrame, RadiusFrame)
}
_TAKE_WEIGHTS = ("principal", "radius")


@dataclass(frozen=True)
class Mapped(OnRows):
    """A kernel on coordinates that the training rows define, and that have no unit."""

    onto: str = keyword(one_of(*_FRAMES))
    kernel: Kernel = keyword(KERNEL)
    weights: tuple[float, ...] | None = keyword(NUMBERS, None)
    """The columns' weights in the principal components and in the radius."""
    name = "mapped"

    def coordinates(self, x: Array) -> Array:
        return np.asarray(self.transform_for(x).part(*self._frame(x))(x))

    def image(self) -> InputTransform:
        """The training rows in the new coordinates."""
        assert self.rows
        return self.rows.image(*self._frame(self.rows.points))

    def fitted_to(self, rows: InputTransform) -> Parts:
        if self.rows != rows:
            return {}
        frame = self._frame(rows.points)
        return {**rows.saved_part(*frame), **fitted_parts([self.kernel], rows.image(*frame))}

    def _frame(self, x: Array) -> tuple[Any, ...]:
        """The frame's class, followed by the options of its `fit`."""
        weights = np.array(self.weights or np.ones(x.shape[1]))
        require_columns(x, len(weights))
        return (
            (_FRAMES[self.onto], weights) if self.onto in _TAKE_WEIGHTS else (_FRAMES[self.onto],)
        )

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

    def on(self, rows: InputTransform | None) -> Kernel:
        if rows is None:
            return replace(self, rows=None, kernel=self.kernel.on(None))
        if self.rows:
            return self
        image = replace(self, rows=rows).image()
        return replace(self, rows=rows, kernel=self.kernel.on(image).resolved(image.points))


@dataclass(frozen=True)
class Logarithmic(Kernel):
    """A kernel on log(1 + bend (x − edge)), for positions that thin out away from the `edge`.

    Beyond the edge the logarithm is mirrored.
    """

    kernel: Kernel = keyword(KERNEL)
    edge: float = keyword(as_float(NUMBER))
    bend: float = keyword(as_float(POSITIVE))
    name = "logarithmic"

    def coordinates(self, x: Array) -> Array:
        beyond = self.bend * (x - self.edge)
        return np.asarray(np.copysign(np.log1p(np.abs(beyond)), beyond))

    def matrix(self, x: Array, y: Array) -> Array:
        return self.kernel.matrix(self.coordinates(x), self.coordinates(y))

    def diagonal(self, x: Array) -> Array:
        return self.kernel.diagonal(self.coordinates(x))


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
