"""How many starts find the global minimum, for each design of the starts and each method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.ticker import PercentFormatter

from lmv.arrays import Array, Indices, Mask
from lmv.pipeline.report.comparison import LEVEL, Estimate, mean
from lmv.pipeline.report.drawing import MOST_PANELS, Picture, log_scale, panel_title, panels
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.words import listed
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import show

_REACHED = 1e-6  # a start this close to the minimum, relatively, has reached it
_WANTED = 0.9  # The number of starts is quoted for this probability of success.
_FEWEST_RUNS = 16  # a chance is quoted only if it rests on this many runs, over all problems
_FEWEST_SEEDS = 5
_DASHES = "-", "--", ":"
_FLOATS = 2**24  # At most this many objectives are read at a time.


@dataclass(frozen=True, eq=False)
class StartComparison:
    study: Study
    axes: list[int]
    """The swept axes that change the search. All others change the problem."""
    counts: Indices
    """The numbers of starts that are compared: 1, 2, 4, and so on."""
    chances: Array
    """The probability of reaching the minimum, along the study's axes and then `counts`."""
    proved: Mask
    """For each problem that was searched, whether its minimum is certified as global."""

    @classmethod
    def of(cls, findings: Findings) -> Self | None:
        study = findings.study
        data = findings.data
        searched = (data["n_starts"].values > 1) & ~data["failed"].values
        axes = findings.search_axes
        if not axes or not searched.any():
            return None
        along = tuple(axes)
        proved = np.extract(searched.any(along), data["certified"].values.any(along))
        # A minimum that is not proved is known from these very starts, so a run of most of them
        # would reach it by construction.
        longest = study.spec.starts if proved.all() else max(study.spec.starts // 4, 1)
        counts = 2 ** np.arange(longest.bit_length())
        least = np.fmin.reduce(data["best_objective"].values, along, keepdims=True)
        limits = np.broadcast_to(least + _REACHED * np.abs(least), study.shape)
        chances = np.empty((*study.shape, len(counts)))
        for chunk in _chunks(study):
            reached = data["objective"][chunk].values <= limits[chunk][..., None]
            chances[chunk] = reaching_chances(reached, counts)
        chances[~searched] = np.nan
        return cls(study, axes, counts, chances, proved)

    def sentences(self) -> Iterator[str]:
        minimum = "proved or best-known" if self.proved.any() else "best-known"
        minimum = "proved" if self.proved.all() else minimum
        place, curve, problems = next(self._by_search(self.chances))
        trusted = problems * (self.study.spec.starts // self.counts) >= _FEWEST_RUNS
        if not trusted.any():
            yield f"These starts are too few to tell how many find the {minimum} minimum."
            return
        enough = self.counts[trusted & (curve >= _WANTED)]
        needed = f"about {enough[0]:,}" if len(enough) else f"over {self.counts[trusted][-1]:,}"
        yield (
            f"A {_WANTED:.0%} chance of the {minimum} minimum takes {needed} "
            f"start{'s' * (not needed.endswith(' 1'))}, and one start has {curve[0]:.0%}."
        )
        yield f"That is with {self._name(place)}, over {problems:,} problem{'s' * (problems > 1)}."
        for axis in self.axes:
            yield from self._differences(axis)

    def _differences(self, axis: int) -> Iterator[str]:
        """Describe each value's lead over the first, with the seeds as independent samples."""
        first, *others = self._labels(axis)
        chances = 100 * np.moveaxis(self.chances, (axis, -2), (0, 1))
        by_seed = (mean((table - chances[0]).reshape(len(table), -1)) for table in chances[1:])
        estimates = zip(others, map(Estimate.of, by_seed), strict=True)
        leads = {name: lead for name, lead in estimates if lead.size}
        if not leads:
            return
        if min(lead.size for lead in leads.values()) < _FEWEST_SEEDS:
            changes = [f"{lead.mean:+.1f} with {name}" for name, lead in leads.items()]
            verdict = f"It takes {_FEWEST_SEEDS} seeds to tell that from luck."
        else:
            changes = [f"{lead.words('+.1f')} with {name}" for name, lead in leads.items()]
            clear = listed([name for name, lead in leads.items() if lead.clear])
            verdict = f"That is clear for {clear}." if clear else "That is within luck."
        yield (
            f"Against {self.study.axes[axis].name}={first}, the mean chance over all numbers of "
            f"starts changes, in percentage points, by {listed(changes)}. {verdict}"
        )

    def _labels(self, axis: int) -> list[str]:
        return list(map(show, self.study.axes[axis].labels.tolist()))

    def _by_search(self, chances: Array) -> Iterator[tuple[tuple[int, ...], Array, int]]:
        """Each search that ran, with its mean chance for each count, and on how many problems."""
        moved = np.moveaxis(chances, self.axes, range(len(self.axes)))
        for place in np.ndindex(moved.shape[: len(self.axes)]):
            table = moved[place].reshape(-1, len(self.counts))
            problems = int(np.isfinite(table[:, 0]).sum())
            if problems:
                yield place, mean(table.T), problems

    def _name(self, place: tuple[int, ...]) -> str:
        pairs = zip(self.axes, place, strict=True)
        return ", ".join(f"{self.study.axes[i].name}={self._labels(i)[at]}" for i, at in pairs)

    def pictures(self) -> Iterator[Picture]:
        """A panel for each value of the other swept keys, or one for all if those are many."""
        study = self.study
        others = [i for i in range(len(study.axes) - 1) if i not in self.axes]
        others = others if len(study.along(others)) <= MOST_PANELS else []
        numbers = study.along(others)
        figure, all_axes = panels(len(numbers), height=2.6, width=9, columns=4)
        lines = {}
        for axes, number in zip(all_axes, numbers, strict=True):
            chances = self.chances
            for i in others:
                chances = chances.take([study.place(number)[i]], axis=i)
            for place, curve, _ in self._by_search(chances):
                dashes = _DASHES[place[-1] % len(_DASHES)] if len(place) > 1 else "-"
                style = {"color": f"C{place[0]}", "ls": dashes, "marker": "."}
                (lines[self._name(place)],) = axes.plot(self.counts, curve, **style)
            log_scale(axes, "x")
            axes.set_xticks(self.counts[:: math.ceil(len(self.counts) / 7)])
            axes.set(xlabel="starts", ylim=(0, 1.03))
            axes.set_title(panel_title(study.describe(number, others)))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        all_axes[0].set_ylabel("chance of the minimum")
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)
        yield Picture.of(
            figure,
            "The share of the runs of so many consecutive starts that reached the least objective "
            "known for their problem. The first start may be lmv's own guess, and is left out. Any "
            f"intervals above are {LEVEL:.0%} intervals over the seeds.",
        )


def _chunks(study: Study) -> Iterator[tuple[int, ...]]:
    """Indices into the leading axes, enough of them that each chunk's objectives fit in memory."""
    sizes = [math.prod(study.shape[k:]) * study.spec.starts for k in range(len(study.shape))]
    return np.ndindex(study.shape[: sum(size > _FLOATS for size in sizes)])


def reaching_chances(reached: Mask, counts: Indices) -> Array:
    """For each count, the share of the runs of so many consecutive starts that reach the minimum.

    The first start need not come from the design, so the second stands in for it.
    """
    reached = reached.copy()
    reached[..., 0] = reached[..., 1]
    chances = np.empty((*reached.shape[:-1], len(counts)))
    for k, count in enumerate(counts):
        runs = reached[..., : reached.shape[-1] // count * count]
        chances[..., k] = runs.reshape(*reached.shape[:-1], -1, count).any(axis=-1).mean(axis=-1)
    return chances
