"""One y as the solver sees it: its pattern, its scale, and the labels that may set that scale."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.estimators.targets import Scaling, correlation
from lmv.estimators.wild import wild_labels
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import Combinations, Pattern
from lmv.hilbert.sample import Sample
from lmv.losses import Loss
from lmv.validation import Centre

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding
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
        self.rows = np.flatnonzero(~np.isnan(y).all(axis=1))
        """The labelled rows."""
        y, regions = y[self.rows], sample.regions[self.rows]
        known, wild = ~np.isnan(y), np.zeros(y.shape, dtype=bool)
        robust = np.array([loss.robust and not classes for loss in losses])[regions, None]
        if robust.any():
            wild = wild_labels(np.where(robust, y, np.nan), sample.joint_points(self.rows))
        self._trusted_table = np.where(wild, np.nan, y)
        self.trusted: Mask = ~wild[known]
        """The label components that set the scale and the coupling, and that "auto" looks at."""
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
        shared = all(loss is losses[0] for loss in losses)
        each = losses[0] if shared else [losses[region] for region in regions]
        self.labels = Labels((y[known] - self._offsets) / self._spreads, known.sum(axis=1), each)
        self.nbytes = _ARRAYS * y.nbytes

    @cached_property
    def correlation(self) -> Array:
        """Of the outputs."""
        return correlation(self._trusted_table)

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
