"""The workers of a run: on this machine, of a running scheduler, or from a job queue."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security
from distributed.system import MEMORY_LIMIT

from lmv.errors import InputError
from lmv.linalg.memory import SHARERS, memory_limit
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.cluster.queues import WORKER_SETTINGS, queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler
from lmv.pipeline.run.cluster.worker import StudySchedulerPlugin, study_plugin
from lmv.pipeline.run.versions import release

POLL_SECONDS = 0.5
_CONNECT_SECONDS = 20
_ANSWER_SECONDS = 60  # after which a silent scheduler counts as gone
_FOR_SOLVES = 2 / 3  # the rest of the memory is for the workers' caches and the driver
_SETTINGS = {
    **WORKER_SETTINGS,
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.scheduler.allowed-failures": 1,  # then the task is taken apart, and tried again
    "distributed.scheduler.worker-ttl": "30m",  # one call into LAPACK can keep a worker silent
    "distributed.scheduler.http.routes": [],
    "distributed.admin.large-graph-warning-threshold": "4GB",
}


class Pool:
    """A cluster whose workers all get the study, whenever they join. `stack` stops it."""

    def __init__(
        self, config: ClusterConfig, cores: int, snapshot: bytes, stack: ExitStack
    ) -> None:
        stack.enter_context(dask.config.set(_SETTINGS))
        if config.type == "scheduler":
            self.client: Any = stack.enter_context(_connect(config))
        else:
            cluster = queue_cluster(config) if config.queued else _local(config, cores)
            self.client = stack.enter_context(Client(stack.enter_context(cluster)))
        self.name, self._patience = f"lmv-{self.client.id}", config.patience
        self._scale = JobScaler(self.client.cluster, config) if config.queued else None
        self._threads, self._polled, self._last_worker = 0, 0.0, time.monotonic()
        try:
            self.client.register_plugin(StudySchedulerPlugin(), name="lmv")
            with suppress(OSError):  # a worker that dies just now does not need it
                plugin = study_plugin(self.name, snapshot, release())
                self.client.register_plugin(plugin, name=self.name)
        except Exception as error:
            raise self.explained(error) from None

    def threads(self, wanted: int) -> int:
        """How many there are. Dask would wait for ever for the first, so this keeps the time."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            if self._scale:
                self._scale(wanted)
            self._threads, self._polled = self.check(), time.monotonic()
        if self._threads:
            self._last_worker = self._polled
        elif self._polled - self._last_worker > self._patience:
            raise InputError(
                f"No worker has come up in {self._patience:g} s. Check that workers start and can "
                "reach the scheduler (`cluster.logs` keeps a queue's output), or raise "
                "`cluster.wait`. Finished solves are kept."
            )
        return self._threads

    def check(self) -> int:
        """The number of threads, unless the scheduler is gone or a worker has refused the study."""
        try:
            threads = self.client.nthreads(callback_timeout=_ANSWER_SECONDS)
            refusals = self.client.sync(
                self.client.scheduler.events, topic=self.name, callback_timeout=_ANSWER_SECONDS
            )
        except Exception as error:  # a lost connection surfaces as many types
            raise InputError(
                f"The scheduler is gone ({type(error).__name__}). Start it again and repeat the "
                "command. Finished solves are kept."
            ) from None
        if refusals:
            raise InputError(
                f"{refusals[0][1]}, and this run has {release()}. Install the same lmv on every "
                "worker, and restart them."
            )
        return sum(threads.values())

    def explained(self, error: Exception) -> InputError:
        self.check()  # which knows the likelier causes
        return InputError(
            f"The cluster could not run a task: {error!r}. The scheduler needs the same lmv as "
            "its workers."
        )


def local_workers(cores: int, need: float) -> int:
    """One for each core, or as many as can each hold a solve of `need` bytes at once."""
    return max(1, min(cores, int(_FOR_SOLVES * MEMORY_LIMIT / max(need, 1))))


def _local(config: ClusterConfig, cores: int) -> LocalCluster:
    start_fork_server()
    return LocalCluster(
        n_workers=cores,
        threads_per_worker=1,
        # Not a share of the memory: what a solve may do must not depend on the number of cores.
        memory_limit=int(config.worker_memory or memory_limit()),
        env={SHARERS: str(cores)},
        host="127.0.0.1",
        security=True,  # other users of this machine can reach loopback too
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address=None,
        silence_logs=100,
    )


def _connect(config: ClusterConfig) -> Client:
    security = None
    if tls := config.tls:
        for file in (tls.ca, tls.cert, tls.key):
            if not Path(file).is_file():
                raise InputError(f"cluster.tls: there is no file {file}. Check the path.")
        security = Security(
            tls_ca_file=tls.ca,
            tls_client_cert=tls.cert,
            tls_client_key=tls.key,
            require_encryption=True,
        )
    try:
        timeout = min(config.patience, _CONNECT_SECONDS)
        return Client(config.address, security=security, timeout=timeout)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"The scheduler at {config.address} cannot be reached: {error}. Check that it runs, "
            "its address, and the TLS files if it uses them."
        ) from None
