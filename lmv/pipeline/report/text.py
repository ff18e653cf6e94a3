"""A store's summary for the terminal."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmv.arrays import Array
from lmv.pipeline.report.comparison import Comparison
from lmv.pipeline.report.findings import Answer, Findings, spread
from lmv.pipeline.report.words import MOST_TARGETS, sentences
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.summary import read_summary
from lmv.pipeline.store.swap import is_summary, steadily

_WIDTH = 100


def store_lines(path: Path, most: int = 30, in_full: bool = True) -> list[str]:
    """Of a study's store or of a summary."""

    def read() -> list[str]:
        if is_summary(path):
            return _comparison_lines(path, most)
        return summary_lines(Store(path), most, in_full)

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
        *(line for own in notes for line in _wrapped(own)),
    ]


def _wrapped(note: str) -> list[str]:
    return textwrap.wrap(note, _WIDTH, initial_indent="  ", subsequent_indent="    ")


def summary_lines(store: Store, most: int = 30, in_full: bool = True) -> list[str]:
    findings = Findings(store)
    lines = [f"{store.path.stem}: {findings.tally()}"]
    for answer in findings.answers(most):
        lines += _answer_lines(findings, answer, in_full)
    if (more := len(findings.groups) - most) > 0:
        lines.append(f"  and {more:,} more values of the compared keys, in the store")
    for count, setting, message in findings.failures()[:most]:
        lines.append(f"  failed ({count:,}, first {setting}): {message}")
    notes = *findings.data_notes(), *findings.follow_up_failures(), *findings.approximations()
    for note in notes:
        lines += _wrapped(note)
    if in_full:
        lines.append(f"  solver: {findings.certificates()}")
    if in_full and findings.needs_admissibility:
        verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in findings.verdicts().most_common())
        largest = np.fmax.reduce(store.flat("lebesgue_constant"))
        lines.append(f"  admissibility: {verdicts}; largest Lebesgue value found {largest:.4g}")
    return lines


def _answer_lines(findings: Findings, answer: Answer, in_full: bool) -> list[str]:
    group = f"{answer.group}: " if answer.group else ""
    lines = list(_error_lines(findings, answer))
    if in_full and answer.tested:
        lines.append(f"validation {findings.overall} {spread(answer.validation['lmv'])}")
    # Many answers would bury their numbers under words.
    for sentence in sentences(answer)[: None if in_full or len(findings.groups) == 1 else 1]:
        lines += textwrap.wrap(sentence, _WIDTH - 4, subsequent_indent="  ", break_long_words=False)
    if in_full or findings.study.size == 1:
        first, flat = answer.winners[0], findings.store.flat
        verdict = f", {flat('admissibility')[first]}" if findings.needs_admissibility else ""
        lines.append(
            f"solver: objective {flat('best_objective')[first]:.10g}, "
            f"residual {flat('best_residual')[first]:.1e}, "
            f"global minimum {'certified' if flat('certified')[first] else 'not proved'}{verdict}"
        )
    if answer.blind:
        lines.append("too few labels to validate: this is the middle of the sweep, and no choice")
    elif answer.edges:
        lines.append(f"on the sweep's edge: {', '.join(answer.edges)}")
    selected = f"  {group}selected {answer.setting or 'the only setting'}"
    return [selected, *(f"    {line}" for line in lines)]


def _error_lines(findings: Findings, answer: Answer) -> Iterator[str]:
    if len(answer.targets) > 1:
        how = ", each over its spread" * findings.store.metric.has_unit
        yield _with_baselines(f"all targets{how}: {answer.role} {findings.overall}", answer.errors)
    for t, target in list(answer.targets.items())[:MOST_TARGETS]:
        name = f"{target}: " * (findings.data.sizes["target"] > 1)
        errors = answer.of_target(t) if len(answer.targets) > 1 else answer.errors
        yield _with_baselines(f"{name}{answer.role} {findings.metric}", errors)
    if (more := len(answer.targets) - MOST_TARGETS) > 0:
        yield f"and {more:,} more targets, in the store"


def _with_baselines(what: str, errors: dict[str, Array]) -> str:
    others = ", ".join(f"{name} {spread(e)}" for name, e in errors.items() if name != "lmv")
    return f"{what} {spread(errors['lmv'])}" + f" ({others})" * bool(others)
