"""What each column of a table is likely for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import NamedArrays
from lmv.errors import InputError
from lmv.inputs.cells import CaseError
from lmv.inputs.encoding import MAX_CATEGORIES, are_names
from lmv.inputs.spelling import NO_VALUE
from lmv.pipeline.data.codes import find_codes
from lmv.pipeline.data.globe import LATITUDE, LIMITS, LONGITUDE
from lmv.pipeline.new.subjects import Recurring, recurring_columns, the_subjects
from lmv.pipeline.tables import Column, Table, fold

_SUBJECT = re.compile(r"(?i:(sample|subject|patient)[\W_]?(id|n[or]|number)?)")
_ID = re.compile(rf"(?i:(.*[\W_])?u?id|index|rownames|unnamed: 0)|{_SUBJECT.pattern}|.*[a-z]I[Dd]")
_AXIS = re.compile(r"(?i)(.*[\W_])?([txyz]\b|time|step|day|week|month|age|depth|dose|east|north).*")
_NO_CATEGORY = {"NA", "N/A", "n/a", "NULL", "null"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing", ""}
_SPLIT_FLAG = re.compile(r"(?:i[sn][\W_]?)?(?:(train)|test|hold[\W_]?out)(?:(?:ing)?[\W_]?set)?")
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}
_TELLING = 1.1  # the ratio of two errors from which a user should hear of both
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
        self.labels: list[NDArray[Any]] = []
        self.test: dict[str, Any] = {}
        self.validation: list[Entry] = []
        self._doubt = ""
        self._named: NamedArrays = {}
        """The identifiers that their names gave away."""
        self.classes, self.remark = self._read_targets(classes)
        for name in table.columns:
            if name not in targets:
                self._sort(name)
        self._find_subjects()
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
        self.labels = [self._read(column, "class" if classes else "number") for column in columns]
        return classes, remark

    def _column(self, name: str) -> Column:
        """With the words for "no value" that it holds, unless the user wants to keep them."""
        if (column := self.table[name]).typed or column.form.missing == []:
            return column
        words = set(NO_VALUE)
        if column.kind() == "text":  # a list of the user's own has settled that these are names
            words = set() if column.form.missing else _NO_CATEGORY
        cells = set(column.text.unique().to_pylist()) - set(column.form.keep)
        return self._without(column, sorted(cells & words))

    def _without(self, column: Column, spellings: list[str]) -> Column:
        if not spellings:
            return column
        self.missing.setdefault(column.name, []).extend(spellings)
        every = [*(column.form.missing or ()), *spellings]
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
        except CaseError:
            raise  # leaving the column out would hide the question
        except InputError as error:
            if not named:
                self.excluded[name] = str(error).removeprefix(f"{self.table.name}, ")
                return
            kind, values = "text", column.categories(exact=True)
        given = values[values != "" if (text := kind == "text") else ~np.isnan(values)]
        distinct = np.unique(values)
        whole = kind == "number" and np.isrealobj(given) and bool((given % 1 == 0).all())
        counter = (
            whole and len(values) >= _COUNTED and values[0] in (0, 1) and not _AXIS.fullmatch(name)
        )
        if len(distinct) < 2:
            self.excluded[name] = f"{name} is the same in every row."
        elif not self.test and len(distinct) <= len(_SPLITS) and (mark := _test_mark(column)):
            self.test = {"column": name, "value": mark}
        elif column.categorical:
            self.inputs[name] = values
        elif named and (text or whole) and len(distinct) >= min(_GROUPS, len(values)):
            self.ids.append(name)
            self._named[name] = values
        elif are_names(values) if text else counter and (np.diff(values) == 1).all():
            self.ids.append(name)
        elif text and len(distinct) > MAX_CATEGORIES:
            self.excluded[name] = f"{name} has too many categories."
        else:
            self.inputs[name] = values

    def _find_subjects(self) -> None:
        # An index that recurs counts the rows within a subject as often as it counts subjects.
        named = [name for name in self._named if fold(name) != "index"]
        named += filter(_SUBJECT.fullmatch, self.inputs)
        columns = recurring_columns(self.inputs | self._named, self.labels, named)
        if (subjects := the_subjects(columns)) is None:
            subjects_or_not = (column for column in columns if column.may_name_subjects)
            for column in islice(subjects_or_not, 1):
                self._doubt = self._doubt_about(column)
            return
        name = subjects.name
        remark = f"Rows with the same {name} look like one subject's, and are validated together."
        remark += self._both_errors(subjects)[0]
        remark += f" If new rows have known values of {name}, make it an input and remove this key."
        self.validation.append(("groups", name, remark))
        within = [c for c in columns if c.is_code and c.names_subjects and subjects.contains(c)]
        for column in dict.fromkeys([subjects, *within]):
            # The model needs an input, and keeps those that the user lists as categories.
            spare = len(self.inputs) > 1 and column.name not in self.table.form.categories
            if column.name in self.inputs and column.is_identifier and spare:
                del self.inputs[column.name]
                self.ids.append(column.name)

    def _both_errors(self, column: Recurring) -> tuple[str, bool]:
        """A sentence with the errors for known and for new values, and whether they differ."""
        known, new = column.errors(np.real(self.labels[0]))
        sentence = (
            f" A quick forest misses {self.targets[0]} by {known:.3g} in rows with a known "
            f"{column.name}, and by {new:.3g} with a new one."
        )
        return sentence * (known == known), new > _TELLING * known

    def _doubt_about(self, column: Recurring) -> str:
        errors, differ = self._both_errors(column)
        return differ * (
            f" It is unclear whether {column.name} names subjects.{errors} If new rows will have "
            f"new values of it, name it as `groups` under `validation`."
        )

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
        if self.test:
            remark = "This column seems to mark test rows. If it is an input, remove this key."
            yield "test", self.test, remark

    def _inputs(self) -> Entry:
        remark = "All other columns. Remove any that a new row will not have." + self._doubt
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
        # A pattern skips the column of the groups.
        every = ["*", *(name for _, name, _ in self.validation if name in self.inputs)]
        every_or_listed = list(self.inputs) if len(self.inputs) <= _LISTED else every
        return "inputs", "*" if every_or_listed == ["*"] else every_or_listed, remark

    def _geographic(self) -> list[str]:
        numbers = {name: own for name, own in self.inputs.items() if own.dtype.kind == "f"}
        found = [
            [n for n, own in numbers.items() if side.fullmatch(n) and not (abs(own) > limit).any()]
            for side, limit in zip((LATITUDE, LONGITUDE), LIMITS, strict=True)
        ]
        return [own[0] for own in found] if list(map(len, found)) == [1, 1] else []


def _test_mark(column: Column) -> str:
    """The value that marks the test rows, if the column is of train and test or a flag for one."""
    cells = column.categories(exact=True)
    words = {fold(cell).removesuffix(".0"): cell for cell in np.unique(cells).tolist()}
    marks = {"test", "testing"} if words.keys() <= _SPLITS else set()
    if (flag := _SPLIT_FLAG.fullmatch(fold(column.name))) and words.keys() <= _YES | _NO | {""}:
        marks = _NO if flag[1] else _YES
    found = [cell for word, cell in words.items() if word in marks]
    return found[0] if len(found) == 1 else ""


def _has_levels(values: NDArray[Any], least: int = 2) -> bool:
    """Whether numbers are two whole values, or a short run of them, that each recur."""
    distinct = np.unique(given := values[~np.isnan(values)])
    few = np.isrealobj(values) and least <= len(distinct) <= min(
        _LEVELS, len(given) / _ROWS_A_LEVEL
    )
    return few and bool(
        (distinct % 1 == 0).all() and (len(distinct) == 2 or np.ptp(distinct) <= _LEVELS)
    )
