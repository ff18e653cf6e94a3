"""The problem (2.14) as data. Views and regions are two ways to fill it in.

An *output* is a column of y. A *component* is one value of the function, and each region makes
its outputs from its components by a matrix C. A *latent* function is a component under one kernel,
so a region with a kernel of its own has latent functions of its own. Each view has a copy of every
latent function, and a row takes their mean. Coefficients come by row, view and latent function.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.sample import Sample
from lmv.kernels import Cells, Kernel
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.cache import digest

_PROBED_ROWS = 32


@dataclass(eq=False)
class Combinations:
    """What each region has of the function, and how it makes its outputs from that."""

    weights: Array
    """C, by region, output and component. An output that a region lacks has zeros."""
    latents: Indices
    """The latent function of each region's components, and −1 for those that it does not use."""

    @classmethod
    def identity(cls, outputs: int) -> Self:
        """One region, in which each output is a latent function."""
        return cls(np.eye(outputs)[None], np.arange(outputs)[None])

    @cached_property
    def has(self) -> Mask:
        """Whether each region has each output."""
        return np.asarray(self.weights.any(axis=2))

    @cached_property
    def uses(self) -> Mask:
        """Whether each region uses each latent function."""
        every = np.arange(self.latents.max() + 1)
        return np.asarray(self.latents[:, self.components] == every)

    @cached_property
    def components(self) -> Indices:
        """The component of each latent function."""
        used = self.latents >= 0
        firsts = np.unique(self.latents[used], return_index=True)[1]
        return np.nonzero(used)[1][firsts]

    @cached_property
    def combined(self) -> Mask:
        """Whether each latent function is anything but an output as it stands."""
        plain = (self.weights == 1) & (np.count_nonzero(self.weights, axis=2) == 1)[..., None]
        mixed = ((self.weights != 0) & ~plain).any(axis=1) | (plain.sum(axis=1) > 1)
        return np.isin(np.arange(len(self.components)), self.latents[mixed])

    def cells(self, points: Array, regions: Indices) -> Cells:
        """The latent functions of points in these regions, in the order of their components."""
        latents = self.latents[regions]
        used = latents >= 0
        return Cells(points, np.nonzero(used)[0], latents[used], len(self.components))

    def picks(self, regions: Indices, outputs: Indices) -> sparse.coo_array:
        """The weight of each latent function in these outputs, each in its own region."""
        region, output, component = np.nonzero(self.weights)
        places = region * self.has.shape[1] + output, self.latents[region, component]
        shape = self.has.size, len(self.components)
        every = sparse.csr_array((self.weights[region, output, component], places), shape)
        return every[regions * self.has.shape[1] + outputs].tocoo()

    def apply(self, regions: Indices, components: Array) -> Array:
        """Each row's outputs from its components, with NaN for those that its region lacks."""
        outputs = np.empty((len(regions), self.has.shape[1]))
        for region, weights in enumerate(self.weights):
            own = regions == region
            outputs[own] = np.where(self.has[region], components[own] @ weights.T, np.nan)
        return outputs


