"""The Laplacian of each view: from its own graph, a joint one, or given weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from lmv.arrays import Indices
from lmv.errors import InputError
from lmv.hilbert.graphs import Graph
from lmv.hilbert.sample import Sample
from lmv.linalg.cache import digest
from lmv.linalg.neighbors import Edges

_ASYMMETRY = 1e-10  # relative to the largest weight; rounding cannot explain more


class GivenGraph(ABC):
    """A graph that needs no search for neighbours."""

    @abstractmethod
    def laplacian(self, sample: Sample, rows: Indices) -> Any:
        """The Laplacian on these rows, as a dense or sparse matrix."""


@dataclass(frozen=True)
class Weights(GivenGraph):
    """A user's own graph on the training rows. Its Laplacian is the plain D − W."""

    matrix: sparse.csr_array = field(compare=False)
    content: bytes = field(repr=False)
    """A digest of the matrix, by which two graphs are compared."""

    @classmethod
    def of(cls, given: Any) -> Self:
        if given.ndim != 2 or given.shape[0] != given.shape[1]:
            raise InputError(f"Weights of shape {given.shape} are not square. Give an n×n matrix.")
        if np.iscomplexobj(given):
            raise InputError("a graph's weights are real. Give their moduli.")
        matrix = sparse.csr_array(given, dtype=np.float64, copy=True)
        if not np.isfinite(matrix.data).all() or (matrix.data < 0).any():
            raise InputError("A weight is negative or not finite. Give weights, not a Laplacian.")
        if matrix.nnz and abs(matrix - matrix.T).max() > _ASYMMETRY * matrix.max():
            raise InputError("The weights are not symmetric. Give (W + W.T) / 2.")
        return cls(matrix, b"".join(map(digest, (matrix.data, matrix.indices, matrix.indptr))))

    def laplacian(self, sample: Sample, rows: Indices) -> sparse.csr_array:
        return Graph(normalized=False).laplacian_of(self.matrix[rows][:, rows])


Graphs = tuple[Graph | GivenGraph | None, ...]
"""A graph for each view. None leaves a view without one."""


@dataclass(frozen=True, eq=False)
class Laplacian:
    """matrix ** power, on the rows that have one view. The factors are sparser than the power."""

    matrix: Any
    power: int = 1
    recall: float = 1.0
    """The share of the true nearest neighbours that the graph's search found."""

    @property
    def nbytes(self) -> int:
        return int(16 * self.matrix.size)  # a value and an index for each entry

    def __matmul__(self, values: Any) -> Any:
        for _ in range(self.power):
            values = self.matrix @ values
        return values


def laplacians(sample: Sample, rows: Indices, graphs: Graphs, approximate: bool) -> list[Laplacian]:
    """Each view's Laplacian, on those of these rows that have the view.

    Views with the same joint graph on the same rows get the same object.
    """
    if sample.parts:
        return laplacians(sample.parts, rows, graphs[:1] * sample.parts.n_views, approximate)[:1]
    edges: dict[Graph, Edges] = {}
    joint: dict[tuple[Graph, bytes], Laplacian] = {}
    by_view = []
    for view, graph in enumerate(graphs):
        view_rows = rows[sample.present[rows, view]]
        if graph is None:
            by_view.append(Laplacian(sparse.csr_array((len(view_rows), len(view_rows)))))
        elif isinstance(graph, GivenGraph):
            by_view.append(Laplacian(graph.laplacian(sample, view_rows)))
        elif graph.joint and sample.n_views > 1:
            if graph not in edges:
                edges[graph] = _joint_edges(sample, rows, graph, approximate)
            key = (graph, digest(view_rows))
            if key not in joint:
                view_edges = edges[graph].among(sample.present[rows, view])
                joint[key] = _weighted_laplacian(graph, view_edges, len(view_rows))
            by_view.append(joint[key])
        else:
            points = sample.points[view][view_rows]
            view_edges = graph.edges(points, np.arange(len(view_rows)), approximate)
            by_view.append(_weighted_laplacian(graph, view_edges, len(view_rows)))
    return by_view


def _weighted_laplacian(graph: Graph, edges: Edges, size: int) -> Laplacian:
    return Laplacian(graph.laplacian_of(graph.weigh(edges, size)), graph.power, edges.recall)


def _joint_edges(sample: Sample, rows: Indices, graph: Graph, approximate: bool) -> Edges:
    """Edges among these rows by the views' summed, median-scaled squared distances.

    A row looks for neighbours in the views that it has, among the rows that have them too. So all
    its candidates are measured alike, and its edges serve each of its views.
    """
    present = sample.present[rows]
    parts = []
    for pattern in present[:1] if present.all() else np.unique(present, axis=0):
        views = np.flatnonzero(pattern).tolist()
        candidates = np.flatnonzero(present[:, views].all(axis=1))
        points = sample.joint_points(rows[candidates], views)
        points *= np.sqrt(sample.n_views / len(views))
        tails = np.flatnonzero((present[candidates] == pattern).all(axis=1))
        parts.append(graph.edges(points, tails, approximate).renumbered(candidates))
    return Edges.join(parts)
