"""Coregionalisation: how targets inform one another, and how their noise is related within a row.

    C = Σ_q k_q ⊗ a_q a_qᵀ + S (δ ⊗ N + σ² I) S    on the labelled cells

Each target has a kernel k_q, which column q of A lends to the others. A = I leaves them apart. δ is
1 between equal points, and the diagonal S makes the noise uneven. No row need have two targets.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.gp.examples import Examples
from lmv.gp.likelihoods import GaussianNoise, with_limits
from lmv.gp.marginal import JITTER, Marginal, Pullback, Term
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import Schedule, draw
from lmv.gp.terms import KnownTerm
from lmv.kernels import Nugget
from lmv.linalg.pairs import complex_part, real_form
from lmv.measures import Measures

_CELLS = 360
_BATCHES = 8
_STEPS = 200
_NOISE = 0.5  # the deviation of a log noise about its guess
_OWN = 0.3  # the prior's deviation of a diagonal entry of A
_LENT = 0.75  # and of the others, in A and in the root of N, for two targets
_THINNING = 0.75  # among more targets, any one is less likely to matter
_ALIKE = 5  # the ratio of two noises' deviations, beyond which their correlation fades
_ENTRY = LogNormal(0, 1)  # its logarithm serves as a prior with heavy tails


class Relation(NamedTuple):
    loadings: Array
    """A."""
    nugget: Array
    """N."""
    noise: float


class _Cells(NamedTuple):
    grams: Array
    """Each k_q on the batch's rows, flat."""
    places: Indices
    """Of each entry of C in a table by pairs of rows and pairs of targets."""
    y: Array
    measures: Measures
    """Their weights are the diagonal of S⁻²."""
    twins: Indices
    """The entries of C between cells with equal inputs."""
    twin_scales: Array
    """S δ S at those entries."""


def learn_relation(
    grams: Callable[[Indices], list[Array]],
    noises: Array,
    scales: Array,
    examples: Examples,
    nugget: bool,
    offsets: bool,
    of_groups: Callable[[Indices], list[Array]] | None = None,
) -> Relation:
    """The posterior mean, for labels of unit spread. `grams` gives each k_q on some rows.

    `noises` are guesses, and `scales` has S for each label. With `offsets`, C also has a constant
    for each target, whose labels may miss its true mean. The result relates real numbers, so a
    complex target counts as two. `of_groups` gives what each target's groups add to C.
    """
    noises = noises.repeat(examples.width)
    rows = _rows(examples)
    batches = [_cells(grams(part), scales[part], part, examples) for part in rows]
    common = noises.min() / 2
    term = CouplingTerm(batches, (noises - common) * nugget, examples.width, offsets)
    prior = LogNormal(np.log(common), _NOISE)
    if not nugget:
        prior = LogNormal(np.log(noises).mean(), 4 * _NOISE)
    observer = GaussianNoise([batch.y for batch in batches], prior, [b.measures for b in batches])
    terms: list[Term] = [term]
    if of_groups:
        terms.append(KnownTerm([_apart(of_groups(part), part, examples) for part in rows]))
    weight = len(np.unique(np.concatenate(rows))) / len(rows[0])
    schedule = Schedule(len(batches), weight, examples.seed, _STEPS, descends=True)
    (x,), *_, (of_noise,) = draw(Marginal(terms, with_limits(observer)), schedule, 1)
    loadings, root, _ = term.factors(x)
    size = 1 + batches[0].grams[:, 0].sum()
    return Relation(loadings, root @ root.T, float(observer.noise(of_noise[0]) + JITTER * size))


