"""Scalar kernels as small immutable values that add and multiply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lmv.arrays import Array
from lmv.errors import InputError
from lmv.inputs.transform import InputTransform, Parts
from lmv.linalg.line import LineForm
from lmv.linalg.matrices import spectrum
from lmv.rules import POSITIVE, as_float, parsed
from lmv.specs import Checked, Named, Registry, keyword

KERNELS: "Registry[Kernel]" = Registry("kernel")
KERNEL = parsed(lambda spec: as_kernel(spec))

Interval = tuple[float, float]
Pieces = tuple[float, float, float, float]
Expansion = Callable[[Array], Array]

_DIAGONAL_BLOCK = 64  # points whose matrix is formed for the sake of its diagonal


class Kernel(Named, Checked, ABC):
    """A scalar kernel. A subclass needs only `matrix`; with a `name`, study files can use it.

    Its other declarations allow faster solvers and proofs. A subclass that overrides the formula
    inherits none of them.
    """

    is_definite: ClassVar[bool] = False
    """True where k is strictly positive definite on measures, and `matrix` is exact to rounding."""
    is_radial: ClassVar[bool] = False
    """True where k depends on the distance alone, and is 1 at distance 0."""
    fades: ClassVar[bool] = False
    """True where a radial k falls towards 0 all the way."""
    is_exponential: ClassVar[bool] = False
    """True where k is exp(−r / scale)."""
    trainable: ClassVar[bool] = False
    """True where the labels are to choose the whole kernel."""
    spans_views: ClassVar[bool] = False
    """True where the points are all views side by side."""
    is_noise: ClassVar[bool] = False
    """True where k links only equal points, and so holds the noise of a label."""
    is_graph: ClassVar[bool] = False
    """True where k is made of the graph over the training rows."""
    needs_rows: ClassVar[bool] = False
    """True where k depends on the training rows, which `on` gives it."""
    has_costly_entries: ClassVar[bool] = False
    """True where an `expansion` costs far less than the matrix that it stands for."""
    _family = KERNELS
    _formula = ("matrix", "profile", "unit", "interval")
    _claims = (
        *("terms", "product_of", "line_form", "against", "expansion", "diagonal", "sketched"),
        *("is_definite", "is_radial", "is_exponential", "linear_pieces", "bend_norm", "fades"),
    )
    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel

    @abstractmethod
    def matrix(self, x: Array, y: Array) -> Array:
        """k(x_i, y_j) as a new array, for points given as rows."""

    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> Array:
        points = as_points(x)
        others = points if y is None else as_points(y)
        if points.shape[1] != others.shape[1]:
            raise InputError(
                f"Points with {points.shape[1]} and with {others.shape[1]} coordinates cannot be "
                "compared. Give each point as a row."
            )
        if np.iscomplexobj(values := self.matrix(points, others)):
            raise InputError(
                f"{self!r} has complex values, and a `Kernel` is real. Give it as a function of "
                "two points, which returns a matrix with a row for each output."
            )
        return values

    @property
    def interval(self) -> Interval | None:
        """Where a kernel of one variable is defined; None if it takes any point."""
        return None

    @property
    def linear_pieces(self) -> Pieces | None:
        """(a, b, c, d), if k is a + b u + c v + d u v at the shares u ≤ v of its interval."""
        return None

    def resolved(self, points: Array) -> "Kernel":
        """This kernel with what depends on the points, such as a median scale, filled in."""
        resolved = self.with_parts(lambda part: part.resolved(points))
        if resolved is self:
            self(points[:1])  # refuses complex values, whose imaginary part solvers would drop
        return resolved

    def with_medians(self, points: Array) -> "Kernel":
        """As `resolved`, but what the labels are to choose is left open."""
        if self.trainable:
            return self
        return self.with_leaves(
            lambda leaf: leaf if leaf.trainable_scale else leaf.resolved(points)
        )

    def on(self, rows: InputTransform | None) -> "Kernel":
        """This kernel with these training rows where it lacks them, or with none at all."""
        return self.with_parts(lambda part: part.on(rows))

    def fitted_to(self, rows: InputTransform) -> Parts:
        """The frames or neighbours that a leaf has fitted to these rows, for a store to keep."""
        return {}

    @property
    def n_draws(self) -> int:
        """How many draws of its hyperparameters it is the mean of, if any."""
        return 0

    def draws_as_multiples(self) -> "tuple[Array, Kernel] | None":
        """The factors by which its draws are multiples of one kernel. None if they are not."""
        return np.ones(1), self

    @property
    def trainable_scale(self) -> bool:
        """Whether it has a field `scale` that the labels are to choose."""
        return False

    @property
    def median_scale(self) -> bool:
        """Whether it has a field `scale` that is to be the median distance."""
        return False

    @property
    def trainable_scales(self) -> int:
        """How many of its leaves have a scale that the labels are to choose."""
        return sum(leaf.trainable_scale for leaf in self.leaves())

    def with_scales(self, scales: Iterable[Array | float]) -> "Kernel":
        """This kernel with each scale that the labels were to choose set to the next of these."""
        remaining = iter(scales)

        def fill(leaf: Any) -> Any:
            return replace(leaf, scale=next(remaining)) if leaf.trainable_scale else leaf

        return self.with_leaves(fill)

    def with_parts(self, change: Callable[["Kernel"], "Kernel"]) -> "Kernel":
        """This kernel with a change to each of those that it is directly made of."""
        return self

    def with_leaves(self, change: Callable[["Kernel"], "Kernel"]) -> "Kernel":
        """This kernel with a change to each of its `leaves`."""
        rebuilt = self.with_parts(lambda part: part.with_leaves(change))
        return change(self) if rebuilt is self else rebuilt

    def leaves(self) -> list["Kernel"]:
        """The kernels in it that are no sums, products or multiples of others."""
        leaves: list[Kernel] = []

        def collect(leaf: Kernel) -> Kernel:
            leaves.append(leaf)
            return leaf

        self.with_leaves(collect)
        return leaves

    def against(self, centres: Array) -> Expansion:
        """The function x ↦ k(centres, x), which does the centres' part of the work once."""
        if self._is_single_term:
            return partial(self.matrix, centres)
        parts = [(weight, term.against(centres)) for weight, term in self.terms()]
        return lambda x: reduce(np.add, (weight * part(x) for weight, part in parts))

    def expansion(self, centres: Array, coef: Array) -> Expansion:
        """The function x ↦ k(x, centres) @ coef."""
        if self._is_single_term:
            return lambda x: self.matrix(x, centres) @ coef
        parts = [term.expansion(centres, weight * coef) for weight, term in self.terms()]
        return lambda x: np.sum([part(x) for part in parts], axis=0)

    def diagonal(self, x: Array) -> Array:
        """k(x_i, x_i)."""
        if self.is_radial or self.is_noise:
            return np.ones(len(x))
        if not self._is_single_term:
            return np.asarray(sum(weight * term.diagonal(x) for weight, term in self.terms()))
        parts = np.array_split(x, 1 + len(x) // _DIAGONAL_BLOCK)
        return np.concatenate([self.matrix(part, part).diagonal() for part in parts])

    def sketched(self, centres: Array) -> "Kernel":
        """A stand-in with cheap entries, which is exact wherever one point is a centre."""
        return self.with_parts(lambda part: part.sketched(centres))

    def terms(self) -> list[tuple[float, "Kernel"]]:
        """This kernel as a weighted sum of kernels that are neither sums nor multiples."""
        return [(1.0, self)]

    @property
    def _is_single_term(self) -> bool:
        return self.terms()[0][1] is self

    def product_of(self) -> list["Kernel"]:
        """The kernels of which this one is the product, if it is one."""
        return []

    @property
    def aspect(self) -> Array | float:
        """Each column's scale over the least one."""
        return 1.0

    def bend_norm(self) -> float:
        """The Hilbert norm of f ↦ f″(x) on a line, which is √k⁗(0)."""
        return math.inf

    def line_form(self, points: Array, weight: float) -> LineForm | None:
        """weight · k on one column of points in rising order, if it has products in O(m)."""
        return None

    def spec(self) -> Any:
        """The plain data from which `as_kernel` makes this kernel again."""
        if self._is_single_term:
            return KERNELS.describe(self)
        return [{**term.spec(), "weight": weight} for weight, term in self.terms()]

    def _as_factor(self) -> str:
        return repr(self)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(other, self)

    __rmul__ = __mul__


@dataclass(frozen=True)
class Auto(Kernel):
    """Stands for the kernel that a multiview or localised model learns."""

    name = "auto"
    trainable = True

    def matrix(self, x: Array, y: Array) -> Array:
        return self.resolved(x).matrix(x, y)

    def resolved(self, points: Array) -> Kernel:
        raise InputError(
            "kernel: only a multiview or localised model learns 'auto', and not as a part of a "
            "sum or a product. Name a kernel, such as 'matern'."
        )


@dataclass(frozen=True, repr=False)
class _Pair(Kernel):
    left: Kernel = keyword(KERNEL)
    right: Kernel = keyword(KERNEL)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval and self.interval[0] >= self.interval[1]:
            raise InputError(f"The domains in {self!r} do not overlap. Give them the same one.")

    @property
    def interval(self) -> Interval | None:
        left = self.left.interval
        right = self.right.interval
        if left and right:
            return max(left[0], right[0]), min(left[1], right[1])
        return left or right

    def with_parts(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return replace(self, left=change(self.left), right=change(self.right))


class Sum(_Pair):
    """k1 + k2."""

    def matrix(self, x: Array, y: Array) -> Array:
        return self.left.matrix(x, y) + self.right.matrix(x, y)

    def terms(self) -> list[tuple[float, Kernel]]:
        return self.left.terms() + self.right.terms()

    def _as_factor(self) -> str:
        return f"({self!r})"

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(_Pair):
    """k1 * k2."""

    name = "product"

    def matrix(self, x: Array, y: Array) -> Array:
        return self.left.matrix(x, y) * self.right.matrix(x, y)

    def product_of(self) -> list[Kernel]:
        return [self.left, self.right]

    def __repr__(self) -> str:
        return f"{self.left._as_factor()} * {self.right._as_factor()}"


@dataclass(frozen=True, repr=False)
class Scaled(Kernel):
    """A positive multiple of a kernel."""

    weight: float = keyword(as_float(POSITIVE))
    kernel: Kernel = keyword(KERNEL)

    def matrix(self, x: Array, y: Array) -> Array:
        return self.weight * self.kernel.matrix(x, y)

    @property
    def interval(self) -> Interval | None:
        return self.kernel.interval

    def with_parts(self, change: Callable[[Kernel], Kernel]) -> Kernel:
        return Scaled(self.weight, change(self.kernel))

    def terms(self) -> list[tuple[float, Kernel]]:
        return [(self.weight * weight, kernel) for weight, kernel in self.kernel.terms()]

    def __repr__(self) -> str:
        return f"{self.weight:g} * {self.kernel._as_factor()}"


def fitted_parts(kernels: Iterable[Kernel], rows: InputTransform) -> Parts:
    """All that the leaves of these kernels have fitted to these training rows."""
    leaves = (leaf for kernel in kernels for leaf in kernel.leaves())
    return {name: part for leaf in leaves for name, part in leaf.fitted_to(rows).items()}


def is_one_exponential(kernel: Kernel) -> bool:
    """Whether the kernel is a multiple of exp(−r / scale), however its terms are written."""
    first, *rest = (term for _, term in kernel.terms())
    return first.is_exponential and all(term == first for term in rest)


def is_piecewise_linear(kernel: Kernel) -> bool:
    """Whether each term is definite, and linear in x and in y on each side of the diagonal."""
    return all(
        term.is_definite and term.linear_pieces and term.interval for _, term in kernel.terms()
    )


def as_kernel(spec: object) -> Kernel:
    """A kernel from itself, its name, a mapping, or a list of terms to add up."""
    if isinstance(spec, Kernel):
        return spec
    if isinstance(spec, list | tuple) and spec:
        # A weight of 0 leaves a term out, so that a sweep over weights can start there.
        terms = [t for t in spec if not (isinstance(t, Mapping) and t.get("weight") == 0)]
        first, *rest = map(as_kernel, terms or spec)
        return sum(rest, first)
    if isinstance(spec, Mapping) and "weight" in spec:
        kernel = KERNELS.build({key: value for key, value in spec.items() if key != "weight"})
        return kernel if spec["weight"] == 1 else Scaled(spec["weight"], kernel)
    return KERNELS.build(spec)


def as_points(x: ArrayLike) -> Array:
    """Points as rows of finite numbers. A flat list is points of one coordinate."""
    if np.iscomplexobj(points := np.asarray(x)):
        raise InputError("A point's coordinates are real. Give each complex one as two.")
    points = points.astype(np.float64, copy=False)
    if points.ndim > 2:
        raise InputError(f"Points of shape {points.shape} are no table. Give each point as a row.")
    if not np.isfinite(points).all():
        raise InputError("The points hold NaN or infinity. Remove or fill those values.")
    return points if points.ndim == 2 else points.reshape(-1, 1)


def feature_map(kernel: Callable[[Any], Array], points: Any) -> Array:
    """A minimal V with V Vᵀ = kernel(points), for a scalar or an operator-valued kernel.

    The rows of one point are the transpose of the V(x) in Theorem 2.1. There are as many columns
    as the Gram matrix has rank, and any other minimal map is a rotation of this one.
    """
    values, vectors = spectrum(kernel(points), "The kernel's Gram matrix on these points")
    return vectors * np.sqrt(values)
