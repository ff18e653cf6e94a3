"""A store's summary for the terminal."""

import numpy as np

from lmv.pipeline.report.findings import Answer, Findings, spread
from lmv.pipeline.store.read import Store


def summary_lines(store: Store, most: int = 30, in_full: bool = True) -> list[str]:
    findings = Findings(store)
    lines = [f"{store.path.stem}: {findings.tally()}"]
    for answer in findings.answers(most):
        lines += _answer_lines(findings, answer, in_full)
    if (more := len(findings.groups) - most) > 0:
        lines.append(f"  and {more:,} more values of the compared keys, in the store")
    for count, setting, message in findings.failures()[:most]:
        lines.append(f"  failed ({count:,}, first {setting}): {message}")
    lines += [f"  a baseline failed: {message}" for message in findings.baseline_failures()]
    lines += [f"  {note}" for note in findings.approximations()]
    if in_full:
        verdicts = ", ".join(f"{n:,} {verdict}" for verdict, n in findings.verdicts().most_common())
        largest = np.fmax.reduce(store.flat("lebesgue_constant"))
        lines.append(f"  admissibility: {verdicts}; largest Lebesgue value found {largest:.4g}")
    return lines


def _answer_lines(findings: Findings, answer: Answer, in_full: bool) -> list[str]:
    errors = answer.test if answer.tested else answer.validation
    others = ", ".join(f"{name} {spread(e)}" for name, e in errors.items() if name != "lmv")
    group = f"{answer.group}: " if answer.group else ""
    kind = f"{'test' if answer.tested else 'validation'} {findings.metric}"
    lines = [
        f"  {group}selected {answer.setting or 'the only setting'}",
        f"    {kind} {spread(errors['lmv'])} ({others})",
    ]
    if in_full or findings.study.size == 1:
        first, flat = answer.winners[0], findings.store.flat
        lines.append(
            f"    objective {flat('best_objective')[first]:.10g}, "
            f"residual {flat('best_residual')[first]:.1e}, "
            f"{'certified' if flat('certified')[first] else 'not certified'}, "
            f"{flat('admissibility')[first]}"
        )
    if in_full and answer.tested:
        lines.append(f"    validation {findings.metric} {spread(answer.validation['lmv'])}")
    if answer.blind:
        lines.append(
            "    too few labels to validate: this is the middle of the sweep, and no choice"
        )
    elif answer.edges:
        lines.append(f"    on the sweep's edge: {', '.join(answer.edges)}")
    return lines
