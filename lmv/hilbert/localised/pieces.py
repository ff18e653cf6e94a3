"""A reduction put together from blocks of the coefficients that K and M do not link.

Each block adds a term to G. Labels that no block joins stay apart in label space too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices
from lmv.hilbert.dense import BlockReduction
from lmv.hilbert.reduction import Reduction
from lmv.linalg.grams import Dense
from lmv.linalg.memory import require_memory
from lmv.linalg.outputs import Part, Separate

ONE_MATRIX = 64
"""Up to this many label components, G is quicker as one matrix."""


@dataclass(frozen=True, eq=False)
class Piece:
    """One block, reduced to those of its cells that some label sees."""

    weights: sparse.csr_array
    """The weight of each such cell in each label component."""
    matrix: Array
    lift: Callable[[Array], Array]
    basis: sparse.csr_array
    """Takes the block's coefficients to those of the whole."""

    def term(self, labels: Indices) -> Array:
        """What this block adds to G among these label components."""
        weights = self.weights[labels]
        return np.asarray(weights @ (weights @ self.matrix).T)


def linked_labels(weights: Sequence[sparse.csr_array]) -> list[tuple[Indices, Indices]]:
    """The label components of each diagonal block of G, with the pieces that add to it.

    `weights` are those of the pieces. A block that cannot fit in memory is refused.
    """
    touched = np.array([np.diff(own.indptr) > 0 for own in weights])
    count, groups = connected_components(touched @ touched.T)
    if touched.shape[1] <= ONE_MATRIX:
        count, groups = 1, np.zeros_like(groups)
    blocks = []
    for group in groups == np.arange(count)[:, None]:
        labels = np.flatnonzero(touched[group].any(axis=0))
        require_memory(
            4 * len(labels) ** 2, f"A system of {len(labels):,} labels", "Use fewer labels."
        )
        blocks.append((labels, np.flatnonzero(group)))
    return blocks


def join_pieces(pieces: Sequence[Piece], picks: sparse.csr_array, gamma_a: float) -> Reduction:
    """The reduction of the whole problem, whose E is `picks`."""
    blocks = linked_labels([piece.weights for piece in pieces])
    alike: dict[object, tuple[Dense, list[Indices]]] = {}
    for labels, numbers in blocks:
        own = [pieces[number] for number in numbers]
        # Outputs with the same block and the same labelled rows share one factorisation.
        key = tuple((id(piece.matrix), *_contents(piece.weights[labels])) for piece in own)
        if key not in alike:
            alike[key] = Dense.symmetrised(np.asarray(sum(p.term(labels) for p in own))), []
        alike[key][1].append(labels)
    parts = [Part(gram, np.array(cells)) for gram, cells in alike.values()]

    def lift(beta: Array) -> Array:
        return np.asarray(sum(p.basis @ p.lift(beta @ p.weights) for p in pieces))

    gram = Separate(parts) if len(blocks) > 1 else parts[0].gram
    return BlockReduction(gram, lift, picks, gamma_a)


def _contents(matrix: sparse.csr_array) -> list[bytes]:
    return [array.tobytes() for array in (matrix.indptr, matrix.indices, matrix.data)]
