"""A model's kernel as the covariance of its outputs, at any rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.sample import Sample
from lmv.kernels.localised import Readings, Term
from lmv.progress import blocks


class Places(NamedTuple):
    """Pairs of a row and an output, row after row."""

    sample: Sample
    rows: Indices
    outputs: Indices

    def take(self, which: Indices | Mask | slice) -> "Places":
        return Places(self.sample, self.rows[which], self.outputs[which])

    @property
    def regions(self) -> Indices:
        return self.sample.regions[self.rows]


class Covariance:
    """Of some outputs. It is exact wherever one of the two sites is among the `centres`."""

    def __init__(self, model: HilbertModel, outputs: Indices, centres: Indices) -> None:
        self._weights = model.combinations.weights
        latents = np.asarray(self._weights[:, outputs].any(axis=(0, 1)))
        self._terms: list[tuple[int, Term]] = []
        for view, kernel in enumerate(model.kernels):
            own = tuple(term for term in kernel.terms if latents[term.outputs].any())
            points = model.sample.points[view][centres[model.sample.present[centres, view]]]
            points = points if len(points) else model.sample.view_points(view)[:1]
            cheap = replace(kernel, terms=own).with_scalars(methodcaller("sketched", points))
            self._terms += [(view, term) for term in cheap.terms]
        self.has_noise = any(term.is_noise for _, term in self._terms)

    def diagonal(self, at: Places) -> Array:
        total = np.zeros(len(at.rows))
        for _, term, which, readings in self._readings(at):
            total[which] += term.diagonal(readings)
        return total

    def against(self, centres: Places) -> Callable[[Places, Mask | None], Array]:
        """The covariance of any sites with these. A `repeated` label has a noise of its own."""
        parts = {n: (which, term.against(own)) for n, term, which, own in self._readings(centres)}

        def covariance(at: Places, repeated: Mask | None) -> Array:
            total = np.zeros((len(at.rows), len(centres.rows)))
            for number, term, rows, readings in self._readings(at):
                if number in parts:
                    columns, values = parts[number][0], parts[number][1](readings)
                    if term.is_noise and repeated is not None:
                        values[repeated[rows]] = 0
                    whole = values.shape == total.shape
                    total[... if whole else np.ix_(rows, columns)] += values
            return total

        return covariance

    def matrix(self, at: Places) -> Array:
        size, against = len(at.rows), self.against(at)
        parts = blocks(size, size, "Computing a kernel")
        return np.concatenate([against(at.take(part), None) for part in parts])

    def _readings(self, at: Places) -> Iterator[tuple[int, Term, Indices, Readings]]:
        """Each term with the sites that it reaches, since its domain may end at the others."""
        loads = self._weights[at.regions, at.outputs]
        for number, (view, term) in enumerate(self._terms):
            weights = loads[:, term.outputs] * at.sample.shares[at.rows, view, None]
            if len(which := np.flatnonzero(weights.any(axis=1))):
                used, rows = np.unique(at.rows[which], return_inverse=True)
                points = at.sample.points[view][used]
                yield number, term, which, Readings(points, rows, weights[which])
