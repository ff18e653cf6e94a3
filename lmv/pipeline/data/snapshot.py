"""A study with its data, read and checked once. Every later step works from this alone."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from lmv.errors import InputError, within
from lmv.estimators.base import checked_spec
from lmv.fitting.fit import check, read_targets
from lmv.linalg.memory import budgeted, memory_limit
from lmv.pipeline.data.cases import Cases
from lmv.pipeline.data.competitors import competitors_of
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.extract import extract_sources
from lmv.pipeline.data.packing import Packable
from lmv.pipeline.data.source import Source, layout_key
from lmv.pipeline.study.datasets import place, read_studies
from lmv.pipeline.study.imports import Imports, read_files
from lmv.pipeline.study.schema import BASELINES
from lmv.pipeline.study.settings import Study

_CHECKED_IN_FULL = 2000
_FEW_LABELS = 300  # Kernel ridge on this many labels takes only a few megabytes.
_WITHOUT_GROUPS = (
    "In a setting whose model has no likelihood, or with labels in only one group, the groups only "
    "keep rows together in the splits. The default multiview model gives each a level of its own."
)


@dataclass(frozen=True)
class Snapshot(Packable):
    study: dict[str, Any]
    """The study file with its defaults written out."""
    sources: dict[str, bytes]
    need: float
    """The bytes that the largest solve takes, as far as that is known beforehand."""
    notes: list[str]
    """Notes on how the data were interpreted, for the summary."""
    imports: dict[str, bytes]
    memory: float
    """The memory limit that decides on landmarks, or infinity if all exact fits have room."""

    @classmethod
    def take(cls, path: Path, dataset: str = "", study: Study | None = None) -> Self:
        """Read a study and its data, and refuse all bad input that shows without a solve."""
        study = study or read_studies(path)[dataset]
        with within(place(path, dataset)):
            files = read_files(path.parent, study.spec.imports)
            imports = Imports.of(files)
            with imports.active():
                cases, notes = read_cases(study, path.parent, imports)
                with budgeted(planned_memory()) as budget:
                    notes += _check_data(cases)
                    _check_competitors(cases)
        memory = budget.planned if budget.forced_landmarks else math.inf
        return cls(cases.study.content, dict(cases.sources), budget.most, notes, files, memory)

    @contextmanager
    def opened(self) -> Iterator[Cases]:
        """Its cases, which need the user's classes for as long as they are in use."""
        imports = Imports.of(self.imports)
        with imports.active():
            yield Cases(Study(self.study), self.sources, imports)

    def largest(self) -> Source:
        return Source.unpacked(max(self.sources.values(), key=len))


def read_cases(
    study: Study, folder: Path, imports: Imports, all_labels: bool = False
) -> tuple[Cases, list[str]]:
    """Check the study's keywords and read its tables. With the cases come notes for the user."""
    study = Study(ModelBuilder(study).resolved_study())
    builder = ModelBuilder(study)
    for number in _representatives(study):
        _check_keywords(builder, number)
    competitors = competitors_of(builder, imports).values()
    others = [competitor.kind for competitor in competitors if competitor.kind]
    sources = extract_sources(builder, others, folder)
    return _with_transforms(Cases(study, sources, imports, all_labels))


def planned_memory() -> float:
    """The memory limit to two digits, since what `ulimit` leaves varies from run to run."""
    limit = memory_limit()
    unit = 10 ** (math.floor(math.log10(limit)) - 1)
    return float(math.floor(limit / unit + 1e-9) * unit)


def _representatives(study: Study) -> list[int]:
    """The settings of seed 0 or, of a large sweep, enough to try each swept value."""
    swept = range(len(study.axes) - 1)
    if study.size <= _CHECKED_IN_FULL * study.spec.seeds:
        return study.along(swept)
    return sorted({number for axis in swept for number in study.along([axis])})


def _check_keywords(builder: ModelBuilder, number: int) -> None:
    setting = builder.study.setting(number)
    try:
        checked_spec(builder.build(setting))
    except InputError as error:
        key = str(error).partition(":")[0]
        sweep = builder.study.spec.sweep
        swept = any(builder.keyword(name) == builder.keyword(key) for name in sweep)
        raise type(error)(f"{'sweep' if swept else 'model'}.{error}") from None


def _with_transforms(cases: Cases) -> tuple[Cases, list[str]]:
    """`transform: auto` sweeps none and log, where the training labels have logarithms."""
    study = cases.study
    notes = []
    if all(data.transform != "auto" for data in study.variants):
        return cases, []
    if "transform" in study.spec.sweep:
        raise InputError("sweep.transform: `auto` is a sweep itself. Give none and log.")
    positive = not cases.type.classifies
    for setting in study.splits() if positive else ():
        source = cases.source(setting)
        known = cases.split(setting).known
        positive &= np.isrealobj(source.observed)
        for target in np.nonzero(known & (source.observed <= 0) & positive)[1][:1]:
            name = source.targets[target]
            positive = False
            notes = [f"No logarithm was tried, since {name} has a label of 0 or less."]
    if positive:
        change = {"sweep": study.spec.sweep | {"transform": ["none", "log"]}}
    else:
        change = {"data": study.spec.data | {"transform": "none"}}
    return Cases(
        Study(study.content | change), cases.sources, cases.imports, cases.all_labels
    ), notes


def _check_data(cases: Cases) -> list[str]:
    for setting in cases.study.splits():
        cases.labels(setting, cases.split(setting))
    notes: dict[str, list[str]] = {}
    for number in _representatives(cases.study):
        case = cases.case(number)
        with within("model"):
            prepared = cases.prepared(case)
            y = cases.y(case)
            check(case.spec, prepared, y)
            if case.source.regions:  # A test label too must be of a target that its region has.
                read_targets(
                    replace(case.spec, bounds=None), prepared, np.where(case.split.test, 1, y.y)
                )
        if y.groups is None and case.source.group_column:
            notes["groups"] = [_WITHOUT_GROUPS]
        layout = layout_key(case.setting.data)
        if layout not in notes:
            notes[layout] = [*case.source.notes, *case.inputs.encoding.notes(case.source.inputs)]
    return list(dict.fromkeys(note for layout_notes in notes.values() for note in layout_notes))


def _check_competitors(cases: Cases) -> None:
    """Check the competitors that are lmv models. A standard baseline's failure stops no study."""
    for name, competitor in cases.competitors.items():
        for number in cases.study.along(cases.study.data_axes) if competitor.kind else ():
            setting = cases.study.setting(number)
            standard = name in BASELINES
            if standard and cases.split(setting).known.sum() <= _FEW_LABELS:
                continue
            with within(f"competitors.{name}"), suppress(*[InputError] * standard):
                for section in competitor.sections[:_CHECKED_IN_FULL]:
                    rival_cases, case = cases.rival(setting, name, section)
                    check(case.spec, rival_cases.prepared(case), rival_cases.y(case, True))
