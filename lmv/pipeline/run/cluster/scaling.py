"""Keeping as many jobs in a queue as there is work for."""

import itertools
import logging
import math
import sys
import time
from pathlib import Path
from typing import Any

from distributed import Status

from lmv.errors import InputError
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.deaths import Deaths

_GONE_SECONDS = 15  # longer than a job takes to restart a worker that died
_IDLE_SECONDS = 60  # A job that is idle for this long is released.
_RETRY_SECONDS = 60
_MOST_FAILED_STARTS = 3  # This many jobs in a row may end before they connect.


class JobScaler:
    """Submits and cancels jobs to match the work that is left.

    Dask's adaptive scaling cannot do this. It sees only the tasks in flight, it only logs a
    refusal, and on Slurm it never replaced a cancelled job of two workers.
    """

    def __init__(self, cluster: Any, config: ClusterConfig, logs: Path) -> None:
        self.cluster = cluster
        self.config = config
        self.last_seen: dict[str, float] = {}
        self.last_busy: dict[str, float] = {}
        self.next_try = 0.0
        self.has_run = False
        self.numbers = itertools.count(1)
        self.deaths = Deaths(config.type, logs)
        self.failed_starts = 0
        """How many jobs in a row have ended before a worker connected."""
        self.last_failure = ""

    def __call__(self, wanted_workers: int) -> None:
        now = time.monotonic()
        jobs = set(self.cluster.worker_spec)
        for worker in list(self.cluster.scheduler.workers.values()):
            job = worker.name.rpartition("-")[0] if self.config.cores > 1 else worker.name
            if job not in self.last_seen:
                self.failed_starts = 0
            self.last_seen[job] = now
            self.has_run = True
            if worker.processing or job not in self.last_busy:
                self.last_busy[job] = now
        wanted = min(self.config.jobs, max(1, math.ceil(wanted_workers / self.config.cores)))
        ended = {job for job in jobs if now - self.last_seen.get(job, now) > _GONE_SECONDS}
        ended |= self._ended_unconnected(jobs)
        jobs -= ended
        spare = [job for job in jobs if now - self.last_busy.get(job, now) > _IDLE_SECONDS]
        ended.update(spare[: max(0, len(jobs) - wanted)])
        for job in ended:
            self.last_seen.pop(job, None)
            self.last_busy.pop(job, None)
        if ended:
            self.cluster.sync(self.cluster.scale_down, ended)
        if self.failed_starts >= _MOST_FAILED_STARTS and not self.cluster.worker_spec:
            raise InputError(
                f"{self.failed_starts} jobs in a row ended before a worker connected. "
                f"{self.last_failure}"
                "Check `python`, `prologue` and `interface`. Finished solves are kept."
            )
        if len(self.cluster.worker_spec) < wanted and now >= self.next_try:
            self._submit(wanted)

    def _ended_unconnected(self, jobs: set[str]) -> set[str]:
        """The jobs that ended before a worker connected.

        After a few, none is submitted for a while, since one bad node could fail them all.
        """
        submitted = {name: job.job_id for name, job in list(self.cluster.workers.items())}
        waiting = {
            name: submitted[name] for name in (jobs - self.last_seen.keys()) & submitted.keys()
        }
        dead = self.deaths.among(waiting)
        for cause in dead.values():
            self.last_failure = cause
            self.failed_starts += 1
            if self.failed_starts >= _MOST_FAILED_STARTS:
                self.next_try = time.monotonic() + _RETRY_SECONDS
            if self.last_seen:  # The run goes on, so no error will report this.
                print(f"lmv: {self.last_failure.strip()}", file=sys.stderr)
        return set(dead)

    def _submit(self, jobs: int) -> None:
        async def grow() -> None:
            while len(self.cluster.worker_spec) < jobs:
                # Dask would give a new job the name of one that has ended, whose log is kept.
                self.cluster.worker_spec[f"job{next(self.numbers)}"] = self.cluster.new_spec
            await self.cluster  # `scale` would only log a refusal

        try:
            self.deaths.submitted()
            self.cluster.sync(grow)
        except (OSError, RuntimeError, ValueError) as error:
            for name, job in list(self.cluster.workers.items()):
                if job.job_id is None:
                    job.status = Status.closed
                    del self.cluster.workers[name], self.cluster.worker_spec[name]
            self.next_try = time.monotonic() + _RETRY_SECONDS
            stdout, _, stderr = str(error).rpartition("stdout:")[2].rpartition("stderr:")
            cause = " ".join(f"{stdout} {stderr}".split()).rstrip(".")
            if self.cluster.workers or self.has_run:  # a limit on jobs, or a passing fault
                self.last_failure = f"A job was refused: {cause}."
                logging.getLogger(__name__).warning(self.last_failure)
                return
            raise InputError(
                f"The {self.config.type} queue took no job: {cause}. Run lmv where jobs can be "
                "submitted, and check `queue`, `account`, `cores`, `memory` and `walltime`."
            ) from None
