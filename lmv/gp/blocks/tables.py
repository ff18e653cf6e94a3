"""All that a mixture holds, of which each block reads and fills a part."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lmv.arrays import Array, Indices
from lmv.errors import InputError
from lmv.gp.draws import draw_counts
from lmv.gp.labels import Likelihoods
from lmv.inputs.transform import InputTransform
from lmv.kernels.localised import LocalisedKernel
from lmv.measures import PLAIN, Measures


@dataclass(frozen=True, eq=False)
class MixtureTables:
    kernel: LocalisedKernel
    likelihoods: Likelihoods
    noise: float
    """l γ_A."""
    cloud: InputTransform
    table: Array
    """The training rows."""
    rows: Indices
    """Those that have labels."""
    y: Array
    """Their labels in the user's units, with NaN for a gap. Classes are ± their weight."""
    coef: Array = field(default_factory=lambda: np.empty(0))
    """By draw, labelled row and output."""
    deviations: Array = field(default_factory=lambda: np.empty(0))
    """For classes, each draw's usual deviation of a new row's latent value, with its noise."""
    site_noises: Array = field(default_factory=lambda: np.empty(0))
    """For classes, the noise of each Gaussian label that stands in for one, by draw and row."""
    added: int = 0
    """So many of the last rows came after the fit. They change no warp."""
    measures: Measures = PLAIN
    """How the labels were measured."""
    limit_noises: Array = field(default_factory=lambda: np.empty(0))
    """What its site adds to the noise of a censored label, in the shape of `coef`."""
    bounds: Array = field(default_factory=lambda: np.empty(0))
    """If labels are censored at their bounds, a row of the lower and a row of the upper ones."""

    @cached_property
    def n_draws(self) -> int:
        counts = {k.n_draws for k in self.likelihoods if k and k.n_draws}
        counts.update(*(draw_counts(term.kernel) for term in self.kernel.terms if term.kernel))
        if len(counts) != 1:
            raise InputError(
                "likelihood: it needs the kernel that it was learnt with. Set it to 'auto' or None."
            )
        return counts.pop()
