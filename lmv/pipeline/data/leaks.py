"""Target leakage: inputs that give a target exactly, most often as it was computed from them."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, NamedArrays
from lmv.errors import first_few
from lmv.inputs.encoding import is_empty
from lmv.pipeline.data.source import Source

_MOST_ROWS = 1000
_MOST_TARGETS = 20
_MOST_TERMS = 30
_FEWEST_ROWS = 12
_BY_CHANCE = math.log(1e-6)  # A relation counts only if its log probability by chance is lower.
# As shares of a column's spread, these are the error that counts as none and the most of rounding.
_EXACT = 1e-6
_COARSEST = 0.02
_MOST_EMPTY = 0.2  # A column with a larger share of empty cells is not tried.


def leak_notes(source: Source) -> Iterator[str]:
    for target, labels in zip(source.targets[:_MOST_TARGETS], source.observed.T, strict=False):
        rows = np.flatnonzero(~is_empty(labels))
        if source.groups is None:  # copies of a row would make a coincidence look like a law
            rows = rows[np.unique(source.units[rows], return_index=True)[1]]
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        if len(rows) < _FEWEST_ROWS or np.iscomplexobj(labels) or len(np.unique(labels[rows])) < 2:
            continue
        inputs = {n: cells[rows] for n, cells in source.inputs.items() if np.isrealobj(cells)}
        if names := _leaking_inputs(inputs, labels[rows]):
            subject = f"inputs {first_few(names)} give" if names[1:] else f"input {names[0]} gives"
            yield (
                f"The {subject} {target} exactly, so its errors here are tiny. Remove any input "
                f"that a new row will not have before {target} is measured."
            )


def _leaking_inputs(inputs: NamedArrays, labels: NDArray[np.generic]) -> list[str]:
    inputs = {
        name: cells for name, cells in inputs.items() if is_empty(cells).mean() <= _MOST_EMPTY
    }
    numbers = {name: cells for name, cells in inputs.items() if cells.dtype.kind == "f"}
    if labels.dtype.kind == "f":
        complete = {name: cells for name, cells in numbers.items() if not np.isnan(cells).any()}
        for tried in (complete, numbers)[: 1 + (len(complete) < len(numbers))]:
            if terms := _sum_or_product(tried, labels.astype(np.float64)):
                return terms
    codes = np.unique(labels, return_inverse=True)[1]
    alone = (name for name, cells in inputs.items() if _determines(cells, codes, labels.dtype.kind))
    return list(alone)[:1]


def _determines(cells: NDArray[np.generic], codes: NDArray[np.intp], kind: str) -> bool:
    """Whether the labels, given as ranks, are a lookup or a monotonic function of one input."""
    filled = ~is_empty(cells)
    levels = np.unique(cells[filled], return_inverse=True)[1]
    codes = codes[filled]
    order = np.lexsort((codes, levels))
    same_level = np.diff(levels[order]) == 0
    steps = np.diff(codes[order])
    if steps[same_level].any():
        return False
    shares = np.bincount(codes) / len(codes)
    entropy = -np.sum(shares * np.log(shares + (shares == 0)))  # of one label, in nats
    if cells.dtype.kind == "U":
        return bool(same_level.sum() * entropy > -_BY_CHANCE and kind == "U")
    one_run_each = np.count_nonzero(steps) < np.count_nonzero(shares)
    monotonic = (steps >= 0).all() or (steps <= 0).all()
    # A threshold may separate classes that are truly far apart, so only a recoding of them counts.
    related = one_run_each and levels.max() < len(shares) if kind == "U" else monotonic
    return bool(related and len(codes) * entropy > -2 * _BY_CHANCE)


def _sum_or_product(inputs: dict[str, Array], labels: Array) -> list[str]:
    """The fewest inputs of which the labels are a weighted sum, or a product of powers."""
    table = np.column_stack([*inputs.values(), labels])
    table = table[~np.isnan(table).any(axis=1)]
    if not inputs or len(table) < _FEWEST_ROWS:
        return []
    names = np.array(list(inputs))
    rounding = _rounding(table)
    terms = names[_terms(table, rounding)]
    positive = (table > 0).all(axis=0)
    if not len(terms) and positive[-1]:
        relative = rounding[positive] * np.sqrt(np.mean(table[:, positive] ** -2.0, axis=0))
        terms = names[positive[:-1]][_terms(np.log(table[:, positive]), relative)]
    return list(terms.tolist())


def _rounding(table: Array) -> Array:
    """The standard deviation that each column's last digit stands for."""
    places = np.zeros(table.shape[1])
    for place in 10.0 ** np.arange(-6, 1):
        places[(np.abs(table / place - np.round(table / place)) < 1e-4).all(axis=0)] = place
    # An input of few, round values was set to them, and not rounded.
    places[:-1] *= places[:-1] <= _COARSEST * table[:, :-1].std(axis=0)
    return places / math.sqrt(12)


def _terms(table: Array, rounding: Array) -> list[int]:
    """The columns that give the last one but for rounding, by forward and backward selection."""
    table = table - table.mean(axis=0)
    rows = len(table)
    spreads = table.std(axis=0)
    if not spreads[-1]:
        return []

    def is_exact(terms: list[int]) -> bool:
        scores = table[:, terms] / spreads[terms]
        weights = np.linalg.lstsq(scores, table[:, -1])[0] / spreads[terms]
        freedom = rows - len(terms) - 1
        error = np.linalg.norm(table[:, -1] - table[:, terms] @ weights) / math.sqrt(freedom)
        expected = math.hypot(rounding[-1], *(weights * rounding[terms])) / spreads[-1]
        share = max(error / spreads[-1], 1e-12)
        # Among very many columns, a few fit any labels.
        log_chance = len(terms) * math.log(table.shape[1]) + freedom * math.log(share)
        return bool(share <= np.clip(1.3 * expected, _EXACT, _COARSEST) and log_chance < _BY_CHANCE)

    residuals = table / np.where(spreads > 0, spreads, 1)
    terms = list[int]()
    while len(terms) < min(_MOST_TERMS, rows // 2):
        squared_norms = np.einsum("ij,ij->j", residuals[:, :-1], residuals[:, :-1])
        gains = (residuals[:, -1] @ residuals[:, :-1]) ** 2 / np.where(
            squared_norms > 1e-12, squared_norms, np.inf
        )
        if not gains.any():
            break
        best = int(gains.argmax())
        terms.append(best)
        residuals -= np.outer(
            residuals[:, best] / squared_norms[best], residuals[:, best] @ residuals
        )
        if is_exact(terms):
            for term in list(terms):
                fewer = [other for other in terms if other != term]
                terms = fewer if fewer and is_exact(fewer) else terms
            return sorted(terms)
    return []
