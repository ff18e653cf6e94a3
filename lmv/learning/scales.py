"""The scales that a named kernel leaves at "auto"."""

import numpy as np

from lmv.arrays import Array
from lmv.kernels import Kernel
from lmv.kernels.radial import median_distance, squared_distances
from lmv.learning.evidence import FLOOR, hypercube, log_normal, misfit, most_probable, tidy
from lmv.learning.examples import Examples

_PRIORS = [(0, 2), (-3, 3)]  # of the logarithms of the kernel's size and of the noise
_SPREAD = 1.0  # of a scale's logarithm about that of the median distance
_STARTS = 8
_STEP = 1e-5  # by which any kernel's matrix is differenced


def learn_scales(kernel: Kernel, examples: Examples) -> Kernel:
    count = kernel.trainable_scales
    batches = [(examples.points[rows], y) for rows, y in examples.batches]
    median = examples.cloud.cache(median_distance, examples.cloud.points[:500])
    prior = np.array([*_PRIORS, *[(0, _SPREAD)] * count], "d")

    first = batches[0][0]
    unit = kernel.with_scales([median] * count).matrix(first, first).diagonal().mean() or 1.0

    def likelihood(x: Array) -> tuple[float, Array]:
        size, noise, *shares = log_normal(x, prior)
        scales, total, gradient = median * np.array(shares), 0.0, np.zeros(len(x))
        for points, y in batches:
            gram = size / unit * kernel.with_scales(scales).matrix(points, points)
            floor = FLOOR * gram.trace() / len(y)
            cost, slope = misfit(gram + (noise + floor) * np.eye(len(y)), y)
            wider = [kernel.with_scales(scales * np.exp(_STEP * step)) for step in np.eye(count)]
            changes = [size / unit * own.matrix(points, points) - gram for own in wider]
            total += cost
            gradient[:2] += np.vdot(slope, gram) + floor * slope.trace(), noise * slope.trace()
            gradient[2:] += [np.vdot(slope, change) / _STEP for change in changes]
        return total, gradient * prior[:, 1]

    # Starts go from the neighbours' distance to the diameter.
    squares = squared_distances(batches[-1][0], batches[-1][0])
    nearest = np.median(np.where(squares > 0, squares, median**2).min(axis=1)) ** 0.5
    cube = hypercube(_STARTS * count, 1 + count)
    logs = np.log(2 * nearest / median) * (1 - cube[:, 1:]) + cube[:, 1:]
    starts = np.column_stack([np.zeros(len(cube)), cube[:, 0] - 0.5, logs / _SPREAD])
    heavy = slice(len(_PRIORS), None)
    start = min(starts, key=lambda x: most_probable(likelihood, x, heavy, 0).cost)
    best = most_probable(likelihood, start, heavy)
    return kernel.with_scales(tidy(median * log_normal(best.x, prior)[heavy]))
