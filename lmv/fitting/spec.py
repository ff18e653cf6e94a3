"""What to fit: the choices that an estimator's keywords stand for, as frozen values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from lmv.arrays import Array
from lmv.fitting.bounds import Bounds
from lmv.fitting.classes import ClassCoding
from lmv.fitting.function import HilbertFunction
from lmv.fitting.inputs import FittedInputs, Preparation
from lmv.fitting.labelled import Labelled
from lmv.fitting.posed import LearntModel, Posed, Search
from lmv.fitting.targets import Targets
from lmv.gp.blocks.base import MATRICES
from lmv.gp.labels import Likelihoods
from lmv.gp.operator import LearningOptions
from lmv.hilbert.laplacians import Graphs
from lmv.hilbert.model import Combinations
from lmv.hilbert.reductions.sizes import EXACT_LABELS
from lmv.hilbert.sample import Sample
from lmv.kernels import OperatorKernel
from lmv.kernels.operators import Coupling
from lmv.linalg.memory import affords_exact
from lmv.losses import Loss, Squared
from lmv.specs import as_plain

Gamma = float | Literal["auto"]
Landmarks = int | Literal["auto"] | None

GRAPH_LABELS = 2000
"""With more labelled rows than this, no kernel of the unlabelled ones is tried."""


@dataclass(frozen=True, eq=False)
class HilbertSpec:
    """The problem (2.14) without its data. "auto" stands for what the labels are to choose."""

    structure: "Structure"
    losses: Sequence[Loss] = (Squared(),)
    """One for each region."""
    coupling: Coupling = None
    gamma_a: Gamma = "auto"
    gamma_w: Gamma = "auto"
    gamma_b: float = 0.0
    graph: object = None
    """As the user gave it. The structure says which graphs it stands for."""
    neighbors: int | None = None
    landmarks: Landmarks = 0
    standardize_targets: bool = True
    search: Search = field(default_factory=Search)
    classes: ClassCoding | None = None
    """How y is read, if it holds classes."""
    likelihood: Likelihoods | Literal["auto"] | None = None
    """With one, each draw of a learnt kernel is solved, and the model is their mixture."""
    bounds: Bounds = None
    as_published: bool = False
    """True follows the paper to the letter: a loss keeps its width, every start comes from the
    design, and an output with no label is predicted as the minimiser's 0."""

    @property
    def convex(self) -> bool:
        """Whether every loss is convex, so that one start will do."""
        return all(loss.convex for loss in self.losses)

    @property
    def robust(self) -> bool:
        """Whether every loss ignores a far label."""
        return all(loss.robust for loss in self.losses)

    @property
    def closed_form(self) -> bool:
        """Whether cross-validation has a closed form, unless the model `learns`."""
        return all(loss.is_squared for loss in self.losses) and not self.structure.is_curve

    @property
    def learns_widths(self) -> bool:
        """Whether some robust loss takes its width from the labels."""
        return any(loss.is_open for loss in self.losses) and not self.as_published

    @property
    def learns_graph_kernels(self) -> bool:
        """Whether the unlabelled rows act through kernels on graphs, in place of γ_W."""
        return self.gamma_w == "auto" and isinstance(self.graph, str) and self.graph == "auto"

    def learns(self, outputs: int) -> bool:
        """Whether labels of this many outputs may shape the kernel, so each fold must learn it."""
        return (
            (self.learns_widths and not self.classes)
            or (outputs > 1 and self.coupling == "auto" and not self.classes)
            or any(kernel.needs_labels for kernel in self.structure.given_kernels(self))
            or self.learns_graph_kernels
        )

    def learning_options(self, sample: Sample, labelled: Labelled, outputs: int) -> LearningOptions:
        """What these labels may choose besides the kernels and scales that are "auto"."""
        # Where two targets share no row, only the marginal likelihood can tell their correlation.
        unpaired = self.coupling == "correlation" and labelled.has_unpaired_outputs
        relates = outputs > 1 and not self.classes and (self.coupling == "auto" or unpaired)
        labels = len(labelled.rows)
        # Kernels on a graph are tried only where at least half of the rows have no label.
        graphs = self.learns_graph_kernels and labels <= min(sample.n_rows / 2, GRAPH_LABELS)
        cells = len(labelled.pattern.rows)
        exact = cells <= EXACT_LABELS and not self._on_landmarks
        together = cells if relates and labelled.has_gaps else labels
        needed = labelled.measures.needs_posterior
        is_wanted = self.likelihood == "auto" and (self.gamma_a == "auto" or needed)
        averaged = is_wanted and self.can_average(labelled)
        averaged = averaged and together <= EXACT_LABELS and affords_exact(MATRICES * together**2)
        neighbors = self.neighbors if graphs else None
        return LearningOptions(
            relates,
            graphs,
            neighbors,
            exact,
            averaged=averaged,
            seed=self.search.seed,
            needs_posterior=averaged and needed,
        )

    def can_average(self, labelled: Labelled) -> bool:
        """Whether (2.14) gives the mean of a Gaussian process on real labels, in closed form."""
        no_penalty = self.gamma_w == 0 or self.learns_graph_kernels or self._has_no_graph
        is_exact = self.search.method != "cube" and not self._on_landmarks
        is_plain = self.standardize_targets and labelled.parts == 1
        return self.closed_form and no_penalty and is_exact and is_plain

    @property
    def _on_landmarks(self) -> bool:
        return self.landmarks not in (0, None, "auto")

    @property
    def _has_no_graph(self) -> bool:
        return self.graph is None or (isinstance(self.graph, str) and self.graph == "none")

    def fixed_coupling(self, options: LearningOptions | None = None) -> Coupling:
        """The coupling that goes with scalar kernels, which is None where it is to be learnt."""
        is_learnt = self.coupling == "auto" or (options is not None and options.relation)
        return None if is_learnt else self.coupling


