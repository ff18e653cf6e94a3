"""Regression from several views, unlabelled rows and missing labels."""

from typing import Any

from sklearn.base import MultiOutputMixin, RegressorMixin

from lmv.arrays import Array
from lmv.estimators.choice import FOR_REGRESSION
from lmv.estimators.hilbert import Preparation
from lmv.estimators.multiview.base import MultiviewModel
from lmv.estimators.targets import as_targets, score_known
from lmv.hilbert.model import Combinations


class MultiviewRegressor(MultiOutputMixin, RegressorMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel regression with a function for each view, smoothed over the unlabelled rows.

    NaN in y is a missing label component, and a row of NaN is unlabelled. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_regressor"
    auto_graphs = FOR_REGRESSION

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the labels that y has, averaged over the outputs."""
        return score_known(y, self.predict(X), sample_weight)

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        targets = as_targets(y, prepared.sample.rows)
        self._flat, table = targets.ndim == 1, targets.reshape(len(targets), -1)
        return table, prepared.cache(Combinations.identity, table.shape[1])
