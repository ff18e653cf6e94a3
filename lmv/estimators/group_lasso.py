"""Sparse multi-task regression in a kernel Banach space with a group-lasso norm."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from lmv.banach.scheme import Scheme
from lmv.banach.selection.path import RATIOS
from lmv.banach.solvers.penalty import PENALTY, Penalty
from lmv.errors import InputError
from lmv.estimators.base import KeywordRoles, checked_spec, set_fitted
from lmv.estimators.keywords import (
    RANDOM_STATE,
    Design,
    KernelLike,
    LossLike,
    Seed,
    TableLike,
    as_seed,
)
from lmv.estimators.regressor import Regressor
from lmv.fitting.assessment import Assessment
from lmv.fitting.bounds import BOUNDS, Bounds
from lmv.fitting.fit import fit, prepare
from lmv.fitting.fitted import Fitted
from lmv.fitting.lasso.fit import MATRIX, LassoReport
from lmv.fitting.lasso.function import LassoFunction
from lmv.fitting.lasso.spec import LassoSpec
from lmv.fitting.posed import Search
from lmv.kernels.operators import as_any_kernel
from lmv.linalg.matrices import as_invertible
from lmv.linalg.norms import EXPONENT, as_exponent
from lmv.losses import Loss, as_loss
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, one_of, parsed
from lmv.solution import START_BLOCK
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS

_CORRELATION = one_of("correlation")


def _as_loss(given: object) -> Loss:
    loss = as_loss(given)
    if not (loss.smooth or loss.proximal):
        raise InputError(f"{loss!r} has a kink, so it must be a ConvexLoss, with its `prox`.")
    if loss.with_units()[1] is not None:
        raise InputError("the group lasso takes one width for all outputs. Give one.")
    return loss


@dataclass(eq=False, repr=False)
class GroupLassoRegressor(Regressor):
    """Fits several outputs with one small set of kernel centres.

    For f(x) = Σ k(x, x_i) A c_i + b, it minimises the mean loss over the labelled rows plus
    α φ(Σ ‖c_i‖_p). NaN in y is a missing label. It does not learn from unlabelled rows.

    Parameters
    ----------
    kernel : str, dict, Kernel, OperatorKernel or callable, default="exponential"
        A scalar kernel k, or an operator-valued one in place of k A.
    p : float or "inf", default=2
        From 1 to "inf". 1 also zeroes single entries, 2 keeps or drops whole rows, and ∞ evens out
        a row's entries.
    alpha : float or "auto", default="auto"
        α ≥ 0, or chosen by five-fold cross-validation. For the squared loss it is twice
        scikit-learn's, and 0 gives the interpolant of least norm.
    coupling : "correlation", array-like or None, default=None
        A, as the labels' correlation or any invertible matrix. None is the identity.
    {loss}
    fit_intercept : bool, default=True
        Whether to fit b, which is not penalised.
    tol : float, default=1e-6
        The relative duality gap to reach, or else the fit gives a `ConvergenceWarning`.
    alpha_ratio : float or None, default=None
        α / α_max, in place of `alpha`. It is comparable between kernels and values of p.
    centres : {"samples", "free"}, default="samples"
        Whether the centres are training rows, or lie anywhere in the domain.
    penalty : "norm", "squared", float or callable, default="norm"
        φ: the identity, the square, a positive power, or any function that never falls.
    space : {"banach", "sharp"}, default="banach"
        Whether to learn in B or in B^#.
    {starts}
    {random_state}
    standardize_targets : bool or "auto", default="auto"
        Whether to divide each target by its spread, so that α, the objective and the gap have no
        unit. That takes a scalar kernel and no margin loss. "auto" does so if it can, α and any
        width are chosen, and the spreads differ tenfold.
    {design}
    {bounds}

    Attributes
    ----------
    centres_ : ndarray of shape (n_centres, n_features)
        The training rows, or the free centres.
    dual_coef_ : ndarray of shape (n_centres, n_outputs)
        The row c_i of each centre.
    support_ : ndarray of int
        The centres whose row is not zero.
    intercept_ : float or ndarray of shape (n_outputs,)
        b.
    function_ : Function or SharpFunction
        f − b, as an element of its Banach space.
    kernel_ : Kernel or OperatorKernel
        The k in use.
    coupling_ : ndarray of shape (n_outputs, n_outputs)
        The A in use.
    alpha_ : float
        The α in use. It is for standardised targets if `chosen_` says so.
    alpha_max_ : float
        The α from which all coefficients are zero.
    cv_alphas_ : ndarray
        The values of α that cross-validation tried.
    cv_losses_ : ndarray
        The cross-validated loss at each of them.
    objective_ : float
        The minimum found.
    gap_ : float
        How far that can lie above the true minimum. It is also the `residual` of `solution_`.
    domain_gap_ : float
        How much centres anywhere in the domain could gain.
    domain_gap_exact_ : bool
        Whether that is a proved bound, and not only what a search found.
    n_iter_ : int
        The number of the solver's rounds.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import lmv
    >>> X = np.linspace(0, 1, 50)[:, None]
    >>> kernel = lmv.kernels.Exponential(0.3)
    >>> y = kernel(X, X[[10, 35]]) @ [[1, 2], [-1, 1]]  # two outputs from two centres
    >>> model = lmv.GroupLassoRegressor(kernel, alpha_ratio=0.01, fit_intercept=False).fit(X, y)
    >>> model.score(X, y) > 0.99, len(model.support_) < 5
    (True, True)
    """

    kernel: KernelLike = keyword(parsed(as_any_kernel), "exponential")
    p: float | Literal["inf"] = keyword(EXPONENT, 2)
    alpha: float | Literal["auto"] = keyword(NON_NEGATIVE | AUTO, "auto")
    coupling: Literal["correlation"] | ArrayLike | None = keyword(
        NONE | _CORRELATION | MATRIX, None
    )
    loss: LossLike = keyword(parsed(_as_loss), "squared")
    fit_intercept: bool = keyword(FLAG, True)
    tol: float = keyword(POSITIVE, 1e-6)
    alpha_ratio: float | None = keyword(NON_NEGATIVE | NONE, None)
    centres: Literal["samples", "free"] = keyword(one_of("samples", "free"), "samples")
    penalty: Literal["norm", "squared"] | float | Callable[[float], float] = keyword(
        PENALTY, "norm"
    )
    space: Literal["banach", "sharp"] = keyword(one_of("banach", "sharp"), "banach")
    starts: int = keyword(STARTS, START_BLOCK)
    random_state: Seed = keyword(RANDOM_STATE, None)
    standardize_targets: bool | Literal["auto"] = keyword(FLAG | AUTO, "auto")
    design: Design = keyword(DESIGN, "latin")
    bounds: Bounds = keyword(BOUNDS, "auto", by_name=True)

    name = "group_lasso"
    _roles = KeywordRoles(
        per_setting=(
            *(
                "bounds",
                "coupling",
                "loss",
                "fit_intercept",
                "space",
                "centres",
                "penalty",
                "p",
                "tol",
            ),
            *("standardize_targets", "random_state", "design", "starts", "alpha", "alpha_ratio"),
        ),
        path=("alpha", "alpha_ratio"),
    )

    def _check_together(self) -> None:
        if self.alpha_ratio is not None and self.alpha != "auto":
            raise InputError("alpha_ratio: this and `alpha` both set α. Give only one of them.")
        if self.space == "sharp" and self.centres == "free":
            raise InputError("centres: only those of B can be free. Leave out space='sharp'.")

    def _spec(self) -> LassoSpec:
        coupling: Any = self.coupling
        is_matrix = not (NONE | _CORRELATION).test(coupling)
        return LassoSpec(
            kernel=as_any_kernel(self.kernel),
            p=as_exponent(self.p),
            alpha=self.alpha,
            alpha_ratio=self.alpha_ratio,
            coupling=as_invertible(coupling) if is_matrix else coupling,
            given_loss=_as_loss(self.loss),
            fit_intercept=bool(self.fit_intercept),
            standardize_targets=self.standardize_targets,
            tol=self.tol,
            scheme=Scheme(self.space == "sharp", self.centres == "free", Penalty(self.penalty)),
            search=Search(self.starts, self.design, as_seed(self.random_state)),
            bounds=self.bounds,
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        function = fitted.function
        assert isinstance(function, LassoFunction)
        intercepts = np.ravel(function.intercept)
        attributes = {
            "centres_": function.centres,
            "dual_coef_": function.coef,
            "support_": function.support,
            "intercept_": intercepts[0] if fitted.targets.flat else intercepts,
            "function_": function.element,
            "kernel_": function.kernel,
            "coupling_": function.coupling,
            "alpha_": function.alpha,
        }
        report = fitted.report
        if not isinstance(report, LassoReport):
            return attributes
        losses = report.validation.losses if report.validation is not None else {}
        return attributes | {
            "alpha_max_": report.facts["alpha_max"],
            "cv_alphas_": np.array(list(losses)),
            "cv_losses_": np.array(list(losses.values())),
            "objective_": report.solution.objective,
            "gap_": report.solution.gap,
            "domain_gap_": report.facts["domain_gap"],
            "domain_gap_exact_": bool(report.facts["domain_gap_exact"]),
            "n_iter_": report.iterations,
        }

    def path(
        self, X: TableLike, y: TableLike, ratios: Iterable[float] = tuple(RATIOS[:13].tolist())
    ) -> list[Self]:
        """Fit a copy for each α / α_max, each starting from the one before.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The inputs, as for `fit`.
        y : array-like or data frame of shape (n_rows,) or (n_rows, n_outputs)
            The targets, as for `fit`.
        ratios : iterable of float, optional
            The values of α / α_max. The default is 13 values from 1 to 0.001.

        Returns
        -------
        models : list of GroupLassoRegressor
            The fitted copies, the largest α first.
        """
        models = [clone(self).set_params(alpha="auto", alpha_ratio=ratio) for ratio in ratios]
        steps = [(model, checked_spec(model)) for model in models]
        steps.sort(key=lambda step: -step[0].alpha_ratio)
        prepared = prepare(self._spec(), X)
        for model, spec in steps:
            fitted = fit(spec, prepared, y)
            set_fitted(model, fitted, Assessment(fitted))
        return [model for model, _ in steps]
