"""Centres anywhere in the domain, by an exchange method.

Each round adds the local maxima of ‖g‖_q as centres, solves, and merges the centres that share a
maximum. The weights that the solver gives such centres tell where their one replacement belongs.
So no step needs the kernel's derivatives, and any loss and norm will do.
"""

import math
from collections import deque
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices
from lmv.banach.problem import DualNorm, Fit, Iterate, LassoProblem, relative_gap
from lmv.banach.solvers.working_set import Solver
from lmv.banach.supremum import Landscape, Supremum
from lmv.linalg.hills import Neighbourhood, climb
from lmv.linalg.points import merged, sorted_rows
from lmv.solution import Status

MOST_COLUMNS = 20
"""The limit of the input columns. Both a gradient's cost and the local maxima grow with them."""
ROUNDS = 200

# So many rounds may fail to halve the gap. In a few columns, each halving takes several.
_STALL_LIMIT = 12
_FINISH_SHARE = 0.01  # aiming at this share of `tol` places the centres ten times more accurately
_PROBED_SAMPLES, _PROBES_PER_SAMPLE = 500, 4
_PROMISING = 0.7  # an ascent from this share of α may still end above α
# A segment is tested at these shares of its length. Evenly spaced maxima could have one at ½.
_SEGMENT_SHARES = (0.38, 0.62)
_SAME_POINT = 1e-4  # two ascents have met if they end within this share of the samples' spacing
_ROUNDING = 1e-12
_DIP = 1e-6  # the share of α by which rounding alone can lower ‖g‖ between two centres, at a tiny α


