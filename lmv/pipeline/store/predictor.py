"""A model from a store, which speaks in the terms of the study's own file."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lmv.arrays import Array, Mask
from lmv.errors import InputError, choices
from lmv.estimators.base import set_fitted
from lmv.fitting import prediction
from lmv.fitting.assessment import Assessment
from lmv.fitting.fitted import Fitted
from lmv.fitting.suggestions import SIGNS, Suggestion, best_label, suggest
from lmv.fitting.targets import as_targets, mean_r2
from lmv.inputs.dataframes import as_pandas, table_of
from lmv.inputs.encoder import column_names
from lmv.inputs.spelling import fold_category, matches
from lmv.linalg.pairs import narrowed
from lmv.pipeline.data.cases import Case
from lmv.pipeline.data.extract import read_cells
from lmv.pipeline.data.source import Source
from lmv.pipeline.store.rows import Query, RowReader
from lmv.pipeline.tables import Table, fold


class StoredModel(RowReader):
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
        convert: Callable[[Table, Source], Table] = lambda table, _: table,
    ) -> None:
        super().__init__(case.setting.data, case.source, case.split, case.inputs, convert)
        self.case = case
        self.assessment = assessment
        self.setting = setting
        self.estimator: Any = set_fitted(case.estimator, fitted, assessment)
        self._fitted = fitted
        self._positions: Array | None = None
        self.columns = self.targets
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
                    self.estimator.predict(self.frame(rows), groups=rows.groups, **options)
                )
            )
        self._require_numbers()
        mean, std = self.estimator.predict(
            self.frame(rows), True, self._known(rows), groups=rows.groups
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
        given = self._fitted.read(self.frame(rows), rows.groups)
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
        return np.asarray(self.estimator.predict_proba(self.frame(rows), groups=rows.groups))

    @property
    def feature_importances_(self) -> Array:
        """One for each of `inputs`."""
        shares = self.case.inputs.by_column(self.estimator.feature_importances_)
        return np.array([shares.get(column, 0.0) for column in self.inputs])

    def suggest(
        self,
        X: Any = None,
        count: int = 10,
        *,
        aim: str = "learn",
        goal: Any = None,
        return_targets: bool = False,
    ) -> Any:
        """The positions of the rows to label next, in X or else in the study's table.

        `goal` names or flags the targets that the aim is about. By default they are those that the
        study scores. No value is asked for that the table has.
        """
        picks, targets, _ = self.pick(*self.candidates(X), count, aim, goal)
        return (picks, targets) if return_targets else picks

    def pick(self, rows: Query, measured: Mask, count: int, aim: str, goal: Any) -> Suggestion:
        assessment = prediction.require_assessed(self.assessment)
        given = self._fitted.read(self.frame(rows), rows.groups)
        flags = self.goal_flags(goal)
        classes = self.source.has_classes  # whose outputs all stand for the one target
        suggestion = suggest(assessment, given, count, aim, classes or flags, measured)
        if classes:
            return Suggestion(suggestion.rows, np.ones((len(suggestion.rows), 1), bool))
        return suggestion

    def best_label(self, aim: str, target: int) -> float:
        """Of those that the model was fitted to, in the file's units."""
        best = best_label(self._fitted, target, SIGNS[aim])
        return float(self.case.labels.decode(np.full((1, len(self.targets)), best))[0, target])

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

    def rows(self, X: Any, known: Any = None, groups: Any = None) -> Query:
        if isinstance(X, Query):
            return X
        table = self._table(X)
        rows = super().rows(table)
        values = None if known is None else self._read_known(table, known)
        return rows._replace(known=values, groups=self._read_groups(table, groups))

    @property
    def _groups(self) -> Array | None:
        return self.source.model_groups if self.group_column else None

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

    def _shaped(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(len(values), *[len(self.columns)] * (len(self.columns) > 1))

    @property
    def is_assessed(self) -> bool:
        """Whether it gives more than predictions."""
        return self.assessment is not None

    def _require_numbers(self) -> None:
        if self.case.source.has_classes:
            raise InputError("A classifier has no intervals. Ask for probabilities.")
