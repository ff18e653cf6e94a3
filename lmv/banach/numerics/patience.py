"""When an iteration that converges fast has met rounding, and should stop."""

import math


class Patience:
    """Counts the steps in a row that fail to halve the least error so far."""

    def __init__(self, limit: int, least: float = math.inf) -> None:
        self._limit, self._least, self.idle = limit, least, 0

    def runs_out(self, error: float, excused: bool) -> bool:
        """Record a step. An `excused` one made progress that the error need not show."""
        self.idle = 0 if excused or error <= self._least / 2 else self.idle + 1
        self._least = min(self._least, error)
        return self.idle >= self._limit
