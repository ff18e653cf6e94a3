"""The model that views stand for: one region, whose rows have several groups of columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.fitting.function import HilbertFunction
from lmv.fitting.inputs import FittedInputs, Preparation
from lmv.fitting.labelled import Labelled
from lmv.fitting.posed import LearntModel
from lmv.fitting.spec import HilbertSpec, Structure
from lmv.fitting.targets import Targets, correlation
from lmv.fitting.views import keywords
from lmv.fitting.views.learning import learn_views
from lmv.gp.operator import LearningOptions
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import Encoder, as_table
from lmv.kernels import Constant, Kernel, OperatorKernel, Separable
from lmv.kernels.operators import as_any_kernel, as_operator
from lmv.linalg.cache import Cache
from lmv.rules import AUTO
from lmv.specs import as_plain, plain


@dataclass(frozen=True, eq=False)
class ViewReader:
    encoder: Encoder
    weights: Array
    """Each view's weight in the mean over views."""

    def read(self, X: Any) -> Sample:
        points = self.encoder(X)
        return Sample(points, self.weights, np.zeros(len(points[0]), dtype=np.intp))


class _Request(NamedTuple):
    """All that learning a model of views depends on, and so its key in the cache."""

    sample: Sample
    outputs: Combinations
    kernels: Sequence[OperatorKernel]
    labelled: Labelled
    options: LearningOptions | None
    """None learns nothing."""
    weigh_views: bool
    correlation: Array | None


