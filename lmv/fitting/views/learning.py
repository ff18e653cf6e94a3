"""What the labels choose for views: one kernel on all of them, or else one for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.labelled import Labelled
from lmv.hilbert.sample import Sample
from lmv.kernels import Joint, OperatorKernel, Separable
from lmv.learning.columns import relevance
from lmv.learning.evidence import blend, tidy
from lmv.learning.examples import Examples
from lmv.learning.operator import OWN_KERNELS, LearningOptions, learn_coupling, learn_operator
from lmv.linalg.cache import Cache

# The mean and standard deviation of the normal priors on these logarithms
_LOG_VIEW_WEIGHT = (0, 2)
_LOG_NOISE = (-2.5, 3)


class LearntViews(NamedTuple):
    kernels: list[OperatorKernel]
    noise: float | None = None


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
    unrelated = replace(options, relation=False)
    learnt = []
    for view, given in enumerate(kernels):
        kernel = learn_operator(
            given, _examples_of(sample, view, labelled), unrelated, cache
        ).kernel
        learnt.append(sample.resolved(kernel, view))
    if not all(isinstance(kernel, Separable) for kernel in learnt):
        return LearntViews(learnt)
    return _learn_together(sample, learnt, labelled, options.relation, weigh)


def _learn_one(
    sample: Sample,
    given: OperatorKernel,
    labelled: Labelled,
    options: LearningOptions,
    cache: Cache,
) -> LearntViews:
    """The kernel of a single view, which may be several views side by side."""
    examples = labelled.examples
    views = sample.parts
    is_joint = views is not None and given.scalar_kernels()[0].trainable
    if views and is_joint and examples.classes:
        each_view = (_examples_of(views, view, labelled) for view in range(views.n_views))
        examples = replace(examples, relevance=tuple(cache(relevance, one) for one in each_view))
    kernel, noise = learn_operator(given, examples, options, cache)
    if is_joint:
        kernel = kernel.with_scalars(lambda scalar, _: Joint(scalar))
    return LearntViews([kernel], noise)


def _examples_of(sample: Sample, view: int, labelled: Labelled) -> Examples:
    """The labelled rows that have this view, with its columns alone."""
    present = sample.present[labelled.rows, view]
    points = sample.points[view][labelled.rows]
    y = labelled.examples.y[present]
    classes = labelled.examples.classes
    return Examples(points[present], y, sample.transform(view), points.shape[1:], classes)


def _learn_together(
    sample: Sample, kernels: list[Any], labelled: Labelled, relate: bool, weigh: bool
) -> LearntViews:
    """Multiple kernel learning over the views' separable kernels, then their common coupling."""
    examples = labelled.examples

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
        batches = [(sample.n_views * view_grams(rows), y) for rows, y in examples.batches]
        priors = np.array([*[_LOG_VIEW_WEIGHT] * sample.n_views, _LOG_NOISE], "d")
        weighted = zip(tidy(blend(batches, priors)[0]), kernels, strict=True)
        kernels = [replace(kernel, kernel=weight * kernel.kernel) for weight, kernel in weighted]
    relate = relate and all(kernel.coupling is None for kernel in kernels)
    if relate and examples.has_gaps and examples.y.shape[1] <= OWN_KERNELS:
        coupling = learn_coupling(lambda rows: view_grams(rows).sum(axis=0), examples)
        kernels = [replace(kernel, coupling=coupling) for kernel in kernels]
    return LearntViews(kernels)
