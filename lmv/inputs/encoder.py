"""An estimator's X as numbers. A data frame's text and dates are read as a study reads a file's."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype, is_scalar
from sklearn.utils import check_array

from lmv.arrays import Array, Indices, NamedArrays
from lmv.errors import InputError
from lmv.inputs.cells import Column
from lmv.inputs.dataframes import as_pandas, named_columns, table_of
from lmv.inputs.encoding import Categories, Encoding, Feature, Number, find_gaps, refuse_names
from lmv.inputs.notation import Notation

_NOTATION = Notation(missing=[])  # a frame marks its gaps, so "NA" among words is a name
_ADVICE = (
    " Options named data.* exist only in study files. In a data frame, convert the column to "
    "numbers, dates or the dtype category."
)


def as_table(X: Any) -> Any:
    """A data frame of pandas, or else an array of floats."""
    if isinstance(X := as_pandas(X), pd.DataFrame):
        return X
    return check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X")


def column_names(table: Any) -> list[Hashable]:
    return list(table.columns) if isinstance(table, pd.DataFrame) else []


def go_by_name(names: Sequence[Hashable], fitted: Sequence[Hashable]) -> bool:
    """Whether a frame's names say that its columns stand elsewhere than in the fit.

    Numbers may be names, as wavelengths are, or only the positions that pandas fills in.
    """
    is_default = any(list(each) == list(range(len(each))) for each in (names, fitted))
    return names != fitted and (not is_default or set(names) == set(fitted))


def frame_columns(frame: pd.DataFrame, what: str = "X") -> list[Column]:
    for name, cells in frame.items():
        if infer_dtype(cells).startswith("mixed") and not all(map(is_scalar, cells)):
            raise TypeError(
                f"{what}, column {name!r}: each argument must be a string, date or number."
            )
    table = table_of(what, frame, _NOTATION, advice=_ADVICE)
    return [table.column_at(at) for at in range(frame.shape[1])]


@dataclass(frozen=True, eq=False)
class Encoder:
    """What a fit learnt of the columns of X. Numbers stay as they are."""

    width: int
    names: list[Hashable]
    """Empty unless X was a data frame."""
    views: Sequence[Indices]
    """Where each view's columns are in X."""
    kinds: dict[int, str]
    """Of the columns in use. Empty, like `encoding`, if all were of a numeric type."""
    encoding: Encoding | None
    percentages: frozenset[int] = frozenset()
    """The columns that had a percent sign."""

    @classmethod
    def of(cls, table: Any, views: Sequence[Indices]) -> Self:
        """`table` is as `as_table` gives it."""
        plain = cls(table.shape[1], column_names(table), views, {}, None)
        used = plain._in_use(table)
        if _is_numeric(used):
            return plain
        columns = dict(zip(plain._used.tolist(), frame_columns(used), strict=True))
        kinds = {at: _kind(column) for at, column in columns.items()}
        cells: NamedArrays = {str(at): column.read(kinds[at]) for at, column in columns.items()}
        layout = {str(number): list(map(str, view)) for number, view in enumerate(views)}
        gaps = find_gaps(layout, cells, optional_views=True)

        def feature(view: str, key: str) -> Feature:
            column, values = columns[int(key)], cells[key]
            if kinds[int(key)] != "text":
                return Number(key, column.name, np.iscomplexobj(values))
            refuse_names(column, values, "Drop it, or give it the dtype category.")
            return Categories.fit(key, column.name, values[~gaps[view].absent], column.keeps_case)

        features = {view: [feature(view, key) for key in keys] for view, keys in layout.items()}
        numbers = (at for at, kind in kinds.items() if kind == "number")
        percentages = frozenset(at for at in numbers if columns[at].percent.any())
        for at, column in columns.items():
            for note in column.notes(kinds[at]):
                warnings.warn(f"X: {note}{_ADVICE}", stacklevel=5)
        encoding = Encoding(features, optional_views=True)
        return replace(plain, kinds=kinds, encoding=encoding, percentages=percentages)

    @property
    def attributes(self) -> dict[str, Any]:
        """Those that scikit-learn asks of a fitted estimator."""
        named = self.names and all(isinstance(name, str) for name in self.names)
        names = {"feature_names_in_": np.array(self.names, object)} if named else {}
        return {"n_features_in_": self.width, **names}

    @property
    def origins(self) -> list[Indices]:
        """For each column of each view's matrix, the column of X that it comes from."""
        if not self.encoding:
            return list(self.views)
        widths = ([len(feature.names) for feature in view] for view in self.encoding.views.values())
        return list(map(np.repeat, self.views, widths))

    def __call__(self, X: Any) -> list[Array]:
        """A new matrix for each view, with NaN for an empty cell."""
        if self.encoding and not isinstance(X := as_pandas(X), pd.DataFrame):
            rows = check_array(np.array(X, dtype=object), dtype=None, ensure_all_finite=False)
            X = pd.DataFrame(rows).infer_objects()
        used = self._in_use(as_table(X))
        if self.encoding:
            return self.encoding.matrices(self._cells(used))
        if not _is_numeric(used):
            used = np.column_stack(list(self._cells(used).values()))
        options = {"order": "C", "copy": True, "ensure_all_finite": "allow-nan", "input_name": "X"}
        numbers = check_array(used, dtype=np.float64, **options)
        places = (np.searchsorted(self._used, view) for view in self.views)
        whole = np.arange(numbers.shape[1])
        return [numbers if np.array_equal(at, whole) else numbers.take(at, axis=1) for at in places]

    @property
    def _used(self) -> Indices:
        return np.unique(np.concatenate(self.views))

    def _in_use(self, table: Any) -> Any:
        """The columns that some view has. A frame's go by name if they did in the fit."""
        names = column_names(table)
        if go_by_name(names, self.names):
            return named_columns(table, [self.names[at] for at in self._used])
        if table.shape[1] != self.width:
            raise InputError(
                f"X has {table.shape[1]} features, but lmv is expecting {self.width} features as "
                "input. Give the columns of the fit."
            )
        return table if len(self._used) == self.width else table.take(self._used, axis=1)

    def _cells(self, used: pd.DataFrame) -> NamedArrays:
        cells: NamedArrays = {}
        for at, column in zip(self._used.tolist(), frame_columns(used), strict=True):
            # Which spellings are one category was settled in the fit.
            column = replace(column, form=replace(column.form, case_sensitive=["*"]))
            cells[str(at)] = column.read(kind := self.kinds.get(at, "number"))
            if kind == "number":
                column.require_same_unit(cells[str(at)], at in self.percentages)
        return cells


def _kind(column: Column) -> str:
    """Flags are the numbers 0 and 1, as they are in a frame that has no text."""
    return "number" if pa.types.is_boolean(column.values.type) else column.kind()


def _is_numeric(table: Any) -> bool:
    dtypes = set(table.dtypes) if isinstance(table, pd.DataFrame) else ()
    return all(dtype.kind in "biuf" for dtype in dtypes)
