"""Local minimisation of a smooth objective. A batch advances together; each start stops alone."""

from typing import NamedTuple

import numpy as np

from lmv.arrays import EPS, Array, Indices, Mask
from lmv.hilbert.reduction import Endpoints, Iterates, Objective
from lmv.history import Trace
from lmv.solution import Status

_SMALL = 32  # label components up to which Newton steps are cheaper than learning the curvature
_CHEAP_STEPS = 2000
_MOMENTUM = 0.8
_NEWTON_STEPS = 200
_HALVINGS = 40
_ARMIJO = 1e-4  # a step must gain this share of what its slope promises
_NEWTON_FLOATS = 2**19  # the size of one batch's Newton systems, which then stay in the cache
_DENSE_NEWTON = 1500  # label components up to which Newton's method forms G
_MEMORY = 8  # the pairs that L-BFGS keeps


class _SecantPair(NamedTuple):
    """The changes over one step, with a row for each start."""

    dbeta: Array
    dz: Array
    dgradient: Array
    weight: Array
    """1 / (dz · dgradient), or 0 where that is not positive."""


class QuasiNewton:
    """Limited-memory BFGS in z, which costs one solve with G + shift I for the whole batch."""

    recomputes_z = False
    """A step is cheap, so z is updated beside β and not recomputed from it."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._last: Iterates | None = None
        self._pairs: list[_SecantPair] = []

    def step(self, points: Iterates, offset: Array | float) -> tuple[Array, Array]:
        """The steps in β and z, by the two-loop recursion."""
        self._update(points)
        gradient = -points.half_gradient
        coefficients = []
        for pair in reversed(self._pairs):
            coefficients.append(pair.weight * np.vecdot(pair.dz, gradient))
            gradient -= coefficients[-1][:, None] * pair.dgradient
        step, dz = self.objective.precondition(gradient)
        for pair in self._pairs:
            correction = (coefficients.pop() - pair.weight * np.vecdot(pair.dgradient, dz))[:, None]
            step += correction * pair.dbeta
            dz += correction * pair.dz
        return step, dz

    def keep(self, rows: Mask) -> None:
        """Forget the other rows, which have ended."""
        self._last = None if self._last is None else self._last[rows]
        self._pairs = [_SecantPair(*[field[rows] for field in pair]) for pair in self._pairs]

    def _update(self, points: Iterates) -> None:
        last = self._last
        self._last = points
        if last is not None:
            dz = points.z - last.z
            dgradient = points.half_gradient - last.half_gradient
            curvature = np.vecdot(dz, dgradient)
            # A pair without positive curvature gets no weight, so the step stays downhill.
            weight = 1 / np.where(curvature > 1e-290, curvature, np.inf)
            pair = _SecantPair(points.beta - last.beta, dz, dgradient, weight)
            self._pairs = [*self._pairs, pair][-_MEMORY:]


class Newton:
    """Newton's method on the half gradient g: (I + ∇²V G / (2 l)) dβ = −g."""

    recomputes_z = True
    """A step costs so much that z may as well be computed afresh from β."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    def step(self, points: Iterates, offset: Array | float) -> tuple[Array, Array]:
        labels = self.objective.labels
        reduction = self.objective.reduction
        blocks = [block / (2 * labels.count) for block in labels.hessians(points.z + offset)]
        if labels.size > _DENSE_NEWTON:
            step = self._diagonal(blocks, points.half_gradient)
            return step, reduction.apply(step)
        step = self._dense(blocks, points.half_gradient)
        dz = reduction.apply(step)
        uphill = np.vecdot(dz, points.half_gradient) > 0
        if uphill.any():
            convexified = [_positive_part(block[uphill]) for block in blocks]
            step[uphill] = self._dense(convexified, points.half_gradient[uphill])
            dz[uphill] = reduction.apply(step[uphill])
        return step, dz

    def keep(self, rows: Mask) -> None:
        pass

    def _dense(self, blocks: list[Array], half_gradient: Array) -> Array:
        count, size = half_gradient.shape
        matrix = self.objective.reduction.matrix
        system = np.empty((count, size, size))
        for group, block in zip(self.objective.labels.groups, blocks, strict=True):
            system[:, group.index] = np.einsum("bnij,njk->bnik", block, matrix[group.index])
        system.reshape(count, -1)[:, :: size + 1] += 1
        return np.asarray(np.linalg.solve(system, -half_gradient[..., None])[..., 0])

    def _diagonal(self, blocks: list[Array], half_gradient: Array) -> Array:
        """The step with a positive diagonal in place of the Hessian, so G need not be formed."""
        objective = self.objective
        diagonals = [block.diagonal(axis1=-2, axis2=-1) for block in blocks]
        curvatures = objective.labels.gather(diagonals)
        shifts = 1 / np.maximum(curvatures, np.sqrt(EPS) / (objective.trace + EPS))
        steps = [
            objective.reduction.solve(shift, -shift * gradient)
            for shift, gradient in zip(shifts, half_gradient, strict=True)
        ]
        return np.array(steps)


Direction = QuasiNewton | Newton


def _positive_part(blocks: Array) -> Array:
    """The blocks with their negative eigenvalues set to zero."""
    if blocks.shape[-1] == 1:
        return np.maximum(blocks, 0)
    values, vectors = np.linalg.eigh(blocks)
    return np.asarray((vectors * np.maximum(values, 0)[..., None, :]) @ vectors.swapaxes(-1, -2))


def descend(
    objective: Objective, beta: Array, trace: Trace, offset: Array | float = 0.0
) -> Endpoints:
    """Go downhill from each β: cheap steps first, then Newton's for the starts that need them."""
    size = objective.labels.size
    count = len(beta)
    status = np.full(count, int(Status.MAX_ITERATIONS))
    iterations = np.zeros(count, dtype=np.intp)
    if size > _SMALL:
        ends = Endpoints(objective.at(beta.copy(), offset), status, iterations)
        limit = min(size, _CHEAP_STEPS)
        _advance(ends, np.arange(count), QuasiNewton(objective), limit, offset, trace)
        beta = ends.points.beta
    elif np.isfinite(objective.curvature):
        beta = _majorise(objective, beta, offset, 3 * size, trace)
        iterations += 3 * size
    # Those steps updated z beside β. Only a z recomputed from β may show convergence.
    ends = Endpoints(objective.at(beta.copy(), offset), status, iterations)
    batch = max(1, _NEWTON_FLOATS // size**2)
    for first in range(0, count, batch):
        rows = np.arange(first, min(first + batch, count))
        _advance(ends, rows, Newton(objective), _NEWTON_STEPS, offset, trace)
    return ends


def _majorise(
    objective: Objective, beta: Array, offset: Array | float, steps: int, trace: Trace
) -> Array:
    """Minimise a quadratic majoriser of the losses repeatedly, with Nesterov's momentum."""
    z = last = objective.reduction.apply(beta)
    shift = objective.shift
    for taken in range(steps):
        extrapolated = z + _MOMENTUM * taken / (taken + 3) * (z - last)
        last = z
        z = extrapolated
        z -= objective.labels.gradient(z + offset) * (shift / (2 * objective.labels.count))
        beta = objective.reduction.solve(shift, z)
        z -= shift * beta
        trace(beta, z)
    return beta


def _advance(
    ends: Endpoints,
    rows: Indices,
    direction: Direction,
    limit: int,
    offset: Array | float,
    trace: Trace,
) -> None:
    """Take up to `limit` steps from these rows of `ends`, and write back where each stops."""
    objective = direction.objective
    points = ends.points[rows]
    offset = _rows(offset, rows)
    stalled = np.zeros(len(rows), dtype=bool)
    for taken in range(limit + 1):
        done = objective.stationary(points)
        finished = done | stalled | (taken == limit)
        if finished.any():
            ended = rows[finished]
            ends.points[ended] = last = points[finished]
            ends.status[ended] = _status(last, done[finished], stalled[finished])
            ends.iterations[ended] += taken
            if len(ended) == len(rows):
                return
            running = ~finished
            rows = rows[running]
            points = points[running]
            offset = _rows(offset, running)
            direction.keep(running)
        points, stalled = _line_search(direction, points, offset)
        trace[rows](points.beta, points.z)


def _status(points: Iterates, done: Mask, stalled: Mask) -> Indices:
    status = np.where(stalled, int(Status.STALLED), int(Status.MAX_ITERATIONS))
    status[done] = Status.CONVERGED
    status[~np.isfinite(points.value + points.half_gradient.sum(axis=-1))] = Status.FAILED
    return status


def _line_search(
    direction: Direction, points: Iterates, offset: Array | float
) -> tuple[Iterates, Mask]:
    """The next points, by Armijo backtracking, and the rows for which no step descends."""
    objective = direction.objective
    step, dz = direction.step(points, offset)
    slope = 2 * np.vecdot(points.half_gradient, dz)
    ceiling = points.value + 4 * objective.rounding_error(points)

    def trial(rows: Indices | slice, length: float) -> tuple[Array, Array, Array, Mask]:
        """β, z and the objective at this step length, and whether Armijo's test fails there."""
        beta = points.beta[rows] + length * step[rows]
        if direction.recomputes_z:
            z = objective.reduction.apply(beta)
        else:
            z = points.z[rows] + length * dz[rows]
        value = objective.value(beta, z, _rows(offset, rows))
        return beta, z, value, ~(value <= ceiling[rows] + _ARMIJO * length * slope[rows])

    beta, z, value, stalled = trial(slice(None), 1.0)
    for halvings in range(1, _HALVINGS, 2):
        if not stalled.any():
            break
        rows = np.flatnonzero(stalled)
        beta[rows], z[rows], value[rows], stalled[rows] = trial(rows, 0.5**halvings)
    moved = Iterates(beta, z, value, objective.half_gradient(beta, z, offset))
    if stalled.any():
        moved[stalled] = points[stalled]
    return moved, stalled


def _rows(offset: Array | float, rows: Indices | Mask | slice) -> Array | float:
    return offset[rows] if isinstance(offset, np.ndarray) else offset
