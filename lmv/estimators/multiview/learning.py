"""What the labels choose for views: one kernel on all of them, or else one for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.labelled import Labelled
from lmv.hilbert.sample import Sample
from lmv.kernels import Joint, OperatorKernel, Separable
from lmv.learning.columns import relevance
from lmv.learning.evidence import blend, tidy
from lmv.learning.examples import Examples
from lmv.learning.operator import OWN_KERNELS, Wishes, learn_coupling, learn_operator
from lmv.linalg.cache import Cache

_WEIGHT, _NOISE = (0, 2), (-2.5, 3)  # the priors of their logarithms


class LearntViews(NamedTuple):
    kernels: list[OperatorKernel]
    noise: float | None = None


def learn_views(
    sample: Sample,
    kernels: Sequence[OperatorKernel],
    labelled: Labelled,
    wishes: Wishes,
    weigh: bool,
    cache: Cache,
) -> LearntViews:
    """`weigh` lets the labels set the size of each view's kernel."""
    examples = labelled.examples
    if sample.views == 1:
        joins = sample.parts is not None and kernels[0].scalar_kernels()[0].is_open
        if sample.parts and joins and examples.classes:
            each = (_of_view(sample.parts, view, labelled) for view in range(sample.parts.views))
            examples = replace(examples, relevance=tuple(cache(relevance, own) for own in each))
        kernel, noise = learn_operator(kernels[0], examples, wishes, cache)
        if joins:
            kernel = kernel.with_scalars(lambda own, _: Joint(own))
        return LearntViews([kernel], noise)
    alone, learnt = replace(wishes, relation=False), []
    for view, given in enumerate(kernels):
        kernel = learn_operator(given, _of_view(sample, view, labelled), alone, cache).kernel
        learnt.append(sample.resolved(kernel, view))
    if not all(isinstance(own, Separable) for own in learnt):
        return LearntViews(learnt)
    return _together(sample, learnt, labelled, wishes.relation, weigh)


def _of_view(sample: Sample, view: int, labelled: Labelled) -> Examples:
    has, points = sample.present[labelled.rows, view], sample.points[view][labelled.rows]
    y, classes = labelled.examples.y[has], labelled.examples.classes
    return Examples(points[has], y, sample.cloud(view), points.shape[1:], classes)


def _together(
    sample: Sample, kernels: list[Any], labelled: Labelled, relate: bool, weigh: bool
) -> LearntViews:
    examples = labelled.examples

    def grams(rows: Indices) -> Array:
        """Each view's part of G."""
        found, at = np.zeros((sample.views, len(rows), len(rows))), labelled.rows[rows]
        for view, shares in enumerate(sample.shares[at].T):
            if (has := shares > 0).any():
                own = kernels[view].kernel(sample.points[view][at[has]])
                found[view][np.ix_(has, has)] = own * np.outer(shares[has], shares[has])
        return found

    if weigh:
        batches = [(sample.views * grams(rows), y) for rows, y in examples.batches]
        weights = blend(batches, np.array([*[_WEIGHT] * sample.views, _NOISE], "d"))[0]
        each = zip(tidy(weights), kernels, strict=True)
        kernels = [replace(own, kernel=weight * own.kernel) for weight, own in each]
    relate = relate and all(own.coupling is None for own in kernels)
    if relate and examples.has_gaps and examples.y.shape[1] <= OWN_KERNELS:
        coupling = learn_coupling(lambda rows: grams(rows).sum(axis=0), examples)
        kernels = [replace(own, coupling=coupling) for own in kernels]
    return LearntViews(kernels)
