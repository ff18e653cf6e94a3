"""From the rows of a text file or a sheet to a table: its header, its body and its footer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lmv.errors import InputError
from lmv.pipeline.tables.cells import among, fits
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.spelling import (
    DATE_LIKE,
    GAPS,
    NUMBER,
    NUMBER_LIKE,
    fold,
    is_wild,
    matches,
    tidy,
)
from lmv.pipeline.tables.table import Table

Row = tuple[int, list[str]]  # its number in the file, and its cells

HEADER_SEARCH = 200
_COMPARED = 20_000  # cells with which a first row is compared
_FAR = 10  # ranges of a column, by which a second header lies off it
_SUMMARY = re.compile(r"((grand )?totals?|totale|sum|summe|somme|suma|gesamt|mean|average) ?:?")


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def find_header(rows: Sequence[list[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """The position of the first row that holds the most wanted names, and how many it holds."""
    filled = [list(filter(str.strip, cells)) for cells in rows]
    patterns, width, scores = set(map(fold, wanted)), max(map(len, filled)), []
    wild = list(filter(is_wild, patterns))
    for cells in (list(map(fold, own)) for own in filled):
        names, wide = set(cells), 2 * len(cells) > width  # a title is narrow
        found = len(patterns & names)
        found += sum(p not in names and any(matches(p, name) for name in names) for p in wild)
        scores.append((found, wide))
        if wide and 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
            break  # at the first numbers, so that no data are taken for a title
    return scores.index(max(scores)), max(scores)[0]


def _role(records: pa.ChunkedArray, form: Format) -> str:
    """Whether the first row is like "data", "units" or a "scale", beside the rows below it."""
    width = len(records[0])
    rows = records[: min(HEADER_SEARCH, 10 + _COMPARED // width)].to_pylist()
    cells = np.array([[cell.strip() for cell in row] for row in rows if len(row) == width], object)
    text = pa.array(cells.ravel(), "string")
    lists = form.missing.values() if isinstance(form.missing, dict) else [form.missing or ()]
    filled = ~among(text, chain(GAPS, *lists)).reshape(cells.shape)
    numeric = fits(text, f"{NUMBER_LIKE}|{DATE_LIKE}").reshape(cells.shape) & filled
    of_numbers = 2 * numeric[1:].sum(axis=0) > filled[1:].sum(axis=0)
    words, recurs = filled[0] & ~numeric[0], (cells[1:] == cells[0]).any(axis=0)
    if (words & of_numbers).any() or not (both := numeric[0] & of_numbers).any():
        remarks = (numeric[0] | words & recurs).any()  # such as n.d., which is no unit
        return "units" if (words & of_numbers).any() and not remarks else ""
    values = pd.to_numeric(np.char.replace(cells[:, both].astype(str), ",", ".").ravel(), "coerce")
    first, *below = np.where(np.isfinite(values), values, np.nan).reshape(len(cells), -1)
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    far = (np.fmax(low - first, first - high) > _FAR * (high - low)) & (high > low)
    if len(below) > 2 and far.mean() > 0.5 and len(set(first[far])) > 1:
        return "scale"  # as wavenumbers are over absorbances
    counts_up = (first % 1 == 0).all() and (np.diff(first) > 0).all()  # as years do
    return "" if counts_up or (words & ~recurs).any() else "data"


def to_table(name: str, rows: Iterable[Row], form: Format, wanted: Sequence[str]) -> Table:
    """Columns without a name and rows without a value are left out."""
    rows, lines, chunks, kind = filled_rows(rows), [], [], pa.large_list(pa.large_string())
    while batch := list(islice(rows, 256)):  # Python's strings take several times their length
        lines += [row[0] for row in batch]
        chunks.append(pa.array([row[1] for row in batch], kind))
    if not lines:
        raise InputError(f"{name} is empty. Save or export it again.")
    if form.header_row and form.header_row not in lines:
        raise InputError(f"{name}: row {form.header_row} is empty. Correct data.header_row.")
    records = pa.chunked_array(chunks, kind)
    at, found = find_header(head := records[:HEADER_SEARCH].to_pylist(), wanted)
    at = lines.index(form.header_row) if form.header_row else at
    header, first, notes = list(map(tidy, records[at].as_py())), at + 1, []
    hint = f" The header was taken from row {lines[at]}; see data.header_row, data.columns"
    # A file to predict from may have the header that the study's own lacks.
    if form.columns and (form.header_row or found < (len(set(map(fold, wanted))) or 1)):
        at = at if form.header_row else find_header(head, [])[0] - 1
        header, first, hint = form.columns, at + 1, " The names are given; see data.columns"
    elif not form.header_row and {*header} - {*wanted} and _role(records[at:], form) == "data":
        cause = f"{name} has no header: row {lines[at]} looks like data. Name the columns"
        raise InputError(f"{cause} in data.columns, or set data.header_row to {lines[at]}.")
    while form.unit_rows is None and first < len(lines):
        if (role := _role(records[first:], form)) == "scale":
            cause = f"{name}, row {lines[first]} lies far off the others, as a second header would"
            remedy = f"Set data.unit_rows to {first - at} to leave it out, or to {first - at - 1}"
            raise InputError(f"{cause}. {remedy} to keep it.")
        if role != "units":
            break
        notes.append(f"Row {lines[first]} was taken for units, not data; see data.unit_rows.")
        first += 1
    body = slice(first + (form.unit_rows or 0), max(0, len(lines) - (form.footer_rows or 0)))
    lines, records, hint = lines[body], records[body], f"{hint}, data.separator and data.encoding."
    # A row of totals would pass for data whenever the study ignores the column that says so.
    for at in range(max(1, len(lines) - 3), len(lines)) if form.footer_rows is None else ():
        label = next(cell for cell in records[at].as_py() if cell.strip())
        above = pc.list_flatten(records[:at]) if _SUMMARY.fullmatch(fold(label)) else None
        if above is not None and pc.index(above, label).as_py() < 0:
            cause = f"{name}, row {lines[at]}: {label!r} looks like a summary, not data"
            raise InputError(
                f"{cause}. Set data.footer_rows to {len(lines) - at}, or 0 to keep it."
            )
    _refuse_ragged(name, header, lines, records, hint)
    data = [pc.list_element(records, j).combine_chunks() for j, own in enumerate(header) if own]
    named = list(filter(None, header))
    return Table(name, named, data, np.array(lines, np.intp), form, hint=hint, notes=notes)


def _refuse_ragged(
    name: str, header: list[str], lines: list[int], records: pa.ChunkedArray, hint: str
) -> None:
    """Rows are as long as the header, but for empty cells that end every row or the header."""
    lengths = np.asarray(pc.list_value_length(records))
    usual = int(np.bincount(lengths, minlength=1).argmax())
    surplus = pc.utf8_trim_whitespace(pc.list_flatten(pc.list_slice(records, len(header))))
    usual = len(header) if any(header[usual:]) or not among(surplus, [""]).all() else usual
    for at in np.flatnonzero(lengths != usual):
        cause = f"{name}, row {lines[at]} should have {usual} cells but has {lengths[at]}"
        remedy = "Quote a cell that holds the separator, or set data.footer_rows for a note below"
        raise InputError(f"{cause}. {remedy} the table.{hint}")
