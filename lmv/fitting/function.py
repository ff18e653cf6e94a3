"""The fitted function of a Hilbert model: a kernel expansion, and the targets' scaling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmv.arrays import Array
from lmv.gp.labels import Likelihoods
from lmv.gp.posterior import Mixture
from lmv.hilbert.model import Combinations, HilbertModel, Regulariser
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel, Separable
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.pairs import paired, unpaired
from lmv.scaling import Scaling


@dataclass(frozen=True, eq=False)
class Curve:
    """The two factors of the kernel k(x, x') b(t, t'), where the outputs are positions t."""

    across: Sequence[Kernel]
    """k, for each view."""
    along: Kernel
    """b."""
    grid: Array
    """The position of each output."""


@dataclass(frozen=True, eq=False)
class HilbertFunction:
    """Its values are tables of real numbers, with two columns for each complex output."""

    model: HilbertModel
    coef: Array
    """By row, view and latent function, for the standardised targets."""
    scaling: Scaling
    """The centre and spread of each component."""
    regulariser: Regulariser
    kernels: Sequence[OperatorKernel] = ()
    """Each view's kernel, in a model of views."""
    correlation: Array | None = None
    """The matrix that a coupling of "correlation" in those kernels stands for."""
    curve: Curve | None = None
    unresolved: LocalisedKernel | None = None
    """A model of regions' kernel before `resolved`, after which a user's need not be plain data."""
    mixture: Mixture | None = None
    """If given, it predicts, and `coef` is only the solve under the mean of its kernels."""

    @property
    def likelihoods(self) -> Likelihoods | None:
        return self.mixture.likelihoods if self.mixture else None

    def __call__(self, rows: Sample) -> Array:
        if self.mixture:
            has = self.model.combinations.has[rows.regions]
            return np.where(has, self.mixture(rows.points[0], rows.groups), np.nan)
        return self.outputs(rows, self.model.values(self.coef, rows))

    def outputs(self, rows: Sample, latents: Array) -> Array:
        """The outputs in the units of y, from the latent functions' values at these rows."""
        combinations = self.model.combinations
        unscaled = self.scaling[combinations.components].undo(latents)
        return combinations.apply(rows.regions, unscaled)

    def along(self, rows: Sample, positions: Array) -> Array:
        """The curve of each row at these positions, which need not lie on its grid."""
        assert self.curve
        across = scalar_model(self.model.sample, self.curve.across, self.coef.shape[2])
        weights = self.as_numbers(across.values(self.coef, rows))
        values = weights @ self.curve.along(self.curve.grid, positions)
        values = values * self.scaling.spread[0] + self.as_numbers(self.scaling.centre)[0]
        return paired(values) if self.model.of_complex else np.asarray(values)

    def as_numbers(self, table: Array) -> Array:
        """A table with each pair of real columns as the complex one that it stands for."""
        return unpaired(table) if self.model.of_complex else table


def scalar_model(sample: Sample, kernels: Sequence[Kernel], outputs: int = 1) -> HilbertModel:
    """The model in which unrelated outputs share each view's scalar kernel."""
    localised = [Separable(kernel).localised(outputs) for kernel in kernels]
    return HilbertModel(sample, Combinations.identity(outputs), localised)
