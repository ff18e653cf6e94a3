"""Classification from several views and unlabelled rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from lmv.arrays import Array
from lmv.estimators.choice import FOR_CLASSES
from lmv.estimators.hilbert import Preparation
from lmv.estimators.multiview.base import MultiviewModel
from lmv.estimators.multiview.classes import as_labels, as_signs, labelled, plain
from lmv.hilbert.model import Combinations


class MultiviewClassifier(ClassifierMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel classification with a function for each view, smoothed over the unlabelled rows.

    −1 in y is unlabelled, but labels that are exactly {−1, 1} are two classes. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_classifier"
    auto_graphs = FOR_CLASSES
    classifies = True

    def decision_function(self, X: Any) -> Array:
        """A column for each class; with two classes, one value that is positive for the second."""
        values = self._predict(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that y labels."""
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        known = labelled(labels, self.classes_)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(plain(labels[known]), predicted[known], sample_weight=weights))

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        signs, self.classes_ = as_signs(as_labels(y, prepared.sample.rows))
        return signs, prepared.cache(Combinations.identity, signs.shape[1])

    def _decode(self, outputs: Array) -> NDArray[Any]:
        codes = outputs.argmax(axis=1) if len(self.classes_) > 2 else (outputs[:, 0] > 0) * 1
        return np.asarray(self.classes_[codes])
