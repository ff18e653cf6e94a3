"""scikit-learn estimators. Each one that is imported here is a model type for study files."""

from lmv.estimators.functional import FunctionalRegressor
from lmv.estimators.lasso.regressor import GroupLassoRegressor
from lmv.estimators.localised.regressor import LocalisedRegressor
from lmv.estimators.localised.toy import ToyRegressor
from lmv.estimators.multiview.classifier import MultiviewClassifier
from lmv.estimators.multiview.estimators import MultiviewRegressor

__all__ = [
    "FunctionalRegressor",
    "GroupLassoRegressor",
    "LocalisedRegressor",
    "MultiviewClassifier",
    "MultiviewRegressor",
    "ToyRegressor",
]
