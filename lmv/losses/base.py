"""What a loss V(y, z) must give, and what it can declare.

Every method takes labels `y` and values `z` that broadcast together, with one label's components
on the last axis.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, TypeGuard

import numpy as np

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.rules import parsed
from lmv.specs import Checked, Named, Registry

LOSSES: "Registry[Loss]" = Registry("loss")


class Loss(Named, Checked, ABC):
    """A loss. A subclass needs `value` and `gradient`; with a `name`, study files can use it.

    Its other declarations select solvers and bounds. `margin` and `robust` also change how the
    labels are scaled.
    """

    convex: ClassVar[bool] = False
    floor: ClassVar[float] = -math.inf
    """A lower bound on V."""
    margin: ClassVar[bool] = False
    """True where the labels are signs, which must not be centred or rescaled."""
    is_squared: ClassVar[bool] = False
    """True where V is ‖y − z‖², so that the fit and its cross-validation have closed forms."""
    hinge_tail: ClassVar[Literal["flat", "log"] | None] = None
    """Set where V is Σ (1 − y z) up to y z = 1, and beyond that 0 or −log y z."""
    robust: ClassVar[bool] = False
    """True where a far label has little influence. Then it sets neither the scale nor "auto"."""
    separable: ClassVar[bool] = False
    """True where V is the sum of this same loss over a label's components."""
    radial: ClassVar[bool] = False
    """True where V depends on ‖z − y‖ alone."""
    smooth: ClassVar[bool] = True
    """False where the gradient jumps. Only a `proximal` loss can then be minimised exactly."""
    proximal: ClassVar[bool] = False
    """True where V is convex and separable, and has the two methods of `ConvexLoss`."""
    _family = LOSSES
    _formula = ("value", "gradient")
    # A subclass that replaces the `_formula` does not inherit these declarations about it.
    _claims = (
        *("is_squared", "hinge_tail", "proximal", "separable", "radial", "pinball"),
        *("convex", "floor", "curvature", "concavity", "hessian", "on_pairs", "of_difference"),
    )

    @abstractmethod
    def value(self, y: Array, z: Array) -> Array:
        """V, with the last axis summed away."""

    @abstractmethod
    def gradient(self, y: Array, z: Array) -> Array:
        """The gradient in z, or a subgradient at a kink."""

    def hessian(self, y: Array, z: Array) -> Array:
        """The second derivatives in z, on two last axes. The default differences the gradient."""
        steps = 1e-6 * (np.abs(z) + np.abs(y) + 1e-3)
        rows = np.stack(
            [
                self.gradient(y, z + steps * unit) - self.gradient(y, z - steps * unit)
                for unit in np.eye(z.shape[-1])
            ],
            axis=-2,
        ) / (2 * steps[..., None])
        return np.asarray((rows + rows.swapaxes(-1, -2)) / 2)

    def curvature(self, y: Array, low: Array, high: Array) -> Array | float:
        """An upper bound on V'' for z from `low` to `high`. Each entry is a label of its own.

        The ends may be infinite, and the bound then holds along any direction of a vector label
        too. Branch and bound needs this of a loss that is not convex.
        """
        return math.inf

    def concavity(self, y: Array) -> float:
        """An upper bound on −V'' along any unit direction, at any z, for all these labels."""
        return 0.0 if self.convex else math.inf

    @property
    def of_difference(self) -> bool:
        """Whether V depends on z − y alone."""
        return self.is_squared or self.radial or bool(self.pinball)

    @property
    def pinball(self) -> float | None:
        """The level τ if V is the pinball loss of `quantile`, and else None."""
        return None

    @property
    def relative_slope(self) -> float:
        """A margin loss's slope at z = 0, as a share of the squared loss's. Any other has 1."""
        if not self.margin:
            return 1.0
        return abs(float(self.gradient(np.ones(1), np.zeros(1))[0])) / 2 or 1.0

    @property
    def is_straight(self) -> bool:
        """Whether V is linear on both sides of one kink, as `hinge` and `quantile` are."""
        return self.hinge_tail == "flat" or bool(self.pinball)

    def pieces(self, y: Array) -> tuple[Array, Array, Array]:
        """The kink t, and low ≤ high with V = max(low (t − z), high (t − z)) but for a constant."""
        if level := self.pinball:
            return y, np.full(y.shape, level - 1), np.full(y.shape, level)
        return 1 / np.where(y, y, np.inf), np.minimum(y, 0), np.maximum(y, 0)

    @property
    def unweighted(self) -> "Loss":
        """This loss without any weights of a fit's labels, so that it takes any others."""
        return self

    def on_pairs(self) -> "Loss":
        """This loss of complex labels, whose real and imaginary parts stand side by side."""
        if not (self.radial or self.is_squared):
            raise InputError(
                f"loss: {self!r} has no meaning for complex numbers, which have no sign or order. "
                "Use 'squared', 'huber', 'exp_squared', or a loss of your own that is `radial`."
            )
        return self

    @property
    def is_open(self) -> bool:
        """Whether a `robust` loss has a trainable width, which `resolved` then sets."""
        return False

    def resolved(self, scales: Array) -> "Loss":
        """This loss with its width set from the inliers' residual scale, or each output's."""
        return self

    def with_units(self) -> tuple["Loss", Array | None]:
        """A loss with one width, and the units by which to divide the outputs for it, if any."""
        return self, None

    def spec(self) -> Any:
        """The plain data from which `as_loss` makes this loss again."""
        return LOSSES.describe(self)


class ConvexLoss(Loss):
    """A convex loss that is a sum over components, with what a duality gap needs."""

    convex = True
    separable = True
    proximal = True

    @abstractmethod
    def conjugate(self, y: Array, u: Array) -> Array:
        """V*(u) = sup over z of uᵀz − V(y, z), summed as `value` is; inf outside its domain."""

    @abstractmethod
    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        """The z that minimises step · V(y, z) + ½‖z − v‖², and dz/dv for each component."""


def as_loss(loss: object) -> Loss:
    """A loss from itself, its name, or a mapping such as `{type: exp_squared, width: 2}`."""
    return loss if isinstance(loss, Loss) else LOSSES.build(loss)


LOSS = parsed(as_loss)


def is_proximal(loss: Loss) -> TypeGuard[ConvexLoss]:
    """`loss.proximal`, in the form that tells a type checker of `conjugate` and `prox`."""
    return loss.proximal


def summed(terms: Array) -> Array:
    """The sum over the last axis, with no reduction where that has one entry."""
    return terms[..., 0] if terms.shape[-1] == 1 else np.asarray(terms.sum(axis=-1))


def diagonal(entries: Array) -> Array:
    """Diagonal matrices with these entries, on two last axes."""
    return entries[..., None] * np.eye(entries.shape[-1])
