"""The labels that learning looks at: a few batches of bounded size, however many there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from lmv.arrays import Array, Indices
from lmv.inputs.frames import StandardFrame
from lmv.inputs.ordering import hash_order
from lmv.inputs.transform import InputTransform
from lmv.linalg.cache import digest
from lmv.linalg.outputs import alike_outputs
from lmv.linalg.pairs import paired
from lmv.scaling import column_moments

BATCH = 250
"""The most rows of a batch. Batches count as independent, so their cost adds up."""
BATCHES = 4

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding


class Batch(NamedTuple):
    rows: Indices
    y: Array


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled points among the rows of a cloud. y may be complex, and is NaN where missing."""

    points: Array
    y: Array
    cloud: InputTransform
    widths: tuple[int, ...]
    """The number of columns in each view."""
    classes: bool = False
    relevance: tuple[float, ...] | None = None
    """Of each view, where the prior is not to treat them alike."""
    expects_gaps: bool = False

    @cached_property
    def key(self) -> object:
        labels = digest(self.points), digest(self.y), self.y.shape
        return labels, self.cloud, self.widths, self.classes, self.relevance, self.expects_gaps

    def of_outputs(self, outputs: Sequence[int]) -> Self:
        y = self.y[:, list(outputs)]
        kept = ~np.isnan(y).all(axis=1)
        return replace(self, points=self.points[kept], y=y[kept])

    @property
    def has_gaps(self) -> bool:
        """Whether a row has the labels of some outputs, and lacks others, or new rows will."""
        known = ~np.isnan(self.y)
        return self.expects_gaps or bool((known.any(axis=1) & ~known.all(axis=1)).any())

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each output's mean and spread. Classes share one spread."""
        centre, spread = column_moments(self.y)
        if self.classes:
            spread = np.full(len(spread), np.sqrt(np.mean(spread**2)))
        return centre, np.where(spread > _CONSTANT * np.abs(centre), spread, 1.0)

    @cached_property
    def standard(self) -> Array:
        return (self.y - self.moments[0]) / self.moments[1]

    @property
    def width(self) -> int:
        """How many real numbers a label is."""
        return 2 if np.iscomplexobj(self.y) else 1

    def real(self, standard: Array) -> Array:
        """Some of `standard` as real columns. The parts of a label share a kernel and a size."""
        return paired(standard) * np.sqrt(2) if self.width == 2 else standard

    @cached_property
    def order(self) -> Indices:
        """The rows as if at random, but whatever order they came in."""
        return hash_order(np.column_stack([self.points, np.nan_to_num(self.standard.real)]))

    @cached_property
    def batches(self) -> list[Batch]:
        """Outputs with labels on the same rows share their batches."""
        known, groups = ~np.isnan(self.y), []
        for outputs in alike_outputs(known):
            parts = self.parts(self.order[known[self.order, outputs[0]]], BATCH, BATCHES)
            own = self.standard[:, outputs]
            groups.append([Batch(rows, self.real(own[rows])) for rows in parts])
        in_turn = [batch for turn in zip_longest(*groups) for batch in turn if batch]
        return in_turn[: 2 * BATCHES if len(groups) > 1 else BATCHES]

    def parts(self, rows: Indices, size: int, most: int) -> list[Indices]:
        """The first of these rows, which show the whole, and then patches, which show detail."""
        count = -(-len(rows) // size)
        size = -(-len(rows) // count)
        parts, left = [rows[:size]], rows[size:]
        z = self.cloud.part(StandardFrame)(self.points[left])
        while len(left) and len(parts) < most:
            order = np.argsort(np.linalg.norm(z - z[0], axis=1).astype("f4"), kind="stable")
            parts.append(left[order[:size]])
            rest = np.sort(order[size:])
            left, z = left[rest], z[rest]
        return list(map(np.sort, parts))

    @cached_property
    def views(self) -> Indices:
        """The view of each column."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def balance(self, spreads: Array) -> tuple[float, ...] | None:
        """Weights that give each view the size of its relevance, for columns of these spreads."""
        if len(self.widths) == 1:
            return None
        sizes = np.bincount(self.views, spreads**2) / np.array(self.relevance or 1)
        return tuple(float(f"{w:.4g}") for w in np.where(sizes > 0, sizes, 1)[self.views] ** -0.5)
