"""The regulariser λ φ(‖f‖) for any φ that never falls, by a search along the path of α ‖f‖.

The least loss at a norm t is convex in t. Fits of the path bound it from above by their chords,
and from below by their tangents. The search solves at a chord's slope wherever the lower bound of
the true objective is least. It needs neither φ's derivative nor its convexity.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import Fit, LassoProblem, relative_gap
from lmv.errors import InputError
from lmv.linalg.points import merged
from lmv.rules import POSITIVE, Rule, one_of
from lmv.solution import Status

PENALTY = one_of("norm", "squared") | POSITIVE | Rule(callable, "a function")

_SOLVES = 80
_FALL = 0.1  # of α, on the way to larger norms
_LEAST_RATIO = 1e-13
_FINER = 1e-4  # the share of `tol` that chord and tangent come within, by which f is placed better
_MOST_NORMS = 500_000
_STEP = 1e-4  # by which φ is differenced


class PathSolver(Protocol):
    """Minimises a convex loss plus α times a norm."""

    problem: LassoProblem
    cubic_in_support: bool
    """Whether a step's time grows as the cube of the rows kept."""

    @property
    def alpha_max(self) -> float: ...

    def solve(
        self, alpha: float, tol: float, start: Fit | None = None, finish: bool = True
    ) -> Fit: ...

    def norm(self, centres: Array, coef: Array) -> float: ...

    def beyond(self, fit: Fit) -> tuple[float, bool]:
        """The fit's `highest` over all functions of the space, and whether that is a bound."""


@dataclass(frozen=True)
class Penalty:
    """φ: a power of the norm, or a user's function."""

    given: Any

    @cached_property
    def power(self) -> float | None:
        return (
            None if callable(self.given) else {"norm": 1, "squared": 2}.get(self.given, self.given)
        )

    def __call__(self, norms: Any) -> Array:
        if self.power:
            return np.asarray(np.power(norms, self.power, dtype=np.float64))
        function: Callable[[Any], Array] = np.vectorize(self.given, otypes="d")
        if np.isnan(values := function(norms)).any():
            raise InputError("penalty: it gave NaN. It must take any norm from 0 upwards.")
        return values

    def weight(self, fit: Fit) -> float:
        """The λ for which this fit of the path is stationary."""
        low, high = self(fit.norm * np.array([1 - _STEP, 1 + _STEP]))
        if not high > low:
            raise InputError("penalty: it does not rise at the norm of this fit. Give an alpha.")
        return float(fit.alpha * 2 * _STEP * fit.norm / (high - low))


