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

_LEAST_EIGENVALUE = 1e-30  # relative to the largest: negligible, yet safe to divide by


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
        left = self.shares[sites, view]
        right = self.shares[centres, view]
        if left.all() and right.all():
            return np.asarray(kernel.matrix(self._at(view, sites), self._at(view, centres)), float)
        gram = np.zeros((len(left), len(right)))
        if left.any() and right.any():
            x = self._at(view, sites)[left > 0]
            y = self._at(view, centres)[right > 0]
            gram[np.ix_(left > 0, right > 0)] = kernel.matrix(x, y)
        return gram

    def _at(self, view: int, sites: Indices | slice) -> Array | Cells:
        points = self.sample.points[view]
        if self.latents is None:
            return points[self.rows[sites]]
        return Cells(points, self.rows, self.latents, self.kernels[view].size)[sites]


@dataclass(frozen=True, eq=False)
class Block:
    """K = K_space ⊗ B and M = M_space ⊗ I, so the eigenvectors of B decouple the columns."""

    space: Space
    latents: Indices
    """The latent function at each site and column. One row stands for all sites."""
    coupling: Array | None
    """The coupling B, or None for the identity."""
    combined: bool
    """Whether a label may be a combination of cells, and not just one cell."""

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The coupling's eigenvalues, kept above zero, and its eigenvectors."""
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

    The graph does not link two functions whose kernels are both zero.
    """
    sample = model.sample
    components = model.combinations.components
    occupied = np.bincount(sample.regions, minlength=len(model.combinations.uses)) > 0
    uses = model.combinations.uses & occupied[:, None]
    nonzero = np.any([kernel.covers.any(axis=0) for kernel in model.kernels], axis=0)
    by_graph = smoothed & (components[:, None] == components) & (nonzero[:, None] | nonzero)
    _, linked_sets = connected_components(model.links | by_graph)
    # Independent outputs with the same kernels and rows become the columns of one block.
    kinds = np.array([kernel.plain_kinds for kernel in model.kernels])
    independent = (
        (np.bincount(linked_sets)[linked_sets] == 1)
        & (kinds >= 0).all(axis=0)
        & ~model.combinations.combined
    )
    groups: dict[object, list[int]] = {}
    for latent in np.flatnonzero(uses.any(axis=0)).tolist():
        traits = uses[:, latent].tobytes(), kinds[:, latent].tobytes()
        groups.setdefault(traits if independent[latent] else linked_sets[latent], []).append(latent)
    return [
        _block(model, np.array(latents), uses[:, latents], independent[latents[0]])
        for latents in groups.values()
    ]


def _block(model: HilbertModel, latents: Indices, uses: Mask, independent: bool) -> Block:
    """The block of these latent functions. `uses` says which regions use each of them."""
    sample = model.sample
    combined = bool(model.combinations.combined[latents].any())
    kernels, coupling = _separable(model, latents[:1] if independent else latents)
    if coupling is None or (uses != uses[:, :1]).any():
        rows, which = np.nonzero(uses[sample.regions])
        space = Space(sample, model.kernels, rows, latents[which])
        return Block(space, latents[which, None], None, combined)
    space = Space(sample, kernels, np.flatnonzero(uses[:, 0][sample.regions]))
    return Block(space, latents[None], None if independent else coupling, combined)


def _separable(model: HilbertModel, latents: Indices) -> tuple[list[Kernel], Array | None]:
    """k_v and B, if each view's kernel on these latent functions is k_v B. Or else B is None."""
    parts = [kernel.separable(latents) for kernel in model.kernels]
    separable = [part for part in parts if part is not None]
    if len(separable) < len(parts):
        return [], None
    coupling = separable[0][1]
    if any((other != coupling).any() for _, other in separable):
        return [], None
    return [kernel for kernel, _ in separable], coupling
