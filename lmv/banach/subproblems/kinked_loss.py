"""`hinge` and `quantile` by an interior-point method on the loss's dual alone.

Each step is then a weighted least squares under the penalty as it is, so rows stay exactly zero.
The dual point U lies between two bounds, with the slacks (U − low, high − U) as two rows. Their
multipliers λ and ξ give t − z = ξ − λ for the kinks t.
"""

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem

_CENTRING = 0.15  # the share of the mean product that a step aims at, after a long one
# The least squares are solved roughly, so the products must not run far ahead of the true gap.
_OF_GAP = 0.3
_INSIDE = 0.99  # a step stops at this share of the way to the nearest bound
_SIDES = np.array([1.0, -1.0])[:, None, None]


def suits(problem: LassoProblem) -> bool:
    loss = problem.loss
    return bool(loss.is_straight and (loss.pinball or problem.labels.all()))


class CentralPath:
    def __init__(self, problem: LassoProblem, values: Array, gap: float) -> None:
        """It starts on the path, at these values and a product that matches their gap."""
        self._problem, (self._kinks, low, high) = problem, problem.loss.pieces(problem.labels)
        self._low, width = low / problem.size, (high - low) / problem.size
        self._goal, self._length = gap / width.size, 1.0
        short = np.clip((self._kinks - problem.cells(values)) * width / self._goal, -1e6, 1e6)
        self._slacks = 2 * width / (2 - _SIDES * short + np.hypot(short, 2))
        self._multipliers = self._goal / self._slacks

    @property
    def dual(self) -> Array:
        return self._problem.balanced(self._problem.table(self._low + self._slacks[0]))

    def least_squares(self, gap: float) -> LassoProblem:
        """The problem whose dual point is the next step's aim."""
        problem, slacks = self._problem, self._slacks
        product = float(np.mean(slacks * self._multipliers))
        share = max(_CENTRING, (1 - self._length) ** 2)
        self._goal = max(share * product, _CENTRING * _OF_GAP * gap / slacks.size)
        give = (self._multipliers / slacks).sum(axis=0)
        aims = self._kinks + (_SIDES * self._goal / slacks).sum(axis=0)
        aims += (self._low + slacks[0]) * give
        return problem.weighted(problem.table(aims), problem.table(problem.size / 2 / give))

    def advance(self, dual: Array) -> None:
        slacks, multipliers = self._slacks, self._multipliers
        ds = _SIDES * (self._problem.cells(dual) - self._low - slacks[0])
        dm = (self._goal - multipliers * (slacks + ds)) / slacks
        first, second = (
            _INSIDE / np.max(own, initial=_INSIDE) for own in (-ds / slacks, -dm / multipliers)
        )
        slacks += first * ds
        multipliers += second * dm
        self._length = min(first, second)
