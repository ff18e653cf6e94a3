"""No command replaces a study, its data or a store's files, and no row is lost."""

import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.pipeline.steps import StudySteps

FIXED = {"kernel": {"type": "gaussian", "scale": 1}}


def cli(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output


@pytest.fixture(scope="module")
def ran(new_lab):
    lab = new_lab()
    lab.table.loc[20:25, "u"] = np.nan
    lab.save()
    lab.run_rules({"inputs": ["a", "b", "soil"]}, FIXED, imports=["mine.py"])
    lab.table[["a", "b", "soil"]].to_csv(lab.folder / "new.csv", index=False)
    (lab.folder / "link.csv").symlink_to("table.csv")
    shutil.copy(lab.folder / "table.csv", lab.folder / "copy.csv")
    return lab


@pytest.mark.parametrize("command", ["predict", "suggest"])
@pytest.mark.parametrize(
    "name",
    [
        *("table.csv", "link.csv", "copy.csv", "new.csv", "study.yaml", "mine.py"),
        *("results/study.zarr/.zattrs", "results/../table.csv"),
    ],
)
def test_an_output_replaces_nothing_of_the_study(ran, command, name):
    path = ran.folder / name
    before = path.read_bytes()
    with pytest.raises(lmv.InputError, match=r"another name|elsewhere"):
        cli(command, ran.store, ran.folder / "new.csv", "-o", path)
    assert path.read_bytes() == before


def test_the_data_of_a_study_that_never_ran_are_safe(ran, tmp_path):
    (tmp_path / "other.csv").write_text("p,q\n1,2\n")
    (tmp_path / "other.yaml").write_text(
        "{data: {file: other.csv, inputs: p, targets: q}, model: {type: localised}}"
    )
    with pytest.raises(lmv.InputError, match=r"belongs to the study .*other\.yaml"):
        cli("predict", ran.store, ran.folder / "new.csv", "-o", tmp_path / "other.csv")


def test_a_moved_store_still_knows_its_data(ran, tmp_path):
    moved = shutil.copytree(ran.store, tmp_path / "moved.zarr")
    with pytest.raises(lmv.InputError, match="inputs and labels"):
        cli("suggest", moved, "-o", ran.folder / "copy.csv")


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_an_earlier_output_is_replaced(ran, tmp_path, command):
    for _ in range(2):
        cli(command, ran.store, ran.folder / "new.csv", "-o", tmp_path / "out.csv")
    assert len(pd.read_csv(tmp_path / "out.csv")) == {"predict": 40, "suggest": 10}[command]


@pytest.mark.parametrize("name", ["study.csv", "study.html", "study.zarr/table.csv"])
def test_a_run_does_not_replace_its_own_data(lab, name):
    (path := lab.workspace.out / name).parent.mkdir(parents=True)
    shutil.move(lab.folder / "table.csv", path)
    before = path.read_bytes()
    with pytest.raises(lmv.InputError, match="Move it"):
        lab.run_rules({"file": f"results/{name}"}, FIXED, datasets={"one": {}})
    assert path.read_bytes() == before
    assert StudySteps(lab.path, lab.folder / "elsewhere").check()


def test_predict_writes_a_row_for_each_that_it_was_given(ran, tmp_path):
    (tmp_path / "new.csv").write_text("a,b,soil\n0.1,,\n,,\n0.5,20,clay\n,,\n")
    told = cli("predict", ran.store, tmp_path / "new.csv", "-o", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", skip_blank_lines=False)
    assert written.u.isna().tolist() == [False, True, False, True]
    assert "Wrote 4 rows" in told
    assert "2 rows (3" in told


def test_a_loaded_model_can_be_pickled_and_takes_polars(ran):
    model, stored = lmv.load_model(ran.store), ran.open()
    for each in (model, pickle.loads(pickle.dumps(model))):
        X = pl.from_pandas(ran.table[["soil", "b", "a"]])
        assert_allclose(each.predict(X), stored.prediction.squeeze(), 1e-9)
        assert_allclose(each.predict_interval(X)[0], stored.prediction_lower.squeeze(), 1e-9)
    again = pickle.loads(pickle.dumps(model))
    assert_allclose(again.predict(X), model.predict(X))


def test_a_store_can_be_saved_as_netcdf_by_scipy(ran, tmp_path):
    store = ran.open()
    store.drop_encoding().to_netcdf(tmp_path / "copy.nc", engine="scipy")
    with xr.open_dataset(tmp_path / "copy.nc", engine="scipy") as copy:
        assert_allclose(copy.prediction, store.prediction)
        assert copy.model_bytes.values.tobytes() == store.model_bytes.values.tobytes()
