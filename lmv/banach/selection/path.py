"""The choice of α by cross-validation along warm-started paths."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.problem import Fit, LassoProblem, one_signed
from lmv.banach.solvers.penalty import PathSolver
from lmv.banach.solvers.working_set import Solver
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
_DEAREST = 3 * _DEAR  # from which every other ratio is left out
# Ratios without a gain that end a path: fewer once fits interpolate, or have outgrown the best.
_PATIENCE, _PATIENCE_OUTGROWN, _PATIENCE_AT_THE_END = 8, 4, 2
_SPARE_ROWS, _NEARLY_ALL = 10, 0.7  # outgrown: twice the best's rows and these, or this share
_CHANCE, _SLIGHT = 3.0, 0.01  # a correlation counts beyond so many deviations, and this size


@dataclass
class Validation:
    losses: dict[float, float] = field(default_factory=dict)
    """The mean loss of a held-out sample at each α tried, the largest α first."""
    cut: bool = False
    """Whether the limit of the support ended a path that might have gained more."""
    starts: list[tuple[Fit, Array]] = field(default_factory=list)
    """Each fold's fit at the best α, with its problem's offset."""
    slopes: Array = field(default_factory=lambda: np.full(1, np.nan))
    """Of each hidden label's loss at the best α, and NaN for the other samples."""
    unexplained: bool = False
    """Whether neighbours' errors are still alike at the best α."""
    place: int = 0
    """Of the best α among the `RATIOS`."""

    @property
    def alpha(self) -> float:
        return min(self.losses, key=lambda alpha: self.losses[alpha])


class _Visit(NamedTuple):
    """One fold at one α."""

    hidden: Mask
    total: float
    slopes: Array
    trained: float
    rows: int
    converged: bool


def cross_validate(solver: PathSolver, stride: int = 1) -> Validation:
    """Samples at one point share a fold, and the folds do not depend on the order of the rows.

    A `stride` takes only some of the ratios.
    """
    walk = _Walk(solver, stride)
    if walk.begins():
        walk.descend(stride)
    return walk.found


def guided(solver: PathSolver, guide: LassoProblem) -> Validation:
    """For dear solves: from the ratio that suits a cheap problem, to the nearest minimum."""
    hint, walk = cross_validate(Solver(guide), 2), _Walk(solver, 1)
    if walk.begins():
        first = max(hint.place - 1, 1)
        walk.expect(max((len(fit.rows) for fit, _ in hint.starts), default=0))
        if solver.problem.space.coupling is None:
            walk.adopt(hint.starts)
        # Where the guide finds nothing to learn, it says nothing of another loss.
        walk.descend(first, hint.place + 1 if first > 1 else len(RATIOS))
        while walk.found.place <= first and (first := first - walk.pace) > 0:
            walk.visit(first)
    walk.found.losses = dict(sorted(walk.found.losses.items(), reverse=True))
    return walk.found


class _Walk:
    """The folds on their way along the ratios, with what they have `found`."""

    def __init__(self, solver: PathSolver, stride: int) -> None:
        self._solver, self.found, self.pace = solver, Validation(), stride
        self._stride, self._gain = stride, _GAIN if stride == 1 else _COARSE_GAIN
        self._size, self._share = len(solver.problem.design.points), 1.0
        self._paths: list[_Fold] = []
        self._last: list[_Visit] = []

    def begins(self) -> bool:
        """Visits α_max, unless there is nothing to choose."""
        solver: Any = self._solver
        if solver.alpha_max and (folds := _folds(solver.problem)):
            self._paths = [_Fold(solver.problem, hidden, type(solver)) for hidden in folds]
            return self.visit(0)
        self.found.losses[solver.alpha_max] = np.nan
        return False

    def visit(self, place: int) -> bool:
        """False where a fold does not converge."""
        found, alpha = self.found, self._solver.alpha_max * float(RATIOS[place])
        steps = [path(alpha) for path in self._paths]
        if found.losses and not all(step.converged for step in steps):
            return False
        self._last, found.losses[alpha] = steps, self._share * _mean(steps)
        if alpha == found.alpha:
            found.starts = [(own.fit, own.problem.offset) for own in self._paths if own.fit]
            found.place = place
            found.slopes = _slopes(self._solver.problem, steps)
        return True

    def adopt(self, starts: list[tuple[Fit, Array]]) -> None:
        for path, start in zip(self._paths, starts, strict=False):
            path.fit = path.problem.adopted(*start)

    def expect(self, rows: int) -> None:
        """Take longer steps with fewer folds, if fits keep so many rows."""
        if rows <= _DEAR:
            return
        self.pace, self._gain = max(self._stride, 2 if rows > _DEAREST else 1), _COARSE_GAIN
        kept, loss = -(-_ENOUGH * FOLDS // self._size), self._share * _mean(self._last)
        if kept < len(self._paths) and loss > 0:
            self._paths, self._last = self._paths[:kept], self._last[:kept]
            self._share = loss / (_mean(self._last) or loss)

    def descend(self, place: int, guided_to: int = len(RATIOS)) -> None:
        """From this place on, while a smaller α can help. A guide has looked beyond its own."""
        found, problem = self.found, self._solver.problem
        floor, constant = problem.floor, found.losses[self._solver.alpha_max]
        best, best_rows, idle, found.unexplained = constant, 0, 0, _alike(problem, found.slopes)
        while constant > floor and place < len(RATIOS) and self.visit(place):
            loss, rows = self._share * _mean(self._last), max(step.rows for step in self._last)
            idle += self.pace
            if loss + self._gain * abs(loss) < best:
                best, best_rows, idle = loss, rows, 0
                found.unexplained = _alike(problem, found.slopes)
            exact = loss - floor <= _EXACT * (constant - floor) < np.inf
            met = max(step.trained for step in self._last) - floor <= _MET * (loss - floor) < np.inf
            outgrown = rows >= min(2 * best_rows + _SPARE_ROWS, _NEARLY_ALL * self._size)
            overfits = idle >= (_PATIENCE_OUTGROWN if outgrown else _PATIENCE)
            past = (met or place >= guided_to) and idle >= _PATIENCE_AT_THE_END
            # A flat stretch is no reason to stop while neighbours err alike: a wiggly target shows
            # only at a small α.
            if exact or past or (overfits and not found.unexplained):
                break
            if rows > MOST_ROWS and self._solver.cubic_in_support:
                found.cut = True
                break
            self.expect(rows)
            place += self.pace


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
        self.problem = LassoProblem(problem.space, inputs, y, problem.loss, problem.fit_intercept)
        self._solver = make(self.problem)
        self._inputs = inputs[hidden]
        self._y = problem.y[hidden]
        self._known = problem.known[hidden]
        self.fit: Fit | None = None

    def __call__(self, alpha: float) -> _Visit:
        self.fit = fit = self._solver.solve(alpha, _TOL, self.fit, finish=False)
        rest, known, slopes = self.problem, self._known, np.zeros(self._y.shape)
        cells = -1, 1 if rest.loss.separable else 2
        pair = self._y[known].reshape(cells), rest.predict(fit, self._inputs)[known].reshape(cells)
        slopes[known], total = rest.loss.gradient(*pair).ravel(), rest.loss.value(*pair).sum()
        trained, converged = fit.objective - alpha * fit.norm, fit.status == Status.CONVERGED
        return _Visit(self._hidden, total, slopes, trained, len(fit.rows), converged)
