"""The preparation of a localised model: rows in their regions, and what solves keep."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from lmv.arrays import Array, Mask
from lmv.estimators.localised.columns import Columns
from lmv.estimators.localised.layout import Layout
from lmv.estimators.localised.regions import Name, Region, position
from lmv.estimators.targets import as_targets
from lmv.estimators.wild import wild_labels
from lmv.hilbert.cache import Cache, digest
from lmv.hilbert.centres import Centre
from lmv.hilbert.graphs import Graph
from lmv.hilbert.labels import Labels
from lmv.hilbert.localised.assembly import SMALL, Assembly, Smoothing
from lmv.hilbert.multiview.setting import Setting
from lmv.hilbert.reduction import Reduction
from lmv.kernels import Cells
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.memory import require_memory
from lmv.losses import ExpSquared, Loss, as_loss


def by_name(y: Any, outputs: Sequence[Name]) -> Any:
    """A data frame's columns for these outputs, if it has any of them. Others go by position."""
    if not isinstance(y, pd.DataFrame) or not any(name in y for name in outputs):
        return y
    return y.iloc[:, [position(name, list(y), "y") for name in outputs]]


class Labelled:
    """One y, as the solver sees it. Label components go row after row."""

    def __init__(
        self, layout: Layout, data: "RegionData", y: Array, losses: list[Loss], standardize: bool
    ) -> None:
        self.layout, self.flat, y = layout, y.ndim == 1, y.reshape(len(y), -1)
        homes = self._homes = data.homes
        layout.require_own(homes, y)
        self.known: Mask = ~np.isnan(y)
        robust = np.array([isinstance(loss, ExpSquared) for loss in losses])[homes, None]
        wild = wild_labels(np.where(robust, y, np.nan), data.points)
        self.tame: Mask = ~wild[self.known]
        """The label components that set the scale and the coupling, and that "auto" looks at."""
        tame = np.where(wild, np.nan, y)
        self.correlation = layout.correlation(tame)
        picks = layout.picks(homes, self.known)
        self.picks = picks.toarray() if picks.shape[1] <= SMALL else picks
        raw = np.array([loss.margin or not standardize for loss in losses])
        self._centred = layout.centred(raw)
        self.scaling = layout.scaling(homes, tame, self._centred)
        components = layout.components_at(homes)
        self._centre = picks @ self.scaling.centre[components]
        self._spread = self.scaling.spread[components[picks.indices[picks.indptr[:-1]]]]
        sizes = self.known.sum(axis=1)
        self.labels = Labels(
            (y[self.known] - self._centre) / self._spread,
            sizes[sizes > 0],
            [losses[home] for home in homes[sizes > 0]],
        )

    def centres(self) -> list[Centre]:
        rows, outputs = np.nonzero(self.known)
        weights, centres = self.layout.weights[self._homes[rows], outputs], []
        constants = self.scaling.centre / self.scaling.spread
        for group in self._centred:
            own = np.flatnonzero(weights[:, group].any(axis=1))
            parts = weights[np.ix_(own, group)]
            centres.append(Centre(own, parts, constants[group], self.tame[own]))
        return centres

    def table(self, z: Array) -> Array:
        """Values of the label components, in the shape and the units of y."""
        values = np.full(self.known.shape, np.nan)
        values[self.known] = z * self._spread + self._centre
        return values


class RegionData:
    """The points and the region of each. All else is built when first asked for, and kept."""

    def __init__(
        self, regions: Mapping[str, Region], X: Any, inputs: Sequence[Name] | None
    ) -> None:
        self.columns = Columns.of(regions, X, inputs)
        self.points, self.homes = self.columns.read(X)
        self._layouts: Cache[tuple[Layout, Cells]] = Cache()
        self._labelled: Cache[Labelled] = Cache()
        self._kernels: Cache[LocalisedKernel] = Cache()
        self._smoothings: Cache[Smoothing] = Cache()
        self._assemblies: Cache[Assembly] = Cache()
        self._choices: Cache[Setting] = Cache()
        self._reductions: Cache[Reduction] = Cache()

    def layout(self, outputs: Sequence[Name]) -> tuple[Layout, Cells]:
        """The layout for these columns of y, and its cells on the points."""

        def build() -> tuple[Layout, Cells]:
            layout = Layout(self.columns.regions, outputs)
            return layout, layout.cells(self.points, self.homes)

        return self._layouts.get(tuple(outputs), len(self.points), build)

    def labelled(self, outputs: Sequence[Name], y: Any, loss: Loss, standardize: bool) -> Labelled:
        """The labels, with `loss` for the regions that have none of their own."""
        targets = as_targets(by_name(y, outputs), len(self.points))

        def build() -> Labelled:
            losses = [as_loss(region.loss or loss) for region in self.columns.regions.values()]
            return Labelled(self.layout(outputs)[0], self, targets, losses, standardize)

        key = *outputs, digest(targets), loss, standardize
        return self._labelled.get(key, 9 * targets.size, build)

    def choice(self, key: object, pick: Callable[[], Setting]) -> Setting:
        """What "auto" chose, so that validation and each block of starts need not choose again."""
        return self._choices.get(key, 0, pick)

    def kernel(
        self, layout: Layout, recipe: object, build: Callable[[], LocalisedKernel]
    ) -> LocalisedKernel:
        """The kernel that `recipe` stands for, resolved on the points."""
        cells = self.layout(layout.outputs)[1]
        return self._kernels.get((layout, recipe), 0, lambda: build().resolved(cells))

    def assembly(
        self, layout: Layout, kernel: LocalisedKernel, graph: object, build: Callable[[], Smoothing]
    ) -> Assembly:
        """K with the M that `graph` stands for."""
        cells, rows = self.layout(layout.outputs)[1], len(self.points)

        def assemble() -> Assembly:
            return Assembly(kernel, cells, self._smoothings.get((layout, graph), rows**2, build))

        return self._assemblies.get((kernel, graph), rows * len(cells), assemble)

    def laplacians(self, layout: Layout, graph: Graph) -> Smoothing:
        """Each component's Laplacian, on the points that have that component."""
        size = len(self.points)
        require_memory(4 * size**2, f"A fit with a graph on {size:,} rows", "Set gamma_w to 0.")
        components, uses = layout.components_at(self.homes), layout.uses[self.homes]
        built: dict[bytes, Any] = {}
        smoothing = []
        for component, rows in enumerate(uses.T):
            if rows.any():
                if (key := rows.tobytes()) not in built:
                    built[key] = graph.laplacian(self.points[rows])
                smoothing.append((np.flatnonzero(components == component), built[key]))
        return smoothing

    def reduction(
        self, assembly: Assembly, labelled: Labelled, gamma_a: float, gamma_i: float
    ) -> Reduction:
        labels, cells = labelled.picks.shape
        return self._reductions.get(
            (assembly, labelled, gamma_a, gamma_i),
            labels * (cells + 2 * labels) + len(self.points) * cells,  # the key holds K
            lambda: assembly.reduce(labelled.picks, gamma_a, gamma_i),
        )
