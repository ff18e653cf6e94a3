"""Figures across settings: errors, and the group-lasso path."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from lmv.pipeline.report.drawing import (
    Picture,
    method_style,
    panel_title,
    panels,
    place_along,
    short,
    thinned,
)
from lmv.pipeline.report.findings import Answer, Findings
from lmv.pipeline.study.sweep import SAMPLE, dimension

_MOST_LINES = 6


def against_baselines(findings: Findings, answers: list[Answer]) -> Iterator[Picture]:
    tested = any(answer.tested for answer in answers)
    errors = [answer.test if tested else answer.validation for answer in answers]
    if len(errors[0]) == 1 or all(np.isnan(group_errors["lmv"]).all() for group_errors in errors):
        return
    count = len(errors[0])
    figure, (axes,) = panels(1, height=1.1 + 0.13 * len(answers) * (count + 1), width=8)
    for row, group_errors in enumerate(errors):
        for k, (name, values) in enumerate(group_errors.items()):
            level = row + (k - (count - 1) / 2) / (count + 1)
            style = method_style(k)
            axes.plot(values, np.full(len(values), level), "|", color=style["color"], alpha=0.6)
            axes.plot(values.mean(), level, ls="", label=None if row else short(name, 20), **style)
    axes.set_yticks(range(len(answers)), [short(answer.group, 50) for answer in answers])
    axes.set(
        ylim=(len(answers) - 0.5, -0.5), xlim=(0 if findings.store.metric.sign > 0 else None, None)
    )
    axes.set_xlabel(f"{'test' if tested else 'validation'} {findings.overall}")
    figure.legend(loc="outside upper right", ncols=5)
    yield Picture.of(
        figure, "The selected model beside the baselines. Dots are means, and strokes are seeds."
    )


def errors_by_key(findings: Findings) -> Iterator[Picture]:
    study = findings.study
    keys = [(i, key) for i, axis in enumerate(study.axes) for key in axis.values if len(axis) > 1]
    if not keys or np.isnan(findings.store.flat("validation_error")).all():
        return
    figure, all_axes = panels(len(keys))
    for axes, (i, key) in zip(all_axes, keys, strict=True):
        axis = study.axes[i]
        x = place_along(axes, np.array(axis.values[key]) if axis.name == SAMPLE else axis.labels)
        order = np.argsort(x)
        joined = axis.name != SAMPLE
        for k, (label, validation, test) in enumerate(_profiles(findings, i)):
            style = {"color": f"C{k}", "markersize": 4}
            axes.plot(x[order], validation[order], "o-" if joined else "o", label=label, **style)
            axes.plot(x[order], test[order], "x--" if joined else "x", **style)
        axes.set(xlabel=dimension(key), ylabel=findings.overall)
        if axes.get_legend_handles_labels()[1]:
            axes.legend()
    kinds = [Line2D([], [], color="0.3", marker=m, ls=s) for m, s in ("o-", ("x", "--"))]
    figure.legend(kinds, ["validation", "test"], loc="outside upper right", ncols=2)
    yield Picture.of(
        figure,
        "For each value of a key, the errors of the setting that validates best with it, averaged "
        f"over seeds. At most {_MOST_LINES} values of the compared keys are drawn.",
    )


def _profiles(findings: Findings, along: int) -> Iterator[tuple[str, Any, Any]]:
    """For each value of the other compared keys: its name, and both errors along one axis."""
    study = findings.study
    *compared, seed = study.compared
    lines = [i for i in compared if i != along]
    rest = [i for i in study.competing if i != along]
    numbers = study.numbers().transpose(*lines, along, seed, *rest)
    rivals = math.prod(study.shape[i] for i in rest)
    numbers = numbers.reshape(-1, study.shape[along], study.shape[seed], rivals)
    validation = findings.store.flat("validation_error")
    test = findings.store.flat("test_error")
    for line in numbers[:_MOST_LINES]:
        least = findings.store.ranking[line].argmin(axis=-1)
        best = np.take_along_axis(line, least[..., None], -1)[..., 0]
        name = short(study.describe(best.flat[0], lines))
        yield name, validation[best].mean(1), test[best].mean(1)


def paths(findings: Findings, answers: list[Answer]) -> Iterator[Picture]:
    """How the group lasso's rows enter as α falls, through each featured setting."""
    data = findings.data
    along = next((name for name in ("alpha", "alpha_ratio") if name in data.dims), None)
    if "support_size" not in data or not along or data[along].dtype.kind not in "if":
        return
    figure, all_axes = panels(len(answers))
    for axes, answer in zip(all_axes, answers, strict=True):
        place = findings.store.indexer(answer.winners[0])
        chosen = place.pop(along)
        path = data.isel(place)
        x = place_along(axes, path[along].values)
        order = np.argsort(x)
        if "coef" in path:
            norms = np.linalg.norm(path["coef"].values, axis=-1)[order]
            kept = np.flatnonzero(np.nan_to_num(norms).any(axis=0))
            # Free centres move, so no row goes on from one α to the next.
            style = "." if "centre_position" in path and path.centre_position.count() else "-"
            shown = norms[:, kept[thinned(10 * len(kept))]]
            axes.plot(x[order], shown, style, color="C0", lw=0.7, alpha=0.6)
            axes.set_ylabel("length of a coefficient row", color="C0")
        sizes = axes.twinx()
        sizes.plot(x[order], path["support_size"].values[order], "o-", color="C1", markersize=3)
        sizes.set_ylabel("rows kept", color="C1")
        sizes.spines.right.set_visible(True)
        axes.axvline(x[chosen], color="0.4", ls=":")
        axes.set(xlabel=along, title=panel_title(answer.group))
    yield Picture.of(figure, "The path. The dotted line marks the selected value.")
