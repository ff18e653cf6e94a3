"""Mixes of `squared` and the losses with straight pieces, by an interior-point method on the dual.

A margin component has β = s y / (2 l), with a share 0 ≤ s ≤ 1 and multipliers for both bounds:

    hinge:               y z = 1 + λ − ξ,    s λ = 0,    (1 − s) ξ = 0
    leaky hockey stick:  y z = λ − ξ,        s λ = 1,    (1 − s) ξ = 0

A quantile of the level τ has β = (s + τ − 1) / (2 l) and z = y + λ − ξ, and is otherwise a hinge.

Mehrotra's steps need only G β and solves with G plus a diagonal, and their number hardly
depends on G's condition.
"""

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import TOLERANCE, Ends, Objective, Points
from lmv.history import UNTRACED, Trace
from lmv.solution import Status

_STEPS = 150
_PATIENCE = 3  # steps without a smaller gap, once rounding can explain the gap
_INSIDE = 0.995  # a step stops at this share of the way to the nearest bound


def suits(labels: Labels) -> bool:
    losses = (group.loss for group in labels.groups)
    return all(loss.is_squared or loss.hinge_tail or loss.pinball for loss in losses)


def solve_dual(objective: Objective, trace: Trace = UNTRACED) -> Ends:
    """The minimiser, to a duality gap of rounding's size."""
    path, labels = _Path(objective), objective.labels
    best, least, found_at, status = path.points, np.inf, 0, Status.MAX_ITERATIONS
    for taken in range(_STEPS):
        points, gap = path.points, path.gap()
        if gap < least:
            best, least, found_at = points, gap, taken
        trace(best.beta, best.z)
        size = abs(float(best.value[0]))
        slip = EPS * objective.mass(best.beta)[0] * (objective.roots @ np.abs(labels.values))
        if least <= TOLERANCE * size + objective.blur(best)[0] + 8 * slip / labels.count:
            status = Status.CONVERGED
            if least <= 16 * EPS * size or taken >= found_at + _PATIENCE:
                break
        path.advance()
    # A kink takes the slope that the dual gives it, which leaves no mismatch there.
    best.mismatch *= labels.each(lambda group: group.loss.smooth)
    return Ends.of(best, status, taken)


class _Path:
    """The iterate. Its slacks are (s, 1 − s) and its multipliers (λ, ξ), as two rows."""

    def __init__(self, objective: Objective) -> None:
        self.objective, labels = objective, objective.labels
        self.squares = labels.each(lambda group: group.loss.is_squared) > 0
        levels = labels.each(lambda group: group.loss.pinball or 0)
        self.margins = np.flatnonzero(~self.squares & (labels.values != 0) | (levels > 0))
        levels, values = levels[self.margins], labels.values[self.margins]
        self.signs, self.bases = np.where(levels, 1, values), np.where(levels, levels - 1, 0)
        self.leak = labels.each(lambda group: group.loss.hinge_tail == "log")[self.margins]
        self.kinks = np.where(levels, values, 1 - self.leak)
        # A margin loss with a zero label is constant, and a shift this large holds its β at zero.
        self.shifts = np.where(self.squares, labels.count, 1e30 * (objective.trace + 1))
        self.slacks = np.full((2, len(self.margins)), 0.5)
        self.points = self._at(np.zeros(labels.size))
        excess, unit = self._excess(), _mean(np.abs(self.kinks)) or 1
        self.multipliers = np.maximum([excess, -excess], 0) + unit + _mean(np.abs(excess))

    def gap(self) -> float:
        """The sum of each loss's excess over the line that the dual gives it."""
        labels, share = self.objective.labels, self.slacks[0]
        beta, z = self.points.beta[0], self.points.z[0]
        half_slopes = labels.count * beta
        conjugates = np.where(self.squares, half_slopes * (half_slopes - 2 * labels.values), -1.0)
        straight = -(share + self.bases) * self.kinks
        conjugates[self.margins] = np.where(self.leak > 0, -1 - np.log(share), straight)
        return float(self.points.value[0] + beta @ z + conjugates.sum() / labels.count)

    def advance(self) -> None:
        goal = np.array([self.leak, 0 * self.leak])
        _, ds, dm = self._newton(goal)
        length, before = self._reach(ds, dm), self._distance(self.slacks * self.multipliers)
        after = self._distance((self.slacks + length * ds) * (self.multipliers + length * dm))
        centring = before * min(1.0, after / before) ** 3 if before else 0.0
        step, ds, dm = self._newton(goal + centring - length * ds * dm)
        length = _INSIDE * self._reach(ds, dm)
        self.slacks += length * ds
        self.multipliers += length * dm
        self.points = self._at(self.points.beta[0] + length * step)

    def _distance(self, products: Array) -> float:
        """The mean of the products that must vanish."""
        return _mean(np.concatenate([products[0][self.leak == 0], products[1]]))

    def _newton(self, goal: Array) -> tuple[Array, Array, Array]:
        """The steps in β, the slacks and the multipliers that take their products to the goal."""
        labels, weight = self.objective.labels, 2 * self.objective.labels.count
        ratios, wanted = self.multipliers / self.slacks, goal / self.slacks
        shifts = self.shifts.copy()
        rhs = labels.values - self.points.z[0] - labels.count * self.points.beta[0]
        # The least shift keeps a singular G's factor within reach. It damps steps, not the limit.
        least = 16 * EPS * self.objective.trace
        shifts[self.margins] = weight * ratios.sum(axis=0) / self.signs**2 + least
        rhs[self.margins] = (wanted[0] - wanted[1] - self._excess()) / self.signs
        step = self.objective.reduction.solve(shifts, rhs)
        ds = np.outer([1, -1], weight * step[self.margins] / self.signs)
        return step, ds, wanted - self.multipliers - ratios * ds

    def _reach(self, ds: Array, dm: Array) -> float:
        """The longest step, up to the whole, that keeps slacks and multipliers at least zero."""
        return 1 / float(np.max([-ds / self.slacks, -dm / self.multipliers], initial=1.0))

    def _excess(self) -> Array:
        return np.asarray(self.signs * self.points.z[0, self.margins] - self.kinks)

    def _at(self, beta: Array) -> Points:
        slopes = self.slacks[0] * self.signs + self.bases
        beta[self.margins] = slopes / (2 * self.objective.labels.count)
        return self.objective.at(beta[None])


def _mean(values: Array) -> float:
    return float(values.sum()) / max(values.size, 1)
