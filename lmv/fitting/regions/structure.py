"""The model that regions stand for: one view, whose rows have the outputs of their region."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from lmv.arrays import Array
from lmv.fitting.function import HilbertFunction
from lmv.fitting.inputs import FittedInputs, Preparation
from lmv.fitting.labelled import Labelled
from lmv.fitting.posed import LearntModel
from lmv.fitting.regions.columns import RegionReader
from lmv.fitting.regions.keywords import Region, as_keywords, is_per_output, tested_columns
from lmv.fitting.regions.layout import Layout
from lmv.fitting.regions.learning import learn_regions
from lmv.fitting.spec import HilbertSpec, Structure
from lmv.fitting.targets import Targets, as_targets, by_output_name, correlation
from lmv.hilbert.graphs import PLAIN, as_graph
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.dataframes import Name, as_pandas
from lmv.kernels import Kernel, OperatorKernel, as_kernel
from lmv.kernels.localised import LocalisedKernel, ScalarTerm, Term
from lmv.kernels.operators import as_operator
from lmv.losses import Loss
from lmv.rules import AUTO, one_of
from lmv.specs import as_plain

NO_GRAPH = one_of("none")


@dataclass(frozen=True, eq=False)
class Regions(Structure):
    regions: Mapping[str, Region]
    kernels: Any
    """The shared kernel as the user gave it, or a mapping from outputs to scalar kernels."""
    inputs: Sequence[Name] | None = None
    outputs: Sequence[Name] | None = None

    def region_columns(self) -> list[str]:
        return [str(name) for name in tested_columns(self.regions)]

    def read_inputs(self, X: Any) -> FittedInputs:
        reader = RegionReader.of(self.regions, X, self.inputs)
        return FittedInputs(reader, reader.read(X))

    def read_targets(self, prepared: Preparation, y: Any) -> Targets:
        sample = prepared.sample
        outputs = self._output_names(y, sample.n_rows)
        # The reader's regions are the same objects for every setting, so these share one layout.
        layout = prepared.cache(Layout, cast(RegionReader, prepared.inputs.reader).regions, outputs)
        targets = Targets.of_numbers(by_output_name(y, outputs), sample.n_rows)
        layout.require_outputs(sample.regions, targets.table)
        return replace(targets, combinations=layout, outputs=outputs)

    def _output_names(self, y: Any, rows: int) -> list[Name]:
        """The names of y's columns: given, its own, in the order of first mention, or positions."""
        if self.outputs is not None:
            return list(self.outputs)
        y = as_pandas(y)
        if isinstance(y, pd.DataFrame) and all(isinstance(name, str) for name in y):
            return list(y.columns)
        names = _mentioned(list(self.regions.values()), self.kernels)
        if any(not isinstance(name, Integral) for name in names):
            return names
        return list(range(as_targets(y, rows)[0].size))

    def given_kernels(self, spec: HilbertSpec) -> list[OperatorKernel]:
        kernels = []
        for given in (self.kernels, *(region.kernels for region in self.regions.values())):
            if given is not None:
                kernels += list(given.values()) if is_per_output(given) else [given]
        return list(map(as_operator, kernels))

    def is_complex(self, spec: HilbertSpec, sample: Sample, outputs: Combinations) -> bool:
        layout = cast(Layout, outputs)
        kernels = layout.operators(self.kernels, spec.fixed_coupling())
        for kernel, part in zip(kernels, filter(len, layout.parts), strict=True):
            uses_it = np.take(layout.uses[:, part].any(axis=1), sample.regions)
            if kernel.is_complex(sample.points[0][uses_it]):
                return True
        return np.iscomplexobj(layout.weights)

    def learn_model(
        self,
        spec: HilbertSpec,
        prepared: Preparation,
        targets: Targets,
        labelled: Labelled,
        learn: bool,
    ) -> LearntModel:
        sample = prepared.sample
        cache = prepared.cache
        layout = cast(Layout, targets.combinations)
        options = spec.learning_options(sample, labelled, len(layout.names))
        given = layout.operators(self.kernels, spec.fixed_coupling(options))
        correlations = np.eye(len(layout.names))
        if any(kernel.correlated for kernel in given):
            correlations = layout.correlation(correlation(labelled.trusted_table))
        kernels = [kernel.stand_in() for kernel in given]
        noise = likelihoods = None
        chosen = {}
        if learn and options.leave_a_choice(given):
            request = sample, layout, given, labelled, options
            build = partial(learn_regions, *request, cache)
            kernels, noise, likelihoods = cache.remember(learn_regions, request, build)
            chosen = layout.keywords(self.kernels, given, kernels)
            if options.relation:
                chosen["coupling"] = None
        unresolved = cache(kernel_of_regions, sample, layout, kernels, correlations)
        model = cache(_model_of_regions, sample, layout, unresolved)
        return LearntModel(
            model, unresolved=unresolved, chosen=chosen, noise=noise, likelihoods=likelihoods
        )

    def graphs(self, spec: HilbertSpec, sample: Sample) -> Graphs:
        if NO_GRAPH.test(spec.graph):
            return ()
        return (PLAIN if AUTO.test(spec.graph) else as_graph(spec.graph),)

    def loss_keywords(
        self, given: Sequence[Loss], used: Sequence[Loss], chosen: Mapping[str, Any]
    ) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        for (name, region), before, after in zip(self.regions.items(), given, used, strict=True):
            if after != before and region.loss:
                regions = (
                    keywords.get("regions") or chosen.get("regions") or as_keywords(self.regions)
                )
                keywords["regions"] = regions | {name: regions[name] | {"loss": as_plain(after)}}
            elif after != before:
                keywords["loss"] = as_plain(after)
        return keywords

    def coefficients(self, function: HilbertFunction) -> Array:
        """The flat vector a of (2.14), with an entry for each output that a row has."""
        model = function.model.of_complex or function.model
        return function.as_numbers(function.coef)[model.exists]

    def saved_kernels(self, function: HilbertFunction) -> dict[str, Any]:
        assert function.unresolved
        return {"terms": saved_terms(function.model.sample, function.unresolved)}

    def loaded(self, sample: Sample, targets: Targets, saved: Mapping[str, Any]) -> LearntModel:
        terms = []
        for term in saved["terms"]:
            kernel = sample.with_rows(as_kernel(json.loads(term["kernel"])))
            terms.append(ScalarTerm(term["outputs"], kernel, term["coupling"]))
        layout = cast(Layout, targets.combinations)
        unresolved = LocalisedKernel(tuple(terms), len(layout.components))
        return LearntModel(_model_of_regions(sample, layout, unresolved), unresolved=unresolved)


