"""The report: one HTML page that needs no other file."""

import io
import json
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from lmv.fitting.prediction import UNCALIBRATED
from lmv.pipeline.report import (
    fields,
    fit_figures,
    solver_figures,
    sweep_figures,
    uncertainty_figures,
    words,
)
from lmv.pipeline.report.experiments import conclusions, experiments
from lmv.pipeline.report.findings import Answer, Findings, spread
from lmv.pipeline.report.pages import drawn, filled
from lmv.pipeline.report.solves import solve_facts
from lmv.pipeline.store.model import model_at
from lmv.pipeline.store.read import Store
from lmv.solution import Status

_MOST_ANSWERS = 24
_MOST_FEATURED = 3


def render(path: Path) -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", UNCALIBRATED)  # the page says so itself
        return _render(path)


def _render(path: Path) -> str:
    findings = Findings(Store(path))
    answers = findings.answers(_MOST_ANSWERS)
    picks = np.linspace(0, len(answers) - 1, min(len(answers), _MOST_FEATURED))
    featured = [answers[round(pick)] for pick in picks]
    made = experiments(findings)
    drawings = [experiment.pictures() for experiment in made]
    search = [
        solver_figures.starts(findings, featured),
        solver_figures.convergence(findings, featured),
        solver_figures.basins(findings),
    ]
    predicts = findings.judges_predictions(answers)
    numbers = [int(answer.winners[0]) for answer in featured[: None if predicts else 1]]
    models = [model_at(findings.store, number) for number in numbers]
    search.append(solver_figures.objective_slice(models[0]))
    if findings.about_solves:
        sections = {"solves": drawings + search}
    else:
        sections = {"search": search, "admissibility": drawings}
    if predicts:
        sections |= {
            "answer": [sweep_figures.against_baselines(findings, answers)],
            "sweep": [
                sweep_figures.errors_by_key(findings),
                sweep_figures.paths(findings, featured),
            ],
            "fit": [fit_figures.against_labels(featured), *map(fields.over_inputs, models)],
            "uncertainty": [
                uncertainty_figures.intervals(featured),
                uncertainty_figures.calibration(featured, models),
            ],
            "importance": [uncertainty_figures.importances(featured)],
        }
    details = [_details(findings, answer) for answer in answers]
    return filled(
        "page",
        name=path.stem,
        findings=findings,
        rows=list(zip(answers, details, strict=True)),
        tested=any(answer.tested for answer in answers),
        predicts=predicts,
        conclusions=conclusions(findings, made),
        facts=solve_facts(findings),
        figures=defaultdict(list, drawn(sections)),
        spread=spread,
        featured=featured,
        words=words,
        study=_as_yaml(json.loads(findings.data.attrs["study"])),
    )


def _details(findings: Findings, answer: Answer) -> dict[str, Any]:
    """The scalars of the first seed's selected setting."""
    setting = findings.store.at(answer.winners[0])
    values = {str(name): value.values.item() for name, value in setting.items() if not value.dims}
    return values | {"best_status": Status(values["best_status"]).name.lower().replace("_", " ")}


def _as_yaml(content: Any) -> str:
    text, yaml = io.StringIO(), YAML()
    yaml.default_flow_style = None
    yaml.dump(content, text)
    return text.getvalue()
