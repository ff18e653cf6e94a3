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
from lmv.estimators.targets import Scaling
from lmv.inputs.encoding import is_empty
from lmv.validation import deal_folds

_FEWEST = 5  # subjects, or they would not fill the folds
_FEW_CODES, _FEW_WORDS, _MANY = 8, 10, 15  # fewer values than these are more likely a factor's
_SIGNALS, _CANDIDATES = 30, 50  # the most inputs that are compared with a column, and columns tried
_SIGNIFICANT, _SUGGESTIVE = 1e-4, 1e-2
_NOMINAL, _SMOOTH = 0.3, 0.1  # roughness, which is 1 on average for a nominal effect
_SLIGHT, _LARGE = 0.1, 0.3  # intraclass correlations of the labels
_FIXED = 0.9  # the share of an input's variance between subjects, if it is one of their traits
_MOSTLY = 0.8  # an input with one value in more rows than this is all but fixed by any column
_VARYING_ROWS = 10  # the fewest that must differ from the commonest value for an F test
_ROWS, _FOLDS, _TREES = 2000, 5, 30  # of the quick forest


class Effect(NamedTuple):
    """Of a column's values on the target or on an input, by a one-way analysis of variance."""

    icc: float
    """The intraclass correlation: the share of the variance that lies between the values."""
    roughness: float
    """Of that, the part which the neighbouring values do not predict."""
    roughness_pvalue: float
    """The p-value of that part."""
    trend_pvalue: float
    """The p-value of a rank correlation with the values."""


