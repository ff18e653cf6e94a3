"""Columns of numbers and categories as the views' matrices."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask, NamedArrays, Texts
from lmv.errors import InputError, LimitError
from lmv.inputs.cells import Column
from lmv.inputs.spelling import fold_category
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import paired

MAX_CATEGORIES = 1000

_NAMED = 6  # a note names no more columns than this
_FEW_NAMES = 8  # fewer cells than this are never taken for identifiers
_DISTINCT = 0.9  # the share of distinct cells from which a column of text holds identifiers


class Feature(Protocol):
    """What one input column becomes: a column of numbers for each of its `names`.

    Each kind is a dataclass of plain data, whose fields a store keeps.
    """

    @property
    def column(self) -> str: ...

    @property
    def names(self) -> list[str]: ...

    def encode(self, inputs: NamedArrays) -> Array: ...


@dataclass(frozen=True, eq=False)
class Number:
    """A column that is shifted and scaled."""

    column: str
    name: str
    is_complex: bool
    centre: Array | float = 0.0
    spread: Array | float = 1.0

    @property
    def names(self) -> list[str]:
        return (
            [f"{self.name} (real)", f"{self.name} (imaginary)"] if self.is_complex else [self.name]
        )

    def encode(self, inputs: NamedArrays) -> Array:
        values: Array = (inputs[self.column][:, None] - self.centre) / self.spread
        return paired(values.astype(complex)) if self.is_complex else values


@dataclass(frozen=True, eq=False)
class Categories:
    """A 0 or 1 for each category. One that is new has none of them."""

    column: str
    name: str
    categories: list[str]
    keep_case: bool

    @classmethod
    def fit(cls, column: str, name: str, values: Texts, keep_case: bool) -> Self:
        categories = np.unique(values).tolist()
        if len(categories) > MAX_CATEGORIES:
            raise LimitError(
                f"column {name!r} has {len(categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Leave names and identifiers out of the inputs."
            )
        return cls(column, name, categories, keep_case)

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {fold_category(text, self.keep_case): at for at, text in enumerate(self.categories)}

    def codes(self, values: Texts) -> Indices:
        """The position of each value among the categories, or −1."""
        distinct, inverse = np.unique(values, return_inverse=True)
        keys = (fold_category(value, self.keep_case) for value in distinct.tolist())
        return np.take([self._codes.get(key, -1) for key in keys], inverse)

    def encode(self, inputs: NamedArrays) -> Array:
        flags = np.equal.outer(self.codes(inputs[self.column]), range(len(self.categories)))
        return flags.astype(np.float64)


class Gaps(NamedTuple):
    """The rows that lack a view, and each column's other empty cells."""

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
            ranked = (+Counter(counts)).most_common()
            if ranked:
                some = ", ".join(f"{name} {count:,}" for name, count in ranked[:_NAMED])
                more = ", …" if len(ranked) > _NAMED else ""
                yield f"{words}: {sum(counts.values()):,} ({some}{more})."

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
