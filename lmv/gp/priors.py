"""Positive weights as functions of variables whose prior is standard normal."""

from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.linalg.compiled import compiled

_TAILS = 3.0  # standard deviations, beyond which a prior's tails are clearly heavier than normal
_LOG_LIMIT = 30.0


class LogNormal(NamedTuple):
    """A logarithm's prior. Its tails are heavy, so that clear evidence can go far."""

    mean: Any
    deviation: Any
    tails: Any = _TAILS

    def log(self, x: Any) -> Any:
        return self.mean + self.deviation * self.tails * np.sinh(x / self.tails)

    def __call__(self, x: Any) -> Any:
        return np.exp(self.log(x))

    def slope(self, x: Any) -> Any:
        """The derivative of the logarithm."""
        return self.deviation * np.cosh(x / self.tails)

    def variable(self, log: Any) -> Any:
        return self.tails * np.arcsinh((log - self.mean) / self.deviation / self.tails)


class Hierarchy:
    """Weights that are products of log-normal factors, some of which are shares of a whole.

    Factor 0 is the constant 1, and stands where no other is given.
    """

    def __init__(self) -> None:
        self._numbers = [np.zeros((3, 1))]
        self._links = [np.zeros((3, 1), np.intp)]
        self._wholes = 0
        self.size = 1

    def factors(
        self,
        prior: LogNormal,
        count: int = 1,
        sizes: Any = None,
        scale: Any = 0,
        parent: Any = 0,
    ) -> Indices:
        """New factors. With `sizes`, they are normalised so that Σ size · factor = 1.

        Their deviation is multiplied by the earlier factor `scale`, and they by `parent`.
        """
        self._wholes += sizes is not None
        whole = 0 if sizes is None else self._wholes
        numbers = (prior.mean, prior.deviation, 0.0 if sizes is None else sizes)
        self._numbers.append(np.array([np.broadcast_to(row, count) for row in numbers], "d"))
        links = scale, parent, whole
        self._links.append(np.array([np.broadcast_to(row, count) for row in links], np.intp))
        self.size += count
        return np.arange(self.size - count, self.size)

    def weights(self, products: Indices) -> "Products":
        """`products` has a row for each weight, which lists its factors."""
        return Products(np.hstack(self._numbers), np.hstack(self._links), products)


class Products(NamedTuple):
    numbers: Array
    links: Indices
    products: Indices

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The weights, and what `pullback` needs."""
        weights = np.empty(len(self.products))
        state = np.zeros((4, len(x)))
        _multiply(x, *self, weights, state)
        return weights, state

    def pullback(self, x: Array, state: Array, by_logs: Array) -> Array:
        """The gradient by x, from that by the weights' logarithms."""
        gradient = np.zeros(len(x))
        _pull(x, *self, state, by_logs, gradient)
        return gradient


_HIERARCHY = "f8[::1], f8[:, ::1], intp[:, ::1], intp[:, ::1]"


@compiled(f"void({_HIERARCHY}, f8[::1], f8[:, ::1])")
def _multiply(
    x: Array, numbers: Array, links: Indices, products: Indices, weights: Array, state: Array
) -> None:
    logs, offsets, factors, totals = state[0], state[1], state[2], state[3]
    factors[0] = 1
    for i in range(1, len(x)):
        scale, parent, whole = links[0, i], links[1, i], links[2, i]
        # The factors with a scale are many, and it gives them their tails.
        stretched = x[i] if scale else _TAILS * np.sinh(x[i] / _TAILS)
        offsets[i] = numbers[1, i] * factors[scale] * stretched
        logs[i] = numbers[0, i] + offsets[i] + logs[parent]
        factors[i] = np.exp(min(max(logs[i], -_LOG_LIMIT), _LOG_LIMIT))
        totals[whole] += numbers[2, i] * factors[i]
    for i in range(1, len(x)):
        if links[2, i]:
            factors[i] /= totals[links[2, i]]
    for k in range(len(products)):
        weights[k] = 1
        for i in products[k]:
            weights[k] *= factors[i]


@compiled(f"void({_HIERARCHY}, f8[:, ::1], f8[::1], f8[::1])")
def _pull(
    x: Array,
    numbers: Array,
    links: Indices,
    products: Indices,
    state: Array,
    by_logs: Array,
    gradient: Array,
) -> None:
    offsets, factors, totals = state[1], state[2], state[3]
    for k in range(len(products)):
        for i in products[k]:
            gradient[i] += by_logs[k]
    for i in range(len(x)):
        totals[i] = 0
    for i in range(len(x)):
        totals[links[2, i]] += gradient[i]
    for i in range(len(x) - 1, 0, -1):
        scale, parent, whole = links[0, i], links[1, i], links[2, i]
        by_log = gradient[i] - numbers[2, i] * factors[i] * totals[whole]
        gradient[parent] += by_log
        gradient[scale] += by_log * offsets[i]
        stretch = 1.0 if scale else np.cosh(x[i] / _TAILS)
        gradient[i] = by_log * numbers[1, i] * factors[scale] * stretch
    gradient[0] = 0
