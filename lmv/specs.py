"""Objects written as plain data, such as `{type: gaussian, scale: 0.1}` or a study's sections."""

import dataclasses
import reprlib
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Generic, TypeVar

from cachetools import cached

from lmv.errors import InputError, choices, within
from lmv.rules import Rule

T = TypeVar("T")

IMPORTED = "lmv_import_"
"""Starts the name of each module that a study imports."""
Scope = dict["Registry[Any]", dict[str, Any]]
_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def scoped(scope: Scope) -> Iterator[None]:
    """Know a study's own classes here alone, since another's may have the same names."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


class Registry(Generic[T]):
    """The dataclasses of one family, by the name that a study file calls them."""

    def __init__(self, family: str) -> None:
        self.family = family
        self.shared: dict[str, type[T]] = {}

    @property
    def types(self) -> MutableMapping[str, type[T]]:
        of_study = (_scope.get() or {}).get(self)
        return ChainMap(of_study, self.shared) if of_study else self.shared

    def add(self, name: str, cls: type[T]) -> None:
        if (scope := _scope.get()) is None or not cls.__module__.startswith(IMPORTED):
            self.shared[name] = cls
        elif name in self.shared and self.shared[name].__module__.startswith("lmv."):
            raise InputError(f"lmv has a {self.family} named {name!r}. Give yours another `name`.")
        else:
            scope.setdefault(self, {})[name] = cls

    def build(self, spec: object) -> T:
        """An object from its name, or from a mapping of `type` and its fields."""
        if isinstance(spec, str):
            spec = {"type": spec}
        if not isinstance(spec, Mapping) or "type" not in spec:
            raise InputError(
                f"{reprlib.repr(spec)} is no {self.family}. Give a name or a mapping with a "
                f"`type`: {', '.join(self.types)}."
            )
        fields = {key: value for key, value in spec.items() if key != "type"}
        return from_fields(self.named(spec["type"]), fields, f"the {spec['type']} {self.family}")

    def named(self, name: object) -> type[T]:
        if not isinstance(name, str) or name not in self.types:
            raise InputError(f"{name!r} is no known {self.family}. {choices(name, self.types)}")
        return self.types[name]

    def describe(self, value: T) -> dict[str, Any]:
        """The mapping from which `build` makes this object again."""
        for name, cls in self.types.items():
            if type(value) is cls:
                fields = {key: getattr(value, key) for key in keys_of(cls)}
                return {"type": name, **{k: plain(v) for k, v in fields.items() if v is not None}}
        raise InputError(f"{value!r} has no name, so it cannot be stored. Give its class a `name`.")


def plain(value: Any) -> Any:
    """A value as JSON could hold it, as far as its parts have a `spec`."""
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, complex):
        return str(complex(value)).strip("()")
    return value.spec() if hasattr(value, "spec") else value


def as_plain(part: Any) -> Any:
    """A kernel or a loss as plain data. A user's own that has no name stays an object."""
    try:
        return plain(part)
    except InputError:
        return part


class Checked:
    """A dataclass whose fields hold what their rules read from the values that it was given."""

    def __post_init__(self, *_init_vars: object) -> None:
        for key, field in keys_of(type(self)).items():
            object.__setattr__(self, field.name, _read(field, getattr(self, field.name), key))


class Named:
    """A member of a family such as the kernels. With a `name`, study files can use it."""

    name: ClassVar[str]
    _family: ClassVar[Registry[Any]]
    _formula: ClassVar[Collection[str]] = ()
    _claims: ClassVar[Collection[str]] = ()
    """A subclass that overrides a `_formula` method has these reset, unless it declares them."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" in vars(cls):
            cls._family.add(cls.name, cls)
        root = next(base for base in cls.__mro__ if "_family" in vars(base))
        ancestors = list(map(vars, cls.__mro__))
        formulas = [
            place
            for place, members in enumerate(ancestors)
            if any(_is_concrete(members.get(name)) for name in cls._formula)
        ]
        if len(formulas) > 1:  # one formula has replaced another
            for claim in set(cls._claims).difference(*ancestors[: formulas[0] + 1]):
                setattr(cls, claim, getattr(root, claim))


def _is_concrete(member: object) -> bool:
    return member is not None and not getattr(member, "__isabstractmethod__", False)


def keyword(
    rule: Rule | type, default: Any = dataclasses.MISSING, key: str = "", by_name: bool = False
) -> Any:
    """A dataclass field that `from_fields` reads by a rule, or as a dataclass of its own.

    None passes where it is the default. `key` is for a name that a field cannot have, as `from`.
    With `by_name`, the field takes no position among the arguments.
    """
    metadata = {"rule": rule, "key": key}
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(
        default=default, metadata=metadata, kw_only=by_name or dataclasses.MISSING
    )


@cached({})
def keys_of(cls: type[Any]) -> Mapping[str, dataclasses.Field[Any]]:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for field in fields:  # one that a subclass declares again, for its default, keeps its rule
        earlier = (getattr(c, "__dataclass_fields__", {}).get(field.name) for c in cls.__mro__)
        field.metadata = next((f.metadata for f in earlier if f and f.metadata), field.metadata)
    return {field.metadata.get("key") or field.name: field for field in fields if field.init}


def check_keywords(instance: Any) -> None:
    """Refuse a value that breaks its field's rule, with a message that starts with the key."""
    for key, field in keys_of(type(instance)).items():
        _read(field, getattr(instance, field.name), key)


def require_known(key: str, known: Collection[str], what: str = "") -> None:
    if key not in known:
        remedy = choices(key, known) if known else "It takes none."
        raise InputError(f"{key}: unknown key{what and f' for {what}'}. {remedy}")


def from_fields(cls: type[T], given: object, what: str = "", place: str = "") -> T:
    """A dataclass from a mapping, with a clear error for an unknown, a missing or a bad key.

    Errors call the mapping `what`, or start with its `place` in a file, such as `data.test`.
    """
    known, values = keys_of(cls), {}
    if not isinstance(given, Mapping):
        cause = f"{reprlib.repr(given)} is no mapping. Give the keys {', '.join(known)}."
        raise InputError(f"{place}: {cause}" if place else cause)
    with within(place, "."):
        for key in given:  # first, since a misspelt key also leaves the right one missing
            require_known(key, known, what)
    for key, field in known.items():
        path = f"{place}.{key}" if place else key
        if key in given:
            values[field.name] = _read(field, given[key], path)
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise InputError(f"{path}: this key is missing{what and f' for {what}'}. Add it.")
    with within(place):
        return cls(**values)


def _read(field: dataclasses.Field[Any], value: object, path: str) -> Any:
    rule = field.metadata.get("rule")
    if rule is None or (value is None and field.default is None):
        return value
    if isinstance(rule, Rule):
        return rule.check(path, value)
    return from_fields(rule, value, place=path)
