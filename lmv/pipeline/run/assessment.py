"""What only a selected model gets: intervals or probabilities, importances, and its saved form."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.fitting import prediction
from lmv.fitting.assessment import Assessment
from lmv.fitting.fitted import Fitted
from lmv.fitting.saving import saved_inputs
from lmv.fitting.verification import expected_predictions
from lmv.hilbert.sample import Sample
from lmv.inputs.frames import ScoreFrame
from lmv.linalg.pairs import paired
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.packing import pack
from lmv.pipeline.data.split import make_folds
from lmv.uncertainty.calibration import FOLDS
from lmv.uncertainty.shift import MOST_COMPARED, shift_p_value

LEVEL = 0.9
"""The level of the intervals in a store."""

_FEWEST_COMPARED = 5


def saved_model(case: Case, fitted: Fitted, solved: Array) -> dict[str, Any]:
    """What was fitted to X, and the predictions that the model is checked against on loading."""
    inputs = {"encoding": case.inputs.saved(), "fitted": saved_inputs(fitted)}
    return {"inputs": pack(inputs), "expected": expected_predictions(fitted, solved)}


def folds_of_rows(case: Case) -> Indices:
    """Folds that hide every target, whichever of them the study scores."""
    source = replace(case.source, tested=np.ones_like(case.source.tested))
    return make_folds(source, case.split, case.setting.seed, FOLDS)


def assess(case: Case, fitted: Fitted, folds: Indices, held: Array) -> dict[str, Any]:
    """`held` is what the validation made of these folds, which spares the calibration its fits."""
    if case.source.tested.all():
        assessment = Assessment(fitted)
        assessment.calibrate_on(folds, held)
    else:
        assessment = Assessment(fitted, folds=folds_of_rows(case))
    uncertainty = _probabilities if case.source.has_classes else _intervals
    return uncertainty(case, assessment, folds, held) | {
        "importance": case.inputs.by_column(assessment.feature_importances),
        "view_importance": dict(zip(case.inputs.views, assessment.view_importances, strict=True)),
        "unlabelled_share": assessment.unlabelled_share,
        "group_share": fitted.group_shares[: len(case.source.targets)],
        "assessment": assessment.saved(),
    }


def _rows(fitted: Fitted) -> Sample:
    return replace(fitted.inputs.given, groups=fitted.targets.measures.groups)


def _mean_of_unlabelled(case: Case, table: Array) -> Array:
    """For each target, or NaN if it lacks no label."""
    cells = np.ma.masked_where(case.split.known | case.split.test | np.isnan(table), table)
    return np.asarray(cells.mean(axis=0).filled(np.nan))


def _shift_p_value(case: Case, fitted: Fitted, labels: Array, predicted: Array) -> float:
    """For the scored target with the most gaps. Each unit is one row, as it is hidden as one."""
    source = case.source
    known = case.split.known
    gaps = ~(known | case.split.test)
    target = np.argmax(gaps.sum(axis=0) * (source.tested & known.any(axis=0)))
    sample = fitted.function.model.sample.joined
    sides = []
    for flags in (known[:, target], gaps[:, target]):
        rows = sample.order(np.flatnonzero(flags))
        sides.append(rows[np.sort(np.unique(source.units[rows], return_index=True)[1])])
    if min(map(len, sides)) < _FEWEST_COMPARED:
        return np.nan
    frame = sample.transform().part(ScoreFrame)
    labelled, unlabelled = (frame(sample.points[0][rows[:MOST_COMPARED]]) for rows in sides)
    return shift_p_value(labelled, unlabelled, labels[sides[0]], predicted[sides[1]])


def _intervals(case: Case, assessment: Assessment, folds: Indices, held: Array) -> dict[str, Any]:
    """The two parts of a complex label have an interval each, and count as two labels."""
    labels = case.labels
    fitted = assessment.fitted
    targets = fitted.targets
    observed = paired(case.source.observed) if targets.is_complex else case.source.observed.real
    with warnings.catch_warnings(action="ignore"):  # the record holds its message
        forecast = prediction.forecast(assessment, _rows(fitted))
    lower, upper = (labels.decode(fitted.blanked(end)) for end in forecast.interval(LEVEL))
    scored = case.split.test.repeat(targets.parts, axis=1) & ~np.isnan(lower)
    # A limit is held by any interval that reaches its side.
    sides = np.zeros(1) if case.source.sides is None else case.source.sides
    inside = scored & ((lower <= observed) | (sides > 0)) & ((observed <= upper) | (sides < 0))

    def count(cells: Mask) -> Array:
        return np.asarray(cells.sum(axis=0).reshape(-1, targets.parts).sum(axis=1))

    # A test label may lie outside the transform's domain, and is then in no interval.
    possible = np.where(scored & (observed > labels.floor), observed, np.nan)
    levels = forecast.levels(labels.encode(possible, "", case.source.rows), sides)
    # Under a logarithm, the variance itself would be that of a far tail which no label has shown.
    mean, std = fitted.blanked(forecast.mean), forecast.std()
    widths = labels.decode(mean + std) - labels.decode(mean - std)
    squares = np.abs(targets.as_numbers(widths / 2)) ** 2
    return {
        "expected_error": np.sqrt(_mean_of_unlabelled(case, squares)),
        "shift_p_value": _shift_p_value(case, fitted, targets.real_table, forecast.mean),
        "prediction_lower": targets.as_numbers(lower),
        "prediction_upper": targets.as_numbers(upper),
        "test_coverage": count(inside) / np.where(count(scored), count(scored), np.nan),
        "covering_level": targets.as_numbers(np.where(scored & np.isnan(possible), 1, levels)),
        "validation_prediction": np.where(folds < 0, np.nan, labels.decode(held)),
        "message": prediction.UNCALIBRATED if assessment.is_uncalibrated else "",
    }


def _probabilities(
    case: Case, assessment: Assessment, folds: Indices, held: Array
) -> dict[str, Any]:
    def by_class(probabilities: Array) -> dict[str, Array]:
        return dict(zip(case.labels.classes.tolist(), probabilities.T, strict=True))

    hidden = assessment.probabilities(held, assessment.fitted.inputs.given)
    fitted = assessment.fitted
    probabilities = prediction.probabilities(assessment, _rows(fitted))
    classes = case.labels.y[:, None]
    indicators = np.where(classes < 0, np.nan, classes == np.arange(probabilities.shape[1]))
    return {
        "expected_error": _mean_of_unlabelled(case, 1 - probabilities.max(axis=1, keepdims=True)),
        "shift_p_value": _shift_p_value(case, fitted, indicators, probabilities),
        "probability": by_class(probabilities),
        "validation_probability": by_class(np.where(folds < 0, np.nan, hidden)),
        "validation_prediction": np.where(folds < 0, "", case.labels.decode(hidden.argmax(axis=1))),
    }
