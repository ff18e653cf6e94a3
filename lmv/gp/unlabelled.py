"""The term of the kernels that the unlabelled rows define: heat on their graph, and their shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lmv.arrays import Array
from lmv.frozen import Frozen, rounded
from lmv.gp.examples import Examples
from lmv.gp.priors import LogNormal
from lmv.gp.terms import FixedTerm
from lmv.inputs.frames import PrincipalFrame, ScoreFrame, StandardFrame
from lmv.inputs.nearest import trimmed_ranges
from lmv.kernels import Diffusion, Drawn, Kernel, Linear, Mapped
from lmv.kernels.diffusion import LONGEST, NEIGHBORS
from lmv.kernels.radial import squared_distances

_LEAST_TIME = 512  # the longest diffusion lasts at least this, which mixes a well-knit cluster
_TIME_A_HOP = 8  # and this times the squared hops from the labels to the farthest row
_WORK = 2e7  # but nodes × labels × √time, which is what it costs, stays near this
_TIMES = 5  # each a quarter of the last. The tight graph takes only the longest
_COMMON = 0.75  # of the constant in each heat kernel, which does not count towards its size
_CLOSER = 0.7
_POWERS = (4, 16)  # of the principal components' spreads, so that the leading ones stand out

# The priors of the amplitudes, beside a signal of variance 1
_HEAT = (0, *[-1] * (_TIMES - 1), 0)
_HEAT_DEVIATION = 2.5
_LEADING = LogNormal(-3, 2.5)
_RADIUS = LogNormal(-2, 2.5)  # it tells a wide class from a narrow one
# A few labels fit many kernels alike, and classes most often follow the rows' widest clusters. So
# the longest times and the leading components then expect more, by these nats.
_SCARCE = 10  # labels, beyond which that fades
_SCARCE_HEAT = (7, 2, *[0] * (_TIMES - 2), 7)
_SCARCE_LEADING = 3


class UnlabelledTerm(FixedTerm):
    """Some plain kernels and, given `heat`, the heat kernels of its times. Each has the size 1."""

    def __init__(
        self,
        examples: Examples,
        plain: Sequence[tuple[Kernel, LogNormal]],
        heat: Diffusion | None,
        level: float,
    ) -> None:
        """`level` is added to the logarithms that the heat kernels' priors expect."""
        self._plain = [kernel for kernel, _ in plain]
        self._heat = heat
        stacks = [self._stack(examples.points[rows]) for rows, _ in examples.batches]
        self._sizes = np.einsum("kii->k", stacks[0]) / len(stacks[0][0])
        # A component that the labels hardly vary in must not be blown up to their size.
        self._sizes[: len(plain)] = np.maximum(self._sizes[: len(plain)], 1)
        priors = [prior for _, prior in plain]
        if heat:
            self._sizes[len(plain) :] -= _COMMON / heat.network(examples.points).size
            means = level + np.add(_HEAT, np.multiply(_scarcity(examples), _SCARCE_HEAT))
            priors += [LogNormal(mean, _HEAT_DEVIATION) for mean in means]
        super().__init__([stack / self._sizes[:, None, None] for stack in stacks], priors)

    def _stack(self, x: Array) -> Array:
        grams = [kernel.matrix(x, x) for kernel in self._plain]
        if self._heat:
            network = self._heat.network(x)
            times = self._heat.times
            grams += [*network.grams(x, 0, times), network.grams(x, 1, times)[0]]
        return np.array(grams)

    def kernels(self, draws: Array) -> list[Drawn]:
        """Diffusing is costly, so all draws share the mean mix of times, and differ in its size."""
        amplitudes = self.amplitudes(draws)
        weights = amplitudes / self._sizes
        kernels = [
            Drawn(k, Frozen(rounded(w))) for k, w in zip(self._plain, weights.T, strict=False)
        ]
        if self._heat:
            totals = amplitudes[:, len(self._plain) :].sum(axis=1)
            mix = rounded(np.mean(weights[:, len(self._plain) :] / totals[:, None], axis=0))
            heat = replace(self._heat, wide=mix[:_TIMES], tight=(mix[-1], *[0] * (_TIMES - 1)))
            kernels.append(Drawn(heat, Frozen(rounded(totals))))
        return kernels


def shape_kernels(examples: Examples) -> list[tuple[Kernel, LogNormal]]:
    """Linear kernels on the leading components and the radius, along which classes often part."""
    cloud = examples.cloud
    variances = cloud.part(ScoreFrame).variance
    balance = rounded(examples.view_balance(variances) * np.sqrt(variances))
    spreads = cloud.part(PrincipalFrame, balance).component_spreads
    scales = [rounded(np.maximum(spreads**power, 1e-6) ** -1) for power in _POWERS]
    leading = [Mapped("principal", Linear(scale), balance, rows=cloud) for scale in scales]
    radius = Mapped("radius", Mapped("standard", Linear(1)), balance).on(cloud)
    prior = _LEADING._replace(mean=_LEADING.mean + _SCARCE_LEADING * _scarcity(examples))
    return [*((kernel, prior) for kernel in leading), (radius, _RADIUS)]


def _scarcity(examples: Examples) -> float:
    return float(min(1, _SCARCE / len(examples.y)) ** 1.5 * examples.classes)


def heat_kernel(examples: Examples, neighbors: int | None) -> Diffusion:
    """With its times, and any weights."""
    cloud = examples.cloud
    balance = None
    if len(examples.widths) > 1:
        spreads = np.where(cloud.varies, cloud.part(StandardFrame).spread, 0)
        variances = (spreads / cloud.cache(trimmed_ranges, cloud.points)) ** 2
        balance = rounded(examples.view_balance(variances))
    heat = Diffusion((1,), (1,), (1,), neighbors or NEIGHBORS, balance, rows=cloud)
    network = heat.network(examples.points)
    affordable = (_WORK / network.size / len(examples.batches[0].rows)) ** 2
    wanted = min(_TIME_A_HOP * network.farthest_hops(examples.points) ** 2, affordable)
    longest = min(2 ** np.ceil(np.log2(max(wanted, _LEAST_TIME))), LONGEST)
    times = tuple(longest / 4.0 ** np.arange(_TIMES))
    return replace(heat, times=times, wide=times, tight=times)


def graph_is_closer(heat: Diffusion, examples: Examples) -> bool:
    """Whether a label is clearly more like its neighbour along the graph than its nearest one.

    Numbers gain from the graph only then, and diffusing costs more than all other learning.
    """
    rows, y = examples.batches[0]
    x = examples.points[rows]
    along = heat.network(x).next_along(x)
    z = examples.cloud.part(StandardFrame)(x)
    squares = squared_distances(z, z).astype(np.float32)
    np.fill_diagonal(squares, np.inf)
    nearest = squares.argmin(axis=1)
    errors = [
        np.mean((y - y[other]) ** 2) for other in (np.where(along < 0, nearest, along), nearest)
    ]
    return bool(errors[0] < _CLOSER * min(errors[1], 1))
