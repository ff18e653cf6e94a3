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
    """Gives the block Gram matrix of two sets of points, with each point's outputs adjacent."""
    outputs: int
    terms: list[tuple[Kernel, Array]]
    """Each scalar kernel k_j with its positive semidefinite B_j."""
    only_terms: bool = True
    """False if the kernel holds a user's function besides these terms."""

    @classmethod
    def of_scalar(cls, kernel: Kernel) -> Self:
        return cls(kernel.matrix, 1, [(kernel, np.ones((1, 1)))])

    def against(self, points: Array) -> Callable[[Array], Array]:
        """The function x ↦ `matrix(points, x)`, which may reuse work between calls."""
        if self.outputs == 1 and self.only_terms and len(self.terms) == 1:
            kernel, coupling = self.terms[0]
            if coupling == 1:
                return kernel.against(points)
        return partial(self.matrix, points)

    @cached_property
    def known(self) -> bool:
        """Whether it is built only from kernels to which the theorems apply."""
        return self.only_terms and all(is_known(kernel) for kernel, _ in self.terms)

    @property
    def degenerate(self) -> bool:
        """Whether the couplings share a null vector, which makes every K singular."""
        if self.outputs == 1 or not self.only_terms:
            return False
        total = sum(coupling / np.abs(coupling).max() for _, coupling in self.terms)
        return bool(np.linalg.matrix_rank(total) < self.outputs)

    def vanishes(self, points: Array) -> Mask:
        """Where the kernel is known to be zero."""
        zero = np.full(len(points), self.only_terms)
        for kernel, _ in self.terms:
            zero &= vanishes(kernel, points)
        return zero

    def scalars(self, p: float) -> list[Kernel]:
        """Scalar kernels whose largest Λ is this kernel's; none if it does not reduce to any."""
        if not self.only_terms:
            return []
        first = self.terms[0][0]
        if all(kernel == first for kernel, _ in self.terms[1:]):
            return [first]  # by Lemma V.2, a coupling cancels
        diagonal = not any(np.triu(coupling, 1).any() for _, coupling in self.terms)
        if diagonal and (p == 1 or self.outputs == 1):
            return [
                as_kernel([b[j, j].real * kernel for kernel, b in self.terms if b[j, j]])
                for j in range(self.outputs)
            ]
        return []

    def bound(self, box: Box, p: float) -> float:
        """The κ of (A2) for a known kernel. For any other, the largest entry at a few points."""
        if self.known:
            # Terms on different outputs do not add up, so bound them together where that is less.
            interval = float(box.low[0]), float(box.high[0])
            bounds = [kernel_bound(kernel, *interval) * coupling for kernel, coupling in self.terms]
            separately = sum(coupling_norm(bound, p) for bound in bounds)
            together = coupling_norm(np.abs(bounds).sum(axis=0), p)
            return min(separately, together)
        x = box.clip(np.linspace(box.low, box.high, 5))
        sizes = np.abs(self.matrix(x, x))
        return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def as_block_kernel(spec: object, points: Array) -> BlockKernel:
    """Convert a scalar or operator-valued kernel, or a function. The points set median scales."""
    operator = as_operator(spec)
    size = operator.size_at(points)
    scalars = operator.scalar_kernels()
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
    function_part = LocalisedKernel(tuple(functions), size)

    def matrix(x: Array, y: Array) -> Array:
        gram = function_part(x, y)
        for kernel, coupling in terms:
            gram = gram + np.kron(kernel.matrix(x, y), coupling)
        return gram

    return BlockKernel(matrix, size, terms, only_terms=not functions)


def interval_of(spec: object) -> Interval | None:
    """The interval that all scalar kernels in a kernel share. An empty one raises an error."""
    scalars = as_operator(spec).scalar_kernels()
    return as_kernel(scalars).interval if scalars else None
