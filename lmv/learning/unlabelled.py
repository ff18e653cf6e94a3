"""Kernels that the unlabelled rows define, added with the weights that the labels bear out."""

from dataclasses import replace

import numpy as np

from lmv.arrays import Array
from lmv.inputs.frames import PrincipalFrame, StandardFrame
from lmv.inputs.nearest import trimmed_ranges
from lmv.kernels import Diffusion, Kernel, Linear, Mapped, as_kernel
from lmv.kernels.diffusion import LONGEST, NEIGHBORS
from lmv.learning.columns import Learnt
from lmv.learning.evidence import as_noise, blend, doubt, tidy
from lmv.learning.examples import Examples

_LEAST_TIME = 512  # the longest diffusion lasts at least this, which mixes a well-knit cluster
_TIME_A_HOP = 8  # and this times the squared hops from the labels to the farthest row
_WORK = 2e7  # but nodes × labels × √time, which is what it costs, stays near this
_TIMES = 5  # each a quarter of the last. The tight graph takes only the longest
_COMMON = 0.75  # of the constant in each heat kernel, which does not count towards its size
_POWERS = (4, 16)  # of the principal components' spreads, so that the leading ones stand out
# Classes always take the added kernels. For numbers they must gain these nats, or by themselves
# come this near to a learnt kernel, which has seen the labels and so leaves them little to gain.
_MORE, _NEAR = 1.0, 2.0

# The priors of the log weights, for numbers and for classes. The given kernel has seen the labels,
# and with classes it flatters itself most. Where labels are too few to tell, clusters come first.
_GIVEN = {False: (0, 2), True: (-2, 1)}
_ADDED = [(-2, 2), *[(-3, 2)] * (_TIMES - 1), (-2, 2), *[(-5, 2.5)] * len(_POWERS)]
_NOISE = {False: (-4, 3), True: (-2, 1.5)}


def with_unlabelled(
    kernel: Kernel, gain: float | None, examples: Examples, neighbors: int | None
) -> Learnt | None:
    """The kernel, at its own size, with the added ones. None if they add nothing.

    A learnt kernel comes with its `gain`, and has the size of labels of unit spread already.
    """
    (rows, y), classes = examples.batches[0], examples.classes
    x, heat = examples.points[rows], _heat(examples, neighbors or NEIGHBORS)
    network, leading = heat.network(x), _leading(examples) if classes else []
    added = [*network.grams(x, 0, heat.times), network.grams(x, 1, heat.times)[0]]
    grams = np.array([np.ones((len(x),) * 2), kernel(x), *added, *(own(x) for own in leading)])
    sizes = np.einsum("kii->k", grams) / len(x)
    sizes[1] = sizes[1] or 1 if gain is None else 1
    sizes[2 : 2 + len(added)] -= _COMMON / network.size
    # A component that the labels hardly vary in must not be blown up to their size.
    sizes[2 + len(added) :] = np.maximum(sizes[2 + len(added) :], 1)
    grams /= sizes[:, None, None]
    prior = np.array([(0, 0), _GIVEN[classes], *_ADDED[: len(sizes) - 2], _NOISE[classes]], "d")
    weights, noise, cost = blend([(grams, y)], prior)
    if classes:
        noise += _left_out_square(np.tensordot(weights, grams, 1), noise, y)
    else:
        more = blend([(grams[:2], y)], prior[[0, 1, -1]])[2] - cost
        alone = as_noise(y) - blend([(np.delete(grams, 1, 0), y)], np.delete(prior, 1, 0))[2]
        if more < _MORE and (gain is None or alone < gain - _NEAR):
            return None
        noise += doubt(as_noise(y) - cost if gain is None else gain + max(more, 0))
    unit = weights[1] / sizes[1]
    wide, tight, lead = np.split((weights / sizes / unit)[2:], [_TIMES, _TIMES + 1])
    heat = replace(heat, wide=tidy(wide), tight=tidy(np.pad(tight, (0, _TIMES - 1))))
    lines = [tidy(weight) * own for weight, own in zip(lead, leading, strict=True) if weight]
    return Learnt(as_kernel([kernel, heat, *lines]), tidy(noise / unit))


def _heat(examples: Examples, neighbors: int) -> Diffusion:
    """With its times, and any weights."""
    cloud = examples.cloud
    spreads = np.where(cloud.varies, cloud.part(StandardFrame).spread, 0)
    by_range = examples.balance(spreads / cloud.cache(trimmed_ranges, cloud.points))
    heat = Diffusion((1,), (1,), (1,), neighbors, by_range, rows=cloud)
    network = heat.network(examples.points)
    affordable = (_WORK / network.size / len(examples.batches[0].rows)) ** 2
    wanted = min(_TIME_A_HOP * network.farthest_hops(examples.points) ** 2, affordable)
    longest = min(2 ** np.ceil(np.log2(max(wanted, _LEAST_TIME))), LONGEST)
    times = tuple(longest / 4.0 ** np.arange(_TIMES))
    return replace(heat, times=times, wide=times, tight=times)


def _leading(examples: Examples) -> list[Kernel]:
    cloud = examples.cloud
    balance = examples.balance(cloud.varies * 1.0)
    weights = np.array(balance or np.ones(len(cloud.span)))
    spreads = cloud.part(PrincipalFrame, weights).component_spreads
    scales = [tidy(np.maximum(spreads**power, 1e-6) ** -1) for power in _POWERS]
    return [Mapped("principal", Linear(scale), balance, rows=cloud) for scale in scales]


def _left_out_square(gram: Array, noise: float, y: Array) -> float:
    """The mean square by which the other labels miss a label.

    Where classes overlap, the evidence of their ±1 takes stray labels for fine structure.
    Counting this as noise too keeps one such label from claiming its surroundings.
    """
    inverse = np.linalg.inv(gram + noise * np.eye(len(y)))
    return float(np.mean((inverse @ y / inverse.diagonal()[:, None]) ** 2))
