"""A narrow upper bound on Λ for smooth kernels on a line, by branch and bound.

The Lebesgue function is the largest of the interpolants of ±1. Their second derivatives are
bounded, so on a cell of width h it exceeds its values at the two ends by at most bend · h²/8.
"""

import math

import numpy as np

from lmv.admissibility.cardinal import Cardinal
from lmv.admissibility.domain import Box
from lmv.arrays import Array
from lmv.kernels import Kernel

TOLERANCE = 1e-9
"""Cells are split until the bound is within this share of the highest value."""
WORK = 2e8
"""One round of splitting takes about this many multiplications at most."""
_PARTS = 16


def enclose(kernel: Kernel, cardinal: Cardinal, box: Box, witness: Array) -> tuple[float, Array]:
    """A true upper bound on Λ, and the witness or a higher point that was met on the way."""
    (column,), m = box.free, len(cardinal.points)
    norms = (math.sqrt(weight) * term.bend_norm() for weight, term in kernel.terms())
    bend = cardinal.gain() * math.hypot(*norms)
    if not math.isfinite(bend):
        return math.inf, witness
    upper, height = math.inf, cardinal.lebesgue(witness[None])[0]
    lefts, width = box.low[box.free], float(box.width[column])
    while 0 < len(lefts) * _PARTS * m * (m + 200) <= WORK:
        width /= _PARTS
        grid = lefts[:, None] + width * np.arange(_PARTS + 1)
        x = np.tile(box.low, (grid.size, 1))
        x[:, column] = np.minimum(grid.ravel(), box.high[column])
        values = cardinal.lebesgue(x).reshape(grid.shape)
        if values.max() > height:
            height, witness = values.max(), x[values.argmax()]
        bounds = np.maximum(values[:, 1:], values[:, :-1]) + bend * width * width / 8
        settled = height * (1 + TOLERANCE)
        upper, lefts = max(bounds.max(), settled), grid[:, :-1][bounds > settled]
    if math.isinf(upper):
        return upper, witness
    return float((upper + cardinal.doubt) / (1 - cardinal.doubt)), witness
