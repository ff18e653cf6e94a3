"""Finding a setting's model in a store, and making it ready to predict."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lmv.errors import InputError, within
from lmv.estimators.assessed import Assessed
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.data.split import Split
from lmv.pipeline.run.assessment import folds_of_rows
from lmv.pipeline.store.imported import require_imports, require_same_kernels
from lmv.pipeline.store.migration import (
    fit_as_format_1,
    fit_as_format_3,
    fit_as_format_6,
    section_of_format_1,
)
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.swap import steadily
from lmv.pipeline.study.imports import Imports, read_files
from lmv.pipeline.study.settings import SEED
from lmv.pipeline.study.sweep import show
from lmv.specs import keys_of


def open_questions(store: Store, labels: Mapping[str, object]) -> dict[str, str]:
    """The compared keys that still need a value, each with the values that it has."""
    study, given = store.study, store.study.positions({SEED: 0, **labels})
    axes = [study.axes[i] for i in study.compared if i not in given and study.shape[i] > 1]
    return {axis.name: ", ".join(map(show, axis.labels.tolist()[:30])) for axis in axes}


File = str | os.PathLike[str]


def load_model(
    store: File, /, imports: File | Iterable[File] = (), **labels: object
) -> StoredModel:
    """The selected model of a store, or the one at these labels, such as `gamma_a=0.01, seed=2`.

    Keys that are left out take the values that validate best. Loading runs no code from the store:
    `imports` are the files with your own kernels or losses, if you have not imported them.
    """
    files = [imports] if isinstance(imports, str | os.PathLike) else imports
    Imports.of(read_files(Path(), (os.fspath(own) for own in files))).install()
    return steadily(Path(store), lambda: _chosen_model(Store(Path(store)), labels))


def _chosen_model(opened: Store, labels: Mapping[str, object]) -> StoredModel:
    with within(opened.path):
        for key, values in open_questions(opened, labels).items():
            raise InputError(
                f"there is a model for each {key} ({values}). Choose one: {key}=… in "
                f"`load_model`, or --set {key}=… for a command."
            )
        number = _best_with(opened, {SEED: 0, **labels})
    return model_at(opened, number)


def model_at(store: Store, number: int) -> StoredModel:
    """A selected model is stored whole. Any other is fitted again from the stored data."""
    study = store.study
    setting, kept = study.setting(number), unpack(store.blob(number, "model"))
    with within(store.path):
        require_imports(store.imported, setting.model)
    cases = Cases(study, {setting.source_key: store.blob(number, "model_data")})
    case = cases.case(number, Split(kept["known"], kept["test"]))
    if store.version == 1:
        section = section_of_format_1(setting.model, cases.type.keys)
        case = replace(case, model=cases.estimator(replace(setting, model=section), case.inputs))
        fit_as_format_1(case.model)
    if store.version < 4:
        fit_as_format_3(case.model)
    if store.version < 7:
        case = fit_as_format_6(case)
    if not store.flat("selected")[number]:
        _refit(case, store.chosen(number), int(store.landmarks[number]), "found" in kept)
    elif isinstance(model := case.model, Assessed) and "found" in kept:
        prepared = model.prepare(case.inputs.X)
        model.restore(prepared, kept["arrays"]).with_labels(prepared, case.labels.y, kept["found"])
    else:
        model.from_arrays(case.inputs.X, kept["arrays"])
    case.model.chosen_ = store.chosen(number)
    if "probe" in kept and store.flat("selected")[number]:
        with within(store.path):
            require_same_kernels(case.model, kept["probe"])
    return StoredModel(case, study.describe(number), store.version)


def _refit(case: Case, chosen: dict[str, Any], landmarks: int, assessed: bool) -> None:
    """Nothing is chosen again, since a later release or another machine may choose otherwise."""
    keywords = chosen | (
        {"landmarks": landmarks} if "landmarks" in keys_of(type(case.model)) else {}
    )
    if chosen.get("alpha") == 0:  # that was α_max, whereas alpha=0 asks for the interpolant
        keywords |= {"alpha": "auto", "alpha_ratio": 1}
    given = {key: getattr(case.model, key) for key in keywords}
    case.model.set_params(**keywords).fit(case.inputs.X, case.labels.y)
    if isinstance(case.model, Assessed) and assessed:
        case.model.assessment.reopen(given, folds_of_rows(case))
    else:
        vars(case.model).pop("_assessment", None)


def _best_with(store: Store, labels: Mapping[str, object]) -> int:
    """Of the settings that have these labels, the one with the least validation error."""
    study, given = store.study, store.study.positions(labels)
    region = tuple(given.get(i, slice(None)) for i in range(len(study.axes)))
    numbers = study.numbers()[region].ravel()
    usable = numbers[~store.flat("failed")[numbers]]
    if not len(usable):
        raise InputError(
            f"{study.describe(numbers[0])} failed: {store.flat('message')[numbers[0]]}"
        )
    errors = store.ranking[usable]
    return int(usable[np.lexsort((errors, ~store.flat("selected")[usable]))[0]])
