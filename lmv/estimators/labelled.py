"""One y as the solver sees it: its pattern, its scale, and the labels that may set that scale."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.estimators.targets import PAIRS, Scaling
from lmv.estimators.wild import wild_labels
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import Combinations, Pattern
from lmv.hilbert.sample import Sample
from lmv.learning.examples import Examples
from lmv.learning.outliers import Screened, screen
from lmv.losses import Loss
from lmv.validation import Centre, tied_rows

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding
_REPEATS_OF_A_LEVEL = 10
_ARRAYS = 9  # of the labels' size, here and in `Labels`


class Labelled:
    """Label components go row after row. `losses` has one for each region.

    The ±1 that stand for `classes` are only centred, and none of them is wild.
    """

    def __init__(
        self,
        sample: Sample,
        combinations: Combinations,
        y: Array,
        losses: Sequence[Loss],
        standardize: bool,
        classes: bool,
    ) -> None:
        self._sample, self._classes, self._given = sample, classes, losses
        self.rows = np.flatnonzero(~np.isnan(y).all(axis=1))
        """The labelled rows."""
        y, regions = y[self.rows], sample.regions[self.rows]
        known, wild = ~np.isnan(y), np.zeros(y.shape, dtype=bool)
        robust = np.array([loss.robust and not classes for loss in losses])[regions, None]
        if robust.any():
            wild = wild_labels(np.where(robust, y, np.nan), sample.joint_points(self.rows))
        self._trusted_table = np.where(wild, np.nan, y)
        self.trusted: Mask = ~wild[known]
        """The label components that set the scale and the correlation."""
        self._known, self._robust = known, robust & known
        which, outputs = np.nonzero(known)
        self.pattern = Pattern(self.rows[which], outputs)
        self.centres: list[Centre] = []
        # Regions share a component's constant, even where they have kernels of their own.
        firsts = np.unique(combinations.components, return_index=True)[1]
        by_component = np.add.reduceat(combinations.weights, firsts, axis=2)
        self.scaling = Scaling(np.zeros(len(firsts)), np.ones(len(firsts)))
        """Of each component."""
        self._offsets, self._spreads = np.zeros(len(which)), np.ones(len(which))
        raw = np.array([loss.margin or not standardize for loss in losses])
        for group, own in _centred(by_component != 0, raw, regions[which], outputs):
            weights = by_component[regions[which[own], None], outputs[own, None], group]
            self._standardise(group, own, weights, y[which[own], outputs[own]], classes)
        self._values = (y[known] - self._offsets) / self._spreads
        self.nbytes = _ARRAYS * y.nbytes

    @cached_property
    def labels(self) -> Labels:
        """With the losses as they were given."""
        return self._labels(self._given, None)

    @cached_property
    def guided(self) -> Labels:
        """With each robust loss resolved by the residuals, and a start from the inliers."""
        if not self._robust.any():
            return self.labels
        _, guess, scale = self._screened
        return self._labels([loss.resolved(scale) for loss in self._given], guess[self._known])

    def resolved(self, loss: Loss) -> Loss:
        return loss.resolved(self._screened.scale) if self._robust.any() else loss

    def _labels(self, losses: Sequence[Loss], guess: Array | None) -> Labels:
        shared = all(loss is self._given[0] for loss in self._given)
        each = losses[0] if shared else [losses[r] for r in self._sample.regions[self.rows]]
        return Labels(self._values, self._known.sum(axis=1), each, guess=guess)

    @cached_property
    def originals(self) -> Mask:
        """The labelled rows but for copies, which would pass for labels without noise.

        Inputs that are repeated very often are levels of a design, and there each row counts.
        """
        points, rows = self._sample.joined.points[0][self.rows], np.arange(len(self.rows))
        sites = tied_rows(points)
        distinct = sites.max() + 1
        if distinct == len(rows) or len(rows) > min(distinct, _REPEATS_OF_A_LEVEL) * distinct:
            return np.ones(len(rows), dtype=bool)
        # Equal labels at a site that has others too are no copies.
        kinds = tied_rows(np.column_stack([sites, self._trusted_table]))
        firsts = np.unique(kinds, return_index=True)[1]
        return np.isin(rows, firsts) | (np.bincount(sites[firsts])[sites] > 1)

    @property
    def telling(self) -> Mask:
        """The label components that "auto" looks at: no outliers and no copies."""
        inliers = self._screened.inliers[self._known] if self._robust.any() else self.trusted
        return inliers & np.repeat(self.originals, self._known.sum(axis=1))

    @cached_property
    def examples(self) -> Examples:
        """Those, for learning. Classes stay ±1, so that all losses share what is learnt."""
        table = self._table(self.telling)
        return self._examples(table * 0 + self._trusted_table if self._classes else table)

    def _table(self, kept: Mask) -> Array:
        table = np.full(self._known.shape, np.nan)
        table[self._known] = np.where(kept, self._values, np.nan)
        return table

    def _examples(self, y: Array) -> Examples:
        joined, widths = self._sample.joined, tuple(own.shape[1] for own in self._sample.points)
        return Examples(joined.points[0][self.rows], y, joined.cloud(), widths, self._classes)

    @cached_property
    def _screened(self) -> Screened:
        """As tables, with the size of a row's residuals under the robust losses."""
        every = self._examples(self._table(np.ones(len(self._values), dtype=bool)))
        inliers, guess, squares = ~np.isnan(self._trusted_table), every.y.copy(), 0.0
        for output in np.flatnonzero((self._robust & inliers).any(axis=0)).tolist():
            rows = self._known[:, output]
            found = screen(every.of_outputs([output]), inliers[rows, output])
            inliers[rows, output] = found.inliers | ~self._robust[rows, output]
            guess[rows, output] = np.where(inliers[rows, output], guess[rows, output], found.guess)
            squares += found.scale**2
        return Screened(inliers, guess, squares**0.5 or 1.0)

    def correlation(self, formula: Callable[[Array], Array]) -> Array:
        """Of the outputs."""
        return formula(self._trusted_table)

    @cached_property
    def unpaired(self) -> bool:
        """Whether two outputs with labels share too few rows for a correlation."""
        shared = self._known.T * 1.0 @ self._known
        labelled = shared.diagonal() >= PAIRS
        return bool((shared[labelled][:, labelled] < PAIRS).any())

    def unscaled(self, z: Array) -> Array:
        """Values of the label components in the units of y."""
        return z * self._spreads + self._offsets

    def _standardise(
        self, group: Indices, own: Indices, weights: Array, values: Array, classes: bool
    ) -> None:
        """Take off the constants that fit a group's labels best, and divide by what is left.

        Components that are combined share a spread, so that the weights hold in the units of y.
        """
        trusted = self.trusted[own]
        constants = np.asarray(np.linalg.lstsq(weights[trusted], values[trusted])[0], np.float64)
        self._offsets[own] = weights @ constants
        left = (values - self._offsets[own])[trusted]
        spread = float(np.sqrt(left @ left / max(len(left), 1)))
        if classes or spread <= _CONSTANT * np.abs(values[trusted]).max(initial=0):
            spread = 1.0
        self.scaling.centre[group] = constants
        self.scaling.spread[group] = self._spreads[own] = spread
        self.centres.append(Centre(own, weights, constants / spread, trusted))


def _centred(
    touched: Mask, raw: Mask, regions: Indices, outputs: Indices
) -> list[tuple[Indices, Indices]]:
    """The groups of components that are standardised together, each with its label components.

    Combinations link components into a group. One that a `raw` region uses is left as it is.
    """
    terms = sparse.csr_array(touched.reshape(-1, touched.shape[2]))
    count, groups = connected_components(terms.T @ terms)
    of_labels = groups[touched.argmax(axis=2)][regions, outputs]
    ends = np.cumsum(np.bincount(of_labels, minlength=count))
    members = np.split(np.argsort(of_labels, kind="stable"), ends[:-1])
    centred = np.setdiff1d(groups, groups[touched[raw].any(axis=(0, 1))])
    return [(np.flatnonzero(groups == group), members[group]) for group in centred]
