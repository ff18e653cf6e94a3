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

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.cache import digest
from lmv.linalg.pairs import real_form, twice


@dataclass(eq=False)
class Combinations:
    """Which latent functions each region uses, and how it combines them into its outputs."""

    weights: Array
    """C, by region, output and latent function. An output that a region lacks has zeros."""
    components: Indices
    """The component of each latent function."""

    @classmethod
    def identity(cls, outputs: int) -> Self:
        """One region, in which each output is a latent function."""
        return cls(np.eye(outputs)[None], np.arange(outputs))

    @cached_property
    def on_pairs(self) -> "Combinations":
        """The same combinations, acting on the real and imaginary parts of complex values."""
        return Combinations(real_form(self.weights), twice(self.components))

    @cached_property
    def has(self) -> Mask:
        """Whether each region has each output."""
        return np.asarray(self.weights.any(axis=2))

    @cached_property
    def uses(self) -> Mask:
        """Whether each region uses each latent function."""
        return np.asarray(self.weights.any(axis=1))

    @cached_property
    def combined(self) -> Mask:
        """Whether each latent function is scaled, mixed with others or shared between outputs."""
        plain = (self.weights == 1) & (np.count_nonzero(self.weights, axis=2) == 1)[..., None]
        mixed = ((self.weights != 0) & ~plain).any(axis=1) | (plain.sum(axis=1) > 1)
        return np.asarray(mixed.any(axis=0))

    @property
    def plain(self) -> bool:
        """Whether each output equals exactly one latent function."""
        return len(self.components) == self.has.shape[1] and not self.combined.any()

    def apply(self, regions: Indices, latents: Array) -> Array:
        """Each row's outputs from its latent functions, with NaN for those that it lacks."""
        outputs = np.empty((len(regions), self.has.shape[1]))
        for region, weights in enumerate(self.weights):
            rows = slice(None) if len(self.weights) == 1 else regions == region
            outputs[rows] = latents[rows] @ weights.T + np.where(self.has[region], 0, np.nan)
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
    of_complex: "HilbertModel | None" = None
    """The complex-valued model of which this is the real form, if there is one."""

    def on_pairs(self) -> "HilbertModel":
        """The real form of this model, whose outputs are the real and imaginary parts."""
        kernels = [kernel.on_pairs() for kernel in self.kernels]
        return HilbertModel(self.sample, self.combinations.on_pairs, kernels, self.stationary, self)

    @cached_property
    def exists(self) -> Mask:
        """Which coefficients there are. Taken in order, they are the flat a of (2.14)."""
        uses = self.combinations.uses[self.sample.regions]
        return self.sample.present[:, :, None] & uses[:, None]

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.exists))

    @cached_property
    def links(self) -> Mask:
        """Which pairs of latent functions are coupled by some kernel."""
        return np.asarray(np.any([kernel.links() for kernel in self.kernels], axis=0))

    @cached_property
    def independent(self) -> bool:
        """Whether no kernel or combination couples one output to another."""
        return self.links.sum() == len(self.links) and not self.combinations.combined.any()

    @cached_property
    def needs_values(self) -> bool:
        """Whether fitted values must come from `values`, since K is expensive or includes noise."""
        scalars = (term.kernel for kernel in self.kernels for term in kernel.terms if term.kernel)
        leaves = (leaf for kernel in scalars for leaf in kernel.leaves())
        return any(leaf.has_costly_entries or leaf.is_noise for leaf in leaves)

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        """Each scalar kernel with the points on which it is used."""
        return [
            (term.kernel, self.sample.points[view][self.exists[:, view, term.outputs].any(axis=1)])
            for view, kernel in enumerate(self.kernels)
            for term in kernel.terms
            if term.kernel
        ]

    def graphs_of(self, component: int, graphs: Graphs) -> Graphs:
        """A component's graph in each view, from those of a `Regulariser`."""
        by_component = len(graphs) > self.sample.n_views
        if by_component:
            return (graphs[component // 2 if self.of_complex else component],)
        return graphs or (None,) * self.sample.n_views

    def unflatten(self, a: Array) -> Array:
        """The flat a as a table by row, view and latent function, with zeros where none exists."""
        coef = np.zeros(self.exists.shape, a.dtype)
        coef[self.exists] = a
        return coef

    def values(self, coef: Array, at: Sample) -> Array:
        """The latent functions at any rows, as the mean over each row's views."""
        values = np.zeros((at.n_rows, coef.shape[2]))
        for view, kernel in enumerate(self.kernels):
            wanted = self.combinations.uses.take(at.regions, axis=0) & at.present[:, [view]]
            points = at.points[view]
            centres = self.sample.points[view]
            view_values = kernel.apply(points, wanted, centres, coef[:, view])
            view_values -= kernel.noise_at_centres(points, centres, coef[:, view])
            values += at.shares[:, [view]] * view_values
        return values


@dataclass(frozen=True)
class Regulariser:
    """The weights and graphs of (2.16), and the rows to which the expansion is restricted."""

    gamma_a: float
    gamma_w: float = 0.0
    gamma_b: float = 0.0
    graphs: Graphs = ()
    """A graph for each view. A model of one view may have one for each component instead."""
    landmarks: int = 0
    """The number of landmarks, or 0 for the exact problem."""
    seed: int = 0
    """The seed from which the landmarks and the starts are drawn."""

    @property
    def supervised(self) -> bool:
        return not (self.gamma_w or self.gamma_b)

    def normalised(self, scale: float = 1.0) -> "Regulariser":
        """The equivalent regulariser with γ_A = 1, for the kernel multiplied by `scale`."""
        # Rounding the ratios lets settings that are multiples of one another share their work.
        within, between = (
            float(f"{scale * gamma / self.gamma_a:.14e}") for gamma in (self.gamma_w, self.gamma_b)
        )
        graphs = self.graphs if within else ()
        seed = self.seed if self.landmarks else 0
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
