"""A model type: prepare once, solve each setting, and turn a fitted model into arrays and back.

`fit` and a study's tasks call the same steps.
"""

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from lmv.arrays import Array, Indices, NamedArrays
from lmv.errors import InputError
from lmv.estimators.targets import correlation
from lmv.kernels import Gaussian, Kernel
from lmv.rules import AUTO, NONE, Rule, whole
from lmv.solution import Solution, Starts
from lmv.specs import Named, Registry, check_keywords

P = TypeVar("P")

_GENERATOR = Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState")
RANDOM_STATE = whole(0) | NONE | _GENERATOR

MODELS: "Registry[Model[Any]]" = Registry("model type")


class Model(Named, BaseEstimator, ABC, Generic[P]):  # type: ignore[misc]
    """The steps that every estimator has. `P` is its preparation.

    A model type is a dataclass whose fields are its keywords, each of which can be plain data.
    """

    _family = MODELS
    per_setting: ClassVar[tuple[str, ...]]
    """Keywords that may differ under one preparation, the dearest to change first."""
    kernel_keys: ClassVar[tuple[str, ...]] = ("kernel",)
    """Keywords that hold kernels."""
    path_keys: ClassVar[tuple[str, ...]] = ()
    """Keywords whose values are best solved in one run, from the largest down."""

    correlation = staticmethod(correlation)
    """What `coupling="correlation"` stands for. A store may say otherwise."""

    solution_: Solution
    transduction_: NDArray[Any]
    """The prediction for each training row."""
    chosen_: dict[str, Any]
    """What each keyword left at "auto" became, as plain data."""

    def fit(self, X: Any, y: Any) -> Self:
        self.check_params()
        return self.solve(self.prepare(X), y)

    def check_params(self) -> None:
        """Refuse a bad keyword, with a message that starts with its name. This needs no data."""
        check_keywords(self)

    def region_columns(self) -> list[str]:
        """Columns of X that are read as they are, to tell regions apart."""
        return []

    @abstractmethod
    def prepare(self, X: Any) -> P:
        """Read the inputs, and check them against the keywords.

        This is quick. The result holds a `Cache` for what the solves build. Any estimator that
        differs from this one only in `per_setting` keywords can use it, with any labels.
        """

    def check_data(self, prepared: P, y: Any) -> None:
        """Refuse what does not fit the keywords or the memory, so a study stops before a solve."""

    @abstractmethod
    def solve(self, prepared: P, y: Any, earlier: Starts | None = None) -> Self:
        """Fit to the labels. `earlier` holds the first starts' outcomes, if they are known."""

    @property
    def convex(self) -> bool:
        """Whether every loss is convex, so that `solve` takes one start."""
        return True

    @property
    def robust(self) -> bool:
        """Whether every loss ignores a far label."""
        return False

    def search(self, prepared: P, y: Any, starts: range) -> Starts:
        """The outcomes of these starts alone, to be joined and given to `solve`."""
        outcomes: Starts = clone(self).solve(prepared, y).solution_.starts
        return outcomes[starts.start : starts.stop]

    @property
    def closed_form(self) -> bool:
        """Whether `held_out` costs about one solve for any folds, unless the model `learns`."""
        return False

    def learns(self, outputs: int) -> bool:
        """Whether labels of this many outputs may shape the kernel, so each fold must learn it."""
        return False

    @abstractmethod
    def held_out(self, prepared: P, y: Any, folds: Indices) -> NDArray[Any]:
        """What this fitted model predicts for each label while that label's fold is hidden.

        `folds` and the result have y's shape. A cell whose fold is −1 is never hidden, and its
        result means nothing. A fold finds the targets' centre anew and takes one block of starts.
        If the fit has learnt its kernel, a fold is a whole new fit. Otherwise it keeps the
        targets' spread, the coupling and what "auto" chose.
        """

    @abstractmethod
    def kernel_sets(self) -> list[tuple[Kernel, Array]]:
        """Each kernel of the fitted model with its points, for the Lebesgue check."""

    @property
    def row_exponent(self) -> float:
        """The p of that check, which matters only for a kernel whose values are matrices."""
        return 2

    def facts(self) -> dict[str, float]:
        """Numbers of this model type that a store keeps for each setting."""
        return {}

    @abstractmethod
    def to_arrays(self) -> NamedArrays:
        """What `from_arrays` needs besides the inputs: numbers or text, never objects.

        It holds the solution's coefficients as "coef". Stores keep these arrays for good.
        """

    @abstractmethod
    def from_arrays(self, X: Any, arrays: NamedArrays) -> Self:
        """Become the model that was fitted on X, for `predict` and `kernel_sets`. No solve runs."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        for key, value in list(params.items()) if deep else []:
            if is_dataclass(value):
                params |= {f"{key}__{f.name}": getattr(value, f.name) for f in fields(value)}
        return params

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. Kernels and losses are immutable, so `kernel__scale` replaces one."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        for key, value in params.items():
            if "__" in key:
                _set_nested(self, key, value)
        return self


def as_seed(state: Any) -> int:
    return int(state.randint(2**31) if _GENERATOR.test(state) else state or 0)


def _set_nested(model: "Model[Any]", key: str, value: Any) -> None:
    owner, _, field = key.partition("__")
    if owner in ("kernel", "kernels") and AUTO.test(getattr(model, owner, None)):
        setattr(model, owner, Gaussian())  # a field of no named kernel is the Gaussian's
    if key not in model.get_params():
        raise InputError(f"{key}: set `{owner}` to an object that has a `{field}` first.")
    setattr(model, owner, replace(getattr(model, owner), **{field: value}))
