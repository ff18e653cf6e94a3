"""Lower bounds that cost about one step of a solver, and the box that holds every minimiser."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Group
from lmv.hilbert.reduction import Objective, Points
from lmv.losses import is_proximal


@dataclass(frozen=True, eq=False)
class Bowl:
    """The objective with each loss replaced by a line: least + (z − centre)ᵀG⁻¹(z − centre).

    `least` allows for rounding.
    """

    least: float
    centre: Array

    @classmethod
    def below(cls, objective: Objective, point: Points) -> Self:
        """A bowl that is nowhere above the objective: convex losses' tangents, others' floors."""
        constant, slopes = _lines(objective, point, lambda group: group.loss.convex)
        beta = -slopes / (2 * objective.labels.count)
        centre = objective.reduction.apply(beta)
        blur = EPS * (16 * abs(constant) + 2 * float(objective.mass(beta)) ** 2)
        return cls(constant - float(beta @ centre) - blur, centre)

    def box(self, objective: Objective, attained: float) -> tuple[Array, Array]:
        """The ends of the box outside which the objective exceeds this value."""
        reach = (1 + 1e-9) * objective.roots * math.sqrt(max(attained - self.least, 0))
        return self.centre - reach, self.centre + reach


def cheap_bound(objective: Objective, point: Points) -> float:
    """A value that no β goes below: the dual value at this point if the objective is convex."""
    labels, ratio = objective.labels, objective.concavity_ratio
    if not np.isfinite(point.value[0]):
        return labels.floor
    if labels.convex or ratio >= 1:
        bound = Bowl.below(objective, point).least
    else:
        # Each loss lies above its tangent less κ/2 times the squared distance from this point.
        constant, slopes = _lines(objective, point, lambda group: True)
        beta, z = point.beta[0], point.z[0]
        mismatch = beta + slopes / (2 * labels.count)
        descent = abs(mismatch @ objective.reduction.apply(mismatch)) / (1 - ratio)
        bound = constant + slopes @ z / labels.count + beta @ z - descent - objective.blur(point)[0]
    return min(max(labels.floor, float(bound)), float(point.value[0]))


def _lines(
    objective: Objective, point: Points, touches: Callable[[Group], bool]
) -> tuple[float, Array]:
    """A line for each loss, as the mean of their constants and the slope of each component."""
    labels, constant, slopes = objective.labels, 0.0, []
    for group in labels.groups:
        if touches(group):
            dual = -2 * labels.count * group.take(point.beta[0])
            constants, slope = _tangents(group, group.take(point.z[0]), dual)
            constant += constants.sum()
        else:
            constant, slope = constant + group.loss.floor * len(group.y), 0 * group.y
        slopes.append(slope)
    return constant / labels.count, labels.gather(slopes)


def _tangents(group: Group, z: Array, dual: Array) -> tuple[Array, Array]:
    """Tangents near z. The conjugate gives the one with the dual's slope, at a kink too."""
    loss, y = group.loss, group.y
    if not is_proximal(loss):
        slope = loss.gradient(y, z)
        return loss.value(y, z) - np.vecdot(slope, z), slope
    touch, _ = loss.prox(y, z + dual, 1.0)
    conjugate, slope = loss.conjugate(y, dual), z + dual - touch
    inside = np.isfinite(conjugate)
    constants = np.where(inside, -conjugate, loss.value(y, touch) - np.vecdot(slope, touch))
    return constants, np.where(inside[:, None], dual, slope)
