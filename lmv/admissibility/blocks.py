"""Any kernel as the checks see it: matrix-valued, and where possible a sum Σ k_j(x, y) B_j."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from lmv.admissibility.domain import Box
from lmv.admissibility.norms import coupling_norm
from lmv.admissibility.theorems import is_known, kernel_bound, vanishes
from lmv.arrays import Array, Mask
from lmv.errors import InputError
from lmv.kernels import Kernel, as_kernel
from lmv.kernels.base import Interval
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.operators import as_operator

Matrix = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class BlockKernel:
    """A kernel with n×n values. A scalar kernel has n = 1."""

    matrix: Matrix
    """The block Gram matrix, point after point."""
    outputs: int
    terms: list[tuple[Kernel, Array]]
    """Each scalar kernel k_j with its positive semidefinite B_j."""
    whole: bool = True
    """False if the kernel holds a user's function besides these terms."""

    @classmethod
    def of_scalar(cls, kernel: Kernel) -> Self:
        return cls(kernel.matrix, 1, [(kernel, np.ones((1, 1)))])

    def against(self, points: Array) -> Callable[[Array], Array]:
        """`matrix` with these points on its left."""
        if self.outputs == 1 and self.whole and len(self.terms) == 1 and self.terms[0][1] == 1:
            return self.terms[0][0].against(points)
        return partial(self.matrix, points)

    @cached_property
    def known(self) -> bool:
        """Whether it is made of kernels alone to which the theorems apply."""
        return self.whole and all(is_known(kernel) for kernel, _ in self.terms)

    @property
    def degenerate(self) -> bool:
        """Whether the couplings share a null vector, which makes every K singular."""
        if self.outputs == 1 or not self.whole:
            return False
        total = sum(coupling / np.abs(coupling).max() for _, coupling in self.terms)
        return bool(np.linalg.matrix_rank(total) < self.outputs)

    def vanishes(self, points: Array) -> Mask:
        """Where the kernel is known to be zero."""
        zero = np.full(len(points), self.whole)
        for kernel, _ in self.terms:
            zero &= vanishes(kernel, points)
        return zero

    def scalars(self, p: float) -> list[Kernel]:
        """Scalar kernels whose largest Λ is this kernel's; none if it does not reduce to any."""
        if not self.whole:
            return []
        first = self.terms[0][0]
        if all(kernel == first for kernel, _ in self.terms[1:]):
            return [first]  # Lemma V.2: a coupling cancels
        if (p == 1 or self.outputs == 1) and not any(np.triu(b, 1).any() for _, b in self.terms):
            return [
                as_kernel([b[a, a].real * kernel for kernel, b in self.terms if b[a, a]])
                for a in range(self.outputs)
            ]
        return []

    def bound(self, box: Box, p: float) -> float:
        """The κ of (A2) for a known kernel. For any other, the largest entry at a few points."""
        if self.known:
            # Terms on different outputs do not add up, so bound them together where that is less.
            low, high = float(box.low[0]), float(box.high[0])
            each = [kernel_bound(kernel, low, high) * coupling for kernel, coupling in self.terms]
            apart = sum(coupling_norm(term, p) for term in each)
            return min(apart, coupling_norm(np.abs(each).sum(axis=0), p))
        x = box.clip(np.linspace(box.low, box.high, 5))
        sizes = np.abs(self.matrix(x, x))
        return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def as_block_kernel(spec: object, points: Array) -> BlockKernel:
    """From a scalar or operator-valued kernel or a function. The points set median scales."""
    operator = as_operator(spec)
    size, scalars = operator.size_at(points), operator.scalar_kernels()
    if size is None and len(scalars) == 1:
        return BlockKernel.of_scalar(scalars[0].resolved(points))
    if size is None:
        raise InputError(f"{spec!r} has no number of outputs. Give it a coupling matrix.")
    terms, functions = [], []
    for term in operator.terms(size, None):
        if term.kernel is not None:
            coupling = np.zeros((size, size), term.coupling.dtype)
            coupling[np.ix_(term.outputs, term.outputs)] = term.coupling
            terms.append((term.kernel.resolved(points), coupling))
        else:
            functions.append(term)
    rest = LocalisedKernel(tuple(functions), size)

    def matrix(x: Array, y: Array) -> Array:
        gram = rest(x, y)
        for kernel, coupling in terms:
            gram = gram + np.kron(kernel.matrix(x, y), coupling)
        return gram

    return BlockKernel(matrix, size, terms, whole=not functions)


def interval_of(spec: object) -> Interval | None:
    """The interval that all scalar kernels in a kernel share. Their sum refuses an empty one."""
    scalars = as_operator(spec).scalar_kernels()
    return as_kernel(scalars).interval if scalars else None
