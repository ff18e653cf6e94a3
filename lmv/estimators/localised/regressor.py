"""Regression in which regions of the input have their own outputs, kernels and loss."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import pandas as pd

from lmv.errors import InputError
from lmv.estimators.choice import FOR_ANY_GRAPH, Gamma, NamedGraphs
from lmv.estimators.hilbert import MODEL_RULES, SOLVER_RULES
from lmv.estimators.labelled import Labelled
from lmv.estimators.localised.base import RegionModel
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.regions import KERNELS, NAMES, Name, Region, as_regions, is_per_output
from lmv.estimators.targets import as_targets
from lmv.hilbert.graphs import PLAIN, as_graph
from lmv.hilbert.model import HilbertModel
from lmv.hilbert.solve import METHOD
from lmv.linalg.cache import Cache
from lmv.rules import AUTO, NONE, Rule, one_of, whole

GRAPH_ROWS = 5000
"""With more rows than this, "auto" tries no graph, which costs O(rows³) without landmarks."""

_NO_GRAPH = one_of("none")
_ASKED_FOR = whole(1)


class LocalisedRegressor(RegionModel):
    """The problem (2.14), with W_x, C_x, V_x and the kernel set region by region.

    NaN in y is a missing label, and NaN in a prediction is an output that the row's region does
    not have. docs/localised.md describes the keywords and the fitted attributes.
    """

    name = "localised"
    rules: ClassVar[Mapping[str, Rule]] = {
        "regions": Rule(as_regions, "regions"),
        "inputs": NAMES | NONE,
        "outputs": NAMES | NONE,
        "kernels": KERNELS,
        "graph": AUTO | _NO_GRAPH | Rule(as_graph, "a graph"),
        "method": METHOD,
        **MODEL_RULES,
        **SOLVER_RULES,
    }
    per_setting = (
        *("kernels", "landmarks", "coupling", "graph", "gamma_w", "gamma_a", "standardize_targets"),
        *("method", *SOLVER_RULES),
    )

    def __init__(
        self,
        regions: Any = None,
        kernels: Any = "gaussian",
        inputs: Sequence[Name] | None = None,
        outputs: Sequence[Name] | None = None,
        loss: Any = "squared",
        coupling: Any = None,
        gamma_a: Gamma = "auto",
        gamma_w: Gamma = "auto",
        graph: Any = "auto",
        starts: int = 64,
        method: str = "reduced",
        certify: Any = False,
        standardize_targets: bool = True,
        random_state: int | None = None,
        landmarks: int | str | None = "auto",
    ) -> None:
        self.regions = regions
        self.kernels = kernels
        self.inputs = inputs
        self.outputs = outputs
        self.loss = loss
        self.coupling = coupling
        self.gamma_a = gamma_a
        self.gamma_w = gamma_w
        self.graph = graph
        self.starts = starts
        self.method = method
        self.certify = certify
        self.standardize_targets = standardize_targets
        self.random_state = random_state
        self.landmarks = landmarks

    def check_params(self) -> None:
        super().check_params()
        if self.method == "cube" and _ASKED_FOR.test(self.landmarks):
            raise InputError('landmarks: method="cube" solves the exact problem. Leave one out.')
        if self.outputs is not None:
            layout = Layout(as_regions(self.regions), list(self.outputs))
            layout.operators(self.kernels, self.coupling)

    def _graphs(self, model: HilbertModel, labelled: Labelled, cache: Cache) -> NamedGraphs:
        if not AUTO.test(self.graph):
            absent = _NO_GRAPH.test(self.graph)
            return {} if absent else {"given": ((as_graph(self.graph),), FOR_ANY_GRAPH)}
        # Where every output of every row has its label, a graph has little to add.
        complete = labelled.labels.size == model.combinations.has[model.sample.regions].sum()
        dear = model.sample.rows > GRAPH_ROWS and not _ASKED_FOR.test(self.landmarks)
        idle = self.gamma_w == "auto" and (complete or dear)
        return {} if idle else {"plain": ((PLAIN,), FOR_ANY_GRAPH)}

    def _output_names(self, y: Any, rows: int) -> list[Name]:
        """The names of y's columns: given, its own, in the order of first mention, or positions."""
        if self.outputs is not None:
            return list(self.outputs)
        if isinstance(y, pd.DataFrame) and all(isinstance(name, str) for name in y):
            return list(y.columns)
        names = _mentioned(list(as_regions(self.regions).values()), self.kernels)
        if any(not isinstance(name, Integral) for name in names):
            return names
        return list(range(as_targets(y, rows)[0].size))


def _mentioned(regions: Sequence[Region], kernels: Any) -> list[Name]:
    """The outputs that the keywords name, in the order of `kernels` and then of the regions."""
    targets = [name for r in regions if r.targets is not None for name in r.targets]
    targets += [name for r in regions for name in r.combine or {}]
    mixed = [name for r in regions for terms in (r.combine or {}).values() for name in terms]
    unlisted = any(region.targets is None for region in regions)
    keys = list(kernels) if is_per_output(kernels) else []
    first = [key for key in keys if key in targets or (unlisted and key not in mixed)]
    return list(dict.fromkeys([*first, *targets]))
