"""Workers as jobs of Slurm, PBS, SGE or LSF: their scheduler, their submission and their keys."""

import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dask_jobqueue
from distributed import Scheduler, Security

from lmv.errors import InputError
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.scripts import job_options, opening_lines
from lmv.pipeline.run.cluster.site import Site


class _StrictScheduler(Scheduler):
    """Counts a worker's retirement as a failure of its tasks.

    Dask does not, so a setting that outlasts the wall time would restart for ever.
    """

    async def remove_worker(self, *args: Any, **keywords: Any) -> Any:
        keywords["expected"] = False
        return await super().remove_worker(*args, **keywords)


@contextmanager
def queue_cluster(config: ClusterConfig, logs: Path) -> Iterator[Any]:
    """A scheduler behind TLS, with keys made for this run and no job yet."""
    security = Security.temporary()
    site = Site(config.type)
    if overruled := site.overruled():
        print(f"lmv sets these itself, not jobqueue.yaml: {', '.join(overruled)}.", file=sys.stderr)
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        options = job_options(config, site, stack.enter_context(_key_lines(config, security)))
        try:
            cluster = _cluster_type(config.type, logs.absolute())(
                security=security,
                scheduler_cls=_StrictScheduler,
                scheduler_options=_scheduler_options(config, site),
                silence_logs=100,
                **options,
            )
        except (RuntimeError, ValueError, TypeError) as error:
            cause: BaseException = error
            while earlier := cause.__cause__ or cause.__context__:  # Dask fails again as it closes
                cause = earlier
            raise InputError(
                f"The scheduler cannot start: {str(cause).rstrip('.')}. Check `cluster.scheduler`, "
                "`cluster.interface` and the site's jobqueue.yaml."
            ) from None
        yield stack.enter_context(cluster)


def _scheduler_options(config: ClusterConfig, site: Site) -> dict[str, Any]:
    given = {key: value for key, value in asdict(config.scheduler).items() if value is not None}
    replaced = {"interface", "host"} if given.keys() & {"interface", "host"} else set()
    options = {k: v for k, v in site.scheduler_options.items() if k not in replaced} | given
    for key, scheme in (("host", ""), ("contact_address", "tls://")):
        if options.get(key):  # an address that starts with tcp:// would turn TLS off
            options[key] = scheme + str(options[key]).rpartition("://")[2]
    return options | {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


def _cluster_type(queue: str, logs: Path) -> Any:
    base = getattr(dask_jobqueue, f"{queue.upper()}Cluster")

    class QueueJob(base.job_cls):  # type: ignore[misc, name-defined]
        def job_script(self) -> str:
            # A queue reads no directive after the first command.
            script: str = super().job_script()
            at = re.search(r"^[^#\n]", script, re.M).start()  # type: ignore[union-attr]
            return "\n".join([script[:at], *opening_lines(logs / str(self.name)), script[at:]])

        @contextmanager
        def job_file(self) -> Iterator[str]:
            # dask-jobqueue's file is readable by all, and this one may hold the keys.
            with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
                file.write(self.job_script())
                file.flush()
                yield file.name

        async def _submit_job(self, script: str) -> Any:
            if queue != "lsf":
                return await super()._submit_job(script)
            with Path(script).open() as file:  # dask-jobqueue would discard bsub's error text.
                return await self._call([self.submit_command], stdin=file)

    class Cluster(base):  # type: ignore[misc, valid-type]
        job_cls = QueueJob

        def _get_worker_security(self, security: Security) -> None:
            """Do nothing: the script hands the keys over, so no shared folder is needed."""

    return Cluster


@contextmanager
def _key_lines(config: ClusterConfig, security: Any) -> Iterator[list[str]]:
    """Script lines after which $LMV_KEYS is a folder with the keys, which only the user reads."""
    files = {"cert.pem": security.tls_worker_cert, "key.pem": security.tls_worker_key}
    if config.type == "slurm":  # the other queues may show a job's script to other users
        writes = [f'printf %s {shlex.quote(v)} > "$LMV_KEYS/{k}"' for k, v in files.items()]
        yield ["umask 077", "LMV_KEYS=$(mktemp -d)", 'LMV_OWN_KEYS="$LMV_KEYS"', *writes]
        return
    parent = Path(config.keys).expanduser().absolute()
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="keys-", dir=parent) as folder:
        for name, text in files.items():
            Path(folder, name).touch(0o600)
            Path(folder, name).write_text(text)
        yield [f"LMV_KEYS={shlex.quote(folder)}"]
