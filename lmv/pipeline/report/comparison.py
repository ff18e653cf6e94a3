"""Statistics of a summary: the methods' errors, their ranks, and lmv's lead over each."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from lmv.arrays import Array, Indices, Mask
from lmv.errors import first_few
from lmv.metrics import METRICS
from lmv.pipeline.study.sweep import show

LEVEL = 0.95
_TIE_DECIMALS = 10  # Two errors that agree to this many decimals are tied.
_ZERO_OFFSET = 0.01  # This is added to both errors of a ratio if either is 0.


class Estimate(NamedTuple):
    """A mean with the half-width of its t interval, which is NaN for a single value."""

    mean: float
    half_width: float
    size: int

    @classmethod
    def of(cls, values: Array) -> "Estimate":
        known = values[~np.isnan(values)]
        size = len(known)
        if size < 2:
            return cls(float(known[0]) if size else np.nan, np.nan, size)
        standard_error = known.std(ddof=1) / np.sqrt(size)
        half_width = standard_error * stats.t.ppf((1 + LEVEL) / 2, size - 1)
        return cls(float(known.mean()), float(half_width), size)

    @property
    def clear(self) -> bool:
        """Whether the interval excludes 0."""
        return abs(self.mean) > self.half_width

    @property
    def brief(self) -> str:
        return f"{self.mean:+.2g} ± {self.half_width:.2g}" if self.size > 1 else self.words("+.2g")

    def words(self, form: str = "+.3g") -> str:
        if not self.size:
            return "–"
        ends = f" ({self.mean - self.half_width:{form}} to {self.mean + self.half_width:{form}})"
        return f"{self.mean:{form}}{ends * (self.size > 1)}"


class Lead(NamedTuple):
    """lmv's lead over one other method. It is positive where lmv is better."""

    method: str
    log_ratios: Array
    """For each data set, the logarithm of the method's error over lmv's."""
    overall: Estimate
    chance: float
    """The p-value of Wilcoxon's signed-rank test, Holm-corrected for the number of methods."""

    @property
    def record(self) -> str:
        """The numbers of data sets on which lmv wins, ties and loses."""
        return " / ".join(str(np.sum(np.sign(self.log_ratios) == side)) for side in (1, 0, -1))

    @property
    def ratio(self) -> str:
        """The geometric mean of the error ratios, with its interval."""
        log_mean, half_width, size = self.overall
        low, high = np.exp([log_mean - half_width, log_mean + half_width])
        return f"{np.exp(log_mean):.3g}" + f" ({low:.3g} to {high:.3g})" * (size > 1)

    @property
    def clear(self) -> bool:
        return self.overall.clear and self.chance < 1 - LEVEL


