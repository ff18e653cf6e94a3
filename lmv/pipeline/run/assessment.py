"""What is found only of a selected model: its intervals or probabilities, and what it rests on."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.multiview.classifier import MultiviewClassifier
from lmv.estimators.regressor import UNCALIBRATED, Regressor
from lmv.linalg.pairs import paired, unpaired
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.split import make_folds
from lmv.uncertainty.calibration import FOLDS

LEVEL = 0.9
"""Of the intervals in a store."""


def folds_of_rows(case: Case) -> Indices:
    """Folds that hide every target, whichever of them the study scores."""
    source = replace(case.source, tested=np.ones_like(case.source.tested))
    return make_folds(source, case.split, case.setting.seed, FOLDS)


def assess(case: Case, model: Any, folds: Indices, held: Array) -> dict[str, Any]:
    """`held` is what the validation made of these folds, which spares the calibration its fits."""
    if case.source.tested.all():
        model.assessment.calibrate(folds, held)
    else:
        model.assessment.calibrate(folds_of_rows(case))
    own = _of_classes if case.source.has_classes else _of_numbers
    record = own(case, model, folds, held) | {
        "importance": case.inputs.by_column(model.feature_importances_),
        "view_importance": dict(zip(case.inputs.views, model.view_importances_, strict=True)),
        "unlabelled_share": model.unlabelled_share_,
    }
    return record | {"found": model.assessment.found}


def _of_numbers(case: Case, model: Regressor[Any], folds: Indices, held: Array) -> dict[str, Any]:
    """The two parts of a complex label have an interval each, and count as two labels."""
    labels, width = case.labels, 1 + model.is_complex
    observed = paired(case.source.observed) if model.is_complex else case.source.observed.real
    with warnings.catch_warnings(action="ignore"):  # the record holds its message
        (mean, deviations), misses = model.forecast(case.inputs.X), model.misses()
    lower, upper = (labels.decode(mean + s * deviations * misses.reach(LEVEL)) for s in (-1, 1))
    scored = case.split.test.repeat(width, axis=1) & ~np.isnan(lower)
    flags = scored, scored & (lower <= observed) & (observed <= upper)
    counts, inside = (own.sum(axis=0).reshape(-1, width).sum(axis=1) for own in flags)
    # A test label may lie outside the transform's domain, and is then in no interval.
    possible = np.where(scored & (observed > labels.floor), observed, np.nan)
    levels = misses.levels((labels.encode(possible, "", case.source.rows) - mean) / deviations)
    numbers = unpaired if model.is_complex else np.asarray
    return {
        "prediction_lower": numbers(lower),
        "prediction_upper": numbers(upper),
        "test_coverage": inside / np.where(counts, counts, np.nan),
        "covering_level": numbers(np.where(scored & np.isnan(possible), 1, levels)),
        "validation_prediction": np.where(folds < 0, np.nan, labels.decode(held)),
        "message": UNCALIBRATED if model.is_uncalibrated else "",
    }


def _of_classes(case: Case, model: MultiviewClassifier, folds: Indices, held: Array) -> Any:
    hidden, names = model.probabilities(held), case.labels.classes.tolist()
    return {
        "probability": dict(zip(names, model.predict_proba(case.inputs.X).T, strict=True)),
        "validation_probability": dict(
            zip(names, np.where(folds < 0, np.nan, hidden).T, strict=True)
        ),
        "validation_prediction": np.where(folds < 0, "", case.labels.decode(hidden.argmax(axis=1))),
    }
