"""The losses V(y, z), one small class each.

Every method takes labels `y` and values `z` that broadcast together, with one label's components
on the last axis.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeGuard

import numpy as np
from scipy.special import expit

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.rules import AUTO, POSITIVE, list_of, parsed, to_floats
from lmv.specs import Checked, Named, Registry, keyword

LOSSES: "Registry[Loss]" = Registry("loss")

_WIDTH = POSITIVE | AUTO | list_of(POSITIVE, "one for each output")
_WIDTHS = 3  # residuals of one size to a width, at which normal noise is fitted 95% efficiently
_SHARPEST = math.log(2 + math.sqrt(3))  # the margin at which a sigmoid bends most


class Loss(Named, Checked, ABC):
    """A loss. A subclass needs `value` and `gradient`; the rest buys speed and proofs.

    Give the class a `name` and study files can use it.
    """

    convex: ClassVar[bool] = False
    floor: ClassVar[float] = -math.inf
    """No value is lower than this."""
    margin: ClassVar[bool] = False
    """True where the labels are signs, which must not be centred or rescaled."""
    is_squared: ClassVar[bool] = False
    """True where V is ‖y − z‖², so that one linear solve minimises it and hides any fold."""
    hinge_tail: ClassVar[Literal["flat", "log"] | None] = None
    """Set where V is Σ (1 − y z) up to y z = 1, and beyond that 0 or −log y z."""
    robust: ClassVar[bool] = False
    """True where V ignores a far label. Such labels then set neither the scale nor "auto"."""
    separable: ClassVar[bool] = False
    """True where V is the sum of this same loss over a label's components."""
    radial: ClassVar[bool] = False
    """True where V depends on ‖z − y‖ alone."""
    smooth: ClassVar[bool] = True
    """False where the gradient jumps. Only a `proximal` loss can then be minimised exactly."""
    proximal: ClassVar[bool] = False
    """True where V is convex and separable, and has the two methods of `ConvexLoss`."""
    _family, _formula = LOSSES, ("value", "gradient")
    _claims = (
        *("is_squared", "hinge_tail", "proximal", "separable", "radial"),
        *("convex", "floor", "curvature", "concavity", "hessian"),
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
        """A bound above V'' for z from `low` to `high`. Each entry is a label of its own.

        The ends may be infinite, and the bound then holds along any direction of a vector label
        too. Branch and bound needs this of a loss that is not convex.
        """
        return math.inf

    def concavity(self, y: Array) -> float:
        """A bound above −V'' along any unit direction, at any z, for all these labels."""
        return 0.0 if self.convex else math.inf

    @property
    def is_open(self) -> bool:
        """Whether a `robust` loss leaves its width to `resolved`."""
        return False

    def resolved(self, scales: Array) -> "Loss":
        """With its width for inliers whose residuals have this size, or one for each output."""
        return self

    def with_units(self) -> tuple["Loss", Array | None]:
        """This loss, or the one that it is on outputs that are divided by these units."""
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


@dataclass(frozen=True)
class Squared(ConvexLoss):
    """‖y − z‖²."""

    name = "squared"
    floor = 0.0
    is_squared = True

    def value(self, y: Array, z: Array) -> Array:
        return _total((z - y) ** 2)

    def gradient(self, y: Array, z: Array) -> Array:
        return 2 * (z - y)

    def hessian(self, y: Array, z: Array) -> Array:
        return _diagonal(np.full_like(z - y, 2.0))

    def curvature(self, y: Array, low: Array, high: Array) -> float:
        return 2.0

    def conjugate(self, y: Array, u: Array) -> Array:
        return _total(u * y + u**2 / 4)

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        z = (v + 2 * step * y) / (1 + 2 * step)
        return z, np.ones_like(z) / (1 + 2 * step)


@dataclass(frozen=True)
class ExpSquared(Loss):
    """w² (1 − exp(−‖y − z‖² / w²)): `squared` for residuals well within the width w, then flat.

    Where no residuals set it, the width "auto" is the paper's 1.
    """

    width: Any = keyword(replace(_WIDTH, read=to_floats), "auto")
    name = "exp_squared"
    floor = 0.0
    radial = True
    robust = True

    @property
    def _w(self) -> float:
        if isinstance(self.width, tuple):
            raise InputError("width: only an estimator takes one for each output. Give one.")
        return 1.0 if self.is_open else float(self.width)

    @property
    def is_open(self) -> bool:
        return bool(self.width == "auto")

    def resolved(self, scales: Array) -> Loss:
        widths = [float(f"{_WIDTHS * scale:.4g}") for scale in scales]
        return replace(self, width=widths if len(widths) > 1 else widths[0])

    def with_units(self) -> tuple[Loss, Array | None]:
        if not isinstance(self.width, tuple):
            return self, None
        common = float(np.exp(np.log(self.width).mean()))
        return replace(self, width=common), np.array(self.width) / common

    def value(self, y: Array, z: Array) -> Array:
        return -(self._w**2) * np.expm1(-_total((z - y) ** 2) / self._w**2)

    def gradient(self, y: Array, z: Array) -> Array:
        r = z - y
        return np.asarray(r * (2 * np.exp(_total(r**2) / -(self._w**2)))[..., None])

    def hessian(self, y: Array, z: Array) -> Array:
        r = (z - y) / self._w
        shape = np.eye(r.shape[-1]) - 2 * r[..., :, None] * r[..., None, :]
        return np.asarray(shape * (2 * np.exp(-_total(r**2)))[..., None, None])

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        nearest = (np.clip(y, low, high) - y) / self._w
        return np.asarray(2 * np.maximum(0, 1 - 2 * nearest**2))

    def concavity(self, y: Array) -> float:
        return 4 * math.exp(-1.5)


@dataclass(frozen=True)
class Hinge(ConvexLoss):
    """Σ max(0, 1 − y z)."""

    name = "hinge"
    floor = 0.0
    margin = True
    smooth = False
    hinge_tail = "flat"

    def value(self, y: Array, z: Array) -> Array:
        return _total(np.maximum(0, 1 - y * z))

    def gradient(self, y: Array, z: Array) -> Array:
        return np.where(y * z < 1, -y, 0.0)

    def conjugate(self, y: Array, u: Array) -> Array:
        share = _share(y, u)
        return _total(np.where((share >= 0) & (share <= 1), -share, np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        short, reach = 1 - y * v, step * y**2
        moved = np.clip(short, 0, reach) / np.where(y == 0, 1, y)
        return v + moved, np.where((short > 0) & (short < reach), 0.0, 1.0)


@dataclass(frozen=True)
class LeakyHockeyStick(ConvexLoss):
    """Σ (1 − y z where y z ≤ 1, else −log y z). It has no floor."""

    name = "leaky_hockey_stick"
    margin = True
    hinge_tail = "log"

    def value(self, y: Array, z: Array) -> Array:
        return _total(np.maximum(0, 1 - y * z) - np.log(np.maximum(y * z, 1)))

    def gradient(self, y: Array, z: Array) -> Array:
        return -y / np.maximum(y * z, 1)

    def hessian(self, y: Array, z: Array) -> Array:
        return _diagonal(np.where(y * z > 1, self.gradient(y, z) ** 2, 0.0))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        return y**2

    def conjugate(self, y: Array, u: Array) -> Array:
        share = _share(y, u)
        inside = (share > 0) & (share <= 1)
        return _total(np.where(inside, -1 - np.log(np.where(inside, share, 1)), np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        start, reach = y * v, step * y**2
        linear = (start + reach <= 1) | (y == 0)
        root = np.where(linear, 1, np.sqrt(start**2 + 4 * reach))
        end = np.where(linear, 1, (start + root) / 2)
        return v + step * y / end, np.where(linear, 1.0, end / root)


class _Logistic(Loss):
    """Σ 1 / (1 + exp(m)), for a margin m = slope · z + offset."""

    floor = 0.0
    separable = True

    @abstractmethod
    def _line(self, y: Array) -> tuple[Array, Array | float]:
        """The slope and the offset."""

    def value(self, y: Array, z: Array) -> Array:
        slope, offset = self._line(y)
        return _total(expit(-slope * z - offset))

    def gradient(self, y: Array, z: Array) -> Array:
        slope, offset = self._line(y)
        return -slope * _bell(slope * z + offset)

    def hessian(self, y: Array, z: Array) -> Array:
        slope, offset = self._line(y)
        return _diagonal(slope**2 * _bend(slope * z + offset))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        slope, offset = self._line(y)
        sharpest = np.clip((_SHARPEST - offset) / np.where(slope == 0, 1, slope), low, high)
        return np.asarray(slope**2 * np.maximum(0, _bend(slope * sharpest + offset)))

    def concavity(self, y: Array) -> float:
        return float(np.max(self._line(y)[0] ** 2)) / (6 * math.sqrt(3))


@dataclass(frozen=True)
class Sigmoid(_Logistic):
    """Σ 1 / (1 + exp(y z))."""

    name = "sigmoid"
    margin = True

    def _line(self, y: Array) -> tuple[Array, float]:
        return y, 0.0


@dataclass(frozen=True)
class SigmoidDifference(_Logistic):
    """Σ 1 / (1 + exp(z − y)), as Example 2.6 prints it. It rewards a large z whatever the label."""

    name = "sigmoid_difference"

    def _line(self, y: Array) -> tuple[Array, Array]:
        return np.ones_like(y), -y


def as_loss(loss: object) -> Loss:
    """A loss from itself, its name, or a mapping such as `{type: exp_squared, width: 2}`."""
    return loss if isinstance(loss, Loss) else LOSSES.build(loss)


LOSS = parsed(as_loss)


def is_proximal(loss: Loss) -> TypeGuard[ConvexLoss]:
    """`loss.proximal`, in the form that tells a type checker of `conjugate` and `prox`."""
    return loss.proximal


def _total(terms: Array) -> Array:
    return terms[..., 0] if terms.shape[-1] == 1 else np.asarray(terms.sum(axis=-1))


def _diagonal(entries: Array) -> Array:
    return entries[..., None] * np.eye(entries.shape[-1])


def _bell(margin: Array) -> Array:
    """Minus the slope of 1 / (1 + exp(margin))."""
    tail = np.exp(-np.abs(margin))
    return np.asarray(tail / (1 + tail) ** 2)


def _bend(margin: Array) -> Array:
    """The second derivative of 1 / (1 + exp(margin))."""
    return np.asarray(_bell(margin) * np.tanh(margin / 2))


def _share(y: Array, u: Array) -> Array:
    """The s with u = −s y. A zero label makes the loss the constant 1, whose only slope is 0."""
    return np.where(y == 0, np.where(u == 0, 1.0, np.inf), -u / np.where(y == 0, 1, y))
