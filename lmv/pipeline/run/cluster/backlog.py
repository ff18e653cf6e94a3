"""Who does which jobs next.

Jobs are in an order in which neighbours share their preparation. So each worker has a lane, a
stretch of that order, and one that runs dry takes the far half of the longest lane.
"""

from collections.abc import Hashable, Set
from dataclasses import dataclass, replace

import numpy as np

from lmv.arrays import Indices

DEATHS = 4
"""A job fails once this many workers have died under it, the last with nothing else running."""


@dataclass(frozen=True)
class Batch:
    jobs: range
    deaths: int = 0

    @property
    def alone(self) -> bool:
        return self.deaths == DEATHS - 1


class Backlog:
    def __init__(self, runs: Indices) -> None:
        """`runs` is sorted and has a number for each job. Jobs with one number stay together."""
        self.runs = runs
        self.lanes: dict[Hashable, range] = {None: range(len(runs))}
        self.sizes: dict[Hashable, int] = {}
        self.retries: list[Batch] = []

    def __len__(self) -> int:
        return sum(map(len, self.lanes.values())) + sum(len(b.jobs) for b in self.retries)

    def take(self, slot: Hashable, slots: Set[Hashable], all_idle: bool) -> Batch | None:
        """The next batch for one of the live slots."""
        for batch in self.retries:
            if all_idle or not batch.alone:
                self.retries.remove(batch)
                return batch
        lane = self.lanes.get(slot) or self._steal(slots)
        if not lane:
            return None
        size = min(self.sizes.get(slot, 1), max(len(lane) // 2, 1))
        end = min(self._run_end(lane.start + size - 1), lane.stop)
        self.lanes[slot] = range(end, lane.stop)
        return Batch(range(lane.start, end))

    def finished(self, slot: Hashable, batch: Batch, count: int) -> None:
        """A task stops when its time is up, and the jobs that it left come back."""
        rest = batch.jobs[count:]
        if batch.deaths and rest:
            self.retries.append(replace(batch, jobs=rest))
        elif not batch.deaths:
            self.sizes[slot] = min(4 * count if not rest else count, 1000)
            lane = self.lanes[slot]
            self.lanes[slot] = range(rest.start, lane.stop) if rest else lane

    def died(self, batch: Batch) -> bool:
        """Try again as it was, then job by job, then alone. False once it is past hope."""
        deaths = batch.deaths + 1
        if deaths == 1:
            self.retries.append(Batch(batch.jobs, deaths))
        elif deaths < DEATHS:
            self.retries += [Batch(range(job, job + 1), deaths) for job in batch.jobs]
        return deaths < DEATHS

    def _steal(self, slots: Set[Hashable]) -> range:
        owner = max(self.lanes, key=lambda slot: len(self.lanes[slot]))
        lane = self.lanes[owner]
        if not lane:
            return lane
        middle = int(np.searchsorted(self.runs, self.runs[lane[len(lane) // 2]]))
        cut = max(middle, lane.start) if owner in slots else lane.start
        self.lanes[owner] = range(lane.start, cut)
        return range(cut, lane.stop)

    def _run_end(self, job: int) -> int:
        return int(np.searchsorted(self.runs, self.runs[job], side="right"))
