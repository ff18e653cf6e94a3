"""Regression and classification from rows that have one view or several."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from lmv.arrays import Array
from lmv.estimators.base import KeywordRoles, Model
from lmv.estimators.keywords import (
    GAMMA_A,
    GAMMA_W,
    LANDMARKS,
    NEIGHBORS,
    RANDOM_STATE,
    Certify,
    CouplingLike,
    Design,
    GraphLike,
    KernelLike,
    LikelihoodLike,
    LossLike,
    Seed,
    TableLike,
    ViewLike,
    as_given_coupling,
    as_given_likelihood,
    as_seed,
)
from lmv.estimators.regressor import Regressor
from lmv.fitting import prediction
from lmv.fitting.bounds import BOUNDS, Bounds
from lmv.fitting.classes import ClassCoding, accuracy
from lmv.fitting.fitted import Fitted
from lmv.fitting.hilbert import hilbert_parts
from lmv.fitting.posed import Search
from lmv.fitting.spec import Gamma, HilbertSpec, Landmarks
from lmv.fitting.views.keywords import GRAPHS, KERNELS, VIEW_WEIGHTS, VIEWS, check_counts
from lmv.fitting.views.structure import Views, total_coupling, without_coupling
from lmv.gp.labels import LIKELIHOOD
from lmv.hilbert.solve import CERTIFY
from lmv.kernels import Kernel, OperatorKernel
from lmv.kernels.operators import ANY_COUPLING
from lmv.losses import LOSS, as_loss
from lmv.rules import FLAG, NON_NEGATIVE, NONE, NUMBER, POSITIVE, TEXT, Rule, one_of, to_float
from lmv.solution import START_BLOCK
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS

_BY_CLASS = Rule(
    lambda v: isinstance(v, dict) and all(map(POSITIVE.test, v.values())),
    "a mapping from classes to numbers above 0",
)
_PER_SETTING = (
    *("landmarks", "graph", "neighbors", "random_state", "gamma_b", "gamma_w", "coupling"),
    *("gamma_a", "standardize_targets", "likelihood", "loss", "certify", "design", "starts"),
)


def view_attributes(fitted: Fitted) -> dict[str, Any]:
    """The fitted attributes of a model of views."""
    function = hilbert_parts(fitted)[1]
    coef = function.as_numbers(function.coef)
    return {
        "kernels_": list(map(without_coupling, function.kernels)),
        "coupling_": total_coupling(function.model).astype(coef.dtype, copy=False),
        "dual_coef_": coef,
    }


@dataclass(eq=False, repr=False)
class MultiviewModel(Model):
    """The keywords that the multiview regressor and classifier share."""

    views: Sequence[ViewLike] | None = keyword(VIEWS, None)
    kernel: KernelLike | Sequence[KernelLike] = keyword(KERNELS, "auto")
    loss: LossLike = keyword(LOSS, "squared")
    coupling: CouplingLike = keyword(ANY_COUPLING, "auto")
    gamma_a: Gamma = keyword(GAMMA_A, "auto")
    gamma_w: Gamma = keyword(GAMMA_W, "auto")
    gamma_b: float = keyword(NON_NEGATIVE, 0)
    neighbors: int | None = keyword(NEIGHBORS, None)
    starts: int = keyword(STARTS, START_BLOCK)
    landmarks: Landmarks = keyword(LANDMARKS, "auto")
    random_state: Seed = keyword(RANDOM_STATE, None)
    view_weights: Sequence[float] | None = keyword(VIEW_WEIGHTS, None)
    graph: GraphLike | Sequence[GraphLike] = keyword(GRAPHS, "auto")
    certify: Certify = keyword(CERTIFY, False)
    standardize_targets: bool = keyword(FLAG, True)
    design: Design = keyword(DESIGN, "latin")
    likelihood: LikelihoodLike = keyword(LIKELIHOOD, "auto", by_name=True)

    _roles = KeywordRoles(_PER_SETTING)

    def _check_together(self) -> None:
        check_counts(self.views, self.kernel, self.graph, self.view_weights)

    def _spec(self) -> HilbertSpec:
        return HilbertSpec(
            Views.of(self.views, self.view_weights, self.kernel),
            losses=(as_loss(self.loss),),
            coupling=as_given_coupling(self.coupling),
            gamma_a=to_float(self.gamma_a),
            gamma_w=to_float(self.gamma_w),
            gamma_b=float(self.gamma_b),
            graph=self.graph,
            neighbors=self.neighbors,
            landmarks=self.landmarks,
            standardize_targets=self.standardize_targets,
            likelihood=as_given_likelihood(self.likelihood),
            search=Search(
                self.starts, self.design, as_seed(self.random_state), certify=self.certify
            ),
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        return view_attributes(fitted)


@dataclass(eq=False, repr=False)
class MultiviewRegressor(Regressor, MultiviewModel):
    """Kernel regression from one view of each row or several, smoothed over the unlabelled rows.

    NaN in y is a missing label, and a row of NaN is unlabelled. "auto" is learnt from the labels.

    Parameters
    ----------
    {views}
    {kernel}
    {loss}
    {coupling}
    {gamma_a}
    {gamma_w}
    {gamma_b}
    {neighbors}
    {starts}
    {landmarks}
    {random_state}
    {view_weights}
    {graph}
    {certify}
    {standardize_targets}
    {design}
    {likelihood}
    {bounds}

    Attributes
    ----------
    {view_attributes}
    {hilbert_attributes}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import lmv
    >>> X = np.random.default_rng(0).uniform(size=(100, 2))
    >>> truth = np.sin(4 * X[:, 0])
    >>> y = np.where(np.arange(100) < 20, truth, np.nan)  # twenty labels
    >>> model = lmv.MultiviewRegressor().fit(X, y)
    >>> model.score(X, truth) > 0.99
    True
    >>> model.predict([[0.4, 0.5]]).round(1)
    array([1.])
    """

    bounds: Bounds = keyword(BOUNDS, "auto", by_name=True)

    name = "multiview_regressor"
    _roles = KeywordRoles((*_PER_SETTING, "bounds"))

    kernels_: list[Kernel | OperatorKernel] = field(init=False)
    coupling_: NDArray[Any] = field(init=False)
    dual_coef_: NDArray[Any] = field(init=False)

    def _spec(self) -> HilbertSpec:
        return replace(super()._spec(), bounds=self.bounds)


@dataclass(eq=False, repr=False)
class MultiviewClassifier(ClassifierMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel classification from one view of each row or several, smoothed over unlabelled rows.

    It fits each class against the rest. None, NaN, "" and the value of `unlabelled` mark a row
    without a label. "auto" is learnt from the labels.

    Parameters
    ----------
    {views}
    {kernel}
    {loss}
    {coupling}
    {gamma_a}
    {gamma_w}
    {gamma_b}
    {neighbors}
    {starts}
    {landmarks}
    {random_state}
    {view_weights}
    {graph}
    {certify}
    {standardize_targets}
    {design}
    class_weight : "balanced", dict or None, default=None
        "balanced" counts each class equally, however rare. A dict gives weights by class.
    unlabelled : int, str or None, default=-1
        The mark of a row with no label. But -1 is a class beside another negative class, or beside
        1 alone, and None makes it one everywhere.
    {likelihood}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in the order of the probabilities' columns.
    {view_attributes}
    {hilbert_attributes}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> import lmv
    >>> X, truth = make_moons(200, noise=0.05, random_state=0)
    >>> y = np.where(np.arange(200) < 10, truth, -1)  # ten labels
    >>> model = lmv.MultiviewClassifier().fit(X, y)
    >>> model.score(X, truth) > 0.95
    True
    >>> model.predict([[0, 1], [1, -0.5]])
    array([0, 1])
    """

    class_weight: Literal["balanced"] | Mapping[Hashable, float] | None = keyword(
        NONE | one_of("balanced") | _BY_CLASS, None
    )
    unlabelled: float | str | None = keyword(NONE | NUMBER | TEXT, -1)

    name = "multiview_classifier"
    _roles = KeywordRoles((*_PER_SETTING, "class_weight", "unlabelled"))

    def _spec(self) -> HilbertSpec:
        return replace(super()._spec(), classes=ClassCoding(self.class_weight, self.unlabelled))

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        return view_attributes(fitted) | {"classes_": fitted.targets.classes}

    def predict(self, X: TableLike, *, groups: ArrayLike | None = None) -> NDArray[Any]:
        """Predict the classes.

        Parameters
        ----------
        {X}
        {groups}

        Returns
        -------
        classes : ndarray of shape (n_rows,)
            The class with the largest decision value.
        """
        return prediction.predict(self._result(), self._result().read(X, groups))

    def predict_proba(self, X: TableLike, *, groups: ArrayLike | None = None) -> Array:
        """Give each class's probability.

        Parameters
        ----------
        {X}
        {groups}

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`. The largest is that of the predicted class.
        """
        return prediction.probabilities(self._assessed(), self._result().read(X, groups))

    def decision_function(self, X: TableLike, *, groups: ArrayLike | None = None) -> Array:
        """Give the fitted function of each class against the rest.

        Parameters
        ----------
        {X}
        {groups}

        Returns
        -------
        decisions : ndarray of shape (n_rows, n_classes) or (n_rows,)
            With two classes, one value for each row, which is positive for the second class.
        """
        decisions = prediction.decisions(self._result(), self._result().read(X, groups))
        return np.asarray(decisions[:, 0] if decisions.shape[1] == 1 else decisions)

    def score(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> float:
        """Give the accuracy on the rows that y labels.

        Parameters
        ----------
        {X}
        y : array-like of shape (n_rows,)
            The true classes, with any rows marked as unlabelled.
        {sample_weight}
        {groups}

        Returns
        -------
        score : float
            The share of those rows that are predicted right.
        """
        predicted = self.predict(X) if groups is None else self.predict(X, groups=groups)
        return accuracy(y, predicted, self.unlabelled, self.classes_, sample_weight)
