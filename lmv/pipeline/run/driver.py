"""The process that drives the cluster. It solves the studies that `link` sends, one by one."""

import argparse
import logging
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from lmv.errors import InputError, plain_errors
from lmv.imports import frozen_imports
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.workspace import Workspace

if TYPE_CHECKING:
    from lmv.pipeline.run.cluster.clusters import Clusters

_GRACE_SECONDS = 10


def solve(workspace: Workspace, cluster: dict[str, Any], cores: int, clusters: "Clusters") -> None:
    from lmv.pipeline.run.cluster.clusters import local_workers
    from lmv.pipeline.run.cluster.config import ClusterConfig
    from lmv.pipeline.run.cluster.dispatch import Dispatcher
    from lmv.pipeline.run.sweeping import due_sweeps, run_together

    config = ClusterConfig.read(cluster)
    sweeps = due_sweeps(workspace)
    need = max((sweep.need for sweep in sweeps.values()), default=0)
    workers = local_workers(cores, need) if config.type == "local" else cores
    if workers < cores:
        print(
            f"{workspace.name}: a solve takes up to {need / 1e9:,.1f} GB, so the memory "
            f"has room for {workers} of the {cores} workers.",
            file=sys.stderr,
        )
        cores = workers
    with ExitStack() as stack:
        run_together(list(sweeps.values()), Dispatcher(workspace, config, cores, stack, clusters))
    failures = [
        f"{name or workspace.name}: every setting failed, so no store was written. The first "
        f"({sweep.study.describe(0) or 'the only one'}) said: "
        f"{sweep.journal.record(sweep.selection.entries[0])['message']}"
        for name, sweep in sweeps.items()
        if not sweep.selection.succeeded.any()
    ]
    if len(failures) == len(workspace.datasets()):
        raise InputError("\n".join(failures))
    for failure in failures:
        print(f"lmv: {failure}", file=sys.stderr)


def _end_with(link: "Connection[Any, Any]", workspace: Workspace, done: threading.Event) -> None:
    """End this process if Snakemake has died or the results folder is gone.

    Nothing is sent during a solve, so a link that can be read has been closed.
    """
    while not done.wait(0.2):
        if (link.poll() or workspace.is_gone()) and not done.is_set():
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_GRACE_SECONDS)
            os._exit(1)


def serve(link: "Connection[Any, Any]") -> None:
    with frozen_imports():
        import lmv.pipeline.run.sweeping  # noqa: F401
        from lmv.pipeline.run.cluster.clusters import Clusters

    with Clusters() as clusters:
        while True:
            try:
                folder, log, cores, cluster = link.recv()
            except EOFError:
                return
            workspace = Workspace.of_folder(folder)
            done = threading.Event()
            threading.Thread(target=_end_with, args=[link, workspace, done], daemon=True).start()
            with workspace.intact(), workspace.lock_step():
                form = "%(asctime)s %(name)s: %(message)s"
                logging.basicConfig(filename=log, format=form, force=True)
                solve(workspace, cluster, cores, clusters)
                workspace.marker("solve").touch()
            done.set()
            link.send("")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("link", type=int)
    parser.add_argument("--local", action="store_true")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that queued jobs are cancelled
    # A cluster that is stopped while it starts fails to close at exit.
    sys.unraisablehook = lambda fault: logging.warning("Ignored: %r", fault.exc_value)
    logging.getLogger().addHandler(logging.NullHandler())  # or Dask would log to the terminal
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # a full disk is reported once, by `plain_errors`
    link: Connection[Any, Any] = Connection(given.link)
    try:
        with plain_errors():
            if given.local:
                start_fork_server()  # first, so that both processes import at once
                os.chdir("/")  # no worker can start in a folder that has been deleted
            serve(link)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            with suppress(OSError):
                link.send(stop.code.removeprefix("lmv: "))
            sys.exit(1)
        raise


if __name__ == "__main__":
    main()
