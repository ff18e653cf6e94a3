"""What the G of a multiview problem depends on, besides the table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices, Mask
from lmv.hilbert.cache import digest
from lmv.hilbert.multiview.graphs import Graphs
from lmv.linalg.outputs import alike_outputs


@dataclass(frozen=True)
class Setting:
    """All that G depends on, besides the table, the labelled cells and the coupling."""

    gamma_a: float
    gamma_w: float = 0.0
    gamma_b: float = 0.0
    graphs: Graphs = ()
    landmarks: int = 0
    """0 is the exact problem."""
    seed: int = 0
    """Draws the landmarks and the starts."""

    @property
    def supervised(self) -> bool:
        return not (self.gamma_w or self.gamma_b)

    def unit(self, scale: float = 1.0) -> "Setting":
        """The setting with γ_A = 1 whose system serves this one, for a kernel times `scale`."""
        # Rounding the ratios lets settings that are multiples of one another share their work.
        within, between = (
            float(f"{scale * gamma / self.gamma_a:.14e}") for gamma in (self.gamma_w, self.gamma_b)
        )
        graphs, seed = self.graphs if within else (), self.seed if self.landmarks else 0
        return Setting(1.0, within, between, graphs, self.landmarks, seed)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the labels are, and how the outputs are coupled."""

    rows: Indices
    """The labelled rows."""
    known: Mask
    """Which outputs each of them has."""
    coupling: Array | None = None

    @cached_property
    def key(self) -> bytes:
        return digest(self.rows, self.known, *([] if self.coupling is None else [self.coupling]))

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The coupling's eigenpairs. Zeros become too small to show, and safe to divide by."""
        outputs = self.known.shape[1]
        values, vectors = np.linalg.eigh(
            np.eye(outputs) if self.coupling is None else self.coupling
        )
        return np.maximum(values, 1e-30 * values[-1]), vectors

    @cached_property
    def side(self) -> int:
        """The size of the largest label-space system of an exact fit with a squared loss."""
        tied = self.coupling is not None and not self.known.all()
        return int(self.known.sum()) if tied else len(self.rows)

    @cached_property
    def floats(self) -> float:
        """About how many numbers G and its factors take in an exact fit."""
        if self.coupling is not None:
            return 2.0 * len(self.known.T) * len(self.rows) ** 2 + 3 * self.side**2
        sizes = [int(self.known[:, outputs[0]].sum()) for outputs in alike_outputs(self.known)]
        return 1.0 * self.side**2 + 2 * sum(size**2 for size in sizes)

    def keep(self, cells: Mask) -> "Pattern":
        """This pattern with only some of its label components."""
        known = self.known.copy()
        known[self.known] = cells
        left = known.any(axis=1)
        return replace(self, rows=self.rows[left], known=known[left])
