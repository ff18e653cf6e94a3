"""Reading or generating a study's tables, and keeping the cells that it names."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.errors import InputError, LimitError, choices, within
from lmv.inputs.dataframes import table_of
from lmv.inputs.encoding import is_empty, refuse_names
from lmv.pipeline.data.codes import refuse_codes
from lmv.pipeline.data.estimators import ModelBuilder
from lmv.pipeline.data.globe import LATITUDE, LIMITS, LONGITUDE
from lmv.pipeline.data.leaks import leak_notes
from lmv.pipeline.data.measures import limit_notes, read_errors, read_times, read_weights
from lmv.pipeline.data.size import require_small_store
from lmv.pipeline.data.source import Source, draw_key, layout_key
from lmv.pipeline.data.streams import stream
from lmv.pipeline.data.units import find_units, unit_notes
from lmv.pipeline.study.generators import Generator
from lmv.pipeline.study.schema import Data, LabelBudget
from lmv.pipeline.study.settings import Study
from lmv.pipeline.tables import Column, Table, fold, fold_category, read_array, read_table

MAX_DATA_BYTES = 4e9

_NOTED = 5  # notes on how columns were read, beyond which they are only counted
_OF_NAMES = (
    "List it in data.id or data.exclude, and not among the inputs by name. To use it all the same, "
    "list it in data.categories."
)


def extract_sources(
    kind: ModelBuilder, others: Iterable[ModelBuilder], folder: Path
) -> dict[str, bytes]:
    """Every table of the study, packed, under its `source_key`. `others` compete with it."""
    study = kind.study
    total = 0
    regions = list(dict.fromkeys(c for model in (kind, *others) for c in model.region_columns()))
    robust = all(spec.robust for spec in kind.specs_along(["loss", "regions"]))
    sources: dict[str, bytes] = {}
    for seed, data in itertools.product(range(study.spec.seeds), study.variants):
        if (key := data.source_key(seed)) in sources:
            continue
        source = _Picker(study, data, seed, folder, regions).source(kind.classifies, robust)
        if not sources:
            require_small_store(study, source)
        sources[key] = source.packed()
        if (total := total + len(sources[key])) > MAX_DATA_BYTES:
            raise LimitError(
                f"data: the cells in use take over {MAX_DATA_BYTES / 1e9:g} GB, which is the "
                "limit. Use fewer rows, columns or seeds."
            )
    pa.default_memory_pool().release_unused()  # Arrow would keep the text's memory for the run
    return sources


def read_cells(column: Column, kind: str, usual: Array | None = None) -> NDArray[Any]:
    """An input's cells. `usual` holds those that a model was fitted to."""
    values = column.read(kind)
    if kind == "number":
        refuse_codes(column, values, usual)
        if np.iscomplexobj(values) and usual is not None and np.isrealobj(usual):
            column.refuse(
                values.imag != 0, "is complex, and the study's were not", "Give a real one."
            )
    return values


def require_angles(table: Table, geographic: list[str], inputs: NamedArrays) -> None:
    remedy = "data.geographic takes the latitude and then the longitude, in degrees."
    for name, limit in zip(geographic, LIMITS, strict=False):
        if name in inputs:
            table[name].refuse(np.abs(inputs[name]) > limit, f"lies beyond ±{limit}°", remedy)


def _generated(maker: Generator, seed: int) -> NamedArrays:
    """A user's own may fail, or give anything."""
    try:
        given = maker.columns(stream(seed, "data"))
        columns = {str(name): np.asarray(values) for name, values in given.items()}
    except Exception as error:
        raise InputError(f"data.generator: {maker.name} raised {error!r}. Mend it.") from None
    shapes = {values.shape for values in columns.values()}
    if len(shapes) != 1 or len(shapes.pop()) != 1:
        raise InputError(f"data.generator: {maker.name} must give flat columns of one length.")
    return columns


