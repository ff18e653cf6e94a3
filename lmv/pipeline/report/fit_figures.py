"""Figures of a selected model: against the labels, and over its inputs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from lmv.arrays import Array, Mask, NamedArrays
from lmv.pipeline.report.drawing import Picture, panel_title, panels, short, thinned
from lmv.pipeline.report.findings import Answer, Findings
from lmv.pipeline.store.model import StoredModel
from lmv.pipeline.study.sweep import show

_MOST_PANELS = 6
_MOST_CLASSES = 40
_ROLES = {"labelled": {"color": "0.55"}, "test": {"color": "C1"}}


def against_labels(findings: Findings, answers: list[Answer]) -> Iterator[Picture]:
    kept = [findings.store.at(answer.winners[0]) for answer in answers]
    titles = [answer.group for answer in answers]
    yield (_confusion if findings.metric == "error_rate" else _scatter)(kept, titles)


def _scatter(kept: list[Any], titles: list[str]) -> Picture:
    scored = np.flatnonzero(np.isfinite(kept[0]["target_validation_error"].values)).tolist() or [0]
    chosen = [(i, t) for t in scored for i in range(len(kept))][:_MOST_PANELS]
    figure, each = panels(len(chosen), height=3)
    for axes, (i, target) in zip(each, chosen, strict=True):
        cells = kept[i].isel(target=target)
        for role, style in _ROLES.items():
            rows = np.flatnonzero(cells["role"].values == role)
            rows = rows[thinned(len(rows))]
            x, y = cells["observed"].values[rows], cells["prediction"].values[rows]
            axes.plot(x, y, ".", alpha=0.7, label=role if len(rows) else None, **style)
        ends = [*axes.get_xlim(), *axes.get_ylim()]
        axes.plot(*[[min(ends), max(ends)]] * 2, color="k", lw=0.6)
        name = short(str(cells["target"].values), 24)
        axes.set(xlabel=f"observed {name}", ylabel=f"fitted {name}", title=panel_title(titles[i]))
    figure.legend(*each[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return Picture.of(figure, "Fitted against observed values, for the first seed.")


def _confusion(kept: list[Any], titles: list[str]) -> Picture:
    role = "test" if (kept[0]["role"].values == "test").any() else "labelled"
    figure, each = panels(len(kept), height=3.4)
    for axes, cells, title in zip(each, kept, titles, strict=True):
        rows = cells["role"].values == role
        observed, predicted = cells["observed"].values[rows], cells["prediction"].values[rows]
        commonest = Counter([*observed, *predicted]).most_common(_MOST_CLASSES)
        names = sorted(name for name, _ in commonest)
        pairs = Counter(zip(observed, predicted, strict=True))
        counts = np.array([[pairs[row, column] for column in names] for row in names])
        axes.imshow(np.sqrt(counts), cmap="Blues", aspect="auto")
        for (row, column), count in np.ndenumerate(counts) if len(names) <= 12 else ():
            colour = "w" if count > counts.max() / 3 else "k"
            axes.text(column, row, count or "", ha="center", va="center", size=6, color=colour)
        labels = [short(name, 12) for name in names]
        upright = max(map(len, labels)) > 2
        axes.set_xticks(range(len(names)), labels, rotation=90 * upright, size=7)
        axes.set_yticks(range(len(names)), labels, size=7)
        axes.set(xlabel="predicted", ylabel="observed", title=panel_title(title))
    return Picture.of(figure, f"The confusion matrix of the {role} rows, for the first seed.")


def over_inputs(model: StoredModel) -> Iterator[Picture]:
    """Curves over one numeric input, or surfaces over two."""
    source, columns = model.case.source, model.case.inputs.columns
    if source.has_classes or len(columns) > 2 or any(source.kinds[c] == "text" for c in columns):
        return
    yield _curves(model, *columns) if len(columns) == 1 else _surfaces(model, columns)


def _regions(model: StoredModel) -> Iterator[tuple[dict[str, Any], Mask]]:
    """Each set of values of the columns that only tell regions apart, with its rows."""
    source = model.case.source
    markers = pd.DataFrame({k: v for k, v in source.regions.items() if k not in source.inputs})
    if markers.empty:
        yield {}, np.ones(len(source), bool)
        return
    groups = markers.groupby(list(markers), dropna=False, sort=False).ngroup().to_numpy()
    for group in range(min(groups.max() + 1, _MOST_PANELS)):
        yield dict(markers.iloc[int(np.argmax(groups == group))]), groups == group


def _predict(model: StoredModel, grid: NamedArrays, markers: dict[str, Any]) -> Array:
    size = next(iter(grid.values())).size
    columns = {name: np.resize(values, size) for name, values in (grid | markers).items()}
    return model.predict_columns(columns, np.arange(size))


def _curves(model: StoredModel, column: str) -> Picture:
    source, known = model.case.source, model.case.split.known
    x, targets = source.inputs[column], source.targets[:_MOST_PANELS]
    figure, (axes,) = panels(1, height=3.4, width=9)
    for markers, rows in _regions(model):
        grid = np.linspace(np.nanmin(x[rows]), np.nanmax(x[rows]), 600)
        for t, curve in enumerate(_predict(model, {column: grid}, markers).T[:_MOST_PANELS]):
            axes.plot(grid, curve, color=f"C{t}")
    for t in range(len(targets)):
        shown = np.flatnonzero(known[:, t])[thinned(known[:, t].sum())]
        axes.plot(x[shown], source.observed[shown, t], ".", color=f"C{t}", ms=3, alpha=0.5)
    support = getattr(model.estimator, "support_", [])
    for centre in x[support][thinned(10 * len(support))]:
        axes.axvline(centre, color="k", lw=0.8, ymax=0.06)
    axes.set(xlabel=short(column), title=short(model.setting, 90))
    if source.kinds[column] == "date":
        axes.xaxis_date()
    keys = [Line2D([], [], color=f"C{t}") for t in range(len(targets))]
    figure.legend(keys, [short(target, 20) for target in targets], loc="outside right upper")
    marks = f" Strokes mark the support: the {len(support)} rows kept." if len(support) else ""
    return Picture.of(figure, f"The fitted curves with the labelled points.{marks}")


def _surfaces(model: StoredModel, columns: list[str]) -> Picture:
    source, known = model.case.source, model.case.split.known
    surfaces = []
    for markers, rows in _regions(model):
        mesh = np.meshgrid(*(_around(source.inputs[column], rows) for column in columns))
        values = _predict(model, dict(zip(columns, mesh, strict=True)), markers)
        place = [f"{name} {show(value)}" for name, value in markers.items()]
        surfaces += [
            (mesh, values[:, t], np.flatnonzero(rows & known[:, t]), t, ", ".join([target, *place]))
            for t, target in enumerate(source.targets)
            if np.isfinite(values[:, t]).any()
        ]
    surfaces = surfaces[:_MOST_PANELS]
    figure, each = panels(len(surfaces), height=3.3, projection="3d", computed_zorder=False)
    for axes, (mesh, values, labelled, t, title) in zip(each, surfaces, strict=False):
        shown = labelled[thinned(len(labelled))]
        points, labels = [source.inputs[c][shown] for c in columns], source.observed[shown, t]
        # One scale with the labels, or colours would make hills of a flat surface's rounding.
        heights = np.concatenate([values, labels])
        colours = {"cmap": "viridis", "vmin": np.nanmin(heights), "vmax": np.nanmax(heights)}
        axes.plot_surface(*mesh, values.reshape(mesh[0].shape), alpha=0.9, lw=0, **colours)
        size = 30 if len(shown) < 20 else 8
        axes.scatter(*points, labels, s=size, fc="w", ec="C3", depthshade=False)
        axes.set(
            xlabel=short(columns[0], 20), ylabel=short(columns[1], 20), title=panel_title(title)
        )
        axes.tick_params(labelsize=7, pad=0)
        axes.locator_params(nbins=4)
        axes.set_box_aspect(None, zoom=0.88)
    setting = f", for {model.setting}" if model.setting else ""
    return Picture.of(figure, f"The fitted surfaces with the labelled points as circles{setting}.")


def _around(values: Array, rows: Mask) -> Array:
    """A grid a little wider than these rows, and much wider than a handful of them."""
    margin = (np.nanmax(values) - np.nanmin(values) or 1.0) * 1.5 / len(values)
    return np.linspace(np.nanmin(values[rows]) - margin, np.nanmax(values[rows]) + margin, 36)
