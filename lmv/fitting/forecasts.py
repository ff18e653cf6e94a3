"""What a regressor says of new labels: their spread, their intervals, and how odd a label is.

Tables are real, with two columns for each complex output. NaN stands where nothing can be said.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.targets import Targets
from lmv.gp.predictive import UNBOUNDED, Predictive
from lmv.gp.warp import Warp
from lmv.uncertainty.calibration import Misses

_NARROWEST = 1e-9  # the level whose interval is the median


class Forecast(Protocol):
    @property
    def mean(self) -> Array: ...

    def std(self, bounds: Array | None) -> Array:
        """Of a new label that stops at these bounds, which have a column for each output."""

    def interval(self, level: float) -> tuple[Array, Array]: ...

    def levels(self, labels: Array) -> Array:
        """The least level whose interval holds each of these labels."""

    def distribution(self, output: int) -> Predictive | None:
        """That of one output at all rows, unless its labels give no scale."""


@dataclass(frozen=True, eq=False)
class Conformal:
    """One process's standard deviations, scaled by the residuals of hidden labels."""

    mean: Array
    deviations: Array
    residuals: Misses

    def std(self, bounds: Array | None) -> Array:
        widest = np.inf if bounds is None else np.diff(bounds, axis=0) / 2
        return np.asarray(np.minimum(self.deviations * self.residuals.scales, widest))

    def interval(self, level: float) -> tuple[Array, Array]:
        half_widths = self.deviations * self.residuals.reach(level)
        return self.mean - half_widths, self.mean + half_widths

    def levels(self, labels: Array) -> Array:
        return self.residuals.levels((labels - self.mean) / self.deviations)

    def distribution(self, output: int) -> Predictive | None:
        """The normal one with its mean and standard deviation."""
        mean = self.mean[:, output]
        std = self.std(None)[:, output]
        unbent = Warp(power=1.0, centre=0.0, spread=1.0)
        return Predictive(unbent, mean[None], std[None], mean, 1.0) if (std > 0).all() else None


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mixture over the draws, as it is."""

    mean: Array
    parts: Sequence[tuple[Indices, int, Predictive]]
    """Some rows and an output, with their distribution. Later parts replace earlier ones."""

    def std(self, bounds: Array | None) -> Array:
        table = np.full(self.mean.shape, np.nan)
        for rows, output, part in self.parts:
            table[rows, output] = part.std(UNBOUNDED if bounds is None else bounds[:, output])
        return np.where(np.isnan(self.mean), np.nan, table)

    def interval(self, level: float) -> tuple[Array, Array]:
        lower = self._table(self.mean, lambda part, _: part.quantile((1 - level) / 2))
        upper = self._table(self.mean, lambda part, _: part.quantile((1 + level) / 2))
        return lower, upper

    def levels(self, labels: Array) -> Array:
        return np.abs(2 * self._table(labels, Predictive.below) - 1)

    def distribution(self, output: int) -> Predictive | None:
        return next((part for _, other, part in self.parts if other == output), None)

    def _table(self, given: Array, fact: Callable[[Predictive, Array], Array]) -> Array:
        table = np.full(self.mean.shape, np.nan)
        for rows, output, part in self.parts:
            table[rows, output] = fact(part, given[rows, output])
        return np.where(np.isnan(self.mean), np.nan, table)


@dataclass(frozen=True, eq=False)
class Bounded:
    """A forecast within the bounds of these targets."""

    free: Forecast
    targets: Targets

    @property
    def mean(self) -> Array:
        return self.targets.bounded(self.free.mean)

    def std(self) -> Array:
        targets = self.targets
        if targets.bounds is None or not targets.stops_at_bounds:
            return self.free.std(None)
        return self.free.std(targets.bounds if targets.grid is None else targets.bounds[:, :1])

    def interval(self, level: float) -> tuple[Array, Array]:
        lower, upper = map(self.targets.bounded, self.free.interval(level))
        return lower, upper

    def levels(self, labels: Array, sides: Array | float = 0.0) -> Array:
        """A limit, or a label on a bound, is held by any interval that reaches its side."""
        if self.targets.bounds is None and not np.any(sides):
            return self.free.levels(labels)
        middle = self.interval(_NARROWEST)[0]
        is_reached = (sides * (middle - labels) > 0) | (middle == labels)
        return np.where(is_reached, 0, self.free.levels(labels))
