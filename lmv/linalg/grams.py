"""G as an operator on labels, and as a plain matrix.

As in a `Reduction`, vectors lie along the last axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import eigh, lapack

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.linalg.triangles import INDEFINITE, cholesky, inverse_root

_SPECTRAL = 4000  # beyond this size an eigendecomposition never pays in a sweep
_SHIFTS = 3  # Cholesky factors after which a sweep is likely, and the decomposition pays


class Inverse(ABC):
    """Q = (G + diag(shift))⁻¹, factored."""

    @abstractmethod
    def apply(self, rhs: Array) -> Array: ...

    @abstractmethod
    def log_determinant(self) -> float:
        """Of G + diag(shift)."""

    @abstractmethod
    def misses(self, labels: Array, folds: Indices) -> Array:
        """y − z for each label while its fold is hidden from a squared loss; NaN in fold −1."""


class Matrix(NamedTuple):
    """G is `scale` times these entries on these components, and ties them to no other."""

    cells: Indices
    entries: Array
    scale: float


class Gram(ABC):
    """G as an operator."""

    size: int
    nbytes = 0.0
    """What it counts as in a cache, with the factors that solves will add."""

    @abstractmethod
    def apply(self, beta: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def inverse(self, shift: float | Array) -> Inverse: ...

    @abstractmethod
    def part(self, rows: Indices) -> "Gram":
        """G on only these components, which come in order."""

    def explicit(self) -> "Explicit":
        """G as one matrix, or as one factor."""
        return Dense(self.entries())

    def entries(self) -> Array:
        return self.apply(np.eye(self.size))

    def matrices(self) -> list[Matrix]:
        """All of G in as many parts as it falls into, or nothing if a part is held as a factor."""
        own = self.explicit()
        return [] if own.rank is not None else [Matrix(np.arange(self.size), own.entries(), 1.0)]


class Explicit(Gram):
    """A form that can be summed with others of its own."""

    @property
    def rank(self) -> int | None:
        """The width of its factor, or None for a matrix."""
        return None

    @abstractmethod
    def part(self, rows: Indices) -> "Explicit": ...

    def explicit(self) -> Self:
        return self

    def compact(self) -> "Explicit":
        """The same G in the form that solves fastest."""
        return self

    @classmethod
    @abstractmethod
    def combine(cls, terms: Sequence[tuple[Self, Any]]) -> Self:
        """Σ W G Wᵀ over pairs of G and W."""

    @classmethod
    @abstractmethod
    def couple(
        cls, grams: Sequence[Self], loadings: Array, rows: Indices, outputs: Indices
    ) -> Self:
        """Σ_k G_k ⊗ v_k v_kᵀ on these cells, where v_k is a column of `loadings`."""


class BlockInverse(Inverse):
    """One that can give its diagonal blocks, from which a hidden fold's misses follow."""

    @abstractmethod
    def blocks(self, index: Indices) -> Array:
        """Q's diagonal block for each row of indices."""

    def misses(self, labels: Array, folds: Indices) -> Array:
        beta = self.apply(labels).reshape(-1, len(folds)).T
        missed = np.full(beta.shape, np.nan)
        for index in _folds_by_size(folds):
            missed[index] = np.linalg.solve(self.blocks(index), beta[index])
        return missed.T.reshape(labels.shape)

    def variances(self, folds: Indices) -> Array:
        """Of those misses, for labels with the covariance G + diag(shift)."""
        found = np.full(len(folds), np.nan)
        for index in _folds_by_size(folds):
            found[index] = np.linalg.inv(self.blocks(index)).diagonal(axis1=1, axis2=2)
        return found


def _folds_by_size(folds: Indices) -> Iterator[Indices]:
    """The members of the folds, a row a fold, in one array for each size."""
    order = np.argsort(folds, kind="stable")
    order = order[folds[order] >= 0]
    firsts = np.flatnonzero(np.diff(folds[order], prepend=-1))
    sizes = np.diff(firsts, append=len(order))
    for size in np.unique(sizes):
        yield order[firsts[sizes == size, None] + np.arange(size)]


