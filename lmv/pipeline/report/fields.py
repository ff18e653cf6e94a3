"""A model over its inputs: curves with their bands over one, and maps over two."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.errors import InputError
from lmv.inputs.encoding import Number
from lmv.pipeline.data.globe import Globe
from lmv.pipeline.report.curves import along_grid, colours, draw_curve, draw_labels
from lmv.pipeline.report.drawing import (
    MOST_PANELS,
    Picture,
    legend_above,
    panel_title,
    panels,
    short,
    thinned,
)
from lmv.pipeline.run.assessment import LEVEL
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.rows import Query
from lmv.pipeline.study.sweep import show

_EAST = re.compile(r"x([ _.]?(loc|coord\w*|utm|m|km))?|east(ing)?|lon(g|gitude)?|lng", re.I)
_NORTH = re.compile(r"y([ _.]?(loc|coord\w*|utm|m|km))?|north(ing)?|lat(itude)?", re.I)
_MOST_MAPS = 4
_MOST_CLASSES = 20
_ALONG = 600  # the points of a curve
_ACROSS = 70  # the points along a map's side
_MOST_CELLS = 20  # rows are drawn as a grid if it has at most this many cells for each
_RADIUS = 1.6  # a map extends this far from the rows, in the spacing that even rows would have
_LEAST_RADIUS = 0.04  # and at least this share of its side
_FLAT = 1e-6  # a prediction is flat if its range is below this share of the largest label
_MOST_DOTS = 30_000
_ALIKE = 4  # coordinates whose ranges differ less than this are drawn to one scale


class Layer(NamedTuple):
    """One target's prediction and uncertainty at some points, and the rows with its labels."""

    title: str
    x: Array
    y: Array
    values: Array
    uncertainty: Array
    labelled: Mask
    target: int


def over_inputs(model: StoredModel) -> Iterator[Picture]:
    source = model.case.source
    columns = model.case.inputs.columns
    numeric = _numeric(model)
    setting = f", for {model.setting}" if model.setting else ""
    if source.has_classes and not model.is_assessed:
        return
    if model.case.labels.curve:
        yield along_grid(model)
    elif len(columns) == len(numeric) == 1:
        yield _curves(model, *columns)
    elif len(columns) == len(numeric) == 2:
        axes = coordinates(model)
        maps = [layer for region in _regions(model) for layer in _on_grid(model, *region)]
        yield Picture.of(draw_maps(model, axes, maps), f"Maps with the labelled sites{setting}.")
    elif axes := _named(model):
        rows = np.arange(len(source))[thinned(len(source), _MOST_DOTS)]
        cells = {name: values[rows] for name, values in (source.inputs | source.regions).items()}
        figure = draw_maps(model, axes, layers(model, Query(cells, rows), axes))
        caption = "Maps of the table's rows, since the model needs more inputs than the place"
        yield Picture.of(figure, f"{caption}{setting}.")


def _numeric(model: StoredModel) -> list[str]:
    return [c for c in model.case.inputs.columns if model.case.source.inputs[c].dtype.kind == "f"]


def _named(model: StoredModel) -> list[str]:
    """The inputs that stand for east and north, if there are such."""
    columns = _numeric(model)
    angles = model.case.source.geographic
    if angles and angles[0] in columns:
        return angles[::-1]
    named = [next(filter(side.fullmatch, columns), "") for side in (_EAST, _NORTH)]
    return named if all(named) else []


def _along(model: StoredModel, column: str, rows: Query | None = None) -> Array:
    """A coordinate of these rows, or of the study's own, as a map shows it."""
    source = model.case.source
    values = (rows.columns if rows else source.inputs)[column]
    if [column] != source.geographic[1:]:
        return values
    return Globe.fit(*(source.inputs[angle] for angle in source.geographic)).unwrapped(values)


def coordinates(model: StoredModel) -> list[str]:
    """The inputs that are named like east and north, or else the first two numeric ones."""
    if len(numeric := _numeric(model)) < 2:
        raise InputError("A map needs two numeric inputs as its coordinates. Leave out --map.")
    return _named(model) or numeric[:2]


def _regions(model: StoredModel) -> Iterator[tuple[dict[str, Any], Mask]]:
    """Each set of values of the columns that only tell regions apart, with its rows."""
    source = model.case.source
    markers = pd.DataFrame({k: v for k, v in source.regions.items() if k not in source.inputs})
    if markers.empty:
        yield {}, np.ones(len(source), bool)
        return
    groups = markers.groupby(list(markers), dropna=False, sort=False).ngroup().to_numpy()
    for group in range(min(groups.max() + 1, MOST_PANELS)):
        yield dict(markers.iloc[int(np.argmax(groups == group))]), groups == group


def _rows(grid: NamedArrays, markers: dict[str, Any]) -> Query:
    size = next(iter(grid.values())).size
    return Query(
        {k: np.resize(values, size) for k, values in (grid | markers).items()}, np.arange(size)
    )


