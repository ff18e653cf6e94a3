"""A user's subclass can wrap `fit` and `predict`, as it can those of scikit-learn's estimators."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

import lmv


class Clipped(lmv.MultiviewRegressor):
    def fit(self, X, y):
        self.ceiling_ = np.median(y)
        return super().fit(X, y)

    def predict(self, X):
        return np.minimum(super().predict(X), self.ceiling_)


def test_a_subclass_keeps_its_attributes_and_is_scored_by_its_predictions():
    X = np.linspace(0, 1, 20)[:, None]
    y = 3 * X[:, 0]
    model = Clipped().fit(X, -y).fit(X, y)
    assert model.score(X, y) == pytest.approx(r2_score(y, np.minimum(y, 1.5)), abs=1e-3)
