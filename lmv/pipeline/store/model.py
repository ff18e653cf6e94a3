"""A model from a store, which predicts in the terms of the study's own file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmv.arrays import Indices, NamedArrays
from lmv.errors import InputError, within
from lmv.pipeline.data.cases import Case, Cases
from lmv.pipeline.data.extract import read_columns, table_of
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.data.split import Split
from lmv.pipeline.store.migration import fit_as_format_1, section_of_format_1
from lmv.pipeline.store.read import Store
from lmv.pipeline.study.settings import SEED
from lmv.pipeline.study.sweep import show
from lmv.pipeline.tables import Format, Table, read_table
from lmv.specs import from_fields, keys_of


class StoredModel:
    """`estimator` works on encoded inputs and transformed targets. `predict` hides both."""

    def __init__(self, case: Case, setting: str) -> None:
        self.case, self.setting = case, setting
        self.estimator = case.model
        self.targets = case.source.targets
        self.inputs = list(dict.fromkeys([*case.inputs.columns, *case.source.regions]))

    def __repr__(self) -> str:
        return f"<{self.estimator.name} of {', '.join(self.targets)}; {self.setting}>"

    def predict(self, X: Any) -> NDArray[Any]:
        """A column for each of `targets`, or a flat array for one target.

        X is a data file's path, or a data frame or mapping whose columns are matched by name,
        or an array whose columns are `inputs`.
        """
        predicted = self.predict_table(self._table(X))
        return predicted[:, 0] if len(self.targets) == 1 else predicted

    def predict_table(self, table: Table) -> NDArray[Any]:
        kinds = self.case.source.kinds
        columns = read_columns(table, {column: kinds[column] for column in self.inputs})
        with within(table.name, ", "):
            return self.predict_columns(columns, table.rows)

    def predict_columns(self, columns: NamedArrays, rows: Indices) -> NDArray[Any]:
        regions = {column: columns[column] for column in self.case.source.regions}
        frame = self.case.inputs.frame(columns, rows, regions)
        return self.case.labels.decode(self.estimator.predict(frame))

    def read(self, path: Path, keys: Mapping[str, str]) -> Table:
        """A file that is written like the study's own, but for these keys of its format."""
        with within("--format"):
            lists = {key: keys[key].split(",") for key in ("missing", "categories") if key in keys}
            given = {key: text or None for key, text in keys.items()} | lists
            form = from_fields(Format, self.case.setting.data.for_another_file() | given)
        return read_table(path, form, self.inputs)

    def _table(self, X: Any) -> Table:
        if isinstance(X, str | os.PathLike):
            return self.read(Path(X), {})
        if not isinstance(X, pd.DataFrame | Mapping):
            if np.ndim(X) != 2 or np.shape(X)[1] != len(self.inputs):
                raise InputError(f"X must have a column for each of {self.inputs}, in that order.")
            X = pd.DataFrame(X, columns=self.inputs).infer_objects()
        columns = {str(name): values.to_numpy() for name, values in pd.DataFrame(X).items()}
        return table_of("X", columns, self.case.setting.data)


def open_questions(store: Store, labels: Mapping[str, object]) -> dict[str, str]:
    """The compared keys that still need a value, each with the values that it has."""
    study, given = store.study, store.study.positions({SEED: 0, **labels})
    axes = [study.axes[i] for i in study.compared if i not in given and study.shape[i] > 1]
    return {axis.name: ", ".join(map(show, axis.labels.tolist()[:30])) for axis in axes}


def load_model(store: str | os.PathLike[str], /, **labels: object) -> StoredModel:
    """The selected model of a store, or the one at these labels, such as `gamma_a=0.01, seed=2`.

    Keys that are left out take the values that validate best. Loading runs no code from the store.
    """
    opened = Store(Path(store))
    with within(store):
        for key, values in open_questions(opened, labels).items():
            raise InputError(
                f"there is a model for each {key} ({values}). Choose one: {key}=… in "
                f"`load_model`, or --set {key}=… for `lmv predict`."
            )
        number = _best_with(opened, {SEED: 0, **labels})
    return model_at(opened, number)


def model_at(store: Store, number: int) -> StoredModel:
    """A selected model is stored whole. Any other is fitted again from the stored data."""
    study = store.study
    setting, kept = study.setting(number), unpack(store.blob(number, "model"))
    cases = Cases(study, {setting.source_key: store.blob(number, "model_data")})
    case = cases.case(number, Split(kept["known"], kept["test"]))
    if store.version == 1:
        section = section_of_format_1(setting.model, cases.type.keys)
        case = replace(case, model=cases.estimator(replace(setting, model=section), case.inputs))
        fit_as_format_1(case.model)
    if store.flat("selected")[number]:
        case.model.from_arrays(case.inputs.X, kept["arrays"])
    else:
        _refit(case, store.chosen(number), int(store.landmarks[number]))
    return StoredModel(case, study.describe(number))


def _refit(case: Case, chosen: dict[str, Any], landmarks: int) -> None:
    """Nothing is chosen again, since a later release or another machine may choose otherwise."""
    keywords = chosen | (
        {"landmarks": landmarks} if "landmarks" in keys_of(type(case.model)) else {}
    )
    if chosen.get("alpha") == 0:  # that was α_max, whereas alpha=0 asks for the interpolant
        keywords |= {"alpha": "auto", "alpha_ratio": 1}
    case.model.set_params(**keywords).fit(case.inputs.X, case.labels.y).chosen_ = chosen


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
    errors = np.nan_to_num(store.flat("validation_error")[usable], nan=np.inf)
    return int(usable[np.lexsort((errors, ~store.flat("selected")[usable]))[0]])
