"""The doubt that a row's inputs add, which a process cannot see: empty cells, and far values.

Samples come as they were given, with NaN in their empty cells. `predict` fills those in.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.sample import Sample
from lmv.progress import blocks
from lmv.validation import tied_rows

Predict = Callable[[Sample], Array]

_DONORS = 24  # rows that are tried with the same gaps, which gives a deviation to about a seventh
_WIDE, _WIDE_DONORS = 128, 3  # among more columns, filling is dear and others stand in for a gap
_BEYOND = 0.1  # of a column's range, within which a value outside it is no extrapolation
_BACK = 0.5  # of the range: the longest stretch over which a trend is measured


def input_deviations(predict: Predict, rows: Sample, training: Sample, outputs: int) -> Array:
    """For each row and output, a deviation to add in quadrature. It is 0 for an ordinary row."""
    variances = np.zeros((rows.rows, outputs))
    points, known = np.hstack(rows.points), np.hstack(training.points)
    low, high = np.fmin.reduce(known), np.fmax.reduce(known)
    varies = low < high
    for region in np.unique(rows.regions).tolist():
        gaps = np.isnan(points) & varies & (rows.regions == region)[:, None]
        own, donors = np.flatnonzero(gaps.any(axis=1)), np.flatnonzero(training.regions == region)
        if len(own) and len(donors):
            variances[own] = _of_gaps(predict, gaps[own], training, donors)
    past = np.where(varies, np.nan_to_num(points - points.clip(low, high)), 0)
    shares = np.abs(past / np.where(varies, high - low, 1)).max(axis=1)
    if len(far := np.flatnonzero(shares > _BEYOND)):
        variances[far] += _off_trend(predict, rows.take(far), past[far], shares[far, None]) ** 2
    return np.asarray(np.sqrt(np.nan_to_num(variances)))


def _of_gaps(predict: Predict, gaps: Mask, training: Sample, donors: Indices) -> Array:
    """The mean square by which the fullest training rows' predictions move, given these gaps."""
    donors, count = training.order(donors), _DONORS if gaps.shape[1] <= _WIDE else _WIDE_DONORS
    empty = np.isnan(np.hstack(training.points)[donors]).sum(axis=1)
    donors = donors[np.argsort(empty, kind="stable")[:count]]
    _, firsts, kinds = np.unique(
        tied_rows(gaps.astype(np.intp)), return_index=True, return_inverse=True
    )
    before, found = predict(training.take(donors)), []
    for part in blocks(len(firsts), len(donors) * gaps.shape[1], "Trying the gaps", 1):
        tried = training.take(np.tile(donors, len(firsts[part])))
        emptied = np.where(gaps[firsts[part]].repeat(len(donors), axis=0), np.nan, 0)
        moves = predict(_moved(tried, emptied)).reshape(-1, *before.shape) - before
        found.append(np.mean(moves**2, axis=1))
    return np.asarray(np.concatenate(found)[kinds])


def _off_trend(predict: Predict, rows: Sample, past: Array, shares: Array) -> Array:
    """How far each prediction is from where the trend at the edge of the data would lead."""
    back = np.minimum(_BACK / shares, 1)
    edge, inside = (predict(_moved(rows, -past * (1 + step))) for step in (0, back))
    return np.asarray(edge + (edge - inside) / back - predict(rows))


def _moved(sample: Sample, steps: Array) -> Sample:
    ends = np.cumsum([points.shape[1] for points in sample.points[:-1]], dtype=int)
    return replace(sample, points=list(map(np.add, sample.points, np.split(steps, ends, axis=1))))
