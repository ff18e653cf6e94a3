"""A model's reduction, from the steps that build it. Each result is kept for the next solve.

space → features or landmarks → with a graph's Laplacians, a system → G on the labels
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from lmv.arrays import Array, Indices
from lmv.hilbert.laplacians import Laplacian, laplacians
from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.reductions.blocks import Block, Space
from lmv.hilbert.reductions.dense import SMALL, SmallReduction, matrices
from lmv.hilbert.reductions.landmarks import Basis, Restricted, Smoothness
from lmv.hilbert.reductions.placement import Placement, Seen
from lmv.hilbert.reductions.separated import STIFF, Separated, Supervised, System, factor_kernels
from lmv.linalg.cache import Cache, budget
from lmv.linalg.grams import Dense, Gram
from lmv.linalg.kronecker import Kronecker
from lmv.linalg.outputs import Coupled, Separate

_HELD_SHARE = 1 / 32  # of the cache's budget, up to which the kernel at every row is worth keeping


def reduce(
    model: HilbertModel, pattern: Pattern, setting: Regulariser, cache: Cache
) -> "SmallReduction | BlockReduction":
    if model.size <= SMALL and not setting.landmarks:
        return SmallReduction(model, cache(matrices, model, pattern, setting.graphs), setting)
    return BlockReduction(cache(Placement, model, pattern, setting.gamma_w > 0), setting, cache)


class BlockReduction(Reduction):
    """The blocks' eliminations, exact or on landmarks, joined in label space.

    `lift` gives a by row, view and latent function, with zeros where the expansion has no term.
    """

    def __init__(self, placement: Placement, setting: Regulariser, cache: Cache) -> None:
        self._placement, self._setting, self._cache = placement, setting, cache
        self._model = placement.model
        gram = cache(_label_gram, placement, setting.unit(), cache)
        super().__init__(gram, setting.gamma_a, placement.picks)

    def lift(self, beta: Array) -> Array:
        coef = np.zeros(self._model.exists.shape)
        for seen in self._placement.seen:
            table = np.zeros(seen.known.shape)
            table[seen.known] = seen.picks.T @ beta / self.divisor
            coef.swapaxes(1, 2)[seen.block.cells] = self._lift(seen, table).swapaxes(1, 2)
        return coef

    def fitted(self, coef: Array) -> Array:
        """`values` on the model's own rows, from the factors at hand where there are any."""
        model, setting = self._model, self._setting
        shape, weights = (len(coef), coef.shape[2]), model.combinations.weights
        plain = setting.supervised and not setting.landmarks and self.size == math.prod(shape)
        if plain and np.array_equal(weights, np.eye(shape[1])[None]):
            # Every value has a label, so G holds them all, and the views' shares of β add up.
            return self.gram.apply(coef.sum(axis=1).ravel()).reshape(shape)
        entries = sum(own.block.space.shares.size * len(own.sites) for own in self._placement.seen)
        if setting.landmarks or (setting.supervised and 8 * entries > _HELD_SHARE * budget()):
            return model.values(coef, model.sample)
        values = np.zeros(shape)
        for seen in self._placement.seen:
            space, coupling = seen.block.space, seen.block.coupling
            own = coef.swapaxes(1, 2)[seen.block.cells]
            if setting.supervised:
                columns = self._cache(_kernel_columns, space, seen.sites)
                views = [matrix @ own[seen.sites, :, v] for v, matrix in enumerate(columns)]
            else:
                features = self._cache(factor_kernels, space)
                views = [factor.apply(own[:, :, v]) for v, factor in enumerate(features)]
            mean = np.einsum("iv,vio->io", space.shares, views)
            values[seen.block.cells] = mean if coupling is None else mean @ coupling
        return values

    def recall(self) -> float:
        """The share of true nearest neighbours in the graphs, at the least."""
        if not (self._setting.gamma_w and self._setting.landmarks):
            return 1.0
        blocks = (seen.block for seen in self._placement.seen)
        graphs = (_laplacians(self._model, block, self._setting, self._cache) for block in blocks)
        return min(laplacian.recall for own in graphs for laplacian in own)

    def _lift(self, seen: Seen, beta: Array) -> Array:
        """A block's coefficients by site, view and column."""

        def lifted(unit: Regulariser, columns: Array) -> Array:
            return _system(self._model, seen.block, unit, self._cache).lift(seen.sites, columns)

        units, vectors = _units(seen.block, self._setting.unit()), seen.block.spectrum[1]
        if len(set(units)) == 1:
            return lifted(units[0], beta)
        modes = map(lifted, units, (beta @ vectors).T[:, :, None])
        return np.asarray(np.concatenate(list(modes), axis=2) @ vectors.T)


