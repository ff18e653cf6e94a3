"""Errors in the file's units, on test cells and on validation cells alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Mask
from lmv.estimators.targets import Scaling
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import Split
from lmv.pipeline.study.schema import Metric


class Scorer:
    def __init__(self, source: Source, split: Split, metric: Metric) -> None:
        self.observed, self.metric = source.observed, metric
        self.spread = np.ones(len(source.targets))
        if source.tested.sum() > 1:
            self.spread = Scaling.of(np.where(split.known, source.observed, np.nan)).spread

    def __call__(self, predicted: NDArray[Any], cells: Mask) -> tuple[float, Array]:
        """The overall error and each target's. Without a cell to score, an error is NaN."""
        if self.metric == "error_rate":
            wrong = predicted != self.observed
        else:
            wrong = np.abs(predicted - self.observed) ** (2 if self.metric == "rmse" else 1)
        counts = cells.sum(axis=0)
        each = np.where(cells, wrong, 0).sum(axis=0) / np.where(counts, counts, np.nan)
        if self.metric == "rmse":
            each = np.sqrt(each)
        scored = (each / self.spread)[counts > 0]
        return float(scored.mean()) if len(scored) else np.nan, each
