"""Latin-hypercube starts. Start i depends on the seed and i alone."""

import functools

import numpy as np

from lmv.arrays import Array
from lmv.hilbert.reduction import Objective
from lmv.hilbert.solvers.bounds import Bowl
from lmv.solution import BLOCK

_CLOSE_EVERY, _CLOSE_FIRST = 16, 2  # these starts stay close to the labels, as a narrow loss needs
_CLOSE = 0.1  # that is, within this share of the way to zero
_WIDE_EVERY, _WIDE_FIRST = 4, 3  # these let a few components, in turn, take either sign
_FEW = 16  # more would leave the labels on a loss's plateau
_CACHED = 256  # dimensions up to which a sweep's many problems share their hypercubes


def unit_starts(starts: range, seed: int, size: int) -> Array:
    """These starts' points in the unit cube. Each block of 64 is a Latin hypercube."""
    rows = _cached_rows if size <= _CACHED else _rows
    parts = []
    for origin in range(starts.start - starts.start % BLOCK, starts.stop, BLOCK):
        first, stop = max(starts.start - origin, 0), min(starts.stop - origin, BLOCK)
        parts.append(rows(int(seed), origin // BLOCK, size, first, stop))
    return np.concatenate(parts)


def _rows(seed: int, block: int, size: int, first: int, stop: int) -> Array:
    """Some rows of one hypercube. SciPy's would build them all, and a problem may be large."""
    stream = np.random.PCG64([seed, block])
    random = np.random.Generator(stream)
    cells = np.tile(np.arange(BLOCK, dtype=np.uint8), (size, 1))
    random.permuted(cells, axis=1, out=cells)
    stream.advance(first * size)
    return np.asarray(cells.T[first:stop] + random.random((stop - first, size))) / BLOCK


_cached_rows = functools.lru_cache(maxsize=256)(_rows)


def first_betas(objective: Objective, starts: range, seed: int) -> Array:
    """Each start's β: the ridge fit to a z drawn in the box that holds every global minimiser.

    Most take the part between zero and the labels, where the best basin is hit more often.
    """
    labels = objective.labels
    low, high = _box(objective)
    reach = float(np.abs(labels.values).max()) or 1.0
    near, far, low, high = (np.clip(z, low, high) for z in (0.0, labels.values, -reach, reach))
    unit = unit_starts(starts, seed, labels.size)
    numbers = np.array(starts)[:, None]
    close = numbers % _CLOSE_EVERY == _CLOSE_FIRST
    unit = np.where(close, 1 - _CLOSE * unit, unit)
    has_turn = (np.arange(labels.size) + numbers // _WIDE_EVERY * _FEW) % labels.size < _FEW
    wide = (numbers % _WIDE_EVERY == _WIDE_FIRST) & has_turn
    z = np.where(wide, low + unit * (high - low), near + unit * (far - near))
    if labels.guess is not None:
        z = np.where(numbers == 0, labels.guess, z)
    return objective.reduction.solve(objective.shift, z)


def _box(objective: Objective) -> tuple[Array, Array]:
    """The box for U = I(0). Losses with no floor take their tangents, or else a guess."""
    labels = objective.labels
    zero = np.zeros((1, labels.size))
    attained = labels.at_zero
    bowl = Bowl(labels.floor, zero[0])
    if not np.isfinite(bowl.least):
        bowl = Bowl.below(objective, objective.at(zero))
    if not np.isfinite(bowl.least):
        bowl = Bowl(attained - abs(attained) - 1, zero[0])
    return bowl.box(objective, attained)
