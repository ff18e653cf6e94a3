"""The three places to run: this machine, a running scheduler, and a job queue."""

from collections.abc import Callable, Iterator, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import dask
from distributed import Client, LocalCluster, Security

from lmv.errors import InputError
from lmv.linalg.memory import SHARERS, memory_limit
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.cluster.queues import WORKER_SETTINGS, queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler

_CONNECT_SECONDS = 20
_SETTINGS = {
    **WORKER_SETTINGS,
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.scheduler.allowed-failures": 0,  # the backlog decides what is tried again
    "distributed.scheduler.worker-ttl": "30m",  # one call into LAPACK can keep a worker silent
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.http.routes": [],
    "distributed.admin.large-graph-warning-threshold": "4GB",
}


@dataclass(frozen=True)
class Pool:
    client: Client
    scale: Callable[[int, Set[str]], None] = lambda _wanted, _busy: None
    """Told how many workers could be kept busy, and the addresses of those that are."""


@contextmanager
def open_pool(config: ClusterConfig, cores: int) -> Iterator[Pool]:
    with dask.config.set(_SETTINGS), ExitStack() as stack:
        if config.type == "scheduler":
            yield Pool(stack.enter_context(_connect(config)))
        elif config.queued:
            cluster = stack.enter_context(queue_cluster(config))
            client = stack.enter_context(Client(cluster))
            yield Pool(client, JobScaler(cluster, config))
        else:
            cluster = stack.enter_context(_local(config, cores))
            yield Pool(stack.enter_context(Client(cluster)))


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
