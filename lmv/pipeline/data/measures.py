"""The columns and cells that say how a study's labels were measured, and when."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lmv.arrays import Array, Mask
from lmv.errors import InputError, choices
from lmv.pipeline.tables import Column, Table, fold


def read_weights(column: Column, labelled: Mask) -> Array:
    return _sizes(column, labelled, "weight")


def read_errors(
    table: Table, targets: Sequence[str], columns: Mapping[str, str], needed: Mask
) -> Array | None:
    """Each label's standard error, from its target's column of them or else from its own ±."""
    errors = np.column_stack([table[target].errors() for target in targets])
    folded = list(map(fold, targets))
    for target, name in columns.items():
        if fold(target) not in folded:
            raise InputError(f"{target!r} is no target. {choices(target, targets)}")
        at = folded.index(fold(target))
        remedy = f"Give the errors either in the cells or in {name!r}."
        table[target].refuse(~np.isnan(errors[:, at]), "brings its own error", remedy)
        errors[:, at] = needed[:, at] * _sizes(table[name], needed[:, at], "error")
    errors = np.nan_to_num(errors)
    return errors if errors.any() else None


def read_times(column: Column, labelled: Mask) -> Array:
    kind = column.kind()
    values = column.read("number" if kind == "text" else kind)
    if np.iscomplexobj(values):
        raise InputError(f"column {column.name!r} is complex. Give dates or real numbers.")
    column.refuse(labelled & np.isnan(values), "gives its label no time", "Fill it in.")
    if len(np.unique(values[labelled])) < 2:
        raise InputError(f"all labels have the same {column.name}, so none is later than another.")
    return np.asarray(values, np.float64)


def _sizes(column: Column, needed: Mask, what: str) -> Array:
    values = column.numbers()
    is_bad = needed & ~((values.real >= 0) & (values.imag == 0))
    column.refuse(is_bad, f"is no {what}", "Give each label one of at least 0.")
    return np.nan_to_num(values.real)


def limit_notes(targets: Sequence[str], sides: Array) -> Iterator[str]:
    for target, column in zip(targets, sides.T, strict=True):
        counts = {"upper": np.sum(column < 0), "lower": np.sum(column > 0)}
        kinds = " and ".join(
            f"{count:,} {kind} limit{'s' * int(count > 1)}"
            for kind, count in counts.items()
            if count
        )
        if kinds:
            yield (
                f"Labels of {target} that are censored: {kinds}. A prediction on the right side of "
                "one is no miss."
            )
