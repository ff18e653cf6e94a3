"""Local workers together stay within the machine's memory."""

import pytest

from lmv.errors import LimitError
from lmv.linalg.cache import budget
from lmv.linalg.memory import SHARE, Crowded
from lmv.pipeline.data.packing import unpack
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.cluster import clusters
from lmv.pipeline.run.jobs import Job, Jobs
from lmv.pipeline.steps import StudySteps

GENERATED = {"file": None, "inputs": None, "targets": None, "test": None, "generator": "outliers"}
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
EXACT = {"gamma_w": 0.1, "landmarks": 0, **FIXED}


@pytest.mark.parametrize(
    ("cores", "need", "workers"),
    [(16, 0, 16), (16, 1e6, 16), (16, 3e9, 3), (2, 4.8e9, 2), (8, 15e9, 1)],
)
def test_workers_are_as_many_as_fit(monkeypatch, cores, need, workers):
    monkeypatch.setattr(clusters, "shared_memory", lambda: 16e9)
    assert clusters.local_workers(cores, need) == workers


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
    monkeypatch.setenv(SHARE, "2e9")
    assert budget() == alone / 4


def test_a_job_that_outgrows_its_share_waits_to_run_alone(lab, monkeypatch):
    """A group lasso's working set is not known beforehand."""
    model = {"type": "group_lasso", "gamma_a": None, "gamma_w": None, "alpha_ratio": 1e-3}
    snapshot = Snapshot.take(lab.write(model=model))
    monkeypatch.setenv(SHARE, str(2 * snapshot.need))
    with pytest.raises(Crowded, match="A working set"):
        Jobs(snapshot).run(Job("solve", 0, {"folds": 2}), alone=False)
    assert not Jobs(snapshot).run(Job("solve", 0, {"folds": 2}), alone=True).failed


def test_a_run_in_a_small_job_starts_fewer_workers_and_gives_each_job_room(lab, new_lab):
    """Two workers have room for the solves, but a Lebesgue check must have the memory alone."""
    keys = {"sweep": {"generator.points": [50, 200]}}
    lab.write(GENERATED, EXACT, **keys)
    need = Snapshot.take(lab.path).need
    job = {"SLURM_MEM_PER_NODE": str(round(3.7 * need / 2**20)), "LMV_MEMORY_GB": "2"}
    output = lab.command("lmv", "run", "study.yaml", "--cores", 3, **job)
    assert "room for 2 of the 3 workers" in output
    lab.assert_same(lab.open(), new_lab().run(GENERATED, EXACT, **keys))


def test_landmarks_follow_the_drivers_memory_and_more_of_it_reruns(lab, monkeypatch):
    data = GENERATED | {"generator": {"type": "outliers", "points": 900}, "labelled": {"count": 30}}
    monkeypatch.setenv("LMV_MEMORY_GB", "0.06")
    lab.write(data, {"gamma_w": 0.1, "graph": "plain", **FIXED})
    snapshot = Snapshot.take(lab.path)
    cramped = lab.run_rules()
    assert cramped.landmarks.item() > 0
    monkeypatch.setenv("LMV_MEMORY_GB", "8")
    elsewhere = unpack(Jobs(snapshot).run(Job("solve", 0, {"folds": 0})).record)
    assert elsewhere["facts"]["landmarks"] == cramped.landmarks.item()
    exact = lab.run_rules()
    assert exact.landmarks.item() == 0
    assert exact.attrs["fingerprint"] != cramped.attrs["fingerprint"]
    for memory in ("16", "0.06"):  # nor does a smaller machine replace an exact result
        monkeypatch.setenv("LMV_MEMORY_GB", memory)
        assert not StudySteps(lab.path, lab.workspace.out).check()
