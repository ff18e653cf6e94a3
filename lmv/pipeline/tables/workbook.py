"""Excel workbooks, read by calamine."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import reduce
from itertools import islice
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import python_calamine as calamine

from lmv.errors import InputError, choices
from lmv.inputs.spelling import fold
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.grid import HEADER_SEARCH, Row, filled_rows, find_header, to_table

_Blanks = dict[int, list[bytes]]
_VISIBLE = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*<f[^>]*>(?:[^<]*</f>)?\s*(?:<v>([^<]*))?')


def read_workbook(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    """Read `form.sheet`, or else the visible sheet whose header holds the most wanted names."""
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        given = form.sheet or ""
        names = book.sheet_names
        visible = [
            info.name for info in book.sheets_metadata if (info.typ, info.visible) == _VISIBLE
        ]
        by_matches = defaultdict(list)
        for name in [n for n in names if fold(n) == fold(given)] if given else visible:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            head = list(islice(filled_rows(_rows(sheet, ".", {})), HEADER_SEARCH))
            if len(head) > 1:
                by_matches[find_header([cells for _, cells in head], wanted).matched].append(sheet)
    best = by_matches[max(by_matches, default=0)]
    if len(best) != 1:
        if best:
            cause = f"several sheets with data: {[sheet.name for sheet in best]}."
        else:
            cause = f"no data in a sheet {given or 'that is visible'}. {choices(given, names)}"
        raise InputError(f"{path.name} has {cause} Name one in data.sheet.")
    name = f"{path.name} (sheet {best[0].name!r})" if len(names) > 1 else path.name
    blanks = _uncalculated(path, best[0].name)
    table = to_table(name, _rows(best[0], form.decimal or ".", blanks), form, wanted)
    table.uncalculated = r"=formula in \w+" * bool(blanks)
    return table


def _uncalculated(path: Path, sheet: str) -> _Blanks:
    """For each row, the columns whose formulas were never calculated.

    Such a formula is saved with 0 or nothing for its value, and calamine gives only the value.
    """
    blanks: _Blanks = defaultdict(list)
    if not zipfile.is_zipfile(path):
        return blanks
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return blanks
        book = archive.read("xl/workbook.xml")
        xml = archive.read(_part_of(sheet, book, archive.read("xl/_rels/workbook.xml.rels")))
    # A program that cannot calculate asks the next one to do so, and saves 0 in the meantime.
    pending = re.search(rb'fullCalcOnLoad="(1|true)"', book)
    for letters, row, attributes, value in _FORMULA.findall(xml) if b"<f" in xml else ():
        may_be_empty = b't="str"' in attributes
        if value in (b"", b"0") if pending else not (value or may_be_empty):
            blanks[int(row)].append(letters)
    return blanks


def _part_of(sheet: str, book: bytes, links: bytes) -> str:
    """The sheet's file in the archive. Its number there need not be its place in the book."""
    entries = ElementTree.fromstring(book).iterfind("{*}sheets/*")
    entry = next(entry for entry in entries if entry.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(links)}
    return str(PurePosixPath("/xl", targets[key])).lstrip("/")


def _rows(sheet: calamine.CalamineSheet, decimal: str, blanks: _Blanks) -> Iterator[Row]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if sheet.start is None:
        return
    merged = defaultdict(list)
    above = list[str]()
    first_column = sheet.start[1]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for at in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[at + 1].append(left - first_column)
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for at, values in enumerate(rows, 1):
        cells = [_spell(value, decimal) for value in values]
        for j in merged.get(at, ()):
            if 0 <= j < len(cells):
                cells[j] = above[j]
        for letters in blanks.get(at, ()):
            j = reduce(lambda n, letter: 26 * n + letter - 64, letters, 0) - 1 - first_column
            if 0 <= j < len(cells):
                cells[j] = f"=formula in {letters.decode()}{at}"
        above = cells
        yield at, cells


def _spell(cell: object, decimal: str) -> str:
    """A cell as text that reads back exactly, so that sheets and text files share their rules."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        return _spell(cell / timedelta(days=1), decimal)
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)
