"""scikit-learn's face of lmv. Each estimator turns its keywords into a spec for `lmv.fitting`.

Each one that is imported here is a model type for study files.
"""

from lmv.estimators.functional import FunctionalRegressor
from lmv.estimators.group_lasso import GroupLassoRegressor
from lmv.estimators.localised import LocalisedRegressor, ToyRegressor
from lmv.estimators.multiview import MultiviewClassifier, MultiviewRegressor

__all__ = [
    "FunctionalRegressor",
    "GroupLassoRegressor",
    "LocalisedRegressor",
    "MultiviewClassifier",
    "MultiviewRegressor",
    "ToyRegressor",
]
