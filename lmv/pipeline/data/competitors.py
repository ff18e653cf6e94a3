"""What a study's model is held against: the standard baselines, and its own `competitors`."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmv.errors import InputError, LimitError, within
from lmv.estimators.base import MODELS, Model, checked_spec
from lmv.metrics import METRICS
from lmv.pipeline.data import foreign
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.study.imports import Imports
from lmv.pipeline.study.schema import BASELINES, SECTION
from lmv.pipeline.study.settings import Study, filled, root
from lmv.pipeline.study.sweep import MAX_SETTINGS, from_the_middle, read_axes, show
from lmv.rules import MAPPING, NONE, YES_OR_NO, whole
from lmv.specs import require_known

MAX_COMPETITOR_SETTINGS = 10_000
CONSTANT = "constant"

Keys = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Competitor:
    sections: list[Keys]
    """Its keys at each of its settings, from the middle of its sweep outwards."""
    words: list[str]
    """The swept values of each."""
    kind: ModelBuilder | None = None
    """Only a model of lmv has one."""
    semi_supervised: bool | None = None
    """None leaves it to the estimator's class."""
    most_left_out: float = math.inf
    """Up to this many rows, it is fitted again for each where the study leaves one out."""
    standardize: bool = False
    """Whether its inputs are standardised even where the study's are not."""


def competitors_of(kind: ModelBuilder, imports: Imports) -> dict[str, Competitor]:
    """The standard ones first. Their keywords are checked, which needs no data."""
    competitors = {CONSTANT: Competitor([{"type": CONSTANT}], [""])}
    for name, spec in _standard(kind).items():
        competitors[name] = _read(spec, kind, imports, most_left_out=10)
    competitors["linear"] = replace(competitors["linear"], standardize=True)
    competitors = {
        name: competitors[name] for name in competitors if name in kind.study.spec.baselines
    }
    for name, spec in kind.study.spec.competitors.items():
        if name in ("", "lmv", *BASELINES):
            raise InputError(f"competitors: lmv keeps the name {name!r} for itself. Rename yours.")
        place = f"competitors.{name}"
        spec = {"type": spec} if isinstance(spec, str) else MAPPING.check(place, spec)
        with within(place, "."):
            competitors[name] = _read(spec, kind, imports, most_left_out=200)
    splits = math.prod(kind.study.shape[i] for i in kind.study.compared)
    if (
        count := splits * sum(len(rival.words) for rival in competitors.values())
    ) > 5 * MAX_SETTINGS:
        raise LimitError(
            f"competitors: they make {count:,} settings with the seeds and compared values, and "
            f"the limit is {5 * MAX_SETTINGS:,}. Use fewer values."
        )
    return competitors


def _standard(kind: ModelBuilder) -> dict[str, Keys]:
    weights = {"class_weight": "balanced"} if kind.metric == "balanced_error" else {}
    ridge: Keys = {
        "kernel": {"type": "gaussian", "scale": "median"},
        "coupling": None,
        "gamma_w": 0,
    }
    ridge["likelihood"] = None  # or groups and limits would make it another model
    if kind.classifies:
        role, linear = "classifier", {"type": "LogisticRegression", "max_iter": 1000, **weights}
    else:
        alphas = np.geomspace(1e-4, 1e4, 17).tolist()
        role, linear = "regressor", {"type": "RidgeCV", "alphas": alphas, "alpha_per_target": True}
    return {
        "kernel_ridge": {"type": f"multiview_{role}", **ridge, **weights},
        "linear": linear | {"type": f"sklearn.linear_model.{linear['type']}"},
        "forest": {"type": f"lmv.estimators.forest.Forest{role.title()}", **weights},
    }


def _read(spec: Keys, main: ModelBuilder, imports: Imports, most_left_out: int) -> Competitor:
    if "type" not in spec:
        raise InputError("type: this key is missing. Give a class, such as sklearn.svm.SVR.")
    section = dict(spec)
    sweep = SECTION.check("sweep", section.pop("sweep", None))
    samples = (whole(1) | NONE).check("samples", section.pop("samples", None))
    if str(section["type"]) not in MODELS.types:
        with within("type"):
            if issubclass(cls := foreign.named_class(section["type"], imports), Model):
                section["type"] = cls.name
    if section["type"] in MODELS.types:
        kind = _lmv_competitor(section, sweep, samples, main)
        sections, words = _grid(kind.study.spec.model, sweep, samples)
        views = main.study.variants[0].view_patterns
        specs = [checked_spec(kind.estimator(keys, views, {})) for keys in sections]
        closed = all(each.closed_form and not main.learns(each, 2) for each in specs)
        return Competitor(sections, words, kind, None, math.inf if closed else most_left_out)
    semi = section.pop("semi_supervised", None)
    semi = None if semi is None else YES_OR_NO.check("semi_supervised", semi)
    sections, words = _grid(section, sweep, samples)
    for keys in sections:
        foreign.require_fitting(foreign.build(keys, imports, 0), METRICS[main.metric], main.metric)
    return Competitor(sections, words, None, semi, most_left_out)


def _lmv_competitor(
    section: Keys, sweep: Keys, samples: int | None, main: ModelBuilder
) -> ModelBuilder:
    """The builder of a study with this model in the main one's place."""
    data = main.study.section("data", main.study.place(0))
    content = {"data": data, "model": section, "starts": main.study.spec.starts}
    try:
        plain = ModelBuilder(Study(content))
    except InputError as error:
        raise InputError(str(error).removeprefix("model.")) from None
    if plain.classifies != main.classifies:
        what = "classes" if main.classifies else "numbers"
        raise InputError(f"type: {section['type']} predicts no {what}. Give a type that does.")
    with within("sweep", "."):
        for key in sweep:  # a key of `data` would change what it is compared on
            require_known(root(key), plain.keys, f"type {section['type']}")
    swept = Study(content | {"sweep": sweep, "samples": samples, "metric": main.metric})
    return ModelBuilder(Study(ModelBuilder(swept).resolved_study()))


def _grid(section: Keys, sweep: Keys, samples: int | None) -> tuple[list[Keys], list[str]]:
    axes = read_axes(sweep, samples)
    if (size := math.prod(shape := tuple(map(len, axes)))) > MAX_COMPETITOR_SETTINGS:
        raise LimitError(
            f"sweep: it makes {size:,} settings, and a competitor's limit is "
            f"{MAX_COMPETITOR_SETTINGS:,}. Use fewer values."
        )
    sections, words = [], []
    for number in from_the_middle(shape):
        places = zip(axes, np.unravel_index(number, shape), strict=True)
        values = {key: value for axis, at in places for key, value in axis.at(int(at)).items()}
        sections.append(filled(section, values))
        words.append(", ".join(f"{key}={show(value)}" for key, value in values.items()))
    return sections, words
