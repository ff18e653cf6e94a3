"""One y as the solver sees it: where its labels are, their scaling, and which are outliers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError
from lmv.fitting.gross_outliers import gross_outliers
from lmv.fitting.targets import PAIRS, both_parts
from lmv.fitting.weights import loss_weights, normalised
from lmv.gp.examples import Examples
from lmv.gp.outliers import screen
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import Combinations, Pattern
from lmv.hilbert.sample import Sample
from lmv.inputs.copies import rounded_copies
from lmv.linalg.pairs import paired, unpaired
from lmv.losses import Loss
from lmv.measures import PLAIN, Measures
from lmv.scaling import Scaling
from lmv.validation import Centre, tied_rows

_CONSTANT = 1e-13  # a spread below this share of the labels' size is rounding
_LEVELS = 10  # a column with no more distinct values may be a factor of a designed experiment
_CLASS_RESIDUAL = 0.5  # the usual residual of a class label, as a share of that label's size
_ARRAYS = 9  # of y's size, which this class and its `Labels` hold


class Observations(NamedTuple):
    """The standardised labels that a Gaussian process is conditioned on."""

    pattern: Pattern
    values: Array
    units: Array
    """What each output was divided by, in each region."""


class _Screening(NamedTuple):
    """What a robust fit of each output alone makes of its labels."""

    inliers: Mask
    guess: Array
    """The labels, with a prediction in place of each outlier."""
    residual_scales: Array
    """The size of each output's residuals, or 0 if its loss is not robust."""


