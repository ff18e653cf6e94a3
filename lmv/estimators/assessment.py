"""The calibration and the importances of one fit, which take further fits or many predictions."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lmv import progress
from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.estimators.labelled import Labelled
from lmv.estimators.posed import Posed
from lmv.hilbert.sample import Sample
from lmv.inputs.copies import copies
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import paired
from lmv.uncertainty.calibration import by_class, calibrated_with, floors, sharpness, some_folds
from lmv.uncertainty.covariance import Places
from lmv.uncertainty.importance import importances
from lmv.uncertainty.process import Process, is_among

if TYPE_CHECKING:
    from lmv.estimators.assessed import Assessed

_MOST_MISSES = 2000  # rows whose misses are kept


class Assessment:
    """Each part is found when it is first asked for, since some take several fits."""

    def __init__(self, model: "Assessed[Any]", prepared: Any, y: Any, found: NamedArrays) -> None:
        self.fit = copy(model)
        """Keeps the keywords that the model was fitted with."""
        vars(self.fit).pop("_assessment", None)
        self._prepared, self.y = replace(prepared, cache=Cache()), copy(y)
        self.found = dict(found)
        """What took fits or many predictions. Stores keep these arrays for good."""
        self.posed: Posed | None = None
        """The problem that known targets join."""
        self._folds: Indices | None = None

    def reopen(self, keywords: dict[str, Any], folds: Indices) -> None:
        """The fit was given what labels had chosen for these keywords. Folds must choose again."""
        vars(self.fit).update(keywords, _learnt=True)
        self._folds = folds

    @property
    def prepared(self) -> Any:
        """With a cache that does not outlive its use."""
        return replace(self._prepared, cache=Cache())

    @cached_property
    def labelled(self) -> Labelled:
        return self.fit._labelled(self.prepared, self.y)

    @cached_property
    def process(self) -> Process:
        return self.fit._process(self.fit._model, *self.labelled.told, self.labelled.units)

    @property
    def calibration(self) -> Array:
        """The table of `Misses`, or a classifier's sharpness."""
        return self._calibrated()["calibration"]

    def _calibrated(self) -> NamedArrays:
        if "calibration" not in self.found:
            with progress.shown("Calibrating"):
                self.calibrate(self._own_folds() if self._folds is None else self._folds)
        return self.found

    def _own_folds(self) -> Indices:
        labelled, sample = self.labelled, self.fit._model.sample
        rows, folds = sample.order(labelled.rows), np.full(sample.rows, -1)
        classes = by_class(labelled.table[rows]).argmax(axis=1) * self.fit.classifies
        folds[rows] = some_folds(copies(sample.take(rows).table, labelled.table[rows]), classes)
        return folds

    def calibrate(self, folds: Indices, held: Array | None = None) -> None:
        """On these folds, for which `held_outputs` may be known already."""
        table, width = self.labelled.table, self.labelled.width
        folds = np.where(np.isnan(table[:, ::width]), -1, folds.reshape(len(table), -1))
        rows = np.flatnonzero((folds >= 0).any(axis=1))
        if held is None and len(rows):
            held = self.fit.held_outputs(self.prepared, self.y, folds)
        held = np.zeros(folds.shape) if held is None else held
        held, folds = paired(held) if width == 2 else held, folds.repeat(width, axis=1)
        if self.fit.classifies:
            self.found["calibration"] = np.array([sharpness(held[rows], table[rows])])
            return
        rows = self.fit._model.sample.order(rows)[:_MOST_MISSES] if len(rows) else rows
        errors, deviations = (table - held)[rows], self.process.hidden_deviations(rows, folds)
        doubts = self.fit._input_deviations(
            self.fit._as_given(rows), self.labelled.rows, len(table.T)
        )
        self._keep(errors, calibrated_with(doubts, errors, deviations))

    def _keep(self, errors: Array, deviations: Array) -> None:
        self.found["floors"] = least = floors(errors, deviations)
        self.found["calibration"] = errors / np.hypot(deviations, least)

    def deviations(self, process: Process, sample: Sample) -> Array:
        """In which `Misses` are counted."""
        return np.hypot(process.deviations(sample), self._calibrated()["floors"])

    @property
    def importances(self) -> Array:
        """Of the columns of all views, side by side."""
        if "importances" not in self.found:
            fit, sample = self.fit, self.fit._model.sample
            spreads = 1 if fit.classifies else self.labelled.spreads
            with progress.shown("Finding what matters"):
                shares = importances(sample.parts or sample, lambda s: fit._outputs_at(s) / spreads)
            self.found["importances"] = np.concatenate(shares)
        return self.found["importances"]

    @property
    def unlabelled_share(self) -> float:
        if "unlabelled_share" not in self.found:
            self.found["unlabelled_share"] = np.array([self.fit._share_of_graphs(self.labelled)])
        return float(self.found["unlabelled_share"][0])

    def has_label(self, sample: Sample) -> Mask:
        """The cells of these rows that the fit has a label for."""
        own, known = self.fit._model.sample, ~np.isnan(self.labelled.table)
        if np.array_equal(own.table, sample.table, equal_nan=True):
            return known  # an unlabelled copy of a labelled row is then told from it
        every = np.ones((sample.rows, known.shape[1]), dtype=bool)
        found = is_among(Places(sample, *np.nonzero(every)), Places(own, *np.nonzero(known)))
        return found.reshape(every.shape)
