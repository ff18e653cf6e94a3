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
from lmv.linalg.pairs import paired
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.packing import pack
from lmv.pipeline.data.split import make_folds
from lmv.uncertainty.calibration import FOLDS

LEVEL = 0.9
"""The level of the intervals in a store."""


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
    return {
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
    return {
        "probability": by_class(prediction.probabilities(assessment, _rows(assessment.fitted))),
        "validation_probability": by_class(np.where(folds < 0, np.nan, hidden)),
        "validation_prediction": np.where(folds < 0, "", case.labels.decode(hidden.argmax(axis=1))),
    }
