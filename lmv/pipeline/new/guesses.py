"""What each column of a table is likely for."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Mask, NamedArrays
from lmv.errors import InputError
from lmv.inputs.cells import CaseError
from lmv.inputs.encoding import MAX_CATEGORIES, are_names, is_empty
from lmv.inputs.spelling import NO_VALUE
from lmv.pipeline.data.codes import find_codes
from lmv.pipeline.data.globe import LATITUDE, LIMITS, LONGITUDE
from lmv.pipeline.data.measures import read_weights
from lmv.pipeline.new.subjects import Recurring, recurring_columns, subject_column
from lmv.pipeline.tables import Column, Table, fold

_SUBJECT = re.compile(r"(?i:(sample|subject|patient)[\W_]?(id|n[or]|number)?)")
_ID = re.compile(rf"(?i:(.*[\W_])?u?id|index|rownames|unnamed: 0)|{_SUBJECT.pattern}|.*[a-z]I[Dd]")
_AXIS = re.compile(r"(?i)(.*[\W_])?([txyz]\b|time|step|day|week|month|age|depth|dose|east|north).*")
_ERROR = r"(?:s\.?[de]\.?|sem|std(?:[\W_]?(?:dev|err))?|sigma|err(?:or)?|unc(?:ertainty)?)"
_LONE_ERROR = r"sem|std[\W_]?err(?:or)?|standard[\W_]error"  # sd or error alone may be anything
_WEIGHTS = r"sample_weights?|(?:case|row|label)[\W_]?weights?|weights|n[\W_]?rep(?:licate)?s"
_NO_CATEGORY = {"NA", "N/A", "n/a", "NULL", "null"}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing", ""}
_SPLIT_FLAG = re.compile(r"(?:i[sn][\W_]?)?(?:(train)|test|hold[\W_]?out)(?:(?:ing)?[\W_]?set)?")
_YES = {"1", "true", "yes"}
_NO = {"0", "false", "no"}
_NOTABLE_RATIO = 1.1  # The user is warned if new subjects' error is this many times known ones'.
# Whole numbers are taken for classes if there are few distinct ones, and each recurs.
_MOST_LEVELS = 10
_ROWS_PER_LEVEL = 4
# An identifier needs this many distinct values, and a row counter this many rows.
_FEWEST_IDS = 10
_FEWEST_COUNTED = 20
_MOST_LISTED = 25  # More inputs than this are given by a pattern, and not one by one.
_FEWEST_IN_VIEW = 3
_FEW_VALUES = "A few whole values are taken for classes. Otherwise use multiview_regressor."


class StudyEntry(NamedTuple):
    """A key of the study, its value, and a remark on what was guessed for it."""

    key: str
    value: Any
    remark: str = ""


class Guesses:
    """The role of each column of a table: input, target, identifier, test mark or excluded."""

    def __init__(self, table: Table, targets: list[str], classes: bool | None) -> None:
        self.table = table
        self.targets = targets
        self.missing: dict[str, list[str]] = {}
        self.ids: list[str] = []
        self.excluded: dict[str, str] = {}
        self.inputs: dict[str, NDArray[Any]] = {}
        self.labels: list[NDArray[Any]] = []
        self.test: dict[str, Any] = {}
        self.validation: list[StudyEntry] = []
        self._subject_warning = ""
        self._measuring: list[str] = []
        """The columns of errors or weights."""
        self._named_ids: NamedArrays = {}
        """The columns that were recognised as identifiers by their names."""
        self.classes, self.remark = self._read_targets(classes)
        self.measures = list(self._find_measures())
        taken = [*targets, *self._measuring]
        for name in table.columns:
            if name not in taken:
                self._assign_role(name)
        self._find_subjects()
        if not self.inputs:
            reasons = " ".join(self.excluded.values())
            raise InputError(f"{table.name} has no column that can be an input. {reasons}")

    def _read_targets(self, classes: bool | None) -> tuple[bool, str]:
        """Read the labels. Return whether they are classes, and a remark if that is a guess."""
        columns = list(map(self._column, self.targets))
        remark = ""
        if classes is None and any(column.kind() == "text" for column in columns):
            classes = True
            remark = "The labels are text, so they are classes."
        elif classes is None:
            is_plain = len(columns) == 1 and not columns[0].sides.any()
            classes = is_plain and _has_levels(self._read(columns[0], "number"))
            remark = _FEW_VALUES if classes else "The labels are taken for numbers, not classes."
        if classes and len(columns) > 1:
            raise InputError("--targets: a classifier takes one column. Write a study for each.")
        self.labels = [self._read(column, "class" if classes else "number") for column in columns]
        return classes, remark

    def _find_measures(self) -> Iterator[StudyEntry]:
        """The columns that are named as the labels' errors or weights, and that can be those."""
        labelled = ~is_empty(np.column_stack(self.labels))

        def find(pattern: str, rows: Mask) -> str:
            for name in self.table.columns:
                if name not in self.targets and re.fullmatch(pattern, fold(name)):
                    with suppress(InputError):
                        read_weights(self.table[name], rows & self.table[name].filled)
                        self._measuring.append(name)
                        return name
            return ""

        errors: dict[str, str] = {}
        for target, rows in zip(self.targets, labelled.T, strict=True):
            own = re.escape(fold(target))
            pattern = rf"{own}[\W_]*{_ERROR}\W*|{_ERROR}[\W_]+{own}\W*"
            pattern += f"|{_LONE_ERROR}" * (len(self.targets) == 1)
            name = "" if self.classes else find(pattern, rows & (self.table[target].sides == 0))
            errors |= {target: name} if name else {}
        if errors:
            yield StudyEntry("errors", errors, "These look like the labels' standard errors.")
        if name := find(_WEIGHTS, np.any(labelled, axis=1)):
            remark = "This column seems to say how much each row counts. If not, make it an input."
            yield StudyEntry("weights", name, remark)

    def _column(self, name: str) -> Column:
        """The column with its words for "no value" read as missing, unless the user keeps them."""
        column = self.table[name]
        if column.typed or column.form.missing == []:
            return column
        words = set(NO_VALUE)
        if column.kind() == "text":  # If the user lists missing values, all else is a category.
            words = set() if column.form.missing else _NO_CATEGORY
        cells = set(column.text.unique().to_pylist()) - set(column.form.keep)
        return self._with_missing(column, sorted(cells & words))

    def _with_missing(self, column: Column, spellings: list[str]) -> Column:
        if not spellings:
            return column
        self.missing.setdefault(column.name, []).extend(spellings)
        missing = [*(column.form.missing or ()), *spellings]
        return replace(column, form=replace(column.form, missing=missing))

    def _read(self, column: Column, kind: str) -> NDArray[Any]:
        values = column.read("text" if kind == "class" else kind)
        if kind in ("number", "class") and column.form.missing != []:
            codes = find_codes(values) & ~column.holds(column.form.keep, values)
            codes &= column.sides == 0
            if codes.any():
                spellings = column.text.filter(codes).unique().to_pylist()
                return self._with_missing(column, spellings).read(
                    "text" if kind == "class" else kind
                )
        return values

    def _assign_role(self, name: str) -> None:
        column = self.table[name]
        named = bool(_ID.fullmatch(name))
        try:
            column = self._column(name)
            kind = column.kind()
            values = self._read(column, kind)
        except CaseError:
            raise  # Leaving the column out would hide that the user has to decide.
        except InputError as error:
            if not named:
                self.excluded[name] = str(error).removeprefix(f"{self.table.name}, ")
                return
            kind = "text"
            values = column.categories(exact=True)
        text = kind == "text"
        given = values[values != "" if text else ~np.isnan(values)]
        distinct = np.unique(values)
        whole = kind == "number" and np.isrealobj(given) and bool((given % 1 == 0).all())
        may_count_rows = (
            whole
            and len(values) >= _FEWEST_COUNTED
            and values[0] in (0, 1)
            and not _AXIS.fullmatch(name)
        )
        may_mark_tests = not self.test and 2 <= len(distinct) <= len(_SPLITS)
        mark = _test_mark(column) if may_mark_tests else ""
        if len(distinct) < 2:
            self.excluded[name] = f"{name} is the same in every row."
        elif mark:
            self.test = {"column": name, "value": mark}
        elif column.categorical:
            self.inputs[name] = values
        elif named and (text or whole) and len(distinct) >= min(_FEWEST_IDS, len(values)):
            self.ids.append(name)
            self._named_ids[name] = values
        elif are_names(values) if text else may_count_rows and (np.diff(values) == 1).all():
            self.ids.append(name)
        elif text and len(distinct) > MAX_CATEGORIES:
            self.excluded[name] = f"{name} has too many categories."
        else:
            self.inputs[name] = values

    def _find_subjects(self) -> None:
        # An index that recurs counts the rows within a subject as often as it counts subjects.
        named = [name for name in self._named_ids if fold(name) != "index"]
        named += filter(_SUBJECT.fullmatch, self.inputs)
        columns = recurring_columns(self.inputs | self._named_ids, self.labels, named)
        subjects = subject_column(columns)
        if subjects is None:
            candidate = next((column for column in columns if column.may_name_subjects), None)
            if candidate:
                self._subject_warning = self._warning_about(candidate)
            return
        name = subjects.name
        remark = f"Rows with the same {name} look like one subject's, and are validated together."
        remark += self._both_errors(subjects)[0]
        remark += f" The model learns a level for each {name}, and `lmv predict` uses it."
        self.validation.append(StudyEntry("groups", name, remark))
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
        return sentence * (not np.isnan(known)), new > _NOTABLE_RATIO * known

    def _warning_about(self, column: Recurring) -> str:
        errors, differ = self._both_errors(column)
        return differ * (
            f" It is unclear whether {column.name} names subjects.{errors} If new rows will have "
            f"new values of it, name it as `groups` under `validation`."
        )

    def data(self) -> Iterator[StudyEntry]:
        """The keys of the data section, except those that say how to read the file."""
        if self.missing:
            given = {"*": self.table.form.missing} if self.table.form.missing else {}
            remark = "These look like codes for a missing value."
            yield StudyEntry("missing", given | self.missing, remark)
        if self.ids:
            remark = "These name the rows. They go into the results, and are no inputs."
            yield StudyEntry("id", self.ids, remark)
        if self.excluded:
            reasons = " ".join(list(self.excluded.values())[:_MOST_LISTED])
            yield StudyEntry("exclude", list(self.excluded), f"Left out: {reasons}")
        yield self._inputs()
        if pair := self._geographic():
            yield StudyEntry("geographic", pair, "These are taken for a latitude and a longitude.")
        yield StudyEntry("targets", self.targets)
        yield from self.measures
        if self.test:
            remark = "This column seems to mark test rows. If it is an input, remove this key."
            yield StudyEntry("test", self.test, remark)

    def _inputs(self) -> StudyEntry:
        remark = (
            "All other columns. Remove any that a new row will not have." + self._subject_warning
        )
        levels = [n for n, v in self.inputs.items() if v.dtype.kind == "f" and _has_levels(v, 3)]
        if 0 < len(levels) <= _MOST_LISTED:
            remark += f" Taken for numbers, unless `categories` lists them: {', '.join(levels)}."
        by_stem = defaultdict(list)
        for name in self.inputs:
            prefix = re.match(r"([^\W_]+)_", name)
            by_stem[prefix[1] if prefix else ""].append(name)
        stems = [stem for stem, names in by_stem.items() if stem and len(names) >= _FEWEST_IN_VIEW]
        grouped = {name for stem in stems for name in by_stem[stem]}
        rest = [name for name in self.inputs if name not in grouped]
        distinct_stems = len(set(map(fold, [*stems, "other"]))) > len(stems) > 1
        if distinct_stems and len(rest) <= _MOST_LISTED and not grouped & set(self._geographic()):
            views = {stem: [f"{stem}_*"] for stem in stems} | ({"other": rest} if rest else {})
            return StudyEntry("views", views, f"{remark} Names that start alike make a view.")
        if len(self.inputs) <= _MOST_LISTED:
            inputs = list(self.inputs)
        else:
            # A pattern skips the column of the groups, so that is named as well.
            inputs = [
                "*",
                *(entry.value for entry in self.validation if entry.value in self.inputs),
            ]
        return StudyEntry("inputs", "*" if inputs == ["*"] else inputs, remark)

    def _geographic(self) -> list[str]:
        """The latitude and the longitude, if exactly one input has the name and range of each."""
        numbers = {name: cells for name, cells in self.inputs.items() if cells.dtype.kind == "f"}
        pair = []
        for pattern, limit in zip((LATITUDE, LONGITUDE), LIMITS, strict=True):
            names = [
                name
                for name, cells in numbers.items()
                if pattern.fullmatch(name) and not (abs(cells) > limit).any()
            ]
            if len(names) != 1:
                return []
            pair += names
        return pair


def _test_mark(column: Column) -> str:
    """The value that marks the test rows, if the column holds train and test or flags one."""
    cells = column.categories(exact=True)
    words = {fold(cell).removesuffix(".0"): cell for cell in np.unique(cells).tolist()}
    marks = {"test", "testing"} if words.keys() <= _SPLITS else set()
    flag = _SPLIT_FLAG.fullmatch(fold(column.name))
    if flag and words.keys() <= _YES | _NO | {""}:
        marks = _NO if flag[1] else _YES
    marking = [cell for word, cell in words.items() if word in marks]
    return marking[0] if len(marking) == 1 else ""


def _has_levels(values: NDArray[Any], least: int = 2) -> bool:
    """Whether numbers are two whole values, or a short run of them, that each recur."""
    given = values[~np.isnan(values)]
    distinct = np.unique(given)
    most = min(_MOST_LEVELS, len(given) / _ROWS_PER_LEVEL)
    few = np.isrealobj(values) and least <= len(distinct) <= most
    return few and bool(
        (distinct % 1 == 0).all() and (len(distinct) == 2 or np.ptp(distinct) <= _MOST_LEVELS)
    )
