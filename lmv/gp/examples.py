"""The labels that learning looks at: a few batches of bounded size, however many there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import pdist

from lmv.arrays import Array, Indices, Mask
from lmv.gp.sampler import Schedule
from lmv.gp.warp import label_moments
from lmv.inputs.frames import StandardFrame
from lmv.inputs.ordering import hash_order
from lmv.inputs.transform import InputTransform
from lmv.linalg.cache import digest
from lmv.linalg.outputs import alike_outputs
from lmv.linalg.pairs import paired
from lmv.measures import PLAIN, Measures
from lmv.scaling import column_moments
from lmv.validation import deal_folds

BATCH = 250
"""The most rows of a batch. Each step of the sampler takes one batch."""
BATCHES = 4

_NARROW = 80  # labels, beyond which the posterior's peak may be too narrow for a chain to find
_RUN = 12  # rows of one group that follow each other, so that a batch shows what they share
_SIGNIFICANT = 2.0  # standard errors of a correlation
_WEAK, _WEAK_WEIGHT = 0.6, 0.2  # below this share of the best view's correlation, a view weighs so


class Batch(NamedTuple):
    rows: Indices
    y: Array
    """Standardised real labels, with a column for each output that these rows all have."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled points among the rows of a cloud. y may be complex, and is NaN where missing."""

    points: Array
    y: Array
    cloud: InputTransform
    widths: tuple[int, ...]
    """The number of columns in each view."""
    classes: bool = False
    expects_gaps: bool = False
    seed: int = 0
    measures: Measures = PLAIN

    @cached_property
    def key(self) -> object:
        labels = digest(self.points), digest(self.y), self.y.shape, self.measures.key
        return labels, self.cloud, self.widths, self.classes, self.expects_gaps, self.seed

    def of_outputs(self, outputs: Sequence[int]) -> Self:
        return self.take(~np.isnan(self.y[:, list(outputs)]).all(axis=1), list(outputs))

    def take(self, rows: Any = slice(None), outputs: Any = slice(None)) -> Self:
        measures = self.measures.take(rows, outputs)
        return replace(
            self, points=self.points[rows], y=self.y[rows][:, outputs], measures=measures
        )

    @property
    def has_gaps(self) -> bool:
        """Whether a row has the labels of some outputs, and lacks others, or new rows will."""
        known = ~np.isnan(self.y)
        return self.expects_gaps or bool((known.any(axis=1) & ~known.all(axis=1)).any())

    @cached_property
    def shares(self) -> Array | None:
        return self.measures.shares(self.y)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each output's mean and spread. Classes share one spread."""
        centre, spread = label_moments(self.y, self.shares)
        if self.classes:
            spread = np.full(len(spread), np.sqrt(np.mean(spread**2)))
        spread = np.where(spread > 0, spread, 1.0)
        offset, stretch = self.measures.uncensored_moments(self.y)
        return centre + offset * spread, stretch * spread

    @property
    def is_constant(self) -> bool:
        return not label_moments(self.y)[1].any()

    @cached_property
    def standard(self) -> Array:
        return (self.y - self.moments[0]) / self.moments[1]

    @property
    def width(self) -> int:
        """How many real numbers a label is."""
        return 2 if np.iscomplexobj(self.y) else 1

    def real(self, standard: Array) -> Array:
        """Some of `standard` as real columns. The parts of a label share its variance."""
        return paired(standard) * np.sqrt(2) if self.width == 2 else standard

    @cached_property
    def order(self) -> Indices:
        """The rows that have a label, as if at random, but whatever order they came in."""
        keys = [self.points, np.nan_to_num(self.standard.real), *self.measures.columns]
        groups = self.measures.groups
        if groups is not None:  # a group is told by its largest label, whatever it is called
            largest = np.full(groups.max() + 1, -np.inf)
            np.maximum.at(largest, groups, keys[1].sum(axis=1))
            keys.append(largest[groups])
        order = hash_order(np.column_stack(keys))
        order = order[~np.isnan(self.y[order]).all(axis=1)]
        return order if groups is None else order[_in_runs(deal_folds(groups[order]))]

    @cached_property
    def batches(self) -> list[Batch]:
        return [
            Batch(rows, self.real(self.standard[rows][:, at])) for rows, at in self._batch_cells
        ]

    @cached_property
    def batch_measures(self) -> list[Measures]:
        """Those of each batch, with the errors in the units of its labels."""
        standard = self.measures.with_errors_in(self.moments[1])
        return [standard.take(rows, outputs) for rows, outputs in self._batch_cells]

    @cached_property
    def _batch_cells(self) -> list[tuple[Indices, list[int]]]:
        """Outputs with labels on the same rows share their batches."""
        known = ~np.isnan(self.y)
        groups = []
        for outputs in alike_outputs(known):
            parts = self.parts(self.order[known[self.order, outputs[0]]], BATCH, BATCHES)
            groups.append([(rows, outputs) for rows in parts])
        in_turn = [batch for turn in zip_longest(*groups) for batch in turn if batch]
        return in_turn[: 2 * BATCHES if len(groups) > 1 else BATCHES]

    @property
    def schedule(self) -> Schedule:
        sizes = [batch.y.size for batch in self.batches]
        labels = min(sum(sizes), self.width * int(np.sum(~np.isnan(self.y))))
        # The sites of classes move with each evaluation, so their cost cannot be descended.
        descends = len(self.order) > _NARROW and not self.classes
        return Schedule(len(sizes), labels / float(np.mean(sizes)), self.seed, descends=descends)

    def parts(self, rows: Indices, size: int, most: int) -> list[Indices]:
        """The first of these rows, which show the whole, and then patches, which show detail.

        All have the full size. So the last may repeat rows, and one more row changes little.
        """
        parts = [rows[:size]]
        if len(rows) <= size:
            return parts
        z = self.cloud.part(StandardFrame)(self.points[rows])
        used = np.arange(len(rows)) < size
        while not used.all() and len(parts) < most:
            distances = np.linalg.norm(z - z[used.argmin()], axis=1).astype(np.float32)
            patch = np.lexsort([distances, used])[:size]
            used[patch] = True
            parts.append(rows[patch])
        return parts

    @cached_property
    def views(self) -> Indices:
        """The view of each column."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    def view_balance(self, variances: Array) -> Array:
        """Weights that give the views the same size, for columns of these variances.

        A weak view gets less, since it would spoil the graph and the principal components.
        """
        sizes = np.bincount(self.views, variances)
        weights = np.where(sizes > 0, sizes / (sizes.mean() or 1), 1) ** -0.5
        return np.asarray(np.where(self._is_weak, _WEAK_WEIGHT * weights, weights)[self.views])

    @cached_property
    def _is_weak(self) -> Mask:
        """Flags the views whose distances follow the labels' far less than another's do (Mantel).

        It is all or nothing, so that the folds of a study can mostly share one graph.
        """
        rows, y = self.batches[0]
        if len(self.widths) == 1 or len(rows) < 3:
            return np.zeros(len(self.widths), bool)
        z = self.cloud.part(StandardFrame)(self.points[rows])
        distances = np.array(
            [pdist(part) for part in (y, *np.hsplit(z, np.cumsum(self.widths)[:-1]))]
        )
        centre, spread = column_moments(distances.T)
        scores = (distances.T - centre) / np.where(spread > 0, spread, 1)
        mantel = scores[:, 0] @ scores[:, 1:] / np.sqrt(len(scores))
        return np.asarray((mantel < _WEAK * mantel.max()) & (mantel.max() > _SIGNIFICANT))


def _in_runs(groups: Indices) -> Indices:
    """An order in which the groups take turns, each with a run of its rows."""
    together = np.argsort(groups, kind="stable")
    ranks = np.arange(len(groups)) - np.searchsorted(groups[together], groups[together])
    return together[np.argsort(ranks // _RUN, kind="stable")]
