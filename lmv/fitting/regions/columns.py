"""Reading X for a localised model: its points, and the one region that each row is in."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from lmv.arrays import Indices, Mask
from lmv.errors import InputError, within
from lmv.fitting.regions.keywords import Region, listed, tested_columns
from lmv.hilbert.sample import Sample
from lmv.inputs.dataframes import Name, as_pandas, named_columns, position
from lmv.inputs.encoder import Encoder, go_by_name
from lmv.inputs.encoding import are_names


@dataclass(frozen=True, eq=False)
class RegionReader:
    """How the columns of X are read: some are the points, and some give each row's region."""

    regions: Mapping[str, Region]
    names: list[Hashable]
    encoder: Encoder
    """It reads the columns that kernels see."""

    @classmethod
    def of(cls, regions: Mapping[str, Region], X: Any, inputs: Sequence[Name] | None) -> Self:
        """By default the inputs are the columns that no `where` tests by equality.

        Text that names each row is left out too.
        """
        table = _table(X)
        names: list[Hashable] = list(table)
        if inputs is not None:
            chosen = [position(name, names, "inputs: X") for name in inputs]
        else:
            markers = {
                position(key, names, f"regions: {name}: where: X")
                for name, region in regions.items()
                for key, test in region.tests.items()
                if not isinstance(test, Mapping)
            }
            chosen = [at for at in range(len(names)) if at not in markers]
            chosen = [at for at in chosen if not _names_the_rows(table.iloc[:, at])]
        if not chosen:
            raise InputError("inputs: X has no column left for the kernels. Name the inputs.")
        with within("inputs"):
            return cls(regions, names, Encoder.of(table, [np.array(chosen)]))

    def read(self, X: Any) -> Sample:
        table = self._named(X)
        regions = _assign(self.regions, X, table)
        try:
            return Sample(self.encoder(table), np.ones(1), regions)
        except ValueError as error:
            raise InputError(f"inputs: {str(error).splitlines()[0]}") from None

    def _named(self, X: Any) -> pd.DataFrame:
        """X with its columns as they were at the fit. A data frame's are matched by name."""
        table = _table(X)
        if isinstance(as_pandas(X), pd.DataFrame) and go_by_name(list(table), self.names):
            markers = [position(key, self.names, "X") for key in self._tested()]
            named_columns(table, [self.names[at] for at in [*self.encoder.views[0], *markers]])
            return table.reindex(columns=pd.Index(self.names))
        if table.shape[1] != len(self.names):
            raise InputError(
                f"X has {table.shape[1]} features, but lmv is expecting {len(self.names)} "
                "features as input. Give the columns of the fit."
            )
        return table.set_axis(self.names, axis=1)

    def _tested(self) -> list[Name]:
        return [
            key for key in tested_columns(self.regions) if key in self.names or isinstance(key, int)
        ]


def _table(X: Any) -> pd.DataFrame:
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        # As objects, rows that mix text and numbers keep their numbers.
        rows = np.array(X, dtype=object) if isinstance(X, list) else X
        X = pd.DataFrame(check_array(rows, dtype=None, ensure_all_finite=False))
    if not X.columns.is_unique:
        raise InputError("X has two columns of one name. Rename one.")
    table: pd.DataFrame = X.infer_objects()
    return table


def _names_the_rows(column: "pd.Series[Any]") -> bool:
    is_text = pd.api.types.infer_dtype(column) == "string"
    return is_text and are_names(column.fillna("").to_numpy(str))


def _assign(regions: Mapping[str, Region], X: Any, table: pd.DataFrame) -> Indices:
    """The region of each row. A function gets X as it was given, and other tests read the table."""
    inside = np.array([_members(name, regions, X, table) for name in regions])
    inside &= ~_ceded(regions, inside)
    wrong = np.flatnonzero(inside.sum(axis=0) != 1)
    if len(wrong):
        raise InputError(_misplaced(regions, table, wrong, inside[:, wrong[0]]))
    return np.asarray(inside.argmax(axis=0))


def _members(name: str, regions: Mapping[str, Region], X: Any, table: pd.DataFrame) -> Mask:
    region = regions[name]
    if callable(region.where):
        flags = np.asarray(region.where(X))
        if flags.shape != (len(table),) or flags.dtype != bool:
            raise InputError(f"regions: {name}: `where` must give true or false for each row of X.")
        return flags
    flags = np.ones(len(table), dtype=bool)
    for key, test in region.tests.items():
        column = _column(table, key, f"regions: {name}: where: X")
        if isinstance(test, Mapping):
            flags &= _between(column, test)
        else:
            flags &= _among(column, test, _case_tells_apart(regions, key, test))
    return flags


def _ceded(regions: Mapping[str, Region], inside: Mask) -> Mask:
    """A value at which one range ends and another starts belongs to the one that starts."""
    ranges = [
        (i, key, test)
        for i, region in enumerate(regions.values())
        for key, test in region.tests.items()
        if isinstance(test, Mapping)
    ]
    ceded = np.zeros_like(inside)
    for (i, key, ending), (j, other, starting) in permutations(ranges, 2):
        if key == other and ending.get("to", math.inf) == starting.get("from"):
            ceded[i] |= inside[j]
    return ceded


def _column(table: pd.DataFrame, key: Name, what: str = "X") -> "pd.Series[Any]":
    return table.iloc[:, position(key, list(table), what)]


def _between(column: "pd.Series[Any]", ends: Mapping[str, float]) -> Mask:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    low = ends.get("from", -math.inf)
    high = ends.get("to", math.inf)
    return np.asarray((low <= values) & (values <= high))


def _case_tells_apart(regions: Mapping[str, Region], key: Name, test: Any) -> bool:
    """Whether another region asks for one of these values in another case, as CO beside Co."""
    tests = (region.tests.get(key, []) for region in regions.values())
    others = (listed(other) for other in tests if not isinstance(other, Mapping))
    spelt_otherwise = (value for other in others for value in other if value not in listed(test))
    return not set(map(_plain, listed(test))).isdisjoint(map(_plain, spelt_otherwise))


def _among(column: "pd.Series[Any]", test: Any, keep_case: bool) -> Mask:
    wanted = {_plain(value, keep_case) for value in listed(test)}
    codes, values = pd.factorize(column.to_numpy())
    # An empty cell has the code −1, and is in no region.
    return np.array([*(_plain(value, keep_case) in wanted for value in values), False])[codes]


def _plain(value: object, keep_case: bool = False) -> str | float:
    """What is compared: a number's value, or else text without case and outer spaces."""
    text = str(value).strip() if keep_case else str(value).strip().casefold()
    try:
        return text if text == "nan" else float(text)
    except ValueError:
        return text


def _misplaced(
    regions: Mapping[str, Region], table: pd.DataFrame, wrong: Indices, inside: Mask
) -> str:
    keys = tested_columns(regions)
    cells = [f"{key} = {_column(table, key).iloc[wrong[0]]}" for key in keys]
    names = [repr(name) for name, flag in zip(regions, inside, strict=True) if flag]
    place = f"more than one region: {' and '.join(names)}" if names else "no region"
    return (
        f"regions: row {wrong[0]} of X ({', '.join(['counted from 0', *cells])}) is in {place}. "
        f"Change `where` so that each row is in exactly one; {len(wrong)} of {len(table)} are not."
    )
