"""How much work a proof may take."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from lmv.rules import FLAG, POSITIVE, Rule, whole
from lmv.specs import from_fields

_DEFAULT_WORK = 2e7
_DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class Budget:
    """A proof stops at the first of these limits. One that is not given does not apply.

    With neither, it takes a number of nodes that falls with the problem's size, so that its
    result does not depend on the machine unless a minute passes first.
    """

    nodes: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None:
            whole(1).check("nodes", self.nodes)
        if self.seconds is not None:
            POSITIVE.check("seconds", self.seconds)

    @classmethod
    def of(cls, certify: Any) -> Self | None:
        """The budget that a value of `certify` stands for."""
        CERTIFY.check("certify", certify)
        if isinstance(certify, Mapping):
            return cls(**certify)
        return cls() if certify else None

    def limits(self, size: int) -> tuple[float, float]:
        """The nodes and seconds allowed for a problem with this many label components."""
        if self.nodes is None and self.seconds is None:
            return max(1, _DEFAULT_WORK // ((size + 20) ** 2 * (1 + size / 200))), _DEFAULT_SECONDS
        return self.nodes or math.inf, self.seconds or math.inf


CERTIFY = FLAG | Rule(
    lambda v: isinstance(v, Mapping) and from_fields(Budget, v, "the budget"),
    "a budget of `nodes`, `seconds` or both",
)
