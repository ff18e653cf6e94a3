"""A split's labels between the file's terms and an estimator's, and errors in the file's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Mask
from lmv.errors import InputError
from lmv.estimators.targets import Scaling
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import Split
from lmv.pipeline.study.schema import Metric

Encoded = tuple[NDArray[Any], Callable[[NDArray[Any]], Any]]
"""An estimator's y, and the way back from its predictions."""

_TRANSFORMS: dict[str, tuple[Any, Any, float]] = {
    "none": (np.positive, np.positive, -np.inf),
    "log": (np.log, np.exp, 0.0),
    "log1p": (np.log1p, np.expm1, -1.0),
}


class SplitLabels:
    """`y` is made from the known cells alone. The others are read only to score."""

    def __init__(self, source: Source, split: Split, transform: str, metric: Metric) -> None:
        self.observed, self.metric = source.observed, metric
        encode = _classes if source.has_classes else _values
        self.y, self._back = encode(source, split.known, transform)
        self.spread = np.ones(len(source.targets))
        if source.tested.sum() > 1:
            self.spread = Scaling.of(np.where(split.known, source.observed, np.nan)).spread

    def decode(self, predicted: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._back(predicted)).reshape(len(predicted), -1)

    def score(self, decoded: NDArray[Any], cells: Mask, role: str) -> dict[str, float | Array]:
        """The overall error and each target's. Without a cell to score, an error is NaN."""
        if self.metric == "error_rate":
            wrong = decoded != self.observed
        else:
            wrong = np.abs(decoded - self.observed) ** (2 if self.metric == "rmse" else 1)
        counts = cells.sum(axis=0)
        each = np.where(cells, wrong, 0).sum(axis=0) / np.where(counts, counts, np.nan)
        if self.metric == "rmse":
            each = np.sqrt(each)
        scored = (each / self.spread)[counts > 0]
        overall = float(scored.mean()) if len(scored) else np.nan
        return {f"{role}_error": overall, f"target_{role}_error": each}


def _values(source: Source, known: Mask, transform: str) -> Encoded:
    forward, back, floor = _TRANSFORMS[transform]
    visible = np.where(known, source.observed, np.nan)
    for row, target in np.argwhere(visible <= floor):
        raise InputError(
            f"data.transform: `{transform}` needs labels above {floor:g}, but {source.name} "
            f"has {visible[row, target]:g} in row {source.rows[row]}, column "
            f"{source.targets[target]!r}. Change the transform, or empty the cell."
        )
    return forward(visible), back


def _classes(source: Source, known: Mask, transform: str) -> Encoded:
    """As 0, 1, … and −1 for unlabelled, so that a file's −1 is a class."""
    if transform != "none":
        raise InputError("data.transform: classes cannot be transformed. Remove this key.")
    names, codes = np.unique(source.observed[known], return_inverse=True)
    if len(names) < 2:
        raise InputError(
            f"data.targets: every training label is {names[0].item()!r}. A classifier needs "
            "labels of at least two classes."
        )
    y = np.full(len(source), -1)
    y[known[:, 0]] = codes
    return y, names.take
