"""The reduction of a problem whose K, M and E are matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.hilbert.laplacians import Graphs, Laplacian, laplacians
from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reduction import Reduction
from lmv.hilbert.reductions.separated import STIFF, Features, Separated
from lmv.kernels import Cells
from lmv.linalg.grams import Dense, Gram
from lmv.linalg.memory import require_memory
from lmv.linalg.triangles import BAD_KERNEL

SMALL = 64
"""Up to this many coefficients, finding a model's blocks costs more than it saves."""

Lift = Callable[[Array], Array]


def require_dense(size: int, labels: int) -> None:
    """Refuse K, M, a system and its factor, with E, T and G, if they cannot fit."""
    floats = 4 * size**2 + 3 * labels * (size + labels)
    require_memory(floats, f"A dense problem of {size:,} coefficients", "Use fewer points.")


class DenseReduction(Reduction):
    """`lift` gives the flat a that makes H zero. M may be None, and M and E sparse."""

    def __init__(self, gram: Array, manifold: Any, picks: Any, gamma_a: float, gamma_i: float):
        ratio = 0 if manifold is None else gamma_i / gamma_a
        stiffness = ratio and ratio * manifold.diagonal().max() * gram.trace()
        eliminate = _by_factors if stiffness > STIFF else _directly
        on_labels, self._lift = eliminate(gram, manifold, picks, ratio if stiffness else 0)
        super().__init__(on_labels, gamma_a, picks)

    def lift(self, beta: Array) -> Array:
        return self._lift(beta / self.divisor)


def _directly(gram: Array, manifold: Any, picks: Any, ratio: float) -> tuple[Gram, Lift]:
    """G and the map from β to a, by an LU solve with I + ratio · M K."""
    lifting = (picks.toarray() if sparse.issparse(picks) else picks).T
    if ratio:
        system = np.asarray(manifold @ gram)
        system *= ratio
        system.flat[:: len(gram) + 1] += 1
        lifting = np.linalg.solve(system, lifting)
    return Dense.symmetrised((picks @ gram) @ lifting), lifting.dot


def _by_factors(gram: Array, manifold: Any, picks: Any, ratio: float) -> tuple[Gram, Lift]:
    """G and the map from β to a, by symmetric factors, which stay accurate on a stiff problem."""
    features = Features(gram.copy(), np.ones(len(gram)))
    system = Separated([features], [Laplacian(manifold)], ratio, 0, stationary_up_to=np.inf)
    sites = np.flatnonzero(abs(picks).sum(axis=0))
    site_picks = picks[:, sites]
    on_labels = Dense.combine([(system.gram(sites), site_picks)])
    return on_labels, lambda beta: system.lift(sites, (beta @ site_picks)[:, None]).ravel()


@dataclass(frozen=True, eq=False)
class Matrices:
    """A model's K, M_W and M_B of (2.16) and E, on its flat a."""

    gram: Array
    within: Array
    between: Array
    picks: Array


def matrices(model: HilbertModel, pattern: Pattern, graphs: Graphs) -> Matrices:
    require_dense(model.size, len(pattern.rows))
    sample = model.sample
    rows, views, latents = np.nonzero(model.exists)
    components = model.combinations.components[latents]
    gram, within = np.zeros((2, model.size, model.size))
    for view, kernel in enumerate(model.kernels):
        index = np.flatnonzero(views == view)
        cells = Cells(sample.points[view], rows[index], latents[index], kernel.size)
        gram[np.ix_(index, index)] = kernel.matrix(cells, cells)
    if not np.isfinite(gram).all():
        raise InputError(BAD_KERNEL)
    for component in np.unique(components) if graphs else ():
        has = components == component
        component_graphs = model.graphs_of(component, graphs)
        by_view = laplacians(sample, np.unique(rows[has]), component_graphs, approximate=False)
        for view, laplacian in enumerate(by_view):
            index = np.flatnonzero(has & (views == view))
            within[np.ix_(index, index)] = laplacian @ np.eye(len(index))
    copies = (rows[:, None] == rows) & (latents[:, None] == latents)
    between = np.diag(copies.sum(axis=1)) - 1.0 * copies
    weights = model.combinations.weights[sample.regions[pattern.rows], pattern.outputs]
    picks = (pattern.rows[:, None] == rows) * weights[:, latents] * sample.shares[rows, views]
    return Matrices(gram, within, between, picks)


class SmallReduction(DenseReduction):
    """A whole model at once. `lift` gives a by row, view and latent function."""

    def __init__(self, model: HilbertModel, blocks: Matrices, setting: Regulariser) -> None:
        manifold = setting.gamma_w * blocks.within + setting.gamma_b * blocks.between
        super().__init__(blocks.gram, manifold, blocks.picks, setting.gamma_a, 1.0)
        self._model = model
        self._kernel = blocks.gram

    def lift(self, beta: Array) -> Array:
        return self._model.unflatten(super().lift(beta))

    def fitted(self, coef: Array) -> Array:
        values = self._model.unflatten(self._kernel @ coef[self._model.exists])
        return np.asarray(np.einsum("iv,ivo->io", self._model.sample.shares, values))

    def recall(self) -> float:
        return 1.0
