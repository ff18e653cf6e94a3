"""The multiview regressor and classifier: the model that views stand for."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from lmv.arrays import Array, NamedArrays
from lmv.errors import InputError
from lmv.estimators.choice import FOR_ANY_GRAPH, FOR_CLASSES, Gamma, NamedGraphs
from lmv.estimators.hilbert import LANDMARKS, RANDOM_STATE, HilbertEstimator, Preparation
from lmv.estimators.labelled import Labelled
from lmv.estimators.multiview import classes, inputs
from lmv.estimators.targets import Regressor, Scaling, as_targets
from lmv.hilbert.model import Combinations, HilbertModel, Regulariser
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import CERTIFY, STARTS
from lmv.kernels import Gaussian, Kernel, as_kernel
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.kernels.operators import COUPLING, as_coupling, coupling_matrix
from lmv.linalg.cache import Cache
from lmv.losses import LOSS
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, whole
from lmv.solution import BLOCK
from lmv.specs import keyword

_GAUSSIAN = Gaussian()
_INPUT_FACTS = ("n_features_in_", "feature_names_in_")


@dataclass(eq=False, repr=False)
class MultiviewModel(HilbertEstimator):
    """One region whose rows have several views. docs/multiview.md describes each keyword."""

    views: Any = keyword(inputs.VIEWS, None)
    kernel: Any = keyword(inputs.KERNELS, _GAUSSIAN)
    loss: Any = keyword(LOSS, "squared")
    coupling: Any = keyword(COUPLING, None)
    gamma_a: Gamma = keyword(POSITIVE | AUTO, "auto")
    gamma_w: Gamma = keyword(NON_NEGATIVE | AUTO, "auto")
    gamma_b: float = keyword(NON_NEGATIVE, 0)
    neighbors: int | None = keyword(whole(1) | NONE, None)
    starts: int = keyword(STARTS, BLOCK)
    landmarks: int | str | None = keyword(LANDMARKS, "auto")
    random_state: Any = keyword(RANDOM_STATE, None)
    view_weights: Any = keyword(inputs.VIEW_WEIGHTS, None)
    graph: Any = keyword(inputs.GRAPHS, "auto")
    certify: Any = keyword(CERTIFY, False)
    standardize_targets: bool = keyword(FLAG, True)

    per_setting = (
        *("landmarks", "graph", "neighbors", "random_state", "gamma_b", "gamma_w", "coupling"),
        *("gamma_a", "standardize_targets", "loss", "certify", "starts"),
    )

    def check_params(self) -> None:
        super().check_params()
        inputs.check_counts(self.views, self.kernel, self.graph, self.view_weights)

    def prepare(self, X: Any) -> Preparation:
        sample = self._sample(X, reset=True)
        for view in np.flatnonzero(~sample.present.any(axis=0)):
            raise InputError(f"views: view {view} is NaN in every row of X. Remove it.")
        facts = {key: getattr(self, key) for key in _INPUT_FACTS if hasattr(self, key)}
        return Preparation(sample, facts)

    def to_arrays(self) -> NamedArrays:
        kernels = np.array([json.dumps(kernel.spec()) for kernel in self.kernels_])
        own = {"coef": self.coef_, "coupling": self.coupling_, "kernels": kernels}
        return own | super().to_arrays()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.views is not None
        return tags

    def _sample(self, X: Any, reset: bool = False) -> Sample:
        table = inputs.as_table(X)
        validate_data(self, table, reset=reset, skip_check_array=True)
        points = inputs.split_views(table, self.views)
        weights = [1] * len(points) if self.view_weights is None else self.view_weights
        return Sample(points, np.array(weights, "d"), np.zeros(len(table), dtype=np.intp))

    def _describe(
        self, prepared: Preparation, combinations: Combinations, labelled: Labelled
    ) -> HilbertModel:
        sample, coupling = prepared.sample, as_coupling(self.coupling)
        kernels = prepared.cache(_resolved, sample, inputs.view_kernels(self.kernel, sample.views))
        correlation = labelled.correlation if coupling == "correlation" else None
        matrix = coupling_matrix(coupling, len(combinations.components), correlation)
        return prepared.cache(_model_of_views, sample, combinations, kernels, matrix)

    def _restore(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        kernels = [as_kernel(json.loads(spec)) for spec in arrays["kernels"].tolist()]
        coupling = arrays["coupling"]
        outputs = Combinations.identity(len(coupling))
        return _model_of_views(prepared.sample, outputs, kernels, coupling), arrays["coef"]

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        super()._become(prepared, model, coef, scaling)
        terms: list[Any] = [kernel.terms[0] for kernel in model.kernels]
        self.kernels_: list[Kernel] = [term.kernel for term in terms]
        self.coupling_: Array = terms[0].coupling
        self.coef_ = coef

    def _graphs(self, model: HilbertModel, labelled: Labelled, cache: Cache) -> NamedGraphs:
        sample = model.sample
        if not AUTO.test(self.graph):
            given = inputs.view_graphs(self.graph, self.neighbors, sample)
            return {"given": (given, FOR_ANY_GRAPH)} if any(given) else {}
        if self.gamma_w == "auto" and len(labelled.rows) == sample.rows:
            return {}  # where every row has a label, a graph has little to add
        smoothed = Regulariser(1, 1, self.gamma_b)
        restricted = landmark_count(model, labelled.pattern, smoothed, self.landmarks, cache)
        # A few landmarks cannot follow the rows' degrees, as a normalised Laplacian asks them to.
        tried = FOR_CLASSES if self.classifies and not restricted else {"plain": FOR_ANY_GRAPH}
        return {key: (inputs.view_graphs(key, self.neighbors, sample), tried[key]) for key in tried}


class MultiviewRegressor(Regressor, MultiviewModel):
    """Kernel regression with a function for each view, smoothed over the unlabelled rows.

    NaN in y is a missing label component, and a row of NaN is unlabelled. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_regressor"

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        targets = as_targets(y, prepared.sample.rows)
        self._flat, table = targets.ndim == 1, targets.reshape(len(targets), -1)
        return table, prepared.cache(Combinations.identity, table.shape[1])


