"""The Lebesgue check's verdicts over the two swept keys that change them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

from lmv.pipeline.report.drawing import Picture, log_scale, panels, short
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.study.sweep import SAMPLE, Axis, show

_MOST_VALUES = 100  # of one key
_MOST_PRINTED = 150  # cells that get their number
_CAPTION = (
    "The worst case over all other keys and seeds. Green: shown admissible on every point set. "
    "Red: refuted on at least one. White: undetermined."
)


def admissibility_map(findings: Findings) -> Iterator[Picture]:
    study, data = findings.study, findings.data
    varying = [
        i
        for i in (*study.competing, *study.compared)
        if study.axes[i].name != SAMPLE
        and study.shape[i] <= _MOST_VALUES
        and (np.abs(np.diff(data["lebesgue_constant"].values, axis=i)) > 1e-9).any()
    ]
    if len(varying) < 2 or varying[0] not in study.competing:
        return
    columns, rows = sorted(varying[:2], key=lambda i: -study.shape[i])

    def cells(name: str) -> Any:
        values = np.moveaxis(data[name].values, (rows, columns), (0, 1))
        return values.reshape(*values.shape[:2], -1)

    worst = np.fmax.reduce(cells("lebesgue_constant"), axis=-1)
    refuted = (cells("admissibility") == "not_admissible").any(axis=-1)
    shown = cells("admissible").all(axis=-1)
    yield _draw(study.axes[rows], study.axes[columns], worst, refuted, shown)


def _draw(rows: Axis, columns: Axis, worst: Any, refuted: Any, shown: Any) -> Picture:
    figure, (axes,) = panels(1, height=min(6, 1.4 + 0.4 * len(rows)), width=3.5 + len(columns) / 2)
    top = max(np.nanmax(worst), 1.01)
    scale, layout = LogNorm(1, top), {"aspect": "auto", "origin": "lower"}
    mesh = axes.imshow(np.where(refuted, worst, np.nan), cmap="OrRd", norm=scale, **layout)
    axes.imshow(np.where(shown, 0.35, np.nan), cmap="Greens", vmin=0, vmax=1, **layout)
    for (row, column), value in np.ndenumerate(worst) if worst.size <= _MOST_PRINTED else ():
        text = "1" if shown[row, column] else f"{value:.3g}" if refuted[row, column] else "?"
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
