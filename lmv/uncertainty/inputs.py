"""The doubt that a row's inputs add, which a process cannot see: empty cells, and far values.

Samples come as they were given, with NaN in their empty cells. `predict` fills those in.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, softmax

from lmv.arrays import Array, Mask
from lmv.hilbert.sample import Sample
from lmv.inputs.imputer import like_views
from lmv.progress import blocks
from lmv.validation import tied_rows

Predict = Callable[[Sample], Array]

_DONORS = 24  # rows that are tried with the same gaps, which gives a deviation to about a seventh
_WIDE = 128  # among more columns, filling is dear and others stand in for a gap
_FEWER_IF_WIDE = 8
_TEMPERATURES = 2 ** np.arange(0, 8, 0.25)
_BEYOND = 0.1  # of a column's range, within which a value outside it is no extrapolation
_FARTHEST = 10  # ranges. A value farther out is a wild one, which no trend would follow
_BACK = 0.5  # of the range: the longest stretch over which a trend is measured


def input_deviations(predict: Predict, rows: Sample, labelled: Sample, outputs: int) -> Array:
    """For each row and output, a deviation to add in quadrature. It is 0 for an ordinary row."""
    variances, every = np.zeros((rows.n_rows, outputs)), np.hstack(rows.points)
    for region in np.intersect1d(rows.regions, labelled.regions).tolist():
        own = np.flatnonzero(rows.regions == region)
        points, donors = every[own], labelled.take(np.flatnonzero(labelled.regions == region))
        low, high = (end.reduce(np.hstack(donors.points)) for end in (np.fmin, np.fmax))
        gaps = np.isnan(points) & (varies := low < high)
        if (lacking := gaps.any(axis=1)).any():
            variances[own[lacking]] = _of_gaps(
                predict, gaps[lacking], donors, _DONORS, _mean_squares
            )
        past = np.where(varies, np.nan_to_num(points - points.clip(low, high)), 0)
        shares = np.abs(past / np.where(varies, high - low, 1)).max(axis=1)
        if (far := shares > _BEYOND).any():
            off = _off_trend(predict, rows.take(own[far]), past[far], shares[far, None])
            variances[own[far]] += off**2
    return np.asarray(np.sqrt(np.nan_to_num(variances)))


def temperatures(logits: Predict, rows: Sample, labelled: Sample, donors: int) -> Array:
    """A column with the temperature that each row's gaps call for. It is 1 for a full row."""
    found = np.ones((rows.n_rows, 1))
    gaps = np.isnan(np.hstack(rows.points))
    if (lacking := gaps.any(axis=1)).any():
        found[lacking] = _of_gaps(logits, gaps[lacking], labelled, donors, _best_temperatures)
    return found


def _mean_squares(before: Array, after: Array) -> Array:
    return np.asarray(np.mean((after - before) ** 2, axis=1))


def _best_temperatures(before: Array, after: Array) -> Array:
    """Those at which the logits `after` emptying cells best foretell the probabilities before."""
    truth = softmax(before, axis=1)
    fits = [np.sum(truth * log_softmax(after / t, axis=2), axis=(1, 2)) for t in _TEMPERATURES]
    return _TEMPERATURES[np.argmax(fits, axis=0), None]


def _of_gaps(
    predict: Predict,
    gaps: Mask,
    training: Sample,
    count: int,
    compare: Callable[[Array, Array], Array],
) -> Array:
    """How the predictions of the fullest training rows change under each row's gaps."""
    donors = training.order(np.arange(training.n_rows))
    count = count if gaps.shape[1] <= _WIDE else count // _FEWER_IF_WIDE
    empty = np.isnan(np.hstack(training.points)[donors]).sum(axis=1)
    donors = donors[np.argsort(empty, kind="stable")[:count]]
    _, firsts, kinds = np.unique(
        tied_rows(gaps.astype(np.intp)), return_index=True, return_inverse=True
    )
    before, found = predict(training.take(donors)), []
    for part in blocks(len(firsts), len(donors) * gaps.shape[1], "Trying the gaps", 1):
        tried = training.take(np.tile(donors, len(firsts[part])))
        emptied = np.where(gaps[firsts[part]].repeat(len(donors), axis=0), np.nan, 0)
        found.append(compare(before, predict(_moved(tried, emptied)).reshape(-1, *before.shape)))
    return np.asarray(np.concatenate(found)[kinds])


def _off_trend(predict: Predict, rows: Sample, past: Array, shares: Array) -> Array:
    """How far each prediction is from where the trend at the edge of the labels would lead."""
    back = np.minimum(_BACK / shares, 1)
    edge, inside = (predict(_moved(rows, -past * (1 + step))) for step in (0, back))
    onward = np.minimum(_FARTHEST / shares, 1) / back
    return np.asarray(edge + (edge - inside) * onward - predict(rows))


def _moved(sample: Sample, steps: Array) -> Sample:
    return replace(sample, points=like_views(np.hstack(sample.points) + steps, sample.points))
