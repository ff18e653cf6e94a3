"""The user's own kernels, losses, generators and estimators."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.kernels.base import KERNELS
from lmv.losses import LOSSES
from lmv.pipeline.compare import compare_stores
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.report.page import render

FIXED = {"type": "gaussian", "scale": 1}
MORE = """\
from dataclasses import dataclass
import numpy as np
from sklearn.dummy import DummyRegressor
import lmv

class Twice(lmv.Loss):
    name, convex, floor = "twice", True, 0
    def value(self, y, z): return 2 * ((z - y) ** 2).sum(axis=-1)
    def gradient(self, y, z): return 4 * (z - y)

@dataclass(frozen=True)
class Line(lmv.Generator):
    rows: int = 20
    name, views, targets = "line", {"only": ["x"]}, ["y"]
    def columns(self, rng):
        x = rng.random(self.rows)
        return {"x": x, "y": 3 * x}

class Median(DummyRegressor):
    def __init__(self): super().__init__(strategy="median")
"""


@pytest.fixture(autouse=True)
def _own_registries(monkeypatch):
    for registry in (KERNELS, LOSSES):
        monkeypatch.setattr(registry, "shared", dict(registry.shared))


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_store_runs_no_code_and_takes_only_the_same_kernel(lab):
    store = lab.run_rules(model={"kernel": "mine"}, imports=["mine.py"], pages=True)
    assert "could not be drawn" not in lab.workspace.report.read_text()
    X, y = scale(lab.table[["a", "b"]]), lab.table.u[:30]
    gram = 1 / (1 + ((X[:, None] - X[:30]) ** 2).sum(axis=-1))
    ridge = KernelRidge(alpha=30 * 0.01, kernel="precomputed").fit(gram[:30], y - y.mean())
    assert_allclose(store.prediction.squeeze(), ridge.predict(gram) + y.mean(), 1e-8)

    assert "selected" in CliRunner().invoke(app, ["show", str(lab.store)]).output
    with pytest.raises(lmv.InputError, match=r"kernel 'mine' of mine\.py.*--import mine\.py"):
        lmv.load_model(lab.store)
    edit(mine := lab.folder / "mine.py", "slow: bool = False", "slow: bool = False  # harmless")
    words = [lab.store, lab.folder / "table.csv", "-o", lab.folder / "out.csv", "--import", mine]
    CliRunner().invoke(app, ["predict", *map(str, words)], catch_exceptions=False)
    assert_allclose(pd.read_csv(lab.folder / "out.csv").u, store.prediction.squeeze(), 1e-9)
    edit(mine, "1 / (1 +", "1 / (1 + 1.01 *")
    with pytest.raises(lmv.InputError, match=r"other predictions.*import the file as it was"):
        lmv.load_model(lab.store, imports=mine)


RESOLVING = """\
from dataclasses import dataclass
import numpy as np
from scipy.spatial.distance import cdist
import lmv

@dataclass(frozen=True)
class Growing(lmv.kernels.Kernel):
    scale: float = 1.0
    name = "growing"
    def resolved(self, points): return Growing(self.scale * float(np.ptp(points)))
    def matrix(self, x, y): return np.exp(-cdist(x, y) / self.scale)
