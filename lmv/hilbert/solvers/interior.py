"""Mixes of `squared` and the losses with straight pieces, by an interior-point method on the dual.

A margin component has β = s y / (2 l), with a share 0 ≤ s ≤ 1 and multipliers for both bounds:

    hinge:               y z = 1 + λ − ξ,    s λ = 0,    (1 − s) ξ = 0
    leaky hockey stick:  y z = λ − ξ,        s λ = 1,    (1 − s) ξ = 0

A quantile of the level τ has β = (s + τ − 1) / (2 l) and z = y + λ − ξ, and is otherwise a hinge.
A label's weight divides its l.

Mehrotra's steps need only G β and solves with G plus a diagonal, and their number hardly
depends on G's condition. The leaky hockey stick is smooth, so `descent` could minimise it too.
That is quicker at a large γ_A, but several times slower at a small one or beside a hinge.
"""

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import TOLERANCE, Endpoints, Iterates, Objective
from lmv.history import UNTRACED, Trace
from lmv.solution import Status

_STEPS = 150
_PATIENCE = 3  # steps without a smaller gap, once rounding can explain the gap
_INSIDE = 0.995  # a step stops at this share of the way to the nearest bound


def suits(labels: Labels) -> bool:
    losses = (group.loss for group in labels.groups)
    return all(loss.is_squared or loss.hinge_tail or loss.pinball for loss in losses)


def solve_dual(objective: Objective, trace: Trace = UNTRACED) -> Endpoints:
    """The minimiser, to a duality gap of rounding's size."""
    path = _Path(objective)
    labels = objective.labels
    best = path.points
    best_gap = np.inf
    best_step = 0
    status = Status.MAX_ITERATIONS
    for taken in range(_STEPS):
        points = path.points
        gap = path.gap()
        if gap < best_gap:
            best = points
            best_gap = gap
            best_step = taken
        trace(best.beta, best.z)
        size = abs(float(best.value[0]))
        norm = objective.weighted_norm(best.beta)[0]
        label_rounding = EPS * norm * (objective.root_diagonal @ np.abs(labels.values))
        allowed = TOLERANCE * size + objective.rounding_error(best)[0]
        if best_gap <= allowed + 8 * label_rounding / labels.count:
            status = Status.CONVERGED
            if best_gap <= 16 * EPS * size or taken >= best_step + _PATIENCE:
                break
        path.advance()
    # A kink takes the slope that the dual gives it, which makes the gradient zero there.
    best.half_gradient *= labels.each(lambda group: group.loss.smooth)
    return Endpoints.of(best, status, taken)


class _Path:
    """The iterate on the central path, with slacks (s, 1 − s) and multipliers (λ, ξ) as rows."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        labels = objective.labels
        self.is_squared = labels.each(lambda group: group.loss.is_squared) > 0
        levels = labels.each(lambda group: group.loss.pinball or 0)
        self.margins = np.flatnonzero(~self.is_squared & (labels.values != 0) | (levels > 0))
        """The components that have slacks: all but the squared and the constant ones."""
        levels = levels[self.margins]
        values = labels.values[self.margins]
        self.signs = np.where(levels, 1, values)
        self.slope_offsets = np.where(levels, levels - 1, 0)
        self.log_tail = labels.each(lambda group: group.loss.hinge_tail == "log")[self.margins]
        """The product s λ at the solution: 1 for the leaky hockey stick, and else 0."""
        self.kinks = np.where(levels, values, 1 - self.log_tail)
        # A margin loss with a zero label is constant, and a shift this large holds its β at zero.
        self.shifts = np.where(self.is_squared, labels.divisors, 1e30 * (objective.trace + 1))
        self.divisors = 2 * np.broadcast_to(labels.divisors, labels.size)[self.margins]
        self.slacks = np.full((2, len(self.margins)), 0.5)
        self.points = self._at(np.zeros(labels.size))
        excess = self._excess()
        unit = _mean(np.abs(self.kinks)) or 1
        self.multipliers = np.maximum([excess, -excess], 0) + unit + _mean(np.abs(excess))

    def gap(self) -> float:
        """The duality gap: the mean excess of each loss over the line that the dual gives it."""
        labels = self.objective.labels
        share = self.slacks[0]
        beta = self.points.beta[0]
        z = self.points.z[0]
        half_slopes = labels.divisors * beta
        of_squares = half_slopes * (half_slopes - 2 * labels.values)
        conjugates = np.where(self.is_squared, of_squares, -1.0)
        straight = -(share + self.slope_offsets) * self.kinks
        conjugates[self.margins] = np.where(self.log_tail > 0, -1 - np.log(share), straight)
        return float(self.points.value[0] + beta @ z + np.sum(conjugates / labels.divisors))

    def advance(self) -> None:
        """Take one predictor–corrector step."""
        target = np.array([self.log_tail, 0 * self.log_tail])
        _, dslacks, dmultipliers = self._newton(target)
        length = self._longest_step(dslacks, dmultipliers)
        before = self._complementarity(self.slacks * self.multipliers)
        after = self._complementarity(
            (self.slacks + length * dslacks) * (self.multipliers + length * dmultipliers)
        )
        centring = before * min(1.0, after / before) ** 3 if before else 0.0
        corrected = target + centring - length * dslacks * dmultipliers
        step, dslacks, dmultipliers = self._newton(corrected)
        length = _INSIDE * self._longest_step(dslacks, dmultipliers)
        self.slacks += length * dslacks
        self.multipliers += length * dmultipliers
        self.points = self._at(self.points.beta[0] + length * step)

    def _complementarity(self, products: Array) -> float:
        """The mean of the products that must vanish."""
        return _mean(np.concatenate([products[0][self.log_tail == 0], products[1]]))

    def _newton(self, target: Array) -> tuple[Array, Array, Array]:
        """The steps in β, the slacks and the multipliers that take their products to `target`."""
        labels = self.objective.labels
        ratios = self.multipliers / self.slacks
        target_multipliers = target / self.slacks
        shifts = self.shifts.copy()
        rhs = labels.values - self.points.z[0] - labels.divisors * self.points.beta[0]
        # The jitter lets a singular G be factored. It damps the steps, and leaves their limit.
        jitter = 16 * EPS * self.objective.trace
        shifts[self.margins] = self.divisors * ratios.sum(axis=0) / self.signs**2 + jitter
        target_excess = target_multipliers[0] - target_multipliers[1]
        rhs[self.margins] = (target_excess - self._excess()) / self.signs
        step = self.objective.reduction.solve(shifts, rhs)
        dslacks = np.outer([1, -1], self.divisors * step[self.margins] / self.signs)
        return step, dslacks, target_multipliers - self.multipliers - ratios * dslacks

    def _longest_step(self, dslacks: Array, dmultipliers: Array) -> float:
        """The longest step, up to 1, that keeps the slacks and the multipliers non-negative."""
        decreases = [-dslacks / self.slacks, -dmultipliers / self.multipliers]
        return 1 / float(np.max(decreases, initial=1.0))

    def _excess(self) -> Array:
        """How far each margin, or a quantile's z, is above its kink."""
        return np.asarray(self.signs * self.points.z[0, self.margins] - self.kinks)

    def _at(self, beta: Array) -> Iterates:
        """The point with this β, whose margin components are overwritten from the slacks."""
        slopes = self.slacks[0] * self.signs + self.slope_offsets
        beta[self.margins] = slopes / self.divisors
        return self.objective.at(beta[None])


def _mean(values: Array) -> float:
    return float(values.sum()) / max(values.size, 1)
