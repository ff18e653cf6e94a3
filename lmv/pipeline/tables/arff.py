"""Weka's ARFF. SciPy's and liac-arff's readers each refuse some of its types and quotes."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.errors import InputError
from lmv.inputs.spelling import fold
from lmv.inputs.table import Table
from lmv.pipeline.tables.form import Format

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.I)
_DATA = re.compile(r"\s*@data\s*(%.*)?\s*", re.I)
# A token is a comment, a quoted cell, a bare cell or a comma. Weka separates cells by any white
# space, but some files have bare cells with spaces, so spaces separate only in rows without commas.
_TOKENS = re.compile(rf"""%.*|{_QUOTED}|[^,%\s](?:[^,%\t]*[^,%\s])?|,""")
_SPACED_TOKENS = re.compile(rf"%.*|{_QUOTED}|[^%\s]+")
_JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_JAVA_FIELDS |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "a": "%p", "mm": "%M"}
_JAVA_FIELDS |= {"ss": "%S", "SSS": "%f", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z"}


def is_arff(head: list[str]) -> bool:
    starts = (line.lstrip()[:10].lower() for line in head)
    return "@attribute" in starts and any(map(_DATA.fullmatch, head))


def read_arff(name: str, lines: Iterable[str], form: Format) -> Table:
    """The file declares its columns, so every line after `@data` is a row or a comment."""
    numbered = enumerate(lines, 1)
    names = []
    declared = {}
    for _, line in numbered:
        if _DATA.fullmatch(line):
            break
        if attribute := _ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            declared[names[-1]] = _notation(names[-1], attribute[2].strip())
    rows = _rows(name, numbered, len(names))
    row_type = pa.large_list(pa.large_string())
    numbers = []
    chunks = []
    # Rows go to Arrow in batches, since Python's strings take several times their length in memory.
    while batch := dict(islice(rows, 256)):
        numbers += list(batch)
        chunks.append(pa.array(list(batch.values()), row_type))
    body = slice(form.unit_rows, max(0, len(numbers) - (form.footer_rows or 0)))
    numbers = numbers[body]
    records = pa.chunked_array(chunks, row_type)[body]
    data = [pc.list_element(records, j).combine_chunks() for j in range(len(names))]
    return Table(name, names, data, np.array(numbers, np.intp), form, declared=declared)


def _notation(name: str, declaration: str) -> dict[str, Any]:
    """The `Notation` keywords with which a column of this ARFF type is read."""
    if declaration.startswith("{"):
        values = _cells(declaration[1:].rpartition("}")[0])
        differ_in_case = len(set(map(fold, values))) < len(set(values))
        return {"categories": [name]} | ({"case_sensitive": ["*"]} if differ_in_case else {})
    if pattern := re.match(rf"date\s+({_QUOTED}|[^%\s]+)", declaration, re.I):
        return {"date_format": re.sub(r"'(.*?)'|(\w)\2*", _directive, _unquoted(pattern[1]))}
    return {}


def _directive(field: re.Match[str]) -> str:
    """Translate one field of a Java date format, where literal text is quoted, for strptime."""
    return _JAVA_FIELDS.get(field[0], field[0]) if field[1] is None else field[1]


def _rows(
    name: str, lines: Iterable[tuple[int, str]], width: int
) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        if line.lstrip().startswith("{"):
            raise InputError(f"{name}, row {number}, is sparse. Save the file as dense ARFF.")
        cells = _cells(line.strip())
        if cells and len(cells) < width and "," not in re.sub(rf"%.*|{_QUOTED}", "", line):
            cells = [_unquoted(cell) for cell in _SPACED_TOKENS.findall(line) if cell[0] != "%"]
        if cells[width:] == [""]:  # a comma that ends a row starts no cell
            cells.pop()
        if cells and len(cells) != width:
            cause = f"{name}, row {number} should have {width} cells but has {len(cells)}"
            raise InputError(f"{cause}. Quote a cell that holds a comma, a tab or a %.")
        if cells:
            yield number, cells


def _cells(line: str) -> list[str]:
    cells = list[str]()
    after_comma = False
    for token in _TOKENS.findall(line):
        if token == ",":
            cells += [""] * (after_comma or not cells)
            after_comma = True
        elif token[0] != "%":
            cells.append(_unquoted(token))
            after_comma = False
    return cells + [""] * after_comma


def _unquoted(token: str) -> str:
    """Only a bare question mark is a missing value."""
    if token[0] in "'\"" and token[1:].endswith(token[0]):
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    return "" if token == "?" else token
