"""Views, their kernels and their graphs as a user writes them."""

import reprlib
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from lmv.arrays import Indices
from lmv.errors import InputError, choices
from lmv.hilbert.graphs import Graph, as_graph
from lmv.hilbert.laplacians import Graphs, Weights
from lmv.hilbert.sample import Sample
from lmv.inputs.encoder import column_names
from lmv.kernels import OperatorKernel
from lmv.kernels.operators import as_any_kernel, as_operator
from lmv.rules import AUTO, NONE, POSITIVE, Rule, is_list, list_of, one_of

_COLUMN = Rule(lambda v: isinstance(v, str | Integral | np.bool_), "a name, a position or a flag")
_VIEW = _COLUMN | list_of(_COLUMN, "a list") | Rule(lambda v: isinstance(v, slice), "a slice")


def listed(given: Any) -> list[Any]:
    """A keyword that is one value or a list with one for each view, as a list."""
    return list(given) if isinstance(given, list | tuple) and given else [given]


def _graph(spec: Any) -> Graph | Weights | None:
    if spec is None or one_of("none").test(spec):
        return None
    is_matrix = sparse.issparse(spec) or isinstance(spec, np.ndarray)
    return Weights.of(spec) if is_matrix else as_graph(spec)


VIEWS = NONE | list_of(_VIEW, "a list of views, each a list of columns, a slice or a mask")
KERNELS = Rule(lambda v: list(map(as_any_kernel, listed(v))), "a kernel, or one for each view")
VIEW_WEIGHTS = NONE | list_of(POSITIVE, "a number above 0 for each view")
GRAPHS = AUTO | Rule(lambda v: list(map(_graph, listed(v))), "a graph, or one for each view")


def check_counts(views: Any, kernel: Any, graph: Any, view_weights: Any) -> None:
    """Refuse a list that does not have one entry for each view."""
    count = 1 if views is None else len(views)
    joint = isinstance(kernel, list | tuple) and spans_views(list(map(as_operator, kernel)))
    lists = {
        "kernel": None if joint else kernel,
        "graph": graph,
        "view_weights": None if view_weights is None else list(view_weights),
    }
    for key, given in lists.items():
        if isinstance(given, list | tuple) and len(given) != count:
            hint = " To add kernels up, write k1 + k2." if key == "kernel" else ""
            raise InputError(
                f"{key}: a list needs one entry for each view, so {count} and not "
                f"{len(given)}.{hint}"
            )


def spans_views(kernels: Sequence[OperatorKernel]) -> bool:
    """Whether this is one kernel on all views side by side."""
    return len(kernels) == 1 and any(scalar.spans_views for scalar in kernels[0].scalar_kernels())


def is_joint(graph: Any) -> bool:
    """Whether this graph is the same for all views."""
    return not isinstance(graph, list | tuple) and getattr(_graph(graph), "joint", True)


def view_graphs(spec: Any, neighbors: int | None, sample: Sample) -> Graphs:
    """A graph for each view. A graph in a list is built on its own view alone."""
    graphs = []
    for graph in map(_graph, listed(spec)):
        if isinstance(graph, Graph):
            joint = graph.joint and not isinstance(spec, list | tuple)
            graph = replace(graph, neighbors=neighbors or graph.neighbors, joint=joint)
        elif graph and graph.matrix.shape[0] != sample.n_rows:
            raise InputError(
                f"graph: the weights have {graph.matrix.shape[0]} rows and X has {sample.n_rows}. "
                "Give a row and a column for each row of X."
            )
        graphs.append(graph)
    return tuple(graphs if len(graphs) == sample.n_views else graphs * sample.n_views)


def positions(views: Any, table: Any) -> list[Indices]:
    """Where each view's columns are in a table."""
    names = column_names(table)
    width = table.shape[1]
    return [np.arange(width)] if views is None else [_columns(view, names, width) for view in views]


def _columns(view: Any, names: Sequence[object], width: int) -> Indices:
    """The positions that a selection picks. A whole number is always a position."""
    picks: Any
    if isinstance(view, slice):
        ends = [_position(e, names) if isinstance(e, str) else e for e in (view.start, view.stop)]
        # As in pandas, a slice includes the name at which it stops.
        picks = slice(ends[0], ends[1] + 1 if isinstance(view.stop, str) else ends[1], view.step)
    else:
        columns = view if is_list(view) else [view]
        picks = [_position(c, names) if isinstance(c, str) else c for c in columns]
    try:
        picked: Indices = np.arange(width)[picks]
    except IndexError:
        picked = np.arange(0)
    if not len(picked):
        raise InputError(
            f"views: {reprlib.repr(view)} does not fit the {width} columns of X. "
            "Positions count from 0, and a mask needs an entry for each column."
        )
    return picked


def _position(name: str, names: Sequence[object]) -> int:
    if name not in names:
        remedy = choices(name, names) if names else "Pass a data frame, or give positions."
        raise InputError(f"views: X has no column {name!r}. {remedy}")
    return names.index(name)
