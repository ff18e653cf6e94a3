"""The Gaussian process that a model's kernel stands for, whatever its loss and its solver.

Its variance says where a prediction is surer and where less. `calibration` says how sure.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.gp.noise import likeliest_noise
from lmv.hilbert.model import HilbertModel, Pattern
from lmv.hilbert.sample import Sample
from lmv.linalg.grams import Cholesky, Dense
from lmv.linalg.memory import require_memory
from lmv.linalg.threads import for_blocks
from lmv.linalg.triangles import times_upper
from lmv.progress import steps
from lmv.scaling import column_moments
from lmv.uncertainty.covariance import Covariance, Places
from lmv.validation import tied_rows

MOST_LABELS = 4000
"""Related outputs with more labels are taken apart, and one output with more keeps a part."""

# The calibration makes up, on average, for the labels and relations that are left out.
_FEWEST_KEPT = 300
_NOISE_LABELS = 1000
_SLACK = 3  # nats. A kernel that has seen the labels takes some of their noise for detail
_LEAST_NOISE = 1e-8  # of the kernel's size, below which a variance is mostly rounding


class OutputGroup:
    """Outputs that inform one another, given their labels.

    `outputs` has a row for each such set. Sets with one kernel and the same labelled rows share
    all but their size, and `y` has a row of labels for each.
    """

    def __init__(
        self,
        model: HilbertModel,
        outputs: Indices,
        labelled: Places,
        y: Array,
        stored: Mapping[str, Any] | None = None,
    ) -> None:
        """With what `saved` gave as `stored`, nothing is estimated."""
        self.outputs, self.labelled, self._has = outputs, labelled, model.combinations.has
        require_memory(4 * len(y.T) ** 2, f"The variance of {len(y.T):,} labels", "Use fewer.")
        self._prior = Covariance(model, outputs[0], np.unique(labelled.rows))
        matrix, same = self._prior.matrix(labelled), labelled.outputs[:, None] == labelled.outputs
        y = y - y @ same / same.sum(axis=0)
        spreads = np.where(y.any(axis=1), y.std(axis=1), 1)
        y = y / spreads[:, None]
        self._size = float(matrix.diagonal().mean()) or 1.0
        self.noise: float = stored["noise"] if stored else self._likeliest_noise(matrix, y)
        matrix += self._size * same  # the labels' mean is uncertain too
        self._inverse = Cholesky(matrix, self.noise)
        self.sizes: Array = stored["sizes"] if stored else self._likeliest_sizes(y) * spreads**2
        """By which each set's variances are multiplied."""

    def _likeliest_noise(self, matrix: Array, y: Array) -> float:
        labelled = self.labelled
        first = labelled.sample.order(np.unique(labelled.rows))
        first = first[: max(2, _NOISE_LABELS * len(first) // len(matrix))]
        some = np.flatnonzero(np.isin(labelled.rows, first))
        noise = likeliest_noise(Dense(matrix).part(some), y[:, some], _SLACK)
        return max(noise, _LEAST_NOISE * self._size)

    def _likeliest_sizes(self, y: Array) -> Array:
        sizes = np.mean(y * self._inverse.apply(y), axis=1)
        return np.where(sizes > 0, sizes, 1)

    def saved(self) -> dict[str, Any]:
        """Which labels it is conditioned on and what it has estimated, as plain arrays."""
        labels = {"label_rows": self.labelled.rows, "label_outputs": self.labelled.outputs}
        return {"outputs": self.outputs, "noise": self.noise, "sizes": self.sizes, **labels}

    def sites(self, sample: Sample) -> Places:
        """Those of the first set that these rows have."""
        rows, which = np.nonzero(self._has[:, self.outputs[0]][sample.regions])
        return Places(sample, rows, self.outputs[0, which])

    def variance(self, at: Places) -> Array:
        """Of a new label."""
        return self._by_site(at, self._label_variance)

    def covariance(self, at: Places) -> Array:
        """Of the function."""
        explained = self._explained(at)
        prior = self._prior.matrix(at) + self._size * (at.outputs[:, None] == at.outputs)
        return np.asarray(prior - explained @ explained.T)

    def variance_cuts(self, at: Places, counted: Places, weights: Array) -> Array:
        """By how much a label at each site would cut the weighted variances at the `counted`."""
        of_counted = self._explained(counted)
        against = self._prior.against(counted)

        def cuts(sites: Places, explained: Array) -> Array:
            prior = against(sites, None) + self._size * (sites.outputs[:, None] == counted.outputs)
            covariances = prior - explained @ of_counted.T
            return np.asarray(covariances**2 @ weights / self._label_variance(sites, explained))

        return self._by_site(at, cuts)

    def _label_variance(self, at: Places, explained: Array) -> Array:
        prior = self._prior.diagonal(at) + self._size
        return np.asarray(np.maximum(prior - np.vecdot(explained, explained), 0) + self.noise)

    def hidden_variance(self, folds: Indices) -> Array:
        """Of each of its labels, while that label's fold is hidden."""
        return self._inverse.variances(folds)

    def _explained(self, at: Places) -> Array:
        return self._by_site(at, lambda _, explained: explained, len(self.labelled.rows))

    def _by_site(self, at: Places, facts: Callable[[Places, Array], Array], *shape: int) -> Array:
        """`facts` takes some sites, and their covariance with the whitened labels."""
        labelled = self.labelled
        against = self._prior.against(labelled)
        table = np.empty((len(at.rows), *shape))

        def fill(part: slice) -> None:
            sites = at.take(part)
            across = against(sites, is_among(sites, labelled) if self._prior.has_noise else None)
            across += self._size * (sites.outputs[:, None] == labelled.outputs)
            table[part] = facts(sites, times_upper(across, self._inverse.root))

        width = max(len(labelled.rows), sum(points.shape[1] for points in at.sample.points))
        for_blocks(fill, len(table), 2 * width, "Computing variances", 1024)
        return table


class Process:
    """`values` are the labels as the solver sees them, and `units` undo that by region.

    `stored` has what `OutputGroup.saved` gave for each group, if the model comes from a store.
    """

    def __init__(
        self,
        model: HilbertModel,
        pattern: Pattern,
        values: Array,
        units: Array,
        stored: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.model, self._units, self._stored = model, units, stored
        self._y = np.full((model.sample.n_rows, units.shape[1]), np.nan)
        self._y[pattern.rows, pattern.outputs] = values

    @cached_property
    def groups(self) -> list[OutputGroup]:
        """An output that neither has a label nor is related to one is in none."""
        if self._stored is not None:
            return [
                self._group(kept["outputs"], kept["label_rows"], kept["label_outputs"], kept)
                for kept in steps(self._stored, "Factoring the labels")
            ]
        known, groups = ~np.isnan(self._y), []
        for outputs in steps(self._sets(known), "Factoring the labels"):
            rows = np.flatnonzero(known[:, outputs[0]].any(axis=1))
            if len(rows) > MOST_LABELS:  # among so many, a row's place says less and less
                kept = max(_FEWEST_KEPT, MOST_LABELS**2 // len(rows))
                rows = np.sort(self.model.sample.order(rows)[:kept])
            at, which = np.nonzero(known[rows][:, outputs[0]])
            groups.append(self._group(outputs, rows[at], outputs[0, which]))
        return groups

    def _group(
        self,
        outputs: Indices,
        label_rows: Indices,
        label_outputs: Indices,
        stored: Mapping[str, Any] | None = None,
    ) -> OutputGroup:
        labelled = Places(self.model.sample, label_rows, label_outputs)
        y = self._y[label_rows, outputs[:, np.searchsorted(outputs[0], label_outputs)]]
        return OutputGroup(self.model, outputs, labelled, y, stored)

    @cached_property
    def spreads(self) -> Array:
        """Of each output's values."""
        spreads = column_moments(self._y)[1]
        return np.where(spreads > 0, spreads, 1)

    def deviations(self, sample: Sample) -> Array:
        """Of a new label of each output, in the units of y."""
        found = np.full((sample.n_rows, self._y.shape[1]), np.nan)
        for group in self.groups:
            _fill(found, group, at := group.sites(sample), group.variance(at))
        return np.asarray(found * self._units[sample.regions])

    def correlations(self, sample: Sample, output: int) -> Array:
        """Between the new labels of one output at these rows, but for the diagonal."""
        group = next(group for group in self.groups if output in group.outputs)
        in_first_set = group.outputs[0, np.argwhere(group.outputs == output)[0, 1]]
        at = Places(sample, np.arange(sample.n_rows), np.full(sample.n_rows, in_first_set))
        covariance = group.covariance(at)
        deviations = np.sqrt(np.maximum(covariance.diagonal(), 0) + group.noise)
        return np.asarray(covariance / np.outer(deviations, deviations))

    def hidden_deviations(self, rows: Indices, folds: Indices) -> Array:
        """The same at some training rows, while the fold of each label is hidden."""
        sample, found = self.model.sample, np.full(self._y.shape, np.nan)
        for group in self.groups:
            own = group.labelled
            at = group.sites(sample.take(rows))
            at = Places(sample, rows[at.rows], at.outputs)
            at = at.take(~np.isin(at.rows, own.rows))
            _fill(found, group, at, group.variance(at))
            _fill(found, group, own, group.hidden_variance(folds[own.rows, own.outputs]))
        hidden = ~np.isnan(self._y) & (folds >= 0)
        return np.asarray(np.where(hidden, found, np.nan)[rows] * self._units[sample.regions[rows]])

    def _sets(self, known: Mask) -> list[Indices]:
        model, weights = self.model, self.model.combinations.weights
        touches = np.asarray(weights.any(axis=0), dtype=np.float64)
        related = connected_components(touches @ model.links @ touches.T)[1]
        counts = np.bincount(related, known.sum(axis=0))
        kinds = np.array([kernel.plain_kinds for kernel in model.kernels])
        sets: dict[object, list[Indices]] = {}
        for number in np.flatnonzero(counts):
            outputs = np.flatnonzero(related == number)
            if len(outputs) > 1 and counts[number] <= MOST_LABELS:
                sets[number] = [outputs]
                continue
            for output in outputs[known[:, outputs].any(axis=0)].tolist():
                latents = np.flatnonzero(touches[output])
                traits = kinds[:, latents], weights[:, output, latents], known[:, output]
                plain = len(outputs) == 1 and (kinds[:, latents] >= 0).all()
                key = tuple(own.tobytes() for own in traits) if plain else str(output)
                sets.setdefault(key, []).append(np.array([output]))
        return list(map(np.array, sets.values()))


def _fill(table: Array, group: OutputGroup, at: Places, variances: Array) -> None:
    columns = group.outputs[:, np.searchsorted(group.outputs[0], at.outputs)]
    table[at.rows, columns] = np.sqrt(group.sizes[:, None] * variances)


def is_among(sites: Places, others: Places) -> Mask:
    """Whether each site has the inputs and the output of one of the others."""
    tables = [np.column_stack([s.sample.take(s.rows).table, s.outputs]) for s in (sites, others)]
    kinds = tied_rows(np.vstack(tables))
    return np.isin(kinds[: len(sites.rows)], kinds[len(sites.rows) :])
