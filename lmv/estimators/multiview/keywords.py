"""The keywords of the multiview estimators, and the settings that they leave open."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from lmv.estimators.base import LOSS, Model
from lmv.estimators.choice import (
    FOR_ANY_GRAPH,
    FOR_LANDMARKS,
    Candidate,
    Gamma,
    Keywords,
    Rays,
    kernel_size,
    slope,
)
from lmv.estimators.multiview import inputs
from lmv.hilbert.labels import Labels
from lmv.hilbert.multiview.graphs import Graphs
from lmv.hilbert.multiview.problem import Multiview
from lmv.hilbert.multiview.setting import Pattern, Setting
from lmv.hilbert.solve import CERTIFY, STARTS
from lmv.kernels import Gaussian
from lmv.kernels.operators import as_coupling
from lmv.rules import AUTO, FLAG, NON_NEGATIVE, NONE, POSITIVE, Rule, whole

_GAUSSIAN = Gaussian()


@dataclass(frozen=True, eq=False)
class Prepared:
    problem: Multiview
    inputs: Mapping[str, Any]
    """What scikit-learn records of X."""


class MultiviewKeywords(Model[Prepared]):
    """docs/multiview.md describes each keyword."""

    rules: ClassVar[Mapping[str, Rule]] = {
        "views": inputs.VIEWS,
        "kernel": inputs.KERNELS,
        "loss": LOSS,
        "coupling": NONE | Rule(as_coupling, "a coupling"),
        "gamma_a": POSITIVE | AUTO,
        "gamma_w": NON_NEGATIVE | AUTO,
        "gamma_b": NON_NEGATIVE,
        "neighbors": whole(1) | NONE,
        "starts": STARTS,
        "landmarks": whole(0) | AUTO | NONE,
        "random_state": whole(0)
        | NONE
        | Rule(lambda v: isinstance(v, np.random.RandomState), "a RandomState"),
        "view_weights": inputs.VIEW_WEIGHTS,
        "graph": inputs.GRAPHS,
        "certify": CERTIFY,
        "standardize_targets": FLAG,
    }
    per_setting = (
        *("landmarks", "graph", "neighbors", "random_state", "gamma_b", "gamma_w", "coupling"),
        *("gamma_a", "standardize_targets", "loss", "certify", "starts"),
    )
    auto_graphs: ClassVar[Mapping[str, Rays]]
    """The graphs that "auto" tries. A fixed γ_W takes the first."""

    def __init__(
        self,
        views: Any = None,
        kernel: Any = _GAUSSIAN,
        loss: Any = "squared",
        coupling: Any = None,
        gamma_a: Gamma = "auto",
        gamma_w: Gamma = "auto",
        gamma_b: float = 0,
        neighbors: int | None = None,
        starts: int = 64,
        landmarks: int | str | None = "auto",
        random_state: Any = None,
        view_weights: Any = None,
        graph: Any = "auto",
        certify: Any = False,
        standardize_targets: bool = True,
    ) -> None:
        self.views = views
        self.kernel = kernel
        self.loss = loss
        self.coupling = coupling
        self.gamma_a = gamma_a
        self.gamma_w = gamma_w
        self.gamma_b = gamma_b
        self.neighbors = neighbors
        self.starts = starts
        self.landmarks = landmarks
        self.random_state = random_state
        self.view_weights = view_weights
        self.graph = graph
        self.certify = certify
        self.standardize_targets = standardize_targets

    def check_params(self) -> None:
        super().check_params()
        inputs.check_counts(self.views, self.kernel, self.graph, self.view_weights)

    def _candidates(self, problem: Multiview, pattern: Pattern, labels: Labels) -> list[Candidate]:
        """The settings that respect the fixed keywords, the best guess first."""
        views, seed = problem.views, self.random_state or 0
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        gamma_b = self.gamma_b if views.count > 1 else 0
        keywords = Keywords(self.gamma_a, self.gamma_w, gamma_b, self._graphs(problem, pattern))
        size = 1.0
        if self.gamma_a == "auto":
            coupled = 1.0 if pattern.coupling is None else pattern.coupling.diagonal().mean()
            size = kernel_size(coupled * gram for gram in views.sample_grams())
        return [
            replace(own, setting=problem.sized(own.setting, pattern, self.landmarks, int(seed)))
            for own in keywords.candidates(size, slope(labels))
        ]

    def _graphs(self, problem: Multiview, pattern: Pattern) -> dict[str, tuple[Graphs, Rays]]:
        """The user's graph, or else the default ones, each with its values of γ_W."""
        views = problem.views
        if not self.gamma_w:
            return {}
        if not AUTO.test(self.graph):
            given = inputs.view_graphs(self.graph, self.neighbors, views)
            return {"given": (given, FOR_ANY_GRAPH)} if any(given) else {}
        if self.gamma_w == "auto" and len(pattern.rows) == views.rows:
            return {}  # where every row has a label, a graph has little to add
        landmarks = problem.sized(Setting(1, 1, self.gamma_b), pattern, self.landmarks, 0).landmarks
        defaults = FOR_LANDMARKS if landmarks else self.auto_graphs
        return {
            name: (inputs.view_graphs(name, self.neighbors, views), rays)
            for name, rays in defaults.items()
        }
