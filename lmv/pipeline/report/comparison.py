"""What a summary says: the methods' errors, their ranks, and how far lmv is from each."""

import itertools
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
_TIE = 10  # decimals to which two errors are equal
_FOR_ZERO = 0.01  # is added to both errors of a ratio if one is 0


class Estimate(NamedTuple):
    """A mean, and half the width of its t interval, which is NaN for a single value."""

    mean: float
    reach: float
    size: int

    @classmethod
    def of(cls, values: Array) -> "Estimate":
        if (size := len(known := values[~np.isnan(values)])) < 2:
            return cls(float(known[0]) if size else np.nan, np.nan, size)
        error = known.std(ddof=1) / np.sqrt(size)
        return cls(float(known.mean()), float(error * stats.t.ppf((1 + LEVEL) / 2, size - 1)), size)

    @property
    def clear(self) -> bool:
        return abs(self.mean) > self.reach

    @property
    def brief(self) -> str:
        return f"{self.mean:+.2g} ± {self.reach:.2g}" if self.size > 1 else self.words("+.2g")

    def words(self, form: str = "+.3g") -> str:
        if not self.size:
            return "–"
        ends = f" ({self.mean - self.reach:{form}} to {self.mean + self.reach:{form}})"
        return f"{self.mean:{form}}{ends * (self.size > 1)}"


class Lead(NamedTuple):
    """Of lmv over one method. Above 0, lmv is better."""

    method: str
    logs: Array
    """For each data set, the logarithm of the method's error over lmv's."""
    overall: Estimate
    chance: float
    """Of Wilcoxon's signed-rank test, with Holm's correction for the number of methods."""

    @property
    def record(self) -> str:
        return " / ".join(str(np.sum(np.sign(self.logs) == side)) for side in (1, 0, -1))

    @property
    def ratio(self) -> str:
        """The geometric mean, with its interval."""
        middle, reach, size = self.overall
        low, high = np.exp([middle - reach, middle + reach])
        return f"{np.exp(middle):.3g}" + f" ({low:.3g} to {high:.3g})" * (size > 1)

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
    """The same, with 1 − value where more is better."""
    seconds: Array
    failed: Indices
    """How many seeds failed, by row and method."""
    lost: int = 0
    """Further data sets, on which lmv failed with every seed, so that nothing else ran."""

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
        """The mean and the deviation, to the places that the best of the row deserves."""
        pair = [own[row, method] for own in (self.centres, self.deviations)]
        size = np.abs(self.centres[row, self.best[row].argmax()])
        size = size or np.nanmax(np.abs(self.centres[row])) or 1.0
        form = f".{max(0, 2 - math.floor(math.log10(size)))}f" if 1e-3 <= size < 1e6 else ".3g"
        return " ± ".join(f"{own:{form}}" for own in pair if own == own) or "–"

    @cached_property
    def means(self) -> Array:
        """Of the losses, in units of lmv's or the constant's, so that rounding breaks no tie."""
        means = mean(self.losses)
        size = np.fmax.reduce(np.abs(means[:, :2]), axis=1, keepdims=True)
        return np.round(means / np.where(size > 0, size, 1), _TIE)

    @cached_property
    def complete(self) -> Mask:
        """Where a mean is over all seeds. One over the seeds that did not fail may flatter."""
        return np.asarray((self.failed == 0) & ~np.isnan(self.means))

    @cached_property
    def best(self) -> Mask:
        means = np.where(self.complete, self.means, np.nan)
        return np.asarray(means == np.fmin.reduce(means, axis=1, keepdims=True))

    def remark(self, row: int, method: int) -> str:
        count = self.failed[row, method]
        return f"{count} seed{'s' * int(count > 1)} failed" if count else ""

    @cached_property
    def ranks(self) -> Array:
        """Each method's mean rank. One that lacks a data set or a seed has none."""
        ranks, whole = np.full(len(self.methods), np.nan), np.array(self.complete.all(axis=0))
        whole[0] &= not self.lost
        ranks[whole] = stats.rankdata(self.means[:, whole], axis=1).mean(axis=0)
        return ranks

    @cached_property
    def critical_difference(self) -> float:
        """Nemenyi's: mean ranks that differ by less may do so by chance (Demšar 2006)."""
        if (count := int(np.isfinite(self.ranks).sum())) < 2:
            return np.nan
        quantile = stats.studentized_range.ppf(LEVEL, count, np.inf)
        return float(quantile * np.sqrt(count * (count + 1) / (12 * len(self.rows))))

    def paired(self, row: int, method: int) -> Estimate:
        """lmv's lead on one data set over the seeds, in the metric's unit."""
        return Estimate.of(self.losses[row, method] - self.losses[row, 0])

    @cached_property
    def leads(self) -> list[Lead]:
        """Over the data sets on which both have all their seeds."""
        errors = np.where(self.complete, np.abs(mean(self.losses)), np.nan).T
        added = _FOR_ZERO * (np.minimum(errors, errors[0]) == 0)
        logs = np.round(np.log((errors + added) / (errors[0] + added)), _TIE)
        present = [at for at in range(1, len(self.methods)) if np.isfinite(logs[at]).any()]
        chances = holm(np.array([_signed_ranks(logs[at]) for at in present]))
        return [
            Lead(self.methods[at], logs[at], Estimate.of(logs[at]), chance)
            for at, chance in zip(present, chances.tolist(), strict=True)
        ]


