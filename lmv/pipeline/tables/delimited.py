"""Text files. chardet guesses the encoding and CleverCSV the separator."""

import csv
import gzip
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import chardet
import clevercsv

from lmv.errors import InputError
from lmv.inputs.spelling import NUMBER
from lmv.inputs.table import Table
from lmv.pipeline.tables.arff import is_arff, read_arff
from lmv.pipeline.tables.form import FILE_BYTES, Format, require_size
from lmv.pipeline.tables.grid import HEADER_SEARCH, Row, filled_rows, find_header, to_table

# A table has too few letters to tell more code pages apart: the guess would misread Western files.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_delimited(path: Path, form: Format, wanted: Sequence[str]) -> Table:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        if opener is gzip.open:
            # Only unpacking tells the size, and a seek unpacks without keeping the data.
            require_size(file.seek(int(FILE_BYTES) + 1), path.name, unpacked=False)
            file.seek(0)
        guess = chardet.detect(file.read(), max_bytes=int(FILE_BYTES), include_encodings=_ENCODINGS)
    encoding = form.encoding or guess["encoding"]
    if not encoding:
        raise ValueError("it is not text, nor named .xlsx, .parquet, .dta, .npz or .mat")
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            head = file.readlines(1_000_000)
            if is_arff(head):
                return read_arff(path.name, chain(head, file), form)
            rows, form = _rows(path.name, head, file, form, wanted)
            return to_table(path.name, rows, form, wanted)
    except (UnicodeError, LookupError) as error:
        cause = f"{path.name} cannot be read as {encoding} text ({error})"
        raise InputError(f"{cause}. Save it as UTF-8, or set data.encoding.") from None


def _rows(
    name: str, head: list[str], rest: TextIO, form: Format, wanted: Sequence[str]
) -> tuple[Iterator[Row], Format]:
    """The file's rows, and its format with any column names that the file declares."""
    lines: Iterable[str] = chain(head, rest)
    if names := _gslib_names(head):
        data = (" ".join(line.split()) * (i >= 2 + len(names)) for i, line in enumerate(lines))
        return _split(name, data, " "), replace(form, columns=names, unit_rows=form.unit_rows or 0)
    head = head[:HEADER_SEARCH]
    separator = form.separator or _separator(head, wanted)
    if separator == " " and not form.separator:
        head = list(map(_spaced, head))
        lines = map(_spaced, lines)
    requote = partial(_requoted, separator)
    head = list(map(requote, head))
    rows = _split(name, map(requote, lines), separator)
    sample = _sample(head, separator)
    if not sample:
        return rows, form
    header_at = find_header(sample, wanted).position
    header = sample[header_at]
    if _has_r_row_names(header, sample[header_at + 1 :], head, separator):
        rows = ((i, ["", *row] if row == header else row) for i, row in rows)
    if separator == " ":  # A space at the end of a row starts no cell.
        rows = ((i, row[:-1] if row[len(header) :] == [""] else row) for i, row in rows)
    return rows, form


def _gslib_names(head: list[str]) -> list[str]:
    """The column names of a GSLIB file, or none for any other file.

    GSLIB has a title, the number of columns, and a line for each column's name.
    """
    count_match = re.match(r"\s*(\d+)\s", head[1]) if len(head) > 1 else None
    count = int(count_match[1]) if count_match else 0
    name_lines = head[2 : 2 + count]
    first_row = "".join(head[2 + count : 3 + count]).split()
    numeric = (all(map(NUMBER.fullmatch, line.split())) for line in name_lines)
    if len(first_row) == count > 1 and all(map(NUMBER.fullmatch, first_row)) and not any(numeric):
        # A remark may follow the name.
        return [re.split(r"\s\s|\t", line.strip())[0] for line in name_lines]
    return []


def _has_r_row_names(
    header: list[str], body: list[list[str]], head: list[str], separator: str
) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R writes them.

    With commas, R also quotes the names. An unquoted decimal is no name but a measurement, whose
    row has a cell too many.
    """
    if not any(cells[-1].strip() for cells in body):
        return False
    quoted = next(line for line in reversed(head) if line.strip()).startswith('"')
    row_names = {row[0] for row in body if quoted or not re.fullmatch(r".*[.,]\d+", row[0])}
    like_r = separator in " \t" or quoted
    one_cell_more = all(len(cells) == len(header) + 1 for cells in body)
    return like_r and len(row_names) == len(body) and one_cell_more


def _spaced(line: str) -> str:
    return line.replace("\t", " ").strip() + "\n"


def _requoted(separator: str, line: str) -> str:
    """R's write.table marks a quote within a cell by a backslash, where CSV doubles it."""
    if '\\"' not in line:
        return line
    gap = re.escape(separator)
    cell = rf'(?: *"(?:[^"]|"")*"|[^"{gap}]*)'
    well_formed = re.compile(rf"(?:{cell}{gap})*+{cell}\s*").fullmatch
    doubled = line.replace('\\"', '""')
    return doubled if well_formed(doubled) and not well_formed(line) else line


def _sample(head: Iterable[str], separator: str) -> list[list[str]]:
    rows = csv.reader((line[:100_000] for line in head), delimiter=separator, skipinitialspace=True)
    return [cells for _, cells in filled_rows(enumerate(rows))]


def _separator(head: list[str], wanted: Sequence[str]) -> str:
    """Runs of spaces are the separator only where they show the study's columns better."""
    text = "".join(head)[:50_000].replace("\0", "")
    dialect = clevercsv.Detector().detect(text, delimiters=[",", ";", "\t", "|"])

    def score(separator: str) -> tuple[bool, int, bool]:
        lines = map(_spaced, head) if separator == " " else head
        rows = _sample(map(partial(_requoted, separator), lines), separator) or [[""]]
        at, matched = find_header(rows, wanted)
        header_width = len(rows[at])
        body_width = len(rows[(at + len(rows)) // 2])
        consistent = matched > 0 and header_width == body_width > 1
        return consistent, matched, min(header_width, body_width) > 1

    return max((dialect and dialect.delimiter) or ",", " ", key=score)


def _split(name: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Each row with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            # Two stray quotes make one cell of the rows between them, separators and all.
            for cell in cells if reader.line_num > line and len(cells) > 2 else ():
                if cell.count(separator) >= (len(cell.splitlines()) - 1) * (len(cells) - 1) > 0:
                    raise csv.Error(f"it runs on to row {reader.line_num}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f"{name}, row {line}: a cell does not end where it should ({error})"
        raise InputError(f"{cause}. Close or remove its quote, or set data.separator.") from None
