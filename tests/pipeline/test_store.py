import datetime
import functools
import itertools
import json
import shutil
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
import zarr
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.pipeline.data import size
from lmv.pipeline.report.page import render
from lmv.pipeline.store import chunks, swap
from lmv.pipeline.store.migration import Migration
from lmv.pipeline.store.read import Store
from lmv.pipeline.store.swap import repair, replacing, require_replaceable

STORES = Path(__file__).parent / "stores"
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
PLAIN = {"gamma_a": None, "gamma_w": None}
REGIONS = {
    "dry": {"where": {"soil": "sand"}, "targets": ["u"]},
    "wet": {"where": {"soil": "clay"}, "targets": ["u", "v"], "loss": "exp_squared"},
}
KINDS = {
    "regressor": (
        {"inputs": None, "views": {"place": ["a", "b"], "ground": ["soil"]}, "transform": "log"},
        {"kernels": {"place": "exponential"}, "gamma_w": 1e-3, "gamma_b": 1e-3},
    ),
    "classifier": ({"targets": ["kind"]}, {"type": "multiview_classifier", **PLAIN}),
    "localised": ({"targets": ["u", "v"]}, {"type": "localised", "regions": REGIONS}),
    "group_lasso": (
        {"inputs": ["b"], "targets": ["u", "v"]},
        {"type": "group_lasso", "kernel": {"type": "brownian", "domain": [0, 100]}, **PLAIN},
    ),
}


