"""Intervals, probabilities, known targets and suggestions, from a study to its files and page."""

import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.inspection import permutation_importance
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.pipeline.report.drawing import place_along
from lmv.pipeline.report.page import render
from lmv.pipeline.run import jobs

STORES = Path(__file__).parent / "stores"
CLASSIFIER = {"type": "multiview_classifier", "kernel": "gaussian"}


def cli(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


def said(*words):
    return " ".join(cli(*words).split())


def page_of(lab):
    page = render(lab.store)
    assert "could not be drawn" not in page
    return page


@pytest.fixture(scope="module")
def soil(new_lab):
    """u is dear, and v follows it closely."""
    lab = new_lab()
    noise = np.random.default_rng(0).normal(size=(2, 40))
    lab.table["u"] *= np.exp(0.3 * noise[0])
    lab.table["v"] = 100 * lab.table.u * np.exp(0.02 * noise[1])
    lab.save()
    test = {"column": "split", "value": "test", "targets": ["u"]}
    data = {"targets": ["u", "v"], "transform": "log", "test": test}
    return lab, lab.run(data, {"gamma_a": None}, validation={"folds": 3}, metric="mae").isel(seed=0)


@pytest.fixture(scope="module")
def classes(new_lab):
    lab = new_lab()
    lab.table["kind"] = np.where(lab.table.a > 0.8, "=rare", np.arange(40) % 3 // 2)
    lab.table.loc[39, "kind"] = "unseen"
    lab.save()
    return lab


def test_the_store_the_model_and_the_file_have_the_same_intervals(soil, tmp_path):
    lab, store = soil
    model, file = lmv.load_model(lab.store), lab.folder / "table.csv"
    lower, upper = model.predict_interval(file)
    assert_allclose([lower, upper], [store.prediction_lower, store.prediction_upper])
    assert ((lower < store.prediction) & (store.prediction < upper)).all()
    cli("predict", lab.store, file, "-o", tmp_path / "out.csv", "--level", 0.9)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["u", "u_lower", "u_upper", "v", "v_lower", "v_upper"]
    assert_allclose(written[["u_upper", "v_upper"]], upper)
    inside = ((lower <= store.observed) & (store.observed <= upper)).values[30:, 0]
    assert_allclose(store.test_coverage, [inside.mean(), np.nan])
    assert ((store.covering_level.values[30:, 0] <= 0.9) == inside).all()


def test_the_standard_deviation_is_in_the_files_units(soil):
    model, new = lmv.load_model(soil[0].store), {"a": [0.3], "b": [50.0]}
    mean, std = model.estimator.predict(model.frame(model.rows(new)), return_std=True)
    draws = np.exp(np.random.default_rng(0).normal(mean, std, (200_000, 2)))
    assert_allclose(model.predict(new, return_std=True)[1][0], draws.std(axis=0), 0.02)


def test_known_targets_give_the_tests_error_to_a_model_that_never_saw_those_rows(soil, lab):
    tested, store = soil
    lab.table, new, out = tested.table[:30], lab.folder / "new.csv", lab.folder / "out.csv"
    lab.save()
    tested.table[30:].rename(columns={"v": "V"}).to_csv(new, index=False)
    data = {"targets": ["u", "v"], "transform": "log", "test": None}
    lab.run(data, {"gamma_a": None})

    def error(*options):
        words = said("predict", lab.store, new, "-o", out, *options)
        return np.abs(pd.read_csv(out).u - tested.table.u.values[30:]).mean(), words

    (alone, plain), (informed, words) = error(), error("--known", "v")
    assert informed == pytest.approx(float(store.test_error), rel=0.2)
    assert informed < alone / 5
    assert "not used: u, v. --known" in plain
    assert "known: v (10 rows). Target columns not used: u." in words
    model, rows = lmv.load_model(lab.store), tested.table[30:]
    for known in ("v", rows[["v"]], np.column_stack([np.nan * rows.v, rows.v])):
        assert_allclose(model.predict(rows, known=known), pd.read_csv(out))
    with pytest.raises(lmv.InputError, match="'a' is no target"):
        error("--known", "v,a")


def test_by_default_the_targets_that_the_test_kept_are_known(soil, tmp_path):
    (lab, store), new, out = soil, tmp_path / "new.csv", tmp_path / "out.csv"
    assert "known: v (40 rows)" in said("predict", lab.store, lab.folder / "table.csv", "-o", out)
    assert_allclose(pd.read_csv(out), store.prediction)
    new.write_text("a,b,v\n0.5,50,900\n0.1,10,\n")
    assert "as 1 of these 2 are" in said("predict", lab.store, new, "-o", out)
    assert pd.read_csv(out).u[0] > 7
    assert "as 2 of these 2 are" in said("predict", lab.store, new, "-o", out, "--no-known")
    assert pd.read_csv(out).u[0] < 7
    new.write_text("a,b,v\n0.5,50,0\n")
    with pytest.raises(lmv.InputError, match=r"new\.csv has 0 in row 2, column 'v'"):
        cli("predict", lab.store, new, "-o", out)


def test_suggestions_name_rows_and_targets_that_lack_a_label(soil, tmp_path):
    (lab, _), new, picture = soil, tmp_path / "new.csv", tmp_path / "map.png"
    grid = pd.DataFrame([(a / 9, 10 * b) for a in range(10) for b in range(10)], columns=[*"ab"])
    grid.assign(u=np.where(grid.a < 0.5, 1, np.nan), v=100).to_csv(new, index=False)
    printed = cli("suggest", lab.store, new, "--count", 4, "--map", picture)
    assert "learns only from those in table.csv" in printed
    picks = pd.read_csv(io.StringIO(printed), nrows=4)
    assert picks.target.tolist() == ["u"] * 4
    assert_allclose(picks[["a", "b"]], grid.iloc[picks.row - 2])
    assert picks.a.min() > 0.5
    assert picture.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(lmv.InputError, match="lacks a label"):
        cli("suggest", lab.store)


def test_the_words_give_each_target_in_its_unit_and_claim_no_more(lab):
    lab.table["v"] *= 1000
    lab.save()
    keys = {"targets": ["u", "v"], "inputs": ["a"], "test": {"fraction": 0.3}}
    store = lab.run(keys, {"kernel": "gaussian"}, seeds=3, metric="mae")
    summary, errors = said("show", lab.store), store.target_test_error.mean("seed").values
    assert f"u: test mae {errors[0]:.4g} ±" in summary
    assert f"v: test mae {errors[1]:.4g} ±" in summary
    assert "test relative mae" in summary
    assert "This model does not need it to be 1" in summary
    assert "says nothing of accuracy" in summary
    leads = store.baseline_test_error - store.test_error
    lead = leads.isel(baseline=leads.mean("seed").argmin("baseline"))
    assert ("not clearly" in summary) == (abs(lead.mean()) <= lead.std(ddof=1))
    assert ("better" if lead.mean() > 0 else "worse") + " than the best baseline" in summary
    misses = abs(store.prediction - store.observed).where(store.role == "test").sel(target="u")
    assert f"u is off by {float(misses.median()):.3g} " in summary
    page = page_of(lab)
    assert page.index("than the best baseline") < page.index("<table")
    assert "fitted curves, their 90% intervals" in page
    assert "not admissible" not in page


def test_the_page_draws_maps_intervals_calibration_and_importances(soil):
    captions = " ".join(re.findall("<figcaption>(.*?)<", page_of(soil[0])))
    assert all(w in captions for w in ("Maps", "The intervals", "Calibration", "The inputs"))


def test_importances_are_stored_by_input_and_view_and_agree_with_scikit_learn(lab):
    lab.table["u"] = 2 * (lab.table.soil == "clay") + lab.table.a
    lab.save()
    views = {"place": ["a", "b"], "ground": ["soil"]}
    store = lab.run({"inputs": None, "views": views}, {"gamma_a": None})
    model, found = lmv.load_model(lab.store), store.importance.isel(seed=0)
    assert found.input.values.tolist() == model.inputs == ["a", "b", "soil"]
    assert_allclose(found, model.feature_importances_)
    assert_allclose(store.view_importance.sel(view_name="ground"), found.sel(input="soil"))
    for scoring in (None, "neg_mean_squared_error"):
        X, y = lab.table[model.inputs], lab.table.u
        drops = permutation_importance(model, X, y, scoring=scoring, n_repeats=20, random_state=0)
        assert_allclose(drops.importances_mean / drops.importances_mean.sum(), found, atol=0.04)


@pytest.mark.parametrize("metric", ["balanced_error", "log_loss", "auc"])
@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_metrics_of_classes_are_scikit_learns_and_the_best_is_selected(classes, metric):
    sweep = {"gamma_a": [1e-9, 1e-2, 1e-5]}
    store = classes.run({"targets": ["kind"]}, CLASSIFIER, sweep=sweep, metric=metric).squeeze()
    test, names = store.isel(row=slice(30, 40)), store["class"].values.tolist()
    assert names == ["0", "1", "=rare", "unseen"]
    truth, found = test.observed.values.tolist(), test.probability.values
    each = [(np.equal(truth, name), found[:, i]) for i, name in enumerate(names) if name in truth]
    expected = {
        "balanced_error": 1
        - metrics.balanced_accuracy_score(truth, test.prediction.values.tolist()),
        "log_loss": -np.log(
            np.maximum(found[range(10), list(map(names.index, truth))], 1e-15)
        ).mean(),
        "auc": np.mean([metrics.roc_auc_score(*own) for own in each]),
    }
    best = int((store.validation_error * (-1 if metric == "auc" else 1)).argmin("gamma_a"))
    assert store.validation_error[store.selected] == store.validation_error[best]
    assert_allclose(store.test_error[store.selected], expected[metric])
    assert np.isfinite(store.baseline_test_error).all()


def test_r2_is_scikit_learns_and_the_largest_is_selected(lab):
    data = {"targets": ["u", "v"]}
    store = lab.run(data, {"kernel": "gaussian"}, sweep={"gamma_a": [9, 1e-3]}, metric="r2")
    store = store.squeeze().sel(gamma_a=1e-3)
    assert store.selected
    assert_allclose(store.test_error, metrics.r2_score(store.observed[30:], store.prediction[30:]))
    assert "lmv is" in page_of(lab)


@pytest.mark.parametrize("test", [None, {"column": "split", "value": "test"}])
def test_probabilities_and_recalls_reach_the_file_and_the_page(classes, test):
    lab, out = classes, classes.folder / "out.csv"
    store = lab.run({"targets": ["kind"], "test": test}, CLASSIFIER).squeeze()
    cli("predict", lab.store, lab.folder / "table.csv", "-o", out, "--probabilities")
    written = pd.read_csv(out)
    assert list(written)[:4] == ["kind", "p_0", "p_1", "p_=rare"]
    assert_allclose(written.iloc[:, 1:4], store.probability[:, :3])
    predicted = (store.prediction if test else store.validation_prediction).values
    rows = (store.observed.values == "0") & ((store.role.values == "test") | (test is None))
    assert f"<td>0</td><td>{rows.sum()}</td><td>{sum(predicted[rows] == '0')}</td>" in page_of(lab)
    model, X = lmv.load_model(lab.store), lab.table[["a", "b"]]
    assert permutation_importance(model, X, lab.table.kind, random_state=0).importances_mean[0] > 0
    assert model.score(X, [0] * 40) == np.mean(store.prediction.values == "0")
    with pytest.raises(lmv.InputError, match="no intervals"):
        model.predict_interval(X)


def test_class_weights_go_by_the_files_names(classes):
    data = {"targets": ["kind"]}
    heavy = classes.run(data, CLASSIFIER | {"class_weight": {"1": 1000, "UNSEEN": 2}})
    assert np.mean(heavy.prediction.values == "1") > 0.7
    assert classes.run(data, CLASSIFIER | {"class_weight": "balanced"}).metric == "balanced_error"
    with pytest.raises(lmv.InputError, match=r"no label is 'rare'\. Did you mean '=rare'"):
        classes.run(data, CLASSIFIER | {"class_weight": {"rare": 2}})


def test_a_setting_that_was_not_selected_is_calibrated_as_if_it_had_been(lab):
    keys, file = {"validation": {"folds": 5}}, lab.folder / "table.csv"
    lab.run(model={"gamma_a": 10}, **keys)
    expected = lmv.load_model(lab.store).predict_interval(file)
    lab.run(sweep={"gamma_a": [10, 0.01]}, **keys)
    assert_allclose(lmv.load_model(lab.store, gamma_a=10).predict_interval(file), expected, 1e-6)


def test_a_failed_calibration_keeps_the_predictions_and_is_tried_again(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "assess", lambda *_: 1 / 0)
        store = lab.run(model={"kernel": "gaussian"})
    assert np.isfinite(store.prediction).all()
    assert "A calibration failed: ZeroDivisionError" in said("show", lab.store)
    assert "A calibration failed" in page_of(lab)
    assert np.isfinite(lab.run().prediction_lower).all()
    assert [job.kind for job in lab.done] == ["assessment"]


@pytest.mark.parametrize("gamma_a", [1e-3, 0.1])
def test_an_old_store_says_to_run_the_study_again(gamma_a, tmp_path):
    zipfile.ZipFile(STORES / "format-2.zip").extractall(tmp_path)
    numbers, classes = (
        lmv.load_model(tmp_path / f"{name}.zarr", gamma_a=gamma_a)
        for name in ("regressor", "classifier")
    )
    for method in (numbers.predict_interval, numbers.suggest, classes.predict_proba):
        with pytest.raises(lmv.InputError, match="Run the study again"):
            method(tmp_path / "new.csv")


def test_a_store_of_format_3_keeps_its_intervals_and_probabilities(tmp_path):
    zipfile.ZipFile(STORES / "format-3.zip").extractall(tmp_path)
    for name in ("regressor", "localised", "classifier"):
        model = lmv.load_model(tmp_path / f"{name}.zarr")
        store, file = xr.open_zarr(tmp_path / f"{name}.zarr").isel(seed=0), tmp_path / f"{name}.csv"
        if name == "classifier":
            assert_allclose(model.predict_proba(file), store.probability[:, 0], 1e-6)
        else:
            assert_allclose(model.predict_interval(file)[1], store.prediction_upper, 1e-6)


@pytest.mark.parametrize("values", [[0.25, 1, 4], [0, 0.25, 4], np.geomspace(2, 90, 30)])
def test_a_narrow_logarithmic_axis_has_several_ticks(values):
    axes = Figure().add_subplot()
    x = place_along(axes, np.array(values, float))
    assert sum(x.min() <= tick <= x.max() for tick in axes.get_xticks()) >= 3
