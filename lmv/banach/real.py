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
    """Its kernel is k A, or diag(k_1, …, k_d), or else any `block` kernel."""

    scalars: Sequence[Kernel]
    """One that all outputs share, or one for each, or none."""
    p: float = 2.0
    coupling: Array | None = None
    paired: bool = False
    block: LocalisedKernel | None = None

    @cached_property
    def q(self) -> float:
        return conjugate_exponent(self.p)

    @property
    def by_modulus(self) -> bool:
        """Whether the norms must know of the pairs, which the 2-norm need not."""
        return self.paired and self.p != 2

    @cached_property
    def interval(self) -> Interval | None:
        terms = [term.kernel for term in self.block.terms if term.kernel] if self.block else []
        return as_kernel(every).interval if (every := [*self.scalars, *terms]) else None

    @cached_property
    def aspect(self) -> Array | float:
        """Each column's length scale over the shortest one, at its least over all kernels."""
        aspects = [term.aspect for kernel in self.scalars for _, term in kernel.terms()]
        return reduce(np.minimum, aspects) if aspects else 1.0

    def matrix(self, outputs: int) -> Array:
        """A itself."""
        return np.eye(outputs) if self.coupling is None else self.coupling

    def mix(self, coef: Array) -> Array:
        """A c for each row c."""
        return coef if self.coupling is None else coef @ self.coupling.T

    def unmix(self, values: Array) -> Array:
        """Aᵀ v for each row v."""
        return values if self.coupling is None else values @ self.coupling

    def sizes(self, rows: Array) -> Array:
        """What a norm is taken of."""
        return moduli(rows) if self.by_modulus else rows

    def norms(self, coef: Array) -> Array:
        return row_norms(self.sizes(coef), self.p)

    def heights(self, g: Array) -> Array:
        """‖g‖_q of each row."""
        return row_norms(self.sizes(g), self.q)

    def hills(self, g: Array) -> Array:
        """`heights` as columns whose largest is that. For p = 1 each output has its own peaks."""
        return np.abs(self.sizes(g)) if self.p == 1 else self.heights(g)[:, None]

    def penalty(self, coef: Array) -> float:
        """Σ ‖c_i‖_p."""
        return float(self.norms(coef).sum())

    def project(self, rows: Array) -> Projection:
        return project(rows, self.p, self.by_modulus)

    def blocks(self, x: Array, centres: Array) -> Array:
        """A block kernel, by point, output, centre and output."""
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
        found = np.zeros((len(x), self.block.size))
        for part in blocks(len(x), vectors.size * self.block.size, "Searching the domain", 1):
            found[part] = np.tensordot(vectors, self.blocks(centres, x[part]))
        return found

    def _products(self, x: Array, centres: Array, vectors: Array) -> Array:
        if len(self.scalars) == 1:
            return product(self.scalars[0], x, centres, vectors)
        each = zip(self.scalars, vectors.T, strict=True)
        return np.hstack([product(kernel, x, centres, own[:, None]) for kernel, own in each])
