"""What the labels choose of an operator-valued kernel: its scalar kernels and their relation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.frozen import rounded
from lmv.gp.examples import Examples
from lmv.gp.groups import mean_group_gram
from lmv.gp.labels import Likelihoods, Normal, has_groups
from lmv.gp.relation import learn_relation
from lmv.gp.sampler import affordable_draws
from lmv.gp.scalar import LearntScalar, ScalarOptions, learn_scalar
from lmv.kernels import Constant, Gaussian, Kernel, Nugget, OperatorKernel, PerOutput, Separable
from lmv.kernels.operators import Coupling, as_coupling
from lmv.linalg.cache import Cache
from lmv.linalg.grams import Cholesky
from lmv.linalg.pairs import complex_part
from lmv.progress import steps

USUAL_NOISE = 0.1
"""Beside labels of unit spread."""

_RELATED = 16  # the most targets that are related to one another. More form several sets
_OFF_CENTRE = 0.1  # in spreads, from which labels need a larger constant in their kernel
_RESOLVED = 1e-12  # the share of that constant which a noise must have to outlast rounding
_SLIGHT = 0.02  # a loading that is not worth the time that it costs
_BETTER_LABELLED = 2  # times as many labels has a target that another one is learnt on top of


@dataclass(frozen=True)
class LearningOptions:
    """What may be learnt besides the kernels and scales that are "auto"."""

    relation: bool = False
    """Gives each target a kernel of its own, and relates them unless they are to stay `apart`."""
    unlabelled: bool = False
    neighbors: int | None = None
    nugget: bool = True
    """False on landmarks, which cannot hold one."""
    apart: bool = False
    averaged: bool = False
    """Whether the draws may be solved one by one, each under its own likelihood."""
    seed: int = 0
    needs_posterior: bool = False
    """Whether even a fixed kernel needs a likelihood, for groups or censored labels."""

    def leave_a_choice(self, kernels: Sequence[OperatorKernel]) -> bool:
        asks = self.relation or self.unlabelled or self.needs_posterior
        return asks or any(own.needs_labels for own in kernels)

    def averages(self, given: OperatorKernel, examples: Examples) -> bool:
        """Whether they will be. Several targets then need a learnt kernel each."""
        if not (self.averaged and isinstance(given, Separable) and given.coupling is None):
            return False
        if examples.classes or examples.y.shape[1] == 1:
            return given.trainable or examples.measures.needs_posterior
        return given.trainable and self.relation


class LearntOperator(NamedTuple):
    kernel: OperatorKernel
    noise: float | None
    """The variance that goes with it, if learning has found that too."""
    likelihoods: Likelihoods | None = None


def learn_operator(
    given: OperatorKernel, examples: Examples, options: LearningOptions, cache: Cache
) -> LearntOperator:
    """Each scalar kernel is cached too, since folds that hide one target share the others'."""
    examples = replace(examples, seed=options.seed)
    outputs = examples.y.shape[1]
    averaged = options.averages(given, examples)
    several = options.relation and outputs > 1 and not examples.classes
    if several and given.trainable and isinstance(given, Separable):
        given = PerOutput(given.scalar_kernels() * outputs)
    relate = several and examples.has_gaps and not options.apart
    counts = np.count_nonzero(~np.isnan(examples.y), axis=0)
    labels = np.sort(counts)[-_RELATED:].sum() if relate else counts.max()
    scalar = ScalarOptions(
        affordable_draws(labels), averaged, options.unlabelled, options.neighbors
    )
    if given.trainable and isinstance(given, PerOutput):
        each = _learn_each(given.kernels, examples, scalar, relate, cache)
        if relate:
            return cache(_related, each, examples, options.nugget)
        return _side_by_side(given, each)
    found = []

    def learn(kernel: Kernel, output: int | None) -> Kernel:
        own = examples.of_outputs(range(outputs) if output is None else [output])
        found.append(cache(_learn_one, kernel, own, scalar))
        return found[-1].kernel

    learnt = given.with_scalars(learn)
    if not isinstance(learnt, Separable) or learnt.coupling is not None:
        return LearntOperator(learnt, None)
    if relate:
        return LearntOperator(cache(_coupled, learnt.kernel, examples), None)
    return LearntOperator(learnt, found[0].noise, (found[0].likelihood,) if averaged else None)


