"""A round of a campaign: a model of all the labels that a study's file has, and the next batch."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lmv import progress
from lmv.arrays import Indices, Mask, NamedArrays
from lmv.errors import InputError, LimitError, TooFewLabels, within
from lmv.estimators.first_batch import first_batch
from lmv.fitting.assessment import Assessment
from lmv.fitting.fit import fit
from lmv.fitting.fitted import Fitted
from lmv.linalg.memory import budgeted
from lmv.metrics import METRICS
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.snapshot import planned_memory, read_cases
from lmv.pipeline.data.source import Source
from lmv.pipeline.report.files import suggestions
from lmv.pipeline.run.assessment import LEVEL, folds_of_rows
from lmv.pipeline.run.plan import DEFAULT_FOLDS
from lmv.pipeline.run.trials import Trial, hold_out
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.rows import Query, RowReader
from lmv.pipeline.study.datasets import read_studies
from lmv.pipeline.study.imports import Imports, read_files
from lmv.pipeline.tables import Table

MOST_SETTINGS = 200
STUDY_SUFFIXES = (".yaml", ".yml")

_DIGITS = 3  # significant ones, of a printed number and of its interval's width
_SPREAD = "No two measured labels differ yet, so these rows are spread over the candidates."


class NextBatch(NamedTuple):
    candidates: Query
    picks: Indices
    """Positions among those."""
    columns: NamedArrays
    """The table to print."""
    notes: list[str]


def fit_study(path: Path, labels: dict[str, Any], goal: str | None) -> tuple[RowReader, list[str]]:
    """The study's model on all labels, with notes. If no model can be fitted yet, only its table.

    Swept keys that `labels` leave open take the values that validate best.
    """
    if path.suffix.lower() not in STUDY_SUFFIXES:
        raise InputError(f"{path} is no study. Give a .yaml file or a store, and then any table.")
    study = read_studies(path).get("")
    if study is None:
        raise InputError(f"{path} has several data sets. Give a study or a store of one.")
    with within(path), budgeted(planned_memory()):
        imports = Imports.of(read_files(path.parent, study.spec.imports))
        imports.install()
        cases, notes = read_cases(study, path.parent, imports, all_labels=True)
        numbers = _open_settings(cases, labels)
        setting = cases.study.setting(numbers[0])
        source = cases.source(setting)
        notes += source.notes
        table = RowReader(setting.data, source, cases.split(setting), cases.encoded_inputs(setting))
        if not _has_two_values(source, table.goal_flags(goal)):
            return table, notes
        try:
            with within("model"):
                number = _best_setting(cases, numbers)
                case = cases.case(number)
                fitted = _fit(cases, case)
        except TooFewLabels:
            return table, notes
    if len(numbers) > 1:
        notes.append(
            f"Of {len(numbers):,} settings, {cases.study.describe(number)} validates best."
        )
    assessment = Assessment(fitted, folds=folds_of_rows(case))
    return StoredModel(case, fitted, assessment, cases.study.describe(number)), notes


def _open_settings(cases: Cases, labels: dict[str, Any]) -> list[int]:
    """The seed and a budget of labels change only the splits, so their first values serve."""
    study = cases.study
    fixed = dict.fromkeys([len(study.axes) - 1, *study.axes_with(["labelled", "generator"])], 0)
    fixed |= study.positions(labels)
    numbers = study.numbers()[tuple(fixed.get(i, slice(None)) for i in range(len(study.axes)))]
    if numbers.size > MOST_SETTINGS:
        raise LimitError(
            f"sweep: {numbers.size:,} settings would have to be validated, and the limit is "
            f"{MOST_SETTINGS}. Choose with --set KEY=VALUE, or run the study and give its store."
        )
    return list(map(int, np.ravel(numbers)))


def _has_two_values(source: Source, targets: Mask) -> bool:
    columns = zip(source.observed.T[targets], source.labelled.T[targets], strict=True)
    return any(len(np.unique(values[known])) > 1 for values, known in columns)


def _fit(cases: Cases, case: Case) -> Fitted:
    return fit(case.spec, cases.prepared(case), cases.y(case))


def _best_setting(cases: Cases, numbers: list[int]) -> int:
    if len(numbers) == 1:
        return numbers[0]
    errors = []
    with progress.shown("Validating the settings"):
        for case in map(cases.case, progress.steps(numbers, "Validating")):
            fitted = _fit(cases, case)
            folds = cases.folds(case, cases.study.spec.validation.folds or DEFAULT_FOLDS)
            held = hold_out(fitted, case, folds, cases.prepared(case).cache)
            errors.append(
                Trial.of(fitted, case, folds, held).errors(case, folds)["validation_error"]
            )
    merits = METRICS[cases.type.metric].sign * np.array(errors)
    return numbers[int(np.nan_to_num(merits, nan=np.inf).argmin())]


def next_batch(
    model: RowReader, table: Table | None, count: int, aim: str, goal: str | None
) -> NextBatch:
    """Among the rows of this table, or else of the study's own."""
    rows, measured = model.candidates(table)
    notes = []
    outlook: NamedArrays = {}
    if table and measured.any() and rows.name != model.source.name:
        notes.append(
            f"The labels in {rows.name} are not asked for, but the model learns only from those in "
            f"{model.source.name}."
        )
    if isinstance(model, StoredModel):
        picks, targets, chances = model.pick(rows, measured, count, aim, goal)
        if chances is not None and len(picks):
            target = int(targets[0].argmax())
            outlook = _outlook(model, rows.take(picks), target) | {"chance": chances.round(3)}
            notes.append(
                f"The best {model.targets[target]} so far is {model.best_label(aim, target):.7g}. "
                f"Each row has its prediction, the ends of its {LEVEL:.0%} interval, and its "
                "chance to pass that value."
            )
        elif aim != "learn":
            notes.append(_SPREAD)
    else:
        wanted = model.goal_flags(goal) & ~measured
        picks = _first_rows(model, rows, wanted, goal, count, table is None)
        targets = wanted[picks]
        notes.append(_SPREAD)
    if not len(picks):
        raise InputError(f"No row of {rows.name} lacks a label. Give a file of other rows.")
    if len(picks) < count:
        notes.append(f"Only {len(picks):,} rows of {rows.name} lack a label.")
    return NextBatch(rows, picks, suggestions(model, rows, picks, targets, outlook), notes)


def _first_rows(
    model: RowReader, rows: Query, wanted: Mask, goal: str | None, count: int, are_own: bool
) -> Indices:
    """Rows of another table keep away from the study's labelled ones too."""
    frames = [model.frame(rows)]
    labelled = ~wanted.any(axis=1)
    if not are_own:
        own, measured = model.candidates()
        known = np.flatnonzero(measured[:, model.goal_flags(goal)].any(axis=1))
        frames.append(model.frame(own.take(known)))
        labelled = np.append(labelled, np.ones(len(known), bool))
    return first_batch(pd.concat(frames), count, labelled=labelled)


def _outlook(model: StoredModel, rows: Query, target: int) -> NamedArrays:
    middle, lower, upper = (table[:, target] for table in model.forecast(rows, LEVEL))
    columns = {"prediction": middle, "lower": lower, "upper": upper}
    return {
        name: np.array(list(map(_rounded, values, upper - lower)))
        for name, values in columns.items()
    }


def _rounded(value: float, width: float) -> float:
    size = min(abs(value), width) or 1
    return round(value, _DIGITS - 1 - int(np.floor(np.log10(size))))
