"""Local minimisation of a smooth objective. A batch advances together; each start stops alone."""

import numpy as np

from lmv.arrays import EPS, Array, Indices, Mask
from lmv.hilbert.reduction import Ends, Objective, Points
from lmv.history import Trace
from lmv.solution import Status

_SMALL = 32  # label components up to which Newton steps are cheaper than learning the curvature
_CHEAP_STEPS = 2000
_MOMENTUM = 0.8
_NEWTON_STEPS = 200
_HALVINGS = 40
_ARMIJO = 1e-4  # a step must gain this share of what its slope promises
_NEWTON_FLOATS = 2**19  # of one batch's Newton systems, which then stay in the cache
_DENSE_NEWTON = 1500  # label components up to which Newton's method forms G
_MEMORY = 8


class QuasiNewton:
    """Limited-memory BFGS in z, which costs one solve with G + shift I for the whole batch."""

    exact = False

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._last: Points | None = None
        self._pairs: list[tuple[Array, Array, Array, Array]] = []

    def step(self, points: Points, offset: Array | float) -> tuple[Array, Array]:
        self._learn(points)
        gradient, shares = -points.mismatch, []
        for _, moved, turned, weight in reversed(self._pairs):
            shares.append(weight * np.vecdot(moved, gradient))
            gradient -= shares[-1][:, None] * turned
        step, dz = self.objective.precondition(gradient)
        for stepped, moved, turned, weight in self._pairs:
            share = (shares.pop() - weight * np.vecdot(turned, dz))[:, None]
            step += share * stepped
            dz += share * moved
        return step, dz

    def keep(self, rows: Mask) -> None:
        """Forget the other rows, which have ended."""
        self._last = None if self._last is None else self._last[rows]
        self._pairs = [(a[rows], b[rows], c[rows], d[rows]) for a, b, c, d in self._pairs]

    def _learn(self, points: Points) -> None:
        last, self._last = self._last, points
        if last is not None:
            moved, turned = points.z - last.z, points.mismatch - last.mismatch
            bend = np.vecdot(moved, turned)
            # A pair that saw no upward curvature gets no weight, so the step stays downhill.
            weight = 1 / np.where(bend > 1e-290, bend, np.inf)
            pair = points.beta - last.beta, moved, turned, weight
            self._pairs = [*self._pairs, pair][-_MEMORY:]


class Newton:
    """The root of the linearised mismatch: (I + ∇²V G / (2 l)) dβ = −mismatch."""

    exact = True
    """A step costs so much that z may as well be computed afresh from β."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def step(self, points: Points, offset: Array | float) -> tuple[Array, Array]:
        labels, reduction = self.objective.labels, self.objective.reduction
        blocks = [block / (2 * labels.count) for block in labels.hessians(points.z + offset)]
        if labels.size > _DENSE_NEWTON:
            step = self._diagonal(blocks, points.mismatch)
            return step, reduction.apply(step)
        step = self._dense(blocks, points.mismatch)
        dz = reduction.apply(step)
        uphill = np.vecdot(dz, points.mismatch) > 0
        if uphill.any():
            upward = [_upward(block[uphill]) for block in blocks]
            step[uphill] = self._dense(upward, points.mismatch[uphill])
            dz[uphill] = reduction.apply(step[uphill])
        return step, dz

    def keep(self, rows: Mask) -> None:
        pass

    def _dense(self, blocks: list[Array], mismatch: Array) -> Array:
        count, size = mismatch.shape
        matrix, system = self.objective.reduction.matrix, np.empty((count, size, size))
        for group, block in zip(self.objective.labels.groups, blocks, strict=True):
            system[:, group.index] = np.einsum("bnij,njk->bnik", block, matrix[group.index])
        system.reshape(count, -1)[:, :: size + 1] += 1
        return np.asarray(np.linalg.solve(system, -mismatch[..., None])[..., 0])

    def _diagonal(self, blocks: list[Array], mismatch: Array) -> Array:
        """The step for a positive diagonal in the Hessian's place, which any reduction solves."""
        objective = self.objective
        bends = objective.labels.gather([block.diagonal(axis1=-2, axis2=-1) for block in blocks])
        shifts = 1 / np.maximum(bends, np.sqrt(EPS) / (objective.trace + EPS))
        steps = [
            objective.reduction.solve(s, -s * m) for s, m in zip(shifts, mismatch, strict=True)
        ]
        return np.array(steps)


Direction = QuasiNewton | Newton


def _upward(blocks: Array) -> Array:
    """The blocks without their downward curvature."""
    if blocks.shape[-1] == 1:
        return np.maximum(blocks, 0)
    values, vectors = np.linalg.eigh(blocks)
    return np.asarray((vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2))


def descend(objective: Objective, beta: Array, trace: Trace, offset: Array | float = 0.0) -> Ends:
    """Go downhill from each β: cheap steps first, then Newton's for the starts that need them."""
    size, count = objective.labels.size, len(beta)
    status, iterations = np.full(count, int(Status.MAX_ITERATIONS)), np.zeros(count, dtype=np.intp)
    if size > _SMALL:
        ends = Ends(objective.at(beta.copy(), offset), status, iterations)
        limit = min(size, _CHEAP_STEPS)
        _advance(ends, np.arange(count), QuasiNewton(objective), limit, offset, trace)
        beta = ends.points.beta
    elif np.isfinite(objective.curvature):
        beta = _majorise(objective, beta, offset, 3 * size, trace)
        iterations += 3 * size
    # Those steps moved z beside β. Only a z computed from β may show convergence.
    ends = Ends(objective.at(beta.copy(), offset), status, iterations)
    batch = max(1, _NEWTON_FLOATS // size**2)
    for first in range(0, count, batch):
        rows = np.arange(first, min(first + batch, count))
        _advance(ends, rows, Newton(objective), _NEWTON_STEPS, offset, trace)
    return ends


def _majorise(
    objective: Objective, beta: Array, offset: Array | float, steps: int, trace: Trace
) -> Array:
    """Minimise a quadratic above the losses, again and again, with Nesterov's momentum."""
    z = last = objective.reduction.apply(beta)
    shift = objective.shift
    for taken in range(steps):
        z, last = z + _MOMENTUM * taken / (taken + 3) * (z - last), z
        z -= objective.labels.gradient(z + offset) * (shift / (2 * objective.labels.count))
        beta = objective.reduction.solve(shift, z)
        z -= shift * beta
        trace(beta, z)
    return beta


def _advance(
    ends: Ends, rows: Indices, direction: Direction, limit: int, offset: Array | float, trace: Trace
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
        trace[rows](points.beta, points.z)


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
