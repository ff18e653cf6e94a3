"""Calibrating a fit's intervals or probabilities on labels that were hidden from it.

A calibration is a few named arrays, which stores keep for good:

- "calibration": each hidden label's residual over its deviation, or the inverse temperature of a
  classifier's softmax.
- "gap_donors": for classes, how many labelled rows are tried with the gaps of a new one.
- "floors": a deviation to add in quadrature, for each output.
- "own_factor": for curves, what scales the deviation in the gaps of a training curve.
"""

from collections.abc import Callable

import numpy as np

from lmv.arrays import Array, Indices, NamedArrays
from lmv.fitting.fit import held_out
from lmv.fitting.fitted import Fitted
from lmv.fitting.process import deviations_from_inputs
from lmv.hilbert.sample import Sample
from lmv.inputs.copies import copies
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import paired
from lmv.uncertainty.calibration import (
    FOLDS,
    by_class,
    calibrated_with,
    floors,
    sharpness,
    some_folds,
)
from lmv.uncertainty.curves import CurveProcess
from lmv.uncertainty.process import Process

_GAP_DONORS = 48
_MOST_ROWS = 2000  # whose residuals are kept
_MOST_CURVE_CELLS = 20_000  # whose residuals are kept, in all curves together
_MOST_CURVES = 200  # in which cells are hidden
_LEVEL = 0.9  # at which the intervals of new curves and of gaps in known ones are made to agree


def default_folds(fitted: Fitted) -> Indices:
    """A fold for each labelled row, or −1. Copies of a row share theirs, and classes are spread."""
    sample = fitted.function.model.sample
    rows = sample.order(fitted.targets.labelled_rows)
    labels = fitted.targets.real_table[rows]
    classes = by_class(labels).argmax(axis=1) if fitted.spec.classes else np.zeros_like(rows)
    folds = np.full(sample.n_rows, -1)
    folds[rows] = some_folds(copies(sample.take(rows).table, labels), classes)
    return folds


def uncorrected(fitted: Fitted) -> NamedArrays:
    """The calibration that changes nothing."""
    if not fitted.spec.classes:
        return {}
    return {"calibration": np.ones(1), "gap_donors": np.array([_GAP_DONORS])}


def calibrate(
    fitted: Fitted, process: Callable[[], Process], folds: Indices, held: Array | None = None
) -> NamedArrays:
    """The calibration on these folds. `held` is their `held_out`, if that is known already."""
    targets = fitted.targets
    folds = np.where(np.isnan(targets.table), -1, folds.reshape(len(targets.table), -1))
    rows = np.flatnonzero((folds >= 0).any(axis=1))
    if held is None:
        held = held_out(fitted, folds, Cache()) if len(rows) else np.zeros(folds.shape)
    if fitted.spec.classes:
        inverse_temperature = sharpness(held[rows], targets.table[rows])
        return uncorrected(fitted) | {"calibration": np.array([inverse_temperature])}
    if len(rows):
        rows = fitted.function.model.sample.order(rows)[:_MOST_ROWS]
    residuals = (targets.real_table - (paired(held) if targets.is_complex else held))[rows]
    deviations = process().hidden_deviations(rows, folds.repeat(targets.parts, axis=1))
    from_inputs = deviations_from_inputs(fitted, fitted.inputs.given.take(rows))
    deviations = calibrated_with(from_inputs, residuals, deviations)
    if not fitted.function.curve:
        return _standardised(residuals, deviations)
    # All positions of a curve share their residuals, since one alone has too few.
    cells = np.flatnonzero(~np.isnan(residuals * deviations))
    cells = np.random.default_rng(0).permutation(cells)[:_MOST_CURVE_CELLS, None]
    calibration = _standardised(residuals.take(cells), deviations.take(cells))
    factor = _gap_factor(fitted, process(), calibration["calibration"])
    return calibration | {"own_factor": np.array([factor])}


def _standardised(residuals: Array, deviations: Array) -> NamedArrays:
    least = floors(residuals, deviations)
    return {"floors": least, "calibration": residuals / np.hypot(deviations, least)}


def _gap_factor(fitted: Fitted, process: Process, of_new_curves: Array) -> float:
    """What makes the residuals of wholly hidden curves fit cells hidden from a known curve."""
    targets = fitted.targets
    known = ~np.isnan(targets.table)
    rows = fitted.function.model.sample.order(np.flatnonzero(known.sum(axis=1) > 1))[:_MOST_CURVES]
    drawn = np.random.default_rng(0).random(known[rows].shape) < 1 / FOLDS
    folds = np.full(known.shape, -1)
    folds[rows] = np.where(known[rows] & drawn, 0, -1)
    if not (0 < np.count_nonzero(folds == 0) < known.sum() and of_new_curves.any()):
        return 1.0
    residuals = targets.real_table - held_out(fitted, folds, Cache()).view(np.float64)
    deviations = process.hidden_deviations(rows, folds.repeat(targets.parts, axis=1))
    in_gaps = np.nanquantile(np.abs(residuals)[rows] / deviations, _LEVEL)
    return float(in_gaps / (np.quantile(np.abs(of_new_curves), _LEVEL) or 1))


def calibrated_deviations(
    calibration: NamedArrays, process: Process, rows: Sample, positions: Array | None = None
) -> Array:
    """The deviations at these rows, in the unit in which the calibration's residuals count."""
    if not isinstance(process, CurveProcess):
        return np.hypot(process.deviations(rows), calibration["floors"])
    process = process if positions is None else process.at(positions)
    deviations = process.deviations(rows)
    is_known = process.own_rows(rows)[:, None] >= 0
    of_new = np.hypot(deviations, calibration["floors"])
    return np.asarray(np.where(is_known, deviations * calibration["own_factor"], of_new))
