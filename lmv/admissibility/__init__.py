"""Lebesgue constants and verdicts."""

from lmv.admissibility.assumptions import AdmissibilityReport, Assumption, check_admissibility
from lmv.admissibility.lebesgue import lebesgue_constant
from lmv.admissibility.search import Counterexample, find_counterexample
from lmv.admissibility.verdict import LebesgueCheck

__all__ = [
    "AdmissibilityReport",
    "Assumption",
    "Counterexample",
    "LebesgueCheck",
    "check_admissibility",
    "find_counterexample",
    "lebesgue_constant",
]
