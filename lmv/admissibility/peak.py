"""Where the Lebesgue function is highest: sample the box, then search locally from the best."""

from collections.abc import Callable

import numpy as np

from lmv.admissibility.cardinal import Cardinal
from lmv.admissibility.domain import Box
from lmv.arrays import Array, Indices
from lmv.kernels.radial import squared_distances
from lmv.linalg.hills import climb

SAMPLE_WORK = 4e9
"""The samples take about this many multiplications at most."""
SAMPLE_FLOATS = 4_000_000
"""The most numbers in the samples, and in the kernel's values at a block of them."""
GRADIENT_COLUMNS = 64
"""A step of the grid search takes the gradient in this many columns, and the next in the next."""

# A kernel of more parts than this, such as a learnt one, costs far more than the solves. Its
# samples are then limited to about this many values of the kernel.
_CHEAP_PARTS, _COSTLY_ENTRIES = 3, 500_000
_ASCENT_STEPS = 10
_GRID_WORK = 12_000  # the limit of the columns times the steps of a grid search
_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 4  # 0 is first, so that a tie stays put
_GRID = np.stack(np.meshgrid(_OFFSETS, _OFFSETS), axis=-1).reshape(-1, 2)
_ON_EDGE = np.abs(_GRID).max(axis=1) == 1


def search_floats(rows: int, columns: int) -> int:
    """The most numbers that a search holds: a few arrays like its samples, and like its grid."""
    samples = min(_sample_count(rows) * (columns + rows), SAMPLE_FLOATS)
    return 6 * samples + 5 * len(_GRID) * columns


def _sample_count(points: int) -> int:
    return 96 + 64 * points


