"""The multiview classifier, which fits each class against the rest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from lmv import progress
from lmv.arrays import Array
from lmv.estimators.multiview import classes
from lmv.estimators.multiview.estimators import MultiviewModel
from lmv.estimators.posed import Preparation
from lmv.hilbert.model import Combinations
from lmv.hilbert.sample import Sample
from lmv.specs import keyword
from lmv.uncertainty.calibration import by_class


@dataclass(eq=False, repr=False)
class MultiviewClassifier(ClassifierMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel classification with a function for each view, smoothed over the unlabelled rows.

    None, NaN, "" and the value of `unlabelled` mark a row without a label. But −1 is a class
    beside another negative one, or beside 1 alone. docs/multiview.md describes the keywords.
    """

    class_weight: Any = keyword(classes.WEIGHTS, None)
    unlabelled: Any = keyword(classes.UNLABELLED, -1)

    name = "multiview_classifier"
    per_setting = (*MultiviewModel.per_setting, "class_weight", "unlabelled")
    classifies = True

    def predict(self, X: Any) -> NDArray[Any]:
        return self._decode(self._decisions(X))

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. The largest is that of the predicted class."""
        return self.probabilities(self._decisions(X))

    def probabilities(self, decisions: Array) -> Array:
        return np.asarray(softmax(self.assessment.calibration * by_class(decisions), axis=1))

    def _decisions(self, X: Any) -> Array:
        check_is_fitted(self)
        sample = self._sample(X)
        with progress.shown("Predicting"):
            return self._outputs_at(sample)

    def _stakes(self, sample: Sample) -> Array:
        """A variance matters as far as the class is in doubt."""
        return np.asarray(1 - self.probabilities(self._outputs_at(sample)).max(1, keepdims=True))

    def decision_function(self, X: Any) -> Array:
        """A column for each class; with two classes, one value that is positive for the second."""
        values = self._decisions(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that y labels."""
        predicted = self.predict(X)
        labels = classes.as_labels(y, len(predicted))
        known = classes.labelled(labels, self.unlabelled, self.classes_)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(
            accuracy_score(classes.plain(labels[known]), predicted[known], sample_weight=weights)
        )

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        labels = classes.as_labels(y, prepared.sample.rows)
        known = classes.labelled(labels, self.unlabelled)
        signs, self.classes_ = classes.as_signs(labels, known, self.class_weight)
        return signs, prepared.cache(Combinations.identity, signs.shape[1])

    def _decode(self, outputs: Array) -> NDArray[Any]:
        return np.asarray(self.classes_[by_class(outputs).argmax(axis=1)])
