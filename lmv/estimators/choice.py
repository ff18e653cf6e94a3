"""What "auto" does: list the candidate settings, and pick one by leave-one-out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.labels import Labels
from lmv.hilbert.multiview.graphs import Graphs
from lmv.hilbert.multiview.setting import Setting
from lmv.hilbert.reduction import Reduction
from lmv.losses import ExpSquared, Loss
from lmv.progress import steps

CHOICE_ROWS = 2000
"""The choice looks at no more labelled rows than this."""

Gamma = float | Literal["auto"]

Rays = Mapping[float, Sequence[float]]
"""Values of γ_W by γ_W / γ_A, the likeliest first. Settings of one ratio share their factors."""

FOR_ANY_GRAPH: Rays = {
    1e8: (1e-2, 1, 1e-1, 10),
    1e5: (1e-4, 1e-2, 1e-5, 1e-3, 1e-1, 1),
    1e2: (1e-6, 1e-4, 1e-8, 1e-7, 1e-5, 1e-3, 1e-2, 1e-1),
}
FOR_REGRESSION: Mapping[str, Rays] = {"plain": FOR_ANY_GRAPH}
FOR_CLASSES: Mapping[str, Rays] = {
    "plain": {1e9: (1e-1, 1)},
    "smooth": {1e6: (1e-1, 1, 10)},
    "tight": {1e4: (1e-4, 1e-3, 1e-2)},
}
# A few landmarks cannot follow the rows' degrees, as a normalised Laplacian asks them to.
FOR_LANDMARKS = FOR_REGRESSION

_LEAST_GAMMA_A = 1e-10
_GAMMA_A = [1e-3, *(10 ** (k / 2) for k in range(2, -21, -1))]
_FEW_GAMMA_A = [1e-3, 1e-1, 1e-5, 1e-7]


@dataclass(frozen=True)
class Candidate:
    setting: Setting
    graph: str = "none"
    """The name of the setting's graph."""


@dataclass(frozen=True)
class Keywords:
    """What the user fixed or left to "auto"."""

    gamma_a: Gamma
    gamma_w: Gamma
    gamma_b: float
    graphs: Mapping[str, tuple[Graphs, Rays]]

    def candidates(self, size: float, pull: float) -> list[Candidate]:
        """Settings that respect the fixed keywords, the best guess first.

        The tables suit a kernel with 1 on its diagonal and the squared loss. Another kernel's
        `size` multiplies γ_A, and another loss's `pull` multiplies both.
        """
        found = [
            Candidate(Setting(a, w, self.gamma_b, graph), name)
            for name, (graph, rays) in (self.graphs.items() if self.gamma_w else ())
            for a, w in self._with_graph(rays, size, pull)
        ]
        # The last resort has no graph, unless γ_W is fixed: then it has the first one.
        last = Candidate(Setting(1.0, 0.0, self.gamma_b))
        if found and self.gamma_w != "auto":
            last = found[0]
            if self.gamma_a != "auto":
                return [last]
        # Fewer values are tried where each needs its own factors.
        tried = [
            _tidy(size * pull * a) for a in (_GAMMA_A if last.setting.supervised else _FEW_GAMMA_A)
        ]
        for a in tried if self.gamma_a == "auto" else [self.gamma_a]:
            found.append(replace(last, setting=replace(last.setting, gamma_a=a)))
        return list(dict.fromkeys(found))

    def _with_graph(self, rays: Rays, size: float, pull: float) -> Iterator[tuple[float, float]]:
        shared = self.gamma_a == "auto" and not self.gamma_b
        for ratio, values in rays.items():
            tried = [_tidy(pull * w) for w in (values if shared else values[:2])]
            for w in tried if self.gamma_w == "auto" else [self.gamma_w]:
                on_ray = _tidy(size * max(w / ratio, pull * _LEAST_GAMMA_A))
                yield on_ray if self.gamma_a == "auto" else self.gamma_a, w


def _tidy(value: float) -> float:
    """Without the rounding of a product, which `chosen_` would show."""
    return float(f"{value:.15g}")


def kernel_size(grams: Iterable[Array]) -> float:
    """The power of ten nearest to the typical k(x, x), from Gram matrices on a few points."""
    mean = np.mean([gram.diagonal().mean() for gram in grams])
    return float(10 ** np.round(np.log10(mean))) if mean > 0 else 1.0


def slope(labels: Labels) -> float:
    """How hard the losses pull at z = 0 on average, where the squared loss pulls with 1."""

    def pull(loss: Loss) -> float:
        own = abs(float(loss.gradient(np.ones(1), np.zeros(1))[0])) / 2 if loss.margin else 1.0
        return own or 1.0

    return float(labels.each(lambda group: pull(group.loss)).mean())


def sample(known: Mask, side: int) -> Mask:
    """The label components of a random set of rows, for a system of about `CHOICE_ROWS`.

    `known` has the labelled rows alone, and `side` is the size of the system for them all.
    """
    count = max(2, CHOICE_ROWS * len(known) // side)
    drawn = np.random.default_rng(0).permutation(len(known)) < count
    return np.repeat(drawn, known.sum(axis=1))


def choose(
    found: Sequence[Candidate],
    reduce: Callable[[Setting], Reduction],
    labels: Labels,
    outputs: Indices,
    points: Array,
) -> Candidate:
    """The candidate with the least leave-one-out squared error. A fold is a whole row.

    `outputs` has the output of each label component, and `points` the inputs of each labelled row.
    """
    folds, shift = np.repeat(_folds(points), labels.sizes), labels.count / slope(labels)
    # Signs are centred here alone: a squared error would charge a graph for their common offset,
    # which changes no class.
    signs = labels.each(lambda group: group.loss.margin)
    means = np.bincount(outputs, signs * labels.values) / np.maximum(np.bincount(outputs, signs), 1)
    values = labels.values - signs * means[outputs]
    robust = labels.each(lambda group: isinstance(group.loss, ExpSquared)) > 0
    for _ in range(4 if robust.any() else 1):
        missed = [
            reduce(candidate.setting).misses(shift, values, folds)
            for candidate in steps(found, "Choosing a setting")
        ]
        best = int(np.argmin([np.sum(miss**2) for miss in missed]))
        # These labels pull under the squared loss as the true ones do under the robust loss.
        z = values - missed[best]
        values = np.where(robust, z - labels.gradient(z) / 2, values)
    return found[best]


def _folds(points: Array) -> Indices:
    """A fold for each row. Rows with identical inputs share one, or a copy would predict them.

    Inputs that are repeated very often are levels of a design. New rows will fall on the same
    levels, so there each row is left out alone.
    """
    seen: dict[bytes, int] = {}
    table = np.nan_to_num(points, nan=np.inf) + 0.0  # −0.0 is 0.0
    groups = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in table])
    return np.arange(len(table)) if len(table) > min(len(seen), 10) * len(seen) else groups
