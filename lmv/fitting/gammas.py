"""Setting each of γ_A and γ_W that is "auto".

By default γ_A follows from the noise that was learnt with the kernel, and γ_W is 0, since the
unlabelled rows act through the kernel. Otherwise the marginal likelihood chooses on a grid.
"""

from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from lmv.arrays import Array, Mask
from lmv.fitting.labelled import Labelled
from lmv.fitting.posed import LearntModel
from lmv.fitting.spec import HilbertSpec
from lmv.frozen import rounded
from lmv.gp.noise import likeliest_noise, profiled
from lmv.hilbert.model import HilbertModel, Pattern, Regulariser
from lmv.hilbert.reductions.assembly import reduce
from lmv.hilbert.reductions.placement import Placement
from lmv.hilbert.reductions.sizes import landmark_count
from lmv.hilbert.sample import Sample
from lmv.inputs.ordering import hash_order
from lmv.linalg.cache import Cache
from lmv.linalg.grams import Gram
from lmv.losses import Loss
from lmv.progress import steps

CHOICE_ROWS = 1000
"""The choice looks at no more labelled rows than this."""

_LEAST_NOISE = 1e-10  # as a share of the kernel's variance. Below it, rounding shows
_STIFFEST = 1e9  # the largest γ_W / γ_A at which rounding leaves the likelihood its digits
# The steps are coarse, since each pair of γ_A and γ_W takes a factorisation.
_DIVISORS = (1e2, 1e4, 1e6)  # of γ_A
_GRAPH_RATIOS = (0.0, 1.0, 1e2, 1e4, 1e6, 1e8)  # γ_W / γ_A


def regulariser_of(
    spec: HilbertSpec, sample: Sample, gamma_a: float, gamma_w: float, landmarks: int = 0
) -> Regulariser:
    """The regulariser with these weights, and with the spec's graphs and γ_B."""
    graphs = spec.structure.graphs(spec, sample.parts or sample) if gamma_w else ()
    graphs = graphs[:1] if sample.parts else graphs
    gamma_b = spec.gamma_b if sample.n_views > 1 else 0.0
    return Regulariser(gamma_a, gamma_w, gamma_b, graphs, landmarks, spec.search.seed)


class Regularisers:
    """The regularisers that one model may take, each with the landmarks that it needs.

    A fit that is too large for the memory is refused here.
    """

    def __init__(
        self, spec: HilbertSpec, model: HilbertModel, pattern: Pattern, cache: Cache
    ) -> None:
        uses_graph_penalty = bool(spec.gamma_w) and not spec.learns_graph_kernels
        self._unit = regulariser_of(spec, model.sample, 1.0, float(uses_graph_penalty))
        self.has_graphs = bool(self._unit.graphs)
        self._landmarks = {
            smoothed: landmark_count(
                model, pattern, replace(self._unit, gamma_w=smoothed), spec.landmarks, cache
            )
            for smoothed in ([True, False] if self.has_graphs else [False])
        }

    def at(self, gamma_a: float, gamma_w: float) -> Regulariser:
        unit = self._unit
        graphs = unit.graphs if gamma_w else ()
        landmarks = self._landmarks[gamma_w > 0]
        return Regulariser(gamma_a, gamma_w, unit.gamma_b, graphs, landmarks, unit.seed)


