"""A model from a store, which speaks in the terms of the study's own file."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask, NamedArrays, Texts
from lmv.errors import InputError, choices, within
from lmv.estimators.base import set_fitted
from lmv.fitting import prediction
from lmv.fitting.assessment import Assessment
from lmv.fitting.fitted import Fitted
from lmv.fitting.targets import as_targets, mean_r2
from lmv.inputs.dataframes import as_pandas, table_of
from lmv.inputs.encoder import column_names
from lmv.inputs.spelling import fold_category, matches
from lmv.linalg.pairs import narrowed
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.extract import read_cells, require_angles
from lmv.pipeline.data.source import Source
from lmv.pipeline.study.schema import format_keys
from lmv.pipeline.tables import Format, Table, fold, read_table
from lmv.specs import from_fields, keys_of

_OF_ONE_FILE = ("sheet", "header_row", "unit_rows", "footer_rows")


class Query(NamedTuple):
    """Rows to predict: their input columns, and their numbers in the table of this name."""

    columns: NamedArrays
    numbers: Indices
    name: str = ""
    known: Array | None = None
    """A column for each target, in the file's units."""
    ids: Mapping[str, Texts] = {}
    groups: Array | None = None
    """The study's number for each row's group, a negative one if it is new, or NaN for none."""


