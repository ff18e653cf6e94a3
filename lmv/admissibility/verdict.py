"""What a check of the Lebesgue constant returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lmv.arrays import Array

Verdict = Literal["admissible", "not_admissible", "undetermined"]

_BEST_FIRST = ("admissible", "undetermined", "not_admissible")


@dataclass(frozen=True, eq=False)
class LebesgueCheck:
    """What is known of Λ for one kernel, point set and domain: 1 ≤ lower ≤ Λ ≤ upper."""

    lower: float
    upper: float
    at: Array | float
    """A point where the Lebesgue function is at least `lower`: a number if the points were flat."""
    verdict: Verdict
    reason: str


def proved(at: Array, reason: str) -> LebesgueCheck:
    """Λ = 1, by a theorem or by exact arithmetic."""
    return LebesgueCheck(1.0, 1.0, at, "admissible", reason)


def unknown(at: Array, reason: str, upper: float = math.inf) -> LebesgueCheck:
    """An undetermined check. Its lower bound is 1, which is the value at any point of the set."""
    return LebesgueCheck(1.0, upper, at, "undetermined", reason)


def searched(
    lower: float, upper: float, witness: Array, point: Array, margin: float = 0.0
) -> LebesgueCheck:
    """The outcome of a search, which can refute and never prove. `point` is one of the set."""
    if lower > 1 + margin:
        reason = "The Lebesgue function exceeds 1 at the witness, by more than rounding explains."
        return LebesgueCheck(lower, upper, witness, "not_admissible", reason)
    return unknown(point, "A search found no value clearly above 1, which proves nothing.", upper)


def worst(checks: Sequence[LebesgueCheck]) -> LebesgueCheck:
    """What is known of the largest of several constants."""
    check = max(checks, key=lambda c: (_BEST_FIRST.index(c.verdict), c.lower))
    return replace(check, upper=max(c.upper for c in checks))
