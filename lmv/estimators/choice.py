"""The γ that learning has not settled, by the evidence of the whole model."""

from dataclasses import replace
from functools import cached_property
from statistics import NormalDist
from typing import Literal

import numpy as np

from lmv.arrays import Array, Mask
from lmv.estimators.labelled import Labelled
from lmv.estimators.posed import Described
from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.placement import Placement
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.kernels.cloud import shuffled
from lmv.learning.evidence import tidy
from lmv.learning.noise import likeliest_noise, profiled
from lmv.linalg.cache import Cache
from lmv.linalg.grams import Gram
from lmv.losses import Loss
from lmv.progress import steps

CHOICE_ROWS = 1000
"""The choice looks at no more labelled rows than this."""

Gamma = float | Literal["auto"]

_LEAST = 1e-10  # the noise, beside the kernel, below which rounding shows
_STIFFEST = 1e9  # γ_W / γ_A, up to which rounding leaves the evidence its digits
# Coarse steps, since each pair takes a factorisation.
_SMALLER = (1e2, 1e4, 1e6)  # by which γ_A is divided
_GRAPH_RATIOS = (0.0, 1.0, 1e2, 1e4, 1e6, 1e8)  # γ_W / γ_A


class Settings:
    """The regularisers that one model may take. Each has the landmarks that it needs.

    `unit` has γ_A = 1, and γ_W = 1 if it has graphs. A fit too large for the memory is refused.
    """

    def __init__(
        self,
        model: HilbertModel,
        pattern: Pattern,
        unit: Regulariser,
        landmarks: int | str | None,
        cache: Cache,
    ) -> None:
        self._unit, self.has_graphs = unit, bool(unit.graphs)
        self._landmarks = {
            smoothed: landmark_count(
                model, pattern, replace(unit, gamma_w=smoothed), landmarks, cache
            )
            for smoothed in ([True, False] if unit.graphs else [False])
        }

    def at(self, gamma_a: float, gamma_w: float) -> Regulariser:
        unit, landmarks = self._unit, self._landmarks[gamma_w > 0]
        graphs = unit.graphs if gamma_w else ()
        return Regulariser(gamma_a, gamma_w, unit.gamma_b, graphs, landmarks, unit.seed)


def choose(
    described: Described,
    labelled: Labelled,
    settings: Settings,
    gamma_a: Gamma,
    gamma_w: Gamma,
    cache: Cache,
) -> Regulariser:
    gamma_w = gamma_w if settings.has_graphs else 0.0
    if gamma_a != "auto" and gamma_w != "auto":
        return settings.at(gamma_a, gamma_w)
    plain = replace(settings.at(1.0, 0.0), gamma_b=0.0)
    evidence = _Evidence(described.model, labelled, plain, cache)
    slopes = labelled.labels.each(lambda group: evidence.slope(group.loss))
    shift = np.count_nonzero(labelled.originals) / float(slopes.mean())
    if gamma_a == "auto":
        # What landmarks cannot follow is noise to them.
        noise = None if 0 < plain.landmarks < labelled.labels.count else described.noise
        first = tidy((noise or evidence.noise) / shift)
        if not (gamma_w or settings.at(first, 0.0).gamma_b):
            return settings.at(first, 0.0)
        # A graph or γ_B takes over some of the smoothing.
        smaller = (tidy(first / ratio) for ratio in _SMALLER)
        tried = [first, *(a for a in smaller if a * shift > _LEAST * evidence.size)]
    else:
        tried = [gamma_a]
    if gamma_w == "auto":
        found = [settings.at(a, tidy(a * ratio)) for ratio in _GRAPH_RATIOS for a in tried]
    else:
        found = [
            settings.at(a, gamma_w) for a in tried if a == tried[0] or gamma_w <= _STIFFEST * a
        ]
    costs = [evidence.cost(own, shift) for own in steps(found, "Choosing a setting")]
    return found[int(np.argmin(costs))]


class _Evidence:
    """Of some of the labels. `plain` is the setting with γ_A = 1 alone.

    Each part is found on demand, since a learnt noise often leaves nothing to choose.
    """

    def __init__(
        self, model: HilbertModel, labelled: Labelled, plain: Regulariser, cache: Cache
    ) -> None:
        self._model, self._labelled, self._plain, self._cache = model, labelled, plain, cache

    def cost(self, setting: Regulariser, shift: float) -> float:
        """Minus its logarithm, at the size of G that suits the labels best."""
        reduction = reduce(self._model, self._pattern, setting, self._cache)
        return profiled(reduction.gram, shift * reduction.divisor, self._y)

    def slope(self, loss: Loss) -> float:
        """Of this loss at a usual residual, as a share of the squared loss's."""
        if not loss.pinball:
            return loss.relative_slope
        # Its kink, blurred by normal noise, bends as the density there.
        return NormalDist().pdf(NormalDist().inv_cdf(loss.pinball)) / (2 * self._deviation)

    @cached_property
    def size(self) -> float:
        return float(self._gram.diagonal().mean()) or 1.0

    @cached_property
    def noise(self) -> float:
        return likeliest_noise(self._gram, self._y)

    @cached_property
    def _deviation(self) -> float:
        """Of that noise, in the labels' unit."""
        beta = self._gram.inverse(self.noise).apply(self._y)
        return float(np.sqrt(self.noise * np.mean(self._y * beta))) or 1.0

    @cached_property
    def _gram(self) -> Gram:
        return reduce(self._model, self._pattern, self._plain, self._cache).gram

    @cached_property
    def _kept(self) -> Mask:
        return _drawn(self._model, self._labelled, self._cache) & self._labelled.telling

    @cached_property
    def _pattern(self) -> Pattern:
        return self._labelled.pattern.keep(self._kept)

    @cached_property
    def _y(self) -> Array:
        """Signs are centred here alone: their common offset changes no class."""
        labels, outputs = self._labelled.labels.keep(self._kept), self._pattern.outputs
        signs = labels.each(lambda group: group.loss.margin)
        means = np.bincount(outputs, signs * labels.values) / np.bincount(outputs, signs).clip(1)
        return np.asarray(labels.values - signs * means[outputs])


def _drawn(model: HilbertModel, labelled: Labelled, cache: Cache) -> Mask:
    """The label components of some of the rows, for a system of about `CHOICE_ROWS`."""
    rows, size = labelled.labels.count, labelled.labels.size
    if size <= CHOICE_ROWS:
        return np.ones(size, dtype=bool)
    side = max(rows, cache(Placement, model, labelled.pattern, False).side)
    turns = np.argsort(shuffled(labelled.examples.points))
    return np.repeat(turns < max(2, CHOICE_ROWS * rows // side), labelled.labels.sizes)
