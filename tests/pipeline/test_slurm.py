"""A real one-node Slurm."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, KilledWorker, Worker

from lmv import InputError
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.queues import queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler

ROOT = Path(__file__).parents[2]
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}


@pytest.fixture
def slurm():
    """The words that run a command where this Slurm is."""
    unavailable = pytest.fail if os.environ.get("LMV_REQUIRE_SLURM") else pytest.skip
    if os.geteuid() or not all(map(shutil.which, ["slurmctld", "munged", "unshare", "ip"])):
        unavailable("Slurm cannot start: it needs root, slurm-wlm, munge and iproute2")
    with (
        tempfile.TemporaryDirectory() as state,
        subprocess.Popen(
            [
                *["unshare", "-nmpf", "--mount-proc", "--kill-child", "bash"],
                Path(__file__).with_name("slurm.sh"),
                state,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as holder,
    ):
        if holder.stdout.readline() != "ready\n":
            unavailable("Slurm cannot start: it did not come up in its namespaces")
        inside = psutil.Process(holder.pid).children()[0].pid
        yield lambda folder: ["nsenter", "-t", str(inside), "-n", "-m", "-p", f"--wdns={folder}"]


def test_a_sweep_outlives_a_cancelled_job(lab, slurm, long_study, tmp_path):
    """Its kernel is the user's own, and its workers cannot see the folder with that file."""
    keys, undisturbed = long_study
    lab.write(**keys)
    enter = slurm(lab.folder)
    folder, blind = shlex.quote(str(lab.folder)), tmp_path / "blind"
    blind.write_text(
        "#!/usr/bin/env -S unshare -m bash -e\n"
        f"cd /; mount -t tmpfs none {folder}; test ! -e {folder}/mine.py\n"
        f'exec {shlex.quote(sys.executable)} "$@"\n'
    )
    blind.chmod(0o700)
    cluster = "{type: slurm, queue: %s, cores: 2, jobs: 1, memory: 2GB, interface: lo, "
    cluster += f"python: {blind}, prologue: [set -euo pipefail]}}"
    run = ("lmv", "run", "study.yaml", "--cluster", "cluster.yaml")

    def ask(*words):
        return subprocess.run([*enter, *words], capture_output=True, text=True, check=True).stdout

    (lab.folder / "cluster.yaml").write_text(cluster % "debug")
    process = lab.start(*run, prefix=enter)
    lab.until(lab.journalled)
    (job,) = ask("squeue", "--noheader", "--format", "%i").split()
    assert "tls://127.0.0.1" in ask("scontrol", "write", "batch_script", job, "-")
    ask("scancel", job)
    lab.finish(process)
    lab.assert_same(lab.open(), undisturbed)
    assert str(int(job) + 1) in ask("squeue", "--noheader", "--states", "all", "--format", "%i")
    lab.until(lambda: not ask("squeue", "--noheader"))


def test_slurm_tells_of_a_refusal_and_of_a_job_that_left_no_note(lab, slurm, monkeypatch):
    enter = shlex.join(slurm(lab.folder))
    for name in ("sbatch", "squeue", "scancel"):
        (lab.folder / name).write_text(f'#!/bin/sh\nexec {enter} {shutil.which(name)} "$@"\n')
        (lab.folder / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(lab.folder), prepend=os.pathsep)

    def submit(**keys):
        config = ClusterConfig(type="slurm", interface="lo", jobs=3, memory="100MB", **keys)
        with queue_cluster(config, logs := lab.folder / "logs") as cluster:
            logs.rmdir()  # as if the nodes did not see it
            scale = JobScaler(cluster, config, logs)
            lab.until(lambda: scale(3), 60)

    with pytest.raises(InputError, match="nvalid partition"):
        submit(queue="absent")
    with pytest.raises(
        InputError, match=r"Job \d ended \(FAILED NonZeroExitCode\). It left no out"
    ):
        submit(prologue=["exit 3"])


def test_a_worker_that_retires_under_a_task_counts_as_a_death(lab):
    """Or a setting that is longer than the wall time would be tried for ever."""
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        queue_cluster(ClusterConfig(type="slurm", interface="lo"), lab.folder / "logs") as cluster,
        Client(cluster) as client,
    ):

        async def join():
            where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            return await Worker(cluster.scheduler_address, security=cluster.security, **where)

        worker, future = cluster.sync(join), client.submit(time.sleep, 3)
        lab.until(lambda: worker.state.executing_count)
        cluster.sync(worker.close_gracefully)  # as at the end of its lifetime
        with pytest.raises(KilledWorker):
            future.result(timeout=20)


def test_the_snakemake_executor_runs_a_study(lab, slurm, tmp_path, new_lab):
    pytest.importorskip("snakemake_executor_plugin_slurm")
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "workflow", checkout / "workflow")
    shutil.copy(ROOT / "Snakefile", checkout)
    (checkout / "config").mkdir()
    (checkout / "config/config.yaml").write_text("studies: [study.yaml]")
    for path in (lab.write(model=FIXED), lab.folder / "table.csv"):
        shutil.copy(path, checkout)
    words = """
        snakemake --profile workflow/profiles/slurm --slurm-no-account
        --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2
        --seconds-between-status-checks 2 --set-threads solve=2 --set-resources solve:mem_mb=2000
    """
    lab.command(*words.split(), prefix=slurm(checkout))
    lab.store = checkout / "results/study.zarr"
    lab.assert_same(lab.open(), new_lab().run(model=FIXED))
