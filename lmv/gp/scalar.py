"""Learning one scalar kernel: the terms and the likelihood that it takes, and their draws."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.frozen import rounded
from lmv.gp import likelihoods, unlabelled
from lmv.gp.columns import FOR_CLASSES, FOR_NUMBERS, ColumnsTerm
from lmv.gp.draws import draw_counts
from lmv.gp.examples import Examples
from lmv.gp.groups import GroupTerm
from lmv.gp.labels import Likelihood, Normal, Probit
from lmv.gp.marginal import JITTER, Marginal, Term
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import DRAWS, FEW_STEPS, STEPS, draw
from lmv.gp.terms import ConstantTerm, DifferencedTerm, FixedTerm
from lmv.kernels import Constant, Hierarchical, Kernel, as_kernel
from lmv.kernels.radial import median_distance, squared_distances

_CLASS_SIGNAL = 3.0  # the log variance that classes expect of a kernel, beside the probit's 1
_CLASS_CONSTANT = 4.0
_HEAT_FOR_CLASSES, _HEAT_FOR_NUMBERS = -1.0, -3.0  # the log variance that the graph is to add
# It rises by this over the labels a class. Where those are too few to tell, clusters come first.
_CLUSTERS = 8.0
_SCALE_DEVIATION = 1.0  # of a named kernel's log scale, about that of the median distance
_LENT = LogNormal(-1, 2)  # the variance that a better labelled target explains


@dataclass(frozen=True)
class ScalarOptions:
    draws: int = DRAWS
    averaged: bool = False
    """Whether the draws are to be solved one by one. The labels are then in the user's units."""
    unlabelled: bool = False
    neighbors: int | None = None
    steps: int = STEPS


class LearntScalar(NamedTuple):
    kernel: Kernel
    noise: float | None = None
    """The variance that goes with the kernel, if that was learnt too."""
    likelihood: Likelihood | None = None


def learn_scalar(
    given: Kernel, examples: Examples, options: ScalarOptions, lent: Array | None = None
) -> LearntScalar:
    """One kernel for all these outputs, for labels of unit spread.

    `lent` has columns of other targets' values. What they explain is left out of the kernel.
    """
    extra = _unlabelled_term(given, examples, options)
    if not (given.trainable or given.trainable_scales or extra or options.averaged):
        return LearntScalar(given)
    own: ColumnsTerm | NamedTerm
    if given.trainable:
        own = ColumnsTerm(examples, FOR_CLASSES if examples.classes else FOR_NUMBERS)
    else:
        own = NamedTerm(given, examples)
    terms: list[Term] = [own, *extra]
    if given.trainable or examples.classes:
        terms.append(ConstantTerm(_constant(examples)))
    if lent is not None:
        stacks = [np.einsum("iq,jq->qij", lent[rows], lent[rows]) for rows, _ in examples.batches]
        terms.append(FixedTerm(stacks, [_LENT] * lent.shape[1]))
    groups = None if examples.measures.groups is None else GroupTerm(examples)
    terms += [groups] if groups else []
    exact = _observer(examples, own if options.averaged else None)
    observer = exact if isinstance(exact, likelihoods.Classes) else likelihoods.with_limits(exact)
    schedule = examples.schedule._replace(steps=options.steps if given.trainable else FEW_STEPS)
    of_own, *of_others, of_noise = draw(Marginal(terms, observer), schedule, options.draws)
    added = extra[0].kernels(of_others[0]) if extra else []
    if isinstance(own, NamedTerm):
        learnt, unit = _named(own, of_own, added, exact, of_noise)
        learnt = learnt if options.averaged else LearntScalar(learnt.kernel)
    else:
        learnt = _hierarchical(own.kernel(of_own), added, exact, of_noise, examples, options)
        unit = 1.0
    if not (groups and learnt.likelihood):
        return learnt
    fields = groups.fields(of_others[-1], _count(learnt.kernel), unit)
    return learnt._replace(likelihood=replace(learnt.likelihood, **fields))


_Exact = likelihoods.Classes | likelihoods.GaussianNoise


def _count(kernel: Kernel) -> int:
    return max(draw_counts(kernel), default=1)


def _constant(examples: Examples) -> float:
    return _CLASS_CONSTANT if examples.classes else 1.0


