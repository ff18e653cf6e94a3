"""Plain models that every study is held against, on the same split and folds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices
from lmv.estimators.multiview.classifier import MultiviewClassifier
from lmv.estimators.multiview.estimators import MultiviewRegressor
from lmv.kernels import Gaussian
from lmv.pipeline.data.cases import Case

Baseline = tuple[NDArray[Any], Callable[[Indices], NDArray[Any]]]
"""The prediction for each row, and a function like `Model.held_out` of the folds."""


def constant(case: Case) -> Baseline:
    """Each target's mean in the transformed units, or the commonest class."""
    y, classes = case.labels.y, case.source.has_classes
    # The commonest class is the one whose indicator has the largest mean.
    values = np.where(y[:, None] < 0, np.nan, np.eye(y.max() + 1)[y]) if classes else y

    def predict(folds: Indices) -> NDArray[Any]:
        means = _means_without(values, np.broadcast_to(folds.reshape(len(y), -1), values.shape))
        return np.asarray(means.argmax(axis=1)) if classes else means

    return predict(np.full(y.shape, -1)), predict


def _means_without(values: Array, folds: Indices) -> Array:
    """For each cell, its column's mean outside the cell's own fold."""
    known, means = ~np.isnan(values), np.empty(values.shape)
    for j, fold in enumerate(folds.T + 1):
        counts = np.bincount(fold, known[:, j])
        sums = np.bincount(fold, np.nan_to_num(values[:, j]))
        left_count = counts.sum() - counts[fold] * (fold > 0)
        left_sum = sums.sum() - sums[fold] * (fold > 0)
        means[:, j] = left_sum / np.maximum(left_count, 1)
    return means


def kernel_ridge(case: Case) -> Baseline:
    """Supervised kernel ridge: median-scale Gaussian kernels, γ_A by evidence, no graph."""
    inputs, y = case.inputs, case.labels.y
    cls = MultiviewClassifier if case.source.has_classes else MultiviewRegressor
    model = cls(inputs.positions, Gaussian("median"), coupling=None, gamma_w=0)
    prepared = model.prepare(inputs.X[inputs.names])
    return model.solve(prepared, y).transduction_, partial(model.held_out, prepared, y)


BASELINES: dict[str, Callable[[Case], Baseline]] = {
    "constant": constant,
    "kernel_ridge": kernel_ridge,
}
