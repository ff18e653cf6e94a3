"""A model's reduction, from the steps that build it. Each result is kept for the next solve.

space → features or landmarks → with a graph's Laplacians, a system → G on the labels
"""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from lmv.arrays import Array, Indices
from lmv.hilbert.laplacians import Laplacian, laplacians
from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.reductions.blocks import Block, Space
from lmv.hilbert.reductions.dense import SMALL, SmallReduction, matrices
from lmv.hilbert.reductions.landmarks import Basis, Restricted, Smoothness
from lmv.hilbert.reductions.placement import LabelledBlock, Placement
from lmv.hilbert.reductions.separated import STIFF, Separated, Supervised, System, factor_kernels
from lmv.linalg.cache import Cache, budget
from lmv.linalg.grams import Dense, Gram
from lmv.linalg.kronecker import Kronecker
from lmv.linalg.outputs import Coupled, Separate

_HELD_SHARE = 1 / 32  # the kernel at every row is cached up to this share of the cache's budget


def reduce(
    model: HilbertModel, pattern: Pattern, setting: Regulariser, cache: Cache
) -> "SmallReduction | BlockReduction":
    """The model's problem in label space, solved whole if it is small and else block by block."""
    if model.size <= SMALL and not setting.landmarks:
        return SmallReduction(model, cache(matrices, model, pattern, setting.graphs), setting)
    return BlockReduction(cache(Placement, model, pattern, setting.gamma_w > 0), setting, cache)


class _GramSlot:
    """The cache's entry for G at γ_A = 1, which the first reduction that needs it fills in.

    G is built from cached systems, but is not keyed by them: a key keeps its values alive, and
    each system may fill the memory. So G can outlive its systems, and they pass one at a time.
    """

    def __init__(self, placement: Placement, unit: Regulariser) -> None:
        self.gram: Gram | None = None
        # On landmarks, many labels take no square matrix.
        self.nbytes = min(8 * placement.floats, budget() / 2 if unit.landmarks else np.inf)
        """The size of G, with the factors that solves will add to it."""


