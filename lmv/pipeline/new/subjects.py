"""Which column names subjects that were measured several times, by how its values recur.

A subject's number is nominal: rows that share it are alike, and rows with the next number are not.
A day or a dose recurs too, but its effect runs smoothly from one value to the next.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from lmv.arrays import Array, Indices, NamedArrays
from lmv.inputs.encoding import is_empty
from lmv.scaling import Scaling
from lmv.validation import deal_folds

_FEWEST = 5  # Fewer subjects than this would not fill the folds.
# A column with fewer distinct values than these is more likely a factor of the experiment.
_FEW_CODES = 8
_FEW_WORDS = 10
_MANY = 15
_MOST_COVARIATES = 30  # A column is compared with at most this many other inputs.
_MOST_CANDIDATES = 50
# These are thresholds on p-values.
_SIGNIFICANT = 1e-4
_SUGGESTIVE = 1e-2
# These are thresholds on the roughness, which is 1 on average for a nominal effect.
_NOMINAL = 0.3
_SMOOTH = 0.1
# These are thresholds on the intraclass correlation of the labels.
_SLIGHT = 0.1
_LARGE = 0.3
_FIXED = 0.9  # An input is a trait of the subjects if this share of its variance is between them.
_MOSTLY = 0.8  # An input with one value in a larger share of the rows seems fixed by any column.
_VARYING_ROWS = 10  # An F test needs this many rows that differ from the commonest value.
# These size the forest that compares random folds with grouped ones.
_ROWS = 2000
_FOLDS = 5
_TREES = 30


class Effect(NamedTuple):
    """A column's effect on the target or on an input, by a one-way analysis of variance."""

    icc: float
    """The intraclass correlation: the share of the variance that lies between the values."""
    roughness: float
    """The part of that variance which the neighbouring values do not predict."""
    roughness_pvalue: float
    """The p-value of that part."""
    trend_pvalue: float
    """The p-value of a rank correlation with the values."""


NO_EFFECT = Effect(0.0, 1.0, 1.0, 1.0)


class _Coding(NamedTuple):
    """A column's distinct values, and each row's index among them or −1."""

    values: NDArray[Any]
    codes: Indices


