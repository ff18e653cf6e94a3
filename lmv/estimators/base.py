"""What every estimator has. It keeps its keywords and one `Fitted`, and computes nothing itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.estimators.docstrings import fill_docstrings
from lmv.estimators.keywords import TableLike
from lmv.fitting.assessment import Assessment
from lmv.fitting.fit import fit, prepare
from lmv.fitting.fitted import Fitted, Spec
from lmv.fitting.function import HilbertFunction
from lmv.fitting.measured import Measured
from lmv.fitting.prediction import require_assessed
from lmv.fitting.suggestions import suggest
from lmv.kernels import Gaussian
from lmv.rules import AUTO
from lmv.solution import Solution
from lmv.specs import Registry, check_keywords

MODELS: Registry[Model] = Registry("model type")


class KeywordRoles(NamedTuple):
    """What a study must know of an estimator's keywords to sweep them."""

    per_setting: tuple[str, ...]
    """Those that may differ under one preparation of X, the costliest to change first."""
    kernels: tuple[str, ...] = ("kernel",)
    """Those that hold kernels."""
    path: tuple[str, ...] = ()
    """Those whose values are best solved in one run, from the largest down."""


class Model(BaseEstimator, ABC):  # type: ignore[misc]
    """A model type is a dataclass whose fields are its keywords, each of which can be plain data.

    It says in `_spec` what they stand for. With a `name`, study files can use it.
    """

    name: ClassVar[str]
    _roles: ClassVar[KeywordRoles]
    # Where scikit-learn routes `groups` to a splitter, the model gets them only on request.
    __metadata_request__fit: ClassVar = {"groups": False}
    __metadata_request__score: ClassVar = {"groups": False}

    transduction_: NDArray[Any]
    chosen_: dict[str, Any]
    solution_: Solution
    n_features_in_: int
    _fitted: Fitted
    _assessment: Assessment | None
    _attribute_names: Sequence[str] = ()  # those that the last fit set

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        fill_docstrings(cls)
        if "name" in vars(cls):
            MODELS.add(cls.name, cls)

    @abstractmethod
    def _spec(self) -> Spec:
        """What the keywords stand for."""

    def _check_together(self) -> None:
        """Refuse keywords that each pass their rule, but contradict one another."""

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        """The fitted attributes of this model type, beside those that all types have."""
        return {}

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        errors: TableLike | None = None,
        censored: TableLike | None = None,
    ) -> Self:
        """Learn from all rows, labelled or not.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The inputs. A frame may hold text and dates, and an empty cell is filled.
        y : array-like or data frame of shape (n_rows,) or (n_rows, n_outputs)
            The targets. NaN is a missing label, and a classifier also takes None and -1 for one.
        sample_weight : array-like of shape (n_rows,), optional
            Divides the noise variance of a row's labels, and so multiplies their loss. Only the
            weights' ratios matter, and 0 drops the labels.
        groups : array-like of shape (n_rows,), optional
            The subject, site or batch of each row. Rows of a group share a level and a trend.
        errors : array-like or data frame of the shape of y, optional
            Each label's known standard error, which adds to the noise that is learnt.
        censored : array-like or data frame of the shape of y, optional
            -1 where the true value is at most y, 1 where it is at least y, and 0 where it is y.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        spec = checked_spec(self)
        fitted = fit(spec, prepare(spec, X), Measured(y, sample_weight, groups, errors, censored))
        return set_fitted(self, fitted, Assessment(fitted))

    def suggest(
        self,
        X: TableLike,
        count: int = 10,
        *,
        aim: Literal["learn", "max", "min"] = "learn",
        goal: ArrayLike = True,
        measured: ArrayLike = False,
        return_targets: bool = False,
        groups: ArrayLike | None = None,
    ) -> Indices | tuple[Indices, Mask]:
        """Pick the rows of X to label next, as one batch.

        Parameters
        ----------
        {X}
        count : int, default=10
            How many to pick. There may be fewer, since no label is asked for that the fit has.
        aim : {"learn", "max", "min"}, default="learn"
            "learn" picks the rows whose labels would most reduce the variance over X. "max" and
            "min" pick those that are expected to beat the best label so far by the most. While
            all labels are equal, those two spread the batch over X as `lmv.first_batch` does.
        goal : bool or array-like of bool, default=True
            Flags the targets whose variance counts, or the one that is to be largest or smallest,
            for all rows or for each.
        measured : bool or array-like of bool, default=False
            Flags further values that need no label, by row and target.
        return_targets : bool, default=False
            Whether to say which targets to measure too.
        {groups}

        Returns
        -------
        rows : ndarray of int
            Positions in X, the best first.
        targets : ndarray of bool, of shape (len(rows), n_outputs)
            With `return_targets`, flags the targets to measure in each of those rows.
        """
        assessment = self._assessed()
        given = assessment.fitted.read(X, groups)
        rows, targets, _ = suggest(assessment, given, count, aim, goal, measured)
        return (rows, targets) if return_targets else rows

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of how much the predictions move when columns are shuffled."""
        return self._assessed().feature_importances

    @property
    def view_importances_(self) -> Array:
        """The feature importances, added up by view."""
        return self._assessed().view_importances

    @property
    def unlabelled_share_(self) -> float:
        """The share of the predictions' variance that comes from the graphs."""
        return self._assessed().unlabelled_share

    @property
    def group_share_(self) -> Array:
        """The share of each output's variance that lies between groups. It is NaN without any."""
        return self._result().group_shares

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the keywords, as in scikit-learn.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the fields of kernels, losses and graphs, such as `kernel__scale`.

        Returns
        -------
        params : dict
            Each keyword with its value.
        """
        params: dict[str, Any] = super().get_params(deep)
        for key, value in list(params.items()) if deep else []:
            if is_dataclass(value):
                params |= {f"{key}__{f.name}": getattr(value, f.name) for f in fields(value)}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change keywords, as in scikit-learn. A fit that was made already stays as it is.

        Parameters
        ----------
        **params : dict
            New values. Kernels and losses are immutable, so `kernel__scale` replaces the kernel.

        Returns
        -------
        self : object
            The estimator.
        """
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key, value in params.items():
            if "__" in key:
                _set_nested(self, key, value)
        return self

    def _result(self) -> Fitted:
        check_is_fitted(self)
        return self._fitted

    def _assessed(self) -> Assessment:
        check_is_fitted(self)
        return require_assessed(self._assessment)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")


