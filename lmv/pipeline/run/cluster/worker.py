"""What runs on the cluster. A worker gets the study's data once, and then only settings' numbers.

A scheduler imports this in any thread, so it must not import dask_jobqueue, which sets a signal.
"""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from lmv.pipeline.run.jobs import Job, Jobs, Outcome

TASK_SECONDS = 2.0
"""A task hands in what it has after this long, so that little is lost with a worker."""


def study_plugin(name: str, packed: bytes, wanted_release: str) -> WorkerPlugin:
    """A worker that cannot take the study says why, in an event under the plugin's name."""

    # A local class travels as code, so that a worker with no lmv or an older one can answer too.
    @dataclass
    class StudyPlugin(WorkerPlugin):
        snapshot: Any

        async def setup(self, worker: Any) -> None:
            try:
                from lmv.linalg.memory import default_to
                from lmv.pipeline.data.snapshot import Snapshot
                from lmv.pipeline.run.versions import release

                if release() == wanted_release:
                    if limit := worker.memory_manager.memory_limit:
                        default_to(limit)
                    self.snapshot, self.thread = Snapshot.unpacked(self.snapshot), threading.local()
                    return
                fault = f"has {release()}"
            except ImportError as error:
                fault = f"has no usable lmv ({error!r})"
            except Exception as error:
                fault = f"refused the data ({error!r})"
            refusal = f"The worker {worker.name!r} at {worker.address} {fault}"
            await worker.scheduler.log_event(topic=name, msg=refusal)

    return StudyPlugin(packed)


class StudySchedulerPlugin(SchedulerPlugin):
    idempotent = True  # one serves all runs

    async def start(self, scheduler: Any) -> None:
        self.tasks = scheduler.tasks

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        """Once all workers are gone, Dask waits for a task's preferred one, though it is dead."""
        if finish == "no-worker" and str(key).startswith("lmv-"):
            self.tasks[key].worker_restrictions = None

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Takes a study off a cluster that outlives its driver, even one that was killed."""
        if (name := f"lmv-{client}") in scheduler.worker_plugins:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)


def run_task(plugin_name: str, runs: Sequence[Sequence[Job]]) -> tuple[str, list[Outcome]]:
    """The worker's address, and the outcomes of as many of the runs as there is time for."""
    worker: Any = get_worker()
    plugin = worker.plugins[plugin_name]
    if not hasattr(plugin.thread, "jobs"):  # preparations are not safe to share between threads
        plugin.thread.jobs = Jobs(plugin.snapshot.cases())
    deadline = time.monotonic() + TASK_SECONDS
    outcomes: list[Outcome] = []
    for run in runs:
        outcomes += map(plugin.thread.jobs.run, run)
        if time.monotonic() > deadline:
            break
    return worker.address, outcomes
