"""Local workers together stay within the machine's memory."""

import pytest

from lmv.errors import LimitError
from lmv.linalg.cache import budget
from lmv.linalg.memory import SHARERS
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster import pools

GENERATED = {"file": None, "inputs": None, "targets": None, "test": None, "generator": "outliers"}
EXACT = {"gamma_w": 0.1, "landmarks": 0}


@pytest.mark.parametrize(
    ("cores", "need", "workers"),
    [(16, 0, 16), (16, 1e6, 16), (16, 3e9, 3), (2, 4.8e9, 2), (8, 15e9, 1)],
)
def test_workers_are_as_many_as_fit(monkeypatch, cores, need, workers):
    monkeypatch.setattr(pools, "MEMORY_LIMIT", 16e9)
    assert pools.local_workers(cores, need) == workers


def test_the_need_is_that_of_the_largest_setting(lab):
    def need(*points):
        study = lab.write(GENERATED, EXACT, sweep={"generator.points": points})
        return Snapshot.unpacked(Snapshot.take(study).packed()).need

    assert need(50, 2000, 60) == need(2000) > 8 * 2000**2 > 100 * need(50)


def test_a_group_lasso_counts_its_kernel_matrix_on_the_labelled_rows(lab, monkeypatch):
    model = {"type": "group_lasso", "gamma_a": None, "gamma_w": None}
    assert Snapshot.take(lab.write(model=model)).need == 8 * 30**2
    monkeypatch.setenv("LMV_MEMORY_GB", "5e-6")
    with pytest.raises(LimitError, match="30 distinct labelled points"):
        Snapshot.take(lab.path)


def test_workers_share_the_caches_budget(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "8")
    alone = budget()
    monkeypatch.setenv(SHARERS, "4")
    assert budget() == alone / 4


def test_a_run_on_a_small_machine_starts_fewer_workers(lab):
    lab.write(GENERATED, EXACT, sweep={"generator.points": [50, 3000]})
    small = ("bash", "-c", 'ulimit -m 1000000 && exec "$@"', "-")  # Dask takes this as the memory
    output = lab.command("lmv", "run", "study.yaml", "--cores", 2, prefix=small)
    assert "room for 1 of the 2 workers" in output
    assert "2 settings, 0 failed" in output