def row_products(index: Indices, width: int, rows: Callable[[Indices], Array]) -> Array:
    """R Rᵀ for the rows R that each row of indices picks."""
    found = np.empty((*index.shape, index.shape[1]))
    step = max(1, 2**19 // (width * index.shape[1] + 1))
    for start in range(0, len(index), step):
        picked = index[start : start + step]
        stack = rows(picked.ravel()).reshape(*picked.shape, width)
        found[start : start + step] = stack @ stack.swapaxes(1, 2)
    return found


class Dense(Explicit):
    """G as a symmetric matrix. Asked for many single shifts, it decomposes itself once for all."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self.size = matrix, len(matrix)
        self._shifts: set[float] = set()

    @classmethod
    def symmetrised(cls, matrix: Array) -> Self:
        """From a matrix that is symmetric but for rounding."""
        return cls((matrix + matrix.T) / 2)

    @classmethod
    def combine(cls, terms: Sequence[tuple[Self, Any]]) -> Self:
        total = sum(weights @ (weights @ gram.matrix).T for gram, weights in terms)
        return cls.symmetrised(np.asarray(total))

    @classmethod
    def couple(
        cls, grams: Sequence[Self], loadings: Array, rows: Indices, outputs: Indices
    ) -> Self:
        matrix = np.zeros((len(rows), len(rows)))
        for gram in dict.fromkeys(grams):
            own = loadings[:, [other is gram for other in grams]]
            matrix += gram.matrix[np.ix_(rows, rows)] * (own @ own.T)[np.ix_(outputs, outputs)]
        return cls(matrix)

    def part(self, rows: Indices) -> "Dense":
        return self if len(rows) == self.size else Dense(self.matrix[np.ix_(rows, rows)])

    def apply(self, beta: Array) -> Array:
        return (beta.reshape(-1, self.size) @ self.matrix).reshape(beta.shape)

    def diagonal(self) -> Array:
        return self.matrix.diagonal()

    def entries(self) -> Array:
        return self.matrix

    def inverse(self, shift: float | Array) -> Inverse:
        if not isinstance(shift, np.ndarray) and self.size <= _SPECTRAL:
            if len(self._shifts) >= _SHIFTS:
                values, vectors = self.spectrum
                return _Spectral(values + shift, vectors)
            self._shifts.add(shift)
        return Cholesky(self.matrix.copy(), shift)

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        values, vectors = eigh(self.matrix, driver="evd", check_finite=False)
        return values, np.ascontiguousarray(vectors)


class Cholesky(BlockInverse):
    """It overwrites the matrix."""

    def __init__(self, matrix: Array, shift: float | Array) -> None:
        matrix.flat[:: len(matrix) + 1] += shift
        self._factor = cholesky(matrix)

    def apply(self, rhs: Array) -> Array:
        if not rhs.size:  # LAPACK takes no empty matrix
            return rhs
        columns, _ = lapack.dpotrs(self._factor.T, rhs.reshape(-1, rhs.shape[-1]).T)
        return np.asarray(columns.T.reshape(rhs.shape))

    def log_determinant(self) -> float:
        return 2 * float(np.log(self._factor.diagonal()).sum())

    def blocks(self, index: Indices) -> Array:
        return row_products(index, len(self.root), lambda rows: self.root[rows])

    @cached_property
    def root(self) -> Array:
        """R with R Rᵀ = Q."""
        return inverse_root(self._factor)


class _Spectral(BlockInverse):
    def __init__(self, values: Array, vectors: Array) -> None:
        if values[0] <= 0:
            raise InputError(INDEFINITE)
        self._values, self._vectors = values, vectors

    def apply(self, rhs: Array) -> Array:
        rotated = rhs.reshape(-1, len(self._values)) @ self._vectors
        return ((rotated / self._values) @ self._vectors.T).reshape(rhs.shape)

    def log_determinant(self) -> float:
        return float(np.log(self._values).sum())

    def blocks(self, index: Indices) -> Array:
        scales = self._values**-0.5
        return row_products(index, len(scales), lambda rows: self._vectors[rows] * scales)
