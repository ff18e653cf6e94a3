"""K and M of a localised model, split into the blocks that neither of them links."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices
from lmv.hilbert.dense import reduce_blocks, require_room
from lmv.hilbert.localised.function import KernelExpansion
from lmv.hilbert.localised.pieces import Piece, join_pieces, linked_labels
from lmv.hilbert.reduction import Reduction
from lmv.kernels import Cells
from lmv.kernels.localised import LocalisedKernel, ScalarTerm
from lmv.linalg.memory import require_memory

SMALL = 64
"""Up to this many coefficients, finding the blocks costs more than it saves."""

Smoothing = Sequence[tuple[Indices, Any]]
"""M as its diagonal blocks: some cells, with a dense or sparse matrix on them."""

Reduced = tuple[Array, Callable[[Array], Array]]


class _Block:
    """Cells that form one system. Outputs with the same system share this object."""

    def __init__(self, kernel: LocalisedKernel, cells: Cells, manifold: Any) -> None:
        self.kernel, self.cells, self.manifold = kernel, cells, manifold
        self._kept: tuple[Indices, Array] | None = None

    def reduce(self, seen: Indices, gamma_a: float, gamma_i: float) -> Reduced:
        """G for a label on each of the cells `seen`, and the map from β to the coefficients."""
        units = _selection(seen, len(self.cells))
        if self.manifold is None or not gamma_i:
            return self._gram(seen) / gamma_a, lambda beta: beta @ units / gamma_a
        gram = self._gram(np.arange(len(self.cells)))
        reduction = reduce_blocks(gram, self.manifold, units, gamma_a, gamma_i)
        return reduction.matrix(), reduction.lift

    def _gram(self, which: Indices) -> Array:
        if self._kept is None or not np.array_equal(self._kept[0], which):
            self._kept = which, self.kernel(self.cells[which])
        return self._kept[1]


class Assembly:
    """A resolved kernel and a regulariser on some cells. It knows no label and no γ."""

    def __init__(self, kernel: LocalisedKernel, cells: Cells, smoothing: Smoothing) -> None:
        self.kernel, self.cells, self.smoothing = kernel, cells, smoothing

    @cached_property
    def gram(self) -> Array:
        """K as one matrix."""
        return self.kernel(self.cells)

    @cached_property
    def manifold(self) -> Any:
        """M as one matrix, or None."""
        return _joined(self.smoothing, len(self.cells)) if self.smoothing else None

    def values(self, coef: Array) -> Array:
        """K a."""
        if len(self.cells) <= SMALL:
            return self.gram @ coef
        return KernelExpansion(self.kernel, self.cells, coef)(self.cells)

    def reduce(self, picks: Any, gamma_a: float, gamma_i: float) -> Reduction:
        """The reduction for E = `picks`. `lift` gives a coefficient for each cell."""
        if len(self.cells) <= SMALL:
            return reduce_blocks(self.gram, self.manifold, picks, gamma_a, gamma_i)
        picks = sparse.csr_array(picks)
        pieces: list[Piece] = []
        done: dict[tuple[_Block, bytes], Reduced] = {}
        for basis, block, seen, weights in self._seen(picks):
            if (key := (block, seen.tobytes())) not in done:
                done[key] = block.reduce(seen, gamma_a, gamma_i)
            pieces.append(Piece(weights, *done[key], basis))
        return join_pieces(pieces, picks, gamma_a)

    def require_room(self, picks: Any) -> None:
        """Refuse, without building them, systems that `reduce` could not hold in memory."""
        if len(self.cells) > SMALL:
            self._seen(sparse.csr_array(picks))

    def _seen(
        self, picks: sparse.csr_array
    ) -> list[tuple[sparse.csr_array, _Block, Indices, sparse.csr_array]]:
        """Each block that a label sees, with its basis, the cells seen and their weights."""
        found = []
        for basis, block in self._blocks:
            weights = picks @ basis
            seen = np.unique(weights.indices).astype(np.intp)
            if len(seen):
                smoothed = block.manifold is not None
                require_room(len(block.cells) if smoothed else len(seen), len(seen), smoothed)
                found.append((basis, block, seen, weights[:, seen]))
        linked_labels([weights for *_, weights in found])
        return found

    @cached_property
    def _blocks(self) -> list[tuple[sparse.csr_array, _Block]]:
        """Each block, with the orthonormal columns that place it among all cells."""
        links = self.kernel.links()
        for which, _ in self.smoothing:
            outputs = np.unique(self.cells.outputs[which])
            links[outputs[:, None], outputs] = True
        groups = connected_components(links)[1][self.cells.outputs]
        known: list[tuple[object, _Block]] = []
        blocks = []
        for group in np.unique(groups):
            for basis, key, block in self._split(np.flatnonzero(groups == group)):
                block = next((twin for other, twin in known if other == key), block)
                known.append((key, block))
                blocks.append((basis, block))
        return blocks

    def _split(self, which: Indices) -> Iterator[tuple[sparse.csr_array, object, _Block]]:
        """The blocks of linked cells, each with a key that equal blocks share.

        Where K = k ⊗ B and M = L ⊗ I, the eigenvectors of B part the outputs.
        """
        cells, place = self.cells[which], _selection(which, len(self.cells)).T.tocsr()
        smoothing = [
            (np.searchsorted(which, part), matrix)
            for part, matrix in self.smoothing
            if part[0] in which
        ]
        term = _separable(self.kernel, cells, smoothing)
        if term is None:
            manifold = _joined(smoothing, len(which)) if smoothing else None
            yield place, object(), _Block(self.kernel, cells, manifold)
            return
        laplacian = smoothing[0][1] if smoothing else None
        single = Cells.of(cells.points, np.ones((len(cells.points), 1)))
        values, vectors = np.linalg.eigh(term.coupling)
        for value, vector in zip(np.maximum(values, 0), vectors.T, strict=True):
            scaled = ScalarTerm(np.arange(1), term.kernel, np.array([[value]]))
            basis = place @ sparse.kron(sparse.eye_array(len(single)), vector[:, None], "csr")
            key = term.kernel, value, cells.points.tobytes(), id(laplacian)
            yield basis, key, _Block(LocalisedKernel((scaled,), 1), single, laplacian)


def _separable(kernel: LocalisedKernel, cells: Cells, smoothing: Smoothing) -> ScalarTerm | None:
    """k B, if that is the kernel here and all points have the same outputs and the same graph."""
    outputs, points = cells.outputs[cells.rows == 0], len(cells.points)
    terms = [term for term in kernel.terms if np.isin(term.outputs, cells.outputs).any()]
    # Without a graph only the labelled cells enter, and rotating outputs would add to them.
    alike = len(smoothing) == len(outputs) or (len(outputs) == 1 and not smoothing)
    if not (
        alike
        and len(terms) == 1
        and isinstance(term := terms[0], ScalarTerm)
        and np.array_equal(cells.outputs, np.tile(outputs, points))
        and all(matrix is smoothing[0][1] for _, matrix in smoothing)
    ):
        return None
    own = [term.outputs.tolist().index(output) for output in outputs]
    return ScalarTerm(outputs, term.kernel, term.coupling[np.ix_(own, own)])


def _selection(which: Indices, size: int) -> sparse.csr_array:
    """These rows of the identity."""
    entries = np.ones(len(which)), which, np.arange(len(which) + 1)
    return sparse.csr_array(entries, shape=(len(which), size))


def _joined(smoothing: Smoothing, size: int) -> Any:
    if size > SMALL and all(sparse.issparse(matrix) for _, matrix in smoothing):
        return sum((rows := _selection(i, size)).T @ matrix @ rows for i, matrix in smoothing)
    require_memory(2 * size**2, f"A dense graph on {size:,} values", "Use fewer points.")
    manifold = np.zeros((size, size))
    for which, matrix in smoothing:
        manifold[which[:, None], which] = matrix.toarray() if sparse.issparse(matrix) else matrix
    return manifold
