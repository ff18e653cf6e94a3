"""Whether the labelled rows could be a random sample of all. If not, validation misleads."""

import numpy as np
from scipy.special import ndtr
from scipy.stats import mannwhitneyu

from lmv.arrays import Array
from lmv.kernels.radial import squared_distances
from lmv.scaling import column_moments

UNLIKE = 0.05
"""Labelled rows count as unlike the others below this p-value."""

MOST_COMPARED = 600
"""So many unlabelled rows, and a third as many labelled ones, are compared by their distances."""

_PERMUTATIONS = 200


def shift_p_value(labelled: Array, unlabelled: Array, labels: Array, predicted: Array) -> float:
    """Of three tests together: chosen rows are spread evenly, lie at the rim, or have high labels.

    It takes the two sets' standard scores, in an order that looks random, the labels of the first
    and the predictions for the second.
    """
    radii = (np.vecdot(rows, rows).round(9) for rows in (labelled, unlabelled))
    rim = np.nan_to_num(mannwhitneyu(*radii, method="asymptotic").pvalue, nan=1)
    least = min(_spacing_p_value(labelled, unlabelled), rim, _level_p_value(labels, predicted))
    return float(min(1, 3 * least))


def _spacing_p_value(labelled: Array, unlabelled: Array) -> float:
    """Of the hypothesis that a hidden label lies as near to the others as a new row does.

    The statistic's mean and spread are those under random permutations, and its tails are normal.
    """
    count = min(len(labelled), MOST_COMPARED // 3)
    points = np.vstack([labelled[:count], unlabelled[:MOST_COMPARED]])
    distances = np.sqrt(np.maximum(squared_distances(points, points), 0)).astype(np.float32)
    np.fill_diagonal(distances, np.inf)
    rng = np.random.default_rng(0)
    orders = [np.arange(len(points))]
    orders += [rng.permutation(len(points)) for _ in range(_PERMUTATIONS)]
    gaps = []
    for order in orders:
        nearest = distances[order[:count]].min(axis=0)[order]
        gaps.append(np.mean(nearest[:count] ** 0.5) - np.mean(nearest[count:] ** 0.5))
    return _two_sided(gaps[0] - np.mean(gaps[1:]), np.std(gaps[1:]))


def _level_p_value(labels: Array, predicted: Array) -> float:
    """Of the hypothesis that each output's labels have the mean of the other rows' predictions."""
    means, spreads = column_moments(labels)
    counts = np.count_nonzero(~np.isnan(labels), axis=0)
    errors = spreads * np.sqrt(1 / np.maximum(counts - 1, 1) + 1 / len(predicted))
    each = map(_two_sided, np.nan_to_num(means - predicted.mean(axis=0)), errors)
    return min(1.0, len(means) * min(each))


def _two_sided(difference: float, error: float) -> float:
    return float(2 * ndtr(-abs(difference) / error)) if error > 0 else 1.0
