"""The Laplacian of each view: from its own graph, a joint one, or a user's weights."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from lmv.arrays import Indices
from lmv.errors import InputError
from lmv.hilbert.cache import digest
from lmv.hilbert.graphs import Graph
from lmv.hilbert.multiview.views import Views
from lmv.hilbert.neighbors import Edges


@dataclass(frozen=True)
class Weights:
    """A user's own graph on the training rows. Its Laplacian is the plain D − W."""

    matrix: sparse.csr_array = field(compare=False)
    key: bytes = field(repr=False)

    @classmethod
    def of(cls, given: Any) -> Self:
        if given.ndim != 2 or given.shape[0] != given.shape[1]:
            raise InputError(f"Weights of shape {given.shape} are not square. Give an n×n matrix.")
        matrix = sparse.csr_array(given, dtype=np.float64, copy=True)
        if not np.isfinite(matrix.data).all() or (matrix.data < 0).any():
            raise InputError("A weight is negative or not finite. Give weights, not a Laplacian.")
        if matrix.nnz and abs(matrix - matrix.T).max() > 1e-10 * matrix.max():
            raise InputError("The weights are not symmetric. Give (W + W.T) / 2.")
        return cls(matrix, digest(matrix.data, matrix.indices, matrix.indptr))


Graphs = tuple[Graph | Weights | None, ...]
"""A graph for each view. None leaves a view without one."""


@dataclass(frozen=True, eq=False)
class Laplacian:
    """matrix ** power, on the rows that have one view. The factors are sparser than the power."""

    matrix: sparse.csr_array
    power: int = 1
    recall: float = 1.0
    """The share of the true nearest neighbours that the graph's search found."""


def laplacians(views: Views, graphs: Graphs, approximate: bool = False) -> list[Laplacian]:
    """Each view's Laplacian. Views with the same graph on the same rows get the same object."""
    joint: dict[Graph, Edges] = {}
    made: dict[tuple[object, bytes], Laplacian] = {}
    found = []
    for view, (graph, rows) in enumerate(zip(graphs, views.members, strict=True)):
        if isinstance(graph, Graph) and not (graph.joint and views.count > 1):
            edges = graph.edges(views.own_points(view), np.arange(len(rows)), approximate)
            found.append(_weighed(graph, edges, len(rows)))
            continue
        key = graph, digest(rows)
        if key not in made and isinstance(graph, Graph):
            if graph not in joint:
                joint[graph] = _joint_edges(views, graph, approximate)
            made[key] = _weighed(graph, _among(joint[graph], views, view), len(rows))
        elif key not in made and not isinstance(graph, Graph):
            made[key] = _given(graph, rows)
        found.append(made[key])
    return found


def _weighed(graph: Graph, edges: Edges, size: int) -> Laplacian:
    matrix = replace(graph, power=1).laplacian_of(graph.weigh(edges, size))
    return Laplacian(matrix, graph.power, edges.recall)


def _given(weights: Weights | None, rows: Indices) -> Laplacian:
    if weights is None:
        return Laplacian(sparse.csr_array((len(rows), len(rows))))
    return Laplacian(Graph(normalized=False).laplacian_of(weights.matrix[rows][:, rows]))


def _joint_edges(views: Views, graph: Graph, approximate: bool) -> Edges:
    """Edges by the views' summed, median-scaled squared distances.

    A row looks for neighbours in the views that it has, among the rows that have them too. So all
    its candidates are measured alike, and its edges serve each of its views.
    """
    complete = views.present.all()
    parts = []
    for pattern in views.present[:1] if complete else np.unique(views.present, axis=0):
        own = np.flatnonzero(pattern).tolist()
        rows = np.flatnonzero(views.present[:, own].all(axis=1))
        points = np.hstack([views.points[view][rows] / views.median(view) for view in own])
        points *= np.sqrt(views.count / len(own))
        tails = np.flatnonzero((views.present[rows] == pattern).all(axis=1))
        parts.append(graph.edges(points, tails, approximate).renumbered(rows))
    return Edges.join(parts)


def _among(edges: Edges, views: Views, view: int) -> Edges:
    """The edges that leave rows with this view, numbered among those rows."""
    has = views.present[:, view]
    if has.all():
        return edges
    kept = has[edges.tails]
    own = Edges(edges.tails[kept], edges.heads[kept], edges.squares[kept], edges.recall)
    return own.renumbered(np.cumsum(has) - 1)
