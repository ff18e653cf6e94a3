"""The kernel along a curve, the sizes of the rows' kernels and the noise, by evidence.

C = (Σ_q s_q k_q(x, x')) · b(t, t') + σ² I    on patches of the labelled cells
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.frozen import rounded
from lmv.gp.likelihoods import GaussianNoise
from lmv.gp.marginal import JITTER, Marginal, Pullback, Term
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import FEW_STEPS, Schedule, draw
from lmv.inputs.frames import ScoreFrame
from lmv.kernels import Constant, Exponential, Kernel, Logarithmic, Matern, as_kernel
from lmv.linalg.grams import Dense
from lmv.linalg.kronecker import Kronecker
from lmv.linalg.pairs import by_parts, paired

USUAL = LogNormal(0, 2)
"""The prior of the logarithm of a kernel's size."""

_CELLS, _ALL_CELLS = 300, 500  # of a patch; and up to so many, all cells are one patch
# Cells a row, and whether they are neighbours. Few rows show the shape, and many the mean.
_PATCHES = ((75, False), (25, True), (25, False), (8, True), (6, False))
_NOISE = LogNormal(-4, 3)
_SCALE, _DETAIL = LogNormal(-1, 1.2), LogNormal(-3, 1.5)  # of scales beside the grid's span
_LEVEL, _ROUGH = LogNormal(-1, 2), LogNormal(-4, 3)  # the sizes of b's constant and rough parts
_BENT = 1.0  # from this bend of its `ScoreFrame` on, a grid widens enough to try its logarithm
_BEND_DEVIATION = 2.0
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
    given: Kernel,
    grid: Array,
    y: Array,
    grams: Callable[[Indices], Array],
    priors: Sequence[LogNormal],
    seed: int = 0,
) -> LearntCurve:
    """For labels of unit size, a row a curve, in a random order. `grams` stacks the k_q on rows."""
    patches = [_patch(y, rows, columns, grid, grams) for rows, columns in _choose_patches(y, grid)]
    term = CurveTerm(given, grid, patches, priors)
    marginal = Marginal([term], GaussianNoise([patch.y for patch in patches], _NOISE))
    schedule = Schedule(len(patches), len(patches), seed, FEW_STEPS, descends=True)
    (x,), (of_noise,) = draw(marginal, schedule, 1)
    shape, sizes = np.split(term.values(x), [term.count])
    noise = rounded(_NOISE(of_noise[0]) + JITTER * sizes.sum())
    return LearntCurve(term.curve(rounded(shape)), rounded(sizes / term.units), noise)


class CurveTerm(Term):
    """Its values are the `count` numbers that shape b, and then the amplitude of each k_q."""

    def __init__(
        self, given: Kernel, grid: Array, patches: list[_Patch], priors: Sequence[LogNormal]
    ) -> None:
        self._given = given
        self._grid = grid
        self._patches = patches
        shape = [_SCALE] * given.trainable_scales
        self._edge = None
        if given.trainable:
            shape = [_SCALE, _DETAIL, _LEVEL, _ROUGH]
            frame = ScoreFrame.fit(grid[:, None])
            if (bend := abs(frame.bend[0])) >= _BENT:
                self._edge = float(grid.min() if frame.bend[0] > 0 else grid.max())
                shape.append(LogNormal(np.log(bend / frame.spread[0]), _BEND_DEVIATION))
        self.count = len(shape)
        self.values = LogNormal(*np.transpose([*shape, *priors]))
        self.size = len(shape) + len(priors)
        # Given kernels may have any size.
        first = self.curve(self.values(np.zeros(self.size))[: self.count])
        units = np.einsum("qii->q", patches[0].grams) / len(patches[0].y)
        self.units = np.where(units > 0, units, 1) * (first.diagonal(grid[:, None]).mean() or 1)

    def curve(self, shape: Array) -> Kernel:
        span = np.ptp(self._grid) or 1.0
        if not self._given.trainable:
            return self._given.with_scales(span * shape).resolved(self._grid[:, None])
        if self._edge is not None:
            span = np.log1p(shape[4] * span)
        smooth, fine = (float(share * span) for share in shape[:2])
        parts = [Matern(smooth, 2.5), shape[2] * Constant(), shape[3] * Exponential(fine)]
        if self._edge is None:
            return as_kernel(parts)
        return Logarithmic(as_kernel(parts), self._edge, float(shape[4]))

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        stack, positions, places, _ = self._patches[batch]
        shape, sizes = np.split(self.values(x), [self.count])
        sizes = sizes / self.units
        along = self.curve(shape).matrix(positions, positions)
        across = np.tensordot(sizes, stack, 1)
        cells = along.take(places)
        covariance += across * cells

        def pullback(cotangent: Array) -> Array:
            by_entry = np.bincount(places.ravel(), (cotangent * across).ravel(), along.size)
            moved = (self.curve(shape * step) for step in np.exp(_STEP * np.eye(self.count)))
            by_shape = [by_entry @ (k.matrix(positions, positions) - along).ravel() for k in moved]
            by_size = sizes * np.tensordot(stack, cotangent * cells)
            return np.asarray(np.append(np.divide(by_shape, _STEP), by_size) * self.values.slope(x))

        return pullback

    def starts(self, cube: Array) -> Array:
        starts = super().starts(cube)
        if self.count:
            starts[:, 0] = cube[:, 0] * _SCALE.variable(np.log(2 / len(self._grid)))
        return starts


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

        kernel, sizes, noise = learn_curve(given, grid, y, grams, [USUAL] * 2)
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
