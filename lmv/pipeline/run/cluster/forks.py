"""The process from which local workers are forked, so that lmv is imported once for all."""

import multiprocessing
import os
import signal
from multiprocessing import forkserver, resource_tracker

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def start_fork_server() -> None:
    """Start the server, which imports in the background. Calling this again does nothing."""
    # Snakemake exports its own thread count, which overrides all that Dask can set.
    os.environ.update(ONE_THREAD)
    multiprocessing.set_forkserver_preload(["lmv.pipeline.run.cluster.preload"])
    # Ctrl-C reaches every process of a terminal, and only the driver should act on it.
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
