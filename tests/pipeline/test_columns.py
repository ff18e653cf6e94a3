"""What a study makes of its columns: gaps, codes, identifiers, places and the transform."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import haversine_distances
from typer.testing import CliRunner

import lmv
from lmv.cli import app
from lmv.pipeline.data.codes import find_codes
from lmv.pipeline.data.globe import Globe
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.report.page import render
from tests.steps import prepare

CLASSIFIER = {"type": "multiview_classifier"}
LASSO = {"type": "group_lasso", "gamma_a": None, "gamma_w": None, "alpha_ratio": 0.01}


def cli(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return " ".join(result.output.split())


def put(lab, column, rows, value):
    lab.table[column] = lab.table[column].astype(object)
    lab.table.loc[rows, column] = value
    lab.save()


@pytest.mark.parametrize("model", [{}, {"type": "localised"}, LASSO])
def test_gaps_and_new_categories_are_counted_and_cost_no_row(lab, model):
    put(lab, "a", [0, 1, 35], None)
    put(lab, "soil", [1, 2], "")
    store = lab.run({"inputs": ["a", "b", "soil"]}, model)
    assert np.isfinite(store.prediction).sum() == 40
    for text in (cli("show", lab.store), render(lab.store)):
        assert "filled from the other inputs: 3 (a 3)" in text
        assert "category of their own: 2 (soil 2)" in text
    put(lab, "soil", [5], "peat")
    said = cli("predict", lab.store, lab.folder / "table.csv", "-o", lab.folder / "out.csv")
    assert "none of the known ones: 1 (soil 1)" in said
    differs = ~np.isclose(pd.read_csv(lab.folder / "out.csv").u, store.prediction.values.ravel())
    assert set(np.flatnonzero(differs)) <= {5}
    inputs = lmv.load_model(lab.store).case.inputs
    new = inputs.frame({"a": np.ones(2), "b": np.ones(2), "soil": np.array(["peat", ""])}, {})
    assert new.filter(like="soil").values.tolist() == [[0, 0, 0], [1, 0, 0]]


def test_a_view_is_absent_only_where_all_its_cells_are_empty(lab):
    put(lab, "b", [3, 4], None)
    put(lab, "soil", [3], "")
    snapshot = Snapshot.take(lab.write({"inputs": None, "views": {"p": ["a"], "q": ["b", "soil"]}}))
    with snapshot.opened() as cases:
        case = cases.case(0)
    assert case.inputs.names == ["p:a", "q:b", "q:soil=clay", "q:soil=sand"]
    assert np.argwhere(~prepare(case.estimator, case.inputs.X).sample.present).tolist() == [[3, 1]]
    assert [note.partition(": ")[2] for note in snapshot.notes] == ["1 (b 1).", "1 (q 1)."]


def test_a_target_without_labels_is_not_predicted(lab):
    put(lab, "v", slice(None), None)
    store = lab.run({"targets": ["u", "v"]})
    assert np.isnan(store.prediction).all("row").values.tolist() == [[False, True]]
    assert "No label informs v" in cli("show", lab.store)
    assert "could not be drawn" not in render(lab.store)
    assert store.attrs["failed_follow_ups"] == 0


@pytest.mark.parametrize(
    ("rest", "codes", "found"),
    [
        (np.linspace(50, 90, 20), [-9999, -999, 9999], True),
        (np.linspace(50, 90, 20), [np.float32(-99.9), 9.96921e36], True),
        (np.linspace(600, 2000, 50), [-200], True),
        (np.linspace(5, 8, 20), [-1, -1], True),
        ([0, 1], [99], True),
        ([3], [-32768], True),
        (np.linspace(0, 900, 20), [999], False),
        (np.linspace(-150, 300, 50), [-200, -200], False),
        (np.linspace(50, 90, 20), [-1234.5], False),
        (np.arange(20), [-1, -1], False),
        ([0, 100], [-100, -200, -300] * 3, False),
        ([1], [-1, -1], False),
        ([0, 1], [9, -9], False),
    ],
)
def test_a_code_is_a_round_number_far_off(rest, codes, found):
    flags = find_codes(np.r_[rest, codes, np.nan])
    assert flags.tolist() == [False] * len(rest) + [found] * len(codes) + [False]


@pytest.mark.parametrize("column", ["a", "u"])
def test_a_code_stops_the_run_until_the_study_says_what_it_is(lab, column):
    put(lab, column, [5], -9999)
    for data in ({}, {"missing": ["n.d."]}, {"missing": {"b": []}}):
        with pytest.raises(lmv.InputError, match=rf"row 7, column '{column}'.*data\.missing"):
            Snapshot.take(lab.write(data))

    def cell(data, model=None):
        source = Snapshot.take(lab.write(data, model)).largest()
        return (source.inputs | {"u": source.observed[:, 0]})[column][5]

    assert np.isnan([cell({"missing": [-9999]}), cell({"missing": {column: -9999}})]).all()
    assert cell({"missing": []}) == cell({"keep": [-9999]}) == -9999
    if column == "u":
        assert cell({}, {"loss": "exp_squared"}) == -9999


def test_a_code_in_a_single_new_row_stops_too(lab):
    lab.run()
    with pytest.raises(lmv.InputError, match=r"column 'b'.*data\.missing"):
        lmv.load_model(lab.store).predict({"a": [0.5], "b": [-999]})


@pytest.mark.parametrize("code", ["?", "-1"])
def test_a_class_that_is_spelt_like_a_code(lab, code):
    put(lab, "kind", lab.table.kind == "-2", "low")
    put(lab, "kind", [2, 3], code)
    put(lab, "b", [0], -1)

    def source(**data):
        return Snapshot.take(lab.write({"targets": "kind", **data}, CLASSIFIER)).largest()

    with pytest.raises(lmv.InputError, match=r"row 4, column 'kind'.*data\.missing"):
        source()
    assert source(missing=[]).observed[2] == code
    assert (own := source(missing={"kind": [code]})).observed[2] == ""
    assert own.inputs["b"][0] == -1
    put(lab, "kind", slice(None), [-1, 1] * 20)
    assert set(source().observed.flat) == {"-1", "1"}


def test_identifiers_are_no_inputs_and_go_into_the_results(lab):
    names, numbers = [f"=P{i}" for i in range(40)], [f"{i:03}" for i in range(40)]
    lab.table = lab.table[["a", "u", "v", "split"]].assign(**{"plot name": names, "row": numbers})
    put(lab, "u", [7], None)
    with pytest.raises(lmv.InputError, match=r"'plot name'.*data\.id"):
        Snapshot.take(lab.write({"inputs": "*"}))
    with pytest.raises(lmv.InputError, match=r"'v' is also in data\.exclude"):
        Snapshot.take(lab.write({"inputs": ["a", "v"], "exclude": "v"}))
    store = lab.run({"inputs": "*", "id": ["plot*", "row"], "exclude": "v"})
    assert store.input.values.tolist() == ["a"]
    assert store.prediction.plot_name.values.tolist() == names
    assert store.row_id.values.tolist() == numbers
    new, out = lab.folder / "new.csv", lab.folder / "out.csv"
    for kept, header in (["a", "row", "plot name"], "plot name,row,u\n'=P0,000,"), (["a"], "u\n"):
        lab.table[kept].to_csv(new, index=False)
        cli("predict", lab.store, new, "-o", out)
        assert out.read_text().startswith(header)
    assert "plot name,row (id),row,target,a '=P7,007,9,u," in cli("suggest", lab.store)


@pytest.mark.parametrize(("north", "east", "reach"), [(-17, 180, 8), (89, 0, 1), (0, 20, 70)])
def test_distances_are_those_on_the_sphere(north, east, reach):
    latitude, longitude = np.random.default_rng(0).uniform(-reach, reach, (2, 30))
    angles = north + latitude, (east + longitude * (170 if north == 89 else 1) + 180) % 360 - 180
    globe, arcs = Globe.fit(*angles), haversine_distances(np.radians(angles).T)
    points = globe(*angles)
    found = np.linalg.norm(points[:, None] - points, axis=2) / 6371
    assert globe.flat == (reach < 70)
    assert_allclose(found, arcs if globe.flat else 2 * np.sin(arcs / 2), 0.012 * globe.flat, 1e-7)


def test_a_site_across_the_date_line(lab):
    lab.table = lab.table.assign(lon=(350 + 20 * lab.table.a) % 360 - 180, lat=lab.table.b / 10)
    lab.save()
    data, model = {"inputs": ["lon", "lat"]}, {"kernel": "gaussian", "gamma_a": 1e-4}
    plain = lab.run(data, model).test_error.item()
    store = lab.run(data | {"geographic": ["lon", "lat"]}, model)
    assert store.test_error.item() < plain / 2
    assert store.importance.sum() == pytest.approx(1)
    assert "could not be drawn" not in render(lab.store)
    model = lmv.load_model(lab.store)
    assert_allclose(*model.predict({"lon": [-175, 185], "lat": [5, 5]}))
    with pytest.raises(lmv.InputError, match=r"column 'lat'.*±90°"):
        model.predict({"lon": [5], "lat": [175]})
    with pytest.raises(lmv.InputError, match=r"data\.geographic.*inputs"):
        Snapshot.take(lab.write({"geographic": ["lat", "lon"]}))


@pytest.mark.parametrize(
    ("formula", "chosen"), [("exp(6 * a)", "log"), ("0.01 + (a - 0.5) ** 2", "none")]
)
def test_validation_picks_the_transform(lab, formula, chosen):
    put(lab, "u", slice(None), lab.table.eval(formula))
    put(lab, "u", [39], -1)  # a test label has no say
    store = lab.run({"transform": "auto"}, {"kernel": "gaussian", "gamma_a": 1e-6})
    assert store.selected.sel(transform=chosen).item()
    put(lab, "u", [0], 0)
    store = lab.run()
    assert "transform" not in store.dims
    assert "No logarithm" in json.loads(store.attrs["data_notes"])[0]
