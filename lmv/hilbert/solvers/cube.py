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

_TOLERANCE = 1e-6  # the paper's, on ‖H‖ beside its terms
_STEPS = 5000
_POLISHES = 3
_WORST_CONDITION = 1e10
_REMEDY = 'Use method="reduced".'


def half_width(problem: Problem) -> float:
    """δ of (3.49). Every global minimiser lies in the cube [−δ, δ]^N."""
    labels, spectrum = problem.labels, np.linalg.eigvalsh(problem.gram)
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
    firsts = delta * (2 * design.points(starts, len(problem.gram)) - 1)
    ends = [_run(problem, first, delta) for first in firsts]
    return np.array([coef for coef, _ in ends]), Starts.join([outcome for _, outcome in ends])


def _run(problem: Problem, first: Array, delta: float) -> tuple[Array, Starts]:
    def value_and_gradient(a: Array) -> tuple[float, Array]:
        value, mismatch = _evaluate(problem, a)
        return value, 2 * problem.gamma_a * (problem.gram @ mismatch)

    def note(intermediate_result: OptimizeResult) -> None:
        path.append(intermediate_result.fun)

    path = [_evaluate(problem, first)[0]]
    options = {"maxiter": _STEPS, "maxfun": 4 * _STEPS, "ftol": EPS, "gtol": 0.0, "maxcor": 20}
    found = minimize(
        value_and_gradient, first, jac=True, method="L-BFGS-B", bounds=Bounds(-delta, delta),
        options=options, callback=note,
    )  # fmt: skip
    a = _polish(problem, found.x)
    value, mismatch = _evaluate(problem, a)
    residual = float(np.linalg.norm(mismatch))
    status = Status.MAX_ITERATIONS if found.status == 1 else Status.STALLED
    if residual <= _TOLERANCE * np.linalg.norm(a) + EPS * delta:
        status = Status.CONVERGED
    return a, Starts.single([*path[:-1], value], residual, status, first)


def _evaluate(problem: Problem, a: Array) -> tuple[float, Array]:
    """I(a) and H(a)."""
    labels, f = problem.labels, problem.gram @ a
    z, penalty = problem.picks @ f, problem.penalty_gradient(a, f)
    mismatch = penalty + labels.gradient(z) @ problem.picks / (2 * labels.count)
    return float(labels.mean(z) + f @ penalty), mismatch / problem.gamma_a


def _polish(problem: Problem, a: Array) -> Array:
    """Newton steps on H, since a solver that compares values of I finds only half the digits."""
    value, mismatch = _evaluate(problem, a)
    for _ in range(_POLISHES):
        trial = a - np.linalg.lstsq(_jacobian(problem, a), mismatch)[0]
        new_value, new_mismatch = _evaluate(problem, trial)
        rose = new_value > value + 1e-12 * abs(value)  # by more than rounding
        if rose or new_mismatch @ new_mismatch >= mismatch @ mismatch:
            break
        a, value, mismatch = trial, new_value, new_mismatch
    return a


def _jacobian(problem: Problem, a: Array) -> Array:
    labels, seen = problem.labels, problem.picks @ problem.gram
    bent = np.empty_like(seen)
    for group, blocks in zip(labels.groups, labels.hessians(seen @ a), strict=True):
        bent[group.index] = blocks @ seen[group.index]
    penalties = problem.penalty_gradient(np.eye(len(a)), problem.gram)
    return np.asarray((penalties + problem.picks.T @ bent / (2 * labels.count)) / problem.gamma_a)
