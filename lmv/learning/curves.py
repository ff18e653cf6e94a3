"""The kernel along a curve, the sizes of the rows' kernels and the noise, by evidence.

C = (Σ_q s_q k_q(x, x')) · b(t, t') + σ² I    on patches of the labelled cells
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.kernels import Constant, Exponential, Kernel, Matern, as_kernel
from lmv.learning.evidence import FLOOR, hypercube, log_normal, misfit, most_probable, tidy
from lmv.linalg.grams import Dense
from lmv.linalg.kronecker import Kronecker
from lmv.linalg.pairs import by_parts, paired

USUAL = (0, 2)
"""The prior of the logarithm of a kernel's size."""

_CELLS, _ALL_CELLS = 300, 500  # of a patch; and up to so many, all cells are one patch
# Cells a row, and whether they are neighbours. Few rows show the shape, and many the mean.
_PATCHES = ((75, False), (25, True), (25, False), (8, True), (6, False))
_NOISE = (-4, 3)
_SCALE, _DETAIL = (-1, 1.2), (-3, 1.5)  # of scales beside the grid's span
_LEVEL, _ROUGH = (-1, 2), (-4, 3)  # the sizes of b's constant and rough parts
_STARTS = 6
_STEP = 1e-5  # by which b is differenced
_MOST_SCORES, _EXPLAINED = 4, 0.9
_FILLED_ROWS = 1000


class LearntCurve(NamedTuple):
    kernel: Kernel
    sizes: Array
    noise: float


class _Patch(NamedTuple):
    grams: Array
    """Each k_q between its cells."""
    positions: Array
    places: Indices
    """Of each entry of C in b's matrix on those positions."""
    y: Array


def learn_curve(
    given: Kernel, grid: Array, y: Array, grams: Callable[[Indices], Array], priors: Array
) -> LearntCurve:
    """For labels of unit size, a row a curve, in a random order. `grams` stacks the k_q on rows."""
    span, trainable_scales = np.ptp(grid) or 1.0, given.trainable_scales
    own = [_SCALE, _DETAIL, _LEVEL, _ROUGH] if given.trainable else [_SCALE] * trainable_scales
    prior, count = np.array([*own, *priors, _NOISE], "d"), len(own)
    patches = [_patch(y, rows, columns, grid, grams) for rows, columns in _choose_patches(y, grid)]

    def curve(values: Any) -> Kernel:
        if given.trainable:
            smooth, fine = (float(share * span) for share in values[:2])
            return as_kernel(
                [Matern(smooth, 2.5), values[2] * Constant(), values[3] * Exponential(fine)]
            )
        return given.with_scales(span * values).resolved(grid[:, None])

    # Given kernels may have any size.
    first = curve(np.exp(prior[:count, 0]))
    units = np.einsum("qii->q", patches[0].grams) / len(patches[0].y)
    units = np.where(units > 0, units, 1) * (first.diagonal(grid[:, None]).mean() or 1)

    def likelihood(x: Array) -> tuple[float, Array]:
        values, total, gradient = log_normal(x, prior), 0.0, np.zeros(len(x))
        shape, sizes, noise = values[:count], values[count:-1] / units, values[-1]
        kernels = [curve(shape * np.exp(_STEP * step)) for step in np.eye(count + 1, count, -1)]
        for stack, positions, places, labels in patches:
            along, *others = (kernel.matrix(positions, positions) for kernel in kernels)
            across, cells = np.tensordot(sizes, stack, 1), along.take(places)
            covariance = across * cells
            floor = FLOOR * covariance.trace() / len(labels)
            covariance.flat[:: len(labels) + 1] += noise + floor
            cost, slope = misfit(covariance, labels)
            total, gradient[-1] = total + cost, gradient[-1] + noise * slope.trace()
            slope.flat[:: len(labels) + 1] += FLOOR * slope.trace() / len(labels)
            gradient[count:-1] += sizes * np.tensordot(stack, slope * cells)
            by_entry = np.bincount(places.ravel(), (slope * across).ravel(), along.size)
            gradient[:count] += [by_entry @ (other - along).ravel() / _STEP for other in others]
        return total, gradient * prior[:, 1]

    # From too wide a scale, all detail passes for noise.
    starts = np.zeros((_STARTS + 1 if count else 1, len(prior)))
    if count:
        finest = (np.log(2 / len(grid)) - _SCALE[0]) / _SCALE[1]
        starts[1:, [0, -1]] = hypercube(_STARTS, 2) * [finest, -1]
    start = min(starts, key=lambda x: most_probable(likelihood, x, slice(count), 0).cost)
    values = log_normal(most_probable(likelihood, start, slice(count)).x, prior)
    shape, sizes = np.array(tidy(values[:count])), values[count:-1]
    noise = tidy(values[-1] + FLOOR * sizes.sum())
    return LearntCurve(curve(shape), np.array(tidy(sizes / units)), noise)


