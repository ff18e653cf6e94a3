"""Learning one scalar kernel: the terms and the likelihood that it takes, and their draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array
from lmv.frozen import rounded
from lmv.gp import likelihoods, unlabelled
from lmv.gp.columns import FOR_CLASSES, FOR_NUMBERS, ColumnsTerm
from lmv.gp.examples import Examples
from lmv.gp.labels import Likelihood, Probit
from lmv.gp.marginal import JITTER, Marginal, Observer, Term
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import DRAWS, FEW_STEPS, STEPS, draw
from lmv.gp.terms import ConstantTerm, DifferencedTerm, FixedTerm
from lmv.kernels import Constant, Kernel, as_kernel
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
    if not (given.trainable or given.trainable_scales or extra):
        return LearntScalar(given)
    own: ColumnsTerm | NamedTerm
    if given.trainable:
        own = ColumnsTerm(examples, FOR_CLASSES if examples.classes else FOR_NUMBERS)
    else:
        own = NamedTerm(given, examples)
    constant = _CLASS_CONSTANT if examples.classes else 1.0
    terms: list[Term] = [own, *extra]
    if given.trainable or examples.classes:
        terms.append(ConstantTerm(constant))
    if lent is not None:
        stacks = [np.einsum("iq,jq->qij", lent[rows], lent[rows]) for rows, _ in examples.batches]
        terms.append(FixedTerm(stacks, [_LENT] * lent.shape[1]))
    observer = _observer(examples, own if options.averaged else None)
    schedule = examples.schedule._replace(steps=STEPS if given.trainable else FEW_STEPS)
    of_own, *of_others = draw(Marginal(terms, observer), schedule, options.draws)
    added = extra[0].kernels(of_others[0]) if extra else []
    if isinstance(own, NamedTerm):
        kernel, amplitude = own.kernel(of_own)
        means = (rounded(k.amplitudes.array.mean() / amplitude) * k.kernel for k in added)
        return LearntScalar(as_kernel([kernel, *means]))
    learnt = own.kernel(of_own)
    kernel = as_kernel([constant * Constant(), learnt, *added])
    if examples.classes:
        return LearntScalar(kernel, 1.0, Probit()) if options.averaged else LearntScalar(kernel)
    x = examples.points[examples.batches[0].rows]
    sizes = (
        constant + learnt.diagonal_draws(x).mean(axis=1) + sum(k.amplitudes.array for k in added)
    )
    if isinstance(observer, likelihoods.Warped):
        return LearntScalar(kernel, *observer.normal(of_others[-1], JITTER * sizes))
    noises = likelihoods.NOISE(of_others[-1][:, 0]) + JITTER * sizes
    return LearntScalar(kernel, rounded(noises.mean()))


def _observer(examples: Examples, averaged: Term | None) -> Observer:
    if examples.classes:
        return likelihoods.Classes([np.sign(examples.y[rows]) for rows, _ in examples.batches])
    if isinstance(averaged, ColumnsTerm):
        return likelihoods.Warped(examples, averaged.placing.columns, averaged.ranks)
    return likelihoods.GaussianNoise([y for _, y in examples.batches])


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
