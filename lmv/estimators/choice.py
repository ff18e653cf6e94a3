"""The γ that learning has not settled, by the evidence of the whole model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache as memoised
from statistics import NormalDist
from typing import Literal

import numpy as np

from lmv.arrays import Mask
from lmv.estimators.labelled import Labelled
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import HilbertModel, Regulariser
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.placement import Placement
from lmv.kernels.cloud import shuffled
from lmv.learning.evidence import tidy
from lmv.learning.noise import likeliest_noise, profiled
from lmv.linalg.cache import Cache
from lmv.losses import Loss
from lmv.progress import steps

CHOICE_ROWS = 1000
"""The choice looks at no more labelled rows than this."""

Gamma = float | Literal["auto"]

_LEAST = 1e-10  # the noise, beside the kernel, below which rounding shows
_STIFFEST = 1e9  # γ_W / γ_A, up to which rounding leaves the evidence its digits


def choose(
    model: HilbertModel,
    labelled: Labelled,
    setting: Callable[[float, float], Regulariser],
    gammas: tuple[Gamma, Gamma],
    noise: float | None,
    cache: Cache,
) -> Regulariser:
    """`setting` makes one from γ_A and γ_W, and `noise` is what learning found, if it did."""
    gamma_a, gamma_w = gammas
    if gamma_a != "auto" and gamma_w != "auto":
        return setting(gamma_a, gamma_w)
    count, plain = labelled.labels.count, replace(setting(1.0, 0.0), gamma_b=0.0)
    evidence = memoised(lambda: _Evidence(model, labelled, cache))
    slope = _slope(labelled.labels, lambda: evidence().deviation(plain))
    shift = np.count_nonzero(labelled.originals) / slope
    if gamma_a == "auto":
        # What landmarks cannot follow is noise to them.
        noise = None if 0 < plain.landmarks < count else noise
        first = tidy((noise or evidence().noise(plain)) / shift)
        if not (gamma_w or setting(first, 0.0).gamma_b):
            return setting(first, 0.0)
        # A graph or γ_B takes over some of the smoothing.
        tried = [tidy(first / 100**step) for step in range(4)]
        tried = [a for a in tried if a == first or a * shift > _LEAST * evidence().size(plain)]
    else:
        tried = [gamma_a]
    if gamma_w == "auto":
        ratios = [0.0, *(100.0**step for step in range(5))]
        found = [setting(a, tidy(a * ratio)) for ratio in ratios for a in tried]
    else:
        found = [setting(a, gamma_w) for a in tried if a == tried[0] or gamma_w <= _STIFFEST * a]
    costs = [evidence().cost(own, shift) for own in steps(found, "Choosing a setting")]
    return found[int(np.argmin(costs))]


def pull(loss: Loss) -> float:
    """A margin loss's slope at z = 0, as a share of the squared loss's. Any other counts as 1."""
    return (loss.margin and abs(float(loss.gradient(np.ones(1), np.zeros(1))[0])) / 2) or 1.0


def _slope(labels: Labels, deviation: Callable[[], float]) -> float:
    """How hard the losses pull, as a share of what the squared loss would."""

    def slope(loss: Loss) -> float:
        if loss.pinball:  # its kink, blurred by normal noise, bends as the density there
            return NormalDist().pdf(NormalDist().inv_cdf(loss.pinball)) / (2 * deviation())
        return pull(loss)

    return float(labels.each(lambda group: slope(group.loss)).mean())


class _Evidence:
    """Minus the log evidence of some of the labels, at the size of G that suits them best."""

    def __init__(self, model: HilbertModel, labelled: Labelled, cache: Cache) -> None:
        self._model, self._cache = model, cache
        kept = _drawn(model, labelled, cache) & labelled.telling
        labels, self._pattern = labelled.labels.keep(kept), labelled.pattern.keep(kept)
        # Signs are centred here alone: their common offset changes no class.
        signs, outputs = labels.each(lambda group: group.loss.margin), self._pattern.outputs
        counts = np.maximum(np.bincount(outputs, signs), 1)
        self._y = (
            labels.values - signs * (np.bincount(outputs, signs * labels.values) / counts)[outputs]
        )

    def cost(self, setting: Regulariser, shift: float) -> float:
        reduction = reduce(self._model, self._pattern, setting, self._cache)
        return profiled(reduction.gram, shift * reduction.divisor, self._y)

    def size(self, plain: Regulariser) -> float:
        gram = reduce(self._model, self._pattern, plain, self._cache).gram
        return float(gram.diagonal().mean()) or 1.0

    def noise(self, plain: Regulariser) -> float:
        return likeliest_noise(reduce(self._model, self._pattern, plain, self._cache).gram, self._y)

    def deviation(self, plain: Regulariser) -> float:
        """Of that noise, in the labels' unit."""
        gram, noise = reduce(self._model, self._pattern, plain, self._cache).gram, self.noise(plain)
        return float(np.sqrt(noise * np.mean(self._y * gram.inverse(noise).apply(self._y)))) or 1.0


def _drawn(model: HilbertModel, labelled: Labelled, cache: Cache) -> Mask:
    """The label components of some of the rows, for a system of about `CHOICE_ROWS`."""
    rows, size = labelled.labels.count, labelled.labels.size
    if size <= CHOICE_ROWS:
        return np.ones(size, dtype=bool)
    side = max(rows, cache(Placement, model, labelled.pattern, False).side)
    turns = np.argsort(shuffled(labelled.examples.points))
    return np.repeat(turns < max(2, CHOICE_ROWS * rows // side), labelled.labels.sizes)
