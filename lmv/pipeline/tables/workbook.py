"""Excel workbooks, read by calamine."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import reduce
from itertools import islice
from pathlib import Path

import python_calamine as calamine

from lmv.errors import InputError, choices
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.grid import HEADER_SEARCH, Row, filled_rows, find_header, to_table
from lmv.pipeline.tables.spelling import fold
from lmv.pipeline.tables.table import Table

_Blanks = dict[int, list[bytes]]
_SHOWN = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v>([^<]*))?')


def read_workbook(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    """Of the visible sheets, the one whose header holds the most wanted names."""
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        given, names, scored = form.sheet or "", book.sheet_names, defaultdict(list)
        shown = [own.name for own in book.sheets_metadata if (own.typ, own.visible) == _SHOWN]
        for name in [n for n in names if fold(n) == fold(given)] if given else shown:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            if (head := list(islice(filled_rows(_rows(sheet, ".", {})), HEADER_SEARCH)))[1:]:
                scored[find_header([cells for _, cells in head], wanted)[1]].append(sheet)
    if len(best := scored[max(scored, default=0)]) != 1:
        found = f"several sheets with data: {[own.name for own in best]}." if best else ""
        cause = found or f"no data in a sheet {given or 'that is visible'}. {choices(given, names)}"
        raise InputError(f"{path.name} has {cause} Name one in data.sheet.")
    name = f"{path.name} (sheet {best[0].name!r})" if len(names) > 1 else path.name
    blanks = _uncalculated(path, names.index(best[0].name) + 1)
    table = to_table(name, _rows(best[0], form.decimal or ".", blanks), form, wanted)
    table.uncalculated = r"=formula in \w+" * bool(blanks)
    return table


def _uncalculated(path: Path, sheet: int) -> _Blanks:
    """By row, the columns of formulas saved with 0 or nothing for a value, which calamine hides."""
    with zipfile.ZipFile(path) as archive:
        parts, has = ("xl/workbook.xml", f"xl/worksheets/sheet{sheet}.xml"), archive.namelist()
        pending = {*parts} <= {*has} and b'fullCalcOnLoad="1"' in archive.read(parts[0])
        xml = archive.read(parts[1]) if pending else b""
    formulas, blanks = _FORMULA.findall(xml) if b"<f" in xml else [], defaultdict(list)
    for letters, row, _ in formulas if all(own[2] in b"0" for own in formulas) else ():
        blanks[int(row)].append(letters)
    return blanks


def _rows(sheet: calamine.CalamineSheet, decimal: str, blanks: _Blanks) -> Iterator[Row]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if sheet.start is None:
        return
    merged, above, first = defaultdict(list), list[str](), sheet.start[1]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for at in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[at + 1].append(left - first)
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for at, values in enumerate(rows, 1):
        cells = [_spell(value, decimal) for value in values]
        for j in merged.get(at, ()):
            if 0 <= j < len(cells):
                cells[j] = above[j]
        for letters in blanks.get(at, ()):
            j = reduce(lambda n, letter: 26 * n + letter - 64, letters, 0) - 1 - first
            if 0 <= j < len(cells):
                cells[j] = f"=formula in {letters.decode()}{at}"
        yield at, (above := cells)


def _spell(cell: object, decimal: str) -> str:
    """A cell as text that reads back exactly, so that sheets and text files share their rules."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        return _spell(cell / timedelta(days=1), decimal)
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)
