"""Local minimisation of a smooth objective. A batch advances together; each start stops alone."""

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.solvers.directions import Direction, Newton, QuasiNewton
from lmv.hilbert.solvers.objective import Ends, Objective, Points
from lmv.solution import Status

_SMALL = 32  # label components up to which Newton steps are cheaper than learning the curvature
_CHEAP_STEPS = 2000
_MOMENTUM = 0.8
_NEWTON_STEPS = 200
_HALVINGS = 40
_ARMIJO = 1e-4  # a step must gain this share of what its slope promises
_NEWTON_FLOATS = 2**19  # of one batch's Newton systems, which then stay in the cache


def descend(objective: Objective, beta: Array, offset: Array | float = 0.0) -> Ends:
    """Go downhill from each β: cheap steps first, then Newton's for the starts that need them."""
    size, count = objective.labels.size, len(beta)
    status, iterations = np.full(count, int(Status.MAX_ITERATIONS)), np.zeros(count, dtype=np.intp)
    if size > _SMALL:
        ends = Ends(objective.at(beta.copy(), offset), status, iterations)
        _advance(ends, np.arange(count), QuasiNewton(objective), min(size, _CHEAP_STEPS), offset)
        beta = ends.points.beta
    elif np.isfinite(objective.curvature):
        beta = _majorise(objective, beta, offset, 3 * size)
        iterations += 3 * size
    # Those steps moved z beside β. Only a z computed from β may show convergence.
    ends = Ends(objective.at(beta.copy(), offset), status, iterations)
    batch = max(1, _NEWTON_FLOATS // size**2)
    for first in range(0, count, batch):
        rows = np.arange(first, min(first + batch, count))
        _advance(ends, rows, Newton(objective), _NEWTON_STEPS, offset)
    return ends


def _majorise(objective: Objective, beta: Array, offset: Array | float, steps: int) -> Array:
    """Minimise a quadratic above the losses, again and again, with Nesterov's momentum."""
    z = last = objective.reduction.apply(beta)
    shift = objective.shift
    for taken in range(steps):
        z, last = z + _MOMENTUM * taken / (taken + 3) * (z - last), z
        z -= objective.labels.gradient(z + offset) * (shift / (2 * objective.labels.count))
        beta = objective.reduction.solve(shift, z)
        z -= shift * beta
    return beta


def _advance(
    ends: Ends, rows: Indices, direction: Direction, limit: int, offset: Array | float
) -> None:
    """Take up to `limit` steps from these rows of `ends`, and write back where each stops."""
    objective, points, offset = direction.objective, ends.points[rows], _rows(offset, rows)
    stuck = np.zeros(len(rows), dtype=bool)
    for taken in range(limit + 1):
        done = objective.stationary(points)
        over = done | stuck | (taken == limit)
        if over.any():
            ended = rows[over]
            ends.points[ended] = last = points[over]
            ends.status[ended] = _status(last, done[over], stuck[over])
            ends.iterations[ended] += taken
            if len(ended) == len(rows):
                return
            left = ~over
            rows, points, offset = rows[left], points[left], _rows(offset, left)
            direction.keep(left)
        points, stuck = _line_search(direction, points, offset)


def _status(points: Points, done: Mask, stuck: Mask) -> Indices:
    status = np.where(stuck, int(Status.STALLED), int(Status.MAX_ITERATIONS))
    status[done] = Status.CONVERGED
    status[~np.isfinite(points.value + points.mismatch.sum(axis=-1))] = Status.FAILED
    return status


def _line_search(
    direction: Direction, points: Points, offset: Array | float
) -> tuple[Points, Mask]:
    """The next points, by backtracking, and the rows for which no step goes down."""
    objective = direction.objective
    step, dz = direction.step(points, offset)
    slope, ceiling = 2 * np.vecdot(points.mismatch, dz), points.value + 4 * objective.blur(points)

    def trial(rows: Indices | slice, length: float) -> tuple[Array, Array, Array, Mask]:
        beta = points.beta[rows] + length * step[rows]
        afresh = direction.exact
        z = objective.reduction.apply(beta) if afresh else points.z[rows] + length * dz[rows]
        value = objective.value(beta, z, _rows(offset, rows))
        return beta, z, value, ~(value <= ceiling[rows] + _ARMIJO * length * slope[rows])

    beta, z, value, stuck = trial(slice(None), 1.0)
    for halvings in range(1, _HALVINGS, 2):
        if not stuck.any():
            break
        rows = np.flatnonzero(stuck)
        beta[rows], z[rows], value[rows], stuck[rows] = trial(rows, 0.5**halvings)
    moved = Points(beta, z, value, objective.mismatch(beta, z, offset))
    if stuck.any():
        moved[stuck] = points[stuck]
    return moved, stuck


def _rows(offset: Array | float, rows: Indices | Mask | slice) -> Array | float:
    return offset[rows] if isinstance(offset, np.ndarray) else offset
