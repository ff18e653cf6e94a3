"""The supremum of ‖g(x)‖_q over a kernel's domain: exact, bounded from above, or sampled."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import EPS, Array, Indices
from lmv.banach.real import RealSpace
from lmv.kernels.base import Kernel, is_one_exponential, is_piecewise_linear
from lmv.linalg.hills import climb

WORK = 4e8
"""The most evaluations of the kernel that branch and bound may take."""

_DRAWS = 256
_STARTS, _STEPS = 8, 12  # a local search takes so many steps from each of the best samples
_TRIALS = 8  # a step of the random search compares so many points
_MOST_COLUMNS = 4  # in more columns, branch and bound runs out of work before it prunes a cell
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
        return columns == 1 and all(kernel and is_piecewise_linear(kernel) for kernel in kernels)
    exponential = all(map(is_one_exponential, space.scalars))
    linear = all(map(is_piecewise_linear, space.scalars))
    return columns == 1 and (exponential or linear)


@dataclass(frozen=True, eq=False)
class Landscape:
    """The dual function g = Σ K(x_i, ·)ᵀ v_i, whose norm ‖g(x)‖_q is to be maximised.

    The domain is the kernel's interval, or else all of space.
    """

    space: RealSpace
    centres: Array
    vectors: Array

    def group_norms(self, x: Array) -> Array:
        """`RealSpace.group_dual_norms` of g at each point."""
        return self.space.group_dual_norms(self.space.adjoint(x, self.centres, self.vectors))

    def norms(self, x: Array) -> Array:
        """‖g‖_q at each point."""
        return np.asarray(self.group_norms(x).max(axis=1))

    @property
    def ends(self) -> Array:
        """The ends of the kernel's interval as points, or no points if it has no interval."""
        return np.reshape(self.space.interval or (), (-1, self.centres.shape[1]))

    @property
    def exact(self) -> bool:
        """Whether the supremum is known to be taken at a centre or at an end."""
        return peaks_at_knots(self.space, self.centres.shape[1])

    def supremum(self) -> Supremum:
        knots = np.concatenate([self.centres, self.ends])
        if not len(self.centres):
            return Supremum(0.0, knots[0] if len(knots) else np.zeros(knots.shape[1]), True)
        if not self.exact:
            return self._search(knots)
        values = self.norms(knots)
        return Supremum(float(values.max()), knots[values.argmax()], True)

    def _search(self, knots: Array) -> Supremum:
        """Sample the bounding box of the knots, and search locally from the best samples.

        On a line the samples are dense, so gradient ascent has only to refine them. In more columns
        they are not: a fit's ‖g‖_q ties at all of its centres, and long random steps reach maxima
        between them that a few ascents would miss.
        """
        rng = np.random.default_rng(0)
        low = knots.min(axis=0)
        high = knots.max(axis=0)
        drawn = rng.uniform(low, high, (_DRAWS, len(low)))
        samples = np.concatenate([knots, np.clip(drawn, low, high)])
        x = samples[np.argsort(-self.norms(samples))[:_STARTS]]

        def norms(trials: Array, _: Indices | None = None) -> Array:
            return self.norms(trials.reshape(-1, len(low))).reshape(trials.shape[:2])

        if len(low) == 1:
            spacing = (high - low) / len(self.centres)
            x, values = climb(norms, x, spacing, low, high, steps=_STEPS, first_step=0.1)
        else:
            for radius in 0.1 * 0.6 ** np.arange(_STEPS):
                moves = radius * (high - low) * rng.normal(size=(_TRIALS, *x.shape))
                moves[0] = 0
                trials = np.clip(x + moves, low, high)
                trial_values = norms(trials)
                x = trials[trial_values.argmax(axis=0), np.arange(len(x))]
                values = trial_values.max(axis=0)
        return Supremum(float(values.max()), x[values.argmax()], False)

    def enclose(self, incumbent: Supremum, tolerance: float) -> tuple[float, Supremum]:
        """A proved upper bound on the supremum, or inf, and the highest point that is now known.

        This is branch and bound. In a box of sides h, ‖g‖_q exceeds its values at the corners by
        at most curvature · Σ (h / aspect)² / 8.
        """
        columns = self.centres.shape[1]
        if columns > _MOST_COLUMNS or not (incumbent.value and math.isfinite(self._curvature)):
            return math.inf, incumbent
        low, high = self._enclosing_box(incumbent.value)
        # A cell is halved along every axis. `stencil` holds the corners of all of its children,
        # `children` the lowest corner of each, and `corners` each child's rows of the stencil.
        stencil = np.array(list(itertools.product(range(3), repeat=columns)))
        children = stencil[stencil.max(axis=1) < 2]
        corners = (children[:, None] + children) @ 3 ** np.arange(columns)[::-1]
        cells = low[None]  # each open cell is given by its lowest corner
        sides = high - low
        work = 0.0
        while len(cells):
            work += len(cells) * len(stencil) * len(self.centres) * len(self.space.scalars)
            if work > WORK or len(cells) * len(stencil) > _MOST_POINTS:
                return math.inf, incumbent
            sides = sides / 2
            x = (cells[:, None] + stencil * sides).reshape(-1, columns)
            values = self.norms(x)
            if values.max() > incumbent.value:
                incumbent = Supremum(float(values.max()), x[values.argmax()], False)
            at_corners = values.reshape(len(cells), -1)[:, corners].max(axis=2)
            scaled_sides = sides / self.space.aspect
            bounds = at_corners + self._curvature * (scaled_sides @ scaled_sides) / 8
            still_open = bounds > incumbent.value * (1 + tolerance)
            cells = (cells[:, None] + children * sides)[still_open]
        return incumbent.value * (1 + tolerance) + self._rounding, incumbent

    @cached_property
    def _masses(self) -> Array:
        """Σ |v_i| for each output. Times a bound on the kernel, it bounds that output of g."""
        return np.asarray(np.abs(self.space.unmix(self.vectors)).sum(axis=0))

    def _tail_bound(self, offsets: Array) -> Array:
        """For each offset, a bound on ‖g‖_q where every centre is at least that far away."""
        origin = 0 * offsets[:1]
        values = np.hstack([kernel.matrix(offsets, origin) for kernel in self.space.scalars])
        return self.space.dual_norms(values * self._masses)

    @cached_property
    def _rounding(self) -> float:
        """The rounding error of ‖g‖_q. In practice it grows as the root of the number of terms."""
        largest = float(self._tail_bound(np.zeros((1, self.centres.shape[1])))[0])
        return 8 * EPS * math.sqrt(len(self.centres)) * largest

    @cached_property
    def _curvature(self) -> float:
        """A bound on ‖g″‖_q along any line, from the norm of g in the kernel's Hilbert space."""
        factors = np.array([_curvature_norm(kernel) for kernel in self.space.scalars])
        if not len(factors) or not np.isfinite(factors).all():
            return math.inf
        g = self.space.adjoint(self.centres, self.centres, self.vectors)
        squares = np.vecdot(g.T, self.space.unmix(self.vectors).T).clip(0)
        hilbert_norms = np.sqrt(squares + self._rounding * self._masses)
        return float(self.space.dual_norms(factors * hilbert_norms))

    def _enclosing_box(self, level: float) -> tuple[Array, Array]:
        """The lowest and highest corners of a box outside which ‖g‖_q is below this level."""
        low = self.centres.min(axis=0)
        high = self.centres.max(axis=0)
        aspect = np.broadcast_to(self.space.aspect, low.shape)
        margins = aspect * (np.max((high - low) / aspect) or 1) / 64
        while (too_narrow := self._tail_bound(np.diag(margins)) > level).any():
            margins[too_narrow] *= 1.5
        return low - margins, high + margins


def _curvature_norm(kernel: Kernel) -> float:
    """A bound on |f″| over the unit ball of the kernel's Hilbert space, or inf if none is known."""
    terms = kernel.terms()
    if not all(term.is_definite and term.is_radial and term.fades for _, term in terms):
        return math.inf
    return math.hypot(*(math.sqrt(weight) * term.bend_norm() for weight, term in terms))
