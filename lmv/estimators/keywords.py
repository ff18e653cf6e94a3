"""The types of the keywords that several estimators share, and the rules that check them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array
from lmv.gp.labels import Likelihoods, as_likelihoods
from lmv.hilbert.graphs import Graph
from lmv.kernels import Kernel, OperatorKernel
from lmv.kernels.operators import Coupling, as_coupling
from lmv.losses import Loss
from lmv.rules import AUTO, NON_NEGATIVE, NONE, POSITIVE, Rule, whole


class DataFrame(Protocol):
    """A data frame of pandas, polars or Arrow."""

    @property
    def columns(self) -> Any: ...


class SparseMatrix(Protocol):
    """A sparse matrix or array of SciPy."""

    def tocsr(self) -> Any: ...


TableLike = ArrayLike | DataFrame
Recipe = str | Mapping[str, object]
"""A name, or a mapping of a `type` and its fields, as a study file writes an object."""
ScalarKernelLike = Kernel | Recipe | Sequence[Kernel | Recipe]
KernelLike = ScalarKernelLike | OperatorKernel | Callable[[Array, Array], ArrayLike]
LossLike = Loss | Recipe
LikelihoodLike = Literal["auto"] | Sequence[Recipe | None] | None
CouplingLike = Literal["auto", "correlation"] | ArrayLike | None
GraphLike = Graph | Recipe | Array | SparseMatrix | None
ViewLike = str | int | slice | Iterable[str | int | bool]
Design = Literal["latin", "sobol", "random"]
Method = Literal["reduced", "cube"]
Certify = bool | Mapping[str, float]
Seed = int | np.random.RandomState | None

_GENERATOR = Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
RANDOM_STATE = whole(0) | NONE | _GENERATOR
LANDMARKS = whole(0) | AUTO | NONE
NEIGHBORS = whole(1) | NONE
GAMMA_A = POSITIVE | AUTO
GAMMA_W = NON_NEGATIVE | AUTO


def as_seed(state: Seed) -> int:
    return int(state.randint(2**31) if isinstance(state, np.random.RandomState) else state or 0)


def as_given_likelihood(likelihood: LikelihoodLike) -> Likelihoods | Literal["auto"] | None:
    if likelihood is None:
        return None
    return "auto" if AUTO.test(likelihood) else as_likelihoods(likelihood)


def as_given_coupling(coupling: CouplingLike) -> Coupling:
    """A coupling as an immutable value, in which "auto" stays."""
    return "auto" if AUTO.test(coupling) else as_coupling(coupling)
