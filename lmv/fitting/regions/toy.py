"""The toy model of Section 3.6, exactly as the paper defines it."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.posed import Posed
from lmv.fitting.regions.keywords import Region
from lmv.fitting.regions.structure import Regions
from lmv.fitting.spec import HilbertSpec
from lmv.hilbert.laplacians import GivenGraph, Graphs
from lmv.hilbert.sample import Sample
from lmv.kernels import Exponential, Gaussian, PerOutput
from lmv.losses import ExpSquared

_REGIONS = {
    "1": Region(where={"region": 1}, targets=[0]),
    "2": Region(where={"region": 2}, targets=[0, 1]),
}
# Example 3.11: σ, α, γ_A and γ_I, its points with their regions from 0, its labels, and (3.50).
_EXAMPLE_NUMBERS = (0.1, 10, 0.25, 10)
_EXAMPLE_POINTS = [
    [0.5377, 0.3978, 0],
    [0.6342, -0.4584, 1],
    [0.3273, 0.3923, 0],
    [0.3472, 0.4305, 0],
    [0.6724, -0.7962, 1],
    [0.8174, -0.3601, 1],
]
_EXAMPLE_LABELS = [[1.2108, np.nan], [1.6636, 4.3843], *[[np.nan, np.nan]] * 4]
_PUBLISHED = [0.8433, 1.7226, 1.5475, 0.4395, 0.3944, 0.1926, -0.0055, 1.4116, -0.1589]


@dataclass(frozen=True)
class _ToyGraph(GivenGraph):
    """(3.38)–(3.40): the Laplacian of all points, or for the second output its diagonal."""

    sigma: float
    diagonal: bool

    def laplacian(self, sample: Sample, rows: Indices) -> Array:
        weights = Gaussian(np.sqrt(2) * self.sigma)(sample.points[0])
        np.fill_diagonal(weights, 0)  # a point's own weight cancels in V − W
        degrees = np.diag(weights.sum(axis=1)[rows])
        return degrees if self.diagonal else degrees - weights


@dataclass(frozen=True, eq=False)
class ToyRegions(Regions):
    """Two regions of the plane, with one output in the first and two in the second."""

    _: KW_ONLY
    sigma: float
    alpha: float

    @classmethod
    def of(cls, sigma: float, alpha: float) -> "ToyRegions":
        kernels = PerOutput([Gaussian(sigma), Exponential(1 / alpha)])  # (3.41)–(3.44)
        return cls(_REGIONS, kernels, ("x1", "x2"), (0, 1), sigma=sigma, alpha=alpha)

    def graphs(self, spec: HilbertSpec, sample: Sample) -> Graphs:
        return _ToyGraph(self.sigma, False), _ToyGraph(self.sigma, True)

    def facts(self, posed: Posed, neighbor_recall: float) -> dict[str, float]:
        if not self._is_example(posed):
            return {}
        return {"published_objective": posed.dense().objective(_PUBLISHED)}

    def _is_example(self, posed: Posed) -> bool:
        """Whether this is the problem of Example 3.11, to which the published vector belongs."""
        sample = posed.model.sample
        numbers = self.sigma, self.alpha, posed.regulariser.gamma_a, posed.regulariser.gamma_w
        return (
            numbers == _EXAMPLE_NUMBERS
            and posed.labelled.losses[0] in (ExpSquared(), ExpSquared(1.0))
            and np.array_equal(np.c_[sample.points[0], sample.regions], _EXAMPLE_POINTS)
            and np.array_equal(posed.labelled.table, _EXAMPLE_LABELS, equal_nan=True)
        )
