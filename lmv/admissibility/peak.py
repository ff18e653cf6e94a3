"""Where the Lebesgue function is highest: sample the box, then climb from the best samples."""

from collections.abc import Callable

import numpy as np

from lmv.admissibility.cardinal import Cardinal
from lmv.admissibility.domain import Box
from lmv.arrays import Array
from lmv.kernels.radial import squared_distances

SAMPLE_WORK = 4e9
"""The samples take about this many multiplications at most."""
SAMPLE_FLOATS = 4_000_000
"""The most numbers in the samples, and in the kernel's values at a block of them."""
SLOPE_COLUMNS = 64
"""A step of the climb looks at this many columns at most, and the next step at the next ones."""

_PLAIN_PARTS = 3  # a kernel of more, such as a learnt one, costs far more than the solves
_LEARNT_ENTRIES = 500_000
_CLIMBED = 12_000  # columns times steps
_STEPS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 4  # 0 first, so that a tie stays put
_LINE = _STEPS[:, None]
_PLANE = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)


def search_floats(rows: int, columns: int) -> int:
    """A few arrays like the samples, and a few like the climb's grid."""
    samples = min(_sample_count(rows) * (columns + rows), SAMPLE_FLOATS)
    return 6 * samples + 5 * len(_PLANE) * columns


def _sample_count(points: int) -> int:
    return 96 + 64 * points


def highest_point(cardinal: Cardinal, box: Box) -> Array:
    """The highest point found. The same input always gives the same point."""
    points, size, outputs = cardinal.points, len(cardinal.gram), cardinal.kernel.outputs
    if not len(box.free):
        return box.low
    count = int(min(_sample_count(len(points)), 8 + SAMPLE_WORK / size**2 / outputs))
    if sum(len(kernel.leaves()) for kernel, _ in cardinal.kernel.terms) > _PLAIN_PARTS:
        count = min(count, 96 + _LEARNT_ENTRIES // size)
    count = min(count, 8 + SAMPLE_FLOATS // points.shape[1])
    samples = (_on_line if len(box.free) == 1 else _in_space)(points, box, count)
    parts = np.array_split(samples, 1 + len(samples) * size * outputs // SAMPLE_FLOATS)
    heights = np.concatenate([cardinal.lebesgue(part) for part in parts])
    samples = samples[np.argsort(-heights, kind="stable")[:256]]
    # The best sample near each point, so that the climbs do not all end on one peak.
    squares = squared_distances(samples, points)
    firsts = np.unique(squares.argmin(axis=1), return_index=True)[1]
    starts = np.sort(firsts)[: int(np.clip(8000 // (size * len(box.free)), 1, 8))]
    reach = np.maximum(np.sqrt(squares[starts].min(axis=1)) / 2, 1e-3 * box.width[box.free].min())
    peaks = climb(cardinal, box, samples[starts], reach)
    return np.asarray(peaks[cardinal.lebesgue(peaks).argmax()])


def _on_line(points: Array, box: Box, count: int) -> Array:
    """Even samples of the widest gaps, and ever closer ones outside the outermost points."""
    (column,) = box.free
    knots = np.concatenate([box.low[box.free], np.sort(points[:, column]), box.high[box.free]])
    gaps = np.diff(knots)
    widest = np.argsort(-gaps, kind="stable")[:count]
    each = min(count // len(widest), 16)
    inner = knots[widest, None] + gaps[widest, None] * (np.arange(each) + 0.5) / each
    closer = 0.7 ** np.arange(24)
    x = np.concatenate([inner.ravel(), knots[1] - gaps[0] * closer, knots[-2] + gaps[-1] * closer])
    samples = np.tile(box.low, (len(x), 1))
    samples[:, column] = x
    return box.clip(samples)


def _in_space(points: Array, box: Box, count: int) -> Array:
    """Samples of the box, of its faces and corners, and of the surroundings of the points.

    In many dimensions nearly all of the box is far from the points, and only the last kind counts.
    """
    rng = np.random.default_rng(0)
    third, (m, columns) = count // 3, points.shape
    outward = rng.choice([0.5, 1.0, 1.5, 1e3], (2 * third, 1))
    spread = box.place(0.5 + outward * (rng.random((2 * third, columns)) - 0.5))
    base = points[np.arange(third) * m // third]
    order = np.argsort(squared_distances(base, points), axis=1, kind="stable")
    near = order[:, min(1, m - 1) : 8]
    picks = np.take_along_axis(near, rng.integers(near.shape[1], size=(third, 3)), axis=1)
    moves = np.einsum("sk,skd->sd", rng.normal(0.1, 0.4, (third, 3)), points[picks] - base[:, None])
    noise = rng.normal(size=moves.shape) * np.sqrt(np.mean(moves**2, axis=1, keepdims=True)) / 3
    return box.clip(np.vstack([spread, base + moves + noise, points.mean(axis=0)]))


def climb(cardinal: Cardinal, box: Box, x: Array, reach: Array) -> Array:
    """Move each x to the best of a grid around it, again and again, as the grid shrinks.

    The grid lies along the axes, or in more than two dimensions along the slope and the last move.
    """
    free, each = box.free, np.arange(len(x))
    grid = _LINE if len(free) == 1 else _PLANE
    shrink = np.where(np.abs(grid).max(axis=1) == 1, 1.5, 0.25 if len(free) <= 2 else 0.6)
    axes = np.zeros((len(x), grid.shape[1], x.shape[1]))
    for row, column in enumerate(free[:2]):
        axes[:, row, column] = 1
    # Among very many columns, the few that a step looks at gain next to nothing.
    for step in range(10 if len(free) <= 2 else min(24, 1 + _CLIMBED // len(free))):
        values = cardinal.minorant(x)
        if len(free) > 2:
            axes[:, 0] = _unit(_slope(values, box, x, 1e-4 * reach, step))
        trials = box.clip(x[:, None] + reach[:, None, None] * (grid @ axes))
        best = values(trials).argmax(axis=1)
        if len(free) > 2:
            axes[:, 1] = _unit(trials[each, best] - x)
        x, reach = trials[each, best], reach * shrink[best]
    return x


def _slope(values: Callable[[Array], Array], box: Box, x: Array, h: Array, step: int) -> Array:
    """The gradient by differences, times h, without the part that points out of the box."""
    columns = np.roll(box.free, -step * SLOPE_COLUMNS)[:SLOPE_COLUMNS]
    side = np.where(x < box.low + box.width / 2, 1.0, -1.0)[:, columns]
    trials = np.repeat(x[:, None], len(columns) + 1, axis=1)
    trials[:, 1 + np.arange(len(columns)), columns] += side * h[:, None]
    heights = values(box.clip(trials))
    slope = np.zeros_like(x)
    slope[:, columns] = side * (heights[:, 1:] - heights[:, :1])
    return np.where(np.where(slope > 0, x >= box.high, x <= box.low), 0.0, slope)


def _unit(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
