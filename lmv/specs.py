"""Objects written as plain data, `{type: gaussian, scale: 0.1}`, for study files and stores."""

import dataclasses
import reprlib
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from lmv.errors import InputError, choices

T = TypeVar("T")


class Registry(Generic[T]):
    """The dataclasses of one family, by the name that a study file calls them."""

    def __init__(self, family: str) -> None:
        self.family = family
        self.types: dict[str, type[T]] = {}

    def build(self, spec: object) -> T:
        """An object from its name, or from a mapping of `type` and its fields."""
        if isinstance(spec, str):
            spec = {"type": spec}
        if not isinstance(spec, Mapping) or "type" not in spec:
            raise InputError(
                f"{reprlib.repr(spec)} is no {self.family}. Give a name or a mapping with a "
                f"`type`: {', '.join(self.types)}."
            )
        name = spec["type"]
        if not isinstance(name, str) or name not in self.types:
            raise InputError(f"{name!r} is no known {self.family}. {choices(name, self.types)}")
        fields = {key: value for key, value in spec.items() if key != "type"}
        return from_fields(self.types[name], fields, f"the {name} {self.family}")

    def describe(self, value: T) -> dict[str, Any]:
        """The mapping from which `build` makes this object again."""
        for name, cls in self.types.items():
            if type(value) is cls:
                return {"type": name, **{f.name: getattr(value, f.name) for f in _fields(cls)}}
        raise InputError(f"{value!r} has no name, so it cannot be stored. Give its class a `name`.")


def from_fields(cls: type[T], given: Mapping[str, Any], what: str) -> T:
    """A dataclass from a mapping, with a clear error for an unknown or a missing key."""
    known = {field.name: field for field in _fields(cls)}
    for key in given:
        if key not in known:
            remedy = choices(key, known) if known else "It takes none."
            raise InputError(f"{what} has no key {key!r}. {remedy}")
    for key, field in known.items():
        if key not in given and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{what} needs the key {key!r}. Add it.")
    return cls(**given)


def _fields(cls: type[Any]) -> list[dataclasses.Field[Any]]:
    return [f for f in dataclasses.fields(cls) if f.init] if dataclasses.is_dataclass(cls) else []
