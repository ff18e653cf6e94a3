"""Workers as jobs of Slurm, PBS, SGE or LSF: their scripts and their keys."""

import math
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask_jobqueue
from distributed import Scheduler, Security

from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.forks import ONE_THREAD

WORKER_SETTINGS: dict[str, Any] = {
    # A solve's memory cannot be spilled, so a worker that paused for it would wait for ever.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.http.routes": [],
    # Monitoring takes processor time from the solves, and nothing shows its results.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.worker.memory.monitor-interval": "250ms",
}


class _BlamingScheduler(Scheduler):
    """Dask forgives a retirement, so a setting longer than the wall time would restart for ever."""

    async def remove_worker(self, *args: Any, **keywords: Any) -> Any:
        keywords["expected"] = False
        return await super().remove_worker(*args, **keywords)


@contextmanager
def queue_cluster(config: ClusterConfig) -> Iterator[Any]:
    """A scheduler behind TLS, with keys made for this run and no job yet."""
    security = Security.temporary()
    with (
        _key_lines(config, security) as lines,
        _cluster_type(config.type)(
            security=security,
            scheduler_cls=_BlamingScheduler,
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=100,
            **_options(config, lines),
        ) as cluster,
    ):
        yield cluster


def _cluster_type(queue: str) -> Any:
    usual = getattr(dask_jobqueue, f"{queue.upper()}Cluster")

    class QueueJob(usual.job_cls):  # type: ignore[misc, name-defined]
        @contextmanager
        def job_file(self) -> Iterator[str]:
            # The usual file is readable by all, and this one may hold the keys.
            with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
                file.write(self.job_script())
                file.flush()
                yield file.name

    class Cluster(usual):  # type: ignore[misc, valid-type]
        job_cls = QueueJob

        def _get_worker_security(self, security: Security) -> None:
            """The script's own lines hand the keys over; the usual way needs a shared folder."""

    return Cluster


@contextmanager
def _key_lines(config: ClusterConfig, security: Any) -> Iterator[list[str]]:
    """Script lines after which $LMV_KEYS is a folder with the keys, which only the user reads."""
    files = {"cert.pem": security.tls_worker_cert, "key.pem": security.tls_worker_key}
    if config.type == "slurm":  # the other queues may show a job's script to other users
        writes = [f'printf %s {shlex.quote(v)} > "$LMV_KEYS/{k}"' for k, v in files.items()]
        yield ["umask 077", "LMV_KEYS=$(mktemp -d)", "trap 'rm -rf \"$LMV_KEYS\"' EXIT", *writes]
        return
    parent = Path(config.keys).expanduser().absolute()
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="keys-", dir=parent) as folder:
        for name, text in files.items():
            Path(folder, name).touch(0o600)
            Path(folder, name).write_text(text)
        yield [f"LMV_KEYS={shlex.quote(folder)}"]


def _options(config: ClusterConfig, key_lines: list[str]) -> dict[str, Any]:
    settings = {f"DASK_{k.upper().replace('.', '__')}": v for k, v in WORKER_SETTINGS.items()}
    exports = [f"export {k}={shlex.quote(str(v))}" for k, v in (ONE_THREAD | settings).items()]
    margin = min(config.wall_seconds // 5, 300)
    options: dict[str, Any] = {
        "job_name": "lmv",
        "queue": config.queue,
        "cores": config.cores,
        "processes": config.cores,
        "memory": f"{config.job_memory}B",
        "walltime": config.walltime,
        "interface": config.interface,
        "python": shlex.quote(config.python or sys.executable),
        "job_script_prologue": [*config.prologue, *exports, *key_lines],
        "job_extra_directives": [*_log_directives(config), *config.directives],
        "worker_extra_args": [
            f"--lifetime {config.wall_seconds - margin}s --lifetime-stagger {margin // 4}s",
            "--no-dashboard --dashboard-address 127.0.0.1:0",
            '--tls-ca-file "$LMV_KEYS/cert.pem" --tls-cert "$LMV_KEYS/cert.pem"',
            '--tls-key "$LMV_KEYS/key.pem"',
        ],
        "account" if config.type in ("slurm", "pbs") else "project": config.account,
    }
    if config.type == "lsf":
        minutes = math.ceil(config.wall_seconds / 60)
        options |= {"walltime": f"{minutes // 60}:{minutes % 60:02}", "use_stdin": True}
    if config.type == "sge":
        parallel = config.cores > 1 and not any("-pe " in line for line in config.directives)
        options["resource_spec"] = (
            f"mem_free={math.ceil(config.job_memory / config.cores / 2**20)}M"
        )
        options["job_extra_directives"] += ["-S /bin/bash", *[f"-pe smp {config.cores}"] * parallel]
    return options


def _log_directives(config: ClusterConfig) -> list[str]:
    """No log by default, since a job fails on a node that lacks its log folder."""
    target = "/dev/null"
    if config.logs:
        folder = Path(config.logs).expanduser().absolute()
        folder.mkdir(parents=True, exist_ok=True)
        name = {"slurm": "lmv-%j.log", "lsf": "lmv-%J.log"}.get(config.type, "")
        target = f'"{folder}/{name}"'
    return [f"-o {target}", f"-e {target}"]
