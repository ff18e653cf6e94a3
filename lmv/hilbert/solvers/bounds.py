"""Lower bounds that cost about one step of a solver, and the box that holds every minimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Group
from lmv.hilbert.reduction import Iterates, Objective
from lmv.losses import is_proximal


@dataclass(frozen=True, eq=False)
class QuadraticMinorant:
    """minimum + (z − centre)ᵀG⁻¹(z − centre): the objective with affine minorants as its losses.

    `minimum` allows for rounding.
    """

    minimum: float
    centre: Array

    @classmethod
    def below(cls, objective: Objective, point: Iterates) -> Self:
        """A minorant from the tangents of the convex losses and the lower bounds of the others."""
        constant, slopes = _affine_minorants(objective, point, lambda group: group.loss.convex)
        beta = -slopes / (2 * objective.labels.count)
        centre = objective.reduction.apply(beta)
        rounding = EPS * (16 * abs(constant) + 2 * float(objective.weighted_norm(beta)) ** 2)
        return cls(constant - float(beta @ centre) - rounding, centre)

    def box(self, objective: Objective, attained: float) -> tuple[Array, Array]:
        """The lower and upper corner of the box outside which the objective exceeds `attained`."""
        height = max(attained - self.minimum, 0)
        half_width = (1 + 1e-9) * objective.root_diagonal * math.sqrt(height)
        return self.centre - half_width, self.centre + half_width


def cheap_bound(objective: Objective, point: Iterates) -> float:
    """A lower bound on the objective. If that is convex, it is the dual value at this point."""
    labels = objective.labels
    ratio = objective.concavity_ratio
    if not np.isfinite(point.value[0]):
        return labels.floor
    if labels.convex or ratio >= 1:
        bound = QuadraticMinorant.below(objective, point).minimum
    else:
        # Each loss lies above its tangent less κ/2 times the squared distance from this point.
        constant, slopes = _affine_minorants(objective, point, lambda group: True)
        beta = point.beta[0]
        z = point.z[0]
        half_gradient = beta + slopes / (2 * labels.count)
        descent = abs(half_gradient @ objective.reduction.apply(half_gradient)) / (1 - ratio)
        value = constant + slopes @ z / labels.count + beta @ z
        bound = value - descent - objective.rounding_error(point)[0]
    return min(max(labels.floor, float(bound)), float(point.value[0]))


def _affine_minorants(
    objective: Objective, point: Iterates, takes_tangent: Callable[[Group], bool]
) -> tuple[float, Array]:
    """An affine minorant of each loss: the mean of the constants, and each component's slope."""
    labels = objective.labels
    constant = 0.0
    slopes = []
    for group in labels.groups:
        if takes_tangent(group):
            dual = -2 * labels.count * group.take(point.beta[0])
            constants, slope = _tangents(group, group.take(point.z[0]), dual)
            constant += constants.sum()
        else:
            constant = constant + group.loss.floor * len(group.y)
            slope = 0 * group.y
        slopes.append(slope)
    return constant / labels.count, labels.gather(slopes)


def _tangents(group: Group, z: Array, dual: Array) -> tuple[Array, Array]:
    """The constants and slopes of tangents near z.

    Where the conjugate is finite, it gives the tangent whose slope is `dual`, at a kink too.
    """
    loss = group.loss
    y = group.y
    if not is_proximal(loss):
        slope = loss.gradient(y, z)
        return loss.value(y, z) - np.vecdot(slope, z), slope
    contact, _ = loss.prox(y, z + dual, 1.0)
    conjugate = loss.conjugate(y, dual)
    slope = z + dual - contact
    inside = np.isfinite(conjugate)
    constants = np.where(inside, -conjugate, loss.value(y, contact) - np.vecdot(slope, contact))
    return constants, np.where(inside[:, None], dual, slope)
