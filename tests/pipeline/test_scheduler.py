"""A scheduler that is already running."""

import shutil
import socket
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster, Security

import lmv
from lmv.pipeline.run.cluster.config import ClusterConfig, read_cluster
from lmv.pipeline.run.cluster.dispatch import Dispatcher, Work
from lmv.pipeline.run.jobs import Job

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}


def dispatch(address, **keys):
    config = ClusterConfig(type="scheduler", address=address, **keys)
    with ExitStack() as stack:
        work = Work("settings", np.arange(1), lambda _: Job("solve", 0, {}), print)
        Dispatcher("study", config, 1, b"", stack).run(work)


def test_a_scheduler_with_tls_and_threads_gives_the_same_store(lab, new_lab):
    made = Security.temporary()
    (lab.folder / "cert.pem").write_text(made.tls_ca_file)
    (lab.folder / "key.pem").write_text(made.tls_client_key)
    (lab.folder / "tls.yaml").write_text("tls: {ca: cert.pem, cert: cert.pem, key: key.pem}")
    keys = {"model": {"loss": "exp_squared"}, "sweep": {"gamma_a": [1e-3, 1e-2]}, "starts": 200}
    with LocalCluster(n_workers=1, threads_per_worker=2, security=made, **LOOPBACK) as cluster:
        where = ("--scheduler", cluster.scheduler_address, "--cluster", "tls.yaml")
        assert "blocks of starts" in lab.command("lmv", "run", lab.write(**keys), *where)
    lab.assert_same(lab.open(), new_lab().run(**keys))


def test_no_worker_or_one_with_another_lmv_gives_a_message(lab, tmp_path):
    other = shutil.copytree(Path(lmv.__file__).parent, tmp_path / "other/lmv")
    with (other / "losses.py").open("a") as file:
        file.write("# another release\n")
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        with pytest.raises(lmv.InputError, match="No worker has come up in 1 s"):
            dispatch(cluster.scheduler_address, wait="1s")
        words = "dask worker --name odd-one --nthreads 1 --host 127.0.0.1 --no-nanny --no-dashboard"
        words += f" --dashboard-address 127.0.0.1:0 {cluster.scheduler_address}"
        lab.start(*words.split(), PYTHONPATH=str(other.parent))
        with pytest.raises(lmv.InputError, match=r"worker 'odd-one' at .* has lmv"):
            dispatch(cluster.scheduler_address)


def test_a_scheduler_that_is_not_there_gives_a_message():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(lmv.InputError, match="cannot be reached"):
            dispatch(f"tcp://127.0.0.1:{unused.getsockname()[1]}", wait="1s")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{type: slurm, partition: a}", "partition: unknown key"),
        ("{queue: a}", "means nothing to `type: local`"),
        ("{type: slurm, walltime: 90}", "in quotes"),
        ("{type: slurm, memory: 8}", "8GB"),
        ("{type: slurm, queue: 'a; b'}", "queue"),
        ("{type: scheduler}", "`address` is missing"),
    ],
)
def test_bad_cluster_settings_are_named(tmp_path, text, words):
    (tmp_path / "cluster.yaml").write_text(text)
    with pytest.raises(lmv.InputError, match=rf"cluster\.yaml.*{words}"):
        read_cluster(tmp_path / "cluster.yaml", None)
