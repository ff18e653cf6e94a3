"""The probit posterior of each draw, and the decisions of their mixture."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import add

import numpy as np
from scipy.special import log_ndtr, logit, logsumexp

from lmv.arrays import Array, Indices
from lmv.gp.blocks.base import OutputBlock, Solve
from lmv.gp.sites import fitted_sites
from lmv.linalg.triangles import times_upper


class ClassBlock(OutputBlock):
    def solve(self) -> list[Solve]:
        self._require_memory(len(self._y))
        mixture = self._mixture
        signs = np.sign(self._y)
        each = fitted_sites(
            self._grams(), signs, self._points, mixture.cloud, mixture.noise, self._measures
        )
        solves = []
        for draw, (gram, y, noise, deviation) in enumerate(each):
            solves.append(Solve.of(gram, noise, y, mixture.noise))
            mixture.coef[draw, self._rows] = solves[-1].coef
            mixture.deviations[draw] = deviation
            mixture.site_noises[draw, self._rows] = noise
        return solves

    def predict(self, x: Array, groups: Indices) -> Array:
        """Decisions whose softmax is the probabilities. With two classes it is of ± the one.

        All rows get the usual deviation here, since their own is dear and only sharpens these.
        """
        margins = self._latent(x, groups) / self._mixture.deviations[:, None, None]
        odds = logsumexp(log_ndtr(margins), axis=0) - logsumexp(log_ndtr(-margins), axis=0)
        y = self._y
        if y.shape[1] == 1:
            odds = np.hstack([-odds, odds])
            y = np.hstack([-y, y])
        shares = (np.sum(y > 0, axis=0) + 0.5) / (len(y) + y.shape[1] / 2)
        # Evidence for one class against the rest is partly also the evidence against the others.
        # With K even classes, (K − 1) / K of it is its own, and never less than half.
        evidence = max(1 - shares @ shares, 0.5) * (odds - logit(shares))
        class_weights = np.where((y > 0).any(axis=0), y.max(axis=0), 1)
        logs = evidence + np.log(shares * class_weights)
        if len(self.outputs) == 1:
            return np.asarray(np.diff(logs) / 2)
        return np.asarray(logs - logsumexp(logs, axis=1, keepdims=True) + np.log(2))

    def sharpness(self, x: Array, groups: Indices) -> Array:
        """The usual deviation of a latent value over each row's own."""
        variances = reduce(add, (draws.diagonals(x) for draws, _ in self._terms))
        crosses = _summed(draws.matrices(x, groups) for draws, _ in self._terms)
        for variance, cross, root in zip(variances, crosses, self._roots, strict=True):
            explained = times_upper(cross, root)
            variance -= np.vecdot(explained, explained)
        own = self._usual_noise() + np.maximum(variances, 0).mean(axis=0)
        return np.asarray(np.sqrt(np.mean(self._mixture.deviations**2) / own[:, None]))

    def _systems(self) -> Iterator[tuple[Array, Array]]:
        return zip(self._grams(), self._mixture.site_noises[:, self._rows], strict=True)

    def _grams(self) -> Iterator[Array]:
        return _summed(draws.grams() for draws, _ in self._terms)


def _summed(terms: Iterable[Iterator[Array]]) -> Iterator[Array]:
    """Each draw's sum of the terms' matrices."""
    return (reduce(add, matrices) for matrices in zip(*terms, strict=True))
