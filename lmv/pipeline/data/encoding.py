"""Input columns as the numbers that a kernel sees."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, NamedArrays
from lmv.errors import InputError, LimitError, choices
from lmv.estimators.targets import Scaling
from lmv.linalg.memory import require_memory
from lmv.pipeline.data.source import Source
from lmv.pipeline.tables import fold_category

MAX_CATEGORIES = 1000


class Feature:
    """One input column: a number that is shifted and scaled, or a 0 or 1 for each category."""

    def __init__(self, column: str, name: str, values: NDArray[Any], standardize: bool) -> None:
        self.column, self.names = column, [name]
        if values.dtype.kind != "U":
            self.scaling: Scaling | None = Scaling.of(values[:, None], standardize)
            return
        self.scaling, self.categories = None, np.unique(values[values != ""]).tolist()
        if len(self.categories) > MAX_CATEGORIES:
            raise LimitError(
                f"column {column!r} has {len(self.categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave names and identifiers out of the inputs."
            )
        self.names = [f"{name}={category}" for category in self.categories]

    def encode(self, values: NDArray[Any], rows: Indices) -> Array:
        if self.scaling:
            return self.scaling.apply(values[:, None])
        known = {fold_category(name): i for i, name in enumerate(self.categories)} | {"": -1}
        distinct, first, inverse = np.unique(values, return_index=True, return_inverse=True)
        for value, at in zip(distinct.tolist(), first, strict=True):
            if fold_category(value) not in known:
                raise InputError(
                    f"row {rows[at]}, column {self.column!r}: the model has not seen the category "
                    f"{value!r}. {choices(value, self.categories)}"
                )
        numbers = np.array([known[fold_category(value)] for value in distinct.tolist()])
        codes = numbers[inverse, None]
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.categories)))


class EncodedInputs:
    """The study's own rows as `X`, and the features that their scales and categories make."""

    def __init__(
        self, source: Source, layout: str, standardized: Collection[str], optional_views: bool
    ) -> None:
        self.optional_views = optional_views

        def name(view: str, column: str) -> str:
            plain = f"{view}:{column}" if view else column
            return f"{plain} (input)" if plain in source.regions else plain

        self.views = {
            view: [
                Feature(column, name(view, column), source.inputs[column], view in standardized)
                for column in columns
            ]
            for view, columns in source.layouts[layout].items()
        }
        self.names = [n for features in self.views.values() for f in features for n in f.names]
        ends = np.cumsum([sum(len(f.names) for f in view) for view in self.views.values()])
        self.positions = [part.tolist() for part in np.split(np.arange(ends[-1]), ends[:-1])]
        self.columns = list(dict.fromkeys(f.column for view in self.views.values() for f in view))
        self.keywords = {"views": self.positions, "inputs": self.names, "outputs": source.targets}
        """What tells an estimator about the columns of X and y."""
        self.X = self.frame(source.inputs, source.rows, source.regions)

    def by_column(self, shares: Array) -> dict[str, float]:
        """The sum for each input column, of a number for each column of `X`."""
        owners = [f.column for view in self.views.values() for f in view for _ in f.names]
        sums = dict.fromkeys(self.columns, 0.0)
        for column, share in zip(owners, shares.tolist(), strict=False):
            sums[column] += share
        return sums

    def frame(self, inputs: NamedArrays, rows: Indices, regions: NamedArrays) -> pd.DataFrame:
        """The estimator's X. A view whose cells are all empty in a row is absent there."""
        require_memory(3 * len(rows) * len(self.names), "The table of inputs", "Use fewer columns.")
        blocks, present = [], np.zeros(len(rows), bool)
        for features in self.views.values():
            parts = [feature.encode(inputs[feature.column], rows) for feature in features]
            empty = np.column_stack([np.isnan(part).all(axis=1) for part in parts])
            absent = empty.all(axis=1, keepdims=True) & self.optional_views
            _refuse_gaps(empty & ~absent, features, rows)
            present |= ~empty.any(axis=1)
            blocks += parts
        _refuse_gaps(~present[:, None], next(iter(self.views.values())), rows)
        frame = pd.DataFrame(np.hstack(blocks), columns=self.names, copy=False)
        return pd.concat([frame, pd.DataFrame(regions)], axis=1) if regions else frame


def _refuse_gaps(gaps: NDArray[np.bool_], features: list[Feature], rows: Indices) -> None:
    if gaps.any():
        row, feature = np.argwhere(gaps)[0]
        raise InputError(
            f"row {rows[row]}, column {features[feature].column!r}: this input is empty or not a "
            f"finite number (rows with such a gap: {gaps.any(axis=1).sum():,}). Fill the cell or "
            "remove the row. Only a multiview model lets a row lack a whole view, beside another."
        )
