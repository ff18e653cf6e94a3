"""Figures of a summary: learning curves, mean ranks and paired differences."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from lmv.pipeline.data.competitors import CONSTANT
from lmv.pipeline.report.comparison import LEVEL, Comparison, Standings, deviation, mean
from lmv.pipeline.report.drawing import (
    MOST_PANELS,
    Picture,
    method_style,
    panel_title,
    panels,
    place_along,
    short,
)

_MOST_DATASETS = 48
_MOST_FIGURES = 3
_CEILING = 1.5  # An error axis ends at this multiple of lmv's error or the constant's.


def learning_curves(comparison: Comparison) -> Iterator[Picture]:
    """Draw the errors against the label budget, or else against the first compared key."""
    keys = [key for key in comparison.keys if comparison.summary.sizes[key] > 1]
    if not keys:
        return
    along = next((key for key in keys if key.startswith("labelled")), keys[0])
    others = [key for key in comparison.keys if key != along]
    errors = comparison.errors.transpose(*others, "dataset", "method", along, "seed").values
    labels = np.array(comparison.summary[along].values.tolist())
    for at in list(np.ndindex(errors.shape[: len(others)]))[:_MOST_FIGURES]:
        rows = np.flatnonzero(np.isfinite(errors[at][:, 0]).any(axis=(1, 2)))[:_MOST_DATASETS]
        if not len(rows):
            continue
        columns = len(rows) if len(rows) < 5 else 3 if len(rows) in (5, 6, 9) else 4
        lines = math.ceil(len(rows) / columns)
        figure = Figure(figsize=(min(9.0, 3 + 2.6 * columns), 0.6 + 2.1 * lines))
        for place, row in enumerate(rows):
            axes = figure.add_subplot(lines, columns, place + 1)
            x = place_along(axes, labels, every=True)
            _curves(axes, comparison.methods, x, errors[at][row])
            axes.set_title(panel_title(comparison.datasets[row]))
            if (
                comparison.signs[row] > 0
            ):  # One method's huge errors would flatten all other curves.
                ceiling = _CEILING * np.fmax.reduce(mean(errors[at][row, :2]), axis=None)
                if axes.get_ylim()[1] > ceiling > 0:
                    axes.set_ylim(0, ceiling)
            if len(comparison.measures) > 1 or not place % columns:
                axes.set_ylabel(comparison.measure(row))
            if place + columns >= len(rows):
                axes.set_xlabel(along)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7)
        where = f", for {comparison.where(at, others)}" * bool(others)
        yield Picture.of(
            figure,
            f"Each method's mean over the seeds, with one standard error{where}. "
            "The constant is left out.",
        )


def _curves(axes: Any, methods: list[str], x: Any, errors: Any) -> None:
    order = np.argsort(x)
    for k, (name, values) in enumerate(zip(methods, errors[:, order], strict=True)):
        if name != CONSTANT:
            middle = mean(values)
            style = method_style(k)
            error = deviation(values) / np.sqrt(np.maximum(np.isfinite(values).sum(axis=1), 1))
            width = {"lw": 1 if k else 2, "zorder": 2 if k else 3, "markersize": 3.5}
            axes.plot(x[order], middle, label=short(name, 20), **style, **width)
            band = middle - error, middle + error
            axes.fill_between(x[order], *band, color=style["color"], alpha=0.12, lw=0)
    axes.locator_params(axis="y", nbins=5)


def _panels(comparison: Comparison) -> tuple[Figure, list[tuple[Standings, Any]]]:
    blocks = [block for block in comparison.blocks if len(block.rows) > 1][:MOST_PANELS]
    figure, all_axes = panels(len(blocks) or 1, height=0.9 + 0.24 * len(comparison.methods))
    for block, axes in zip(blocks, all_axes, strict=False):
        axes.set_title(panel_title(block.name))
    return figure, list(zip(blocks, all_axes, strict=False))


def ranks(comparison: Comparison) -> Iterator[Picture]:
    figure, block_axes = _panels(comparison)
    for block, axes in block_axes:
        order = np.argsort(block.ranks)[: np.isfinite(block.ranks).sum()]
        for level, k in enumerate(order):
            half_width = block.critical_difference / 2
            axes.errorbar(block.ranks[k], level, xerr=half_width, **method_style(k))
        axes.set_yticks(range(len(order)), [short(block.methods[k], 20) for k in order])
        axes.set(xlabel="mean rank", xlim=(0.5, len(order) + 0.5), ylim=(len(order) - 0.5, -0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if block_axes:
        yield Picture.of(
            figure,
            "Mean ranks over the data sets; 1 is the best. Two methods differ by Nemenyi's test, "
            f"at {1 - LEVEL:.0%}, where their bars do not overlap.",
        )


def leads(comparison: Comparison) -> Iterator[Picture]:
    figure, block_axes = _panels(comparison)
    for block, axes in block_axes:
        shown = [lead for lead in block.leads if lead.method != CONSTANT]
        for level, lead in enumerate(shown):
            style = method_style(block.methods.index(lead.method))
            levels = np.full(len(lead.log_ratios), level)
            axes.plot(
                np.exp(lead.log_ratios), levels, "|", color=style["color"], alpha=0.5, markersize=9
            )
            middle, half_width, _ = lead.overall
            low, ratio, high = np.exp([middle - half_width, middle, middle + half_width])
            axes.errorbar(ratio, level, xerr=[[ratio - low], [high - ratio]], **style)
        axes.axvline(1, color="0.3", lw=0.8)
        axes.set_yticks(range(len(shown)), [short(lead.method, 20) for lead in shown])
        axes.set(xlabel="error over lmv's", xscale="log", ylim=(max(len(shown), 1) - 0.5, -0.5))
        # Within a decade, a logarithmic axis has too few ticks of its own.
        narrow = axes.get_xlim()[1] < 6 * axes.get_xlim()[0]
        axes.xaxis.set_major_locator(MaxNLocator(4) if narrow else LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
    if block_axes:
        yield Picture.of(
            figure,
            f"Right of the line, lmv is better. Strokes are data sets, and bars are {LEVEL:.0%} "
            "intervals of their geometric mean.",
        )