class BlockReduction(Reduction):
    """The blocks' eliminations, exact or on landmarks, joined in label space.

    `lift` gives a by row, view and latent function, with zeros where the expansion has no term.
    """

    def __init__(self, placement: Placement, setting: Regulariser, cache: Cache) -> None:
        self._placement = placement
        self._setting = setting
        self._cache = cache
        self._model = placement.model
        unit = setting.normalised()
        slot = cache(_GramSlot, placement, unit)
        if slot.gram is None:
            grams = {each: self._block_gram(each, unit) for each in placement.labelled_blocks}
            slot.gram = placement.join(grams)
        super().__init__(slot.gram, setting.gamma_a, placement.picks)

    def lift(self, beta: Array) -> Array:
        coef = np.zeros(self._model.exists.shape)
        for labelled in self._placement.labelled_blocks:
            table = np.zeros(labelled.known.shape)
            table[labelled.known] = labelled.picks.T @ beta / self.divisor
            coef.swapaxes(1, 2)[labelled.block.cells] = self._lift(labelled, table).swapaxes(1, 2)
        return coef

    def fitted(self, coef: Array) -> Array:
        """The model's `values` at its training rows, from cached factors where there are any."""
        model = self._model
        setting = self._setting
        shape = (len(coef), coef.shape[2])
        weights = model.combinations.weights
        plain = setting.supervised and not setting.landmarks and self.size == math.prod(shape)
        if plain and np.array_equal(weights, np.eye(shape[1])[None]):
            # Every value has a label, so G holds them all, and the views' shares of β add up.
            return self.gram.apply(coef.sum(axis=1).ravel()).reshape(shape)
        entries = sum(
            labelled.block.space.shares.size * len(labelled.sites)
            for labelled in self._placement.labelled_blocks
        )
        if setting.landmarks or (setting.supervised and 8 * entries > _HELD_SHARE * budget()):
            return model.values(coef, model.sample)
        values = np.zeros(shape)
        for labelled in self._placement.labelled_blocks:
            space = labelled.block.space
            coupling = labelled.block.coupling
            block_coef = coef.swapaxes(1, 2)[labelled.block.cells]
            if setting.supervised:
                columns = self._cache(_kernel_columns, space, labelled.sites)
                views = [
                    matrix @ block_coef[labelled.sites, :, v] for v, matrix in enumerate(columns)
                ]
            else:
                features = self._cache(factor_kernels, space)
                views = [factor.apply(block_coef[:, :, v]) for v, factor in enumerate(features)]
            mean = np.einsum("iv,vio->io", space.shares, views)
            values[labelled.block.cells] = mean if coupling is None else mean @ coupling
        return values

    def recall(self) -> float:
        """The lowest share of the true nearest neighbours that any graph's search found."""
        if not (self._setting.gamma_w and self._setting.landmarks):
            return 1.0
        blocks = (labelled.block for labelled in self._placement.labelled_blocks)
        graphs = (self._laplacians(block, self._setting) for block in blocks)
        return min(laplacian.recall for by_view in graphs for laplacian in by_view)

    def _block_gram(self, labelled: LabelledBlock, unit: Regulariser) -> Gram:
        """G at γ_A = 1 on the labelled cells of one block."""
        block = labelled.block
        units = _units(block, unit)
        grams = {
            each: self._system(block, each).gram(labelled.sites) for each in dict.fromkeys(units)
        }
        if not block.combined:
            grams = {each: gram.compact() for each, gram in grams.items()}
        if block.coupling is None:
            return Separate.of(grams[units[0]], labelled.known)
        if labelled.is_grid and unit.supervised and not unit.landmarks:
            return Kronecker(cast(Dense, grams[units[0]]), *block.spectrum, labelled.known)
        return Coupled([grams[each] for each in units], *block.spectrum, labelled.known)

    def _lift(self, labelled: LabelledBlock, beta: Array) -> Array:
        """A block's coefficients by site, view and column."""

        def lifted(unit: Regulariser, columns: Array) -> Array:
            return self._system(labelled.block, unit).lift(labelled.sites, columns)

        units = _units(labelled.block, self._setting.normalised())
        vectors = labelled.block.spectrum[1]
        if len(set(units)) == 1:
            return lifted(units[0], beta)
        modes = map(lifted, units, (beta @ vectors).T[:, :, None])
        return np.asarray(np.concatenate(list(modes), axis=2) @ vectors.T)

    def _system(self, block: Block, unit: Regulariser) -> System:
        """The elimination of one block's space under a regulariser with γ_A = 1."""
        cache = self._cache
        space = block.space
        if unit.supervised and not unit.landmarks:
            return Supervised(space)
        graphs = self._laplacians(block, unit)
        if unit.landmarks:
            basis = cache(Basis, space, unit.landmarks, unit.seed)
            smoothness = cache(Smoothness, basis, graphs) if unit.gamma_w else None
            return cache(Restricted, basis, smoothness, unit.gamma_w, unit.gamma_b)
        features = cache(factor_kernels, space)
        # Past that stiffness the stationary a is mostly rounding, which would spoil predictions.
        stationary_up_to = STIFF if self._model.stationary else 0
        return cache(Separated, features, graphs, unit.gamma_w, unit.gamma_b, stationary_up_to)

    def _laplacians(self, block: Block, setting: Regulariser) -> list[Laplacian]:
        """Each view's Laplacian on the block's sites. Each component has a graph on its rows."""
        model = self._model
        space = block.space
        approximate = setting.landmarks > 0
        latents = np.broadcast_to(block.latents[:, 0], space.rows.shape)
        components = model.combinations.components[latents]
        parts = []
        for component in np.unique(model.combinations.components[block.latents[:, 0]]):
            graphs = model.graphs_of(component, setting.graphs if setting.gamma_w else ())
            sites = np.flatnonzero(components == component)
            by_view = self._cache(laplacians, model.sample, space.rows[sites], graphs, approximate)
            parts.append(_ComponentLaplacians(sites, by_view))
        return parts[0].by_view if len(parts) == 1 else self._cache(_block_diagonal, space, parts)


def _units(block: Block, unit: Regulariser) -> list[Regulariser]:
    """The regulariser along each eigenvector of the coupling, whose eigenvalue scales K."""
    values = block.spectrum[0].tolist()
    distinct = {value: unit.normalised(value) for value in set(values)}
    return [distinct[value] for value in values]


class _ComponentLaplacians(NamedTuple):
    """The sites of one component, and each view's Laplacian on them."""

    sites: Indices
    by_view: list[Laplacian]


def _block_diagonal(space: Space, parts: list[_ComponentLaplacians]) -> list[Laplacian]:
    """For each view, the components' Laplacians as one matrix in the order of the sites."""
    sites = np.concatenate([part.sites for part in parts])
    joined = []
    for view, by_component in enumerate(zip(*(part.by_view for part in parts), strict=True)):
        order = np.argsort(sites[space.shares[sites, view] > 0])
        matrix = sparse.block_diag([laplacian.matrix for laplacian in by_component], "csr")
        lowest_recall = min(by_component, key=lambda laplacian: laplacian.recall)
        joined.append(replace(lowest_recall, matrix=matrix[order][:, order]))
    return joined


def _kernel_columns(space: Space, centres: Indices) -> list[Array]:
    """Each view's kernel between all sites and these centres."""
    return [space.gram(view, slice(None), centres) for view in range(space.sample.n_views)]
