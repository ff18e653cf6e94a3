"""The choice of α by cross-validation along warm-started paths."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.penalty import PathSolver
from lmv.banach.problem import Fit, LassoProblem, one_signed
from lmv.banach.working_set import Solver
from lmv.solution import Status
from lmv.validation import deal_folds

FOLDS = 5
RATIOS = 10.0 ** -np.arange(0, 12.25, 0.25)
"""The values of α / α_max that cross-validation tries, for as long as a smaller one can help."""
MOST_ROWS = 4000
"""The limit of a path's support, since a step's time grows as its cube."""
CUT = (
    f"choice of alpha ended at its limit of {MOST_ROWS:,} rows kept, and a smaller one may do "
    "better. Try one, or alpha=0, or a multiview regressor, which suits so dense a fit."
)

_TOL = 1e-3  # far below the differences between neighbouring values of α
_GAIN = 1e-3  # a smaller relative fall of the loss is a tie
_COARSE_GAIN = 5e-3  # or this, where the fits are dear
_EXACT = 1e-9  # of the constant's loss: an error that no user would tell from none
_MET = 0.01  # of the held-out loss: a training loss at which the fit is all but an interpolant
# Fits with this many rows are dear and their differences clear, so fewer hidden points do.
_DEAR, _ENOUGH = 150, 300
_AROUND = 2  # ratios on either side of the best, where another problem has shown the way
_CHANCE, _SLIGHT = 3.0, 0.01  # a correlation counts beyond so many deviations, and this size


@dataclass
class Validation:
    losses: dict[float, float] = field(default_factory=dict)
    """The mean loss of a held-out sample at each α tried, the largest α first."""
    cut: bool = False
    """Whether the limit of the support ended a path that might have gained more."""
    start: Fit | None = None
    """A fold's fit at the best α."""
    slopes: Array = field(default_factory=lambda: np.full(1, np.nan))
    """Of each hidden label's loss at the best α, and NaN for the other samples."""
    unexplained: bool = False
    """Whether neighbours' errors are still alike at the best α."""
    place: int = 0
    """Of the best α among the `RATIOS`."""

    @property
    def alpha(self) -> float:
        return min(self.losses, key=lambda alpha: self.losses[alpha])


class _Stretch(NamedTuple):
    """The places among the ratios that are tried at the least, and the rows expected there."""

    first: int
    last: int
    rows: int


class _Visit(NamedTuple):
    """One fold at one α."""

    hidden: Mask
    total: float
    slopes: Array
    trained: float
    rows: int
    converged: bool


def guided(solver: PathSolver, guide: LassoProblem) -> Validation:
    """For dear solves: only the ratios around the one that suits a cheap problem, or beyond."""
    hint = cross_validate(Solver(guide), 2)
    first, rows = hint.place - _AROUND, len(hint.start.rows) if hint.start else 0
    while True:
        found = cross_validate(solver, 1, _Stretch(first, hint.place, rows))
        if first <= 1 or found.place > first:
            return found
        first -= 2 * _AROUND


