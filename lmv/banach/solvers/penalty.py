"""The regulariser λ φ(‖f‖) for any φ that never falls, by a search along the path of α ‖f‖.

The least loss at a norm t is convex in t. Fits of the path bound it from above by their chords,
and from below by their tangents. The search solves at a chord's slope wherever the lower bound of
the true objective is least. It needs neither φ's derivative nor its convexity.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import DualNorm, Fit, LassoProblem, relative_gap
from lmv.errors import InputError
from lmv.linalg.points import merged
from lmv.rules import POSITIVE, Rule, one_of
from lmv.solution import Status

PENALTY = one_of("norm", "squared") | POSITIVE | Rule(callable, "a function")

_SOLVES = 80
_ALPHA_FACTOR = 0.1  # beyond the largest norm so far, the next α is this share of the last
_LEAST_RATIO = 1e-13  # the least α / α_max that is tried
_FINISH_SHARE = 1e-4  # chord and tangent come within this share of `tol`, which places f better
_MOST_NORMS = 500_000  # the most points in the table of φ
_DIFFERENCE_STEP = 1e-4  # the relative step of the central difference of φ


class PathSolver(Protocol):
    """Minimises a convex loss plus α times a norm."""

    problem: LassoProblem
    cubic_in_support: bool
    """Whether a step's time grows as the cube of the rows kept."""

    @property
    def alpha_max(self) -> float:
        """The α from which the fit is a constant."""

    def solve(self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True) -> Fit:
        """Reach a relative duality gap of `tol`. With `finish`, go further where that is cheap."""

    def norm(self, centres: Array, coef: Array) -> float:
        """The norm of the function with these centres and coefficients."""

    def domain_dual_norm(self, fit: Fit) -> DualNorm:
        """The norm of the fit's dual point over all functions of the space, with any centres."""


@dataclass(frozen=True)
class Penalty:
    """φ: a power of the norm, or a user's function."""

    given: Any

    @cached_property
    def power(self) -> float | None:
        """The exponent of the norm, or None for a user's function."""
        return (
            None if callable(self.given) else {"norm": 1, "squared": 2}.get(self.given, self.given)
        )

    def __call__(self, norms: Any) -> Array:
        if self.power:
            return np.asarray(np.power(norms, self.power, dtype=np.float64))
        function: Callable[[Any], Array] = np.vectorize(self.given, otypes="d")
        values = function(norms)
        if np.isnan(values).any():
            raise InputError("penalty: it gave NaN. It must take any norm from 0 upwards.")
        return values

    def weight(self, fit: Fit) -> float:
        """The λ for which this fit of the path is stationary, which is α / φ′(‖f‖)."""
        low, high = self(fit.norm * np.array([1 - _DIFFERENCE_STEP, 1 + _DIFFERENCE_STEP]))
        if not high > low:
            raise InputError("penalty: it does not rise at the norm of this fit. Give an alpha.")
        return float(fit.alpha * 2 * _DIFFERENCE_STEP * fit.norm / (high - low))


class _LossTangent(NamedTuple):
    """A line below the least loss as a function of the norm, from a lower bound at one α."""

    bound: float
    alpha: float

    def at(self, norms: Any) -> Any:
        return self.bound - self.alpha * norms


