"""Excel workbooks, read by calamine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from lmv.errors import InputError, choices
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.grid import HEADER_SEARCH, Row, filled_rows, find_header, to_table
from lmv.pipeline.tables.limits import require_archive_size
from lmv.pipeline.tables.names import fold
from lmv.pipeline.tables.table import Table


def read_workbook(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    require_archive_size(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if form.sheet is None:
            sheet = _sheet_with_data(path.name, book, wanted)
        else:
            sheet = _named_sheet(path.name, book, form.sheet)
        name = f"{path.name} (sheet {sheet.name!r})" if len(book.sheet_names) > 1 else path.name
    return to_table(name, _rows(sheet, form.decimal or "."), form, wanted)


def _named_sheet(file: str, book: CalamineWorkbook, given: str) -> CalamineSheet:
    for name in book.sheet_names:
        if fold(name) == fold(given):
            return book.get_sheet_by_name(name, load_merged_cells=True)
    raise InputError(
        f"data.sheet: {file} has no sheet {given!r}. {choices(given, book.sheet_names)}"
    )


def _sheet_with_data(file: str, book: CalamineWorkbook, wanted: Sequence[str]) -> CalamineSheet:
    """The one visible sheet whose header holds the most wanted names."""
    scored = []
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            head = list(islice(filled_rows(_rows(sheet, ".")), HEADER_SEARCH))
            if len(head) > 1:
                scored.append((find_header(head, wanted)[1], sheet))
    if not scored:
        raise InputError(f"{file} has no rows of data. If its sheet is hidden, set data.sheet.")
    most = max(score for score, _ in scored)
    best = [sheet for score, sheet in scored if score == most]
    if len(best) > 1:
        names = ", ".join(repr(sheet.name) for sheet in best)
        raise InputError(f"{file} has several sheets with data: {names}. Name one in data.sheet.")
    return best[0]


def _rows(sheet: CalamineSheet, decimal: str) -> Iterator[Row]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if sheet.start is None:
        return
    merged = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for at in range(top + 1, min(bottom, sheet.total_height) + 1):
            merged[at].append(left - sheet.start[1])
    above: list[str] = []
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for at, values in enumerate(rows):
        cells = [_spell(value, decimal) for value in values]
        for j in merged.get(at, ()):
            if 0 <= j < len(cells):
                cells[j] = above[j]
        above = cells
        yield at + 1, cells


def _spell(cell: object, decimal: str) -> str:
    """A cell as text that reads back exactly, so that sheets and text files share their rules."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell.value if isinstance(cell, CellError) else str(cell)
