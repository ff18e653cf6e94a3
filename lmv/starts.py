"""Latin-hypercube starts, and the best of them. Start i depends on the seed and i alone."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from lmv.arrays import Array
from lmv.rules import whole
from lmv.solution import BLOCK, TIE, Starts

STARTS = whole(1, 10_000_000)
T = TypeVar("T")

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


def first_values(
    starts: range, seed: int, labels: Array, box: tuple[Array, Array], guess: Array | None
) -> Array:
    """Each start's z, in a box that holds every global minimiser. The first takes the `guess`.

    Most take the part between zero and the labels, where the best basin is hit more often.
    """
    reach = float(np.abs(labels).max()) or 1.0
    near, far, low, high = (np.clip(z, *box) for z in (0.0, labels, -reach, reach))
    unit = unit_starts(starts, seed, len(labels))
    numbers = np.array(starts)[:, None]
    close = numbers % _CLOSE_EVERY == _CLOSE_FIRST
    unit = np.where(close, 1 - _CLOSE * unit, unit)
    has_turn = (np.arange(len(labels)) + numbers // _WIDE_EVERY * _FEW) % len(labels) < _FEW
    wide = (numbers % _WIDE_EVERY == _WIDE_FIRST) & has_turn
    z = np.where(wide, low + unit * (high - low), near + unit * (far - near))
    return z if guess is None else np.where(numbers == 0, guess, z)


def best_start(
    run: Callable[[range], Iterable[tuple[T, Starts]]], starts: range, earlier: Starts | None = None
) -> tuple[T, Starts]:
    """The end of the best start, as a batch of one, and the outcomes of all.

    Only the batch with the lowest objective is kept. A winner from elsewhere runs again.
    """
    parts = [] if earlier is None else [earlier[: len(starts)]]
    first = sum(map(len, parts))
    kept, held, lowest = None, range(0), np.inf
    for ends, outcomes in run(starts[first:]) if first < len(starts) else []:
        least = outcomes.objective[outcomes.best]
        if kept is None or least < lowest - TIE * abs(lowest):
            kept, held, lowest = ends, range(first, first + len(outcomes)), least
        parts.append(outcomes)
        first += len(outcomes)
    outcomes = parts[0] if len(parts) == 1 else Starts.join(parts)
    winner = outcomes.best
    if kept is None or winner not in held:
        held = range(winner, winner + 1)
        [(kept, _)] = run(held)
    place = held.index(winner)
    return cast(T, cast(Any, kept)[place : place + 1]), outcomes
