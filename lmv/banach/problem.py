"""The problem (1/m) Σ V(y_i, F_i) + α Σ ‖c_i‖_p with F = K C Aᵀ + b, and its duality gap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.design import Design
from lmv.banach.spaces import BanachSpace, supremum
from lmv.errors import InputError
from lmv.kernels.products import product
from lmv.losses import ConvexLoss, as_loss, is_proximal
from lmv.solution import Status


def as_convex_loss(spec: Any) -> ConvexLoss:
    loss = as_loss(spec)
    if not is_proximal(loss):
        raise InputError(
            f"{loss!r} is no ConvexLoss that is `proximal`, which the group lasso's duality gap "
            "needs. Use 'squared', 'hinge' or 'leaky_hockey_stick', or a MultiviewRegressor."
        )
    return loss


@dataclass(frozen=True, eq=False)
class Iterate:
    """Coefficients on some of the design's points, with a dual point."""

    rows: Indices
    coef: Array
    intercept: Array
    dual: Array
    """U = −∇V / m for each sample, and 0 where the label is missing. Then g = K U A."""


@dataclass(frozen=True, eq=False)
class Fit(Iterate):
    """The answer at one α. No row of `coef` is zero."""

    alpha: float
    objective: float
    lower_bound: float
    residual: float
    status: Status
    earlier: list[float]
    """The objective before each iteration."""


class LassoProblem:
    """The labelled rows of a table. A row with no label is neither a sample nor a centre."""

    def __init__(
        self, space: BanachSpace, inputs: Array, y: Array, loss: ConvexLoss, fit_intercept: bool
    ) -> None:
        self.space, self.loss, self.fit_intercept = space, loss, fit_intercept
        labelled = np.flatnonzero(~np.isnan(y).all(axis=1))
        self.design = Design(space.kernel, inputs[labelled])
        self.samples: Indices = labelled[self.design.order]
        """The table's row of each sample."""
        self.y = np.asfortranarray(y[self.samples])
        self.known = ~np.isnan(self.y)
        self.complete = bool(self.known.all())
        self.size, self.outputs = self.y.shape
        self.counts = np.maximum(self.known.sum(axis=0), 1)
        self.y[~self.known] = 0
        self.offset = np.zeros(self.outputs)
        """What was taken off the labels, to keep a large mean out of the rounding."""
        if loss.is_squared and fit_intercept:
            self.offset = self.y[self.known.argmax(axis=0), np.arange(self.outputs)]
            self.y -= self.known * self.offset
        self.labels = self.cells(self.y)
        rewards_any_margin = loss.margin and loss.floor == -np.inf
        if fit_intercept and rewards_any_margin:
            one_sign = (self.y > 0).any(axis=0) != (self.y < 0).any(axis=0)
            if one_sign.any():
                raise InputError(
                    f"The labels of output {one_sign.argmax()} have one sign, so an intercept "
                    f"lowers {loss!r} without end. Label both signs, or drop the intercept."
                )

    @cached_property
    def repeats(self) -> Array:
        """How many labels each output has at each point."""
        return self.design.collect(1.0 * self.known)

    def cells(self, values: Array) -> Array:
        """The entries that have a label, in the shape that the loss takes."""
        return values if self.complete else values[self.known][:, None]

    def table(self, cells: Array) -> Array:
        """The reverse of `cells`, with 0 where a label is missing."""
        if self.complete:
            return cells
        values = np.zeros_like(self.y)
        values[self.known] = cells[:, 0]
        return values

    def values(self, rows: Indices, coef: Array) -> Array:
        """K C Aᵀ at the samples."""
        return self.design.spread(self.design.gram.expand(rows, self.space.mix(coef)))

    def predict(self, at: Iterate, x: Array) -> Array:
        centres, vectors = self.design.points[at.rows], self.space.mix(at.coef)
        return product(self.space.kernel, x, centres, vectors) + (at.intercept + self.offset)

    def correlation(self, dual: Array) -> Array:
        """g = K U A at the points. At the minimum, ‖g‖_q ≤ α, with equality on the support."""
        return self.space.unmix(self.design.correlate(dual))

    def objective(self, values: Array, coef: Array, alpha: float) -> float:
        loss = self.loss.value(self.labels, self.cells(values)).sum()
        return float(loss / self.size + alpha * self.space.penalty(coef))

    def least_squares(self, rows: Indices, coef: Array) -> Iterate:
        """These coefficients with the intercept and dual point that the squared loss gives."""
        errors = self.values(rows, coef)
        np.subtract(self.y, errors, out=errors)
        if not self.complete:
            errors *= self.known
        intercept = np.zeros(self.outputs)
        for _ in range(2 * self.fit_intercept):  # the second pass takes off the first's rounding
            mean = errors.sum(axis=0) / self.counts
            errors -= mean if self.complete else self.known * mean
            intercept += mean
        errors *= 2 / self.size
        return Iterate(rows, coef, intercept, errors)

    def balanced(self, dual: Array) -> Array:
        """With an intercept, each column of a dual point must add up to 0.

        Shrinking the heavier sign keeps the point in the domain of the loss's conjugate.
        """
        if not self.fit_intercept:
            return dual
        up, down = np.maximum(dual, 0).sum(axis=0), np.maximum(-dual, 0).sum(axis=0)
        heavier = np.where(dual > 0, up, down)
        return np.asarray(dual * np.minimum(up, down) / np.where(heavier > 0, heavier, 1))

    def bound(self, dual: Array, highest: float, alpha: float) -> float:
        """A lower bound on the objective over all centres at which ‖g‖_q ≤ `highest`."""
        scale = self.size * (alpha / highest if highest > alpha else 1)
        if self.loss.is_squared:  # the conjugate written out saves four arrays of the labels' size
            along, square = np.einsum("ij,ij", dual, self.y), np.einsum("ij,ij", dual, dual)
            return max(float(scale * (along - scale * square / 4)) / self.size, 0.0)
        slopes = -scale * self.cells(dual)
        # Rounding can leave a slope just outside the conjugate's domain. Any smaller one is valid.
        for inward in (0, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7):
            total = self.loss.conjugate(self.labels, slopes - inward * slopes if inward else slopes)
            if np.isfinite(value := -float(total.sum()) / self.size):
                return max(value, self.loss.floor)
        return self.loss.floor

    def interpolation_bound(self, dual: Array, highest: float) -> float:
        """A lower bound on the norm of any interpolant with centres at which ‖g‖_q ≤ `highest`."""
        return max(float(np.vdot(dual, self.y) / highest), 0.0) if highest else 0.0

    def domain_gap(self, fit: Fit) -> tuple[float, bool]:
        """The gap when a centre may stand anywhere in the kernel's domain, and whether it is exact.

        An exact gap bounds what any function of B could gain. A sampled one bounds nothing.
        """
        space, design = self.space, self.design
        top = supremum(space.kernel, design.points, space.unmix(design.collect(fit.dual)), space.q)
        if fit.alpha:
            bound = self.bound(fit.dual, top.value, fit.alpha)
        else:
            bound = self.interpolation_bound(fit.dual, top.value)
        return fit.objective - min(bound, fit.lower_bound), top.exact


def relative_gap(objective: float, bound: float, penalty: float) -> float:
    """The gap over the objective, or over the penalty where a negative loss cancels that."""
    return max(objective - bound, 0) / max(abs(objective), penalty, 1e-300)
