"""Figures of the search: each start's outcome, the basins, and a slice of the objective."""

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from lmv.arrays import EPS
from lmv.errors import InputError
from lmv.hilbert.solvers.cube import half_width
from lmv.pipeline.report.drawing import (
    Picture,
    legend_above,
    log_scale,
    panel_title,
    panels,
    short,
    thinned,
)
from lmv.pipeline.report.findings import Answer, Findings
from lmv.pipeline.store.predictor import StoredModel

_MOST_SLICED = 300  # A model with more coefficients gets no slice of its objective.
_MOST_CURVES = 64
_LEAST_RESIDUAL = 1e-17  # exactly 0 has no place on a logarithmic axis


def starts(findings: Findings, answers: list[Answer]) -> Iterator[Picture]:
    """Draw each start's outcome, for the featured settings and the one with the most basins.

    In a study of the solves the selection means little, so only the last of these is drawn.
    """
    basins = findings.store.flat("basins")
    numbers = [int(answer.winners[0]) for answer in answers]
    shown = list(numbers)
    if basins.max() > basins[numbers].max():
        shown.append(int(basins.argmax()))
    for number in shown[-1:] if findings.about_solves else shown:
        setting = findings.store.at(number)
        count = int(setting["n_starts"])
        if count < 2:
            continue
        setting = setting.isel(start=slice(count))
        indices = np.arange(count)
        converged = setting["converged"].values
        figure, (left, right) = panels(2, height=2.6)
        objective = setting["objective"].values
        accepted = setting["accepted"].values
        residual = np.maximum(setting["residual"].values, _LEAST_RESIDUAL)
        kinds = {
            "converged": (indices[converged][thinned(count)], {"marker": ".", "color": "C0"}),
            "not converged": (indices[~converged][thinned(count)], {"marker": "x", "color": "C3"}),
            "accepted": (indices[accepted], {"marker": "o", "color": "k", "mfc": "none"}),
        }
        for axes, values in ((left, objective), (right, residual)):
            for label, (subset, style) in kinds.items():
                axes.plot(
                    subset, values[subset], ls="", label=label if len(subset) else None, **style
                )
            axes.set_xlabel("start")
        low, high = np.nanmin(objective), np.nanmax(objective)
        margin = max(0.08 * (high - low), 1e-3 * abs(low), 1e-12)
        left.set(ylabel="objective", ylim=(low - margin, high + margin))
        left.ticklabel_format(axis="y", useOffset=False)
        right.set_ylabel("residual")
        log_scale(right, "y")
        right.set_ylim(right.get_ylim() * np.array([0.1, 10]))  # space for two labelled decades
        legend_above(figure, left)
        name = findings.study.describe(number) or "the only setting"
        reason = "" if number in numbers else ", which has the most basins"
        yield Picture.of(figure, f"Where each start ended, for {name}{reason}.")


def convergence(findings: Findings, answers: list[Answer]) -> Iterator[Picture]:
    if "objective_history" not in findings.data:
        return
    figure, all_axes = panels(len(answers))
    for axes, answer in zip(all_axes, answers, strict=True):
        setting = findings.store.at(answer.winners[0])
        count = int(setting["n_starts"])
        least = float(setting["best_objective"])
        floor = EPS * (abs(least) or 1)
        best = int(np.nanargmin(setting["objective"].values))
        drawn = np.union1d(np.arange(count)[thinned(count, _MOST_CURVES)], best)
        excess = np.maximum(setting["objective_history"][drawn].values - least, floor)
        axes.plot(excess[drawn != best].T, color="C0", lw=0.7, alpha=0.35)
        axes.plot(excess[drawn == best].T, ".-", color="C3", lw=1.2, markersize=3)
        log_scale(axes, "y")
        axes.set(xlabel="iteration", ylabel="objective above the least found")
        axes.set_title(panel_title(answer.group))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    yield Picture.of(
        figure,
        f"How the starts of the selected setting converge: at most {_MOST_CURVES} of them, with "
        "the best in red. A curve that levels off has found another basin, and the bottom is "
        "rounding. A squared loss takes one step.",
    )


def basins(findings: Findings) -> Iterator[Picture]:
    counts = findings.store.flat("basins")[findings.store.flat("n_starts") > 1]
    if len(counts) < 2 or counts.max() < 2:
        return
    figure, (axes,) = panels(1, height=2.4)
    axes.bar(*np.unique(counts, return_counts=True))
    axes.set(xlabel="basins found", ylabel="settings")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    yield Picture.of(figure, "How many distinct minima the starts of a setting ended in.")


def objective_slice(model: StoredModel) -> Iterator[Picture]:
    estimator = model.estimator
    case = model.case
    is_plain = case.source.weights is None and case.source.errors is None
    if not (hasattr(estimator, "problem") and is_plain):
        return
    best = estimator.function_.coef
    if not 2 <= len(best) <= _MOST_SLICED:
        return
    problem = estimator.problem(case.inputs.X, case.labels.y)
    try:
        radius = half_width(problem)
        span = "across the cube (3.49)"
    except InputError:
        radius = 3 * np.abs(best).max() + 1
        span = "near the minimiser"
    first, second = np.meshgrid(*[np.linspace(-radius, radius, 25)] * 2)
    pairs = zip(first.flat, second.flat, strict=True)
    values = np.reshape([problem.objective([a, b, *best[2:]]) for a, b in pairs], first.shape)
    figure, (axes,) = panels(1, height=4, projection="3d", computed_zorder=False)
    axes.plot_surface(first, second, values, cmap="viridis", alpha=0.85)
    axes.scatter(best[0], best[1], problem.objective(best), color="C3", s=40)
    axes.set(xlabel="coefficient 1", ylabel="coefficient 2", title=short(model.setting, 70))
    axes.set_zlabel("objective")
    axes.locator_params(nbins=4)
    axes.set_box_aspect(None, zoom=0.88)
    yield Picture.of(
        figure,
        f"The objective {span} along its first two coefficients, with the others at the minimiser "
        "(red). A slice can look convex where the whole is not.",
    )