class CouplingTerm(Term):
    """Its variables are the entries of A, those of N's root, and the logs of N's variances."""

    def __init__(self, batches: list[_Cells], noises: Array, width: int, offsets: bool) -> None:
        self._batches = batches
        self._noises = noises
        self._width = width
        count = len(noises)
        self._eye = np.eye(count)
        self._offsets = offsets * self._eye.ravel()
        self._apart = 1 - np.kron(np.eye(count // width), np.ones((width, width)))
        others = self._apart * _LENT / (count // width - 1) ** _THINNING
        # A far smaller noise is mostly the kernel's misfit, which a correlation would magnify.
        ratios = np.sqrt(
            np.minimum.outer(noises, noises) / (np.maximum.outer(noises, noises) + 1e-300)
        )
        alike = np.minimum(_ALIKE * ratios, 1)
        self._deviations = np.stack([_OWN * self._eye + others, others * alike])
        self.size = 2 * count**2 + count

    def _tied(self, matrices: Array) -> Array:
        """Each block between complex targets turns a phase, and so has two free entries."""
        return matrices if self._width == 1 else real_form(complex_part(matrices))

    def factors(self, x: Array) -> tuple[Array, Array, Array]:
        """A, the root of N, and the standard deviations by which that root's rows were scaled."""
        count = len(self._eye)
        entries = self._tied(_ENTRY.log(x[:-count]).reshape(2, count, count))
        loadings, root = self._eye + self._deviations * entries
        spreads = np.sqrt(self._noises * np.exp(_NOISE * x[-count:]))[:, None]
        return loadings, spreads * root, spreads

    def add_to(self, covariance: Array, x: Array, batch: int) -> Pullback:
        grams, places, _, _, twins, twin_scales = self._batches[batch]
        loadings, root, spreads = self.factors(x)
        couplings = np.einsum("sq,tq->qst", loadings, loadings)
        table = grams.T @ couplings.reshape(len(couplings), -1)
        table += self._offsets
        covariance += table.take(places)
        pairs = places.take(twins) % root.size
        covariance.ravel()[twins] += twin_scales * (root @ root.T).take(pairs)

        def pullback(cotangent: Array) -> Array:
            table[:] = 0
            table.put(places, cotangent)
            by_coupling = (grams @ table).reshape(couplings.shape)
            by_loading = np.einsum("qst,tq->sq", by_coupling + by_coupling.mT, loadings)
            by_pair = np.bincount(pairs, twin_scales * cotangent.take(twins), root.size)
            by_nugget = by_pair.reshape(root.shape)
            by_root = (by_nugget + by_nugget.T) @ root
            by_entry = self._tied(np.stack([by_loading, by_root * spreads]) * self._deviations)
            by_variable = by_entry.ravel() * _ENTRY.slope(x[: -len(root)])
            return np.append(by_variable, _NOISE / 2 * np.vecdot(by_root, root))

        return pullback

    def starts(self, cube: Array) -> Array:
        """Without rows in common, the slope at A = I hardly tells a relation's sign or phase."""
        starts = super().starts(cube)
        count = len(self._eye)
        for start, turn in zip(starts, cube[:, 0], strict=True):
            phase = 2 * np.exp(2j * np.pi * turn)
            phases = (
                real_form(np.full((count // 2,) * 2, phase)) if self._width == 2 else phase.real
            )
            start[: count**2] = (phases * self._apart).ravel()
        return starts


def _rows(examples: Examples) -> list[Indices]:
    """Batches of rows, among which those of a rare target come first."""
    known = ~np.isnan(examples.y)
    order = examples.order
    turns = np.where(known[order], np.cumsum(known[order], axis=0), len(order)).min(axis=1)
    size = max(2, int(_CELLS / known[order].sum(axis=1).mean() / examples.width))
    kept = order[np.argsort(turns, kind="stable")][: size * _BATCHES]
    return examples.parts(order[np.isin(order, kept)], size, _BATCHES)


def _apart(grams: list[Array], rows: Indices, examples: Examples) -> Array:
    """A matrix on these rows for each target, as one on their labels that relates no two."""
    at, outputs = np.nonzero(~np.isnan(examples.y[rows]))
    return np.asarray(
        np.stack(grams)[outputs[:, None], at[:, None], at] * np.equal.outer(outputs, outputs)
    )


def _cells(grams: list[Array], scales: Array, rows: Indices, examples: Examples) -> _Cells:
    y = examples.real(examples.standard[rows])
    points = examples.points[rows]
    at, outputs = np.nonzero(~np.isnan(y))
    count = y.shape[1]
    places = (at[:, None] * len(y) + at) * count**2 + outputs[:, None] * count + outputs
    grams = [gram for gram in grams for _ in range(examples.width)]
    measures = examples.measures.with_errors_in(examples.moments[1])
    measures = measures.cells(rows[at], outputs // examples.width)
    scales = scales[at, outputs // examples.width] / np.sqrt(measures.row_weights)
    measures = replace(measures, weights=scales[:, None] ** -2)
    same = Nugget().matrix(points, points)[np.ix_(at, at)] * np.outer(scales, scales)
    twins = np.flatnonzero(same)
    flat = np.reshape(grams, (count, -1))
    return _Cells(flat, places, y[at, outputs, None], measures, twins, same.take(twins))
