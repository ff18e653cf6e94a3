"""Regions of the input as a user writes them."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from lmv.errors import InputError, within
from lmv.inputs.dataframes import Name
from lmv.kernels.base import KERNEL
from lmv.kernels.operators import as_operator
from lmv.linalg.matrices import as_scalars
from lmv.losses import LOSS
from lmv.rules import NUMBER, Rule, is_list, is_number
from lmv.specs import as_plain, from_fields, keyword


def is_per_output(kernels: object) -> bool:
    """Whether this maps outputs to kernels, and is not the mapping of one kernel's fields."""
    return isinstance(kernels, Mapping) and not isinstance(kernels.get("type"), str)


def _are_kernels(kernels: Any) -> bool:
    if not is_per_output(kernels):
        return bool(as_operator(kernels))
    for name, kernel in kernels.items():
        KERNEL.check(str(name), kernel)
    return bool(kernels)


def _are_names(names: Any) -> bool:
    plain = is_list(names) and all(isinstance(name, str | Integral) for name in names)
    return plain and len(names) == len(set(names))


def _is_test(test: Any) -> bool:
    if isinstance(test, Mapping):
        ends = bool(test) and set(test) <= {"from", "to"} and all(map(is_number, test.values()))
        return ends and test.get("from", -math.inf) <= test.get("to", math.inf)
    values = listed(test)
    return bool(values) and all(isinstance(value, str | Real) for value in values)


def listed(test: Any) -> list[Any]:
    return list(test) if isinstance(test, list | tuple | set | np.ndarray) else [test]


def _each(rule: Rule, wording: str) -> Rule:
    """A mapping whose values all pass a rule."""

    def test(given: object) -> bool:
        for key, value in given.items() if isinstance(given, Mapping) else ():
            rule.check(str(key), value)
        return isinstance(given, Mapping) and bool(given)

    return Rule(test, wording)


NAMES = Rule(_are_names, "a list of distinct names or positions")
KERNELS = Rule(_are_kernels, "a kernel, or a mapping from outputs to kernels")
_TEST = Rule(_is_test, "a value, a list of values, or a range such as {from: 0, to: 1}")
_WHERE = _each(_TEST, "a mapping such as {zone: coast}") | Rule(callable, "a function")
_WEIGHT = NUMBER | Rule(
    lambda v: isinstance(v, complex | str) and as_scalars("weight", v).size, "a complex one"
)
_WEIGHTS = _each(_WEIGHT, "a weight for each component")
_COMBINE = _each(_WEIGHTS, "a mapping such as {sum: {a: 1, b: 1}}")


@dataclass(frozen=True, eq=False)
class Region:
    """A part of the input, with its own W_x, C_x and V_x in (2.14)."""

    where: Mapping[Name, Any] | Callable[[Any], Any] | None = keyword(_WHERE, None)
    targets: Sequence[Name] | None = keyword(NAMES, None)
    kernels: Any = keyword(KERNELS, None)
    combine: Mapping[Name, Mapping[Name, Any]] | None = keyword(_COMBINE, None)
    loss: Any = keyword(LOSS, None)

    @property
    def tests(self) -> Mapping[Name, Any]:
        return self.where if isinstance(self.where, Mapping) else {}


def as_regions(spec: object) -> dict[str, Region]:
    """Regions by name, from a mapping of their keys. None is one region that holds everything."""
    if spec is None:
        return {"all": Region()}
    if not isinstance(spec, Mapping) or not spec:
        raise InputError(
            f"{reprlib.repr(spec)} names no region. Give a mapping such as "
            "{coast: {where: {zone: coast}, targets: [height]}}."
        )
    return {str(name): _region(name, keys) for name, keys in spec.items()}


def as_keywords(spec: object) -> dict[str, dict[str, Any]]:
    """The mapping from which `as_regions` makes these regions again."""
    return {
        name: {key: as_plain(value) for key, value in vars(region).items() if value is not None}
        for name, region in as_regions(spec).items()
    }


def _region(name: object, keys: object) -> Region:
    if isinstance(keys, Region):
        return keys
    with within(name):
        return from_fields(Region, keys, "a region")


def tested_columns(regions: Mapping[str, Region]) -> list[Name]:
    """The columns that some `where` names."""
    return list(dict.fromkeys(key for region in regions.values() for key in region.tests))