def cli(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


def test_plain_xarray_opens_a_store_without_lmv_or_a_warning(lab):
    lab.run(model=FIXED, sweep={"loss": ["squared"], "gamma_a": {"from": 1e-3, "to": 1}}, samples=3)
    script = (
        "import sys, xarray\n"
        "store = xarray.open_zarr(sys.argv[1]).load()\n"
        "assert 'lmv' not in sys.modules\n"
        "assert store.objective.dims == ('loss', 'sample', 'seed', 'start')\n"
        "assert store.coords['gamma_a'].dims == ('sample',)\n"
        "assert store.status.dtype == 'int8' and store.certified.dtype == bool\n"
        "assert store.status.flag_meanings.split()[0] == 'not_run'\n"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", script, lab.store], check=True)


def test_importing_lmv_loads_no_pipeline_library():
    heavy = "{'dask', 'distributed', 'xarray', 'zarr', 'matplotlib', 'numba'}"
    script = f"import sys, lmv; lmv.ToyRegressor, lmv.solve; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_small_chunks_give_the_same_store(lab, monkeypatch):
    whole = lab.run(model=FIXED, sweep={"labelled.count": [5, 9], "gamma_a": [1, 2, 3]})
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 8000)
    assert lab.run().identical(whole)
    assert zarr.open_array(lab.store / "objective").chunks == (1, 2, 1, 64)


@pytest.mark.parametrize("kind", KINDS)
def test_a_moved_store_predicts_as_it_did_and_has_a_report(lab, kind):
    lab.table.loc[lab.table.soil == "sand", "v"] = np.nan
    lab.save()
    store = lab.run(*KINDS[kind], starts=4)
    moved = shutil.move(lab.store, lab.folder / "moved.zarr")
    (lab.folder / "table.csv").unlink()
    new = lab.table.iloc[:, ::-1].rename(columns=str.upper)
    new.to_csv(lab.folder / "new.csv", index=False, sep=";", decimal=",")
    cli("predict", moved, lab.folder / "new.csv", "-o", lab.folder / "out.csv")
    written, expected = pd.read_csv(lab.folder / "out.csv"), store.prediction.values[0]
    assert list(written) == store.target.values.tolist()
    from_frame = lmv.load_model(moved).predict(lab.table).reshape(expected.shape)
    if kind == "classifier":
        assert from_frame.tolist() == expected.tolist()
        assert written.replace("'=high", "=high").values.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(from_frame, expected, 1e-8)
        np.testing.assert_allclose(written, expected, 1e-8)
    assert "kernel ridge" in cli("show", moved)
    page = render(Path(moved))
    assert page.count("data:image/png") >= 2
    assert "could not be drawn" not in page


def test_any_setting_loads(lab, monkeypatch, new_lab):
    monkeypatch.setattr(size, "MAX_COEF_BYTES", 100)
    sweep = {"loss": ["squared", "exp_squared"], "gamma_a": [1e-3, 0.5]}
    store = lab.run({"test": {"fraction": 0.2}}, sweep=sweep, compare=["loss"], seeds=2, starts=4)
    assert "coef" not in store
    with pytest.raises(lmv.InputError, match=r"each loss \(squared, exp_squared\)"):
        lmv.load_model(lab.store)
    with pytest.raises(lmv.InputError, match=r"no value 7.*0\.001, 0\.5"):
        lmv.load_model(lab.store, loss="squared", gamma_a=7)
    assert lmv.load_model(lab.store, loss="squared").estimator.gamma_a == 1e-3
    alone = new_lab().run({"test": {"fraction": 0.2}}, {"gamma_a": 0.5}, seeds=2)
    other = lmv.load_model(lab.store, loss="squared", gamma_a="0.5", seed=1)
    predicted = other.predict(lab.table[["a", "b"]].to_numpy())
    np.testing.assert_allclose(predicted, alone.prediction.sel(seed=1, target="u"), 1e-9)


@pytest.mark.parametrize("kind", ["multiview_regressor", "localised", "group_lasso"])
def test_a_setting_is_refitted_from_what_the_store_says_was_chosen(lab, new_lab, kind):
    """The store is made to say what this release would never choose."""
    said = {"alpha": 0.0123} if kind == "group_lasso" else {"gamma_a": 0.0123, "gamma_w": 0.0045}
    said |= {} if kind == "group_lasso" else {"graph": "tight"}
    said |= {"landmarks": 9} if kind == "multiview_regressor" else {}
    # A group lasso that is given its α would not validate its scale as the other run does.
    # Under another loss than the squared one, no likelihood is chosen that would forbid a graph.
    model = {"type": kind, **PLAIN} | (FIXED if kind == "group_lasso" else {"loss": "huber"})
    store = lab.run(model=model, sweep={"transform": ["none", "log"]})
    loser = store.transform.values[~store.selected.values.ravel()][0]
    for key, value in said.items():
        zarr.open_array(lab.store / (key if key == "landmarks" else f"chosen_{key}"))[:] = value
    fixed = new_lab().run({"transform": loser}, model | said)
    predicted = lmv.load_model(lab.store, transform=loser).predict(lab.table)
    np.testing.assert_allclose(predicted, fixed.prediction.squeeze(), 1e-6)


def test_a_chosen_alpha_of_zero_is_no_call_to_interpolate(lab):
    lab.table["a"], lab.table["u"] = np.arange(40) // 2, np.tile([1.0, 3.0], 20)
    lab.save()
    store = lab.run({"inputs": ["a"]}, {"type": "group_lasso", **PLAIN}, sweep={"p": [1, 2]})
    assert (store.chosen_alpha == 0).all()
    for p in (1, 2):
        np.testing.assert_allclose(lmv.load_model(lab.store, p=p).predict(lab.table), 2)


def test_a_default_of_none_outlives_a_change_of_default(old_settings, monkeypatch):
    folder, _ = old_settings
    init = lmv.MultiviewRegressor.__init__

    @functools.wraps(init)
    def with_another_default(self, **keywords):
        init(self, **({"neighbors": 2} | keywords))

    def predict():
        model = lmv.load_model(folder / "on_landmarks.zarr", kernel="exponential")
        return model.predict(folder / "new.csv").tolist()

    before = predict()
    monkeypatch.setattr(lmv.MultiviewRegressor, "__init__", with_another_default)
    assert predict() == before


def test_dates_are_inputs_and_a_domain_may_be_dates(lab):
    lab.table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(9 * lab.table.index, "D")
    lab.save()
    kernel = {"type": "wendland", "domain": ["2019-12-01", "2021-01-01"]}
    store = lab.run({"inputs": ["day"]}, {"kernel": kernel})
    model = lmv.load_model(lab.store)
    np.testing.assert_allclose(model.predict(lab.table), store.prediction.squeeze(), 1e-9)
    assert store.admissibility.item() == "admissible"
    assert "fitted curves" in render(lab.store)


def test_bad_new_rows_are_named(lab):
    lab.run({"inputs": ["a", "soil"]}, FIXED)
    model = lmv.load_model(lab.store)
    assert model.predict({"a": [0.5], "soil": [" SAND"]}) == model.predict([[0.5, "sand"]])
    with pytest.raises(lmv.InputError, match=r"row 1, column 'a'.*'high'"):
        model.predict({"a": [0.5, "high"], "soil": ["sand", "sand"]})
    with pytest.raises(lmv.InputError, match="no column 'a'"):
        model.predict({"soil": ["sand"]})


def test_a_damaged_or_later_store_is_refused(lab):
    lab.run(model=FIXED)
    zarr.open_array(lab.store / "model_bytes")[100] ^= 1
    with pytest.raises(lmv.InputError, match="checksum"):
        lmv.load_model(lab.store)
    zarr.open_group(lab.store).attrs["format_version"] = 99
    zarr.consolidate_metadata(lab.store)
    for use in (lmv.load_model, require_replaceable):
        with pytest.raises(lmv.InputError, match="Upgrade lmv"):
            use(lab.store)


def test_a_folder_that_is_no_store_is_never_replaced(lab):
    lab.store.mkdir(parents=True)
    (lab.store / "notes.txt").write_text("mine")
    with pytest.raises(lmv.InputError, match="in the way"):
        lab.run(model=FIXED)
    assert (lab.store / "notes.txt").read_text() == "mine"


def test_a_failed_write_or_a_broken_swap_leaves_the_old_store(lab):
    before = lab.run(model=FIXED)

    def fail():
        with replacing(lab.workspace) as new:
            new.mkdir()
            raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        fail()
    assert lab.open().identical(before)
    lab.store.rename(lab.workspace.folder / "store.old")
    (lab.workspace.folder / "store.new").mkdir()
    repair(lab.workspace)
    assert lab.open().identical(before)


def test_names_stay_text_in_the_page(lab):
    name = "<script>$x^$</script>"
    lab.table = lab.table.rename(columns={"u": name})
    lab.save()
    lab.run({"targets": [name]}, FIXED, sweep={"gamma_a": {name: 1, "b": 2}})
    page = render(lab.store)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert 'src="http' not in page


@pytest.mark.parametrize("archive", sorted(STORES.glob("format-?.zip")), ids=lambda p: p.stem)
def test_stores_of_every_format_still_open_and_predict(archive, tmp_path):
    zipfile.ZipFile(archive).extractall(tmp_path)
    stores = sorted(tmp_path.glob("*.zarr"))
    assert stores
    for path in stores:
        store = xr.open_zarr(path).load()
        predicted = lmv.load_model(path).predict(tmp_path / f"{path.stem}.csv")
        expected = store.prediction.values.reshape(predicted.shape)
        if json.loads(store.attrs["study"])["metric"] == "error_rate":
            assert predicted.tolist() == expected.tolist()
        else:
            np.testing.assert_allclose(predicted, expected, 1e-7, 1e-10)
        objective = float(store.best_objective.where(store.selected).min())
        assert f"{objective:.10g}" in cli("show", path)


@pytest.mark.parametrize("archive", ["1-gaps", "2", "3", "3-zeros", "4"])
def test_stored_models_predict_new_rows_as_they_did(archive, tmp_path):
    """They have correlations over gaps, learnt kernels, a target with no label, a hinge on labels
    that are no signs, and filled inputs on a globe."""
    zipfile.ZipFile(STORES / f"format-{archive}.zip").extractall(tmp_path)
    settings = json.loads((tmp_path / "predictions.json").read_text())
    assert settings
    for name, labels, expected in settings:
        predicted = lmv.load_model(tmp_path / f"{name}.zarr", **labels).predict(
            tmp_path / "new.csv"
        )
        if predicted.dtype.kind == "f":
            np.testing.assert_allclose(predicted, np.array(expected, float), 1e-6, err_msg=name)
        else:
            assert predicted.tolist() == expected


def test_a_model_of_format_3_reads_durations_as_it_did(lab):
    spans = [datetime.timedelta(hours=36 + 24 * (i % 3)) for i in range(40)]
    lab.table = lab.table.assign(ticks=np.arange(40) * 1000, spans=list(map(str, spans)))
    lab.save()
    expected = lab.run({"inputs": ["ticks", "spans"]}, FIXED).prediction.values.ravel()
    model, ticks = lmv.load_model(lab.store), lab.table.ticks.to_numpy("m8[ms]")
    model._convert = Migration(3).table
    lab.table.assign(ticks=ticks).to_parquet(lab.folder / "new.parquet")
    book = openpyxl.Workbook()
    for row in [("ticks", "spans"), *zip(lab.table.ticks.tolist(), spans, strict=True)]:
        book.active.append(row)
    book.save(lab.folder / "new.xlsx")
    for new in (lab.table.assign(ticks=ticks), lab.folder / "new.parquet", lab.folder / "new.xlsx"):
        np.testing.assert_allclose(model.predict(new), expected, 1e-8)


@pytest.fixture(scope="module")
def old_settings(tmp_path_factory):
    """Stores that commit 229e76e wrote, and what it predicted for new rows with each setting."""
    folder = tmp_path_factory.mktemp("stores")
    zipfile.ZipFile(STORES / "format-1-settings.zip").extractall(folder)
    return folder, json.loads((folder / "predictions.json").read_text())


@pytest.mark.parametrize("selected", [True, False], ids=["selected", "refitted"])
@pytest.mark.parametrize(
    "name",
    ["regressor", "on_landmarks", "classifier", "localised", "coupled", "toy", "group_lasso"],
)
def test_each_setting_of_an_old_store_predicts_as_it_did(old_settings, name, selected):
    folder, kept = old_settings
    settings = [one for one in kept if (one["store"], one["selected"]) == (name, selected)]
    assert settings
    for setting in settings:
        model = lmv.load_model(folder / f"{name}.zarr", **setting["labels"])
        predicted, expected = model.predict(folder / "new.csv"), setting["predicted"]
        if name == "classifier":
            assert predicted.tolist() == expected
        else:
            np.testing.assert_allclose(predicted, expected, 1e-6, err_msg=model.setting)


@pytest.mark.parametrize("exchange", [True, False])
def test_a_reader_always_finds_one_whole_store(lab, new_lab, monkeypatch, exchange):
    other = new_lab()
    stores = [lab.run(model=FIXED), other.run({"inputs": ["a"]}, FIXED, seeds=2)]
    sources = [shutil.copytree(lab.store, lab.folder / "first"), other.store]
    if not exchange:
        monkeypatch.setattr(swap, "_exchange", lambda *_: False)
    swaps, rename, blob = itertools.cycle(sources[::-1]), Path.rename, Store.blob

    def replace():
        with replacing(lab.workspace) as new:
            shutil.copytree(next(swaps), new)

    def blob_after_a_swap(self, number, name):
        monkeypatch.setattr(Store, "blob", blob)
        replace()
        return blob(self, number, name)

    def assert_loads(store):
        found = lmv.load_model(lab.store).predict(lab.table)
        np.testing.assert_allclose(found, store.prediction.values[0, :, 0], 1e-8)

    monkeypatch.setattr(Store, "blob", blob_after_a_swap)
    assert_loads(stores[1])

    def slow_rename(path, target):
        rename(path, target)
        if path == lab.store:
            readers.append(threads.submit(assert_loads, stores[0]))
            time.sleep(0.1)

    with ThreadPoolExecutor() as threads:
        readers = []
        monkeypatch.setattr(Path, "rename", slow_rename)
        replace()
        assert [own.result() for own in readers] == ([] if exchange else [None])
