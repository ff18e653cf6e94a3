"""What "auto" does: list the candidate settings, and pick one by leave-one-out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.estimators.labelled import Labelled
from lmv.hilbert.labels import Labels
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import HilbertModel, Regulariser
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.placement import Placement
from lmv.linalg.cache import Cache
from lmv.losses import Loss
from lmv.progress import steps
from lmv.validation import tied_rows

CHOICE_ROWS = 2000
"""The choice looks at no more labelled rows than this."""

Gamma = float | Literal["auto"]

Rays = Mapping[float, Sequence[float]]
"""Values of γ_W by γ_W / γ_A, the likeliest first. Settings of one ratio share their factors."""

NamedGraphs = Mapping[str, tuple[Graphs, Rays]]

Candidates = list[tuple[Regulariser, str]]
"""Settings, each with the name of its graph."""

FOR_ANY_GRAPH: Rays = {
    1e8: (1e-2, 1, 1e-1, 10),
    1e5: (1e-4, 1e-2, 1e-5, 1e-3, 1e-1, 1),
    1e2: (1e-6, 1e-4, 1e-8, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1),
}
FOR_CLASSES: Mapping[str, Rays] = {
    "plain": {1e9: (1e-1, 1)},
    "smooth": {1e6: (1e-1, 1, 10)},
    "tight": {1e4: (1e-4, 1e-3, 1e-2)},
}
"""The graphs that "auto" tries for a classifier. A fixed γ_W takes the first."""

_LEAST_GAMMA_A = 1e-10
_GAMMA_A = [1e-3, *(10 ** (k / 2) for k in range(2, -21, -1))]
_FEW_GAMMA_A = [1e-3, 1e-1, 1e-5, 1e-7]
_FEW_GAMMA_W = 2
_ROBUST_ROUNDS = 4  # of choosing, and then damping the labels that the choice misses by far
_REPEATS_OF_A_LEVEL = 10


def candidates(
    gamma_a: Gamma,
    gamma_w: Gamma,
    graphs: NamedGraphs,
    model: HilbertModel,
    labels: Labels,
    gamma_b: float,
) -> Candidates:
    """Settings that respect the fixed keywords, the best guess first.

    The tables suit a kernel with 1 on its diagonal and the squared loss. Another kernel's size
    multiplies γ_A, and another loss's slope multiplies both.
    """
    if gamma_a != "auto" and gamma_w != "auto":
        name, (graph, _) = next(iter(graphs.items()), ("none", ((), {})))
        return [(Regulariser(gamma_a, gamma_w if graph else 0.0, gamma_b, graph), name)]
    size, slope = model.kernel_size if gamma_a == "auto" else 1.0, _slope(labels)

    def along(rays: Rays) -> Iterator[tuple[float, float]]:
        # Fewer values are tried, here and below, where each needs its own factors.
        shared = gamma_a == "auto" and not gamma_b
        for ratio, values in rays.items():
            tried = [_tidy(slope * w) for w in (values if shared else values[:_FEW_GAMMA_W])]
            for w in tried if gamma_w == "auto" else [gamma_w]:
                on_ray = _tidy(size * max(w / ratio, slope * _LEAST_GAMMA_A))
                yield on_ray if gamma_a == "auto" else gamma_a, w

    found = [
        (Regulariser(a, w, gamma_b, graph), name)
        for name, (graph, rays) in graphs.items()
        for a, w in along(rays)
    ]
    # The last resort has no graph, unless γ_W is fixed: then it has the first one.
    last, name = found[0] if found and gamma_w != "auto" else (Regulariser(1, 0.0, gamma_b), "none")
    tried = [_tidy(size * slope * a) for a in (_GAMMA_A if last.supervised else _FEW_GAMMA_A)]
    found += [(replace(last, gamma_a=a), name) for a in (tried if gamma_a == "auto" else [gamma_a])]
    return list(dict.fromkeys(found))


def _tidy(value: float) -> float:
    """Without the rounding of a product, which `chosen_` would show."""
    return float(f"{value:.15g}")


def _slope(labels: Labels) -> float:
    """The losses' mean slope at z = 0, as a share of the squared loss's."""

    def slope(loss: Loss) -> float:
        own = abs(float(loss.gradient(np.ones(1), np.zeros(1))[0])) / 2 if loss.margin else 1.0
        return own or 1.0

    return float(labels.each(lambda group: slope(group.loss)).mean())


def choose(
    found: Candidates, model: HilbertModel, labelled: Labelled, cache: Cache
) -> tuple[Regulariser, str]:
    """The candidate with the least leave-one-out squared error. A fold is a whole row."""
    kept = _drawn(model, labelled, cache) & labelled.trusted
    labels, pattern = labelled.labels.keep(kept), labelled.pattern.keep(kept)
    points = np.hstack([own[np.unique(pattern.rows)] for own in model.sample.points])
    folds, shift = np.repeat(_folds(points), labels.sizes), labels.count / _slope(labels)
    # Signs are centred here alone: a squared error would charge a graph for their common offset,
    # which changes no class.
    signs, outputs = labels.each(lambda group: group.loss.margin), pattern.outputs
    means = np.bincount(outputs, signs * labels.values) / np.maximum(np.bincount(outputs, signs), 1)
    values = labels.values - signs * means[outputs]
    robust = labels.each(lambda group: group.loss.robust) > 0
    for _ in range(_ROBUST_ROUNDS if robust.any() else 1):
        missed = [
            reduce(model, pattern, setting, cache).inverse(shift).misses(values, folds)
            for setting, _ in steps(found, "Choosing a setting")
        ]
        best = int(np.argmin([np.sum(miss**2) for miss in missed]))
        # Under the squared loss, these labels have the gradient that the true ones have now.
        z = values - missed[best]
        values = np.where(robust, z - labels.gradient(z) / 2, values)
    return found[best]


def _drawn(model: HilbertModel, labelled: Labelled, cache: Cache) -> Mask:
    """The label components of a random set of rows, for a system of about `CHOICE_ROWS`."""
    rows = side = labelled.labels.count
    if labelled.labels.size > CHOICE_ROWS:
        placement = cache(Placement, model, labelled.pattern, False)
        coupled = [seen.side for seen in placement.seen if seen.block.coupling is not None]
        side = max([rows, *coupled])
    drawn = np.random.default_rng(0).permutation(rows) < max(2, CHOICE_ROWS * rows // side)
    return np.repeat(drawn, labelled.labels.sizes)


def _folds(points: Array) -> Indices:
    """A fold for each row. Rows with identical inputs share one, or a copy would predict them.

    Inputs that are repeated very often are levels of a design. New rows will fall on the same
    levels, so there each row is left out alone.
    """
    units = tied_rows(points)
    distinct = units.max() + 1
    are_levels = len(points) > min(distinct, _REPEATS_OF_A_LEVEL) * distinct
    return np.arange(len(points)) if are_levels else units
