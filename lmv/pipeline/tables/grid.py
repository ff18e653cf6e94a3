"""From the rows of a text file or a sheet to a table: its header, its body and its footer."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lmv.errors import InputError, first_few
from lmv.inputs.cells import among, fits
from lmv.inputs.spelling import (
    DATE_LIKE,
    GAPS,
    NO_VALUE,
    NUMBER,
    NUMBER_LIKE,
    fold,
    has_wildcard,
    matches,
    tidy,
)
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format

Row = tuple[int, list[str]]  # A row is its number in the file and its cells.

HEADER_SEARCH = 200
_COMPARED = 20_000  # The first row is compared with about this many cells below it.
_FAR = 10  # A second header lies this many times a column's range outside that range.
_SUMMARY = re.compile(r"((grand )?totals?|totale|sum|summe|somme|suma|gesamt|mean|average) ?:?")


class HeaderMatch(NamedTuple):
    """The position of a header among the rows, and how many of the wanted names it holds."""

    position: int
    matched: int


def _is_blank(text: str) -> bool:
    """Cells of only separators are blank too. Saving with commas, then semicolons, makes them."""
    return not text.strip().strip(",; \t")


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if not _is_blank("".join(row[1])))


def find_header(rows: Sequence[list[str]], wanted: Sequence[str]) -> HeaderMatch:
    """Find the first row that holds the most wanted names."""
    width = max(len(list(filter(str.strip, cells))) for cells in rows)
    patterns = set(map(fold, wanted))
    wildcards = list(filter(has_wildcard, patterns))
    scores = []
    for at, row in enumerate(rows):
        joined = _joined_names(rows, at)
        cells = [fold(cell) for cell in joined or row if cell.strip()]
        names = set(cells)
        wide = 2 * len(cells) > width  # A title is narrow.
        matched = len(patterns & names)
        matched += sum(
            p not in names and any(matches(p, name) for name in names) for p in wildcards
        )
        # A row that names each column by itself is a whole header, and the next has its units.
        completes = bool(joined) and len({*map(tidy, rows[at - 1])} - {""}) < len(names)
        scores.append((matched, wide, completes))
        if wide and _mostly_numbers(cells):
            break  # Stop at the first numbers, so that no data are taken for a title.
    best = max(scores)
    return HeaderMatch(scores.index(best), best[0])


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _joined_names(rows: Sequence[list[str]], at: int) -> list[str]:
    """The names of a header of two rows, if the row above tells this one's equal cells apart."""
    lower = list(map(tidy, rows[at])) if at and len(rows[at]) == len(rows[at - 1]) else []
    counts = Counter(filter(None, lower))
    if len(counts) == counts.total() or _mostly_numbers(list(counts.elements())):
        return []
    upper = list(map(tidy, rows[at - 1]))
    spanning = upper.copy()
    for j in range(1, len(upper)):  # a merged cell has its text only in its first column
        spanning[j] = upper[j] or spanning[j - 1]
    names = [
        f"{span} {name}".strip() if counts[name] > 1 else name or above
        for name, above, span in zip(lower, upper, spanning, strict=True)
    ]
    return names if max(Counter(filter(None, names)).values()) == 1 else []


def _first_data(rows: Sequence[list[str]], width: int) -> int:
    """Where a table without a header starts. Its first rows may be empty but for one number."""
    for at, row in enumerate(rows):
        first, *others = filter(str.strip, row)
        is_number = bool(fits(pa.array([first.strip()]), f"{NUMBER_LIKE}|{DATE_LIKE}")[0])
        is_title = not others and width > 2 and not any(first in below for below in rows[at + 1 :])
        if len(row) >= width and (is_number or not is_title or first != row[0]):
            return at
    return 0


