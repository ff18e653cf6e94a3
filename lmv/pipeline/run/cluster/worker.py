"""What runs on a worker. It fetches a data set when it first needs it, and then gets only numbers.

A scheduler imports this in any thread, so it must not import dask_jobqueue, which sets a signal.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from distributed import WorkerPlugin, get_worker
from distributed.utils import sync
from distributed.utils_comm import retry

from lmv.linalg.cache import Cache
from lmv.linalg.memory import Crowded
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.jobs import Job, Jobs, Outcome


def study_plugin(name: str, wanted_release: str) -> WorkerPlugin:
    """A worker that cannot take the study says why, in an event under the plugin's name."""

    # A local class travels as code, so that a worker with no lmv or an older one can answer too.
    class StudyPlugin(WorkerPlugin):
        async def setup(self, worker: Any) -> None:
            try:
                from lmv.pipeline.run.versions import release

                if release() == wanted_release:
                    from lmv.linalg.memory import cap_at
                    from lmv.pipeline.run.cluster.worker import Holdings

                    cap_at(worker.memory_manager.memory_limit)
                    self.holdings = Holdings(worker, name)
                    return
                fault = f"has {release()}"
            except Exception as error:
                fault = f"has no usable lmv ({error!r})"
            refusal = f"The worker {worker.name!r} at {worker.address} {fault}"
            await worker.scheduler.log_event(topic=name, msg=refusal)

    return StudyPlugin()


class Holdings:
    """The latest data set of a run, and what each thread has built from it."""

    def __init__(self, worker: Any, run: str) -> None:
        self._worker, self._run, self._fetching = worker, run, threading.Lock()
        self._shared, self._thread = Cache(entries=1), threading.local()

    def jobs(self, dataset: str) -> Jobs:
        thread = self._thread  # preparations are not safe to share between threads
        if getattr(thread, "dataset", None) != dataset:
            thread.dataset = thread.jobs = None
            with self._fetching:
                snapshot = self._shared(self._fetch, dataset)
            thread.jobs, thread.dataset = Jobs(snapshot), dataset
        jobs: Jobs = thread.jobs
        return jobs

    def _fetch(self, dataset: str) -> Snapshot:
        """Piece by piece, or the scheduler would hold a copy for each worker that asks."""

        async def pieces() -> list[bytes]:
            found: list[bytes] = []
            while True:
                keys = [self._run, f"{len(found)} {dataset}"]
                ask = partial(self._worker.scheduler.get_metadata, keys=keys, default=b"")
                if not (piece := await retry(ask, count=3, delay_min=1, delay_max=10)):
                    return found
                found.append(piece)

        return Snapshot.unpacked(b"".join(sync(self._worker.loop, pieces)))


class Done(NamedTuple):
    """What a task hands in."""

    worker: str
    outcomes: list[Outcome]
    seconds: float
    crowded: bool
    """Whether the next job needs the memory of the machine's other workers."""


def run_task(run: str, runs: Sequence[Sequence[Job]], seconds: float, alone: bool) -> Done:
    """As many of the runs as there is time for."""
    worker: Any = get_worker()
    holdings, began = worker.plugins[run].holdings, time.monotonic()
    outcomes: list[Outcome] = []
    crowded = True
    with suppress(Crowded):
        for jobs in runs:
            for job in jobs:
                outcomes.append(holdings.jobs(job.dataset).run(job, alone))
            if time.monotonic() > began + seconds:
                break
        crowded = False
    return Done(worker.address, outcomes, time.monotonic() - began, crowded)
