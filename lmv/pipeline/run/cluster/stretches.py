"""Which jobs go into the next task.

Neighbouring jobs share a preparation, which Dask cannot see. Dealt out by its queue, four kernels
on the digits took two workers 1.4 times the processor time, as both built each. So a thread keeps
to one stretch of the jobs. Nor can Dask cut a task to a length of time, or split one that fails.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from lmv.arrays import Indices

_GROWTH = 4  # Each task of a stretch is this many times the last, until one runs out of time.
_MOST_JOBS = 1000  # This is more than a task of the cheapest settings gets through in its time.


@dataclass(eq=False)
class Stretch:
    """The jobs of one task, and those that its thread will go on to."""

    task: range
    rest: range = range(0)
    worker: str | None = None  # This worker did the previous jobs, and holds their preparation.
    attempt: Literal["together", "by run", "alone"] = "together"


class Stretches:
    def __init__(self, runs: Indices) -> None:
        """`runs` is sorted and has a number for each job. Jobs with one number stay together."""
        self.runs = runs
        self.least_seconds = 0.0
        """Jobs that would take less than this together are not split any further."""
        self._done = 0
        self._seconds = 0.0
        self.waiting = [self._begin(range(len(runs)))]
        self.suspects: list[Stretch] = []
        """The jobs that must run with nothing else running."""

    def take(self, running: Collection[Stretch]) -> Stretch | None:
        """What a free thread does next: a waiting stretch, or the far half of the longest."""
        if self.waiting:
            return self.waiting.pop()
        if not running:
            return self.suspects.pop() if self.suspects else None
        longest = max(running, key=lambda stretch: len(stretch.rest))
        rest = longest.rest
        if not rest:
            return None
        kept = len(rest) // 2 if len(rest) >= 2 * self._fewest_jobs else 0
        middle = int(np.searchsorted(self.runs, self.runs[rest[kept]]))
        longest.rest = range(rest.start, middle)
        return self._begin(range(middle, rest.stop))

    def resume(
        self, stretch: Stretch, done: int, worker: str, seconds: float = 0, crowded: bool = False
    ) -> None:
        """Queue what a task left, as it stopped at its time limit or at a job that needs room."""
        self._done += done
        self._seconds += seconds
        left = range(stretch.task.start + done, max(stretch.task.stop, stretch.rest.stop))
        if crowded:
            self.suspects.append(Stretch(left[:1], attempt="alone"))
        left = left[1:] if crowded else left
        if left:
            size = done if done < len(stretch.task) else _GROWTH * done
            self.waiting.append(self._begin(left, size, worker))

    def repeat(self, stretch: Stretch) -> None:
        """Queue a task again that never began."""
        queue = self.suspects if stretch.attempt == "alone" else self.waiting
        queue.append(replace(stretch, worker=None))

    def isolate(self, stretch: Stretch) -> bool:
        """Retry a failed task run by run, then job by job alone. Return False once that failed.

        Dask blames all the tasks that a dead worker had, even those that only waited there.
        """
        if stretch.rest:
            self.waiting.append(self._begin(stretch.rest))
        if stretch.attempt == "together":
            self.waiting += [Stretch(run, attempt="by run") for run in self.runs_of(stretch.task)]
        elif stretch.attempt == "by run":
            self.suspects += [Stretch(range(i, i + 1), attempt="alone") for i in stretch.task]
        return stretch.attempt != "alone"

    def runs_of(self, jobs: range) -> list[range]:
        firsts = np.flatnonzero(np.diff(self.runs[jobs.start : jobs.stop])) + 1
        return [jobs[first:stop] for first, stop in pairwise([0, *firsts, len(jobs)])]

    @property
    def _fewest_jobs(self) -> int:
        """How many jobs fit in `least_seconds`, at the pace so far."""
        return max(1, int(self.least_seconds * self._done / (self._seconds or np.inf)))

    def _begin(self, jobs: range, size: int = 1, worker: str | None = None) -> Stretch:
        size = max(min(size, len(jobs) // 2), self._fewest_jobs)  # half is left for a free thread
        size = min(size, _MOST_JOBS, len(jobs))
        end = np.searchsorted(self.runs, self.runs[jobs[size - 1]], side="right") - jobs.start
        return Stretch(jobs[:end], jobs[end:], worker)
