"""Where the starts of a search begin, and which of them ends best."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from lmv.arrays import Array
from lmv.errors import LimitError
from lmv.rules import one_of, whole
from lmv.solution import START_BLOCK, TIE, Starts

STARTS = whole(1, 10_000_000)
T = TypeVar("T")

# Every 16th start, from the number 2, stays within this share of the way from the labels to zero,
# as a narrow loss needs.
_CLOSE_EVERY = 16
_CLOSE_FIRST = 2
_CLOSE = 0.1
# Every 4th start, from the number 3, lets a few components in turn take either sign. More of them
# would leave the labels on a loss's plateau.
_WIDE_EVERY = 4
_WIDE_FIRST = 3
_FEW = 16
_CACHED = 256  # dimensions up to which a sweep's many problems share their points


def _latin(stream: np.random.PCG64, size: int, first: int, stop: int) -> Array:
    """Some rows of one hypercube. SciPy's would build them all, and a problem may be large."""
    cells = np.tile(np.arange(START_BLOCK, dtype=np.uint8), (size, 1))
    np.random.Generator(stream).permuted(cells, axis=1, out=cells)
    return np.asarray(cells.T[first:stop] + _random(stream, size, first, stop)) / START_BLOCK


def _sobol(stream: np.random.PCG64, size: int, first: int, stop: int) -> Array:
    from scipy.stats import qmc

    if size > qmc.Sobol.MAXDIM:
        raise LimitError(
            f"design: Sobol' points have at most {qmc.Sobol.MAXDIM:,} coordinates, and these "
            f'starts have {size:,}. Use design="latin".'
        )
    engine = qmc.Sobol(size, rng=np.random.Generator(stream))
    if first:
        engine.fast_forward(first)
    # SciPy warns if the first draw is not of a power of two, so that one takes a single point.
    return np.vstack([engine.random(1), engine.random(stop - first - 1)])


def _random(stream: np.random.PCG64, size: int, first: int, stop: int) -> Array:
    stream.advance(first * size)
    return np.random.Generator(stream).random((stop - first, size))


# Each design draws independent blocks of so many points, so a late start costs no more than an
# early one.
_DESIGNS = {
    "latin": (_latin, START_BLOCK),
    "sobol": (_sobol, 4096),
    "random": (_random, START_BLOCK),
}
DESIGN = one_of(*_DESIGNS)


@dataclass(frozen=True)
class StartDesign:
    """A point in the unit cube for each start, which does not depend on how many are run."""

    name: str = "latin"
    seed: int = 0

    def points(self, starts: range, size: int) -> Array:
        """The points of these starts, with `size` coordinates each."""
        length = _DESIGNS[self.name][1]
        rows = _cached_rows if size <= _CACHED else _rows
        parts = []
        for block in range(starts.start // length, (starts.stop - 1) // length + 1):
            first = max(starts.start - block * length, 0)
            stop = min(starts.stop - block * length, length)
            parts.append(rows(self, block, size, first, stop))
        return np.concatenate(parts)


def _rows(design: StartDesign, block: int, size: int, first: int, stop: int) -> Array:
    draw = _DESIGNS[design.name][0]
    return draw(np.random.PCG64([int(design.seed), block]), size, first, stop)


_cached_rows = functools.lru_cache(maxsize=64)(_rows)


def first_values(
    starts: range, design: StartDesign, labels: Array, box: tuple[Array, Array], guess: Array | None
) -> Array:
    """Each start's z, in a box that holds every global minimiser. The first takes the `guess`.

    Most take the part between zero and the labels, where the best basin is hit more often.
    """
    half_width = float(np.abs(labels).max()) or 1.0
    near, far, low, high = (np.clip(z, *box) for z in (0.0, labels, -half_width, half_width))
    unit = design.points(starts, len(labels))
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
    best_batch = None
    batch_starts = range(0)
    lowest = np.inf
    for ends, outcomes in run(starts[first:]) if first < len(starts) else []:
        least = outcomes.objective[outcomes.best]
        if best_batch is None or least < lowest - TIE * abs(lowest):
            best_batch = ends
            batch_starts = range(first, first + len(outcomes))
            lowest = least
        parts.append(outcomes)
        first += len(outcomes)
    outcomes = parts[0] if len(parts) == 1 else Starts.join(parts)
    winner = outcomes.best
    if best_batch is None or winner not in batch_starts:
        batch_starts = range(winner, winner + 1)
        [(best_batch, _)] = run(batch_starts)
    place = batch_starts.index(winner)
    return cast(T, cast(Any, best_batch)[place : place + 1]), outcomes
