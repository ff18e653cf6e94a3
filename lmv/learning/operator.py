"""All that the labels choose of one operator-valued kernel, step by step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.kernels import Constant, Gaussian, Kernel, Nugget, OperatorKernel, PerOutput, Separable
from lmv.kernels.operators import Coupling, as_coupling
from lmv.learning.columns import learn_columns
from lmv.learning.evidence import tidy
from lmv.learning.examples import Examples
from lmv.learning.relation import learn_relation
from lmv.learning.scales import learn_scales
from lmv.learning.unlabelled import with_unlabelled
from lmv.linalg.cache import Cache
from lmv.linalg.pairs import complex_part

OWN_KERNELS = 16
"""Up to this many targets each get a kernel of their own, and a learnt relation."""

USUAL_NOISE = 0.1  # beside labels of unit spread
_OFF_CENTRE = 0.1  # in spreads, from which labels need a larger constant in their kernel
_RESOLVED = 1e-12  # the share of that constant which a noise must have to outlast rounding
_SLIGHT = 0.02  # a loading that is not worth the time that it costs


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

    def leave_a_choice(self, kernels: Sequence[OperatorKernel]) -> bool:
        return self.relation or self.unlabelled or any(own.needs_labels for own in kernels)


class LearntOperator(NamedTuple):
    kernel: OperatorKernel
    noise: float | None
    """The variance that goes with it, if learning has found that too."""


def learn_operator(
    given: OperatorKernel, examples: Examples, options: LearningOptions, cache: Cache
) -> LearntOperator:
    """Callers keep the whole result, and this keeps the parts too. Neither does for the other.

    Folds that hide one target share the other targets' kernels. But many targets in many folds
    have more kernels than a step keeps, and each setting of a sweep would learn them all again.
    """
    outputs, scalars = examples.y.shape[1], given.scalar_kernels()
    free = given.trainable
    relate = options.relation and 1 < outputs <= OWN_KERNELS and not examples.classes
    if relate and free and isinstance(given, Separable):
        given = PerOutput(scalars * outputs)
    noises: list[float | None] = []

    def learn(kernel: Kernel, output: int | None) -> Kernel:
        own = examples.of_outputs(range(outputs) if output is None else [output])
        learnt, noise = learn_scalar(kernel, own, options, cache)
        noises.append(noise)
        return learnt

    learnt = given.with_scalars(learn)
    relate = relate and examples.has_gaps and not options.apart
    if relate and free and isinstance(learnt, PerOutput):
        guesses = np.array([noise or USUAL_NOISE for noise in noises])
        return cache(_related, learnt.kernels, guesses, examples, options.nugget)
    if relate and isinstance(learnt, Separable) and learnt.coupling is None:
        return LearntOperator(cache(_coupled, learnt.kernel, examples), None)
    if isinstance(learnt, Separable):
        return LearntOperator(learnt, noises[0] if learnt.coupling is None else None)
    if not (free and isinstance(learnt, PerOutput)):
        return LearntOperator(learnt, None)
    # One γ_A serves all outputs, so each kernel's size makes up for its own noise.
    own = np.array([noise or USUAL_NOISE for noise in noises])
    common = tidy(np.exp(np.log(own).mean()))
    sized = [size * kernel for size, kernel in zip(tidy(common / own), learnt.kernels, strict=True)]
    return LearntOperator(replace(learnt, kernels=sized), None if learnt.coupling else common)


def learn_scalar(
    kernel: Kernel, examples: Examples, options: LearningOptions, cache: Cache
) -> tuple[Kernel, float | None]:
    """One kernel for all these outputs, with its noise if that was learnt."""
    noise, gain, cloud = None, None, examples.cloud
    if not len(examples.y):
        return Gaussian("median") if kernel.trainable else kernel, None
    if kernel.trainable:
        kernel, noise, gain = cache(learn_columns, examples)
        offset = float(np.abs(np.divide(*examples.moments)).max())
        if offset > _OFF_CENTRE and not examples.classes:
            kernel, noise = kernel + tidy(offset**2) * Constant(), max(noise, _RESOLVED * offset**2)
    elif kernel.trainable_scales:
        kernel = cache(learn_scales, kernel, examples)
    if options.unlabelled and cloud.varies.sum() > 1:  # on a line, a graph knows only the distance
        found = cache(with_unlabelled, kernel, gain, examples, options.neighbors)
        kernel, noise = found[:2] if found else (kernel, noise)
    return kernel, noise


def learn_coupling(gram: Callable[[Indices], Array], examples: Examples) -> Coupling:
    """B for one kernel that all targets share, with a mean diagonal of 1."""
    outputs = examples.y.shape[1]
    size = gram(examples.batches[0].rows).diagonal().mean() or 1.0
    noises = np.full(outputs, USUAL_NOISE)
    found = learn_relation(
        lambda rows: [gram(rows) / size] * outputs, noises, examples, False, False
    )
    root = found.loadings * examples.moments[1].repeat(examples.width)[:, None]
    return _squared(np.array(tidy(root * np.sqrt(len(root)) / np.linalg.norm(root))), examples)


def _squared(root: Array, examples: Examples) -> Coupling:
    return as_coupling(complex_part(root @ root.T) if examples.width == 2 else root @ root.T)


def _coupled(kernel: Kernel, examples: Examples) -> Separable:
    return Separable(kernel, learn_coupling(lambda rows: kernel(examples.points[rows]), examples))


def _related(
    kernels: Sequence[Kernel], noises: Array, examples: Examples, nugget: bool
) -> LearntOperator:
    kernels = [kernel.resolved(examples.cloud.points) for kernel in kernels]

    def grams(rows: Indices) -> list[Array]:
        return [kernel(examples.points[rows]) for kernel in kernels]

    loadings, within, noise = learn_relation(grams, noises, examples, nugget, True)
    spreads = examples.moments[1] / np.exp(np.log(examples.moments[1]).mean())
    constant = Separable(Constant(), as_coupling(np.diag(tidy(spreads**2))))
    spreads = spreads.repeat(examples.width)
    loadings = np.where(np.abs(loadings) < _SLIGHT, 0, tidy(spreads[:, None] * loadings))
    each = zip(kernels, np.hsplit(loadings, len(kernels)), strict=True)
    terms = [Separable(kernel, _squared(own, examples)) for kernel, own in each if own.any()]
    terms.append(constant)
    # What the noise has beyond its least variance is a term that acts within a row.
    within = (within + noise * np.eye(len(within))) * np.outer(spreads, spreads)
    noise = tidy(0.999 * np.linalg.eigvalsh(within)[0] if nugget else within.diagonal().mean())
    if nugget:
        root = np.array(tidy(np.linalg.cholesky(within - noise * np.eye(len(within)))))
        terms.append(Separable(Nugget(), _squared(root, examples)))
    return LearntOperator(reduce(add, terms), noise)
