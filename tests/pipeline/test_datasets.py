"""One study over many data sets, its summary, and `lmv compare`."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import lmv
from lmv.fitting import hilbert
from lmv.pipeline.compare import compare_stores
from lmv.pipeline.report.comparison import Estimate, Standings, holm
from lmv.pipeline.report.overview import Overview
from lmv.pipeline.run.workspace import Workspace
from lmv.pipeline.steps import StudySteps

FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
ODD = "=50% <b>&_$"
TWO = {"u": {}, ODD: {"targets": "v", "views": {"one": ["a"], "two": ["b"]}}}
KEYS = {
    "sweep": {"gamma_a": [0.01, 1], "labelled.count": [4, 8]},
    "seeds": 2,
    "competitors": {ODD: "sklearn.svm.SVR"},
}


def test_the_summary_holds_each_stores_selected_errors(lab):
    summary = lab.run_rules(model=FIXED, datasets=TWO, pages=True, **KEYS)
    assert summary.test_error.dims == ("dataset", "method", "labelled_count", "seed")
    methods = ["lmv", "constant", "kernel_ridge", "linear", "forest", ODD]
    assert summary.method.values.tolist() == methods
    for name in TWO:
        store, own = lab.open(name), summary.sel(dataset=name)
        for role in ("test_error", "validation_error"):
            assert_allclose(own[role][0], store[role].where(store.selected).max("gamma_a"))
            assert_allclose(own[role][1:], store[f"baseline_{role}"].transpose("baseline", ...))
        assert_allclose(own.seconds[0], store.seconds.sum("gamma_a"))
        assert lab.workspace.part(name).report.exists()
    assert (summary.seconds > 0).all()

    table = pd.read_csv(lab.workspace.tables[0]).set_index(["dataset", "labelled_count"])
    errors = summary.test_error.sel(dataset=ODD, labelled_count=8).sel({"method": "forest"})
    row = table.loc[f"'{ODD}", 8]
    assert_allclose([row.forest, row.forest_sd], [errors.mean(), errors.std(ddof=1)])
    assert r"=50\% \textless{}b\textgreater{}\&\_\$ & $" in lab.workspace.tables[1].read_text()
    page = lab.workspace.report.read_text()
    assert page.count("data:image/png") == 3
    assert "<b>" not in page
    with pytest.raises(lmv.InputError, match=r"holds no model.*study/u\.zarr"):
        lmv.load_model(lab.store)
    assert lmv.load_model(lab.workspace.part("u").store, labelled_count=4).targets == ["u"]


def test_a_new_data_set_is_all_that_is_computed_and_a_failed_one_costs_no_other(lab, monkeypatch):
    first = lab.run_rules(model=FIXED, datasets={"u": {}})
    written = lab.workspace.part("u").store.stat().st_ino
    with monkeypatch.context() as patched:
        patched.setattr(hilbert, "fit", lambda *_: 1 / 0)
        summary = lab.run_rules(model=FIXED, datasets={"v": {"targets": "v"}, "u": {}})
    with monkeypatch.context() as patched:
        patched.setattr("lmv.pipeline.report.page.drawn", lambda sections: {})
        StudySteps(lab.path, lab.workspace.out).draw_report(lab.folder / "log")
    assert Overview.kept(lab.workspace).cells[:2] == ["2", "1"]
    assert lab.due == ["v"] == list({job.dataset for job in lab.done})
    assert summary.test_error.sel(dataset="v").isnull().all()
    assert "v: It has no result" in summary.attrs["failures"]
    summary = lab.run_rules()
    assert lab.due == ["v"]
    assert summary.test_error.notnull().all()
    assert summary.test_error.sel(dataset=["u"]).equals(first.test_error)
    assert lab.workspace.part("u").store.stat().st_ino == written
    lab.workspace.clear()
    assert not lab.workspace.part("u").journal.exists()


@pytest.mark.parametrize(
    ("datasets", "words"),
    [
        ({}, "there is none"),
        (["a"], "Give a mapping"),
        ({"../up": {}}, "cannot name a file"),
        ({".lmv": {}}, "cannot name a file"),
        ({"a": {}, "A": {}}, "Rename one"),
        ({"a": "a.csv"}, r"datasets\.a: .*mapping"),
        ({"a": {"fil": "x"}}, r"data set a: data\.fil: unknown key"),
        ({"a": {"file": "x.csv"}}, r"data set a: data\.file: there is no file"),
        ({"a": {}, "b": {"targets": "w"}}, r"data set b: data\.targets"),
        (dict.fromkeys(range(501), {}), "the limit is 500"),  # noqa: RUF024
    ],
)
def test_bad_data_sets_are_named(lab, datasets, words):
    with pytest.raises(lmv.InputError, match=words):
        StudySteps(lab.write(datasets=datasets), lab.workspace.out).check()


@pytest.mark.parametrize("suffix", [".csv", ".tex", ".html"])
def test_a_file_of_the_users_is_never_replaced(lab, suffix):
    lab.run(model=FIXED)
    (mine := lab.folder / f"paper{suffix}").write_text("dataset,mine")
    with pytest.raises(lmv.InputError, match="lmv did not write it"):
        compare_stores([lab.store], lab.folder / "paper")
    assert mine.read_text() == "dataset,mine"
    with pytest.raises(lmv.InputError, match="a study's own store"):
        compare_stores([lab.store], lab.store)


def test_compare_pairs_equal_splits_and_says_where_others_differ(lab, tmp_path):
    def run(name, data, model=FIXED, **keys):
        lab.workspace = Workspace(lab.folder / Path(name).parent, Path(name).name)
        lab.store = lab.workspace.store
        return lab.run(data, model, **{"seeds": 2} | keys), lab.store

    budgets = {"sweep": {"labelled.count": [4, 8]}}
    first, a = run("x/same", None, **budgets)
    second, b = run("y/same", {"labelled": {"count": 8}}, FIXED | {"gamma_a": 1}, seeds=3)
    _, c = run("other", {"test": {"fraction": 0.5}}, **budgets)
    zipfile.ZipFile(Path(__file__).parent / "stores/format-1.zip").extractall(tmp_path)
    old = min(tmp_path.glob("*.zarr"))
    told = " ".join(" ".join(compare_stores([a, b, c, old], lab.folder / "all")).split())
    summary = xr.open_zarr(lab.folder / "all.zarr").load()
    assert summary.dataset.values.tolist() == ["x/same", "y/same", "other", old.stem]
    found = summary.test_error.sel({"dataset": "y/same", "method": "lmv"})
    assert_allclose(found.sel(labelled_count="8"), second.test_error)
    assert found.sel(labelled_count="4").isnull().all()
    assert "x/same and y/same have one table, which the ranks count twice, and the same" in told
    difference = (second.test_error - first.test_error.sel(labelled_count=8)).mean().item()
    assert f"of y/same less that of x/same is {difference:+.3g}" in told
    assert "Their splits differ at labelled_count=4, seed=0;" in told
    assert "other: tests on 0.5 of the rows" in told
    assert "could not be drawn" not in (lab.folder / "all.html").read_text()


def block_of(losses):
    methods = [f"m{i}" for i in range(losses.shape[1])]
    failed = np.zeros(losses.shape[:2], int)
    return Standings({}, methods, list(range(len(losses))), losses, losses, losses, failed)


def test_the_statistics_are_those_of_the_books():
    losses = np.random.default_rng(0).uniform(1, 2, (14, 4, 5)) + np.c_[[0, 0.1, 0.3, 0]]
    block, means = block_of(losses), losses.mean(axis=2)
    assert_allclose(block.ranks, pd.DataFrame(means).rank(axis=1).mean())
    assert block.critical_difference == pytest.approx(1.25, abs=0.005)  # Demšar's own example
    logs = np.log(means[:, 1:] / means[:, :1])
    for lead, own in zip(block.leads, logs.T, strict=True):
        low, high = stats.ttest_1samp(own, 0).confidence_interval()
        assert_allclose(lead.overall[:2], [(low + high) / 2, (high - low) / 2])
    chances = stats.wilcoxon(logs).pvalue
    assert min(lead.chance for lead in block.leads) == pytest.approx(3 * chances.min())
    assert_allclose(holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])
    low, high = stats.ttest_rel(losses[3, 2], losses[3, 0]).confidence_interval()
    assert block.paired(3, 2).half_width == pytest.approx((high - low) / 2)


def test_a_lead_is_a_ratio_and_is_clear_only_if_its_test_says_so():
    (lead,) = block_of(np.array([[[1.0], [7]], [[2], [14.01]]])).leads
    assert lead.ratio.startswith("7 (")
    assert lead.overall.clear
    assert not lead.clear


FLAKY = """
from sklearn.linear_model import Ridge

