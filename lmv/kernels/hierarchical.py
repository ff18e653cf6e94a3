"""The kernel that lmv learns. It holds several draws of its weights, and is their mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.frozen import Frozen, frozen
from lmv.inputs.frames import PrincipalFrame, RankFrame, ScoreFrame, drawn_in
from lmv.inputs.transform import InputTransform, Parts
from lmv.kernels.base import KERNEL, Expansion, Kernel
from lmv.kernels.loops import LEAST_DISTANCE, add_additive, add_materns, sweep_additive
from lmv.kernels.rows import OnRows, require_columns
from lmv.rules import whole
from lmv.specs import keyword

COLUMN_FRAMES = 3
"""A column with weights of its own has so many coordinates: its score, logarithm and rank."""

_UNIFORM = 12**0.5  # gives ranks a spread of 1
_ENTRIES = 2**14  # so many are made together, and then stay in the processor's cache
_FEWEST_ROWS = 64
_VECTOR = frozen(1, 0)
_TABLE = frozen(2, 0)


class Coordinates(NamedTuple):
    """Some rows as the kernel sees them."""

    single: Array
    """The coordinates with a weight each: the columns' frames, then the principal components."""
    pools: list[Array]
    """The scores of the columns that share a weight."""
    additive: Array
    """What `add_additive` takes of the columns."""
    squares: Array
    """The square of each single coordinate, then each pool's squared norm."""

    def blocks(self, centres: int) -> Iterator[tuple[slice, "Coordinates"]]:
        step = _FEWEST_ROWS * max(1, _ENTRIES // (_FEWEST_ROWS * max(centres, 1)))
        for start in range(0, len(self.single), step):
            rows = slice(start, start + step)
            pools = [pool[rows] for pool in self.pools]
            additive = np.ascontiguousarray(self.additive[:, :, rows])
            yield rows, Coordinates(self.single[rows], pools, additive, self.squares[rows])


@dataclass(frozen=True)
class Placing(OnRows):
    """The coordinates z of a `Hierarchical` kernel, which the training rows define."""

    pools: Frozen = keyword(_VECTOR)
    """For each column, 0 if it has weights of its own, or else the number of its pool."""
    limits: Frozen = keyword(_VECTOR)
    """For each column of pool 0, the score beyond which a trend is no longer followed."""
    balance: Frozen = keyword(_VECTOR)
    """The columns' weights in the principal components."""
    components: int = keyword(whole(0))

    @property
    def columns(self) -> Indices:
        return np.flatnonzero(self.pools.array == 0)

    def coordinates(self, x: Array) -> Coordinates:
        rows = self.transform_for(x)
        pools = self.pools.array
        require_columns(x, len(pools))
        columns = self.columns
        frame = rows.part(ScoreFrame)
        every = frame(x)
        scores = every[:, columns]
        ranks = rows.part(RankFrame).of_columns(x, columns.tolist())
        additive = np.stack([ranks.T, np.exp(ranks.T), np.exp(-ranks.T), scores.T], axis=1)
        logs = frame.logs(scores, columns)
        single = [drawn_in(scores, self.limits.array), logs, _UNIFORM * (ranks - 0.5)]
        if self.components:
            single.append(rows.part(PrincipalFrame, self.balance.array)(x)[:, : self.components])
        far = self.limits.array.min(initial=np.inf)
        pooled = [drawn_in(every[:, pools == pool + 1], far) for pool in range(int(pools.max()))]
        z = np.hstack(single)
        squares = np.column_stack([z**2, *(np.vecdot(pool, pool) for pool in pooled)])
        return Coordinates(z, pooled, np.ascontiguousarray(additive), squares)

    def matrix(self, x: Array, y: Array) -> Array:
        """The inner products of the coordinates that have a weight each."""
        return self.coordinates(x).single @ self.coordinates(y).single.T

    def fitted_to(self, rows: InputTransform) -> Parts:
        if self.rows != rows:
            return {}
        parts = {**rows.saved_part(ScoreFrame), **rows.saved_part(RankFrame)}
        if self.components:
            parts |= rows.saved_part(PrincipalFrame, self.balance.array)
        return parts


@dataclass(frozen=True)
class Hierarchical(Placing):
    """The mean over draws of two Matérn kernels, a linear one and a curve for each column.

    Each field below has a row for each draw. With s² = 10⁻⁸ + Σ distance_c (z_c − z'_c)², it is

        smooth (1 + s + s²/3) e^−s + rough e^(−s/2) + Σ linear_c z_c z'_c
        + Σ curves_j a(rank_j − rank'_j) + Σ levels_j [x_j = x'_j]
    """

    smooth: Frozen = keyword(_VECTOR)
    rough: Frozen = keyword(_VECTOR)
    distance: Frozen = keyword(_TABLE)
    linear: Frozen = keyword(_TABLE)
    curves: Frozen = keyword(_TABLE)
    levels: Frozen = keyword(_TABLE)
    name = "hierarchical"

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = len(self.columns)
        pools = int(self.pools.array.max(initial=0))
        by_coordinate = self.n_draws, COLUMN_FRAMES * columns + self.components + pools
        shapes = [
            ((self.limits,), (columns,)),
            ((self.balance,), self.pools.array.shape),
            ((self.rough,), (self.n_draws,)),
            ((self.distance, self.linear), by_coordinate),
            ((self.curves, self.levels), (self.n_draws, columns)),
        ]
        is_whole = all(field.array.shape == shape for fields, shape in shapes for field in fields)
        if not (is_whole and self.n_draws):
            raise InputError("its lists do not fit together. Give them as `chosen_` has them.")

    @property
    def n_draws(self) -> int:
        return len(self.smooth.array)

    def draws_as_multiples(self) -> None:
        return None

    def draws(self, centres: Array) -> Callable[[Array], Iterator[Array]]:
        right = self.coordinates(centres)

        def each(x: Array) -> Iterator[Array]:
            left = right if x is centres else self.coordinates(x)
            pairs = [(rows, _RowSets(block, right)) for rows, block in left.blocks(len(centres))]
            for draw in range(self.n_draws):
                matrix = np.empty((len(x), len(centres)))
                for rows, pair in pairs:
                    total = pair.inner(self.linear.array[draw])
                    self._add_materns(total, pair, draw, 1.0)
                    pair.add_additive(total, self.curves.array[draw], self.levels.array[draw])
                    matrix[rows] = total
                yield matrix

        return each

    def draw_expansions(self, centres: Array, coef: Array) -> Expansion:
        """x ↦ each draw's k(x, centres) @ coef, by row, draw and output. `coef` is laid out alike.

        Only the Matérn kernels need a value for each pair of a row and a centre.
        """
        right = self.coordinates(centres)
        flat = np.ascontiguousarray(coef.reshape(len(centres), -1))
        linear, curves, levels = (
            np.ascontiguousarray(weights.array.T.repeat(coef.shape[2], axis=1))
            for weights in (self.linear, self.curves, self.levels)
        )
        sizes = [1] * right.single.shape[1] + [pool.shape[1] for pool in right.pools]
        slopes = linear.repeat(sizes, axis=0) * (np.hstack([right.single, *right.pools]).T @ flat)

        def values(x: Array) -> Array:
            left = self.coordinates(x)
            total = np.hstack([left.single, *left.pools]) @ slopes
            orders = np.hstack([right.additive[:, 3], left.additive[:, 3]]).argsort(kind="stable")
            for c, order in enumerate(orders):
                ends = left.additive[c], right.additive[c]
                sweep_additive(total, *ends, order, flat, curves[c], levels[c])
            by_draw = total.reshape(len(x), *coef.shape[1:])
            for rows, block in left.blocks(len(centres)):
                pair = _RowSets(right, block)
                for draw in range(self.n_draws):
                    matrix = np.zeros((len(centres), len(block.single)))
                    self._add_materns(matrix, pair, draw, 1.0)
                    by_draw[rows, draw] += matrix.T @ coef[:, draw]
            return np.asarray(by_draw)

        return values

    def against(self, centres: Array) -> Expansion:
        right = self.coordinates(centres)
        return lambda x: self._mean(self.coordinates(x), right).T

    def matrix(self, x: Array, y: Array) -> Array:
        right = self.coordinates(y)
        return self._mean(right if x is y else self.coordinates(x), right)

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        inner = self.against(centres)
        return lambda x: inner(x).T @ coef

    def _mean(self, left: Coordinates, right: Coordinates) -> Array:
        """All parts but the Matérn kernels are linear in their weights, and are computed once."""
        mean = np.empty((len(left.single), len(right.single)))
        for rows, block in left.blocks(len(right.single)):
            pair = _RowSets(block, right)
            total = pair.inner(self.linear.array.mean(axis=0))
            for draw in range(self.n_draws):
                self._add_materns(total, pair, draw, 1 / self.n_draws)
            pair.add_additive(total, self.curves.array.mean(axis=0), self.levels.array.mean(axis=0))
            mean[rows] = total
        return mean

    def _add_materns(self, total: Array, pair: "_RowSets", draw: int, share: float) -> None:
        weights = self.distance.array[draw]
        norms = pair.norms(weights)
        smooth = share * self.smooth.array[draw]
        rough = share * self.rough.array[draw]
        unused = np.empty((2, 1, total.shape[1]))
        add_materns(total, pair.inner(weights), *norms, smooth, rough, False, unused[0], unused[1])

    def diagonal_draws(self, x: Array) -> Array:
        by_column = self.curves.array + self.levels.array
        smooth = self.smooth.array * (1 - LEAST_DISTANCE**2 / 6)
        rough = self.rough.array * np.exp(-LEAST_DISTANCE / 2)
        stationary = smooth + rough + by_column.sum(axis=1)
        return np.asarray(self.linear.array @ self.coordinates(x).squares.T + stationary[:, None])

    def diagonal(self, x: Array) -> Array:
        return np.asarray(self.diagonal_draws(x).mean(axis=0))


class _RowSets:
    """Two sets of rows, with all that the draws have in common."""

    def __init__(self, left: Coordinates, right: Coordinates) -> None:
        self._left = left
        self._right = right
        self._pools = [a @ b.T for a, b in zip(left.pools, right.pools, strict=True)]

    def norms(self, weights: Array) -> tuple[Array, Array]:
        """Σ weights_c z_c² of each set."""
        return self._left.squares @ weights, self._right.squares @ weights

    def inner(self, weights: Array) -> Array:
        """Σ weights_c z_c z'_c."""
        single = self._left.single
        total = (single * weights[: single.shape[1]]) @ self._right.single.T
        pools = zip(weights[single.shape[1] :], self._pools, strict=True)
        return reduce(np.add, (weight * pool for weight, pool in pools), total)

    def add_additive(self, total: Array, curves: Array, levels: Array) -> None:
        add_additive(total, self._left.additive, self._right.additive, curves, levels, False)


@dataclass(frozen=True)
class Drawn(Kernel):
    """A kernel with an amplitude for each draw. By itself it has their mean."""

    kernel: Kernel = keyword(KERNEL)
    amplitudes: Frozen = keyword(_VECTOR)
    name = "drawn"

    @property
    def n_draws(self) -> int:
        return len(self.amplitudes.array)

    def draws_as_multiples(self) -> tuple[Array, Kernel]:
        return self.amplitudes.array, self.kernel

    def matrix(self, x: Array, y: Array) -> Array:
        return np.asarray(self.amplitudes.array.mean() * self.kernel.matrix(x, y))

    def against(self, centres: Array) -> Expansion:
        inner = self.kernel.against(centres)
        return lambda x: self.amplitudes.array.mean() * inner(x)

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        return self.kernel.expansion(centres, self.amplitudes.array.mean() * coef)

    def diagonal(self, x: Array) -> Array:
        return np.asarray(self.amplitudes.array.mean() * self.kernel.diagonal(x))

    def with_parts(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return replace(self, kernel=change(self.kernel))
