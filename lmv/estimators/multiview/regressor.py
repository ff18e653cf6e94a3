"""Regression from several views, unlabelled rows and missing labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.estimators.choice import FOR_REGRESSION
from lmv.estimators.multiview.base import MultiviewModel
from lmv.estimators.targets import as_targets, score_known
from lmv.estimators.wild import wild_labels
from lmv.hilbert.multiview.views import Views
from lmv.losses import ExpSquared, as_loss


class MultiviewRegressor(RegressorMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel regression with a function for each view, smoothed over the unlabelled rows.

    NaN in y is a missing label component, and a row of NaN is unlabelled. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_regressor"
    auto_graphs = FOR_REGRESSION

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the labels that y has, averaged over the outputs."""
        return score_known(y, self.predict(X), sample_weight)

    def to_arrays(self) -> NamedArrays:
        return super().to_arrays() | {"flat": np.array([self._flat])}

    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        self._flat = bool(arrays["flat"][0])
        return super().from_arrays(X, arrays)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _encode(self, y: Any, rows: int) -> Array:
        targets = as_targets(y, rows)
        self._flat = targets.ndim == 1
        return targets.reshape(rows, -1)

    def _wild(self, table: Array, views: Views, rows: Indices) -> Mask:
        if not isinstance(as_loss(self.loss), ExpSquared):
            return super()._wild(table, views, rows)
        points = [own[rows] / views.median(view) for view, own in enumerate(views.points)]
        return wild_labels(table, np.hstack(points))

    def _decode(self, values: Array) -> Array:
        return values[:, 0] if self._flat else values
