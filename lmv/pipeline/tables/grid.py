"""From the rows of a text file or a sheet to a table: its header, its body and its footer."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.arrays import Indices
from lmv.errors import InputError
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.names import fold, matches, tidy
from lmv.pipeline.tables.numbers import number
from lmv.pipeline.tables.table import Table

Row = tuple[int, list[str]]  # Its number in the file, and its cells.

HEADER_SEARCH = 200
_NUMBER = re.compile(number(".,"))
_SUMMARY = re.compile(r"((grand )?totals?|totale|sum|summe|somme|suma|gesamt|mean|average) ?:?")


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The position of the first row that holds the most wanted names, and how many it holds.

    A row that fills over half the table's width goes before a title. The search ends at the
    first row of numbers, so that no data can be taken for a title.
    """
    patterns = {fold(pattern) for pattern in wanted}
    filled = [[fold(cell) for cell in cells if cell.strip()] for _, cells in rows]
    width = max(map(len, filled))
    scores = []
    for cells in filled:
        names, wide = set(cells), 2 * len(cells) > width
        found = sum(p in names or any(matches(p, name) for name in names) for p in patterns)
        scores.append((found, wide))
        if wide and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
            break
    best = max(scores)
    return scores.index(best), best[0]


def filled_rows(rows: Iterable[Row]) -> Iterable[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def to_table(
    name: str, rows: Iterable[Row], form: Format, wanted: Sequence[str], advice: str = ""
) -> Table:
    """Columns without a name and rows without a value are left out.

    `advice` ends the messages that a wrong guess about the file's form would cause.
    """
    numbers, records = _collect(filled_rows(rows))
    if not len(numbers):
        raise InputError(f"{name} is empty. Save or export it again.")
    if form.header_row is None:
        head = zip(numbers, records[:HEADER_SEARCH].to_pylist(), strict=False)
        at, _ = find_header(list(head), wanted)
    elif form.header_row in numbers:
        at = int(np.searchsorted(numbers, form.header_row))
    else:
        raise InputError(f"{name}: row {form.header_row} is empty. Correct data.header_row.")
    header = [tidy(cell) for cell in records[at].as_py()]
    hint = f" The header was taken from row {numbers[at]}; data.header_row names another.{advice}"
    body = slice(at + 1, max(at + 1, len(numbers) - (form.footer_rows or 0)))
    numbers, records = numbers[body], records[body]
    named = [j for j, column in enumerate(header) if column]
    if len(numbers):
        if form.footer_rows is None:
            _refuse_totals(name, numbers, records)
        _refuse_ragged(name, header, numbers, records, hint)
    data = [pc.list_element(records, j).combine_chunks() for j in named]
    return Table(name, [header[j] for j in named], data, numbers, form, hint=hint)


def _collect(rows: Iterable[Row]) -> tuple[Indices, pa.ChunkedArray]:
    """Pack the rows in small batches, since Python's strings take several times their length."""
    rows, kind = iter(rows), pa.large_list(pa.large_string())
    numbers: list[int] = []
    chunks = []
    while batch := list(islice(rows, 256)):
        numbers += [row[0] for row in batch]
        chunks.append(pa.array([row[1] for row in batch], kind))
    return np.array(numbers, dtype=np.intp), pa.chunked_array(chunks, kind)


def _refuse_totals(name: str, numbers: Indices, records: pa.ChunkedArray) -> None:
    """A row of totals would pass for data whenever the study ignores the column that says so."""
    for at in range(max(1, len(numbers) - 3), len(numbers)):
        label = next(cell for cell in records[at].as_py() if cell.strip())
        if _SUMMARY.fullmatch(fold(label)):
            earlier = pc.list_flatten(records[:at])
            if not pc.any(pc.equal(earlier, label)).as_py():
                raise InputError(
                    f"{name}, row {numbers[at]}: {label!r} looks like a summary, not data. Set "
                    f"data.footer_rows to {len(numbers) - at} to end the table above it, or to 0 "
                    "to keep it."
                )


def _refuse_ragged(
    name: str, header: list[str], numbers: Indices, records: pa.ChunkedArray, hint: str
) -> None:
    """Rows are as long as the header, but for empty cells that end every row or the header."""
    lengths = np.asarray(pc.list_value_length(records))
    usual = int(np.bincount(lengths).argmax())
    surplus = pc.list_flatten(pc.list_slice(records, len(header)))
    if any(header[usual:]) or pc.any(pc.not_equal(pc.utf8_trim_whitespace(surplus), "")).as_py():
        usual = len(header)
    ragged = np.flatnonzero(lengths != usual)
    if len(ragged):
        raise InputError(
            f"{name}, row {numbers[ragged[0]]} should have {usual} cells but has "
            f"{lengths[ragged[0]]}. Put quotes around a cell that holds the separator, or set "
            f"data.footer_rows if the row is a note below the table.{hint}"
        )
