import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

from lmv.estimators import forest
from lmv.pipeline.data.packing import digest
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.run.jobs import Jobs
from lmv.pipeline.run.journal import Journal
from lmv.pipeline.run.sweeping import Sweep, due_sweeps, run_together
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.steps import StudySteps
from lmv.pipeline.store.swap import replacing
from lmv.pipeline.store.write import StoreWriter

BIN = Path(sys.executable).parent
MINE = """\
import functools, threading, time
from dataclasses import dataclass
from scipy.spatial.distance import cdist
from lmv.kernels import Kernel

@functools.cache
def dawdle(scale):
    time.sleep(0.25)

@dataclass(frozen=True)
class Cauchy(Kernel):
    scale: float = 1.0
    slow: bool = False
    name = "mine"

    def matrix(self, x, y):
        if self.slow and "Dask" in threading.current_thread().name:
            dawdle(self.scale)
        return 1 / (1 + cdist(x, y, "sqeuclidean") / self.scale**2)
"""


class Inline:
    """Stands in for the cluster: does each job here and now, and remembers which."""

    def __init__(self, snapshots, capacity):
        self.jobs, self.done = {name: Jobs(own) for name, own in snapshots.items()}, []
        self.capacity = lambda: capacity

    def run(self, title, work):
        for i in range(len(work.runs)):
            self.done.append(work.job(i))
            work.land(slice(i, i + 1), [self.jobs[self.done[-1].dataset].run(self.done[-1])])


class Lab:
    """A folder with a table and a study of it, which runs in this process or as the command."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "study.yaml"
        self.workspace = Workspace(folder / "results", "study")
        self.store = self.workspace.store
        self.processes = []
        rng = np.random.default_rng(0)
        x = rng.uniform(size=(40, 2))
        self.table = pd.DataFrame(
            {
                "a": x[:, 0],
                "b": 100 * x[:, 1],
                "soil": rng.choice(["clay", "sand"], 40),
                "site": np.arange(40) // 4,
                "u": np.exp(np.sin(3 * x[:, 0]) + x[:, 1] + 0.05 * rng.normal(size=40)),
                "v": np.exp(2 * x[:, 0] * x[:, 1] + 0.05 * rng.normal(size=40)),
                "kind": np.where(x[:, 0] > 0.5, "=high", "-2"),
                "split": np.where(np.arange(40) < 30, "train", "test"),
            }
        )
        self.save()
        (folder / "mine.py").write_text(MINE)

    def save(self):
        self.table.to_csv(self.folder / "table.csv", index=False)

    def write(self, data=None, model=None, **rest):
        """Writes the study. A key set to None is left out.

        It has two folds, since more would take most of each test's time. `validation={}` gives
        lmv's own number.
        """
        data = {
            "file": "table.csv",
            "inputs": ["a", "b"],
            "targets": ["u"],
            "test": {"column": "split", "value": "test"},
            **(data or {}),
        }
        model = {"type": "multiview_regressor", "gamma_a": 0.01, "gamma_w": 0, **(model or {})}
        sections = {
            name: {key: value for key, value in section.items() if value is not None}
            for name, section in (("data", data), ("model", model))
        }
        self.path.write_text(json.dumps(sections | {"validation": {"folds": 2}} | rest))
        return self.path

    def run(self, *args, capacity=1, **kwargs):
        if args or kwargs or not self.path.exists():
            self.write(*args, **kwargs)
        snapshot = Snapshot.take(self.path)
        sweep, inline = Sweep(snapshot, self.workspace.journal), Inline({"": snapshot}, capacity)
        run_together([sweep], inline)
        self.done, journal = inline.done, Journal(self.workspace.journal)
        with replacing(self.workspace) as path, snapshot.opened() as cases:
            StoreWriter(snapshot, cases, sweep.plan, journal).write(path, "inline")
        return self.open()

    def run_rules(self, *args, pages=False, **kwargs):
        """As `run`, but by the workflow's own steps, which know `datasets` and what is due."""
        if args or kwargs:
            self.write(*args, **kwargs)
        steps, log = StudySteps(self.path, self.workspace.out), self.folder / "log"
        with ExitStack() as locks:
            steps.claim(locks)
            self.due = list(steps.check())
            steps.take_data(log)
            sweeps = due_sweeps(self.workspace)
            snapshots = (self.workspace.part(name).snapshot.read_bytes() for name in sweeps)
            inline = Inline(dict(zip(sweeps, map(Snapshot.unpacked, snapshots), strict=True)), 1)
            run_together(list(sweeps.values()), inline)
            self.done = inline.done
            steps.write_store(log)
            if pages:
                steps.draw_report(log)
        return self.open()

    def open(self, dataset=""):
        path = self.workspace.part(dataset).store if dataset else self.store
        return xr.open_zarr(path, chunks=None).load()

    def start(self, *words, prefix=(), cwd=None, **env):
        process = subprocess.Popen(
            [*prefix, BIN / words[0], *map(str, words[1:])],
            cwd=cwd or self.folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def finish(self, process, succeeds=True):
        output = process.communicate(timeout=700)[0]
        assert (process.returncode == 0) == succeeds, output
        assert "Traceback" not in output, output
        return output

    def command(self, *words, succeeds=True, **options):
        return self.finish(self.start(*words, **options), succeeds)

    def until(self, condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.05)
        return found

    def journalled(self):
        return len(Journal(self.workspace.journal).entries)

    def assert_same(self, first, second):
        """To rounding, and timings aside."""
        skipped = [
            "seconds",
            "baseline_seconds",
            "model_bytes",
            "model_checksum",
            "residual",
            "best_residual",
        ]
        first, second = (store.drop_vars(skipped) for store in (first, second))
        assert set(first.variables) == set(second.variables)
        for name, values in first.variables.items():
            if values.dtype.kind == "f":
                np.testing.assert_allclose(values, second[name], 1e-7, 1e-9, err_msg=name)
            else:
                assert values.values.tolist() == second[name].values.tolist(), name


@pytest.fixture(scope="package", autouse=True)
def _remembered_forests():
    """Most tests have one table, and would grow its forests again and again."""
    grow, known = forest._Forest._mean, {}

    def mean(self, tree, y, X, method):
        key = digest(repr(self), self._inputs, y, X, method, forest.MOST_ROWS)
        if key not in known:
            known[key] = grow(self, tree, y, X, method)
        return known[key].copy()

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(forest._Forest, "_mean", mean)
        yield


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    return lambda: Lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture
def lab(tmp_path):
    folder = tmp_path / "my {lab}'s"
    folder.mkdir()
    made = Lab(folder)
    yield made
    for process in made.processes:
        if process.poll() is None:
            family = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            psutil.wait_procs(family, timeout=15)


@pytest.fixture(scope="session")
def long_study(new_lab):
    """The keys of a study that takes two workers several seconds, and its undisturbed store."""
    keys = {
        "imports": ["mine.py"],
        "model": {"kernel": {"type": "mine", "slow": True}},
        "sweep": {"kernel.scale": {"from": 0.5, "to": 2, "count": 40}, "gamma_a": [0.001, 0.01]},
    }
    return keys, new_lab().run(**keys)
