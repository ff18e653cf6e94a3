"""Curves with their bands and their labels. A complex one is drawn as its two parts."""

from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.pipeline.report.drawing import Picture, legend_above, panels
from lmv.pipeline.run.assessment import LEVEL
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.rows import Query

_ROWS = 6
_POSITIONS = 300


def _parts(values: Array) -> list[Array]:
    return [values.real, values.imag] if np.iscomplexobj(values) else [values]


def colours(values: Array) -> str:
    return " Real parts are blue, and imaginary ones orange." * np.iscomplexobj(values)


def draw_curve(axes: Any, x: Array, curve: Array, *band: Array) -> None:
    for number, (middle, *ends) in enumerate(zip(*map(_parts, (curve, *band)), strict=True)):
        axes.plot(x, middle, color=f"C{number}")
        if ends:
            axes.fill_between(x, *ends, color=f"C{number}", alpha=0.2, lw=0)


def draw_labels(axes: Any, x: Array, labels: Array, marker: str = ".", name: str = "") -> None:
    parts = _parts(labels)
    for part, colour in zip(parts, ["0.2"] if len(parts) == 1 else ["C0", "C1"], strict=True):
        axes.plot(x, part, marker, color=colour, ms=3, alpha=0.6, label=name)
        name = ""


def along_grid(model: StoredModel) -> Picture:
    """Draw the predicted curves of some training rows and some test rows."""
    source = model.case.source
    split = model.case.split
    grid = model.estimator.grid_
    tested = split.test.any(axis=1)
    training_rows = np.flatnonzero(split.known.any(axis=1) & ~tested)
    test_rows = np.flatnonzero(tested)
    per_kind = _ROWS // 2 if len(training_rows) and len(test_rows) else _ROWS
    rows = np.concatenate([training_rows[:per_kind], test_rows[:per_kind]])
    positions = np.linspace(grid.min(), grid.max(), _POSITIONS)
    on_grid = model.along(positions)
    query = Query({name: cells[rows] for name, cells in source.inputs.items()}, rows)
    forecast = on_grid.forecast(query, LEVEL) if model.is_assessed else [on_grid.predict(query)]
    figure, all_axes = panels(len(rows), height=2.4, width=9)
    for place, (axes, row) in enumerate(zip(all_axes, rows, strict=True)):
        draw_curve(axes, positions, *(curves[place] for curves in forecast))
        for cells, marker, name in ((split.known, ".", "label"), (split.test, "x", "test label")):
            draw_labels(axes, grid[cells[row]], source.observed[row, cells[row]], marker, name)
        axes.set(xlabel="position", title=f"row {source.rows[row]}")
    legend_above(figure, all_axes[0])
    setting = f", for {model.setting}" if model.setting else ""
    caption = f"Some rows' curves with their {LEVEL:.0%} intervals{setting}."
    return Picture.of(figure, caption + colours(forecast[0]))