def _learn_one(
    given: Kernel, examples: Examples, options: ScalarOptions, lent: Array | None = None
) -> LearntScalar:
    if not len(examples.y):
        return LearntScalar(Gaussian("median") if given.trainable else given)
    learnt = learn_scalar(given, examples, options, lent)
    offset = float(np.abs(np.divide(*examples.moments)).max())
    if learnt.noise is None or options.averaged or offset <= _OFF_CENTRE:
        return learnt
    kernel = learnt.kernel + rounded(offset**2) * Constant()
    return LearntScalar(kernel, max(learnt.noise, _RESOLVED * offset**2))


def _learn_each(
    given: Sequence[Kernel], examples: Examples, options: ScalarOptions, relate: bool, cache: Cache
) -> list[LearntScalar]:
    """Each target's kernel. That of a rare one need only hold what the better labelled lack."""
    known = ~np.isnan(examples.y)
    counts = known.sum(axis=0)
    each: dict[int, LearntScalar] = {}
    for output in steps(np.argsort(-counts, kind="stable").tolist(), "Learning the targets"):
        own = examples.of_outputs([output])
        lenders = np.flatnonzero(counts >= _BETTER_LABELLED * counts[output])[:_RELATED]
        lent = None
        if relate and counts[output] and len(lenders) and examples.width == 1:
            values = (_smoothed(each[q], examples.of_outputs([q]), own.points) for q in lenders)
            lent = np.column_stack(list(values))
        each[output] = cache(_learn_one, given[output], own, options, lent)
    return [each[output] for output in range(len(given))]


def _smoothed(learnt: LearntScalar, examples: Examples, x: Array) -> Array:
    """One target's standardised function at these points, from its first batch of labels."""
    warped = _warped([learnt], examples)
    rows, y = warped.batches[0]
    measures = warped.batch_measures[0]
    points = examples.points[rows]
    noise = (learnt.noise or USUAL_NOISE) / measures.row_weights
    noise += 0 if measures.errors is None else measures.errors[:, 0] ** 2
    gram = learnt.kernel.matrix(points, points) + mean_group_gram(learnt.likelihood, examples, rows)
    coef = Cholesky(gram, noise).apply(y.T)
    return learnt.kernel.expansion(points, coef.T)(x)[:, 0]


def _agreed(learnt: LearntScalar) -> Normal | None:
    """One relation serves all draws, so they must agree on the labels that it relates."""
    return learnt.likelihood.agreed() if isinstance(learnt.likelihood, Normal) else None


def _warped(each: Sequence[LearntScalar], examples: Examples) -> Examples:
    y = examples.y.copy()
    units = np.ones(y.shape)
    for output, normal in enumerate(map(_agreed, each)):
        if normal:
            labels = examples.y[:, output]
            warp = normal.warp(labels, examples.measures.take(outputs=[output]))
            y[:, output] = warp(labels)[0]
            units[:, output] = 1 / np.nan_to_num(warp.slope(labels)[0], nan=1)
    return replace(examples, y=y, measures=examples.measures.with_errors_in(units))


def _side_by_side(given: PerOutput, each: Sequence[LearntScalar]) -> LearntOperator:
    """One γ_A serves all outputs, so each kernel's amplitude makes up for its own noise."""
    noises = np.array([learnt.noise or USUAL_NOISE for learnt in each])
    common = rounded(np.exp(np.log(noises).mean()))
    pairs = list(zip(rounded(common / noises).tolist(), each, strict=True))
    kernel = replace(given, kernels=[amplitude * learnt.kernel for amplitude, learnt in pairs])
    normals = tuple(
        replace(learnt.likelihood, amplitude=amplitude)
        if isinstance(learnt.likelihood, Normal)
        else None
        for amplitude, learnt in pairs
    )
    return LearntOperator(
        kernel, None if given.coupling else common, normals if any(normals) else None
    )


def related_sets(examples: Examples) -> list[Indices]:
    """The targets that have labels, in sets of those that are most correlated."""
    left = np.flatnonzero(~np.isnan(examples.y).all(axis=0))
    scores = np.nan_to_num(examples.standard)
    known = 1.0 * ~np.isnan(examples.y)
    strengths = (np.abs(scores.T @ scores.conj()) / np.sqrt(1 + known.T @ known)).astype("f4")
    sets = [[output] for output in left.tolist()]
    owners = {members[0]: members for members in sets}
    first, second = left[np.array(np.triu_indices(len(left), 1))]
    for pair in np.argsort(-strengths[first, second], kind="stable").tolist():
        one, other = owners[first[pair]], owners[second[pair]]
        if one is not other and len(one) + len(other) <= _RELATED:
            owners |= dict.fromkeys(other, one)
            one += other
            other.clear()
    return [np.sort(members) for members in sets if members]


