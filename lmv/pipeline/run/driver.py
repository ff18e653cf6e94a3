"""The solve rule's command. It has a process of its own, since it is the cluster's driver."""

import argparse
import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lmv.errors import InputError, plain_errors
from lmv.imports import frozen_imports
from lmv.pipeline.run.cluster.forks import start_fork_server
from lmv.pipeline.run.workspace import Workspace

_GRACE_SECONDS = 10


def solve(workspace: Workspace, cluster: dict[str, Any], cores: int) -> None:
    if local := cluster.get("type", "local") == "local":
        start_fork_server()  # before the imports below, so that both processes import at once
        os.chdir("/")  # no worker can start in a folder that has been deleted

    with frozen_imports():
        from lmv.pipeline.run.cluster.config import ClusterConfig
        from lmv.pipeline.run.cluster.dispatch import Dispatcher
        from lmv.pipeline.run.cluster.pools import local_workers
        from lmv.pipeline.run.sweeping import due_sweeps, run_together

    sweeps = due_sweeps(workspace)
    need = max((own.need for own in sweeps.values()), default=0)
    if local and (fitting := local_workers(cores, need)) < cores:
        print(
            f"{workspace.name}: a solve takes up to {need / 1e9:,.1f} GB, so the memory "
            f"has room for {fitting} of the {cores} workers.",
            file=sys.stderr,
        )
        cores = fitting
    with ExitStack() as stack:
        dispatcher = Dispatcher(workspace, ClusterConfig.read(cluster), cores, stack)
        run_together(list(sweeps.values()), dispatcher)
    failures = [
        f"{name or workspace.name}: every setting failed, so no store was written. The first "
        f"({own.study.describe(0) or 'the only one'}) said: "
        f"{own.journal.record(own.selection.entries[0])['message']}"
        for name, own in sweeps.items()
        if not own.selection.succeeded.any()
    ]
    if len(failures) == len(workspace.datasets()):
        raise InputError("\n".join(failures))
    for failure in failures:
        print(f"lmv: {failure}", file=sys.stderr)


def _end_with(parent: int, workspace: Workspace) -> None:
    """A shell job outlives a killed Snakemake, and would keep its study locked."""
    while os.getppid() == parent and not workspace.is_gone():
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("marker", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--parent", type=int, required=True)
    parser.add_argument("--cores", type=int, required=True)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that queued jobs are cancelled
    # A cluster that is stopped while it starts fails to close at exit.
    sys.unraisablehook = lambda fault: logging.warning("Ignored: %r", fault.exc_value)
    with plain_errors():
        workspace = Workspace.of_folder(given.marker.absolute().parent)
        threading.Thread(target=_end_with, args=[given.parent, workspace], daemon=True).start()
        with workspace.intact(), workspace.lock_step():
            logging.basicConfig(filename=given.log, format="%(asctime)s %(name)s: %(message)s")
            logging.captureWarnings(True)
            logging.raiseExceptions = False  # a full disk is reported once, by `plain_errors`
            solve(workspace, json.loads(workspace.cluster.read_bytes()), given.cores)
            workspace.marker("solve").touch()


if __name__ == "__main__":
    main()
