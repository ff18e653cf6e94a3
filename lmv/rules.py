"""What a keyword may hold. Library calls and study files are checked by the same rules."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from lmv.errors import InputError


@dataclass(frozen=True)
class Rule:
    """A test of one value, with the words for what passes. `a | b` passes either.

    A test may raise an `InputError` of its own to say more than the wording does.
    """

    test: Callable[[Any], object]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.test(v) or other.test(v), f"{self.wording}, or {other.wording}")

    def check(self, key: str, value: object) -> None:
        try:
            passed = self.test(value)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        if not passed:
            raise InputError(f"{key}: {reprlib.repr(value)} is not allowed. Give {self.wording}.")


def is_number(value: Any) -> bool:
    """True for a finite real number, but not for True and False."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def whole(least: int, most: float = math.inf) -> Rule:
    span = f"of at least {least}" if math.isinf(most) else f"from {least} to {most:,}"
    return Rule(
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and least <= int(v) <= most,
        f"a whole number {span}",
    )


def one_of(*names: str) -> Rule:
    return Rule(lambda v: isinstance(v, str) and v in names, " or ".join(map(repr, names)))


NUMBER = Rule(is_number, "a finite number")
POSITIVE = Rule(lambda v: is_number(v) and v > 0, "a number above 0")
NON_NEGATIVE = Rule(lambda v: is_number(v) and v >= 0, "a number of at least 0")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "true or false")
NONE = Rule(lambda v: v is None, "no value")
AUTO = one_of("auto")
