"""Rows to predict or to choose from, in the terms of the study's own file."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmv.arrays import Array, Indices, Mask, NamedArrays, Texts
from lmv.errors import InputError, choices, within
from lmv.inputs.dataframes import as_pandas, table_of
from lmv.pipeline.data.encoding import EncodedInputs
from lmv.pipeline.data.extract import read_cells, require_angles
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import Split
from lmv.pipeline.study.schema import Data, format_keys
from lmv.pipeline.tables import Format, Table, fold, read_table
from lmv.specs import from_fields, keys_of

_OF_ONE_FILE = ("sheet", "header_row", "unit_rows", "footer_rows")


class Query(NamedTuple):
    """Rows to predict: their input columns, and their numbers in the table of this name."""

    columns: NamedArrays
    numbers: Indices
    name: str = ""
    known: Array | None = None
    """A column for each target, in the file's units."""
    ids: Mapping[str, Texts] = {}
    groups: Array | None = None
    """The study's number for each row's group, a negative one if it is new, or NaN for none."""

    def take(self, rows: Indices) -> "Query":
        columns, ids = (
            {k: cells[rows] for k, cells in d.items()} for d in (self.columns, self.ids)
        )
        known, groups = (None if a is None else a[rows] for a in (self.known, self.groups))
        return Query(columns, self.numbers[rows], self.name, known, ids, groups)


class RowReader:
    """Reads new rows as the study's own were read."""

    def __init__(
        self,
        data: Data,
        source: Source,
        split: Split,
        encoded: EncodedInputs,
        convert: Callable[[Table, Source], Table] = lambda table, _: table,
    ) -> None:
        """`convert` gives new rows the cells that a store's release would have read."""
        self.data = data
        self.source = source
        self._split = split
        self._encoded = encoded
        self._convert = convert
        self.targets = source.targets
        self.inputs = list(dict.fromkeys([*encoded.columns, *source.regions]))

    def read(self, path: Path, keys: Mapping[str, str]) -> Table:
        """A file that is written like the study's own, but for these keys of its format."""
        return read_table(path, self._form(keys), self.inputs)

    def _form(self, keys: Mapping[str, str]) -> Format:
        with within("--format"):
            data = self.data
            shared = {key: getattr(data, key) for key in keys_of(Format) if key not in _OF_ONE_FILE}
            form = from_fields(Format, shared | format_keys(keys))
        # The study has settled which columns are categories, and which spellings are the same.
        return replace(form, categories=[], case_sensitive=["*"])

    def present(self, table: Table, names: Iterable[str] | None = None) -> list[str]:
        """The targets, or those of these names, that this table has a column for."""
        columns = set(map(fold, table.columns))
        wanted = self.targets if names is None else names
        return [name for name in wanted if fold(name) in columns]

    def rows(self, X: Any) -> Query:
        table = self._table(X)
        source = self.source
        usual = source.inputs | source.regions
        columns = {}
        for name in self.inputs:
            column = table[name]
            columns[name] = read_cells(column, source.kinds[name], usual[name])
            if source.kinds[name] == "number":
                column.require_same_unit(columns[name], name in source.percentages, usual[name])
        require_angles(table, source.geographic, columns)
        ids = {c: table[c].categories(exact=True) for c in self.present(table, source.ids)}
        return Query(columns, table.rows, table.name, ids=ids)

    def candidates(self, X: Any = None) -> tuple[Query, Mask]:
        """The rows of X or of the study's table, and the cells that need no label."""
        source = self.source
        split = self._split
        if X is None:
            # A budget plays at lacking labels, and those that it hides may be asked for.
            measured = split.known | (split.test & (self.data.test is not None))
            columns = source.inputs | source.regions
            rows = Query(columns, source.rows, source.name, ids=source.ids, groups=self._groups)
            return rows, measured
        table = self._table(X)
        measured = np.zeros((len(table), len(self.targets)), dtype=bool)
        for target in self.present(table):
            measured[:, self.targets.index(target)] = table[target].categories() != ""
        return self.rows(table), measured

    def goal_flags(self, goal: Any) -> Any:
        """A flag for each target, from a target's name, from flags, or by default."""
        if not isinstance(goal, str):
            return self.source.tested if goal is None else goal
        flags = np.array([fold(name) == fold(goal) for name in self.targets])
        if not flags.any():
            raise InputError(f"{goal!r} is no target. {choices(goal, self.targets)}")
        return flags

    @property
    def _groups(self) -> Array | None:
        """Those of the study's own rows, for a model that has any."""
        return None

    def frame(self, rows: Query) -> pd.DataFrame:
        regions = {column: rows.columns[column] for column in self.source.regions}
        with within(rows.name, ", "):
            return self._encoded.frame(rows.columns, regions)

    def _table(self, X: Any, name: str = "X", order: Sequence[str] = ()) -> Table:
        return self._convert(self._as_table(X, name, order), self.source)

    def _as_table(self, X: Any, name: str, order: Sequence[str]) -> Table:
        if isinstance(X, Table):
            return X
        if isinstance(X, str | os.PathLike):
            for note in (table := self.read(Path(X), {})).notes:
                warnings.warn(f"{table.name}: {note}", stacklevel=5)
            return table
        if not isinstance(X := as_pandas(X), pd.DataFrame | Mapping):
            order = list(order or self.inputs)
            if np.ndim(X) != 2 or np.shape(X)[1] != len(order):
                raise InputError(f"{name} must have a column for each of {order}, in that order.")
            X = pd.DataFrame(X, columns=order).infer_objects()
        frame = pd.DataFrame(X)
        levels = [level for level in frame.index.names if level in self.inputs and level not in X]
        return table_of(name, frame.reset_index(levels) if levels else frame, self._form({}))
