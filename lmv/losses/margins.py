"""The losses of a margin y z, for labels that are signs, and the paper's sigmoid."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from lmv.arrays import EPS, Array
from lmv.losses.base import ConvexLoss, Loss, diagonal, summed

_SHARPEST = math.log(2 + math.sqrt(3))  # the margin at which a sigmoid's curvature is largest
_STEPS = 100  # far from the root, Newton's method gains about one unit of margin a step


@dataclass(frozen=True)
class Hinge(ConvexLoss):
    """Σ max(0, 1 − y z)."""

    name = "hinge"
    floor = 0.0
    margin = True
    smooth = False
    hinge_tail = "flat"

    def value(self, y: Array, z: Array) -> Array:
        return summed(np.maximum(0, 1 - y * z))

    def gradient(self, y: Array, z: Array) -> Array:
        return np.where(y * z < 1, -y, 0.0)

    def conjugate(self, y: Array, u: Array) -> Array:
        weight = _dual_weight(y, u)
        return summed(np.where((weight >= 0) & (weight <= 1), -weight, np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        shortfall = 1 - y * v
        margin_step = step * y**2
        moved = np.clip(shortfall, 0, margin_step) / np.where(y == 0, 1, y)
        return v + moved, np.where((shortfall > 0) & (shortfall < margin_step), 0.0, 1.0)


@dataclass(frozen=True)
class LeakyHockeyStick(ConvexLoss):
    """Σ (1 − y z where y z ≤ 1, else −log y z). It has no floor."""

    name = "leaky_hockey_stick"
    margin = True
    hinge_tail = "log"

    def value(self, y: Array, z: Array) -> Array:
        return summed(np.maximum(0, 1 - y * z) - np.log(np.maximum(y * z, 1)))

    def gradient(self, y: Array, z: Array) -> Array:
        return -y / np.maximum(y * z, 1)

    def hessian(self, y: Array, z: Array) -> Array:
        return diagonal(np.where(y * z > 1, self.gradient(y, z) ** 2, 0.0))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        return y**2

    def conjugate(self, y: Array, u: Array) -> Array:
        weight = _dual_weight(y, u)
        inside = (weight > 0) & (weight <= 1)
        return summed(np.where(inside, -1 - np.log(np.where(inside, weight, 1)), np.inf))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        start = y * v
        margin_step = step * y**2
        linear = (start + margin_step <= 1) | (y == 0)
        root = np.where(linear, 1, np.sqrt(start**2 + 4 * margin_step))
        end = np.where(linear, 1, (start + root) / 2)
        return v + step * y / end, np.where(linear, 1.0, end / root)


@dataclass(frozen=True)
class Logistic(ConvexLoss):
    """Σ log(1 + exp(−y z))."""

    name = "logistic"
    floor = 0.0
    margin = True

    def value(self, y: Array, z: Array) -> Array:
        return summed(np.logaddexp(0, -y * z))

    def gradient(self, y: Array, z: Array) -> Array:
        return np.asarray(-y * expit(-y * z))

    def hessian(self, y: Array, z: Array) -> Array:
        return diagonal(y**2 * _logistic_density(y * z))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        return y**2 / 4

    def conjugate(self, y: Array, u: Array) -> Array:
        weight = np.where((y == 0) & (u == 0), 0.5, _dual_weight(y, u))
        return summed(-entr(weight) - entr(1 - weight))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        start = y * v
        margin_step = step * y**2
        # The equation has its inflection at 0, so Newton's method never overshoots from there.
        margin = np.zeros_like(start * margin_step)
        for _ in range(_STEPS):
            rate = 1 / (1 + margin_step * _logistic_density(margin))
            move = rate * (start + margin_step * expit(-margin) - margin)
            margin += move
            # Convergence is quadratic, so the error after so small a move is rounding.
            if (np.abs(move) <= EPS**0.5 * (1 + np.abs(margin))).all():
                break
        return np.where(y == 0, v, margin / np.where(y == 0, 1, y)), rate


class _SigmoidLoss(Loss):
    """Σ 1 / (1 + exp(m)), for a margin m = slope · z + offset."""

    floor = 0.0
    separable = True

    @abstractmethod
    def _affine_margin(self, y: Array) -> tuple[Array, Array | float]:
        """The slope and the offset of the margin as a function of z."""

    def value(self, y: Array, z: Array) -> Array:
        slope, offset = self._affine_margin(y)
        return summed(expit(-slope * z - offset))

    def gradient(self, y: Array, z: Array) -> Array:
        slope, offset = self._affine_margin(y)
        return -slope * _logistic_density(slope * z + offset)

    def hessian(self, y: Array, z: Array) -> Array:
        slope, offset = self._affine_margin(y)
        return diagonal(slope**2 * _sigmoid_curvature(slope * z + offset))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        slope, offset = self._affine_margin(y)
        sharpest = np.clip((_SHARPEST - offset) / np.where(slope == 0, 1, slope), low, high)
        return np.asarray(slope**2 * np.maximum(0, _sigmoid_curvature(slope * sharpest + offset)))

    def concavity(self, y: Array) -> float:
        return float(np.max(self._affine_margin(y)[0] ** 2)) / (6 * math.sqrt(3))


@dataclass(frozen=True)
class Sigmoid(_SigmoidLoss):
    """Σ 1 / (1 + exp(y z))."""

    name = "sigmoid"
    margin = True

    def _affine_margin(self, y: Array) -> tuple[Array, float]:
        return y, 0.0


@dataclass(frozen=True)
class SigmoidDifference(_SigmoidLoss):
    """Σ 1 / (1 + exp(z − y)), as Example 2.6 prints it. It rewards a large z whatever the label."""

    name = "sigmoid_difference"

    def _affine_margin(self, y: Array) -> tuple[Array, Array]:
        return np.ones_like(y), -y


def _logistic_density(margin: Array) -> Array:
    """Minus the slope of 1 / (1 + exp(margin))."""
    tail = np.exp(-np.abs(margin))
    return np.asarray(tail / (1 + tail) ** 2)


def _sigmoid_curvature(margin: Array) -> Array:
    """The second derivative of 1 / (1 + exp(margin))."""
    return np.asarray(_logistic_density(margin) * np.tanh(margin / 2))


def _dual_weight(y: Array, u: Array) -> Array:
    """The s with u = −s y. A zero label makes the loss the constant 1, whose only slope is 0."""
    return np.where(y == 0, np.where(u == 0, 1.0, np.inf), -u / np.where(y == 0, 1, y))
