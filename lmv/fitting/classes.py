"""A classifier's labels: which rows have one, and the ±1 that stand for them."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError, choices
from lmv.fitting.targets import Targets
from lmv.hilbert.model import Combinations


@dataclass(frozen=True, eq=False)
class ClassCoding:
    weights: str | Mapping[Hashable, float] | None
    """A weight for each class, or "balanced"."""
    unlabelled: float | str | None
    """The value that marks a row without a label, besides None, NaN and empty text."""

    def read(self, y: Any, rows: int, sample_weight: Array | None = None) -> Targets:
        """A row whose `sample_weight` is 0 has no label."""
        labels = as_labels(y, rows)
        known = has_label(labels, self.unlabelled)
        if sample_weight is not None and sample_weight[known].any():
            known &= sample_weight[:, 0] != 0
        signs, classes = _as_signs(labels, known, self.weights)
        return Targets(signs, Combinations.identity(signs.shape[1]), classes=classes)


def as_labels(y: Any, rows: int) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels: NDArray[Any] = column_or_1d(y, warn=True)
    if len(labels) != rows:
        raise InputError(f"X has {rows} rows and y has {len(labels)}. Mark unlabelled rows by −1.")
    return labels


def has_label(labels: NDArray[Any], unlabelled: Any, classes: NDArray[Any] | None = None) -> Mask:
    """Which rows have a label. Once fitted, the classes say whether −1 is one of them."""
    known: Mask = ~pd.isna(labels)
    known[known.copy()] = ~(_equal(labels[known], "") | _equal(labels[known], np.nan))
    given = labels[known]
    marked = _equal(given, unlabelled)
    if classes is None:
        ones = _equal(given, 1)
        signs = ones.any() and (marked | ones).all()
    else:
        signs = _equal(classes, -1).any()
    if unlabelled == -1 and marked.any() and not signs and _is_on_a_scale(given):
        return known
    if unlabelled is not None and not (unlabelled == -1 and signs):
        known[known.copy()] = ~marked
    return known


def accuracy(
    y: Any, predicted: NDArray[Any], unlabelled: Any, classes: NDArray[Any], sample_weight: Any
) -> float:
    """The share of the rows that y labels which are predicted right."""
    labels = as_labels(y, len(predicted))
    known = has_label(labels, unlabelled, classes)
    weights = None if sample_weight is None else np.asarray(sample_weight)[known]
    return float(accuracy_score(plain(labels[known]), predicted[known], sample_weight=weights))


def _is_on_a_scale(labels: NDArray[Any]) -> bool:
    """Whether −1 is not the only negative class, as on a scale from −2 to 2."""
    numbers = pd.to_numeric(pd.unique(labels), errors="coerce")
    return bool(((numbers < 0) & (numbers != -1)).any())


def _equal(labels: NDArray[Any], value: Any) -> Mask:
    """Compares as text too, since NumPy turns a −1 or a NaN in a list of names into text."""
    return np.asarray((labels == value) | (labels == str(value)))


def _as_signs(labels: NDArray[Any], known: Mask, class_weight: Any) -> tuple[Array, NDArray[Any]]:
    """One-against-the-rest targets of ±1, and the classes. Two classes take one column.

    Each row is multiplied by the weight of its class. Under the squared and the margin losses
    alike, the best decision is then the class with the largest weight × probability.
    """
    if not known.any():
        raise InputError(
            "y holds no label at all: every row is unlabelled. `lmv.first_batch` picks some."
        )
    given = plain(labels[known])
    check_classification_targets(check_array(given, dtype=None, ensure_2d=False, input_name="y"))
    classes, codes = np.unique(given, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"y holds only one class, {classes.tolist()[0]!r}. Label a row of another class; "
            "`lmv.first_batch` picks rows to try."
        )
    columns = np.arange(len(classes)) if len(classes) > 2 else np.array([1])
    signs = np.full((len(labels), len(columns)), np.nan)
    signs[known] = np.where(codes[:, None] == columns, 1.0, -1.0)
    if class_weight is not None:
        weights = _weights(class_weight, classes.tolist(), np.bincount(codes))[codes, None]
        signs[known] *= weights / weights.mean()
    return signs, classes


def _weights(given: Any, classes: list[Any], counts: Indices) -> Array:
    if isinstance(given, str):
        return 1 / counts
    # As in scikit-learn, a fold may lack a class that the weights name.
    for name in (name for name in given if name not in classes and set(classes) - set(given)):
        raise InputError(f"class_weight: no label is {name!r}. {choices(name, classes)}")
    return np.array([given.get(name, 1) for name in classes], "d")


def plain(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels as numbers or text, where their gaps had made them objects."""
    return np.array(labels.tolist()) if labels.dtype == object else labels
