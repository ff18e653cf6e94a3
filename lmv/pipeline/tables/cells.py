"""One column's cells, with what a message needs to point at one of them."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.arrays import Indices, Mask
from lmv.errors import InputError
from lmv.pipeline.tables.form import Format

USUAL_GAPS = ("", "na", "n/a", "nan", "#n/a", "<na>", "null")


def fits(text: pa.Array, pattern: str) -> Mask:
    """Which cells are, as a whole, a match of this regular expression, whatever their case."""
    return np.asarray(pc.match_substring_regex(text, f"(?i)^(?:{pattern})$"))


def among(text: pa.Array, spellings: Iterable[str]) -> Mask:
    """Which cells are one of these spellings, whatever their case."""
    known = pa.array([spelling.strip().lower() for spelling in spellings], text.type)
    return np.asarray(pc.is_in(pc.utf8_lower(text), known))


@dataclass(frozen=True)
class Column:
    """`data` is an Arrow or NumPy array: text, or values of a type that the file declares."""

    data: Any
    file: str
    column: str
    rows: Indices
    form: Format

    @cached_property
    def values(self) -> pa.Array:
        return pa.array(self.data) if isinstance(self.data, np.ndarray) else self.data

    @property
    def typed(self) -> bool:
        """Whether the file declares the cells to be numbers."""
        return bool(pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type))

    @cached_property
    def text(self) -> pa.Array:
        """Each cell as trimmed text, which is empty where the file or `data.missing` says so."""
        try:
            text = pc.utf8_trim_whitespace(self.values.cast(pa.large_string()).fill_null(""))
        except pa.ArrowException:
            raise InputError(
                f"{self.file}: column {self.column!r} holds {self.values.type}. "
                "Save it as numbers, dates or text."
            ) from None
        return pc.if_else(among(text, self.form.missing), "", text) if self.form.missing else text

    @cached_property
    def filled(self) -> Mask:
        """The cells that are not missing, in a column of numbers or dates."""
        return ~among(self.text, USUAL_GAPS)

    def refuse(self, bad: Mask, problem: str, remedy: str) -> None:
        """Report the first bad cell, if there is one, and count the others."""
        found = np.flatnonzero(bad)
        if not len(found):
            return
        cell = reprlib.repr(self.text[found[0]].as_py())
        rows = ", ".join(map(str, self.rows[found[1:6]])) + (", …" if len(found) > 6 else "")
        others = f" (likewise {len(found) - 1:,} more: row {rows})" if rows else ""
        raise InputError(
            f"{self.file}, row {self.rows[found[0]]}, column {self.column!r}: "
            f"{cell} {problem}{others}. {remedy}"
        )
