"""`hinge` and `quantile` by an interior-point method on the loss's dual alone.

The penalty gets no barrier, so each step is a penalised least squares and rows stay exactly zero.
The dual point U lies between two bounds, with the slacks (U − low, high − U) as two rows. Their
multipliers λ and ξ give t − z = ξ − λ, for the kinks t and the fitted values z.
"""

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import LassoProblem

_CENTRING = 0.15  # after a long step, the next aims at this share of the mean complementarity
# The least squares are solved roughly, so complementarity must stay above this share of the gap.
_GAP_SHARE = 0.3
_TO_BOUNDARY = 0.99  # a step stops at this share of the way to the nearest bound
_SIDES = np.array([1.0, -1.0])[:, None, None]  # the sign of U in each of the two slacks


def suits(problem: LassoProblem) -> bool:
    """Whether each label's loss is two straight pieces that meet at a kink."""
    loss = problem.loss
    return bool(loss.is_straight and (loss.pinball or problem.labels.all()))


class CentralPath:
    """The slacks and multipliers of a primal-dual interior-point method."""

    def __init__(self, problem: LassoProblem, values: Array, gap: float) -> None:
        """Start on the central path at these fitted values, with a barrier that suits their gap."""
        self._problem = problem
        self._kinks, low, high = problem.loss.pieces(problem.labels)
        self._low = low / problem.size
        width = (high - low) / problem.size
        self._barrier = gap / width.size
        self._last_length = 1.0
        residuals = self._kinks - problem.cells(values)
        scaled = np.clip(residuals * width / self._barrier, -1e6, 1e6)
        self._slacks = 2 * width / (2 - _SIDES * scaled + np.hypot(scaled, 2))
        self._multipliers = self._barrier / self._slacks

    @property
    def dual(self) -> Array:
        return self._problem.balanced(self._problem.table(self._low + self._slacks[0]))

    def least_squares(self, gap: float) -> LassoProblem:
        """Lower the barrier, and return the problem whose dual point is the next Newton point."""
        problem = self._problem
        slacks = self._slacks
        complementarity = float(np.mean(slacks * self._multipliers))
        centring = max(_CENTRING, (1 - self._last_length) ** 2)
        self._barrier = max(centring * complementarity, _CENTRING * _GAP_SHARE * gap / slacks.size)
        barrier_curvature = (self._multipliers / slacks).sum(axis=0)
        targets = self._kinks + (_SIDES * self._barrier / slacks).sum(axis=0)
        targets += (self._low + slacks[0]) * barrier_curvature
        weights = problem.size / 2 / barrier_curvature
        return problem.weighted(problem.table(targets), problem.table(weights))

    def advance(self, dual: Array) -> None:
        """Step towards this dual point, as far as keeps the slacks and multipliers positive."""
        slacks = self._slacks
        multipliers = self._multipliers
        slack_step = _SIDES * (self._problem.cells(dual) - self._low - slacks[0])
        multiplier_step = (self._barrier - multipliers * (slacks + slack_step)) / slacks
        slack_length = _step_length(slacks, slack_step)
        multiplier_length = _step_length(multipliers, multiplier_step)
        slacks += slack_length * slack_step
        multipliers += multiplier_length * multiplier_step
        self._last_length = min(slack_length, multiplier_length)


def _step_length(positive: Array, step: Array) -> float:
    """The fraction-to-the-boundary rule, which gives a length of at most 1."""
    return float(_TO_BOUNDARY / np.max(-step / positive, initial=_TO_BOUNDARY))
