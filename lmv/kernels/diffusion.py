"""Heat kernels on the graphs of the training rows, by sparse products alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate, chebval
from scipy import sparse
from scipy.linalg import blas
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee
from scipy.special import ive

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.inputs.nearest import NearestRows
from lmv.inputs.ordering import hash_order
from lmv.inputs.transform import InputTransform, Parts
from lmv.kernels.base import Expansion, Kernel
from lmv.kernels.rows import OnRows, require_columns
from lmv.kernels.simple import OfFeatures
from lmv.linalg.neighbors import closest
from lmv.progress import blocks
from lmv.rules import NUMBERS, whole
from lmv.specs import keyword

NEIGHBORS = 8
LONGEST = 2**17
"""The longest time of diffusion."""

_FALL = 3  # nats by which an edge to the farthest neighbour is weaker than one to the nearest
_TIGHT = 3  # neighbours in the tight graph, which keeps close manifolds apart
_TAIL = 1e-8  # the series of exp(−t L) is cut where its remaining terms add up to this
_COLUMNS = 32  # so many columns diffuse together, which then stay in the processor's cache
_LEAST_WEIGHT = 1e-12  # every edge weighs at least this, so that no degree is 0
_EXACT_NODES = 1000  # up to this many nodes, a sketch is exact everywhere
_PROBES = 128  # random functions, which estimate a variance to an eighth
_RANK_TOLERANCE = 1e-12  # an eigenvalue below this share of the largest is rounding


class Walk:
    """The random walk on a graph, with L = I − D⁻¹W.

    Its heat kernel is exp(−t L) D⁻¹, for degrees D that average 1.
    """

    def __init__(self, weights: sparse.csr_array) -> None:
        degrees = weights.sum(axis=1)
        self.steps = sparse.csr_array(sparse.diags_array(1 / degrees) @ weights)
        self._degrees = degrees / degrees.mean()

    def _polynomials(self, start: Array, count: int) -> Iterator[Array]:
        """T_k(I − L) D⁻¹ start for each k below `count`."""
        before = start / self._degrees[:, None]
        now = self.steps @ before
        twice = 2 * self.steps
        yield before
        for _ in range(count - 1):
            yield now
            after = twice @ now
            after -= before
            before, now = now, after

    def spread(self, start: Array, series: Array) -> Array:
        """The kernel with this series, times `start`."""
        total = np.zeros(start.size)
        for term, image in zip(series, self._polynomials(start, len(series)), strict=True):
            total = blas.daxpy(image.ravel(), total, a=term)
        return total.reshape(start.shape)

    def between(self, left: sparse.csr_array, right: sparse.csr_array, series: Array) -> Array:
        """left · kernel · rightᵀ, for each row of `series`."""
        products = np.empty((len(series), left.shape[0], right.shape[0]))
        for part in blocks(right.shape[0], 2**19, "Diffusing over the graph", _COLUMNS):
            images = self._polynomials(right[part].T.toarray("C"), series.shape[1])
            products[:, :, part] = np.tensordot(series, [left @ image for image in images], 1)
        return products

    def draws(self, series: Array, signs: Array) -> Array:
        """Random functions on the nodes, whose covariance is the kernel with this series."""

        def root(steps: Any) -> Any:
            return np.sqrt(np.abs(chebval(steps, series)))

        return self.spread(
            np.sqrt(self._degrees)[:, None] * signs, chebinterpolate(root, len(series))
        )

    def whole(self, series: Array) -> Array:
        """The kernel between all nodes."""
        values, vectors = self._spectrum
        return np.asarray((vectors * chebval(values, series)) @ vectors.T)

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        roots = np.sqrt(self._degrees)[:, None]
        values, vectors = np.linalg.eigh(self.steps.toarray() * roots / roots.T)
        return values, vectors / roots


def series_of(times: tuple[float, ...]) -> Array:
    """exp(−t L) in Chebyshev polynomials of I − L, a row for each t.

    What is cut off goes to the constant term, which keeps the sum positive semidefinite.
    """
    terms = ive(np.arange(20 + int(7 * max(times) ** 0.5)), np.array(times)[:, None])
    terms[:, 1:] *= 2
    terms[np.cumsum(terms[:, ::-1], axis=1)[:, ::-1] < _TAIL] = 0
    terms[:, 0] += 1 - terms.sum(axis=1)
    return np.asarray(terms[:, terms.any(axis=0)])


class Network:
    """The training rows as nodes, with a wide and a tight graph of their nearest neighbours."""

    def __init__(self, rows: InputTransform, nearest: NearestRows) -> None:
        self._rows = rows
        self._nearest = nearest
        self._nodes = nearest.nodes(rows.points)
        self.size, self._count = nearest.neighbours.shape
        wide = self._edges(nearest.neighbours, _edge_weights(nearest.squares))
        close = nearest.squares[:, :_TIGHT]
        tight_weights = np.exp(-close / (close.mean() or 1)) + _LEAST_WEIGHT
        tight = self._edges(nearest.neighbours[:, :_TIGHT], tight_weights)
        # In this order, a step of the walk reads memory that it has just read.
        order = reverse_cuthill_mckee(wide)
        self._places = np.argsort(order)
        wide = wide[order][:, order]
        tight = tight[order][:, order]
        self.walks = Walk(wide + wide.T), Walk(tight.maximum(tight.T))

    def _edges(self, heads: Indices, weights: Array) -> sparse.csr_array:
        ends = np.arange(len(heads) + 1) * heads.shape[1]
        return sparse.csr_array((weights.ravel(), heads.ravel(), ends), (len(heads), self.size))

    def shares(self, x: Array) -> sparse.csr_array:
        """Each row as a mean of nodes: of itself if it is one, or else of its neighbours."""
        places = self._rows.find(x)
        heads = np.repeat(places[:, None], self._count, axis=1)
        weights = np.zeros(heads.shape)
        weights[:, 0] = 1
        new = places < 0
        if new.any():
            queries = self._nearest.queries(x[new])
            heads[new], squares = closest(self._nodes, queries, self._count, False)
            weights[new] = _edge_weights(squares)
        shares = self._edges(self._places[heads], weights / weights.sum(axis=1, keepdims=True))
        shares.eliminate_zeros()
        return shares

    def farthest_hops(self, x: Array) -> float:
        """The most edges between any node and the nearest of these rows, if a path leads there."""
        sources = np.unique(self.shares(x).indices)
        hops = dijkstra(self.walks[0].steps, indices=sources, unweighted=True, min_only=True)
        return float(hops[np.isfinite(hops)].max())

    def next_along(self, x: Array) -> Indices:
        """For each of these rows, the other one that the fewest edges lead to, or −1 if none do."""
        steps = self.walks[0].steps
        nodes = self.shares(x).argmax(axis=1)
        hops, _, origins = dijkstra(steps, True, nodes, True, unweighted=True, min_only=True)
        # The shortest way to another row crosses the border of the nodes that are nearest to this.
        tails, heads = steps.nonzero()
        border = origins[tails] != origins[heads]
        tails, heads = tails[border], heads[border]
        longest_first = np.argsort(-(hops[tails] + hops[heads]), kind="stable")
        row_at, following = np.full((2, self.size), -1)
        row_at[nodes] = np.arange(len(x))
        following[origins[tails[longest_first]]] = row_at[origins[heads[longest_first]]]
        return np.asarray(following[nodes])

    def grams(self, x: Array, graph: int, times: tuple[float, ...]) -> Array:
        """One graph's heat kernel on these rows, at each time. It is kept for any order of them."""
        order = hash_order(x)
        back = np.argsort(order)
        return self._rows.cache(Network._grams, self, x[order], graph, times)[
            :, back[:, None], back
        ]

    def _grams(self, x: Array, graph: int, times: tuple[float, ...]) -> Array:
        shares = self.shares(x)
        grams = self.walks[graph].between(shares, shares, series_of(times))
        return np.asarray((grams + grams.swapaxes(1, 2)) / 2)


