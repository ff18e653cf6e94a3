"""The supremum of ‖g(x)‖_q over a kernel's domain: exact, bounded from above, or sampled."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import EPS, Array
from lmv.banach.real import RealSpace
from lmv.kernels.base import Kernel, is_one_exponential, is_piecewise_linear

WORK = 4e8
"""The most values of the kernel that a bound takes."""

_DRAWS = 256
_CLIMBERS, _TRIALS, _ROUNDS = 8, 8, 12
_MOST_COLUMNS = 4  # beyond these, the first cells that tell anything are past the work
_MOST_POINTS = 4e6


@dataclass(frozen=True, eq=False)
class Supremum:
    value: float
    at: Array
    """A point at which `value` is taken."""
    exact: bool
    """If false, `value` is the largest of a sample, and the supremum may be larger."""


def peaks_at_knots(space: RealSpace, columns: int) -> bool:
    """Whether each ‖g‖_q is largest at one of its centres, or at an end of the domain.

    On a line, piecewise-linear terms make the norm convex between centres. So do exponentials of
    one scale, for which g″ is a positive multiple of g.
    """
    if space.block:
        kernels = [term.kernel for term in space.block.terms]
        return columns == 1 and all(own and is_piecewise_linear(own) for own in kernels)
    exponential = all(map(is_one_exponential, space.scalars))
    linear = all(map(is_piecewise_linear, space.scalars))
    return columns == 1 and (exponential or linear)


@dataclass(frozen=True, eq=False)
class Landscape:
    """g = Σ K(x_i, ·)ᵀ v_i. The domain is the kernel's interval, or else all of space."""

    space: RealSpace
    centres: Array
    vectors: Array

    def hills(self, x: Array) -> Array:
        return self.space.hills(self.space.adjoint(x, self.centres, self.vectors))

    def heights(self, x: Array) -> Array:
        return np.asarray(self.hills(x).max(axis=1))

    @property
    def ends(self) -> Array:
        return np.reshape(self.space.interval or (), (-1, self.centres.shape[1]))

    @property
    def exact(self) -> bool:
        return peaks_at_knots(self.space, self.centres.shape[1])

    def supremum(self) -> Supremum:
        points = np.concatenate([self.centres, self.ends])
        if not len(self.centres):
            return Supremum(0.0, points[0] if len(points) else np.zeros(points.shape[1]), True)
        points, values = (points, self.heights(points)) if self.exact else self._search(points)
        return Supremum(float(values.max()), points[values.argmax()], self.exact)

    def _search(self, points: Array) -> tuple[Array, Array]:
        """Draws points in the box around these, then climbs from the best in shrinking steps."""
        rng = np.random.default_rng(0)
        low, high = points.min(axis=0), points.max(axis=0)
        drawn = rng.uniform(low, high, (_DRAWS, len(low)))
        points = np.concatenate([points, np.clip(drawn, low, high)])
        values = self.heights(points)
        best = np.argsort(-values)[:_CLIMBERS]
        points, values = points[best], values[best]
        for shrink in 0.1 * 0.6 ** np.arange(_ROUNDS):
            moves = shrink * (high - low) * rng.normal(size=(_TRIALS, *points.shape))
            moves[0] = 0
            trials = np.clip(points + moves, low, high)
            found = self.heights(trials.reshape(-1, len(low))).reshape(_TRIALS, -1)
            points, values = trials[found.argmax(axis=0), np.arange(len(points))], found.max(axis=0)
        return points, values

    def enclose(self, known: Supremum, tolerance: float) -> tuple[float, Supremum]:
        """A true bound above the supremum, or inf, and the highest point that is now known.

        This is branch and bound. In a box of sides h, ‖g‖_q exceeds its values at the corners by
        at most bend · Σ (h / aspect)² / 8.
        """
        columns, level = self.centres.shape[1], known.value
        if columns > _MOST_COLUMNS or not (level and math.isfinite(self._bend)):
            return math.inf, known
        low, high = self._box(level)
        lows, sides, work = low[None], high - low, 0.0
        stencil = np.array(list(itertools.product(range(3), repeat=columns)))
        halves = stencil[stencil.max(axis=1) < 2]
        corners = (halves[:, None] + halves) @ 3 ** np.arange(columns)[::-1]
        while len(lows):
            work += len(lows) * len(stencil) * len(self.centres) * len(self.space.scalars)
            if work > WORK or len(lows) * len(stencil) > _MOST_POINTS:
                return math.inf, known
            sides = sides / 2
            x = (lows[:, None] + stencil * sides).reshape(-1, columns)
            values = self.heights(x)
            if values.max() > known.value:
                known = Supremum(float(values.max()), x[values.argmax()], False)
            bounds = values.reshape(len(lows), -1)[:, corners].max(axis=2)
            steps = sides / self.space.aspect
            unsettled = bounds + self._bend * (steps @ steps) / 8 > known.value * (1 + tolerance)
            lows = (lows[:, None] + halves * sides)[unsettled]
        return known.value * (1 + tolerance) + self._rounding, known

    @cached_property
    def _masses(self) -> Array:
        """Of each output: Σ |v_i|, which bounds |g| over the kernel's value."""
        return np.asarray(np.abs(self.space.unmix(self.vectors)).sum(axis=0))

    def _fallen(self, steps: Array) -> Array:
        """A bound on ‖g‖_q where every centre is at least one of these steps away."""
        values = np.hstack([own.matrix(steps, 0 * steps[:1]) for own in self.space.scalars])
        return self.space.heights(values * self._masses)

    @cached_property
    def _rounding(self) -> float:
        """Of a sum over the centres, as it grows in practice."""
        at_no_distance = float(self._fallen(np.zeros((1, self.centres.shape[1])))[0])
        return 8 * EPS * math.sqrt(len(self.centres)) * at_no_distance

    @cached_property
    def _bend(self) -> float:
        """A bound on ‖g″‖_q along any line, from the norm of g in the kernel's Hilbert space."""
        bends = np.array([_bend_norm(kernel) for kernel in self.space.scalars])
        if not len(bends) or not np.isfinite(bends).all():
            return math.inf
        g = self.space.adjoint(self.centres, self.centres, self.vectors)
        squares = np.vecdot(g.T, self.space.unmix(self.vectors).T).clip(0)
        return float(self.space.heights(bends * np.sqrt(squares + self._rounding * self._masses)))

    def _box(self, level: float) -> tuple[Array, Array]:
        """Outside it, g is below this level."""
        low, high = self.centres.min(axis=0), self.centres.max(axis=0)
        aspect = np.broadcast_to(self.space.aspect, low.shape)
        margins = aspect * (np.max((high - low) / aspect) or 1) / 64
        while (near := self._fallen(np.diag(margins)) > level).any():
            margins[near] *= 1.5
        return low - margins, high + margins


def _bend_norm(kernel: Kernel) -> float:
    terms = kernel.terms()
    if not all(term.is_definite and term.is_radial and term.fades for _, term in terms):
        return math.inf
    return math.hypot(*(math.sqrt(weight) * term.bend_norm() for weight, term in terms))