@dataclass(frozen=True)
class Standings:
    """The results for one value of the compared keys."""

    place: dict[str, Any]
    methods: list[str]
    rows: list[int]
    """The data sets that have this value."""
    values: Array
    """The metric, by row, method and seed."""
    losses: Array
    """The metric as a loss: 1 − value for a score, where more is better."""
    seconds: Array
    failed: Indices
    """How many seeds failed, by row and method."""
    failed_datasets: int = 0
    """The number of further data sets on which lmv failed with every seed, so nothing else ran."""

    @property
    def name(self) -> str:
        return ", ".join(f"{key}={show(label)}" for key, label in self.place.items())

    @cached_property
    def centres(self) -> Array:
        return mean(self.values)

    @cached_property
    def deviations(self) -> Array:
        return deviation(self.values)

    @cached_property
    def times(self) -> Array:
        return mean(mean(self.seconds).T)

    def cell(self, row: int, method: int) -> str:
        """Format mean ± standard deviation, to three digits of the best value in the row."""
        pair = self.centres[row, method], self.deviations[row, method]
        size = np.abs(self.centres[row, self.best[row].argmax()])
        size = size or np.nanmax(np.abs(self.centres[row])) or 1.0
        form = f".{max(0, 2 - math.floor(math.log10(size)))}f" if 1e-3 <= size < 1e6 else ".3g"
        return " ± ".join(f"{value:{form}}" for value in pair if not np.isnan(value)) or "–"

    @cached_property
    def relative_losses(self) -> Array:
        """The mean losses relative to lmv's or the constant's, rounded so that ties stay ties."""
        means = mean(self.losses)
        size = np.fmax.reduce(np.abs(means[:, :2]), axis=1, keepdims=True)
        return np.round(means / np.where(size > 0, size, 1), _TIE_DECIMALS)

    @cached_property
    def complete(self) -> Mask:
        """Where a mean covers all seeds. A mean over only the successful ones may be biased."""
        return np.asarray((self.failed == 0) & ~np.isnan(self.relative_losses))

    @cached_property
    def best(self) -> Mask:
        means = np.where(self.complete, self.relative_losses, np.nan)
        return np.asarray(means == np.fmin.reduce(means, axis=1, keepdims=True))

    def remark(self, row: int, method: int) -> str:
        count = self.failed[row, method]
        return f"{count} seed{'s' * int(count > 1)} failed" if count else ""

    @cached_property
    def ranks(self) -> Array:
        """Each method's mean rank. One that lacks a data set or a seed has none."""
        ranks = np.full(len(self.methods), np.nan)
        ranked = np.array(self.complete.all(axis=0))
        ranked[0] &= not self.failed_datasets
        ranks[ranked] = stats.rankdata(self.relative_losses[:, ranked], axis=1).mean(axis=0)
        return ranks

    @cached_property
    def critical_difference(self) -> float:
        """Nemenyi's critical difference: smaller gaps in rank may be chance (Demšar 2006)."""
        count = int(np.isfinite(self.ranks).sum())
        if count < 2:
            return np.nan
        quantile = stats.studentized_range.ppf(LEVEL, count, np.inf)
        return float(quantile * np.sqrt(count * (count + 1) / (12 * len(self.rows))))

    def paired(self, row: int, method: int) -> Estimate:
        """lmv's lead on one data set over the seeds, in the metric's unit."""
        return Estimate.of(self.losses[row, method] - self.losses[row, 0])

    @cached_property
    def leads(self) -> list[Lead]:
        """lmv's lead over each method, on the data sets where both have all their seeds."""
        errors = np.where(self.complete, np.abs(mean(self.losses)), np.nan).T
        offset = _ZERO_OFFSET * (np.minimum(errors, errors[0]) == 0)
        log_ratios = np.round(np.log((errors + offset) / (errors[0] + offset)), _TIE_DECIMALS)
        present = [
            method
            for method in range(1, len(self.methods))
            if np.isfinite(log_ratios[method]).any()
        ]
        p_values = holm(np.array([_wilcoxon_p_value(log_ratios[method]) for method in present]))
        return [
            Lead(self.methods[method], log_ratios[method], Estimate.of(log_ratios[method]), p_value)
            for method, p_value in zip(present, p_values.tolist(), strict=True)
        ]


