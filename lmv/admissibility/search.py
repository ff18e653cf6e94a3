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
    sides = np.column_stack([box.low, box.high])
    rng = np.random.default_rng(seed)
    for size in range(1, max_points + 1):
        sets = (_draw(box, size, attempt, rng) for attempt in range(tries))
        tried = [Counterexample(x, lebesgue_constant(kernel, x, sides, p=p)) for x in sets]
        refuting = [case for case in tried if case.check.verdict == "not_admissible"]
        if refuting:
            return max(refuting, key=lambda case: case.check.lower)
    return None


def _search_box(kernel: object, domain: ArrayLike | None) -> Box:
    if domain is None:
        domain = interval_of(kernel) or (0, 1)
    shape = np.shape(np.asarray(domain, dtype=object))
    return as_box(domain, shape[0] if len(shape) == 2 else 1, None)


def _draw(box: Box, size: int, attempt: int, rng: np.random.Generator) -> Array:
    """A random point set. Attempts cycle through spread points, a cluster, and two in corners.

    Clusters are from one to a ten-thousandth of the box wide. A kernel's scale is not known, and
    close points far from an end are where extrapolation overshoots.
    """
    columns = len(box.low)
    width = 10 ** rng.uniform(-4, 0) if attempt % 4 else 1.0
    corner = rng.integers(2, size=columns)
    corner[0] = attempt % 2
    position = rng.random(columns) if attempt % 4 < 2 else corner
    in_unit_cube = position * (1 - width) + width * rng.random((size, columns))
    return np.unique(box.place(in_unit_cube), axis=0)
