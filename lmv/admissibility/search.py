"""A search over point sets for one on which a kernel fails (A4)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lmv.admissibility.blocks import interval_of
from lmv.admissibility.domain import Box, as_box
from lmv.admissibility.lebesgue import lebesgue_constant
from lmv.admissibility.verdict import LebesgueCheck
from lmv.arrays import Array
from lmv.rules import whole


@dataclass(frozen=True, eq=False)
class Counterexample:
    """Points, as rows, and the check that refutes (A4) on them."""

    points: Array
    check: LebesgueCheck


def find_counterexample(
    kernel: object,
    domain: ArrayLike | None = None,
    *,
    p: float = 2,
    max_points: int = 6,
    tries: int = 48,
    seed: int = 0,
) -> Counterexample | None:
    """The worst of `tries` random sets, of the smallest size at which any has Λ > 1.

    None proves nothing. The domain is a pair, or a pair for each dimension; by default it is the
    kernel's interval, or else (0, 1).
    """
    whole(1).check("max_points", max_points)
    whole(1).check("tries", tries)
    whole(0).check("seed", seed)
    box = _search_box(kernel, domain)
    sides, rng = np.column_stack([box.low, box.high]), np.random.default_rng(seed)
    for size in range(1, max_points + 1):
        sets = (_draw(box, size, turn, rng) for turn in range(tries))
        tried = [Counterexample(x, lebesgue_constant(kernel, x, sides, p=p)) for x in sets]
        found = [each for each in tried if each.check.verdict == "not_admissible"]
        if found:
            return max(found, key=lambda each: each.check.lower)
    return None


def _search_box(kernel: object, domain: ArrayLike | None) -> Box:
    if domain is None:
        domain = interval_of(kernel) or (0, 1)
    shape = np.shape(np.asarray(domain, dtype=object))
    return as_box(domain, shape[0] if len(shape) == 2 else 1, None)


def _draw(box: Box, size: int, turn: int, rng: np.random.Generator) -> Array:
    """In turn: spread points, a cluster anywhere, and clusters in opposite corners.

    Clusters are from one to a ten-thousandth of the box wide. A kernel's scale is not known, and
    close points far from an end are where extrapolation overshoots.
    """
    columns = len(box.low)
    width = 10 ** rng.uniform(-4, 0) if turn % 4 else 1.0
    side = rng.integers(2, size=columns)
    side[0] = turn % 2
    corner = rng.random(columns) if turn % 4 < 2 else side
    return np.unique(box.place(corner * (1 - width) + width * rng.random((size, columns))), axis=0)
