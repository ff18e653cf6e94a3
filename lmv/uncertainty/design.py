"""The labels that cut the variance over some rows most, picked one after another."""

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.sample import Sample
from lmv.uncertainty.process import OutputGroup, Process

MOST_PICKS = 1000
_SITES = 2000  # of one group, which are both the candidates and where the variance counts
_ALL_SITES = 6000  # the root of all groups' squared sizes, for the memory's sake


class _Pool:
    """One group's sites, with their covariance given the labels and the picks so far."""

    def __init__(self, group: OutputGroup, sample: Sample, weights: Array, free: Mask) -> None:
        self.group, self.at = group, group.sites(sample)
        self.columns = group.outputs[:, np.searchsorted(group.outputs[0], self.at.outputs)]
        self.free = free[self.at.rows, self.columns]
        self._weights = group.sizes @ weights[self.at.rows, self.columns]
        self._covariance = group.covariance(self.at)
        self._cuts = self._weights @ self._covariance**2

    def gains(self) -> Array:
        spreads = np.maximum(self._covariance.diagonal(), 0) + self.group.noise
        return np.where(self.free.any(axis=0), self._cuts / spreads, -np.inf)

    def label(self, site: int) -> None:
        column = self._covariance[site]
        column = column / np.sqrt(max(column[site], 0) + self.group.noise)
        self._covariance -= np.outer(column, column)
        self._cuts = np.einsum("i,ij,ij->j", self._weights, self._covariance, self._covariance)


def drawn(process: Process, sample: Sample, free: Mask, count: int) -> Indices:
    """The rows that `pick` can afford. Those that could be labelled come first."""
    sizes = np.array([group.outputs.shape[1] for group in process.groups])
    most = max(2 * count, int(min(_SITES / sizes.max(), _ALL_SITES / np.linalg.norm(sizes))))
    order = sample.order(np.arange(sample.n_rows))
    return np.sort(order[np.argsort(~free[order].any(axis=1), kind="stable")][:most])


def pick(
    process: Process, sample: Sample, weights: Array, free: Mask, count: int
) -> tuple[Indices, Mask]:
    """Distinct rows, and the outputs to measure in each, among the cells that are `free`.

    `weights` say how much each cell's variance counts, as a share of its output's.
    """
    weights = weights / process.spreads**2
    groups = [group for group in process.groups if len(group.sites(sample).rows)]
    pools = [_Pool(group, sample, weights, free) for group in groups]
    rows, outputs = [], np.zeros((count, free.shape[1]), dtype=bool)
    for wanted in outputs:
        pool = max(pools, key=lambda own: own.gains().max(), default=None)
        if pool is None or not pool.free.any():
            break
        site = int(pool.gains().argmax())
        rows.append(pool.at.rows[site])
        wanted[pool.columns[pool.free[:, site], site]] = True
        pool.label(site)
        for own in pools:
            own.free[:, own.at.rows == rows[-1]] = False
    return np.array(rows, np.intp), outputs[: len(rows)]