def kernel_of_regions(
    sample: Sample, layout: Layout, operators: Sequence[OperatorKernel], correlations: Array
) -> LocalisedKernel:
    """The terms that some row uses, each with the median distance of those rows as a number."""
    kernel = layout.kernel([sample.with_rows(operator) for operator in operators], correlations)
    cells = layout.cells(sample)
    terms: list[Term] = []
    for term in kernel.terms:
        used = cells.within(term.outputs)[1]
        if len(used) and term.kernel:
            with_median = partial(_with_median, used.points)
            terms.append(replace(term, kernel=term.kernel.with_leaves(with_median)))
        elif len(used):
            terms.append(term)
    return replace(kernel, terms=tuple(terms))


def _with_median(points: Array, leaf: Kernel) -> Kernel:
    return leaf.resolved(points) if leaf.median_scale or leaf.trainable_scale else leaf


def _model_of_regions(sample: Sample, layout: Layout, kernel: LocalisedKernel) -> HilbertModel:
    return HilbertModel(sample, layout, [kernel.resolved(layout.cells(sample))], stationary=True)


def saved_terms(sample: Sample, kernel: LocalisedKernel) -> list[dict[str, Any]]:
    """Each term k B of the kernel as plain data. A study has no other kind of term."""
    saved = []
    for term in cast(Sequence[ScalarTerm], kernel.terms):
        scalar = json.dumps(sample.without_rows(term.kernel).spec())
        saved.append({"outputs": term.outputs, "kernel": scalar, "coupling": term.coupling})
    return saved


def _mentioned(regions: Sequence[Region], kernels: Any) -> list[Name]:
    """The outputs that the keywords name, in the order of `kernels` and then of the regions."""
    targets = [name for r in regions if r.targets is not None for name in r.targets]
    targets += [name for r in regions for name in r.combine or {}]
    mixed = [name for r in regions for terms in (r.combine or {}).values() for name in terms]
    unlisted = any(region.targets is None for region in regions)
    keys = list(kernels) if is_per_output(kernels) else []
    first = [key for key in keys if key in targets or (unlisted and key not in mixed)]
    return list(dict.fromkeys([*first, *targets]))
