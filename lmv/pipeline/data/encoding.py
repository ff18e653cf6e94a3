"""Input columns as the numbers that a kernel sees."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lmv.arrays import Array, Indices, Mask, NamedArrays, Texts
from lmv.errors import InputError, LimitError
from lmv.estimators.gaps import fillable
from lmv.estimators.targets import Scaling
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import paired
from lmv.pipeline.data.globe import Globe
from lmv.pipeline.data.source import Source
from lmv.pipeline.tables import fold_category

MAX_CATEGORIES = 1000
_NAMED = 6  # columns in a note


class Number:
    """A column that is shifted and scaled. Each kind of feature has a name for each of its own."""

    def __init__(self, column: str, name: str, values: Array, standardize: bool) -> None:
        self.column, self._is_complex = column, np.iscomplexobj(values)
        self.names = [f"{name} (real)", f"{name} (imaginary)"] if self._is_complex else [name]
        self.scaling = Scaling.of(values[:, None], standardize)

    def encode(self, inputs: NamedArrays) -> Array:
        values = self.scaling.apply(inputs[self.column][:, None])
        return paired(values) if self._is_complex else values


class Categories:
    """A 0 or 1 for each category. One that is new has none of them."""

    def __init__(self, column: str, name: str, values: Texts) -> None:
        self.column, categories = column, np.unique(values).tolist()
        if len(categories) > MAX_CATEGORIES:
            raise LimitError(
                f"column {column!r} has {len(categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. List names and identifiers in data.id or data.exclude."
            )
        self.names = [f"{name}={category}" for category in categories]
        self._known = {fold_category(own): at for at, own in enumerate(categories)}

    def codes(self, values: Texts) -> Indices:
        distinct, inverse = np.unique(values, return_inverse=True)
        return np.take([self._known.get(fold_category(v), -1) for v in distinct.tolist()], inverse)

    def encode(self, inputs: NamedArrays) -> Array:
        return np.equal.outer(self.codes(inputs[self.column]), range(len(self.names))).astype(
            np.float64
        )


class Bearing:
    """The longitude as the way east, or the latitude as the rest, all in one unit."""

    def __init__(self, column: str, name: str, source: Source, standardize: bool) -> None:
        self.column, self._pair = column, source.geographic
        self._globe = Globe(*(angles := [source.inputs[own] for own in self._pair]))
        self._own = slice(1) if column == self._pair[1] else slice(1, None)
        self.names = [f"{name} ({way})" for way in self._globe.names[self._own]]
        points = self._globe(*angles)
        squares = np.nan_to_num(points - Scaling.of(points).centre) ** 2
        self._unit = standardize and np.sqrt(squares.mean(axis=0).sum() / 2)

    def encode(self, inputs: NamedArrays) -> Array:
        return self._globe(*(inputs[own] for own in self._pair))[:, self._own] / (self._unit or 1)


class Gaps(NamedTuple):
    """Of one view: the rows that lack it, and each column's other empty cells."""

    absent: Mask
    empty: dict[str, Mask]


class EncodedInputs:
    """The study's own rows as `X`, and the features that their scales and categories make."""

    def __init__(
        self, source: Source, layout: str, standardized: Collection[str], optional_views: bool
    ) -> None:
        self._layout, self._optional_views = source.layouts[layout], optional_views
        gaps = self._gaps(source.inputs)

        def feature(view: str, column: str) -> Number | Categories | Bearing:
            name, values = f"{view}:{column}" if view else column, source.inputs[column]
            name += " (input)" * (name in source.regions)
            if column in source.geographic:
                if not set(source.geographic) <= set(self._layout[view]):
                    raise InputError("the columns of data.geographic belong together. Give both.")
                return Bearing(column, name, source, view in standardized)
            if values.dtype.kind == "U":
                return Categories(column, name, values[~gaps[view].absent])
            return Number(column, name, values, view in standardized)

        self.views = {view: [feature(view, c) for c in own] for view, own in self._layout.items()}
        self.names = [n for features in self.views.values() for f in features for n in f.names]
        ends = np.cumsum([sum(len(f.names) for f in view) for view in self.views.values()])
        self.positions = [part.tolist() for part in np.split(np.arange(ends[-1]), ends[:-1])]
        self.columns = list(dict.fromkeys(f.column for view in self.views.values() for f in view))
        self.keywords = {"views": self.positions, "inputs": self.names, "outputs": source.targets}
        """What tells an estimator about the columns of X and y."""
        self.X = self.frame(source.inputs, source.regions)

    def by_column(self, shares: Array) -> dict[str, float]:
        """The sum for each input column, of a number for each column of `X`."""
        owners = [f.column for view in self.views.values() for f in view for _ in f.names]
        sums = dict.fromkeys(self.columns, 0.0)
        for column, share in zip(owners, shares.tolist(), strict=False):
            sums[column] += share
        return sums

    def frame(self, inputs: NamedArrays, regions: NamedArrays) -> pd.DataFrame:
        """The estimator's X, with NaN for an absent view and for the numbers that it fills in."""
        rows, blocks = len(inputs[self.columns[0]]), []
        require_memory(3 * rows * len(self.names), "The table of inputs", "Use fewer columns.")
        for view, gaps in self._gaps(inputs).items():
            blocks.append(np.hstack([feature.encode(inputs) for feature in self.views[view]]))
            blocks[-1][gaps.absent] = np.nan
        frame = pd.DataFrame(np.hstack(blocks), columns=self.names, copy=False)
        return pd.concat([frame, pd.DataFrame(regions)], axis=1) if regions else frame

    def notes(self, inputs: NamedArrays) -> Iterator[str]:
        """What is made of these rows' empty cells and new categories, with their counts."""
        filled, empty, new, absent = (dict[str, int]() for _ in range(4))
        for view, gaps in self._gaps(inputs).items():
            absent[view] = int(gaps.absent.sum())
            for feature in self.views[view]:
                column, counts = feature.column, filled
                cells = gaps.empty[column]
                if isinstance(feature, Categories):
                    unknown = (feature.codes(inputs[column]) < 0) & ~gaps.absent
                    new[column], cells, counts = int(unknown.sum()), cells & ~unknown, empty
                counts[column] = int(cells.sum())
        for words, counts in {
            "Empty input cells, filled from the other inputs": filled,
            "Empty cells that are a category of their own": empty,
            "Cells with a new category, which is none of the known ones": new,
            "Views that a row lacks": absent,
        }.items():
            if found := (+Counter(counts)).most_common():
                some = ", ".join(f"{name} {count:,}" for name, count in found[:_NAMED])
                yield f"{words}: {sum(counts.values()):,} ({some}{', …' * (len(found) > _NAMED)})."

    def _gaps(self, inputs: NamedArrays) -> dict[str, Gaps]:
        empty = [
            np.column_stack([v == "" if v.dtype.kind == "U" else np.isnan(v) for v in values])
            for values in ([inputs[column] for column in own] for own in self._layout.values())
        ]
        cells = fillable(empty) if self._optional_views else empty
        return {
            view: Gaps((every & ~own).any(axis=1), dict(zip(columns, own.T, strict=True)))
            for (view, columns), every, own in zip(self._layout.items(), empty, cells, strict=True)
        }
