"""The labelled cells of each block, and G assembled from the blocks' own matrices."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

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
class LabelledBlock:
    """A block, with those of its cells that enter some label."""

    block: Block
    sites: Indices
    known: Mask
    """Which columns enter a label, at each of the `sites`."""
    picks: sparse.csc_array
    """The weight of each such cell in each label component."""

    @property
    def is_grid(self) -> bool:
        """Whether its G is a `Kronecker`, in an exact fit without graphs."""
        block = self.block
        return block.coupling is not None and len(block.coupling) >= MANY and not block.combined

    @property
    def side(self) -> int:
        """The size of its largest system under a squared loss. With gaps, that is a joint one."""
        joint = self.block.coupling is not None and not self.known.all()
        return int(self.known.sum()) if joint else len(self.sites)

    @property
    def floats(self) -> float:
        """About how many numbers its G and the factors take."""
        if self.block.coupling is not None:
            return 2.0 * self.known.size * len(self.sites) + _WITH_FACTORS * self.side**2
        sizes = [int(self.known[:, columns[0]].sum()) for columns in alike_outputs(self.known)]
        return self.side**2 + (_WITH_FACTORS - 1.0) * sum(size**2 for size in sizes)


class LabelGroup(NamedTuple):
    """One diagonal block of G: its label components, and the model's blocks that add to it."""

    labels: Indices
    members: list[LabelledBlock]

    @property
    def combined(self) -> bool:
        """Whether its labels combine cells. If they do not, it has one member."""
        return self.members[0].block.combined


class Placement:
    """E, block by block. Blocks that no combination joins stay apart in label space too."""

    def __init__(self, model: HilbertModel, pattern: Pattern, smoothed: bool) -> None:
        self.model = model
        sample = model.sample
        _, outputs, width = model.combinations.weights.shape
        every = sparse.csr_array(model.combinations.weights.reshape(-1, width))
        weights = every[sample.regions[pattern.rows] * outputs + pattern.outputs].tocoo()
        flat = pattern.rows[weights.row] * width + weights.col
        cells, columns = np.unique(flat, return_inverse=True)
        picks = sparse.csc_array((weights.data, (weights.row, columns)))
        lengths = np.linalg.norm(sample.shares[cells // width], axis=1)
        self.picks = sparse.csc_array(picks.multiply(lengths))
        """E with each cell's views merged into one column, which preserves ‖Eᵀ v‖."""
        has_label = np.zeros((sample.n_rows, width), dtype=bool)
        has_label.flat[cells] = True
        self.labelled_blocks: list[LabelledBlock] = []
        for block in split(model, smoothed):
            known = has_label[block.cells]
            sites = np.flatnonzero(known.any(axis=1))
            if len(sites):
                rows, latents = (index[sites] for index in np.broadcast_arrays(*block.cells))
                used = np.searchsorted(cells, (rows * width + latents)[known[sites]])
                labelled = LabelledBlock(block, sites, known[sites], picks[:, used])
                self.labelled_blocks.append(labelled)
        self.nbytes = 4 * picks.data.nbytes  # values and indices, whole and in blocks

    @cached_property
    def groups(self) -> list[LabelGroup]:
        """The diagonal blocks of G. Model blocks that share a label component fall in one."""
        blocks = self.labelled_blocks
        if not any(labelled.block.combined for labelled in blocks):
            return [LabelGroup(labelled.picks.indices, [labelled]) for labelled in blocks]
        touched = [np.unique(labelled.picks.indices) for labelled in blocks]
        owners = np.repeat(np.arange(len(touched)), list(map(len, touched)))
        incidence = sparse.csr_array((np.ones(len(owners)), (owners, np.concatenate(touched))))
        count, numbers = connected_components(incidence @ incidence.T)
        groups = []
        for number in range(count):
            members = np.flatnonzero(numbers == number)
            labels = np.unique(incidence[members].indices)
            groups.append(LabelGroup(labels, [blocks[i] for i in members]))
        return groups

    @cached_property
    def side(self) -> int:
        """The size of the largest label-space system of an exact fit with a squared loss."""
        return max(
            len(group.labels) if group.combined else group.members[0].side for group in self.groups
        )

    @cached_property
    def floats(self) -> float:
        """About how many numbers G and its factors take in an exact fit."""
        joint = sum(len(group.labels) ** 2 for group in self.groups if group.combined)
        return _WITH_FACTORS * joint + sum(labelled.floats for labelled in self.labelled_blocks)

    def join(self, grams: dict[LabelledBlock, Gram]) -> Gram:
        """The whole G, from the G on each block's labelled cells."""
        parts = []
        for group in self.groups:
            if group.combined:
                terms = [
                    (grams[member].explicit(), member.picks.tocsr()[group.labels])
                    for member in group.members
                ]
                parts.append(Part(terms[0][0].combine(terms).compact(), group.labels[None]))
            else:
                member = group.members[0]
                parts.append(Part(grams[member], member.picks.indices[None]))
        in_order = len(parts) == 1 and (np.diff(parts[0].cells) > 0).all()
        return parts[0].gram if in_order else Separate(parts)
