"""The report: one HTML page that needs no other file."""

import io
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from ruamel.yaml import YAML

from lmv.pipeline.report import (
    fields,
    fit_figures,
    solver_figures,
    sweep_figures,
    uncertainty_figures,
    words,
)
from lmv.pipeline.report.admissibility_map import admissibility_map
from lmv.pipeline.report.drawing import STYLE, Picture
from lmv.pipeline.report.findings import Answer, Findings, spread
from lmv.pipeline.store.model import model_at
from lmv.pipeline.store.read import Store
from lmv.solution import Status

_MOST_ANSWERS = 24
_MOST_FEATURED = 3
_DRAWING = threading.Lock()  # Matplotlib's settings are global, and rules run in threads


def render(path: Path) -> str:
    findings = Findings(Store(path))
    answers = findings.answers(_MOST_ANSWERS)
    picks = np.linspace(0, len(answers) - 1, min(len(answers), _MOST_FEATURED))
    featured = [answers[round(pick)] for pick in picks]
    models = [model_at(findings.store, int(answer.winners[0])) for answer in featured]
    sections = {
        "answer": [sweep_figures.against_baselines(findings, answers)],
        "sweep": [sweep_figures.errors_by_key(findings), sweep_figures.paths(findings, featured)],
        "search": [
            solver_figures.starts(findings, featured),
            solver_figures.basins(findings),
            solver_figures.objective_slice(models[0]),
        ],
        "fit": [fit_figures.against_labels(featured), *map(fields.over_inputs, models)],
        "uncertainty": [
            uncertainty_figures.intervals(featured),
            uncertainty_figures.calibration(featured, models),
        ],
        "importance": [uncertainty_figures.importances(featured)],
        "admissibility": [admissibility_map(findings)] * findings.needs_admissibility,
    }
    with _DRAWING, matplotlib.rc_context(STYLE):
        figures = {name: list(_drawn(drawings)) for name, drawings in sections.items()}
    # Escaping is on for everything, so users' names and messages stay text.
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    details = [_details(findings, answer) for answer in answers]
    return pages.get_template("page.html.jinja").render(
        name=path.stem,
        findings=findings,
        rows=list(zip(answers, details, strict=True)),
        tested=any(answer.tested for answer in answers),
        meanings=dict.fromkeys(findings.meaning(row["admissibility"]) for row in details),
        figures=figures,
        spread=spread,
        featured=featured,
        words=words,
        study=_as_yaml(json.loads(findings.data.attrs["study"])),
    )


def _drawn(drawings: list[Iterator[Picture]]) -> Iterator[Picture]:
    """A figure that cannot be drawn leaves its reason, and does not cost the page."""
    for pictures in drawings:
        try:
            yield from pictures
        except Exception as error:
            yield Picture(f"A figure could not be drawn: {error}", "")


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
