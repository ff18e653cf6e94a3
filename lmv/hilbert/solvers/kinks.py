"""Local minimisation where a convex loss with kinks meets other losses: the method of multipliers.

Each round rounds the kinks off, descends, and moves the rounded part to where the slope found
there belongs. The limit solves the problem with its kinks, not a smoothed one.
"""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import TOLERANCE, Ends, Objective
from lmv.hilbert.solvers.descent import descend
from lmv.history import Trace
from lmv.losses import ConvexLoss, Loss

_ROUNDS = 60
_NARROWINGS = 8


@dataclass(frozen=True)
class _Envelope(Loss):
    """Moreau's envelope: the least V(p) + ‖z − p‖² / (2 width)."""

    loss: ConvexLoss
    width: float
    separable = True

    def value(self, y: Array, z: Array) -> Array:
        p, _ = self.loss.prox(y, z, self.width)
        return np.asarray(self.loss.value(y, p) + np.vecdot(z - p, z - p) / (2 * self.width))

    def gradient(self, y: Array, z: Array) -> Array:
        p, follows = self.loss.prox(y, z, self.width)
        # Away from a kink the loss's own slope is free of the cancellation in z − p.
        return np.where(follows > 0, self.loss.gradient(y, p), (z - p) / self.width)

    def hessian(self, y: Array, z: Array) -> Array:
        return ((1 - self.loss.prox(y, z, self.width)[1]) / self.width)[..., None]

    def curvature(self, y: Array, low: Array, high: Array) -> float:
        return 1 / self.width


def kinked(loss: Loss) -> TypeGuard[ConvexLoss]:
    return loss.proximal and not loss.smooth


def descend_with_kinks(objective: Objective, beta: Array, trace: Trace) -> Ends:
    """As `descend`. At a kink, the mismatch holds the slope that the multipliers settled on."""
    labels = objective.labels
    at_kinks = labels.each(lambda group: kinked(group.loss))
    ends = Ends.of(objective.at(beta.copy()))
    rows, slopes = np.arange(len(beta)), np.zeros_like(beta)
    widest = min(objective.shift, objective.trace / labels.size or 1.0) / (2 * labels.count)
    # Any narrower, and a singular G would drown the envelope's curvature in rounding.
    narrowest = max(widest / 4**_NARROWINGS, 1e3 * EPS * objective.trace / (2 * labels.count))
    for turn in range(_ROUNDS):
        width = max(widest / 4**turn, narrowest)
        rounded = Objective(objective.reduction, _rounded(labels, width))
        inner = descend(rounded, ends.points.beta[rows], trace[rows], width * slopes)
        points, before = inner.points, slopes
        slopes = 2 * labels.count * (points.mismatch - points.beta) * at_kinks
        points.value = objective.value(points.beta, points.z)
        ends.points[rows] = points
        ends.iterations[rows] += inner.iterations
        miss = width * np.linalg.norm(slopes - before, axis=-1)
        noise = 16 * EPS * objective.mass(points.beta) * np.sqrt(objective.trace)
        over = ~(miss > 0.01 * TOLERANCE * np.linalg.norm(points.z, axis=-1) + noise)
        ends.status[rows[over]] = inner.status[over]
        rows, slopes = rows[~over], slopes[~over]
        if not len(rows):
            break
    return ends


def _rounded(labels: Labels, width: float) -> Labels:
    def envelope(loss: Loss) -> Loss:
        return _Envelope(loss, width) if kinked(loss) else loss

    losses = labels.losses
    rounded = envelope(losses) if isinstance(losses, Loss) else [*map(envelope, losses)]
    return Labels(labels.values, labels.sizes, rounded, labels.count)
