"""Regression in which regions of the input have their own outputs, kernels and loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from lmv.errors import InputError
from lmv.estimators.base import RANDOM_STATE
from lmv.estimators.choice import Gamma
from lmv.estimators.hilbert import LANDMARKS
from lmv.estimators.localised.base import RegionModel
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.regions import KERNELS, NAMES, Name, Region, as_regions, is_per_output
from lmv.estimators.targets import as_targets
from lmv.hilbert.graphs import PLAIN, as_graph
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import CERTIFY, METHOD
from lmv.inputs.frames import as_pandas
from lmv.kernels.operators import ANY_COUPLING
from lmv.losses import LOSS
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of, parsed, whole
from lmv.solution import BLOCK
from lmv.specs import keyword
from lmv.starts import DESIGN, STARTS

_NO_GRAPH = one_of("none")
_ASKED_FOR = whole(1)


@dataclass(eq=False, repr=False)
class LocalisedRegressor(RegionModel):
    """The problem (2.14), with W_x, C_x, V_x and the kernel set region by region.

    NaN in y is a missing label, and NaN in a prediction is an output that the row's region does
    not have. docs/localised.md describes the keywords and the fitted attributes.
    """

    regions: Any = keyword(parsed(as_regions), None)
    kernels: Any = keyword(KERNELS, "auto")
    inputs: Sequence[Name] | None = keyword(NAMES | NONE, None)
    outputs: Sequence[Name] | None = keyword(NAMES | NONE, None)
    loss: Any = keyword(LOSS, "squared")
    coupling: Any = keyword(ANY_COUPLING, "auto")
    gamma_a: Gamma = keyword(POSITIVE | AUTO, "auto")
    gamma_w: Gamma = keyword(NON_NEGATIVE | AUTO, "auto")
    graph: Any = keyword(AUTO | _NO_GRAPH | Rule(as_graph, "a graph"), "auto")
    starts: int = keyword(STARTS, BLOCK)
    method: str = keyword(METHOD, "reduced")
    certify: Any = keyword(CERTIFY, False)
    standardize_targets: bool = keyword(FLAG, True)
    random_state: Any = keyword(RANDOM_STATE, None)
    landmarks: int | str | None = keyword(LANDMARKS, "auto")
    design: str = keyword(DESIGN, "latin")

    name = "localised"
    per_setting = (
        *("kernels", "landmarks", "coupling", "graph", "gamma_w", "gamma_a", "standardize_targets"),
        *("random_state", "loss", "method", "certify", "design", "starts"),
    )

    def check_params(self) -> None:
        super().check_params()
        if self.method == "cube" and _ASKED_FOR.test(self.landmarks):
            raise InputError('landmarks: method="cube" solves the exact problem. Leave one out.')
        if self.outputs is not None:
            self._given(Layout(as_regions(self.regions), list(self.outputs)))

    def _graphs(self, sample: Sample) -> Graphs:
        if _NO_GRAPH.test(self.graph):
            return ()
        return (PLAIN if AUTO.test(self.graph) else as_graph(self.graph),)

    def _output_names(self, y: Any, rows: int) -> list[Name]:
        """The names of y's columns: given, its own, in the order of first mention, or positions."""
        if self.outputs is not None:
            return list(self.outputs)
        if isinstance(y := as_pandas(y), pd.DataFrame) and all(isinstance(name, str) for name in y):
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