class _Picker:
    """Matches a study's names and patterns with one table's columns."""

    def __init__(
        self, study: Study, data: Data, seed: int, folder: Path, regions: Sequence[str]
    ) -> None:
        self.study, self.data, self.folder, self.regions = study, data, folder, regions
        self.layouts = {layout_key(other): other.view_patterns for other in study.variants}
        self.inputs = [p for views in self.layouts.values() for ps in views.values() for p in ps]
        self.targets = data.targets or data.maker.targets
        test = data.test and data.test.column
        markers = test, study.spec.validation.groups, data.weights, *(data.errors or {}).values()
        self.markers = [column for column in markers if column]
        """The columns that a pattern of inputs or targets passes over."""
        self.spellings: dict[str, str] = {}
        self.notes: list[str] = []
        self.case_sensitive: list[str] = []
        self.percentages: list[str] = []
        if data.file:
            wanted = [*self.inputs, *self.targets, *self.markers, *regions, *data.id]
            wanted += filter(None, [study.spec.validation.order])
            with within("data.file"):
                self.table = read_table(folder / data.file, data, wanted)
        else:
            columns = _generated(data.maker, seed)
            self.table = table_of(f"the {data.maker.name} data", columns, data)

    def source(self, classes: bool, robust: bool) -> Source:
        with within("data.id"):
            ids = {c: self.table[c].categories(exact=True) for c in self._matching(self.data.id)}
        with within("data.case_sensitive"):
            self._matching(self.data.case_sensitive or ())
        with within("data.exclude"):
            self.excluded = self._matching(self.data.exclude)
        with within("data.targets"):
            others = [*self.inputs, *self.markers, *self.regions, *ids]
            targets = self._select(self.targets, unless=others)
            if classes and len(targets) > 1:
                raise InputError(f"a classifier takes one column, not {len(targets)}. Name one.")
            observed = np.column_stack([self._labels(name, classes, robust) for name in targets])
        with within("data.views" if self.data.views else "data.inputs"):
            layouts = {
                key: {view: self._view(patterns, targets, ids) for view, patterns in views.items()}
                for key, views in self.layouts.items()
            }
            used = [column for views in layouts.values() for cs in views.values() for column in cs]
            kinds, inputs = {}, {}
            for name in dict.fromkeys(used):
                kinds[name] = (column := self.table[name]).kind()
                inputs[name] = read_cells(column, kinds[name])
                self._note(name, column, kinds[name])
                if kinds[name] == "text":
                    refuse_names(column, inputs[name], _OF_NAMES)
        with within("model.regions"):
            kinds |= {column: self.table[column].kind() for column in self.regions}
            regions = {column: self.table[column].read(kinds[column]) for column in self.regions}
        budgets = [data.labelled for data in self.study.variants if data.labelled]
        source = Source(
            name=self.table.name,
            rows=self.table.rows,
            inputs=inputs,
            kinds=kinds,
            layouts=layouts,
            targets=targets,
            observed=observed,
            tested=self._tested(targets),
            test_rows=self._test_rows(),
            **self._groups(),
            regions=regions,
            draws={draw_key(budget): self._draws(budget) for budget in budgets if budget.file},
            ids=ids,
            geographic=self._geographic(kinds, inputs),
            case_sensitive=self.case_sensitive,
            percentages=self.percentages,
            **self._measures(targets, observed, classes),
        )
        source = replace(source, units=find_units(source))
        more = len(self.notes) - _NOTED
        notes = [*self.table.notes, *self.notes[:_NOTED]]
        notes += [f"The like holds for {more:,} more columns."] * (more > 0)
        notes += unit_notes(source, self.study.spec.validation.groups)
        notes += () if source.sides is None else list(limit_notes(targets, source.sides))[:_NOTED]
        # A generator's targets are calculated from its inputs on purpose.
        return replace(source, notes=[*notes, *(leak_notes(source) if self.data.file else ())])

    def _measures(
        self, targets: list[str], observed: NDArray[Any], classes: bool
    ) -> dict[str, Any]:
        """The fields of a `Source` that say how and when its labels were measured."""
        data = self.data
        labelled = ~is_empty(observed)
        fields: dict[str, Any] = {}
        if data.weights:
            with within("data.weights"):
                fields["weights"] = read_weights(self.table[data.weights], np.any(labelled, axis=1))
            labelled &= fields["weights"][:, None] > 0
        if order := self.study.spec.validation.order:
            with within("validation.order"):
                fields["times"] = read_times(self.table[order], np.any(labelled, axis=1))
        if classes and data.errors:
            raise InputError("data.errors: a class has no standard error. Use data.weights.")
        if classes:
            return fields
        sides = labelled * np.column_stack([self.table[name].sides for name in targets])
        with within("data.errors" if data.errors else "data.targets"):
            errors = read_errors(self.table, targets, data.errors or {}, labelled & (sides == 0))
        if errors is not None and self.study.has_curves and not data.errors:
            self.notes.append(
                "Of each label of a curve with a ±, only the number in front is used."
            )
            errors = None
        return fields | {"errors": errors, "sides": sides if sides.any() else None}

    def _note(self, name: str, column: Column, kind: str, is_target: bool = False) -> None:
        """How a column was read, for the summary and for reading new rows alike."""
        self.notes += column.notes(kind, is_target)
        if kind == "text" and column.keeps_case:
            self.case_sensitive.append(name)
        if kind == "number" and column.percent.any():
            self.percentages.append(name)

    def _matching(self, patterns: Iterable[str]) -> list[str]:
        return [column for pattern in patterns for column in self.table.select(pattern)]

    def _labels(self, name: str, classes: bool, robust: bool) -> NDArray[Any]:
        column, kind = self.table[name], "text" if classes else "number"
        values = column.read(kind)
        self._note(name, column, kind, is_target=True)
        if classes or not robust:
            refuse_codes(column, values)
        return values

    def _geographic(self, kinds: dict[str, str], inputs: NamedArrays) -> list[str]:
        with within("data.geographic"):
            pair = [self.spellings.get(c, c) for c in self._matching(self.data.geographic or [])]
            real = all(kinds.get(c) == "number" and np.isrealobj(inputs[c]) for c in pair)
            if pair and not (len(pair) == 2 and real):
                raise InputError("these must be two of the inputs, and numbers in degrees.")
            if pair and LONGITUDE.fullmatch(pair[0]) and LATITUDE.fullmatch(pair[1]):
                pair.reverse()
            require_angles(self.table, pair, inputs)
        return pair

    def _select(self, patterns: Iterable[str], unless: Iterable[str] = ()) -> list[str]:
        """A column keeps the study's spelling, and a pattern skips those in `unless`."""
        taken = set(map(fold, unless))
        selected = []
        excluded = set(self.excluded)
        for pattern in patterns:
            for column in self.table.select(pattern):
                if fold(column) == fold(pattern):
                    if column in excluded:
                        raise InputError(f"{pattern!r} is also in data.exclude. Remove one.")
                    selected.append(self.spellings.setdefault(column, pattern))
                elif fold(column) not in taken and column not in excluded:
                    selected.append(self.spellings.setdefault(column, column))
        if not selected:
            raise InputError("every column that this matches has another use. Name the columns.")
        return list(dict.fromkeys(selected))

    def _view(self, patterns: list[str], targets: list[str], ids: Iterable[str]) -> list[str]:
        columns = self._select(patterns, unless=[*targets, *self.markers, *ids])
        for column in set(columns) & set(targets):
            raise InputError(f"{column!r} is also a target, and would give itself away. Remove it.")
        return columns

    def _tested(self, targets: list[str]) -> Mask:
        if not (self.data.test and self.data.test.targets):
            return np.ones(len(targets), bool)
        with within("data.test.targets"):
            tested = self._select(self.data.test.targets)
            for column in set(tested) - set(targets):
                raise InputError(f"{column!r} is no target. {choices(column, targets)}")
        return np.isin(targets, tested)

    def _test_rows(self) -> Mask | None:
        test = self.data.test
        if not (test and test.column and test.value is not None):
            return None
        with within("data.test.column"):
            values = self.table[test.column].categories()
        distinct = np.unique(values).tolist()
        wanted = [value for value in distinct if fold_category(value) == fold_category(test.value)]
        if not wanted:
            raise InputError(
                f"data.test.value: column {test.column!r} of {self.table.name} never holds "
                f"{test.value!r}. {choices(test.value, distinct)}"
            )
        return np.isin(values, wanted)

    def _groups(self) -> dict[str, Any]:
        """The fields of a `Source` that say which rows form a group."""
        if not (column := self.study.spec.validation.groups):
            return {"groups": None}
        with within("validation.groups"):
            names = self.table[column].categories()
            if (names == "").all():
                raise InputError(f"column {column!r} of {self.table.name} is empty. Fill it in.")
        # Numbered as they first appear, so that a name's spelling cannot change a split.
        groups, distinct = pd.factorize(np.where(names == "", None, names))  # type: ignore[call-overload]
        if self.table[column].keeps_case:
            self.case_sensitive.append(column)
        return {"groups": groups, "group_column": column, "group_names": distinct.tolist()}

    def _draws(self, budget: LabelBudget) -> Indices:
        with within("data.labelled"):
            draws = np.atleast_2d(read_array(self.folder / str(budget.file), str(budget.array)))
            rows = np.arange(len(self.table))
            if draws.ndim != 2 or draws.dtype.kind not in "iuf" or not np.isin(draws, rows).all():
                raise InputError(
                    f"{budget.array!r} must hold row positions from 0 to {rows[-1]}, a draw in "
                    "each of its rows."
                )
            if len(draws) < self.study.spec.seeds:
                raise InputError(
                    f"{budget.array!r} has {len(draws)} draws. Set `seeds` to at most that."
                )
        return draws.astype(np.intp)