"""


def test_a_localised_store_resolves_a_kernel_once(lab):
    (file := lab.folder / "growing.py").write_text(RESOLVING)
    store = lab.run({}, {"type": "localised", "kernels": "growing"}, imports=file.name)
    model = lmv.load_model(lab.store, imports=file)
    assert_allclose(model.predict(lab.table).ravel(), store.prediction.squeeze(), 1e-9)


def test_a_model_that_changes_on_being_stored_is_refused(lab):
    (file := lab.folder / "growing.py").write_text(RESOLVING)
    store = lab.run({}, {"kernel": "growing"}, imports=file.name)
    assert "prediction_lower" not in store or store.prediction_lower.isnull().all()
    with pytest.raises(lmv.InputError, match=r"other predictions.*`resolved`"):
        lmv.load_model(lab.store, imports=file)


def test_an_edit_reruns_what_it_touches(lab):
    (more := lab.folder / "more.py").write_text(MORE)
    sweep = {"kernel": [FIXED, "mine"], "loss": ["squared", "twice"]}
    keys = {"imports": ["mine.py", "more.py"], "competitors": {"median": "more.Median"}}
    before = lab.run_rules(sweep=sweep, **keys)

    def rerun():
        store = lab.run_rules()
        baselines = [job.arguments["name"] for job in lab.done if job.kind == "baseline"]
        return store, sorted(job.number for job in lab.done if job.kind == "solve"), baselines

    edit(lab.folder / "mine.py", "1 / (1 +", "1 / (1 + 2 *")
    after, solved, baselines = rerun()
    assert (solved, baselines) == ([2, 3], [])
    assert (after.test_error != before.test_error).values.ravel().tolist() == [0, 0, 1, 1]
    edit(more, "import lmv", "import lmv\nfrom mine import Cauchy")
    assert rerun()[1:] == ([1, 3], ["median"])
    edit(lab.folder / "mine.py", "1 + 2 *", "1 + 3 *")
    assert rerun()[1:] == ([1, 2, 3], ["median"])


def test_a_generators_store_needs_no_file(lab):
    (lab.folder / "more.py").write_text(MORE)
    data = dict.fromkeys(["file", "inputs", "targets", "test"]) | {"generator": "line"}
    model = {"kernels": {"only": FIXED}, "gamma_a": 1e-6}
    lab.run(data, model, imports="more.py", sweep={"generator.rows": [20, 30]})
    found = lmv.load_model(lab.store, generator_rows=30).predict({"x": [0.5]})
    assert found == pytest.approx(1.5, abs=0.01)
    assert "could not be drawn" not in render(lab.store)


def test_one_studys_classes_are_not_anothers(lab):
    Snapshot.take(lab.write(model={"kernel": "mine"}, imports=["mine.py"]))
    with pytest.raises(lmv.InputError, match="'mine' is no known kernel"):
        Snapshot.take(lab.write(model={"kernel": "mine"}))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import functools,", "import absent,", r"mine\.py, line 1: .*absent.*list it before"),
        ("class Cauchy(", "class Cauchy((", r"mine\.py: SyntaxError"),
        ('"mine"', '"gaussian"', "lmv has a kernel named 'gaussian'"),
        ("@functools.cache", "raise SystemExit(3)", "line 6: SystemExit"),
    ],
)
def test_a_fault_in_the_file_is_named(lab, old, new, words):
    edit(lab.folder / "mine.py", old, new)
    with pytest.raises(lmv.InputError, match=words):
        Snapshot.take(lab.write(imports=["mine.py"]))


def test_a_generator_that_gives_no_table_is_named(lab):
    (lab.folder / "more.py").write_text(MORE.replace("3 * x", "x[1:]"))
    data = dict.fromkeys(["file", "inputs", "targets", "test"]) | {"generator": "line"}
    with pytest.raises(lmv.InputError, match="line must give flat columns of one length"):
        Snapshot.take(lab.write(data, imports="more.py"))


def test_a_history_is_stored_beside_the_objective(lab):
    model = {"kernel": FIXED, "loss": {"type": "exp_squared", "width": 1}}
    plain = lab.run(model=model, starts=70)
    store = lab.run(model=model, starts=70, history=True, capacity=4)
    assert "objective_history" not in plain
    history = store.objective_history
    assert history.dims == (*store.objective.dims, "iteration")
    assert (history.count("iteration") == store.iterations + 1).all()
    assert np.array_equal(history.isel(iteration=store.iterations), store.objective)
    assert "How the starts" in render(lab.store)


def test_a_summary_and_an_imported_kernel_of_format_5_still_open(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "stores/format-5.zip").extractall(tmp_path)
    many = tmp_path / "many"
    assert "1 data set, 5 methods" in compare_stores([many / "study.zarr"], tmp_path / "again")[0]
    model = lmv.load_model(many / "study/u.zarr", imports=many / "mine.py")
    expected = xr.open_zarr(many / "study/u.zarr").prediction.squeeze()
    assert_allclose(model.predict(tmp_path / "regressor.csv"), expected, 1e-8)
