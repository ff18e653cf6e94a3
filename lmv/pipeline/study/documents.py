"""Reading a YAML file into a checked schema, with errors that name the file and the key."""

import datetime
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from lmv.errors import InputError, LimitError, choices

MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 200_000

S = TypeVar("S", bound=BaseModel)


class Section(BaseModel):
    """A mapping in a file that users write."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


@contextmanager
def within(place: object, joint: str = ": ") -> Iterator[None]:
    """Say in which file, or under which key, bad input was found."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}{joint}{error}") from None


def read_yaml(path: Path) -> Any:
    """The file's content as plain data. YAML 1.2 reads `1e-3` as a number."""
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise LimitError(
            f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}. "
            "Write long lists as ranges or patterns."
        )
    return parse_yaml(path.read_bytes())


def parse_yaml(text: str | bytes) -> Any:
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            _check_depth(depth)
        return _plain(YAML(typ="safe", pure=True).load(text), 0, iter(range(MAX_VALUES)))
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(
            f"{f'line {mark.line + 1}: ' if mark else ''}{cause[:200]}. "
            "Write YAML, with each key once, indented by spaces and saved as UTF-8."
        ) from None


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"it is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _plain(node: Any, depth: int, budget: Iterator[int]) -> Any:
    """A copy that JSON can hold. Counting as it goes stops aliases that multiply or loop."""
    _check_depth(depth)
    if next(budget, None) is None:
        raise LimitError(f"its aliases expand to over {MAX_VALUES:,} values. Use fewer.")
    if isinstance(node, dict):
        return {str(key): _plain(value, depth + 1, budget) for key, value in node.items()}
    if isinstance(node, list):
        return [_plain(value, depth + 1, budget) for value in node]
    if isinstance(node, datetime.date):
        return node.isoformat()
    if node is None or isinstance(node, str | int | float):
        return node
    raise InputError(f"{reprlib.repr(node)} is not a number, text, list or mapping. Rewrite it.")


def checked(schema: type[S], content: Any) -> S:
    try:
        return schema.model_validate(content)
    except ValidationError as failure:
        # A misspelt key also leaves the right one missing, and is the cause.
        error = min(failure.errors(), key=lambda e: e["type"] != "extra_forbidden")
        key = ".".join(map(str, error["loc"]))
        raise InputError(f"{key}{': ' if key else ''}{_explain(schema, error)}") from None


def _explain(schema: type[BaseModel], error: ErrorDetails) -> str:
    given = reprlib.repr(error["input"])
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key. {choices(error['loc'][-1], _keys(schema, error['loc'][:-1]))}"
        case "missing":
            return "this key is missing. Add it."
        case "value_error":
            return str(error["ctx"]["error"])
        case "model_type":
            return f"{given} is no mapping. Give the keys {', '.join(_keys(schema, error['loc']))}."
    return f"{given} is not allowed. {error['msg'].replace('Input', 'It', 1)}."


def _keys(schema: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    """The keys that the mapping at this place may have."""
    for key in place:
        hint = schema.model_fields[str(key)].annotation
        sections = (t for t in (hint, *get_args(hint)) if isinstance(t, type))
        schema = next(t for t in sections if issubclass(t, BaseModel))
    return [field.alias or name for name, field in schema.model_fields.items()]
