"""Running jobs as Dask tasks, one for each thread at a time, and recording their outcomes."""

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
_TURN_SECONDS = 0.01  # The driver allows itself this long to serve each thread in turn.


def task_seconds(threads: int) -> float:
    """The time after which a task returns the outcomes that it has.

    It is short, so that little is lost when a worker dies. Yet it leaves the driver ample time to
    serve every other thread first.
    """
    return max(2.0, 3 * _TURN_SECONDS * threads)


@dataclass
class Dispatcher:
    """Runs work on a cluster, which it joins when first needed. Closing `stack` leaves it."""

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
        stretches = Stretches(work.runs)
        remaining = len(work.runs)
        pool = self.pool
        running: dict[str, Stretch] = {}
        futures: dict[str, Any] = {}
        completed = as_completed(loop=pool.client.loop)

        def drop(key: str) -> Stretch:
            # The future's finaliser would release it too, but would swallow a Ctrl-C meanwhile.
            futures.pop(key).release()
            return running.pop(key)

        def submit_tasks(free_worker: str | None = None) -> None:
            """Give each thread a task, and the first of them to `free_worker`.

            Dask may take other workers for idle too, whose results are still on their way.
            """
            threads = pool.threads(wanted=remaining)
            for key in pool.stuck() & running.keys():
                stretches.repeat(drop(key))
            stretches.least_seconds = _TURN_SECONDS * threads
            while len(running) < threads and (stretch := stretches.take(running.values())):
                runs = [list(map(work.job, run)) for run in stretches.runs_of(stretch.task)]
                key = f"lmv-{uuid.uuid4().hex}"
                worker = stretch.worker or free_worker
                free_worker = None
                alone = stretch.attempt == "alone"
                # The arguments are bound here, or Dask would traverse all of them.
                task = partial(run_task, pool.name, runs, task_seconds(threads), alone)
                futures[key] = pool.client.submit(
                    task, key=key, workers=worker, allow_other_workers=bool(worker)
                )
                running[key] = stretch
                completed.add(futures[key])

        while remaining:
            submit_tasks()
            try:
                future = completed.queue.get(timeout=POLL_SECONDS)  # `next` cannot time out
                if future.key not in running:
                    continue
                result = future.result(timeout=_FETCH_SECONDS)
            except queue.Empty:
                continue
            except TimeoutError:  # a slow link, or a worker that died holding the result
                completed.add(future)
                continue
            except KilledWorker:
                result = None
            except Exception as error:
                raise pool.explained(error) from None
            stretch = drop(future.key)
            outcomes = result.outcomes if result else [Outcome.failure(_DIED)]
            if result:
                stretches.resume(
                    stretch, len(outcomes), result.worker, result.seconds, result.crowded
                )
            elif stretches.isolate(stretch):
                continue
            if outcomes:
                remaining -= len(outcomes)
                # The worker gets its next task before the driver waits for the disk.
                submit_tasks(result and result.worker)
                yield stretch.task.start, outcomes
