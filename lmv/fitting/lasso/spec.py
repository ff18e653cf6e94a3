"""What a group lasso is to fit, as a frozen value."""

from dataclasses import dataclass
from typing import Literal

from lmv.arrays import Array
from lmv.banach.scheme import Scheme
from lmv.fitting.bounds import Bounds
from lmv.fitting.posed import Search
from lmv.fitting.views.structure import Views
from lmv.kernels import Kernel, OperatorKernel
from lmv.losses import Loss, Squared


@dataclass(frozen=True, eq=False)
class LassoSpec:
    """(1/m) Σ V(y_i, f(x_i)) + α φ(Σ ‖c_i‖_p), without its data."""

    kernel: Kernel | OperatorKernel
    p: float
    alpha: float | Literal["auto"]
    alpha_ratio: float | None
    coupling: Array | Literal["correlation"] | None
    given_loss: Loss
    fit_intercept: bool
    standardize_targets: bool | Literal["auto"]
    tol: float
    scheme: Scheme
    search: Search
    bounds: Bounds = None

    # As in a `HilbertSpec`. X is one view, y holds numbers, and each fold takes a solve.
    structure = Views()
    classes = None
    closed_form = False

    @property
    def losses(self) -> tuple[Loss]:
        return (self.given_loss,)

    @property
    def loss(self) -> Loss:
        """The loss that is minimised. An interpolant is the same under any."""
        return Squared() if self.interpolates else self.given_loss

    @property
    def convex(self) -> bool:
        return self.loss.convex

    @property
    def robust(self) -> bool:
        return self.loss.robust

    @property
    def interpolates(self) -> bool:
        """Whether the user asks for α = 0. A chosen α may be 0 too, and then gives C = 0."""
        return 0 in (self.alpha, self.alpha_ratio)

    @property
    def validates(self) -> bool:
        """Whether α is chosen by cross-validation."""
        return self.alpha == "auto" and self.alpha_ratio is None

    def learns(self, outputs: int) -> bool:
        """A fold keeps the fit's kernel and α, and so learns nothing."""
        return False
