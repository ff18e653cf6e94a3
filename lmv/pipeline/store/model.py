"""Finding a setting's model in a store, and making it ready to predict."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lmv import progress
from lmv.errors import InputError, within
from lmv.fitting.assessment import Assessment
from lmv.fitting.fit import fit_targets, prepare, read_targets
from lmv.fitting.fitted import Fitted
from lmv.fitting.saving import prepare_saved, restore
from lmv.fitting.verification import probe, require_expected
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.encoding import EncodedInputs
from lmv.pipeline.data.offers import offered
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.data.split import Split
from lmv.pipeline.run.assessment import folds_of_rows
from lmv.pipeline.store.imported import require_imports
from lmv.pipeline.store.migration import Migration
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.swap import steadily
from lmv.pipeline.study.imports import Imports, read_files
from lmv.pipeline.study.settings import SEED
from lmv.pipeline.study.sweep import show
from lmv.specs import keys_of


def open_questions(store: Store, labels: Mapping[str, object]) -> dict[str, str]:
    """The compared keys that still need a value, each with the values that it has."""
    study = store.study
    given = study.positions({SEED: 0, **labels})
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
    Imports.of(read_files(Path(), (os.fspath(file) for file in files))).install()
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
    migration = Migration(store.version)
    setting = store.study.setting(number)
    with within(store.path):
        require_imports(store.imported, setting.model)
    cases = Cases(store.study, {setting.source_key: store.blob(number, "model_data")})
    setting = migration.setting(setting, cases.type.keys)
    saved = unpack(store.blob(number, "model"))
    split = Split(saved["known"], saved["test"])
    chosen = store.chosen(number)
    if store.flat("selected")[number]:
        inputs = migration.inputs(store, number)
        encoded = inputs and EncodedInputs.loaded(cases.source(setting), inputs["encoding"])
        case = migration.case(cases.case_of(setting, split, encoded or None))
        with within(store.path):
            fitted, assessment = _restore(case, saved, inputs.get("fitted", {}), migration)
    else:
        case = migration.case(cases.case_of(setting, split))
        fitted = _refit(case, chosen, int(store.landmarks[number]), migration)
        # The folds of its calibration choose again all that the setting left to the labels.
        as_given = replace(fitted, spec=case.spec, kernel_used_labels=True)
        assessment = Assessment(as_given, folds=folds_of_rows(case))
    return StoredModel(
        case,
        replace(fitted, chosen=chosen),
        assessment if migration.is_assessed(saved) else None,
        store.study.describe(number),
        migration.table,
    )


def _restore(
    case: Case, saved: Mapping[str, Any], inputs: Mapping[str, Any], migration: Migration
) -> tuple[Fitted, Assessment]:
    """It learns nothing, and checks that the model predicts what it did when it was stored."""
    prepared = prepare_saved(case.spec, case.inputs.X, inputs)
    saved = migration.model(saved, case, prepared)
    fitted = restore(case.spec, prepared, case.labels.measured, saved["function"])
    if saved["expected"]:
        require_expected(probe(fitted), saved["expected"], "predictions")
    return fitted, Assessment(fitted, saved["assessment"])


def _refit(case: Case, chosen: dict[str, Any], landmarks: int, migration: Migration) -> Fitted:
    """Nothing is chosen again, since a later release or another machine may choose otherwise."""
    keywords = dict(chosen)
    if "landmarks" in keys_of(type(case.estimator)):
        keywords["landmarks"] = landmarks
    if chosen.get("alpha") == 0:  # that was α_max, whereas alpha=0 asks for the interpolant
        keywords |= {"alpha": "auto", "alpha_ratio": 1}
    case.estimator.set_params(**keywords)
    spec = migration.spec(case)
    prepared = prepare(spec, case.inputs.X)
    targets = read_targets(spec, prepared, offered(spec, prepared, case.labels.measured))
    with progress.shown(f"Fitting {prepared.sample.n_rows:,} rows"):
        return migration.refitted(fit_targets(spec, prepared, targets))


def _best_with(store: Store, labels: Mapping[str, object]) -> int:
    """Of the settings that have these labels, the one with the least validation error."""
    study = store.study
    given = study.positions(labels)
    region = tuple(given.get(i, slice(None)) for i in range(len(study.axes)))
    numbers = study.numbers()[region].ravel()
    usable = numbers[~store.flat("failed")[numbers]]
    if not len(usable):
        raise InputError(
            f"{study.describe(numbers[0])} failed: {store.flat('message')[numbers[0]]}"
        )
    errors = store.ranking[usable]
    return int(usable[np.lexsort((errors, ~store.flat("selected")[usable]))[0]])
