"""A setting made ready to solve: its estimator, inputs, labels and folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from lmv.arrays import Array, Indices
from lmv.errors import within
from lmv.estimators.base import Model, spec_of
from lmv.fitting.fit import prepare
from lmv.fitting.fitted import Spec
from lmv.fitting.inputs import Preparation
from lmv.fitting.measured import Measured
from lmv.inputs.imputer import imputed
from lmv.linalg.cache import Cache
from lmv.pipeline.data.competitors import Competitor, competitors_of
from lmv.pipeline.data.encoding import EncodedInputs
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.labels import SplitLabels
from lmv.pipeline.data.offers import offered
from lmv.pipeline.data.source import Source, layout_key
from lmv.pipeline.data.split import Split, make_folds
from lmv.pipeline.study.imports import Imports
from lmv.pipeline.study.settings import Setting, Study


@dataclass(frozen=True, eq=False)
class Case:
    setting: Setting
    source: Source
    inputs: EncodedInputs
    split: Split
    labels: SplitLabels
    estimator: Model
    """It holds the setting's keywords, and is not fitted."""
    spec: Spec
    """What those keywords stand for."""


class Cases:
    """Makes a study's cases, and keeps the latest of each part for the next setting.

    Settings run in an order that changes the costliest parts least often.
    """

    def __init__(
        self,
        study: Study,
        sources: Mapping[str, bytes],
        imports: Imports | None = None,
        all_labels: bool = False,
    ) -> None:
        """With `all_labels`, none is kept for a test or hidden by a budget."""
        self.all_labels = all_labels
        self.study = study
        self.sources = sources
        self.type = ModelBuilder(study)
        self.imports = imports or Imports({})
        self._cache = Cache(entries=1)

    @cached_property
    def competitors(self) -> dict[str, Competitor]:
        return competitors_of(self.type, self.imports)

    def source(self, setting: Setting) -> Source:
        return self._cache(self._source, self.sources[setting.source_key])

    def _source(self, packed: bytes) -> Source:
        """Without the columns that only another model's regions read."""
        source = Source.unpacked(packed)
        if not source.regions:
            return source
        return replace(source, regions={c: source.regions[c] for c in self.type.region_columns()})

    def split(self, setting: Setting) -> Split:
        if self.all_labels:
            return self._cache(Split.whole, self.source(setting))
        return self._cache(Split.of, self.source(setting), setting.data, setting.seed)

    def case(self, number: int) -> Case:
        return self.case_of(self.study.setting(number))

    def case_of(
        self, setting: Setting, split: Split | None = None, inputs: EncodedInputs | None = None
    ) -> Case:
        """A store gives the `split` that was drawn and the `inputs` that were fitted."""
        split = split or self.split(setting)
        inputs = inputs or self.encoded_inputs(setting)
        labels = self.labels(setting, split)
        from_study = {"random_state": setting.seed, **inputs.keywords}
        estimator = self.type.estimator(setting.model, inputs.views, from_study)
        weights = setting.model.get("class_weight")
        if isinstance(weights, dict):
            estimator.set_params(class_weight=labels.class_weights(weights))
        if "bounds" in setting.model:
            estimator.set_params(bounds=labels.encoded_bounds(setting.model["bounds"]))
        source = self.source(setting)
        return Case(setting, source, inputs, split, labels, estimator, spec_of(estimator))

    def labels(self, setting: Setting, split: Split) -> SplitLabels:
        judging = setting.data.transform, self.type.metric, self.study.has_curves
        bounds = setting.model.get("bounds")
        return self._cache(SplitLabels, self.source(setting), split, *judging, bounds)

    def y(self, case: Case, is_rival: bool = False) -> Measured:
        """The labels, with as much of how they were measured as the case's model is given."""
        return offered(case.spec, self.prepared(case), case.labels.measured, is_rival)

    def rival(self, setting: Setting, name: str, section: dict[str, Any]) -> tuple["Cases", Case]:
        """A competitor that is an lmv model, on this setting's split, with its own `Cases`."""
        cases = self._cache(self._of_rival, cast(ModelBuilder, self.competitors[name].kind))
        split = self.split(setting)
        case = cases.case_of(replace(setting, model=section), split)
        if case.labels.curve != self.study.has_curves:  # all are scored as the study's model is
            case = replace(case, labels=self.labels(setting, split))
        return cases, case

    def _of_rival(self, kind: ModelBuilder) -> "Cases":
        return Cases(kind.study, self.sources, self.imports)

    def filled_inputs(self, setting: Setting, standardize: bool) -> Array:
        """For an estimator that is not lmv's: all views side by side, with no empty cell."""
        standardized = tuple(setting.data.view_patterns) if standardize else ()
        return self._cache(_filled, self._inputs(setting, standardized))

    def encoded_inputs(self, setting: Setting) -> EncodedInputs:
        return self._inputs(setting, self.type.standardized_views(setting))

    def _inputs(self, setting: Setting, standardized: tuple[str, ...]) -> EncodedInputs:
        source = self.source(setting)
        layout = layout_key(setting.data)
        with within(f"data.{'views' if setting.data.views else 'inputs'}: {source.name}", ", "):
            return self._cache(EncodedInputs.fit, source, layout, standardized, self.type.has_views)

    def prepared(self, case: Case) -> Preparation:
        """The preparation of X. Settings share one if they differ only in how they use it."""
        varying = self.type.roles.per_setting
        section = case.setting.model
        shared = {key: section[key] for key in section if self.type.keyword(key) not in varying}
        return self._cache(self._prepare, case.inputs, shared)

    def folds(self, case: Case, count: int) -> Indices:
        """With a count of 0, one unit is left out at a time."""
        return self._cache(make_folds, case.source, case.split, case.setting.seed, count)

    def _prepare(self, inputs: EncodedInputs, shared: dict[str, Any]) -> Preparation:
        estimator = self.type.estimator(shared, inputs.views, inputs.keywords)
        return prepare(spec_of(estimator), inputs.X)


def _filled(inputs: EncodedInputs) -> Array:
    return imputed(inputs.X[inputs.names].to_numpy())
