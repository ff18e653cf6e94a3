"""How unlikely labels are under a Gaussian process, and the search for where they are likeliest.

Under the squared loss, (2.14) gives the mean of a process with covariance G and noise l. A search
runs in variables whose prior is standard normal, which also scales them well.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import expit

from lmv.arrays import Array

FLOOR = 1e-8
"""The least noise, as a share of the kernel's size. It keeps the labels' system regular."""

_STEPS = 40
_SETTLED = 0.02  # a step that gains fewer nats than this is the last
_LOG_LIMIT = 25.0
_IMPOSSIBLE = 1e12
_LUCK, _LUCK_SPREAD, _DOUBT = 4, 2, 3  # nats, nats, and the noise that a lucky fit is given
_TAILS = 4  # degrees of freedom of a prior that lets clear evidence go far

Misfit = Callable[[Array], tuple[float, Array]]
"""Minus a log density, with its gradient."""


class Optimum(NamedTuple):
    x: Array
    cost: float
    """Minus the log posterior, but for a constant."""


def misfit(covariance: Array, y: Array) -> tuple[float, Array]:
    """N = −log p(y) for independent columns of y, and W with ∂N = ⟨W, ∂C⟩. C is overwritten."""
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return _IMPOSSIBLE, np.zeros(covariance.shape)
    volume = float(np.log(factor.diagonal()).sum())
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    slope = root.T @ root
    beta = slope @ y
    slope *= y.shape[1] / 2
    slope -= (beta / 2) @ beta.T
    return float(np.vdot(beta, y)) / 2 + y.shape[1] * volume, slope


def as_noise(y: Array) -> float:
    """N for labels of unit spread that are a constant and noise."""
    return misfit(1 + np.eye(len(y)), y)[0]


def doubt(gain: float) -> float:
    """More noise for a fit that beats noise by these nats. Chance alone can give it a few."""
    return float(_DOUBT * expit((_LUCK - gain) / _LUCK_SPREAD))


def log_normal(x: Array, prior: Array) -> Array:
    """The values that x stands for, where each row of `prior` is a logarithm's mean and spread."""
    return np.exp(np.clip(prior[:, 0] + prior[:, 1] * x, -_LOG_LIMIT, _LOG_LIMIT))


def most_probable(
    likelihood: Misfit, start: Array, heavy: slice = slice(0), steps: int = _STEPS
) -> Optimum:
    """The posterior's mode next to a start. The `heavy` variables have Student's prior."""

    def cost(x: Array) -> tuple[float, Array]:
        value, gradient = likelihood(x)
        terms, slopes = x * x / 2, x.copy()
        slopes[heavy] *= (_TAILS + 1) / (_TAILS + 2 * terms[heavy])
        terms[heavy] = (_TAILS + 1) / 2 * np.log1p(2 * terms[heavy] / _TAILS)
        return value + float(terms.sum()), gradient + slopes

    last = np.inf

    def stop_when_settled(intermediate_result: Any) -> None:
        nonlocal last
        gain, last = last - intermediate_result.fun, intermediate_result.fun
        if gain < _SETTLED:
            raise StopIteration

    if not steps:
        return Optimum(start, cost(start)[0])
    options = {"maxiter": steps, "maxfun": 2 * steps}
    found = minimize(
        cost, start, jac=True, method="L-BFGS-B", callback=stop_when_settled, options=options
    )
    return Optimum(found.x, float(found.fun))


def blend(batches: Sequence[tuple[Array, Array]], prior: Array) -> tuple[Array, float, float]:
    """The weights of fixed kernels, the noise, and the cost. A batch is their stack with its y.

    `prior` has a row for each kernel, and the noise's last.
    """
    sizes = np.mean([np.einsum("kii->ki", grams).mean(axis=1) for grams, _ in batches], axis=0)

    def likelihood(x: Array) -> tuple[float, Array]:
        values, total, gradient = log_normal(x, prior), 0.0, np.zeros(len(x))
        for grams, y in batches:
            flat = grams.reshape(len(grams), -1)
            covariance = (values[:-1] @ flat).reshape(len(y), len(y))
            covariance.flat[:: len(y) + 1] += values[-1] + FLOOR * (values[:-1] @ sizes)
            cost, slope = misfit(covariance, y)
            total += cost
            gradient += np.append(flat @ slope.ravel(), 0) + slope.trace() * np.append(
                FLOOR * sizes, 1
            )
        return total, gradient * values * prior[:, 1]

    best = most_probable(likelihood, np.zeros(len(prior)))
    values = log_normal(best.x, prior)
    return values[:-1], float(values[-1] + FLOOR * (values[:-1] @ sizes)), best.cost


def hypercube(count: int, size: int) -> Array:
    """The centres of a fixed Latin hypercube in the unit cube."""
    cells = np.tile(np.arange(count), (size, 1))
    return np.asarray((np.random.default_rng(0).permuted(cells, axis=1).T + 0.5) / count)


def tidy(values: Any) -> Any:
    """To four digits, so that a learnt kernel can be read."""
    return [tidy(value) for value in values] if np.ndim(values) else float(f"{values:.4g}")
