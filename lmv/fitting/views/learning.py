"""What the labels choose for views: one kernel on all of them, or else one for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.labelled import Labelled
from lmv.frozen import rounded
from lmv.gp.examples import Examples
from lmv.gp.labels import Likelihoods
from lmv.gp.likelihoods import GaussianNoise
from lmv.gp.marginal import Marginal
from lmv.gp.operator import LearningOptions, learn_coupling, learn_operator
from lmv.gp.priors import LogNormal
from lmv.gp.sampler import FEW_STEPS, draw
from lmv.gp.terms import FixedTerm
from lmv.hilbert.sample import Sample
from lmv.kernels import Joint, OperatorKernel, Separable
from lmv.linalg.cache import Cache

_VIEW_AMPLITUDE = LogNormal(0, 2)


class LearntViews(NamedTuple):
    kernels: list[OperatorKernel]
    noise: float | None = None
    likelihoods: Likelihoods | None = None


def learn_views(
    sample: Sample,
    kernels: Sequence[OperatorKernel],
    labelled: Labelled,
    options: LearningOptions,
    weigh: bool,
    cache: Cache,
) -> LearntViews:
    """Each view's kernel. With `weigh`, the labels also set their amplitudes against each other."""
    if sample.n_views == 1:
        return _learn_one(sample, kernels[0], labelled, options, cache)
    unrelated = replace(options, relation=False, averaged=False)
    learnt = []
    for view, given in enumerate(kernels):
        kernel = learn_operator(
            given, _examples_of(sample, view, labelled), unrelated, cache
        ).kernel
        learnt.append(sample.resolved(kernel, view))
    if not all(isinstance(kernel, Separable) for kernel in learnt):
        return LearntViews(learnt)
    return _learn_together(sample, learnt, labelled, options, weigh)


def _learn_one(
    sample: Sample,
    given: OperatorKernel,
    labelled: Labelled,
    options: LearningOptions,
    cache: Cache,
) -> LearntViews:
    """The kernel of a single view, which may be several views side by side."""
    examples = labelled.examples
    if options.averages(given, examples):
        examples = labelled.examples_in_units
    kernel, noise, likelihoods = learn_operator(given, examples, options, cache)
    if sample.parts and given.scalar_kernels()[0].trainable:
        kernel = kernel.with_scalars(lambda scalar, _: Joint(scalar))
    return LearntViews([kernel], noise, likelihoods)


def _examples_of(sample: Sample, view: int, labelled: Labelled) -> Examples:
    """The labelled rows that have this view, with its columns alone."""
    present = sample.present[labelled.rows, view]
    points = sample.points[view][labelled.rows]
    examples = labelled.examples.take(present)
    cloud = sample.transform(view)
    return replace(
        examples, points=points[present], cloud=cloud, widths=points.shape[1:], expects_gaps=False
    )


def _learn_together(
    sample: Sample, kernels: list[Any], labelled: Labelled, options: LearningOptions, weigh: bool
) -> LearntViews:
    """Multiple kernel learning over the views' separable kernels, then their common coupling."""
    examples = replace(labelled.examples, seed=options.seed)

    def view_grams(batch: Indices) -> Array:
        """Each view's part of the Gram matrix of these labelled rows."""
        rows = labelled.rows[batch]
        grams = np.zeros((sample.n_views, len(rows), len(rows)))
        for view, shares in enumerate(sample.shares[rows].T):
            has = shares > 0
            if has.any():
                gram = kernels[view].kernel(sample.points[view][rows[has]])
                grams[view][np.ix_(has, has)] = gram * np.outer(shares[has], shares[has])
        return grams

    if weigh:
        stacks = [view_grams(rows) for rows, _ in examples.batches]
        sizes = np.einsum("vii->v", stacks[0]) / len(stacks[0][0])
        logs = -np.log(sample.n_views * np.where(sizes > 0, sizes, 1))
        term = FixedTerm(stacks, [_VIEW_AMPLITUDE._replace(mean=log) for log in logs])
        marginal = Marginal([term], GaussianNoise.of(examples))
        draws = draw(marginal, examples.schedule._replace(steps=FEW_STEPS))[0]
        weighted = zip(rounded(term.amplitudes(draws).mean(axis=0)).tolist(), kernels, strict=True)
        kernels = [replace(kernel, kernel=weight * kernel.kernel) for weight, kernel in weighted]
    relate = options.relation and all(kernel.coupling is None for kernel in kernels)
    if relate and examples.has_gaps:
        coupling = learn_coupling(lambda rows: view_grams(rows).sum(axis=0), examples)
        kernels = [replace(kernel, coupling=coupling) for kernel in kernels]
    return LearntViews(kernels)
