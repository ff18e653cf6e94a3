"""The calibration of curves, whose errors differ between a new row and the gaps of a known one."""

from typing import Any

import numpy as np

from lmv.arrays import Array, Mask
from lmv.estimators.assessment import Assessment
from lmv.hilbert.sample import Sample
from lmv.uncertainty.calibration import FOLDS

_MOST_MISSES = 20_000
_MOST_ROWS = 200  # in which cells are hidden
_LEVEL = 0.9  # at which the two kinds of misses are made to agree


class CurveAssessment(Assessment):
    def _keep(self, errors: Array, deviations: Array) -> None:
        """All positions share their misses, since one alone has too few."""
        cells = np.flatnonzero(~np.isnan(errors * deviations))
        cells = np.random.default_rng(0).permutation(cells)[:_MOST_MISSES, None]
        super()._keep(errors.take(cells), deviations.take(cells))
        self.found["own_factor"] = np.array([self._own_factor()])

    def _own_factor(self) -> float:
        """What makes those misses fit labels that are hidden from a curve that is not."""
        table, width = self.labelled.table, self.labelled.width
        known = ~np.isnan(table[:, ::width])
        rows = self.fit._model.sample.order(np.flatnonzero(known.sum(axis=1) > 1))[:_MOST_ROWS]
        folds, shape = np.full(known.shape, -1), known[rows].shape
        drawn = np.random.default_rng(0).random(shape) < 1 / FOLDS
        folds[rows] = np.where(known[rows] & drawn, 0, -1)
        usual = self.found["calibration"]
        if not (0 < np.count_nonzero(folds == 0) < known.sum() and usual.any()):
            return 1.0
        held = self.fit.held_outputs(self.prepared, self.y, folds).view(np.float64)
        deviations = self.process.hidden_deviations(rows, folds.repeat(width, axis=1))
        own = np.nanquantile(np.abs(table - held)[rows] / deviations, _LEVEL)
        return float(own / (np.quantile(np.abs(usual), _LEVEL) or 1))

    def deviations(self, process: Any, sample: Sample) -> Array:
        plain, found = process.deviations(sample), self._calibrated()
        seen: Mask = process.own_rows(sample)[:, None] >= 0
        own, new = plain * found["own_factor"], np.hypot(plain, found["floors"])
        return np.asarray(np.where(seen, own, new))
