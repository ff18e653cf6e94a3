"""A regressor's targets: NaN is a missing component, and a row of NaN is unlabelled."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.sample import Sample
from lmv.inputs.frames import as_pandas
from lmv.linalg.pairs import narrowed, paired

_UNLIKE = 10  # a ratio of spreads, at which the smaller has a hundredth of the say
_CONSTANT = 1e-14  # a spread below this share of the mean is rounding
_CONSISTENT = 1e-3  # the least eigenvalue of a correlation that is pieced together
PAIRS = 3
"""The fewest rows that two outputs must share for a correlation."""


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
        raise InputError("y holds no label at all: every value is NaN. Label at least one row.")
    return np.asarray(y)


def as_values(given: Any, name: str) -> Array:
    """Floats with NaN for a missing one. They are complex if any has an imaginary part."""

    def checked(part: Any) -> Array:
        options = {"ensure_2d": False, "ensure_all_finite": "allow-nan", "input_name": name}
        return np.asarray(check_array(part, dtype=np.float64, **options))

    values = np.asarray(given := as_pandas(given))
    if values.dtype == object and any(isinstance(cell, complex) for cell in values.flat):
        values = np.where(pd.isna(values), np.nan, values).astype(complex)
    if not np.iscomplexobj(values):
        return checked(given)
    return narrowed(checked(values.real) + 1j * checked(values.imag))


@dataclass(frozen=True, eq=False)
class Scaling:
    """The centre and spread of each output, from its labels alone."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, y: Array, standardize: bool = True) -> Self:
        """An output with no label, or with one value throughout, keeps a spread of 1."""
        if not standardize:
            return cls(np.zeros(y.shape[1]), np.ones(y.shape[1]))
        known = ~np.isnan(y)
        counts = np.maximum(known.sum(axis=0), 1)
        centre = np.where(known, y, 0).sum(axis=0) / counts
        spread = np.sqrt((np.abs(np.where(known, y - centre, 0)) ** 2).sum(axis=0) / counts)
        return cls(centre, np.where(spread > _CONSTANT * np.abs(centre), spread, 1.0))

    def __getitem__(self, which: Indices) -> Self:
        return type(self)(self.centre[which], self.spread[which])

    def apply(self, y: Array) -> Array:
        return (y - self.centre) / self.spread

    def undo(self, z: Array) -> Array:
        return z * self.spread + self.centre

    def outputs(self, model: HilbertModel, sample: Sample, latents: Array) -> Array:
        """A model's latent functions at these rows as its outputs, if this is of its components."""
        unscaled = self[model.combinations.components].undo(latents)
        return model.combinations.apply(sample.regions, unscaled)


def in_unlike_units(y: Array) -> bool:
    """Whether one output would drown another, and not only by a few far labels."""
    columns = [known for own in y.T if len(np.unique(known := own[~np.isnan(own)])) > 1]
    each = [(own.std(), np.median(np.abs(own - np.median(own)))) for own in columns]
    # Labels that are mostly one value have no median deviation.
    varying = np.array([(spread, usual or spread) for spread, usual in each]).reshape(-1, 2)
    return bool((varying > _UNLIKE * varying.min(axis=0, initial=np.inf)).all(axis=1).any())


def correlation(y: Array) -> Array:
    """The outputs' correlation matrix, each pair on the rows that have both. Too few give 0."""
    z = Scaling.of(y).apply(y)
    known, z = 1.0 * ~np.isnan(z), np.nan_to_num(z)
    counts = np.maximum(known.T @ known, 1)
    means = z.T @ known / counts
    variances = (np.abs(z) ** 2).T @ known / counts - np.abs(means) ** 2
    usable = (counts >= min(PAIRS, counts.max())) & (np.minimum(variances, variances.T) > _CONSTANT)
    sizes = np.sqrt(np.where(usable, variances * variances.T, np.inf))
    matrix = (z.T @ z.conj() / counts - means * means.T.conj()) / sizes
    np.fill_diagonal(matrix, 1.0)
    # Pairs on different rows can contradict one another.
    if counts.min() == counts.max() or (spectrum := np.linalg.eigh(matrix))[0][0] >= _CONSISTENT:
        return np.asarray(matrix)
    root = spectrum[1] * np.sqrt(np.maximum(spectrum[0], _CONSISTENT))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return np.asarray(root @ root.T.conj())


def mean_r2(truth: Array, predicted: Array, sample_weight: Any = None) -> float:
    """R² of each output on the rows with a label and a prediction, averaged over the outputs."""
    truth = truth.reshape(len(truth), -1)
    weights = np.ones(len(truth)) if sample_weight is None else np.asarray(sample_weight)
    scores = [
        _r2(column[known], guess[known], weights[known])
        for column, guess in zip(truth.T, predicted.reshape(truth.shape).T, strict=True)
        if (known := ~np.isnan(column + guess)).any()
    ]
    return float(np.mean(scores))


def _r2(truth: Array, predicted: Array, weights: Array) -> float:
    if np.iscomplexobj(truth + predicted):  # about the mean, the two parts are labels like any
        centre, weights = np.average(truth, weights=weights), weights.repeat(2)
        truth, predicted = paired(truth - centre), paired(predicted - centre)
    return float(r2_score(truth, predicted, sample_weight=weights))
