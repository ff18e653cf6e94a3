"""The choice of α by cross-validation along warm-started paths."""

import math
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

_TOL = 1e-3  # this duality gap is far below the differences between neighbouring values of α
# A smaller relative fall of the held-out loss is a tie. The second is for costly or coarse paths.
_LEAST_GAIN, _LEAST_COARSE_GAIN = 1e-3, 5e-3
_EXACT = 1e-9  # a held-out loss below this share of the constant fit's is as good as none
_INTERPOLATING = 0.01  # a fit nearly interpolates if it trains to this share of its held-out loss
# Fits with more rows than this are costly and differ clearly, so fewer held-out points will do.
_COSTLY_ROWS, _ENOUGH_HELD_OUT = 150, 300
_VERY_COSTLY_ROWS = 3 * _COSTLY_ROWS  # with more rows than this, every other ratio is left out
# A path ends after so many ratios without a gain. It takes fewer once the support has outgrown the
# best fit's, and fewer still once the fits interpolate or the guide's best ratio is passed.
_STALL_LIMIT, _OUTGROWN_STALL_LIMIT, _FINAL_STALL_LIMIT = 8, 4, 2
# A support has outgrown the best at twice its rows plus these, or at this share of all points.
_SPARE_ROWS, _NEARLY_ALL = 10, 0.7
# A correlation of residuals counts beyond so many standard deviations, and above this size.
_DEVIATIONS, _LEAST_CORRELATION = 3.0, 0.01


@dataclass
class Validation:
    """What cross-validation found along the path."""

    losses: dict[float, float] = field(default_factory=dict)
    """The mean loss of a held-out sample at each α tried, the largest α first."""
    cut: bool = False
    """Whether the limit of the support ended a path that might have gained more."""
    starts: list[tuple[Fit, Array]] = field(default_factory=list)
    """Each fold's fit at the best α, with its problem's offset."""
    gradients: Array = field(default_factory=lambda: np.full(1, np.nan))
    """The gradient of each held-out label's loss at the best α, and NaN for the other samples."""
    underfits: bool = False
    """Whether the residuals of neighbouring points are still correlated at the best α."""
    best_index: int = 0
    """The index of the best α among the `RATIOS`."""

    @property
    def alpha(self) -> float:
        """The α of the least held-out loss."""
        return min(self.losses, key=lambda alpha: self.losses[alpha])


class _FoldScore(NamedTuple):
    """How one fold did at one α."""

    held_out: Mask
    total_loss: float
    """The sum of the held-out samples' losses."""
    gradients: Array
    """The gradient of each held-out sample's loss."""
    training_loss: float
    support_size: int
    converged: bool


def cross_validate(solver: PathSolver, stride: int = 1) -> Validation:
    """Cross-validate along the `RATIOS`, or along every `stride`-th of them.

    Samples at one point share a fold, and the folds do not depend on the order of the rows.
    """
    search = _AlphaSearch(solver, stride)
    if search.begin():
        search.descend(stride)
    return search.result


def cross_validate_near(solver: PathSolver, guide: LassoProblem) -> Validation:
    """Cross-validate costly solves, from the best ratio of a cheap guide to the nearest minimum."""
    hint = cross_validate(Solver(guide), 2)
    search = _AlphaSearch(solver, 1)
    result = search.result
    if search.begin():
        index = max(hint.best_index - 1, 1)
        search.economise(max((len(fit.rows) for fit, _ in hint.starts), default=0))
        if solver.problem.space.coupling is None:
            search.warm_start(hint.starts)
        # Where the guide finds nothing to learn, it says nothing of another loss.
        search.descend(index, hint.best_index + 1 if index > 1 else len(RATIOS))
        # While the best α is the largest that was tried, a larger one may be better still.
        while result.best_index <= index and index > search.stride:
            index -= search.stride
            search.evaluate(index)
    result.losses = dict(sorted(result.losses.items(), reverse=True))
    return result


