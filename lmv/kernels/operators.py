"""Operator-valued kernels as small immutable values: K(x, y) is a matrix over the outputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.inputs.transform import InputTransform
from lmv.kernels.base import KERNEL, Kernel, as_kernel, as_points
from lmv.kernels.localised import Cells, FunctionTerm, LocalisedKernel, ScalarTerm, Term
from lmv.kernels.radial import Gaussian
from lmv.linalg.matrices import as_square, spectrum
from lmv.rules import AUTO, FLAG, Rule, parsed
from lmv.specs import Checked, Registry, keyword

Coupling = tuple[tuple[complex, ...], ...] | str | None
"""A positive semidefinite matrix, "correlation" for that of the labels, or None for I."""
Change = Callable[[Kernel, int | None], Kernel]

_PROBED = 3  # points, since a function may be real on its diagonal


def as_coupling(given: Any) -> Coupling:
    """A coupling as an immutable value. A matrix is checked."""
    if given is None or (isinstance(given, str) and given == "correlation"):
        return given
    matrix = as_square(given, "Give a square matrix, or 'correlation'.")
    if not len(spectrum(matrix, "The coupling")[0]):
        raise InputError("The coupling is zero. Give a positive semidefinite matrix that is not.")
    return tuple(map(tuple, ((matrix + matrix.T.conj()) / 2).tolist()))


def _as_kernels(given: Any) -> tuple[Kernel, ...]:
    if not isinstance(given, list | tuple) or not given:
        raise InputError("give a list with a scalar kernel for each output.")
    return tuple(map(as_kernel, given))


COUPLING = parsed(as_coupling)
ANY_COUPLING = AUTO | Rule(lambda given: as_coupling(given) or True, "a coupling")


class OperatorKernel(Checked, ABC):
    """A kernel whose values are matrices. Kernels of this kind add up."""

    @abstractmethod
    def terms(self, size: int, correlation: Array | None) -> list[Term]:
        """The terms for `size` outputs, whose labels have this correlation matrix."""

    @abstractmethod
    def size_at(self, points: Array) -> int | None:
        """The number of outputs; None if the kernel suits any number."""

    def scalar_kernels(self) -> list[Kernel]:
        return []

    def leaves(self) -> list[Kernel]:
        return [leaf for kernel in self.scalar_kernels() for leaf in kernel.leaves()]

    def with_scalars(self, change: Change) -> "OperatorKernel":
        """This kernel with each scalar kernel changed. `change` also gets its output, if any."""
        return self

    @property
    def needs_labels(self) -> bool:
        """Whether the labels are to choose a kernel or a scale in it."""
        return any(leaf.trainable or leaf.trainable_scale for leaf in self.leaves())

    @property
    def trainable(self) -> bool:
        """Whether the labels are to choose each of its scalar kernels as a whole."""
        return bool(scalars := self.scalar_kernels()) and all(k.trainable for k in scalars)

    def stand_in(self) -> "OperatorKernel":
        """A fixed kernel that takes as much memory, for a check before anything is learnt."""
        return self.with_scalars(lambda scalar, _: Gaussian(1) if scalar.trainable else scalar)

    def on(self, rows: InputTransform | None) -> "OperatorKernel":
        """This kernel with these training rows where it lacks them, or with none at all."""
        return self.with_scalars(lambda scalar, _: scalar.on(rows))

    def spec(self) -> Any:
        """The plain data from which `as_operator` makes this kernel again."""
        return OPERATORS.describe(self)

    @property
    def correlated(self) -> bool:
        """Whether the kernel needs the labels' correlation matrix."""
        return getattr(self, "coupling", None) == "correlation"

    def with_correlation(self, matrix: Array) -> "OperatorKernel":
        """With the labels' correlation matrix, wherever it needs that."""
        return replace(self, coupling=matrix) if self.correlated else self  # type: ignore[type-var]

    def is_complex(self, points: Array) -> bool:
        """Whether its values are. A function is tried on the first of these points."""
        return np.iscomplexobj(getattr(self, "coupling", 1))

    def localised(self, size: int, correlation: Array | None = None) -> LocalisedKernel:
        return LocalisedKernel(tuple(self.terms(size, correlation)), size)

    def __call__(self, x: Any, y: Any = None) -> Array:
        """The block Gram matrix, point after point, between plain points or `Cells`."""
        size = x.size if isinstance(x, Cells) else self.size_at(as_points(x))
        if size is None:
            raise InputError(f"{self!r} has no number of outputs. Give it a coupling matrix.")
        return self.localised(size)(x, y)

    def __add__(self, other: object) -> "OperatorKernel":
        return OperatorSum(self, as_operator(other))

    def __radd__(self, other: object) -> "OperatorKernel":
        return OperatorSum(as_operator(other), self)


