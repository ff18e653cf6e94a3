"""What the labels see of each block, and G put together from the blocks' own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Indices, Mask
from lmv.hilbert.model import HilbertModel, Pattern
from lmv.hilbert.reductions.blocks import Block, split
from lmv.linalg.grams import Gram
from lmv.linalg.kronecker import MANY
from lmv.linalg.outputs import Part, Separate, alike_outputs

_WITH_FACTORS = 3  # a system, its Cholesky factor, and the inverse that validation takes


@dataclass(frozen=True, eq=False)
class Seen:
    """The cells of one block that some label takes in."""

    block: Block
    sites: Indices
    known: Mask
    """Which columns each of those sites has among them."""
    picks: sparse.csc_array
    """The weight of each such cell in each label component."""

    @property
    def is_grid(self) -> bool:
        """Whether its G is a `Kronecker`, in an exact fit without graphs."""
        block = self.block
        return block.coupling is not None and len(block.coupling) >= MANY and not block.combined

    @property
    def side(self) -> int:
        """The size of its largest system under a squared loss. Gaps keep coupled columns joint."""
        joint = self.block.coupling is not None and not self.known.all()
        return int(self.known.sum()) if joint else len(self.sites)

    @property
    def floats(self) -> float:
        """About how many numbers its G and the factors take."""
        if self.block.coupling is not None:
            return 2.0 * self.known.size * len(self.sites) + _WITH_FACTORS * self.side**2
        sizes = [int(self.known[:, columns[0]].sum()) for columns in alike_outputs(self.known)]
        return self.side**2 + (_WITH_FACTORS - 1.0) * sum(size**2 for size in sizes)


class Placement:
    """E, block by block. Blocks that no combination joins stay apart in label space too."""

    def __init__(self, model: HilbertModel, pattern: Pattern, smoothed: bool) -> None:
        self.model, sample = model, model.sample
        _, outputs, width = model.combinations.weights.shape
        every = sparse.csr_array(model.combinations.weights.reshape(-1, width))
        weights = every[sample.regions[pattern.rows] * outputs + pattern.outputs].tocoo()
        flat = pattern.rows[weights.row] * width + weights.col
        cells, columns = np.unique(flat, return_inverse=True)
        picks = sparse.csc_array((weights.data, (weights.row, columns)))
        lengths = np.linalg.norm(sample.shares[cells // width], axis=1)
        self.picks = sparse.csc_array(picks.multiply(lengths))
        """As much of E as ‖Eᵀ v‖ needs: a cell's views are one column."""
        labelled = np.zeros((sample.rows, width), dtype=bool)
        labelled.flat[cells] = True
        self.seen: list[Seen] = []
        for block in split(model, smoothed):
            known = labelled[block.cells]
            sites = np.flatnonzero(known.any(axis=1))
            if len(sites):
                rows, latents = (own[sites] for own in np.broadcast_arrays(*block.cells))
                own = np.searchsorted(cells, (rows * width + latents)[known[sites]])
                self.seen.append(Seen(block, sites, known[sites], picks[:, own]))
        self.nbytes = 4 * picks.data.nbytes  # values and indices, whole and in blocks

    @cached_property
    def groups(self) -> list[tuple[Indices, list[Seen]]]:
        """The label components of each diagonal block of G, with the blocks that add to it."""
        if not any(seen.block.combined for seen in self.seen):
            return [(seen.picks.indices, [seen]) for seen in self.seen]
        touched = [np.unique(seen.picks.indices) for seen in self.seen]
        owners = np.repeat(np.arange(len(touched)), list(map(len, touched)))
        meets = sparse.csr_array((np.ones(len(owners)), (owners, np.concatenate(touched))))
        count, numbers = connected_components(meets @ meets.T)
        groups = [np.flatnonzero(numbers == number) for number in range(count)]
        return [(np.unique(meets[own].indices), [self.seen[i] for i in own]) for own in groups]

    @cached_property
    def side(self) -> int:
        """The size of the largest label-space system of an exact fit with a squared loss."""
        return max(
            len(labels) if own[0].block.combined else own[0].side for labels, own in self.groups
        )

    @cached_property
    def floats(self) -> float:
        """About how many numbers G and its factors take in an exact fit."""
        joint = sum(len(labels) ** 2 for labels, own in self.groups if own[0].block.combined)
        return _WITH_FACTORS * joint + sum(seen.floats for seen in self.seen)

    def join(self, grams: dict[Seen, Gram]) -> Gram:
        """G from that of each block's seen cells."""
        parts = []
        for labels, own in self.groups:
            if own[0].block.combined:
                terms = [(grams[seen].explicit(), seen.picks.tocsr()[labels]) for seen in own]
                parts.append(Part(terms[0][0].combine(terms).compact(), labels[None]))
            else:
                parts.append(Part(grams[own[0]], own[0].picks.indices[None]))
        in_order = len(parts) == 1 and (np.diff(parts[0].cells) > 0).all()
        return parts[0].gram if in_order else Separate(parts)