def _observer(examples: Examples, averaged: Term | None) -> _Exact:
    if examples.classes:
        return likelihoods.Classes(examples)
    if isinstance(averaged, ColumnsTerm):
        return likelihoods.Warped(examples, averaged.placing.columns, averaged.ranks)
    return likelihoods.GaussianNoise.of(examples)


def _named(
    term: "NamedTerm", draws: Array, added: list[Any], observer: _Exact, of_noise: Array
) -> tuple[LearntScalar, float]:
    """The kernel keeps its size, so the labels and the noise are scaled to suit it.

    With it comes the variance that counts as 1 in the likelihood's terms.
    """
    kernel, amplitude = term.kernel(draws)
    means = (rounded(k.amplitudes.array.mean() / amplitude) * k.kernel for k in added)
    kernel = as_kernel([kernel, *means])
    if isinstance(observer, likelihoods.Classes):
        return LearntScalar(kernel, rounded(observer.full_weight / amplitude), Probit()), amplitude
    normal = Normal.even(rounded(1 / amplitude), _count(kernel))
    noise = float(observer.noise(of_noise.mean())) * observer.full_weight / amplitude + JITTER
    return LearntScalar(kernel, rounded(noise), normal), 1.0


def _hierarchical(
    learnt: Hierarchical,
    added: list[Any],
    observer: _Exact,
    of_noise: Array,
    examples: Examples,
    options: ScalarOptions,
) -> LearntScalar:
    kernel = as_kernel([_constant(examples) * Constant(), learnt, *added])
    if isinstance(observer, likelihoods.Classes):
        noise = rounded(observer.full_weight)
        return LearntScalar(kernel, noise, Probit()) if options.averaged else LearntScalar(kernel)
    x = examples.points[examples.batches[0].rows]
    sizes = 1 + learnt.diagonal_draws(x).mean(axis=1) + sum(k.amplitudes.array for k in added)
    if isinstance(observer, likelihoods.Warped):
        return LearntScalar(kernel, *observer.normal(of_noise, JITTER * sizes))
    noises = observer.noise(of_noise[:, 0]) + JITTER * sizes
    return LearntScalar(kernel, rounded(noises.mean() * observer.full_weight))


def _unlabelled_term(
    given: Kernel, examples: Examples, options: ScalarOptions
) -> list[unlabelled.UnlabelledTerm]:
    heat = None
    if options.unlabelled and examples.cloud.varies.sum() > 1:  # a line's graph adds nothing
        heat = unlabelled.heat_kernel(examples, options.neighbors)
    if examples.classes and (given.trainable or heat):
        level = _CLUSTERS * max(examples.y.shape[1], 2) / len(examples.y) + _HEAT_FOR_CLASSES
        return [
            unlabelled.UnlabelledTerm(examples, unlabelled.shape_kernels(examples), heat, level)
        ]
    if heat and unlabelled.graph_is_closer(heat, examples):
        return [unlabelled.UnlabelledTerm(examples, [], heat, _HEAT_FOR_NUMBERS)]
    return []


class NamedTerm(DifferencedTerm):
    """A kernel that the user named. Its values are an amplitude, and the scales left at "auto"."""

    def __init__(self, given: Kernel, examples: Examples) -> None:
        self._given = given
        self._points = [examples.points[rows] for rows, _ in examples.batches]
        count = given.trainable_scales
        median = examples.cloud.cache(median_distance, examples.cloud.points[:500])
        size = self.matrix(np.full(count, median), 0).diagonal().mean() or 1.0
        amplitude = LogNormal(_CLASS_SIGNAL * examples.classes - np.log(size), 2)
        squares = squared_distances(self._points[-1], self._points[-1])
        nearest = np.median(np.where(squares > 0, squares, median**2).min(axis=1)) ** 0.5
        priors = [amplitude, *[LogNormal(np.log(median), _SCALE_DEVIATION)] * count]
        finest = np.array([amplitude.mean, *[np.log(2 * nearest)] * count])
        super().__init__(priors, finest)

    def matrix(self, values: Array, batch: int) -> Array:
        points = self._points[batch]
        return self._given.with_scales(values).matrix(points, points)

    def kernel(self, draws: Array) -> tuple[Kernel, float]:
        """The kernel at the draws' mean log scales, and the amplitude that it would need."""
        amplitude, *scales = self.values(draws.mean(axis=0))
        return self._given.with_scales(rounded(scales).tolist()), float(amplitude)
