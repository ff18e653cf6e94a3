"""Keeping as many jobs in a queue as there is work for."""

import logging
import math
import time
from typing import Any

from distributed import Status

from lmv.errors import InputError
from lmv.pipeline.run.cluster.config import ClusterConfig

_GONE_SECONDS = 15  # longer than a job takes to restart a worker that died
_IDLE_SECONDS = 60
_RETRY_SECONDS = 60


class JobScaler:
    """Dask's adaptive scaling cannot do this. It sees only the tasks in flight, it only logs a
    refusal, and on Slurm it never replaced a cancelled job of two workers.
    """

    def __init__(self, cluster: Any, config: ClusterConfig) -> None:
        self.cluster, self.config = cluster, config
        self.last_seen: dict[str, float] = {}
        self.last_busy: dict[str, float] = {}
        self.next_try, self.has_run = 0.0, False

    def __call__(self, wanted_workers: int) -> None:
        now, jobs = time.monotonic(), set(self.cluster.worker_spec)
        for worker in list(self.cluster.scheduler.workers.values()):
            job = worker.name.rpartition("-")[0] if self.config.cores > 1 else worker.name
            self.last_seen[job], self.has_run = now, True
            if worker.processing or job not in self.last_busy:
                self.last_busy[job] = now
        wanted = min(self.config.jobs, max(1, math.ceil(wanted_workers / self.config.cores)))
        ended = {job for job in jobs if now - self.last_seen.get(job, now) > _GONE_SECONDS}
        jobs -= ended
        spare = [job for job in jobs if now - self.last_busy.get(job, now) > _IDLE_SECONDS]
        ended.update(spare[: max(0, len(jobs) - wanted)])
        for job in ended:  # a later job may get the same name
            del self.last_seen[job], self.last_busy[job]
        if ended:
            self.cluster.sync(self.cluster.scale_down, ended)
        if len(self.cluster.worker_spec) < wanted and now >= self.next_try:
            self._submit(wanted)

    def _submit(self, jobs: int) -> None:
        async def grow() -> None:
            while len(self.cluster.worker_spec) < jobs:
                self.cluster.worker_spec.update(self.cluster.new_worker_spec())
            await self.cluster  # `scale` would only log a refusal

        try:
            self.cluster.sync(grow)
        except (OSError, RuntimeError, ValueError) as error:
            for name, job in list(self.cluster.workers.items()):
                if job.job_id is None:
                    job.status = Status.closed
                    del self.cluster.workers[name], self.cluster.worker_spec[name]
            self.next_try = time.monotonic() + _RETRY_SECONDS
            if self.cluster.workers or self.has_run:  # a limit on jobs, or a passing fault
                logging.getLogger(__name__).warning("A job was refused: %s", error)
                return
            cause = str(error).rpartition("stderr:")[2].strip()
            raise InputError(
                f"The {self.config.type} queue took no job: {cause}. Run lmv where jobs can be "
                "submitted, and check `queue`, `account`, `cores`, `memory` and `walltime`."
            ) from None
