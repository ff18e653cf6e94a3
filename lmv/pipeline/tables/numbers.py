"""Cells as numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.arrays import Array, Mask
from lmv.pipeline.tables.cells import Column, fits
from lmv.pipeline.tables.form import Mark

_SPACES = " \u00a0\u2009\u202f'’"
_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
# 1,234 and 1.234 are numbers under either decimal mark, a thousand times apart.
TWO_WAYS = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"


def number(mark: str, grouping: str = "") -> str:
    """The pattern of a number with this decimal mark. Spaces may always group its thousands."""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{_SPACES}{grouping}]\d{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?"


def has_decimal_commas(columns: Sequence[Any]) -> bool:
    """Whether, in a file's first rows, more numbers need a decimal comma than a decimal point."""
    heads = [c[:1000] for c in columns if getattr(c, "type", None) == pa.large_string()]
    text = pc.utf8_trim_whitespace(pa.chunked_array(heads, pa.large_string()).fill_null(""))
    return bool(fits(text, number(",", ".")).sum() > fits(text, number(".", ",")).sum())


def to_numbers(cells: Column, decimal_commas: bool) -> Array:
    """`decimal_commas` says what the rest of the file does, for a column that leaves it open."""
    if cells.typed:
        values = np.array(cells.values.cast(pa.float64(), safe=False))
    else:
        values = _parse(cells, decimal_commas)
    if cells.form.missing:
        # A code such as -999 is missing however it is spelled.
        codes = [code for code in cells.form.missing if re.fullmatch(number("."), code)]
        values[~cells.filled | np.isin(values, _floats(pa.array(codes, pa.string()), "."))] = np.nan
    cells.refuse(np.isinf(values), "is infinite", "Give a finite number, or empty the cell.")
    return values


def _parse(cells: Column, decimal_commas: bool) -> Array:
    text, mark = pc.if_else(cells.filled, cells.text, None), cells.form.decimal
    if mark == "." or (mark is None and not decimal_commas):
        with suppress(pa.ArrowInvalid):  # A clean column needs none of the patterns below.
            return np.array(text.cast(pa.float64()))
    mark = mark or _mark_shown_by_grouping(cells)
    grouping = _OTHER[mark] if mark else ""
    used = mark or _decimal_mark(cells, decimal_commas)
    bad = cells.filled & ~fits(cells.text, number(used, grouping) + "|[-+]?inf(inity)?")
    if bad.any():
        _report(cells, bad, used)
    return _floats(text, used)


def _floats(text: pa.Array, mark: Mark) -> Array:
    text = pc.replace_substring_regex(text, f"[{_SPACES}{_OTHER[mark]}]", "")
    text = pc.replace_substring(pc.replace_substring(text, mark, "."), "−", "-")
    return np.array(text.cast(pa.float64()))


def _mark_shown_by_grouping(cells: Column) -> Mark | None:
    """The decimal mark of a column with numbers that read one way only, as 1,234.5 or 1.234.567."""
    plain = {mark: fits(cells.text, number(mark)) for mark in _OTHER}
    for mark, other in _OTHER.items():
        grouped = fits(cells.text, number(mark, other)) & ~plain[mark]
        two_ways = grouped & plain[other]
        # Among fractions, a bare 1,234 may be a slip for 1.234. Among whole numbers it is not.
        doubtful = two_ways.any() and fits(cells.text, f".*[{mark}].*").any()
        if (grouped & ~two_ways).any() and not doubtful:
            return mark
    return None


def _decimal_mark(cells: Column, decimal_commas: bool) -> Mark:
    """The mark that most of the column uses, unless it may as well be grouping thousands."""
    point, comma = fits(cells.text, number(".")), fits(cells.text, number(","))
    commas = bool(comma.sum() > point.sum())
    marked = comma & ~point if commas else point & ~comma
    if commas != decimal_commas and fits(cells.text.filter(marked), TWO_WAYS).all():
        cells.refuse(
            marked,
            "may have a decimal mark or a thousands separator",
            'Set data.decimal to "." or ",", whichever is the decimal mark.',
        )
    return "," if commas else "."


def _report(cells: Column, bad: Mask, mark: str) -> None:
    cells.refuse(
        bad & ~fits(cells.text, f"{number('.', ',')}|{number(',', '.')}"),
        "is not a number",
        "Correct the cell, or list its text in data.missing if it means no value. If the column "
        "holds categories, list it in data.categories.",
    )
    cells.refuse(
        bad,
        f"is not a plain number with the decimal mark {mark!r}",
        "Use one decimal mark throughout. To allow thousands separators, name it in data.decimal.",
    )