def cross_validate(solver: PathSolver, stride: int = 1, near: _Stretch | None = None) -> Validation:
    """Samples at one point share a fold, and the folds do not depend on the order of the rows.

    A `stride` takes only some of the ratios.
    """
    problem = solver.problem
    make: Any = type(solver)
    size, folds = len(problem.design.points), _folds(problem)
    if not (folds and solver.alpha_max):
        return Validation({solver.alpha_max: np.nan})
    paths, found = [_Fold(problem, hidden, make) for hidden in folds], Validation()
    best, best_rows, idle, share, floor = np.inf, 0, 0, 1.0, problem.floor
    place, pace, gain = 0, stride, _GAIN if stride == 1 else _COARSE_GAIN
    while place < len(RATIOS):
        alpha = solver.alpha_max * float(RATIOS[place])
        steps = [path(alpha) for path in paths]
        if found.losses and not all(step.converged for step in steps):
            break
        found.losses[alpha] = loss = share * _mean(steps)
        idle, rows = idle + pace, max(step.rows for step in steps)
        if alpha == found.alpha:
            found.start, found.slopes = paths[0].fit, _slopes(problem, steps)
            found.place = place
        if loss + gain * abs(loss) < best:
            best, best_rows, idle, found.unexplained = loss, rows, 0, _alike(problem, found.slopes)
        exact = loss - floor <= _EXACT * (found.losses[solver.alpha_max] - floor) < np.inf
        met = max(step.trained for step in steps) - floor <= _MET * (loss - floor) < np.inf
        # A flat stretch is no reason to stop while neighbours err alike: a wiggly target shows
        # only at a small α.
        overfits = idle >= (4 if rows >= min(2 * best_rows + 10, 0.7 * size) else 8)
        past = near and near.last > _AROUND and place >= near.last and idle >= _AROUND
        if exact or past or (met and idle >= 2) or (overfits and not found.unexplained):
            break
        if rows > MOST_ROWS and make is Solver:  # in B^#, all rows are kept at no cost
            found.cut = True
            break
        if jumps := near and not place and near.first > 1:
            rows = near.rows
        if rows > _DEAR:
            pace, gain = max(stride, 2 if rows > 3 * _DEAR else 1), _COARSE_GAIN
        place = near.first if near and jumps else place + pace
        if rows > _DEAR and (kept := -(-_ENOUGH * FOLDS // size)) < len(paths) and loss > 0:
            paths, share = paths[:kept], loss / (_mean(steps[:kept]) or loss)
    return found


def _folds(problem: LassoProblem) -> list[Mask]:
    """Each fold's samples, but for one that leaves no label, or no minimum."""
    size = len(problem.design.points)
    # The sorted points take their turns in a shuffled order, the same for every fit.
    turns = np.random.default_rng(0).permutation(size)
    numbers = problem.design.spread(deal_folds(np.arange(size), FOLDS)[turns])
    folds = [numbers == number for number in range(min(size, FOLDS) if size > 1 else 0)]
    if not problem.fit_intercept:
        return folds
    return [own for own in folds if not one_signed(problem.loss, problem.y[~own]).any()]


def _mean(steps: list[_Visit]) -> float:
    return sum(step.total for step in steps) / sum(len(step.slopes) for step in steps)


def _slopes(problem: LassoProblem, steps: list[_Visit]) -> Array:
    slopes = np.full(problem.y.shape, np.nan)
    for step in steps:
        slopes[step.hidden] = step.slopes
    return slopes


def _alike(problem: LassoProblem, slopes: Array) -> bool:
    """Whether hidden samples err like their neighbours, so that something is left to learn."""
    hidden = ~np.isnan(slopes[:, 0])
    slopes = np.nan_to_num(slopes - slopes[hidden].mean(axis=0)) * problem.known
    slopes, nearest = problem.design.collect(slopes), problem.design.near.nearest
    own = np.flatnonzero(problem.design.collect(1.0 * hidden))
    for others in (nearest[own, 1:2], nearest[own, 1:]):
        beside = slopes[others].sum(axis=1)
        products, sizes = slopes[own] * beside, np.sum(slopes[own] ** 2 * beside.any(1)[:, None])
        if products.sum() > max(_CHANCE * np.sqrt(2 * np.sum(products**2)), _SLIGHT * sizes):
            return True
    return False


class _Fold:
    """Called with each α in turn."""

    def __init__(
        self, problem: LassoProblem, hidden: Mask, make: Callable[[LassoProblem], PathSolver]
    ) -> None:
        inputs, self._hidden = problem.design.spread(problem.design.points), hidden
        y = np.where(problem.known & ~hidden[:, None], problem.y, np.nan)
        self._solver = make(
            LassoProblem(problem.space, inputs, y, problem.loss, problem.fit_intercept)
        )
        self._inputs, self._y, self._known = (
            inputs[hidden],
            problem.y[hidden],
            problem.known[hidden],
        )
        self.fit: Fit | None = None

    def __call__(self, alpha: float) -> _Visit:
        self.fit = fit = self._solver.solve(alpha, _TOL, self.fit, finish=False)
        rest, known, slopes = self._solver.problem, self._known, np.zeros(self._y.shape)
        cells = -1, 1 if rest.loss.separable else 2
        pair = self._y[known].reshape(cells), rest.predict(fit, self._inputs)[known].reshape(cells)
        slopes[known], total = rest.loss.gradient(*pair).ravel(), rest.loss.value(*pair).sum()
        trained, converged = fit.objective - alpha * fit.norm, fit.status == Status.CONVERGED
        return _Visit(self._hidden, total, slopes, trained, len(fit.rows), converged)
