"""A store's summary for the terminal."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmv.arrays import Array
from lmv.pipeline.report.comparison import Comparison
from lmv.pipeline.report.experiments import conclusions, experiments
from lmv.pipeline.report.findings import Answer, Findings, spread
from lmv.pipeline.report.overview import wrapped
from lmv.pipeline.report.solves import solve_facts
from lmv.pipeline.report.words import MOST_TARGETS, sentences
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.summary import read_summary
from lmv.pipeline.store.swap import is_summary, steadily

# At most this many values of the compared keys, and kinds of failure, are printed.
_MOST = 30
_MOST_IN_BRIEF = 6
_MOST_IN_WORDS = 4  # The sentences of more values than this would not fit a screen.


def store_lines(path: Path, in_full: bool = True) -> list[str]:
    """The lines for a study's store or for a summary. A run ends with the brief form."""

    def read() -> list[str]:
        if is_summary(path):
            return _comparison_lines(path, _MOST if in_full else _MOST_IN_BRIEF)
        return summary_lines(Store(path), in_full)

    return steadily(path, read)


def _comparison_lines(path: Path, most: int) -> list[str]:
    comparison = Comparison(read_summary(path))
    notes = []
    for block in comparison.blocks[:most]:
        order = np.argsort(block.ranks)[: np.isfinite(block.ranks).sum()]
        ranks = ", ".join(f"{block.methods[k]} {block.ranks[k]:.2f}" for k in order)
        notes.append(
            f"{block.name and f'{block.name}: '}{comparison.verdict(block)} Ranks: {ranks}."
        )
    notes += [*comparison.split_notes(), *comparison.failures[:most]]
    return [
        f"{path.stem}: {comparison.tally()}",
        *(line for note in notes for line in wrapped(note, 2)),
    ]


def summary_lines(store: Store, in_full: bool = True) -> list[str]:
    findings = Findings(store)
    most = _MOST if in_full else _MOST_IN_BRIEF
    answers = findings.answers(most)
    solves = [f"{label}: {text}" for label, text in solve_facts(findings).items()]
    predictions = []
    if findings.judges_predictions(answers):
        for answer in answers:
            predictions += _answer_lines(findings, answer, in_full)
        more = len(findings.groups) - most
        if more > 0:
            predictions.append(f"  and {more:,} more values of the compared keys, in the store")
    if findings.about_solves:
        lines = _paragraphs([*conclusions(findings, experiments(findings)), *solves]) + predictions
    else:
        lines = predictions + _paragraphs(solves if in_full or len(answers) == 1 else [])
    failures = [
        f"failed ({count:,}, first {setting}): {message}"
        for count, setting, message in findings.failures()[:most]
    ]
    title = f"{store.path.stem}: {findings.tally()}"
    return [title, *lines, *_paragraphs([*failures, *findings.notes()])]


def _paragraphs(texts: list[str], indent: int = 2) -> list[str]:
    return [line for text in texts for line in wrapped(text, indent)]


def _answer_lines(findings: Findings, answer: Answer, in_full: bool) -> list[str]:
    if in_full:
        lines = list(_error_lines(findings, answer))
        if answer.tested:
            lines.append(f"validation {findings.overall} {spread(answer.validation['lmv'])}")
        lines += sentences(answer)
    else:
        lines = _brief_lines(findings, answer)
    if answer.unvalidated:
        lines.append("too few labels to validate: this is the middle of the sweep, and no choice")
    elif answer.edges:
        lines.append(f"on the sweep's edge: {', '.join(answer.edges)}")
    group = f"{answer.group}: " if answer.group else ""
    selected = f"{group}selected {answer.setting or 'the only setting'}"
    return wrapped(selected, 2) + _paragraphs(lines, 4)


def _brief_lines(findings: Findings, answer: Answer) -> list[str]:
    """The more answers there are, the less each says, so that all fit one screen."""
    errors = {
        model: values
        for model, values in answer.errors.items()
        if model in ("lmv", answer.best_baseline)
    }
    line = _with_baselines(f"{answer.role} {findings.overall}", errors)
    if len(answer.targets) > 1:
        targets = list(answer.targets.items())[:MOST_TARGETS]
        by_target = ", ".join(f"{name} {spread(answer.of_target(t)['lmv'])}" for t, name in targets)
        line += f"; {findings.metric} of {by_target}"
    if len(findings.groups) > _MOST_IN_WORDS:
        return [line]
    has_room = len(findings.groups) == 1 and not findings.about_solves
    return [line, *sentences(answer)[: None if has_room else 1]]


def _error_lines(findings: Findings, answer: Answer) -> Iterator[str]:
    if len(answer.targets) > 1:
        how = ", each over its spread" * findings.store.metric.has_unit
        yield _with_baselines(f"all targets{how}: {answer.role} {findings.overall}", answer.errors)
    for t, target in list(answer.targets.items())[:MOST_TARGETS]:
        name = f"{target}: " * (findings.data.sizes["target"] > 1)
        errors = answer.of_target(t) if len(answer.targets) > 1 else answer.errors
        yield _with_baselines(f"{name}{answer.role} {findings.metric}", errors)
    more = len(answer.targets) - MOST_TARGETS
    if more > 0:
        yield f"and {more:,} more targets, in the store"


def _with_baselines(what: str, errors: dict[str, Array]) -> str:
    others = ", ".join(f"{name} {spread(e)}" for name, e in errors.items() if name != "lmv")
    return f"{what} {spread(errors['lmv'])}" + f" ({others})" * bool(others)
