"""A real one-node Slurm, and the job scripts of the queues that are not run."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, KilledWorker, Worker

from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.queues import queue_cluster

ROOT = Path(__file__).parents[2]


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


def test_a_sweep_outlives_a_cancelled_job(lab, slurm, long_study):
    keys, undisturbed = long_study
    lab.write(**keys)
    enter = slurm(lab.folder)
    cluster = "{type: slurm, queue: %s, cores: 2, jobs: 1, memory: 2GB, interface: lo}"
    run = ("lmv", "run", "study.yaml", "--cluster", "cluster.yaml")

    def ask(*words):
        return subprocess.run([*enter, *words], capture_output=True, text=True, check=True).stdout

    (lab.folder / "cluster.yaml").write_text(cluster % "absent")
    assert "nvalid partition" in lab.command(*run, prefix=enter, succeeds=False)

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


def test_a_worker_that_retires_under_a_task_counts_as_a_death(lab):
    """Or a setting that is longer than the wall time would be tried for ever."""
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        queue_cluster(ClusterConfig(type="slurm", interface="lo")) as cluster,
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
    for path in (lab.write(), lab.folder / "table.csv"):
        shutil.copy(path, checkout)
    words = """
        snakemake --profile workflow/profiles/slurm --slurm-no-account
        --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2
        --seconds-between-status-checks 2 --set-threads solve=2 --set-resources solve:mem_mb=2000
    """
    lab.command(*words.split(), prefix=slurm(checkout))
    lab.store = checkout / "results/study.zarr"
    lab.assert_same(lab.open(), new_lab().run())


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("slurm", ["-p short", "-A lab7", "--cpus-per-task=4", "--mem=8G", "-t 02:30:00"]),
        ("pbs", ["-q short", "-A lab7", "ncpus=4:mem=8192MB", "walltime=02:30:00"]),
        ("sge", ["-q short", "-P lab7", "-pe smp 4", "mem_free=2048M", "h_rt=02:30:00"]),
        ("lsf", ["-q short", '-P "lab7"', "-n 4", "-M 8589935", "-W 2:30"]),
    ],
)
def test_job_scripts(kind, lines, tmp_path):
    keys = tmp_path / "my keys"
    config = ClusterConfig(
        type=kind,
        queue="short",
        account="lab7",
        cores=4,
        memory="8GiB",
        walltime="02:30:00",
        interface="lo",
        keys=str(keys),
        prologue=["module load python"],
    )
    with queue_cluster(config) as cluster:
        script = cluster.job_script()
        assert cluster.scheduler_address.startswith("tls://")
        assert cluster.scheduler.http_server.address == "127.0.0.1"
        assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in keys.rglob("*"))
    directives = "\n".join(re.findall(r"^#(?:SBATCH|PBS|\$|BSUB) .*", script, re.M))
    assert all(line in directives for line in lines), directives
    for part in ("module load python", "--nthreads 1", "--nworkers 4", "--lifetime 8700s"):
        assert part in script
    assert "--no-dashboard" in script
    assert "--tls-key" in script
    assert ("PRIVATE KEY" in script) == (kind == "slurm")
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
