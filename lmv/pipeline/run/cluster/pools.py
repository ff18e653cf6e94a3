"""The workers of a study: on this machine, of a running scheduler, or from a job queue."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Security

from lmv.errors import InputError
from lmv.pipeline.run.cluster.clusters import SETTINGS, Clusters
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.scheduler import StudySchedulerPlugin
from lmv.pipeline.run.cluster.worker import study_plugin
from lmv.pipeline.run.versions import release
from lmv.pipeline.run.workspace import Workspace

POLL_SECONDS = 0.5
_CONNECT_SECONDS = 20
_ANSWER_SECONDS = 60  # A scheduler that is silent for this long counts as gone.
_STUCK_SECONDS = 6  # This is longer than a worker takes to report that a task has begun.
_PIECE_BYTES = 2**18


class Pool:
    """A cluster whose workers can fetch the study whenever they join. Closing `stack` leaves it."""

    def __init__(
        self,
        config: ClusterConfig,
        cores: int,
        workspace: Workspace,
        stack: ExitStack,
        clusters: Clusters,
    ) -> None:
        self._scaler = None
        if config.type == "scheduler":
            stack.enter_context(dask.config.set(SETTINGS))
            self.client: Any = stack.enter_context(_connect(config))
        else:
            cluster, self._scaler = clusters.get(config, cores, workspace.job_logs)
            self.client = stack.enter_context(Client(cluster))
        self.name = f"lmv-{self.client.id}"
        self._wait_seconds = config.wait_seconds
        self._threads = 0
        self._polled = 0.0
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
        """How many threads can work. It gives up if none comes, where Dask would wait for ever."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            if self._scaler:
                self._scaler(wanted)
            self._threads = self.check()
            self._polled = time.monotonic()
        if self._threads:
            self._last_worker = self._polled
        elif self._polled - self._last_worker > self._wait_seconds:
            raise InputError(f"{self._why_idle()} Finished solves are kept.")
        return self._threads

    def _why_idle(self) -> str:
        if self._paused:
            return (
                f"Every worker has been paused for {self._wait_seconds:g} s, which Dask does "
                f"near the memory limit: {', '.join(self._paused[:5])}. Restart them, or give "
                "them more."
            )
        failure = self._scaler and self._scaler.last_failure
        return (
            f"No worker has come up in {self._wait_seconds:g} s. Check that workers start and can "
            f"reach the scheduler, or raise `cluster.wait`.{f' {failure}' if failure else ''}"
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
        now = time.monotonic()
        self._paused = state["paused"]
        self._stuck_since = {key: self._stuck_since.get(key, now) for key in state["stuck"]}
        return int(state["threads"])

    def explained(self, error: Exception) -> InputError:
        self.check()  # This raises first if it finds a likelier cause.
        return InputError(
            f"The cluster could not run a task: {error!r}. The scheduler needs the same lmv as "
            "its workers."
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
        timeout = min(config.wait_seconds, _CONNECT_SECONDS)
        return Client(config.address, security=security, timeout=timeout)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"The scheduler at {config.address} cannot be reached: {error}. Check that it runs, "
            "its address, and the TLS files if it uses them."
        ) from None
