"""Data frames of pandas, polars or Arrow as tables."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from lmv.errors import InputError, choices
from lmv.inputs.notation import Notation
from lmv.inputs.table import Table

Name = str | int
"""A column's name, or else its position."""

_NOT_FOR_ARROW = ("mixed", "mixed-integer", "complex", "period", "interval")


def as_pandas(given: Any) -> Any:
    """Any library's data frame as one of pandas. Anything else stays as it is."""
    is_frame = hasattr(given, "__arrow_c_stream__") and hasattr(given, "columns")
    if is_frame and not isinstance(given, pd.DataFrame):
        try:
            return pa.table(given).to_pandas(date_as_object=False)
        except pa.ArrowException as error:
            remedy = "Cast its columns to numbers, dates or text."
            raise InputError(f"The data frame cannot be read ({error}). {remedy}") from None
    return given


def named_columns(frame: pd.DataFrame, names: Sequence[Hashable], what: str = "X") -> pd.DataFrame:
    """These columns of a frame, which may have them in any order and among others."""
    for name in names:
        if name not in frame.columns:
            raise InputError(f"{what} has no column {name!r}. {choices(name, frame.columns)}")
    picked = frame[list(names)]
    if picked.shape[1] > len(names):
        raise InputError(f"{what} has two columns of one name. Rename one.")
    return picked


def position(name: Name, names: Sequence[Hashable], what: str) -> int:
    """Where a name is among these. A whole number that is no name is a position."""
    if name in names:
        return names.index(name)
    if isinstance(name, Integral) and 0 <= name < len(names):
        return int(name)
    raise InputError(f"{what} has no column {name!r}. {choices(name, names)}")


def table_of(
    name: str, columns: Any, form: Notation, first_row: int = 0, advice: str = ""
) -> Table:
    """The table of a data frame of pandas, or of a mapping of names to arrays."""
    names, data, declared = [], [], {}
    for key, values in columns.items():
        names.append(str(key))
        data.append(_of_one_type(np.asarray(values), form))
        if isinstance(values.dtype, pd.CategoricalDtype):
            declared[str(key)] = {"categories": [str(key)]}
            if values.cat.categories.astype(str).str.casefold().has_duplicates:
                declared[str(key)]["case_sensitive"] = ["*"]
    rows = first_row + np.arange(len(data[0]) if data else 0)
    if not len(rows):
        raise InputError(f"{name} has no rows of data. Give at least one.")
    return Table(name, names, data, rows, form, declared=declared, advice=advice)


def _of_one_type(values: NDArray[Any], form: Notation) -> NDArray[Any]:
    """Objects of several types become text, to be read as a file's cells would be."""
    if values.dtype != object or infer_dtype(values, skipna=True) not in _NOT_FOR_ARROW:
        return values
    spelt = (str(v).replace(".", form.decimal or ".") if type(v) is float else v for v in values)
    return np.where(pd.isna(values), "", list(map(str, spelt)))
