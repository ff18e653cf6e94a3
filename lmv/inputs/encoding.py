"""Columns of numbers and categories as the views' matrices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask, NamedArrays, Texts
from lmv.errors import InputError, LimitError
from lmv.inputs.cells import Column
from lmv.inputs.spelling import fold_category
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import paired

MAX_CATEGORIES = 1000

_NAMED = 6  # columns in a note
_FEW_NAMES, _DISTINCT = 8, 0.9


class Feature(Protocol):
    """What one input column becomes: a column of numbers for each of its `names`."""

    column: str
    names: list[str]

    def encode(self, inputs: NamedArrays) -> Array: ...


class Number:
    """A column that is shifted and scaled."""

    def __init__(
        self, column: str, name: str, is_complex: bool, centre: Any = 0.0, spread: Any = 1.0
    ) -> None:
        self.column, self._is_complex = column, is_complex
        self.centre, self.spread = centre, spread
        self.names = [f"{name} (real)", f"{name} (imaginary)"] if is_complex else [name]

    def encode(self, inputs: NamedArrays) -> Array:
        values: Array = (inputs[self.column][:, None] - self.centre) / self.spread
        return paired(values.astype(complex)) if self._is_complex else values


class Categories:
    """A 0 or 1 for each category. One that is new has none of them."""

    def __init__(self, column: str, name: str, values: Texts, keep_case: bool) -> None:
        self.column, self._keep_case = column, keep_case
        categories = np.unique(values).tolist()
        if len(categories) > MAX_CATEGORIES:
            raise LimitError(
                f"column {name!r} has {len(categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave names and identifiers out of the inputs."
            )
        self.names = [f"{name}={category}" for category in categories]
        self._known = {fold_category(value, keep_case): at for at, value in enumerate(categories)}

    def codes(self, values: Texts) -> Indices:
        distinct, inverse = np.unique(values, return_inverse=True)
        keys = (fold_category(value, self._keep_case) for value in distinct.tolist())
        return np.take([self._known.get(key, -1) for key in keys], inverse)

    def encode(self, inputs: NamedArrays) -> Array:
        flags = np.equal.outer(self.codes(inputs[self.column]), range(len(self.names)))
        return flags.astype(np.float64)


class Gaps(NamedTuple):
    """Of one view: the rows that lack it, and each column's other empty cells."""

    absent: Mask
    empty: dict[str, Mask]


def is_empty(values: NDArray[Any]) -> Mask:
    return np.asarray(values == "" if values.dtype.kind == "U" else np.isnan(values))


def fillable(views: Sequence[Mask]) -> list[Mask]:
    """Each view's empty cells, but for those of a view that a row lacks while it has another."""
    absent = np.column_stack([empty.all(axis=1) for empty in views])
    absent &= ~absent.all(axis=1, keepdims=True)
    return [empty & ~lacks[:, None] for empty, lacks in zip(views, absent.T, strict=True)]


def find_gaps(
    layout: Mapping[str, Sequence[str]], inputs: NamedArrays, optional_views: bool
) -> dict[str, Gaps]:
    """`layout` has the columns of each view."""
    empty = [np.column_stack([is_empty(inputs[c]) for c in columns]) for columns in layout.values()]
    to_fill = fillable(empty) if optional_views else empty
    return {
        view: Gaps(np.any(every & ~cells, axis=1), dict(zip(columns, cells.T, strict=True)))
        for (view, columns), every, cells in zip(layout.items(), empty, to_fill, strict=True)
    }


@dataclass(frozen=True, eq=False)
class Encoding:
    views: dict[str, list[Feature]]
    optional_views: bool
    """Whether a row lacks a view where all of its cells are empty."""

    def matrices(self, inputs: NamedArrays) -> list[Array]:
        """One for each view, with NaN for an absent view and for the numbers to be filled in."""
        features = [feature for view in self.views.values() for feature in view]
        size = len(inputs[features[0].column]) * sum(len(feature.names) for feature in features)
        require_memory(3 * size, "The table of inputs", "Use fewer columns.")
        matrices = []
        for view, gaps in self._gaps(inputs).items():
            matrices.append(np.hstack([feature.encode(inputs) for feature in self.views[view]]))
            matrices[-1][gaps.absent] = np.nan
        return matrices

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
        layout = {name: [feature.column for feature in view] for name, view in self.views.items()}
        return find_gaps(layout, inputs, self.optional_views)


def are_names(values: Texts) -> bool:
    """Whether nearly every row has a value of its own."""
    given = values[values != ""]
    return len(given) >= _FEW_NAMES and len(np.unique(given)) >= _DISTINCT * len(given)


def refuse_names(column: Column, values: Texts, remedy: str) -> None:
    if not column.categorical and are_names(values):
        raise InputError(
            f"{column.file}: column {column.name!r} has a different text in nearly every row, "
            f"which tells nothing of a new row. {remedy}"
        )
