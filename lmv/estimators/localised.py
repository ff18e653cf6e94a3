"""Regression in which regions of the input have their own outputs, kernels and loss."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

from lmv.errors import InputError
from lmv.estimators.base import KeywordRoles, checked_spec
from lmv.estimators.keywords import (
    GAMMA_A,
    GAMMA_W,
    LANDMARKS,
    RANDOM_STATE,
    Certify,
    CouplingLike,
    Design,
    KernelLike,
    LikelihoodLike,
    LossLike,
    Method,
    Recipe,
    ScalarKernelLike,
    Seed,
    TableLike,
    as_given_coupling,
    as_given_likelihood,
    as_seed,
)
from lmv.estimators.regressor import Regressor
from lmv.fitting.bounds import BOUNDS, Bounds
from lmv.fitting.fit import dense_problem, prepare
from lmv.fitting.fitted import Fitted
from lmv.fitting.hilbert import hilbert_parts
from lmv.fitting.posed import Search
from lmv.fitting.regions.keywords import KERNELS, NAMES, as_regions
from lmv.fitting.regions.layout import Layout
from lmv.fitting.regions.structure import NO_GRAPH, Regions
from lmv.fitting.regions.toy import ToyRegions
from lmv.fitting.spec import Gamma, HilbertSpec, Landmarks
from lmv.gp.labels import LIKELIHOOD
from lmv.hilbert.graphs import Graph, as_graph
from lmv.hilbert.problem import Problem
from lmv.hilbert.solve import CERTIFY, METHOD
from lmv.inputs.dataframes import Name
from lmv.kernels import Cells
from lmv.kernels.expansion import KernelExpansion
from lmv.kernels.operators import ANY_COUPLING
from lmv.losses import LOSS, as_loss
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, parsed, to_float, whole
from lmv.solution import START_BLOCK
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS

_OF_SEARCH = ("random_state", "loss", "method", "certify", "design", "starts")


class RegionModel(Regressor):
    """What `LocalisedRegressor` and the paper's toy model show of their regions."""

    outputs_: list[Name]
    components_: list[Name]
    function_: KernelExpansion

    @abstractmethod
    def _spec(self) -> HilbertSpec: ...

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        spec, function = hilbert_parts(fitted)
        model = function.model.of_complex or function.model
        layout = cast(Layout, model.combinations)
        coef = spec.structure.coefficients(function)
        return {
            "outputs_": layout.outputs,
            "components_": layout.names,
            "function_": KernelExpansion(model.kernels[0], layout.cells(model.sample), coef),
        }

    def cells(self, X: TableLike) -> Cells:
        """Put rows in the form that `function_` and its kernel take.

        Parameters
        ----------
        {X}

        Returns
        -------
        cells : Cells
            Each row's point, paired with each component that its region has.
        """
        fitted = self._result()
        layout = cast(Layout, fitted.targets.combinations)
        return layout.cells(fitted.preprocessed(fitted.inputs.reader.read(X)))

    def problem(self, X: TableLike, y: TableLike) -> Problem:
        """Give the dense problem that `fit(X, y)` solves, without fitting this estimator.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            The inputs, as for `fit`.
        y : array-like or data frame of shape (n_rows, n_outputs)
            The targets, as for `fit`.

        Returns
        -------
        problem : Problem
            The paper's matrices, for the targets as they are standardised.
        """
        spec = cast(HilbertSpec, checked_spec(self))
        return dense_problem(spec, prepare(spec, X), y)


