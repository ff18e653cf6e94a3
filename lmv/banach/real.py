"""A Banach space as the solvers see it: on real rows, two entries for each complex one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from lmv.arrays import Array
from lmv.kernels import Kernel, as_kernel
from lmv.kernels.base import Interval
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.products import product
from lmv.linalg.norms import Projection, conjugate_exponent, project, row_norms
from lmv.linalg.pairs import moduli
from lmv.progress import blocks


@dataclass(frozen=True, eq=False)
class RealSpace:
    """A space whose kernel is k A, or diag(k_1, …, k_d), or else any matrix-valued `block`."""

    scalars: Sequence[Kernel]
    """One scalar kernel that all outputs share, or one for each, or none beside a `block`."""
    p: float = 2.0
    coupling: Array | None = None
    """The matrix A. None stands for the identity."""
    paired: bool = False
    """Whether each two columns are the real and imaginary parts of one complex output."""
    block: LocalisedKernel | None = None

    @cached_property
    def q(self) -> float:
        return conjugate_exponent(self.p)

    @property
    def by_modulus(self) -> bool:
        """Whether a norm must first take the modulus of each pair. The 2-norm need not."""
        return self.paired and self.p != 2

    @cached_property
    def interval(self) -> Interval | None:
        """The interval on which all of the kernels are defined, or None for all of space."""
        kernels = list(self.scalars)
        if self.block:
            kernels += [term.kernel for term in self.block.terms if term.kernel]
        return as_kernel(kernels).interval if kernels else None

    @cached_property
    def aspect(self) -> Array | float:
        """Each column's length scale over the shortest one, at its least over all kernels."""
        aspects = [term.aspect for kernel in self.scalars for _, term in kernel.terms()]
        return reduce(np.minimum, aspects) if aspects else 1.0

    def matrix(self, outputs: int) -> Array:
        """The coupling A as a matrix, even where it is the identity."""
        return np.eye(outputs) if self.coupling is None else self.coupling

    def mix(self, coef: Array) -> Array:
        """A c for each row c."""
        return coef if self.coupling is None else coef @ self.coupling.T

    def unmix(self, values: Array) -> Array:
        """Aᵀ v for each row v."""
        return values if self.coupling is None else values @ self.coupling

    def _entries(self, rows: Array) -> Array:
        """The entries that a norm is taken of: the rows themselves, or the moduli of the pairs."""
        return moduli(rows) if self.by_modulus else rows

    def norms(self, coef: Array) -> Array:
        """‖c‖_p of each row."""
        return row_norms(self._entries(coef), self.p)

    def dual_norms(self, g: Array) -> Array:
        """‖g‖_q of each row."""
        return row_norms(self._entries(g), self.q)

    def group_dual_norms(self, g: Array) -> Array:
        """The dual norm of each group of a row, as columns whose maximum is ‖g‖_q.

        For p = 1 the penalty separates, so each output is a group. Otherwise the row is one group.
        """
        return np.abs(self._entries(g)) if self.p == 1 else self.dual_norms(g)[:, None]

    def penalty(self, coef: Array) -> float:
        """Σ ‖c_i‖_p."""
        return float(self.norms(coef).sum())

    def project(self, rows: Array) -> Projection:
        """The projection of each row on the unit ball of the dual norm."""
        return project(rows, self.p, self.by_modulus)

    def blocks(self, x: Array, centres: Array) -> Array:
        """The values of the block kernel, indexed by point, output, centre and output."""
        assert self.block
        matrix = self.block.matrix(self.block.cells(x), self.block.cells(centres))
        return matrix.reshape(len(x), self.block.size, len(centres), self.block.size)

    def values(self, x: Array, centres: Array, coef: Array) -> Array:
        """Σ K(x, x_i) c_i."""
        if self.block:
            return self.block.apply(x, np.ones((len(x), self.block.size), bool), centres, coef)
        return self._products(x, centres, self.mix(coef))

    def adjoint(self, x: Array, centres: Array, vectors: Array) -> Array:
        """Σ K(x_i, x)ᵀ v_i."""
        if not self.block:
            return self._products(x, centres, self.unmix(vectors))
        values = np.zeros((len(x), self.block.size))
        for part in blocks(len(x), vectors.size * self.block.size, "Searching the domain", 1):
            values[part] = np.tensordot(vectors, self.blocks(centres, x[part]))
        return values

    def _products(self, x: Array, centres: Array, vectors: Array) -> Array:
        """k(x, centres) @ vectors, where each column takes its output's scalar kernel."""
        if len(self.scalars) == 1:
            return product(self.scalars[0], x, centres, vectors)
        outputs = zip(self.scalars, vectors.T, strict=True)
        return np.hstack([product(k, x, centres, column[:, None]) for k, column in outputs])
