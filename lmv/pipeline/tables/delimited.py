"""CSV and TSV. chardet guesses the encoding and CleverCSV the separator."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

import chardet
import clevercsv

from lmv.errors import InputError
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.grid import HEADER_SEARCH, Row, to_table
from lmv.pipeline.tables.table import Table

# A table has too few letters to tell one code page from another: given more, the guess misreads
# ordinary Western files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_ADVICE = " If it is split wrongly or garbled, set data.separator or data.encoding."


def read_delimited(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    encoding = form.encoding or _encoding(path.read_bytes())
    try:
        with path.open(encoding=encoding, newline="") as file:
            separator = form.separator or _separator(file)
            file.seek(0)
            return to_table(path.name, _rows(path.name, file, separator), form, wanted, _ADVICE)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path.name} cannot be read as {encoding} text ({error}). "
            "Save it as UTF-8, or name its encoding in data.encoding."
        ) from None


def _encoding(raw: bytes) -> str:
    guess = chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)
    if guess["encoding"] is None:
        raise ValueError("it is not text")
    return guess["encoding"]


def _separator(file: TextIO) -> str:
    sample = "".join(islice(file, HEADER_SEARCH))[:50_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _rows(name: str, file: TextIO, separator: str) -> Iterator[Row]:
    """Each row with the line on which it starts."""
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _swallows_rows(cells, separator):
                raise csv.Error(f"it runs on to row {reader.line_num}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, row {line}: a cell does not end where it should ({error}). Close or remove "
            "its opening quote, or set data.separator if the cells were split wrongly."
        ) from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Two stray quotes make one cell of the rows between them, separators and all."""
    return len(cells) > 2 and any(
        cell.count(separator) >= (len(cell.splitlines()) - 1) * (len(cells) - 1) > 0
        for cell in cells
    )
