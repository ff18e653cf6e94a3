"""Empty input cells, filled from the other inputs of their row. No label has a part in it."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import Ridge

from lmv.arrays import Array, Mask
from lmv.errors import InputError
from lmv.estimators.targets import Scaling
from lmv.hilbert.sample import like_views
from lmv.inputs.encoding import fillable
from lmv.kernels.cloud import shuffled

# A stored model is filled anew when it is opened, so a change of these needs a migration.
_DONORS, _NEIGHBOURHOOD = 2000, 500  # rows for the regressions, and among which neighbours are
_CHAINED = 128  # columns, beyond which a regression for each would cost more than the fit
_ROUNDS, _RIDGE = 5, 3.0  # of the chained ridge regressions, on standard scores


class Filler:
    """It learns from the training rows when it first meets a gap."""

    def __init__(self, views: Sequence[Array]) -> None:
        self.views = views
        """The training rows, as they were given."""
        self._void = [np.isnan(own).all(axis=0) for own in views]
        for view in (view for view, void in enumerate(self._void) if void.all()):
            what = f"views: view {view}" if len(views) > 1 else "Each input"
            raise InputError(f"{what} is empty or NaN in every row. Give other columns.")

    def __call__(self, views: Sequence[Array]) -> list[Array]:
        """A column that was empty in every training row is 0, whatever new rows hold."""
        empty = [np.isnan(own) | void for own, void in zip(views, self._void, strict=True)]
        if not any(own.any() for own in empty):
            return list(views)
        points, gaps = np.hstack(views), np.hstack(fillable(empty))
        points[np.hstack(empty)] = np.nan
        if (rows := gaps.any(axis=1)).any():
            points[gaps] = self._guesses(points[rows])[gaps[rows]]
        return like_views(points, views)

    def _guesses(self, points: Array) -> Array:
        scaling, low, high, varies, imputer = self._learnt
        scores = np.zeros(points.shape)
        if varies.any():
            with config_context(skip_parameter_validation=True):
                scores[:, varies] = imputer.transform(scaling.apply(points)[:, varies])
        # Single precision, so that a row is filled alike whichever rows come with it.
        return np.clip(scaling.undo(scores.astype(np.float32).astype(np.float64)), low, high)

    @cached_property
    def _learnt(self) -> tuple[Scaling, Array, Array, Mask, Any]:
        points = np.hstack(self.views)
        low, high = (np.nan_to_num(end.reduce(points)) for end in (np.fmin, np.fmax))
        scaling = Scaling.of(points)
        donors = scaling.apply(points[shuffled(np.nan_to_num(points))[:_DONORS]])
        least, most = np.fmin.reduce(donors), np.fmax.reduce(donors)
        if (varies := least < most).sum() > _CHAINED:
            imputer, donors = KNNImputer(keep_empty_features=True), donors[:_NEIGHBOURHOOD]
        else:
            ends = {"min_value": least[varies], "max_value": most[varies]}
            imputer = IterativeImputer(Ridge(_RIDGE), max_iter=_ROUNDS, tol=0, **ends)
        with (
            config_context(skip_parameter_validation=True),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # tol is 0
        ):
            return scaling, low, high, varies, varies.any() and imputer.fit(donors[:, varies])
