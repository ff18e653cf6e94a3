"""Complex columns, curves and the general group lasso, from a file to `lmv predict`."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import lmv
from lmv import InputError
from lmv.cli import app
from lmv.kernels import Gaussian
from lmv.pipeline.report.page import render
from lmv.pipeline.tables import Format, read_table

KERNEL = {"type": "gaussian", "scale": 1}
LASSO = {"type": "group_lasso", "gamma_a": None, "gamma_w": None}
VALUES = np.array([1.5 + 2j, -3 - 0.25j, 4, 2e-3j, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        "(1.5+2j);(-3-0.25j);(4+0j);0.002j;(nan+0j)",
        "1.5 + 2i;-3 - .25i;4;0 + 2e-3i;NaN",
        "1,5+2I;−3−0,25I;4,0;2E-3I;",
        "1.5 + 2.0im;-3.0 - 0.25im;4.0 + 0.0im;0.0 + 0.002im;NA",
        "1.5+2*I;-3-0.25*I;+4;0.002*I;",
    ],
)
def test_complex_cells_as_programs_write_them(tmp_path, cells):
    (path := tmp_path / "t.csv").write_text("n;z\n" + "".join(f"7;{c}\n" for c in cells.split(";")))
    column = read_table(path, Format(), ["z"])["z"]
    assert_allclose(column.read(column.kind()), VALUES)


def test_complex_arrays_and_bad_cells(tmp_path):
    np.savez(tmp_path / "t.npz", z=VALUES)
    assert_allclose(read_table(tmp_path / "t.npz", Format(), ["z"])["z"].numbers(), VALUES, 1e-15)
    (tmp_path / "t.csv").write_text("n,z,word\n1,1+2i,i\n2,3+4i,j\n3,5+x,k\n")
    table = read_table(tmp_path / "t.csv", Format(), ["z"])
    assert table["word"].kind() == "text"
    with pytest.raises(InputError, match="row 4, column 'z': '5\\+x' is not a number"):
        table["z"].numbers()


def predicted(lab, *options):
    out = lab.folder / "out.csv"
    words = ["predict", lab.store, lab.folder / "table.csv", "-o", out, *options]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0
    return pd.read_csv(out, dtype=object)


@pytest.fixture
def waves(lab):
    lab.table["z"] = np.exp(3j * lab.table.a) * (1 + lab.table.b / 500)
    lab.table["w"] = lab.table.a + 1j * lab.table.b / 100
    lab.save()
    return lab


@pytest.mark.parametrize(
    ("data", "model"),
    [
        ({"inputs": ["w"]}, {"kernel": KERNEL, "coupling": [[1, "0.5j"], ["-0.5j", 1]]}),
        ({"inputs": ["a"]}, LASSO | {"kernel": KERNEL, "centres": "free", "alpha_ratio": 0.003}),
    ],
)
def test_complex_targets_reach_the_store_and_the_predictions(waves, data, model):
    store = waves.run(data | {"targets": ["z", "u"], "transform": "auto"}, model).squeeze()
    errors = np.abs(store.prediction - waves.table[["z", "u"]].to_numpy())[30:]
    assert_allclose(store.target_test_error, np.sqrt((errors**2).mean("row")))
    assert store.target_test_error[0] < 0.3 * store.baseline_target_test_error[0, 0]
    assert np.isfinite(store.baseline_test_error).all()
    assert store.certified
    found = predicted(waves, "--level", 0.9).map(complex)
    for end in ("", "_lower", "_upper"):
        assert_allclose(found[f"z{end}"], store[f"prediction{end}"].sel(target="z"), atol=1e-9)
    assert_allclose(lmv.load_model(waves.store).predict(waves.table), store.prediction, atol=1e-9)
    assert ("centre_position" in store) == ("centres" in model)


def test_what_makes_no_sense_for_complex_columns_is_refused(waves):
    with pytest.raises(InputError, match="no meaning for complex"):
        waves.run({"targets": ["z"]}, {"loss": "quantile"})
    with pytest.raises(InputError, match="needs real labels"):
        waves.run({"targets": ["z"], "transform": "log"})
    waves.run({}, {"kernel": KERNEL})
    with pytest.raises(InputError, match="is complex, and the study's were not"):
        lmv.load_model(waves.store).predict(waves.table.assign(a=waves.table.w))


def test_curves_take_their_positions_from_the_header(lab):
    hours = np.array([1, 2, 4, 8.5])
    curves = np.exp(-np.outer(0.1 + lab.table.a, hours / 3))
    curves[np.random.default_rng(0).random(curves.shape) < 0.2] = np.nan
    lab.table[[f"h{hour:g}" for hour in hours]] = curves
    lab.save()
    model = {"type": "functional", "kernel": KERNEL, "curve_kernel": "matern", "gamma_a": 1e-5}
    store = lab.run({"targets": "h*"}, model, sweep={"gamma_a": [1e-5, 1]})
    assert store.test_error.min() == pytest.approx(
        np.sqrt(np.nanmean((store.prediction.squeeze() - curves)[30:] ** 2))
    )
    assert store.test_error.min() < 0.3 * store.baseline_test_error.sel(baseline="constant")
    loaded = lmv.load_model(lab.store)
    assert loaded.estimator.grid_.tolist() == hours.tolist()
    found = predicted(lab, "--at", "2,3", "--level", 0.9).astype(float)
    assert_allclose(found.at_2, store.prediction.squeeze().sel(target="h2"), atol=1e-9)
    assert_allclose(found.at_3_upper, loaded.predict_interval(lab.table, at=[3])[1])
    informed = loaded.predict(lab.table, known=loaded.targets)
    assert_allclose(loaded.predict(lab.table, known="H*"), informed)
    other = lmv.load_model(lab.store, gamma_a=1)
    error = np.sqrt(np.nanmean((other.predict(lab.table) - curves)[30:] ** 2))
    assert error == pytest.approx(store.test_error.sel(gamma_a=1).item())
    assert "curves with their 90% intervals" in render(lab.store)


def test_the_general_group_lasso_from_a_study(lab):
    kernel = {"type": "per_output", "kernels": ["exponential", {"type": "exponential", "scale": 2}]}
    variants = {"loss": ["squared", "exp_squared"], "space": ["banach", "sharp"]}
    model = LASSO | {"kernel": kernel, "alpha_ratio": 0.1}
    data = {"inputs": ["a"], "targets": ["u", "v"]}
    store = lab.run(data, model, sweep=variants, starts=2)
    assert not store.failed.any()
    assert store.converged.sum("start").values.ravel().tolist() == [1, 1, 2, 2]
    for loss in variants["loss"]:
        for space in variants["space"]:
            errors = lmv.load_model(lab.store, loss=loss, space=space).predict(lab.table)
            errors = (errors - lab.table[["u", "v"]].to_numpy())[30:]
            stored = store.target_test_error.sel(loss=loss, space=space).squeeze()
            assert_allclose(stored, np.sqrt(np.mean(errors**2, axis=0)), rtol=1e-4)


def test_stores_of_format_6_predict_as_they_did(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "stores/format-6.zip").extractall(tmp_path)
    for path in (paths := sorted(tmp_path.glob("*.zarr"))):
        store, model = xr.open_zarr(path).squeeze(), lmv.load_model(path)
        assert_allclose(model.predict(path.with_suffix(".csv")), store.prediction, atol=1e-8)
        upper = model.predict_interval(path.with_suffix(".csv"))[1]
        assert_allclose(upper, store.prediction_upper, atol=1e-7)
    assert len(paths) == 4
    assert isinstance(lmv.load_model(tmp_path / "free.zarr").estimator.kernel_, Gaussian)
