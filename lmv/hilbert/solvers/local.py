"""The local method that suits a problem's losses, run from a range of starts."""

from collections.abc import Iterator

import numpy as np

from lmv.arrays import Array
from lmv.hilbert.reduction import Endpoints, Objective
from lmv.hilbert.solvers import boxes, interior
from lmv.hilbert.solvers.descent import descend
from lmv.hilbert.solvers.kinks import descend_with_kinks, kinked
from lmv.hilbert.solvers.saddles import negative_curvature, step_off
from lmv.hilbert.solvers.starts import first_betas
from lmv.history import UNTRACED, Trace
from lmv.solution import Starts, Status
from lmv.starts import StartDesign

_BATCH = 1024
_BATCH_FLOATS = 2**20  # the size of each array of a batch; the solvers hold about forty such
_REFINEMENTS = 4
_SADDLES = 10


def run_starts(
    objective: Objective, starts: range, design: StartDesign
) -> Iterator[tuple[Endpoints, Starts]]:
    """Where these starts end, a batch at a time, and their outcomes."""
    batch = max(1, min(_BATCH, _BATCH_FLOATS // objective.labels.size))
    for first in range(0, len(starts), batch):
        batch_starts = starts[first : first + batch]
        trace = Trace.of(objective.value, len(batch_starts))
        ends = _run(objective, batch_starts, design, trace)
        residual = objective.reduction.residual(ends.points.half_gradient)
        value = ends.points.value
        history = trace.history(value)
        start_points = trace.start_points(len(value))
        yield ends, Starts(value, residual, ends.status, ends.iterations, history, start_points)


def _run(objective: Objective, starts: range, design: StartDesign, trace: Trace) -> Endpoints:
    """Run the method that suits the losses. Convex ones take one start, from a fixed point."""
    labels = objective.labels
    if labels.squared:
        return _least_squares(objective, trace)
    matrices = objective.reduction.gram.matrices() if boxes.suits(labels) else []
    if matrices:
        return boxes.solve_boxes(objective, matrices, trace)
    if interior.suits(labels):
        return interior.solve_dual(objective, trace)
    beta = np.zeros((1, labels.size)) if labels.convex else first_betas(objective, starts, design)
    if trace.value:
        trace(beta, objective.reduction.apply(beta))
    return minimise(objective, beta, trace)


def minimise(objective: Objective, beta: Array, trace: Trace = UNTRACED) -> Endpoints:
    """A local minimum from each β."""
    # A trial step may overflow, or leave a loss's domain. The line search then shortens it.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if any(kinked(group.loss) for group in objective.labels.groups):
            return descend_with_kinks(objective, beta, trace)
        ends = descend(objective, beta, trace)
        if not objective.convex:
            _leave_saddles(objective, ends, trace)
    return ends


def _leave_saddles(objective: Objective, ends: Endpoints, trace: Trace) -> None:
    """Descend again from below each saddle. A start that finds no way off one is marked."""
    rows = np.arange(len(ends.status))
    for tries_left in reversed(range(_SADDLES)):
        rows = rows[ends.status[rows] == int(Status.CONVERGED)]
        if not len(rows):
            return
        steps = negative_curvature(objective, ends.points.z[rows])
        if not steps.any():
            return
        on_saddle = steps.any(axis=-1)
        rows = rows[on_saddle]
        ends.status[rows] = Status.SADDLE
        beta, escaped = step_off(objective, ends.points[rows], steps[on_saddle])
        rows = rows[escaped]
        if tries_left and len(rows):
            again = descend(objective, beta[escaped], trace[rows])
            again.iterations += ends.iterations[rows]
            ends[rows] = again


def _least_squares(objective: Objective, trace: Trace) -> Endpoints:
    """β = (G + diag(l / weights))⁻¹ y, refined while the gradient shows lost digits."""
    reduction = objective.reduction
    shift = objective.labels.divisors
    points = objective.at(reduction.solve(shift, objective.labels.values[None]))
    solves = 1
    trace(0 * points.beta, 0 * points.z)
    trace(points.beta, points.z)
    done = objective.stationary(points)[0]
    while not done and solves <= _REFINEMENTS:
        points = objective.at(points.beta - reduction.solve(shift, shift * points.half_gradient))
        solves += 1
        trace(points.beta, points.z)
        done = objective.stationary(points)[0]
    return Endpoints.of(points, Status.CONVERGED if done else Status.STALLED, solves)
