"""The problem (1/m) Σ V(y_i, F_i) + α Σ ‖c_i‖_p with F = K C Aᵀ + b, and its duality gap."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.banach.design import Design
from lmv.banach.real import RealSpace
from lmv.errors import InputError
from lmv.losses import Loss, Squared
from lmv.losses.weighted import Weighted
from lmv.solution import Status
from lmv.validation import tied_rows

_LARGE_MARGIN = np.array([10.0])  # a margin loss that is ever flat is flat from here on


@dataclass(frozen=True, eq=False)
class Iterate:
    """Coefficients on the centres that `rows` number, with an intercept and a dual point."""

    rows: Indices
    coef: Array
    intercept: Array
    dual: Array
    """U = −∇V / m for each sample, and 0 where the label is missing. Then g = K U A."""


@dataclass(frozen=True, eq=False)
class Fit(Iterate):
    """The solution at one α. No row of `coef` is zero."""

    centres: Array
    """The centre of each row of `coef`. If they are free, `rows` does not index the design's."""
    alpha: float
    norm: float
    dual_norm: float
    """The norm of the dual point that the lower bound rests on. In B it is the largest ‖g‖_q."""
    objective: float
    lower_bound: float
    residual: float
    """The duality gap, or for an interpolant its largest error at a label."""
    status: Status
    earlier: list[float]
    """The objective before each iteration."""
    proved: bool = True
    """False where `lower_bound` rests on a sampled supremum, or holds only near this fit."""


class DualNorm(NamedTuple):
    """The norm of a dual point over the whole domain."""

    value: float
    exact: bool
    """If false, `value` comes from a search, and the true norm may be larger."""


