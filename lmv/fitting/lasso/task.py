"""One y of the group lasso with its keywords made definite: the choice of α, and the solves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import Fit, LassoProblem
from lmv.banach.real import RealSpace
from lmv.banach.scheme import Scheme
from lmv.banach.selection.path import Validation, cross_validate, cross_validate_near
from lmv.banach.solvers.free_centres import MOST_COLUMNS
from lmv.banach.solvers.nonconvex_loss import Descent
from lmv.banach.solvers.penalty import PathSolver
from lmv.banach.spaces import BanachSpace
from lmv.banach.subproblems.majoriser import quadratic_majoriser
from lmv.banach.supremum import peaks_at_knots
from lmv.errors import InputError, LimitError
from lmv.fitting.labelled import Labelled
from lmv.hilbert.model import Combinations
from lmv.hilbert.sample import Sample
from lmv.linalg.pairs import paired, unpaired
from lmv.losses import Loss, Squared
from lmv.solution import Starts, Status
from lmv.starts import StartDesign, best_start


def real_space(space: BanachSpace, scheme: Scheme, labels: Array, columns: int) -> RealSpace:
    """The space as the solvers see it. A scheme that cannot work in it is refused."""
    if scheme.sharp:
        space = BanachSpace(space.kernel, space.p)
    real = space.real(labels.shape[1], np.iscomplexobj(labels))
    if scheme.sharp and (real.block or not peaks_at_knots(real, columns)):
        raise InputError(
            "space: 'sharp' needs the exact norm of B^#. That takes one input column, and for "
            "each output an exponential kernel, or a sum of Brownian and Wendland kernels."
        )
    if scheme.free and columns > MOST_COLUMNS:
        raise LimitError(f"centres: 'free' takes up to {MOST_COLUMNS} columns, not {columns}.")
    return real


class Screening:
    """What a robust loss makes of the labels. All tables are real, with a row for each row."""

    def __init__(self, inputs: Array, labels: Array, loss: Loss) -> None:
        self.inputs = inputs
        self._given = loss
        self._labels = labels
        self.table = paired(labels) if np.iscomplexobj(labels) else labels
        self.nbytes = 12 * self.table.nbytes

    @cached_property
    def _labelled(self) -> Labelled:
        outputs = Combinations.identity(self._labels.shape[1])
        sample = Sample.of_points(self.inputs)
        return Labelled(sample, outputs, self._labels, [self._given], standardize=False)

    def _filled(self, values: Array) -> Array:
        table = np.full(self.table.shape, np.nan)
        table[~np.isnan(self.table)] = values
        return table

    @cached_property
    def loss(self) -> Loss:
        """The loss, with the width that it left to the labels."""
        if not self._given.is_open:
            return self._given
        return self._labelled.with_width(self._given, by_output=False)

    @property
    def inliers(self) -> Array:
        if not self._given.robust:
            return self.table
        labelled = self._labelled
        return self._filled(np.where(labelled.informative, labelled.labels.values, np.nan))

    @property
    def guess(self) -> Array | None:
        """The labels, with a prediction in place of each outlier."""
        guess = self._labelled.labels_with_guess.guess if self._given.robust else None
        return None if guess is None else self._filled(guess)


@dataclass(frozen=True, eq=False)
class LassoFit:
    fit: Fit
    starts: Starts
    domain_gap: float
    """How much centres anywhere in the domain could gain."""
    exact: bool
    """Whether that gap is a proved bound."""


@dataclass(frozen=True, eq=False)
class LassoTask:
    labels: Screening
    space: RealSpace
    scheme: Scheme
    fit_intercept: bool
    tol: float
    weights: Array | None = None
    """Of the labels, in the shape of their table."""
    _last: list[Fit] = field(default_factory=list, init=False)

    @cached_property
    def problem(self) -> LassoProblem:
        loss = self.labels.loss.on_pairs() if self.space.paired else self.labels.loss
        return self._posed(self.labels.table, loss)

    def _posed(self, table: Array, loss: Loss) -> LassoProblem:
        return LassoProblem(
            self.space, self.labels.inputs, table, loss, self.fit_intercept, self.weights
        )

    @cached_property
    def _solver(self) -> PathSolver:
        return self.scheme.solver(self.problem)

    @cached_property
    def _guide(self) -> tuple[PathSolver, float]:
        """The path along which α is measured, and what turns its α into this problem's.

        Its centres are the samples. A loss without a dual goes by least squares on the inliers.
        """
        if self.problem.loss.proximal and not self.scheme.free:
            return self._solver, 1.0
        problem = self.problem
        factor = 1.0
        if not problem.loss.proximal:
            problem = self._posed(self.labels.inliers, Squared())
            factor = self.problem.loss.relative_slope * problem.size / self.problem.size
        return Scheme(self.scheme.sharp).solver(problem), factor

    @property
    def alpha_max(self) -> float:
        return self._guide[0].alpha_max * self._guide[1]

    def validate(self) -> Validation:
        """The cross-validated loss at each α that was tried, and at which the fit converges."""
        solver, factor = self._guide
        is_costly = self._is_costly(solver)
        validation = (
            cross_validate_near(solver, self._plain) if is_costly else cross_validate(solver)
        )
        if validation.starts and not self.scheme.sharp:
            self._last[:] = [solver.problem.adopted(*validation.starts[0])]
        # The folds ask for fewer digits, and may reach an α at which rounding stops the fit itself.
        while (best := validation.alpha) < solver.alpha_max:
            if self._along(best).status == Status.CONVERGED:
                break
            validation.losses = {a: loss for a, loss in validation.losses.items() if a > best}
        validation.losses = {a * factor: loss for a, loss in validation.losses.items()}
        return validation

    def _is_costly(self, solver: PathSolver) -> bool:
        """Whether a solve costs several times one of the `_plain` problem, if there is such."""
        space = self.space
        problem = solver.problem
        coupled = space.coupling is not None and not (space.p == 2 and problem.complete)
        costly = coupled or space.by_modulus or space.p not in (1, 2) or not problem.loss.is_squared
        return costly and not (space.block or self.scheme.sharp)

    @property
    def _plain(self) -> LassoProblem:
        """The same labels under the squared loss, with p = 2 and no coupling."""
        space = RealSpace(self.space.scalars)
        labels = self.labels
        return LassoProblem(
            space, labels.inputs, labels.inliers, Squared(), self.fit_intercept, self.weights
        )

    def _along(self, alpha: float) -> Fit:
        """A fit on the guide's path, which starts from the last one."""
        start = next(iter(self._last), None)
        self._last[:] = [self._guide[0].solve(alpha, self.tol, start, finish=False)]
        return self._last[0]

    def weight(self, alpha: float) -> float:
        """The λ of φ that has the fit of this α as a stationary point."""
        solver, factor = self._guide
        if self.scheme.penalty.power == 1 or not solver.alpha_max:
            return alpha
        alpha = min(alpha / factor, solver.alpha_max)
        while not (fit := self._along(alpha)).norm:  # φ may have no slope at 0
            alpha *= 0.9
        return factor * self.scheme.penalty.weight(fit)

    def solve(self, weight: float | None, start: Fit | None) -> LassoFit:
        """The fit under a loss with a dual. A weight of None asks for the interpolant."""
        start = self._last[0] if self._last else start
        fit, gap, exact = self.scheme.examined(self._solver, weight, self.tol, start)
        single = Starts.single([*fit.earlier, fit.objective], fit.residual, fit.status)
        return LassoFit(fit, single, gap, exact)

    def run(
        self, weight: float, design: StartDesign, starts: range
    ) -> Iterator[tuple[list[Fit], Starts]]:
        """Run these starts of a loss without a dual. Their centres are the samples."""
        fixed = Scheme(self.scheme.sharp, False, self.scheme.penalty)
        return Descent(self.problem, fixed, weight, self.tol).run(starts, design, self.labels.guess)

    def descend(
        self, weight: float, design: StartDesign, count: int, earlier: Starts | None
    ) -> LassoFit:
        """The best fit from so many starts. Its gap over the domain is that of a last step."""
        (fit,), starts = best_start(partial(self.run, weight, design), range(count), earlier)
        descent = Descent(self.problem, self.scheme, weight, self.tol)
        fit = descent.descend(fit) if self.scheme.free else fit
        last = self.scheme.solver(quadratic_majoriser(self.problem, self.problem.fitted(fit)))
        return LassoFit(fit, starts, self.scheme.examined(last, weight, self.tol, fit)[1], False)

    def numbers(self, values: Array) -> Any:
        """The values with each pair as the complex number that it stands for."""
        return unpaired(values) if self.space.paired else values

    def coefficients(self, fit: Fit, space: BanachSpace, units: Array | None) -> Array:
        """The fit's coefficients in this space, for targets that were divided by `units`.

        Unless the centres are free, there is a row for each row of X.
        """
        coef = self.numbers(fit.coef)
        problem = self.problem
        a = np.eye(coef.shape[1]) if space.coupling is None else space.coupling
        if self.scheme.sharp:  # its solver knows no coupling, and finds the values Aᵀc
            coef = coef if units is None else coef * units
            coef = coef if space.coupling is None else np.linalg.solve(a.T, coef.T).T
        elif units is not None:
            coef = np.linalg.solve(a, (coef @ a.T * units).T).T
        if self.scheme.free:
            return np.asarray(coef)
        every = np.zeros((len(self.labels.inputs), coef.shape[1]), coef.dtype)
        every[problem.samples[problem.design.firsts[fit.rows]]] = coef
        return every

    def lower_bound(self, fit: Fit) -> float:
        """The lower bound on the objective that is proved."""
        if fit.proved or not fit.alpha:
            return fit.lower_bound * fit.proved
        return self.problem.floor + fit.alpha * float(self.scheme.penalty(0.0))

    @property
    def at_zero(self) -> float:
        """The loss of C = 0, with the best of some constants if there is an intercept."""
        problem = self.problem
        mean = (
            np.sum(problem.weight_table * problem.y, axis=0) / problem.counts * self.fit_intercept
        )
        constants = mean, 0.0, -problem.offset
        return min(problem.mean_loss(np.broadcast_to(c, problem.y.shape)) for c in constants)
