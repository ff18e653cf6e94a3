"""A fitted model on trial: its values at all rows, and at each label while that is hidden."""

from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.base import Model
from lmv.estimators.multiview.classifier import MultiviewClassifier
from lmv.pipeline.data.cases import Case
from lmv.uncertainty.calibration import by_class


class Trial(NamedTuple):
    """Tables as `SplitLabels.score` takes them."""

    fitted: Array
    held: Array

    @classmethod
    def of(cls, model: Model[Any], case: Case, folds: Indices, held: Array) -> "Trial":
        if not isinstance(model, MultiviewClassifier):
            return cls(_as_table(case, model.transduction_), held)
        if not case.labels.metric.probabilities:
            return cls(by_class(model.fitted_outputs_), by_class(held))
        model.assessment.calibrate(folds, held)
        return cls(model.probabilities(model.fitted_outputs_), model.probabilities(held))

    def errors(self, case: Case, folds: Indices) -> dict[str, Any]:
        test = case.labels.score(self.fitted, case.split.test, "test")
        return test | case.labels.score(self.held, folds >= 0, "validation")


def hold_out(model: Model[Any], case: Case, prepared: Any, folds: Indices) -> Array:
    """The model's numbers for each hidden label, and 0 for the others."""
    y, hides = case.labels.y, folds.max() >= 0
    if isinstance(model, MultiviewClassifier):
        held = model.held_outputs(prepared, y, folds) if hides else model.fitted_outputs_
        return np.where(folds < 0, 0, held)
    folds = folds.reshape(y.shape)
    predicted = model.held_out(prepared, y, folds) if hides else model.transduction_
    return _as_table(case, np.where(folds < 0, 0, predicted))


def _as_table(case: Case, predicted: Any) -> Array:
    if case.source.has_classes:
        return np.asarray(np.eye(len(case.labels.classes))[predicted])
    return np.asarray(predicted).reshape(len(predicted), -1)
