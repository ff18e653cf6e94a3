"""What runs on a worker. It gets the study and its data once, and then only settings' numbers."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from lmv.linalg.memory import default_to
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.jobs import Job, Jobs, Outcome

TASK_SECONDS = 2.0
"""A task hands in what it has after this long, so that little is lost with a worker."""

_installed: dict[str, tuple[Snapshot, threading.local]] = {}


def install(token: str, snapshot: bytes, dask_worker: Any) -> None:
    if limit := dask_worker.memory_manager.memory_limit:
        default_to(limit)
    _installed[token] = Snapshot.unpacked(snapshot), threading.local()


def uninstall(token: str) -> None:
    _installed.pop(token, None)


def run_task(token: str, runs: Sequence[Sequence[Job]]) -> list[Outcome]:
    """The outcomes of the first runs of jobs, as many as there is time for."""
    snapshot, own = _installed[token]
    if not hasattr(own, "jobs"):  # preparations are not safe to share between threads
        own.jobs = Jobs(snapshot.cases())
    deadline = time.monotonic() + TASK_SECONDS
    outcomes: list[Outcome] = []
    for run in runs:
        outcomes += map(own.jobs.run, run)
        if time.monotonic() > deadline:
            break
    return outcomes
