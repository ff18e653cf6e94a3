"""The model that views stand for."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from lmv.arrays import Array, NamedArrays
from lmv.estimators.gaps import Filler
from lmv.estimators.hilbert import HilbertEstimator
from lmv.estimators.labelled import Labelled
from lmv.estimators.multiview import inputs
from lmv.estimators.multiview.learning import learn_views
from lmv.estimators.posed import Described, Preparation
from lmv.estimators.targets import Scaling
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import Encoder, as_table
from lmv.kernels import Constant, OperatorKernel, Separable
from lmv.kernels.operators import as_coupling, as_operator
from lmv.learning.operator import Wishes
from lmv.linalg.cache import Cache
from lmv.rules import AUTO
from lmv.specs import as_plain, plain


class ViewModel(HilbertEstimator):
    """One region whose rows have several views."""

    views: Any
    kernel: Any
    view_weights: Any

    def check_params(self) -> None:
        super().check_params()
        inputs.check_counts(self.views, self.kernel, self.graph, self.view_weights)

    def prepare(self, X: Any) -> Preparation:
        table = as_table(X)
        encoder = Encoder.of(table, inputs.positions(self.views, table))
        filler = Filler(points := encoder(table))
        facts = {"_encoder": encoder, "_filler": filler, **encoder.attributes}
        return Preparation(self._of_views(filler(points)), facts)

    def to_arrays(self) -> NamedArrays:
        each = enumerate(self._kernels)
        recipes = self.chosen_.get("kernel") or [
            recipe_of(self._model.sample, k, v) for v, k in each
        ]
        kernels = np.array([json.dumps(plain(recipe)) for recipe in recipes])
        return {"coef": self.dual_coef_, "kernels": kernels} | super().to_arrays()

    def _read(self, X: Any) -> Sample:
        return self._of_views(self._encoder(X))

    def _of_views(self, points: list[Array]) -> Sample:
        weights = [1] * len(points) if self.view_weights is None else self.view_weights
        return Sample(points, np.array(weights, "d"), np.zeros(len(points[0]), dtype=np.intp))

    def _operators(self, relation: bool = False) -> list[OperatorKernel]:
        """One for each view, or one for all of them."""
        coupling = None if relation or AUTO.test(self.coupling) else as_coupling(self.coupling)
        return [as_operator(own, coupling) for own in inputs.listed(self.kernel)]

    def _describe(
        self, prepared: Preparation, combinations: Combinations, labelled: Labelled, learn: bool
    ) -> Described:
        sample, outputs = prepared.sample, len(combinations.components)
        wishes = self._wishes(sample, labelled, outputs)
        given = self._operators(wishes.relation)
        free = all(isinstance(own, Separable) and own.is_open for own in given)
        if inputs.spans_views(given) or (free and self._may_join(sample)):
            sample = prepared.cache(Sample.filled_from, sample, sample)
        given = given * (sample.views // len(given))
        correlated = any(own.correlated for own in given)
        correlation = labelled.correlation(self.correlation) if correlated else None
        options = wishes if learn else None, free and self.view_weights is None, correlation
        return prepared.cache(
            _described, sample, combinations, given, labelled, *options, prepared.cache
        )

    def _may_join(self, sample: Sample) -> bool:
        """Whether nothing asks for a function of each view."""
        apart = isinstance(self.kernel, list | tuple) or self.view_weights is not None
        joint_graph = bool(AUTO.test(self.graph)) or inputs.is_joint(self.graph)
        return not (apart or self.gamma_b) and joint_graph and bool(sample.present.all())

    def _stored(self, prepared: Preparation, arrays: NamedArrays) -> tuple[HilbertModel, Array]:
        kernels = [as_operator(json.loads(spec)) for spec in arrays["kernels"].tolist()]
        if "coupling" in arrays and all(isinstance(own, Separable) for own in kernels):
            coupling = as_coupling(arrays["coupling"])
            kernels = [Separable(without_coupling(own), coupling) for own in kernels]
        sample = prepared.sample
        sample = sample.filled_from(sample) if inputs.spans_views(kernels) else sample
        self._kernels = [sample.resolved(own, view) for view, own in enumerate(kernels)]
        outputs = Combinations.identity(arrays["coef"].shape[2])
        return _model_of_views(sample, outputs, self._kernels), arrays["coef"]

    def _become(
        self, prepared: Preparation, model: HilbertModel, coef: Array, scaling: Scaling
    ) -> None:
        super()._become(prepared, model, coef, scaling)
        self.kernels_: list[Any] = list(map(without_coupling, self._kernels))
        self.dual_coef_, terms = self._numbers(coef), (model.of_complex or model).kernels[0].terms
        self.coupling_: Array = np.zeros((self.dual_coef_.shape[2],) * 2, self.dual_coef_.dtype)
        for term in terms:
            if term.kernel and (term.kernel != Constant() or len(terms) == 1):
                self.coupling_[np.ix_(term.outputs, term.outputs)] += term.coupling

    def _graphs(self, sample: Sample) -> Graphs:
        named = "plain" if AUTO.test(self.graph) else self.graph
        graphs = inputs.view_graphs(named, self.neighbors, sample)
        return graphs if any(graphs) else ()


def without_coupling(kernel: OperatorKernel) -> Any:
    """A view's kernel without the coupling, if it has only one."""
    return kernel.kernel if isinstance(kernel, Separable) else kernel


def _described(
    sample: Sample,
    outputs: Combinations,
    given: Sequence[OperatorKernel],
    labelled: Labelled,
    wishes: Wishes | None,
    weigh: bool,
    correlation: Array | None,
    cache: Cache,
) -> Described:
    given = [cache(Sample.resolved, sample, own, view, False) for view, own in enumerate(given)]
    chosen: dict[str, Any] = {}
    kernels, noise = [own.stand_in() for own in given], None
    if wishes and wishes.leave_a_choice(given):
        kernels, noise = learn_views(sample, given, labelled, wishes, weigh, cache)
    kernels = [cache(Sample.resolved, sample, own, view) for view, own in enumerate(kernels)]
    if wishes and list(map(without_coupling, kernels)) != list(map(without_coupling, given)):
        chosen["kernel"] = [recipe_of(sample, own, view) for view, own in enumerate(kernels)]
    if wishes and wishes.relation:
        # A kernel that stays as it was given has its own coupling inside.
        inside = "kernel" not in chosen and kernels == given
        apart = isinstance(kernels[0], Separable) and not inside
        chosen["coupling"] = plain(getattr(kernels[0], "coupling", None)) if apart else None
    model = cache(_model_of_views, sample, outputs, kernels, correlation)
    return Described(model, kernels, chosen, noise)


def recipe_of(sample: Sample, kernel: OperatorKernel, view: int) -> Any:
    """Plain data, without the training rows wherever they are this sample's."""
    bare = kernel.without_rows()
    return as_plain(without_coupling(bare if sample.resolved(bare, view) == kernel else kernel))


def _model_of_views(
    sample: Sample,
    outputs: Combinations,
    kernels: Sequence[OperatorKernel],
    correlation: Array | None = None,
) -> HilbertModel:
    size = len(outputs.components)
    return HilbertModel(sample, outputs, [own.localised(size, correlation) for own in kernels])