class StoredModel:
    """`estimator` works on encoded inputs and transformed targets. The methods hide both.

    X is a data file's path, or a data frame or mapping whose columns are matched by name, or an
    array whose columns are `inputs`. Results have a column for each of `targets`, or are flat for
    one. `known` names the targets to take from X, or is a table of their values. The rows'
    `groups` are those in X's column of them, unless they are given.
    """

    def __init__(
        self,
        case: Case,
        fitted: Fitted,
        assessment: Assessment | None,
        setting: str,
        convert: Callable[[Table, Source], Table],
    ) -> None:
        """`convert` gives new rows the cells that the store's release would have read."""
        self.case = case
        self.assessment = assessment
        self.setting = setting
        self.estimator: Any = set_fitted(case.estimator, fitted, assessment)
        self._fitted = fitted
        self._convert = convert
        self._positions: Array | None = None
        self.targets = self.columns = case.source.targets
        self.inputs = list(dict.fromkeys([*case.inputs.columns, *case.source.regions]))
        if case.source.has_classes:
            self.classes_ = case.labels.classes

    def __repr__(self) -> str:
        return f"<{self.estimator.name} of {', '.join(self.targets)}; {self.setting}>"

    def along(self, at: Any) -> Self:
        """A model of curves, with these positions as the `columns` of its results."""
        other = copy(self)
        other._positions = prediction.curve_positions(self._fitted, at)
        other.estimator = self.estimator.along(at)
        other.columns = [f"at_{position}" for position in np.ravel(at)]
        return other

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        known: Any = None,
        *,
        at: Any = None,
        groups: Any = None,
    ) -> Any:
        if at is not None:
            return self.along(at).predict(X, return_std, known, groups=groups)
        rows = self.rows(X, known, groups)
        labels = self.case.labels
        if not return_std:
            options = {} if rows.known is None else {"known": self._known(rows)}
            return self._shaped(
                labels.decode(
                    self.estimator.predict(self._frame(rows), groups=rows.groups, **options)
                )
            )
        self._require_numbers()
        mean, std = self.estimator.predict(
            self._frame(rows), True, self._known(rows), groups=rows.groups
        )
        return self._shaped(labels.decode(mean)), self._shaped(labels.decode_std(mean, std))

    def predict_interval(
        self, X: Any, level: float = 0.9, known: Any = None, *, at: Any = None, groups: Any = None
    ) -> tuple[Any, Any]:
        model = self if at is None else self.along(at)
        _, lower, upper = model.forecast(self.rows(X, known, groups), level)
        return model._shaped(lower), model._shaped(upper)

    def forecast(self, rows: Query, level: float) -> tuple[Array, Array, Array]:
        """Tables of the predictions, and of their intervals' lower and upper ends."""
        self._require_numbers()
        assessment = prediction.require_assessed(self.assessment)
        given = self._fitted.read(self._frame(rows), rows.groups)
        band = prediction.with_interval(
            assessment, given, level, self._known(rows), self._positions
        )
        middle, lower, upper = map(self.case.labels.decode, band)
        return middle, lower, upper

    def predict_proba(self, X: Any, *, groups: Any = None) -> Array:
        """A column for each of `classes_`."""
        if not self.case.source.has_classes:
            raise InputError("A model of numbers has no probabilities. Ask for intervals.")
        rows = self.rows(X, groups=groups)
        return np.asarray(self.estimator.predict_proba(self._frame(rows), groups=rows.groups))

    @property
    def feature_importances_(self) -> Array:
        """One for each of `inputs`."""
        shares = self.case.inputs.by_column(self.estimator.feature_importances_)
        return np.array([shares.get(column, 0.0) for column in self.inputs])

    def suggest(self, X: Any = None, count: int = 10, *, return_targets: bool = False) -> Any:
        """The positions of the rows most worth labelling, in X or else in the study's table.

        They serve the targets that the study scores. No value is asked for that the table has.
        """
        picks, targets = self.pick(*self.candidates(X), count)
        return (picks, targets) if return_targets else picks

    def pick(self, rows: Query, measured: Mask, count: int) -> tuple[Indices, Mask]:
        classes = self.case.source.has_classes  # whose outputs all stand for the one target
        options = {} if classes else {"goal": self.case.source.tested}
        picks, targets = self.estimator.suggest(
            self._frame(rows), count, measured=measured, return_targets=True, **options
        )
        return picks, targets.any(axis=1, keepdims=True) if classes else targets

    def candidates(self, X: Any = None) -> tuple[Query, Mask]:
        """The rows of X or of the study's table, and the cells that need no label."""
        source = self.case.source
        split = self.case.split
        if X is None:
            # A budget plays at lacking labels, and those that it hides may be asked for.
            measured = split.known | (split.test & (self.case.setting.data.test is not None))
            columns = source.inputs | source.regions
            return Query(columns, source.rows, source.name, ids=source.ids), measured
        table = self._table(X)
        measured = np.zeros((len(table), len(self.targets)), dtype=bool)
        for target in self.present(table):
            measured[:, self.targets.index(target)] = table[target].categories() != ""
        return self.rows(table), measured

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² or the accuracy, on the labels that y has."""
        predicted = self.predict(X)
        if not self.case.source.has_classes:
            if set(column_names(y := as_pandas(y))) >= set(self.targets):
                y = y[self.targets]
            return mean_r2(as_targets(y, len(predicted)), predicted, sample_weight)
        target, key = self.targets[0], self.case.labels.class_key
        names = table_of("y", {target: np.ravel(y)}, self._form({}))[target].categories()
        right = list(map(key, names)) == np.array(list(map(key, predicted)))
        weights = (names != "") * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(right, weights=weights))

    def fit(self, X: Any, y: Any) -> NoReturn:
        """scikit-learn's tools for fitted models look for this method."""
        raise InputError("A stored model is fitted already. Run its study to fit it again.")

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def read(self, path: Path, keys: Mapping[str, str]) -> Table:
        """A file that is written like the study's own, but for these keys of its format."""
        return read_table(path, self._form(keys), self.inputs)

    def _form(self, keys: Mapping[str, str]) -> Format:
        with within("--format"):
            data = self.case.setting.data
            shared = {key: getattr(data, key) for key in keys_of(Format) if key not in _OF_ONE_FILE}
            form = from_fields(Format, shared | format_keys(keys))
        # The study has settled which columns are categories, and which spellings are the same.
        return replace(form, categories=[], case_sensitive=["*"])

    def present(self, table: Table, names: Iterable[str] | None = None) -> list[str]:
        """The targets, or those of these names, that this table has a column for."""
        columns = set(map(fold, table.columns))
        wanted = self.targets if names is None else names
        return [name for name in wanted if fold(name) in columns]

    def rows(self, X: Any, known: Any = None, groups: Any = None) -> Query:
        if isinstance(X, Query):
            return X
        table = self._table(X)
        source = self.case.source
        usual = source.inputs | source.regions
        columns = {}
        for name in self.inputs:
            column = table[name]
            columns[name] = read_cells(column, source.kinds[name], usual[name])
            if source.kinds[name] == "number":
                column.require_same_unit(columns[name], name in source.percentages, usual[name])
        require_angles(table, source.geographic, columns)
        ids = {c: table[c].categories(exact=True) for c in self.present(table, source.ids)}
        values = None if known is None else self._read_known(table, known)
        return Query(columns, table.rows, table.name, values, ids, self._read_groups(table, groups))

    @property
    def group_column(self) -> str:
        """That of the study's groups, if the model gives each its own level."""
        return "" if self._fitted.targets.measures.groups is None else self.case.source.group_column

    def _read_groups(self, table: Table, groups: Any) -> Array | None:
        column = self.group_column
        if groups is not None:
            if not column:
                raise InputError("groups: this model was fitted without any.")
            table = table_of("groups", {column: np.ravel(groups)}, self._form({}))
        elif not (column and self.present(table, [column])):
            return None
        source = self.case.source
        key = partial(fold_category, keep_case=column in source.case_sensitive)
        numbers: dict[str, float] = {key(name): at for at, name in enumerate(source.group_names)}
        numbers[""] = np.nan
        names = map(key, table[column].categories().tolist())
        return np.array([numbers.setdefault(name, -len(numbers)) for name in names], "d")

    def _read_known(self, table: Table, known: Any) -> Array:
        if self.case.source.has_classes:
            raise InputError("known: a classifier has one target, and takes no other.")
        names = self.targets
        count = len(table)
        listed = list(known) if isinstance(known, list | tuple) else [known]
        if all(isinstance(name, str) for name in listed):
            names = [name for given in listed for name in self._matching(table, given)]
        elif isinstance(as_pandas(known), pd.DataFrame | Mapping):
            table = self._table(known, "known")
            names = table.columns
        else:
            table = self._table(known, "known", names)
        if len(table) != count:
            raise InputError(f"known: give {count} rows, as X has, and not {len(table)}.")
        values = np.full((count, len(self.targets)), np.nan, complex)
        folded = list(map(fold, self.targets))
        for name in names:
            if fold(name) not in folded:
                raise InputError(f"known: {name!r} is no target. {choices(name, self.targets)}")
            at = folded.index(fold(name))
            column = table[name]
            remedy = "Only exact values can be known. Empty it, or run the study with these rows."
            column.refuse(column.sides != 0, "is a limit", remedy)
            usual = self.case.source.observed[:, at]
            values[:, at] = (
                column.numbers() if self.case.spec.robust else read_cells(column, "number", usual)
            )
            had_signs = self.targets[at] in self.case.source.percentages
            column.require_same_unit(values[:, at], had_signs, usual)
        return narrowed(values)

    def _matching(self, table: Table, pattern: str) -> list[str]:
        names = [name for name in self.present(table) if matches(fold(pattern), fold(name))]
        return names if names and pattern not in self.targets else [pattern]

    def _known(self, rows: Query) -> Array | None:
        if rows.known is None:
            return None
        return self.case.labels.encode(rows.known, rows.name, rows.numbers)

    def _frame(self, rows: Query) -> pd.DataFrame:
        regions = {column: rows.columns[column] for column in self.case.source.regions}
        with within(rows.name, ", "):
            return self.case.inputs.frame(rows.columns, regions)

    def _shaped(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(len(values), *[len(self.columns)] * (len(self.columns) > 1))

    @property
    def is_assessed(self) -> bool:
        """Whether it gives more than predictions."""
        return self.assessment is not None

    def _require_numbers(self) -> None:
        if self.case.source.has_classes:
            raise InputError("A classifier has no intervals. Ask for probabilities.")

    def _table(self, X: Any, name: str = "X", order: Sequence[str] = ()) -> Table:
        return self._convert(self._as_table(X, name, order), self.case.source)

    def _as_table(self, X: Any, name: str, order: Sequence[str]) -> Table:
        if isinstance(X, Table):
            return X
        if isinstance(X, str | os.PathLike):
            for note in (table := self.read(Path(X), {})).notes:
                warnings.warn(f"{table.name}: {note}", stacklevel=5)
            return table
        if not isinstance(X := as_pandas(X), pd.DataFrame | Mapping):
            order = list(order or self.inputs)
            if np.ndim(X) != 2 or np.shape(X)[1] != len(order):
                raise InputError(f"{name} must have a column for each of {order}, in that order.")
            X = pd.DataFrame(X, columns=order).infer_objects()
        frame = pd.DataFrame(X)
        levels = [level for level in frame.index.names if level in self.inputs and level not in X]
        return table_of(name, frame.reset_index(levels) if levels else frame, self._form({}))
