"""Imputing empty input cells and absent views from the rest of their row, with no label.

The imputers are values of plain arrays. A store keeps their fields, so no constant here bears on a
stored model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.impute import KNNImputer

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.inputs.encoding import fillable
from lmv.inputs.frames import StandardFrame
from lmv.inputs.ordering import hash_order
from lmv.inputs.transform import kept_rows
from lmv.scaling import Scaling, column_moments

_RIDGE_ROWS = 2000  # the regressions are fitted to no more rows than this
_RIDGE_COLUMNS = 128  # with more columns, a regression for each would cost more than the model
_ROUNDS = 5  # passes over the columns
_RIDGE = 3.0  # the penalty of each regression, on standard scores
_DONORS = 500  # in a wider table, the neighbours are sought among this many rows
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class ChainedRidge:
    """Imputation by chained equations: each column in turn is a ridge regression on the others."""

    means: Array
    """The value that a gap starts from."""
    low: Array
    high: Array
    columns: Indices
    """The column that each step fills."""
    weights: Array
    """A row for each step, with 0 for the column that it fills."""
    intercepts: Array

    @classmethod
    def fit(cls, scores: Array) -> Self:
        gaps = np.isnan(scores)
        width = scores.shape[1]
        fullest_first = np.argsort(gaps.sum(axis=0), kind="stable")
        columns = np.tile(fullest_first, _ROUNDS if width > 1 else 0)
        chain = cls(
            column_moments(scores)[0],
            np.fmin.reduce(scores),
            np.fmax.reduce(scores),
            columns,
            np.zeros((len(columns), width)),
            np.zeros(len(columns)),
        )
        filled = np.where(gaps, chain.means, scores)
        gram = filled.T @ filled
        for step, column in enumerate(columns.tolist()):
            # The rows that have this column are all rows less those that lack it, which are few.
            lacking = filled[gaps[:, column]]
            count = len(filled) - len(lacking)
            means = (filled.sum(axis=0) - lacking.sum(axis=0)) / count
            covariance = gram - lacking.T @ lacking - count * np.outer(means, means)
            others = np.arange(width) != column
            normal = covariance[others][:, others] + _RIDGE * np.eye(width - 1)
            chain.weights[step, others] = np.linalg.solve(normal, covariance[others, column])
            chain.intercepts[step] = means[column] - chain.weights[step] @ means
            chain._fill(filled, gaps[:, column], step)
            gram[column] = gram[:, column] = filled[:, column] @ filled
        return chain

    def __call__(self, scores: Array) -> Array:
        gaps = np.isnan(scores)
        filled = np.where(gaps, self.means, scores)
        if gaps.all():  # with nothing to regress on, the means stand
            return filled
        for step in np.flatnonzero(np.take(gaps.any(axis=0), self.columns)).tolist():
            self._fill(filled, gaps[:, self.columns[step]], step)
        return filled

    def _fill(self, filled: Array, rows: Mask, step: int) -> None:
        column = self.columns[step]
        predicted = filled[rows] @ self.weights[step] + self.intercepts[step]
        filled[rows, column] = predicted.clip(self.low[column], self.high[column])


@dataclass(frozen=True, eq=False)
class Imputer:
    """Fills empty cells by chained ridge regressions, or in a wide table from the nearest rows."""

    centre: Array
    spread: Array
    low: Array
    high: Array
    varies: Mask
    """The columns that take part. A gap in any other gets that column's mean."""
    ridge: ChainedRidge | None
    donors: Indices
    """Without regressions, the training rows among which the nearest are sought."""
    neighbours: int

    @classmethod
    def fit(cls, training: Sequence[Array]) -> Self:
        """`training` has the columns of each view."""
        points = np.hstack(training)
        scaling = Scaling.of(points)
        rows = hash_order(np.nan_to_num(points))[:_RIDGE_ROWS]
        scores = scaling.apply(points[rows])
        varies = np.fmin.reduce(scores) < np.fmax.reduce(scores)
        is_wide = varies.sum() > _RIDGE_COLUMNS
        return cls(
            scaling.centre,
            scaling.spread,
            low=np.nan_to_num(np.fmin.reduce(points)),
            high=np.nan_to_num(np.fmax.reduce(points)),
            varies=varies,
            ridge=None if is_wide else ChainedRidge.fit(scores[:, varies]),
            donors=rows[: _DONORS if is_wide else 0],
            neighbours=_NEIGHBOURS,
        )

    @classmethod
    def loaded(cls, fields: Mapping[str, Any]) -> Self:
        """From what `dataclasses.asdict` made of one."""
        return cls(**{**fields, "ridge": fields["ridge"] and ChainedRidge(**fields["ridge"])})

    def __call__(self, points: Array, training: Sequence[Array]) -> Array:
        """A guess at every cell of these rows, which have all views side by side."""
        scaling = Scaling(self.centre, self.spread)
        given = scaling.apply(points)[:, self.varies]
        scores = np.zeros(points.shape)
        if self.ridge:
            scores[:, self.varies] = self.ridge(given)
        else:
            donors = scaling.apply(np.hstack([view[self.donors] for view in training]))
            scores[:, self.varies] = _from_nearest(given, donors[:, self.varies], self.neighbours)
        # Single precision, so that a row is filled alike whichever rows come with it.
        rounded = scores.astype(np.float32).astype(np.float64)
        return np.clip(scaling.undo(rounded), self.low, self.high)