@dataclass(frozen=True)
class Separable(OperatorKernel):
    """k(x, y) B, for a scalar kernel k and a coupling B."""

    kernel: Kernel = keyword(KERNEL)
    coupling: Coupling = keyword(COUPLING, None)

    def terms(self, size: int, correlation: Array | None) -> list[Term]:
        return [_term(self.kernel, coupling_matrix(self.coupling, size, correlation))]

    def size_at(self, points: Array) -> int | None:
        return len(self.coupling) if isinstance(self.coupling, tuple) else None

    def scalar_kernels(self) -> list[Kernel]:
        return [self.kernel]

    def with_scalars(self, change: Change) -> OperatorKernel:
        return replace(self, kernel=change(self.kernel, None))


@dataclass(frozen=True)
class PerOutput(OperatorKernel):
    """diag(k_1, …, k_d), or B^½ diag(k_1, …, k_d) B^½ with a coupling B.

    That form is positive semidefinite for any kernels, and is k B where they are all k.
    """

    kernels: Sequence[Kernel] = keyword(parsed(_as_kernels))
    coupling: Coupling = keyword(COUPLING, None)

    def terms(self, size: int, correlation: Array | None) -> list[Term]:
        if len(self.kernels) != size:
            raise InputError(f"{len(self.kernels)} kernels do not fit {size} outputs. Give {size}.")
        if self.coupling is None:
            return [ScalarTerm(np.array([i]), k, np.eye(1)) for i, k in enumerate(self.kernels)]
        root = _root(coupling_matrix(self.coupling, size, correlation))
        terms: list[Term] = []
        for i, kernel in enumerate(self.kernels):
            if kernel not in self.kernels[:i]:
                columns = root[:, [other == kernel for other in self.kernels]]
                terms.append(_term(kernel, columns @ columns.T.conj()))
        return terms

    def size_at(self, points: Array) -> int:
        return len(self.kernels)

    def scalar_kernels(self) -> list[Kernel]:
        return list(self.kernels)

    def with_scalars(self, change: Change) -> OperatorKernel:
        return replace(self, kernels=[change(k, output) for output, k in enumerate(self.kernels)])


@dataclass(frozen=True)
class MatrixFunction(OperatorKernel):
    """A user's K(x, y): it takes two points and gives a d×d matrix.

    With `batched` it takes n and m points as rows, and gives an array of shape (n, m, d, d).
    """

    function: Callable[[Array, Array], Any]
    batched: bool = keyword(FLAG, False)

    def blocks(self, x: Array, y: Array) -> Array:
        if self.batched:
            values = np.asarray(self.function(x, y))
        else:
            values = np.array([[np.atleast_2d(self.function(u, v)) for v in y] for u in x])
        return values.astype(complex if np.iscomplexobj(values) else float, copy=False)

    def is_complex(self, points: Array) -> bool:
        return np.iscomplexobj(self.blocks(points[:_PROBED], points[:_PROBED]))

    def terms(self, size: int, correlation: Array | None) -> list[Term]:
        return [FunctionTerm(np.arange(size), self.blocks)]

    def size_at(self, points: Array) -> int:
        return int(self.blocks(points[:1], points[:1]).shape[-1])


