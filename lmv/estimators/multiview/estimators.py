"""The keywords of the multiview estimators, and the regressor."""

from dataclasses import dataclass
from typing import Any, ClassVar

from lmv.arrays import Array, NamedArrays
from lmv.estimators.base import RANDOM_STATE
from lmv.estimators.choice import Gamma
from lmv.estimators.hilbert import LANDMARKS
from lmv.estimators.multiview import inputs
from lmv.estimators.multiview.base import ViewModel
from lmv.estimators.posed import Preparation
from lmv.estimators.regressor import Regressor
from lmv.hilbert.model import Combinations
from lmv.hilbert.solve import CERTIFY
from lmv.kernels.operators import ANY_COUPLING
from lmv.losses import LOSS
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, whole
from lmv.solution import BLOCK
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS


@dataclass(eq=False, repr=False)
class MultiviewModel(ViewModel):
    """docs/multiview.md describes each keyword."""

    views: Any = keyword(inputs.VIEWS, None)
    kernel: Any = keyword(inputs.KERNELS, "auto")
    loss: Any = keyword(LOSS, "squared")
    coupling: Any = keyword(ANY_COUPLING, "auto")
    gamma_a: Gamma = keyword(POSITIVE | AUTO, "auto")
    gamma_w: Gamma = keyword(NON_NEGATIVE | AUTO, "auto")
    gamma_b: float = keyword(NON_NEGATIVE, 0)
    neighbors: int | None = keyword(whole(1) | NONE, None)
    starts: int = keyword(STARTS, BLOCK)
    landmarks: int | str | None = keyword(LANDMARKS, "auto")
    random_state: Any = keyword(RANDOM_STATE, None)
    view_weights: Any = keyword(inputs.VIEW_WEIGHTS, None)
    graph: Any = keyword(inputs.GRAPHS, "auto")
    certify: Any = keyword(CERTIFY, False)
    standardize_targets: bool = keyword(FLAG, True)
    design: str = keyword(DESIGN, "latin")

    per_setting: ClassVar[tuple[str, ...]] = (
        *("landmarks", "graph", "neighbors", "random_state", "gamma_b", "gamma_w", "coupling"),
        *("gamma_a", "standardize_targets", "loss", "certify", "design", "starts"),
    )

    def to_arrays(self) -> NamedArrays:
        return {"coupling": self.coupling_} | super().to_arrays()


class MultiviewRegressor(Regressor[Preparation], MultiviewModel):
    """Kernel regression with a function for each view, smoothed over the unlabelled rows.

    NaN in y is a missing label component, and a row of NaN is unlabelled. docs/multiview.md
    describes the keywords and the fitted attributes.
    """

    name = "multiview_regressor"

    def _encode(self, prepared: Preparation, y: Any) -> tuple[Array, Combinations]:
        table = self._target_table(y, prepared.sample.rows)
        return table, prepared.cache(Combinations.identity, table.shape[1])
