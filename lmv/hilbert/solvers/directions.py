"""Directions of descent for a batch of points, each as a step in β and the step in z = G β."""

import numpy as np

from lmv.arrays import EPS, Array, Mask
from lmv.hilbert.solvers.objective import Objective, Points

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
        matrix, system = self.objective.matrix, np.empty((count, size, size))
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
