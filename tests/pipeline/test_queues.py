"""Each queue's job scripts, run by mock commands."""

import os
import re
import socket
import stat
import subprocess
from functools import partial

import dask
import pytest

from lmv import InputError
from lmv.pipeline.run.cluster import deaths
from lmv.pipeline.run.cluster.config import ClusterConfig
from lmv.pipeline.run.cluster.queues import queue_cluster
from lmv.pipeline.run.cluster.scaling import JobScaler
from lmv.pipeline.run.cluster.scripts import WORKER_SETTINGS

QUEUES = ["slurm", "pbs", "sge", "lsf"]
SUBMIT = """\
script=$(mktemp -p "$HOME"); if [ $# = 0 ]; then cat; else cat "${!#}"; fi >"$script"
echo >>"$HOME/count"; bash "$script" >/dev/null 2>&1 </dev/null &
wc -l <"$HOME/count"
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Where the mock commands and the site's file are."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(dask.config, "collect", partial(dask.config.collect, [str(tmp_path)], {}))
    for name in ("sbatch", "qsub", "bsub"):
        program(tmp_path / name, SUBMIT)
    for name in ("scancel", "qdel", "bkill", "squeue", "qstat", "bjobs"):
        program(tmp_path / name, "")
    return tmp_path


def program(path, lines):
    path.write_text(f"#!/usr/bin/env bash\n{lines}\n")
    path.chmod(0o700)


def config(kind, **keys):
    return ClusterConfig.read({"type": kind, "interface": "lo", **keys})


def directives_of(script):
    head = re.match(r"(?:#.*\n|\n)*", script)[0]  # a queue reads no further
    return "\n".join(re.findall(r"^#(?:SBATCH|PBS|\$|BSUB) .*", head, re.M))


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("slurm", ["-p short", "-A lab7", "--cpus-per-task=4", "--mem=8G", "-t 02:30:00"]),
        ("pbs", ["-q short", "-A lab7", "ncpus=4:mem=8192MB", "walltime=02:30:00"]),
        ("sge", ["-q short", "-P lab7", "-pe smp 4", "mem_free=2048M", "h_rt=02:30:00"]),
        ("lsf", ["-q short", '-P "lab7"', "-n 4", "-M 8589935", "-W 2:30"]),
    ],
)
def test_a_job_script_runs_its_worker(kind, lines, home):
    tell = """printf '%s ' "$@"; env; grep -c 'PRIVATE KEY' "${@: -5:1}"; exit 7"""
    program(home / "a b;`c` python", tell)
    own = config(
        kind,
        queue="short",
        account="lab7",
        cores=4,
        memory="8GiB",
        walltime="02:30:00",
        keys=str(keys := home / "my keys"),
        prologue=["set -euxo pipefail", "WHICH=python", "trap true EXIT"],
        python="~/a b;`c` $WHICH",
    )
    with queue_cluster(own, home / "job's logs") as cluster:
        script = cluster.job_script()
        assert cluster.scheduler_address.startswith("tls://")
        assert cluster.scheduler.http_server.address == "127.0.0.1"
        assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in keys.rglob("*"))
        ran = subprocess.run(["bash"], input=script, text=True, capture_output=True, check=False)
    assert all(line in directives_of(script) for line in lines), script
    assert ran.returncode == 7, ran.stdout
    for part in ("--nthreads 1", "--nworkers 4", "--lifetime 8700s", "--no-dashboard", "\n2\n"):
        assert part in ran.stdout
    assert ("PRIVATE KEY" in script) == (kind == "slurm")
    assert "PRIVATE KEY" not in (home / "job's logs/dummy-name").read_text()
    assert not os.path.lexists(re.search(r"--tls-key (.*?\.pem)", ran.stdout)[1])
    found = dask.config.collect_env(dict(re.findall(r"^(DASK_\w+)=(.*)", ran.stdout, re.M)))
    assert {key: dask.config.get(key, config=found) for key in WORKER_SETTINGS} == WORKER_SETTINGS


def scale_until_it_stops(lab, home, own):
    with queue_cluster(own, home / "logs") as cluster:
        scale = JobScaler(cluster, own, home / "logs")
        lab.until(lambda: scale(2), 30)


@pytest.mark.parametrize("kind", ["slurm", "lsf"])
def test_jobs_that_die_at_once_are_replaced_and_then_quoted(kind, lab, home):
    own = config(kind, jobs=2, prologue=["set -e", "modulo load python"])
    with pytest.raises(InputError, match=r"(?s)in a row.*status 127.*modulo: command not found"):
        scale_until_it_stops(lab, home, own)
    assert 3 <= len((home / "count").read_text()) <= 4


@pytest.mark.parametrize(
    ("kind", "command", "waiting", "ended"),
    [
        ("slurm", "squeue", "12 PENDING Priority", "12 OUT_OF_MEMORY None"),
        ("pbs", "qstat", "12.head me short lmv -- 1 4 8gb 02:30 Q --", "12.head me C 00:00"),
        ("sge", "qstat", "  12 0.5 lmv me qw 01/02/2027", "  12 0.5 lmv me Eqw 01/02/2027"),
        ("lsf", "bjobs", "12 me PEND short login lmv", "12 me EXIT short login lmv"),
    ],
)
def test_the_queue_tells_of_a_death_that_left_no_note(kind, command, waiting, ended, home):
    watch = deaths.Deaths(kind, home)

    def dead(listing):
        program(home / command, listing)
        watch.submitted()
        return list(watch.among({"job": "12"}))

    assert dead("echo 123 x") == dead(f"echo '{waiting}'") == dead("exit 1") == []
    assert dead(f"echo '{ended}'") == dead("echo 123 x") == ["job"]


@pytest.mark.parametrize("kind", QUEUES)
def test_a_refusal_keeps_its_cause(kind, lab, home):
    for name in ("sbatch", "qsub", "bsub"):
        program(home / name, "echo 'short: No such queue. Job not submitted.' >&2; exit 255")
    with pytest.raises(InputError, match="took no job: short: No such queue"):
        scale_until_it_stops(lab, home, config(kind))


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def test_the_sites_file_gives_the_defaults_but_not_the_security(home, capsys):
    (home / "jobqueue.yaml").write_text(f"""
        jobqueue:
          slurm:
            queue: site
            account: site
            cores: 3
            memory: 6GiB
            processes: 1
            walltime: 1-02:00
            interface: ib0
            python: singularity exec image python
            job-script-prologue: [module load site]
            job-extra-directives: [--qos=site]
            worker-extra-args: [--protocol, "tcp://", --resources, A=1]
            scheduler-options:
              {{host: "tcp://127.0.0.1", port: {(port := free_port())}, protocol: "tcp://",
              security: null, dashboard_address: ":8787"}}
    """)
    own = ClusterConfig.read({"type": "slurm", "account": "mine", "prologue": ["echo mine"]})
    with queue_cluster(own, home / "logs") as cluster:
        script = cluster.job_script()
        assert cluster.scheduler_address == f"tls://127.0.0.1:{port}"
        assert cluster.scheduler.http_server.address == "127.0.0.1"
    for line in ("-p site", "-A mine", "task=3", "--mem=6G", "-t 26:00:00", "--qos=site"):
        assert line in directives_of(script)
    for part in ("site\necho mine", "\nsingularity exec", "A=1", "--nworkers 3", "--interface ib0"):
        assert part in script
    assert re.findall(r"--protocol (\S+)", script)[-1] == "tls://"
    assert "processes, scheduler-options.protocol" in capsys.readouterr().err
    assert config("slurm", cores=2).job_memory == 8 * 2**30


@pytest.mark.parametrize(
    ("kind", "site", "lines"),
    [
        ("slurm", "job-cpu: 2, job-mem: 3G", ["--cpus-per-task=16", "--mem=32G"]),
        ("slurm", "job-extra-directives: [-c 2, --mem=3G --qos=a]", ["task=16", "=32G", "--qos=a"]),
        ("pbs", "resource-spec: 'select=1:ncpus=2:mem=3GB:os=a'", ["ncpus=16:mem=32768MB:os=a"]),
        ("sge", "resource-spec: 'm_mem_free=3G,os=a'", ["-pe smp 16", "m_mem_free=2048M,os=a"]),
        ("lsf", "ncpus: 2, mem: 3000", ["-n 16", "-M 34359739"]),
    ],
)
def test_the_users_sizes_beat_the_sites(home, kind, site, lines):
    (home / "jobqueue.yaml").write_text(f"jobqueue: {{{kind}: {{{site}}}}}")
    with queue_cluster(config(kind, cores=16, memory="32GiB"), home / "logs") as cluster:
        directives = directives_of(cluster.job_script())
    assert all(line in directives for line in lines), directives
    assert not re.search(r"[= ](2|3GB?|3000)\b", directives), directives


def test_the_scheduler_has_an_address_of_its_own(home):
    where = {"interface": "lo", "port": free_port()}
    own = ClusterConfig.read({"type": "pbs", "interface": "ib0", "scheduler": where})
    with queue_cluster(own, home / "logs") as cluster:
        assert f"tls://127.0.0.1:{where['port']} " in cluster.job_script()
        assert "--interface ib0" in cluster.job_script()
        with (
            pytest.raises(InputError, match=r"cannot start.*in use"),
            queue_cluster(own, home / "x"),
        ):
            pass
