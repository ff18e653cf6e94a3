"""What the labels choose for regions: the shared kernel, and each region's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.fitting.labelled import Labelled
from lmv.fitting.regions.layout import Layout
from lmv.frozen import rounded
from lmv.gp.labels import Likelihoods
from lmv.gp.operator import USUAL_NOISE, LearningOptions, learn_operator
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel, Scaled
from lmv.linalg.cache import Cache


class LearntRegions(NamedTuple):
    kernels: list[OperatorKernel]
    """The shared kernel and each region's own, without their training rows."""
    noise: float | None
    """The noise variance, if learning has found one for all of them."""
    likelihoods: Likelihoods | None


def learn_regions(
    sample: Sample,
    layout: Layout,
    given: Sequence[OperatorKernel],
    labelled: Labelled,
    options: LearningOptions,
    cache: Cache,
) -> LearntRegions:
    parts = [part for part in layout.parts if len(part)]
    is_one_function = len(parts) == 1 and layout.plain and len(parts[0]) == len(layout.outputs)
    options = replace(options, averaged=options.averaged and is_one_function)
    kernels = []
    noises = []
    for kernel, part in zip(given, parts, strict=True):
        y, amplitudes = _labels_of(part, sample, layout, labelled)
        is_combined = bool(layout.combined[part].any())
        apart = part is not layout.parts[0] or is_combined
        start = _with_medians(sample.with_rows(kernel), sample, layout.uses[:, part])
        examples = replace(labelled.examples, y=y, measures=labelled.examples.measures.by_row)
        if options.averages(start, examples):
            examples = labelled.examples_in_units
        learnt, noise, likelihoods = learn_operator(
            start, examples, replace(options, apart=apart), cache
        )
        if kernel.trainable and is_combined:
            learnt = _rescaled(learnt, amplitudes)
        kernels.append(kernel if learnt == start else learnt)
        noises.append(noise)
    common = noises[0] if len(parts) == 1 and not layout.combined.any() else None
    if common is None and all(kernel.trainable for kernel in given) and any(noises):
        # One γ_A serves all parts, so each kernel's amplitude makes up for its own noise.
        common = USUAL_NOISE
        ratios = [np.array([common / (noise or common)]) for noise in noises]
        kernels = list(map(_rescaled, kernels, ratios))
    pairs = zip(kernels, given, strict=True)
    bare = [new if new is old else new.on(None) for new, old in pairs]
    return LearntRegions(bare, common, likelihoods)


def _labels_of(
    part: Indices, sample: Sample, layout: Layout, labelled: Labelled
) -> tuple[Array, Array]:
    """For each of these latent functions, the labels of the first output that it is part of.

    With them comes the amplitude that its kernel needs, for that output to have the variance 1.
    """
    weights = layout.weights[sample.regions[labelled.rows]]
    takes = weights[:, :, part] != 0
    first = takes.argmax(axis=1)
    used = takes.any(axis=1)
    labels = np.take_along_axis(labelled.examples.y, first, axis=1)
    signs = np.sign(np.take_along_axis(weights[:, :, part], first[:, None], axis=1)[:, 0])
    squares = np.take_along_axis(np.sum(np.abs(weights) ** 2, axis=2), first, axis=1)
    amplitudes = np.ma.masked_array(squares, ~used).mean(axis=0).filled(1) ** -1
    return np.where(used, signs.conj() * labels, np.nan), amplitudes


def _with_medians(kernel: OperatorKernel, sample: Sample, uses: Mask) -> OperatorKernel:
    """The kernel with each median scale taken from the rows on which it is used."""

    def fill(scalar: Kernel, output: int | None) -> Kernel:
        rows = np.take(uses.any(axis=1) if output is None else uses[:, output], sample.regions)
        return scalar.with_medians(sample.points[0][rows]) if rows.any() else scalar

    return kernel.with_scalars(fill)


def _rescaled(kernel: OperatorKernel, amplitudes: Array) -> OperatorKernel:
    """The kernel times one amplitude, or times one for each output."""

    def rescale(scalar: Kernel, output: int | None) -> Kernel:
        if output is None:
            return Scaled(rounded(np.exp(np.log(amplitudes).mean())), scalar)
        return Scaled(rounded(amplitudes[output % len(amplitudes)]), scalar)

    return kernel.with_scalars(rescale)
