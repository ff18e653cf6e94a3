"""A model cut into the blocks that neither K nor M links."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.sample import Sample
from lmv.kernels import Cells, Kernel
from lmv.linalg.cache import digest

_LEAST_EIGENVALUE = 1e-30  # of the largest: too small to show, and safe to divide by


@dataclass(frozen=True, eq=False)
class Space:
    """One function for each view, on some sites. This is all that an elimination sees.

    With scalar kernels a site is a row. With any other it is a row and one of its `latents`.
    """

    sample: Sample
    kernels: Sequence[Any]
    rows: Indices
    latents: Indices | None = None

    @cached_property
    def key(self) -> object:
        """Models that differ only in their couplings or combinations share a space's factors."""
        latents = None if self.latents is None else digest(self.latents)
        return self.sample, tuple(self.kernels), digest(self.rows), latents

    @cached_property
    def shares(self) -> Array:
        """The share of each view at each site."""
        return self.sample.shares[self.rows]

    @cached_property
    def members(self) -> list[Indices]:
        """The sites that have each view."""
        return [np.flatnonzero(column) for column in self.shares.T]

    @cached_property
    def functions(self) -> list[Indices]:
        """The sites of each scalar function that the space holds."""
        if self.latents is None:
            return [np.arange(len(self.rows))]
        return [np.flatnonzero(self.latents == latent) for latent in np.unique(self.latents)]

    def gram(self, view: int, sites: Indices | slice, centres: Indices) -> Array:
        """The view's kernel between sites, with zeros for those that lack the view."""
        kernel = self.kernels[view]
        left, right = self.shares[sites, view], self.shares[centres, view]
        if left.all() and right.all():
            return np.asarray(kernel.matrix(self._at(view, sites), self._at(view, centres)), float)
        gram = np.zeros((len(left), len(right)))
        if left.any() and right.any():
            x, y = self._at(view, sites)[left > 0], self._at(view, centres)[right > 0]
            gram[np.ix_(left > 0, right > 0)] = kernel.matrix(x, y)
        return gram

    def _at(self, view: int, sites: Indices | slice) -> Array | Cells:
        points = self.sample.points[view]
        if self.latents is None:
            return points[self.rows[sites]]
        return Cells(points, self.rows, self.latents, self.kernels[view].size)[sites]


@dataclass(frozen=True, eq=False)
class Block:
    """K = K_space ⊗ B and M = M_space ⊗ I, so the eigenvectors of B part the block's columns."""

    space: Space
    latents: Indices
    """The latent function at each site and column. One row stands for all sites."""
    coupling: Array | None
    """B, or None for I."""
    combined: bool
    """Whether a label may be anything but one of its cells as it stands."""

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        columns = self.latents.shape[1]
        if self.coupling is None:
            return np.ones(columns), np.eye(columns)
        values, vectors = np.linalg.eigh(self.coupling)
        return np.maximum(values, _LEAST_EIGENVALUE * (values[-1] or 1)), vectors

    @property
    def cells(self) -> tuple[Indices, Indices]:
        """The block's index in a table of rows by latent functions."""
        return self.space.rows[:, None], self.latents


def split(model: HilbertModel, smoothed: bool) -> list[Block]:
    """The blocks of a model. Where it is `smoothed`, a graph links all of one component.

    Functions whose kernel is zero have nothing to tell one another.
    """
    sample, components = model.sample, model.combinations.components
    occupied = np.bincount(sample.regions, minlength=len(model.combinations.uses)) > 0
    uses = model.combinations.uses & occupied[:, None]
    live = np.any([kernel.covers.any(axis=0) for kernel in model.kernels], axis=0)
    by_graph = smoothed & (components[:, None] == components) & (live[:, None] | live)
    _, sets = connected_components(model.links | by_graph)
    # Independent outputs with the same kernels and rows become the columns of one block.
    kinds = np.array([kernel.plain_kinds for kernel in model.kernels])
    free = (np.bincount(sets)[sets] == 1) & (kinds >= 0).all(axis=0) & ~model.combinations.combined
    twins: dict[object, list[int]] = {}
    for latent in np.flatnonzero(uses.any(axis=0)).tolist():
        traits = uses[:, latent].tobytes(), kinds[:, latent].tobytes()
        twins.setdefault(traits if free[latent] else sets[latent], []).append(latent)
    return [_block(model, np.array(own), uses[:, own], free[own[0]]) for own in twins.values()]


def _block(model: HilbertModel, latents: Indices, uses: Mask, free: bool) -> Block:
    """`uses` says which regions use each of these latent functions."""
    sample, combined = model.sample, bool(model.combinations.combined[latents].any())
    kernels, coupling = _separable(model, latents[:1] if free else latents)
    if coupling is None or (uses != uses[:, :1]).any():
        rows, which = np.nonzero(uses[sample.regions])
        space = Space(sample, model.kernels, rows, latents[which])
        return Block(space, latents[which, None], None, combined)
    space = Space(sample, kernels, np.flatnonzero(uses[:, 0][sample.regions]))
    return Block(space, latents[None], None if free else coupling, combined)


def _separable(model: HilbertModel, latents: Indices) -> tuple[list[Kernel], Array | None]:
    """k_v and B, if each view's kernel on these latent functions is k_v B. Or else B is None."""
    parts = [kernel.separable(latents) for kernel in model.kernels]
    found = [part for part in parts if part is not None]
    if len(found) < len(parts) or any((own != found[0][1]).any() for _, own in found):
        return [], None
    return [kernel for kernel, _ in found], found[0][1]
