"""Regression in which regions of the input have their own outputs, kernels and loss."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lmv.arrays import Array
from lmv.estimators.choice import (
    FOR_ANY_GRAPH,
    Candidate,
    Gamma,
    Keywords,
    choose,
    kernel_size,
    sample,
    slope,
)
from lmv.estimators.localised.base import SOLVER_RULES, Posed, RegionModel
from lmv.estimators.localised.data import Labelled, RegionData
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.regions import (
    KERNELS,
    NAMES,
    Name,
    Region,
    as_regions,
    is_per_output,
    tested,
)
from lmv.estimators.targets import as_targets
from lmv.hilbert.cache import Cache, digest
from lmv.hilbert.graphs import PLAIN, Graph, as_graph
from lmv.hilbert.localised.assembly import Assembly
from lmv.hilbert.multiview.setting import Setting
from lmv.hilbert.reduction import Reduction
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.operators import as_coupling
from lmv.linalg.grams import Gram
from lmv.losses import Loss, as_loss
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of

GRAPH_ROWS = 5000
"""With more rows than this, "auto" tries no graph, since a graph costs O(rows³)."""

_NO_GRAPH = one_of("none")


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
        "coupling": NONE | Rule(as_coupling, "a coupling"),
        "graph": AUTO | _NO_GRAPH | Rule(as_graph, "a graph"),
        "gamma_w": NON_NEGATIVE | AUTO,
        "gamma_a": POSITIVE | AUTO,
        "standardize_targets": FLAG,
        **SOLVER_RULES,
    }
    per_setting = (
        *("kernels", "coupling", "graph", "gamma_w", "gamma_a", "standardize_targets"),
        *SOLVER_RULES,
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

    def check_params(self) -> None:
        super().check_params()
        if self.outputs is not None:
            layout = Layout(as_regions(self.regions), list(self.outputs))
            layout.operators(self.kernels, self.coupling)

    def region_columns(self) -> list[str]:
        return [str(name) for name in tested(as_regions(self.regions))]

    def prepare(self, X: Any) -> RegionData:
        return RegionData(as_regions(self.regions), X, self.inputs)

    def _losses(self) -> list[Loss]:
        return [as_loss(region.loss or self.loss) for region in as_regions(self.regions).values()]

    def check_data(self, prepared: RegionData, y: Any) -> None:
        labelled, kernel = self._read(prepared, y)
        gamma_w = max(c.setting.gamma_w for c in self._candidates(prepared, labelled, kernel))
        self._assembly(prepared, labelled, kernel, gamma_w).require_room(labelled.picks)

    def _read(self, data: RegionData, y: Any) -> tuple[Labelled, LocalisedKernel]:
        outputs = self._outputs_of(data, y)
        labelled = data.labelled(outputs, y, as_loss(self.loss), self.standardize_targets)
        return labelled, self._kernel(data, labelled.layout, labelled.correlation)

    def _pose(self, data: RegionData, y: Any) -> Posed:
        labelled, kernel = self._read(data, y)
        key = kernel, labelled, self.gamma_a, self.gamma_w, self._graph()
        setting = data.choice(key, lambda: self._choose(data, labelled, kernel).setting)
        assembly = self._assembly(data, labelled, kernel, setting.gamma_w)
        return Posed(data, labelled, assembly, float(setting.gamma_a), float(setting.gamma_w))

    def _assembly(
        self, data: RegionData, labelled: Labelled, kernel: LocalisedKernel, gamma_w: float
    ) -> Assembly:
        layout, graph = labelled.layout, self._graph()[1]
        if not gamma_w:
            return data.assembly(layout, kernel, None, list)
        return data.assembly(layout, kernel, graph, lambda: data.laplacians(layout, graph))

    def _choose(self, data: RegionData, labelled: Labelled, kernel: LocalisedKernel) -> Candidate:
        found, labels = self._candidates(data, labelled, kernel), labelled.labels
        if len(found) == 1 or labels.count == 1:
            return found[0]
        rows, outputs = np.nonzero(labelled.known)
        kept = sample(labelled.known[np.unique(rows)], labels.count) & labelled.tame
        picks = labelled.picks[np.flatnonzero(kept)]
        grams: Cache[Gram] = Cache()

        def gram(unit: Setting) -> Gram:
            assembly = self._assembly(data, labelled, kernel, unit.gamma_w)
            return assembly.reduce(picks, 1.0, unit.gamma_w).gram

        def reduce(setting: Setting) -> Reduction:
            """Dividing both γ by γ_A multiplies G by it, so settings of one ratio share theirs."""
            unit, floats = setting.unit(), 2 * picks.shape[0] ** 2
            return Reduction(grams.get(unit, floats, lambda: gram(unit)), setting.gamma_a)

        points = data.points[np.unique(rows[kept])]
        return choose(found, reduce, labels.keep(kept), outputs[kept], points)

    def _candidates(
        self, data: RegionData, labelled: Labelled, kernel: LocalisedKernel
    ) -> list[Candidate]:
        name, graph = self._graph()
        # Where every output of every row has its label, a graph has little to add.
        complete = labelled.labels.size == labelled.layout.has[data.homes].sum()
        optional = name == "plain" and self.gamma_w == "auto"
        idle = name == "none" or (optional and (complete or len(data.points) > GRAPH_ROWS))
        graphs = {} if idle else {name: ((graph,), FOR_ANY_GRAPH)}
        cells = data.layout(labelled.layout.outputs)[1]
        size = (
            kernel_size([kernel(cells[:: 1 + len(cells) // 32])]) if self.gamma_a == "auto" else 1.0
        )
        keywords = Keywords(self.gamma_a, self.gamma_w, 0.0, graphs)
        return keywords.candidates(size, slope(labelled.labels))

    def _graph(self) -> tuple[str, Graph]:
        if _NO_GRAPH.test(self.graph):
            return "none", PLAIN
        return ("plain", PLAIN) if AUTO.test(self.graph) else ("given", as_graph(self.graph))

    def _kernel(self, data: RegionData, layout: Layout, correlation: Array) -> LocalisedKernel:
        operators = layout.operators(self.kernels, self.coupling)
        used = any(kernel.correlated for kernel in operators)
        recipe = *operators, digest(correlation) if used else None
        return data.kernel(layout, recipe, lambda: layout.kernel(operators, correlation))

    def _chosen(self, posed: Posed) -> dict[str, float | str]:
        graph = self._graph()[0] if posed.gamma_i else "none"
        values: dict[str, float | str]
        values = {"gamma_a": posed.gamma_a, "gamma_w": posed.gamma_i, "graph": graph}
        return {key: value for key, value in values.items() if AUTO.test(getattr(self, key))}

    def _outputs_of(self, data: RegionData, y: Any) -> list[Name]:
        """The names of y's columns: given, its own, in the order of first mention, or positions."""
        if self.outputs is not None:
            return list(self.outputs)
        if isinstance(y, pd.DataFrame) and all(isinstance(name, str) for name in y):
            return list(y.columns)
        names = _mentioned(list(data.columns.regions.values()), self.kernels)
        if any(not isinstance(name, Integral) for name in names):
            return names
        return list(range(as_targets(y, len(data.points))[0].size))


def _mentioned(regions: Sequence[Region], kernels: Any) -> list[Name]:
    """The outputs that the keywords name, in the order of `kernels` and then of the regions."""
    targets = [name for r in regions if r.targets is not None for name in r.targets]
    targets += [name for r in regions for name in r.combine or {}]
    mixed = [name for r in regions for terms in (r.combine or {}).values() for name in terms]
    unlisted = any(region.targets is None for region in regions)
    keys = list(kernels) if is_per_output(kernels) else []
    first = [key for key in keys if key in targets or (unlisted and key not in mixed)]
    return list(dict.fromkeys([*first, *targets]))
