"""y as a table of numbers: NaN is a missing label, and a row of NaN is unlabelled."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.hilbert.model import Combinations
from lmv.inputs.dataframes import Name, as_pandas, named_columns, position
from lmv.inputs.encoder import column_names
from lmv.linalg.pairs import narrowed, paired, unpaired
from lmv.losses import Loss
from lmv.measures import PLAIN, Measures
from lmv.metrics import r2
from lmv.scaling import Scaling
from lmv.uncertainty.calibration import by_class

PAIRS = 3
"""The fewest rows that two outputs must share for a correlation."""

_UNLIKE = 10  # a ratio of spreads, at which the smaller has a hundredth of the say
_CONSTANT = 1e-14  # a variance of standard scores below this is rounding
_CONSISTENT = 1e-3  # the least eigenvalue of a correlation that is pieced together
_ROUNDING = 1e-10  # an output below this share of the largest fitted value has not moved


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels, with all that turns a table of outputs back into the form of y."""

    table: Array
    """A column for each output. It is complex if any part of the problem is."""
    combinations: Combinations
    """How the function makes these outputs in each region."""
    flat: bool = False
    """Whether y had one dimension."""
    names: Sequence[Hashable] = ()
    """The names of y's columns, if it was a data frame."""
    outputs: Sequence[Name] = ()
    """The names that a localised model's keywords call the columns by."""
    classes: NDArray[Any] | None = None
    """The classes that the table's ±1 stand for, each against the rest."""
    grid: Array | None = None
    """The position of each column, if the rows are curves."""
    measures: Measures = PLAIN
    group_names: Any = ()
    """What the first numbers of the `measures`' groups stand for."""
    bounds: Array | None = None
    """A row of the outputs' lower bounds and a row of their upper ones."""
    stops_at_bounds: bool = False
    """Whether a label that would lie beyond a bound is recorded at it."""

    @classmethod
    def of_numbers(cls, y: Any, rows: int) -> Self:
        """A regressor's y, in which each column is an output."""
        values = as_targets(y, rows)
        table = values.reshape(rows, -1).copy()
        names = [name for name in column_names(as_pandas(y)) if isinstance(name, str)]
        return cls(table, Combinations.identity(table.shape[1]), values.ndim == 1, names)

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.table)

    @property
    def parts(self) -> int:
        """How many real numbers a label is."""
        return 2 if self.is_complex else 1

    @cached_property
    def real_table(self) -> Array:
        """The table with the real and the imaginary part of a label as columns of their own."""
        return paired(self.table) if self.is_complex else self.table

    @cached_property
    def labelled_rows(self) -> Indices:
        return np.flatnonzero(~np.isnan(self.table).all(axis=1))

    def as_numbers(self, outputs: Array) -> Array:
        """A real table with each pair of columns as the complex one that it stands for."""
        return unpaired(outputs) if self.is_complex else outputs

    def bounded(self, outputs: Array) -> Array:
        """A table of outputs within the bounds. That of a curve may have any positions."""
        if self.bounds is None:
            return outputs
        return np.asarray(outputs.clip(*(self.bounds if self.grid is None else self.bounds[:, 0])))

    def like_y(self, outputs: Array) -> NDArray[Any]:
        """A real table of outputs as classes, or as numbers in the shape of y."""
        if self.classes is not None:
            return np.asarray(self.classes[by_class(outputs).argmax(axis=1)])
        numbers = self.as_numbers(outputs)
        return numbers[:, 0] if self.flat else numbers

    def in_order(self, y: Any, what: str = "y") -> Any:
        """Another y with its columns in the order of this one's, where their names tell that."""
        if self.outputs:
            return by_output_name(y, self.outputs)
        y = as_pandas(y)
        names = column_names(y)
        if names == self.names or set(names).isdisjoint(self.names):
            return y
        return named_columns(y, self.names, what)

    def uninformed(self, fitted: Array) -> Indices:
        """The outputs that have no label, and that no coupling or combination has moved."""
        unlabelled = np.isnan(self.table).all(axis=0)
        if not unlabelled.any():
            return np.arange(0)
        sizes = np.abs(self.as_numbers(fitted))
        moved = sizes > _ROUNDING * min(1, np.nanmax(sizes))
        return np.flatnonzero(unlabelled & ~moved.any(axis=0))


def by_output_name(y: Any, outputs: Sequence[Name]) -> Any:
    """A data frame's columns for these outputs, if it has any of them. Others go by position."""
    y = as_pandas(y)
    if not isinstance(y, pd.DataFrame) or not any(name in y for name in outputs):
        return y
    return y.iloc[:, [position(name, list(y), "y") for name in outputs]]