@dataclass(eq=False, repr=False)
class LocalisedRegressor(RegionModel):
    """Kernel regression in which each region of the input has its own outputs, kernels and loss.

    NaN in y is a missing label, and NaN in a prediction is an output that the row's region does
    not have. "auto" is learnt from the labels.

    Parameters
    ----------
    regions : dict or None, default=None
        Each region's name with its `where`, `targets`, `kernels`, `loss` and `combine`, all of
        them optional. None is one region of all rows.
    kernels : str, dict, Kernel, OperatorKernel or callable, default="auto"
        One kernel, scalar or operator-valued, or a mapping from outputs to scalar kernels.
    inputs : list of str or int, or None, default=None
        The columns that kernels see. None takes all but those that `where` tests by equality, and
        text that names each row.
    outputs : list of str or int, or None, default=None
        The names of y's columns. None takes a data frame's own, or for an array the keys of
        `kernels` and then the regions' `targets`.
    {loss}
    {coupling}
    {gamma_a}
    {gamma_w}
    graph : str, dict or Graph, default="auto"
        The graph that γ_W weighs.
    {starts}
    {method}
    {certify}
    {standardize_targets}
    {random_state}
    {landmarks}
    {design}
    {likelihood}
    {bounds}

    Attributes
    ----------
    {region_attributes}
    {hilbert_attributes}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import lmv
    >>> X = pd.DataFrame({"east": np.linspace(-1, 1, 20)})
    >>> y = pd.DataFrame({"height": X.east**2, "salinity": (30 + X.east).where(X.east > 0)})
    >>> regions = {
    ...     "inland": {"where": {"east": {"to": 0}}, "targets": ["height"]},
    ...     "coast": {"where": {"east": {"from": 0}}},
    ... }
    >>> model = lmv.LocalisedRegressor(regions).fit(X, y)
    >>> model.predict(pd.DataFrame({"east": [-0.6, 0.6]})).round(1)
    array([[ 0.4,  nan],
           [ 0.4, 30.6]])
    """

    regions: Mapping[str, Mapping[str, object]] | None = keyword(parsed(as_regions), None)
    kernels: KernelLike | Mapping[Name, ScalarKernelLike] = keyword(KERNELS, "auto")
    inputs: Sequence[Name] | None = keyword(NAMES | NONE, None)
    outputs: Sequence[Name] | None = keyword(NAMES | NONE, None)
    loss: LossLike = keyword(LOSS, "squared")
    coupling: CouplingLike = keyword(ANY_COUPLING, "auto")
    gamma_a: Gamma = keyword(GAMMA_A, "auto")
    gamma_w: Gamma = keyword(GAMMA_W, "auto")
    graph: Literal["auto", "none"] | Graph | Recipe = keyword(
        AUTO | NO_GRAPH | Rule(as_graph, "a graph"), "auto"
    )
    starts: int = keyword(STARTS, START_BLOCK)
    method: Method = keyword(METHOD, "reduced")
    certify: Certify = keyword(CERTIFY, False)
    standardize_targets: bool = keyword(FLAG, True)
    random_state: Seed = keyword(RANDOM_STATE, None)
    landmarks: Landmarks = keyword(LANDMARKS, "auto")
    design: Design = keyword(DESIGN, "latin")
    likelihood: LikelihoodLike = keyword(LIKELIHOOD, "auto", by_name=True)
    bounds: Bounds = keyword(BOUNDS, "auto", by_name=True)

    name = "localised"
    _roles = KeywordRoles(
        per_setting=(
            *("kernels", "landmarks", "coupling", "graph", "gamma_w", "gamma_a"),
            *("standardize_targets", "likelihood", "bounds", *_OF_SEARCH),
        ),
        kernels=(),
    )

    def _check_together(self) -> None:
        if self.method == "cube" and whole(1).test(self.landmarks):
            raise InputError('landmarks: method="cube" solves the exact problem. Leave one out.')
        if self.outputs is not None:
            layout = Layout(as_regions(self.regions), list(self.outputs))
            layout.operators(self.kernels, None if AUTO.test(self.coupling) else self.coupling)

    def _spec(self) -> HilbertSpec:
        regions = as_regions(self.regions)
        seed = as_seed(self.random_state)
        return HilbertSpec(
            Regions(regions, self.kernels, self.inputs, self.outputs),
            losses=[as_loss(region.loss or self.loss) for region in regions.values()],
            coupling=as_given_coupling(self.coupling),
            gamma_a=to_float(self.gamma_a),
            gamma_w=to_float(self.gamma_w),
            graph=self.graph,
            landmarks=0 if self.method == "cube" else self.landmarks,
            standardize_targets=self.standardize_targets,
            likelihood=as_given_likelihood(self.likelihood),
            bounds=self.bounds,
            search=Search(self.starts, self.design, seed, self.method, self.certify),
        )


@dataclass(eq=False, repr=False)
class ToyRegressor(RegionModel):
    """The toy model of Section 3.6 of Gheondea and Tilki, exactly as the paper defines it.

    X has the columns x1, x2 and region, which is 1 or 2. y has two columns, of which region 1 has
    only the first. The model learns and standardises nothing, so an output with no label is 0. The
    defaults are those of Example 3.11.

    Parameters
    ----------
    sigma : float, default=0.1
        The scale of the first output's Gaussian kernel, and the width of the graph.
    alpha : float, default=10
        The rate at which the second output's exponential kernel falls.
    gamma_a : float, default=0.25
        γ_A > 0, the weight of the function's squared norm.
    gamma_i : float, default=10
        γ_I ≥ 0, the weight of the function's roughness on the graph.
    loss : str, dict or Loss, default="exp_squared"
        Any loss of `lmv.losses`, or one of your own.
    {starts}
    {method}
    {certify}
    {random_state}
    {design}

    Attributes
    ----------
    {region_attributes}
    {hilbert_attributes}
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import lmv
    >>> x1 = [0.5377, 0.6342, 0.3273, 0.3472, 0.6724, 0.8174]
    >>> x2 = [0.3978, -0.4584, 0.3923, 0.4305, -0.7962, -0.3601]
    >>> X = pd.DataFrame({"x1": x1, "x2": x2, "region": [1, 2, 1, 1, 2, 2]})
    >>> y = np.full((6, 2), np.nan)
    >>> y[0, 0] = 1.2108
    >>> y[1] = 1.6636, 4.3843
    >>> solution = lmv.ToyRegressor().fit(X, y).solution_
    >>> round(solution.objective, 10), bool(solution.certified)
    (0.8185994021, True)
    """

    sigma: float = keyword(POSITIVE, 0.1)
    alpha: float = keyword(POSITIVE, 10)
    gamma_a: float = keyword(POSITIVE, 0.25)
    gamma_i: float = keyword(NON_NEGATIVE, 10)
    loss: LossLike = keyword(LOSS, "exp_squared")
    starts: int = keyword(STARTS, START_BLOCK)
    method: Method = keyword(METHOD, "reduced")
    certify: Certify = keyword(CERTIFY, False)
    random_state: Seed = keyword(RANDOM_STATE, None)
    design: Design = keyword(DESIGN, "latin")

    name = "toy"
    _roles = KeywordRoles(("sigma", "alpha", "gamma_i", "gamma_a", *_OF_SEARCH), kernels=())

    def _spec(self) -> HilbertSpec:
        toy = ToyRegions.of(self.sigma, self.alpha)
        seed = as_seed(self.random_state)
        return HilbertSpec(
            toy,
            losses=[as_loss(self.loss)] * len(toy.regions),
            gamma_a=float(self.gamma_a),
            gamma_w=float(self.gamma_i),
            standardize_targets=False,
            search=Search(self.starts, self.design, seed, self.method, self.certify),
            as_published=True,
        )
