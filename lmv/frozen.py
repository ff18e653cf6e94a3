"""Arrays of numbers as immutable values, so that they can be the fields of a kernel."""

from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.rules import Rule, parsed


class Frozen:
    """An array that compares by its content, and whose plain form is a nested list."""

    def __init__(self, values: Any) -> None:
        self.array: Array = np.array(values, dtype=np.float64, order="C")
        self._key = self.array.shape, self.array.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is made on loading, since compiled loops take no read-only map of a file."""
        return Frozen, (self.array,)

    def __repr__(self) -> str:
        return repr(self.spec())

    def spec(self) -> Any:
        return self.array.tolist()


def frozen(dimensions: int, least: float = -np.inf) -> Rule:
    """The rule for a list of numbers, or with two `dimensions` for a list of such lists."""
    wanted = "a list of " + "equally long lists of " * (dimensions - 1) + "finite numbers"
    wanted += f" of at least {least:g}" if np.isfinite(least) else ""

    def read(given: Any) -> Frozen:
        try:
            value = given if isinstance(given, Frozen) else Frozen(given)
        except (TypeError, ValueError):
            raise InputError(f"give {wanted}.") from None
        array = value.array
        if array.ndim != dimensions or not (np.isfinite(array) & (array >= least)).all():
            raise InputError(f"give {wanted}.")
        return value

    return parsed(read)


def rounded(values: Any) -> Any:
    """To four digits, so that what was learnt can be read. An array stays an array."""
    numbers = np.asarray(values, dtype=np.float64)
    digits = [float(f"{number:.4g}") for number in numbers.ravel().tolist()]
    return np.reshape(digits, numbers.shape) if numbers.ndim else digits[0]