@dataclass(frozen=True, eq=False)
class Views(Structure):
    columns: Sequence[object] | None = None
    """Each view's columns as the user gave them. None is one view of all columns."""
    weights: Sequence[float] | None = None
    kernels: Sequence[Kernel | OperatorKernel] = ()
    """One for each view, or one for all of them."""
    kernels_listed: bool = False
    """Whether the user gave a list of kernels, and so asked for a function of each view."""

    @classmethod
    def of(cls, views: Any, view_weights: Any, kernel: Any) -> "Views":
        """From an estimator's keywords of these names."""
        kernels = list(map(as_any_kernel, keywords.listed(kernel)))
        return cls(views, view_weights, kernels, isinstance(kernel, list | tuple))

    def read_inputs(self, X: Any) -> FittedInputs:
        table = as_table(X)
        encoder = Encoder.of(table, keywords.positions(self.columns, table))
        weights = [1] * len(encoder.views) if self.weights is None else self.weights
        reader = ViewReader(encoder, np.array(weights, "d"))
        return FittedInputs(reader, reader.read(table))

    def read_targets(self, prepared: Preparation, y: Any) -> Targets:
        return Targets.of_numbers(y, prepared.sample.n_rows)

    def given_kernels(
        self, spec: HilbertSpec, options: LearningOptions | None = None
    ) -> list[OperatorKernel]:
        return [as_operator(kernel, spec.fixed_coupling(options)) for kernel in self.kernels]

    def is_complex(self, spec: HilbertSpec, sample: Sample, outputs: Combinations) -> bool:
        kernels = enumerate(self.given_kernels(spec))
        return any(kernel.is_complex(sample.view_points(view)) for view, kernel in kernels)

    def learn_model(
        self,
        spec: HilbertSpec,
        prepared: Preparation,
        targets: Targets,
        labelled: Labelled,
        learn: bool,
    ) -> LearntModel:
        sample = prepared.sample
        options = spec.learning_options(sample, labelled, len(targets.combinations.components))
        given = self.given_kernels(spec, options)
        trainable = all(isinstance(kernel, Separable) and kernel.trainable for kernel in given)
        if keywords.spans_views(given) or (trainable and self._may_join(spec, sample)):
            sample = prepared.inputs.joined
        correlated = any(kernel.correlated for kernel in given)
        request = _Request(
            sample,
            targets.combinations,
            kernels=given * (sample.n_views // len(given)),
            labelled=labelled,
            options=options if learn else None,
            weigh_views=trainable and self.weights is None,
            correlation=correlation(labelled.trusted_table) if correlated else None,
        )
        cache = prepared.cache
        return cache.remember(_learn_model, request, partial(_learn_model, request, cache))

    def _may_join(self, spec: HilbertSpec, sample: Sample) -> bool:
        """Whether one kernel may span all views, since nothing asks for a function of each."""
        if self.kernels_listed or self.weights is not None or spec.gamma_b:
            return False
        one_graph = bool(AUTO.test(spec.graph)) or keywords.is_joint(spec.graph)
        return one_graph and bool(sample.present.all())

    def graphs(self, spec: HilbertSpec, sample: Sample) -> Graphs:
        named = "plain" if AUTO.test(spec.graph) else spec.graph
        graphs = keywords.view_graphs(named, spec.neighbors, sample)
        return graphs if any(graphs) else ()

    def saved_kernels(self, function: HilbertFunction) -> dict[str, Any]:
        sample = function.model.sample
        bare = (sample.without_rows(kernel, view) for view, kernel in enumerate(function.kernels))
        specs = [json.dumps(kernel.spec()) for kernel in bare]
        return {"kernels": specs, "correlation": function.correlation}

    def loaded(self, sample: Sample, targets: Targets, saved: Mapping[str, Any]) -> LearntModel:
        kernels = self.loaded_kernels(sample, saved)
        model = _model_of_views(sample, targets.combinations, kernels, saved["correlation"])
        return LearntModel(model, kernels, saved["correlation"])

    def loaded_kernels(self, sample: Sample, saved: Mapping[str, Any]) -> list[OperatorKernel]:
        bare = (as_operator(json.loads(spec)) for spec in saved["kernels"])
        return [sample.resolved(kernel, view) for view, kernel in enumerate(bare)]


def _learn_model(request: _Request, cache: Cache) -> LearntModel:
    sample = request.sample
    options = request.options
    given = [
        cache(Sample.resolved, sample, kernel, view, scales=False)
        for view, kernel in enumerate(request.kernels)
    ]
    kernels = [kernel.stand_in() for kernel in given]
    noise = likelihoods = None
    if options and options.leave_a_choice(given):
        labelled = request.labelled
        learnt = learn_views(sample, given, labelled, options, request.weigh_views, cache)
        kernels, noise, likelihoods = learnt
    kernels = [cache(Sample.resolved, sample, k, view) for view, k in enumerate(kernels)]
    chosen = _chosen_keywords(sample, given, kernels, options) if options else {}
    model = cache(_model_of_views, sample, request.outputs, kernels, request.correlation)
    return LearntModel(
        model, kernels, request.correlation, chosen=chosen, noise=noise, likelihoods=likelihoods
    )


def _chosen_keywords(
    sample: Sample,
    given: Sequence[OperatorKernel],
    kernels: Sequence[OperatorKernel],
    options: LearningOptions,
) -> dict[str, Any]:
    """The `kernel` and `coupling` that would give these kernels, where they were learnt."""
    chosen: dict[str, Any] = {}
    if list(map(without_coupling, kernels)) != list(map(without_coupling, given)):
        chosen["kernel"] = kernel_keyword(sample, kernels)
    if options.relation:
        # A kernel that stays as it was given has its coupling inside.
        is_inside = "kernel" not in chosen and kernels == given
        coupling = kernels[0].coupling if isinstance(kernels[0], Separable) else None
        chosen["coupling"] = None if is_inside else plain(coupling)
    return chosen


def without_coupling(kernel: OperatorKernel) -> Any:
    """The scalar k of a separable kernel k B. Any other kernel stays as it is."""
    return kernel.kernel if isinstance(kernel, Separable) else kernel


def total_coupling(model: HilbertModel) -> Array:
    """The sum of the couplings in the first view's kernel, but for that of its constant term."""
    model = model.of_complex or model
    kernel = model.kernels[0]
    total = np.zeros((kernel.size, kernel.size))
    for term in kernel.terms:
        if term.kernel and (term.kernel != Constant() or len(kernel.terms) == 1):
            total = total.astype(np.result_type(total, term.coupling), copy=False)
            total[np.ix_(term.outputs, term.outputs)] += term.coupling
    return total


def kernel_keyword(sample: Sample, kernels: Sequence[OperatorKernel]) -> list[Any]:
    """The value of the keyword `kernel` that gives these kernels on these rows, as plain data."""
    bare = (sample.without_rows(kernel, view) for view, kernel in enumerate(kernels))
    return [as_plain(without_coupling(kernel)) for kernel in bare]


def _model_of_views(
    sample: Sample,
    outputs: Combinations,
    kernels: Sequence[OperatorKernel],
    correlation: Array | None,
) -> HilbertModel:
    size = len(outputs.components)
    localised = [kernel.localised(size, correlation) for kernel in kernels]
    return HilbertModel(sample, outputs, localised)
