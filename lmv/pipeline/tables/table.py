"""A file's columns by name. A column's cells are parsed and judged only when it is asked for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices
from lmv.errors import InputError, choices
from lmv.pipeline.tables.categories import to_categories
from lmv.pipeline.tables.cells import Column
from lmv.pipeline.tables.dates import to_days
from lmv.pipeline.tables.form import Format
from lmv.pipeline.tables.kinds import Kind, kind_of
from lmv.pipeline.tables.names import fold, matches, tidy
from lmv.pipeline.tables.numbers import has_decimal_commas, to_numbers


class Table:
    """Named columns of equal length. `rows` holds each row's number in the file.

    `data` holds an Arrow or NumPy array for each column. `arrays` gives the columns that an
    array's name stands for, `unusable` why a name gives none, and `hint` ends the message about
    an unknown name.
    """

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        data: Sequence[Any],
        rows: Indices,
        form: Format,
        *,
        arrays: Mapping[str, Sequence[int]] | None = None,
        unusable: Mapping[str, str] | None = None,
        hint: str = "",
    ) -> None:
        self.name, self.rows = name, rows
        self.columns = [tidy(column) for column in columns]
        self._data, self._form, self._hint = data, form, hint
        self._unusable = {tidy(key): reason for key, reason in (unusable or {}).items()}
        self._named: dict[str, list[tuple[str, Sequence[int]]]] = defaultdict(list)
        singles = [(column, [at]) for at, column in enumerate(self.columns)]
        for key, positions in [*singles, *(arrays or {}).items()]:
            self._named[fold(key)].append((tidy(key), positions))

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, pattern: str) -> list[str]:
        """The columns that a name, a shell pattern or an array's name stands for, in file order."""
        return [self.columns[at] for at in self._find(pattern)]

    def kind(self, column: str) -> Kind:
        """What the column holds. Stray words never make text of numbers or of dates."""
        if self._position(column) in self._categories:
            return "text"
        return kind_of(self._cells(column))

    def numbers(self, column: str) -> Array:
        """The column as finite floats, with NaN for a missing cell."""
        return to_numbers(self._cells(column), self._decimal_commas)

    def dates(self, column: str) -> Array:
        """The column as days since 1970-01-01, with NaN for a missing cell."""
        return to_days(self._cells(column))

    def text(self, column: str) -> NDArray[np.str_]:
        """The column as categories, each in its commonest spelling, with "" for a missing cell."""
        return to_categories(self._cells(column))

    def _cells(self, column: str) -> Column:
        at = self._position(column)
        return Column(self._data[at], self.name, self.columns[at], self.rows, self._form)

    @cached_property
    def _decimal_commas(self) -> bool:
        return has_decimal_commas(self._data)

    @cached_property
    def _categories(self) -> set[int]:
        return {at for pattern in self._form.categories for at in self._find(pattern)}

    def _position(self, column: str) -> int:
        found = self._find(column)
        if len(found) > 1:
            raise InputError(f"{self.name}: {column!r} stands for {len(found)} columns. Name one.")
        return found[0]

    def _find(self, pattern: str) -> Sequence[int]:
        key = fold(pattern)
        if key in self._named:
            return self._one_of(self._named[key], tidy(pattern))
        for name, reason in self._unusable.items():
            if matches(key, fold(name)) or key.rpartition("_")[0] == fold(name):
                raise InputError(f"{self.name}: {name!r} {reason}")
        names = [name for name in self.columns if matches(key, fold(name))]
        if not names:
            known = [entries[0][0] for entries in self._named.values()]
            raise InputError(
                f"{self.name} has no column {pattern!r}. {choices(pattern, known)}{self._hint}"
            )
        return [at for name in names for at in self._find(name)]

    def _one_of(self, entries: list[tuple[str, Sequence[int]]], spelling: str) -> Sequence[int]:
        """Among names that are equal but for case, the exact spelling decides."""
        exact = [entry for entry in entries if entry[0] == spelling] or entries
        if len(exact) > 1:
            names = [name for name, _ in exact]
            remedy = "" if len(set(names)) == 1 else ", or give the exact spelling in the study"
            raise InputError(
                f"{self.name} has {len(exact)} columns called {' and '.join(map(repr, names))}. "
                f"Rename one in the file{remedy}."
            )
        return exact[0][1]
