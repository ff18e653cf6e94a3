"""A store's line in the table of studies."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmv.pipeline.report.comparison import Comparison
from lmv.pipeline.report.findings import Answer, Findings
from lmv.pipeline.report.overview import Overview
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.summary import parts_of, read_summary
from lmv.pipeline.store.swap import attributes, is_summary

_NONE = "–"
_LONGEST_NAME = 15


class _ErrorCells(NamedTuple):
    """The cells of lmv's error and the best baseline's, and what they measure."""

    lmv: str = _NONE
    baseline: str = _NONE
    measure: str = ""


def overview_of(path: Path, lost: int = 0) -> Overview:
    """The line of a study or a summary. A summary's error is lmv's mean rank on its data sets.

    `lost` counts the settings of the data sets that have no store, since all of them failed.
    """
    totals = []
    remarks = set[str]()
    for store in parts_of(path).values() if is_summary(path) else [path]:
        findings = Findings(Store(store))
        flat = findings.store.flat
        totals.append(
            [
                findings.study.size,
                findings.failed.sum(),
                flat("admissible").sum(),
                np.fmin.reduce(flat("best_objective")),
                np.fmax.reduce(flat("best_residual")),
            ]
        )
        remarks |= _remarks(findings)
    settings, failed, admissible, objectives, residuals = np.transpose(totals)
    if is_summary(path):
        comparison = Comparison(read_summary(path))
        errors = _ranks(comparison)
        remarks |= {"failures"} if comparison.failures else set()
    else:
        errors = _errors(findings)
    cells = [
        f"{settings.sum() + lost:,.0f}",
        f"{failed.sum() + lost:,.0f}",
        f"{objectives.min():.4g}",
        f"{residuals.max():.0e}",
        f"{admissible.sum():,.0f}/{settings.sum() - failed.sum():,.0f}",
    ]
    fingerprint = attributes(path)["fingerprint"]
    return Overview(
        [*cells, errors.lmv, errors.baseline], errors.measure, sorted(remarks), fingerprint
    )


def _remarks(findings: Findings) -> set[str]:
    kinds = {
        "failures": findings.failed.any() or findings.follow_up_failures(),
        "solves that did not converge": findings.stopped.any(),
        "approximations": findings.approximations(),
        "notes on the data": findings.data_notes(),
    }
    return {kind for kind, occurs in kinds.items() if occurs}


def _featured(findings: Findings) -> Answer:
    """The compared values that validate best, so that no test label takes part in the choice.

    Errors on other rows cannot compete, so a key that changes the rows takes its largest value.
    """
    study = findings.study
    groups = findings.groups
    for axis in study.axes_with(["labelled", "generator"]):
        labels = [study.axes[axis].labels[study.place(winners[0])[axis]] for winners in groups]
        largest = max(labels)
        groups = [
            winners for winners, label in zip(groups, labels, strict=True) if label == largest
        ]
    return Answer(
        findings.store, min(groups, key=lambda winners: findings.store.ranking[winners].mean())
    )


def _errors(findings: Findings) -> _ErrorCells:
    store = findings.store
    answer = _featured(findings)
    if not (answer.has_verdict and findings.judges_predictions([answer])):
        return _ErrorCells()
    seeds = ~np.isnan(answer.errors["lmv"])
    # A score is named, so that nobody takes it for an error.
    metric = f"{findings.metric} " * (store.metric.sign < 0)
    error = f"{metric}{answer.errors['lmv'][seeds].mean():.3g}{'*' * (not answer.tested)}"
    baseline = _NONE
    if name := answer.best_baseline:
        baseline = f"{answer.errors[name][seeds].mean():.3g} {name[:_LONGEST_NAME]}"
    where = f", for {answer.group}" * bool(answer.group)
    return _ErrorCells(error, baseline, f"{answer.role} {findings.overall}{where}")


def _ranks(comparison: Comparison) -> _ErrorCells:
    ranks = np.mean([block.ranks for block in comparison.blocks] or [np.full(1, np.nan)], axis=0)
    if np.isnan(ranks[0]) or np.isnan(ranks[1:]).all():
        return _ErrorCells()
    rival = 1 + int(np.nanargmin(ranks[1:]))
    validated = "*" * ("validation" in comparison.roles)
    baseline = f"{ranks[rival]:.1f} {comparison.methods[rival][:_LONGEST_NAME]}"
    return _ErrorCells(f"rank {ranks[0]:.1f}{validated}", baseline, "mean rank over the data sets")
