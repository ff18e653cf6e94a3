"""What the steps of a Hilbert fit hand on: `Preparation` → `Labelled` → `Described` → `Posed`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lmv.arrays import Array, Indices
from lmv.estimators.labelled import Labelled
from lmv.hilbert.held_out import held_out
from lmv.hilbert.labels import Labels
from lmv.hilbert.model import HilbertModel, Regulariser
from lmv.hilbert.problem import Problem
from lmv.hilbert.reduction import Objective
from lmv.hilbert.reductions.assembly import BlockReduction, reduce
from lmv.hilbert.reductions.dense import SmallReduction, matrices
from lmv.hilbert.sample import Sample
from lmv.hilbert.solve import solve
from lmv.kernels import Kernel, OperatorKernel
from lmv.linalg.cache import Cache
from lmv.solution import BLOCK
from lmv.starts import StartDesign


@dataclass(frozen=True, eq=False)
class Preparation:
    """X, read."""

    sample: Sample
    attributes: Mapping[str, Any]
    """What a fitted estimator records of X."""
    cache: Cache = field(default_factory=Cache)


class Described(NamedTuple):
    """The model that the keywords stand for, with what the labels have chosen of it."""

    model: HilbertModel
    kernels: Sequence[OperatorKernel] = ()
    """Those from which the model was made."""
    chosen: Mapping[str, Any] = {}
    """The keywords that stand for what was learnt."""
    noise: float | None = None
    along: Kernel | None = None
    """The kernel between the outputs, where they are the positions of a curve."""


@dataclass(frozen=True, eq=False)
class Posed:
    """The problem (2.14), with nothing left to choose."""

    model: HilbertModel
    labelled: Labelled
    labels: Labels
    setting: Regulariser
    starts: int
    design: str

    def reduction(self, cache: Cache) -> SmallReduction | BlockReduction:
        return reduce(self.model, self.labelled.pattern, self.setting, cache)

    def objective(self, cache: Cache) -> Objective:
        return Objective(self.reduction(cache), self.labels)

    def dense(self) -> Problem:
        own = matrices(self.model, self.labelled.pattern, self.setting.graphs)
        setting = self.setting
        gammas = float(setting.gamma_a), float(setting.gamma_w)
        manifold = own.within if setting.graphs else None
        return Problem(own.gram, manifold, own.picks, self.labels, *gammas)

    def quick_coef(self, objective: Objective) -> Array:
        """From one block of starts at most, for a fit that only serves another."""
        return solve(objective, min(self.starts, BLOCK), self.setting.seed, design=self.design).coef

    def held_out(self, folds: Indices, cache: Cache) -> Array:
        """Each label component in y's units, while its fold is hidden. `folds` has y's shape."""
        labelled, pattern = self.labelled, self.labelled.pattern
        z = held_out(
            self.reduction(cache),
            self.labels,
            folds.repeat(labelled.width, axis=1)[pattern.rows, pattern.outputs],
            labelled.centres,
            apart=self.model.independent and labelled.width == 1,
            starts=self.starts,
            design=StartDesign(self.design, self.setting.seed),
        )
        return labelled.unscaled(z)
