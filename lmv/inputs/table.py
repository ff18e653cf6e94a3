"""A table's columns by name. A column's cells are parsed and judged only when it is asked for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmv.arrays import Indices
from lmv.errors import InputError, choices
from lmv.inputs.cells import Column, fits, likelier_mark
from lmv.inputs.notation import Notation
from lmv.inputs.spelling import fold, matches, tidy


class _NamedColumns(NamedTuple):
    """A column's or an array's name, with the indices of the columns that it stands for."""

    name: str
    indices: Sequence[int]


@dataclass(eq=False)
class Table:
    name: str
    columns: list[str]
    data: Sequence[Any]
    """An Arrow or NumPy array for each column."""
    rows: Indices
    """Each row's number in the file."""
    form: Notation
    arrays: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """For each matrix in the file, the indices of its columns."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """For each name in the file that gives no column, the reason."""
    hint: str = ""
    """Text that ends the message about an unknown name."""
    notes: Sequence[str] = ()
    """Notes on what was taken for something other than data."""
    uncalculated: str = ""
    """The pattern of the cells that stand for formulas without a value."""
    declared: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By column, the keys of `form` that the table itself gives."""
    empty_rows: Sequence[int] = ()
    """The numbers of the rows that have all their cells, but nothing in them."""
    advice: str = ""
    """Text that ends each message about a cell."""

    def __post_init__(self) -> None:
        self.columns = list(map(tidy, self.columns))
        self._named = defaultdict[str, list[_NamedColumns]](list)
        singles = [(name, [at]) for at, name in enumerate(self.columns)]
        for name, indices in [*singles, *self.arrays.items()]:
            self._named[fold(name)].append(_NamedColumns(tidy(name), indices))
        self.declared = {tidy(name): keys for name, keys in self.declared.items()}
        self._categories = {at for pattern in self.form.categories for at in self._find(pattern)}
        heads = [c[:1000] for c in self.data if getattr(c, "type", None) == pa.large_string()]
        text = pa.chunked_array(heads, pa.large_string()).fill_null("")
        self._mark = likelier_mark(pc.utf8_trim_whitespace(text))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Column:
        at, *others = self._find(name)
        if others:
            raise InputError(f"{self.name}: {name!r} stands for several columns. Name one.")
        return self.column_at(at)

    def column_at(self, at: int) -> Column:
        values = self.data[at]
        if isinstance(values, np.ndarray):
            if np.iscomplexobj(values):  # Arrow has no complex type.
                values = np.where(np.isnan(values), "", values.astype(complex).astype(str))
            values = pa.array(values, from_pandas=values.dtype.hasobject)
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if pa.types.is_decimal(values.type):  # A cast by way of text rounds correctly.
            values = values.cast("string").cast("f8")
        elif pa.types.is_duration(values.type):
            values = pa.array(np.array(values) / np.timedelta64(1, "D"))
        name = self.columns[at]
        form = self.form.of_column(name)
        categorical = at in self._categories
        if declared := self.declared.get(name):
            form = replace(form, **declared)
            categorical = categorical or "categories" in declared
        column = Column(
            values, self.name, name, self.rows, form, self._mark, categorical, self.advice
        )
        if self.uncalculated:
            remedy = "Open the file in a spreadsheet program, and save it again."
            column.refuse(fits(values, self.uncalculated), "was never calculated", remedy)
        return column

    def select(self, pattern: str) -> list[str]:
        """The columns that a name, a shell pattern or an array's name stands for, in file order."""
        return [self.columns[at] for at in self._find(pattern)]

    def _find(self, pattern: str) -> Sequence[int]:
        key = fold(pattern)
        if entries := self._named.get(key):
            # Among names that are equal but for case, the exact spelling decides.
            exact = [entry for entry in entries if entry.name == tidy(pattern)] or entries
            if len(exact) == 1:
                return exact[0].indices
            names = [repr(entry.name) for entry in exact]
            cause = f"{self.name} has {len(names)} columns called {' and '.join(names)}"
            other = ", or give the exact spelling in the study" * (len(set(names)) > 1)
            raise InputError(f"{cause}. Rename one in the file{other}.")
        for name, reason in self.unusable.items():
            if matches(key, fold(name)) or key.rpartition("_")[0] == fold(name):
                raise InputError(f"{self.name}: {name!r} {reason}")
        names = [name for name in self.columns if matches(key, fold(name))]
        if not names:
            remedy = choices(pattern, (entries[0].name for entries in self._named.values()))
            raise InputError(f"{self.name} has no column {pattern!r}. {remedy}{self.hint}")
        return [at for name in names for at in self._find(name)]
