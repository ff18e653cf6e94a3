"""A scheduler that is already running."""

import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from distributed import Client, LocalCluster, Security, Status

import lmv
from lmv.pipeline.run.cluster import pools
from lmv.pipeline.run.cluster.clusters import Clusters
from lmv.pipeline.run.cluster.config import ClusterConfig, read_cluster
from lmv.pipeline.run.cluster.dispatch import Dispatcher
from lmv.pipeline.run.cluster.scheduler import StudySchedulerPlugin
from lmv.pipeline.run.cluster.work import Work
from lmv.pipeline.run.jobs import Job
from lmv.pipeline.steps import StudySteps

RUN = ("lmv", "run", "study.yaml")
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}


def dispatch(lab, address, count=1, land=print, **keys):
    StudySteps(lab.write(model=FIXED), lab.workspace.out).take_data(lab.folder / "log")
    config = ClusterConfig(type="scheduler", address=address, **keys)
    with ExitStack() as stack:
        work = Work(np.arange(count), lambda _: Job("solve", 0, {"folds": 0}), land)
        Dispatcher(lab.workspace, config, 1, stack, Clusters()).run("settings", work)


@pytest.fixture(autouse=True)
def _own_environment():
    """A worker in this process sets its memory limit there."""
    with mock.patch.dict(os.environ):
        yield


def start_worker(lab, address, name, **env):
    words = f"dask worker --name {name} --nthreads 1 --host 127.0.0.1 --no-nanny --no-dashboard"
    return lab.start(*words.split(), "--dashboard-address", "127.0.0.1:0", address, **env)


def studies(holder):
    return [name for name in list(holder) if name.startswith("lmv-")]


def test_a_scheduler_with_tls_and_threads_gives_the_same_store(lab, new_lab):
    made = Security.temporary()
    (lab.folder / "cert.pem").write_text(made.tls_ca_file)
    (lab.folder / "key.pem").write_text(made.tls_client_key)
    (lab.folder / "tls.yaml").write_text("tls: {ca: cert.pem, cert: cert.pem, key: key.pem}")
    model = {"loss": "exp_squared", **FIXED}
    keys = {"model": model, "sweep": {"gamma_a": [1e-3, 1e-2]}, "starts": 200, "history": True}
    with LocalCluster(n_workers=1, threads_per_worker=2, security=made, **LOOPBACK) as cluster:
        where = ("--scheduler", cluster.scheduler_address, "--cluster", "tls.yaml")
        assert "blocks of starts" in lab.command("lmv", "run", lab.write(**keys), *where)
    lab.assert_same(lab.open(), new_lab().run(**keys))


def test_a_scheduler_can_load_its_plugin_outside_the_main_thread():
    """One that is started from Python does so, and may have imported nothing before."""
    load = f"pool.submit(pickle.loads, {pickle.dumps(StudySchedulerPlugin())!r}).result()"
    code = f"import concurrent.futures as f, pickle; pool = f.ThreadPoolExecutor(); {load}"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_no_worker_or_one_with_another_lmv_gives_a_message(lab, tmp_path):
    other = shutil.copytree(Path(lmv.__file__).parent, tmp_path / "other/lmv")
    with (other / "losses.py").open("a") as file:
        file.write("# another release\n")
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        with pytest.raises(lmv.InputError, match="No worker has come up in 1 s"):
            dispatch(lab, cluster.scheduler_address, wait="1s")
        start_worker(lab, cluster.scheduler_address, "odd-one", PYTHONPATH=str(other.parent))
        with pytest.raises(lmv.InputError, match=r"worker 'odd-one' at .* has lmv"):
            dispatch(lab, cluster.scheduler_address)


def test_a_worker_without_lmv_is_named_whenever_it_joins(lab, tmp_path):
    (tmp_path / "lmv.py").write_text("raise ImportError('not installed')")
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        start_worker(lab, cluster.scheduler_address, "late", PYTHONPATH=str(tmp_path))
        with pytest.raises(lmv.InputError, match=r"worker 'late' at .* has no usable lmv"):
            dispatch(lab, cluster.scheduler_address)
        early = start_worker(lab, cluster.scheduler_address, "early", PYTHONPATH=str(tmp_path))
        lab.until(lambda: "early" in cluster.scheduler.aliases)
        with pytest.raises(lmv.InputError, match="has no usable lmv"):
            dispatch(lab, cluster.scheduler_address)
        assert early.poll() is None


def test_a_later_worker_takes_over_from_one_that_died(lab):
    landed = []
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        first = start_worker(lab, cluster.scheduler_address, "first")

        def land(part, outcomes):
            if not landed:  # the next task is on its way, and prefers this worker
                first.kill()
                lab.until(lambda: not cluster.scheduler.workers)
                start_worker(lab, cluster.scheduler_address, "second")
            assert not any(outcome.failed for outcome in outcomes)
            landed.extend(range(part.start, part.stop))

        dispatch(lab, cluster.scheduler_address, 50, land)
    assert sorted(landed) == list(range(50))