class Comparison:
    def __init__(self, summary: xr.Dataset) -> None:
        self.summary, self.failures = summary, json.loads(summary.attrs["failures"])
        self.datasets, self.methods, self.metrics, self.stores = (
            summary[name].values.tolist() for name in ("dataset", "method", "metric", "store")
        )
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
        for at in np.ndindex(*map(len, labels)):
            values, seconds = (own.values[:, :, *at] for own in (self.errors, self.summary.seconds))
            if rows := np.flatnonzero(~np.isnan(values[:, 0]).all(axis=1)).tolist():
                losses = np.where(self.signs[:, None, None] > 0, values, 1 - values)
                place = {k: own[i] for k, own, i in zip(self.keys, labels, at, strict=True)}
                failed = self.failed.values[:, :, *at].sum(axis=-1)
                lost = np.count_nonzero(np.delete(failed[:, 0], rows))
                tables = values[rows], losses[rows], seconds[rows], failed[rows]
                yield Standings(place, self.methods, rows, *tables, int(lost))

    def measure(self, row: int) -> str:
        return f"{self.roles[row]} {self.metrics[row]}"

    def title(self, row: int) -> str:
        return str(self.datasets[row]) + f" ({self.measure(row)})" * (len(self.measures) > 1)

    def tally(self) -> str:
        counts = {"data set": self.datasets, "method": self.methods, "seed": self.summary.seed}
        return ", ".join(
            f"{len(own):,} {what}{'s' * (len(own) > 1)}" for what, own in counts.items()
        )

    @cached_property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(self.measure(row) for own in self.blocks for row in own.rows))

    def verdict(self, block: Standings) -> str:
        count, ranked = len(block.rows), int(np.isfinite(block.ranks).sum())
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
        doubt = "One data set cannot tell that from luck."
        if lead.overall.size > 1:
            doubt = f"That is {'clear' if lead.clear else 'not clear'} (p = {lead.chance:.2g})."
        ratio = f"The strongest other, {lead.method}, has {lead.ratio} times lmv's error."
        return f"{words} {ratio} {doubt}{unranked}"

    def split_notes(self) -> Iterator[str]:
        """How the splits differ, of studies that ran apart."""
        if "split" not in self.summary:
            return
        designs: dict[str, list[str]] = {}
        for name, design in zip(self.datasets, self.summary.design.values.tolist(), strict=True):
            designs.setdefault(design, []).append(name)
        if len(designs) > 1:
            each = (f"{', '.join(names)}: {design}" for design, names in designs.items())
            yield f"The studies' splits differ in how they are drawn. {'. '.join(each)}."
        tables: dict[str, list[int]] = {}
        for row, hashes in enumerate(self.summary.table.values):
            tables.setdefault(next((own for own in hashes.flat if own), str(row)), []).append(row)
        for first, *others in tables.values():
            yield from itertools.chain(*(self._of_one_table(first, other) for other in others))

    def _of_one_table(self, first: int, second: int) -> Iterator[str]:
        one, other = self.summary.split.values[[first, second]]
        names, shared = (self.datasets[first], self.datasets[second]), (one != "") & (other != "")
        opening = f"{names[0]} and {names[1]} have one table, which the ranks count twice"
        if not shared.any():
            yield f"{opening}. Their splits differ: they share no seed and compared value."
        elif (differ := shared & (one != other)).any():
            some = [self.where(at) for at in np.argwhere(differ)[:4]]
            more = f", and at {differ.sum() - len(some):,} more" * bool(differ.sum() > len(some))
            yield f"{opening}. Their splits differ at {'; '.join(some)}{more}."
        else:
            yield f"{opening}, and the same splits."
        paired = shared & (one == other)
        if self.measure(first) != self.measure(second):
            return
        errors = self.errors.values[:, 0]
        differences = np.where(paired, errors[second] - errors[first], np.nan)
        for at in itertools.islice(map(tuple, np.argwhere(np.atleast_1d(paired.any(axis=-1)))), 6):
            at = at[: len(self.keys)]
            estimate, where = Estimate.of(differences[at]), self.where(at)
            yield (
                f"{f'At {where}, the' if where else 'The'} {self.measure(first)} of {names[1]} "
                f"less that of {names[0]} is {estimate.words()}, paired over {estimate.size} "
                f"seed{'s' * (estimate.size > 1)}."
            )

    def where(self, at: Any, keys: list[str] | None = None) -> str:
        pairs = zip([*self.keys, "seed"] if keys is None else keys, at, strict=False)
        return ", ".join(f"{key}={show(self.summary[key].values.tolist()[i])}" for key, i in pairs)


def mean(values: Array) -> Array:
    """Over the seeds that have a value."""
    counts = np.sum(~np.isnan(values), axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(counts, counts, np.nan))


def deviation(values: Array) -> Array:
    counts = np.sum(~np.isnan(values), axis=-1)
    squares = mean((values - mean(values)[..., None]) ** 2)
    return np.asarray(np.sqrt(squares * counts / np.where(counts > 1, counts - 1, np.nan)))


def holm(chances: Array) -> Array:
    order, corrected = np.argsort(chances), np.empty(len(chances))
    corrected[order] = np.maximum.accumulate(chances[order] * np.arange(len(chances), 0, -1))
    return np.minimum(corrected, 1)


def _signed_ranks(logs: Array) -> float:
    moved = logs[np.abs(logs) > 0]
    return float(stats.wilcoxon(moved).pvalue) if len(moved) > 1 else 1.0
