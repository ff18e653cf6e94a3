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

    # A local class is pickled as code, so a worker with no lmv or an older one can answer too.
    class StudyPlugin(WorkerPlugin):
        async def setup(self, worker: Any) -> None:
            try:
                from lmv.pipeline.run.versions import release

                if release() == wanted_release:
                    from lmv.linalg.memory import cap_at
                    from lmv.pipeline.run.cluster.worker import WorkerData

                    cap_at(worker.memory_manager.memory_limit)
                    self.data = WorkerData(worker, name)
                    return
                fault = f"has {release()}"
            except Exception as error:
                fault = f"has no usable lmv ({error!r})"
            refusal = f"The worker {worker.name!r} at {worker.address} {fault}"
            await worker.scheduler.log_event(topic=name, msg=refusal)

    return StudyPlugin()


class WorkerData:
    """The latest data set of a run, and what each thread has built from it."""

    def __init__(self, worker: Any, run: str) -> None:
        self._worker = worker
        self._run = run
        self._fetching = threading.Lock()
        self._shared = Cache(entries=1)
        self._thread = threading.local()

    def jobs(self, dataset: str) -> Jobs:
        thread = self._thread  # preparations are not safe to share between threads
        if getattr(thread, "dataset", None) != dataset:
            thread.dataset = thread.jobs = None
            with self._fetching:
                snapshot = self._shared(self._fetch, dataset)
            thread.jobs = Jobs(snapshot)
            thread.dataset = dataset
        jobs: Jobs = thread.jobs
        return jobs

    def _fetch(self, dataset: str) -> Snapshot:
        """Fetch it in pieces, or the scheduler would hold a copy for each worker that asks."""

        async def pieces() -> list[bytes]:
            received: list[bytes] = []
            while True:
                keys = [self._run, f"{len(received)} {dataset}"]
                ask = partial(self._worker.scheduler.get_metadata, keys=keys, default=b"")
                piece = await retry(ask, count=3, delay_min=1, delay_max=10)
                if not piece:
                    return received
                received.append(piece)

        return Snapshot.unpacked(b"".join(sync(self._worker.loop, pieces)))


class TaskResult(NamedTuple):
    """What a task returns to the driver."""

    worker: str
    outcomes: list[Outcome]
    seconds: float
    crowded: bool
    """Whether the next job needs the memory of the machine's other workers."""


def run_task(run: str, runs: Sequence[Sequence[Job]], seconds: float, alone: bool) -> TaskResult:
    """Do as many of the runs of jobs as there is time for."""
    worker: Any = get_worker()
    data = worker.plugins[run].data
    began = time.monotonic()
    outcomes: list[Outcome] = []
    crowded = True
    with suppress(Crowded):
        for jobs in runs:
            for job in jobs:
                outcomes.append(data.jobs(job.dataset).run(job, alone))
            if time.monotonic() > began + seconds:
                break
        crowded = False
    return TaskResult(worker.address, outcomes, time.monotonic() - began, crowded)
