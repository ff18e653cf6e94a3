"""Things die in mid-run, and the finished store is still that of an undisturbed run."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

RUN = ("lmv", "run", "study.yaml", "--cores", 2)
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}


def named(process, words):
    return [p for p in psutil.Process(process.pid).children(True) if words in _command(p)]


def _command(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def test_killing_anything_loses_only_what_was_in_flight(lab, long_study):
    keys, undisturbed = long_study
    lab.run(model=FIXED)
    old = lab.open()
    lab.write(**keys)

    def start():
        """A run that has just landed a task."""
        count, process = lab.journalled(), lab.start(*RUN)
        lab.until(lambda: lab.journalled() > count)
        return process, psutil.Process(process.pid).children(recursive=True)

    def assert_ended(process, family):
        lab.finish(process, succeeds=False)
        lab.until(lambda: not any(map(_command, family)), 30)
        assert lab.open().identical(old)

    process, family = start()
    listening = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    named(process, "run.driver")[0].kill()
    assert_ended(process, family)

    process, family = start()
    process.kill()  # the command is Snakemake
    assert_ended(process, family)

    process, family = start()
    os.killpg(process.pid, signal.SIGINT)
    assert_ended(process, family)
    shown = lab.command("lmv", "show", lab.store)
    assert "unfinished run has solved" in shown
    assert "best so far" in shown

    kept = {path: path.stat().st_mtime_ns for path in lab.workspace.journal.glob("*.task1")}
    process, family = start()
    named(process, "forkserver")[0].children()[0].kill()  # a worker
    assert "is busy" in lab.command(*RUN, succeeds=False)
    lab.finish(process)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    lab.assert_same(lab.open(), undisturbed)


def test_a_setting_that_runs_out_of_memory_fails_alone(lab):
    """The estimate is told that there is room, so that the worker really is killed."""
    (lab.folder / "cluster.yaml").write_text("memory: 600MB")
    data = {"file": None, "inputs": None, "targets": None, "generator": "outliers"}
    model = {"gamma_w": 0.1, "landmarks": 0, **FIXED}
    lab.write(data, model, sweep={"generator.points": [50, 9000, 60]})
    output = lab.command(*RUN, "--cluster", "cluster.yaml", LMV_MEMORY_GB="100")
    assert "3 settings, 1 failed" in output
    store = lab.open().squeeze()
    assert store.failed.values.tolist() == [False, True, False]
    assert "ran out of memory" in store.message.values[1]


def test_a_full_disk_gives_a_message_and_the_run_carries_on_later(lab, new_lab):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace, which this machine does not allow")
    keys = {"model": FIXED, "sweep": {"gamma_a": {"from": 1e-4, "to": 1, "count": 300}}}
    lab.write(**keys)
    script = """
        mkdir small; mount -t tmpfs -o size=300k none small; set -- "$@" --out small
        "$@" && exit 1
        mount -o remount,size=800k small; "$@" && exit 1
        test -e small/study.zarr && exit 1
        mount -o remount,size=100m small; "$@" && cp -r small results
    """
    output = lab.command(*RUN, prefix=["unshare", "-rm", "bash", "-c", script, "bash"])
    assert output.count("No space left on device") >= 2
    assert 'File "' not in output
    lab.assert_same(lab.open(), new_lab().run(**keys))


def test_a_deleted_results_folder_gives_a_message(lab, long_study):
    lab.write(**long_study[0])
    process = lab.start(*RUN)
    lab.until(lab.workspace.plan.exists)
    shutil.rmtree(lab.workspace.out)
    assert "results folder was deleted" in lab.finish(process, succeeds=False)
