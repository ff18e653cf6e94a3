"""The keys of a study file. docs/study-file.md is checked against them."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from lmv.errors import InputError, within
from lmv.metrics import METRICS
from lmv.pipeline.study.generators import GENERATORS, Generator
from lmv.pipeline.tables import Format
from lmv.rules import MAPPING, TEXT, TEXTS, YES_OR_NO, Rule, is_number, one_of, whole, written
from lmv.specs import from_fields, keyword

MAX_STARTS = 1_000_000
BASELINES = ("constant", "kernel_ridge", "linear", "forest")
_LISTS = ("missing", "keep", "categories", "columns", "case_sensitive")

NAMES = Rule(lambda v: v and TEXTS.test(v), "a name, or a list of names", TEXTS.read)
SECTION = replace(MAPPING, read=lambda v: v or {})
_FRACTION = written(Rule(lambda v: is_number(v) and 0 < v < 1, "a number above 0 and less than 1"))
_CELL = replace(TEXT, read=lambda v: str(v) if isinstance(v, bool) else TEXT.read(v))
_TRANSFORM = replace(
    one_of("none", "log", "log1p", "auto"), read=lambda v: "none" if v is None else v
)
_PAIR = replace(
    TEXTS,
    test=lambda v: TEXTS.test(v) and len(set(v)) == len(v) == 2,
    wording="a latitude's column and a longitude's",
)
_ERRORS = Rule(
    lambda v: isinstance(v, dict) and all(map(TEXT.test, v.values())),
    "a column for each target that has one, as {zinc: zinc_sd}",
    lambda v: {str(k): TEXT.read(name) for k, name in v.items()} if isinstance(v, dict) else v,
)
_BASELINES = Rule(
    lambda v: TEXTS.test(v) and set(v) <= set(BASELINES),
    f"a list of any of {', '.join(BASELINES)}",
    lambda v: [] if v is None else TEXTS.read(v),
)


def _read_views(views: object) -> dict[str, list[str]]:
    named = views.items() if isinstance(views, dict) else ()
    return {name: NAMES.check(name, columns) for name, columns in named}


def _one(section: object, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise InputError(f"give exactly one of {', '.join(f'`{key}`' for key in keys)}.")


def _together(section: object, first: str, second: str) -> None:
    if (getattr(section, first) is None) != (getattr(section, second) is None):
        raise InputError(f"`{first}` and `{second}` go together. Give both.")


def format_keys(texts: Mapping[str, str]) -> dict[str, Any]:
    """Keys for reading a file, from the text that a command gives for each."""
    return {
        key: next(csv.reader([text.removeprefix("[]")])) if key in _LISTS else text or None
        for key, text in texts.items()
    }


@dataclass(frozen=True)
class HeldBack:
    """The labels that are kept for the test."""

    column: str | None = keyword(TEXT, None)
    value: str | None = keyword(_CELL, None)
    fraction: float | None = keyword(_FRACTION, None)
    targets: list[str] | None = keyword(NAMES, None)

    def __post_init__(self) -> None:
        _one(self, "column", "fraction")
        _together(self, "column", "value")


@dataclass(frozen=True)
class LabelBudget:
    """The rows that keep their labels."""

    count: int | None = keyword(whole(1), None)
    per_class: int | None = keyword(whole(1), None)
    file: str | None = keyword(TEXT, None)
    array: str | None = keyword(TEXT, None)

    def __post_init__(self) -> None:
        _one(self, "count", "per_class", "file")
        _together(self, "file", "array")


@dataclass(frozen=True)
class Data(Format):
    file: str | None = keyword(TEXT, None)
    generator: Any = None
    inputs: list[str] | None = keyword(NAMES, None)
    views: dict[str, list[str]] | None = keyword(
        Rule(bool, "a name and columns for each view", _read_views), None
    )
    targets: list[str] | None = keyword(NAMES, None)
    weights: str | None = keyword(TEXT, None)
    errors: dict[str, str] | None = keyword(_ERRORS, None)
    id: list[str] = keyword(TEXTS, [])
    exclude: list[str] = keyword(TEXTS, [])
    geographic: list[str] | None = keyword(_PAIR, None)
    standardize: bool = keyword(YES_OR_NO, True)
    transform: str = keyword(_TRANSFORM, "none")
    labelled: LabelBudget | None = keyword(LabelBudget, None)
    test: HeldBack | None = keyword(HeldBack, None)
    """None tests on the labels that the budget hid, if there is one."""

    def __post_init__(self) -> None:
        _one(self, "file", "generator")
        if self.file is not None or self.inputs or self.views:
            _one(self, "inputs", "views")
        if self.file is not None and self.targets is None:
            raise InputError("`targets` is missing. Name the columns to predict.")

    @classmethod
    def read(cls, section: dict[str, Any]) -> Self:
        if isinstance(test := section.get("test"), str):
            if test != "unlabelled" or not section.get("labelled"):
                raise InputError(
                    f"data: `test: {test}` does not work here. Give {{fraction: 0.25}}, "
                    "{column: …, value: …}, or `unlabelled` together with a `labelled` budget."
                )
            section = section | {"test": None}
        return from_fields(cls, section, place="data")

    @cached_property
    def maker(self) -> Generator:
        """What `generator` stands for."""
        with within("data.generator"):
            return GENERATORS.build(self.generator)

    @property
    def view_patterns(self) -> dict[str, list[str]]:
        """The names or patterns of each view. `inputs` is one view under ""."""
        return {"": self.inputs} if self.inputs else self.views or self.maker.views

    def source_key(self, seed: int) -> str:
        """Equal for settings that use the same table."""
        if self.file:
            return "file"
        return f"{self.maker!r}, seed {seed}" if self.maker.random else repr(self.maker)


@dataclass(frozen=True)
class Folding:
    """How the training labels are hidden for validation."""

    folds: int | None = keyword(whole(2), None)
    groups: str | None = keyword(TEXT, None)
    order: str | None = keyword(TEXT, None)


@dataclass(frozen=True)
class StudyFile:
    data: dict[str, Any] = keyword(MAPPING)
    """Checked as `Data` for each setting, since the sweep may complete it."""
    model: dict[str, Any] = keyword(MAPPING)
    sweep: dict[str, Any] = keyword(SECTION, {})
    samples: int | None = keyword(whole(1), None)
    compare: list[str] = keyword(TEXTS, [])
    validation: Folding = keyword(Folding, Folding())
    starts: int = keyword(whole(1, MAX_STARTS), 64)
    seeds: int = keyword(whole(1), 1)
    metric: str | None = keyword(one_of(*METRICS), None)
    datasets: dict[str, Any] = keyword(SECTION, {})
    """Empty by the time that this is read: each makes a study of its own."""
    baselines: list[str] = keyword(_BASELINES, list(BASELINES))
    competitors: dict[str, Any] = keyword(SECTION, {})
    imports: list[str] = keyword(replace(TEXTS, read=lambda v: TEXTS.read(v or [])), [])
    history: bool = keyword(YES_OR_NO, False)