@dataclass(frozen=True, eq=False)
class Recurring:
    """A column whose values recur."""

    name: str
    values: NDArray[Any]
    """The distinct values, in their natural order."""
    codes: Indices
    """Each row's index in `values`, or −1 for an empty cell."""
    named: bool
    """Whether its name is one such as patient_id."""
    labels: Array
    others: Array
    """Some of the other inputs, as numbers."""

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes[self.codes >= 0])

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    @cached_property
    def is_code(self) -> bool:
        """Whether it is a few prefixes with numbers, as P07 is, or many texts with digits.

        A handful of formulas such as K2CO3 is neither.
        """
        if not self.is_text or not all(re.search(r"\d", value) for value in self.values.tolist()):
            return False
        stems = {re.sub(r"\d+", "0", value) for value in self.values.tolist()}
        return 3 * len(stems) <= len(self.values) or len(self.values) >= _MANY

    @property
    def is_whole(self) -> bool:
        return not self.is_text and not (self.values % 1).any()

    @property
    def is_serial(self) -> bool:
        """Whether its values are whole numbers with few gaps, as serial numbers are."""
        return self.is_whole and bool(np.ptp(self.values) < 1.25 * len(self.values))

    @property
    def is_grid(self) -> bool:
        """Whether it runs in a few equal steps other than 1, as a set temperature does."""
        steps = np.diff(self.values) if not (self.is_text or self.is_serial) else np.ones(0)
        return bool(0 < steps.size < _MANY and np.allclose(steps, steps[0]))

    @property
    def is_smooth(self) -> bool:
        return self.on_labels.roughness <= _SMOOTH and self.on_labels.icc >= _SLIGHT

    @cached_property
    def on_labels(self) -> Effect:
        """Its clearest effect on the labels, or on their residuals given the other inputs."""
        signals = [*self.labels.T, *_residuals(self.labels, self.others).T]
        return min(map(self._effect, signals), key=lambda effect: effect.roughness_pvalue)

    @cached_property
    def fixes_a_covariate(self) -> bool:
        """Whether some input is all but fixed by it, as a subject's sex or weight is."""
        varied = (x for x in self.others.T if _commonest_share(x) <= _MOSTLY)
        effects = (self._effect(stats.rankdata(x, nan_policy="omit")) for x in varied)
        return any(_is_nominal(effect) and effect.icc >= _FIXED for effect in effects)

    @property
    def looks_planned(self) -> bool:
        """Whether its values recur as in a design: more evenly than by chance, or in blocks."""
        mean = self.sizes.mean()
        variance = self.sizes.var()
        even = variance <= 0.6 * (mean - 1)
        changes = np.count_nonzero(np.diff(self.codes[self.codes >= 0]))
        return bool(mean >= 1.9 and (even or changes < 1.2 * len(self.sizes)))

    @property
    def are_many(self) -> bool:
        """Whether it has many values with a few rows each, and none that dominates."""
        count = len(self.sizes)
        return count >= max(_MANY, self.sizes.mean()) and 2 * _effective_count(self.sizes) >= count

    @cached_property
    def names_subjects(self) -> bool:
        if self.named and (self.is_text or self.is_whole):
            return True
        words = self.is_text and not self.is_code
        if len(self.values) < (_FEW_WORDS if words else _FEW_CODES):
            return False
        effect = self.on_labels
        if self.is_code and (self.looks_planned or self.are_many):
            return not self.is_smooth or self.fixes_a_covariate
        if self.looks_planned:
            return (_is_nominal(effect) and not self.is_grid) or self.fixes_a_covariate
        if not self.are_many or self.is_smooth:
            return False
        # Measurements recur unevenly too, so here the evidence must be strong.
        strong = _is_nominal(effect) and effect.roughness > 2 * _NOMINAL
        return (strong and (self.is_text or effect.icc >= _LARGE)) or self.fixes_a_covariate

    @property
    def may_name_subjects(self) -> bool:
        return self.on_labels.roughness_pvalue < _SUGGESTIVE and self.on_labels.roughness > _SMOOTH

    @property
    def is_identifier(self) -> bool:
        """Whether it is a mere name. A solvent or a dose that marks the subjects stays an input."""
        if self.is_text:
            return self.named or self.is_code or self.fixes_a_covariate
        has_no_trend = self.on_labels.trend_pvalue > _SUGGESTIVE
        return self.is_whole and (self.named or self.is_serial or has_no_trend)

    def contains(self, other: "Recurring") -> bool:
        """Whether each of the other's values goes with one of these."""
        pairs = np.array([other.codes, self.codes])[:, (self.codes >= 0) & (other.codes >= 0)]
        return len(np.unique(pairs, axis=1).T) == len(np.unique(pairs[0]))

    def _effect(self, signal: Array) -> Effect:
        rows = (self.codes >= 0) & ~np.isnan(signal)
        rows &= np.bincount(self.codes[rows], minlength=len(self.values))[self.codes] > 1
        places, firsts, codes, sizes = np.unique(
            self.codes[rows], return_index=True, return_inverse=True, return_counts=True
        )
        signal = signal[rows]
        if len(sizes) < _FEWEST or (1 - _commonest_share(signal)) * len(signal) < _VARYING_ROWS:
            return NO_EFFECT
        means = np.bincount(codes, signal) / sizes
        freedom = len(signal) - len(sizes)
        noise = max(np.sum((signal - means[codes]) ** 2) / freedom, 1e-12 * signal.var())
        between = means.var(ddof=1) - noise * np.mean(1 / sizes)
        if between <= 0:
            return NO_EFFECT
        # An effect may be smooth in the values' ranks, in the values, or in the file's order.
        axes = [np.arange(len(sizes)), firsts if self.is_text else self.values[places]]
        rough_variance, f_ratio = min(_roughness(axis, means, noise / sizes) for axis in axes)
        # Neighbouring residuals share their means, which about halves their degrees of freedom.
        roughness_pvalue = stats.f.sf(f_ratio, (len(sizes) - 2) / 2, freedom)
        trend_pvalue = stats.spearmanr(places, means).pvalue
        return Effect(
            between / (between + noise), rough_variance / between, roughness_pvalue, trend_pvalue
        )

    def errors(self, labels: NDArray[Any]) -> tuple[float, float]:
        """Cross-validation errors of extra trees, with random folds and grouped by this column."""
        rows = np.flatnonzero(~is_empty(labels) & (self.codes >= 0))
        rows = rows[np.argsort(self.codes[rows], kind="stable")[:_ROWS]]
        rows = np.random.default_rng(0).permutation(rows)
        if not _FOLDS <= len(np.unique(self.codes[rows])) < len(rows):
            return np.nan, np.nan
        X = np.column_stack([self.codes, _standard_scores(self.others)])[rows]
        y = labels[rows]
        classes = y.dtype.kind == "U"
        forest = (ExtraTreesClassifier if classes else ExtraTreesRegressor)(_TREES, random_state=0)

        def error(units: Indices) -> float:
            folds = PredefinedSplit(deal_folds(units, _FOLDS))
            predicted = cross_val_predict(forest, X, y, cv=folds)
            if classes:
                return float(np.mean(predicted != y))
            return float(np.sqrt(np.mean((predicted - y) ** 2)))

        return error(rows), error(self.codes[rows])


