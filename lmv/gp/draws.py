"""A learnt kernel draw by draw. Each draw is an ordinary kernel, and the learnt one their mean."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from lmv.arrays import Array
from lmv.kernels import Constant, Hierarchical, Kernel


def draw_counts(kernel: Kernel) -> set[int]:
    """How many draws each of its learnt terms has."""
    return {term.n_draws for _, term in _terms(kernel) if term.n_draws}


def _terms(kernel: Any) -> list[tuple[float, Any]]:
    terms = []
    for weight, term in kernel.terms():
        inner = _terms(term.kernel) if term.spans_views else [(1.0, term)]
        terms += [(weight * factor, part) for factor, part in inner]
    return terms


class KernelDraws:
    """The draws of a kernel, between any points and these centres."""

    def __init__(self, kernel: Kernel, centres: Array, count: int) -> None:
        self._centres = centres
        self._count = count
        self._varying: list[tuple[float, Hierarchical]] = []
        self._scaled: list[tuple[Array, Kernel]] = []
        for weight, term in _terms(kernel):
            if multiples := term.draws_as_multiples():
                self._scaled.append((weight * np.broadcast_to(multiples[0], count), multiples[1]))
            else:
                self._varying.append((weight, term))

    def on(self, x: Array, _groups: object = None) -> "KernelDraws":
        """With these points as its centres. It is as exact there as `diagonals` is."""
        other = KernelDraws(Constant(), x, self._count)
        other._varying = self._varying
        pairs = zip(self._scaled, self._sketches, strict=True)
        other._scaled = [(amplitudes, sketch) for (amplitudes, _), (sketch, _) in pairs]
        return other

    def grams(self) -> Iterator[Array]:
        """Each draw's matrix on the centres."""
        centres = self._centres
        return self._sums(centres, [kernel.matrix(centres, centres) for _, kernel in self._scaled])

    def matrices(self, x: Array, _groups: object = None) -> Iterator[Array]:
        """Each draw's k(x, centres)."""
        return self._sums(x, [against(x).T for _, against in self._sketches])

    def diagonals(self, x: Array) -> Array:
        """k(x_i, x_i), by draw and row."""
        total = np.zeros((self._count, len(x)))
        for weight, kernel in self._varying:
            total += weight * kernel.diagonal_draws(x)
        for (amplitudes, _), (sketch, _) in zip(self._scaled, self._sketches, strict=True):
            total += np.outer(amplitudes, sketch.diagonal(x))
        return total

    def expansion(self, coef: Array) -> Callable[..., Array]:
        """x ↦ each draw's k(x, centres) @ coef. Both tables are by draw, row and output."""
        count, rows, outputs = coef.shape
        scaled = []
        for amplitudes, kernel in self._scaled:
            columns = (amplitudes[:, None, None] * coef).swapaxes(0, 1).reshape(rows, -1)
            scaled.append(kernel.expansion(self._centres, columns))
        varying = [
            kernel.draw_expansions(self._centres, weight * coef.swapaxes(0, 1))
            for weight, kernel in self._varying
        ]

        def values(x: Array, _groups: object = None) -> Array:
            side_by_side = sum((part(x) for part in scaled), np.zeros((len(x), count * outputs)))
            total = sum((part(x) for part in varying), side_by_side.reshape(-1, count, outputs))
            return total.swapaxes(0, 1)

        return values

    @cached_property
    def _draws(self) -> list[tuple[float, Callable[[Array], Iterator[Array]]]]:
        return [(weight, kernel.draws(self._centres)) for weight, kernel in self._varying]

    @cached_property
    def _sketches(self) -> list[tuple[Kernel, Callable[[Array], Array]]]:
        sketches = (kernel.sketched(self._centres) for _, kernel in self._scaled)
        return [(sketch, sketch.against(self._centres)) for sketch in sketches]

    def _sums(self, x: Array, fixed: list[Array]) -> Iterator[Array]:
        varying = [(weight, draws(x)) for weight, draws in self._draws]
        for draw in range(self._count):
            total = np.zeros((len(x), len(self._centres)))
            for weight, matrices in varying:
                total += weight * next(matrices)
            for (amplitudes, _), matrix in zip(self._scaled, fixed, strict=True):
                total += amplitudes[draw] * matrix
            yield total
