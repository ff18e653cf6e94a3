"""Predicting new rows from a fit, with their standard deviations, intervals or probabilities.

`given` are rows as `Fitted.read` gives them.
`at` is an array of positions along a curve, or None for the fit's own outputs.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmv import progress
from lmv.arrays import Array
from lmv.errors import InputError
from lmv.fitting.assessment import Assessment
from lmv.fitting.calibration import calibrated_deviations
from lmv.fitting.fitted import Fitted
from lmv.fitting.forecasts import Bounded, Conformal, Forecast, Posterior
from lmv.fitting.known import Informed, new_labels, solve_with
from lmv.fitting.measured import Measured, with_cells_read
from lmv.fitting.positions import as_positions
from lmv.fitting.process import deviations_from_inputs, process_of
from lmv.fitting.regions.layout import Layout
from lmv.fitting.targets import as_targets, mean_r2
from lmv.hilbert.sample import Sample
from lmv.linalg.memory import require_memory
from lmv.metrics import forgiven
from lmv.uncertainty.calibration import LEVEL

UNCALIBRATED = (
    "Some intervals are blank, since the labels of their target give no scale: they are all equal, "
    "or none could be hidden from the others. Label rows that differ, from different groups."
)


class Band(NamedTuple):
    """Each has the form of y."""

    mean: NDArray[Any]
    lower: NDArray[Any]
    upper: NDArray[Any]


def decisions(fitted: Fitted, given: Sample) -> Array:
    rows = fitted.preprocessed(given)
    with progress.shown("Predicting"):
        return fitted.sharpened(fitted.outputs_at(rows), rows)


def predict(fitted: Fitted, given: Sample, at: Array | None = None) -> NDArray[Any]:
    rows = fitted.preprocessed(given)
    with progress.shown("Predicting"):
        return _like_y(fitted, fitted.outputs_at(rows, at), at)


def predict_given(
    assessment: Assessment, given: Sample, known: Any, at: Array | None
) -> NDArray[Any]:
    """The prediction, given the targets that are `known` at these rows."""
    fitted = assessment.fitted
    rows = fitted.preprocessed(given)
    with progress.shown("Predicting"):
        mean = fitted.outputs_at(rows, at)
        for informed in _informed(assessment, rows, known):
            refitted = replace(fitted, function=informed.function)
            mean[informed.rows] = refitted.outputs_at(rows.take(informed.rows), at)
    return _like_y(fitted, mean, at)


def probabilities(assessment: Assessment, given: Sample) -> Array:
    fitted = assessment.fitted
    with progress.shown("Predicting"):
        return assessment.probabilities(decisions(fitted, given), given)


def with_std(
    assessment: Assessment, given: Sample, known: Any, at: Array | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The prediction, and the standard deviation of a new label about it."""
    found = forecast(assessment, given, known, at)
    mean, std = (_like_y(assessment.fitted, table, at) for table in (found.mean, found.std()))
    return mean, np.abs(std)


def with_interval(
    assessment: Assessment, given: Sample, level: float, known: Any, at: Array | None
) -> Band:
    LEVEL.check("level", level)
    found = forecast(assessment, given, known, at)
    tables = found.mean, *found.interval(level)
    return Band(*(_like_y(assessment.fitted, table, at) for table in tables))


def forecast(
    assessment: Assessment, given: Sample, known: Any = None, at: Array | None = None
) -> Bounded:
    fitted = assessment.fitted
    rows = fitted.preprocessed(given)
    informed = _informed(assessment, rows, known)
    with progress.shown("Predicting"):
        from_inputs = deviations_from_inputs(fitted, given, at)
        found: Forecast
        if fitted.mixture:
            found = _posterior(assessment, rows, informed, from_inputs)
        else:
            found = _conformal(assessment, rows, informed, from_inputs, at)
    if assessment.is_uncalibrated:
        warnings.warn(UNCALIBRATED, stacklevel=4)
    return Bounded(found, fitted.targets)


def _informed(assessment: Assessment, rows: Sample, known: Any) -> Iterator[Informed]:
    """The solves that take in the `known` targets, if there are any."""
    labels = None if known is None else new_labels(assessment.fitted, rows, known)
    if labels is not None and not np.isnan(labels).all():
        yield from solve_with(assessment.fitted, assessment.related_problem, rows, labels)


def _posterior(
    assessment: Assessment, rows: Sample, informed: Iterator[Informed], from_inputs: Array
) -> Posterior:
    assessment.verify()
    fitted = assessment.fitted
    has = fitted.function.model.combinations.has[rows.regions]
    mean = np.zeros(has.shape)
    parts = []
    solves = ((solve.rows, solve.function.mixture) for solve in informed)
    for which, mixture in chain([(np.arange(rows.n_rows), fitted.mixture)], solves):
        if mixture is None:
            raise InputError("known: there are too many labels to relate the targets exactly.")
        batch = rows.take(which)
        for output, predictive in enumerate(mixture.predictive(batch.points[0], batch.groups)):
            if predictive:
                mean[which, output] = predictive.prediction
            if predictive and not assessment.lacks_scale[output]:
                parts.append((which, output, predictive.widened(from_inputs[which, output])))
    return Posterior(np.where(has, mean, np.nan), parts)


def _conformal(
    assessment: Assessment,
    rows: Sample,
    informed: Iterator[Informed],
    from_inputs: Array,
    at: Array | None,
) -> Conformal:
    fitted = assessment.fitted
    calibration = assessment.calibration
    mean = fitted.outputs_at(rows, at)
    deviations = calibrated_deviations(calibration, assessment.process, rows, at)
    for solve in informed:
        batch = rows.take(solve.rows)
        mean[solve.rows] = replace(fitted, function=solve.function).outputs_at(batch, at)
        process = process_of(solve.function, solve.observations)
        deviations[solve.rows] = calibrated_deviations(calibration, process, batch, at)
    deviations = assessment.residuals.widened(deviations, from_inputs)
    return Conformal(
        mean, np.where(assessment.lacks_scale, np.nan, deviations), assessment.residuals
    )


def r2_score(fitted: Fitted, X: Any, y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    """The R² of each output on the rows that have its label, averaged over the outputs."""
    read = with_cells_read(Measured(fitted.targets.in_order(y)))
    truth = as_targets(read.y, len(predicted))
    if read.censored is not None:
        predicted = forgiven(truth, predicted.reshape(truth.shape), np.asarray(read.censored))
    layout = fitted.targets.combinations
    if isinstance(layout, Layout):
        layout.require_outputs(fitted.read(X).regions, truth.reshape(len(truth), -1))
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
