"""The questions that a sweep can ask of the solves. Each has its sentences and a figure."""

from lmv.pipeline.report.admissibility_map import AdmissibilityMap
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.free_centres import CentreGains
from lmv.pipeline.report.start_comparison import StartComparison

Experiment = StartComparison | CentreGains | AdmissibilityMap


def experiments(findings: Findings) -> list[Experiment]:
    """Those that this study's sweep makes, the most particular first."""
    each = (kind.of(findings) for kind in (StartComparison, CentreGains, AdmissibilityMap))
    return [experiment for experiment in each if experiment]


def conclusions(findings: Findings, made: list[Experiment]) -> list[str]:
    """What a study of the solves opens with."""
    return list(made[0].sentences()) if made and findings.about_solves else []
