"""One y as the solver sees it: its pattern, its scale, and the labels that may set that scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.estimators.targets import PAIRS, Scaling
from lmv.estimators.wild import wild_labels
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import Combinations, Pattern
from lmv.hilbert.sample import Sample
from lmv.learning.examples import Examples
from lmv.learning.outliers import screen
from lmv.linalg.pairs import paired, unpaired
from lmv.losses import Loss
from lmv.validation import Centre, tied_rows

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding
_LEVELS = 10
_CLASS_SCALE = 0.5  # of the size of a class label, as the size of its usual residual
_ARRAYS = 9  # of the labels' size, here and in `Labels`


class Labelled:
    """Label components go row after row. `losses` has one for each region.

    The ±1 that stand for `classes`, times their weights, are only centred, and none is wild.
    A complex y becomes the pairs of its parts. The outputs of a `curve` are standardised as one.
    """

    def __init__(
        self,
        sample: Sample,
        combinations: Combinations,
        y: Array,
        losses: Sequence[Loss],
        standardize: bool,
        classes: bool,
        expects_gaps: bool = False,
        curve: bool = False,
    ) -> None:
        self.width = 2 if np.iscomplexobj(y) else 1
        """How many outputs here stand for one of y."""
        if self.width == 2:
            y, combinations = paired(y), combinations.on_pairs
        self._sample, self._classes, self.given = sample, classes, losses
        self.table, self._combinations, self._expects_gaps = y, combinations, expects_gaps
        self.rows = np.flatnonzero(~np.isnan(y).all(axis=1))
        """The labelled rows."""
        y, regions = y[self.rows], sample.regions[self.rows]
        known, wild = ~np.isnan(y), np.zeros(y.shape, dtype=bool)
        robust = np.array([loss.robust and not classes for loss in losses])[regions, None]
        if robust.any():
            wild = self.whole(
                wild_labels(np.where(robust, y, np.nan), sample.joint_points(self.rows))
            )
        self._trusted_table = np.where(wild, np.nan, y)
        self.trusted: Mask = ~wild[known]
        """The label components that set the scale and the correlation."""
        self._known, self._robust = known, robust & known
        which, outputs = np.nonzero(known)
        self.pattern = Pattern(self.rows[which], outputs)
        self.centres: list[Centre] = []
        # Regions share a component's constant, even where they have kernels of their own.
        count = combinations.components.max() + 1
        by_component = np.zeros((*combinations.has.shape, count))
        np.add.at(by_component.T, combinations.components, combinations.weights.T)
        self.scaling = Scaling(np.zeros(count), np.ones(count))
        """Of each component."""
        self._offsets, self._spreads = np.zeros(len(which)), np.ones(len(which))
        raw = np.array([loss.margin or not standardize for loss in losses])
        touched = self.whole(by_component != 0)
        for group, own in _centred(touched | curve, raw, regions[which], outputs):
            if curve:
                weights = np.eye(self.width)[outputs[own] % self.width]
            else:
                weights = by_component[regions[which[own], None], outputs[own, None], group]
            self._standardise(group, own, weights, y[which[own], outputs[own]], classes)
        scaled, units = zip(*(loss.with_units() for loss in losses), strict=True)
        self._losses: list[Loss] = [own.on_pairs() if self.width == 2 else own for own in scaled]
        if any(own is not None for own in units):
            self._divide(None if units[0] is None else units[0].repeat(self.width), combinations)
        self._values = (y[known] - self._offsets) / self._spreads
        if classes and losses[0].margin:
            self._decide_between_margins(y)
        self.nbytes = _ARRAYS * y.nbytes

    def whole(self, flags: Mask) -> Mask:
        """Both parts of each complex number of which one is flagged."""
        return flags if self.width == 1 else (flags[..., ::2] | flags[..., 1::2]).repeat(2, axis=-1)

    def _numbers(self, table: Array) -> Array:
        return table if self.width == 1 else unpaired(table)

    def _decide_between_margins(self, y: Array) -> None:
        """A label of weight w has the margin 1/w, so 0 would lie next to the heavier class."""
        rest, own = (np.ma.masked_less_equal(s * y, 0).mean(axis=0).filled(1) for s in (-1, 1))
        self.scaling.centre[:] = (1 / rest - 1 / own) / 2
        self._offsets += self.scaling.centre[self.pattern.outputs]

    def _divide(self, own: Array | None, combinations: Combinations) -> None:
        """A loss with a width for each output is one with one width, on outputs in these units."""
        outputs = self._known.shape[1]
        alike = all(loss == self.given[0] for loss in self.given)
        if own is None or not (alike and combinations.plain and len(own) == outputs):
            raise InputError(
                f"loss: a list of widths needs one for each of the {outputs // self.width} outputs"
                ", and no region with a loss, a kernel or a combination of its own. Give one width."
            )
        self.scaling.spread[:] *= own
        self._spreads *= own[self.pattern.outputs]
        # Each centre is that of one output, and one without labels has none to move.
        units = (own[self.pattern.outputs[centre.components[:1]]].prod() for centre in self.centres)
        each = zip(self.centres, units, strict=True)
        self.centres = [replace(c, constants=c.constants / unit) for c, unit in each]

    @cached_property
    def labels(self) -> Labels:
        return self._labels(None)

    @cached_property
    def guided(self) -> Labels:
        """Under a robust loss that has several minima, with a start from the inliers."""
        if self.labels.convex or not self._robust.any():
            return self.labels
        return self._labels(self._screened[1][self._known])

    def _labels(self, guess: Array | None) -> Labels:
        losses = self._losses_in(self._sample.regions[self.rows])
        return Labels(self._values, self._known.sum(axis=1), losses, guess=guess)

    def _losses_in(self, regions: Indices) -> Loss | list[Loss]:
        losses = self._losses
        shared = all(loss == losses[0] for loss in losses)
        return losses[0] if shared else [losses[r] for r in regions]

    def extended(self, sample: Sample, known: Array) -> tuple[Pattern, Labels, Mask]:
        """With labels at the rows that this sample has beyond its own, and which are `telling`."""
        (rows, outputs), own = np.nonzero(~np.isnan(known)), self.guided
        regions, combinations = sample.regions[len(self.table) :], self._combinations
        offsets = combinations.weights @ self.scaling.centre[combinations.components]
        values = ((known - offsets[regions]) / self.units[regions])[rows, outputs]
        pattern = Pattern(
            np.append(self.pattern.rows, len(self.table) + rows),
            np.append(self.pattern.outputs, outputs),
        )
        labelled, sizes = np.unique(pattern.rows, return_counts=True)
        losses = self._losses_in(sample.regions[labelled])
        guess = None if own.guess is None else np.append(own.guess, values)
        # Each label keeps the weight 1/l, which is its noise.
        labels = Labels(np.append(own.values, values), sizes, losses, own.count, guess)
        return pattern, labels, np.append(self.telling, np.ones(len(values), dtype=bool))

    @cached_property
    def units(self) -> Array:
        """What each output is divided by, in each region."""
        combinations = self._combinations
        spreads = (combinations.weights != 0) * self.scaling.spread[combinations.components]
        return np.where(combinations.has, spreads.max(axis=2), 1)

    @cached_property
    def spreads(self) -> Array:
        """Of each output's labels that are not wild."""
        return Scaling.of(self._numbers(self._trusted_table)).spread.repeat(self.width)

    @property
    def told(self) -> tuple[Pattern, Array]:
        """Where the `telling` label components are, and their values."""
        return self.pattern.keep(self.telling), self._values[self.telling]

    def resolved(self, loss: Loss, apart: bool) -> Loss:
        """A loss with its width filled in. With `apart`, each output may have its own."""
        if not loss.is_open or not (self._classes or self._robust.any()):
            return loss
        if self._classes:
            size = np.linalg.norm(self._values) / np.sqrt(len(self.rows))
            weights = np.abs(self._trusted_table[:, 0])  # the heaviest class is no outlier
            size *= weights.max() / np.sqrt(np.mean(weights**2))
            return loss.resolved(np.array([_CLASS_SCALE * size]))
        scales = np.abs(self._numbers(self._screened[2]))
        known = scales > 0
        whole = np.sqrt(known.sum() or 1)  # a row's residual, beside that of one output
        total = float(np.linalg.norm(scales)) or 1.0
        sizes = np.where(known, scales * whole, total) if apart else np.array([total])
        return loss.resolved(sizes / whole if loss.separable else sizes)

    @cached_property
    def originals(self) -> Mask:
        """The labelled rows but for copies, which would pass for labels without noise.

        Where every column has few values, they are the levels of a design, and each row counts.
        """
        points, rows = self._sample.joined.points[0][self.rows], np.arange(len(self.rows))
        sites = tied_rows(points)
        if sites.max() + 1 == len(rows) or all(len(set(own)) <= _LEVELS for own in points.T):
            return np.ones(len(rows), dtype=bool)
        # Equal labels at a site that has others too are no copies.
        kinds = tied_rows(np.column_stack([sites, self._trusted_table]))
        firsts = np.unique(kinds, return_index=True)[1]
        return np.isin(rows, firsts) | (np.bincount(sites[firsts])[sites] > 1)

    @property
    def telling(self) -> Mask:
        """The label components that "auto" looks at: no outliers and no copies."""
        inliers = self._screened[0][self._known] if self._robust.any() else self.trusted
        return inliers & np.repeat(self.originals, self._known.sum(axis=1))

    @cached_property
    def examples(self) -> Examples:
        """Those, for learning. Classes stay ±1, so that all losses share what is learnt."""
        table = self._numbers(self._table(self.telling))
        return self._examples(table * 0 + np.sign(self._trusted_table) if self._classes else table)

    def _table(self, kept: Mask) -> Array:
        table = np.full(self._known.shape, np.nan)
        table[self._known] = np.where(kept, self._values, np.nan)
        return table

    def _examples(self, y: Array) -> Examples:
        joined, widths = self._sample.joined, tuple(own.shape[1] for own in self._sample.points)
        points, cloud = joined.points[0][self.rows], joined.cloud()
        return Examples(points, y, cloud, widths, self._classes, None, self._expects_gaps)

    @cached_property
    def _screened(self) -> tuple[Mask, Array, Array]:
        """Tables of the inliers and of a guess, and each output's residuals' size, or 0."""
        every = self._examples(self._table(np.ones(len(self._values), dtype=bool)))
        inliers, guess = ~np.isnan(self._trusted_table), every.y.copy()
        scales = np.zeros(guess.shape[1])
        for output in np.flatnonzero((self._robust & inliers).any(axis=0)).tolist():
            rows = self._known[:, output]
            found = screen(every.of_outputs([output]), inliers[rows, output])
            inliers[rows, output] = found.inliers | ~self._robust[rows, output]
            guess[rows, output] = np.where(inliers[rows, output], guess[rows, output], found.guess)
            scales[output] = found.scale
        return ~self.whole(~inliers), guess, scales

    def correlation(self, formula: Callable[[Array], Array]) -> Array:
        """Of the outputs."""
        return formula(self._numbers(self._trusted_table))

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
        spread = float(np.sqrt(self.width * left @ left / max(len(left), 1)))
        if classes or spread <= _CONSTANT * np.abs(values[trusted]).max(initial=0):
            spread = 1.0
        self.scaling.centre[group] = np.resize(constants, len(group))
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
