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
        if opener is gzip.open:  # its size shows only by unpacking, which a seek does in no memory
            require_size(file.seek(int(FILE_BYTES) + 1), path.name, unpacked=False)
            file.seek(0)
        guess = chardet.detect(file.read(), max_bytes=int(FILE_BYTES), include_encodings=_ENCODINGS)
    if not (encoding := form.encoding or guess["encoding"]):
        raise ValueError("it is not text, nor named .xlsx, .parquet, .npz or .mat")
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            head = file.readlines(1_000_000)
            if is_arff(head):
                return read_arff(path.name, chain(head, file), form)
            return to_table(path.name, *_rows(path.name, head, file, form, wanted), wanted)
    except (UnicodeError, LookupError) as error:
        cause = f"{path.name} cannot be read as {encoding} text ({error})"
        raise InputError(f"{cause}. Save it as UTF-8, or set data.encoding.") from None


def _rows(
    name: str, head: list[str], rest: TextIO, form: Format, wanted: Sequence[str]
) -> tuple[Iterator[Row], Format]:
    lines: Iterable[str] = chain(head, rest)
    # GSLIB has a title, the number of columns, and a line for each one's name.
    count = int(found[1]) if head[1:] and (found := re.match(r"\s*(\d+)\s", head[1])) else 0
    names, first = head[2 : 2 + count], "".join(head[2 + count : 3 + count]).split()
    numeric = (all(map(NUMBER.fullmatch, line.split())) for line in names)
    if len(first) == count > 1 and all(map(NUMBER.fullmatch, first)) and not any(numeric):
        data = (" ".join(s.split()) * (i >= 2 + count) for i, s in enumerate(lines))
        names = [re.split(r"\s\s|\t", own.strip())[0] for own in names]  # a remark may follow
        return _split(name, data, " "), replace(form, columns=names, unit_rows=form.unit_rows or 0)
    head = head[:HEADER_SEARCH]
    separator = form.separator or _separator(head, wanted)
    if separator == " " and not form.separator:
        head, lines = list(map(_spaced, head)), map(_spaced, lines)
    requote = partial(_requoted, separator)
    head, lines = list(map(requote, head)), map(requote, lines)
    rows, sample = _split(name, lines, separator), _sample(head, separator)
    at = find_header(sample, wanted)[0] if sample else 0
    if (body := sample[at + 1 :]) and any(cells[-1].strip() for cells in body):
        # R names each row, but not the column of those names. With commas it also quotes them.
        # An unquoted decimal is a measurement, and its row has a cell too many.
        quoted = next(line for line in reversed(head) if line.strip()).startswith('"')
        named = len({row[0] for row in body if quoted or not re.fullmatch(r".*[.,]\d+", row[0])})
        like_r = separator in " \t" or quoted
        if like_r and named == len(body) and {len(c) - 1 for c in body} == {len(sample[at])}:
            rows = ((i, ["", *row] if row == sample[at] else row) for i, row in rows)
    if separator == " " and sample:  # a space that ends a row starts no cell
        rows = ((i, row[:-1] if row[len(sample[at]) :] == [""] else row) for i, row in rows)
    return rows, form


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

    def merit(separator: str) -> tuple[bool, int, bool]:
        lines = map(_spaced, head) if separator == " " else head
        rows = _sample(map(partial(_requoted, separator), lines), separator) or [[""]]
        at, found = find_header(rows, wanted)
        width = len(rows[(at + len(rows)) // 2])
        return found > 0 and len(rows[at]) == width > 1, found, min(len(rows[at]), width) > 1

    return max((dialect and dialect.delimiter) or ",", " ", key=merit)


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
