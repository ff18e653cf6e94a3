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

EXACT_ROWS, EXACT_WIDE_ROWS = 20_000, 100_000
"""Among this many points the search is exact even where it need not be."""

_NARROW = 8  # in more columns, matrix products beat an exact k-d tree
_WIDE = 16  # in more, they beat an approximate one unless it sees only this many

_PROBES = 256  # rows on which the recall is measured
_FLOATS_AN_EDGE = 12  # its ends, length and weight, in both directions and in the Laplacian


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
        own = kept[self.tails]
        edges = type(self)(self.tails[own], self.heads[own], self.squares[own], self.recall)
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
    # Lengths are compared, not rows, so that a tie counts as found.
    found = edges.squares.reshape(-1, count)[probes] <= truth.max(axis=1, keepdims=True)
    return replace(edges, recall=float(found.mean()))


def closest(points: Array, queries: Array, count: int, own: bool) -> tuple[Indices, Array]:
    """Each query's nearest points with their squared distances, the nearest first.

    With `own`, query i stands for point i, and does not find it.
    """
    found = _exact(points, queries, count + own)
    heads = _others(np.arange(len(queries)), found) if own else found
    return heads, _squares(points, queries, heads)


def within(points: Array, tails: Indices, radius: float) -> Edges:
    """Edges from each of the points `tails` to all others at most `radius` away."""
    own, others = KDTree(points[tails]), KDTree(points)
    _require_edges(own.count_neighbors(others, radius), "Use a smaller radius, or a knn graph.")
    pairs = own.sparse_distance_matrix(others, radius, output_type="ndarray")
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
    seen = PCA(_WIDE, random_state=0).fit_transform(points) if wide else points
    # In the tree's own order, successive searches touch the same memory.
    order = KDTree(seen, leafsize=32, balanced_tree=False).indices
    tree = KDTree(seen[order], leafsize=32, balanced_tree=False)
    turns = np.argsort(np.argsort(order)[tails])
    found = np.empty((len(tails), count), dtype=np.intp)
    for part in blocks(len(tails), 64, "Finding neighbours"):
        own = tails[turns[part]]
        heads = order[tree.query(seen[own], 4 * count if wide else count, eps=2 if wide else 1)[1]]
        if wide:
            ranks = np.argsort(_squares(points, points[own], heads), axis=1)[:, :count]
            heads = np.take_along_axis(heads, ranks, axis=1)
        found[turns[part]] = heads
    return found


def _edges(points: Array, tails: Indices, found: Indices) -> Edges:
    heads = _others(tails, found)
    squares = _squares(points, points[tails], heads)
    return Edges(np.repeat(tails, heads.shape[1]), heads.ravel(), squares.ravel())


def _others(tails: Indices, found: Indices) -> Indices:
    # Among repeated rows a point need not find itself, and then its farthest find is dropped.
    dropped = found == tails[:, None]
    dropped[~dropped.any(axis=1), -1] = True
    return np.reshape(found[~dropped], (len(tails), found.shape[1] - 1))


def _squares(points: Array, queries: Array, heads: Indices) -> Array:
    """The squared distance from each query to its row of heads."""
    squares = np.empty(heads.shape)
    for part in blocks(len(queries), heads.shape[1] * points.shape[1], "Measuring edges"):
        gaps = points[heads[part]] - queries[part, None]
        squares[part] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return squares
