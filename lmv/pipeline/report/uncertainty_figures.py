"""Figures of the selected models' intervals, calibration and input importances."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, PercentFormatter

from lmv.arrays import Array
from lmv.fitting.prediction import require_assessed
from lmv.pipeline.report.drawing import (
    MOST_PANELS,
    Picture,
    legend_above,
    panel_title,
    panels,
    short,
    thinned,
)
from lmv.pipeline.report.findings import Answer
from lmv.pipeline.report.words import shares
from lmv.pipeline.run.assessment import LEVEL
from lmv.pipeline.store.predictor import StoredModel

_MOST_BARS = 15
_MOST_ROWS = 200  # More intervals than this cannot be told apart.
_BINS = 8
_ROWS_PER_BIN = 15


def intervals(answers: list[Answer]) -> Iterator[Picture]:
    if "prediction_lower" not in answers[0].store.data:
        return
    chosen = [(answer, t) for t in answers[0].targets for answer in answers][:MOST_PANELS]
    if not chosen:
        return
    figure, all_axes = panels(len(chosen), height=3, width=9)
    role = "test" if answers[0].tested else "labelled"
    noun = "labels" if answers[0].store.study.has_curves or answers[0].parts_remark else "rows"
    for axes, (answer, target) in zip(all_axes, chosen, strict=True):
        names = "role", "observed", "prediction", "prediction_lower", "prediction_upper"
        roles, observed, predicted, lower, upper = (
            answer.each(name)[0, :, target] for name in names
        )
        rows = np.flatnonzero(roles == role)
        rows = rows[np.argsort(predicted[rows])][thinned(len(rows), _MOST_ROWS)]
        observed, predicted, lower, upper = (
            observed[rows],
            predicted[rows],
            lower[rows],
            upper[rows],
        )
        x = np.arange(len(rows))
        width = min(6, 250 / min(len(chosen), 3) / max(len(rows), 1))
        axes.vlines(x, lower, upper, color="C0", alpha=0.3, lw=width, label=f"{LEVEL:.0%} interval")
        axes.plot(x, predicted, color="C0", lw=1, label="prediction")
        outside = (observed < lower) | (observed > upper)
        axes.plot(x[~outside], observed[~outside], ".", color="0.2", ms=4, label="label inside")
        axes.plot(x[outside], observed[outside], "x", color="C3", ms=4, label="label outside")
        axes.set(xticks=[], xlabel=f"{role} {noun}, by prediction", title=panel_title(answer.group))
        axes.set_ylabel(short(answer.names[target], 24))
    legend_above(figure, all_axes[0])
    seen = " The fit has seen these labels, so other rows' intervals are wider." * (role != "test")
    yield Picture.of(
        figure, f"The intervals with the labels, for the first seed.{seen}{answers[0].parts_remark}"
    )


def calibration(answers: list[Answer], models: list[StoredModel]) -> Iterator[Picture]:
    store = answers[0].store
    tested = answers[0].tested
    if not all(model.is_assessed for model in models) or not answers[0].targets:
        return
    figure, all_axes = panels(len(answers), height=3.2, width=1.8 + 3 * len(answers))
    for axes, answer, model in zip(all_axes, answers, models, strict=True):
        axes.plot([0, 1], [0, 1], color="k", lw=0.6)
        (_reliability if store.metric.classes else _coverage)(axes, answer, model)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), aspect="equal", title=panel_title(answer.group))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    labels = "the test labels of all seeds" if tested else "labels while they were hidden"
    optimistic = "" if tested else " The same labels shaped the model, so this is optimistic."
    if getattr(models[0].estimator, "class_weight", None):
        optimistic += " With class weights, the probabilities are those of classes so weighted."
    caption = f"Calibration on {labels}. Below the diagonal, lmv is surer than it should be."
    yield Picture.of(figure, caption + optimistic)


def _coverage(axes: Any, answer: Answer, model: StoredModel) -> None:
    if answer.tested:
        levels = np.concatenate(answer.each("covering_level"))
    else:
        levels = require_assessed(model.assessment).hidden_levels()
        levels = np.concatenate(
            levels.reshape(len(levels), len(answer.names), -1).transpose(2, 0, 1)
        )
    grid = np.linspace(0, 0.99, 100)
    for t, target in list(answer.targets.items())[:MOST_PANELS]:
        known = np.sort(levels[~np.isnan(levels[:, t]), t])
        if len(known):
            coverage = np.searchsorted(known, grid, side="right") / len(known)
            axes.plot(grid, coverage, label=f"{short(target, 16)}, {len(known):,} labels")
    axes.set(xlabel="level of the interval", ylabel="labels inside")
    if axes.get_legend_handles_labels()[1]:
        axes.legend(loc="lower right", handlelength=1)


def _reliability(axes: Any, answer: Answer, _: StoredModel) -> None:
    observed, predicted = answer.judged
    name = "probability" if answer.tested else "validation_probability"
    scored = observed[:, 0] != ""
    confidence = answer.each(name).max(axis=-1).ravel()[scored]
    correct = (observed == predicted)[scored, 0]
    order = np.argsort(confidence)
    bins = np.array_split(order, np.clip(len(confidence) // _ROWS_PER_BIN, 1, _BINS))
    x, y = np.array([[confidence[rows].mean(), correct[rows].mean()] for rows in bins]).T
    axes.plot(x, y, "o-", ms=4, label=f"{len(confidence):,} rows in {len(bins)} equal parts")
    axes.set(xlabel="probability of the predicted class", ylabel="share that is right")
    axes.legend(loc="lower right")


def importances(answers: list[Answer]) -> Iterator[Picture]:
    for name, noun in (("importance", "inputs"), ("view_importance", "views")):
        all_shares = [(answer, shares(answer, name)) for answer in answers]
        shown = [(answer, by_name) for answer, by_name in all_shares if len(by_name) > 1]
        if not shown:
            continue
        most = max(len(by_name) for _, by_name in shown)
        figure, all_axes = panels(len(shown), height=0.9 + 0.22 * min(most, _MOST_BARS))
        for axes, (answer, by_name) in zip(all_axes, shown, strict=True):
            _bars(axes, dict(list(by_name.items())[:_MOST_BARS]))
            axes.set_title(panel_title(answer.group))
        opening = f"The first {_MOST_BARS} of {most:,}" if most > _MOST_BARS else "The"
        seeds = " Strokes are seeds." * (len(answers[0].winners) > 1)
        how = (
            "by how far the predictions move when one is shuffled. This tells what the model "
            "uses, and no cause: inputs that say the same share their part"
        )
        yield Picture.of(
            figure,
            f"{opening} {noun}, {how if noun == 'inputs' else 'each as its inputs'}.{seeds}",
        )


def _bars(axes: Any, values: dict[str, Array]) -> None:
    places = range(len(values))
    axes.barh(places, [by_seed.mean() for by_seed in values.values()], color="C0", alpha=0.7)
    for place, by_seed in enumerate(values.values()):
        axes.plot(
            by_seed,
            np.full(len(by_seed), place),
            "|" if len(by_seed) > 1 else " ",
            color="0.2",
            ms=5,
        )
    axes.set_yticks(places, [short(name, 20) for name in values])
    axes.set(ylim=(len(values) - 0.5, -0.5), xlim=(0, None), xlabel="share")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