class LassoProblem:
    """The loss on the labelled rows of a table, with its dual. The solvers supply α.

    A row with no label is neither a sample nor a centre. A complex y comes as pairs of columns,
    which hold its real and imaginary parts. `weights` multiply the labels' losses, and have the
    shape of y. They are scaled to a mean of 1, so a weight of 2 counts as two copies of its row.
    """

    def __init__(
        self,
        space: RealSpace,
        inputs: Array,
        y: Array,
        loss: Loss,
        fit_intercept: bool,
        weights: Array | None = None,
    ) -> None:
        self.space = space
        self.fit_intercept = fit_intercept
        self.loss: Any = loss
        labelled = np.flatnonzero(~np.isnan(y).all(axis=1))
        self.design = Design(space, inputs[labelled])
        self.samples: Indices = labelled[self.design.order]
        """The table's row of each sample."""
        self.y = np.asfortranarray(y[self.samples])
        self.known = ~np.isnan(self.y)
        self.complete = bool(self.known.all())
        self.size: int = len(self.y)
        self.outputs: int = self.y.shape[1]
        self.weights: Array | None = None if self.complete else 1.0 * self.known
        """The labels' weights, in one column or one per output. None means 1."""
        self.is_weighted = weights is not None
        if weights is not None:
            self._weigh(weights[self.samples])
        self.offset = np.zeros(self.outputs)
        """What was taken off the labels, to keep a large mean out of the rounding."""
        if loss.is_squared and fit_intercept:
            self.offset = np.nan_to_num(self.y[self.known.argmax(axis=0), np.arange(self.outputs)])
        elif loss.of_difference and fit_intercept:
            self.offset = np.nanmedian(np.where(self.known.any(axis=0), self.y, 0), axis=0)
        self.y -= self.offset
        self.y[~self.known] = 0
        unbounded = one_signed(loss, self.y) if fit_intercept else np.zeros(self.outputs, bool)
        if unbounded.any():
            raise InputError(
                f"The labels of output {unbounded.argmax()} have one sign, so an intercept "
                f"lowers {loss!r} without end. Label both signs, or drop the intercept."
            )
        if self._by_rows and not (self.complete or loss.radial):
            raise InputError(f"loss: with gaps in y, {loss!r} must be `separable` or `radial`.")

    def _weigh(self, weights: Array) -> None:
        """The solvers of the squared loss read `weights`, and any other loss takes them in."""
        of_rows = np.mean(weights, axis=1, keepdims=True, where=self.known)
        is_by_row = self.complete and (weights == weights[:, :1]).all()
        self.weights = (of_rows if is_by_row else self.known * weights) / of_rows.mean()
        if self.loss.is_squared:
            return
        cells = self.cells(self.known * self.weights)
        if not self.loss.separable:
            cells = np.mean(cells, axis=1, keepdims=True, where=cells > 0)
        self.loss = Weighted(self.loss, cells)

    @property
    def weight_table(self) -> Array:
        """A weight for each sample and output, which is 0 for a missing label."""
        return np.broadcast_to(1.0 if self.weights is None else self.weights, self.y.shape)

    @property
    def means(self) -> Array:
        """The weighted mean of each output's labels at each point, or 0."""
        totals = self.design.collect(self.weight_table)
        return self.design.collect(self.weight_table * self.y) / np.where(totals > 0, totals, 1)

    def at(self, centres: Array) -> Self:
        """The same problem with these centres, which are distinct and sorted."""
        other = copy(self)
        other.design = self.design.at(centres)
        return other

    def weighted(self, y: Array, weights: Array) -> Self:
        """The weighted least-squares problem on the same samples, with these labels."""
        other = copy(self)
        other.loss = Squared()
        other.y = self.known * y
        other.weights = weights if self.complete else self.known * weights
        for name in ("labels", "counts"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def repeats(self) -> Array:
        """How many labels each output has at each point."""
        return self.design.collect(1.0 * self.known)

    @cached_property
    def counts(self) -> Array:
        """The total weight of each output's labels, or 1 for an output that has none."""
        total = np.array([self.size], "d") if self.weights is None else self.weights.sum(axis=0)
        return np.where(total > 0, total, 1)

    @cached_property
    def labels(self) -> Array:
        """The labels in the shape that the loss takes."""
        return self.cells(self.y)

    @property
    def _by_rows(self) -> bool:
        """Whether the loss takes a sample's outputs together, and not entry by entry."""
        return not (self.loss.separable or self.loss.proximal)

    def cells(self, values: Array) -> Array:
        """The entries that have a label, in the shape that the loss takes."""
        if self._by_rows:
            return self.known * values
        if not self.loss.separable:  # it takes the pairs of complex labels
            return values[self.known].reshape(-1, 2)
        return values if self.complete else values[self.known][:, None]

    def table(self, cells: Array) -> Array:
        """The reverse of `cells`, with 0 where a label is missing."""
        if self._by_rows or (self.complete and self.loss.separable):
            return cells
        values = np.zeros_like(self.y)
        values[self.known] = cells.ravel()
        return values

    def values(self, rows: Indices, coef: Array) -> Array:
        """K C Aᵀ at the samples."""
        return self.design.spread(self.design.expand(rows, self.space.mix(coef)))

    def fitted(self, fit: Fit) -> Array:
        """A fit's values at the samples, less the offset. Its centres may lie anywhere."""
        values = self.space.values(self.design.points, fit.centres, fit.coef)
        return self.design.spread(values) + fit.intercept

    def predict(self, fit: Fit, x: Array) -> Array:
        return self.space.values(x, fit.centres, fit.coef) + (fit.intercept + self.offset)

    def adopted(self, fit: Fit, offset: Array) -> Fit:
        """A warm start from the fit of another problem, whose labels had that offset.

        Its samples or its loss may differ. A centre that this problem lacks is dropped.
        """
        size = len(self.design.centres)
        places = tied_rows(np.vstack([self.design.centres, fit.centres]))[size:]
        shared = places < size
        rows = places[shared]
        coef = fit.coef[shared]
        intercept = fit.intercept + offset - self.offset
        dual = self.dual_at(self.values(rows, coef) + intercept)
        return replace(fit, rows=rows, coef=coef, intercept=intercept, dual=dual)

    def dual_at(self, values: Array) -> Array:
        """The dual point that the loss's gradient gives at these fitted values."""
        slopes = self.loss.gradient(self.labels, self.cells(values))
        return self.balanced(-self.table(slopes) / self.size)

    def correlation(self, dual: Array) -> Array:
        """g = K U A at the centres. At the minimum, ‖g‖_q ≤ α, with equality on the support."""
        return self.space.unmix(self.design.correlate(dual))

    def mean_loss(self, values: Array) -> float:
        if self.loss.is_squared and self.weights is not None:
            return float(np.sum(self.weights * (values - self.y) ** 2)) / self.size
        return float(self.loss.value(self.labels, self.cells(values)).sum()) / self.size

    def least_squares(self, rows: Indices, coef: Array) -> Iterate:
        """These coefficients with the intercept and dual point that the squared loss gives."""
        weights = self.weights
        residuals = self.values(rows, coef)
        np.subtract(self.y, residuals, out=residuals)
        if weights is not None:
            residuals *= weights
        intercept = np.zeros(self.outputs)
        for _ in range(2 * self.fit_intercept):  # the second pass takes off the first's rounding
            mean = residuals.sum(axis=0) / self.counts
            residuals -= mean if weights is None else weights * mean
            intercept += mean
        residuals *= 2 / self.size
        return Iterate(rows, coef, intercept, dual=residuals)

    def squared_loss(self, dual: Array) -> float:
        """The mean squared loss of the residuals that give this dual point."""
        unweighted = dual if self.weights is None else dual / np.maximum(self.weights, 1e-300)
        return float(np.einsum("ij,ij", dual, unweighted)) * self.size / 4

    def balanced(self, dual: Array) -> Array:
        """The dual point with each column adding up to 0, if an intercept requires that.

        Shrinking the heavier sign keeps the point in the domain of the loss's conjugate.
        """
        if not self.fit_intercept:
            return dual
        up = np.maximum(dual, 0).sum(axis=0)
        down = np.maximum(-dual, 0).sum(axis=0)
        heavier = np.where(dual > 0, up, down)
        return np.asarray(dual * np.minimum(up, down) / np.where(heavier > 0, heavier, 1))

    @property
    def floor(self) -> float:
        """A lower bound on the mean loss, which may be −inf."""
        terms = self.known.sum() if self.loss.separable else self.size
        return float(self.loss.floor * terms / self.size)

    def bound(self, dual: Array, dual_norm: float, alpha: float) -> float:
        """A lower bound on the objective over all centres at which ‖g‖_q ≤ `dual_norm`.

        It is the dual objective, at the dual point scaled down until it is feasible.
        """
        scale = alpha / dual_norm if dual_norm > alpha else 1.0
        if self.loss.is_squared:  # the conjugate written out saves four arrays of the labels' size
            linear_term = float(np.einsum("ij,ij", dual, self.y))
            return max(scale * (linear_term - scale * self.squared_loss(dual)), 0.0)
        slopes = -scale * self.size * self.cells(dual)
        # Rounding can leave a slope just outside the conjugate's domain. Any smaller one is valid.
        for shrinkage in (0, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7):
            shrunk = slopes - shrinkage * slopes if shrinkage else slopes
            value = -float(self.loss.conjugate(self.labels, shrunk).sum()) / self.size
            if np.isfinite(value):
                return max(value, self.floor)
        return self.floor

    def interpolation_bound(self, dual: Array, dual_norm: float) -> float:
        """A lower bound on the norm of any interpolant whose centres have ‖g‖_q ≤ `dual_norm`."""
        return max(float(np.vdot(dual, self.y) / dual_norm), 0.0) if dual_norm else 0.0


def one_signed(loss: Loss, y: Array) -> Mask:
    """The outputs in which a larger and larger constant would lower the loss."""
    keeps_falling = loss.margin and bool(loss.unweighted.gradient(np.ones(1), _LARGE_MARGIN)[0] < 0)
    return np.asarray(keeps_falling & ((y > 0).any(axis=0) != (y < 0).any(axis=0)))


def relative_gap(objective: float, bound: float, penalty: float) -> float:
    """The gap over the objective, or over the penalty where a negative loss cancels that."""
    return max(objective - bound, 0) / max(abs(objective), penalty, 1e-300)
