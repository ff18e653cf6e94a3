"""The labels that cut the variance over some rows most, picked one after another."""

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.sample import Sample
from lmv.kernels.radial import squared_distances
from lmv.uncertainty.process import OutputGroup, Process
from lmv.uncertainty.twins import Twins

MOST_PICKS = 1000
_SITES = 2000  # of one group, which are both the candidates and where the variance counts
_ALL_SITES = 6000  # the root of all groups' squared sizes, for the memory's sake
_SCREENING_ROWS = 100  # at which the variance counts while every candidate is scored alone
_PROMOTED = 0.2  # the share by which the best of those enlarge the pool
_PRIOR_NOISE = 0.01


class _Pool:
    """Some sites, with their covariance given the labels and the picks so far."""

    def __init__(self, covariance: Array, noise: float, weights: Array) -> None:
        self._covariance = covariance
        self._noise = noise
        self._weights = weights

    def gains(self) -> Array:
        """By how much a label at each site would cut the weighted sum of the variances."""
        cuts = np.einsum("i,ij,ij->j", self._weights, self._covariance, self._covariance)
        return np.asarray(cuts / (np.maximum(self._covariance.diagonal(), 0) + self._noise))

    def label(self, site: int) -> None:
        column = self._covariance[site]
        column = column / np.sqrt(max(column[site], 0) + self._noise)
        self._covariance -= np.outer(column, column)


class _Sites:
    """One group's sites in some rows. `columns` has the outputs of each, in a row for each set."""

    def __init__(self, group: OutputGroup, sample: Sample) -> None:
        self.group = group
        self.at = group.sites(sample)
        self.columns = group.outputs[:, np.searchsorted(group.outputs[0], self.at.outputs)]

    def weights(self, of_cells: Array) -> Array:
        return np.asarray(self.group.sizes @ of_cells[self.at.rows, self.columns])

    def any(self, flags: Mask) -> Mask:
        return np.asarray(flags[self.at.rows, self.columns].any(axis=0))


def drawn(process: Process, sample: Sample, free: Mask, count: int) -> Indices:
    """As many rows as `pick` can afford, as if at random. Those that lack a label come first."""
    sizes = np.array([group.outputs.shape[1] for group in process.groups])
    most = max(2 * count, int(min(_SITES / sizes.max(), _ALL_SITES / np.linalg.norm(sizes))))
    order = sample.order(np.arange(sample.n_rows))
    return order[np.argsort(~free[order].any(axis=1), kind="stable")][:most]


def promoted(
    process: Process, sample: Sample, rows: Indices, weights: Array, free: Mask
) -> Indices:
    """Of all rows but these, those whose label alone would cut the variance at these the most."""
    others = np.setdiff1d(np.flatnonzero(free.any(axis=1)), rows)
    weights = weights[:_SCREENING_ROWS] / process.spreads**2
    gains = np.zeros(len(others))
    for group in process.groups if len(others) else ():
        counted = _Sites(group, sample.take(rows[:_SCREENING_ROWS]))
        sites = _Sites(group, sample.take(others))
        if len(counted.at.rows) and len(sites.at.rows):
            cuts = group.variance_cuts(sites.at, counted.at, counted.weights(weights))
            np.maximum.at(gains, sites.at.rows, cuts * sites.any(free[others]))
    return others[np.argsort(-gains, kind="stable")[: int(_PROMOTED * len(rows))]]


def pick(
    process: Process, sample: Sample, weights: Array, free: Mask, twins: Twins, count: int
) -> tuple[Indices, Mask]:
    """Distinct rows, and the outputs to measure in each, among the cells that are `free`.

    `weights` say how much each cell's variance counts, as a share of its output's.
    """
    weights = weights / process.spreads**2
    free = free.copy()
    each = [sites for group in process.groups if len((sites := _Sites(group, sample)).at.rows)]
    pools = [_Pool(s.group.covariance(s.at), s.group.noise, s.weights(weights)) for s in each]
    gains = [pool.gains() for pool in pools]
    rows = []
    outputs = np.zeros((count, free.shape[1]), dtype=bool)
    for wanted in outputs:
        allowed = twins.preferred(free)
        open_gains = [
            np.where(s.any(allowed), gain, -np.inf) for s, gain in zip(each, gains, strict=True)
        ]
        best = [gain.max() for gain in open_gains]
        if max(best, default=-np.inf) == -np.inf:
            break
        group = int(np.argmax(best))
        site = int(open_gains[group].argmax())
        row = each[group].at.rows[site]
        columns = each[group].columns[:, site]
        wanted[columns] = free[row, columns]
        rows.append(row)
        free[row] = False
        twins.pick(row)
        pools[group].label(site)
        gains[group] = pools[group].gains()
    return np.array(rows, np.intp), outputs[: len(rows)]


def spread(sample: Sample, scores: Array, labelled: Mask, count: int) -> Indices:
    """Rows that cut a prior's variance most, beside the `labelled` ones, whatever their labels.

    Its kernel is e^−r on these scores. So rough a kernel fills the space at any count.
    """
    order = sample.order(np.arange(sample.n_rows))
    given = order[labelled[order]][:_SITES]
    rows = np.append(given, order[~labelled[order]][: max(_SITES, 2 * count)])
    distances = np.sqrt(np.maximum(squared_distances(scores[rows], scores[rows]), 0))
    covariance = 1 + np.exp(-distances / (distances.mean() or 1))
    pool = _Pool(covariance, _PRIOR_NOISE, np.ones(len(rows)))
    for site in range(len(given)):
        pool.label(site)
    table = sample.take(rows).table
    free = ~labelled[rows, None]
    twins = Twins.of(table, table[: len(given)], np.zeros((len(given), 1)))
    picks = []
    for _ in range(min(count, int(free.sum()))):
        site = int(np.where(twins.preferred(free)[:, 0], pool.gains(), -np.inf).argmax())
        picks.append(site)
        free[site] = False
        twins.pick(site)
        pool.label(site)
    return rows[np.array(picks, np.intp)]
