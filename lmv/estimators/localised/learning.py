"""What the labels choose for regions: the shared kernel, and each region's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.estimators.labelled import Labelled
from lmv.estimators.localised.layout import Layout
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel
from lmv.learning.evidence import tidy
from lmv.learning.operator import USUAL_NOISE, Wishes, learn_operator
from lmv.linalg.cache import Cache


def learn_regions(
    sample: Sample,
    layout: Layout,
    given: Sequence[OperatorKernel],
    labelled: Labelled,
    wishes: Wishes,
    cache: Cache,
) -> tuple[list[OperatorKernel], float | None]:
    """The kernels without their rows, and the noise if one kernel has all the labels."""
    learnt, parts = [], [part for part in layout.parts if len(part)]
    alone = len(parts) == 1 and not layout.combined.any()
    for kernel, part in zip(given, parts, strict=True):
        examples = replace(labelled.examples, y=_labels_of(part, sample, layout, labelled))
        related = wishes.relation and part is layout.parts[0] and not layout.combined[part].any()
        ready = _with_medians(sample.with_rows(kernel), sample, layout.uses[:, part])
        found, noise = learn_operator(ready, examples, replace(wishes, relation=related), cache)
        if noise and not alone and all(own.is_open for own in kernel.scalar_kernels()):
            found = _resized(found, tidy(USUAL_NOISE / noise))  # one γ_A serves all parts
        learnt.append(kernel if found == ready else found.with_scalars(lambda k, _: k.on(None)))
    return learnt, noise if alone else None


def _labels_of(part: Indices, sample: Sample, layout: Layout, labelled: Labelled) -> Array:
    """For each of these latent functions, the labels of the first output that it is part of."""
    takes = (layout.weights[:, :, part] != 0)[sample.regions[labelled.rows]]
    labels = np.take_along_axis(labelled.examples.y, takes.argmax(axis=1), axis=1)
    return np.where(takes.any(axis=1), labels, np.nan)


def _with_medians(kernel: OperatorKernel, sample: Sample, uses: Mask) -> OperatorKernel:
    """A median scale is that of the rows on which its kernel is used."""

    def fill(scalar: Kernel, output: int | None) -> Kernel:
        rows = np.take(uses.any(axis=1) if output is None else uses[:, output], sample.regions)
        return scalar.with_medians(sample.points[0][rows]) if rows.any() else scalar

    return kernel.with_scalars(fill)


def _resized(kernel: OperatorKernel, size: float) -> OperatorKernel:
    return kernel.with_scalars(lambda own, _: size * own)
