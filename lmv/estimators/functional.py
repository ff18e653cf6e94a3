"""Regression whose output is a curve."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from lmv.estimators.base import KeywordRoles
from lmv.estimators.keywords import (
    GAMMA_A,
    GAMMA_W,
    NEIGHBORS,
    GraphLike,
    ScalarKernelLike,
    TableLike,
    ViewLike,
)
from lmv.estimators.multiview import view_attributes
from lmv.estimators.regressor import Regressor, Values
from lmv.fitting.bounds import BOUNDS, Bounds
from lmv.fitting.curves import CurveOutputs
from lmv.fitting.fitted import Fitted
from lmv.fitting.positions import as_positions
from lmv.fitting.prediction import curve_positions
from lmv.fitting.spec import Gamma, HilbertSpec
from lmv.fitting.views.keywords import GRAPHS, VIEW_WEIGHTS, VIEWS, check_counts, listed
from lmv.fitting.views.structure import Views
from lmv.kernels import as_kernel
from lmv.kernels.base import KERNEL
from lmv.rules import FLAG, NON_NEGATIVE, NONE, Rule, to_float
from lmv.specs import keyword

_GRID = NONE | Rule(lambda v: len(as_positions("its values", v)), "a list of positions")
_KERNELS = Rule(lambda v: list(map(as_kernel, listed(v))), "a kernel, or one for each view")


@dataclass(eq=False, repr=False)
class FunctionalRegressor(Regressor):
    """Learns a curve for each row, from curves that were seen on a grid with any gaps.

    y has a column for each position of the grid, with NaN for a gap. "auto" is learnt from the
    labels.

    Parameters
    ----------
    grid : array-like of numbers or dates, or None, default=None
        The position of each column of y. None reads it from names such as `hour_0.5`, or else is
        0, 1, 2, …
    kernel : str, dict, Kernel or list, default="auto"
        The scalar kernel that compares rows, or a list with one for each view.
    curve_kernel : str, dict or Kernel, default="auto"
        The scalar kernel that compares positions, in the grid's unit or in days.
    {views}
    {gamma_a}
    {gamma_w}
    {gamma_b}
    {neighbors}
    {view_weights}
    {graph}
    {standardize_targets}
    {bounds}

    Attributes
    ----------
    grid_ : ndarray of shape (n_outputs,)
        The positions in use, with dates as days since 1970.
    curve_kernel_ : Kernel
        The kernel in use between positions.
    {view_attributes}
    {hilbert_attributes}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import lmv
    >>> X = np.linspace(0, 1, 12)[:, None]
    >>> hours = np.linspace(0, 3, 10)
    >>> model = lmv.FunctionalRegressor(grid=hours).fit(X, np.sin(hours + X))
    >>> model.predict([[0.5]], at=[0.25, 1.1]).round(1)
    array([[0.7, 1. ]])
    """

    grid: ArrayLike | None = keyword(_GRID, None)
    kernel: ScalarKernelLike = keyword(_KERNELS, "auto")
    curve_kernel: ScalarKernelLike = keyword(KERNEL, "auto")
    views: Sequence[ViewLike] | None = keyword(VIEWS, None)
    gamma_a: Gamma = keyword(GAMMA_A, "auto")
    gamma_w: Gamma = keyword(GAMMA_W, "auto")
    gamma_b: float = keyword(NON_NEGATIVE, 0)
    neighbors: int | None = keyword(NEIGHBORS, None)
    view_weights: Sequence[float] | None = keyword(VIEW_WEIGHTS, None)
    graph: GraphLike | Sequence[GraphLike] = keyword(GRAPHS, "auto")
    standardize_targets: bool = keyword(FLAG, True)
    bounds: Bounds = keyword(BOUNDS, "auto", by_name=True)

    name = "functional"
    _roles = KeywordRoles(
        per_setting=(
            *("grid", "curve_kernel", "graph", "neighbors", "gamma_b", "gamma_w", "gamma_a"),
            *("standardize_targets", "bounds"),
        ),
        kernels=("kernel", "curve_kernel"),
    )

    def _check_together(self) -> None:
        check_counts(self.views, self.kernel, self.graph, self.view_weights)

    def _spec(self) -> HilbertSpec:
        views = Views.of(self.views, self.view_weights, self.kernel)
        return HilbertSpec(
            CurveOutputs(views, as_kernel(self.curve_kernel), self.grid),
            gamma_a=to_float(self.gamma_a),
            gamma_w=to_float(self.gamma_w),
            gamma_b=float(self.gamma_b),
            graph=self.graph,
            neighbors=self.neighbors,
            standardize_targets=self.standardize_targets,
            bounds=self.bounds,
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        curve = fitted.function.curve
        assert curve
        # A new fit predicts on its grid, wherever the last one was aimed.
        return view_attributes(fitted) | {
            "grid_": curve.grid,
            "curve_kernel_": curve.along,
            "_at": None,
        }

    def along(self, at: ArrayLike | None) -> Self:
        """Give the same fit, predicting at other positions.

        Parameters
        ----------
        at : array-like of numbers or dates, or None
            The positions, one for each column of the predictions. None leaves them as they are.

        Returns
        -------
        model : FunctionalRegressor
            A copy that shares this fit.
        """
        fitted = self._result()
        if at is None:
            return self
        aimed = copy(self)
        aimed._at = curve_positions(fitted, at)
        return aimed

    def predict(
        self,
        X: TableLike,
        return_std: bool = False,
        known: TableLike | None = None,
        *,
        at: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Values | tuple[Values, Values]:
        """Predict each row's curve.

        Parameters
        ----------
        {X}
        {return_std}
        {known}
        {at}
        {groups}

        Returns
        -------
        {prediction}
        """
        return Regressor.predict(self.along(at), X, return_std, known, groups=groups)

    def predict_interval(
        self,
        X: TableLike,
        level: float = 0.9,
        known: TableLike | None = None,
        *,
        at: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> tuple[Values, Values]:
        """Give the intervals that new labels lie in, at each position of each row's curve.

        Parameters
        ----------
        {X}
        {level}
        {known}
        {at}
        {groups}

        Returns
        -------
        {interval}
        """
        return Regressor.predict_interval(self.along(at), X, level, known, groups=groups)
