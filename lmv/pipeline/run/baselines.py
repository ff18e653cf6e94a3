"""Plain models that every study is held against, on the same split and folds."""

from collections.abc import Callable

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.multiview.classifier import MultiviewClassifier
from lmv.estimators.multiview.estimators import MultiviewRegressor
from lmv.kernels import Gaussian
from lmv.metrics import METRICS
from lmv.pipeline.data.cases import Case
from lmv.pipeline.run.trials import Trial, hold_out


def constant(case: Case, folds: Indices) -> Trial:
    """Each target's mean in the transformed units, or the classes' shares."""
    y = case.labels.y
    values = np.where(y[:, None] < 0, np.nan, np.eye(y.max() + 1)[y]) if y.ndim == 1 else y
    fitted = _means_without(values, np.full(values.shape, -1))
    if case.labels.metric.probabilities:  # a share that falls with its hidden label ranks it last
        return Trial(fitted, fitted)
    return Trial(fitted, _means_without(values, np.broadcast_to(folds, values.shape)))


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


def kernel_ridge(case: Case, folds: Indices) -> Trial:
    """Supervised kernel ridge: median-scale Gaussian kernels, γ_A by evidence, no graph."""
    inputs, y = case.inputs, case.labels.y
    cls = MultiviewClassifier if case.source.has_classes else MultiviewRegressor
    model = cls(inputs.positions, Gaussian("median"), coupling=None, gamma_w=0)
    if case.labels.metric is METRICS["balanced_error"]:
        model.set_params(class_weight="balanced")
    prepared = model.prepare(inputs.X[inputs.names])
    return Trial.of(model.solve(prepared, y), case, folds, hold_out(model, case, prepared, folds))


BASELINES: dict[str, Callable[[Case, Indices], Trial]] = {
    "constant": constant,
    "kernel_ridge": kernel_ridge,
}
