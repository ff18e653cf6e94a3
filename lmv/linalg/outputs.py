"""G over all label components, from the G of one output.

`known` marks the components that have a label, a row for each labelled row. They are numbered row
after row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.linalg.grams import Explicit, Gram, Inverse, Matrix
from lmv.linalg.memory import require_memory


@dataclass(frozen=True, eq=False)
class Part:
    """Outputs whose G is `scale` times one Gram. `cells` has a row of components for each."""

    gram: Gram
    cells: Indices
    scale: float = 1.0


class Separate(Gram):
    """Outputs that do not interact. Those with labels on the same rows share their factors."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self.size = sum(part.cells.size for part in parts)

    @classmethod
    def of(cls, gram: Gram, known: Mask) -> Gram:
        """G for independent outputs that share one Gram, each on the rows that it knows."""
        if known.shape[1] == 1 and known.all():
            return gram
        return cls(_alike_parts(gram, known, np.cumsum(known).reshape(known.shape) - 1, 1.0))

    def part(self, rows: Indices) -> "Separate":
        numbers = np.full(self.size, -1)
        numbers[rows] = np.arange(len(rows))
        parts = []
        for whole in self._parts:
            cells = numbers[whole.cells]
            parts += _alike_parts(whole.gram, cells.T >= 0, cells.T, whole.scale)
        return Separate(parts)

    def apply(self, beta: Array) -> Array:
        values = np.empty(beta.shape)
        for part in self._parts:
            values[..., part.cells] = part.scale * part.gram.apply(beta[..., part.cells])
        return values

    def diagonal(self) -> Array:
        diagonal = np.empty(self.size)
        for part in self._parts:
            diagonal[part.cells] = part.scale * part.gram.diagonal()
        return diagonal

    def matrices(self) -> list[Matrix]:
        by_part = [(part, part.gram.matrices()) for part in self._parts]
        if not all(blocks for _, blocks in by_part):
            return []
        return [
            Matrix(cells[block.cells], block.entries, part.scale * block.scale)
            for part, blocks in by_part
            for cells in part.cells
            for block in blocks
        ]

    def inverse(self, shift: float | Array) -> Inverse:
        if not isinstance(shift, np.ndarray):
            return _SeparateInverse([(p, p.gram.inverse(shift / p.scale)) for p in self._parts])
        singles = [Part(p.gram, cells[None], p.scale) for p in self._parts for cells in p.cells]
        return _SeparateInverse([(p, p.gram.inverse(shift[p.cells[0]] / p.scale)) for p in singles])


def _alike_parts(gram: Gram, known: Mask, cells: Indices, scale: float) -> list[Part]:
    """A part for each set of outputs that have labels on the same rows."""
    parts = []
    for outputs in alike_outputs(known):
        rows = np.flatnonzero(known[:, outputs[0]])
        parts.append(Part(gram.part(rows), cells[rows][:, outputs].T, scale))
    return parts


def alike_outputs(known: Mask) -> list[list[int]]:
    """The outputs that have any label, grouped by which rows have it."""
    groups: dict[bytes, list[int]] = {}
    for output in np.flatnonzero(known.any(axis=0)):
        groups.setdefault(known[:, output].tobytes(), []).append(int(output))
    return list(groups.values())


@dataclass(frozen=True, eq=False)
class _SeparateInverse(Inverse):
    """The inverse of a `Separate`, part by part."""

    inverses: Sequence[tuple[Part, Inverse]]

    def apply(self, rhs: Array) -> Array:
        beta = np.empty(rhs.shape)
        for part, inverse in self.inverses:
            beta[..., part.cells] = inverse.apply(rhs[..., part.cells]) / part.scale
        return beta

    def log_determinant(self) -> float:
        return sum(
            len(part.cells) * inverse.log_determinant() + part.cells.size * math.log(part.scale)
            for part, inverse in self.inverses
        )

    def held_out_residuals(self, labels: Array, folds: Indices) -> Array:
        residuals = np.empty(labels.shape)
        for part, inverse in self.inverses:
            together = (folds[part.cells] == folds[part.cells[0]]).all()
            for cells in [part.cells] if together else part.cells[:, None]:
                residuals[..., cells] = inverse.held_out_residuals(
                    labels[..., cells], folds[cells[0]]
                )
        return residuals