class Penalised:
    """Its `solve` takes λ."""

    def __init__(self, solver: PathSolver, penalty: Penalty) -> None:
        self._solver, self._penalty, self._path = solver, penalty, list[Fit]()
        self._norms = np.zeros(1)
        self._values = penalty(self._norms)

    def solve(self, weight: float, tol: float, start: Fit | None = None) -> Fit:
        solver, earlier = self._solver, []
        alpha = 2 * solver.alpha_max or 1.0  # free centres may leave f constant only further up
        self._path = [solver.solve(alpha, tol)]
        while self._path[0].norm:
            self._path.insert(0, solver.solve(alpha := 4 * alpha, tol))
        if start and start.norm:
            self._path.append(solver.solve(start.highest, tol / 10, start))
        best = self._valued(self._path[0], weight)
        for _ in range(_SOLVES):
            self._path.sort(key=lambda fit: (fit.norm, -fit.alpha))
            fine = tol * _FINER * abs(best.objective)
            # A fit of the path has fewer centres than a mix of two, so it wins a tie.
            pure = min((self._valued(fit, weight) for fit in self._path), key=_objective)
            best = pure if pure.objective <= best.objective + fine else best
            lines = [(fit.lower_bound, fit.alpha) for fit in self._path]
            norm, bound = self._least(lines, weight, best.objective, tol / 4)
            after = int(np.searchsorted([fit.norm for fit in self._path], norm, side="right"))
            left, right = self._path[after - 1], self._path[min(after, len(self._path) - 1)]
            alpha, useful = _FALL * left.alpha, best.objective - bound > fine
            if right is not left:
                alpha = (_loss(left) - _loss(right)) / (right.norm - left.norm)
                slack = _loss(left) - alpha * (norm - left.norm)
                slack -= max(own - slope * norm for own, slope in lines)
                useful = slack > fine + left.residual + right.residual
                useful &= right.alpha < alpha < left.alpha
            earlier.append(best.objective)
            if useful and alpha > _LEAST_RATIO * solver.alpha_max > 0:
                self._path.append(solver.solve(alpha, tol / 10, left))
                continue
            mix = best if right is left else self._valued(self._mixed(left, right, norm), weight)
            if mix.objective >= best.objective - fine:
                break
            best = mix
        bound = min(bound, best.objective)
        penalty = weight * float(self._penalty(best.norm) - self._penalty(0.0))
        closed = relative_gap(best.objective, bound, penalty) <= tol
        return replace(
            best,
            lower_bound=bound,
            residual=best.objective - bound,
            status=Status.CONVERGED if closed else Status.STALLED,
            earlier=earlier,
            proved=all(fit.proved for fit in self._path) and self._sees_the_end,
        )

    def domain_bound(self, fit: Fit, tol: float) -> tuple[float, bool]:
        """Of the last solve, over all functions of the space, and whether it is one."""
        tops, bound = list(map(self._solver.beyond, self._path)), self._solver.problem.bound
        each = zip(self._path, tops, strict=True)
        lines = [(bound(own.dual, top, own.alpha), own.alpha) for own, (top, _) in each]
        exact = all(exact for _, exact in tops) and self._sees_the_end
        return self._least(lines, fit.alpha, fit.objective, tol / 4)[1], exact

    @property
    def _sees_the_end(self) -> bool:
        """Whether an objective that rises at some large norm can never fall again."""
        return math.isfinite(self._solver.problem.floor) or (self._penalty.power or 0) >= 1

    def _valued(self, fit: Fit, weight: float) -> Fit:
        objective = _loss(fit) + weight * float(self._penalty(fit.norm))
        return replace(fit, alpha=weight, objective=objective)

    def _mixed(self, left: Fit, right: Fit, norm: float) -> Fit:
        """Between two fits. Where the least loss has a straight piece, no α gives its inside."""
        share = (norm - left.norm) / (right.norm - left.norm)
        both = np.vstack([(1 - share) * left.coef, share * right.coef])
        centres, coef = merged(np.vstack([left.centres, right.centres]), both)
        intercept = (1 - share) * left.intercept + share * right.intercept
        mix = replace(right, rows=np.union1d(left.rows, right.rows), centres=centres, coef=coef)
        mix = replace(mix, intercept=intercept, norm=self._solver.norm(centres, coef))
        loss = self._solver.problem.mean_loss(self._solver.problem.fitted(mix))
        return replace(mix, objective=loss + mix.alpha * mix.norm)

    def _least(
        self, lines: Sequence[tuple[float, float]], weight: float, attained: float, tol: float
    ) -> tuple[float, float]:
        """The norm at which the tangents plus λ φ are least, and a bound below that least value.

        Between two norms, the loss is at least that at the larger and φ that at the smaller.
        """
        floor = self._solver.problem.floor
        reach = max(fit.norm for fit in self._path) or (abs(attained) or 1) / lines[0][1]
        self._add(reach * 2.0 ** np.arange(-3, 3))
        while True:
            norms, penalties = self._norms, weight * self._values
            losses = np.max(
                [np.maximum(own - slope * norms, floor) for own, slope in lines], axis=0
            )
            totals, bounds = losses + penalties, losses[1:] + penalties[:-1]
            least = float(totals.min())
            rises = totals[-1] > max(least, totals[-2])
            tail = floor + penalties[-1] if math.isfinite(floor) else totals[-1] if rises else floor
            slack = max(tol * abs(attained), (attained - least) / 8)
            wide = bounds < least - slack
            new = (norms[:-1][wide] + norms[1:][wide]) / 2
            if tail < least - slack and norms[-1] < reach / _LEAST_RATIO:
                new = np.append(new, 4 * norms[-1])
            if len(norms) > _MOST_NORMS or not self._add(new):
                return float(norms[totals.argmin()]), float(min(bounds.min(), tail))

    def _add(self, norms: Array) -> bool:
        """Whether any of these is new."""
        new = np.setdiff1d(norms, self._norms)
        places = np.searchsorted(self._norms, new)
        self._norms = np.insert(self._norms, places, new)
        self._values = np.insert(self._values, places, self._penalty(new))
        with np.errstate(invalid="ignore"):  # φ may be infinite
            if (np.diff(self._values) < -1e-12 * np.abs(self._values[1:])).any():
                raise InputError("penalty: it falls somewhere. Give a function that never does.")
        return bool(len(new))


def _loss(fit: Fit) -> float:
    return fit.objective - fit.alpha * fit.norm


def _objective(fit: Fit) -> float:
    return fit.objective
