"""A split's labels between the file's terms and an estimator's, and errors in the file's."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError, TooFewLabels, choices, within
from lmv.fitting.bounds import Bounds, as_ends, require_within
from lmv.fitting.measured import Measured
from lmv.metrics import METRICS, forgiven
from lmv.pipeline.data.source import Source
from lmv.pipeline.data.split import FIRST_BATCH, Split
from lmv.pipeline.tables import fold_category
from lmv.rules import is_list
from lmv.scaling import Scaling


class _Transform(NamedTuple):
    forward: Any
    back: Any
    floor: float


_TRANSFORMS = {
    "none": _Transform(np.positive, np.positive, -np.inf),
    "log": _Transform(np.log, np.exp, 0.0),
    "log1p": _Transform(np.log1p, np.expm1, -1.0),
}


class SplitLabels:
    """`y` is made from the known cells alone. The others are read only to score.

    Classes become 0, 1, … and −1 for unlabelled, so that a file's −1 can be a class.
    """

    def __init__(
        self,
        source: Source,
        split: Split,
        transform: str,
        metric: str,
        curve: bool,
        bounds: Bounds = None,
    ) -> None:
        """The targets of a `curve` are scored as one."""
        self.curve = curve
        self._source, self.transform, self.metric = source, transform, METRICS[metric]
        self.spread, self.floor = np.ones(len(source.targets)), _TRANSFORMS[transform].floor
        self._ends = None
        if source.has_classes:
            self.classes, self.y = _classes(source, split.known, transform)
            return
        visible = np.where(split.known, source.observed, np.nan)
        with within("data.transform"):
            self.y = self.encode(visible, source.name, source.rows)
        if source.tested.sum() > 1 and self.metric.has_unit:
            self.spread = Scaling.of(visible).spread
        if is_list(bounds) and np.isrealobj(visible):
            with within("model", "."):
                self._ends = as_ends(bounds, len(source.targets))
                labels = np.where(source.labelled, source.observed, np.nan)
                require_within(labels, self._ends, Measured(None, row_numbers=source.rows))

    @cached_property
    def measured(self) -> Measured:
        """`y` with all that the table says of how it was measured."""
        source = self._source
        errors = source.errors
        if errors is not None and self.transform != "none":  # either is the log of y − floor
            errors = errors / np.exp(self.y)
        return Measured(
            self.y, source.weights, source.model_groups, errors, source.sides, source.rows
        )

    def encoded_bounds(self, bounds: Bounds) -> Bounds:
        """In the units of `y`. A logarithm keeps predictions above 0 by itself."""
        if self.transform == "none" or self._ends is None:
            return None if self.transform == "log" else bounds
        with np.errstate(divide="ignore"):
            low, high = _TRANSFORMS[self.transform].forward(self._ends.clip(self.floor)).tolist()
        return (low[0], high[0]) if self.curve else (low, high)

    def encode(self, values: Array, name: str, rows: Indices) -> NDArray[Any]:
        """Numbers of the targets, from these rows of the table of this name."""
        forward, _, floor = _TRANSFORMS[self.transform]
        if np.iscomplexobj(values) and self.transform != "none":
            raise InputError(f"`{self.transform}` needs real labels, and {name} has complex ones.")
        for row, target in np.argwhere(values.real <= floor):
            raise InputError(
                f"`{self.transform}` needs labels above {floor:g}, but {name} "
                f"has {values[row, target]:g} in row {rows[row]}, column "
                f"{self._source.targets[target]!r}. Change the transform, or empty the cell."
            )
        return np.asarray(forward(values))

    def decode(self, predicted: NDArray[Any]) -> NDArray[Any]:
        back = self.classes.take if self._source.has_classes else _TRANSFORMS[self.transform].back
        values = np.asarray(back(predicted)).reshape(len(predicted), -1)
        if self._ends is None:
            return values
        return np.asarray(values.clip(*(self._ends[:, 0] if self.curve else self._ends)))

    def decode_std(self, mean: Array, std: Array) -> Array:
        """Under a logarithm, that of the log-normal distribution."""
        if self.transform == "none":
            return std
        return np.asarray(np.exp(mean + std**2 / 2) * np.sqrt(np.expm1(std**2)))

    def class_key(self, name: str) -> str:
        """Equal for the spellings of one class."""
        return fold_category(name, self._source.targets[0] in self._source.case_sensitive)

    def class_weights(self, weights: dict[Any, Any]) -> dict[int, Any]:
        """By the classes' numbers in place of their names, and without those that y lacks."""
        names = [name for name in np.unique(self._source.observed).tolist() if name]
        folded = {self.class_key(str(name)): weight for name, weight in weights.items()}
        for name in weights:
            if self.class_key(str(name)) not in map(self.class_key, names):
                raise InputError(
                    f"model.class_weight: no label is {name!r}. {choices(name, names)}"
                )
        return {i: folded.get(self.class_key(name), 1) for i, name in enumerate(self.classes)}

    def score(self, values: Array, cells: Mask, role: str) -> dict[str, float | Array]:
        """The metric overall and of each target, or NaN without a cell to score.

        `values` are an estimator's predictions of numbers, or have a column for each class.
        """
        rows = np.flatnonzero(cells.any(axis=1))
        observed, each = self._source.observed[rows], np.full(cells.shape[1], np.nan)
        weights = np.ones(len(cells)) if self._source.weights is None else self._source.weights
        weights = weights[rows, None]
        if len(rows) and self._source.has_classes:
            names = np.append(self.classes, np.setdiff1d(observed, self.classes))
            never = np.full((len(rows), len(names) - len(self.classes)), -np.inf)
            each[0] = self.metric.of(observed == names, np.hstack([values[rows], never]), weights)
        elif len(rows):
            predicted = self.decode(np.where(cells[rows], values[rows], np.nan))
            if self._source.sides is not None:
                predicted = forgiven(observed, predicted, self._source.sides[rows])
            each = self.metric.of(np.where(cells[rows], observed, np.nan), predicted, weights)
        scored = (each / self.spread)[~np.isnan(each)]
        if self.curve and len(scored):
            tables = np.broadcast_arrays(observed, predicted, weights)
            scored = self.metric.of(*(table[cells[rows], None] for table in tables))
        overall = float(scored.mean()) if len(scored) else np.nan
        return {f"{role}_error": overall, f"target_{role}_error": each}


def _classes(source: Source, known: Mask, transform: str) -> tuple[NDArray[Any], NDArray[Any]]:
    if transform != "none":
        raise InputError("data.transform: classes cannot be transformed. Remove this key.")
    names, codes = np.unique(source.observed[known], return_inverse=True)
    if len(names) < 2:
        raise TooFewLabels(
            f"data.targets: every training label is {names[0].item()!r}. A classifier needs "
            f"labels of at least two classes. {FIRST_BATCH}"
        )
    y = np.full(len(source), -1)
    y[known[:, 0]] = codes
    return names, y
