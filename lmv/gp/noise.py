"""The noise that goes with a fixed kernel, whose size is left to the labels."""

import math
from functools import cache as memoised

from lmv.arrays import Array
from lmv.linalg.grams import Gram

_DECADES = range(-9, 3)  # of the noise beside the kernel's size
_USUAL, _SPREAD = -1.0, 1.5  # the normal prior of that decade


def profiled(gram: Gram, noise: Array | float, y: Array) -> float:
    """Minus the log evidence of each row of y, at the size of G + noise that suits them best."""
    inverse = gram.inverse(noise)
    square = float(y.ravel() @ inverse.apply(y).ravel())
    if square <= 0:  # labels that are all equal say nothing
        return math.inf if y.any() else 0.0
    return (y.size * math.log(square) + y.size // gram.size * inverse.log_determinant()) / 2


def likeliest_noise(gram: Gram, y: Array, slack: float = 0, weights: Array | float = 1.0) -> float:
    """To an eighth of a decade. With `slack`, the largest within so many nats of that."""
    size = float(gram.diagonal().mean()) or 1.0

    @memoised
    def cost(decade: float) -> float:
        return (
            profiled(gram, size * 10**decade / weights, y) + ((decade - _USUAL) / _SPREAD) ** 2 / 2
        )

    best: float = min(_DECADES, key=cost)
    for step in (0.5, 0.25, 0.125):
        best = min((best, best - step, best + step), key=cost)
    limit = cost(best) + slack
    for step in (1, 0.5, 0.25, 0.125) if slack else ():
        while best < _DECADES[-1] and cost(best + step) <= limit:
            best += step
    return float(size * 10**best)
