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
from lmv.pipeline.report.findings import SEARCH_KEYS, Findings
from lmv.pipeline.report.words import listed
from lmv.pipeline.study.settings import Study
from lmv.pipeline.study.sweep import show

_REACHED = 1e-6  # of the minimum, within which a start has reached it. A proof allows as much
_WANTED = 0.9
_FLOATS = 2**24  # of the objectives that are read at a time


@dataclass(frozen=True, eq=False)
class StartComparison:
    study: Study
    axes: list[int]
    """Those of the search. All others change the problem."""
    counts: Indices
    chances: Array
    """Of reaching the minimum, along the study's axes and then the `counts` of starts."""
    proved: Mask
    """For each problem that was searched."""

    @classmethod
    def of(cls, findings: Findings) -> Self | None:
        study, data = findings.study, findings.data
        searched = (data["n_starts"].values > 1) & ~data["failed"].values
        if not (axes := study.axes_with(SEARCH_KEYS)) or not searched.any():
            return None
        least = np.fmin.reduce(data["best_objective"].values, tuple(axes), keepdims=True)
        limits = np.broadcast_to(least + _REACHED * np.abs(least), study.shape)
        counts = 2 ** np.arange(study.spec.starts.bit_length())
        chances = np.empty((*study.shape, len(counts)))
        sizes = [math.prod(study.shape[k:]) * study.spec.starts for k in range(len(study.shape))]
        for part in np.ndindex(study.shape[: sum(size > _FLOATS for size in sizes)]):
            reached = data["objective"][part].values <= limits[part][..., None]
            chances[part] = reaching_chances(reached, counts)
        chances[~searched] = np.nan
        proved = np.extract(searched.any(tuple(axes)), data["certified"].values.any(tuple(axes)))
        return cls(study, axes, counts, chances, proved)

    def sentences(self) -> Iterator[str]:
        count, proved = len(self.proved), int(self.proved.sum())
        minimum = (
            "proved" if proved == count else "proved or best-known" if proved else "best-known"
        )
        place, curve = next(self._by_search(self.chances))
        enough = self.counts[curve >= _WANTED]
        needed = f"{enough[0]:,}" if len(enough) else f"over {self.counts[-1]:,}"
        yield (
            f"A {_WANTED:.0%} chance of the {minimum} minimum takes {needed} "
            f"start{'s' * (needed != '1')}, and one start has {curve[0]:.0%}."
        )
        yield f"That is with {self._name(place)}, over {count:,} problem{'s' * (count > 1)}."
        for axis in self.axes:
            yield from self._differences(axis)

    def _differences(self, axis: int) -> Iterator[str]:
        """Each value's lead over the first. Only the seeds are independent of each other."""
        first, *others = self._labels(axis)
        chances = 100 * np.moveaxis(self.chances, (axis, -2), (0, 1))
        by_seed = (mean((own - chances[0]).reshape(len(own), -1)) for own in chances[1:])
        each = zip(others, map(Estimate.of, by_seed), strict=True)
        if not (leads := {name: lead for name, lead in each if lead.size}):
            return
        changes = listed([f"{own.words('+.1f')} with {name}" for name, own in leads.items()])
        clear = listed([name for name, lead in leads.items() if lead.clear])
        verdict = f"clear for {clear}" if clear else "within luck"
        if max(lead.size for lead in leads.values()) == 1:
            verdict = "from one seed, and may be luck"
        yield (
            f"Against {self.study.axes[axis].name}={first}, the chance in percent changes by "
            f"{changes}. That is {verdict}."
        )

    def _labels(self, axis: int) -> list[str]:
        return list(map(show, self.study.axes[axis].labels.tolist()))

    def _by_search(self, chances: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each search that ran, with its mean chance over the problems for each count."""
        moved = np.moveaxis(chances, self.axes, range(len(self.axes)))
        for place in np.ndindex(moved.shape[: len(self.axes)]):
            curve = mean(moved[place].reshape(-1, len(self.counts)).T)
            if not np.isnan(curve).all():
                yield place, curve

    def _name(self, place: tuple[int, ...]) -> str:
        pairs = zip(self.axes, place, strict=True)
        return ", ".join(f"{self.study.axes[i].name}={self._labels(i)[at]}" for i, at in pairs)

    def pictures(self) -> Iterator[Picture]:
        """A panel for each value of the other swept keys, or one for all if those are many."""
        study = self.study
        others = [i for i in range(len(study.axes) - 1) if i not in self.axes]
        others = others if len(study.along(others)) <= MOST_PANELS else []
        numbers = study.along(others)
        figure, each = panels(len(numbers), height=2.6, columns=4)
        lines = {}
        for axes, number in zip(each, numbers, strict=True):
            chances = self.chances
            for i in others:
                chances = chances.take([study.place(number)[i]], axis=i)
            for place, curve in self._by_search(chances):
                dashes = ("-", "--")[place[-1] % 2] if len(place) > 1 else "-"
                style = {"color": f"C{place[0]}", "ls": dashes, "marker": "."}
                (lines[self._name(place)],) = axes.plot(self.counts, curve, **style)
            log_scale(axes, "x")
            axes.set_xticks(self.counts[:: math.ceil(len(self.counts) / 7)])
            axes.set(xlabel="starts", ylim=(0, 1.03))
            axes.set_title(panel_title(study.describe(number, others)))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        each[0].set_ylabel("chance of the minimum")
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)
        yield Picture.of(
            figure,
            "The share of the runs of so many consecutive starts that reached the least objective "
            "known for their problem. The first start may be lmv's own guess, and is left out. The "
            f"changes above are means over the numbers of starts, with {LEVEL:.0%} intervals over "
            "several seeds.",
        )


def reaching_chances(reached: Mask, counts: Indices) -> Array:
    """For each count, the share of the runs of so many consecutive starts that hold a hit.

    The first start need not come from the design, so the second stands in for it.
    """
    reached = reached.copy()
    reached[..., 0] = reached[..., 1]
    chances = np.empty((*reached.shape[:-1], len(counts)))
    for k, count in enumerate(counts):
        runs = reached[..., : reached.shape[-1] // count * count]
        chances[..., k] = runs.reshape(*reached.shape[:-1], -1, count).any(axis=-1).mean(axis=-1)
    return chances
