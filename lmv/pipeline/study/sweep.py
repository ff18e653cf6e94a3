"""The sweep: lists, ranges, named cases and sampled ranges, each as an axis of the store."""

import json
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices
from lmv.errors import InputError, LimitError, within
from lmv.rules import NUMBER, YES_OR_NO, one_of, whole, written
from lmv.specs import from_fields, keyword

MAX_SETTINGS = 1_000_000
SAMPLE = "sample"


@dataclass(frozen=True)
class Range:
    """Numbers between two ends. With neither `count` nor `per_decade` they are sampled."""

    low: float = keyword(written(NUMBER), key="from")
    high: float = keyword(written(NUMBER), key="to")
    count: int | None = keyword(whole(1, MAX_SETTINGS), None)
    per_decade: int | None = keyword(whole(1, 1000), None)
    spacing: str | None = keyword(one_of("log", "linear"), None)
    integer: bool = keyword(YES_OR_NO, False)

    def __post_init__(self) -> None:
        if self.per_decade and (self.count or self.spacing == "linear"):
            raise InputError("`per_decade` sets the count and the spacing. Remove one of them.")
        if self.logarithmic and min(self.low, self.high) <= 0:
            raise InputError("a logarithmic range needs both ends above 0. Change the ends.")

    @property
    def logarithmic(self) -> bool:
        if self.per_decade or self.spacing:
            return self.spacing != "linear"
        small, large = sorted((self.low, self.high))
        return small > 0 and _tidy(large / small) >= 100

    @property
    def sampled(self) -> bool:
        return not (self.count or self.per_decade)

    def grid(self) -> list[float]:
        if not self.per_decade:
            return self.at(np.linspace(0, 1, self.count or 1))
        # Steps are counted from 1 and not from an end, so a wider range keeps the old values.
        low, high = sorted(self.per_decade * math.log10(end) for end in (self.low, self.high))
        steps = np.arange(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
        return self._numbers(10.0 ** (steps / self.per_decade))

    def at(self, shares: Array) -> list[float]:
        """The values at these shares of the way from one end to the other."""
        if self.logarithmic:
            return self._numbers(self.low ** (1 - shares) * self.high**shares)
        values = self.low + (self.high - self.low) * shares
        size = max(abs(self.low), abs(self.high))
        return self._numbers(np.where(np.abs(values) < 1e-14 * size, 0, values))

    def _numbers(self, values: Array) -> list[float]:
        numbers = [round(value) if self.integer else _tidy(value) for value in values.tolist()]
        return [int(n) for n in numbers] if all(n == int(n) for n in numbers) else numbers


def _tidy(value: float) -> float:
    """Without rounding noise, so that `sel(gamma_a=1e-3)` finds its value."""
    return float(f"{value:.12g}")


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of the store, and what its keys hold at each position."""

    name: str
    values: dict[str, list[Any]]
    """One key for an axis of a grid, and every sampled key for `sample`."""
    labels: NDArray[Any]

    def __len__(self) -> int:
        return len(self.labels)

    def at(self, position: int) -> dict[str, Any]:
        return {key: values[position] for key, values in self.values.items()}

    def find(self, label: object) -> int:
        """The position of a label, which may be given as text."""
        labels = self.labels.tolist()
        matches = [i for i, swept in enumerate(labels) if _same_number(swept, label)]
        matches += [i for i, swept in enumerate(labels) if show(swept) == show(label)]
        if matches:
            return matches[0]
        known = ", ".join(map(show, labels[:30]))
        raise InputError(f"{self.name} has no value {label!r}. Use one of: {known}.")


def _same_number(first: Any, second: Any) -> bool:
    try:
        return math.isclose(float(first), float(second), rel_tol=1e-9)
    except (TypeError, ValueError):
        return False


def dimension(key: str) -> str:
    return key.replace(".", "_").replace("/", "_")  # zarr would take a slash for a folder


def show(value: object) -> str:
    """A value as a study file would have it."""
    if isinstance(value, str):
        return value
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value, default=str)


def read_axes(sweep: dict[str, Any], samples: int | None) -> list[Axis]:
    axes, sampled = [], {}
    for key, entry in sweep.items():
        with within(f"sweep.{key}"):
            if isinstance(entry, dict) and {"from", "to"} & set(entry):
                span = from_fields(Range, entry)
                if span.sampled:
                    sampled[key] = span
                    continue
                entry = span.grid()
            axes.append(_grid_axis(key, entry))
        require_few(math.prod(map(len, axes)))
    if sampled and not samples:
        raise InputError(
            f"sweep.{next(iter(sampled))}: this range has no size. Give it a `count` or "
            "`per_decade`, or set `samples` to draw a Latin hypercube."
        )
    if samples and not sampled:
        raise InputError("samples: no range is left to sample. Sweep a key as {from: …, to: …}.")
    return [*axes, _sample_axis(sampled, samples)] if samples else axes


def from_the_middle(shape: Iterable[int]) -> Indices:
    """A grid's places in the order that breaks ties: a sweep's edge is its worst guess."""
    offsets = np.zeros(1)
    for size in shape:
        offsets = np.add.outer(offsets, np.abs(np.arange(size) - (size - 1) / 2) / size).ravel()
    return np.argsort(offsets, kind="stable")


def require_few(settings: int) -> None:
    if settings > MAX_SETTINGS:
        raise LimitError(
            f"sweep: it makes at least {settings:,} settings, seeds included, and the limit is "
            f"{MAX_SETTINGS:,}. Use fewer values or `seeds`, or sample the ranges with `samples`."
        )


def _grid_axis(key: str, entry: Any) -> Axis:
    if not isinstance(entry, list | dict) or not entry:
        raise InputError("it has no values. Give a list, a range {from, to, count} or named cases.")
    if isinstance(entry, dict):
        return Axis(dimension(key), {key: list(entry.values())}, np.array(list(entry)))
    values = [math.inf if value == "inf" else value for value in entry]
    kinds = {type(value) for value in values}
    labels = np.array(values) if kinds <= {int, float} or kinds == {bool} else np.array([None])
    if labels.dtype == object:
        labels = np.array([v if isinstance(v, str) else json.dumps(v) for v in entry])
    distinct, counts = np.unique(labels, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{show(distinct[counts.argmax()].item())} stands twice. Remove one.")
    return Axis(dimension(key), {key: values}, labels)


def _sample_axis(ranges: dict[str, Range], samples: int) -> Axis:
    """Scrambled Sobol' points: the first 2, 4, 8, … form a Latin hypercube, as does each later
    block of that size. So a larger budget keeps the old points."""
    from scipy.stats import qmc

    require_few(samples)
    keys = sorted(ranges)
    engine = qmc.Sobol(len(keys), rng=zlib.crc32(" ".join(keys).encode()))
    shares = engine.random_base2(math.ceil(math.log2(samples)))[:samples]
    values = {key: ranges[key].at(shares[:, keys.index(key)]) for key in ranges}
    return Axis(SAMPLE, values, np.arange(samples))
