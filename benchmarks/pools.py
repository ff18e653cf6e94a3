"""What one driver can carry: its memory as workers join, and a pool of simulated workers."""

import asyncio
import itertools
import json
import logging
import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import psutil
from distributed import LocalCluster, Security, Worker

from benchmarks.harness import Section, isolated, main
from benchmarks.sweeps import grid, write_study
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster import clusters, worker
from lmv.pipeline.run.cluster.config import ClusterConfig, Tls
from lmv.pipeline.run.cluster.dispatch import Dispatcher, task_seconds
from lmv.pipeline.run.jobs import Job, Jobs
from lmv.pipeline.run.sweeping import due_sweeps
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.steps import StudySteps

WORKERS = 500
SECONDS = 120
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def driver_memory(cores):
    """The driver's peak in GB, and how many workers came to hold the data."""
    with tempfile.TemporaryDirectory() as folder:
        X = np.random.default_rng(0).normal(size=(12_500, 500))
        np.savez(Path(folder, "wide.npz"), X=X, y=np.where(np.arange(len(X)) < 50, X[:, 0], np.nan))
        kernel = {"type": "gaussian", "scale": 30}
        study = {
            "data": {"file": "wide.npz", "inputs": "X", "targets": "y"},
            "model": {"type": "multiview_regressor", "kernel": kernel, "gamma_w": 0},
            "sweep": {"gamma_a": {"from": 1e-4, "to": 1, "count": 256}},
        }
        Path(folder, "wide.yaml").write_text(json.dumps(study))
        words = [Path(sys.executable).with_name("lmv"), "run", "wide.yaml", "--cores", str(cores)]
        peak, holding = 0, set()
        with psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=-2) as process:
            while process.poll() is None:
                with suppress(psutil.Error, OSError, IndexError):
                    for driver in process.children():
                        status = Path(f"/proc/{driver.pid}/status").read_text()
                        peak = max(peak, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9)
                        for server in driver.children():
                            enough = server.memory_info().rss + X.nbytes
                            holding |= {
                                p.pid for p in server.children() if p.memory_info().rss > enough
                            }
                time.sleep(0.25)
        assert process.returncode == 0
        return peak, len(holding)


def simulate(address, security, outcome, seconds):
    """Real Dask workers in one process, whose settings take time and give a real record.

    A task sleeps once for all of its settings, or the threads would fight over the interpreter.
    """
    clock, run_task = threading.local(), worker.run_task

    class Sleepers:
        def __init__(self, snapshot):
            self.random = np.random.default_rng()

        def run(self, job, alone):
            clock.now += seconds * self.random.uniform(0.5, 1.5)
            return outcome._replace(record=outcome.record + job.number.to_bytes(8, "little"))

    def sleeping(*arguments):
        clock.now = 0.0
        done = run_task(*arguments)
        time.sleep(done.seconds)
        return done

    async def serve():
        for _ in range(WORKERS):
            await Worker(address, nthreads=1, security=security, memory_limit=0, **LOOPBACK)
        await asyncio.Event().wait()

    worker.Jobs, worker.run_task = Sleepers, sleeping
    worker.time = SimpleNamespace(monotonic=lambda: clock.now)
    logging.disable()  # each worker adds a handler to one logger, so a line would cost 500
    with dask.config.set(clusters.SETTINGS):
        asyncio.run(serve())


def fed(seconds):
    """The tasks, the settings, and the wall and processor seconds of the driver's settings."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, security = Path(name), Security.temporary()
        path = write_study(folder, grid(min(round(WORKERS * SECONDS / seconds / 1000), 1000)), 10)
        StudySteps(path, folder).take_data(folder / "log")
        outcome = Jobs(Snapshot.take(path)).run(Job("solve", 0, {"folds": 5}))
        (sweep,) = due_sweeps(workspace := Workspace(folder, path.stem)).values()
        _, work = itertools.islice(sweep.stages(lambda: WORKERS), 2)
        stack.enter_context(dask.config.set(clusters.SETTINGS))
        options = {"security": security, "silence_logs": 100, **LOOPBACK}
        cluster = stack.enter_context(LocalCluster(n_workers=0, **options))
        arguments = cluster.scheduler_address, security, outcome, seconds
        pool = multiprocessing.get_context("spawn").Process(target=simulate, args=arguments)
        pool.start()
        stack.callback(pool.kill)
        while len(cluster.scheduler.workers) < WORKERS:
            assert pool.is_alive()
            time.sleep(0.5)
        (cert := folder / "cert.pem").write_text(security.tls_ca_file)
        (key := folder / "key.pem").write_text(security.tls_client_key)
        tls = Tls(*map(str, (cert, cert, key)))
        config = ClusterConfig(type="scheduler", address=cluster.scheduler_address, tls=tls)
        dispatcher = Dispatcher(workspace, config, 1, stack, clusters.Clusters())
        dispatcher.pool.check()  # the cluster starts outside the measurement
        own, wall = time.process_time(), time.perf_counter()
        dispatcher.run("settings", work)
        own, wall = time.process_time() - own, time.perf_counter() - wall
        logging.disable()  # the pool is about to be killed
        return len(list(workspace.journal.iterdir())), len(work.runs), wall, own


METHOD = f"""\
The memory is the driver's peak in `lmv run` on 12,500 × 500 numbers, which are 50 MB. The pool is
{WORKERS} real Dask workers behind TLS, in one other process. Each toy setting sleeps for half to
one and a half times the stated time, and gives a real record of 64 starts for the journal. There is
work for {SECONDS} s, or a study's million settings. The cost is the processor time of the driver
and its scheduler, which share a process, heartbeats included. It grows with a task's settings, so
the cheapest ones, which take 0.003 s, fill fewer workers. The busy share includes the start and the
end. One machine has no network's delay."""


def pool_row(seconds):
    tasks, settings, wall, own = isolated(fed, seconds)[0]
    work = settings * seconds
    return [
        f"{WORKERS} workers, {settings:,} settings of {seconds:g} s",
        f"A task costs {1000 * own / tasks:.0f} ms, for {work / tasks:.1f} s of work: enough for "
        f"{work / own:,.0f} workers. The driver takes {own / wall:.0%} of a core, and the workers "
        f"are {work / WORKERS / wall:.0%} busy",
    ]


def run(data):
    (few, two), (many, all_of) = driver_memory(2), driver_memory(32)
    rows = [
        [
            f"Driver's memory, {all_of} against {two} workers with the data",
            f"{many:.2f} GB against {few:.2f} GB, {many / few:.2f} times",
        ]
    ]
    rows += map(pool_row, (1.0, 0.06, 0.003))
    lost = f"Up to {task_seconds(WORKERS):g} s and one setting for each worker"
    rows.append([f"What a kill loses, of {WORKERS} workers", lost])
    return [Section("One driver, many workers", METHOD, ["what", "measured"], rows)]


if __name__ == "__main__":
    main(run)
