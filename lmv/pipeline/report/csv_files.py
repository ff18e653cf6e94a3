"""CSV files for users to open."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

from numpy.typing import NDArray

from lmv.errors import InputError

_FORMULA = re.compile(r"\s*[-=+@]")
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def write_csv(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Write UTF-8 with exact floats and NaN as an empty cell. A reader never sees half a file."""
    draft = path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        file = draft.open("w", encoding="utf-8", newline="")
        try:
            with file:
                write_rows(file, columns)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def write_rows(file: TextIO, columns: Mapping[str, NDArray[Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(column: NDArray[Any]) -> Iterable[object]:
    for value in column.tolist():
        if isinstance(value, complex) and value == value:
            # The brackets keep it from being a formula.
            value = f"({value.real}{value.imag:+}j)"
        if isinstance(value, str):
            yield _as_text(value)
        else:
            yield value if value == value else None  # NaN is an empty cell.


def _as_text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running the text as a formula."""
    text = text.replace("\r", "\n")  # The writer quotes only its own line end.
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
