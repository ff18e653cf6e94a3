"""Algorithm 1: a bounded solver from each point of a design in the cube of (3.49).

It minimises I, not ‖H‖, which has minima that are no roots.
"""

import math

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from lmv.arrays import EPS, Array
from lmv.errors import InputError
from lmv.hilbert.problem import Problem
from lmv.solution import Starts, Status
from lmv.starts import StartDesign

_TOLERANCE = 1e-6  # the paper's tolerance on ‖H‖, relative to its terms
_STEPS = 5000
_POLISHES = 3
_WORST_CONDITION = 1e10
_REMEDY = 'Use method="reduced".'


def half_width(problem: Problem) -> float:
    """δ of (3.49). Every global minimiser lies in the cube [−δ, δ]^N."""
    labels = problem.labels
    spectrum = np.linalg.eigvalsh(problem.gram)
    if not labels.smooth or math.isinf(labels.floor):
        raise InputError(f'method="cube" needs smooth losses that have a floor. {_REMEDY}')
    if spectrum[0] * _WORST_CONDITION <= spectrum[-1]:
        raise InputError(
            'method="cube" has no usable cube here: the Gram matrix is singular or nearly so, as '
            f"with a repeated row (least eigenvalue {spectrum[0]:.1e}). {_REMEDY}"
        )
    height = labels.at_zero - labels.floor
    return math.sqrt(height / (problem.gamma_a * spectrum[0]))


def run_cube(problem: Problem, starts: range, design: StartDesign) -> tuple[Array, Starts]:
    """The coefficients at which these starts end, a row each, and their outcomes."""
    delta = half_width(problem)
    start_points = delta * (2 * design.points(starts, len(problem.gram)) - 1)
    ends = [_run(problem, start, delta) for start in start_points]
    return np.array([coef for coef, _ in ends]), Starts.join([outcome for _, outcome in ends])


def _run(problem: Problem, start: Array, delta: float) -> tuple[Array, Starts]:
    """One start: L-BFGS-B in the cube, then Newton's method on H."""

    def value_and_gradient(a: Array) -> tuple[float, Array]:
        value, h = _evaluate(problem, a)
        return value, 2 * problem.gamma_a * (problem.gram @ h)

    def record(intermediate_result: OptimizeResult) -> None:
        path.append(intermediate_result.fun)

    path = [_evaluate(problem, start)[0]]
    options = {"maxiter": _STEPS, "maxfun": 4 * _STEPS, "ftol": EPS, "gtol": 0.0, "maxcor": 20}
    result = minimize(
        value_and_gradient, start, jac=True, method="L-BFGS-B", bounds=Bounds(-delta, delta),
        options=options, callback=record,
    )  # fmt: skip
    a = _polish(problem, result.x)
    value, h = _evaluate(problem, a)
    residual = float(np.linalg.norm(h))
    status = Status.MAX_ITERATIONS if result.status == 1 else Status.STALLED
    if residual <= _TOLERANCE * np.linalg.norm(a) + EPS * delta:
        status = Status.CONVERGED
    return a, Starts.single([*path[:-1], value], residual, status, start)


def _evaluate(problem: Problem, a: Array) -> tuple[float, Array]:
    """I(a) and H(a)."""
    labels = problem.labels
    f = problem.gram @ a
    z = problem.picks @ f
    penalty = problem.penalty_gradient(a, f)
    h = penalty + labels.gradient(z) @ problem.picks / (2 * labels.count)
    return float(labels.mean(z) + f @ penalty), h / problem.gamma_a


def _polish(problem: Problem, a: Array) -> Array:
    """Newton steps on H, since a solver that compares values of I finds only half the digits."""
    value, h = _evaluate(problem, a)
    for _ in range(_POLISHES):
        trial = a - np.linalg.lstsq(_jacobian(problem, a), h)[0]
        new_value, new_h = _evaluate(problem, trial)
        rose = new_value > value + 1e-12 * abs(value)  # by more than rounding
        if rose or new_h @ new_h >= h @ h:
            break
        a = trial
        value = new_value
        h = new_h
    return a


def _jacobian(problem: Problem, a: Array) -> Array:
    """The Jacobian of H at a."""
    labels = problem.labels
    label_rows = problem.picks @ problem.gram
    curved = np.empty_like(label_rows)
    for group, blocks in zip(labels.groups, labels.hessians(label_rows @ a), strict=True):
        curved[group.index] = blocks @ label_rows[group.index]
    penalties = problem.penalty_gradient(np.eye(len(a)), problem.gram)
    return np.asarray((penalties + problem.picks.T @ curved / (2 * labels.count)) / problem.gamma_a)
