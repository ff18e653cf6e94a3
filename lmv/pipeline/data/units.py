"""The rows that belong together. The test, the folds and the labels' budget never part a unit."""

from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from lmv.arrays import Array, Indices, Mask, NamedArrays
from lmv.inputs.copies import copies
from lmv.inputs.encoding import is_empty
from lmv.linalg.pairs import paired
from lmv.pipeline.data.source import Source
from lmv.scaling import Scaling
from lmv.validation import deal_folds, joined, tied_rows


def find_units(source: Source) -> Indices:
    """A number for each unit: a named group, or without those a set of copies of a row."""
    if source.groups is not None:
        return deal_folds(completed_groups(source.groups, source.inputs))
    rows = np.flatnonzero(_has_label(source))
    units = np.arange(len(source)) + len(source)
    if not len(rows):
        return units
    labels = source.observed[rows]
    labels = _codes(labels).reshape(-1, 1) if source.has_classes else labels
    # Every choice of inputs that the study sweeps counts, so that all settings share the splits.
    sets = []
    for views in source.layouts.values():
        names = dict.fromkeys(name for columns in views.values() for name in columns)
        numbers, categories = _numbers_and_categories([source.inputs[name][rows] for name in names])
        sets.append(copies(numbers, _real(labels), categories))
    units[rows] = joined(*sets)
    return deal_folds(units)


def completed_groups(groups: Indices, inputs: NamedArrays) -> Indices:
    """A row that names no group joins its likeliest one, or it would leak across the splits."""
    named, blank = np.flatnonzero(groups >= 0), np.flatnonzero(groups < 0)
    if not len(blank):
        return groups
    numbers, categories = _numbers_and_categories(inputs.values())
    points = np.column_stack([np.nan_to_num(Scaling.of(numbers).apply(numbers)), 1e-3 * categories])
    distinct = len(np.unique(groups[named]))
    if np.count_nonzero(np.diff(groups[named])) >= distinct:  # the groups are not in blocks
        nearest = named[pairwise_distances_argmin(points[blank], points[named])]
    else:
        place = np.searchsorted(named, blank)
        above, below = named[np.maximum(place - 1, 0)], named[np.minimum(place, len(named) - 1)]
        up, down = (np.linalg.norm(points[blank] - points[rows], axis=1) for rows in (above, below))
        named_once = distinct == len(named)  # on each group's first row, as people fill in a sheet
        nearest = np.where((up <= down) | named_once, above, below)
    completed = groups.copy()
    completed[blank] = groups[nearest]
    return completed


def unit_notes(source: Source, column: str | None) -> Iterator[str]:
    """`column` is the one that names the groups."""
    units, labelled = source.units, _has_label(source)
    if source.groups is not None and (blank := np.count_nonzero(source.groups < 0)):
        yield f"Rows with no {column}, each kept with the nearest row that has one: {blank:,}."
    if source.times is not None:
        yield "Each fold and a test fraction are predicted from earlier rows only."
        return
    sizes = np.bincount(units)
    if source.groups is None and (sizes > 1).any():
        yield (
            f"{sizes[sizes > 1].sum():,} labelled rows repeat another's inputs, but for any "
            "rounding. Such rows are tested and validated together."
        )
    if source.test_rows is not None:
        trained = units[labelled & ~source.test_rows]
        if shared := np.isin(units[labelled & source.test_rows], trained).sum():
            what = f"the same {column}" if column else "a copy"
            yield (
                f"{shared:,} of the rows marked for the test have {what} among the training rows, "
                "so the test error may be too low for rows that are wholly new."
            )


def _has_label(source: Source) -> Mask:
    return np.asarray(~is_empty(source.observed).all(axis=1))


def _codes(values: np.ndarray) -> Indices:
    return np.unique(values, return_inverse=True)[1]


def _real(table: np.ndarray) -> Array:
    return paired(table) if np.iscomplexobj(table) else table.astype(np.float64)


def _numbers_and_categories(columns: Iterable[np.ndarray]) -> tuple[Array, Indices]:
    """The columns of numbers side by side, and a code for each row's categories."""
    columns = list(columns)
    size = len(columns[0])
    numbers = [values for values in columns if values.dtype.kind != "U"]
    codes = [_codes(values) for values in columns if values.dtype.kind == "U"]
    table = _real(np.column_stack([np.empty((size, 0)), *numbers]))
    return table, tied_rows(np.column_stack([np.zeros(size), *codes]))
