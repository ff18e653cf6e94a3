"""The working form of every operator-valued kernel: a sum of terms, evaluated on cells.

A point may have any of the outputs, so its blocks with other points need not be square, as in
(3.41)–(3.44). Taking cells keeps a kernel positive semidefinite, and so does setting kernels
side by side with zero blocks between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.kernels.base import Kernel, as_points
from lmv.kernels.cells import Cells
from lmv.kernels.features import spectrum
from lmv.linalg.memory import require_memory


@dataclass(frozen=True, eq=False)
class ScalarTerm:
    """k(x, y) B on some outputs."""

    outputs: Indices
    kernel: Kernel
    coupling: Array

    @property
    def links(self) -> Mask:
        return np.asarray(self.coupling != 0)

    def resolved(self, cells: Cells) -> Self:
        return replace(self, kernel=self.kernel.resolved(cells.points))

    def matrix(self, x: Cells, y: Cells) -> Array:
        values = self.kernel.matrix(x.points, y.points)
        if len(self.outputs) == 1:
            return np.asarray(self.coupling[0, 0] * values)
        return np.asarray(values[x.rows][:, y.rows] * self.coupling[x.outputs][:, y.outputs])

    def apply(self, x: Cells, y: Cells, coef: Array) -> Array:
        table = np.zeros((len(y.points), y.size))
        table[y.rows, y.outputs] = coef
        values = self.kernel.matrix(x.points, y.points) @ (table @ self.coupling)
        return np.asarray(values[x.rows, x.outputs])


@dataclass(frozen=True, eq=False)
class FunctionTerm:
    """A user's function on some outputs. It maps n and m points to an (n, m, d, d) array."""

    outputs: Indices
    blocks: Callable[[Array, Array], Array]

    @property
    def links(self) -> Mask:
        return np.ones((len(self.outputs),) * 2, dtype=bool)

    def resolved(self, cells: Cells) -> Self:
        spectrum(self.matrix(cells, cells), "The kernel function's Gram matrix on these points")
        return self

    def matrix(self, x: Cells, y: Cells) -> Array:
        shape = (len(x.points), len(y.points), x.size, x.size)
        require_memory(3 * np.prod(shape, dtype=float), "The kernel function", "Use fewer rows.")
        values = self.blocks(x.points, y.points)
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"The kernel function gave values of shape {values.shape}, where finite ones of "
                f"shape {shape} are needed. Give a {x.size}×{x.size} matrix for each pair."
            )
        return values[x.rows[:, None], y.rows, x.outputs[:, None], y.outputs]

    def apply(self, x: Cells, y: Cells, coef: Array) -> Array:
        return self.matrix(x, y) @ coef


Term = ScalarTerm | FunctionTerm


@dataclass(frozen=True, eq=False)
class LocalisedKernel:
    """A sum of terms, each on some of `size` outputs."""

    terms: tuple[Term, ...]
    size: int

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """The kernel with the outputs of all parts in turn, and zero blocks between parts."""
        terms: list[Term] = []
        size = 0
        for part in parts:
            terms += [replace(term, outputs=term.outputs + size) for term in part.terms]
            size += part.size
        return cls(tuple(terms), size)

    def __call__(self, x: Any, y: Any = None) -> Array:
        """The block Gram matrix between cells, or between plain points with every output."""
        left = self.cells(x)
        right = left if y is None else self.cells(y)
        require_memory(4 * len(left) * len(right), "This Gram matrix", "Use fewer points.")
        return self.matrix(left, right)

    def cells(self, x: Any) -> Cells:
        if isinstance(x, Cells):
            return x
        points = as_points(x)
        return Cells.of(points, np.ones((len(points), self.size), dtype=bool))

    def resolved(self, cells: Cells) -> Self:
        """The terms that these cells use, with median scales set and functions checked."""
        terms = (t.resolved(part) for t in self.terms if len(part := cells.within(t.outputs)[1]))
        return type(self)(tuple(terms), self.size)

    def matrix(self, x: Cells, y: Cells) -> Array:
        gram = np.zeros((len(x), len(y)))
        for term in self.terms:
            rows, left = x.within(term.outputs)
            columns, right = (rows, left) if y is x else y.within(term.outputs)
            if len(rows) == len(x) and len(columns) == len(y):
                gram += term.matrix(left, right)
            elif len(rows) and len(columns):
                gram[rows[:, None], columns] += term.matrix(left, right)
        return gram

    def apply(self, x: Cells, y: Cells, coef: Array) -> Array:
        """`matrix(x, y) @ coef`, without the blocks of a scalar term."""
        values = np.zeros(len(x))
        for term in self.terms:
            (rows, left), (columns, right) = x.within(term.outputs), y.within(term.outputs)
            if len(rows) and len(columns):
                values[rows] += term.apply(left, right, coef[columns])
        return values

    def links(self) -> Mask:
        """Which pairs of outputs may have a block that is not zero."""
        linked = np.eye(self.size, dtype=bool)
        for term in self.terms:
            linked[term.outputs[:, None], term.outputs] |= term.links
        return linked

    def scalar_sets(self, cells: Cells) -> list[tuple[Kernel, Array]]:
        """Each scalar kernel with the points among these on which it is used."""
        scalars = (term for term in self.terms if isinstance(term, ScalarTerm))
        return [(term.kernel, cells.within(term.outputs)[1].points) for term in scalars]
