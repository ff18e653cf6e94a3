"""The combinations and kernels that a localised model's regions stand for, from their names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.errors import InputError, choices
from lmv.fitting.regions.keywords import Region, as_keywords, is_per_output
from lmv.hilbert.model import Combinations
from lmv.hilbert.sample import Sample
from lmv.inputs.dataframes import Name, position
from lmv.kernels import Cells, OperatorKernel, PerOutput, Separable
from lmv.kernels.localised import LocalisedKernel
from lmv.kernels.operators import as_coupling, as_operator, coupling_matrix, is_scalar
from lmv.linalg.matrices import as_scalars
from lmv.linalg.pairs import narrowed
from lmv.specs import as_plain


class Layout(Combinations):
    """The regions' outputs, components and latent functions by name. It holds no row."""

    def __init__(self, regions: Mapping[str, Region], outputs: Sequence[Name]) -> None:
        self.regions = regions
        self.outputs = list(outputs)
        recipes = [self._recipes(name, region) for name, region in regions.items()]
        named = dict.fromkeys(c for recipe in recipes for terms in recipe.values() for c in terms)
        self.names = [c for c in dict.fromkeys([*outputs, *named]) if c in named]
        """The components' names: outputs first, then new names."""
        weights = np.zeros((len(regions), len(outputs), len(self.names)), complex)
        for matrix, recipe in zip(weights, recipes, strict=True):
            for output, terms in recipe.items():
                matrix[output, list(map(self.names.index, terms))] = list(terms.values())
        weights = narrowed(weights)
        uses = np.asarray(weights.any(axis=1))
        local = np.array(
            [self._has_local_kernel(*pair) for pair in zip(regions, uses, strict=True)]
        )
        kernels = local * np.arange(1, len(regions) + 1)[:, None]  # 0 is the shared kernel
        pairs = np.column_stack([np.nonzero(uses)[1], kernels[uses]])
        components, owners = np.unique(pairs, axis=0).T
        self.parts = [np.flatnonzero(owners == owner) for owner in range(len(regions) + 1)]
        """The latent functions of the shared kernel, and then of each region's own."""
        taken = kernels[:, components] == owners
        super().__init__(weights[:, :, components] * taken[:, None], components)

    def _recipes(self, name: str, region: Region) -> dict[int, dict[Name, complex]]:
        """The weight of each component in each of a region's outputs."""
        targets = self.outputs if region.targets is None else region.targets
        columns = [position(target, self.outputs, f"regions: {name}: y") for target in targets]
        recipes = {column: {self.outputs[column]: 1 + 0j} for column in columns}
        for target, given in (region.combine or {}).items():
            terms = {key: as_scalars("combine", weight).item() for key, weight in given.items()}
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

    def _has_local_kernel(self, name: str, uses: Mask) -> Mask:
        """The components for which a region has kernels of its own."""
        kernels = self.regions[name].kernels
        if not is_per_output(kernels):
            return uses & (kernels is not None)
        used = [self.names[i] for i in np.flatnonzero(uses)]
        given = self._by_name(kernels, used, f"regions: {name}: kernels")
        return np.array([component in given for component in self.names])

    def _by_name(self, kernels: Any, known: list[Name], key: str) -> dict[Name, Any]:
        given = {self._name(name): kernel for name, kernel in kernels.items()}
        for name in given:
            if name not in known:
                raise InputError(f"{key}: there is no output {name!r}. {choices(name, known)}")
        return given

    def operators(self, kernels: Any, coupling: Any) -> list[OperatorKernel]:
        """The shared kernel and each region's own, for the parts that have components."""
        specs = {"kernels": kernels}
        specs |= {f"regions: {name}: kernels": r.kernels for name, r in self.regions.items()}
        return [
            self._operator(key, spec, self.components[part], as_coupling(coupling))
            for (key, spec), part in zip(specs.items(), self.parts, strict=True)
            if len(part)
        ]

    def _operator(self, key: str, spec: Any, part: Indices, coupling: Any) -> OperatorKernel:
        if isinstance(coupling, tuple):
            coupling = coupling_matrix(coupling, len(self.names), None)[np.ix_(part, part)]
        if not is_per_output(spec):
            return as_operator(spec, coupling)
        given = self._by_name(spec, self.names, key)
        names = [self.names[i] for i in part]
        for name in names:
            if name not in given:
                raise InputError(f"{key}: {name!r} has no kernel. Add one under that name.")
        return PerOutput([given[name] for name in names], coupling)

    def keywords(
        self, kernels: Any, given: Sequence[OperatorKernel], learnt: Sequence[OperatorKernel]
    ) -> dict[str, Any]:
        """The keywords that give the `learnt` operators, where those are not the `given` ones."""
        owners = [(None, kernels), *((name, r.kernels) for name, r in self.regions.items())]
        used = [(*owner, part) for owner, part in zip(owners, self.parts, strict=True) if len(part)]
        chosen: dict[str, Any] = {}
        for (region, spec, part), before, after in zip(used, given, learnt, strict=True):
            if after == before:
                continue
            recipe = as_plain(after)
            scalars = list(map(as_plain, after.scalar_kernels()))
            same_coupling = getattr(after, "coupling", None) == getattr(before, "coupling", None)
            # Scalar kernels stay scalar, since a coupling may go with them.
            if is_per_output(spec) and isinstance(after, PerOutput):
                names = [self.names[i] for i in self.components[part]]
                recipe = dict(zip(names, scalars, strict=True))
            elif is_scalar(spec) and isinstance(after, Separable) and same_coupling:
                recipe = scalars[0]
            if region is None:
                chosen["kernels"] = recipe
            else:
                chosen.setdefault("regions", as_keywords(self.regions))[region]["kernels"] = recipe
        return chosen

    def kernel(self, operators: Sequence[OperatorKernel], correlations: Array) -> LocalisedKernel:
        """The kernel on all latent functions, with zero blocks between the operators."""
        terms = []
        for kernel, part in zip(operators, filter(len, self.parts), strict=True):
            block = correlations[np.ix_(self.components[part], self.components[part])]
            terms += [replace(t, outputs=part[t.outputs]) for t in kernel.terms(len(part), block)]
        return LocalisedKernel(tuple(terms), len(self.components))

    def cells(self, sample: Sample) -> Cells:
        return Cells.of(sample.points[0], self.uses[sample.regions])

    def correlation(self, of_outputs: Array) -> Array:
        """The components' correlation matrix. One that is no output is correlated with none."""
        columns = [self.outputs.index(name) for name in self.names if name in self.outputs]
        matrix = np.eye(len(self.names), dtype=of_outputs.dtype)
        matrix[: len(columns), : len(columns)] = of_outputs[np.ix_(columns, columns)]
        return matrix

    def require_outputs(self, regions: Indices, y: Array) -> None:
        """Refuse a label that no prediction could be compared with."""
        if y.shape[1] != len(self.outputs):
            raise InputError(
                f"y has {y.shape[1]} columns, and the outputs are {self.outputs}. Give y a column "
                "for each, with NaN where a row has no label, or name its columns in `outputs`."
            )
        stray = ~np.isnan(y) & ~self.has[regions]
        if stray.any():
            row, output = np.argwhere(stray)[0]
            raise InputError(
                f"y has a label for {self.outputs[output]!r} in row {row} (counted from 0), whose "
                f"region {list(self.regions)[regions[row]]!r} does not have that output; there are "
                f"{stray.sum()} such labels. Add it to the region's `targets`, or leave it empty."
            )
