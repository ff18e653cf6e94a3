"""What the multiview regressor and classifier share: the model that views stand for."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from lmv.arrays import Array, NamedArrays
from lmv.errors import InputError
from lmv.estimators.choice import FOR_ANY_GRAPH, FOR_LANDMARKS, Gamma, NamedGraphs, Rays
from lmv.estimators.hilbert import MODEL_RULES, SOLVER_RULES, HilbertEstimator, Preparation
from lmv.estimators.labelled import Labelled
from lmv.estimators.multiview import inputs
from lmv.estimators.targets import Scaling
from lmv.hilbert.model import Combinations, HilbertModel, Regulariser
from lmv.hilbert.reductions.sizes import sized
from lmv.hilbert.sample import Sample
from lmv.kernels import Gaussian, Kernel, as_kernel
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.kernels.operators import as_coupling, coupling_matrix
from lmv.linalg.cache import Cache
from lmv.rules import AUTO, NON_NEGATIVE, NONE, Rule, whole

_GAUSSIAN = Gaussian()
_INPUT_FACTS = ("n_features_in_", "feature_names_in_")


class MultiviewModel(HilbertEstimator):
    """One region whose rows have several views. docs/multiview.md describes each keyword."""

    rules: ClassVar[Mapping[str, Rule]] = {
        "views": inputs.VIEWS,
        "kernel": inputs.KERNELS,
        "view_weights": inputs.VIEW_WEIGHTS,
        "graph": inputs.GRAPHS,
        "neighbors": whole(1) | NONE,
        "gamma_b": NON_NEGATIVE,
        **MODEL_RULES,
        **SOLVER_RULES,
    }
    per_setting = (
        *("landmarks", "graph", "neighbors", "random_state", "gamma_b", "gamma_w", "coupling"),
        *("gamma_a", "standardize_targets", "loss", "certify", "starts"),
    )
    auto_graphs: ClassVar[Mapping[str, Rays]]
    """The graphs that "auto" tries. A fixed γ_W takes the first."""

    def __init__(
        self,
        views: Any = None,
        kernel: Any = _GAUSSIAN,
        loss: Any = "squared",
        coupling: Any = None,
        gamma_a: Gamma = "auto",
        gamma_w: Gamma = "auto",
        gamma_b: float = 0,
        neighbors: int | None = None,
        starts: int = 64,
        landmarks: int | str | None = "auto",
        random_state: Any = None,
        view_weights: Any = None,
        graph: Any = "auto",
        certify: Any = False,
        standardize_targets: bool = True,
    ) -> None:
        self.views = views
        self.kernel = kernel
        self.loss = loss
        self.coupling = coupling
        self.gamma_a = gamma_a
        self.gamma_w = gamma_w
        self.gamma_b = gamma_b
        self.neighbors = neighbors
        self.starts = starts
        self.landmarks = landmarks
        self.random_state = random_state
        self.view_weights = view_weights
        self.graph = graph
        self.certify = certify
        self.standardize_targets = standardize_targets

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
        outputs = Combinations.identity(len(arrays["coupling"]))
        return _model_of_views(prepared.sample, outputs, kernels, arrays["coupling"]), arrays[
            "coef"
        ]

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
        restricted = sized(model, labelled.pattern, smoothed, self.landmarks, cache).landmarks
        return {
            name: (inputs.view_graphs(name, self.neighbors, sample), rays)
            for name, rays in (FOR_LANDMARKS if restricted else self.auto_graphs).items()
        }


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