def choose_regulariser(
    spec: HilbertSpec, learnt: LearntModel, labelled: Labelled, cache: Cache
) -> Regulariser:
    """The regulariser with the spec's γ_A and γ_W, or the likeliest where they are "auto"."""
    allowed = Regularisers(spec, learnt.model, labelled.pattern, cache)
    gamma_a = spec.gamma_a
    gamma_w = spec.gamma_w if allowed.has_graphs else 0.0
    if gamma_a != "auto" and gamma_w != "auto":
        return allowed.at(gamma_a, gamma_w)
    ridge = replace(allowed.at(1.0, 0.0), gamma_b=0.0)
    likelihood = _MarginalLikelihood(learnt.model, labelled, ridge, cache)
    # A Gaussian process with noise σ² is the fit with γ_A = σ² · slope / l, for l labelled rows.
    slopes = labelled.labels.each(lambda group: likelihood.slope(group.loss))
    noise_per_gamma = np.count_nonzero(labelled.originals) / float(slopes.mean())
    if gamma_a == "auto":
        # What landmarks cannot follow is noise to them, so a learnt noise does not serve there.
        noise = None if 0 < ridge.landmarks < labelled.labels.count else learnt.noise
        largest = rounded((noise or likelihood.noise) / noise_per_gamma)
        if not (gamma_w or allowed.at(largest, 0.0).gamma_b):
            return allowed.at(largest, 0.0)
        # A graph or γ_B takes over some of the smoothing, so γ_A may be smaller.
        smaller = (rounded(largest / divisor) for divisor in _DIVISORS)
        least_noise = _LEAST_NOISE * likelihood.kernel_variance
        gammas = [largest, *(a for a in smaller if a * noise_per_gamma > least_noise)]
    else:
        gammas = [gamma_a]
    if gamma_w == "auto":
        candidates = [allowed.at(a, rounded(a * ratio)) for ratio in _GRAPH_RATIOS for a in gammas]
    else:
        usable = (a for a in gammas if a == gammas[0] or gamma_w <= _STIFFEST * a)
        candidates = [allowed.at(a, gamma_w) for a in usable]
    tried = steps(candidates, "Choosing a setting")
    costs = [likelihood.cost(candidate, noise_per_gamma) for candidate in tried]
    return candidates[int(np.argmin(costs))]


class _MarginalLikelihood:
    """The marginal likelihood of some of the labels. `ridge` is the regulariser of γ_A = 1 alone.

    Each part is computed on demand, since a learnt noise often leaves nothing to choose.
    """

    def __init__(
        self, model: HilbertModel, labelled: Labelled, ridge: Regulariser, cache: Cache
    ) -> None:
        self._model = model
        self._labelled = labelled
        self._ridge = ridge
        self._cache = cache

    def cost(self, regulariser: Regulariser, noise_per_gamma: float) -> float:
        """The negative log marginal likelihood, at the amplitude that suits the labels best."""
        reduction = reduce(self._model, self._pattern, regulariser, self._cache)
        return profiled(
            reduction.gram, noise_per_gamma * reduction.divisor / self._weights, self._y
        )

    def slope(self, loss: Loss) -> float:
        """The slope of this loss at a usual residual, as a share of the squared loss's."""
        if not loss.pinball:
            return loss.relative_slope
        # Blurred by normal noise, the kink has the curvature of the density there.
        return NormalDist().pdf(NormalDist().inv_cdf(loss.pinball)) / (2 * self._noise_deviation)

    @cached_property
    def kernel_variance(self) -> float:
        return float(self._gram.diagonal().mean()) or 1.0

    @cached_property
    def noise(self) -> float:
        """The likeliest noise variance, relative to the kernel."""
        return likeliest_noise(self._gram, self._y, weights=self._weights)

    @cached_property
    def _noise_deviation(self) -> float:
        """The noise's standard deviation in the labels' unit."""
        coef = self._gram.inverse(self.noise / self._weights).apply(self._y)
        return float(np.sqrt(self.noise * np.mean(self._y * coef))) or 1.0

    @cached_property
    def _gram(self) -> Gram:
        return reduce(self._model, self._pattern, self._ridge, self._cache).gram

    @cached_property
    def _kept(self) -> Mask:
        return _subsample(self._model, self._labelled, self._cache) & self._labelled.informative

    @cached_property
    def _weights(self) -> Array | float:
        weights = self._labelled.labels.weights
        return 1.0 if weights is None else weights[self._kept]

    @cached_property
    def _pattern(self) -> Pattern:
        return self._labelled.pattern.keep(self._kept)

    @cached_property
    def _y(self) -> Array:
        """The kept labels. Signs are centred here alone: their common offset changes no class."""
        labels = self._labelled.labels.keep(self._kept)
        outputs = self._pattern.outputs
        signs = labels.each(lambda group: group.loss.margin)
        means = np.bincount(outputs, signs * labels.values) / np.bincount(outputs, signs).clip(1)
        return np.asarray(labels.values - signs * means[outputs])


def _subsample(model: HilbertModel, labelled: Labelled, cache: Cache) -> Mask:
    """Flags the label components of some of the rows, for a system of about `CHOICE_ROWS`."""
    labels = labelled.labels
    if labels.size <= CHOICE_ROWS:
        return np.ones(labels.size, dtype=bool)
    side = max(labels.count, cache(Placement, model, labelled.pattern, False).side)
    turns = np.argsort(hash_order(labelled.examples.points))
    return np.repeat(turns < max(2, CHOICE_ROWS * labels.count // side), labels.sizes)