def _forecast(model: StoredModel, rows: Query) -> tuple[Array, Array, Array]:
    if model.is_assessed:
        return model.forecast(rows, LEVEL)
    values = model.predict(rows).reshape(len(rows.numbers), -1)
    return values, np.nan * values, np.nan * values


def _curves(model: StoredModel, column: str) -> Picture:
    source, known = model.case.source, model.case.split.known
    x, classes = source.inputs[column], source.has_classes
    names = (model.classes_.tolist() if classes else source.targets)[:MOST_PANELS]
    figure, each = panels(len(names), height=3.4 if len(names) == 1 else 2.6, width=9)
    for markers, rows in _regions(model):
        at = _rows({column: np.linspace(np.nanmin(x[rows]), np.nanmax(x[rows]), _ALONG)}, markers)
        curves, *band = [model.predict_proba(at)] if classes else _forecast(model, at)
        for t, axes in enumerate(each):
            draw_curve(axes, at.columns[column], *(table[:, t] for table in (curves, *band)))
    support = _centres(model)
    for t, (axes, name) in enumerate(zip(each, names, strict=True)):
        shown = np.flatnonzero(known[:, 0 if classes else t])
        shown = shown[thinned(len(shown))]
        labels = 1 * (source.observed[shown, 0] == name) if classes else source.observed[shown, t]
        draw_labels(axes, x[shown], labels)
        strokes = support[thinned(10 * len(support))]
        axes.vlines(strokes, 0, 0.06, color="k", lw=0.8, transform=axes.get_xaxis_transform())
        axes.set(xlabel=short(column), ylabel="probability of " * classes + short(name, 20))
        if source.kinds[column] == "date":
            axes.xaxis_date()
            axes.tick_params(axis="x", labelrotation=30)
    what = "probabilities" if classes else f"fitted curves, their {LEVEL:.0%} intervals"
    setting = f", for {model.setting}" if model.setting else ""
    marks = f" Strokes mark the {len(support)} centres." if len(support) else ""
    return Picture.of(
        figure, f"The {what} and the labelled points{setting}.{marks}{colours(curves)}"
    )


def _centres(model: StoredModel) -> Array:
    """Those that a group lasso of one input keeps, in the file's unit."""
    if not hasattr(model.estimator, "centres_"):
        return np.empty(0)
    (feature,), centres = *model.case.inputs.views.values(), model.estimator.function_.centres
    number = cast(Number, feature)
    return np.asarray(centres[:, 0] * number.spread + number.centre)


def _on_grid(model: StoredModel, markers: dict[str, Any], rows: Mask) -> list[Layer]:
    axes = coordinates(model)
    mesh = np.meshgrid(*(_around(model, column, rows) for column in axes))
    near = _near(np.stack(mesh, axis=-1), [_along(model, c)[rows] for c in axes])
    place = [f"{name} {show(value)}" for name, value in markers.items()]
    grid = {column: values[near] for column, values in zip(axes, mesh, strict=True)}
    return [
        layer._replace(title=", ".join([layer.title, *place]), labelled=layer.labelled & rows)
        for layer in layers(model, _rows(grid, markers), axes)
    ]


def _near(cells: Array, columns: list[Array]) -> Mask:
    """The cells by the table's rows. Guesses far from all of them would take the colours' range."""
    points, sizes = np.column_stack(columns), np.ptp(cells, axis=(0, 1))
    points = points[~np.isnan(points).any(axis=1)]
    radius = max(_RADIUS / np.sqrt(len(points)), _LEAST_RADIUS)
    sizes[sizes == 0] = 1
    return np.asarray(KDTree(points / sizes).query(cells / sizes)[0] < radius)


def _around(model: StoredModel, column: str, rows: Mask) -> Array:
    """A grid a little wider than these rows, and much wider than a handful of them."""
    source, values = model.case.source, _along(model, column)
    margin = (np.nanmax(values) - np.nanmin(values) or 1.0) * max(1.5 / len(values), _LEAST_RADIUS)
    margin *= column not in source.regions  # the regions may end with the rows
    return np.linspace(np.nanmin(values[rows]) - margin, np.nanmax(values[rows]) + margin, _ACROSS)


def layers(model: StoredModel, rows: Query, axes: Sequence[str]) -> list[Layer]:
    """Those of the targets that the study scores come first."""
    source, (x, y) = model.case.source, (_along(model, column, rows) for column in axes)
    if source.has_classes:
        probabilities = model.predict_proba(rows)
        values = 1.0 * probabilities.argmax(axis=1)[:, None]
        uncertainty = 1 - probabilities.max(axis=1)[:, None]
    else:
        values, lower, upper = _forecast(model, rows)
        # Under a logarithm a width would only repeat the prediction.
        shift = -model.case.labels.floor
        factors = model.case.labels.transform != "none"
        uncertainty = (upper + shift) / (values + shift) if factors else np.abs(upper - lower) / 2
    name = "|{}|" if np.iscomplexobj(values) else "{}"
    values = np.abs(values) if np.iscomplexobj(values) else values
    return [
        Layer(
            name.format(source.targets[t]),
            x,
            y,
            values[:, t],
            uncertainty[:, t],
            model.case.split.known[:, t],
            int(t),
        )
        for t in np.argsort(~source.tested, kind="stable")
        if np.isfinite(values[:, t]).any()
    ]


