"""The training labels as an estimator wants them, and its predictions back in the file's terms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Mask
from lmv.errors import InputError
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import Split

_TRANSFORMS: dict[str, tuple[Any, Any, float]] = {
    "none": (np.positive, np.positive, -np.inf),
    "log": (np.log, np.exp, 0.0),
    "log1p": (np.log1p, np.expm1, -1.0),
}


class Values:
    """A regressor's labels. Only the known cells are ever read."""

    def __init__(self, source: Source, known: Mask, transform: str) -> None:
        forward, self._back, floor = _TRANSFORMS[transform]
        visible = np.where(known, source.observed, np.nan)
        if (visible <= floor).any():
            row, target = np.argwhere(visible <= floor)[0]
            raise InputError(
                f"data.transform: `{transform}` needs labels above {floor:g}, but {source.name} "
                f"has {visible[row, target]:g} in row {source.rows[row]}, column "
                f"{source.targets[target]!r}. Change the transform, or empty the cell."
            )
        self.y: NDArray[Any] = forward(visible)

    def decode(self, predicted: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._back(predicted)).reshape(len(predicted), -1)


class Classes:
    """A classifier's labels as 0, 1, … and −1 for unlabelled, so that a file's −1 is a class."""

    def __init__(self, source: Source, known: Mask, transform: str) -> None:
        if transform != "none":
            raise InputError("data.transform: classes cannot be transformed. Remove this key.")
        self.names, codes = np.unique(source.observed[known], return_inverse=True)
        if len(self.names) < 2:
            raise InputError(
                f"data.targets: every training label is {self.names[0].item()!r}. A classifier "
                "needs labels of at least two classes."
            )
        self.y: NDArray[Any] = np.full(len(source), -1)
        self.y[known[:, 0]] = codes

    def decode(self, predicted: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.names[predicted]).reshape(-1, 1)


TrainingLabels = Values | Classes


def training_labels(source: Source, split: Split, transform: str) -> TrainingLabels:
    return (Classes if source.has_classes else Values)(source, split.known, transform)
