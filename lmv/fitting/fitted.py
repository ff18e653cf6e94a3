"""The result of a fit, which is all that a prediction needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmv.arrays import Array, Indices
from lmv.fitting.function import HilbertFunction
from lmv.fitting.inputs import FittedInputs
from lmv.fitting.lasso.function import LassoFunction
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.measured import group_codes
from lmv.fitting.spec import HilbertSpec
from lmv.fitting.targets import Targets
from lmv.gp.posterior import Mixture
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel
from lmv.linalg.norms import as_exponent
from lmv.linalg.pairs import twice
from lmv.solution import Solution

Spec = HilbertSpec | LassoSpec


@dataclass(frozen=True, eq=False)
class SolveReport:
    """How the solve went. A saved model does not keep this."""

    solution: Solution
    outputs: Array
    """The function's values at the training rows."""
    facts: Mapping[str, float]
    """The numbers of this model type that a store keeps for each setting."""
    neighbor_recall: float = 1.0


@dataclass(frozen=True, eq=False)
class Fitted:
    """Tables of outputs are real, with two columns for each complex output."""

    spec: Spec
    inputs: FittedInputs
    targets: Targets
    function: HilbertFunction | LassoFunction
    uninformed: Indices
    """The outputs that no label bears on. They are predicted as NaN."""
    chosen: Mapping[str, Any]
    """What each keyword left at "auto" became, as plain data."""
    kernel_used_labels: bool = True
    """False where the labels are known to have had no part in the kernel."""
    report: SolveReport | None = None

    def read(self, X: Any, groups: Any = None) -> Sample:
        """New rows, with NaN in their empty cells."""
        rows = self.inputs.reader.read(X)
        if groups is None:
            return rows
        return replace(rows, groups=group_codes(self.targets, groups, rows.n_rows))

    def preprocessed(self, rows: Sample) -> Sample:
        """Rows as the function takes them: filled, and with joined views if it has those."""
        return self._joined(self.inputs.filled(rows))

    def outputs_at(self, filled: Sample, positions: Array | None = None) -> Array:
        """The function's values at these rows. A curve's may be at other positions."""
        if positions is None:
            return self.targets.bounded(self.function(self._joined(filled)))
        assert isinstance(self.function, HilbertFunction)
        return self.targets.bounded(self.function.along(self._joined(filled), positions))

    def sharpened(self, outputs: Array, filled: Sample) -> Array:
        """A classifier's decisions, from its outputs at these rows. They favour the same class."""
        if not self.mixture:
            return outputs
        return np.asarray(
            outputs * self.mixture.sharpness(self._joined(filled).points[0], filled.groups)
        )

    def blanked(self, outputs: Array) -> Array:
        """A copy of a table of outputs, with NaN for those that no label bears on."""
        columns = twice(self.uninformed) if self.targets.is_complex else self.uninformed
        blanked = outputs.copy()
        blanked[:, columns] = np.nan
        return blanked

    @property
    def training_rows(self) -> Sample:
        """As the function takes them, with their groups."""
        return replace(self.function.model.sample, groups=self.targets.measures.groups)

    @property
    def mixture(self) -> Mixture | None:
        """The draws' solves, if the model predicts by their mixture."""
        return self.function.mixture if isinstance(self.function, HilbertFunction) else None

    @property
    def group_shares(self) -> Array:
        """The share of each output's variance that lies between groups, or NaN without any."""
        if self.mixture and self.targets.measures.groups is not None:
            return self.mixture.group_shares()
        return np.full(self.targets.table.shape[1], np.nan)

    @property
    def transduction(self) -> NDArray[Any]:
        """The prediction for each training row, in the form of y."""
        assert self.report
        return self.targets.like_y(self.blanked(self.targets.bounded(self.report.outputs)))

    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        """Each kernel of the function with its points, for the Lebesgue check."""
        if isinstance(self.function, LassoFunction):
            return self.function.kernel_sets()
        return self.function.model.kernel_sets()

    @property
    def row_exponent(self) -> float:
        """The p of the Lebesgue check, which matters only for a kernel with matrix values."""
        function = self.function
        if isinstance(function, LassoFunction) and not isinstance(function.kernel, Kernel):
            return as_exponent(function.p)
        return 2

    def _joined(self, rows: Sample) -> Sample:
        joins = self.function.model.sample.parts and not rows.parts
        return self.inputs.side_by_side(rows) if joins else rows
