"""Wild labels, such as −9999 or a slipped decimal point, which must not set a robust fit's scale.

`exp_squared` ignores a label that lies several widths off, and a width is a standard deviation.
Labels that are far enough out to make that deviation themselves would never be ignored.
"""

import numpy as np

from lmv.arrays import Array, Indices, Mask

_PROBES = 200  # far labels whose neighbours are looked up
_NEIGHBOURS = 2
_ECHO = 0.25  # a neighbour that goes this share of the way out bears a label out


def wild_labels(y: Array, points: Array) -> Mask:
    """The cells of y that lie far beyond their column's others, unlike their neighbours.

    Far labels that stand together among the `points` are a step or a peak, and not wild.
    """
    wild = np.zeros(y.shape, dtype=bool)
    for output, column in enumerate(y.T):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) > _NEIGHBOURS:
            wild[rows, output] = _wild(column[rows] - np.median(column[rows]), points[rows])
    return wild


def _wild(offsets: Array, points: Array) -> Mask:
    sizes = np.abs(offsets)
    edges, least_wild = _edges(sizes), np.inf
    if len(edges):
        far = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= edges[0])]
        probes = far[:: 1 + len(far) // _PROBES]
        beside = offsets[[_nearest(points, row) for row in probes.tolist()]]
        beside *= np.sign(offsets[probes, None])
        for edge in edges[::-1]:  # from the outside in, so that wild ones do not speak for a peak
            borne_out = beside >= np.minimum(edge, _ECHO * sizes[probes, None])
            borne_out &= beside < least_wild
            layer = borne_out[(edge <= sizes[probes]) & (sizes[probes] < least_wild)]
            if layer.sum() <= layer.size / 2:
                least_wild = edge
    return np.asarray(sizes >= least_wild)


def _edges(sizes: Array) -> Array:
    """The distances from the median, in the outer half, that dwarf all smaller ones."""
    # Labels that equal the median, such as many zeros, say nothing of the spread.
    ranked = np.sort(sizes[sizes > 0])
    inner = np.arange(len(ranked) // 2 + 1, len(ranked))
    spread = np.sqrt(np.cumsum(ranked**2)[inner - 1] / inner)
    reach = 4 + 40 / inner  # a few labels give a rough spread
    edges = ranked[inner[(ranked[inner] > reach * spread) & (ranked[inner] > ranked[inner - 1])]]
    # The first of a crowd of far labels speaks for it.
    return edges[np.unique(np.log2(edges / edges[:1]).astype(int), return_index=True)[1]]


def _nearest(points: Array, row: int) -> Indices:
    """The nearest other rows, by the columns that both have."""
    squares = np.ma.masked_invalid((points - points[row]) ** 2)
    distances = squares.mean(axis=1).filled(np.inf)
    distances[row] = np.nan  # sorts last
    return np.argpartition(distances, _NEIGHBOURS)[:_NEIGHBOURS]
