"""Duplicate rows. A copy that stayed in the training set would give away its twin's label."""

import numpy as np
from scipy.spatial import KDTree

from lmv.arrays import Array, Indices, Mask
from lmv.inputs.ordering import hash_order
from lmv.scaling import column_moments
from lmv.validation import joined, linked, tied_rows

_REPLICATES = 5  # more rows than this at one point of a design may be replicates, not copies
# Bounds on the number of distinct rows that a row would equal if the columns were independent.
_RARE_MATCHES = 0.1  # Below this, equal rows are no coincidence.
_FACTORIAL_MATCHES = 0.5  # Above this, the columns are crossed. A full factorial design has 1.
_FLOAT32_EPS = float(np.finfo(np.float32).eps)
_FLOAT64_NOISE = 1e-14
# Rounded copies are sought in this many columns, and among this many nearest neighbours.
_SEARCHED = 4
_NEIGHBOURS = 8
_ISOLATED = 0.2  # A rounded copy lies within this share of the distance to the last neighbour.
_COARSEST = 0.25  # A difference of over this share of a column's spread is not rounding.


def copies(numbers: Array, labels: Array, categories: Indices | None = None) -> Indices:
    """A number for each set of copies, given the rows' numeric inputs and a code for all others.

    Copies have equal inputs, or inputs and labels that are equal but for rounding and a record
    number. Labels are only ever compared, so their values cannot steer a split.
    """
    categories = np.zeros(len(numbers), np.intp) if categories is None else categories
    inputs = np.column_stack([_levels(numbers), categories])
    outputs = _levels(labels)
    sets = tied_rows(inputs)
    filled = np.count_nonzero(~np.isnan(numbers), axis=0)
    distinct = inputs[:, :-1].max(axis=0) + (filled == len(numbers))  # NaN has the last rank
    # New rows may lie between an input's numbers, unless each point has more rows than there are
    # points. Between categories or the two values of a flag they cannot.
    fewest = max(_REPLICATES, sets.max() + 1) if (distinct > 2).any() else _REPLICATES
    crowded = np.bincount(sets)[sets] > fewest
    if crowded.any() and _chance_matches(inputs) >= _FACTORIAL_MATCHES:
        # Whole labels, such as classes, are equal by chance too.
        marks = tied_rows(outputs) if _is_fractional(labels).any() else np.arange(len(sets))
        sets = tied_rows(np.column_stack([sets, np.where(crowded, marks, -1)]))
    # A record number is whole, and differs in every row that has one.
    serial = ~_is_fractional(numbers) & (distinct == filled) & (2 * filled > len(numbers))
    serial = np.append(serial, False)
    rest = np.column_stack([inputs[:, ~serial], outputs])
    if serial.any() and _chance_matches(rest) < _RARE_MATCHES:
        sets = joined(sets, tied_rows(rest))
        numbers = numbers[:, ~serial[:-1]]
    return joined(sets, _equal_once_rounded(numbers, labels, categories))


def rounded_copies(numbers: Array, labels: Array) -> Mask:
    """Flags all but one of each set of rows that are equal, labels and all, once rounded."""
    order = hash_order(np.column_stack([numbers, np.nan_to_num(labels)]))
    sets = _equal_once_rounded(numbers[order], labels[order], np.zeros(len(order), np.intp))
    flags = np.ones(len(order), dtype=bool)
    flags[order[np.unique(sets, return_index=True)[1]]] = False
    return flags


def _is_fractional(table: Array) -> Mask:
    return np.asarray((table % 1 > 0).any(axis=0))


def _spreads(table: Array) -> Array:
    return column_moments(np.where(np.isinf(table), np.nan, table))[1]


def _levels(table: Array) -> Indices:
    """The rank of each cell in its column, and one rank for those that differ only by noise."""
    order = np.argsort(table, axis=0)
    values = np.take_along_axis(table, order, axis=0)
    spreads = _spreads(table)
    # Among many rows, close values are common. They stay a coincidence only over several columns.
    noise = spreads * (1e-3 / len(table) if table.shape[1] > 1 else 1e-9)
    # At most 1% of a value counts as noise, so that serial dilutions stay distinct.
    noise = np.minimum(noise, 0.01 * np.abs(values[1:]) + _FLOAT64_NOISE * spreads)
    noise = noise + np.minimum(_FLOAT32_EPS * np.abs(values[1:]), 1e-4 * spreads)
    steps = ~(np.diff(values, axis=0) <= noise) & ~np.isnan(values[:-1])
    levels = np.zeros(table.shape, np.intp)
    np.put_along_axis(levels, order[1:], np.cumsum(steps, axis=0), axis=0)
    return levels


def _chance_matches(levels: Indices) -> float:
    """How many of the distinct rows a row would equal if the columns were independent."""
    distinct = levels[np.unique(tied_rows(levels), return_index=True)[1]]
    matches = float(len(distinct))
    for column in distinct.T:
        matches *= np.sum((np.bincount(column) / len(column)) ** 2)
        if matches < _RARE_MATCHES:
            break
    return matches


def _equal_once_rounded(numbers: Array, labels: Array, categories: Indices) -> Indices:
    """A number for each set of rows in which every cell is another's, or that with fewer digits."""
    table = np.column_stack([numbers, labels])
    counts = np.count_nonzero(np.diff(np.sort(table, axis=0), axis=0) > 0, axis=0)
    # In one column alone, 0.5 may as well be a neighbour of 0.52.
    if np.count_nonzero(counts > _NEIGHBOURS) < 2 or not numbers.size:
        return np.arange(len(table))
    spreads = _spreads(table)
    searched = np.argsort(-counts[: numbers.shape[1]], kind="stable")[:_SEARCHED]
    points = table[:, searched] / np.where(spreads > 0, spreads, 1)[searched]
    rows, others = _close_pairs(np.nan_to_num(points), categories)
    for column, spread in zip(table.T, spreads, strict=True):
        if not len(rows):
            break
        alike = _is_rounding(column[rows], column[others], _COARSEST * spread)
        rows, others = rows[alike], others[alike]
    return linked(len(table), rows, others)


def _close_pairs(points: Array, categories: Indices) -> tuple[Indices, Indices]:
    """Rows of one category that are far nearer to each other than to their other neighbours."""
    points = np.column_stack([points, 10.0 * categories])
    distinct = np.unique(tied_rows(points), return_index=True)[1]
    points = points[distinct]
    farthest = _COARSEST / _ISOLATED
    distances, nearest = KDTree(points).query(
        points, _NEIGHBOURS + 1, p=np.inf, distance_upper_bound=farthest
    )
    radius = _ISOLATED * np.minimum(distances[:, -1:], farthest)
    rows, ranks = np.nonzero((distances > 0) & (distances <= radius))
    return distinct[rows], distinct[nearest[rows, ranks]]


def _is_rounding(first: Array, second: Array, most: float) -> Mask:
    """Whether one of each pair is the other with fewer digits."""
    gaps = np.abs(first - second)
    equal = (gaps <= _FLOAT32_EPS * np.abs(first)) | (np.isnan(first) & np.isnan(second))
    # The finest decimal place at which rounding could move a value so far.
    place = 10 ** np.ceil(np.log10(1.99 * np.where(gaps > 0, gaps, 1)))
    ends_there = [np.abs(x / place - np.round(x / place)) < 1e-3 for x in (first, second)]
    return np.asarray(equal | ((gaps <= most) & (ends_there[0] | ends_there[1])))
