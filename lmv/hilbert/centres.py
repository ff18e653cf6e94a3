"""The constants that are taken off the labels, and how they move when labels are hidden."""

from dataclasses import dataclass

import numpy as np

from lmv.arrays import Array, Indices, Mask


@dataclass(frozen=True, eq=False)
class Centre:
    """Constants fitted together by least squares: one output's mean, or a combination's parts."""

    components: Indices
    """The label components off which they were taken."""
    weights: Array
    """The weight of each constant in each of those, a row a component."""
    constants: Array
    """In the units that the solver sees."""
    counted: Mask
    """Which of the components they were fitted to."""

    def moves(self, labels: Array, folds: Indices, count: int) -> Array:
        """How far each constant moves while each of `count` folds is hidden, a row a fold.

        What the kept labels leave undetermined goes to 0, as it does in a fit.
        """
        weights = self.weights * self.counted[:, None]
        folds, size = folds[self.components], len(self.constants)
        products = (weights[:, :, None] * weights[:, None]).reshape(len(weights), size**2)
        normal = _sums_without(products, folds, count).reshape(count, size, size)
        sums = _sums_without(weights * labels[self.components, None], folds, count)
        values, vectors = np.linalg.eigh(normal)
        determined = values > 1e-12 * np.sum(weights**2)
        fitted = np.einsum("fc,fcv->fv", sums, vectors) / np.where(determined, values, 1)
        along = np.where(determined, fitted, -np.einsum("c,fcv->fv", self.constants, vectors))
        return np.asarray(np.einsum("fcv,fv->fc", vectors, along))


def _sums_without(terms: Array, folds: Indices, count: int) -> Array:
    """For each fold, the sum of the rows outside it."""
    sums = np.column_stack([np.bincount(folds + 1, column, count + 1) for column in terms.T])
    return np.asarray(sums.sum(axis=0) - sums[1:])
