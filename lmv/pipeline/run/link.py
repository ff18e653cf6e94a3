"""Snakemake's link to the driver: one process, and so one cluster, for all studies of a run."""

import atexit
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from lmv.errors import InputError


class Request(NamedTuple):
    """A request to solve one study. The driver answers "" or the message of its failure."""

    folder: Path
    log: Path
    cores: int
    cluster: dict[str, Any]


class _Driver(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: "Connection[Any, Any]"


class Link:
    def __init__(self) -> None:
        self._driver: _Driver | None = None
        self._turn = threading.Lock()
        self._is_used = False
        atexit.register(self.close)

    def open(self, local: bool) -> _Driver:
        """Start the driver if none runs. It imports in the background, so call this early."""
        if self._driver is None:
            ours, theirs = Pipe()
            words = ["-m", "lmv.pipeline.run.driver", str(theirs.fileno()), *["--local"] * local]
            process = subprocess.Popen([sys.executable, "-P", *words], pass_fds=[theirs.fileno()])
            theirs.close()
            self._driver = _Driver(process, ours)
            self._is_used = False
        return self._driver

    def solve(self, request: Request, meanwhile: Callable[[], object]) -> None:
        """Solve a study. A failure may be the cluster's, so the next study gets a new driver."""
        with self._turn:
            process, connection = self.open(request.cluster.get("type", "local") == "local")
            self._is_used = True
            try:
                connection.send(request)
                meanwhile()
                failure = connection.recv()
            except (EOFError, OSError):
                failure = (
                    f"the solves were stopped (status {process.wait()}). The same command carries "
                    "on from here."
                )
            if failure:
                self.close()
                raise InputError(failure)

    def release(self) -> None:
        """Let the driver stop its cluster, without waiting for that."""
        with self._turn:
            if self._driver:
                atexit.register(self._driver.process.wait)
                self._driver.connection.close()
                self._driver = None

    def close(self) -> None:
        if self._driver:
            process, connection = self._driver
            self._driver = None
            connection.close()
            if not self._is_used:  # An unused driver has no cluster to stop.
                with suppress(ProcessLookupError):
                    process.kill()
            process.wait()


LINK = Link()


def open_ahead(config: Mapping[str, Any], workflow: Any) -> None:
    """Start the driver if local solves are likely, so that its imports overlap Snakemake's."""
    cluster = config.get("cluster", {})
    local = isinstance(cluster, dict) and cluster.get("type", "local") == "local"
    if local and workflow.is_main_process and not workflow.output_settings.dryrun:
        LINK.open(local)
