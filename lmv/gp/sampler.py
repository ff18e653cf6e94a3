"""Draws of the hyperparameters from their posterior, by underdamped Langevin dynamics.

The chain has a fixed length, adapts its masses throughout and rejects no step. So its draws are
approximate, and nothing here says that it has converged.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from lmv import progress
from lmv.arrays import Array
from lmv.gp.marginal import Marginal
from lmv.linalg.compiled import compiled
from lmv.linalg.threads import one_thread

DRAWS = 16
STEPS = 300
FEW_STEPS = 120
"""Steps that do for a handful of variables."""

_BURN_IN = 0.33  # the share of the steps from which no draw is taken
_STEP = 0.35
_PERSISTENCE = 0.95  # the share of the momentum that a step keeps
_ADAPTATION = 0.06, 0.02  # the rates at which masses follow, in the burn-in and after it
_LARGEST_KICK = 6.0
_LIMIT = 7.0  # prior standard deviations, beyond which no variable goes
_STARTS = 8
_GAIN = 1.0  # nats a step, below which the descent to a start ends
_PATIENCE = 3  # steps over which that is measured
_ALL_DRAWS = 250  # labels up to which all draws are kept apart


class Schedule(NamedTuple):
    """The batches of labels that the steps take in turn."""

    batches: int = 1
    weight: float = 1.0
    """How many batches' worth of labels each one stands for."""
    seed: int = 0
    steps: int = STEPS
    descends: bool = False
    """Whether to start near a mode. That overfits a few labels, but many make a narrow peak."""


def draw(marginal: Marginal, schedule: Schedule, count: int = DRAWS) -> list[Array]:
    """For each part of the marginal likelihood, its variables with a row for each draw.

    Fewer than `DRAWS` are each the mean of several.
    """
    rng = np.random.default_rng(schedule.seed)
    burn_in = int(_BURN_IN * schedule.steps)
    kept = np.linspace(schedule.steps - 1, burn_in, DRAWS, endpoint=False).astype(int).tolist()
    draws = []
    momentum = np.zeros(marginal.size)
    mass = np.zeros(marginal.size)
    # On one thread, these small products are faster and do not depend on the machine's cores.
    with one_thread():
        x = _start(marginal, schedule)
        marginal.observer.begin()
        for step in progress.steps(range(schedule.steps), "Learning the kernel"):
            gradient = marginal(x, step % schedule.batches)[1]
            if step in kept:
                draws.append(x.copy())
            rate = max(_ADAPTATION[step >= burn_in], 1 / (step + 1))
            noise = rng.standard_normal(len(x))
            _advance(x, momentum, mass, gradient, noise, schedule.weight, rate)
    means = np.array([part.mean(axis=0) for part in np.array_split(np.array(draws), count)])
    return [np.ascontiguousarray(means[:, at]) for at in marginal.slices]


def affordable_draws(labels: int) -> int:
    """Each draw is a solve, and a term of every prediction. Many labels leave them much alike."""
    return int(np.clip(DRAWS * _ALL_DRAWS // max(labels, 1), 1, DRAWS))


def hypercube() -> Array:
    """The centres of a fixed Latin hypercube in the unit square."""
    cells = np.tile(np.arange(_STARTS), (2, 1))
    return np.asarray((np.random.default_rng(0).permuted(cells, axis=1).T + 0.5) / _STARTS)


def _start(marginal: Marginal, schedule: Schedule) -> Array:
    """The best point of a Latin hypercube. From too wide a scale, all detail passes for noise."""
    starts = np.hstack([part.starts(hypercube()) for part in marginal.parts])
    starts = np.vstack([np.zeros(marginal.size), starts])
    last = schedule.batches - 1  # a patch, in which the rows lie closest
    costs = [schedule.weight * marginal(x, last)[0] + x @ x / 2 for x in starts]
    best = np.array(starts[np.argmin(costs)])
    if not schedule.descends:
        return best

    def cost(x: Array) -> tuple[float, Array]:
        each = [marginal(x.clip(-_LIMIT, _LIMIT), batch) for batch in range(schedule.batches)]
        values, gradients = zip(*each, strict=True)
        value = schedule.weight * np.mean(values) + x @ x / 2
        return float(value), schedule.weight * np.mean(gradients, axis=0) + x

    steps = schedule.steps // 3 // schedule.batches
    return descend(cost, best, steps, _GAIN, _PATIENCE).clip(-_LIMIT, _LIMIT)


def descend(
    cost: Callable[[Array], tuple[float, Array]],
    start: Array,
    steps: int,
    gain: float,
    patience: int,
) -> Array:
    """Follow L-BFGS until its last `patience` steps have gained less than `gain` each."""
    history: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        if len(history) > patience and history[-1 - patience] - history[-1] < patience * gain:
            raise StopIteration

    options = {"maxiter": steps, "maxfun": 2 * steps}
    found = minimize(cost, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
    return np.array(found.x)


@compiled("void(f8[::1], f8[::1], f8[::1], f8[::1], f8[::1], f8, f8)")
def _advance(
    x: Array,
    momentum: Array,
    mass: Array,
    gradient: Array,
    noise: Array,
    weight: float,
    rate: float,
) -> None:
    """One step, in place. The momentum is in units of the root of each variable's mass."""
    for i in range(len(x)):
        force = -weight * gradient[i] - x[i]
        mass[i] += rate * (max(force * force, 1.0) - mass[i])
        root = np.sqrt(mass[i])
        kicked = momentum[i] + _STEP * min(max(force / root, -_LARGEST_KICK), _LARGEST_KICK)
        momentum[i] = _PERSISTENCE * kicked + np.sqrt(1 - _PERSISTENCE**2) * noise[i]
        x[i] = min(max(x[i] + _STEP / 2 * (kicked + momentum[i]) / root, -_LIMIT), _LIMIT)
