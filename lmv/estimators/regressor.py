"""What every regressor does once it is fitted."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from lmv import progress
from lmv.arrays import Array
from lmv.estimators.assessed import Assessed
from lmv.estimators.base import P
from lmv.estimators.targets import as_targets, mean_r2
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import column_names
from lmv.inputs.frames import as_pandas
from lmv.uncertainty.calibration import LEVEL, Misses
from lmv.uncertainty.process import Process

UNCALIBRATED = (
    "Some intervals are blank, since no label of their target could be hidden from the others. "
    "Train on at least two rows that differ, from different groups."
)


class Regressor(MultiOutputMixin, RegressorMixin, Assessed[P]):  # type: ignore[misc]
    def predict(self, X: Any, return_std: bool = False, known: Any = None) -> Any:
        """With `return_std`, also the standard deviation of a new label, noise included.

        `known` has y's columns, with NaN where nothing is known at the rows of X.
        """
        mean, deviations = self.forecast(X, known, return_std)
        if not return_std:
            return self._decode(self._numbers(mean))
        std = np.abs(self._numbers(deviations * self.misses().scales))
        return self._decode(self._numbers(mean)), self._decode(std)

    def predict_interval(self, X: Any, level: float = 0.9, known: Any = None) -> tuple[Any, Any]:
        """The ends between which a new label lies, with about this probability."""
        _, lower, upper = self.with_interval(X, level, known)
        return self._decode(lower), self._decode(upper)

    def with_interval(self, X: Any, level: float, known: Any) -> tuple[Array, Array, Array]:
        """Tables of the predictions, and of their intervals' lower and upper ends."""
        LEVEL.check("level", level)
        mean, deviations = self.forecast(X, known)
        reach = deviations * self.misses().reach(level)
        return self._numbers(mean), self._numbers(mean - reach), self._numbers(mean + reach)

    def misses(self) -> Misses:
        return Misses(self.assessment.calibration)

    @property
    def is_uncalibrated(self) -> bool:
        """Whether some output that is predicted has no interval."""
        return bool((self._blanked(1.0 * np.isnan(self.misses().scales)[None]) == 1).any())

    def forecast(self, X: Any, known: Any = None, deviates: bool = True) -> tuple[Array, Array]:
        """Tables of the predictions and of the process's deviations, which `misses` calibrate.

        Each has two columns for a complex output.
        """
        check_is_fitted(self)
        sample = self._filled(rows := self._read(X))
        with progress.shown("Predicting"):
            mean = deviations = self._outputs_at(sample)
            if deviates:
                deviations = self._deviations(self.assessment.process, sample)
            for part, own, process in () if known is None else self._informed(sample, known):
                mean[part] = own
                if deviates:
                    deviations[part] = self._deviations(process(), sample.take(part))
            if deviates:
                doubts = self._input_deviations(rows, self.assessment.labelled.rows, len(mean.T))
                deviations = self.misses().widened(deviations, doubts)
        if deviates and self.is_uncalibrated:
            warnings.warn(UNCALIBRATED, stacklevel=3)
        return self._blanked(mean), self._blanked(deviations)

    def _target_table(self, y: Any, rows: int) -> Array:
        """A column for each output. Predictions then take the form of this y."""
        targets = as_targets(y, rows)
        self._flat = targets.ndim == 1
        self._target_names = [name for name in column_names(as_pandas(y)) if isinstance(name, str)]
        return targets.reshape(rows, -1)

    def _deviations(self, process: Process, sample: Sample) -> Array:
        return self.assessment.deviations(process, sample)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of each output on the rows that have its label, averaged over the outputs."""
        predicted = self.predict(X)
        return mean_r2(as_targets(self._in_order(y), len(predicted)), predicted, sample_weight)
