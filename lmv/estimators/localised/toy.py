"""The toy model of Section 3.6, exactly as the paper defines it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.base import RANDOM_STATE
from lmv.estimators.localised.base import RegionModel
from lmv.estimators.localised.regions import Name, Region
from lmv.hilbert.laplacians import GivenGraph, Graphs
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import CERTIFY, METHOD
from lmv.kernels import Exponential, Gaussian, PerOutput
from lmv.losses import LOSS
from lmv.rules import NON_NEGATIVE, POSITIVE
from lmv.solution import BLOCK
from lmv.specs import keyword
from lmv.starts import STARTS

_REGIONS = {
    "1": Region(where={"region": 1}, targets=[0]),
    "2": Region(where={"region": 2}, targets=[0, 1]),
}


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


@dataclass(eq=False, repr=False)
class ToyRegressor(RegionModel):
    """Two regions of the plane, with one output in the first and two in the second.

    X has the columns x1, x2 and region, which is 1 or 2. y has two columns and is not rescaled.
    """

    sigma: float = keyword(POSITIVE, 0.1)
    alpha: float = keyword(POSITIVE, 10)
    gamma_a: float = keyword(POSITIVE, 0.25)
    gamma_i: float = keyword(NON_NEGATIVE, 10)
    loss: Any = keyword(LOSS, "exp_squared")
    starts: int = keyword(STARTS, BLOCK)
    method: str = keyword(METHOD, "reduced")
    certify: Any = keyword(CERTIFY, False)
    random_state: Any = keyword(RANDOM_STATE, None)

    name = "toy"
    per_setting = (
        *("sigma", "alpha", "gamma_i", "gamma_a"),
        *("random_state", "loss", "method", "certify", "starts"),
    )
    regions = _REGIONS
    inputs = ("x1", "x2")
    guided = blanks = False

    @property
    def gamma_w(self) -> float:  # type: ignore[override]
        return self.gamma_i

    @property
    def kernels(self) -> PerOutput:
        """(3.41)–(3.44)."""
        return PerOutput([Gaussian(self.sigma), Exponential(1 / self.alpha)])

    def facts(self) -> dict[str, float]:
        return {}

    def _graphs(self, sample: Sample) -> Graphs:
        return _ToyGraph(self.sigma, False), _ToyGraph(self.sigma, True)

    def _output_names(self, y: Any, rows: int) -> list[Name]:
        return [0, 1]
