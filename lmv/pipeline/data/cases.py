"""A setting made ready to solve: its estimator, inputs, labels and folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lmv.arrays import Indices
from lmv.errors import within
from lmv.estimators.base import Model
from lmv.linalg.cache import Cache
from lmv.pipeline.data.encoding import EncodedInputs
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.labels import SplitLabels
from lmv.pipeline.data.source import Source, layout_key
from lmv.pipeline.data.split import Split, make_folds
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

    def __init__(self, study: Study, sources: Mapping[str, bytes]) -> None:
        self.study, self.sources, self.type = study, sources, ModelBuilder(study)
        self._cache = Cache(entries=1)

    def source(self, setting: Setting) -> Source:
        return self._cache(Source.unpacked, self.sources[setting.source_key])

    def split(self, setting: Setting) -> Split:
        return self._cache(Split.of, self.source(setting), setting.data, setting.seed)

    def case(self, number: int, split: Split | None = None) -> Case:
        """`split` replaces the drawn one, where a store holds what was drawn."""
        setting, kind = self.study.setting(number), self.type
        source, split = self.source(setting), split or self.split(setting)
        layout, standardized = layout_key(setting.data), kind.standardized_views(setting)
        with within(f"data.{'views' if setting.data.views else 'inputs'}: {source.name}", ", "):
            inputs = self._cache(EncodedInputs, source, layout, standardized, kind.has_views)
        labels = self._cache(SplitLabels, source, split, setting.data.transform, kind.metric)
        model = self.estimator(setting, inputs)
        if isinstance(weights := setting.model.get("class_weight"), dict):
            model.set_params(class_weight=labels.class_weights(weights))
        return Case(setting, source, inputs, split, labels, model)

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