class _AlphaSearch:
    """Moves all folds together along the `RATIOS`, and keeps their `result`."""

    def __init__(self, solver: PathSolver, stride: int) -> None:
        self.result = Validation()
        self.stride = stride
        self._solver = solver
        self._least_stride = stride
        self._least_gain = _LEAST_GAIN if stride == 1 else _LEAST_COARSE_GAIN
        self._points = len(solver.problem.design.points)
        self._folds: list[_Fold] = []
        self._scores: list[_FoldScore] = []
        """The folds' scores at the last α."""
        self._loss_factor = 1.0
        """Once folds are dropped, this keeps the others' loss comparable with the earlier ones."""

    def begin(self) -> bool:
        """Evaluate α_max, and return whether there is any α to choose."""
        solver: Any = self._solver
        masks = _held_out_masks(solver.problem) if solver.alpha_max else []
        if not masks:
            self.result.losses[solver.alpha_max] = np.nan
            return False
        self._folds = [_Fold(solver.problem, held_out, type(solver)) for held_out in masks]
        return self.evaluate(0)

    def evaluate(self, index: int) -> bool:
        """Score the ratio of this index. Return False, and record nothing, if a fold fails."""
        result = self.result
        alpha = self._solver.alpha_max * float(RATIOS[index])
        scores = [fold.score(alpha) for fold in self._folds]
        if result.losses and not all(score.converged for score in scores):
            return False
        self._scores = scores
        result.losses[alpha] = self._last_loss()
        if alpha == result.alpha:
            result.starts = [(fold.fit, fold.problem.offset) for fold in self._folds if fold.fit]
            result.best_index = index
            result.gradients = _gradient_table(self._solver.problem, scores)
        return True

    def _last_loss(self) -> float:
        return self._loss_factor * _mean_loss(self._scores)

    def warm_start(self, starts: list[tuple[Fit, Array]]) -> None:
        """Start each fold from its fit in another problem's `Validation.starts`."""
        for fold, start in zip(self._folds, starts, strict=False):
            fold.fit = fold.problem.adopted(*start)

    def economise(self, support_size: int) -> None:
        """Take longer strides with fewer folds, if fits of this support are costly."""
        if support_size <= _COSTLY_ROWS:
            return
        self.stride = max(self._least_stride, 2 if support_size > _VERY_COSTLY_ROWS else 1)
        self._least_gain = _LEAST_COARSE_GAIN
        kept = math.ceil(_ENOUGH_HELD_OUT * FOLDS / self._points)
        loss = self._last_loss()
        if kept < len(self._folds) and loss > 0:
            self._folds = self._folds[:kept]
            self._scores = self._scores[:kept]
            self._loss_factor = loss / (_mean_loss(self._scores) or loss)

    def descend(self, index: int, guide_index: int = len(RATIOS)) -> None:
        """Evaluate the ratios from this index on, for as long as a smaller α can help.

        From `guide_index` on, a guide has seen no gain, so the path ends sooner.
        """
        result = self.result
        problem = self._solver.problem
        floor = problem.floor
        constant_loss = result.losses[self._solver.alpha_max]
        best_loss = constant_loss
        best_support = 0
        stalled = 0
        result.underfits = _residuals_correlate(problem, result.gradients)
        while constant_loss > floor and index < len(RATIOS) and self.evaluate(index):
            loss = self._last_loss()
            training_loss = max(score.training_loss for score in self._scores)
            support = max(score.support_size for score in self._scores)
            stalled += self.stride
            if loss + self._least_gain * abs(loss) < best_loss:
                best_loss = loss
                best_support = support
                stalled = 0
                result.underfits = _residuals_correlate(problem, result.gradients)
            exact = loss - floor <= _EXACT * (constant_loss - floor) < np.inf
            interpolates = training_loss - floor <= _INTERPOLATING * (loss - floor) < np.inf
            exhausted = (interpolates or index >= guide_index) and stalled >= _FINAL_STALL_LIMIT
            outgrown = support >= min(2 * best_support + _SPARE_ROWS, _NEARLY_ALL * self._points)
            overfits = stalled >= (_OUTGROWN_STALL_LIMIT if outgrown else _STALL_LIMIT)
            # A plateau is no reason to stop while residuals are correlated, since a target of high
            # frequency is fitted only at a small α.
            if exact or exhausted or (overfits and not result.underfits):
                break
            if support > MOST_ROWS and self._solver.cubic_in_support:
                result.cut = True
                break
            self.economise(support)
            index += self.stride


