"""Running jobs as Dask tasks, one for each thread at a time, and landing what comes back."""

import queue
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from distributed import KilledWorker, as_completed

from lmv.arrays import Indices
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.pools import POLL_SECONDS, Pool
from lmv.pipeline.run.cluster.progress import progress
from lmv.pipeline.run.cluster.stretches import Stretch, Stretches
from lmv.pipeline.run.cluster.worker import run_task
from lmv.pipeline.run.jobs import Job, Outcome

_FETCH_SECONDS = 30
_DIED = (
    "Its worker died again and again, at last with nothing else running. It most likely ran out "
    "of memory or wall time. Give workers more of either, or make the setting smaller."
)


@dataclass(frozen=True, eq=False)
class Work:
    title: str
    runs: Indices
    """A number for each job, in rising order. Jobs with one number run together."""
    job: Callable[[int], Job]
    land: Callable[[slice, list[Outcome]], None]


@dataclass
class Dispatcher:
    """Starts the cluster when there first is work for it. `stack` stops it."""

    name: str
    config: ClusterConfig
    cores: int
    snapshot: bytes
    stack: ExitStack

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.config, self.cores, self.snapshot, self.stack)

    def capacity(self) -> int:
        """How many tasks can run at once."""
        if self.config.type == "scheduler":
            return max(self.pool.check(), self.cores)
        return self.config.jobs * self.config.cores if self.config.queued else self.cores

    def run(self, work: Work) -> None:
        with progress(f"{self.name}: {work.title}", len(work.runs)) as advance:
            for first, outcomes in self._outcomes(work):
                work.land(slice(first, first + len(outcomes)), outcomes)
                advance(len(outcomes))

    def _outcomes(self, work: Work) -> Iterator[tuple[int, list[Outcome]]]:
        """Each task's first job and its outcomes, as they come."""
        stretches, left = Stretches(work.runs), len(work.runs)
        tasks: dict[Any, Stretch] = {}
        completed = as_completed(loop=self.pool.client.loop)

        def feed() -> None:
            threads = self.pool.threads(wanted=left)
            while len(tasks) < threads and (stretch := stretches.take(tasks.values())):
                runs = [list(map(work.job, run)) for run in stretches.runs_of(stretch.task)]
                future = self.pool.client.submit(
                    partial(run_task, self.pool.name, runs),  # so that Dask does not walk the jobs
                    key=f"lmv-{uuid.uuid4().hex}",
                    workers=stretch.worker,
                    allow_other_workers=bool(stretch.worker),
                )
                tasks[future] = stretch
                completed.add(future)

        while left:
            feed()
            try:
                future = completed.queue.get(timeout=POLL_SECONDS)  # `next` cannot time out
                worker, outcomes = future.result(timeout=_FETCH_SECONDS)
            except queue.Empty:
                continue
            except TimeoutError:  # a slow link, or a worker that died holding the result
                completed.add(future)
                continue
            except KilledWorker:
                worker, outcomes = None, [Outcome.failure(_DIED)]
            except Exception as error:
                raise self.pool.explained(error) from None
            stretch = tasks.pop(future)
            future.release()  # its finaliser would do so too, but swallow a Ctrl-C meanwhile
            if worker:
                stretches.resume(stretch, len(outcomes), worker)
            elif stretches.isolate(stretch):
                continue
            left -= len(outcomes)
            feed()  # before the disk is waited for
            yield stretch.task.start, outcomes