class MultiviewClassifier(ClassifierMixin, MultiviewModel):  # type: ignore[misc]
    """Kernel classification with a function for each view, smoothed over the unlabelled rows.

    −1 in y is unlabelled, but labels that are exactly {−1, 1} are two classes. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_classifier"
    classifies = True

    def decision_function(self, X: Any) -> Array:
        """A column for each class; with two classes, one value that is positive for the second."""
        values = self._predict(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that y labels."""
        predicted = self.predict(X)
        labels = classes.as_labels(y, len(predicted))
        known = classes.labelled(labels, self.classes_)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(
            accuracy_score(classes.plain(labels[known]), predicted[known], sample_weight=weights)
        )

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        signs, self.classes_ = classes.as_signs(classes.as_labels(y, prepared.sample.rows))
        return signs, prepared.cache(Combinations.identity, signs.shape[1])

    def _decode(self, outputs: Array) -> NDArray[Any]:
        codes = outputs.argmax(axis=1) if len(self.classes_) > 2 else (outputs[:, 0] > 0) * 1
        return np.asarray(self.classes_[codes])


def _resolved(sample: Sample, kernels: Sequence[Kernel]) -> list[Kernel]:
    return [
        Gaussian(sample.medians[view])
        if own == _GAUSSIAN
        else own.resolved(sample.own_points(view))
        for view, own in enumerate(kernels)
    ]


def _model_of_views(
    sample: Sample, outputs: Combinations, kernels: Sequence[Kernel], coupling: Array
) -> HilbertModel:
    terms = [ScalarTerm(np.arange(len(coupling)), kernel, coupling) for kernel in kernels]
    return HilbertModel(sample, outputs, [LocalisedKernel((own,), len(coupling)) for own in terms])
