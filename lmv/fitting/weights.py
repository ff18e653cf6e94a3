"""The weight of each label's loss, from the weights and the known errors that it came with."""

from dataclasses import replace

import numpy as np

from lmv.arrays import Array
from lmv.gp.examples import Examples
from lmv.gp.sampler import FEW_STEPS
from lmv.gp.scalar import ScalarOptions, learn_scalar
from lmv.hilbert.sample import Sample
from lmv.kernels import as_kernel
from lmv.measures import Measures


def normalised(y: Array, measures: Measures) -> Measures:
    """With weights whose mean over the labelled rows is 1, and nothing on a missing label."""
    known = ~np.isnan(y)
    weights = measures.weights
    if weights is not None:
        weights = weights / weights[known.any(axis=1)].mean()
    errors = None if measures.errors is None else known * measures.errors
    sides = None if measures.sides is None else known * measures.sides
    return replace(measures, weights=weights, errors=errors, sides=sides).take()


def loss_weights(sample: Sample, y: Array, measures: Measures) -> Array | None:
    """In proportion to 1 / (σ² / weight + error²), in one column or one for each output.

    A loss has no σ² of its own, so a short chain of the default model finds that of each output.
    """
    measures = normalised(y, measures)
    if measures.errors is None:
        return measures.weights
    weights = np.ones(y.shape) * (1 if measures.weights is None else measures.weights)
    joined = sample.joined
    widths = tuple(points.shape[1] for points in sample.points)
    examples = Examples(joined.points[0], y, joined.transform(), widths, measures=measures)
    options = ScalarOptions(draws=1, steps=FEW_STEPS)
    for output in np.flatnonzero(measures.errors.any(axis=0)).tolist():
        alone = examples.of_outputs([output])
        noise = learn_scalar(as_kernel("auto"), alone, options).noise
        assert noise
        known = ~np.isnan(y[:, output])
        given = weights[known, output]
        precisions = 1 / (noise / given + (measures.errors[known, output] / alone.moments[1]) ** 2)
        weights[known, output] = precisions * given.mean() / precisions.mean()
    return weights
