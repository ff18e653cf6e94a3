"""The kernel between the samples and the possible centres, which at first are their points."""

from copy import copy
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices
from lmv.banach.real import RealSpace
from lmv.kernels.products import gram_on
from lmv.linalg.hills import Neighbourhood
from lmv.linalg.memory import memory_limit, require_memory
from lmv.linalg.points import PointGram, sorted_rows
from lmv.progress import blocks

T = TypeVar("T", bound=np.generic)


class Design:
    """Samples stand in sorted order, so that those at one point are neighbours.

    Its products leave the coupling out.
    """

    def __init__(self, space: RealSpace, inputs: Array) -> None:
        self.space, (self.order, self.firsts) = space, sorted_rows(inputs)
        self.points: Array = inputs[self.order[self.firsts]]
        self._counts = np.diff(self.firsts, append=len(inputs))
        self._repeats = len(self.points) < len(inputs)
        self._place(self.points)

    def at(self, centres: Array) -> Self:
        """With these centres, which are distinct and sorted."""
        other = copy(self)
        vars(other).pop("_blocks", None)
        other._place(centres)
        require_memory(other.floats, f"The kernel of {len(centres):,} centres", "Use fewer rows.")
        return other

    def _place(self, centres: Array) -> None:
        self.centres, kernels = centres, list(self.space.scalars)
        self.near = Neighbourhood(centres, self.space.aspect)
        self.grams: list[PointGram] = []
        """One for each of the space's scalar kernels."""
        for kernel in kernels:
            if (first := kernels.index(kernel)) < len(self.grams):
                self.grams.append(self.grams[first])
            elif centres is self.points:
                self.grams.append(gram_on(kernel, centres))
            else:
                self.grams.append(PointGram(kernel.matrix, self.points, centres))
        entries = self.space.block.size**2 if self.space.block else 0
        self.floats = entries * len(centres) * len(self.points)
        self.floats += sum(gram.floats for gram in set(self.grams))

    def require_fit(self, folds: int = 0, missing: int | None = None) -> None:
        """Refuse a fit that memory cannot hold, before its matrix is computed.

        It may cross-validate on `folds` folds, or interpolate with `missing` label components.
        """
        size, floats = len(self.points), self.floats
        what = f"The kernel matrix of {size:,} distinct labelled points"
        remedy = "Use fewer rows, or one input with an exponential, Brownian or Wendland kernel."
        alpha_helps = 8 * floats <= memory_limit()
        if alpha_helps and folds:
            what, remedy = f"Cross-validation on {size:,} points", "Give an alpha."
            floats *= folds
        elif alpha_helps and missing is not None:
            what, remedy = f"Interpolation at {size:,} points", "Give an alpha above 0."
            what += f" with {missing:,} missing components" if missing else ""
            inverses = sum(gram.inverse_floats for gram in set(self.grams))
            floats = max(inverses, missing * (4 * size + 3 * missing))
        require_memory(floats, what, remedy)

    def spread(self, values: NDArray[T]) -> NDArray[T]:
        """Each point's value at each of its samples."""
        return np.repeat(values, self._counts, axis=0) if self._repeats else values

    def collect(self, values: Array) -> Array:
        """The sum over each point's samples."""
        return np.add.reduceat(values, self.firsts, axis=0) if self._repeats else values

    def columns(self, rows: Indices) -> Array:
        """K(samples, centres[rows]): by kernel, sample and centre, or as `RealSpace.blocks`."""
        if self.space.block:
            return self.spread(self._blocks[:, :, rows])
        return np.stack([self.spread(gram.rows(rows).T) for gram in self.grams])

    def expand(self, rows: Indices, coef: Array) -> Array:
        """K(points, centres[rows]) @ coef."""
        if self.space.block:
            return np.tensordot(self._blocks[:, :, rows], coef)
        if len(self.grams) == 1:
            return self.grams[0].expand(rows, coef)
        return np.hstack([gram.expand(rows, coef[:, [j]]) for j, gram in enumerate(self.grams)])

    def correlate(self, values: Array) -> Array:
        """K(samples, centres)ᵀ @ values."""
        values, every = self.collect(values), slice(None)
        if self.space.block:
            return np.tensordot(values, self._blocks)
        if len(self.grams) == 1:
            return self.grams[0].correlate(every, values)
        return np.hstack([own.correlate(every, values[:, [j]]) for j, own in enumerate(self.grams)])

    @cached_property
    def _blocks(self) -> Array:
        assert self.space.block
        size = self.space.block.size
        found = np.empty((len(self.points), size, len(self.centres), size))
        for part in blocks(len(found), found[0].size, "Computing a kernel", 1):
            found[part] = self.space.blocks(self.points[part], self.centres)
        return found
