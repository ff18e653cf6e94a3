"""A loss with a weight on each of its terms."""

from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.losses.base import Loss

_DECLARATIONS = (
    *("convex", "margin", "is_squared", "hinge_tail", "robust"),
    *("separable", "radial", "smooth", "proximal"),
)


class Weighted(Loss):
    """w V(y, z) for one table of labels, whose first axis runs along the `weights`' rows.

    The weights are positive. They have one column, or under a separable loss one for each of y's.
    """

    def __init__(self, loss: Any, weights: Array) -> None:
        self.loss = loss
        self.weights = weights
        vars(self).update({name: getattr(loss, name) for name in _DECLARATIONS})
        vars(self).update(floor=loss.floor * weights.mean())

    def __repr__(self) -> str:
        return repr(self.loss)

    def _for(self, y: Array) -> Array:
        return self.weights.reshape(len(y), *[1] * (y.ndim - 2), -1)

    def _summed(self, terms: Any, y: Array, z: Array) -> Array:
        weights = self._for(y)
        if weights.shape[-1] == 1:
            return np.asarray(weights[..., 0] * terms(y, z))
        return np.asarray(np.sum(weights * terms(y[..., None], z[..., None]), axis=-1))

    def value(self, y: Array, z: Array) -> Array:
        return self._summed(self.loss.value, y, z)

    def gradient(self, y: Array, z: Array) -> Array:
        return np.asarray(self._for(y) * self.loss.gradient(y, z))

    def hessian(self, y: Array, z: Array) -> Array:
        return np.asarray(self._for(y)[..., None] * self.loss.hessian(y, z))

    def curvature(self, y: Array, low: Array, high: Array) -> Array:
        return np.asarray(self._for(y) * self.loss.curvature(y, low, high))

    def concavity(self, y: Array) -> float:
        return float(self.weights.max() * self.loss.concavity(y))

    def conjugate(self, y: Array, u: Array) -> Array:
        return self._summed(self.loss.conjugate, y, u / self._for(y))

    def prox(self, y: Array, v: Array, step: Array | float) -> tuple[Array, Array]:
        z, derivative = self.loss.prox(y, v, step * self._for(y))
        return z, derivative

    def pieces(self, y: Array) -> tuple[Array, Array, Array]:
        kinks, low, high = self.loss.pieces(y)
        return kinks, self._for(y) * low, self._for(y) * high

    @property
    def of_difference(self) -> bool:
        return bool(self.loss.of_difference)

    @property
    def pinball(self) -> float | None:
        level: float | None = self.loss.pinball
        return level

    @property
    def relative_slope(self) -> float:
        return float(self.loss.relative_slope)

    @property
    def unweighted(self) -> Loss:
        loss: Loss = self.loss
        return loss
