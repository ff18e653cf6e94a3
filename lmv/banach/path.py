"""The choice of α by cross-validation along warm-started paths."""

from collections.abc import Iterator

import numpy as np

from lmv.arrays import Array, Mask
from lmv.banach.problem import LassoProblem
from lmv.banach.working_set import Solver
from lmv.solution import Status
from lmv.validation import deal_folds

FOLDS = 5
RATIOS = 10.0 ** -np.arange(0, 6.25, 0.25)
"""The values of α / α_max that cross-validation tries, until it stops early."""
MOST_ROWS = 500
"""Cross-validation ends at the first α that keeps more rows than this."""

_TOL = 1e-4  # far below the differences between neighbouring values of α
_GAIN = 1e-3  # a smaller relative fall of the loss is a tie
_PATIENCE = 4


def cross_validate(problem: LassoProblem, alpha_max: float) -> dict[float, float]:
    """The mean loss of a held-out sample at each α tried, the largest α first.

    Samples at one point share a fold, and the folds do not depend on the order of the rows.
    """
    design, size = problem.design, len(problem.design.points)
    if size < 2 or not alpha_max:
        return {alpha_max: np.nan}
    # The sorted points take their turns in a shuffled order, the same for every fit.
    turns = np.random.default_rng(0).permutation(size)
    folds, alphas = design.spread(deal_folds(np.arange(size), FOLDS)[turns]), alpha_max * RATIOS
    paths = [_held_out(problem, folds == fold, alphas) for fold in np.unique(folds)]
    losses: dict[float, float] = {}
    best, best_rows, idle = np.inf, 0, 0
    for alpha in alphas.tolist():
        totals, kept, converged = zip(*map(next, paths), strict=True)
        if losses and not all(converged):
            break
        losses[alpha] = loss = sum(totals) / problem.size
        idle, rows = idle + 1, max(kept)
        if loss + _GAIN * abs(loss) < best:
            best, best_rows, idle = loss, rows, 0
        # A flat stretch alone is no reason to stop: a wiggly target shows only at a small α.
        far_more_rows = rows >= min(2 * best_rows + 10, 0.7 * size)
        if rows > MOST_ROWS or (idle >= _PATIENCE and far_more_rows):
            break
    return losses


def _held_out(
    problem: LassoProblem, hidden: Mask, alphas: Array
) -> Iterator[tuple[float, int, bool]]:
    """At each α, the hidden labels' summed loss, the rows kept, and whether the fit converged."""
    inputs = problem.design.spread(problem.design.points)
    y = np.where(problem.known & ~hidden[:, None], problem.y, np.nan)
    rest = LassoProblem(problem.space, inputs, y, problem.loss, problem.fit_intercept)
    inputs, y, known = inputs[hidden], problem.y[hidden], problem.known[hidden]
    solver, fit = Solver(rest), None
    for alpha in alphas:
        fit = solver.solve(alpha, _TOL, fit, finish=False)
        values = rest.predict(fit, inputs)
        loss = problem.loss.value(y[known, None], values[known, None]).sum()
        yield float(loss), len(fit.rows), fit.status == Status.CONVERGED