@dataclass(frozen=True, eq=False)
class ViewImputer:
    """Fills an absent view with the mean of the training rows that are nearest in the others."""

    centre: Array
    spread: Array
    donors: Indices
    neighbours: int

    @classmethod
    def fit(cls, training: Array) -> Self:
        """`training` has all views side by side, and no gap."""
        donors = kept_rows(training)
        frame = StandardFrame.fit(training[donors])
        spread = np.where(np.isfinite(frame.spread), frame.spread, 1)
        return cls(frame.centre, spread, donors, _NEIGHBOURS)

    def __call__(self, points: Array, training: Array) -> Array:
        scaling = Scaling(self.centre, self.spread)
        donors = scaling.apply(training[self.donors])
        guesses = scaling.undo(_from_nearest(scaling.apply(points), donors, self.neighbours))
        return np.where(np.isnan(points), guesses, points)


def _from_nearest(scores: Array, donors: Array, count: int) -> Array:
    with config_context(skip_parameter_validation=True):
        imputer = KNNImputer(n_neighbors=count, keep_empty_features=True).fit(donors)
        return np.asarray(imputer.transform(scores))


def empty_columns(training: Sequence[Array]) -> list[Mask]:
    """Each view's columns that have no value in any training row. A view must have some other."""
    empty = [np.asarray(np.isnan(points).all(axis=0)) for points in training]
    for view, flags in enumerate(empty):
        if flags.all():
            what = f"views: view {view}" if len(training) > 1 else "Each input"
            raise InputError(f"{what} is empty or NaN in every row. Give other columns.")
    return empty


def fill_cells(
    views: Sequence[Array], ignored: Sequence[Mask], guess: Callable[[Array], Array]
) -> list[Array]:
    """These rows with a guess in each empty cell and each `ignored` column.

    A view that a row lacks as a whole stays absent, unless the row lacks every view.
    """
    empty = [np.isnan(points) | flags for points, flags in zip(views, ignored, strict=True)]
    if not any(cells.any() for cells in empty):
        return list(views)
    points = np.hstack(views)
    points[np.hstack(empty)] = np.nan
    gaps = np.hstack(fillable(empty))
    rows = gaps.any(axis=1)
    if rows.any():
        points[gaps] = guess(points[rows])[gaps[rows]]
    return like_views(points, views)


def imputed(table: Array) -> Array:
    """One table with its empty cells filled from its other cells."""
    views = [table]
    return fill_cells(views, empty_columns(views), lambda rows: Imputer.fit(views)(rows, views))[0]


def like_views(points: Array, views: Sequence[Array]) -> list[Array]:
    """Columns that stand side by side, split as those of these views are."""
    ends = np.cumsum([view.shape[1] for view in views[:-1]], dtype=int)
    return list(map(np.ascontiguousarray, np.split(points, ends, axis=1)))
