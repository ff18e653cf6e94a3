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
        """The logarithm of the determinant of G + diag(shift)."""

    @abstractmethod
    def held_out_residuals(self, labels: Array, folds: Indices) -> Array:
        """y − z for each label while its fold is hidden from a squared loss; NaN in fold −1."""


class Matrix(NamedTuple):
    """A diagonal block of G: `scale` times these entries, on the components `cells`."""

    cells: Indices
    entries: Array
    scale: float


class Gram(ABC):
    """G as an operator."""

    size: int

    @abstractmethod
    def apply(self, beta: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def inverse(self, shift: float | Array) -> Inverse: ...

    @abstractmethod
    def part(self, rows: Indices) -> "Gram":
        """G restricted to these components, which come in increasing order."""

    def explicit(self) -> "Explicit":
        """G as one matrix, or as one factor."""
        return Dense(self.entries())

    def entries(self) -> Array:
        return self.apply(np.eye(self.size))

    def matrices(self) -> list[Matrix]:
        """G as its dense diagonal blocks, or an empty list if any is held as a low-rank factor."""
        explicit = self.explicit()
        if explicit.rank is not None:
            return []
        return [Matrix(np.arange(self.size), explicit.entries(), 1.0)]


class Explicit(Gram):
    """G as one matrix or one low-rank factor. Several of the same form can be summed."""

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
    """An inverse that gives its diagonal blocks, from which held-out residuals follow."""

    @abstractmethod
    def blocks(self, index: Indices) -> Array:
        """Q's diagonal block for each row of indices."""

    def held_out_residuals(self, labels: Array, folds: Indices) -> Array:
        beta = self.apply(labels).reshape(-1, len(folds)).T
        residuals = np.full(beta.shape, np.nan)
        for index in _folds_by_size(folds):
            residuals[index] = np.linalg.solve(self.blocks(index), beta[index])
        return residuals.T.reshape(labels.shape)

    def variances(self, folds: Indices) -> Array:
        """The held-out residuals' variances, for labels with the covariance G + diag(shift)."""
        variances = np.full(len(folds), np.nan)
        for index in _folds_by_size(folds):
            variances[index] = np.linalg.inv(self.blocks(index)).diagonal(axis1=1, axis2=2)
        return variances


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
    products = np.empty((*index.shape, index.shape[1]))
    step = max(1, 2**19 // (width * index.shape[1] + 1))
    for start in range(0, len(index), step):
        picked = index[start : start + step]
        stack = rows(picked.ravel()).reshape(*picked.shape, width)
        products[start : start + step] = stack @ stack.swapaxes(1, 2)
    return products


class Dense(Explicit):
    """G as a symmetric matrix. After a few scalar shifts, one eigendecomposition serves all."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.size = len(matrix)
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
            columns = loadings[:, [other is gram for other in grams]]
            matrix += (
                gram.matrix[np.ix_(rows, rows)] * (columns @ columns.T)[np.ix_(outputs, outputs)]
            )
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
    """The inverse of matrix + diag(shift), by a Cholesky factor that overwrites the matrix."""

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
    """The inverse, from the eigenvalues and eigenvectors of G + shift I."""

    def __init__(self, values: Array, vectors: Array) -> None:
        if values[0] <= 0:
            raise InputError(INDEFINITE)
        self._values = values
        self._vectors = vectors

    def apply(self, rhs: Array) -> Array:
        rotated = rhs.reshape(-1, len(self._values)) @ self._vectors
        return ((rotated / self._values) @ self._vectors.T).reshape(rhs.shape)

    def log_determinant(self) -> float:
        return float(np.log(self._values).sum())

    def blocks(self, index: Indices) -> Array:
        scales = self._values**-0.5
        return row_products(index, len(scales), lambda rows: self._vectors[rows] * scales)
