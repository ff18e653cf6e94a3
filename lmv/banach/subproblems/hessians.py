"""The values at the samples as a linear map of a working set's rows, and a loss's Hessian there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.real import RealSpace
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import pair_blocks

SMALLER_SUPPORT = "Use a larger alpha, which keeps fewer rows."


@dataclass(frozen=True, eq=False)
class Hessian:
    """Σ_j G_j ⊗ a_j a_jᵀ over the outputs j, where a_j is a row of the coupling."""

    grams: Array
    """G_j for each output, or one G that all share."""
    space: RealSpace
    outputs: int

    def __matmul__(self, coef: Array) -> Array:
        mixed = self.space.mix(coef)
        if len(self.grams) == 1:
            return self.space.unmix(self.grams[0] @ mixed)
        return self.space.unmix((self.grams @ mixed.T[:, :, None])[:, :, 0].T)

    @property
    def coupled(self) -> bool:
        return self.space.coupling is not None

    @property
    def joint(self) -> bool:
        """Whether no rotation of the outputs makes the Hessian block-diagonal."""
        return self.coupled and len(self.grams) > 1

    @cached_property
    def scales(self) -> Array | None:
        """Each output's factor on its G_j, or None if the coupling joins outputs."""
        a = self.space.matrix(self.outputs)
        return a.diagonal() ** 2 if np.count_nonzero(a) == np.count_nonzero(a.diagonal()) else None

    def restricted(self, rows: Indices, directions: Array) -> Array:
        """The Hessian in variables that each move one row of the coefficients in one direction."""
        # A face has from one unknown a row to one for each output, so no estimate covers it.
        require_memory(4 * len(rows) ** 2, f"A step in {len(rows):,} unknowns", SMALLER_SUPPORT)
        mixed = self.space.mix(directions)
        if len(self.grams) == 1:
            matrix: Array = self.grams[0].take(rows, 0).take(rows, 1)
            matrix *= mixed @ mixed.T
            return matrix
        matrix = np.empty((len(rows), len(rows)))
        for row in np.unique(rows):
            in_row = rows == row
            matrix[in_row] = mixed[in_row] @ (self.grams[:, row].take(rows, 1) * mixed.T)
        return matrix

    def dense(self) -> Array:
        """The whole matrix, indexed by row, output, row, output."""
        a = self.space.matrix(self.outputs)
        pairs = (a.T @ a)[None] if len(self.grams) == 1 else a[:, :, None] * a[:, None, :]
        return np.ascontiguousarray(np.tensordot(self.grams, pairs, (0, 0)).transpose(0, 2, 1, 3))


class JointHessian(Hessian):
    """A Hessian with no such structure. `grams` is all of it, indexed as in `dense`."""

    coupled = joint = True
    scales = None

    def __matmul__(self, coef: Array) -> Array:
        return np.tensordot(self.grams, coef)

    def restricted(self, rows: Indices, directions: Array) -> Array:
        half = np.einsum("iajb,jb->iaj", self.grams[:, :, rows], directions)
        return np.asarray(np.einsum("ia,iaj->ij", directions, half[rows]))

    def dense(self) -> Array:
        return self.grams.copy()


@dataclass(frozen=True, eq=False)
class KernelColumns:
    """`Design.columns` of scalar kernels, as the map C ↦ K C Aᵀ."""

    entries: Array
    space: RealSpace

    def __matmul__(self, coef: Array) -> Array:
        mixed = self.space.mix(coef)
        if len(self.entries) == 1:
            return np.asarray(self.entries[0] @ mixed)
        return (self.entries @ mixed.T[:, :, None])[:, :, 0].T

    def adjoint(self, values: Array) -> Array:
        if len(self.entries) == 1:
            return self.space.unmix(self.entries[0].T @ values)
        return self.space.unmix((values.T[:, None] @ self.entries)[:, 0].T)

    def with_intercept(self) -> tuple[Self, Self]:
        """The centred columns with a constant one appended, and the columns' means as one sample.

        The constant column takes one more row of coefficients c, and gives the intercept A c.
        """
        means = self.entries.mean(axis=1, keepdims=True)
        ones = np.ones((*self.entries.shape[:2], 1))
        centred = np.concatenate([self.entries - means, ones], axis=2)
        return replace(self, entries=centred), replace(self, entries=means)

    def hessian(self, weights: Array, pairs: Array | None = None) -> Hessian:
        """The Hessian in the coefficients, from the loss's Hessian in the fitted values.

        For each sample, that is the diagonal `weights`, plus any 2×2 blocks `pairs` along it.
        """
        outputs = weights.shape[1]
        entries = np.broadcast_to(self.entries, (outputs, *self.entries.shape[1:]))
        if pairs is not None:
            mixed = entries.transpose(1, 0, 2)[..., None] * self.space.matrix(outputs)[:, None]
            return BlockColumns(mixed, self.space).hessian(weights, pairs)
        by_output = zip(entries, weights.T.clip(0), strict=True)
        roots = (columns * np.sqrt(weight)[:, None] for columns, weight in by_output)
        return Hessian(np.stack([root.T @ root for root in roots]), self.space, outputs)


class BlockColumns(KernelColumns):
    """`Design.columns` of a block kernel, as the map from coefficients to values."""

    def __matmul__(self, coef: Array) -> Array:
        return np.tensordot(self.entries, coef)

    def adjoint(self, values: Array) -> Array:
        return np.tensordot(values, self.entries)

    def with_intercept(self) -> tuple[Self, Self]:
        samples, outputs = self.entries.shape[:2]
        means = self.entries.mean(axis=0, keepdims=True)
        ones = np.broadcast_to(np.eye(outputs)[:, None], (samples, outputs, 1, outputs))
        centred = np.concatenate([self.entries - means, ones], axis=2)
        return replace(self, entries=centred), replace(self, entries=means)

    def hessian(self, weights: Array, pairs: Array | None = None) -> Hessian:
        samples, outputs, rows, _ = self.entries.shape
        flat = self.entries.reshape(samples, outputs, -1)
        if pairs is None:
            left = right = (flat * np.sqrt(weights.clip(0))[:, :, None]).reshape(-1, rows * outputs)
        else:
            left = flat.reshape(-1, rows * outputs)
            right = (pair_blocks(weights, pairs) @ flat).reshape(left.shape)
        matrix = (left.T @ right).reshape(rows, outputs, rows, outputs)
        return JointHessian(matrix, self.space, outputs)
