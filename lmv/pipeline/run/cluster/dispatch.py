"""Running jobs as Dask tasks, one for each thread at a time, and landing what comes back."""

import queue
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from distributed import KilledWorker, as_completed

from lmv.pipeline.run.cluster.clusters import Clusters
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.pools import POLL_SECONDS, Pool
from lmv.pipeline.run.cluster.progress import progress
from lmv.pipeline.run.cluster.stretches import Stretch, Stretches
from lmv.pipeline.run.cluster.work import Work
from lmv.pipeline.run.cluster.worker import run_task
from lmv.pipeline.run.jobs import Outcome
from lmv.pipeline.run.workspace import Workspace

_FETCH_SECONDS = 30
_DIED = (
    "Its worker died again and again, at last with nothing else running. It most likely ran out "
    "of memory or wall time. Give workers more of either, or make the setting smaller."
)
_TURN_SECONDS = 0.01  # that the driver allows itself for a task, and so for each thread in turn


def task_seconds(threads: int) -> float:
    """A task hands in what it has after this long: soon, so that little is lost with a worker,
    but not before the driver has served every other thread, with time to spare."""
    return max(2.0, 3 * _TURN_SECONDS * threads)


@dataclass
class Dispatcher:
    """Takes a cluster when there first is work for it. `stack` leaves that."""

    workspace: Workspace
    config: ClusterConfig
    cores: int
    stack: ExitStack
    clusters: Clusters

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.config, self.cores, self.workspace, self.stack, self.clusters)

    def capacity(self) -> int:
        """How many tasks can run at once."""
        if self.config.type == "scheduler":
            return max(self.pool.check(), self.cores)
        return self.config.jobs * self.config.cores if self.config.queued else self.cores

    def run(self, title: str, work: Work) -> None:
        with progress(f"{self.workspace.name}: {title}", len(work.runs)) as advance:
            for first, outcomes in self._outcomes(work):
                work.land(slice(first, first + len(outcomes)), outcomes)
                advance(len(outcomes))

    def _outcomes(self, work: Work) -> Iterator[tuple[int, list[Outcome]]]:
        """Each task's first job and its outcomes, as they come."""
        stretches, left, pool = Stretches(work.runs), len(work.runs), self.pool
        running: dict[str, Stretch] = {}
        futures: dict[str, Any] = {}
        completed = as_completed(loop=pool.client.loop)

        def drop(key: str) -> Stretch:
            futures.pop(key).release()  # its finaliser would too, but swallow a Ctrl-C meanwhile
            return running.pop(key)

        def feed(free: str | None = None) -> None:
            """The first task goes to the `free` worker. Dask may see others as idle too, whose
            results are only on their way."""
            threads = pool.threads(wanted=left)
            for key in pool.stuck() & running.keys():
                stretches.repeat(drop(key))
            stretches.least_seconds = _TURN_SECONDS * threads
            while len(running) < threads and (stretch := stretches.take(running.values())):
                runs = [list(map(work.job, run)) for run in stretches.runs_of(stretch.task)]
                options = task_seconds(threads), stretch.attempt == "alone"
                key, worker, free = f"lmv-{uuid.uuid4().hex}", stretch.worker or free, None
                task = partial(run_task, pool.name, runs, *options)  # Dask would walk arguments
                futures[key] = pool.client.submit(
                    task, key=key, workers=worker, allow_other_workers=bool(worker)
                )
                running[key] = stretch
                completed.add(futures[key])

        while left:
            feed()
            try:
                future = completed.queue.get(timeout=POLL_SECONDS)  # `next` cannot time out
                if future.key not in running:
                    continue
                done = future.result(timeout=_FETCH_SECONDS)
            except queue.Empty:
                continue
            except TimeoutError:  # a slow link, or a worker that died holding the result
                completed.add(future)
                continue
            except KilledWorker:
                done = None
            except Exception as error:
                raise pool.explained(error) from None
            stretch = drop(future.key)
            outcomes = done.outcomes if done else [Outcome.failure(_DIED)]
            if done:
                stretches.resume(stretch, len(outcomes), done.worker, done.seconds, done.crowded)
            elif stretches.isolate(stretch):
                continue
            if outcomes:
                left -= len(outcomes)
                feed(done and done.worker)  # before the disk is waited for
                yield stretch.task.start, outcomes
