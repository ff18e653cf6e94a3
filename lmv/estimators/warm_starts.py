"""The last group-lasso fit for each of a few problems, so that a sweep over α shares one path."""

import hashlib
from collections import OrderedDict

import numpy as np

from lmv.arrays import Array
from lmv.banach.problem import Fit, Problem

_ENTRIES = 32
_NUMBERS = 2**25


class WarmStarts:
    """For problems on the same inputs with the same kernel. The oldest fits leave first."""

    def __init__(self) -> None:
        self._fits: OrderedDict[bytes, Fit] = OrderedDict()

    def take(self, key: bytes) -> Fit | None:
        return self._fits.pop(key, None)

    def put(self, key: bytes, fit: Fit) -> None:
        self._fits[key] = fit
        while len(self._fits) > max(1, min(_ENTRIES, _NUMBERS // fit.dual.size)):
            self._fits.popitem(last=False)

    @staticmethod
    def key(problem: Problem, y: Array) -> bytes:
        """All that sets a problem apart, but for α."""
        space = problem.space
        coupling = None if space.coupling is None else space.coupling.tolist()
        words = repr((y.shape, space.p, coupling, problem.loss, problem.fit_intercept))
        digest = hashlib.sha256(words.encode())
        digest.update(np.ascontiguousarray(y).data)
        return digest.digest()
