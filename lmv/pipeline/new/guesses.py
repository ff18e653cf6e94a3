"""What each column of a table is likely for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.errors import InputError
from lmv.pipeline.data.codes import are_names, find_codes
from lmv.pipeline.data.encoding import MAX_CATEGORIES
from lmv.pipeline.data.globe import LATITUDE, LIMITS, LONGITUDE
from lmv.pipeline.tables import Column, Table, fold

_ID = re.compile(
    r"(?i:(.*[\W_])?u?id|index|rownames|(sample|subject|patient)[\W_]?(id|n[or]|number)?)"
    r"|.*[a-z]I[Dd]"
)
_AXIS = re.compile(r"(?i)(.*[\W_])?([txyz]\b|time|step|day|week|month|age|depth|dose|east|north).*")
_NO_VALUE = {"?", "-", "--", ".", "missing", "n.a."}  # n.d. may be a low value, so it is not here
_NO_CATEGORY = {"NA", "N/A", "n/a", "NULL", "null"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing", ""}
# Classes are few whole values that recur. Only many names, or a long count, make an identifier.
_LEVELS, _ROWS_A_LEVEL, _GROUPS, _COUNTED = 10, 4, 10, 20
_LISTED, _VIEW = 25, 3  # the most inputs that are named one by one, and the fewest of a view
_FEW_VALUES = "A few whole values are taken for classes. Otherwise use multiview_regressor."

Entry = tuple[str, Any, str]
"""A key of the study, its value, and what was guessed for it."""


class Guesses:
    def __init__(self, table: Table, targets: list[str], classes: bool | None) -> None:
        self.table, self.targets = table, targets
        self.missing: dict[str, list[str]] = {}
        self.ids: list[str] = []
        self.excluded: dict[str, str] = {}
        self.inputs: dict[str, NDArray[Any]] = {}
        self.test: dict[str, Any] = {"fraction": 0.25}
        self.groups = ""
        self.classes, self.remark = self._read_targets(classes)
        for name in table.columns:
            if name not in targets:
                self._sort(name)
        if not self.inputs:
            reasons = " ".join(self.excluded.values())
            raise InputError(f"{table.name} has no column that can be an input. {reasons}")

    def _read_targets(self, classes: bool | None) -> tuple[bool, str]:
        columns, remark = list(map(self._column, self.targets)), ""
        if classes is None and any(own.kind() == "text" for own in columns):
            classes, remark = True, "The labels are text, so they are classes."
        elif classes is None:
            classes = len(columns) == 1 and _has_levels(self._read(columns[0], "number"))
            remark = _FEW_VALUES if classes else "The labels are taken for numbers, not classes."
        if classes and len(columns) > 1:
            raise InputError("--targets: a classifier takes one column. Write a study for each.")
        for column in columns:
            self._read(column, "class" if classes else "number")
        return classes, remark

    def _column(self, name: str) -> Column:
        """With the words for "no value" that it holds, unless the user has listed those."""
        if (column := self.table[name]).form.missing is not None:
            return column
        cells = set(column.text.unique().to_pylist()) if not column.typed else set()
        words = _NO_CATEGORY if column.kind() == "text" else _NO_VALUE
        return self._without(column, sorted(cells & words))

    def _without(self, column: Column, spellings: list[str]) -> Column:
        if not (every := [*(column.form.missing or ()), *spellings]):
            return column
        self.missing[column.name] = every
        return replace(column, form=replace(column.form, missing=every))

    def _read(self, column: Column, kind: str) -> NDArray[Any]:
        values = column.read("text" if kind == "class" else kind)
        if kind in ("number", "class") and column.form.missing != []:
            codes = find_codes(values) & ~column.holds(column.form.keep, values)
            if codes.any():
                spellings = column.text.filter(codes).unique().to_pylist()
                return self._without(column, spellings).read("text" if kind == "class" else kind)
        return values

    def _sort(self, name: str) -> None:
        column, named = self.table[name], bool(_ID.fullmatch(name))
        try:
            kind = (column := self._column(name)).kind()
            values = self._read(column, kind)
        except InputError as error:
            if not named:
                self.excluded[name] = str(error).removeprefix(f"{self.table.name}, ")
                return
            kind, values = "text", column.categories(exact=True)
        given = values[values != "" if (text := kind == "text") else ~np.isnan(values)]
        distinct = np.unique(values)
        words = {fold(own): own for own in distinct.tolist()} if text else {}
        tests = [words[own] for own in ("test", "testing") if own in words]
        whole = kind == "number" and np.isrealobj(given) and bool((given % 1 == 0).all())
        counter = (
            whole and len(values) >= _COUNTED and values[0] in (0, 1) and not _AXIS.fullmatch(name)
        )
        if len(distinct) < 2:
            self.excluded[name] = f"{name} is the same in every row."
        elif len(tests) == 1 and set(words) <= _SPLITS and "column" not in self.test:
            self.test = {"column": name, "value": tests[0]}
        elif column.categorical:
            self.inputs[name] = values
        elif named and (text or whole) and len(distinct) >= min(_GROUPS, len(values)):
            self.ids.append(name)
            if not self.groups and len(distinct) < len(values) == len(given):
                self.groups = name
        elif are_names(values) if text else counter and (np.diff(values) == 1).all():
            self.ids.append(name)
        elif text and len(distinct) > MAX_CATEGORIES:
            self.excluded[name] = f"{name} has too many categories."
        else:
            self.inputs[name] = values

    def data(self) -> Iterator[Entry]:
        """The keys of the data section, but for the file's own."""
        if self.missing:
            given = {"*": self.table.form.missing} if self.table.form.missing else {}
            yield "missing", given | self.missing, "These look like codes for a missing value."
        if self.ids:
            yield (
                "id",
                self.ids,
                "These name the rows. They go into the results, and are no inputs.",
            )
        if self.excluded:
            reasons = " ".join(list(self.excluded.values())[:_LISTED])
            yield "exclude", list(self.excluded), f"Left out: {reasons}"
        yield self._inputs()
        if pair := self._geographic():
            yield "geographic", pair, "These are taken for a latitude and a longitude."
        yield "targets", self.targets, ""
        if not self.classes:
            yield "transform", "auto", "Validation picks none or log, if all labels are above 0."
        share = "A quarter of the labelled rows is kept for the test."
        yield "test", self.test, share if "fraction" in self.test else "The file marks test rows."

    def _inputs(self) -> Entry:
        remark = "All other columns. Remove any that a new row will not have."
        levels = [n for n, v in self.inputs.items() if v.dtype.kind == "f" and _has_levels(v, 3)]
        if 0 < len(levels) <= _LISTED:
            remark += f" Taken for numbers, unless `categories` lists them: {', '.join(levels)}."
        alike = defaultdict(list)
        for name in self.inputs:
            alike[found[1] if (found := re.match(r"([^\W_]+)_", name)) else ""].append(name)
        stems = [stem for stem, own in alike.items() if stem and len(own) >= _VIEW]
        grouped = {name for stem in stems for name in alike[stem]}
        rest = [name for name in self.inputs if name not in grouped]
        apart = len(set(map(fold, [*stems, "other"]))) > len(stems) > 1
        if apart and len(rest) <= _LISTED and not grouped & set(self._geographic()):
            views = {stem: [f"{stem}_*"] for stem in stems} | ({"other": rest} if rest else {})
            return "views", views, f"{remark} Names that start alike make a view."
        return "inputs", list(self.inputs) if len(self.inputs) <= _LISTED else "*", remark

    def _geographic(self) -> list[str]:
        numbers = {name: own for name, own in self.inputs.items() if own.dtype.kind == "f"}
        found = [
            [n for n, own in numbers.items() if side.fullmatch(n) and not (abs(own) > limit).any()]
            for side, limit in zip((LATITUDE, LONGITUDE), LIMITS, strict=True)
        ]
        return [own[0] for own in found] if list(map(len, found)) == [1, 1] else []


def _has_levels(values: NDArray[Any], least: int = 2) -> bool:
    """Whether numbers are two whole values, or a short run of them, that each recur."""
    distinct = np.unique(given := values[~np.isnan(values)])
    few = np.isrealobj(values) and least <= len(distinct) <= min(
        _LEVELS, len(given) / _ROWS_A_LEVEL
    )
    return few and bool(
        (distinct % 1 == 0).all() and (len(distinct) == 2 or np.ptp(distinct) <= _LEVELS)
    )