def both_parts(flags: Mask, parts: int) -> Mask:
    """Flags of real columns, with both parts of a complex number flagged if one is."""
    return flags if parts == 1 else (flags[..., ::2] | flags[..., 1::2]).repeat(2, axis=-1)


def require_suitable(labels: Array, loss: Loss) -> None:
    """Refuse a regressor's labels that this loss has no meaning for."""
    if np.iscomplexobj(labels):
        loss.on_pairs()
    elif loss.margin:
        for label in labels[np.abs(np.abs(labels) - 1) > 0]:
            raise InputError(
                f"loss: {loss!r} takes labels of −1 and 1, and one is {label:g}. Recode them, "
                "or use a classifier or another loss."
            )


def as_targets(y: Any, rows: int) -> Array:
    """The targets as numbers in their given shape, with at least one label."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    plain = type(y) is np.ndarray and y.dtype == np.float64 and y.ndim in (1, 2)
    # scikit-learn's check costs more than a small solve, and a sweep passes the same y each time.
    if not plain or np.isinf(y).any():
        y = as_values(y, "y")
    if len(y) != rows:
        raise InputError(f"X has {rows} rows and y has {len(y)}. Mark unlabelled rows with NaN.")
    if np.isnan(y).all():
        raise InputError(
            "y holds no label at all: every value is NaN. `lmv.first_batch` picks rows to label."
        )
    return np.asarray(y)


def as_values(given: Any, name: str) -> Array:
    """Floats with NaN for a missing one. They are complex if any has an imaginary part."""

    def checked(part: Any) -> Array:
        options = {"ensure_2d": False, "ensure_all_finite": "allow-nan", "input_name": name}
        return np.asarray(check_array(part, dtype=np.float64, **options))

    given = as_pandas(given)
    values = np.asarray(given)
    if values.dtype == object and any(isinstance(cell, complex) for cell in values.flat):
        values = np.where(pd.isna(values), np.nan, values).astype(complex)
    if not np.iscomplexobj(values):
        return checked(given)
    return narrowed(checked(values.real) + 1j * checked(values.imag))


def in_unlike_units(y: Array) -> bool:
    """Whether one output would drown another, and not only by a few far labels."""
    sizes = []
    for column in y.T:
        labels = column[~np.isnan(column)]
        if len(np.unique(labels)) > 1:
            # Labels that are mostly one value have no median deviation.
            median_deviation = np.median(np.abs(labels - np.median(labels)))
            sizes.append((labels.std(), median_deviation or labels.std()))
    spreads = np.reshape(sizes, (-1, 2))
    return bool((spreads > _UNLIKE * spreads.min(axis=0, initial=np.inf)).all(axis=1).any())


def correlation(y: Array) -> Array:
    """The outputs' correlation matrix, each pair on the rows that have both. Too few give 0."""
    scores = Scaling.of(y).apply(y)
    known = 1.0 * ~np.isnan(scores)
    scores = np.nan_to_num(scores)
    counts = np.maximum(known.T @ known, 1)
    means = scores.T @ known / counts
    variances = (np.abs(scores) ** 2).T @ known / counts - np.abs(means) ** 2
    usable = (counts >= min(PAIRS, counts.max())) & (np.minimum(variances, variances.T) > _CONSTANT)
    spreads = np.sqrt(np.where(usable, variances * variances.T, np.inf))
    matrix = np.asarray((scores.T @ scores.conj() / counts - means * means.T.conj()) / spreads)
    np.fill_diagonal(matrix, 1.0)
    if counts.min() == counts.max():
        return matrix
    # Pairs on different rows can contradict one another.
    values, vectors = np.linalg.eigh(matrix)
    if values[0] >= _CONSISTENT:
        return matrix
    root = vectors * np.sqrt(np.maximum(values, _CONSISTENT))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T.conj())


def mean_r2(truth: Array, predicted: Array, sample_weight: Any = None) -> float:
    """R² of each output on the rows with a label and a prediction, averaged over the outputs.

    As in scikit-learn, equal labels score 1 if they are predicted exactly and else 0, and a single
    label has no score.
    """
    truth = truth.reshape(len(truth), -1)
    predicted = predicted.reshape(truth.shape)
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight, "d")
    if weights.shape != truth.shape[:1]:
        raise InputError(f"sample_weight: give one number for each of the {len(truth)} rows.")
    scored = ~np.isnan(truth + predicted)
    scores = r2(np.where(scored, truth, np.nan), predicted, weights[:, None])
    exact = ((truth == predicted) | ~scored | (weights[:, None] == 0)).all(axis=0)
    counts = scored.sum(axis=0)
    scores = np.where(np.isnan(scores) & (counts > 1), exact, scores)
    return float(np.mean(scores[counts > 0]))
