"""What the solves found, in four lines: objective, residual, starts and Lebesgue constant."""

from collections import Counter

import numpy as np

from lmv.arrays import Indices
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.words import listed
from lmv.solution import Status, basin_sizes

_IN_A_HILBERT_SPACE = "This model does not need it to be 1, since it lives in a Hilbert space."


def solve_facts(findings: Findings) -> dict[str, str]:
    """The four lines. They cover the selected settings, or all in a study of the solves."""
    counted = ~findings.failed
    if not findings.about_solves:
        counted = counted & findings.store.flat("selected")
    numbers = np.flatnonzero(counted)
    return {
        "Objective": "".join(part(findings, numbers) for part in (_objective, _scope, _published)),
        "Residual": _residual(findings, numbers),
        "Starts": _starts(findings, numbers),
        "Lebesgue constant": _lebesgue(findings, numbers),
    }


def _objective(findings: Findings, numbers: Indices) -> str:
    flat = findings.store.flat
    values = flat("best_objective")[numbers]
    proved = flat("certified")[numbers]
    caveat = "" if findings.about_solves else ", which says nothing of accuracy"
    if len(numbers) > 1:
        settings = "settings" if findings.about_solves else "selected settings"
        return (
            f"The best is {values.min():.6g}, and the largest is {values.max():.6g}. The global "
            f"minimum is proved for {_count_of(proved.sum(), len(numbers))} {settings}{caveat}."
        )
    if proved[0]:
        return f"{values[0]:.10g}, proved to be the global minimum{caveat}."
    bound = flat("lower_bound")[numbers[0]]
    return f"{values[0]:.10g}, not proved to be the global minimum, which is at least {bound:.10g}."


def _scope(findings: Findings, numbers: Indices) -> str:
    """A lasso's proof covers other centres only if they are free or the kernel admissible."""
    flat = findings.store.flat
    limited = (flat("certified") & ~flat("admissible"))[numbers].any()
    all_free = findings.study.spec.model.get("centres") == "free"
    if findings.needs_admissibility and limited and not all_free:
        return " A proof with centres at the samples leaves open that other centres do better."
    return ""


def _published(findings: Findings, numbers: Indices) -> str:
    """Compare with the paper's Example 3.11, whose settings alone have a published objective."""
    if "published_objective" not in findings.data:
        return ""
    published = findings.store.flat("published_objective")[numbers]
    best = findings.store.flat("best_objective")[numbers]
    example = ~np.isnan(published)
    return (
        f" The vector that the paper publishes for Example 3.11 has {np.nanmin(published):.4f} in "
        f"place of {best[example].min():.4f}, so it is no minimiser."
    )


def _residual(findings: Findings, numbers: Indices) -> str:
    worst = np.fmax.reduce(findings.store.flat("best_residual")[numbers])
    if len(numbers) == 1:
        status = Status(findings.store.flat("best_status")[numbers[0]])
        if status == Status.CONVERGED:
            return f"{worst:.1e}, and the solve converged."
        cause = status.name.lower().replace("_", " ")
        return f"{worst:.1e}, and the solve did not converge ({cause})."
    ending = "all of those converged"
    if stopped := np.count_nonzero(findings.stopped[numbers]):
        ending = f"{_count_of(stopped, len(numbers))} did not converge"
    return f"At most {worst:.1e} at each setting's best start, and {ending}."


def _starts(findings: Findings, numbers: Indices) -> str:
    flat = findings.store.flat
    searched = numbers[flat("new_basin_chance")[numbers] > 0]
    if not len(searched):
        return "One was run, since the loss is convex."
    if findings.study.spec.starts == 1:
        return "Only one was run, which cannot tell whether there are other basins."
    basins = flat("basins")[searched]
    most = int(searched[basins.argmax()])
    if len(numbers) == 1:
        chance = 100 * flat("new_basin_chance")[most]
        more = f" One more would find a new basin with a chance of about {chance:.2g}%."
        return f"{_basins(findings, most).capitalize()}." + more * (not flat("certified")[most])
    convex = len(numbers) - len(searched)
    others = f" The other {convex:,} have a convex loss, and need one start." * bool(convex)
    if basins.max() > 1:
        where = f"{_count_of(np.count_nonzero(basins > 1), len(searched))} settings"
        example = f"In the one with the most, {_basins(findings, most)}."
        return f"Several basins in {where}. {example}{others}"
    where = f"{_count_of(np.count_nonzero(basins), len(searched))} settings"
    return f"The converged starts ended in one basin in {where}.{others}"


def _basins(findings: Findings, number: int) -> str:
    setting = findings.store.at(number)
    count = int(setting["n_starts"])
    sizes = basin_sizes(setting["objective"].values[setting["converged"].values])
    if not len(sizes):
        return f"none of {count:,} starts converged"
    if len(sizes) == 1:
        return f"{_count_of(sizes[0], count)} starts ended in one basin"
    return f"{sizes[0]:,} of {count:,} starts ended in the lowest of {len(sizes):,} basins"


def _lebesgue(findings: Findings, numbers: Indices) -> str:
    flat = findings.store.flat
    lower = flat("lebesgue_constant")[numbers]
    upper = flat("lebesgue_upper")[numbers]
    if np.isnan(lower).all():
        return f"Its check failed: {flat('admissibility_reason')[numbers[0]]}"
    counts = Counter(
        verdict.replace("_", " ") for verdict in flat("admissibility")[numbers].tolist()
    )
    largest = np.nanmax(lower)
    value = f"{'at least ' * bool(np.nanmax(upper) > largest * (1 + 1e-6))}{largest:.7g}"
    if len(numbers) == 1:
        words = f"{value.capitalize()}: {next(iter(counts))}."
    else:
        tally = listed([f"{count:,} {verdict}" for verdict, count in counts.most_common()])
        words = f"It reaches {value}. Settings: {tally}."
    return words if findings.needs_admissibility else f"{words} {_IN_A_HILBERT_SPACE}"


def _count_of(count: int | np.integer, total: int) -> str:
    if count == total > 1:
        return f"all {total:,}" if total > 2 else "both"
    return f"{count:,} of {total:,}"
