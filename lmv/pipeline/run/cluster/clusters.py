"""The cluster that a driver starts, on this machine or from a job queue."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import dask
from distributed import LocalCluster

from lmv.linalg.machine import shared_memory
from lmv.linalg.memory import SHARE, memory_limit
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.cluster.queues import queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler
from lmv.pipeline.run.cluster.scripts import WORKER_SETTINGS

_FOR_SOLVES = 2 / 3  # the rest of the memory is for the workers' caches and the driver
SETTINGS = {
    **WORKER_SETTINGS,
    "distributed.worker.multiprocessing-method": "forkserver",
    # After that, the task is split up and its parts are tried again.
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.worker-ttl": "30m",  # one call into LAPACK can keep a worker silent
    "distributed.scheduler.http.routes": [],
    "distributed.admin.large-graph-warning-threshold": "4GB",
}


class Clusters(ExitStack):
    """Keeps the latest cluster, so that the next study waits for no imports and in no queue."""

    _key: tuple[ClusterConfig, int] | None = None

    def get(self, config: ClusterConfig, cores: int, logs: Path) -> tuple[Any, JobScaler | None]:
        key = config, 0 if config.queued else cores
        if self._key != key:
            self.close()
            self.enter_context(dask.config.set(SETTINGS))
            cluster = queue_cluster(config, logs) if config.queued else _local(config, cores)
            self._cluster: Any = self.enter_context(cluster)
            self._scaler = JobScaler(self._cluster, config, logs) if config.queued else None
            self._key = key
        return self._cluster, self._scaler


def local_workers(cores: int, need: float) -> int:
    """One worker for each core, or as many as can each hold a solve of `need` bytes at once."""
    return max(1, min(cores, int(_FOR_SOLVES * shared_memory() / max(need, 1))))


def _local(config: ClusterConfig, cores: int) -> LocalCluster:
    start_fork_server()
    return LocalCluster(
        n_workers=cores,
        threads_per_worker=1,
        # Not a share of the memory: what a solve may do must not depend on the number of cores.
        memory_limit=int(config.worker_memory or memory_limit()),
        env={SHARE: str(_FOR_SOLVES * shared_memory() / cores)} if cores > 1 else {},
        host="127.0.0.1",
        security=True,  # other users of this machine can reach loopback too
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=None,
        silence_logs=100,
    )