class Labelled:
    """The known cells of y, standardised, with outliers and copied rows flagged.

    Each such cell is a *label component*. They are numbered row after row.

    `losses` has one for each region. A complex y becomes the pairs of its parts. The ±1 that stand
    for `classes` are only centred, and none is an outlier. The outputs of a `curve` are
    standardised as one. `expects_gaps` says that later rows will have only some of the outputs.
    `bounds` are those at which labels stop.
    """

    def __init__(
        self,
        sample: Sample,
        combinations: Combinations,
        y: Array,
        losses: Sequence[Loss],
        standardize: bool = True,
        classes: bool = False,
        expects_gaps: bool = False,
        curve: bool = False,
        measures: Measures = PLAIN,
        bounds: Array | None = None,
    ) -> None:
        self.parts = 2 if np.iscomplexobj(y) else 1
        """How many outputs here stand for one of y."""
        self.table = paired(y) if self.parts == 2 else y
        self.losses = losses
        self.nbytes = _ARRAYS * self.table.nbytes
        self._combinations = combinations.on_pairs if self.parts == 2 else combinations
        self._sample = sample
        self._classes = classes
        self._expects_gaps = expects_gaps

        self.rows = np.flatnonzero(~np.isnan(self.table).all(axis=1))
        """The labelled rows. All tables below have only these."""
        self.measures = normalised(y, measures).take(self.rows)
        self.bounds = bounds
        weights = loss_weights(sample, y, measures)
        self._weight_table = None if weights is None else weights[self.rows]
        y = self.table[self.rows]
        self._known = ~np.isnan(y)
        positions, outputs = np.nonzero(self._known)
        self.pattern = Pattern(self.rows[positions], outputs)
        self._weights = None
        if weights is not None:
            self._weights = weights[self.pattern.rows, outputs // self.parts % weights.shape[1]]

        is_robust = np.array([loss.robust and not classes for loss in losses])
        self._robust = is_robust[sample.regions[self.rows], None] & self._known
        gross = np.zeros(y.shape, dtype=bool)
        if self._robust.any():
            gross = gross_outliers(
                np.where(self._robust, y, np.nan), sample.joint_points(self.rows)
            )
            gross = both_parts(gross, self.parts)
        self._trusted_table = np.where(gross, np.nan, y)
        self._trusted: Mask = ~gross[self._known]

        count = self._combinations.components.max() + 1
        self.scaling = Scaling(np.zeros(count), np.ones(count))
        """The centre and spread of each component of the function."""
        self.centres: list[Centre] = []
        """How each of those centres follows from the labels, so that a fold can find it anew."""
        self._offsets = np.zeros(len(outputs))
        self._spreads = np.ones(len(outputs))
        self._standardise(y[self._known], standardize, curve)
        self._solver_losses = self._with_one_width()
        self._values = (y[self._known] - self._offsets) / self._spreads
        if classes and losses[0].margin:
            self._decide_between_margins(y)

    def _standardise(self, values: Array, standardize: bool, curve: bool) -> None:
        """Take off the constants that fit the labels best, and divide by what is left.

        Components that are combined share a spread, so that the weights hold in the units of y.
        """
        combinations = self._combinations
        regions = self._sample.regions[self.pattern.rows]
        outputs = self.pattern.outputs
        # Regions share a component's constant, even where they have kernels of their own.
        by_component = np.zeros((*combinations.has.shape, len(self.scaling.centre)))
        np.add.at(by_component.T, combinations.components, combinations.weights.T)
        touched = both_parts(by_component != 0, self.parts) | curve
        unscaled_regions = np.array([loss.margin or not standardize for loss in self.losses])
        for group, cells in _linked_groups(touched, unscaled_regions, regions, outputs):
            if curve:
                weights = np.eye(self.parts)[outputs[cells] % self.parts]
            else:
                weights = by_component[regions[cells, None], outputs[cells, None], group]
            trusted = self._trusted[cells]
            labels = values[cells][trusted]
            counted = trusted * (1.0 if self._weights is None else self._weights[cells])
            roots = np.sqrt(counted[trusted])
            design = roots[:, None] * weights[trusted]
            constants = np.asarray(np.linalg.lstsq(design, roots * labels)[0], np.float64)
            self._offsets[cells] = weights @ constants
            residuals = roots * (labels - self._offsets[cells][trusted])
            spread = float(np.sqrt(self.parts * residuals @ residuals / (counted.sum() or 1)))
            if self._classes or spread <= _CONSTANT * np.abs(labels).max(initial=0):
                spread = 1.0
            self.scaling.centre[group] = np.resize(constants, len(group))
            self.scaling.spread[group] = self._spreads[cells] = spread
            self.centres.append(Centre(cells, weights, constants / spread, counted))

    def _with_one_width(self) -> list[Loss]:
        """The solver's losses. A width for each output becomes one width, on rescaled outputs."""
        losses, units = zip(*(loss.with_units() for loss in self.losses), strict=True)
        solver_losses = [loss.on_pairs() if self.parts == 2 else loss for loss in losses]
        if all(unit is None for unit in units):
            return solver_losses
        outputs = self._known.shape[1]
        widths = np.empty(0) if units[0] is None else units[0].repeat(self.parts)
        alike = all(loss == self.losses[0] for loss in self.losses)
        if not (alike and self._combinations.plain and len(widths) == outputs):
            raise InputError(
                f"loss: a list of widths needs one for each of the {outputs // self.parts} outputs"
                ", and no region with a loss, a kernel or a combination of its own. Give one width."
            )
        self.scaling.spread[:] *= widths
        self._spreads *= widths[self.pattern.outputs]
        for number, centre in enumerate(self.centres):
            # Each centre is that of one output. One without labels has the empty product, 1.
            width = widths[self.pattern.outputs[centre.components[:1]]].prod()
            self.centres[number] = replace(centre, constants=centre.constants / width)
        return solver_losses

    def _decide_between_margins(self, y: Array) -> None:
        """A label of weight w has the margin 1/w, so 0 would lie next to the heavier class."""
        rest_weight = np.ma.masked_less_equal(-y, 0).mean(axis=0).filled(1)
        class_weight = np.ma.masked_less_equal(y, 0).mean(axis=0).filled(1)
        self.scaling.centre[:] = (1 / rest_weight - 1 / class_weight) / 2
        self._offsets += self.scaling.centre[self.pattern.outputs]

    @cached_property
    def labels(self) -> Labels:
        return self._labels(None)

    @cached_property
    def labels_with_guess(self) -> Labels:
        """The labels, and under a robust loss with several minima a first start at the inliers."""
        if self.labels.convex or not self._robust.any():
            return self.labels
        return self._labels(self._screening.guess[self._known])

    def _labels(self, guess: Array | None) -> Labels:
        losses = self._losses_in(self._sample.regions[self.rows])
        return Labels(
            self._values, self._known.sum(axis=1), losses, guess=guess, weights=self._weights
        )

    def _losses_in(self, regions: Indices) -> Loss | list[Loss]:
        losses = self._solver_losses
        shared = all(loss == losses[0] for loss in losses)
        return losses[0] if shared else [losses[region] for region in regions]

    def extended(self, sample: Sample, known: Array) -> tuple[Pattern, Labels, Observations]:
        """These labels and the `known` ones, which are at this sample's further rows."""
        rows, outputs = np.nonzero(~np.isnan(known))
        regions = sample.regions[len(self.table) :]
        offsets = self._combinations.weights @ self.scaling.centre[self._combinations.components]
        added = ((known - offsets[regions]) / self._units[regions])[rows, outputs]
        pattern = Pattern(
            np.append(self.pattern.rows, len(self.table) + rows),
            np.append(self.pattern.outputs, outputs),
        )
        labelled_rows, sizes = np.unique(pattern.rows, return_counts=True)
        losses = self._losses_in(sample.regions[labelled_rows])
        before = self.labels_with_guess
        values = np.append(before.values, added)
        guess = None if before.guess is None else np.append(before.guess, added)
        # Each label keeps the weight 1/l, which is its noise.
        weights = before.weights
        if weights is not None:
            weights = np.append(weights, np.full(len(added), np.median(weights)))
        labels = Labels(values, sizes, losses, before.count, guess, weights)
        kept = np.append(self._inliers_of(self._unrepeated), np.ones(len(added), dtype=bool))
        return pattern, labels, Observations(pattern.keep(kept), values[kept], self._units)

    @cached_property
    def _units(self) -> Array:
        combinations = self._combinations
        spreads = (combinations.weights != 0) * self.scaling.spread[combinations.components]
        return np.where(combinations.has, spreads.max(axis=2), 1)

    @property
    def trusted_table(self) -> Array:
        """The labelled rows of y without its gross outliers. It is complex if y is."""
        return self._as_numbers(self._trusted_table)

    @cached_property
    def spreads(self) -> Array:
        """The standard deviation of each output's labels, without the gross outliers."""
        return Scaling.of(self.trusted_table).spread.repeat(self.parts)

    @property
    def observations(self) -> Observations:
        kept = self._inliers_of(self._unrepeated)
        return Observations(self.pattern.keep(kept), self._values[kept], self._units)

    def with_width(self, loss: Loss, by_output: bool) -> Loss:
        """A loss with the width that it left to the labels, one in all or one `by_output`."""
        if not loss.is_open or not (self._classes or self._robust.any()):
            return loss
        if self._classes:
            size = np.linalg.norm(self._values) / np.sqrt(len(self.rows))
            weights = np.abs(self._trusted_table[:, 0])  # the heaviest class is no outlier
            size *= weights.max() / np.sqrt(np.mean(weights**2))
            return loss.resolved(np.array([_CLASS_RESIDUAL * size]))
        scales = np.abs(self._as_numbers(self._screening.residual_scales))
        known = scales > 0
        row_factor = np.sqrt(known.sum() or 1)  # a row's residual, beside that of one output
        total = float(np.linalg.norm(scales)) or 1.0
        sizes = np.where(known, scales * row_factor, total) if by_output else np.array([total])
        return loss.resolved(sizes / row_factor if loss.separable else sizes)

    @cached_property
    def originals(self) -> Mask:
        """Flags the labelled rows that are no copies, which would pass for labels without noise."""
        flags = self._unrepeated.copy()
        points = self._sample.joined.points[0][self.rows[flags]]
        if self.measures.groups is None:  # a subject's rows may well be alike
            flags[flags] = ~rounded_copies(points, self._records[flags])
        return flags

    @property
    def _records(self) -> Array:
        """The labels with how they were measured. A limit is no value, so it equals no other."""
        table = self._trusted_table
        sides = self.measures.sides
        if sides is not None:
            table = np.column_stack([table, sides.any(axis=1) * np.arange(1, len(table) + 1)])
        return np.column_stack([table, *self.measures.columns])

    @cached_property
    def _unrepeated(self) -> Mask:
        """Flags those that are no exact copies. In a design, whose columns have few values, all."""
        points = self._sample.joined.points[0][self.rows]
        groups = [] if self.measures.groups is None else [self.measures.groups]
        sites = tied_rows(np.column_stack([points, *groups]))
        if sites.max() + 1 == len(points) or all(len(set(c)) <= _LEVELS for c in points.T):
            return np.ones(len(points), dtype=bool)
        # Equal labels at a site that has others too are no copies.
        kinds = tied_rows(np.column_stack([sites, self._records]))
        firsts = np.unique(kinds, return_index=True)[1]
        return np.isin(np.arange(len(points)), firsts) | (np.bincount(sites[firsts])[sites] > 1)

    @property
    def informative(self) -> Mask:
        """Flags the label components that "auto" looks at: no outliers and no copies."""
        return self._inliers_of(self.originals)

    def _inliers_of(self, rows: Mask) -> Mask:
        inliers = self._screening.inliers[self._known] if self._robust.any() else self._trusted
        return inliers & np.repeat(rows, self._known.sum(axis=1))

    @cached_property
    def examples(self) -> Examples:
        """The informative labels. Classes stay ±1, so that all losses learn the same kernel."""
        table = self._as_numbers(self._scaled_table(self.informative))
        if self._classes:
            table = np.where(np.isnan(table), np.nan, np.sign(self._trusted_table))
        return self._examples(
            table, replace(self.measures, weights=self._weight_table, errors=None)
        )

    @cached_property
    def informative_table(self) -> Array:
        """The labelled rows of y in its own units, with only the informative labels."""
        kept = np.zeros(self._known.shape, dtype=bool)
        kept[self._known] = self.informative
        return np.where(kept, self._trusted_table, np.nan)

    @cached_property
    def examples_in_units(self) -> Examples:
        """`examples` in the units of y, for a likelihood that warps and scales them itself."""
        return (
            self.examples
            if self._classes
            else self._examples(self.informative_table, self.measures)
        )

    @property
    def has_gaps(self) -> bool:
        return self._expects_gaps or not self._known.all()

    def _scaled_table(self, kept: Mask) -> Array:
        table = np.full(self._known.shape, np.nan)
        table[self._known] = np.where(kept, self._values, np.nan)
        return table

    def _examples(self, y: Array, measures: Measures = PLAIN) -> Examples:
        joined = self._sample.joined
        widths = tuple(points.shape[1] for points in self._sample.points)
        points = joined.points[0][self.rows]
        return Examples(
            points,
            y,
            joined.transform(),
            widths,
            self._classes,
            self._expects_gaps,
            measures=measures,
        )

    @cached_property
    def _screening(self) -> _Screening:
        examples = self._examples(self._scaled_table(np.ones(len(self._values), dtype=bool)))
        inliers = ~np.isnan(self._trusted_table)
        guess = examples.y.copy()
        scales = np.zeros(guess.shape[1])
        for output in np.flatnonzero((self._robust & inliers).any(axis=0)).tolist():
            cells = self._known[:, output], output
            screened = screen(examples.of_outputs([output]), inliers[cells])
            inliers[cells] = screened.inliers | ~self._robust[cells]
            guess[cells] = np.where(inliers[cells], guess[cells], screened.guess)
            scales[output] = screened.scale
        return _Screening(~both_parts(~inliers, self.parts), guess, scales)

    @cached_property
    def has_unpaired_outputs(self) -> bool:
        """Whether two outputs with labels share too few rows for a correlation."""
        shared = self._known.T * 1.0 @ self._known
        labelled = shared.diagonal() >= PAIRS
        return bool((shared[labelled][:, labelled] < PAIRS).any())

    def unscaled(self, values: Array) -> Array:
        """Values of the label components in the units of y."""
        return values * self._spreads + self._offsets

    def _as_numbers(self, table: Array) -> Array:
        return table if self.parts == 1 else unpaired(table)


def _linked_groups(
    touched: Mask, unscaled_regions: Mask, regions: Indices, outputs: Indices
) -> list[tuple[Indices, Indices]]:
    """The groups of components that are standardised together, each with its label components.

    `touched` says which components each output of each region is made of, and that links them.
    A group that one of the `unscaled_regions` uses is left out.
    """
    terms = sparse.csr_array(touched.reshape(-1, touched.shape[2]))
    count, groups = connected_components(terms.T @ terms)
    label_groups = groups[touched.argmax(axis=2)][regions, outputs]
    ends = np.cumsum(np.bincount(label_groups, minlength=count))
    members = np.split(np.argsort(label_groups, kind="stable"), ends[:-1])
    scaled = np.setdiff1d(groups, groups[touched[unscaled_regions].any(axis=(0, 1))])
    return [(np.flatnonzero(groups == group), members[group]) for group in scaled]
