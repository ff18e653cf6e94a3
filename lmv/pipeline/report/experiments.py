"""The questions that a sweep can ask of the solves. Each has its sentences and a figure."""

from lmv.pipeline.report.admissibility_map import AdmissibilityMap
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.free_centres import CentreGains
from lmv.pipeline.report.start_comparison import StartComparison

Experiment = StartComparison | CentreGains | AdmissibilityMap


def experiments(findings: Findings) -> list[Experiment]:
    """The experiments that this study's sweep amounts to, the most specific first."""
    candidates = (kind.of(findings) for kind in (StartComparison, CentreGains, AdmissibilityMap))
    return [experiment for experiment in candidates if experiment]


def conclusions(findings: Findings, performed: list[Experiment]) -> list[str]:
    """The sentences that open the report, if the study is about its solves."""
    return list(performed[0].sentences()) if performed and findings.about_solves else []
