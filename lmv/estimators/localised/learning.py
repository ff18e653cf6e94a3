"""What the labels choose for regions: the shared kernel, and each region's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.estimators.labelled import Labelled
from lmv.estimators.localised.layout import Layout
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel, Scaled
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
    """The kernels without their rows, and the noise if learning has found one for all."""
    parts, outcomes = [part for part in layout.parts if len(part)], []
    for kernel, part in zip(given, parts, strict=True):
        y, sizes = _labels_of(part, sample, layout, labelled)
        apart = part is not layout.parts[0] or bool(layout.combined[part].any())
        ready = _with_medians(sample.with_rows(kernel), sample, layout.uses[:, part])
        examples, own = replace(labelled.examples, y=y), replace(wishes, apart=apart)
        found, noise = learn_operator(ready, examples, own, cache)
        if kernel.is_open and layout.combined[part].any():
            found = _resized(found, sizes)
        outcomes.append((kernel if found == ready else found, noise))
    kernels, noises = (list(each) for each in zip(*outcomes, strict=True))
    noise = noises[0] if len(parts) == 1 and not layout.combined.any() else None
    if noise is None and all(own.is_open for own in given) and any(noises):
        # One γ_A serves all parts, so each kernel's size makes up for its own noise.
        noise = USUAL_NOISE
        kernels = [_resized(k, np.array([noise / (own or noise)])) for k, own in outcomes]
    each = zip(kernels, given, strict=True)
    return [k if k is own else k.without_rows() for k, own in each], noise


def _labels_of(
    part: Indices, sample: Sample, layout: Layout, labelled: Labelled
) -> tuple[Array, Array]:
    """For each of these latent functions, the labels of the first output that it is part of.

    With them comes the size that its kernel needs, for that output to have the size 1.
    """
    weights = layout.weights[sample.regions[labelled.rows]]
    takes = weights[:, :, part] != 0
    first, used = takes.argmax(axis=1), takes.any(axis=1)
    labels = np.take_along_axis(labelled.examples.y, first, axis=1)
    signs = np.sign(np.take_along_axis(weights[:, :, part], first[:, None], axis=1)[:, 0])
    squares = np.take_along_axis(np.sum(np.abs(weights) ** 2, axis=2), first, axis=1)
    sizes = np.ma.masked_array(squares, ~used).mean(axis=0).filled(1) ** -1
    return np.where(used, signs.conj() * labels, np.nan), sizes


def _with_medians(kernel: OperatorKernel, sample: Sample, uses: Mask) -> OperatorKernel:
    """A median scale is that of the rows on which its kernel is used."""

    def fill(scalar: Kernel, output: int | None) -> Kernel:
        rows = np.take(uses.any(axis=1) if output is None else uses[:, output], sample.regions)
        return scalar.with_medians(sample.points[0][rows]) if rows.any() else scalar

    return kernel.with_scalars(fill)


def _resized(kernel: OperatorKernel, sizes: Array) -> OperatorKernel:
    """By one size, or by one for each output."""

    def resize(own: Kernel, output: int | None) -> Kernel:
        size = sizes[output % len(sizes)] if output is not None else np.exp(np.log(sizes).mean())
        return Scaled(tidy(size), own)

    return kernel.with_scalars(resize)
