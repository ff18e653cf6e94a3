"""The Gaussian process of curves, whose covariance is k(x, x') b(t, t').

On a full grid its variance is exact, by the eigenvectors of both factors. With gaps, a row's own
labels still count exactly. Those of the other rows count as a full grid of noisier labels.
"""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.model import HilbertModel, Pattern
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel
from lmv.linalg.triangles import cholesky
from lmv.progress import blocks
from lmv.uncertainty.covariance import Covariance, Places
from lmv.uncertainty.process import Process
from lmv.validation import tied_rows

_LEAST_NOISE = 1e-8  # of the kernel's size, below which a variance is mostly rounding


class CurveProcess(Process):
    """`across` is the model of one output with the rows' kernel."""

    def __init__(
        self,
        labels: tuple[HilbertModel, Pattern, Array, Array],
        across: HilbertModel,
        along: Kernel,
        grid: Array,
        noise: float,
    ) -> None:
        super().__init__(*labels)
        self._width = self._y.shape[1] // len(grid)
        known = ~np.isnan(self._y[:, :: self._width])
        self._rows = np.flatnonzero(known.any(axis=1))
        self._known, self._along, self._grid, self._at = known[self._rows], along, grid, grid
        self._prior = Covariance(across, np.zeros(1, np.intp), self._rows)
        self._labelled = Places(across.sample, self._rows, 0 * self._rows)
        # A cell's share of a label is taken as that of its row times that of its position.
        self._of_rows = np.sqrt(self._known.mean(axis=1) / self._known.mean())
        of_positions, self._curve = np.sqrt(self._known.mean(axis=0)), along(grid)
        gram = self._prior.matrix(self._labelled) * np.outer(self._of_rows, self._of_rows)
        sizes, self._vectors = np.linalg.eigh(gram)
        strengths, modes = np.linalg.eigh(self._curve * np.outer(of_positions, of_positions))
        self._noise = max(noise, _LEAST_NOISE * sizes.mean() * strengths.mean())
        self._gains = 1 / (np.outer(sizes.clip(0), strengths.clip(0)) + self._noise)
        self._modes = of_positions[:, None] * modes
        self._on_grid = self._curve @ self._modes

    def at(self, positions: Array) -> Self:
        other = copy(self)
        other._at = positions
        vars(other).pop("_reach", None)
        return other

    @cached_property
    def _reach(self) -> tuple[Array, Array, Array]:
        """For the positions asked for: b with the grid, b with each mode, and b itself."""
        to_grid = self._along(self._at, self._grid)
        return to_grid, to_grid @ self._modes, self._along.diagonal(self._at[:, None])

    def own_rows(self, sample: Sample) -> Indices:
        """For each row, a labelled one with the same inputs, counted among those, or −1."""
        kinds = tied_rows(np.vstack([self.model.sample.take(self._rows).table, sample.table]))
        found = np.full(kinds.max() + 1, -1)
        found[kinds[: len(self._rows)]] = np.arange(len(self._rows))
        return found[kinds[len(self._rows) :]]

    def deviations(self, sample: Sample) -> Array:
        own = np.full(sample.n_rows, -1) if self._known.all() else self.own_rows(sample)
        return self._deviations(sample, own, self._known[own] & (own >= 0)[:, None])

    def hidden_deviations(self, rows: Indices, folds: Indices) -> Array:
        """Each row counts as hidden alone, as far as it is hidden."""
        own, hidden = np.searchsorted(self._rows, rows), folds[rows] >= 0
        kept = self._known[own] & ~hidden[:, :: self._width]
        return np.where(hidden, self._deviations(self.model.sample.take(rows), own, kept), np.nan)

    def _deviations(self, sample: Sample, own: Indices, kept: Mask) -> Array:
        """A row whose `own` labelled row is not −1 sees only the `kept` cells of that."""
        against, (_, shapes, heights) = self._prior.against(self._labelled), self._reach
        found = np.empty((sample.n_rows, len(self._at)))
        for part in blocks(
            sample.n_rows, max(len(self._rows), len(heights)), "Computing variances"
        ):
            at = Places(sample, rows := np.arange(sample.n_rows)[part], 0 * rows)
            turned = against(at, None) * self._of_rows @ self._vectors
            sizes = self._prior.diagonal(at)
            explained, (known,) = turned**2 @ self._gains, np.nonzero(own[part] >= 0)
            vectors = self._vectors[own[part][known]]
            lost = (vectors * turned[known] @ self._gains) ** 2 / (vectors**2 @ self._gains)
            explained[known] -= lost
            found[part] = np.outer(sizes, heights) - explained @ shapes.T**2
            for i in np.flatnonzero(kept[part].any(axis=1)):
                found[rows[i]] -= self._from_own(sizes[i], explained[i], kept[rows[i]])
        deviations = np.sqrt(found.clip(0) + self._noise) * self._units[0, 0]
        return np.asarray(deviations).repeat(self._width, axis=1)

    def _from_own(self, size: float, explained: Array, cells: Mask) -> Array:
        """What a row's own labels take off its variance."""
        (to_grid, shapes, _), seen = self._reach, self._on_grid[cells]
        weighted = seen * explained
        among = size * self._curve[np.ix_(cells, cells)] - weighted @ seen.T
        among.flat[:: len(among) + 1] += self._noise
        between = size * to_grid[:, cells].T - weighted @ shapes.T
        taken = solve_triangular(cholesky(among), between, lower=True, check_finite=False)
        return np.asarray(np.einsum("ij,ij->j", taken, taken))
