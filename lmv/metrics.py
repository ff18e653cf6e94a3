"""What a study measures. Each metric gives a number for each target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from lmv.arrays import Array, Mask

_IMPOSSIBLE = 1e-15  # the probability of a class that no training label had


class Metric(NamedTuple):
    """For numbers, `of` takes the labels and the predictions, with NaN where none is scored.

    For classes it takes a flag and a value for each row and class. The largest value is the
    prediction, and the values are probabilities if the metric asks for them. Last comes a column
    with each row's weight.
    """

    of: Callable[[Any, Array, Array], Any]
    classes: bool = False
    sign: int = 1
    """−1 where more is better."""
    has_unit: bool = False
    probabilities: bool = False


def _mean(cells: Array, weights: Array | float = 1.0) -> Array:
    """Each column's weighted mean without its NaN, or NaN if it has nothing else."""
    totals = (weights * ~np.isnan(cells)).sum(axis=0)
    return np.asarray(np.nansum(weights * cells, axis=0) / np.where(totals > 0, totals, np.nan))


def forgiven(observed: Array, predicted: Array, sides: Array) -> Array:
    """The predictions, with each censored label's limit in place of one on its right side."""
    return np.where(sides * (predicted - observed) > 0, observed, predicted)


def _rmse(observed: Array, predicted: Array, weights: Array) -> Array:
    return np.sqrt(_mean(np.abs(observed - predicted) ** 2, weights))


def _mae(observed: Array, predicted: Array, weights: Array) -> Array:
    return _mean(np.abs(observed - predicted), weights)


def r2(observed: Array, predicted: Array, weights: Array | float = 1.0) -> Array:
    """Each column's coefficient of determination, which is NaN where its labels do not vary."""
    variance = _mean(np.abs(observed - _mean(observed, weights)) ** 2, weights)
    squared_error = _mean(np.abs(observed - predicted) ** 2, weights)
    return 1 - squared_error / np.where(variance > 0, variance, np.nan)


def _missed(flags: Mask, values: Array) -> Mask:
    return np.asarray(flags.argmax(axis=1) != values.argmax(axis=1))


def _error_rate(flags: Mask, values: Array, weights: Array) -> float:
    return float(np.average(_missed(flags, values), weights=weights[:, 0]))


def _balanced_error(flags: Mask, values: Array, weights: Array) -> float:
    seen = weights * flags[:, flags.any(axis=0)]
    return float(np.mean(1.0 * _missed(flags, values) @ seen / seen.sum(axis=0)))


def _log_loss(flags: Mask, values: Array, weights: Array) -> float:
    return float(np.average(-np.log(np.maximum(values[flags], _IMPOSSIBLE)), weights=weights[:, 0]))


def _auc(flags: Mask, values: Array, weights: Array) -> float:
    """The area under the ROC curve of each class against the rest, averaged."""
    seen = flags.any(axis=0)
    if seen.sum() < 2:
        return np.nan
    return float(
        roc_auc_score(flags[:, seen], np.maximum(values[:, seen], 0), sample_weight=weights[:, 0])
    )


METRICS = {
    "rmse": Metric(_rmse, has_unit=True),
    "mae": Metric(_mae, has_unit=True),
    "r2": Metric(r2, sign=-1),
    "error_rate": Metric(_error_rate, classes=True),
    "balanced_error": Metric(_balanced_error, classes=True),
    "log_loss": Metric(_log_loss, classes=True, probabilities=True),
    "auc": Metric(_auc, classes=True, sign=-1, probabilities=True),
}
