"""G as a narrow factor, for more labels than a square matrix could hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from lmv.arrays import Array, Indices
from lmv.linalg.cache import budget
from lmv.linalg.grams import BlockInverse, Cholesky, Dense, Explicit, Inverse, row_products
from lmv.linalg.triangles import times_upper
from lmv.progress import blocks

# A dense matrix is quicker up to _FEW rows, while they are at most _NARROW times the rank.
_FEW = 2000
_NARROW = 8
_HELD_SHARE = 1 / 2  # a factor's rows are kept up to this share of the cache's budget


class LowRank(Explicit):
    """G = Z Zᵀ with Z = raw · mix, where `raw` computes rows on demand and nothing is l×l.

    `mix` is upper triangular. The raw rows are held only while they are few.
    """

    def __init__(self, size: int, raw: Callable[[Indices], Array], mix: Array) -> None:
        self.size = size
        self.mix = mix
        self._compute = raw
        self._all = np.arange(size)

    @classmethod
    def combine(cls, terms: Sequence[tuple[Self, Any]]) -> Self:
        def weighted(gram: LowRank, weights: Any) -> Array:
            touched = np.unique(weights.indices)
            return np.asarray(weights[:, touched] @ gram.raw(touched))

        def raw(index: Indices) -> Array:
            return np.hstack([weighted(gram, weights[index]) for gram, weights in terms])

        return cls(terms[0][1].shape[0], raw, block_diag(*(gram.mix for gram, _ in terms)))

    @classmethod
    def couple(
        cls, grams: Sequence[Self], loadings: Array, rows: Indices, outputs: Indices
    ) -> Self:
        def raw(cells: Indices) -> Array:
            shared = grams[0].raw(rows[cells])  # the G_k differ only in their `mix`
            return (loadings[outputs[cells], :, None] * shared[:, None]).reshape(len(cells), -1)

        return cls(len(rows), raw, block_diag(*(gram.mix for gram in grams)))

    @property
    def rank(self) -> int:
        return len(self.mix)

    def compact(self) -> Explicit:
        if self.size > max(self.rank, min(_FEW, _NARROW * self.rank)):
            return self
        features = times_upper(self._compute(self._all), self.mix)
        return Dense(features @ features.T)

    def part(self, rows: Indices) -> "LowRank":
        if len(rows) == self.size:
            return self
        return LowRank(len(rows), lambda index: self.raw(rows[index]), self.mix)

    def raw(self, index: Indices) -> Array:
        return self._compute(index) if self._held is None else self._held[index]

    def project(self, beta: Array) -> Array:
        """Zᵀ β."""
        total = np.zeros((*beta.shape[:-1], len(self.mix)))
        for part, raw in self._row_blocks():
            total += beta[..., part] @ raw
        return total @ self.mix

    def expand(self, weights: Array) -> Array:
        """Z w."""
        mixed = weights @ self.mix.T
        return np.concatenate([mixed @ raw.T for _, raw in self._row_blocks()], axis=-1)

    def apply(self, beta: Array) -> Array:
        return self.expand(self.project(beta))

    def diagonal(self) -> Array:
        return self._moments[0]

    def inverse(self, shift: float | Array) -> Inverse:
        if not isinstance(shift, np.ndarray):
            return _Woodbury(self, shift, Cholesky(self._moments[1] / shift, 1.0))
        inner = np.zeros((self.mix.shape[1],) * 2)
        for part, raw in self._row_blocks():
            scaled = times_upper(raw, self.mix) / np.sqrt(shift[part, None])
            inner += scaled.T @ scaled
        return _Woodbury(self, shift, Cholesky(inner, 1.0))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """The diagonal of Z Zᵀ, and Zᵀ Z. Mixing comes first, since the raw products cancel."""
        diagonal = np.empty(self.size)
        inner = np.zeros((self.mix.shape[1],) * 2)
        for part, raw in self._row_blocks():
            rows = times_upper(raw, self.mix)
            diagonal[part] = np.einsum("ij,ij->i", rows, rows)
            inner += rows.T @ rows
        return diagonal, inner

    @cached_property
    def _held(self) -> Array | None:
        if 8 * self.size * len(self.mix) > _HELD_SHARE * budget():
            return None
        held = np.empty((self.size, len(self.mix)))
        for part in blocks(*held.shape, "Computing a kernel"):
            held[part] = self._compute(self._all[part])
        return held

    def _row_blocks(self) -> Iterator[tuple[slice, Array]]:
        """The raw rows, a block at a time."""
        for part in blocks(self.size, len(self.mix), "Passing over the labels"):
            yield part, self._compute(self._all[part]) if self._held is None else self._held[part]


class _Woodbury(BlockInverse):
    """Q = D⁻¹ − D⁻¹ Z (I + Zᵀ D⁻¹ Z)⁻¹ Zᵀ D⁻¹."""

    def __init__(self, gram: LowRank, shift: float | Array, inner: Cholesky) -> None:
        self._gram = gram
        self._inner = inner
        self._shift = np.broadcast_to(shift, gram.size)

    def apply(self, rhs: Array) -> Array:
        weights = self._inner.apply(self._gram.project(rhs / self._shift))
        beta = (rhs - self._gram.expand(weights)) / self._shift
        # The subtraction cancels for a small shift, so Zᵀβ drifts from w. One refinement step
        # corrects that.
        drift = self._inner.apply(self._gram.project(beta) - weights)
        return np.asarray(beta - self._gram.expand(drift) / self._shift)

    def log_determinant(self) -> float:
        return float(np.log(self._shift).sum()) + self._inner.log_determinant()

    def blocks(self, index: Indices) -> Array:
        mix = self._gram.mix @ self._inner.root
        correction = row_products(
            index, mix.shape[1], lambda rows: self._gram.raw(rows) @ mix / self._shift[rows, None]
        )
        return np.asarray(np.eye(index.shape[1]) / self._shift[index, None] - correction)
