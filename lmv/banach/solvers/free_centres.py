"""Centres anywhere in the domain: add the peaks of ‖g‖_q, solve, and join those on one hill.

Between two centres on a hill, the solver's weights tell where the one centre belongs. So no step
needs the kernel's derivatives, and any loss and norm will do.
"""

import math
from collections import deque
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array
from lmv.banach.problem import Fit, Iterate, LassoProblem, relative_gap
from lmv.banach.solvers.working_set import Solver
from lmv.banach.supremum import Landscape, Supremum
from lmv.linalg.hills import Neighbourhood, climb
from lmv.linalg.points import merged, sorted_rows
from lmv.solution import Status

MOST_COLUMNS = 20
"""A slope takes two values for each column, and peaks multiply with their number."""
ROUNDS = 200

_PATIENCE = 12  # rounds that do not halve the gap. A few columns take several for each halving
_FINER = (
    0.01  # the share of `tol` that is aimed at, by which the centres are placed ten times better
)
_SEEDS, _PROBES = 500, 4
_WORTH = 0.7  # of α: a probe this high may stand on a hill that passes it
_BETWEEN = (0.38, 0.62)  # not the middle, where evenly spaced peaks would have a third
_SAME = 1e-4  # of the samples' spacing, within which two climbs have met
_ROUNDING = 1e-12


