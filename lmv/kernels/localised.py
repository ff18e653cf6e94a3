"""The working form of every operator-valued kernel: a sum of terms, evaluated on cells.

A point may have any of the outputs, so its blocks with other points need not be square, as in
(3.41)–(3.44). Taking cells keeps a kernel positive semidefinite, and so does setting kernels
side by side with zero blocks between them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.kernels.base import Expansion, Kernel, as_points
from lmv.kernels.radial import Gaussian
from lmv.linalg.matrices import spectrum
from lmv.linalg.memory import require_memory
from lmv.linalg.pairs import paired, real_form, twice, unpaired
from lmv.progress import blocks

_CHECKED_CELLS = 5000  # a function's check takes cubic time, so it looks at about this many


@dataclass(frozen=True, eq=False)
class Cells:
    """Pairs of a point and an output. The cells of one point are a basis of its space W_x."""

    points: Array
    rows: Indices
    """The point of each cell."""
    outputs: Indices
    """The output of each cell, below `size`."""
    size: int

    @classmethod
    def of(cls, points: ArrayLike, present: ArrayLike) -> Self:
        """The cells that a table of flags marks, a row for each point, point after point."""
        x, flags = as_points(points), np.asarray(present, dtype=bool)
        if flags.ndim != 2 or len(flags) != len(x):
            raise InputError(
                f"Flags of shape {flags.shape} do not fit {len(x)} points. "
                "Give a row for each point and a column for each output."
            )
        rows, outputs = np.nonzero(flags)
        return cls(x, rows, outputs, flags.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Indices | Mask | slice) -> Self:
        """Some of the cells, in their order, with only the points that they use."""
        used, rows = np.unique(self.rows[which], return_inverse=True)
        return type(self)(self.points[used], rows, self.outputs[which], self.size)

    def table(self, values: ArrayLike) -> Array:
        """A value for each cell, as a row for each point with zeros for the outputs it lacks."""
        table = np.zeros((len(self.points), self.size), np.result_type(np.asarray(values), 1.0))
        np.add.at(table, (self.rows, self.outputs), values)
        return table

    def within(self, outputs: Indices) -> tuple[Indices, Self]:
        """Where the cells of these outputs are, and those cells with the outputs renumbered."""
        numbers = np.full(self.size, -1)
        numbers[outputs] = np.arange(len(outputs))
        which = np.flatnonzero(numbers[self.outputs] >= 0)
        part = self[which]
        return which, type(self)(part.points, part.rows, numbers[part.outputs], len(outputs))


class Readings(NamedTuple):
    """Weighted sums of a term's outputs, each at one of the points. `rows` do not fall."""

    points: Array
    rows: Indices
    weights: Array


def _picked(matrix: Array, x: Readings, y: Readings) -> Array:
    return matrix if matrix.shape == (len(x.rows), len(y.rows)) else matrix[x.rows][:, y.rows]


@dataclass(frozen=True, eq=False)
class ScalarTerm:
    """k(x, y) B on some outputs."""

    outputs: Indices
    kernel: Kernel
    coupling: Array

    @property
    def links(self) -> Mask:
        return np.asarray(self.coupling != 0)

    @property
    def is_noise(self) -> bool:
        return all(leaf.is_noise for leaf in self.kernel.leaves())

    def separable(self, outputs: Indices) -> tuple[Kernel, Array]:
        places = np.searchsorted(self.outputs, outputs)
        return self.kernel, self.coupling[np.ix_(places, places)]

    def resolved(self, cells: Cells) -> Self:
        return replace(self, kernel=self.kernel.resolved(cells.points))

    def matrix(self, x: Cells, y: Cells) -> Array:
        values = self.kernel.matrix(x.points, y.points)
        return np.asarray(values[x.rows][:, y.rows] * self.coupling[x.outputs][:, y.outputs])

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        if not np.iscomplexobj(mixed := coef @ self.coupling.T):
            return self.kernel.expansion(centres, mixed)
        parts = self.kernel.expansion(centres, paired(mixed))
        return lambda x: unpaired(parts(x))

    def on_pairs(self) -> Self:
        return replace(self, outputs=twice(self.outputs), coupling=real_form(self.coupling))

    def against(self, centres: Readings) -> Callable[[Readings], Array]:
        """The covariance of any readings with these, a row for each."""
        inner, mixed = self.kernel.against(centres.points), self.coupling @ centres.weights.T
        return lambda x: _picked(inner(x.points).T, x, centres) * (x.weights @ mixed)

    def diagonal(self, x: Readings) -> Array:
        sizes = np.vecdot(x.weights @ self.coupling, x.weights)
        return np.asarray(self.kernel.diagonal(x.points)[x.rows] * sizes)


