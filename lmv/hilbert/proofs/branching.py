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
from lmv.hilbert.proofs.relaxation import Minima, Relaxation
from lmv.hilbert.proofs.sites import Atoms, Sites
from lmv.hilbert.reduction import Ends, Objective
from lmv.hilbert.solvers.bounds import Bowl
from lmv.hilbert.solvers.local import minimise
from lmv.rules import FLAG, POSITIVE, whole
from lmv.solution import TIE, certified_gap
from lmv.specs import Checked, from_fields, keyword

_DEFAULT_WORK, _DEFAULT_SECONDS = 2e7, 60.0
_BATCH = 64
_BATCH_FLOATS = 2**16
_STEPS = 30
_SMOOTHING = 1.5  # τ, in units of the box's gap for each component
_CENTRED = 0.01  # the promised rise for each component at which τ is lowered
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


def prove(objective: Objective, best: Ends, budget: Budget) -> tuple[Ends, float]:
    """The best minimum met, which may be better than the one given, and a bound below them all."""
    size = objective.labels.size
    left, seconds = budget.limits(size)
    tree = _Tree(objective, best, time.monotonic() + seconds)
    batch = max(1, min(_BATCH, _BATCH_FLOATS // size**2))
    while left > 0 and tree.open and not tree.late:
        left -= tree.grow(int(min(left, batch)))
    return tree.best, tree.bound


class _Tree:
    """The boxes that may still hold a point below the best, the lowest bound first."""

    def __init__(self, objective: Objective, best: Ends, deadline: float) -> None:
        self.objective, self.best, self._deadline = objective, best, deadline
        self.sites = Sites(objective)
        self.relaxation = Relaxation(objective, self.sites)
        self.open: list[tuple[float, int, _Boxes]] = []
        self._order = itertools.count()
        self._discarded = math.inf  # the least bound of the boxes that are done with
        bowl = Bowl.below(objective, best.points)
        low, high = self.sites.intervals(*bowl.box(objective, self._value))
        multipliers = np.zeros((1, self.sites.count + objective.labels.size))
        self._push(_Boxes(low[None], high[None], multipliers, np.array([bowl.least])))

    @property
    def bound(self) -> float:
        return min(self._value, self._discarded, self.open[0][0] if self.open else math.inf)

    @property
    def late(self) -> bool:
        return time.monotonic() > self._deadline

    @property
    def _value(self) -> float:
        return float(self.best.points.value[0])

    @property
    def _goal(self) -> float:
        """A box whose bound reaches this is done with."""
        return self._value - certified_gap(self._value, self.objective.labels.at_zero) / 2

    def grow(self, most: int) -> int:
        """Bound, narrow and split up to this many boxes. Returns how many it took."""
        taken = [heapq.heappop(self.open)[2] for _ in range(min(most, len(self.open)))]
        boxes = self._unfinished(_Boxes.join(taken))
        if len(boxes.bound):
            atoms, widths = self.sites.atoms(boxes.low, boxes.high), boxes.high - boxes.low
            split = self._tighten(boxes, atoms)
            self._improve(atoms, split)
            self._narrow(boxes, atoms, split)
            shares = np.divide(boxes.high - boxes.low, widths, out=1 + 0 * widths, where=widths > 0)
            shrunk = shares.mean(axis=-1) < _SHRUNK
            self._push(boxes[shrunk])
            self._branch(boxes[~shrunk], atoms[~shrunk], split[~shrunk])
        return len(taken)

    def _tighten(self, boxes: _Boxes, atoms: Atoms) -> Minima:
        """Raise the boxes' bounds, with less smoothing as they near the goal."""
        relaxation, size = self.relaxation, self.objective.labels.size
        tau = _SMOOTHING * (self._value - boxes.bound) / size
        split, rows = relaxation.split(boxes.multipliers, atoms, tau), np.arange(len(tau))
        for _ in range(_STEPS):
            split[rows], rise = relaxation.climb(split[rows], atoms[rows], tau[rows])
            boxes.bound = np.maximum(boxes.bound, split.bound)
            wanted = _SMOOTHING * (self._value - boxes.bound) / size
            centred = rise < _CENTRED * size
            live = (boxes.bound[rows] < self._goal) & (~centred | (wanted[rows] < tau[rows] / 2))
            cool, rows = rows[centred & live], rows[live]
            if not len(rows) or self.late:
                break
            if len(cool):
                tau[cool] = np.maximum(wanted[cool], tau[cool] / 5)
                split[cool] = relaxation.split(split.multipliers[cool], atoms[cool], tau[cool])
        boxes.multipliers = split.multipliers
        return split

    def _improve(self, atoms: Atoms, split: Minima) -> None:
        """Descend from the lowest of the points that either part of each split suggests."""
        objective, sites = self.objective, self.sites
        t = np.take_along_axis(atoms.t, split.weights.argmax(axis=-1)[..., None], axis=-1)[..., 0]
        along = split.r / (sites.place(split.r)[:, sites.owner] + 1e-100)
        z = objective.labels.values + t[:, sites.owner] * along
        points = objective.at(
            np.vstack([split.beta, objective.reduction.solve(objective.shift, z)])
        )
        found = minimise(objective, points.beta[[np.argmin(points.value)]])
        if found.points.value[0] < self._value - TIE * abs(self._value):
            self.best = found

    def _narrow(self, boxes: _Boxes, atoms: Atoms, split: Minima) -> None:
        """Cut from each interval's ends the cells in which the bound passes the best value.

        Holding a site at t raises its own part, and the quadratic part by at least
        (t − centre)² / spread. Three control points bound that sum on a cell.
        """
        centre = self.sites.place(split.r)[..., None]
        spread = (np.einsum("bii->bi", split.spread) @ self.sites.members)[..., None]
        spread = 1.001 * spread + 1e-100

        def raised(t: Array, s: Array, v: Array) -> Array:
            return np.asarray(split.excess(t, s, v) + ((t - centre) ** 2 + (s - t**2)) / spread)

        knots = raised(atoms.knots, atoms.knots**2, atoms.heights)
        middles = raised(atoms.t, atoms.s, atoms.v)[..., 1:-1]
        cells = np.minimum(middles, np.minimum(knots[..., :-1], knots[..., 1:]))
        alive = cells <= (self._value - split.bound)[:, None, None]
        first, last = alive.argmax(axis=-1), alive.shape[-1] - alive[..., ::-1].argmax(axis=-1)
        boxes.low = np.take_along_axis(atoms.knots, first[..., None], axis=-1)[..., 0]
        boxes.high = np.take_along_axis(atoms.knots, last[..., None], axis=-1)[..., 0]
        boxes.bound[~alive.any(axis=-1).all(axis=-1)] = np.inf

    def _branch(self, boxes: _Boxes, atoms: Atoms, split: Minima) -> None:
        """Cut each box in two, at the site whose mean the relaxation underrates most."""
        means = np.vecdot(split.weights, atoms.t)[..., None]
        excess = split.excess(means, means**2, self.sites.heights(means))[..., 0]
        rows = np.arange(len(means))
        site = np.where(boxes.high > boxes.low, excess, -np.inf).argmax(axis=-1)
        low, high = boxes.low[rows, site], boxes.high[rows, site]
        cut = np.clip(means[rows, site, 0], low + _EDGE * (high - low), high - _EDGE * (high - low))
        lower, upper = boxes[rows], boxes[rows]
        lower.high[rows, site] = upper.low[rows, site] = cut
        self._push(lower)
        self._push(upper)

    def _unfinished(self, boxes: _Boxes) -> _Boxes:
        done = boxes.bound >= self._goal
        self._discarded = float(boxes.bound[done].min(initial=self._discarded))
        return boxes[~done]

    def _push(self, boxes: _Boxes) -> None:
        boxes = self._unfinished(boxes)
        for row, bound in enumerate(boxes.bound):
            heapq.heappush(self.open, (float(bound), next(self._order), boxes[np.array([row])]))
