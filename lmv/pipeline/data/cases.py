"""A setting made ready to solve: its estimator, inputs, labels and folds."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from lmv.arrays import Indices
from lmv.errors import within
from lmv.estimators.base import Model
from lmv.pipeline.data.encoding import Encoder
from lmv.pipeline.data.labels import Labels, training_labels
from lmv.pipeline.data.scoring import Scorer
from lmv.pipeline.data.source import Source, layout_key
from lmv.pipeline.data.split import Split, make_folds
from lmv.pipeline.study.models import ModelType
from lmv.pipeline.study.settings import Setting, Study

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Inputs:
    encoder: Encoder
    X: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Case:
    setting: Setting
    source: Source
    inputs: Inputs
    split: Split
    labels: Labels
    score: Scorer
    model: Model[Any]


class Cases:
    """Makes a study's cases. It keeps the latest of each part, which the next setting mostly
    shares, since settings run in an order that changes the dearest parts least often."""

    def __init__(self, study: Study, sources: Mapping[str, bytes]) -> None:
        self.study, self.sources, self.type = study, sources, ModelType(study)
        self._latest: dict[str, tuple[Hashable, Any]] = {}

    def source(self, setting: Setting) -> Source:
        key = setting.data.source_key(setting.seed)
        return self._kept("source", key, lambda: Source.unpacked(self.sources[key]))

    def split(self, setting: Setting) -> Split:
        source = self.source(setting)
        key = (setting.variant, setting.seed)
        return self._kept("split", key, lambda: Split.of(source, setting.data, setting.seed))

    def case(self, number: int, split: Split | None = None) -> Case:
        """`split` replaces the drawn one, where a store holds what was drawn."""
        setting = self.study.setting(number)
        source, split = self.source(setting), split or self.split(setting)
        inputs = self._inputs(setting, source)
        labels, score = self._kept(
            "labels",
            (split, setting.variant),
            lambda: (
                training_labels(source, split.known, setting.data.transform),
                Scorer(source, split.known, self.type.metric),
            ),
        )
        model = self.type.build(
            setting,
            views=inputs.encoder.positions,
            inputs=inputs.encoder.names,
            outputs=source.targets,
        )
        return Case(setting, source, inputs, split, labels, score, model)

    def prepared(self, case: Case) -> Any:
        own = case.model.per_setting
        fixed = {k: v for k, v in case.setting.model.items() if self.type.keyword(k) not in own}
        key = (case.inputs, repr(fixed))
        return self._kept("prepared", key, lambda: case.model.prepare(case.inputs.X))

    def folds(self, case: Case, count: int) -> Indices:
        """With a count of 0, one unit is left out at a time."""
        key, seed = (case.split, count), case.setting.seed
        return self._kept("folds", key, lambda: make_folds(case.source, case.split, seed, count))

    def _inputs(self, setting: Setting, source: Source) -> Inputs:
        standardized = self.type.standardized_views(setting)

        def encode() -> Inputs:
            with within(f"data.{'views' if setting.data.views else 'inputs'}: {source.name}", ", "):
                views = source.views(setting.data)
                encoder = Encoder(source, views, standardized, self.type.has_views)
                return Inputs(encoder, encoder.frame(source.inputs, source.regions, source.rows))

        return self._kept("inputs", (source, layout_key(setting.data), standardized), encode)

    def _kept(self, part: str, key: Hashable, make: Callable[[], T]) -> T:
        if part not in self._latest or self._latest[part][0] != key:
            self._latest.pop(part, None)  # frees the old one's memory first
            self._latest[part] = key, make()
        value: T = self._latest[part][1]
        return value