def _label_gram(placement: Placement, unit: Regulariser, cache: Cache) -> Gram:
    """G at γ_A = 1. The systems pass one at a time, since each may fill the memory."""
    grams: dict[Seen, Gram] = {}
    for seen in placement.seen:
        block, units = seen.block, _units(seen.block, unit)
        own = {
            each: _system(placement.model, block, each, cache).gram(seen.sites)
            for each in dict.fromkeys(units)
        }
        if not block.combined:
            own = {each: gram.compact() for each, gram in own.items()}
        if block.coupling is None:
            grams[seen] = Separate.of(own[units[0]], seen.known)
        elif seen.is_grid and unit.supervised and not unit.landmarks:
            grams[seen] = Kronecker(cast(Dense, own[units[0]]), *block.spectrum, seen.known)
        else:
            grams[seen] = Coupled([own[each] for each in units], *block.spectrum, seen.known)
    gram = placement.join(grams)
    # On landmarks, many labels take no square matrix.
    gram.nbytes = min(8 * placement.floats, budget() / 2 if unit.landmarks else np.inf)
    return gram


def _units(block: Block, unit: Regulariser) -> list[Regulariser]:
    """The regulariser along each eigenvector of the coupling, whose eigenvalue scales K."""
    values = block.spectrum[0].tolist()
    distinct = {value: unit.unit(value) for value in set(values)}
    return [distinct[value] for value in values]


def _system(model: HilbertModel, block: Block, unit: Regulariser, cache: Cache) -> System:
    space = block.space
    if unit.supervised and not unit.landmarks:
        return Supervised(space)
    graphs = _laplacians(model, block, unit, cache)
    if unit.landmarks:
        basis = cache(Basis, space, unit.landmarks, unit.seed)
        smoothness = cache(Smoothness, basis, graphs) if unit.gamma_w else None
        return cache(Restricted, basis, smoothness, unit.gamma_w, unit.gamma_b)
    features = cache(factor_kernels, space)
    # Past that stiffness the stationary a is mostly rounding, which would blur the predictions.
    stationary_up_to = STIFF if model.stationary else 0
    return cache(Separated, features, graphs, unit.gamma_w, unit.gamma_b, stationary_up_to)


def _laplacians(
    model: HilbertModel, block: Block, setting: Regulariser, cache: Cache
) -> list[Laplacian]:
    """Each view's Laplacian on the block's sites: for each component, on the rows that have it."""
    space, approximate = block.space, setting.landmarks > 0
    latents = np.broadcast_to(block.latents[:, 0], space.rows.shape)
    components, parts = model.combinations.components[latents], []
    for component in np.unique(model.combinations.components[block.latents[:, 0]]):
        graphs = model.graphs_of(component, setting.graphs if setting.gamma_w else ())
        sites = np.flatnonzero(components == component)
        own = cache(laplacians, model.sample, space.rows[sites], graphs, approximate)
        parts.append((sites, own))
    return parts[0][1] if len(parts) == 1 else cache(_side_by_side, space, parts)


def _side_by_side(space: Space, parts: list[tuple[Indices, list[Laplacian]]]) -> list[Laplacian]:
    joined, sites = [], np.concatenate([own for own, _ in parts])
    for view, each in enumerate(zip(*(own for _, own in parts), strict=True)):
        order = np.argsort(sites[space.shares[sites, view] > 0])
        matrix = sparse.block_diag([own.matrix for own in each], "csr")[order][:, order]
        joined.append(replace(min(each, key=lambda own: own.recall), matrix=matrix))
    return joined


def _kernel_columns(space: Space, centres: Indices) -> list[Array]:
    return [space.gram(view, slice(None), centres) for view in range(space.sample.views)]
