"""`lmv suggest` on a study, and the summary of a study whose labelled rows were chosen."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from scipy.stats import norm
from typer.testing import CliRunner

import lmv
from lmv.cli import app

STUDY = "data: {file: table.csv, inputs: [a, b], targets: y%s}\nmodel: {type: multiview_%s}\n"


def cli(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def batch(*words):
    return pd.read_csv(io.StringIO(cli("suggest", "study.yaml", *words).stdout))


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(150, 2)).round(3), columns=["a", "b"])
    return table.assign(y=(np.sin(3 * table.a) + table.b + rng.normal(0, 0.05, 150)).round(3))


def save(table, labelled, keys="", model="regressor", rest=""):
    table.assign(y=table.y.where(table.index.isin(labelled))).to_csv("table.csv", index=False)
    Path("study.yaml").write_text(STUDY % (keys, model) + rest)


def test_a_study_with_no_label_gets_a_first_batch(table):
    save(table, [])
    assert "Then: lmv suggest table.yaml" in cli("new", "table.csv", "--targets", "y").stdout
    rows = batch("--count", 8, "--maximise", "y")
    assert list(rows) == ["row", "target", "a", "b"]
    assert_allclose(rows[["a", "b"]], table[["a", "b"]].iloc[rows.row - 2])
    assert pdist(rows[["a", "b"]]).min() > 0.2


def test_one_class_gets_rows_away_from_its_labels(table):
    save(table.assign(y="inert"), table.index[table.a < 0.4], model="classifier")
    assert batch("--count", 3).a.min() > 0.5
    table.drop(columns="y").to_csv("others.csv", index=False)
    assert batch("others.csv", "--count", 3).a.min() > 0.5


@pytest.mark.parametrize(("option", "sign"), [("--maximise", 1), ("--minimise", -1)])
def test_a_round_prints_what_a_fit_of_all_labels_says(table, option, sign):
    save(table, range(15), ", test: {fraction: 0.4}")
    rows = batch(option, "Y", "--count", 4)
    X = table[["a", "b"]]
    model = lmv.MultiviewRegressor(random_state=0).fit(X, table.y.where(table.index < 15))
    picked = X.iloc[rows.row - 2]
    expected = [model.predict(picked), *model.predict_interval(picked)]
    assert_allclose(rows[["prediction", "lower", "upper"]].T, expected, atol=0.03)
    best = (sign * table.y[:15]).max()
    assert (sign * table.y[picked.index]).max() > (sign * table.y).quantile(0.97)
    for row in rows.itertuples():
        ends = model.predict_interval(X.iloc[[row.row - 2]], abs(2 * row.chance - 1) or 1e-6)
        assert np.abs(sign * np.array(ends) - best).min() < 0.03 or row.chance > 0.99


def test_a_tie_with_the_top_score_is_no_win(table):
    save(table.assign(y=(3 * table.y).round().clip(1, 5)), range(40))
    rows = batch("--maximise", "y")
    of_a_six = norm.sf(5.5, rows.prediction, (rows.upper - rows.lower) / 3.29)
    assert_allclose(rows.chance, of_a_six, atol=0.03)


def test_limits_alone_get_a_first_batch(table):
    save(table.assign(y=["<0.5", "<0.2"] * 75), range(4))
    assert list(batch("--maximise", "y")) == ["row", "target", "a", "b"]


def test_a_sweep_gives_the_setting_that_validates_best(table):
    save(table, range(15), rest="sweep: {gamma_a: [100, 0.001], kernel: [gaussian]}\nseeds: 2\n")
    assert "Of 2 settings, gamma_a=0.001" in cli("suggest", "study.yaml").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--maximise a", "'a' is no target"),
        ("--maximise y --minimise y", "Give one"),
        ("-o table.csv", "table.csv"),
        ("-o study.yaml", "study.yaml"),
    ],
)
def test_a_wrong_round_is_refused(table, words, message):
    save(table, range(10))
    with pytest.raises(lmv.InputError, match=message):
        batch(*words.split())
    assert len(pd.read_csv("table.csv")) == 150


def test_a_table_with_every_label_has_no_expected_error(lab):
    store = lab.run({}, {"kernel": "gaussian"}, baselines=[])
    assert store.assessment_message.item() == ""
    assert store.expected_error.isnull().all()
    assert store.shift_p_value.isnull().all()


@pytest.mark.parametrize("were_chosen", [True, False])
def test_the_summary_gives_the_expected_error_if_the_rows_were_chosen(lab, table, were_chosen):
    labelled = table.index.isin(table.nlargest(25, "y").index if were_chosen else range(25))
    lab.table = table.assign(u=table.y.where(labelled))
    lab.save()
    store = lab.run({"test": None}, {"kernel": "auto", "gamma_a": "auto"}, baselines=[])
    std = lmv.load_model(lab.store).predict(table[~labelled], return_std=True)[1]
    expected = np.sqrt(np.mean(std**2))
    assert_allclose(store.expected_error, expected, 1e-6)
    summary = " ".join(cli("show", lab.store).stdout.split())
    assert ("unlike the unlabelled ones" in summary) == were_chosen
    assert (f"expects an rmse of {expected:.3g} for u" in summary) == were_chosen
