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
from lmv.banach.selection.path import Validation, cross_validate, guided
from lmv.banach.solvers.free_centres import MOST_COLUMNS
from lmv.banach.solvers.nonconvex_loss import Descent
from lmv.banach.solvers.penalty import PathSolver
from lmv.banach.spaces import BanachSpace
from lmv.banach.subproblems.majoriser import quadratic_majoriser
from lmv.banach.supremum import peaks_at_knots
from lmv.errors import InputError, LimitError
from lmv.estimators.labelled import Labelled
from lmv.hilbert.model import Combinations
from lmv.hilbert.sample import Sample
from lmv.linalg.pairs import paired, unpaired
from lmv.losses import Loss, Squared
from lmv.solution import Starts, Status
from lmv.starts import StartDesign, best_start


def as_sample(inputs: Array) -> Sample:
    return Sample([inputs], np.ones(1), np.zeros(len(inputs), dtype=np.intp))


def real_space(space: BanachSpace, scheme: Scheme, labels: Array, columns: int) -> RealSpace:
    """As the solvers see it. A scheme that cannot work in it is refused."""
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
        self.inputs, self._given, self._labels = inputs, loss, labels
        self.table = paired(labels) if np.iscomplexobj(labels) else labels
        self.nbytes = 12 * self.table.nbytes

    @cached_property
    def _labelled(self) -> Labelled:
        outputs = Combinations.identity(self._labels.shape[1])
        return Labelled(as_sample(self.inputs), outputs, self._labels, [self._given], False, False)

    def _filled(self, values: Array) -> Array:
        table = np.full(self.table.shape, np.nan)
        table[~np.isnan(self.table)] = values
        return table

    @cached_property
    def loss(self) -> Loss:
        """With its width."""
        return self._labelled.resolved(self._given, False) if self._given.is_open else self._given

    @property
    def inliers(self) -> Array:
        if not self._given.robust:
            return self.table
        return self._filled(np.where(self._labelled.telling, self._labelled.labels.values, np.nan))

    @property
    def guess(self) -> Array | None:
        """The labels, with a prediction in place of each outlier."""
        guess = self._labelled.guided.guess if self._given.robust else None
        return None if guess is None else self._filled(guess)


@dataclass(frozen=True, eq=False)
class LassoFit:
    fit: Fit
    starts: Starts
    domain_gap: float
    exact: bool


@dataclass(frozen=True, eq=False)
class LassoTask:
    labels: Screening
    space: RealSpace
    scheme: Scheme
    fit_intercept: bool
    tol: float
    _last: list[Fit] = field(default_factory=list, init=False)

    @cached_property
    def problem(self) -> LassoProblem:
        loss = self.labels.loss.on_pairs() if self.space.paired else self.labels.loss
        return self._posed(self.labels.table, loss)

    def _posed(self, table: Array, loss: Loss) -> LassoProblem:
        return LassoProblem(self.space, self.labels.inputs, table, loss, self.fit_intercept)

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
        problem, factor = self.problem, 1.0
        if not problem.loss.proximal:
            problem = self._posed(self.labels.inliers, Squared())
            factor = self.problem.loss.relative_slope * problem.size / self.problem.size
        return Scheme(self.scheme.sharp).solver(problem), factor

    @property
    def alpha_max(self) -> float:
        return self._guide[0].alpha_max * self._guide[1]

    def validate(self) -> Validation:
        solver, factor = self._guide
        found = guided(solver, self._plain) if self._is_dear(solver) else cross_validate(solver)
        if found.starts and not self.scheme.sharp:
            self._last[:] = [solver.problem.adopted(*found.starts[0])]
        # The folds ask for fewer digits, and may reach an α at which rounding stops the fit itself.
        while (best := found.alpha) < solver.alpha_max:
            if self._along(best).status == Status.CONVERGED:
                break
            found.losses = {alpha: loss for alpha, loss in found.losses.items() if alpha > best}
        found.losses = {alpha * factor: loss for alpha, loss in found.losses.items()}
        return found

    def _is_dear(self, solver: PathSolver) -> bool:
        """Whether a solve costs several times one of the `_plain` problem, if there is such."""
        space, problem = self.space, solver.problem
        joint = space.coupling is not None and not (space.p == 2 and problem.complete)
        dear = joint or space.by_modulus or space.p not in (1, 2) or not problem.loss.is_squared
        return dear and not (space.block or self.scheme.sharp)

    @property
    def _plain(self) -> LassoProblem:
        space, labels = RealSpace(self.space.scalars), self.labels
        return LassoProblem(space, labels.inputs, labels.inliers, Squared(), self.fit_intercept)

    def _along(self, alpha: float) -> Fit:
        """A fit on the guide's path, from the last."""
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
        """Of a loss with a dual. A weight of None asks for the interpolant."""
        start = self._last[0] if self._last else start
        fit, gap, exact = self.scheme.examined(self._solver, weight, self.tol, start)
        single = Starts.single([*fit.earlier, fit.objective], fit.residual, fit.status)
        return LassoFit(fit, single, gap, exact)

    def run(
        self, weight: float, design: StartDesign, starts: range
    ) -> Iterator[tuple[list[Fit], Starts]]:
        """Starts of a loss without a dual. Their centres are the samples."""
        fixed = Scheme(self.scheme.sharp, False, self.scheme.penalty)
        return Descent(self.problem, fixed, weight, self.tol).run(starts, design, self.labels.guess)

    def descend(
        self, weight: float, design: StartDesign, count: int, earlier: Starts | None
    ) -> LassoFit:
        """From the best of so many starts. Its gap over the domain is that of a last step."""
        (fit,), starts = best_start(partial(self.run, weight, design), range(count), earlier)
        descent = Descent(self.problem, self.scheme, weight, self.tol)
        fit = descent.descend(fit) if self.scheme.free else fit
        last = self.scheme.solver(quadratic_majoriser(self.problem, self.problem.fitted(fit)))
        return LassoFit(fit, starts, self.scheme.examined(last, weight, self.tol, fit)[1], False)

    def numbers(self, values: Array) -> Any:
        """With each pair as the complex number that it stands for."""
        return unpaired(values) if self.space.paired else values

    def coefficients(self, fit: Fit, space: BanachSpace, units: Array | None) -> Array:
        """In this space, for targets that were divided by `units`.

        Unless the centres are free, there is a row for each row of X.
        """
        coef, problem = self.numbers(fit.coef), self.problem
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
        """What is proved."""
        if fit.proved or not fit.alpha:
            return fit.lower_bound * fit.proved
        return self.problem.floor + fit.alpha * float(self.scheme.penalty(0.0))

    @property
    def at_zero(self) -> float:
        """The loss of C = 0, with the best of some constants if there is an intercept."""
        problem = self.problem
        mean = problem.y.sum(axis=0) / problem.counts * self.fit_intercept
        each = (np.broadcast_to(own, problem.y.shape) for own in (mean, 0.0, -problem.offset))
        return min(map(problem.mean_loss, each))
