"""Predicting new rows from a fit, with their standard deviations, intervals or probabilities.

`at` is an array of positions along a curve, or None for the fit's own outputs.
"""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmv import progress
from lmv.arrays import Array
from lmv.errors import InputError
from lmv.fitting.assessment import Assessment
from lmv.fitting.calibration import calibrated_deviations
from lmv.fitting.fitted import Fitted
from lmv.fitting.known import new_labels, solve_with
from lmv.fitting.positions import as_positions
from lmv.fitting.process import deviations_from_inputs, process_of
from lmv.fitting.regions.layout import Layout
from lmv.fitting.targets import as_targets, mean_r2
from lmv.linalg.memory import require_memory
from lmv.uncertainty.calibration import LEVEL

UNCALIBRATED = (
    "Some intervals are blank, since no label of their target could be hidden from the others. "
    "Train on at least two rows that differ, from different groups."
)


class Forecast(NamedTuple):
    """Real tables, with two columns for each complex output."""

    mean: Array
    deviations: Array
    """The process's standard deviations. A quantile of the held-out residuals scales them."""


class Band(NamedTuple):
    """Each has the form of y."""

    mean: NDArray[Any]
    lower: NDArray[Any]
    upper: NDArray[Any]


def outputs(fitted: Fitted, X: Any, at: Array | None = None) -> Array:
    """The function's values at the rows of X, which are a classifier's decisions."""
    rows = fitted.preprocessed(fitted.inputs.reader.read(X))
    with progress.shown("Predicting"):
        return fitted.outputs_at(rows, at)


def predict(fitted: Fitted, X: Any, at: Array | None = None) -> NDArray[Any]:
    return _like_y(fitted, outputs(fitted, X, at), at)


def predict_given(assessment: Assessment, X: Any, known: Any, at: Array | None) -> NDArray[Any]:
    """The prediction, given the targets that are `known` at these rows."""
    mean = forecast(assessment, X, known, at, with_deviations=False).mean
    return _like_y(assessment.fitted, mean, at)


def with_std(
    assessment: Assessment, X: Any, known: Any, at: Array | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The prediction, and the standard deviation of a new label about it."""
    mean, deviations = forecast(assessment, X, known, at)
    std = _like_y(assessment.fitted, deviations * assessment.residuals.scales, at)
    return _like_y(assessment.fitted, mean, at), np.abs(std)


def with_interval(
    assessment: Assessment, X: Any, level: float, known: Any, at: Array | None
) -> Band:
    LEVEL.check("level", level)
    mean, deviations = forecast(assessment, X, known, at)
    half_widths = deviations * assessment.residuals.reach(level)
    tables = mean, mean - half_widths, mean + half_widths
    return Band(*(_like_y(assessment.fitted, table, at) for table in tables))


def forecast(
    assessment: Assessment,
    X: Any,
    known: Any = None,
    at: Array | None = None,
    with_deviations: bool = True,
) -> Forecast:
    fitted = assessment.fitted
    given = fitted.inputs.reader.read(X)
    rows = fitted.preprocessed(given)
    labels = None if known is None else new_labels(fitted, rows, known)
    with progress.shown("Predicting"):
        mean = fitted.outputs_at(rows, at)
        deviations = np.empty(0)
        if with_deviations:
            deviations = calibrated_deviations(assessment.calibration, assessment.process, rows, at)
        if labels is not None and not np.isnan(labels).all():
            for informed in solve_with(fitted, assessment.related_problem, rows, labels):
                batch = rows.take(informed.rows)
                refitted = replace(fitted, function=informed.function)
                mean[informed.rows] = refitted.outputs_at(batch, at)
                if with_deviations:
                    process = process_of(informed.function, informed.observations)
                    narrower = calibrated_deviations(assessment.calibration, process, batch, at)
                    deviations[informed.rows] = narrower
        if not with_deviations:
            return Forecast(mean, deviations)
        from_inputs = deviations_from_inputs(fitted, given, at)
    if assessment.is_uncalibrated:
        warnings.warn(UNCALIBRATED, stacklevel=4)
    return Forecast(mean, assessment.residuals.widened(deviations, from_inputs))


def r2_score(fitted: Fitted, X: Any, y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    """The R² of each output on the rows that have its label, averaged over the outputs."""
    truth = as_targets(fitted.targets.in_order(y), len(predicted))
    layout = fitted.targets.combinations
    if isinstance(layout, Layout):
        layout.require_outputs(fitted.inputs.reader.read(X).regions, truth.reshape(len(truth), -1))
    return mean_r2(truth, predicted, sample_weight)


def curve_positions(fitted: Fitted, at: Any) -> Array:
    """A user's positions along the curves of this fit, as numbers."""
    if not fitted.function.curve:
        raise InputError("at: only a model of type functional has positions. Leave it out.")
    positions = as_positions("at", at)
    floats = 3 * len(positions) * len(fitted.function.curve.grid)
    require_memory(floats, "So many positions", "Ask for fewer.")
    return positions


def require_assessed(assessment: Assessment | None) -> Assessment:
    if assessment is None:
        raise InputError(
            "This model was stored without its calibration, so it gives only predictions. "
            "Run the study again."
        )
    return assessment


def _like_y(fitted: Fitted, table: Array, at: Array | None) -> NDArray[Any]:
    if at is None:
        return fitted.targets.like_y(fitted.blanked(table))
    return fitted.targets.as_numbers(table)