class FreeCentres:
    cubic_in_support = True

    def __init__(self, problem: LassoProblem) -> None:
        self.problem, self._fixed = problem, Solver(problem)
        points, interval = problem.design.points, problem.space.interval
        self._box = np.array(interval or (-np.inf, np.inf))
        sides = np.ptp(points, axis=0)
        # One point has no spacing, and its peak is at the point.
        self._spacing = np.where(sides > 0, sides, 1) / len(points) ** (1 / len(sides))

    @property
    def alpha_max(self) -> float:
        """That of the samples, so that a share of it is the same α without free centres."""
        return self._fixed.alpha_max

    def norm(self, centres: Array, coef: Array) -> float:
        return self._fixed.norm(centres, coef)

    def beyond(self, fit: Fit) -> tuple[float, bool]:
        return fit.highest, fit.proved

    def solve(self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True) -> Fit:
        if start:
            fit = self._among(start, start.centres, start.coef, alpha, tol)
        else:
            fit = self._fixed.solve(alpha, tol)
        if not self.alpha_max:
            return fit
        aim, earlier, idle, least = tol * _FINER**finish, list[float](), 0, math.inf
        witness, top, bound = fit, Supremum(0.0, np.empty(0), False), -math.inf
        # At a kink many dual points suit one fit, and only the peaks met so far tell them apart.
        smooth, guide = self.problem.loss.smooth, fit
        met = deque[Array](maxlen=1 if smooth else _PATIENCE)
        while True:
            peaks, found = self._peaks(self._landscape(guide), guide)
            if (own := self.problem.bound(guide.dual, found.value, alpha)) > bound:
                witness, top, bound = guide, found, own
            error = relative_gap(fit.objective, bound, alpha * fit.norm)
            idle, least = (0, error) if error <= least / 2 else (idle + 1, least)
            ended = len(earlier) == ROUNDS or idle > _PATIENCE
            if ended or error <= aim:
                highest, higher = self._enclose(witness, top, aim)
                if ended or higher.value <= top.value * (1 + aim):
                    break
                # The search had missed a peak.
                top, peaks, least = higher, np.vstack([peaks, higher.at]), math.inf
                bound = self.problem.bound(witness.dual, top.value, alpha)
            earlier.append(fit.objective)
            met.append(peaks)
            centres = np.vstack([fit.centres, *met])
            coef = np.pad(fit.coef, ((0, len(centres) - len(fit.coef)), (0, 0)))
            fit = self._joined(guide := self._among(guide, centres, coef, alpha, aim), aim)
            guide = fit if smooth else guide
        proved = math.isfinite(highest)
        highest = highest if proved else higher.value
        bound = min(self.problem.bound(witness.dual, highest, alpha), fit.objective)
        status = Status.MAX_ITERATIONS if len(earlier) == ROUNDS else Status.STALLED
        closed = relative_gap(fit.objective, bound, alpha * fit.norm) <= tol
        return replace(
            fit,
            dual=witness.dual,
            highest=highest,
            lower_bound=bound,
            residual=fit.objective - bound,
            status=Status.CONVERGED if closed else status,
            earlier=earlier,
            proved=proved,
        )

    def _landscape(self, fit: Fit) -> Landscape:
        design = self.problem.design
        return Landscape(self.problem.space, design.points, design.collect(fit.dual))

    def _enclose(self, fit: Fit, top: Supremum, tolerance: float) -> tuple[float, Supremum]:
        return (top.value, top) if top.exact else self._landscape(fit).enclose(top, tolerance)

    def _among(self, like: Iterate, centres: Array, coef: Array, alpha: float, tol: float) -> Fit:
        """The minimum among these centres, from these coefficients on."""
        if not len(centres):
            return self._fixed.solve(alpha, tol)
        centres, coef = merged(centres, coef)
        start = Iterate(np.arange(len(centres)), coef, like.intercept, like.dual)
        return self._fixed.at(centres).solve(alpha, tol / 10, start)

    @cached_property
    def _probes(self) -> Neighbourhood:
        """Points near some of the samples, at distances of all sizes."""
        rng, points = np.random.default_rng(0), self.problem.design.points
        seeds = points[np.resize(rng.permutation(len(points))[:_SEEDS], _SEEDS * _PROBES)]
        reach = self._spacing * np.exp(rng.normal(-0.5, 1, (len(seeds), 1)))
        probes = np.clip(seeds + reach * rng.normal(size=seeds.shape), *self._box)
        order, firsts = sorted_rows(probes)
        return Neighbourhood(probes[order[firsts]], self.problem.space.aspect)

    def _peaks(self, land: Landscape, fit: Fit) -> tuple[Array, Supremum]:
        """The local maxima that pass α, and the highest of all that were found."""
        problem, most = self.problem, 20 + 2 * len(fit.centres)
        at_samples = problem.space.hills(problem.correlation(fit.dual))
        x = [land.ends, problem.design.points[problem.design.near.peaks(at_samples, 0)[:most]]]
        if not land.exact:
            probes = self._probes
            x += [probes.points[probes.peaks(land.hills(probes.points), 0)[:most]], fit.centres]
        hills = land.hills(starts := np.vstack([*x, problem.design.points[:1]]))
        rows, which = np.nonzero(hills >= _WORTH * min(fit.alpha, hills.max()))
        peaks, heights = starts[rows], hills[rows, which]
        if not land.exact:
            peaks, heights = climb(land.hills, peaks, which, self._spacing, self._box)
        top = Supremum(float(heights.max()), peaks[heights.argmax()], land.exact)
        peaks = peaks[heights > fit.alpha * (1 + _ROUNDING)]
        cells = peaks if land.exact else np.round(peaks / self._spacing / _SAME)
        return peaks[np.unique(cells, axis=0, return_index=True)[1]], top

    def _joined(self, fit: Fit, tol: float) -> Fit:
        """With one centre on each hill, at the weighted mean of those there, if no worse."""
        land, space = self._landscape(fit), self.problem.space
        if len(fit.centres) < 2 or land.exact:
            return fit
        sizes, means, sums = space.hills(fit.coef), [], []
        # For p = 1, each output has hills of its own.
        flags = np.eye(len(sizes.T)).repeat(len(fit.coef.T) // len(sizes.T), axis=1)
        for which, outputs in enumerate(flags):
            if (used := sizes[:, which] > 0).any():
                centres, coef = fit.centres[used], fit.coef[used] * outputs
                members = self._by_hill(land, which, centres, coef, fit.alpha * (1 - tol))
                weights = members * space.norms(coef)
                means.append(weights / weights.sum(axis=1, keepdims=True) @ centres)
                sums.append(members @ coef)
        if sum(map(len, means)) == np.count_nonzero(sizes):
            return fit
        joined = self._among(
            fit, np.clip(np.vstack(means), *self._box), np.vstack(sums), fit.alpha, tol
        )
        return joined if joined.objective <= fit.objective + _ROUNDING * abs(fit.objective) else fit

    def _by_hill(
        self, land: Landscape, which: int, centres: Array, coef: Array, level: float
    ) -> Array:
        """A row of flags for each set of centres between which g stays above this level."""
        nearest = Neighbourhood(centres, self._spacing).nearest
        own, other = nearest[:, :1].repeat(nearest.shape[1]), nearest.ravel()
        ways = (centres[own] + share * (centres[other] - centres[own]) for share in _BETWEEN)
        ridge = np.all([land.hills(way)[:, which] >= level for way in ways], axis=0)
        ridge &= np.vecdot(coef[own], coef[other]) > 0
        links = coo_array((ridge[ridge], (own[ridge], other[ridge])), (len(centres),) * 2)
        count, hill = connected_components(links, directed=False)
        return np.eye(count)[:, hill]
