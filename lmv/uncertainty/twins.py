"""Twins: candidates that are one recipe, listed twice. A batch takes only one of them.

Few labels cannot tell noise from fine detail, so a model would take a twin for a fresh reading.
Only labelled twins can show that the noise is large enough for that.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.kernels.radial import squared_distances
from lmv.scaling import Scaling, column_moments
from lmv.validation import linked, tied_rows

_NEIGHBOURS = 8
_ISOLATED = 0.05  # twins lie within this share of the distance to the last of those neighbours
_MOST_COPIES = 200  # a larger cluster is a part of the space, and no single recipe
_DILUTION = 2.9  # a column whose quartiles each grow by this factor is a series of dilutions
_NOISY = 0.1  # the share of the labels' variance between twins, from which a repeat may pay
_BLOCK = 500


@dataclass(frozen=True, eq=False)
class Twins:
    sets: Indices
    """A number for each candidate, which twins share."""
    repeats: Mask
    """Flags the cells whose twin has a label or was picked."""
    is_noisy: Mask
    """Flags the outputs for which a repeat competes like any other row."""

    @classmethod
    def of(cls, candidates: Array, labelled: Array, labels: Array) -> Self:
        """From the inputs of the candidates and of the labelled rows, and those rows' labels."""
        sets, of_labelled = np.split(
            _twin_sets(np.vstack([candidates, labelled])), [len(candidates)]
        )
        known = ~np.isnan(labels)
        repeats = np.column_stack([np.isin(sets, of_labelled[rows]) for rows in known.T])
        pure_errors = [
            _pure_error(of_labelled[rows], y[rows])
            for rows, y in zip(known.T, labels.T, strict=True)
        ]
        return cls(sets, repeats, np.array(pure_errors) > _NOISY * column_moments(labels)[1] ** 2)

    def preferred(self, free: Mask) -> Mask:
        """The free cells that are no needless repeats, or all of them if no others are left."""
        new = free & (~self.repeats | self.is_noisy)
        return new if new.any() else free

    def pick(self, row: int) -> None:
        self.repeats[self.sets == self.sets[row]] = True


def _twin_sets(table: Array) -> Indices:
    """A number for each set of rows that lie far nearer to each other than to any others."""
    table = with_decades_as_logs(table)
    table = np.nan_to_num(Scaling.of(table).apply(table))
    _, firsts, copies = np.unique(tied_rows(table), return_index=True, return_inverse=True)
    distinct = table[firsts]
    pairs = []
    for start in range(0, len(distinct), _BLOCK):
        squares = squared_distances(distinct[start : start + _BLOCK], distinct)
        nearest = np.sort(squares)[:, :_MOST_COPIES]
        radii = _ISOLATED**2 * nearest[:, : _NEIGHBOURS + 1].max(axis=1)
        # Many copies fill those neighbours, and show as a tight cluster with a gap around it.
        outside = np.minimum(nearest[:, 1:], table.shape[1])
        is_cluster = nearest[:, :-1] <= _ISOLATED**2 * outside
        radii = np.maximum(radii, np.max(is_cluster * nearest[:, :-1], axis=1, initial=0))
        pairs.append(np.add(np.argwhere(squares <= radii[:, None]), [start, 0]))
    return linked(len(distinct), *np.vstack(pairs).T)[copies]


def with_decades_as_logs(table: Array) -> Array:
    """Where a column's levels span decades, the small ones would else pass for equal."""
    return np.column_stack(list(map(_logged_if_wide, table.T)))


def _logged_if_wide(column: Array) -> Array:
    heights = column - np.fmin.reduce(column)  # a study has already centred its columns
    levels = np.unique(heights[heights > 0])
    if len(levels) < 3:
        return column
    quartiles = np.quantile(levels, [0.25, 0.5, 0.75], method="nearest")
    is_series = (quartiles[1:] >= _DILUTION * quartiles[:-1]).all()
    return np.log(heights + levels[0]) if is_series else column


def _pure_error(sets: Indices, y: Array) -> float:
    """The variance between the labels of twins, or 0 without any."""
    codes = np.unique(sets, return_inverse=True)[1]
    means = np.bincount(codes, y) / np.bincount(codes)
    return float(np.sum((y - means[codes]) ** 2) / max(len(y) - len(means), 1))