def _role(records: pa.ChunkedArray, form: Format) -> str:
    """Classify the first row against those below it as "data", "units", "scale" or ""."""
    width = len(records[0])
    rows = records[: min(HEADER_SEARCH, 10 + _COMPARED // width)].to_pylist()
    cells = np.array([[cell.strip() for cell in row] for row in rows if len(row) == width], object)
    text = pa.array(cells.ravel(), "string")
    missing_marks = (
        form.missing.values() if isinstance(form.missing, dict) else [form.missing or ()]
    )
    filled = ~among(text, chain(GAPS, NO_VALUE, *missing_marks)).reshape(cells.shape)
    numeric = fits(text, f"{NUMBER_LIKE}|{DATE_LIKE}").reshape(cells.shape) & filled
    numeric_columns = 2 * numeric[1:].sum(axis=0) > filled[1:].sum(axis=0)
    words = filled[0] & ~numeric[0]
    recurs = (cells[1:] == cells[0]).any(axis=0)
    both = numeric[0] & numeric_columns
    if (words & numeric_columns & ~recurs).any() or not both.any():
        remarks = (numeric[0] | words & recurs).any()  # A recurring word, such as n.d., is no unit.
        return "units" if (words & numeric_columns).any() and not remarks else ""
    values = pd.to_numeric(np.char.replace(cells[:, both].astype(str), ",", ".").ravel(), "coerce")
    first, *below = np.where(np.isfinite(values), values, np.nan).reshape(len(cells), -1)
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = (np.fmax(low - first, first - high) > _FAR * (high - low)) & (high > low)
    if len(below) > 2 and far.mean() > 0.5 and len(set(first[far])) > 1:
        return "scale"  # An example is a row of wavenumbers above absorbances.
    counts_up = (first % 1 == 0).all() and (np.diff(first) > 0).all()  # Years are a header.
    return "" if counts_up or (words & ~recurs).any() else "data"


def to_table(name: str, rows: Iterable[Row], form: Format, wanted: Sequence[str]) -> Table:
    """Leave out unnamed columns and empty rows. Each full-width row left out gets a note."""
    lines, records, blank = _records(rows)
    if not lines:
        raise InputError(f"{name} is empty. Save or export it again.")
    if form.header_row and form.header_row not in lines:
        raise InputError(f"{name}: row {form.header_row} is empty. Correct data.header_row.")
    head = records[:HEADER_SEARCH].to_pylist()
    at, matched = find_header(head, wanted)
    if form.header_row:
        at = lines.index(form.header_row)
    joined = _joined_names(records[max(0, at - 1) : at + 1].to_pylist(), min(at, 1))
    header = ["" if _is_blank(cell) else tidy(cell) for cell in joined or records[at].as_py()]
    title_end = at - bool(joined)
    first = at + 1
    hint = f" The header was taken from row {lines[at]}; see data.header_row, data.columns"
    # A file to predict from may have the header that the study's own lacks.
    if form.columns and (form.header_row or matched < (len(set(map(fold, wanted))) or 1)):
        if not form.header_row:
            title_end = first = _first_data(head, len(form.columns))
        header = form.columns
        at = first - 1
        hint = " The names are given; see data.columns"
    elif not form.header_row and {*header} - {*wanted} and _role(records[at:], form) == "data":
        cause = f"{name} has no header: row {lines[at]} looks like data. Name the columns"
        raise InputError(f"{cause} in data.columns, or set data.header_row to {lines[at]}.")
    notes = []
    full = [lines[i] for i, cells in enumerate(head[:title_end]) if len(cells) >= len(header)]
    if full and not form.header_row:
        notes.append(f"Taken for a title, not data: {_listed(full)}; see data.header_row.")
    while form.unit_rows is None and first < len(lines):
        role = _role(records[first:], form)
        if role == "scale":
            cause = f"{name}, row {lines[first]} lies far off the others, as a second header would"
            remedy = f"Set data.unit_rows to {first - at} to leave it out, or to {first - at - 1}"
            raise InputError(f"{cause}. {remedy} to keep it.")
        if role != "units":
            break
        notes.append(f"Row {lines[first]} was taken for units, not data; see data.unit_rows.")
        first += 1
    body = slice(first + (form.unit_rows or 0), max(0, len(lines) - (form.footer_rows or 0)))
    above = lines[body.start - 1] if 0 < body.start <= len(lines) else 0
    below = lines[body.stop] if form.footer_rows else math.inf
    # A blank line is a row only of a table with one column, and not at the end of the file.
    empty = [
        line
        for line, length in blank
        if above < line < below and max(length, line < lines[-1]) >= len(header)
    ]
    if empty:
        notes.append(f"Empty, and so not used: {_listed(empty)}.")
    lines = lines[body]
    records = records[body]
    hint = f"{hint}, data.separator and data.encoding."
    if form.footer_rows is None:
        _refuse_totals(name, lines, records)
    _refuse_ragged(name, header, lines, records, hint)
    data = [
        pc.list_element(records, j).combine_chunks() for j, column in enumerate(header) if column
    ]
    named = list(filter(None, header))
    numbers = np.array(lines, np.intp)
    return Table(name, named, data, numbers, form, hint=hint, notes=notes, empty_rows=empty)


def _records(rows: Iterable[Row]) -> tuple[list[int], pa.ChunkedArray, list[tuple[int, int]]]:
    """The line numbers and cells of the filled rows, and each blank row's number and length."""
    rows = iter(rows)
    row_type = pa.large_list(pa.large_string())
    lines = []
    chunks = []
    blank = []
    # Rows go to Arrow in batches, since Python's strings take several times their length in memory.
    while batch := list(islice(rows, 256)):
        filled = dict(filled_rows(batch))
        lines += list(filled)
        chunks.append(pa.array(list(filled.values()), row_type))
        blank += [(line, len(cells)) for line, cells in batch if line not in filled]
    return lines, pa.chunked_array(chunks, row_type), blank


def _listed(lines: list[int]) -> str:
    numbers = first_few(list(map(str, lines[:7])), 6)
    return f"{len(lines):,} rows ({numbers})" if len(lines) > 1 else f"row {numbers}"


def _refuse_totals(name: str, lines: list[int], records: pa.ChunkedArray) -> None:
    """A row of totals would pass for data whenever the study ignores the column that says so."""
    for at in range(max(1, len(lines) - 3), len(lines)):
        label = next(cell for cell in records[at].as_py() if cell.strip())
        above = pc.list_flatten(records[:at]) if _SUMMARY.fullmatch(fold(label)) else None
        if above is not None and pc.index(above, label).as_py() < 0:
            cause = f"{name}, row {lines[at]}: {label!r} looks like a summary, not data"
            raise InputError(
                f"{cause}. Set data.footer_rows to {len(lines) - at}, or 0 to keep it."
            )


def _refuse_ragged(
    name: str, header: list[str], lines: list[int], records: pa.ChunkedArray, hint: str
) -> None:
    """Require rows as long as the header, apart from empty cells that end it or every row."""
    lengths = np.asarray(pc.list_value_length(records))
    usual = int(np.bincount(lengths, minlength=1).argmax())
    surplus = pc.utf8_trim_whitespace(pc.list_flatten(pc.list_slice(records, len(header))))
    usual = len(header) if any(header[usual:]) or not among(surplus, [""]).all() else usual
    for at in np.flatnonzero(lengths != usual):
        cause = f"{name}, row {lines[at]} should have {usual} cells but has {lengths[at]}"
        remedy = "Quote a cell that holds the separator, or set data.footer_rows for a note below"
        raise InputError(f"{cause}. {remedy} the table.{hint}")
