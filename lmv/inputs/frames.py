"""Frames: coordinates without a unit, which are fitted to the training rows and use no label.

A frame is a value of plain arrays. A store keeps its fields under its `name`, so no constant here
bears on a stored model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.stats import rankdata

from lmv.arrays import Array, Indices
from lmv.inputs.ordering import bounding_box
from lmv.scaling import column_moments

COMPONENTS = 128
"""The most principal components that are kept."""

_LINEAR_UP_TO = 2.5  # standard deviations, beyond which a score grows only as its logarithm
_KNOTS = 257  # points at which each column's distribution function is kept
_LARGEST_SIDE = 2000  # the largest matrix that is decomposed for principal components
_BENDS = 4.0 ** np.arange(-2, 4)  # from nearly no logarithm to a strong one
_SKEW_ROWS = 500  # rows on which the skew is measured
_FLAT = 1e-10  # a component with less than this share of the first one's variance is rounding


@dataclass(frozen=True, eq=False)
class StandardFrame:
    """Standard scores, with the far ones drawn in so that no single row can set a trend."""

    name: ClassVar[str] = "standard"
    centre: Array
    spread: Array
    """It is infinite for a constant column, whose scores are then 0."""
    linear_up_to: float

    @classmethod
    def fit(cls, points: Array) -> Self:
        centre, spread = column_moments(points)
        varies = np.isfinite(bounding_box(points)[1])
        return cls(centre, np.where(varies, spread, np.inf), _LINEAR_UP_TO)

    def __call__(self, x: Array) -> Array:
        return drawn_in((x - self.centre) / self.spread, self.linear_up_to)


@dataclass(frozen=True, eq=False)
class RankFrame:
    """Each value as the share of the training rows below it, interpolated between knots."""

    name: ClassVar[str] = "ranks"
    values: Array
    """The knots of all columns, one column after another."""
    shares: Array
    bounds: Indices
    """Column j has the knots from `bounds[j]` up to `bounds[j + 1]`."""

    @classmethod
    def fit(cls, points: Array) -> Self:
        low, span = bounding_box(points)
        ordered = np.sort(points.T)
        # Values that differ by rounding alone are tied, or their ranks would be chance.
        ranks = rankdata(np.round((ordered.T - low) / span, 9), axis=0).T
        shares = (ranks - 0.5) / len(points)
        spaced = np.linspace(0, len(points) - 1, _KNOTS).round().astype(int)
        knots = [spaced[np.unique(column[spaced], return_index=True)[1]] for column in shares]
        counts = list(map(len, knots))
        cells = np.repeat(np.arange(len(knots)), counts), np.concatenate(knots)
        return cls(ordered[cells], shares[cells], np.cumsum([0, *counts]))

    def __call__(self, x: Array) -> Array:
        return self.of_columns(x, range(len(self.bounds) - 1))

    def of_columns(self, x: Array, columns: Sequence[int]) -> Array:
        """The ranks in some of the columns of x."""
        ranks = np.empty((len(x), len(columns)))
        for place, column in enumerate(columns):
            knots = slice(self.bounds[column], self.bounds[column + 1])
            ranks[:, place] = np.interp(x[:, column], self.values[knots], self.shares[knots])
        return ranks


@dataclass(frozen=True, eq=False)
class ScoreFrame:
    """Standard scores, and their logarithms with the shift that leaves the least skew.

    A column of two values is scaled by its range, so a rare category is no farther off than others.
    """

    name: ClassVar[str] = "scores"
    centre: Array
    spread: Array
    """It is infinite for a constant column, whose scores are then 0."""
    variance: Array
    """That of the scores, which is below 1 only in a column of one or two values."""
    edge: Array
    """The least score, or the largest where the tail is on the left."""
    bend: Array
    """The b in log(1 + b (score − edge))."""
    log_centre: Array
    log_spread: Array

    @classmethod
    def fit(cls, points: Array) -> Self:
        centre, deviation = column_moments(points)
        low, span = bounding_box(points)
        is_flag = ((points == low) | (points == points.max(axis=0))).all(axis=0)
        spread = np.where(is_flag | np.isinf(span), span / 2, deviation)
        scores = (points - centre) / spread
        some = scores[:_SKEW_ROWS]
        side = np.where(_skew(some) < 0, -1.0, 1.0)
        edge = side * (side * scores).min(axis=0)
        skews = [np.abs(_skew(np.log1p(bend * side * (some - edge)))) for bend in _BENDS]
        bend = side * np.where(is_flag, _BENDS[0], _BENDS[np.argmin(skews, axis=0)])
        log_centre, log_deviation = column_moments(np.log1p(bend * (scores - edge)))
        variance = (deviation / spread) ** 2
        log_spread = side * np.where(variance > 0, log_deviation / np.sqrt(variance + 1e-300), 1)
        return cls(centre, spread, variance, edge, bend, log_centre, log_spread)

    def __call__(self, x: Array) -> Array:
        return np.asarray((x - self.centre) / self.spread)

    def logs(self, scores: Array, columns: Indices) -> Array:
        """The logarithms of the scores of these columns. Beyond the edge they are mirrored."""
        beyond = self.bend[columns] * (scores - self.edge[columns])
        logs = np.copysign(np.log1p(np.abs(beyond)), beyond)
        return np.asarray((logs - self.log_centre[columns]) / self.log_spread[columns])


def _skew(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    squares = centred * centred
    return np.asarray(np.mean(squares * centred, axis=0) / (squares.mean(axis=0) ** 1.5 + 1e-300))


def drawn_in(scores: Array, limit: Array | float) -> Array:
    """These scores, overwritten so that beyond ± `limit` they grow only as a logarithm."""
    far = np.abs(scores) > limit
    limits = np.broadcast_to(limit, scores.shape)[far]
    scores[far] = np.copysign(limits + np.log1p(np.abs(scores[far]) - limits), scores[far])
    return scores


@dataclass(frozen=True, eq=False)
class _OfScores:
    """A frame that starts from the coordinates of a `StandardFrame`, and holds its fields."""

    centre: Array
    spread: Array
    linear_up_to: float

    def scores(self, x: Array) -> Array:
        return StandardFrame(self.centre, self.spread, self.linear_up_to)(x)


@dataclass(frozen=True, eq=False)
class PrincipalFrame(_OfScores):
    """The principal components of the weighted standard scores, each of unit variance."""

    name: ClassVar[str] = "principal"
    axes: Array
    offset: Array
    component_spreads: Array
    """Each component's standard deviation before whitening, as a share of the first one's."""

    @classmethod
    def fit(cls, points: Array, weights: Array) -> Self:
        standard = StandardFrame.fit(points)
        # A designed experiment has equal variances, among which rounding would pick the axes.
        weights = weights * np.linspace(1, 1.001, len(weights))
        rows = _LARGEST_SIDE if len(weights) > _LARGEST_SIDE else len(points)
        scores = standard(points[:rows]) * weights
        mean = scores.mean(axis=0)
        scores -= mean
        is_wide = scores.shape[1] > len(scores)
        values, vectors = np.linalg.eigh(scores @ scores.T if is_wide else scores.T @ scores)
        fields = standard.centre, standard.spread, standard.linear_up_to
        if values[-1] <= 0:
            return cls(*fields, np.zeros((len(weights), 1)), np.zeros(1), np.ones(1))
        kept = np.flatnonzero(values > _FLAT * values[-1])[::-1][:COMPONENTS]
        singular_values = np.sqrt(values[kept])
        vectors = vectors[:, kept]
        if is_wide:
            vectors = scores.T @ vectors / singular_values
        axes = vectors * np.sqrt(len(scores)) / singular_values
        spreads = singular_values / singular_values[0]
        return cls(*fields, weights[:, None] * axes, mean @ axes, spreads)

    def __call__(self, x: Array) -> Array:
        return np.asarray(self.scores(x) @ self.axes - self.offset)


@dataclass(frozen=True, eq=False)
class RadiusFrame(_OfScores):
    """One coordinate: the length of the weighted standard scores."""

    name: ClassVar[str] = "radius"
    weights: Array

    @classmethod
    def fit(cls, points: Array, weights: Array) -> Self:
        standard = StandardFrame.fit(points)
        return cls(standard.centre, standard.spread, standard.linear_up_to, weights)

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.linalg.norm(self.scores(x) * self.weights, axis=1, keepdims=True))