def _edge_weights(squares: Array) -> Array:
    """Weights that fall from the nearest neighbour to the farthest, however dense the rows are."""
    beyond = squares - squares[:, :1]
    return np.asarray(np.exp(-_FALL * beyond / (beyond[:, -1:] + 1e-3 * squares[:, -1:] + 1e-300)))


@dataclass(frozen=True)
class Diffusion(OnRows):
    """A weighted sum of the heat kernels at some `times`, on the wide and on the tight graph.

    A row that is no node takes the weighted mean of its neighbours' values.
    """

    times: tuple[float, ...] = keyword(NUMBERS)
    wide: tuple[float, ...] = keyword(NUMBERS)
    """The weight of each time on the wide graph, as `tight` has for the other."""
    tight: tuple[float, ...] = keyword(NUMBERS)
    neighbors: int = keyword(whole(1), NEIGHBORS)
    weights: tuple[float, ...] | None = keyword(NUMBERS, None)
    """The columns' weights in the distance."""
    name = "diffusion"
    is_graph = has_costly_entries = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.times) == len(self.wide) == len(self.tight) or max(self.times) > LONGEST:
            raise InputError(
                f"times: give each a wide and a tight weight, and none over {LONGEST}."
            )

    def network(self, x: Array) -> Network:
        rows = self.transform_for(x)

        def build() -> Network:
            return Network(rows, rows.part(NearestRows, *self._search(rows)))

        return rows.cache.remember(Network, (self.neighbors, self.weights), build)

    def fitted_to(self, rows: InputTransform) -> Parts:
        return rows.saved_part(NearestRows, *self._search(rows)) if self.rows == rows else {}

    def _search(self, rows: InputTransform) -> tuple[Array, int]:
        """The columns' weights and the number of neighbours, for `NearestRows.fit`."""
        weights = np.array(self.weights or np.ones(rows.points.shape[1]))
        require_columns(rows.points, len(weights))
        if len(rows.points) < 2:
            raise InputError("kernel: a graph needs two distinct rows. Use another kernel.")
        return weights, min(self.neighbors, len(rows.points) - 1)

    def _graphs(self, network: Network) -> Iterator[tuple[Walk, Array]]:
        series = np.array([self.wide, self.tight]) @ series_of(self.times)
        return zip(network.walks, series, strict=True)

    def matrix(self, x: Array, y: Array) -> Array:
        if len(x) < len(y):
            return np.ascontiguousarray(self.matrix(y, x).T)
        network = self.network(x)
        # The same few rows come again and again: the labels, for each setting.
        if np.array_equal(x, y) and 2 * len(x) <= network.size:
            wide = np.tensordot(self.wide, network.grams(x, 0, self.times), 1)
            tight = np.tensordot(self.tight, network.grams(x, 1, self.times), 1)
            return np.asarray(wide + tight)
        if 2 * len(y) > network.size:
            return self.against(x)(y)
        left = network.shares(x)
        right = network.shares(y)
        graphs = self._graphs(network)
        wide, tight = (walk.between(left, right, series[None]) for walk, series in graphs)
        return np.asarray(wide[0] + tight[0])

    def against(self, centres: Array) -> Expansion:
        network = self.network(centres)
        if 2 * len(centres) <= network.size:
            return super().against(centres)
        # For most of the nodes, as in a Lebesgue check, the eigenvectors are quicker.
        wide, tight = (walk.whole(series) for walk, series in self._graphs(network))
        columns = np.ascontiguousarray((network.shares(centres) @ (wide + tight)).T)
        return lambda x: (network.shares(x) @ columns).T

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        network = self.network(centres)
        by_centre = coef.shape[1] > len(coef)  # diffusing takes its time for each column
        start = network.shares(centres).T @ (np.eye(len(coef)) if by_centre else coef)
        values = sum(walk.spread(start, series) for walk, series in self._graphs(network))
        values = values @ coef if by_centre else values
        return lambda x: network.shares(x) @ values

    def sketched(self, centres: Array) -> Kernel:
        """The diagonal alone would take a diffusion from every node. So the centres give what they
        explain of the kernel, and random functions the rest."""
        network = self.network(centres)
        graphs = list(self._graphs(network))
        if network.size <= _EXACT_NODES:
            whole = sum(walk.whole(series) for walk, series in graphs)
            return _Sketch(network, whole @ _whitener(whole))
        shares = network.shares(centres)
        nodes = sparse.eye_array(network.size, format="csr")
        columns = sum(walk.between(nodes, shares, series[None])[0] for walk, series in graphs)
        whitener = _whitener(shares @ columns)
        explained = columns @ whitener
        rng = np.random.default_rng(0)
        shape = network.size, _PROBES
        draws = sum(walk.draws(series, rng.choice([-1, 1], shape)) for walk, series in graphs)
        rest = draws - explained @ (whitener.T @ (shares @ draws))
        return _Sketch(network, np.hstack([explained, rest / np.sqrt(_PROBES)]))


def _whitener(gram: Any) -> Array:
    values, vectors = np.linalg.eigh(gram)
    kept = values > _RANK_TOLERANCE * values[-1]
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]))


@dataclass(frozen=True, eq=False)
class _Sketch(OfFeatures):
    network: Network
    of_nodes: Array

    def features(self, x: Array) -> Array:
        return np.asarray(self.network.shares(x) @ self.of_nodes)

    def against(self, centres: Array) -> Expansion:
        columns = self.of_nodes @ self.features(centres).T
        return lambda x: (self.network.shares(x) @ columns).T
