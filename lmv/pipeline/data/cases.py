"""A setting made ready to solve: its estimator, inputs, labels and folds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

from lmv.arrays import Array, Indices
from lmv.errors import within
from lmv.estimators.base import Model
from lmv.estimators.gaps import Filler
from lmv.linalg.cache import Cache
from lmv.pipeline.data.competitors import Competitor, competitors_of
from lmv.pipeline.data.encoding import EncodedInputs
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.labels import SplitLabels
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
    model: Model[Any]


class Cases:
    """Makes a study's cases. It keeps the latest of each part, which the next setting mostly
    shares, since settings run in an order that changes the dearest parts least often."""

    def __init__(
        self, study: Study, sources: Mapping[str, bytes], imports: Imports | None = None
    ) -> None:
        self.study, self.sources, self.type = study, sources, ModelBuilder(study)
        self.imports, self._cache = imports or Imports({}), Cache(entries=1)

    @cached_property
    def competitors(self) -> dict[str, Competitor]:
        return competitors_of(self.type, self.imports)

    def source(self, setting: Setting) -> Source:
        return self._cache(self._source, self.sources[setting.source_key])

    def _source(self, packed: bytes) -> Source:
        """Without the columns that only another model's regions read."""
        if not (source := Source.unpacked(packed)).regions:
            return source
        return replace(source, regions={c: source.regions[c] for c in self.type.region_columns()})

    def split(self, setting: Setting) -> Split:
        return self._cache(Split.of, self.source(setting), setting.data, setting.seed)

    def case(self, number: int, split: Split | None = None) -> Case:
        """`split` replaces the drawn one, where a store holds what was drawn."""
        return self.case_of(self.study.setting(number), split)

    def case_of(self, setting: Setting, split: Split | None = None) -> Case:
        source, split = self.source(setting), split or self.split(setting)
        inputs = self._inputs(setting, self.type.standardized_views(setting))
        labels = self.labels(setting, split)
        model = self.estimator(setting, inputs)
        if isinstance(weights := setting.model.get("class_weight"), dict):
            model.set_params(class_weight=labels.class_weights(weights))
        return Case(setting, source, inputs, split, labels, model)

    def labels(self, setting: Setting, split: Split) -> SplitLabels:
        judging = setting.data.transform, self.type.metric, self.study.has_curves
        return self._cache(SplitLabels, self.source(setting), split, *judging)

    def rival(self, setting: Setting, name: str, section: dict[str, Any]) -> tuple["Cases", Case]:
        """A competitor of lmv's own on this setting's split, with the cases that it is one of."""
        cases = self._cache(self._of_rival, cast(ModelBuilder, self.competitors[name].kind))
        case = cases.case_of(replace(setting, model=section), split := self.split(setting))
        if case.labels.curve != self.study.has_curves:  # all are scored as the study's model is
            case = replace(case, labels=self.labels(setting, split))
        return cases, case

    def _of_rival(self, kind: ModelBuilder) -> "Cases":
        return Cases(kind.study, self.sources, self.imports)

    def filled_inputs(self, setting: Setting, standardize: bool) -> Array:
        """For an estimator that is not lmv's: all views side by side, with no empty cell."""
        standardized = tuple(setting.data.view_patterns) if standardize else ()
        return self._cache(_filled, self._inputs(setting, standardized))

    def _inputs(self, setting: Setting, standardized: tuple[str, ...]) -> EncodedInputs:
        source, layout = self.source(setting), layout_key(setting.data)
        with within(f"data.{'views' if setting.data.views else 'inputs'}: {source.name}", ", "):
            return self._cache(EncodedInputs, source, layout, standardized, self.type.has_views)

    def estimator(self, setting: Setting, inputs: EncodedInputs) -> Model[Any]:
        own = {"random_state": setting.seed, **inputs.keywords}
        return self.type.estimator(setting.model, inputs.views, own)

    def prepared(self, case: Case) -> Any:
        own = case.model.per_setting
        shared = {k: v for k, v in case.setting.model.items() if self.type.keyword(k) not in own}
        return self._cache(self._prepare, case.inputs, shared)

    def folds(self, case: Case, count: int) -> Indices:
        """With a count of 0, one unit is left out at a time."""
        return self._cache(make_folds, case.source, case.split, case.setting.seed, count)

    def _prepare(self, inputs: EncodedInputs, shared: dict[str, Any]) -> Any:
        return self.type.estimator(shared, inputs.views, inputs.keywords).prepare(inputs.X)


def _filled(inputs: EncodedInputs) -> Array:
    views = [inputs.X[inputs.names].to_numpy()]
    return Filler(views)(views)[0]