class Comparison:
    """All methods of a summary, compared for each value of the compared keys."""

    def __init__(self, summary: xr.Dataset) -> None:
        self.summary = summary
        self.failures = json.loads(summary.attrs["failures"])
        self.datasets = summary["dataset"].values.tolist()
        self.methods = summary["method"].values.tolist()
        self.metrics = summary["metric"].values.tolist()
        self.stores = summary["store"].values.tolist()
        self.keys = list(map(str, summary.test_error.dims[2:-1]))
        tested = summary.test_error.notnull().any(summary.test_error.dims[1:])
        self.roles = np.where(tested, "test", "validation").tolist()
        """The labels by which each data set is judged."""
        self.errors = summary.test_error.where(tested, summary.validation_error)
        self.signs = np.array([METRICS[name].sign if name else 1 for name in self.metrics])
        # Before format 7, only another method's result shows that a seed was run.
        ran = self.errors.notnull() | self.summary.seconds.notnull()
        self.failed = summary.get("failed", ~ran & ran.any("method"))
        self.blocks = list(self._blocks())

    def _blocks(self) -> Iterator[Standings]:
        labels = [self.summary[key].values.tolist() for key in self.keys]
        for index in np.ndindex(*map(len, labels)):
            values = self.errors.values[:, :, *index]
            rows = np.flatnonzero(~np.isnan(values[:, 0]).all(axis=1)).tolist()
            if not rows:
                continue
            losses = np.where(self.signs[:, None, None] > 0, values, 1 - values)
            seconds = self.summary.seconds.values[:, :, *index]
            failed = self.failed.values[:, :, *index].sum(axis=-1)
            yield Standings(
                place={key: labels[k][index[k]] for k, key in enumerate(self.keys)},
                methods=self.methods,
                rows=rows,
                values=values[rows],
                losses=losses[rows],
                seconds=seconds[rows],
                failed=failed[rows],
                failed_datasets=int(np.count_nonzero(np.delete(failed[:, 0], rows))),
            )

    def measure(self, row: int) -> str:
        return f"{self.roles[row]} {self.metrics[row]}"

    def title(self, row: int) -> str:
        return str(self.datasets[row]) + f" ({self.measure(row)})" * (len(self.measures) > 1)

    def tally(self) -> str:
        counts = {"data set": self.datasets, "method": self.methods, "seed": self.summary.seed}
        return ", ".join(
            f"{len(items):,} {noun}{'s' * (len(items) > 1)}" for noun, items in counts.items()
        )

    @cached_property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(self.measure(row) for block in self.blocks for row in block.rows))

    def verdict(self, block: Standings) -> str:
        count = len(block.rows)
        ranked = int(np.isfinite(block.ranks).sum())
        sets = f"{count} data set{'s' * (count > 1)}"
        words = f"lmv has a mean rank of {block.ranks[0]:.1f} among {ranked} methods on {sets}."
        if np.isnan(block.ranks[0]):
            return "lmv failed on some seeds or data sets, so it has no rank."
        if ranked == 1:
            words = f"No method but lmv has a result on all of the {sets}, so there are no ranks."
        failing = [block.methods[at] for at in np.flatnonzero(block.failed.any(axis=0))]
        unranked = f" With failed seeds, and so no rank: {first_few(failing)}." * bool(failing)
        leads = [lead for lead in block.leads if lead.method not in failing]
        if not leads:
            return words + unranked
        lead = min(leads, key=lambda lead: lead.overall.mean)
        significance = "One data set cannot tell that from luck."
        if lead.overall.size > 1:
            significance = (
                f"That is {'clear' if lead.clear else 'not clear'} (p = {lead.chance:.2g})."
            )
        ratio = f"The strongest other, {lead.method}, has {lead.ratio} times lmv's error."
        return f"{words} {ratio} {significance}{unranked}"

    def split_notes(self) -> Iterator[str]:
        """Say how the splits differ between studies that were run separately."""
        if "split" not in self.summary:
            return
        designs: dict[str, list[str]] = {}
        for name, design in zip(self.datasets, self.summary.design.values.tolist(), strict=True):
            designs.setdefault(design, []).append(name)
        if len(designs) > 1:
            each = (f"{', '.join(names)}: {design}" for design, names in designs.items())
            yield f"The studies' splits differ in how they are drawn. {'. '.join(each)}."
        rows_by_table: dict[str, list[int]] = {}
        for row, hashes in enumerate(self.summary.table.values):
            table_hash = next(filter(None, hashes.flat), str(row))
            rows_by_table.setdefault(table_hash, []).append(row)
        for first, *others in rows_by_table.values():
            for other in others:
                yield from self._shared_table_notes(first, other)

    def _shared_table_notes(self, first: int, second: int) -> Iterator[str]:
        """Compare the splits and lmv's errors of two data sets that have the same table."""
        one, other = self.summary.split.values[[first, second]]
        names = self.datasets[first], self.datasets[second]
        shared = (one != "") & (other != "")
        differ = shared & (one != other)
        opening = f"{names[0]} and {names[1]} have one table, which the ranks count twice"
        if not shared.any():
            yield f"{opening}. Their splits differ: they share no seed and compared value."
        elif differ.any():
            examples = [self.where(at) for at in np.argwhere(differ)[:4]]
            more = f", and at {differ.sum() - len(examples):,} more" * bool(
                differ.sum() > len(examples)
            )
            yield f"{opening}. Their splits differ at {'; '.join(examples)}{more}."
        else:
            yield f"{opening}, and the same splits."
        paired = shared & (one == other)
        if self.measure(first) != self.measure(second):
            return
        errors = self.errors.values[:, 0]
        differences = np.where(paired, errors[second] - errors[first], np.nan)
        paired_indices = np.argwhere(np.atleast_1d(paired.any(axis=-1)))
        for at in map(tuple, paired_indices[:6]):
            at = at[: len(self.keys)]
            estimate = Estimate.of(differences[at])
            where = self.where(at)
            yield (
                f"{f'At {where}, the' if where else 'The'} {self.measure(first)} of {names[1]} "
                f"less that of {names[0]} is {estimate.words()}, paired over {estimate.size} "
                f"seed{'s' * (estimate.size > 1)}."
            )

    def where(self, at: Any, keys: list[str] | None = None) -> str:
        pairs = zip([*self.keys, "seed"] if keys is None else keys, at, strict=False)
        return ", ".join(f"{key}={show(self.summary[key].values.tolist()[i])}" for key, i in pairs)


def mean(values: Array) -> Array:
    """The mean along the last axis, over the seeds that have a value."""
    counts = np.sum(~np.isnan(values), axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(counts, counts, np.nan))


def deviation(values: Array) -> Array:
    """The sample standard deviation along the last axis, over the seeds that have a value."""
    counts = np.sum(~np.isnan(values), axis=-1)
    squares = mean((values - mean(values)[..., None]) ** 2)
    return np.asarray(np.sqrt(squares * counts / np.where(counts > 1, counts - 1, np.nan)))


def holm(p_values: Array) -> Array:
    """Holm's step-down correction for multiple tests."""
    order = np.argsort(p_values)
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(corrected, 1)


def _wilcoxon_p_value(log_ratios: Array) -> float:
    nonzero = log_ratios[np.abs(log_ratios) > 0]
    return float(stats.wilcoxon(nonzero).pvalue) if len(nonzero) > 1 else 1.0