class FreeCentres:
    """A `PathSolver` whose centres may lie anywhere in the kernel's domain."""

    cubic_in_support = True

    def __init__(self, problem: LassoProblem) -> None:
        self.problem = problem
        self._on_samples = Solver(problem)
        self._low, self._high = problem.space.interval or (-np.inf, np.inf)
        points = problem.design.points
        sides = np.ptp(points, axis=0)
        # A constant column has no spacing. Any will do, since the maxima lie at its one value.
        self._spacing = np.where(sides > 0, sides, 1) / len(points) ** (1 / len(sides))

    @property
    def alpha_max(self) -> float:
        """α_max with centres at the samples, so that `alpha_ratio` means the same α either way."""
        return self._on_samples.alpha_max

    def norm(self, centres: Array, coef: Array) -> float:
        return self._on_samples.norm(centres, coef)

    def domain_dual_norm(self, fit: Fit) -> DualNorm:
        return DualNorm(fit.dual_norm, fit.proved)

    def solve(self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True) -> Fit:
        if start:
            fit = self._solve_among(start, start.centres, start.coef, alpha, tol)
        else:
            fit = self._on_samples.solve(alpha, tol)
        if not self.alpha_max:
            return fit
        target = tol * _FINISH_SHARE if finish else tol
        history: list[float] = []
        error_at_last_halving = math.inf
        stalled_rounds = 0
        # The best lower bound so far rests on the dual point of `witness`, and on its supremum.
        bound = -math.inf
        witness = fit
        supremum = Supremum(0.0, np.empty(0), False)
        # The next centres are sought from the dual point of `guide`. With a kinked loss many dual
        # points suit one fit, and only the maxima of earlier rounds tell them apart.
        guide = fit
        smooth = self.problem.loss.smooth
        recent_peaks = deque[Array](maxlen=1 if smooth else _STALL_LIMIT)
        while True:
            peaks, guide_supremum = self._peaks(guide)
            guide_bound = self.problem.bound(guide.dual, guide_supremum.value, alpha)
            if guide_bound > bound:
                bound = guide_bound
                witness = guide
                supremum = guide_supremum
            error = relative_gap(fit.objective, bound, alpha * fit.norm)
            stalled_rounds += 1
            if error <= error_at_last_halving / 2:
                error_at_last_halving = error
                stalled_rounds = 0
            exhausted = len(history) == ROUNDS or stalled_rounds > _STALL_LIMIT
            if exhausted or error <= target:
                upper, attained = self._enclose(witness, supremum, target)
                if exhausted or attained.value <= supremum.value * (1 + target):
                    break
                # Branch and bound has met a maximum that the search missed.
                supremum = attained
                peaks = np.vstack([peaks, attained.at])
                error_at_last_halving = math.inf
                bound = self.problem.bound(witness.dual, supremum.value, alpha)
            history.append(fit.objective)
            recent_peaks.append(peaks)
            centres = np.vstack([fit.centres, *recent_peaks])
            coef = np.pad(fit.coef, ((0, len(centres) - len(fit.coef)), (0, 0)))
            unmerged = self._solve_among(guide, centres, coef, alpha, target)
            fit = self._merge_centres(unmerged, target)
            guide = fit if smooth else unmerged
        proved = math.isfinite(upper)
        dual_norm = upper if proved else attained.value
        bound = min(self.problem.bound(witness.dual, dual_norm, alpha), fit.objective)
        failure = Status.MAX_ITERATIONS if len(history) == ROUNDS else Status.STALLED
        converged = relative_gap(fit.objective, bound, alpha * fit.norm) <= tol
        return replace(
            fit,
            dual=witness.dual,
            dual_norm=dual_norm,
            lower_bound=bound,
            residual=fit.objective - bound,
            status=Status.CONVERGED if converged else failure,
            earlier=history,
            proved=proved,
        )

    def _dual_function(self, fit: Fit) -> Landscape:
        design = self.problem.design
        return Landscape(self.problem.space, design.points, design.collect(fit.dual))

    def _enclose(self, fit: Fit, supremum: Supremum, tolerance: float) -> tuple[float, Supremum]:
        """`Landscape.enclose`, which an exact supremum does not need."""
        if supremum.exact:
            return supremum.value, supremum
        return self._dual_function(fit).enclose(supremum, tolerance)

    def _solve_among(
        self, previous: Iterate, centres: Array, coef: Array, alpha: float, tol: float
    ) -> Fit:
        """The minimum among these centres, from `coef` and the previous intercept and dual."""
        if not len(centres):
            return self._on_samples.solve(alpha, tol)
        centres, coef = merged(centres, coef)
        start = Iterate(np.arange(len(centres)), coef, previous.intercept, previous.dual)
        return self._on_samples.at(centres).solve(alpha, tol / 10, start)

    @cached_property
    def _probes(self) -> Neighbourhood:
        """Random points near some of the samples, at distances of all sizes."""
        rng = np.random.default_rng(0)
        points = self.problem.design.points
        chosen = rng.permutation(len(points))[:_PROBED_SAMPLES]
        origins = points[np.resize(chosen, _PROBED_SAMPLES * _PROBES_PER_SAMPLE)]
        radii = self._spacing * np.exp(rng.normal(-0.5, 1, (len(origins), 1)))
        probes = np.clip(origins + radii * rng.normal(size=origins.shape), self._low, self._high)
        order, firsts = sorted_rows(probes)
        return Neighbourhood(probes[order[firsts]], self.problem.space.aspect)

    def _candidates(self, g: Landscape, fit: Fit) -> Array:
        """Points at or near the local maxima of ‖g‖_q. There is always at least one."""
        problem = self.problem
        design = problem.design
        most = 20 + 2 * len(fit.centres)
        at_samples = problem.space.group_dual_norms(problem.correlation(fit.dual))
        parts = [g.ends, design.points[design.neighbours.peaks(at_samples, 0)[:most]]]
        if not g.exact:
            probes = self._probes
            at_probes = g.group_norms(probes.points)
            parts += [probes.points[probes.peaks(at_probes, 0)[:most]], fit.centres]
        return np.vstack([*parts, design.points[:1]])

    def _peaks(self, fit: Fit) -> tuple[Array, Supremum]:
        """The local maxima of ‖g‖_q that exceed α, and the largest maximum that was seen."""
        g = self._dual_function(fit)
        candidates = self._candidates(g, fit)
        norms = g.group_norms(candidates)
        rows, groups = np.nonzero(norms >= _PROMISING * min(fit.alpha, norms.max()))
        peaks = candidates[rows]
        values = norms[rows, groups]

        def objective(trials: Array, starts: Indices) -> Array:
            """Each start ascends the norm of the group in which it was promising."""
            at_trials = g.group_norms(trials.reshape(-1, trials.shape[2]))
            by_start = at_trials.reshape(*trials.shape[:2], -1)
            return by_start[np.arange(len(starts)), :, groups[starts]]

        if not g.exact:
            peaks, values = climb(objective, peaks, self._spacing, self._low, self._high)
        supremum = Supremum(float(values.max()), peaks[values.argmax()], g.exact)
        peaks = peaks[values > fit.alpha * (1 + _ROUNDING)]
        cells = peaks if g.exact else np.round(peaks / self._spacing / _SAME_POINT)
        return peaks[np.unique(cells, axis=0, return_index=True)[1]], supremum

    def _merge_centres(self, fit: Fit, tol: float) -> Fit:
        """Replace the centres that share a maximum by their weighted mean, unless that is worse."""
        g = self._dual_function(fit)
        if len(fit.centres) < 2 or g.exact:
            return fit
        space = self.problem.space
        active = space.group_dual_norms(fit.coef) > 0
        # For p = 1 each output is a group, and the groups have their maxima in different places.
        groups = active.shape[1]
        group_outputs = np.eye(groups).repeat(fit.coef.shape[1] // groups, axis=1)
        means, sums = [], []
        for group, outputs in enumerate(group_outputs):
            used = active[:, group]
            if not used.any():
                continue
            centres = fit.centres[used]
            coef = fit.coef[used] * outputs
            members = self._clusters(g, group, centres, coef, fit.alpha * (1 - max(tol, _DIP)))
            weights = members * space.norms(coef)
            means.append(weights / weights.sum(axis=1, keepdims=True) @ centres)
            sums.append(members @ coef)
        if sum(map(len, means)) == np.count_nonzero(active):
            return fit
        centres = np.clip(np.vstack(means), self._low, self._high)
        fewer = self._solve_among(fit, centres, np.vstack(sums), fit.alpha, tol)
        return fewer if fewer.objective <= fit.objective + _ROUNDING * abs(fit.objective) else fit

    def _clusters(
        self, g: Landscape, group: int, centres: Array, coef: Array, level: float
    ) -> Array:
        """A row of 0s and 1s for each cluster of centres that share a maximum of this group.

        Neighbours are linked if their coefficients point the same way, and the group's norm stays
        above `level` between them.
        """
        nearest = Neighbourhood(centres, self._spacing).nearest
        first = nearest[:, :1].repeat(nearest.shape[1])
        second = nearest.ravel()
        linked = np.vecdot(coef[first], coef[second]) > 0
        for share in _SEGMENT_SHARES:
            between = centres[first] + share * (centres[second] - centres[first])
            linked &= g.group_norms(between)[:, group] >= level
        graph = coo_array((linked[linked], (first[linked], second[linked])), (len(centres),) * 2)
        count, labels = connected_components(graph, directed=False)
        return np.eye(count)[:, labels]
