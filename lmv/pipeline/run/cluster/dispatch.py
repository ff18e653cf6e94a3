"""Feeding jobs to the workers, one task a thread at a time, and landing what comes back."""

import itertools
import queue
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from distributed import KilledWorker

from lmv.arrays import Indices
from lmv.errors import InputError
from lmv.pipeline.run.cluster.backlog import DEATHS, Backlog, Batch
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.crew import POLL_SECONDS, Crew, Slot
from lmv.pipeline.run.cluster.pools import open_pool
from lmv.pipeline.run.cluster.progress import progress
from lmv.pipeline.run.cluster.worker import run_task
from lmv.pipeline.run.jobs import Job, Outcome

_FETCH_SECONDS = 30
_DIED = (
    f"Its worker died {DEATHS} times, the last with nothing else running. It most likely ran out "
    "of memory or wall time. Give workers more of either, or make the setting smaller."
)


@dataclass(frozen=True, eq=False)
class Work:
    title: str
    runs: Indices
    """A number for each job, in rising order. Jobs with one number run together."""
    job: Callable[[int], Job]
    land: Callable[[slice, list[Outcome]], None]


class Dispatcher:
    """Starts the cluster when there first is work for it. `stack` stops it."""

    def __init__(
        self, name: str, config: ClusterConfig, cores: int, snapshot: bytes, stack: ExitStack
    ) -> None:
        self.name, self.config, self.cores = name, config, cores
        self._snapshot, self._stack = snapshot, stack

    @cached_property
    def crew(self) -> Crew:
        pool = self._stack.enter_context(open_pool(self.config, self.cores))
        crew = Crew(pool, self._snapshot, self.config.patience)
        self._stack.callback(crew.dismiss)
        return crew

    def capacity(self) -> int:
        """How many tasks can run at once."""
        if self.config.type == "scheduler":
            return max(sum(self.crew.client.nthreads().values()), self.cores)
        return self.config.jobs * self.config.cores if self.config.queued else self.cores

    def run(self, work: Work) -> None:
        with progress(f"{self.name}: {work.title}", len(work.runs)) as advance:
            _Round(self.crew, work, advance).run()


class _Round:
    def __init__(self, crew: Crew, work: Work, advance: Callable[[int], None]) -> None:
        self.crew, self.work, self.advance = crew, work, advance
        self.backlog = Backlog(work.runs)
        self.running: dict[Slot, tuple[Any, Batch]] = {}
        self.ended: queue.SimpleQueue[Slot] = queue.SimpleQueue()

    def run(self) -> None:
        while waiting := len(self.backlog) + len(self.running):
            self.crew.refresh(waiting, self.running.keys())
            for slot in self.running.keys() - self.crew.slots:
                self._lost(slot)
            for slot in self.crew.slots - self.running.keys():
                self._feed(slot)
            with suppress(queue.Empty):
                self._collect(self.ended.get(timeout=POLL_SECONDS))

    def _feed(self, slot: Slot) -> None:
        if any(batch.alone for _, batch in self.running.values()):
            return
        if batch := self.backlog.take(slot, self.crew.slots, all_idle=not self.running):
            together = itertools.groupby(batch.jobs, self.work.runs.__getitem__)
            runs = [list(map(self.work.job, jobs)) for _, jobs in together]
            # Pinned, so that a lane stays with the worker that holds its preparation. As one
            # opaque callable, so that Dask does not walk through the jobs.
            future = self.crew.client.submit(
                partial(run_task, self.crew.token, runs),
                key=f"lmv-{uuid.uuid4().hex}",
                workers=[slot[0]],
            )
            future.add_done_callback(lambda _: self.ended.put(slot))
            self.running[slot] = future, batch

    def _collect(self, slot: Slot) -> None:
        if slot not in self.running:
            return
        future, batch = self.running[slot]
        try:
            outcomes = future.result(timeout=_FETCH_SECONDS)
        except TimeoutError:  # a slow link, or a worker that died holding the result
            self.ended.put(slot)
        except (KilledWorker, CancelledError):
            self.crew.lose(slot[0])
        except Exception as error:
            raise InputError(
                f"The cluster could not run a task: {error!r}. The scheduler needs the same lmv "
                "as its workers."
            ) from None
        else:
            del self.running[slot]
            self.backlog.finished(slot, batch, len(outcomes))
            self._feed(slot)  # before the disk is waited for
            self._land(batch, outcomes)

    def _lost(self, slot: Slot) -> None:
        _, batch = self.running.pop(slot)  # dropping the future cancels its task
        if not self.backlog.died(batch):
            self._land(batch, [Outcome.failure(_DIED)])

    def _land(self, batch: Batch, outcomes: list[Outcome]) -> None:
        self.work.land(slice(batch.jobs.start, batch.jobs.start + len(outcomes)), outcomes)
        self.advance(len(outcomes))
