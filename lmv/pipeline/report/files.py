"""What `lmv predict` and `lmv suggest` make of a stored model: tables, notes and a map."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lmv.arrays import Indices, Mask, NamedArrays
from lmv.errors import InputError, first_few
from lmv.fitting.spec import HilbertSpec
from lmv.pipeline.store.predictor import StoredModel
from lmv.pipeline.store.rows import Query, RowReader
from lmv.pipeline.tables import Table

_PICTURES = (".png", ".svg", ".pdf")


def known_in_test(model: StoredModel) -> list[str]:
    """The targets that the study's test rows kept."""
    split = model.case.split
    kept = split.known[split.test.any(axis=1)].any(axis=0) & ~model.case.source.tested
    return [target for target, flag in zip(model.targets, kept, strict=True) if flag]


def known_by_default(model: StoredModel, present: list[str]) -> list[str]:
    able = isinstance(model.case.spec, HilbertSpec) and model.is_assessed
    return [target for target in known_in_test(model) if able and target in present]


def known_notes(model: StoredModel, rows: Query, present: list[str]) -> Iterator[str]:
    """Which target columns were used, and for which rows the test error is the wrong measure."""
    has = np.zeros((len(rows.numbers), len(model.targets)), dtype=bool)
    has = has if rows.known is None else ~np.isnan(rows.known)
    counts = dict(zip(model.targets, has.sum(axis=0).tolist(), strict=True))
    if used := [f"{target} ({count:,} rows)" for target, count in counts.items() if count]:
        yield f"Target columns used as known: {first_few(used)}."
    if unused := [target for target in present if not counts[target]]:
        takes = isinstance(model.case.spec, HilbertSpec) and len(model.targets) > 1
        remedy = " --known NAME uses one." * (takes and rows.known is None)
        yield f"Target columns not used: {first_few(unused)}.{remedy}"
    kept = known_in_test(model)
    flags = np.isin(model.targets, kept)
    if lacking := np.count_nonzero(~has[:, flags].all(axis=1)):
        yield (
            f"The study's test knew {first_few(kept)} at its rows. Its error does not apply to "
            f"rows that are predicted with less, as {lacking:,} of these {len(has):,} are."
        )
    if model.case.split.test.any() and has[:, ~flags].any():
        more = [target for target in model.targets if counts[target] and target not in kept]
        yield f"The study's test did not know {first_few(more)}, so its error does not apply here."


def group_notes(model: StoredModel, rows: Query) -> Iterator[str]:
    column = model.group_column
    if column and rows.groups is None:
        yield f"There is no column {column}, so all rows are predicted as those of a new {column}."
    elif rows.groups is not None:
        case = model.case
        trained = np.asarray(case.source.groups)[case.split.known.any(axis=1)]
        known = np.count_nonzero(np.isin(rows.groups, trained[trained >= 0]))
        yield f"Rows whose {column} has training labels, and that get its own level: {known:,}."


def predictions(
    model: StoredModel, rows: Query, level: float | None, probabilities: bool
) -> NamedArrays:
    if level is None:
        tables = {"": model.predict(rows).reshape(len(rows.numbers), -1)}
    else:
        tables = dict(zip(("", "_lower", "_upper"), model.forecast(rows, level), strict=True))
    each = enumerate(model.columns)
    columns = [(name + end, table[:, t]) for t, name in each for end, table in tables.items()]
    if probabilities:
        names = [f"p_{name}" for name in model.classes_]
        columns += zip(names, model.predict_proba(rows).T, strict=True)
    if len(dict(columns)) < len(columns):
        raise InputError("Two columns of the result would have one name. Rename a target.")
    return _with_ids(dict(columns), rows, slice(None))


def with_empty_rows(columns: NamedArrays, table: Table) -> NamedArrays:
    """With an empty row for each of the table's, so that the two can stand side by side."""
    places = np.searchsorted(table.rows, table.empty_rows)
    return {name: np.insert(cells.astype(object), places, "") for name, cells in columns.items()}


def suggestions(
    model: RowReader, rows: Query, picks: Indices, targets: Mask, outlook: NamedArrays
) -> NamedArrays:
    """Each row's number in its file, what to measure there, its `outlook` and its inputs."""
    source = model.source
    wanted = [", ".join(np.array(model.targets)[flags]) for flags in targets]
    columns: NamedArrays = {"row": rows.numbers[picks], "target": np.array(wanted), **outlook}
    for name in (name for name in model.inputs if name not in rows.ids):
        values = rows.columns[name][picks]
        if source.kinds[name] == "date":
            moments = np.round(values * 86_400).astype("datetime64[s]")
            values = np.where(np.isnan(values), "", np.datetime_as_string(moments, "auto"))
        elif values.dtype.kind == "f":
            values = np.array([int(v) if v.is_integer() else v for v in values.tolist()], object)
        columns[f"{name} (input)" if name in columns else name] = values
    return _with_ids(columns, rows, picks)


def _with_ids(columns: NamedArrays, rows: Query, which: Indices | slice) -> NamedArrays:
    ids = {name + " (id)" * (name in columns): cells[which] for name, cells in rows.ids.items()}
    return ids | columns


def check_map(model: RowReader, path: Path) -> None:
    from lmv.pipeline.report.fields import coordinates

    if not isinstance(model, StoredModel):
        raise InputError("--map: there are too few labels for a model to draw. Leave it out.")
    coordinates(model)
    if model.case.labels.curve:
        raise InputError("--map: a map shows one number for each place, and no curve.")
    if not model.is_assessed:
        raise InputError("--map: this model has no calibration. Run the study again.")
    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"--map: give a file name that ends in {' or '.join(_PICTURES)}.")


def write_map(path: Path, model: StoredModel, rows: Query, picks: Indices | None = None) -> None:
    import matplotlib

    from lmv.pipeline.report import drawing, fields

    axes = fields.coordinates(model)
    with matplotlib.rc_context(drawing.STYLE):
        figure = fields.draw_maps(model, axes, fields.layers(model, rows, axes), picks)
        figure.savefig(path, dpi=drawing.DPI)
