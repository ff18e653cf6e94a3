"""The Lebesgue check's verdicts over the two swept keys that change them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.colors import LogNorm

from lmv.arrays import Array, Mask
from lmv.pipeline.report.drawing import Picture, log_scale, panels, short
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.words import listed
from lmv.pipeline.study.sweep import SAMPLE, Axis, show

_MOST_VALUES = 100  # A key with more values than this is not mapped.
_MOST_PRINTED = 150  # A map with more cells than this has no numbers printed in them.
_MOST_RANGES = 3
_CAPTION = (
    "The worst case over all other keys and seeds. Green: shown admissible on every point set. "
    "Red: refuted on at least one. White: undetermined."
)


@dataclass(frozen=True, eq=False)
class AdmissibilityMap:
    """Verdicts on a grid of two swept keys, each the worst case over all other keys and seeds."""

    rows: Axis
    columns: Axis
    largest_constant: Array
    refuted: Mask
    admissible: Mask

    @classmethod
    def of(cls, findings: Findings) -> Self | None:
        study = findings.study
        data = findings.data
        varying = [
            i
            for i in (*study.competing, *study.compared)
            if study.axes[i].name != SAMPLE
            and study.shape[i] <= _MOST_VALUES
            and (np.abs(np.diff(data["lebesgue_constant"].values, axis=i)) > 1e-9).any()
        ]
        if not findings.needs_admissibility or len(varying) < 2 or varying[0] in study.compared:
            return None
        columns, rows = sorted(varying[:2], key=lambda i: -study.shape[i])

        def cells(name: str) -> Any:
            values = np.moveaxis(data[name].values, (rows, columns), (0, 1))
            return values.reshape(*values.shape[:2], -1)

        return cls(
            rows=study.axes[rows],
            columns=study.axes[columns],
            largest_constant=np.fmax.reduce(cells("lebesgue_constant"), axis=-1),
            refuted=(cells("admissibility") == "not_admissible").any(axis=-1),
            admissible=cells("admissible").all(axis=-1),
        )

    def sentences(self) -> Iterator[str]:
        rows_by_range: dict[str, list[str]] = {}
        for label, admissible in zip(self.rows.labels.tolist(), self.admissible, strict=True):
            if admissible.any():
                rows_by_range.setdefault(self._ranges(admissible), []).append(show(label))
        places = [
            f"for {self.columns.name} {ranges} at {self.rows.name} = {listed(rows)}"
            for ranges, rows in rows_by_range.items()
        ]
        if len(places) > _MOST_RANGES:
            places = [f"in {self.admissible.sum():,} of the map's {self.admissible.size:,} cells"]
        where = ", and ".join(places) or "nowhere"
        yield f"The kernel is shown admissible on every point set that was tried {where}."
        if self.refuted.any():
            yield f"It is refuted in {self.refuted.sum():,} of {self.refuted.size:,} cells."

    def _ranges(self, admissible: Mask) -> str:
        """Name the admissible columns. A consecutive run of sorted numbers is given by its ends."""
        labels = self.columns.labels
        places = np.flatnonzero(admissible)
        words = list(map(show, labels.tolist()))
        ordered = labels.dtype.kind in "if" and len(set(np.sign(np.diff(labels)))) == 1
        if ordered and 2 < len(places) == np.ptp(places) + 1:
            return f"from {words[places[0]]} to {words[places[-1]]}"
        return f"= {listed([words[place] for place in places])}"

    def pictures(self) -> Iterator[Picture]:
        yield _draw(self.rows, self.columns, self.largest_constant, self.refuted, self.admissible)


def _draw(rows: Axis, columns: Axis, worst: Array, refuted: Mask, admissible: Mask) -> Picture:
    figure, (axes,) = panels(1, height=min(6, 1.4 + 0.4 * len(rows)), width=3.5 + len(columns) / 2)
    top = max(np.nanmax(worst), 1.01)
    scale = LogNorm(1, top)
    layout = {"aspect": "auto", "origin": "lower"}
    mesh = axes.imshow(np.where(refuted, worst, np.nan), cmap="OrRd", norm=scale, **layout)
    axes.imshow(np.where(admissible, 0.35, np.nan), cmap="Greens", vmin=0, vmax=1, **layout)
    for (row, column), value in np.ndenumerate(worst) if worst.size <= _MOST_PRINTED else ():
        text = "1" if admissible[row, column] else f"{value:.3g}" if refuted[row, column] else "?"
        dark = refuted[row, column] and scale(value) > 0.6
        axes.text(column, row, text, ha="center", va="center", size=7, color="w" if dark else "k")
    for side, axis in ((axes.xaxis, columns), (axes.yaxis, rows)):
        labels = [short(show(label), 14) for label in axis.labels.tolist()]
        step = 1 + len(labels) // 20
        side.set_ticks(range(0, len(labels), step), labels[::step], size=7)
        side.set_label_text(axis.name)
    bar = figure.colorbar(mesh, label="largest Lebesgue value")
    log_scale(bar.ax, "y")
    ticks = np.geomspace(1, top, 4).tolist()
    bar.set_ticks(ticks, labels=[f"{tick:.3g}" for tick in ticks])
    return Picture.of(figure, _CAPTION)
