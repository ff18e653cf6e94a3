"""Local minimisation where a convex loss with kinks meets other losses: the method of multipliers.

Each round replaces the kinked losses by their Moreau envelopes, descends, and shifts the envelopes
by the slopes that it reached. The limit solves the problem with its kinks, not a smoothed one.
"""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from lmv.arrays import EPS, Array
from lmv.hilbert.labels import Labels
from lmv.hilbert.reduction import TOLERANCE, Endpoints, Objective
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
        p, derivative = self.loss.prox(y, z, self.width)
        # Away from a kink the loss's own slope is free of the cancellation in z − p.
        return np.where(derivative > 0, self.loss.gradient(y, p), (z - p) / self.width)

    def hessian(self, y: Array, z: Array) -> Array:
        return ((1 - self.loss.prox(y, z, self.width)[1]) / self.width)[..., None]

    def curvature(self, y: Array, low: Array, high: Array) -> float:
        return 1 / self.width


def kinked(loss: Loss) -> TypeGuard[ConvexLoss]:
    return loss.proximal and not loss.smooth


def descend_with_kinks(objective: Objective, beta: Array, trace: Trace) -> Endpoints:
    """A local minimum from each β, as in `descend`.

    At a kink, the gradient holds the subgradient to which the multipliers converged.
    """
    labels = objective.labels
    at_kinks = labels.each(lambda group: kinked(group.loss))
    ends = Endpoints.of(objective.at(beta.copy()))
    rows = np.arange(len(beta))
    slopes = np.zeros_like(beta)
    weights = labels.count / labels.divisors
    widest = min(objective.shift, objective.trace / labels.size or 1.0) / (2 * labels.count)
    # Any narrower, and a singular G would drown the envelope's curvature in rounding.
    narrowest = max(widest / 4**_NARROWINGS, 1e3 * EPS * objective.trace / (2 * labels.count))
    for round_number in range(_ROUNDS):
        width = max(widest / 4**round_number, narrowest)
        smoothed = Objective(objective.reduction, _smoothed(labels, width))
        inner = descend(smoothed, ends.points.beta[rows], trace[rows], width * slopes / weights)
        points = inner.points
        previous_slopes = slopes
        slopes = 2 * labels.count * (points.half_gradient - points.beta) * at_kinks
        points.value = objective.value(points.beta, points.z)
        ends.points[rows] = points
        ends.iterations[rows] += inner.iterations
        change = width * np.linalg.norm((slopes - previous_slopes) / weights, axis=-1)
        noise = 16 * EPS * objective.weighted_norm(points.beta) * np.sqrt(objective.trace)
        finished = ~(change > 0.01 * TOLERANCE * np.linalg.norm(points.z, axis=-1) + noise)
        ends.status[rows[finished]] = inner.status[finished]
        rows = rows[~finished]
        slopes = slopes[~finished]
        if not len(rows):
            break
    return ends


def _smoothed(labels: Labels, width: float) -> Labels:
    """The labels with each kinked loss replaced by its envelope."""

    def envelope(loss: Loss) -> Loss:
        return _Envelope(loss, width) if kinked(loss) else loss

    losses = labels.losses
    smoothed = envelope(losses) if isinstance(losses, Loss) else [*map(envelope, losses)]
    return Labels(labels.values, labels.sizes, smoothed, labels.count, weights=labels.weights)