def learn_coupling(gram: Callable[[Indices], Array], examples: Examples) -> Coupling:
    """B for one kernel that all targets share, with a mean diagonal of 1."""
    size = gram(examples.batches[0].rows).diagonal().mean() or 1.0
    noises = np.full(examples.y.shape[1], USUAL_NOISE)
    even = np.ones(examples.y.shape)
    loadings = _relation(lambda rows, _: gram(rows) / size, noises, even, examples, False, False)[0]
    root = loadings * examples.moments[1].repeat(examples.width)[:, None]
    return _squared(rounded(root * np.sqrt(len(root)) / np.linalg.norm(root)), examples)


def _relation(
    gram: Callable[[Indices, int], Array],
    noises: Array,
    scales: Array,
    examples: Examples,
    nugget: bool,
    offsets: bool,
    normals: Likelihoods = (),
) -> tuple[Array, Array]:
    """The loadings and the noise's covariance among all targets, from those within each set."""
    width = examples.width
    loadings = np.eye(width * len(noises))
    covariance = np.diag(noises.repeat(width))
    for outputs in (outputs for outputs in related_sets(examples) if len(outputs) > 1):

        def grams(rows: Indices, outputs: Indices = outputs) -> list[Array]:
            return [gram(rows, output) for output in outputs.tolist()]

        def of_groups(rows: Indices, outputs: Indices = outputs) -> list[Array]:
            return [mean_group_gram(normals[output], examples, rows) for output in outputs.tolist()]

        part = examples.take(outputs=outputs)
        guesses = noises[outputs], scales[:, outputs]
        grouped = of_groups if has_groups(normals) else None
        found = learn_relation(grams, *guesses, part, nugget, offsets, grouped)
        at = np.ix_(*[(width * outputs[:, None] + np.arange(width)).ravel()] * 2)
        loadings[at] = found.loadings
        covariance[at] = found.nugget + found.noise * np.eye(len(found.nugget))
    return loadings, covariance


def _squared(root: Array, examples: Examples) -> Coupling:
    return as_coupling(complex_part(root @ root.T) if examples.width == 2 else root @ root.T)


def _coupled(kernel: Kernel, examples: Examples) -> Separable:
    return Separable(kernel, learn_coupling(lambda rows: kernel(examples.points[rows]), examples))


def _related(each: Sequence[LearntScalar], examples: Examples, nugget: bool) -> LearntOperator:
    kernels = [learnt.kernel.resolved(examples.cloud.points) for learnt in each]
    normals = tuple(map(_agreed, each))
    examples = _warped(each, examples)
    noises = np.array([learnt.noise or USUAL_NOISE for learnt in each])

    def gram(rows: Indices, output: int) -> Array:
        return kernels[output](examples.points[rows])

    scales = np.ones(examples.y.shape)
    for output, normal in enumerate(normals):
        if normal:
            variances = normal.relative_noise(examples.points, examples.cloud)
            scales[:, output] = np.exp(np.log(variances).mean(axis=0) / 2)
    loadings, within = _relation(gram, noises, scales, examples, nugget, True, normals)
    spreads = examples.moments[1] / np.exp(np.log(examples.moments[1]).mean())
    constant = Separable(Constant(), as_coupling(np.diag(rounded(spreads**2))))
    spreads = spreads.repeat(examples.width)
    is_slight = (np.abs(loadings) < _SLIGHT) & ~np.eye(len(loadings), dtype=bool)
    loadings = np.where(is_slight, 0, rounded(spreads[:, None] * loadings))
    pairs = zip(kernels, np.hsplit(loadings, len(kernels)), strict=True)
    terms = [Separable(kernel, _squared(own, examples)) for kernel, own in pairs if own.any()]
    terms.append(constant)
    # What the noise has beyond its least variance is a term that acts within a row.
    within = within * np.outer(spreads, spreads)
    noise = rounded(0.99 * np.linalg.eigvalsh(within)[0] if nugget else within.diagonal().mean())
    if nugget:
        root = rounded(np.linalg.cholesky(within - noise * np.eye(len(within))))
        terms.append(Separable(Nugget(), _squared(root, examples)))
    return LearntOperator(reduce(add, terms), noise, normals if any(normals) else None)
