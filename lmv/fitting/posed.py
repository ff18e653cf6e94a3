"""What the later steps of a Hilbert fit hand on: a `LearntModel`, then the `Posed` problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lmv.arrays import Array, Indices
from lmv.fitting.function import Curve, HilbertFunction
from lmv.fitting.labelled import Labelled
from lmv.gp.labels import Likelihoods
from lmv.gp.posterior import Mixture
from lmv.hilbert.held_out import held_out
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import HilbertModel, Regulariser
from lmv.hilbert.problem import Problem
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.assembly import BlockReduction, reduce
from lmv.hilbert.reductions.dense import SmallReduction, matrices
from lmv.hilbert.solve import solve
from lmv.kernels import OperatorKernel
from lmv.kernels.localised import LocalisedKernel
from lmv.linalg.cache import Cache
from lmv.scaling import Scaling
from lmv.solution import START_BLOCK
from lmv.starts import StartDesign


@dataclass(frozen=True)
class Search:
    """How a loss that is not convex is minimised. The fields are those of `lmv.solve`."""

    starts: int = 1
    design: str = "latin"
    seed: int = 0
    method: str = "reduced"
    certify: bool | Mapping[str, float] = False

    @property
    def start_design(self) -> StartDesign:
        return StartDesign(self.design, self.seed)


class LearntModel(NamedTuple):
    """The model that a spec stands for, with what the labels have chosen of it."""

    model: HilbertModel
    kernels: Sequence[OperatorKernel] = ()
    """Each view's kernel, in a model of views."""
    correlation: Array | None = None
    curve: Curve | None = None
    unresolved: LocalisedKernel | None = None
    chosen: Mapping[str, Any] = {}
    """The keywords that stand for what was learnt."""
    noise: float | None = None
    """The noise variance, if it was learnt with the kernel."""
    likelihoods: Likelihoods | None = None
    """Those under which each draw of the kernel is to be solved, if the model is their mixture."""

    def function(self, coef: Array, scaling: Scaling, regulariser: Regulariser) -> HilbertFunction:
        return HilbertFunction(
            self.model,
            coef,
            scaling,
            regulariser,
            self.kernels,
            self.correlation,
            self.curve,
            self.unresolved,
        )


@dataclass(frozen=True, eq=False)
class Posed:
    """The problem (2.14), with nothing left to choose."""

    model: HilbertModel
    labelled: Labelled
    labels: Labels
    regulariser: Regulariser
    search: Search
    likelihoods: Likelihoods | None = None

    def mixture(self) -> Mixture:
        """The same problem under each draw of the kernel and the likelihood, not yet solved."""
        assert self.likelihoods
        sample = self.model.sample
        labelled = self.labelled
        # In an order of their own, so that not even rounding depends on that of the rows.
        order = labelled.examples.order
        rows = labelled.rows[order]
        noise = self.regulariser.gamma_a * len(order)
        y = labelled.informative_table[order]
        kernel = self.model.kernels[0]
        measures = labelled.measures.take(order)
        bounds = np.empty(0) if labelled.bounds is None else labelled.bounds
        table = sample.points[0]
        return Mixture(
            kernel,
            self.likelihoods,
            noise,
            sample.transform(),
            table,
            rows,
            y,
            measures=measures,
            bounds=bounds,
        )

    def reduction(self, cache: Cache) -> SmallReduction | BlockReduction:
        return reduce(self.model, self.labelled.pattern, self.regulariser, cache)

    def objective(self, cache: Cache) -> Objective:
        return Objective(self.reduction(cache), self.labels)

    def dense(self) -> Problem:
        """The same problem as the paper's matrices."""
        graphs = self.regulariser.graphs
        dense = matrices(self.model, self.labelled.pattern, graphs)
        manifold = dense.within if graphs else None
        gammas = float(self.regulariser.gamma_a), float(self.regulariser.gamma_w)
        return Problem(dense.gram, manifold, dense.picks, self.labels, *gammas)

    def quick_function(self, cache: Cache) -> HilbertFunction:
        """The function of a fit that only serves another."""
        if not self.likelihoods:
            return self.quick_minimiser(self.objective(cache))
        unused = np.zeros(self.model.exists.shape)
        function = HilbertFunction(self.model, unused, self.labelled.scaling, self.regulariser)
        return replace(function, mixture=self.mixture().solved()[0])

    def quick_minimiser(self, objective: Objective) -> HilbertFunction:
        """The minimiser from one block of starts at most."""
        starts = min(self.search.starts, START_BLOCK)
        coef = solve(objective, starts, self.search.seed, design=self.search.design).coef
        return HilbertFunction(self.model, coef, self.labelled.scaling, self.regulariser)

    def held_out(self, folds: Indices, cache: Cache) -> Array:
        """Each label component in y's units, while its fold is hidden. `folds` has y's shape."""
        labelled = self.labelled
        pattern = labelled.pattern
        scaled = held_out(
            self.reduction(cache),
            self.labels,
            folds.repeat(labelled.parts, axis=1)[pattern.rows, pattern.outputs],
            labelled.centres,
            apart=self.model.independent and labelled.parts == 1,
            starts=self.search.starts,
            design=self.search.start_design,
        )
        return labelled.unscaled(scaled)
