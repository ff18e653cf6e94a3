"""A study as a grid of settings, each with a number."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmv.arrays import Indices
from lmv.errors import InputError, choices, within
from lmv.pipeline.study.schema import Data, StudyFile
from lmv.pipeline.study.sweep import Axis, dimension, read_axes, require_few, show
from lmv.pipeline.tables import Format
from lmv.specs import from_fields, keys_of

SEED = "seed"
DATA_KEYS = list(keys_of(Data))
_FIXED = {"file", "targets", "test", "type", "id", "exclude", "geographic", *keys_of(Format)}
_CHANGE_ROWS = {"labelled", "generator"}


@dataclass(frozen=True)
class Setting:
    """One solve: the study's sections with the swept values filled in."""

    data: Data
    model: dict[str, Any]
    seed: int
    variant: tuple[int, ...]
    """Its place on the data axes, which is equal for settings with the same data section."""

    @property
    def source_key(self) -> str:
        return self.data.source_key(self.seed)


class Study:
    """A checked study file. Settings are numbered in C order over `axes`, the seed last."""

    def __init__(self, content: Any, sampled: dict[str, list[Any]] | None = None) -> None:
        """`sampled` gives the values of the sampled keys, where a store has them already."""
        self.content = content
        self.spec = from_fields(StudyFile, content)
        for key in self.spec.sweep:
            if root(key) in _FIXED:
                raise InputError(f"sweep.{key}: this key cannot be swept. Write a study for each.")
        swept = read_axes(self.spec.sweep, self.spec.samples)
        if sampled:
            swept[-1] = replace(swept[-1], values=sampled)
        require_few(math.prod(map(len, swept)) * self.spec.seeds)
        self.axes = [*swept, Axis(SEED, {}, np.arange(self.spec.seeds))]
        self.shape = tuple(map(len, self.axes))
        self.size = math.prod(self.shape)
        self.compared = self._compared()
        self.competing = tuple(i for i in range(len(self.axes)) if i not in self.compared)
        """The axes along which one setting is selected."""
        self.data_axes = self.axes_with(DATA_KEYS)
        self._data: dict[tuple[int, ...], Data] = {}
        self.variants = [self.setting(number).data for number in self.along(self.data_axes)]
        """Every form that the data section takes."""

    def _compared(self) -> list[int]:
        """The axes with a winner for each position: the compared keys' and the seed's."""
        known = {dimension(key) for key in self.spec.sweep}
        asked = {dimension(key) for key in self.spec.compare}
        for key in self.spec.compare:
            if dimension(key) not in known:
                remedy = choices(key, self.spec.sweep) if known else "Add it to `sweep`."
                raise InputError(f"compare: {key!r} is not swept. {remedy}")
        return [
            i
            for i, axis in enumerate(self.axes)
            if axis.name == SEED
            or any(dimension(key) in asked or root(key) in _CHANGE_ROWS for key in axis.values)
        ]

    def files(self) -> list[str]:
        """The files that the study reads, relative to its own."""
        draws = [data.labelled.file for data in self.variants if data.labelled]
        return sorted(
            {name for name in [self.variants[0].file, *draws, *self.spec.imports] if name}
        )

    def axes_with(self, roots: Iterable[str]) -> list[int]:
        """The axes that change any of these keys."""
        wanted = set(roots)
        return [i for i, axis in enumerate(self.axes) if wanted & set(map(root, axis.values))]

    def along(self, axes: Iterable[int]) -> list[int]:
        """The settings that differ along these axes, with the others at their first position."""
        varied = set(axes)
        places = tuple(slice(None) if i in varied else 0 for i in range(len(self.axes)))
        return list(map(int, np.ravel(self.numbers()[places])))

    @property
    def has_curves(self) -> bool:
        """Whether its targets are positions on a grid. The defaults must be written out."""
        return "grid" in self.spec.model

    def splits(self) -> Iterator[Setting]:
        """A setting for each form of the data section and each seed."""
        return map(self.setting, self.along([*self.data_axes, len(self.axes) - 1]))

    def numbers(self) -> Indices:
        """Each setting's number, at its place on the axes."""
        return np.arange(self.size).reshape(self.shape)

    def rivals(self) -> Indices:
        """For each value of the compared keys and each seed, the settings that compete."""
        numbers = self.numbers().transpose(*self.compared, *self.competing)
        return numbers.reshape(*numbers.shape[: len(self.compared)], -1)

    def place(self, number: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.shape)))

    def setting(self, number: int) -> Setting:
        place = self.place(number)
        variant = tuple(place[i] for i in self.data_axes)
        if variant not in self._data:
            self._data[variant] = Data.read(self.section("data", place))
        return Setting(self._data[variant], self.section("model", place), place[-1], variant)

    def section(self, name: str, place: tuple[int, ...]) -> dict[str, Any]:
        """`data` or `model`, with the values that the sweep gives it at this place."""
        swept = {k: v for i, axis in enumerate(self.axes) for k, v in axis.at(place[i]).items()}
        in_section = {k: v for k, v in swept.items() if (root(k) in DATA_KEYS) == (name == "data")}
        return filled(getattr(self.spec, name), in_section)

    def describe(self, number: int, axes: Iterable[int] | None = None) -> str:
        """A setting in words, such as `loss=squared, gamma_a=0.01`."""
        place = self.place(number)
        words = []
        for i in range(len(self.axes)) if axes is None else axes:
            axis = self.axes[i]
            if axis.name == SEED and len(axis) == 1:
                continue
            words.append(f"{axis.name}={show(axis.labels[place[i]].item())}")
            if list(map(dimension, axis.values)) != [axis.name]:
                words += [f"{dimension(k)}={show(v)}" for k, v in axis.at(place[i]).items()]
        return ", ".join(words)

    def positions(self, labels: Mapping[str, object]) -> dict[int, int]:
        """For each axis that is named, the position of its label."""
        numbers = {axis.name: i for i, axis in enumerate(self.axes)}
        positions = {}
        for key, label in labels.items():
            if dimension(key) not in numbers:
                raise InputError(f"{key!r} is no dimension of this study. {choices(key, numbers)}")
            axis = numbers[dimension(key)]
            positions[axis] = self.axes[axis].find(label)
        return positions


def root(key: str) -> str:
    return key.partition(".")[0]


def filled(section: dict[str, Any], swept: dict[str, Any]) -> dict[str, Any]:
    """A section with these dotted keys set. `kernel` goes in before `kernel.scale`."""
    for key in sorted(swept, key=lambda key: key.count(".")):
        with within(f"sweep.{key}"):
            section = _with(section, key.split("."), swept[key])
    return section


def _with(node: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    step, *rest = path
    if isinstance(node, list):
        if not step.isdecimal() or int(step) >= len(node):
            raise InputError(f"{step!r} must be a place in a list. Use 0 to {len(node) - 1}.")
        node = node.copy()
        node[int(step)] = _with(node[int(step)], rest, value)
        return node
    if isinstance(node, str):
        node = {"type": node}
    if not isinstance(node, dict | None):
        raise InputError(f"{show(node)} has no key {step!r}. Sweep the key above it.")
    node = node or {}
    for end in range(2, len(path) + 1):  # a name such as pm2.5 has a dot of its own
        if ".".join(path[:end]) in node:
            step = ".".join(path[:end])
            rest = path[end:]
    return {**node, step: _with(node.get(step), rest, value)}
