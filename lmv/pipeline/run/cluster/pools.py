"""The workers of a run: on this machine, of a running scheduler, or from a job queue."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Security

from lmv.errors import InputError
from lmv.linalg.machine import shared_memory
from lmv.linalg.memory import SHARE, memory_limit
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.cluster.queues import queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler
from lmv.pipeline.run.cluster.scheduler import StudySchedulerPlugin
from lmv.pipeline.run.cluster.scripts import WORKER_SETTINGS
from lmv.pipeline.run.cluster.worker import study_plugin
from lmv.pipeline.run.versions import release
from lmv.pipeline.run.workspace import Workspace

POLL_SECONDS = 0.5
_CONNECT_SECONDS = 20
_ANSWER_SECONDS = 60  # after which a silent scheduler counts as gone
_STUCK_SECONDS = 6  # longer than a worker takes to report that a task has begun
_PIECE_BYTES = 2**18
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
    """A cluster whose workers can all fetch the study, whenever they join. `stack` stops it."""

    def __init__(
        self, config: ClusterConfig, cores: int, workspace: Workspace, stack: ExitStack
    ) -> None:
        job_logs = workspace.job_logs
        stack.enter_context(dask.config.set(_SETTINGS))
        if config.type == "scheduler":
            self.client: Any = stack.enter_context(_connect(config))
        else:
            cluster = queue_cluster(config, job_logs) if config.queued else _local(config, cores)
            self.client = stack.enter_context(Client(stack.enter_context(cluster)))
        self.name, self._patience = f"lmv-{self.client.id}", config.patience
        self._scale = JobScaler(self.client.cluster, config, job_logs) if config.queued else None
        self._threads, self._polled = 0, 0.0
        self._paused: list[str] = []
        self._stuck_since: dict[str, float] = {}
        try:
            self.client.register_plugin(StudySchedulerPlugin(), name="lmv")
            for dataset in workspace.datasets(due=True):
                with workspace.part(dataset).snapshot.open("rb") as file:
                    for at, piece in enumerate(iter(partial(file.read, _PIECE_BYTES), b"")):
                        self.client.set_metadata([self.name, f"{at} {dataset}"], piece)
            with suppress(OSError):  # a worker that dies just now does not need it
                self.client.register_plugin(study_plugin(self.name, release()), name=self.name)
        except FileNotFoundError:
            raise
        except Exception as error:
            raise self.explained(error) from None
        self._last_worker = time.monotonic()

    def threads(self, wanted: int) -> int:
        """How many can work. Dask would wait for ever for the first, so this keeps the time."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            if self._scale:
                self._scale(wanted)
            self._threads, self._polled = self.check(), time.monotonic()
        if self._threads:
            self._last_worker = self._polled
        elif self._polled - self._last_worker > self._patience:
            raise InputError(f"{self._why_idle()} Finished solves are kept.")
        return self._threads

    def _why_idle(self) -> str:
        if self._paused:
            return (
                f"Every worker has been paused for {self._patience:g} s, which Dask does near the "
                f"memory limit: {', '.join(self._paused[:5])}. Restart them, or give them more."
            )
        death = self._scale and self._scale.last_death
        return (
            f"No worker has come up in {self._patience:g} s. Check that workers start and can "
            f"reach the scheduler, or raise `cluster.wait`.{f' {death}' if death else ''}"
        )

    def stuck(self) -> set[str]:
        """The tasks that wait on a paused worker, from where Dask may never move them."""
        return {
            k for k, since in self._stuck_since.items() if self._polled - since > _STUCK_SECONDS
        }

    def check(self) -> int:
        """The number of threads, unless the scheduler is gone or a worker has refused the study."""
        try:
            ask = self.client.scheduler.lmv_state
            state = self.client.sync(ask, run=self.name, callback_timeout=_ANSWER_SECONDS)
        except Exception as error:  # a lost connection surfaces as many types
            raise InputError(
                f"The scheduler is gone, or lacks this lmv ({type(error).__name__}). Start it "
                "again and repeat the command. Finished solves are kept."
            ) from None
        for refusal in state["refusals"]:
            raise InputError(
                f"{refusal}, and this run has {release()}. Install the same lmv on every "
                "worker, and restart them."
            )
        now, self._paused = time.monotonic(), state["paused"]
        self._stuck_since = {key: self._stuck_since.get(key, now) for key in state["stuck"]}
        return int(state["threads"])

    def explained(self, error: Exception) -> InputError:
        self.check()  # which knows the likelier causes
        return InputError(
            f"The cluster could not run a task: {error!r}. The scheduler needs the same lmv as "
            "its workers."
        )


def local_workers(cores: int, need: float) -> int:
    """One for each core, or as many as can each hold a solve of `need` bytes at once."""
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
