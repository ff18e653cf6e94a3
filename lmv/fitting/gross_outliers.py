"""Gross outliers, such as −9999 or a slipped decimal point, which must not set a fit's scale.

`exp_squared` ignores a label that lies several widths off, and a width is a standard deviation.
Labels that are far enough out to make that deviation themselves would never be ignored.
"""

import numpy as np

from lmv.arrays import Array, Indices, Mask

_PROBES = 200  # the most far labels whose neighbours are looked up
_NEIGHBOURS = 2
_SUPPORT = 0.25  # a neighbour that lies this share of the way out supports a far label


def gross_outliers(y: Array, points: Array) -> Mask:
    """The cells of y that lie far beyond their column's others, unlike their neighbours.

    Far labels that stand together among the `points` are a step or a peak, and no outliers.
    """
    outliers = np.zeros(y.shape, dtype=bool)
    for output, column in enumerate(y.T):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) > _NEIGHBOURS:
            offsets = column[rows] - np.median(column[rows])
            outliers[rows, output] = np.abs(offsets) >= _threshold(offsets, points[rows])
    return outliers


def _threshold(offsets: Array, points: Array) -> float:
    """The distance from the median at which the gross outliers begin."""
    distances = np.abs(offsets)
    jumps = _jumps(distances)
    threshold = np.inf
    if not len(jumps):
        return threshold
    far = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances >= jumps[0])]
    probes = far[:: 1 + len(far) // _PROBES]
    neighbours = offsets[[_nearest(points, row) for row in probes.tolist()]]
    neighbours *= np.sign(offsets[probes, None])
    for jump in jumps[::-1]:  # from the outside in, so that no outlier supports a peak
        supports = neighbours >= np.minimum(jump, _SUPPORT * distances[probes, None])
        supports &= neighbours < threshold
        layer = supports[(jump <= distances[probes]) & (distances[probes] < threshold)]
        if layer.sum() <= layer.size / 2:
            threshold = jump
    return threshold


def _jumps(distances: Array) -> Array:
    """The distances from the median, in the outer half, that dwarf all smaller ones."""
    # Labels that equal the median, such as many zeros, say nothing of the spread.
    ranked = np.sort(distances[distances > 0])
    ranks = np.arange(len(ranked) // 2 + 1, len(ranked))
    spread_below = np.sqrt(np.cumsum(ranked**2)[ranks - 1] / ranks)
    factor = 4 + 40 / ranks  # few labels give only a rough spread
    is_jump = (ranked[ranks] > factor * spread_below) & (ranked[ranks] > ranked[ranks - 1])
    jumps = ranked[ranks[is_jump]]
    # Jumps within a factor of two of one another count as their first.
    return jumps[np.unique(np.log2(jumps / jumps[:1]).astype(int), return_index=True)[1]]


def _nearest(points: Array, row: int) -> Indices:
    """The nearest other rows, by the columns that both have."""
    squares = np.ma.masked_invalid((points - points[row]) ** 2)
    distances = squares.mean(axis=1).filled(np.inf)
    distances[row] = np.nan  # sorts last
    return np.argpartition(distances, _NEIGHBOURS)[:_NEIGHBOURS]
