"""Cells as categories, spelled alike whatever the file's type."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lmv.pipeline.tables.cells import Column, fits
from lmv.pipeline.tables.limits import require_unpacked_size
from lmv.pipeline.tables.names import fold_category, tidy
from lmv.pipeline.tables.numbers import TWO_WAYS, number, to_numbers

_GAPS = ("#N/A", "<NA>", "NaN", "nan")
_GAPS_OR_NAMES = ("NA", "N/A", "n/a", "NULL", "null")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]\d*)?(?:[eE][-+]\d\d?)?", re.ASCII)
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00(\.0+)?$")


def to_categories(cells: Column) -> NDArray[np.str_]:
    """Values that differ only in how they were typed all take their commonest spelling."""
    if cells.typed:
        to_numbers(cells, decimal_commas=False)  # Refuses infinities.
    encoded = cells.text.dictionary_encode()
    codes = np.asarray(encoded.indices)
    mark = "." if cells.typed else cells.form.decimal
    values = [_canonical(value, mark) for value in encoded.dictionary.to_pylist()]
    gaps = {fold_category(_canonical(gap, ".")) for gap in cells.form.missing or ()}
    spelling = dict.fromkeys(gaps, "")
    # Ties go by the alphabet, so that the order of the rows does not matter.
    for _, value in sorted(zip(-np.bincount(codes), values, strict=True)):
        spelling.setdefault(fold_category(value), value)
    values = [spelling[fold_category(value)] for value in values]
    require_unpacked_size(
        4 * max(map(len, values)) * len(codes),
        f"{cells.file}: the text of column {cells.column!r}",
        "Shorten its longest cell.",
    )
    text: NDArray[np.str_] = np.array(values, dtype=np.str_)[codes]
    text[_gaps(cells, encoded.dictionary, codes)] = ""
    return text


def _canonical(cell: str, mark: str | None) -> str:
    """3, 3.0 and 3,0 are all "3". Identifiers such as 007, 1E5 or a long one stay as they are."""
    cell = _MIDNIGHT.sub("", tidy(cell))
    plain = cell.replace("−", "-")
    if not _PLAIN_NUMBER.fullmatch(plain):
        return cell
    if plain.lstrip("+-").isdigit():
        return "0" if plain == "-0" else plain.lstrip("+")
    if re.fullmatch(TWO_WAYS, plain) and (mark or ".") not in plain:
        return re.sub("[.,+]", "", plain) if mark else plain
    value = float(plain.replace(",", "."))
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)


def _gaps(cells: Column, distinct: pa.Array, codes: NDArray[np.int32]) -> NDArray[np.bool_]:
    """NA is missing among numbers. Among words it may be a name, so the study has to say."""
    others = cells.text.filter(cells.filled).unique()
    if fits(others, number(".,")).all() and (len(others) or cells.form.missing is None):
        return ~cells.filled
    values = distinct.to_pylist()
    if cells.form.missing is None:
        cells.refuse(
            np.array([value in _GAPS_OR_NAMES for value in values])[codes],
            "may be a category or a missing value",
            "List it in data.missing if it means no value, or set data.missing to [] to keep it.",
        )
    return np.array([value in _GAPS for value in values])[codes]