@dataclass(frozen=True, eq=False)
class HilbertModel:
    """All that the problem holds besides its labels and its `Regulariser`."""

    sample: Sample
    combinations: Combinations
    kernels: Sequence[LocalisedKernel]
    """For each view, a resolved kernel whose outputs are the latent functions."""
    stationary: bool = False
    """Where K is singular, many a give the same f. This asks for the one that makes H zero,
    in place of one on as few rows as will do."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the coefficients."""
        return self.sample.rows, self.sample.views, len(self.combinations.components)

    @cached_property
    def size(self) -> int:
        """N, the number of coefficients that exist."""
        widths = self.combinations.uses.sum(axis=1)[self.sample.regions]
        return int(widths @ self.sample.present.sum(axis=1))

    @cached_property
    def places(self) -> tuple[Indices, Indices, Indices]:
        """The row, view and latent function of each entry of the flat a."""
        latents = self.combinations.latents[self.sample.regions]
        exists = self.sample.present[:, :, None] & (latents >= 0)[:, None]
        rows, views, components = np.nonzero(exists)
        return rows, views, latents[rows, components]

    @cached_property
    def links(self) -> Mask:
        """Which pairs of latent functions some kernel ties."""
        return np.asarray(np.any([kernel.links() for kernel in self.kernels], axis=0))

    @cached_property
    def independent(self) -> bool:
        """Whether no kernel or combination ties one output to another."""
        return self.links.sum() == len(self.links) and not self.combinations.combined.any()

    @cached_property
    def kernel_size(self) -> float:
        """The power of ten nearest to the typical k(x, x), from a few rows of each view."""
        means = []
        for view, kernel in enumerate(self.kernels):
            rows = np.flatnonzero(self.sample.present[:, view])
            rows = rows[:: 1 + len(rows) // _PROBED_ROWS]
            cells = self.combinations.cells(
                self.sample.points[view][rows], self.sample.regions[rows]
            )
            means.append(kernel.diagonal(cells).mean())
        return float(10 ** np.round(np.log10(mean))) if (mean := np.mean(means)) > 0 else 1.0

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        """Each scalar kernel with the points on which it is used."""
        found = []
        for view, kernel in enumerate(self.kernels):
            for term in kernel.terms:
                used = self.combinations.uses[:, term.outputs][self.sample.regions].any(axis=1)
                points = self.sample.points[view][used & self.sample.present[:, view]]
                found += [(term.kernel, points)] if term.kernel else []
        return found

    def graphs_of(self, component: int, graphs: Graphs) -> Graphs:
        """A component's graph in each view, from those of a `Regulariser`."""
        by_component = len(graphs) > self.sample.views
        return (graphs[component],) if by_component else graphs or (None,) * self.sample.views

    def unflatten(self, a: Array) -> Array:
        coef = np.zeros(self.shape)
        coef[self.places] = a
        return coef

    def values(self, coef: Array, at: Sample) -> Array:
        """The latent functions at any rows, as the mean over each row's views."""
        values = np.zeros((at.rows, self.shape[2]))
        for view, kernel in enumerate(self.kernels):
            wanted = self.combinations.uses[at.regions] & at.present[:, [view]]
            own = kernel.apply(at.points[view], wanted, self.sample.points[view], coef[:, view])
            values += at.shares[:, [view]] * own
        return values


@dataclass(frozen=True)
class Regulariser:
    """The weights and graphs of (2.16), and the rows to which the expansion is restricted."""

    gamma_a: float
    gamma_w: float = 0.0
    gamma_b: float = 0.0
    graphs: Graphs = ()
    """One for each view. A model of one view may have one for each component instead."""
    landmarks: int = 0
    """0 is the exact problem."""
    seed: int = 0
    """Draws the landmarks and the starts."""

    @property
    def supervised(self) -> bool:
        return not (self.gamma_w or self.gamma_b)

    def unit(self, scale: float = 1.0) -> "Regulariser":
        """The one with γ_A = 1 whose factors serve this one, for a kernel times `scale`."""
        # Rounding the ratios lets settings that are multiples of one another share their work.
        within, between = (
            float(f"{scale * gamma / self.gamma_a:.14e}") for gamma in (self.gamma_w, self.gamma_b)
        )
        graphs, seed = self.graphs if within else (), self.seed if self.landmarks else 0
        return Regulariser(1.0, within, between, graphs, self.landmarks, seed)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the labels are. Their components are numbered row after row."""

    rows: Indices
    """The row of each label component."""
    outputs: Indices

    @cached_property
    def key(self) -> bytes:
        return digest(np.stack([self.rows, self.outputs]))

    def keep(self, kept: Mask) -> "Pattern":
        return Pattern(self.rows[kept], self.outputs[kept])
