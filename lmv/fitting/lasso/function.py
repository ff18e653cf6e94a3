"""The fitted function of a group lasso: f(x) = Σ k(x, centre_i) A c_i + b."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices
from lmv.banach.spaces import BanachSpace, Function, SharpFunction
from lmv.hilbert.model import Combinations, HilbertModel
from lmv.hilbert.sample import Sample
from lmv.kernels import Kernel, OperatorKernel
from lmv.kernels.operators import as_operator
from lmv.linalg.pairs import paired


@dataclass(frozen=True, eq=False)
class LassoFunction:
    """Its values are tables of real numbers, with two columns for each complex output."""

    sample: Sample
    kernel: Kernel | OperatorKernel
    p: float
    sharp: bool
    """Whether it lies in B^#, and not in B."""
    coupling: Array
    coef: Array
    """A row for each centre, in the units of y."""
    intercept: Array
    alpha: float
    labelled: Indices
    """The training rows that have a label."""
    free_centres: Array | None
    """The centres, where they are not the training rows."""
    units: Array | None
    """What the targets were divided by for the solve, if they were."""

    curve = None  # as in a `HilbertFunction`

    def __call__(self, rows: Sample) -> Array:
        values = self.element(rows.points[0]).reshape(rows.n_rows, -1) + self.intercept
        return paired(values) if np.iscomplexobj(self.coef) else np.asarray(values)

    @property
    def centres(self) -> Array:
        return self.sample.points[0] if self.free_centres is None else self.free_centres

    @cached_property
    def support(self) -> Indices:
        """The centres whose coefficients are not all zero."""
        return np.flatnonzero(self.coef.any(axis=1))

    @cached_property
    def element(self) -> Function | SharpFunction:
        """f − b, as an element of its Banach space."""
        is_coupled = not np.array_equal(self.coupling, np.eye(self.coef.shape[1]))
        space = BanachSpace(self.kernel, self.p, self.coupling if is_coupled else None)
        kind = SharpFunction if self.sharp else Function
        return kind(space, self.centres[self.support], self.coef[self.support])

    @cached_property
    def model(self) -> HilbertModel:
        """The Hilbert model of the same kernel, which tells how far a row is from the labels."""
        outputs = self.coef.shape[1]
        kernels = [as_operator(self.kernel).localised(outputs)]
        model = HilbertModel(self.sample, Combinations.identity(outputs), kernels)
        return model.on_pairs() if np.iscomplexobj(self.coef) else model

    def kernel_sets(self) -> list[tuple[Any, Array]]:
        return [(self.kernel, self.sample.points[0][self.labelled])]
