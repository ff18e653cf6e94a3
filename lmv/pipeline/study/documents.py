"""Reading a YAML file as plain data, within limits on its size."""

import datetime
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lmv.errors import InputError, LimitError

MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep. Flatten it."


def read_yaml(path: Path) -> Any:
    """The file's content as plain data. YAML 1.2 reads `1e-3` as a number."""
    if not path.is_file():
        raise InputError("there is no such file. Check the path.")
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise LimitError(
            f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}. "
            "Write long lists as ranges or patterns."
        )
    return parse_yaml(path.read_bytes())


def parse_yaml(text: str | bytes) -> Any:
    try:
        return _plain(YAML(typ="safe", pure=True).load(text), 0, iter(range(MAX_VALUES)))
    except InputError:
        raise
    except RecursionError:
        raise LimitError(_TOO_DEEP) from None
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(
            f"{f'line {mark.line + 1}: ' if mark else ''}{cause[:200]}. "
            "Write YAML, with each key once, indented by spaces and saved as UTF-8."
        ) from None


def _plain(node: Any, depth: int, budget: Iterator[int]) -> Any:
    """A copy that JSON can hold. Counting as it goes stops aliases that multiply or loop."""
    if depth > MAX_DEPTH:
        raise LimitError(_TOO_DEEP)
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
