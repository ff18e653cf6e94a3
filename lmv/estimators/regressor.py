"""The methods that every regressor has."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from lmv.arrays import Array
from lmv.estimators.base import Model
from lmv.estimators.keywords import TableLike
from lmv.fitting import prediction

Values = NDArray[Any]
"""Real or complex numbers, in the form of the fit's y."""


class Regressor(MultiOutputMixin, RegressorMixin, Model):  # type: ignore[misc]
    _at: Array | None = None  # the positions that a model of curves was aimed at by `along`

    def predict(
        self,
        X: TableLike,
        return_std: bool = False,
        known: TableLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Values | tuple[Values, Values]:
        """Predict the targets.

        Parameters
        ----------
        {X}
        {return_std}
        {known}
        {groups}

        Returns
        -------
        {prediction}
        """
        rows = self._result().read(X, groups)
        if return_std:
            return prediction.with_std(self._assessed(), rows, known, self._at)
        if known is not None:
            return prediction.predict_given(self._assessed(), rows, known, self._at)
        return prediction.predict(self._result(), rows, self._at)

    def predict_interval(
        self,
        X: TableLike,
        level: float = 0.9,
        known: TableLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> tuple[Values, Values]:
        """Give the intervals that new labels lie in.

        Parameters
        ----------
        {X}
        {level}
        {known}
        {groups}

        Returns
        -------
        {interval}
        """
        rows = self._result().read(X, groups)
        band = prediction.with_interval(self._assessed(), rows, level, known, self._at)
        return band.lower, band.upper

    def score(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> float:
        """Give the R² of each output on the rows that have its label, averaged over the outputs.

        Parameters
        ----------
        {X}
        y : array-like or data frame of shape (n_rows,) or (n_rows, n_outputs)
            The true targets, with NaN for a missing label.
        {sample_weight}
        {groups}

        Returns
        -------
        score : float
            1 for exact predictions, and 0 for predicting each output's mean.
        """
        predicted = np.asarray(
            self.predict(X) if groups is None else self.predict(X, groups=groups)
        )
        return prediction.r2_score(self._result(), X, y, predicted, sample_weight)
