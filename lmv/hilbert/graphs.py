"""Graphs on the rows, and their Laplacians: the within-view regulariser M_W of (2.16)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.kernels import as_points
from lmv.linalg.neighbors import Edges, nearest, within
from lmv.rules import FLAG, POSITIVE, one_of, whole
from lmv.specs import Checked, from_fields, keyword

_KINDS = ("knn", "radius", "full")
_WIDTH = POSITIVE | one_of("local", "mean", "flat")


@dataclass(frozen=True)
class Graph(Checked):
    """A recipe for a graph and its Laplacian. It holds no data."""

    kind: Literal["knn", "radius", "full"] = keyword(one_of(*_KINDS), "knn")
    """A row's edges go to its `neighbors` nearest rows, to those within `radius`, or to all."""
    neighbors: int = keyword(whole(1), 5)
    radius: float | None = keyword(POSITIVE, None)
    width: float | Literal["local", "mean", "flat"] = keyword(_WIDTH, "mean")
    """An edge of length d weighs exp(−d² / (2 width²)), as in (2.17). "local" is
    exp(−4 d² / the row's longest edge²), "mean" is exp(−d² / mean d²), and "flat" is 1."""
    symmetrize: Literal["mean", "max"] = keyword(one_of("mean", "max"), "max")
    """How the weights of an edge's two directions become one. An absent direction weighs 0."""
    normalized: bool = keyword(FLAG, True)
    """D^(−½) (D − W) D^(−½) in place of D − W."""
    power: int = keyword(whole(1, 8), 1)
    joint: bool = keyword(FLAG, True)
    """One graph on all views together, in place of one on each view."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.kind == "radius") != (self.radius is not None):
            raise InputError("radius: it goes with kind 'radius'. Give both or neither.")

    def laplacian(self, points: ArrayLike) -> sparse.csr_array:
        """The Laplacian on these points, normalised and raised to its power as this graph says."""
        first_power = self.laplacian_of(self.weights(points))
        return sparse.csr_array(sparse.linalg.matrix_power(first_power, self.power))

    def weights(self, points: ArrayLike) -> sparse.csr_array:
        """The symmetric weights W on these points."""
        rows = as_points(points)
        return self.weigh(self.edges(rows, np.arange(len(rows))), len(rows))

    def edges(self, points: Array, tails: Indices, approximate: bool = False) -> Edges:
        """The edges that leave the points `tails`."""
        if self.kind == "knn":
            return nearest(points, tails, self.neighbors, approximate)
        return within(points, tails, self.radius or np.inf)

    def weigh(self, edges: Edges, size: int) -> sparse.csr_array:
        """The symmetric weights of these edges among `size` rows."""
        values = np.exp(-edges.squares / self._squared_width(edges, size))
        directed = sparse.csr_array((values, (edges.tails, edges.heads)), shape=(size, size))
        if self.symmetrize == "max":
            return directed.maximum(directed.T)
        return (directed + directed.T) / 2

    def laplacian_of(self, weights: sparse.csr_array) -> sparse.csr_array:
        """The Laplacian of symmetric weights, to the power 1. A row with no edge is left free."""
        degrees = weights.sum(axis=1)
        laplacian = sparse.diags_array(degrees) - weights
        if self.normalized:
            scale = sparse.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1)))
            laplacian = scale @ laplacian @ scale
        return sparse.csr_array(laplacian)

    def _squared_width(self, edges: Edges, size: int) -> Array | float:
        """The squared length at which a weight has fallen to 1/e."""
        if self.width == "flat" or not edges.squares.any():
            return np.inf
        if self.width == "mean":
            return float(edges.squares.mean())
        if self.width == "local":
            longest = np.zeros(size)
            np.maximum.at(longest, edges.tails, edges.squares)
            return np.where(longest > 0, longest / 4, np.inf)[edges.tails]
        return 2 * self.width**2


SMOOTH = Graph(neighbors=5, width="local", symmetrize="mean", power=2)
"""Suits labels that vary smoothly along a manifold or are constant on clusters."""

TIGHT = Graph(neighbors=3, width="mean", symmetrize="max")
"""Suits thin manifolds that lie close to one another."""

PLAIN = Graph(neighbors=8, symmetrize="mean", normalized=False)
"""Leaves constants free, so it suits regression, few input columns and landmarks."""

NAMED = {"smooth": SMOOTH, "tight": TIGHT, "plain": PLAIN}


def as_graph(spec: object) -> Graph:
    """A graph from itself, its name, its kind, or a mapping of its fields."""
    if isinstance(spec, Graph):
        return spec
    if isinstance(spec, str):
        one_of(*NAMED, *_KINDS).check("name", spec)
        return NAMED.get(spec) or from_fields(Graph, {"kind": spec}, "a graph")
    return from_fields(Graph, spec, "a graph")