def highest_point(cardinal: Cardinal, box: Box) -> Array:
    """The highest point that the search finds. The same input always gives the same point."""
    if not len(box.free):
        return box.low
    points = cardinal.points
    size = len(cardinal.gram)
    outputs = cardinal.kernel.outputs
    count = int(min(_sample_count(len(points)), 8 + SAMPLE_WORK / size**2 / outputs))
    if sum(len(kernel.leaves()) for kernel, _ in cardinal.kernel.terms) > _CHEAP_PARTS:
        count = min(count, 96 + _COSTLY_ENTRIES // size)
    count = min(count, 8 + SAMPLE_FLOATS // points.shape[1])
    sample = _samples_on_line if len(box.free) == 1 else _samples_in_space
    samples = sample(points, box, count)
    parts = np.array_split(samples, 1 + len(samples) * size * outputs // SAMPLE_FLOATS)
    values = np.concatenate([cardinal.lebesgue(part) for part in parts])
    samples = samples[np.argsort(-values, kind="stable")[:256]]
    # Only the best sample near each point is a start, so that the searches end on different peaks.
    squares = squared_distances(samples, points)
    best_near_each = np.unique(squares.argmin(axis=1), return_index=True)[1]
    start_count = int(np.clip(8000 // (size * len(box.free)), 1, 8))
    starts = np.sort(best_near_each)[:start_count]
    radii = np.maximum(np.sqrt(squares[starts].min(axis=1)) / 2, 1e-3 * box.width[box.free].min())
    peaks = local_maxima(cardinal, box, samples[starts], radii)
    return np.asarray(peaks[cardinal.lebesgue(peaks).argmax()])


def _samples_on_line(points: Array, box: Box, count: int) -> Array:
    """Even samples of the widest gaps, and ever closer ones outside the outermost points."""
    (column,) = box.free
    knots = np.concatenate([box.low[box.free], np.sort(points[:, column]), box.high[box.free]])
    gaps = np.diff(knots)
    widest = np.argsort(-gaps, kind="stable")[:count]
    per_gap = min(count // len(widest), 16)
    inner = knots[widest, None] + gaps[widest, None] * (np.arange(per_gap) + 0.5) / per_gap
    shares = 0.7 ** np.arange(24)
    x = np.concatenate([inner.ravel(), knots[1] - gaps[0] * shares, knots[-2] + gaps[-1] * shares])
    samples = np.tile(box.low, (len(x), 1))
    samples[:, column] = x
    return box.clip(samples)


def _samples_in_space(points: Array, box: Box, count: int) -> Array:
    """Samples of the box, of its faces and corners, and of the surroundings of the points.

    In many dimensions nearly all of the box is far from the points, and only the last kind counts.
    """
    rng = np.random.default_rng(0)
    size, columns = points.shape
    third = count // 3
    # Draws from a magnified box are clipped to its faces, or at the largest factor to its corners.
    magnification = rng.choice([0.5, 1.0, 1.5, 1e3], (2 * third, 1))
    spread = box.place(0.5 + magnification * (rng.random((2 * third, columns)) - 0.5))
    # The other samples move from a point along the directions to three of its neighbours.
    base = points[np.arange(third) * size // third]
    order = np.argsort(squared_distances(base, points), axis=1, kind="stable")
    near = order[:, min(1, size - 1) : 8]
    picks = np.take_along_axis(near, rng.integers(near.shape[1], size=(third, 3)), axis=1)
    moves = np.einsum("sk,skd->sd", rng.normal(0.1, 0.4, (third, 3)), points[picks] - base[:, None])
    noise = rng.normal(size=moves.shape) * np.sqrt(np.mean(moves**2, axis=1, keepdims=True)) / 3
    return box.clip(np.vstack([spread, base + moves + noise, points.mean(axis=0)]))


def local_maxima(cardinal: Cardinal, box: Box, starts: Array, radii: Array) -> Array:
    """A local maximum of the Lebesgue function from each start, sought at first within its radius.

    On a line the samples are dense, so gradient ascent has only to refine them. In more columns it
    would stop at the nearest local maximum, where a grid also reaches the higher ones beyond it.
    """
    if len(box.free) > 1:
        return _grid_search(cardinal, box, starts, radii)

    def minorants(trials: Array, _: Indices) -> Array:
        """Each has the Lebesgue function's value and gradient at its first trial."""
        return cardinal.minorant(trials[:, 0])(trials)

    unit = radii.mean()
    peaks, _ = climb(
        minorants,
        starts,
        unit * (box.width > 0),
        box.low,
        box.high,
        steps=_ASCENT_STEPS,
        first_step=radii / unit / 2,
        last_step=1e-6,
    )
    return peaks


def _grid_search(cardinal: Cardinal, box: Box, x: Array, radii: Array) -> Array:
    """Move each x to the best point of a square grid around it, again and again.

    The grid grows after a move to its edge, and shrinks after any other. In a plane it lies along
    the axes, and in more columns along the gradient and the last move.
    """
    in_plane = len(box.free) == 2
    # Among very many columns, the few that a step looks at gain next to nothing.
    steps = 10 if in_plane else min(24, 1 + _GRID_WORK // len(box.free))
    growth = np.where(_ON_EDGE, 1.5, 0.25 if in_plane else 0.6)
    rows = np.arange(len(x))
    axes = np.zeros((len(x), 2, x.shape[1]))
    axes[:, [0, 1], box.free[:2]] = 1
    for step in range(steps):
        minorants = cardinal.minorant(x)
        if not in_plane:
            columns = np.roll(box.free, -step * GRADIENT_COLUMNS)[:GRADIENT_COLUMNS]
            axes[:, 0] = _normalised(_projected_gradient(minorants, box, x, 1e-4 * radii, columns))
        trials = box.clip(x[:, None] + radii[:, None, None] * (_GRID @ axes))
        best = minorants(trials).argmax(axis=1)
        if not in_plane:
            axes[:, 1] = _normalised(trials[rows, best] - x)
        x = trials[rows, best]
        radii = radii * growth[best]
    return x


def _projected_gradient(
    function: Callable[[Array], Array], box: Box, x: Array, h: Array, columns: Indices
) -> Array:
    """The differences over a step h in these columns, less the part that points out of the box."""
    inward = np.where(x < box.low + box.width / 2, 1.0, -1.0)[:, columns]
    trials = np.repeat(x[:, None], len(columns) + 1, axis=1)
    trials[:, 1 + np.arange(len(columns)), columns] += inward * h[:, None]
    values = function(box.clip(trials))
    gradient = np.zeros_like(x)
    gradient[:, columns] = inward * (values[:, 1:] - values[:, :1])
    blocked = np.where(gradient > 0, x >= box.high, x <= box.low)
    return np.where(blocked, 0.0, gradient)


def _normalised(rows: Array) -> Array:
    """The rows scaled to length 1, apart from those that are zero."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