class Flaky(Ridge):
    def fit(self, X, y):
        assert not self.random_state, "diverged"
        return super().fit(X, y)
"""


def test_a_method_with_failed_seeds_has_no_rank_and_is_never_bold(lab):
    lab.table["u"] = lab.table.a + np.random.default_rng(1).normal(0, 1e-3, 40)
    lab.save()
    (lab.folder / "mine.py").write_text(FLAKY)
    keys = {"imports": ["mine.py"], "seeds": 2, "pages": True}
    flaky = {"type": "mine.Flaky", "alpha": 0}
    summary = lab.run_rules(model=FIXED, datasets={"u": {}}, competitors={"flaky": flaky}, **keys)
    assert summary.failed.sum("seed").values.tolist() == [[0, 0, 0, 0, 0, 1]]
    assert pd.read_csv(lab.workspace.tables[0]).flaky_failed.tolist() == [1]
    *_, errors, ranks, _, _ = lab.workspace.tables[1].read_text().splitlines()
    assert re.fullmatch(r" \$[^b]*\$ \(1 seed failed\) \\\\", errors.split("&")[-1])
    assert ranks.endswith(r"& -- \\")
    assert "so no rank: flaky" in lab.workspace.report.read_text()


def test_ties_zeros_and_gaps():
    block = block_of(np.array([[[0.0], [0], [np.nan]], [[0.1 + 0.2], [0.3], [1]]]))
    assert_allclose(block.ranks, [1.5, 1.5, np.nan])
    assert [lead.record for lead in block.leads] == ["0 / 2 / 0", "1 / 0 / 0"]
    assert not Estimate.of(np.array([1.0, np.nan])).clear
