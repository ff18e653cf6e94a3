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
    """The design matrix K(samples, centres), as products that leave the coupling out.

    The samples are sorted, so that those at one point are adjacent. `order` holds the input row of
    each sample, `points` the distinct points, and `firsts` the first sample at each point.
    """

    def __init__(self, space: RealSpace, inputs: Array) -> None:
        self.space = space
        self.order, self.firsts = sorted_rows(inputs)
        self.points: Array = inputs[self.order[self.firsts]]
        self._counts = np.diff(self.firsts, append=len(inputs))
        self._repeats = len(self.points) < len(inputs)
        self._set_centres(self.points)

    def at(self, centres: Array) -> Self:
        """The design of the same samples with these centres, which are distinct and sorted."""
        other = copy(self)
        vars(other).pop("_blocks", None)
        other._set_centres(centres)
        require_memory(other.floats, f"The kernel of {len(centres):,} centres", "Use fewer rows.")
        return other

    def _set_centres(self, centres: Array) -> None:
        self.centres = centres
        self.neighbours = Neighbourhood(centres, self.space.aspect)
        self.grams: list[PointGram] = []
        """The matrix of each of the space's scalar kernels. Equal kernels share one."""
        kernels = list(self.space.scalars)
        for kernel in kernels:
            first_equal = kernels.index(kernel)
            if first_equal < len(self.grams):
                self.grams.append(self.grams[first_equal])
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
        size = len(self.points)
        floats = self.floats
        what = f"The kernel matrix of {size:,} distinct labelled points"
        remedy = "Use fewer rows, or one input with an exponential, Brownian or Wendland kernel."
        alpha_helps = 8 * floats <= memory_limit()
        if alpha_helps and folds:
            what = f"Cross-validation on {size:,} points"
            remedy = "Give an alpha."
            floats *= folds
        elif alpha_helps and missing is not None:
            what = f"Interpolation at {size:,} points"
            what += f" with {missing:,} missing components" if missing else ""
            remedy = "Give an alpha above 0."
            inverses = sum(gram.inverse_floats for gram in set(self.grams))
            floats = max(inverses, missing * (4 * size + 3 * missing))
        require_memory(floats, what, remedy)

    def spread(self, values: NDArray[T]) -> NDArray[T]:
        """Repeat each point's value for each of its samples."""
        return np.repeat(values, self._counts, axis=0) if self._repeats else values

    def collect(self, values: Array) -> Array:
        """Sum the values over each point's samples. This is the adjoint of `spread`."""
        return np.add.reduceat(values, self.firsts, axis=0) if self._repeats else values

    def columns(self, rows: Indices) -> Array:
        """K(samples, centres[rows]), indexed by kernel, sample and centre.

        A block kernel's values are indexed as in `RealSpace.blocks`.
        """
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
        values = self.collect(values)
        every = slice(None)
        if self.space.block:
            return np.tensordot(values, self._blocks)
        if len(self.grams) == 1:
            return self.grams[0].correlate(every, values)
        columns = [gram.correlate(every, values[:, [j]]) for j, gram in enumerate(self.grams)]
        return np.hstack(columns)

    @cached_property
    def _blocks(self) -> Array:
        """The block kernel between all points and all centres."""
        assert self.space.block
        size = self.space.block.size
        entries = np.empty((len(self.points), size, len(self.centres), size))
        for part in blocks(len(entries), entries[0].size, "Computing a kernel", 1):
            entries[part] = self.space.blocks(self.points[part], self.centres)
        return entries
