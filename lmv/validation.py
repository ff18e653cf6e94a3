"""Folds: which rows leave together, and in which turn."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices


def tied_rows(*tables: Array | Indices) -> Indices:
    """A number for each set of rows that must leave together: those equal in any of the tables.

    A copy that stayed behind would predict its twin. NaN equals NaN here.
    """
    leaders = []
    for table in tables:
        cells = np.ascontiguousarray(np.nan_to_num(table, nan=np.inf) + 0.0)  # −0.0 is 0.0
        whole_rows = cells.view(f"V{cells[0].nbytes}").ravel()
        _, first, same = np.unique(whole_rows, return_index=True, return_inverse=True)
        leaders.append(first[same])
    size = len(tables[0])
    ends = np.tile(np.arange(size), len(tables)), np.concatenate(leaders)
    links = coo_array((np.ones(len(ends[0])), ends), (size, size))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def deal_folds(units: Indices, count: int = 0) -> Indices:
    """A fold for each row. Units are dealt to `count` folds in turn, as they first appear.

    With a count of 0, each unit is a fold.
    """
    _, first, same = np.unique(units, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(first))[same]
    return turns % count if count else turns
