"""Figures of a selected model against the labels."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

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

_MOST_CLASSES = 40


def against_labels(answers: list[Answer]) -> Iterator[Picture]:
    if not answers[0].store.metric.classes:
        yield _scatter(answers)
    elif answers[0].targets and answers[0].judged:
        yield _confusion(answers)


def _scatter(answers: list[Answer]) -> Picture:
    chosen = [(answer, target) for target in answers[0].targets or [0] for answer in answers][
        :MOST_PANELS
    ]
    figure, all_axes = panels(len(chosen), height=3)
    for axes, (answer, target) in zip(all_axes, chosen, strict=True):
        role = answer.each("role")[0]
        observed = answer.exact[0]
        predicted = answer.each("prediction")[0]
        kinds = {"fitted": (np.where(role == "labelled", observed, np.nan), predicted)}
        if judged := answer.judged:
            first_seed = slice(len(role))
            kinds[answer.role] = judged[0][first_seed], judged[1][first_seed]
        for (label, (x, y)), colour in zip(kinds.items(), ("0.55", "C1"), strict=False):
            rows = np.flatnonzero(~np.isnan(x[:, target]))
            rows = rows[thinned(len(rows))]
            axes.plot(x[rows, target], y[rows, target], ".", alpha=0.7, color=colour, label=label)
        ends = [*axes.get_xlim(), *axes.get_ylim()]
        axes.plot(*[[min(ends), max(ends)]] * 2, color="k", lw=0.6)
        name = short(answer.names[target], 24)
        axes.set(xlabel=f"observed {name}", ylabel=f"predicted {name}")
        axes.set_title(panel_title(answer.group))
    legend_above(figure, all_axes[0])
    caption = "Predicted against observed values, for the first seed. The fit saw the grey ones."
    caption += " Censored labels are left out." * answers[0].is_censored
    return Picture.of(figure, caption + answers[0].parts_remark)


def _confusion(answers: list[Answer]) -> Picture:
    figure, all_axes = panels(len(answers), height=3.4)
    for axes, answer in zip(all_axes, answers, strict=True):
        observed, predicted = answer.judged
        scored = observed != ""
        observed = observed[scored]
        predicted = predicted[scored]
        commonest = Counter([*observed, *predicted]).most_common(_MOST_CLASSES)
        names = sorted(name for name, _ in commonest)
        pairs = Counter(zip(observed, predicted, strict=True))
        counts = np.array([[pairs[row, column] for column in names] for row in names])
        axes.imshow(np.sqrt(counts), cmap="Blues", aspect="auto")
        for (row, column), count in np.ndenumerate(counts) if len(names) <= 12 else ():
            colour = "w" if count > counts.max() / 2.5 else "k"
            axes.text(column, row, count or "", ha="center", va="center", size=8, color=colour)
        labels = [short(name, 12) for name in names]
        upright = max(map(len, labels)) > 2
        axes.set_xticks(range(len(names)), labels, rotation=90 * upright, size=7)
        axes.set_yticks(range(len(names)), labels, size=7)
        axes.set(xlabel="predicted", ylabel="observed", title=panel_title(answer.group))
    return Picture.of(figure, f"The confusion matrix of the {answer.role} rows of all seeds.")
