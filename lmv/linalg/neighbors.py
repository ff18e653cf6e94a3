"""Which rows lie near which: the edges from which graphs are weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from lmv.arrays import Array, Indices, Mask
from lmv.linalg.memory import require_memory
from lmv.progress import blocks

EXACT_ROWS = 20_000
"""Up to this many points, the search is exact even where it may be approximate."""
EXACT_WIDE_ROWS = 100_000
"""The same limit for points with many columns."""

_NARROW = 8  # beyond this many columns, matrix products beat an exact k-d tree
_WIDE = 16  # beyond this many, an approximate k-d tree needs the points projected to this many

_PROBES = 256  # rows on which the recall is measured
_FLOATS_AN_EDGE = 12  # an edge's ends, length and weight, in both directions and in the Laplacian


@dataclass(frozen=True, eq=False)
class Edges:
    """Directed edges between rows, with their squared lengths."""

    tails: Indices
    heads: Indices
    squares: Array
    recall: float = 1.0
    """The share of the true nearest neighbours among these edges, measured on a sample."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.tails for part in parts]),
            np.concatenate([part.heads for part in parts]),
            np.concatenate([part.squares for part in parts]),
            min(part.recall for part in parts),
        )

    def renumbered(self, rows: Indices) -> Self:
        """These edges, with point i renamed `rows[i]`."""
        return replace(self, tails=rows[self.tails], heads=rows[self.heads])

    def among(self, kept: Mask) -> Self:
        """The edges that leave the kept points, numbered among those. They must end there too."""
        if kept.all():
            return self
        leaving = kept[self.tails]
        edges = type(self)(
            self.tails[leaving], self.heads[leaving], self.squares[leaving], self.recall
        )
        return edges.renumbered(np.cumsum(kept) - 1)


def nearest(points: Array, tails: Indices, count: int, approximate: bool = False) -> Edges:
    """Edges from each of the points `tails` to its `count` nearest other points."""
    count = min(count, len(points) - 1)
    _require_edges(len(tails) * count, "Use fewer neighbors.")
    few = len(points) <= (EXACT_WIDE_ROWS if points.shape[1] > _WIDE else EXACT_ROWS)
    if few or not approximate:
        return _edges(points, tails, _exact(points, points[tails], count + 1))
    edges = _edges(points, tails, _approximate(points, tails, count + 1))
    probes = np.random.default_rng(0).permutation(len(tails))[:_PROBES]
    truth = nearest(points, tails[probes], count).squares.reshape(-1, count)
    # Lengths are compared, not rows, so that a tie counts as a hit.
    hits = edges.squares.reshape(-1, count)[probes] <= truth.max(axis=1, keepdims=True)
    return replace(edges, recall=float(hits.mean()))


def closest(points: Array, queries: Array, count: int, skip_self: bool) -> tuple[Indices, Array]:
    """Each query's nearest points with their squared distances, the nearest first.

    With `skip_self`, query i stands for point i, which is left out of its neighbours.
    """
    candidates = _exact(points, queries, count + skip_self)
    heads = _without_self(np.arange(len(queries)), candidates) if skip_self else candidates
    return heads, _squares(points, queries, heads)


def within(points: Array, tails: Indices, radius: float) -> Edges:
    """Edges from each of the points `tails` to all others at most `radius` away."""
    tail_tree = KDTree(points[tails])
    tree = KDTree(points)
    _require_edges(tail_tree.count_neighbors(tree, radius), "Use a smaller radius, or a knn graph.")
    pairs = tail_tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
    pairs = pairs[tails[pairs["i"]] != pairs["j"]]
    return Edges(tails[pairs["i"]], pairs["j"], pairs["v"] ** 2)


def _require_edges(count: int, remedy: str) -> None:
    require_memory(_FLOATS_AN_EDGE * count, f"A graph of {count:,} edges", remedy)


def _exact(points: Array, queries: Array, count: int) -> Indices:
    if points.shape[1] <= _NARROW:
        return np.asarray(KDTree(points).query(queries, list(range(1, count + 1)))[1])
    centre = points.mean(axis=0)  # or an offset cancels in the products
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points - centre)
    return np.asarray(search.kneighbors(queries - centre, return_distance=False))


def _approximate(points: Array, tails: Indices, count: int) -> Indices:
    """Search a k-d tree with slack. Wide rows are searched by their principal components."""
    wide = points.shape[1] > _WIDE
    projected = PCA(_WIDE, random_state=0).fit_transform(points) if wide else points
    # In the tree's own order, successive searches touch the same memory.
    order = KDTree(projected, leafsize=32, balanced_tree=False).indices
    tree = KDTree(projected[order], leafsize=32, balanced_tree=False)
    query_order = np.argsort(np.argsort(order)[tails])
    neighbors = np.empty((len(tails), count), dtype=np.intp)
    for part in blocks(len(tails), 64, "Finding neighbours"):
        queries = tails[query_order[part]]
        wanted = 4 * count if wide else count
        _, nearest_in_tree = tree.query(projected[queries], wanted, eps=2 if wide else 1)
        heads = order[nearest_in_tree]
        if wide:
            ranks = np.argsort(_squares(points, points[queries], heads), axis=1)[:, :count]
            heads = np.take_along_axis(heads, ranks, axis=1)
        neighbors[query_order[part]] = heads
    return neighbors


def _edges(points: Array, tails: Indices, candidates: Indices) -> Edges:
    heads = _without_self(tails, candidates)
    squares = _squares(points, points[tails], heads)
    return Edges(np.repeat(tails, heads.shape[1]), heads.ravel(), squares.ravel())


def _without_self(tails: Indices, candidates: Indices) -> Indices:
    # Among repeated rows a point need not find itself. Then its farthest candidate is dropped.
    dropped = candidates == tails[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    return np.reshape(candidates[~dropped], (len(tails), candidates.shape[1] - 1))


def _squares(points: Array, queries: Array, heads: Indices) -> Array:
    """The squared distance from each query to its row of heads."""
    squares = np.empty(heads.shape)
    for part in blocks(len(queries), heads.shape[1] * points.shape[1], "Measuring edges"):
        gaps = points[heads[part]] - queries[part, None]
        squares[part] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return squares
