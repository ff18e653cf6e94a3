"""Groups, weights, errors, limits, bounds and time, from a study's file to its stored model."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lmv
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.new.writing import write_study
from lmv.pipeline.report.findings import Findings
from lmv.pipeline.report.words import sentences
from lmv.pipeline.store.read import Store
from lmv.pipeline.study.documents import parse_yaml

AUTO = {"gamma_a": None, "gamma_w": None}
FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
RNG = np.random.default_rng(0)


def notes(store):
    return " ".join(json.loads(store.attrs["data_notes"]))


def test_the_model_gets_the_groups(lab):
    lab.table["u"] += 3 * RNG.normal(size=10)[lab.table.site]
    lab.table["site"] = [f"Site {number}" for number in lab.table.site]
    lab.save()
    validation = {"folds": 2, "groups": "site"}
    store = lab.run(
        {"test": {"fraction": 0.2}}, AUTO, validation=validation, baselines=["kernel_ridge"]
    )
    assert store.group_share[0, 0] > 0.7
    assert "between values of site is" in " ".join(
        sentences(Findings(Store(lab.store)).answers(1)[0])
    )
    model = lmv.load_model(lab.store)
    shouted = lab.table.assign(site=lab.table.site.str.upper())
    assert_allclose(model.predict(shouted), store.prediction[0, :, 0], atol=1e-8)
    nameless = lab.table.drop(columns="site")
    assert_allclose(model.predict(nameless, groups=lab.table.site), model.predict(shouted))
    assert_allclose(model.predict(nameless), model.predict(lab.table.assign(site="other")))
    known = store.role[0, :, 0].values == "labelled"
    own, new = (
        np.subtract(*model.predict_interval(rows)[::-1])[known] for rows in (lab.table, nameless)
    )
    assert (own < new / 2).all()


def test_a_model_without_a_likelihood_says_what_becomes_of_the_groups(lab):
    store = lab.run({}, FIXED | {"loss": "quantile"}, validation={"groups": "site"}, baselines=[])
    assert "only keep rows together" in notes(store)
    assert_allclose(lmv.load_model(lab.store).predict(lab.table), store.prediction[0, :, 0])


@pytest.mark.parametrize("model", [FIXED | AUTO, FIXED | AUTO | {"type": "group_lasso"}])
def test_validation_in_time_sees_no_later_label(lab, new_lab, model):
    stores = []
    for each, shift in ((lab, 0), (new_lab(), 100)):
        each.table["day"] = [f"{day + 1}.01.2024" for day in np.arange(40)[::-1] // 2]
        each.table.loc[8:11, "u"] += shift  # the last training rows
        each.save()
        data = {"test": {"fraction": 0.2}}
        stores.append(each.run(data, model, validation={"order": "day", "folds": 3}))
    assert_array_equal(np.flatnonzero(stores[0].role == "test"), np.arange(8))
    assert_array_equal(stores[0].fold[0, 8:, 0], np.repeat([2, 1, 0, -1], 8))
    assert_allclose(*(store.validation_prediction for store in stores))
    earlier = [lab.table.u[start:].mean() for start in np.repeat([16, 24, 32], 8)]
    expected = np.sqrt(np.mean((lab.table.u[8:32] - earlier) ** 2))
    assert stores[0].baseline_validation_error.sel(baseline="constant") == pytest.approx(expected)
    assert np.isfinite(stores[0].baseline_validation_error).all()


def test_weights_and_errors_reach_the_fit_and_the_scores(lab):
    weights, errors = np.arange(40) % 4, RNG.uniform(0, 0.3, 40).round(2)
    lab.table = lab.table.assign(n=weights, u_sd=errors, u=lab.table.u.round(3))
    lab.save()
    data = {"weights": "n", "standardize": False}
    store = lab.run(data | {"errors": {"U": "u_sd"}}, FIXED)
    X, y = lab.table[["a", "b"]], lab.table.u.where(lab.table.split == "train")
    model = lmv.MultiviewRegressor(gamma_a=0.01, gamma_w=0, **FIXED)
    predicted = model.fit(X, y, weights, errors=errors).predict(X)
    assert_allclose(store.prediction[0, :, 0], predicted, atol=1e-8)
    squares = (predicted - lab.table.u)[30:] ** 2
    assert store.test_error[0] == pytest.approx(np.average(squares, weights=weights[30:]) ** 0.5)
    assert np.isfinite(store.baseline_test_error).all()
    lab.table["u"] = [
        f"{value} ± {error}".replace(".", ",")
        for value, error in zip(lab.table.u, errors, strict=True)
    ]
    lab.table.to_csv(lab.folder / "table.csv", sep=";", decimal=",", index=False)
    assert_allclose(lab.run(data, FIXED, baselines=[]).prediction, store.prediction, atol=1e-8)


@pytest.mark.parametrize("transform", ["none", "log"])
def test_limits_and_bounds_need_no_key(lab, transform):
    truth = lab.table.u
    sides = 1 * (truth > 5) - 1 * (truth < 2.5)
    lab.table["u"] = np.select([sides < 0, sides > 0], ["< 2.5", "≥5"], truth.astype(str))
    lab.table["b"] = np.where(lab.table.b < 10, "<10", lab.table.b.astype(str))
    lab.save()
    store = lab.run({"transform": transform}, AUTO | {"bounds": [1, 5.5]})
    assert (
        f"censored: {np.sum(sides < 0)} upper limits and {np.sum(sides > 0)} lower limits"
        in notes(store)
    )
    assert "Cells of b with a < or >, which count as their limit" in notes(store)
    assert_array_equal(store.censored[0, :, 0], sides)
    predicted = store.prediction[0, :, 0].values
    misses = predicted - truth.clip(2.5, 5)
    assert np.mean((sides * misses > 0)[sides != 0]) > 0.85
    assert store.test_error[0] == pytest.approx(
        np.sqrt(np.mean((misses * (sides * misses <= 0))[30:] ** 2))
    )
    assert store.test_coverage[0, 0] == np.mean(store.covering_level[0, 30:] <= 0.9)
    assert np.isfinite(store.baseline_test_error).all()
    model = lmv.load_model(lab.store)
    assert_allclose(model.predict(lab.table), predicted, atol=1e-8)
    lower, upper = model.predict_interval(lab.table, 0.999)
    assert 1 <= lower.min() < upper.max() <= 5.5


BAD = {
    r"data.weights: table.csv, row 5, column 'v': '-1' is no weight": (
        {"weights": "v"},
        {},
        "v",
        "-1",
    ),
    r"data.errors: table.csv, row 5, column 'v': '' is no error": (
        {"errors": {"u": "v"}},
        {},
        "v",
        "",
    ),
    r"data.errors: 'w' is no target": ({"errors": {"w": "v"}}, {}, "v", "1"),
    r"row 5, column 'u': '< LOD' is a limit with no number(?!.*missing)": ({}, {}, "u", "< LOD"),
    r"row 5, column 'u': '3 ± -1' has a negative error": ({}, {}, "u", "3 ± -1"),
    r"'30 ± 10%' may have a relative error": ({}, {}, "u", "30 ± 10%"),
    r"'3 ± 1' brings its own error": ({"errors": {"u": "v"}}, {}, "u", "3 ± 1"),
    r"model.bounds: row 5 has 11": ({"transform": "log"}, {"bounds": [0, 10]}, "u", "11"),
    r"model: Censored labels.* need a likelihood": ({}, {"loss": "huber"}, "u", "<2"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_ones_stop_the_study_and_name_the_row(lab, message):
    data, model, column, cell = BAD[message]
    lab.table = lab.table.astype(str)
    lab.table.loc[3, column] = cell
    lab.save()
    with pytest.raises(lmv.InputError, match=message):
        Snapshot.take(lab.write(data, model))


def test_a_new_study_names_errors_and_weights_and_takes_limits_for_numbers(lab):
    table = lab.table[["a", "b"]].assign(
        weight=RNG.uniform(50, 90, 40), n_reps=np.arange(40) % 3 + 1
    )
    table["Zinc"] = np.resize(["<1", "2", "3", "2"], 40)
    table["zinc (SD)"] = np.resize(["", "0.2", "0.3", "0.1"], 40)
    table.to_csv(lab.folder / "new.csv", index=False)
    printed = " ".join(write_study(lab.folder / "new.csv", ["Zinc"], None, {}, lab.path))
    study = parse_yaml(lab.path.read_text())
    assert study["data"]["inputs"] == ["a", "b", "weight"]
    assert (study["data"]["errors"], study["data"]["weights"]) == ({"Zinc": "zinc (SD)"}, "n_reps")
    assert study["model"]["type"] == "multiview_regressor"
    assert "10 upper limits" in printed
