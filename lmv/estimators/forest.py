"""The extra trees that every study is held against."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils.class_weight import compute_sample_weight

from lmv.arrays import Array
from lmv.scaling import Scaling

TREES = 100
MOST_ROWS = 10_000
"""Of more labelled rows, each tree draws this many."""


@dataclass
class _Forest(BaseEstimator):  # type: ignore[misc]
    """scikit-learn's default forest, which this equals, holds all of its trees and spends most of
    a small fit on bookkeeping. Here each tree is grown to predict, and then dropped."""

    random_state: int | None = None
    class_weight: str | None = None

    def _mean(self, tree: Any, y: Any, X: Any, method: str) -> Array:
        random = np.random.RandomState(self.random_state)
        rows = len(y)
        weights = compute_sample_weight(self.class_weight, y) if self.class_weight else None
        if self._weights is not None:
            weights = self._weights * (1 if weights is None else weights)
        X = np.ascontiguousarray(X, np.float32)
        total = 0
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for tree.random_state in random.randint(2**31 - 1, size=TREES).tolist():
                drawn = weights
                if rows > MOST_ROWS:  # by weights, so that a class which is not drawn is kept
                    drawn = np.where(random.permutation(rows) < MOST_ROWS, 1.0, 0.0)
                    drawn *= 1 if weights is None else weights
                tree.fit(self._inputs, y, drawn, check_input=False)
                total += getattr(tree, method)(X, check_input=False)
        return np.asarray(total / TREES)

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        self._weights = sample_weight
        self._inputs = np.asfortranarray(X, np.float32)
        self._labels = np.asarray(y)
        return self


class ForestRegressor(MultiOutputMixin, RegressorMixin, _Forest):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        if self._labels.ndim == 1:
            return self._mean(ExtraTreeRegressor(), self._labels, X, "predict")
        scaling = Scaling.of(self._labels)  # or the target with the largest unit would steer all
        scores = scaling.apply(self._labels)
        return scaling.undo(self._mean(ExtraTreeRegressor(), scores, X, "predict"))


class ForestClassifier(ClassifierMixin, _Forest):  # type: ignore[misc]
    @property
    def classes_(self) -> Any:
        return np.unique(self._labels)

    def predict_proba(self, X: Any) -> Array:
        return self._mean(ExtraTreeClassifier(), self._labels, X, "predict_proba")

    def predict(self, X: Any) -> Any:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
