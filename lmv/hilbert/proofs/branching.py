"""Branch and bound: a proof of the global minimum, or the best bound that the budget allows."""

import heapq
import itertools
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmv.arrays import Array, Rows
from lmv.errors import InputError
from lmv.hilbert.proofs.relaxation import DualMinima, Relaxation
from lmv.hilbert.proofs.sites import ControlPoints, Sites
from lmv.hilbert.reduction import Endpoints, Objective
from lmv.hilbert.solvers.bounds import QuadraticMinorant
from lmv.hilbert.solvers.local import minimise
from lmv.rules import FLAG, POSITIVE, whole
from lmv.solution import TIE, certified_gap
from lmv.specs import Checked, from_fields, keyword

_DEFAULT_WORK = 2e7
_DEFAULT_SECONDS = 60.0
_BATCH = 64
_BATCH_FLOATS = 2**16
_STEPS = 30
_SMOOTHING = 1.5  # τ, in units of the box's gap for each component
_CENTRED = 0.01  # τ is lowered once the squared Newton decrement per component is below this
_SHRUNK = 0.7  # a box that narrows to this share of its widths is bounded again, not split
_EDGE = 0.05  # a cut keeps this share of an interval's width from its ends


@dataclass(frozen=True)
class Budget(Checked):
    """A proof stops at the first of these limits. One that is not given does not apply.

    With neither, it takes a number of nodes that falls with the problem's size, so that its
    result does not depend on the machine unless a minute passes first.
    """

    nodes: int | None = keyword(whole(1), None)
    seconds: float | None = keyword(POSITIVE, None)

    def limits(self, size: int) -> tuple[float, float]:
        """The nodes and seconds allowed for a problem with this many label components."""
        if self.nodes is None and self.seconds is None:
            return max(1, _DEFAULT_WORK // ((size + 20) ** 2 * (1 + size / 200))), _DEFAULT_SECONDS
        return self.nodes or math.inf, self.seconds or math.inf


def as_budget(certify: Any) -> Budget | None:
    """The budget that a value of `certify` stands for."""
    if isinstance(certify, Mapping):
        return from_fields(Budget, certify, "the budget")
    if not FLAG.test(certify):
        raise InputError("give true, false, or a budget of `nodes`, `seconds` or both.")
    return Budget() if certify else None


@dataclass(eq=False)
class _Boxes(Rows):
    """An interval for each site. A box starts from the multipliers and bound of its parent."""

    low: Array
    high: Array
    multipliers: Array
    bound: Array


def prove(objective: Objective, best: Endpoints, budget: Budget) -> tuple[Endpoints, float]:
    """The best minimum found, which may be better than the one given, and a global lower bound."""
    size = objective.labels.size
    nodes_left, seconds = budget.limits(size)
    tree = _Tree(objective, best, time.monotonic() + seconds)
    batch = max(1, min(_BATCH, _BATCH_FLOATS // size**2))
    while nodes_left > 0 and tree.open and not tree.out_of_time:
        nodes_left -= tree.grow(int(min(nodes_left, batch)))
    return tree.best, tree.bound


class _Tree:
    """The boxes that may still hold a point below the incumbent, in a heap by their bounds."""

    def __init__(self, objective: Objective, best: Endpoints, deadline: float) -> None:
        self.objective = objective
        self.best = best
        self._deadline = deadline
        self.sites = Sites(objective)
        self.relaxation = Relaxation(objective, self.sites)
        self.open: list[tuple[float, int, _Boxes]] = []
        self._order = itertools.count()
        self._discarded = math.inf  # the least bound of the pruned boxes
        minorant = QuadraticMinorant.below(objective, best.points)
        low, high = self.sites.intervals(*minorant.box(objective, self._value))
        multipliers = np.zeros((1, self.sites.count + objective.labels.size))
        self._push(_Boxes(low[None], high[None], multipliers, np.array([minorant.minimum])))

    @property
    def bound(self) -> float:
        return min(self._value, self._discarded, self.open[0][0] if self.open else math.inf)

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def _value(self) -> float:
        return float(self.best.points.value[0])

    @property
    def _prune_level(self) -> float:
        """A box whose bound reaches this value is pruned."""
        return self._value - certified_gap(self._value, self.objective.labels.at_zero) / 2

    def grow(self, most: int) -> int:
        """Bound, narrow and split up to this many boxes. Returns how many it took."""
        taken = [heapq.heappop(self.open)[2] for _ in range(min(most, len(self.open)))]
        boxes = self._prune(_Boxes.join(taken))
        if len(boxes.bound):
            controls = self.sites.control_points(boxes.low, boxes.high)
            widths = boxes.high - boxes.low
            minima = self._tighten(boxes, controls)
            self._improve(controls, minima)
            self._narrow(boxes, controls, minima)
            shares = np.divide(boxes.high - boxes.low, widths, out=1 + 0 * widths, where=widths > 0)
            shrunk = shares.mean(axis=-1) < _SHRUNK
            self._push(boxes[shrunk])
            self._branch(boxes[~shrunk], controls[~shrunk], minima[~shrunk])
        return len(taken)

    def _tighten(self, boxes: _Boxes, controls: ControlPoints) -> DualMinima:
        """Raise the boxes' bounds, with less smoothing as they near the level of pruning."""
        relaxation = self.relaxation
        size = self.objective.labels.size
        tau = _SMOOTHING * (self._value - boxes.bound) / size
        minima = relaxation.minimise(boxes.multipliers, controls, tau)
        rows = np.arange(len(tau))
        for _ in range(_STEPS):
            minima[rows], decrement = relaxation.ascend(minima[rows], controls[rows], tau[rows])
            boxes.bound = np.maximum(boxes.bound, minima.bound)
            wanted = _SMOOTHING * (self._value - boxes.bound) / size
            centred = decrement < _CENTRED * size
            can_rise = ~centred | (wanted[rows] < tau[rows] / 2)
            active = (boxes.bound[rows] < self._prune_level) & can_rise
            lowered = rows[centred & active]
            rows = rows[active]
            if not len(rows) or self.out_of_time:
                break
            if len(lowered):
                tau[lowered] = np.maximum(wanted[lowered], tau[lowered] / 5)
                minima[lowered] = relaxation.minimise(
                    minima.multipliers[lowered], controls[lowered], tau[lowered]
                )
        boxes.multipliers = minima.multipliers
        return minima

    def _improve(self, controls: ControlPoints, minima: DualMinima) -> None:
        """Update the incumbent by a descent from the best point that the relaxations suggest."""
        objective = self.objective
        sites = self.sites
        heaviest = minima.weights.argmax(axis=-1)
        t = np.take_along_axis(controls.t, heaviest[..., None], axis=-1)[..., 0]
        direction = minima.r / (sites.coordinates(minima.r)[:, sites.owner] + 1e-100)
        z = objective.labels.values + t[:, sites.owner] * direction
        points = objective.at(
            np.vstack([minima.beta, objective.reduction.solve(objective.shift, z)])
        )
        candidate = minimise(objective, points.beta[[np.argmin(points.value)]])
        if candidate.points.value[0] < self._value - TIE * abs(self._value):
            self.best = candidate

    def _narrow(self, boxes: _Boxes, controls: ControlPoints, minima: DualMinima) -> None:
        """Cut from each interval's ends the cells in which the bound passes the best value.

        Holding a site at t raises its own part, and the quadratic part by at least
        (t − centre)² / variance. Three control points bound that sum on a cell.
        """
        centre = self.sites.coordinates(minima.r)[..., None]
        variance = (np.einsum("bii->bi", minima.inverse) @ self.sites.members)[..., None]
        variance = 1.001 * variance + 1e-100

        def raised(t: Array, s: Array, v: Array) -> Array:
            return np.asarray(minima.excess(t, s, v) + ((t - centre) ** 2 + (s - t**2)) / variance)

        knots = raised(controls.knots, controls.knots**2, controls.losses)
        middles = raised(controls.t, controls.s, controls.v)[..., 1:-1]
        cells = np.minimum(middles, np.minimum(knots[..., :-1], knots[..., 1:]))
        feasible = cells <= (self._value - minima.bound)[:, None, None]
        first = feasible.argmax(axis=-1)
        last = feasible.shape[-1] - feasible[..., ::-1].argmax(axis=-1)
        boxes.low = np.take_along_axis(controls.knots, first[..., None], axis=-1)[..., 0]
        boxes.high = np.take_along_axis(controls.knots, last[..., None], axis=-1)[..., 0]
        boxes.bound[~feasible.any(axis=-1).all(axis=-1)] = np.inf

    def _branch(self, boxes: _Boxes, controls: ControlPoints, minima: DualMinima) -> None:
        """Cut each box in two, at the site whose mean the relaxation underrates most."""
        means = np.vecdot(minima.weights, controls.t)[..., None]
        excess = minima.excess(means, means**2, self.sites.losses(means))[..., 0]
        rows = np.arange(len(means))
        site = np.where(boxes.high > boxes.low, excess, -np.inf).argmax(axis=-1)
        low = boxes.low[rows, site]
        high = boxes.high[rows, site]
        cut = np.clip(means[rows, site, 0], low + _EDGE * (high - low), high - _EDGE * (high - low))
        lower = boxes[rows]
        upper = boxes[rows]
        lower.high[rows, site] = upper.low[rows, site] = cut
        self._push(lower)
        self._push(upper)

    def _prune(self, boxes: _Boxes) -> _Boxes:
        """The boxes that stay open. The bounds of the others are remembered."""
        done = boxes.bound >= self._prune_level
        self._discarded = float(boxes.bound[done].min(initial=self._discarded))
        return boxes[~done]

    def _push(self, boxes: _Boxes) -> None:
        boxes = self._prune(boxes)
        for row, bound in enumerate(boxes.bound):
            heapq.heappush(self.open, (float(bound), next(self._order), boxes[np.array([row])]))
