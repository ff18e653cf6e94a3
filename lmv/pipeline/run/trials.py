"""A fitted model on trial: its values at all rows, and at each label while that is hidden."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.assessment import Assessment
from lmv.fitting.fit import held_out, refitted_without
from lmv.fitting.fitted import Fitted
from lmv.linalg.cache import Cache
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.split import validated
from lmv.uncertainty.calibration import by_class


class Trial(NamedTuple):
    """Tables as `SplitLabels.score` takes them."""

    fitted: Array
    held: Array

    @classmethod
    def of(cls, fitted: Fitted, case: Case, folds: Indices, held: Array) -> "Trial":
        if not fitted.spec.classes:
            return cls(fitted.transduction, held)
        assert fitted.report
        decisions = fitted.report.outputs
        if not case.labels.metric.probabilities:
            return cls(by_class(decisions), by_class(held))
        decisions = fitted.sharpened(decisions, fitted.training_rows)
        assessment = Assessment(fitted)
        assessment.calibrate_on(folds, held)
        return cls(
            *(assessment.probabilities(table, fitted.inputs.given) for table in (decisions, held))
        )

    def errors(self, case: Case, folds: Indices) -> dict[str, Any]:
        test = case.labels.score(self.fitted, case.split.test, "test")
        return test | case.labels.score(self.held, folds >= 0, "validation")


def hold_out(fitted: Fitted, case: Case, folds: Indices, cache: Cache) -> Array:
    """The model's outputs for each hidden label, and 0 for the others."""
    if folds.max() < 0:
        return np.zeros_like(fitted.targets.table)
    # In time, not even what "auto" chooses may have seen a later label.
    hide = held_out if case.source.times is None else refitted_without
    held = validated(case.source, case.split, folds, partial(hide, fitted, cache=cache))
    return np.where(folds < 0, 0, held)