def test_a_paused_worker_loses_its_task_and_all_paused_give_a_message(lab, monkeypatch):
    monkeypatch.setattr(pools, "_STUCK_SECONDS", 0.5)
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 1, "memory_limit": 0}
    with LocalCluster(n_workers=2, **options, **LOOPBACK) as cluster:
        first, second = cluster.workers.values()
        take, landed = first.stream_handlers["compute-task"], []

        def pause(worker):
            worker.status = Status.paused

        def pause_and_take(**task):
            pause(first)
            take(**task)

        first.stream_handlers["compute-task"] = pause_and_take
        dispatch(lab, cluster.scheduler_address, 20, lambda _, done: landed.extend(done))
        assert (first.status, len(landed)) == (Status.paused, 20)
        second.loop.add_callback(pause, second)
        lab.until(lambda: not cluster.scheduler.running)
        with pytest.raises(lmv.InputError, match="Every worker has been paused for 1 s"):
            dispatch(lab, cluster.scheduler_address, wait="1s")


def test_the_data_reach_a_worker_in_pieces_and_not_with_the_plugin(lab, monkeypatch):
    """A plugin is copied for each worker that joins."""
    monkeypatch.setattr(pools, "_PIECE_BYTES", 500)
    options = {"processes": False, "protocol": "tcp", "threads_per_worker": 1, "memory_limit": 0}
    with LocalCluster(n_workers=1, **options, **LOOPBACK) as cluster:
        scheduler, seen = cluster.scheduler, {}

        def land(part, outcomes):
            assert not outcomes[0].failed
            seen.update(scheduler.worker_plugins, pieces=dict(scheduler.task_metadata))

        dispatch(lab, cluster.scheduler_address, land=land)
    metadata = seen.pop("pieces")
    (pieces,) = map(metadata.get, studies(metadata))
    assert b"".join(pieces.values()) == lab.workspace.snapshot.read_bytes()
    assert max(map(len, pieces.values())) == 500
    assert not any(b"table.csv" in plugin for plugin in seen.values())


def test_a_study_leaves_the_cluster_with_its_driver(lab, long_study):
    lab.write(**long_study[0])
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        run = (*RUN, "--scheduler", cluster.scheduler_address)

        def held():
            with Client(cluster) as client:
                (names,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
            scheduler = cluster.scheduler
            return studies([*names, *scheduler.worker_plugins, *scheduler.task_metadata])

        process = lab.start(*run)
        lab.until(lab.journalled)
        assert len(held()) == 3
        os.killpg(process.pid, signal.SIGKILL)
        lab.finish(process, succeeds=False)
        lab.until(lambda: not held(), 30)
        dispatch(lab, cluster.scheduler_address)
        lab.until(lambda: not held(), 30)


def test_a_scheduler_that_dies_in_mid_run_gives_a_message(lab, long_study):
    lab.write(**long_study[0])
    (lab.folder / "cluster.yaml").write_text("wait: 15s")
    words = "dask scheduler --host 127.0.0.1 --port 0 --no-dashboard --scheduler-file where.json"
    scheduler = lab.start(*words.split(), "--dashboard-address", "127.0.0.1:0")
    where = lab.folder / "where.json"
    address = json.loads(lab.until(lambda: where.exists() and where.read_text()))["address"]
    start_worker(lab, address, "only")
    process = lab.start(*RUN, "--scheduler", address, "--cluster", "cluster.yaml")
    lab.until(lab.journalled)
    scheduler.kill()
    assert "The scheduler is gone" in lab.finish(process, succeeds=False)


def test_a_scheduler_that_is_not_there_gives_a_message(lab):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(lmv.InputError, match="cannot be reached"):
            dispatch(lab, f"tcp://127.0.0.1:{unused.getsockname()[1]}", wait="1s")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{type: slurm, partition: a}", "partition: unknown key"),
        ("{queue: a}", "means nothing to `type: local`"),
        ("{type: slurm, walltime: 90}", "in quotes"),
        ("{type: slurm, memory: 8}", "8GB"),
        ("{type: slurm, queue: 'a; b'}", "queue"),
        ("{type: slurm, scheduler: {host: a, interface: b}}", "Give one"),
        ("{type: scheduler}", "`address` is missing"),
    ],
)
def test_bad_cluster_settings_are_named(tmp_path, text, words):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(lmv.InputError, match=rf"cluster\.yaml.*{words}"):
        read_cluster(tmp_path / "cluster.yaml", None)
