"""The losses as functions of one number each, bounded from below on intervals.

A site is one component of a separable loss, with t = z − y, or a whole label under a radial loss,
with t = ‖z − y‖. Branch and bound keeps an interval of t for each site.
"""

from dataclasses import dataclass

import numpy as np

from lmv.arrays import EPS, Array, Rows
from lmv.errors import InputError, LimitError
from lmv.hilbert.labels import Group, Labels
from lmv.hilbert.reduction import Objective

LARGEST = 1000
"""The most label components that a proof takes."""

_CELLS = 40


@dataclass(eq=False)
class ControlPoints(Rows):
    """Points (t, s, v), on the last axis, whose convex hull lies below the curve (t, t², V / l).

    So the least of v + d s − n t over them is a lower bound on V / l + d t² − n t on the whole
    interval, for any d and n. They are the interval's ends, and for each cell the middle Bézier
    control point of a quadratic minorant of V.
    """

    knots: Array
    """The cells' ends."""
    losses: Array
    """V / l at the knots."""
    t: Array
    s: Array
    v: Array


class Sites:
    """The sites of a problem's labels, group after group."""

    def __init__(self, objective: Objective) -> None:
        self.labels = labels = objective.labels
        ends = np.cumsum([len(group.y) for group in labels.groups])
        self._parts = [
            (group, slice(end - len(group.y), end))
            for group, end in zip(labels.groups, ends, strict=True)
        ]
        self.count = int(ends[-1])
        self.owner = np.empty(labels.size, dtype=np.intp)
        """The site of each component."""
        for group, part in self._parts:
            self.owner[group.index] = np.arange(self.count)[part, None]
        self.members = np.equal.outer(self.owner, np.arange(self.count)) * 1.0
        """Takes a number for each component to their sum at each site."""
        self.radial = self.members.sum(axis=0) > 1
        self._scale = _curvature_length(objective)

    def coordinates(self, r: Array) -> Array:
        """The t of each site, for r = z − y."""
        return np.where(self.radial, np.sqrt(r**2 @ self.members), r @ self.members)

    def intervals(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The range of each t over a box of z."""
        low = low - self.labels.values
        high = high - self.labels.values
        nearest = np.clip(0, low, high)
        farthest = np.maximum(-low, high)
        radial = self.radial[self.owner]
        low = np.where(radial, nearest, low)
        high = np.where(radial, farthest, high)
        return self.coordinates(low), self.coordinates(high)

    def losses(self, t: Array) -> Array:
        """V / l at values of t, which has the sites on its last axis but one."""
        parts = []
        for group, part in self._parts:
            y = _centres(group)
            parts.append(group.loss.value(y[..., None], (y + t[..., part, :])[..., None]))
        return np.concatenate(parts, axis=-2) / self.labels.count

    def control_points(self, low: Array, high: Array) -> ControlPoints:
        """The intervals' control points. Cells are finest near the label, where V curves."""
        first, last = (np.arcsinh(end / self._scale)[..., None] for end in (low, high))
        knots = self._scale * np.sinh(first + (last - first) * np.linspace(0, 1, _CELLS + 1))
        knots = np.clip(knots, low[..., None], high[..., None])
        knots[..., 0], knots[..., -1] = low, high
        losses = self.losses(knots)
        left = knots[..., :-1]
        right = knots[..., 1:]
        gaps = [_chord_gap(g, left[..., part, :], right[..., part, :]) for g, part in self._parts]
        middles = losses[..., :-1] + losses[..., 1:]
        middles -= np.concatenate(gaps, axis=-2) / self.labels.count
        v = _with_ends(middles / 2, losses)
        t = _with_ends((left + right) / 2, knots)
        s = _with_ends(left * right, knots**2)
        return ControlPoints(knots, losses, t, s, v - 16 * EPS * np.abs(v))


def require_provable(labels: Labels) -> None:
    """Refuse a proof that is too large, or about whose losses too little is known."""
    if labels.size > LARGEST:
        raise LimitError(
            f"certify: a proof takes up to {LARGEST:,} label components, and this problem has "
            f"{labels.size:,}. Solve without certify."
        )
    for group in labels.groups:
        loss = group.loss
        y = group.y
        if y.shape[1] > 1 and not loss.radial:
            need = (
                "`separable = True` or `radial = True` if either holds, as its labels are vectors"
            )
        elif not loss.convex and not np.isfinite(loss.floor):
            need = "a `floor`"
        elif not loss.convex and not np.isfinite(loss.curvature(y, y - 1, y + 1)).all():
            need = "a `curvature` method"
        else:
            continue
        raise InputError(
            f"certify: the loss {type(loss.unweighted).__name__} cannot be bounded from below. "
            f"Give its class {need}, or solve without certify."
        )


def _curvature_length(objective: Objective) -> float:
    """Roughly the distance from a label over which the losses curve, in the labels' units."""
    labels = objective.labels
    height = float(labels.mean(np.zeros(labels.size))) - labels.floor
    lengths = np.median(np.abs(labels.values)), np.sqrt(height * objective.shift / labels.count)
    return 0.4 * float(min((length for length in lengths if 0 < length < np.inf), default=1.0))


def _centres(group: Group) -> Array:
    """The label of each site. A radial loss is that of one component with a label of zero."""
    return group.y if group.y.shape[1] == 1 else np.zeros((len(group.y), 1))


def _chord_gap(group: Group, left: Array, right: Array) -> Array:
    """A b with V ≥ chord − b u (1 − u) on each cell, where u runs from 0 to 1 across it."""
    loss = group.loss
    y = _centres(group)
    width = right - left
    if not loss.convex:
        return np.maximum(loss.curvature(y, y + left, y + right), 0) * width**2 / 2
    start, end = (loss.gradient(y[..., None], (y + t)[..., None])[..., 0] for t in (left, right))
    return (end - start) * width


def _with_ends(middles: Array, at_knots: Array) -> Array:
    return np.concatenate([at_knots[..., :1], middles, at_knots[..., -1:]], axis=-1)