def draw_maps(
    model: StoredModel, columns: Sequence[str], maps: list[Layer], picks: Indices | None = None
) -> Figure:
    maps = maps[:_MOST_MAPS]
    width, height = (np.nanmax(side) - np.nanmin(side) for side in (maps[0].x, maps[0].y))
    alike = 0 < height < _ALIKE * width < _ALIKE**2 * height
    tall = float(np.clip(3.2 * height / width, 1.6, 4.6)) if alike else 2.8
    figure = Figure(figsize=(9, 0.3 + (tall + 0.7) * len(maps)))
    grid = figure.subplots(len(maps), 2, squeeze=False)
    for pair, layer in zip(grid, maps, strict=True):
        shown = np.flatnonzero(layer.labelled)[thinned(layer.labelled.sum())]
        sites = [_along(model, column)[shown] for column in columns]
        _paint_prediction(pair[0], model, layer)
        # Rounding must not make hills of a flat uncertainty.
        top = np.nanmax(layer.uncertainty, initial=0)
        low = min(np.nanmin(layer.uncertainty, initial=top), 0.99 * top)
        _paint(pair[1], layer, layer.uncertainty, cmap="Oranges", vmin=low, vmax=top)
        for axes, title in zip(pair, ("prediction", _uncertainty_title(model)), strict=True):
            size = 22 if len(shown) < 30 else 7
            axes.scatter(*sites, s=size, fc="w", ec="k", lw=0.5, label="labelled site")
            axes.set(xlabel=short(columns[0], 20), ylabel=short(columns[1], 20))
            axes.set(title=f"{panel_title(layer.title)}\n{title}", aspect=1 if alike else "auto")
            axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))
            axes.tick_params(labelsize=7)
            axes.locator_params(nbins=4)
            if picks is not None:
                _mark(axes, layer.x[picks], layer.y[picks])
    legend_above(figure, grid[0, 0])
    return figure


def _uncertainty_title(model: StoredModel) -> str:
    if model.case.source.has_classes:
        return "chance of another class"
    plain = model.case.labels.transform == "none"
    return f"uncertainty: the {LEVEL:.0%} interval's {'half width' if plain else 'factor'}"


def _paint_prediction(axes: Any, model: StoredModel, layer: Layer) -> None:
    if not model.case.source.has_classes:
        # Beside the labels, a prediction may be flat but for rounding, which must make no hills.
        heights, labels = layer.values, model.case.source.observed[layer.labelled, layer.target]
        if np.nanmax(heights) - np.nanmin(heights) < _FLAT * np.abs(labels).max(initial=0):
            heights = np.append(heights, labels.real)
        _paint(axes, layer, layer.values, vmin=np.nanmin(heights), vmax=np.nanmax(heights))
        return
    count = len(model.classes_)
    palette = colormaps["tab10" if count <= 10 else "tab20"]
    colours = ListedColormap(palette(np.arange(count) % palette.N))
    norm = BoundaryNorm(np.arange(count + 1) - 0.5, count)
    bar = _paint(axes, layer, layer.values, cmap=colours, norm=norm)
    names = [short(name, 14) for name in model.classes_.tolist()] * (count <= _MOST_CLASSES)
    bar.set_ticks(range(len(names)), labels=names)
    bar.minorticks_off()


def _paint(axes: Any, layer: Layer, values: Array, **colours: Any) -> Any:
    """As cells where the points lie on a grid, or else as dots. Returns the colour bar."""
    xs, i = np.unique(layer.x, return_inverse=True)
    ys, j = np.unique(layer.y, return_inverse=True)
    gridded = min(len(xs), len(ys)) > 2 and len(xs) * len(ys) <= _MOST_CELLS * len(values)
    if gridded and len(values) > 2 * (len(xs) + len(ys)) and np.isfinite([xs[-1], ys[-1]]).all():
        cells = np.full((len(ys), len(xs)), np.nan)
        cells[j, i] = values
        painted = axes.pcolormesh(xs, ys, cells, **colours)
    else:
        some, size = thinned(len(values), _MOST_DOTS), np.clip(3e4 / len(values), 3, 70)
        painted = axes.scatter(layer.x[some], layer.y[some], size, values[some], lw=0, **colours)
    bar = axes.figure.colorbar(painted, cax=axes.inset_axes([1.03, 0, 0.04, 1]))
    bar.ax.tick_params(labelsize=7)
    return bar


def _mark(axes: Any, x: Array, y: Array) -> None:
    numbered = len(x) < 100
    style = {"fc": "crimson", "ec": "w", "lw": 0.8, "label": "site to sample, the best first"}
    axes.scatter(x, y, 130 if numbered else 20, zorder=3, **style)
    for rank, place in enumerate(zip(x, y, strict=True), 1) if numbered else ():
        axes.text(*place, str(rank), color="w", size=7, ha="center", va="center_baseline")
