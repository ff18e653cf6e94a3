"""Studies of the solves: what their stores hold, and what their reports open with."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import lmv
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.free_centres import CentreGains
from lmv.pipeline.report.overview_cells import overview_of
from lmv.pipeline.report.page import render
from lmv.pipeline.report.start_comparison import StartComparison, reaching_chances
from lmv.pipeline.report.text import store_lines
from lmv.pipeline.store.read import Store

ROOT = Path(__file__).parents[2]
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
GENERATED = dict.fromkeys(["file", "inputs", "targets", "test"])
LASSO = {"type": "group_lasso", "gamma_a": None, "gamma_w": None, "alpha_ratio": 0.03}
ROBUST = {
    "type": "localised",
    "kernels": {"type": "exponential", "scale": 0.5},
    "loss": {"type": "exp_squared", "width": 0.5},
    "gamma_a": 0.001,
    "standardize_targets": False,
}


def shown(lab):
    return " ".join(" ".join(store_lines(lab.store)).split())


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def test_the_papers_example_opens_with_its_minimum_and_the_published_vector(lab):
    study = (ROOT / "config/studies/paper_example.yaml").read_text()
    lab.path.write_text(study.replace("baselines: []", "sweep: {sigma: [0.1, 0.2]}"))
    store = lab.run().squeeze()
    case = json.loads((ROOT / "tests/cases/paper_example.json").read_text())
    assert_allclose(store.published_objective, [case["published_objective"], np.nan], 1e-9)
    page = render(lab.store)
    assert headings(page) == ["The answer", "The study"]
    for text in (page, shown(lab)):
        assert "has 5.7170 in place of 0.8186" in text
        assert "proved for both settings" in text
        assert "too few labels" not in text


def test_a_study_of_predictions_has_the_solves_under_its_answer(lab):
    store = lab.run(model=FIXED, baselines=["linear"])
    assert store.baseline.values.tolist() == ["linear"]
    assert [job.kind for job in lab.done].count("baseline") == 1
    page = render(lab.store)
    assert not {"Failures", "The solver", "Admissibility"} & set(headings(page))
    for text in (page, shown(lab)):
        words = (
            "the best baseline, linear",
            f"{store.best_objective.item():.10g}, proved",
            "Lebesgue",
        )
        places = list(map(text.index, words))
        assert places == sorted(places)


def test_a_study_may_have_no_baseline(lab, tmp_path):
    store = lab.run(model=FIXED, baselines=[])
    assert "baseline" not in [job.kind for job in lab.done]
    assert not store.sizes["baseline"]
    assert "baseline" not in shown(lab) + render(lab.store).partition("<h2>The study")[0]
    store.drop_encoding().to_netcdf(tmp_path / "copy.nc", engine="scipy")
    assert lmv.load_model(lab.store).predict(lab.table).shape == (40,)
    lab.run(model=FIXED, baselines=["constant"])
    assert [job.kind for job in lab.done] == ["baseline"]
    with pytest.raises(lmv.InputError, match=r"baselines.*kernel_ridge"):
        lab.run(baselines=["lasso"])


def test_a_summary_may_have_no_baseline_and_may_compare_designs(lab):
    keys = {"datasets": {"u": {}, "v": {"targets": ["v"]}}, "baselines": [], "compare": ["design"]}
    summary = lab.run_rules(
        {"test": None}, FIXED, sweep={"design": ["latin", "random"]}, pages=True, **keys
    )
    assert summary.test_error.dims == ("dataset", "method", "model_design", "seed")
    assert np.isfinite(summary.validation_error).all()
    assert "could not be drawn" not in lab.workspace.report.read_text()


def test_a_files_inputs_are_stored_once_in_its_units(lab):
    lab.table["day"] = np.datetime64("1970-01-03") + np.arange(40).astype("m8[D]")
    lab.table.loc[3, "b"] = np.nan
    lab.save()
    data = {"inputs": ["a", "b", "soil", "day"]}
    values = lab.run(data, FIXED, seeds=2, baselines=[]).input_value
    assert values.dims == ("row", "input")
    assert_allclose(values.sel(input=["a", "b"]), lab.table[["a", "b"]], 1e-15)
    assert_array_equal(values.sel(input="day"), 2 + np.arange(40))
    assert values.sel(input="soil").isnull().all()


def test_a_comparison_of_starts_counts_what_the_store_holds(lab):
    data = GENERATED | {"generator": {"type": "outliers", "share": 0.4}, "standardize": False}
    sweep = {"design": ["latin", "random"], "generator.points": [6, 9]}
    model = ROBUST | {"certify": True}
    store = lab.run(data, model, sweep=sweep, seeds=2, starts=16, history=True, baselines=[])
    assert store.input_value.dims == ("generator_points", "seed", "row", "input")
    assert store.input_value.count(["row", "input"]).values.tolist() == [[12, 12], [18, 18]]
    assert (store.start_point.count("start_coordinate") == store.generator_points).all()

    least = store.best_objective.min("design")
    reached = (store.objective < least * (1 + 1e-6)).values
    assert 0 < reached.mean() < 1
    reached[..., 0] = reached[..., 1]
    comparison = StartComparison.of(Findings(Store(lab.store)))
    for k, count in enumerate([1, 2, 4, 8, 16]):
        runs = [reached[..., i : i + count].any(axis=-1) for i in range(0, 16, count)]
        assert_allclose(comparison.chances[..., k], np.mean(runs, axis=0))
    assert store_lines(lab.store)[1].startswith("  A 90% chance of the proved minimum takes")
    assert f"one start has {reached[0].mean():.0%}" in shown(lab)
    page = render(lab.store)
    assert "could not be drawn" not in page
    assert "The predictions" not in headings(page)


def test_independent_starts_have_the_chances_of_the_geometric_law():
    reached, counts = np.random.default_rng(0).random((400, 1000)) < 0.1, np.array([1, 4, 32])
    assert_allclose(reaching_chances(reached, counts).mean(axis=0), 1 - 0.9**counts, atol=0.01)


def test_a_comparison_of_starts_goes_on_where_algorithm_1_cannot_run(lab):
    lab.table.loc[1, ["a", "b"]] = lab.table.loc[0, ["a", "b"]]
    lab.save()
    lab.run(model=ROBUST, sweep={"method": ["cube", "reduced"]}, starts=4, baselines=[])
    assert "too few to tell how many find the best-known minimum" in shown(lab)
    lab.run(model=ROBUST, sweep={"method": ["cube", "reduced"]}, starts=32, baselines=[])
    assert "with method=reduced, over 1 problem" in shown(lab)
    assert StartComparison.of(Findings(Store(lab.store))).counts.tolist() == [1, 2, 4, 8]
    assert "test rmse" in " ".join(store_lines(lab.store, in_full=False))
    assert "no usable cube" in shown(lab)


def test_free_centres_gain_no_more_than_the_lebesgue_constant_allows(lab):
    """The interpolant of any f on the samples has at most Λ times its norm."""
    data = GENERATED | {"generator": {"type": "curves", "points": 5, "outputs": 2}}
    sweep = {"kernel.t": [-1, 1], "centres": ["free", "samples"]}
    store = lab.run(data, LASSO | {"kernel": "brownian"}, sweep=sweep, seeds=3, baselines=[])
    fixed, free = (store.sel(centres=own) for own in ("samples", "free"))
    gains = 1 - free.best_objective / fixed.best_objective
    assert (gains <= 1 - 1 / fixed.lebesgue_constant + 1e-6).all()
    assert gains.max() > 1e-3
    assert_allclose(CentreGains.of(Findings(Store(lab.store))).gains, gains.values.ravel())
    assert f"at most {float(gains.max()):.2%} where the kernel is not admissible" in shown(lab)
    assert "at most 0.00% where the kernel is admissible (3 problems)" in shown(lab)


def test_a_learning_curve_ends_on_one_screen_and_is_known_by_its_largest_budget(lab):
    sweep = {"labelled.count": [6, 30, 10, 14, 18, 22]}
    store = lab.run({"targets": ["u", "v"]}, FIXED, sweep=sweep, baselines=["linear"])
    lines = store_lines(lab.store, in_full=False)
    assert len(lines) <= 20
    assert max(map(len, lines)) <= 100
    for error in store.target_test_error.values.flat:
        assert f" {error:.4g}" in " ".join(lines)
    *_, error, baseline = overview_of(lab.store).cells
    largest = store.sel(labelled_count=30)
    assert error == f"{largest.test_error.item():.3g}"
    assert baseline == f"{largest.baseline_test_error.item():.3g} linear"


def test_the_index_links_every_page_in_the_folder_and_replaces_no_other_file(lab, monkeypatch):
    monkeypatch.setattr("lmv.pipeline.report.page.drawn", lambda sections: {})
    index = lab.store.with_name("index.html")
    lab.run_rules(model=FIXED, baselines=["constant"], pages=True)
    for suffix, copy in ((".zarr", shutil.copytree), (".html", shutil.copy)):
        copy(lab.store.with_suffix(suffix), lab.store.with_name(f"<b> #1{suffix}"))
    store = lab.run_rules(model=FIXED, baselines=["linear"], pages=True)
    page = index.read_text()
    assert re.findall('href="(.*?)"', page) == ["./%3Cb%3E%20%231.html", "./study.html"]
    assert "<b>" not in page
    assert f"{store.baseline_test_error.item():.3g} linear" in page
    index.write_text("mine")
    lab.run_rules(pages=True)
    assert index.read_text() == "mine"
    assert xr.open_zarr(lab.store).selected.all()
