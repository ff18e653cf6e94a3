"""The toy model of Section 3.6, exactly as the paper defines it."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from lmv.arrays import Array, Indices
from lmv.estimators.base import RANDOM_STATE
from lmv.estimators.localised.base import RegionModel
from lmv.estimators.localised.regions import Name, Region
from lmv.estimators.posed import Posed
from lmv.hilbert.laplacians import GivenGraph, Graphs
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import CERTIFY, METHOD
from lmv.kernels import Exponential, Gaussian, PerOutput
from lmv.linalg.cache import Cache
from lmv.losses import LOSS, ExpSquared, as_loss
from lmv.rules import NON_NEGATIVE, POSITIVE
from lmv.solution import BLOCK, Solution, Starts
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS

_REGIONS = {
    "1": Region(where={"region": 1}, targets=[0]),
    "2": Region(where={"region": 2}, targets=[0, 1]),
}
# Example 3.11: its points with their regions from 0, its labels, and the vector (3.50).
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
    design: str = keyword(DESIGN, "latin")

    name = "toy"
    per_setting = (
        *("sigma", "alpha", "gamma_i", "gamma_a"),
        *("random_state", "loss", "method", "certify", "design", "starts"),
    )
    regions = _REGIONS
    inputs = ("x1", "x2")
    guided = blanks = False
    _published_objective = cast("float | None", None)

    @property
    def gamma_w(self) -> float:  # type: ignore[override]
        return self.gamma_i

    @property
    def kernels(self) -> PerOutput:
        """(3.41)–(3.44)."""
        return PerOutput([Gaussian(self.sigma), Exponential(1 / self.alpha)])

    def facts(self) -> dict[str, float]:
        published = self._published_objective
        return {} if published is None else {"published_objective": published}

    def _minimise(
        self, posed: Posed, cache: Cache, earlier: Starts | None
    ) -> tuple[Solution, Array]:
        is_example = self._is_example(posed)
        self._published_objective = posed.dense().objective(_PUBLISHED) if is_example else None
        return super()._minimise(posed, cache, earlier)

    def _is_example(self, posed: Posed) -> bool:
        """Whether this is the problem of Example 3.11, to which the published vector belongs."""
        sample, paper = posed.model.sample, ToyRegressor()
        if sample.rows != len(_EXAMPLE_POINTS):
            return False
        keys = "sigma", "alpha", "gamma_a", "gamma_i"
        return (
            all(getattr(self, key) == getattr(paper, key) for key in keys)
            and as_loss(self.loss) in (as_loss(paper.loss), ExpSquared(1.0))
            and np.array_equal(np.c_[sample.points[0], sample.regions], _EXAMPLE_POINTS)
            and np.array_equal(posed.labelled.table, _EXAMPLE_LABELS, equal_nan=True)
        )

    def _graphs(self, sample: Sample) -> Graphs:
        return _ToyGraph(self.sigma, False), _ToyGraph(self.sigma, True)

    def _output_names(self, y: Any, rows: int) -> list[Name]:
        return [0, 1]
