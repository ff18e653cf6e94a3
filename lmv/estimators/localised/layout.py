"""What each region has of the function, and how it makes its outputs from that.

An *output* is a column of y, and a *component* is one value of the function. They are the same
thing unless a region combines components. A *strand* is a component under one kernel: the shared
kernel, or a region's own. The strands are the outputs of the model's localised kernel.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError, choices
from lmv.estimators.localised.regions import Name, Region, is_per_output, position
from lmv.estimators.targets import Scaling, correlation
from lmv.kernels import Cells, OperatorKernel, PerOutput
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.operators import as_coupling, as_operator, coupling_matrix


class Layout:
    """The regions' outputs, components and strands. It holds no row."""

    def __init__(self, regions: Mapping[str, Region], outputs: Sequence[Name]) -> None:
        self.regions, self.outputs = regions, list(outputs)
        recipes = [self._recipes(name, region) for name, region in regions.items()]
        named = dict.fromkeys(c for recipe in recipes for terms in recipe.values() for c in terms)
        self.components = [c for c in dict.fromkeys([*outputs, *named]) if c in named]
        self.weights = np.zeros((len(regions), len(outputs), len(self.components)))
        """The combination matrix C of each region, with a row of zeros for an absent output."""
        for weights, recipe in zip(self.weights, recipes, strict=True):
            for output, terms in recipe.items():
                weights[output, list(map(self.components.index, terms))] = list(terms.values())
        self.has: Mask = np.asarray(self.weights.any(axis=2))
        self.uses: Mask = np.asarray(self.weights.any(axis=1))
        self._number_strands()

    def _recipes(self, name: str, region: Region) -> dict[int, dict[Name, float]]:
        """The weight of each component in each of a region's outputs."""
        targets = self.outputs if region.targets is None else region.targets
        columns = [position(target, self.outputs, f"regions: {name}: y") for target in targets]
        recipes = {column: {self.outputs[column]: 1.0} for column in columns}
        for target, terms in (region.combine or {}).items():
            column = position(target, self.outputs, f"regions: {name}: combine: y")
            if column not in recipes or not any(terms.values()):
                raise InputError(
                    f"regions: {name}: combine: {target!r} is not among the region's `targets`, "
                    "or all its weights are 0. List it there, and give it a weight."
                )
            recipes[column] = {self._name(key): weight for key, weight in terms.items() if weight}
        return recipes

    def _name(self, key: Name) -> Name:
        """A whole number that names no output stands for the output at that position."""
        by_position = key not in self.outputs and key in range(len(self.outputs))
        return self.outputs[int(key)] if by_position else key

    def _number_strands(self) -> None:
        own = np.array([self._own(*pair) for pair in zip(self.regions, self.uses, strict=True)])
        self.parts: list[Indices] = [
            np.flatnonzero(flags) for flags in [(self.uses & ~own).any(axis=0), *own]
        ]
        """The components of the shared kernel, and then of each region's own."""
        self.strands = np.zeros(own.shape, dtype=np.intp)
        """The strand of each component that a region uses."""
        self.strands[:, self.parts[0]] = np.arange(len(self.parts[0]))
        self.strands[own] = len(self.parts[0]) + np.arange(own.sum())

    def _own(self, name: str, uses: Mask) -> Mask:
        """The components for which a region has kernels of its own."""
        kernels = self.regions[name].kernels
        if not is_per_output(kernels):
            return uses & (kernels is not None)
        used = [self.components[i] for i in np.flatnonzero(uses)]
        given = self._by_name(kernels, used, f"regions: {name}: kernels")
        return np.array([component in given for component in self.components])

    def _by_name(self, kernels: Any, known: list[Name], key: str) -> dict[Name, Any]:
        given = {self._name(name): kernel for name, kernel in kernels.items()}
        for name in given:
            if name not in known:
                raise InputError(f"{key}: there is no output {name!r}. {choices(name, known)}")
        return given

    def cells(self, points: Array, homes: Indices) -> Cells:
        """The cells of points in the regions `homes`: point after point, components in order."""
        rows, components = np.nonzero(self.uses[homes])
        return Cells(points, rows, self.strands[homes[rows], components], sum(map(len, self.parts)))

    def components_at(self, homes: Indices) -> Indices:
        """The component of each of those cells."""
        return np.nonzero(self.uses[homes])[1]

    def operators(self, kernels: Any, coupling: Any) -> list[OperatorKernel]:
        """The shared kernel and each region's own, for the parts that have components."""
        specs = {"kernels": kernels}
        specs |= {f"regions: {name}: kernels": r.kernels for name, r in self.regions.items()}
        return [
            self._operator(key, spec, part, as_coupling(coupling))
            for (key, spec), part in zip(specs.items(), self.parts, strict=True)
            if len(part)
        ]

    def _operator(self, key: str, spec: Any, part: Indices, coupling: Any) -> OperatorKernel:
        if isinstance(coupling, tuple):
            coupling = coupling_matrix(coupling, len(self.components), None)[np.ix_(part, part)]
        if not is_per_output(spec):
            return as_operator(spec, coupling)
        given = self._by_name(spec, self.components, key)
        for name in (names := [self.components[i] for i in part]):
            if name not in given:
                raise InputError(f"{key}: {name!r} has no kernel. Add one under that name.")
        return PerOutput([given[name] for name in names], coupling)

    def kernel(self, operators: list[OperatorKernel], correlations: Array) -> LocalisedKernel:
        """The kernel on all strands, with zero blocks between the operators."""
        parts = [
            kernel.localised(len(part), correlations[np.ix_(part, part)])
            for kernel, part in zip(operators, filter(len, self.parts), strict=True)
        ]
        return LocalisedKernel.side_by_side(parts)

    def correlation(self, y: Array) -> Array:
        """The components' correlation matrix. One that is no output is correlated with none."""
        labels = np.full((len(y), len(self.components)), np.nan)
        for i, name in enumerate(self.components):
            if name in self.outputs:
                labels[:, i] = y[:, self.outputs.index(name)]
        return correlation(labels)

    def require_own(self, homes: Indices, y: Array) -> None:
        """Refuse a label that no prediction could be compared with."""
        if y.shape[1] != len(self.outputs):
            raise InputError(
                f"y has {y.shape[1]} columns, and the outputs are {self.outputs}. Give y a column "
                "for each, with NaN where a row has no label, or name its columns in `outputs`."
            )
        stray = ~np.isnan(y) & ~self.has[homes]
        if stray.any():
            row, output = np.argwhere(stray)[0]
            raise InputError(
                f"y has a label for {self.outputs[output]!r} in row {row} (counted from 0), whose "
                f"region {list(self.regions)[homes[row]]!r} does not have that output; there are "
                f"{stray.sum()} such labels. Add it to the region's `targets`, or leave it empty."
            )

    def picks(self, homes: Indices, known: Mask) -> sparse.csr_array:
        """E, which takes the cells' values to the known labels, row after row."""
        uses = self.uses[homes]
        rows, outputs = np.nonzero(known)
        weights = self.weights[homes[rows], outputs]
        labels, components = np.nonzero(weights)
        cells = uses.cumsum().reshape(uses.shape)[rows[labels], components] - 1
        entries = weights[labels, components], (labels, cells)
        return sparse.csr_array(entries, shape=(len(rows), uses.sum()))

    def centred(self, raw: Mask) -> Mask:
        """The sets of components that are standardised together, a row of flags for each.

        Combinations link components into a set. One that the regions `raw` use is left out.
        """
        touched = (self.weights != 0).reshape(-1, len(self.components))
        count, numbers = connected_components(touched.T @ touched)
        groups = numbers == np.arange(count)[:, None]
        return np.asarray(groups[~(groups & self.uses[raw].any(axis=0)).any(axis=1)])

    def scaling(self, homes: Indices, y: Array, centred: Mask) -> Scaling:
        """The centre and spread of each component; 0 and 1 outside the sets `centred`.

        The centres are the constants that fit the labels best. Components that are combined share
        a spread, so that a combination's weights hold in the units of y.
        """
        rows, outputs = np.nonzero(~np.isnan(y))
        weights, values = self.weights[homes[rows], outputs], y[rows, outputs]
        centre, spread = np.zeros(len(self.components)), np.ones(len(self.components))
        for group in centred:
            labels = weights[:, group].any(axis=1)
            if labels.any():
                centre[group], spread[group] = _level(weights[labels][:, group], values[labels])
        return Scaling(centre, spread)

    def predictions(self, homes: Indices, values: Array, scaling: Scaling) -> Array:
        """Each row's outputs from the values of its cells, with NaN for those that it lacks."""
        components = np.zeros((len(homes), len(self.components)))
        components[self.uses[homes]] = values
        components = scaling.undo(components)
        outputs = np.empty((len(homes), len(self.outputs)))
        for home, weights in enumerate(self.weights):
            outputs[homes == home] = components[homes == home] @ weights.T
        return np.where(self.has[homes], outputs, np.nan)


def _level(weights: Array, values: Array) -> tuple[Array, float]:
    centre = np.asarray(np.linalg.lstsq(weights, values)[0], dtype=np.float64)
    spread = float(np.sqrt(np.mean((values - weights @ centre) ** 2)))
    return centre, spread if spread > 1e-13 * np.abs(values).max() else 1.0
