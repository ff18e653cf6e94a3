"""Cross-validation: which rows are held out together, in which fold, and their residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices
from lmv.linalg.grams import Inverse

_UNDETERMINED = 1e-12  # an eigenvalue below this share of the weights' squares is rounding


def tied_rows(table: Array | Indices) -> Indices:
    """A number for each set of equal rows, in the order of their first. NaN equals NaN here."""
    cells = np.ascontiguousarray(np.nan_to_num(table, nan=np.inf) + 0.0)  # −0.0 is 0.0
    return deal_folds(cells.view(f"V{cells[0].nbytes}").ravel())


def linked(size: int, rows: Indices, others: Indices) -> Indices:
    """A number for each set of rows that these pairs connect."""
    links = coo_array((np.ones(len(rows)), (rows, others)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def joined(*numberings: Indices) -> Indices:
    """A number for each set of rows that any of these numberings keeps together."""
    leaders = []
    for numbers in numberings:
        _, first, same = np.unique(numbers, return_index=True, return_inverse=True)
        leaders.append(first[same])
    size = len(numberings[0])
    return linked(size, np.tile(np.arange(size), len(leaders)), np.concatenate(leaders))


def deal_folds(units: Indices, count: int = 0) -> Indices:
    """A fold for each row. Units are dealt to `count` folds in turn, as they first appear.

    With a count of 0, each unit is a fold.
    """
    _, first, same = np.unique(units, return_index=True, return_inverse=True)
    turns = np.argsort(np.argsort(first))[same]
    return turns % count if count else turns


def fold_count(folds: Indices) -> int:
    """How many folds hide a label. Few units fill fewer than were asked for."""
    return len(np.unique(folds[folds >= 0]))


def deal_by_class(units: Indices, classes: Indices, count: int) -> Indices:
    """`deal_folds`, with each class spread over the folds.

    A class that lies wholly in one fold gets −1, since no model can predict it without that fold.
    """
    order = np.argsort(classes, kind="stable")
    folds = np.empty(len(units), np.intp)
    folds[order] = deal_folds(units[order], count)
    pairs = np.unique([classes, folds], axis=1)
    return np.where(np.bincount(pairs[0])[classes] > 1, folds, -1)


@dataclass(frozen=True, eq=False)
class Centre:
    """Constants fitted together by least squares: one output's mean, or a combination's parts."""

    components: Indices
    """The label components from which the constants were subtracted."""
    weights: Array
    """The weight of each constant in each of those, a row a component."""
    constants: Array
    """The fitted constants, in the units that the solver sees."""
    counted: Array
    """How much each of those components counted in that fit."""

    def shifts(self, labels: Array, folds: Indices, count: int) -> Array:
        """How far each constant shifts while each of `count` folds is hidden, a row a fold.

        What the kept labels leave undetermined goes to 0, as it does in a fit.
        """
        weights = self.weights * np.sqrt(self.counted)[:, None]
        folds = folds[self.components]
        size = len(self.constants)
        products = (weights[:, :, None] * weights[:, None]).reshape(len(weights), size**2)
        normal = _sums_without(products, folds, count).reshape(count, size, size)
        weighted = np.sqrt(self.counted) * labels[self.components]
        sums = _sums_without(weights * weighted[:, None], folds, count)
        values, vectors = np.linalg.eigh(normal)
        determined = values > _UNDETERMINED * np.sum(weights**2)
        fitted = np.einsum("fc,fcv->fv", sums, vectors) / np.where(determined, values, 1)
        along = np.where(determined, fitted, -np.einsum("c,fcv->fv", self.constants, vectors))
        return np.asarray(np.einsum("fcv,fv->fc", vectors, along))


def _sums_without(terms: Array, folds: Indices, count: int) -> Array:
    """For each fold, the sum of the rows outside it."""
    sums = np.column_stack([np.bincount(folds + 1, column, count + 1) for column in terms.T])
    return np.asarray(sums.sum(axis=0) - sums[1:])


CentreShifts = Sequence[tuple[Centre, Array]]
"""Each centre, with how far its constants shift in each fold."""


def held_out_residuals(
    inverse: Inverse, labels: Array, folds: Indices, shifts: CentreShifts, apart: bool
) -> Array:
    """y − z under a squared loss for each label, while its fold is hidden from it and the centres.

    A residual is linear in the labels, so the effect of each constant's shift can be subtracted.
    Centres that are `apart` have one constant each and labels that G does not link, so one solve
    serves them all.
    """
    count = 1 if apart else sum(len(centre.constants) for centre, _ in shifts)
    constants, multiples = np.zeros((2, count, len(labels)))
    first = 0
    for centre, shift in shifts:
        components = centre.components
        rows = slice(first, first + len(centre.constants))
        reached = components if apart else slice(None)
        constants[rows, components] = centre.weights.T
        multiples[rows, reached] = shift[folds[reached]].T
        first = 0 if apart else rows.stop
    residuals = inverse.held_out_residuals(np.vstack([labels, constants]), folds)
    return np.asarray(residuals[0] - np.sum(multiples * residuals[1:], axis=0))