def _held_out_masks(problem: LassoProblem) -> list[Mask]:
    """The samples that each fold holds out, unless that would leave no label or no minimum."""
    size = len(problem.design.points)
    # The sorted points are dealt out in a shuffled order, which is the same for every fit.
    order = np.random.default_rng(0).permutation(size)
    numbers = problem.design.spread(deal_folds(np.arange(size), FOLDS)[order])
    masks = [numbers == number for number in range(min(size, FOLDS) if size > 1 else 0)]
    if not problem.fit_intercept:
        return masks
    return [mask for mask in masks if not one_signed(problem.loss, problem.y[~mask]).any()]


def _mean_loss(scores: list[_FoldScore]) -> float:
    return sum(score.total_loss for score in scores) / sum(len(score.gradients) for score in scores)


def _gradient_table(problem: LassoProblem, scores: list[_FoldScore]) -> Array:
    """The folds' gradients with a row for each sample, which is NaN if no fold held it out."""
    gradients = np.full(problem.y.shape, np.nan)
    for score in scores:
        gradients[score.held_out] = score.gradients
    return gradients


def _residuals_correlate(problem: LassoProblem, gradients: Array) -> bool:
    """Whether held-out samples err like their neighbours, so that something is left to learn.

    The loss's gradients stand for the residuals. Each point is compared with its nearest neighbour,
    and then with the sum over several.
    """
    design = problem.design
    held_out = ~np.isnan(gradients[:, 0])
    centred = np.nan_to_num(gradients - gradients[held_out].mean(axis=0)) * problem.known
    residuals = design.collect(centred)
    points = np.flatnonzero(design.collect(1.0 * held_out))
    nearest = design.neighbours.nearest
    for neighbours in (nearest[points, 1:2], nearest[points, 1:]):
        nearby = residuals[neighbours].sum(axis=1)
        products = residuals[points] * nearby
        squares = np.sum(residuals[points] ** 2 * nearby.any(1)[:, None])
        deviation = np.sqrt(2 * np.sum(products**2))
        if products.sum() > max(_DEVIATIONS * deviation, _LEAST_CORRELATION * squares):
            return True
    return False


class _Fold:
    """The problem without one fold's samples. Each fit is the warm start of the next."""

    def __init__(
        self,
        problem: LassoProblem,
        held_out: Mask,
        make_solver: Callable[[LassoProblem], PathSolver],
    ) -> None:
        inputs = problem.design.spread(problem.design.points)
        y = np.where(problem.known & ~held_out[:, None], problem.y, np.nan)
        self._loss = problem.loss.unweighted
        weights = problem.weight_table if problem.is_weighted else None
        self.problem = LassoProblem(
            problem.space, inputs, y, self._loss, problem.fit_intercept, weights
        )
        self._solver = make_solver(self.problem)
        self._held_out = held_out
        self._inputs = inputs[held_out]
        self._y = problem.y[held_out]
        self._known = problem.known[held_out]
        self._weights = problem.weight_table[held_out][self._known]
        self.fit: Fit | None = None

    def score(self, alpha: float) -> _FoldScore:
        """Fit at this α, and score the held-out samples."""
        self.fit = fit = self._solver.solve(alpha, _TOL, self.fit, finish=False)
        loss = self._loss
        known = self._known
        width = 1 if loss.separable else 2  # a loss that is not separable takes complex pairs
        labels = self._y[known].reshape(-1, width)
        predictions = self.problem.predict(fit, self._inputs)[known].reshape(-1, width)
        gradients = np.zeros(self._y.shape)
        gradients[known] = self._weights * loss.gradient(labels, predictions).ravel()
        return _FoldScore(
            held_out=self._held_out,
            total_loss=np.sum(self._weights[::width] * loss.value(labels, predictions)),
            gradients=gradients,
            training_loss=fit.objective - alpha * fit.norm,
            support_size=len(fit.rows),
            converged=fit.status == Status.CONVERGED,
        )