class Coupled(Gram):
    """Σ_k λ_k G_k ⊗ u_k u_kᵀ on the known components, for a coupling with eigenpairs λ_k, u_k.

    In the basis u the outputs separate. Missing components or unequal shifts tie them together
    again, and only then is one joint system formed.
    """

    def __init__(
        self, grams: Sequence[Explicit], values: Array, vectors: Array, known: Mask
    ) -> None:
        self._grams = grams
        self.values = values
        self.vectors = vectors
        self.known = known
        self.size = int(known.sum())
        cells = np.arange(known.size).reshape(known.shape).T
        self._rotated = Separate(list(map(Part, grams, cells[:, None], values.tolist())))

    def kept(self, rows: Indices) -> tuple[Mask, Indices]:
        """The mask of the table with only these components, and the rows that have any."""
        known = np.zeros(self.known.shape, dtype=bool)
        known.flat[np.flatnonzero(self.known)[rows]] = True
        return known, np.flatnonzero(known.any(axis=1))

    def part(self, rows: Indices) -> "Coupled":
        known, remaining = self.kept(rows)
        grams = {gram: gram.part(remaining) for gram in dict.fromkeys(self._grams)}
        return Coupled([grams[g] for g in self._grams], self.values, self.vectors, known[remaining])

    def table(self, flat: Array | Indices) -> Array:
        """The components as a table of rows by outputs, with zeros for the missing ones."""
        table = np.zeros((*flat.shape[:-1], *self.known.shape))
        table[..., self.known] = flat
        return table

    def rotate(self, flat: Array) -> Array:
        """The components in the coupling's eigenbasis."""
        return (self.table(flat) @ self.vectors).reshape(*flat.shape[:-1], -1)

    def unrotate(self, flat: Array) -> Array:
        table = flat.reshape(*flat.shape[:-1], *self.known.shape) @ self.vectors.T
        return table[..., self.known]

    def apply(self, beta: Array) -> Array:
        return self.unrotate(self._rotated.apply(self.rotate(beta)))

    def diagonal(self) -> Array:
        table = self._rotated.diagonal().reshape(self.known.shape)
        return np.asarray((table @ self.vectors.T**2)[self.known])

    def inverse(self, shift: float | Array) -> Inverse:
        if isinstance(shift, np.ndarray) or self.size < self.known.size:
            return self.explicit().inverse(shift)
        return _CoupledInverse(self, self._rotated.inverse(shift), shift)

    def explicit(self) -> Explicit:
        return self._joint

    @cached_property
    def _joint(self) -> Explicit:
        # Whether this is needed shows only in the solve, so no estimate beforehand counts it.
        first = self._grams[0]
        side = len(self._grams) * first.rank if first.rank else self.size
        require_memory(
            4 * side**2,
            f"A joint system of {side:,} unknowns for the coupled outputs",
            "Use no coupling, or fewer landmarks or labels.",
        )
        return first.couple(self._grams, self.vectors * np.sqrt(self.values), *self.known.nonzero())


@dataclass(frozen=True, eq=False)
class _CoupledInverse(Inverse):
    """The inverse of a `Coupled` with no missing component, in the coupling's eigenbasis."""

    gram: Coupled
    inverse: Inverse
    shift: float

    def apply(self, rhs: Array) -> Array:
        return self.gram.unrotate(self.inverse.apply(self.gram.rotate(rhs)))

    def log_determinant(self) -> float:
        return self.inverse.log_determinant()

    def held_out_residuals(self, labels: Array, folds: Indices) -> Array:
        by_row = folds.reshape(-1, len(self.gram.vectors))
        if (by_row != by_row[:, :1]).any():
            return self.gram.explicit().inverse(self.shift).held_out_residuals(labels, folds)
        return self.gram.unrotate(self.inverse.held_out_residuals(self.gram.rotate(labels), folds))
