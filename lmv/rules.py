"""What a keyword may hold. Library calls and study files are checked by the same rules."""

import math
import re
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from lmv.errors import InputError, within


@dataclass(frozen=True)
class Rule:
    """A test of one value, with the words for what passes. `a | b` passes either.

    A test may raise an `InputError` of its own to say more than the wording does.
    """

    test: Callable[[Any], object]
    wording: str
    read: Callable[[Any], Any] = lambda value: value
    """Turns another way to write a value into the one that is tested and used."""

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.test(v) or other.test(v), f"{self.wording}, or {other.wording}")

    def check(self, key: str, value: object) -> Any:
        """The value as it is read, if it passes."""
        with within(key):
            if self.test(meant := self.read(value)):
                return meant
            raise InputError(f"{reprlib.repr(value)} is not allowed. Give {self.wording}.")


def is_number(value: Any) -> bool:
    """True for a finite real number, but not for True and False."""
    if type(value) is float:  # a learnt kernel has thousands, and the test below is slow
        return math.isfinite(value)
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: int, most: float = math.inf) -> Rule:
    span = f"of at least {least}" if math.isinf(most) else f"from {least} to {most:,}"
    return Rule(
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and least <= int(v) <= most,
        f"a whole number {span}",
    )


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


def is_list(value: Any) -> bool:
    """True for a list, a tuple, a range, an array or a pandas index that is not empty."""
    has_axis = value.ndim > 0 if isinstance(value, np.ndarray) else getattr(value, "ndim", 0) == 1
    return (has_axis or isinstance(value, list | tuple | range)) and len(value) > 0


def list_of(rule: Rule, wording: str) -> Rule:
    return Rule(lambda v: is_list(v) and all(map(rule.test, v)), wording)


def to_float(value: Any) -> Any:
    """Any other value than a number stays as it is."""
    return float(value) if is_number(value) else value


def to_floats(value: Any) -> Any:
    """A list becomes a tuple, which can be part of an immutable value."""
    return tuple(map(to_float, value)) if is_list(value) else to_float(value)


def as_float(rule: Rule) -> Rule:
    """A rule that reads 2 as 2.0, so that equal objects are described alike."""
    return replace(rule, read=to_float)


def parsed(parse: Callable[[Any], Any]) -> Rule:
    """A rule that reads a value by a function, which raises an `InputError` for a bad one."""
    return Rule(lambda v: True, "", parse)


NUMBER = Rule(is_number, "a finite number")
POSITIVE = Rule(lambda v: is_number(v) and v > 0, "a number above 0")
NON_NEGATIVE = Rule(lambda v: is_number(v) and v >= 0, "a number of at least 0")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "true or false")
NONE = Rule(lambda v: v is None, "no value")
AUTO = one_of("auto")
NUMBERS = replace(list_of(NON_NEGATIVE, "a list of numbers of at least 0"), read=to_floats)

# The rest is for files. YAML takes a column named 2020 for a number, and `no` or "0.5" for text.
_FLAG_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0", "0.0"], False),
}


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _as_texts(value: Any) -> list[Any]:
    return list(map(_as_text, value if isinstance(value, list | tuple) else [value]))


def text(pattern: str, wording: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and re.fullmatch(pattern, v, re.S), wording, _as_text)


def written(rule: Rule) -> Rule:
    """A rule for numbers that also takes them as text, and 3.0 for 3."""

    def read(value: Any) -> float | None:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        return number if rule.test(number) or not number.is_integer() else int(number)

    return replace(rule, read=read)


TEXT = text(".*", "text")
TEXTS = Rule(lambda v: all(map(TEXT.test, v)), "text, or a list of texts", _as_texts)
YES_OR_NO = replace(FLAG, read=lambda v: _FLAG_WORDS.get(str(v).lower()))
MAPPING = Rule(lambda v: isinstance(v, dict), "a mapping")
