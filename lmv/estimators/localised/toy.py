"""The toy model of Section 3.6, exactly as the paper defines it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from lmv.arrays import Array
from lmv.estimators.localised.base import SOLVER_RULES, Posed, RegionModel
from lmv.estimators.localised.data import RegionData
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.regions import Region
from lmv.hilbert.localised.assembly import Smoothing
from lmv.kernels import Exponential, Gaussian, PerOutput
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.memory import require_memory
from lmv.losses import as_loss
from lmv.rules import NON_NEGATIVE, POSITIVE, Rule

_OUTPUTS = (0, 1)
_REGIONS = {
    "1": Region(where={"region": 1}, targets=[0]),
    "2": Region(where={"region": 2}, targets=[0, 1]),
}


class ToyRegressor(RegionModel):
    """Two regions of the plane, with one output in the first and two in the second.

    X has the columns x1, x2 and region, which is 1 or 2. y has two columns and is not rescaled.
    """

    name = "toy"
    rules: ClassVar[Mapping[str, Rule]] = {
        "sigma": POSITIVE,
        "alpha": POSITIVE,
        "gamma_i": NON_NEGATIVE,
        "gamma_a": POSITIVE,
        **SOLVER_RULES,
    }
    per_setting = tuple(rules)

    def __init__(
        self,
        sigma: float = 0.1,
        alpha: float = 10,
        gamma_a: float = 0.25,
        gamma_i: float = 10,
        loss: Any = "exp_squared",
        starts: int = 64,
        method: str = "reduced",
        certify: Any = False,
        random_state: int | None = None,
    ) -> None:
        self.sigma = sigma
        self.alpha = alpha
        self.gamma_a = gamma_a
        self.gamma_i = gamma_i
        self.loss = loss
        self.starts = starts
        self.method = method
        self.certify = certify
        self.random_state = random_state

    def region_columns(self) -> list[str]:
        return ["region"]

    def prepare(self, X: Any) -> RegionData:
        return RegionData(_REGIONS, X, ["x1", "x2"])

    def _pose(self, data: RegionData, y: Any) -> Posed:
        labelled = data.labelled(_OUTPUTS, y, as_loss(self.loss), standardize=False)
        kernel = self._kernel(data, labelled.layout, labelled.correlation)
        assembly = data.assembly(labelled.layout, kernel, self.sigma, lambda: self._manifold(data))
        return Posed(data, labelled, assembly, float(self.gamma_a), float(self.gamma_i))

    def _kernel(self, data: RegionData, layout: Layout, correlation: Array) -> LocalisedKernel:
        """(3.41)–(3.44)."""

        def build() -> LocalisedKernel:
            return PerOutput([Gaussian(self.sigma), Exponential(1 / self.alpha)]).localised(2)

        return data.kernel(layout, (self.sigma, self.alpha), build)

    def _manifold(self, data: RegionData) -> Smoothing:
        """(3.38)–(3.40): the Laplacian of all points, and its diagonal for the second output."""
        size = len(data.points)
        require_memory(4 * size**2, f"The toy model on {size:,} points", "Use fewer points.")
        weights = Gaussian(np.sqrt(2) * self.sigma)(data.points)
        np.fill_diagonal(weights, 0)  # a point's own weight cancels in V − W
        degrees, cells = weights.sum(axis=1), data.layout(_OUTPUTS)[1]
        first, second = (np.flatnonzero(cells.outputs == output) for output in _OUTPUTS)
        smoothing = [
            (first, np.diag(degrees) - weights),
            (second, np.diag(degrees[cells.rows[second]])),
        ]
        return [(which, matrix) for which, matrix in smoothing if len(which)]