@dataclass(frozen=True, repr=False)
class OperatorSum(OperatorKernel):
    """K1 + K2."""

    left: OperatorKernel
    right: OperatorKernel

    def terms(self, size: int, correlation: Array | None) -> list[Term]:
        return self.left.terms(size, correlation) + self.right.terms(size, correlation)

    def size_at(self, points: Array) -> int | None:
        return self.left.size_at(points) or self.right.size_at(points)

    def scalar_kernels(self) -> list[Kernel]:
        return self.left.scalar_kernels() + self.right.scalar_kernels()

    def with_scalars(self, change: Change) -> OperatorKernel:
        return OperatorSum(self.left.with_scalars(change), self.right.with_scalars(change))

    def spec(self) -> Any:
        sides = self.left.spec(), self.right.spec()
        return [term for side in sides for term in (side if isinstance(side, list) else [side])]

    @property
    def correlated(self) -> bool:
        return self.left.correlated or self.right.correlated

    def with_correlation(self, matrix: Array) -> OperatorKernel:
        return self.left.with_correlation(matrix) + self.right.with_correlation(matrix)

    def is_complex(self, points: Array) -> bool:
        return self.left.is_complex(points) or self.right.is_complex(points)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


OPERATORS: Registry[OperatorKernel] = Registry("operator-valued kernel")
OPERATORS.shared |= {"separable": Separable, "per_output": PerOutput}


def as_operator(spec: object, coupling: Coupling = None) -> OperatorKernel:
    """An operator-valued kernel from itself, a function, plain data, or a list of terms to add.

    A scalar kernel becomes separable with this coupling.
    """
    if is_scalar(spec):
        return Separable(as_kernel(spec), coupling)
    if coupling is not None:
        raise InputError(
            "A coupling goes with scalar kernels. Put it inside the operator-valued kernel."
        )
    if isinstance(spec, OperatorKernel):
        return spec
    if isinstance(spec, list | tuple):
        first, *rest = map(as_operator, spec)
        return sum(rest, first)
    return MatrixFunction(spec) if callable(spec) else OPERATORS.build(spec)


def as_any_kernel(spec: object) -> Kernel | OperatorKernel:
    return as_kernel(spec) if is_scalar(spec) else as_operator(spec)


def is_scalar(spec: object) -> bool:
    """Whatever is not plainly operator-valued is left to `as_kernel`, which names the fault."""
    if isinstance(spec, list | tuple):
        return all(map(is_scalar, spec))
    if isinstance(spec, Mapping):
        return spec.get("type") not in list(OPERATORS.types)
    return isinstance(spec, Kernel) or not callable(spec)


def coupling_matrix(coupling: Coupling, size: int, correlation: Array | None) -> Array:
    if coupling is None:
        return np.eye(size)
    matrix = correlation if coupling == "correlation" else np.array(coupling)
    if matrix is None:
        raise InputError("'correlation' needs labels. Fit with this kernel, or give a matrix.")
    if len(matrix) != size:
        raise InputError(
            f"A {len(matrix)}×{len(matrix)} coupling does not fit {size} outputs. "
            "Give it a row and a column for each."
        )
    return matrix


def _term(kernel: Kernel, coupling: Array) -> ScalarTerm:
    outputs = np.flatnonzero(coupling.any(axis=1))
    return ScalarTerm(outputs, kernel, coupling[np.ix_(outputs, outputs)])


def _root(coupling: Array) -> Array:
    """B^½, with exact zeros between outputs that B does not link."""
    values, vectors = spectrum(coupling, "The coupling")
    groups = connected_components(coupling != 0)[1]
    return np.where(groups[:, None] == groups, (vectors * np.sqrt(values)) @ vectors.T.conj(), 0)
