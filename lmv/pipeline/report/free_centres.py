"""What a kernel loses by not being admissible: the gain of free centres against Λ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.ticker import NullLocator, PercentFormatter
from scipy import stats

from lmv.arrays import Array, Indices
from lmv.pipeline.report.drawing import Picture, method_style, panels, short, thinned
from lmv.pipeline.report.findings import Findings

_MOST_KERNELS = 9
_LEAST_EXCESS = 1e-3  # The axis of Λ − 1 is linear below this, and logarithmic above.
_FEWEST_PROBLEMS = 10  # A rank correlation of fewer problems says little.


@dataclass(frozen=True, eq=False)
class CentreGains:
    findings: Findings
    numbers: Indices
    """The settings with centres at the samples, that converged with free centres too."""
    gains: Array
    """The share of the objective that free centres save."""

    @classmethod
    def of(cls, findings: Findings) -> Self | None:
        study = findings.study
        flat = findings.store.flat
        for axis in study.axes_with(["centres"]):
            values = study.axes[axis].values["centres"]
            if {"samples", "free"} <= set(values):
                fixed = study.numbers().take(values.index("samples"), axis).ravel()
                free = study.numbers().take(values.index("free"), axis).ravel()
                objective = flat("best_objective")
                # A fit that stopped early would make the gain too large or too small.
                converged = ~(findings.failed | findings.stopped)
                usable = converged[fixed] & converged[free] & (objective[fixed] > 0)
                fixed = fixed[usable]
                free = free[usable]
                if len(fixed):
                    return cls(findings, fixed, 1 - objective[free] / objective[fixed])
        return None

    def sentences(self) -> Iterator[str]:
        flat = self.findings.store.flat
        verdicts = flat("admissibility")[self.numbers]
        opening = "Free centres lower the objective"
        for verdict in ("not_admissible", "admissible", "undetermined"):
            gains = self.gains[verdicts == verdict]
            if len(gains):
                size = f"at most {max(gains.max(), 0):.2%}"
                if verdict == "not_admissible" and len(gains) > 1:
                    size = f"a median of {np.median(gains):.2%} and {size}"
                yield (
                    f"{opening} by {size} where the kernel is {verdict.replace('_', ' ')} "
                    f"({len(gains):,} problem{'s' * (len(gains) > 1)})."
                )
                opening = "They lower it"
        refuted = verdicts == "not_admissible"
        constants = flat("lebesgue_constant")[self.numbers][refuted]
        gains = self.gains[refuted]
        if len(gains) >= _FEWEST_PROBLEMS and np.ptp(constants) and np.ptp(gains):
            yield (
                "Where it is not admissible, the rank correlation of the gain with the Lebesgue "
                f"constant is {stats.spearmanr(constants, gains).statistic:.2f}."
            )

    def pictures(self) -> Iterator[Picture]:
        study = self.findings.study
        flat = self.findings.store.flat
        constants = flat("lebesgue_constant")[self.numbers]
        # An undetermined check gives only the bound Λ ≥ 1, which would look admissible here.
        decided = np.flatnonzero(flat("admissibility")[self.numbers] != "undetermined")
        kernel_axes = [
            i for i in study.axes_with(["kernel"])[:1] if study.shape[i] <= _MOST_KERNELS
        ]
        figure, (axes,) = panels(1, height=3, width=8)
        for k, number in enumerate(study.along(kernel_axes)):
            points = decided
            for i in kernel_axes:
                points = points[np.unravel_index(self.numbers[points], study.shape)[i] == k]
            points = points[thinned(len(points))]
            label = short(study.describe(number, kernel_axes)) or None
            style = method_style(k + 2) | {"marker": "osD^v<>PX"[k], "mfc": "none", "ms": 4}
            axes.plot(constants[points] - 1, self.gains[points], ls="", label=label, **style)
        axes.set_xscale("symlog", linthresh=_LEAST_EXCESS)  # admissible kernels stand at 0
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(
            xlim=(-_LEAST_EXCESS / 2, None),
            xlabel="Lebesgue constant less 1",
            ylabel="gain of free centres",
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if kernel_axes:
            figure.legend(loc="outside right upper")
        yield Picture.of(
            figure,
            "The share of the objective that free centres save at the same α, for each problem "
            "whose check has a verdict. The Lebesgue constant is the largest value found in the "
            "kernel's domain. Without one it is that within the range of the points, "
            "which a free centre may leave.",
        )