def _choose_patches(y: Array, grid: Array) -> list[tuple[Indices, Indices]]:
    known, rng = ~np.isnan(y), np.random.default_rng(0)
    order, patches, first = np.argsort(grid, kind="stable"), [], 0
    if known.sum() <= _ALL_CELLS:
        return [(np.arange(len(y)), order)]
    for each, neighbours in _PATCHES:
        count = min(len(y), int(np.ceil(_CELLS / min(each, known.sum() / len(y)))))
        rows, first = np.arange(first, first + count) % len(y), first + count
        columns = rng.permutation(order)
        if neighbours:
            centre = rng.choice(np.nonzero(known[rows])[1])
            columns = np.argsort(np.abs(grid - grid[centre]), kind="stable")
        cells = np.cumsum(known[rows][:, columns].sum(axis=0))
        patches.append((rows, columns[: 1 + np.searchsorted(cells, _CELLS)]))
    return patches


def _patch(
    y: Array, rows: Indices, columns: Indices, grid: Array, grams: Callable[[Indices], Array]
) -> _Patch:
    at, where = np.nonzero(~np.isnan(own := y[np.ix_(rows, columns)]))
    used, places = np.unique(where, return_inverse=True)
    labels = own[at, where, None]
    labels = paired(labels) * np.sqrt(2) if np.iscomplexobj(labels) else labels
    stack = np.ascontiguousarray(grams(rows)[:, at[:, None], at])
    return _Patch(stack, grid[columns[used], None], places[:, None] * len(used) + places, labels)


def leading_scores(given: Kernel, grid: Array, y: Array) -> Array:
    """The few numbers in which the curves differ most, from which the rows' kernel is learnt.

    Gaps are filled as if each curve were the mean curve plus one of its own. Only the first rows
    get a score then, and the others NaN.
    """
    scores, known = np.full((len(y), _MOST_SCORES), np.nan, y.dtype), ~np.isnan(y)
    if not known.all():
        y, known = y[:_FILLED_ROWS], known[:_FILLED_ROWS]

        def grams(rows: Indices) -> Array:
            return np.stack([np.ones((len(rows),) * 2), np.eye(len(rows))])

        kernel, sizes, noise = learn_curve(given, grid, y, grams, np.array([USUAL] * 2))
        across, along = np.tensordot(sizes, grams(np.arange(len(y))), 1), kernel(grid)
        values, vectors = np.linalg.eigh(along)
        gram = Kronecker(Dense(across), values.clip(0), vectors, known)
        inverse = gram.inverse(noise)
        y = across @ by_parts(lambda own: gram.table(inverse.apply(own)), y[known]) @ along
    left, spreads, _ = np.linalg.svd(y - y.mean(axis=0), full_matrices=False)
    before = np.cumsum(spreads**2) - spreads**2
    count = np.clip(np.count_nonzero(before < _EXPLAINED * (spreads @ spreads)), 1, _MOST_SCORES)
    scores[: len(y), :count] = left[:, :count] * spreads[:count]
    return scores[:, :count]