@dataclass(frozen=True, eq=False)
class FunctionTerm:
    """A user's function on some outputs. It maps n and m points to an (n, m, d, d) array."""

    outputs: Indices
    blocks: Callable[[Array, Array], Array]
    kernel: None = None
    """It is no scalar kernel times a matrix."""
    is_noise = False

    def separable(self, outputs: Indices) -> None:
        return None

    @property
    def links(self) -> Mask:
        return np.ones((len(self.outputs),) * 2, dtype=bool)

    def resolved(self, cells: Cells) -> Self:
        step = 1 + len(cells) // _CHECKED_CELLS
        spaced = cells[cells.rows % step == 0]
        spectrum(self.matrix(spaced, spaced), "The kernel function's Gram matrix on these points")
        return self

    def matrix(self, x: Cells, y: Cells) -> Array:
        values = self._checked(x.points, y.points)
        return values[x.rows[:, None], y.rows, x.outputs[:, None], y.outputs]

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        return lambda x: np.einsum("ijab,jb->ia", self._checked(x, centres), coef)

    def on_pairs(self) -> Self:
        return type(self)(twice(self.outputs), lambda x, y: real_form(self._checked(x, y)))

    def against(self, centres: Readings) -> Callable[[Readings], Array]:
        def covariance(x: Readings) -> Array:
            values = self._checked(x.points, centres.points)[:, centres.rows]
            halfway = np.einsum("ijab,jb->ija", values, centres.weights)[x.rows]
            return np.asarray(np.einsum("ija,ia->ij", halfway, x.weights))

        return covariance

    def diagonal(self, x: Readings) -> Array:
        values = np.array([self._checked(point, point)[0, 0] for point in x.points[:, None]])
        return np.asarray(np.einsum("ia,iab,ib->i", x.weights, values[x.rows], x.weights))

    def _checked(self, x: Array, y: Array) -> Array:
        size = len(self.outputs)
        values, shape = self.blocks(x, y), (len(x), len(y), size, size)
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"The kernel function gave values of shape {values.shape}, where finite ones of "
                f"shape {shape} are needed. Give a {size}×{size} matrix for each pair."
            )
        return values


Term = ScalarTerm | FunctionTerm


@dataclass(frozen=True, eq=False)
class LocalisedKernel:
    """A sum of terms, each on some of `size` outputs."""

    terms: tuple[Term, ...]
    size: int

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

    def with_scalars(self, change: Callable[[Kernel], Kernel]) -> Self:
        terms = (replace(t, kernel=change(t.kernel)) if t.kernel else t for t in self.terms)
        return type(self)(tuple(terms), self.size)

    def on_pairs(self) -> Self:
        """The same kernel, on the real and the imaginary part of each output."""
        return type(self)(tuple(term.on_pairs() for term in self.terms), 2 * self.size)

    def matrix(self, x: Cells, y: Cells) -> Array:
        gram = np.zeros((len(x), len(y)))
        for term in self.terms:
            rows, left = x.within(term.outputs)
            columns, right = (rows, left) if y is x else y.within(term.outputs)
            if len(rows) and len(columns):
                values = term.matrix(left, right)
                gram = gram.astype(np.result_type(gram, values), copy=False)
                gram[... if values.shape == gram.shape else np.ix_(rows, columns)] += values
        return gram

    def apply(self, x: Array, wanted: Mask, centres: Array, coef: Array) -> Array:
        """Σ_j K(x_i, centres_j) coef_j, with a row for each point and a column for each output.

        A term is evaluated only where one of its outputs is `wanted`: its domain may end there.
        """
        values = np.zeros(wanted.shape, coef.dtype)
        for term in self.terms:
            # Without a graph, only labelled points have coefficients.
            used = np.flatnonzero(coef[:, term.outputs].any(axis=1))
            if not len(used):
                continue
            function = term.expansion(centres[used], coef[np.ix_(used, term.outputs)])
            rows = np.flatnonzero(wanted[:, term.outputs].any(axis=1))
            whole = (len(rows), len(term.outputs)) == wanted.shape  # so slices do, and copy less
            for part in blocks(len(rows), max(len(used), x.shape[1]), "Predicting"):
                at = (part,) if whole else (rows[part, None], term.outputs)
                values[at] += function(x[part if whole else rows[part]])
        return values

    def noise_at_centres(self, x: Array, centres: Array, coef: Array) -> Array | float:
        """What terms of noise add to `apply` at the cells that have a coefficient, so a label.

        A prediction leaves it out: a row's noise informs its gaps, but is no part of its labels.
        """
        noises = [term for term in self.terms if term.is_noise]
        if not noises:
            return 0.0
        wanted = np.tile(~np.isnan(x[:, :1]), self.size)
        alone = tuple(
            replace(term, coupling=np.eye(len(term.outputs))) for term in noises if term.kernel
        )
        labelled = replace(self, terms=alone).apply(x, wanted, centres, np.abs(coef)) > 0
        return labelled * replace(self, terms=tuple(noises)).apply(x, wanted, centres, coef)

    def separable(self, outputs: Indices) -> tuple[Kernel, Array] | None:
        """k and B, if this kernel is k B on these outputs."""
        covers = self.covers[:, outputs]
        terms = np.flatnonzero(covers.any(axis=1))
        if not len(terms):  # a coupling with a row of zeros leaves its output no term
            return Gaussian(1), np.zeros((len(outputs),) * 2)
        alone = len(terms) == 1 and covers[terms[0]].all()
        return self.terms[terms[0]].separable(outputs) if alone else None

    @cached_property
    def covers(self) -> Mask:
        """Whether each term acts on each output."""
        covers = np.zeros((len(self.terms), self.size), dtype=bool)
        for row, term in zip(covers, self.terms, strict=True):
            row[term.outputs] = True
        return covers

    @cached_property
    def plain_kinds(self) -> Indices:
        """A number for each output whose kernel is 1 · k, the same for the same k. Or else −1."""
        kinds, kernels = np.full(self.size, -1), [term.kernel for term in self.terms]
        for term in self.terms:
            if term.kernel is not None:
                kinds[term.outputs[term.coupling.diagonal() == 1]] = kernels.index(term.kernel)
        return np.where(self.covers.sum(axis=0) == 1, kinds, -1)

    def links(self) -> Mask:
        """Which pairs of outputs may have a block that is not zero."""
        linked = np.eye(self.size, dtype=bool)
        for term in self.terms:
            linked[term.outputs[:, None], term.outputs] |= term.links
        return linked