def recurring_columns(
    inputs: NamedArrays, labels: list[NDArray[Any]], named: Collection[str]
) -> list[Recurring]:
    """The columns that could name subjects, the likeliest first."""
    inputs = {name: cells for name, cells in inputs.items() if np.isrealobj(cells)}
    codings = {name: _coded(cells, name in named) for name, cells in inputs.items()}
    coded = {name: coding for name, coding in codings.items() if coding}
    # Measurements recur by chance, a few rows each and unevenly. In a wide table, many do.
    tried = sorted(coded, key=lambda name: (name not in named, _unevenness(coded[name].codes)))
    signals = {name: _as_numbers(inputs[name]) for name in list(inputs)[: _MOST_COVARIATES + 1]}
    targets = np.hstack([_as_numbers(np.real(cells)) for cells in labels[:3]])
    columns = []
    for name in tried[:_MOST_CANDIDATES]:
        others = [table for other, table in signals.items() if other != name]
        table = np.hstack([np.empty((len(targets), 0)), *others])
        columns.append(Recurring(name, *coded[name], name in named, targets, table))
    columns = [c for c in columns if c.is_text or c.is_whole or c.looks_planned]
    return sorted(columns, key=_priority, reverse=True)


def subject_column(columns: list[Recurring]) -> Recurring | None:
    """The column that names the subjects, if any does.

    With samples nested in patients it is the patients, since a split by patient splits no sample.
    """
    clear = [column for column in columns if column.names_subjects]
    for column in clear[1:]:
        coarser = _FEW_WORDS <= len(column.values) < len(clear[0].values)
        if coarser and (column.named or column.is_code) and column.contains(clear[0]):
            clear[0] = column
    return clear[0] if clear else None


def _priority(column: Recurring) -> tuple[bool, bool, bool, int]:
    looks_like_id = column.is_code or column.is_serial
    named = column.named and not column.is_smooth  # a visit_id only counts time
    return named, looks_like_id, column.is_text or column.is_whole, len(column.values)


def _coded(cells: NDArray[Any], named: bool) -> _Coding | None:
    """A column's coding, if most rows share a value. With an identifier's name, a few suffice."""
    filled = ~is_empty(cells)
    values, codes, sizes = np.unique(cells[filled], return_inverse=True, return_counts=True)
    if named:  # Some files name a subject on its first row alone.
        shared = (sizes > 1).any() or (filled[0] and 2 * filled.sum() <= len(cells))
    else:
        most = 2 * sizes[sizes > 1].sum() >= len(cells)
        shared = most and _effective_count(sizes) >= _FEWEST - 0.5
    if not shared or len(values) < _FEWEST:
        return None
    order = np.arange(len(values))
    if cells.dtype.kind == "U":  # so that P9 comes before P10
        padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), v) for v in values.tolist()]
        order = np.argsort(padded)
    row_codes = np.full(len(cells), -1)
    row_codes[filled] = np.argsort(order)[codes]
    return _Coding(values[order], row_codes)


def _commonest_share(signal: Array) -> float:
    given = signal[~np.isnan(signal)]
    return float(np.unique(given, return_counts=True)[1].max() / len(given)) if len(given) else 1.0


def _effective_count(sizes: Indices) -> float:
    """The effective number of groups with these sizes: the inverse Simpson index."""
    return float(sizes.sum() ** 2 / np.sum(sizes**2))


def _unevenness(codes: Indices) -> float:
    sizes = np.bincount(codes[codes >= 0])
    return float(sizes.std() / sizes.mean())


def _is_nominal(effect: Effect) -> bool:
    return effect.roughness_pvalue < _SIGNIFICANT and effect.roughness >= _NOMINAL


def _roughness(axis: NDArray[Any], means: Array, variances: Array) -> tuple[float, float]:
    """The variance of the means about the lines between their neighbours, and its F ratio."""
    order = np.argsort(axis)
    axis, means, variances = axis[order], means[order], variances[order]
    right = (axis[1:-1] - axis[:-2]) / (axis[2:] - axis[:-2])
    left = 1 - right
    squares = (means[1:-1] - left * means[:-2] - right * means[2:]) ** 2
    noise = variances[1:-1] + left**2 * variances[:-2] + right**2 * variances[2:]
    variance = np.mean((squares - noise) / (1 + left**2 + right**2))
    return float(variance), float(np.mean(squares / noise))


def _as_numbers(cells: NDArray[Any]) -> Array:
    """The cells as numeric columns. Text is one-hot encoded for its commonest values."""
    if cells.dtype.kind != "U":
        return np.asarray(cells[:, None], np.float64)
    values, sizes = np.unique(cells[cells != ""], return_counts=True)
    flags = cells[:, None] == values[np.argsort(-sizes)[:_FEWEST]]
    return np.where(cells[:, None] == "", np.nan, flags)


def _standard_scores(table: Array) -> Array:
    """Standardise each column, with 0 for an empty cell."""
    return np.nan_to_num(Scaling.of(table).apply(table))


def _residuals(labels: Array, inputs: Array) -> Array:
    """The residuals of least squares, where the inputs are few enough to leave any."""
    design = np.column_stack([np.ones(len(inputs)), _standard_scores(inputs)])
    residuals = labels.copy()
    for column in residuals.T:
        rows = ~np.isnan(column)
        if 3 * design.shape[1] <= np.count_nonzero(rows):
            column[rows] -= design[rows] @ np.linalg.lstsq(design[rows], column[rows])[0]
    return residuals
