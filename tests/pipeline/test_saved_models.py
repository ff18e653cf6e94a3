"""A store holds its selected model whole, and notices if that no longer predicts the same."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lmv
from lmv.pipeline.run import jobs

STORES = Path(__file__).parent / "stores"
AUTO = {"gamma_a": None, "gamma_w": None}
BOTH = {"targets": ["u", "v"], "inputs": ["a", "b", "soil"]}
VIEWS = {"inputs": None, "views": {"place": ["a", "soil"], "depth": ["b"]}}
CORRELATED = {"type": "per_output", "kernels": ["gaussian", "matern"], "coupling": "correlation"}
STUDIES = {
    "default": (BOTH, AUTO),
    "few labels": ({"labelled": {"count": 12}}, AUTO),
    "views": (VIEWS, AUTO),
    "joined views": (VIEWS | {"views": {"place": ["a"], "ground": ["site"]}}, AUTO),
    "globe": ({"inputs": ["a", "site"], "geographic": ["a", "site"]}, AUTO),
    "robust": ({}, AUTO | {"loss": "exp_squared"}),
    "classes": ({"targets": ["kind"]}, AUTO | {"type": "multiview_classifier"}),
    "regions": (BOTH, AUTO | {"type": "localised"}),
    "curves": (BOTH, AUTO | {"type": "functional"}),
    "lasso": (BOTH, AUTO | {"type": "group_lasso"}),
    "correlated regions": (
        BOTH,
        {"type": "localised", "kernels": "gaussian", "coupling": "correlation"},
    ),
    "correlated kernel": (BOTH, {"kernel": CORRELATED, "coupling": None}),
}
OTHER_CONSTANTS = {
    "inputs.imputer._RIDGE": 300.0,
    "inputs.imputer._ROUNDS": 1,
    "inputs.imputer._RIDGE_COLUMNS": 1,
    "inputs.imputer._NEIGHBOURS": 1,
    "inputs.frames._KNOTS": 4,
    "inputs.frames._LINEAR_UP_TO": 0.5,
    "inputs.frames.COMPONENTS": 1,
    "inputs.nearest._TIE": 0.1,
    "inputs.transform.MOST_ROWS": 20,
    "pipeline.data.globe._FLAT": 1e-4,
    "inputs.frames._BENDS": np.array([9.0]),
    "gp.noise._USUAL": 1.0,
    "gp.noise._SPREAD": 0.1,
    "gp.outliers._FAR": 0.5,
    "gp.columns.OWN_WEIGHTS": 1,
    "gp.likelihoods._SHIFT": 1.0,
    "gp.sampler._BURN_IN": 0.01,
    "gp.sites._DAMPING": 0.1,
    "uncertainty.process._SLACK": 30,
    "uncertainty.process._NOISE_LABELS": 5,
}


def run(lab, name):
    """Runs the study on a table with gaps, and gives its store and new rows with gaps."""
    lab.table.loc[[2, 9, 33], "b"] = np.nan
    lab.table.loc[[4, 11], "v"] = np.nan
    lab.save()
    new = lab.table[::3].assign(a=lab.table.a + 0.03)
    new.loc[[0, 6], "a"] = np.nan
    return lab.run(*STUDIES[name], baselines=[], starts=2), new


def answers(model, new):
    if hasattr(model, "classes_"):
        return model.predict_proba(new)
    return np.array([*model.predict(new, return_std=True), *model.predict_interval(new)])


@pytest.mark.parametrize("name", STUDIES)
def test_no_constant_of_imputing_ranks_or_learning_moves_a_stored_model(lab, name, monkeypatch):
    store, new = run(lab, name)
    model = lmv.load_model(lab.store)
    before = answers(model, new)
    if name != "classes":
        predicted = model.predict(lab.table).reshape(40, -1)
        assert_allclose(predicted, store.prediction[0], atol=1e-7)
    for constant, value in OTHER_CONSTANTS.items():
        monkeypatch.setattr(f"lmv.{constant}", value)
    assert_array_equal(answers(lmv.load_model(lab.store), new), before)


def test_those_constants_do_move_a_new_fit(lab, new_lab, monkeypatch):
    new = run(lab, "default")[1]
    for constant, value in OTHER_CONSTANTS.items():
        monkeypatch.setattr(f"lmv.{constant}", value)
    other = new_lab()
    run(other, "default")
    before, after = (answers(lmv.load_model(each.store), new) for each in (lab, other))
    assert np.abs(after / before - 1).max() > 0.1


@pytest.mark.parametrize("name", ["default", "robust"])
def test_other_predictions_or_intervals_than_were_stored_are_an_error(lab, name, monkeypatch):
    new = run(lab, name)[1]
    monkeypatch.setattr("lmv.gp.blocks.numbers.times_upper", lambda cross, root: cross @ root / 2)
    monkeypatch.setattr("lmv.uncertainty.calibration._TRUSTED", 0)
    model = lmv.load_model(lab.store)
    with pytest.raises(lmv.InputError, match=r"other intervals.*run the study again"):
        model.predict_interval(new)
    monkeypatch.setattr("lmv.inputs.frames.ScoreFrame.__call__", lambda _, x: x / 2)
    with pytest.raises(lmv.InputError, match=r"study\.zarr: .*other predictions.*lmv_version"):
        lmv.load_model(lab.store)


def test_a_model_whose_assessment_failed_is_stored_whole_too(lab, monkeypatch):
    monkeypatch.setattr(jobs, "assess", lambda *_: 1 / 0)
    new = run(lab, "default")[1]
    before = lmv.load_model(lab.store).predict(new)
    for constant, value in OTHER_CONSTANTS.items():
        monkeypatch.setattr(f"lmv.{constant}", value)
    model = lmv.load_model(lab.store)
    assert_array_equal(model.predict(new), before)
    with pytest.raises(lmv.InputError, match="only predictions"):
        model.predict_interval(new)


@pytest.mark.parametrize("archive", ["8-intervals", "9", "10", "11", "12"])
def test_old_stores_give_the_intervals_that_they_did(archive, tmp_path):
    zipfile.ZipFile(STORES / f"format-{archive}.zip").extractall(tmp_path)
    expected = json.loads((tmp_path / "answers.json").read_text())
    assert len(expected) > 3
    for name, values in expected.items():
        model = lmv.load_model(tmp_path / f"{name}.zarr")
        assert_allclose(answers(model, pd.read_csv(tmp_path / "new.csv")), values, 1e-6, 1e-9)