fill_docstrings(Model)

AnyModel = TypeVar("AnyModel", bound=Model)


def spec_of(model: Model) -> Spec:
    """What the estimator's keywords stand for, where they have been checked already."""
    return model._spec()


def checked_spec(model: Model) -> Spec:
    """What the keywords stand for. A bad one is refused by a message that starts with its name."""
    check_keywords(model)
    model._check_together()
    return model._spec()


def roles_of(cls: type[Model]) -> KeywordRoles:
    return cls._roles


def set_fitted(model: AnyModel, fitted: Fitted, assessment: Assessment | None) -> AnyModel:
    """Set the estimator's fitted attributes. Without an assessment it gives only predictions."""
    for stale in model._attribute_names:
        model.__dict__.pop(stale, None)
    attributes = fitted.inputs.reader.encoder.attributes | {"chosen_": dict(fitted.chosen)}
    if isinstance(fitted.function, HilbertFunction):
        regulariser = fitted.function.regulariser
        attributes["gamma_a_"] = float(regulariser.gamma_a)
        attributes["gamma_w_"] = float(regulariser.gamma_w)
        attributes["landmarks_"] = regulariser.landmarks
        if fitted.report:
            attributes["neighbor_recall_"] = fitted.report.neighbor_recall
    if fitted.report:
        attributes["solution_"] = fitted.report.solution
        attributes["transduction_"] = np.asarray(fitted.transduction)
    attributes |= model._attributes(fitted)
    for name, value in attributes.items():
        setattr(model, name, value)
    model._attribute_names = tuple(attributes)
    model._fitted = fitted
    model._assessment = assessment
    return model


def _set_nested(model: Model, key: str, value: Any) -> None:
    owner, _, field = key.partition("__")
    if owner in ("kernel", "kernels") and AUTO.test(getattr(model, owner, None)):
        setattr(model, owner, Gaussian())  # a field of no named kernel is the Gaussian's
    if key not in model.get_params():
        raise InputError(f"{key}: set `{owner}` to an object that has a `{field}` first.")
    setattr(model, owner, replace(getattr(model, owner), **{field: value}))
