"""Jobs that are to be run, and where their outcomes go."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from lmv.arrays import Indices
from lmv.pipeline.run.jobs import Job, Outcome


@dataclass(frozen=True, eq=False)
class Work:
    runs: Indices
    """A number for each job, in rising order. Jobs with one number run together."""
    job: Callable[[int], Job]
    land: Callable[[slice, list[Outcome]], None]
    """Records the outcomes of a slice of the jobs."""

    @staticmethod
    def joined(parts: Sequence["Work"]) -> "Work":
        """Concatenate the parts' jobs."""
        if len(parts) == 1:
            return parts[0]
        firsts = [0, *accumulate(len(part.runs) for part in parts)]
        offsets = accumulate((int(part.runs.max(initial=0)) + 1 for part in parts), initial=0)

        def job(place: int) -> Job:
            at = bisect_right(firsts, place) - 1
            return parts[at].job(place - firsts[at])

        def land(jobs: slice, outcomes: list[Outcome]) -> None:
            low = jobs.start
            while low < jobs.stop:
                at = bisect_right(firsts, low) - 1
                high = min(jobs.stop, firsts[at + 1])
                part_outcomes = outcomes[low - jobs.start : high - jobs.start]
                parts[at].land(slice(low - firsts[at], high - firsts[at]), part_outcomes)
                low = high

        runs = [part.runs + offset for part, offset in zip(parts, offsets, strict=False)]
        return Work(np.concatenate(runs), job, land)
