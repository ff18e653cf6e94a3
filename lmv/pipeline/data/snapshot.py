"""A study with its data, read and checked once. Every later step works from this alone."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lmv.errors import InputError, within
from lmv.linalg.memory import watched_need
from lmv.pipeline.data.cases import Cases
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.extract import extract_sources
from lmv.pipeline.data.labels import SplitLabels
from lmv.pipeline.data.packing import Packable
from lmv.pipeline.data.source import Source, layout_key
from lmv.pipeline.study.settings import Study

_CHECKED_IN_FULL = 2000


@dataclass(frozen=True)
class Snapshot(Packable):
    study: dict[str, Any]
    """The study file with its defaults written out."""
    sources: dict[str, bytes]
    need: float
    """The bytes that the largest solve takes, as far as that is known beforehand."""
    notes: list[str] = field(default_factory=list)
    """What was made of the data, for the summary."""

    @classmethod
    def take(cls, path: Path) -> Self:
        """Refuses all bad input that can be found without a solve."""
        study = Study.read(path)
        with within(path):
            study = Study(ModelBuilder(study).resolved_study())
            kind = ModelBuilder(study)
            for number in _representatives(study):
                _check_keywords(kind, number)
            sources = extract_sources(kind, path.parent)
            cases, notes = _with_transforms(Cases(study, sources))
            with watched_need() as need:
                notes += _check_data(cases)
        return cls(cases.study.content, sources, need.most, notes)

    def cases(self) -> Cases:
        return Cases(Study(self.study), self.sources)

    def largest(self) -> Source:
        return Source.unpacked(max(self.sources.values(), key=len))


def _representatives(study: Study) -> list[int]:
    """The settings of seed 0 or, of a large sweep, enough to try each swept value."""
    swept = range(len(study.axes) - 1)
    if study.size <= _CHECKED_IN_FULL * study.spec.seeds:
        return study.along(swept)
    return sorted({number for axis in swept for number in study.along([axis])})


def _check_keywords(kind: ModelBuilder, number: int) -> None:
    setting = kind.study.setting(number)
    try:
        kind.build(setting).check_params()
    except InputError as error:
        key = str(error).partition(":")[0]
        swept = any(kind.keyword(swept) == kind.keyword(key) for swept in kind.study.spec.sweep)
        raise type(error)(f"{'sweep' if swept else 'model'}.{error}") from None


def _with_transforms(cases: Cases) -> tuple[Cases, list[str]]:
    """`transform: auto` sweeps none and log, where the training labels have logarithms."""
    study, notes = cases.study, []
    if all(data.transform != "auto" for data in study.variants):
        return cases, []
    if "transform" in study.spec.sweep:
        raise InputError("sweep.transform: `auto` is a sweep itself. Give none and log.")
    positive = not cases.type.classifies
    for setting in study.splits() if positive else ():
        source, known = cases.source(setting), cases.split(setting).known
        for target in np.nonzero(known & (source.observed <= 0))[1][:1]:
            name, positive = source.targets[target], False
            notes = [f"No logarithm was tried, since {name} has a label of 0 or less."]
    if positive:
        change = {"sweep": study.spec.sweep | {"transform": ["none", "log"]}}
    else:
        change = {"data": study.spec.data | {"transform": "none"}}
    return Cases(Study(study.content | change), cases.sources), notes


def _check_data(cases: Cases) -> list[str]:
    for setting in cases.study.splits():
        source, split = cases.source(setting), cases.split(setting)
        SplitLabels(source, split, setting.data.transform, cases.type.metric)
    notes: dict[str, list[str]] = {}
    for number in _representatives(cases.study):
        case = cases.case(number)
        with within("model"):
            case.model.check_data(prepared := cases.prepared(case), case.labels.y)
            if case.source.regions:  # a test label too must be one that its region has
                case.model.check_data(prepared, np.where(case.split.test, 1, case.labels.y))
        if (layout := layout_key(case.setting.data)) not in notes:
            notes[layout] = [*case.source.notes, *case.inputs.notes(case.source.inputs)]
    return list(dict.fromkeys(note for own in notes.values() for note in own))
