"""What the guard takes for the limit, and that its estimates cover what is allocated."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import lmv
from lmv.errors import LimitError
from lmv.kernels import Exponential, Matern
from lmv.linalg import machine
from lmv.linalg.memory import budgeted, memory_limit

V1 = "memory/%smemory.limit_in_bytes"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job_7/step/task", {"slurm/job_7/memory.max": 2e9, "slurm/memory.max": 9e9}),
        ("0::/slurm/job_7", {"slurm/job_7/memory.max": "max", "slurm/memory.high": 2e9}),
        ("0::/", {"memory.max": 2e9}),
        ("5:cpu:/a\n4:memory:/slurm/job_7/step", {V1 % "slurm/job_7/": 2e9, V1 % "a/": 1e9}),
        ("4:memory:/docker/not-mounted-here\n0::/", {V1 % "": 2e9}),
    ],
)
def test_the_least_limit_above_the_process_counts(membership, files, tmp_path, monkeypatch):
    for name, limit in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit if isinstance(limit, str) else int(limit)}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    assert machine.shared_memory.__wrapped__() == 2e9


@pytest.mark.parametrize(
    "limit", ["ulimit -v 2000000", "export SLURM_MEM_PER_CPU=950 SLURM_CPUS_ON_NODE=2"]
)
def test_ulimit_and_slurm_count(limit):
    code = "from lmv.linalg.memory import memory_limit; print(memory_limit())"
    words = ["bash", "-c", f'{limit}; OPENBLAS_NUM_THREADS=1 "$0" -c "$1"', sys.executable, code]
    assert 1e9 < float(subprocess.check_output(words)) < 2.048e9


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "8GB")
    with pytest.raises(lmv.InputError, match="LMV_MEMORY_GB: '8GB'"):
        memory_limit()


def asked_and_taken(step):
    tracemalloc.start()
    try:
        with budgeted(np.inf) as budget:
            step()
        return budget.most, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(100, 3), (200, 1), (150, 5000)])
def test_a_lebesgue_check_takes_no_more_than_it_asks_for(shape):
    points = np.random.default_rng(0).random(shape)
    kernel = Matern(np.sqrt(shape[1]) / 20, nu=1.5)
    asked, taken = asked_and_taken(lambda: lmv.lebesgue_constant(kernel, points))
    assert taken < asked < 3e8


def test_a_check_without_room_is_undetermined_and_a_study_tries_it_again(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.05")
    points = np.random.default_rng(0).random((50, 5000))
    assert lmv.lebesgue_constant(Matern(30), points).verdict == "undetermined"
    with budgeted(np.inf), pytest.raises(LimitError, match="Lebesgue check of 50 points"):
        lmv.lebesgue_constant(Matern(30), points)


@pytest.mark.parametrize("keys", [{"p": 1}, {"p": 2}, {"p": 2, "coupling": "correlation"}])
def test_a_working_set_takes_no_more_than_it_asks_for(keys):
    rng = np.random.default_rng(0)
    X, Y = rng.random((500, 3)), rng.normal(size=(500, 4))
    model = lmv.GroupLassoRegressor(Exponential(0.2), alpha_ratio=0.02, **keys)
    asked, taken = asked_and_taken(lambda: model.fit(X, Y))
    assert taken < asked