NO_EFFECT = Effect(0.0, 1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Recurring:
    """A column whose values recur."""

    name: str
    values: NDArray[Any]
    """The distinct ones, in their natural order."""
    codes: Indices
    """Each row's place among them, or −1."""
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
        """Also with the other inputs' share taken off, which could hide it."""
        each = [*self.labels.T, *_unexplained(self.labels, self.others).T]
        return min(map(self._effect, each), key=lambda effect: effect.roughness_pvalue)

    @cached_property
    def fixes_a_covariate(self) -> bool:
        """Whether some input is all but fixed by it, as a subject's sex or weight is."""
        varied = (x for x in self.others.T if _commonest_share(x) <= _MOSTLY)
        effects = (self._effect(stats.rankdata(x, nan_policy="omit")) for x in varied)
        return any(_is_nominal(effect) and effect.icc >= _FIXED for effect in effects)

    @property
    def looks_planned(self) -> bool:
        """Whether its values recur as in a design: more evenly than by chance, or in blocks."""
        mean, variance = self.sizes.mean(), self.sizes.var()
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
        # Measurements recur unevenly too, so here the evidence must be plain.
        plain = _is_nominal(effect) and effect.roughness > 2 * _NOMINAL
        return (plain and (self.is_text or effect.icc >= _LARGE)) or self.fixes_a_covariate

    @property
    def may_name_subjects(self) -> bool:
        return self.on_labels.roughness_pvalue < _SUGGESTIVE and self.on_labels.roughness > _SMOOTH

    @property
    def is_identifier(self) -> bool:
        """Whether it only names. A solvent or a dose that marks the subjects stays an input."""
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
        places, firsts, codes, sizes = np.unique(self.codes[rows], True, True, True)
        signal = signal[rows]
        if len(sizes) < _FEWEST or (1 - _commonest_share(signal)) * len(signal) < _VARYING_ROWS:
            return NO_EFFECT
        means, freedom = np.bincount(codes, signal) / sizes, len(signal) - len(sizes)
        noise = max(np.sum((signal - means[codes]) ** 2) / freedom, 1e-12 * signal.var())
        between = means.var(ddof=1) - noise * np.mean(1 / sizes)
        if between <= 0:
            return NO_EFFECT
        # An effect may be smooth in the values' ranks, in the values, or in the file's order.
        axes = [np.arange(len(sizes)), firsts if self.is_text else self.values[places]]
        rough, ratio = min(_roughness(axis, means, noise / sizes) for axis in axes)
        # Neighbouring residuals share their means, which about halves their degrees of freedom.
        chance = stats.f.sf(ratio, (len(sizes) - 2) / 2, freedom)
        trend = stats.spearmanr(places, means).pvalue
        return Effect(between / (between + noise), rough / between, chance, trend)

    def errors(self, labels: NDArray[Any]) -> tuple[float, float]:
        """Cross-validation errors of extra trees, with random folds and grouped by this column."""
        rows = np.flatnonzero(~is_empty(labels) & (self.codes >= 0))
        rows = rows[np.argsort(self.codes[rows], kind="stable")[:_ROWS]]
        rows = np.random.default_rng(0).permutation(rows)
        if not _FOLDS <= len(np.unique(self.codes[rows])) < len(rows):
            return np.nan, np.nan
        X, y = np.column_stack([self.codes, _standard_scores(self.others)])[rows], labels[rows]
        classes = y.dtype.kind == "U"
        forest = (ExtraTreesClassifier if classes else ExtraTreesRegressor)(_TREES, random_state=0)

        def error(units: Indices) -> float:
            held = cross_val_predict(forest, X, y, cv=PredefinedSplit(deal_folds(units, _FOLDS)))
            return float(np.mean(held != y) if classes else np.sqrt(np.mean((held - y) ** 2)))

        return error(rows), error(self.codes[rows])


def recurring_columns(
    inputs: NamedArrays, labels: list[NDArray[Any]], named: Collection[str]
) -> list[Recurring]:
    """The columns that could name subjects, the likeliest first."""
    inputs = {name: cells for name, cells in inputs.items() if np.isrealobj(cells)}
    every = {name: _coded(cells, name in named) for name, cells in inputs.items()}
    coded = {name: recurring for name, recurring in every.items() if recurring}
    # Measurements recur by chance, a few rows each and unevenly. In a wide table, many do.
    tried = sorted(coded, key=lambda name: (name not in named, _unevenness(coded[name][1])))
    signals = {name: _as_numbers(inputs[name]) for name in list(inputs)[: _SIGNALS + 1]}
    targets = np.hstack([_as_numbers(np.real(cells)) for cells in labels[:3]])
    columns = []
    for name in tried[:_CANDIDATES]:
        others = [table for other, table in signals.items() if other != name]
        table = np.hstack([np.empty((len(targets), 0)), *others])
        columns.append(Recurring(name, *coded[name], name in named, targets, table))
    columns = [c for c in columns if c.is_text or c.is_whole or c.looks_planned]
    return sorted(columns, key=_priority, reverse=True)


def the_subjects(columns: list[Recurring]) -> Recurring | None:
    """Of samples within patients, the patients: a test that keeps those whole keeps both."""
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


def _coded(cells: NDArray[Any], named: bool) -> tuple[NDArray[Any], Indices] | None:
    """A column's values and codes, if rows share them: most rows, unless its name speaks for it."""
    filled = ~is_empty(cells)
    values, codes, sizes = np.unique(cells[filled], return_inverse=True, return_counts=True)
    if named:  # people also name a subject on its first row alone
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
    every = np.full(len(cells), -1)
    every[filled] = np.argsort(order)[codes]
    return values[order], every


def _commonest_share(signal: Array) -> float:
    given = signal[~np.isnan(signal)]
    return float(np.unique(given, return_counts=True)[1].max() / len(given)) if len(given) else 1.0


def _effective_count(sizes: Indices) -> float:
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
    """Text as a flag for each of its commonest values."""
    if cells.dtype.kind != "U":
        return np.asarray(cells[:, None], np.float64)
    values, sizes = np.unique(cells[cells != ""], return_counts=True)
    flags = cells[:, None] == values[np.argsort(-sizes)[:_FEWEST]]
    return np.where(cells[:, None] == "", np.nan, flags)


def _standard_scores(table: Array) -> Array:
    """With 0 for an empty cell."""
    return np.nan_to_num(Scaling.of(table).apply(table))


def _unexplained(labels: Array, inputs: Array) -> Array:
    """The residuals of least squares, where the inputs are few enough to leave any."""
    design = np.column_stack([np.ones(len(inputs)), _standard_scores(inputs)])
    residuals = labels.copy()
    for column in residuals.T:
        if 3 * design.shape[1] <= np.count_nonzero(rows := ~np.isnan(column)):
            column[rows] -= design[rows] @ np.linalg.lstsq(design[rows], column[rows])[0]
    return residuals
