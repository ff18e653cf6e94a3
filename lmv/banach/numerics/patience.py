"""A stopping rule for iterations that converge fast until rounding stalls them."""

import math


class StallCounter:
    """Counts the steps in a row that fail to halve the least error so far."""

    def __init__(self, limit: int, least_error: float = math.inf) -> None:
        self._limit = limit
        self._least_error = least_error
        self.stalled_steps = 0

    def record(self, error: float, progressed: bool = False) -> bool:
        """Record a step, and return whether the count has reached the limit.

        A step that `progressed` in a way that the error need not show also resets the count.
        """
        if progressed or error <= self._least_error / 2:
            self.stalled_steps = 0
        else:
            self.stalled_steps += 1
        self._least_error = min(self._least_error, error)
        return self.stalled_steps >= self._limit