class PenaltySearch:
    """Minimises the loss plus λ φ(‖f‖), with a solver of the loss plus α ‖f‖."""

    def __init__(self, solver: PathSolver, penalty: Penalty) -> None:
        self._solver = solver
        self._penalty = penalty
        self._path: list[Fit] = []
        # φ is tabulated at these norms, which stay sorted.
        self._norms = np.zeros(1)
        self._values = penalty(self._norms)

    def solve(self, weight: float, tol: float, start: Fit | None = None) -> Fit:
        """The minimum for λ = `weight`. The fit's `alpha` holds λ."""
        solver = self._solver
        self._start_path(tol, start)
        history = []
        best = self._with_penalty(self._path[0], weight)
        for _ in range(_SOLVES):
            self._path.sort(key=lambda fit: (fit.norm, -fit.alpha))
            negligible = tol * _FINISH_SHARE * abs(best.objective)
            # A fit of the path has fewer centres than a mix of two, so it wins a tie.
            on_path = (self._with_penalty(fit, weight) for fit in self._path)
            best_on_path = min(on_path, key=attrgetter("objective"))
            if best_on_path.objective <= best.objective + negligible:
                best = best_on_path
            tangents = [_LossTangent(fit.lower_bound, fit.alpha) for fit in self._path]
            norm, bound = self._minimise_bound(tangents, weight, best.objective, tol / 4)
            left, right = self._bracket(norm)
            if right is left:
                alpha = _ALPHA_FACTOR * left.alpha
                useful = best.objective - bound > negligible
            else:
                alpha = (_loss(left) - _loss(right)) / (right.norm - left.norm)
                chord = _loss(left) - alpha * (norm - left.norm)
                slack = chord - max(tangent.at(norm) for tangent in tangents)
                useful = slack > negligible + left.residual + right.residual
                useful &= right.alpha < alpha < left.alpha
            history.append(best.objective)
            if useful and alpha > _LEAST_RATIO * solver.alpha_max > 0:
                self._path.append(solver.solve(alpha, tol / 10, left))
                continue
            if right is left:
                break
            mix = self._with_penalty(self._convex_combination(left, right, norm), weight)
            if mix.objective >= best.objective - negligible:
                break
            best = mix
        bound = min(bound, best.objective)
        penalty = weight * float(self._penalty(best.norm) - self._penalty(0.0))
        converged = relative_gap(best.objective, bound, penalty) <= tol
        return replace(
            best,
            lower_bound=bound,
            residual=best.objective - bound,
            status=Status.CONVERGED if converged else Status.STALLED,
            earlier=history,
            proved=all(fit.proved for fit in self._path) and self._tail_is_bounded,
        )

    def domain_bound(self, fit: Fit, tol: float) -> tuple[float, bool]:
        """The last solve's lower bound over the whole space, and whether it is proved."""
        exact = self._tail_is_bounded
        tangents = []
        for step in self._path:
            dual_norm = self._solver.domain_dual_norm(step)
            bound = self._solver.problem.bound(step.dual, dual_norm.value, step.alpha)
            tangents.append(_LossTangent(bound, step.alpha))
            exact = exact and dual_norm.exact
        return self._minimise_bound(tangents, fit.alpha, fit.objective, tol / 4)[1], exact

    def _start_path(self, tol: float, start: Fit | None) -> None:
        """Begin the path with a constant fit, and with the fit near any warm start."""
        solver = self._solver
        alpha = 2 * solver.alpha_max or 1.0
        self._path = [solver.solve(alpha, tol)]
        while self._path[0].norm:  # with free centres, f may be constant only far above α_max
            alpha = 4 * alpha
            self._path.insert(0, solver.solve(alpha, tol))
        if start and start.norm:
            self._path.append(solver.solve(start.dual_norm, tol / 10, start))

    def _bracket(self, norm: float) -> tuple[Fit, Fit]:
        """The path's fits on either side of this norm. Beyond the last fit, both are that one."""
        after = int(np.searchsorted([fit.norm for fit in self._path], norm, side="right"))
        return self._path[after - 1], self._path[min(after, len(self._path) - 1)]

    @property
    def _tail_is_bounded(self) -> bool:
        """Whether the objective can be bounded from below beyond the largest norm in the table.

        That holds if the loss has a floor, or if φ is convex, so that a rise is never undone.
        """
        return math.isfinite(self._solver.problem.floor) or (self._penalty.power or 0) >= 1

    def _with_penalty(self, fit: Fit, weight: float) -> Fit:
        """A fit of the path, with λ φ(‖f‖) in its objective in place of α ‖f‖."""
        objective = _loss(fit) + weight * float(self._penalty(fit.norm))
        return replace(fit, alpha=weight, objective=objective)

    def _convex_combination(self, left: Fit, right: Fit, norm: float) -> Fit:
        """The mix of two fits that has at most this norm.

        Where the least loss is linear in the norm, no α gives the fits between the two ends.
        """
        problem = self._solver.problem
        share = (norm - left.norm) / (right.norm - left.norm)
        both = np.vstack([(1 - share) * left.coef, share * right.coef])
        centres, coef = merged(np.vstack([left.centres, right.centres]), both)
        mix = replace(
            right,
            rows=np.union1d(left.rows, right.rows),
            centres=centres,
            coef=coef,
            intercept=(1 - share) * left.intercept + share * right.intercept,
            norm=self._solver.norm(centres, coef),
        )
        return replace(mix, objective=problem.mean_loss(problem.fitted(mix)) + mix.alpha * mix.norm)

    def _minimise_bound(
        self, tangents: Sequence[_LossTangent], weight: float, attained: float, tol: float
    ) -> tuple[float, float]:
        """The norm at which the tangents plus λ φ are least, and a bound below that least value.

        Between two norms, the loss is at least that at the larger and φ that at the smaller. The
        table of φ is refined wherever this bound is loose.
        """
        floor = self._solver.problem.floor
        norm_scale = max(fit.norm for fit in self._path) or (abs(attained) or 1) / tangents[0].alpha
        self._tabulate(norm_scale * 2.0 ** np.arange(-3, 3))
        while True:
            norms = self._norms
            penalties = weight * self._values
            losses = np.max([np.maximum(tangent.at(norms), floor) for tangent in tangents], axis=0)
            totals = losses + penalties
            interval_bounds = losses[1:] + penalties[:-1]
            least = float(totals.min())
            if math.isfinite(floor):
                tail_bound = floor + penalties[-1]
            else:
                rising = totals[-1] > max(least, totals[-2])
                tail_bound = totals[-1] if rising else floor
            slack = max(tol * abs(attained), (attained - least) / 8)
            loose = interval_bounds < least - slack
            new = (norms[:-1][loose] + norms[1:][loose]) / 2
            if tail_bound < least - slack and norms[-1] < norm_scale / _LEAST_RATIO:
                new = np.append(new, 4 * norms[-1])
            if len(norms) > _MOST_NORMS or not self._tabulate(new):
                return float(norms[totals.argmin()]), float(min(interval_bounds.min(), tail_bound))

    def _tabulate(self, norms: Array) -> bool:
        """Add these norms to the table of φ, and return whether any of them was new."""
        new = np.setdiff1d(norms, self._norms)
        places = np.searchsorted(self._norms, new)
        self._norms = np.insert(self._norms, places, new)
        self._values = np.insert(self._values, places, self._penalty(new))
        with np.errstate(invalid="ignore"):  # φ may be infinite
            if (np.diff(self._values) < -1e-12 * np.abs(self._values[1:])).any():
                raise InputError("penalty: it falls somewhere. Give a function that never does.")
        return bool(len(new))


def _loss(fit: Fit) -> float:
    """The mean loss of a fit of the path."""
    return fit.objective - fit.alpha * fit.norm