class Structure(ABC):
    """How a model's kernels make its outputs: by views, by regions, or as curves."""

    is_curve: ClassVar[bool] = False
    """True where the outputs are one quantity at many positions, and so share a scale."""

    @abstractmethod
    def read_inputs(self, X: Any) -> FittedInputs: ...

    @abstractmethod
    def read_targets(self, prepared: Preparation, y: Any) -> Targets:
        """A regressor's y."""

    @abstractmethod
    def given_kernels(self, spec: HilbertSpec) -> Sequence[OperatorKernel]:
        """The kernels as the keywords give them."""

    @abstractmethod
    def is_complex(self, spec: HilbertSpec, sample: Sample, outputs: Combinations) -> bool:
        """Whether a kernel or a coupling has complex values."""

    @abstractmethod
    def learn_model(
        self,
        spec: HilbertSpec,
        prepared: Preparation,
        targets: Targets,
        labelled: Labelled,
        learn: bool,
    ) -> LearntModel:
        """The model, with the kernels that the labels choose.

        Without `learn`, a stand-in of the same size takes the place of each such kernel.
        """

    @abstractmethod
    def graphs(self, spec: HilbertSpec, sample: Sample) -> Graphs:
        """The graphs that γ_W weighs."""

    @abstractmethod
    def saved_kernels(self, function: HilbertFunction) -> dict[str, Any]:
        """The fitted kernels as numbers and text. Stores keep these for good."""

    @abstractmethod
    def loaded(self, sample: Sample, targets: Targets, saved: Mapping[str, Any]) -> LearntModel:
        """The model on these training rows, from what `saved_kernels` gave."""

    def coefficients(self, function: HilbertFunction) -> Array:
        """The coefficients in the shape that users and stores see."""
        return function.as_numbers(function.coef)

    def loss_keywords(
        self, given: Sequence[Loss], used: Sequence[Loss], chosen: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that stand for the losses in use, beside those already `chosen`."""
        return {"loss": as_plain(used[0])} if used[0] != given[0] else {}

    def facts(self, posed: Posed, neighbor_recall: float) -> dict[str, float]:
        """The numbers of this model type that a store keeps for each setting."""
        return {"landmarks": posed.regulariser.landmarks, "neighbor_recall": neighbor_recall}

    def region_columns(self) -> list[str]:
        """The columns of X that are read as they are, to tell regions apart."""
        return []
