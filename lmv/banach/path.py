"""The choice of α by cross-validation along warm-started paths."""

from dataclasses import dataclass

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.problem import Fit, Problem
from lmv.banach.working_set import Solver
from lmv.kernels.line import LineGram
from lmv.linalg.memory import require_memory
from lmv.solution import Status

FOLDS = 5
RATIOS = 10.0 ** -np.arange(0, 6.25, 0.25)
"""The values of α / α_max that cross-validation tries, until it stops early."""
MOST_ROWS = 500
"""Cross-validation ends at the first α that keeps more rows than this."""

_TOL = 1e-4  # far below the differences between neighbouring values of α
_PATIENCE = 4


@dataclass(frozen=True, eq=False)
class Validation:
    alphas: Array
    losses: Array
    """The mean loss of a held-out sample at each α."""

    @property
    def best(self) -> float:
        return float(self.alphas[self.losses.argmin()])


class _Fold:
    def __init__(self, problem: Problem, hidden: Indices) -> None:
        inputs = problem.design.spread(problem.design.points)
        y = np.where(problem.known, problem.y, np.nan)
        self.inputs, self.y, y[hidden] = inputs[hidden], y[hidden], np.nan
        self.solver = Solver(Problem(problem.space, inputs, y, problem.loss, problem.fit_intercept))
        self.fit: Fit | None = None

    def advance(self, alpha: float) -> tuple[float, int, bool]:
        """The hidden labels' summed loss at this α, the rows kept, and whether it converged."""
        problem, known = self.solver.problem, ~np.isnan(self.y)
        self.fit = fit = self.solver.solve(alpha, _TOL, self.fit, finish=False)
        values = problem.predict(fit, self.inputs)
        loss = problem.loss.value(self.y[known][:, None], values[known][:, None]).sum()
        return float(loss), len(fit.rows), fit.status == Status.CONVERGED


def cross_validate(problem: Problem, alpha_max: float) -> Validation:
    """Samples at one point share a fold, and the folds do not depend on the order of the rows."""
    design, size = problem.design, len(problem.design.points)
    if size < 2 or not alpha_max:
        return Validation(np.array([alpha_max]), np.array([np.nan]))
    if not isinstance(design.gram, LineGram):
        require_memory(FOLDS * size**2, f"Cross-validation on {size:,} points", "Give an alpha.")
    numbers = design.spread(np.random.default_rng(0).permutation(size) % FOLDS)
    folds = [_Fold(problem, np.flatnonzero(numbers == k)) for k in range(min(FOLDS, size))]
    losses: list[float] = []
    best, best_rows, idle = np.inf, 0, 0
    for alpha in alpha_max * RATIOS:
        totals, kept, converged = zip(*(fold.advance(alpha) for fold in folds), strict=True)
        if losses and not all(converged):
            break
        losses.append(loss := sum(totals) / problem.size)
        idle, rows = idle + 1, max(kept)
        if loss + 1e-3 * abs(loss) < best:
            best, best_rows, idle = loss, rows, 0
        # A flat stretch alone is no reason to stop: a wiggly target shows only at a small α.
        if rows > MOST_ROWS or (idle >= _PATIENCE and rows >= min(2 * best_rows + 10, 0.7 * size)):
            break
    return Validation(alpha_max * RATIOS[: len(losses)], np.array(losses))
