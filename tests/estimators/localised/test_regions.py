"""Which region a row is in, and how the columns of X and y are matched."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lmv import InputError, LocalisedRegressor
from lmv.estimators.base import checked_spec

X = pd.DataFrame(
    {
        "x": [-1, -0.5, 0, 0.5, 1],
        "zone": ["Inland ", "hill", "COAST", " coast", "coast"],
        "code": [1.0, 1, 2, 2, 2],
        "text": ["1", "1.0", "2", " 2", "2e0"],
        "wet": [False, False, True, True, True],
    }
)
Y = np.array([[1, np.nan], [2, np.nan], [4, 1], [3, 2], [np.nan, 5]])
MEDIAN = {"type": "gaussian", "scale": "median"}


def model(first, second, names=("h", "s"), **keywords):
    regions = {
        "first": {"where": first, "targets": names[:1]},
        "second": {"where": second, "targets": names},
    }
    fixed = {"kernels": MEDIAN, "coupling": None, "gamma_a": 0.01, "gamma_w": 0}
    return LocalisedRegressor(regions, **fixed | keywords)


def by_code(**keywords):
    return model({"code": 1}, {"code": 2}, **keywords)


@pytest.fixture(scope="module")
def expected():
    predicted = by_code(inputs=["x"]).fit(X, Y).predict(X)
    assert_array_equal(np.isnan(predicted), [[0, 1], [0, 1], [0, 0], [0, 0], [0, 0]])
    return predicted


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"zone": ["inland", "Hill"]}, {"zone": "Coast "}),
        ({"code": "1"}, {"code": [2, 3]}),
        ({"text": 1}, {"text": 2.0}),
        ({"wet": False}, {"wet": "true"}),
        ({"x": {"from": -1, "to": 0}}, {"x": {"from": 0, "to": 1}}),
        ({"x": {"to": -0.5}}, {"x": {"from": -0.5}, "zone": "coast"}),
        (lambda X: X.x < 0, lambda X: X.wet),
    ],
)
def test_every_form_of_where_finds_the_same_rows(first, second, expected):
    assert_array_equal(model(first, second, inputs=["x"]).fit(X, Y).predict(X), expected)


def test_the_default_inputs_leave_out_codes_but_not_ranges(expected):
    table = X[["code", "x"]]
    fitted = model({"code": 1, "x": {"to": 0}}, {"code": 2}).fit(table, Y)
    assert_array_equal(fitted.predict(table), expected)
    assert fitted._fitted.spec.structure.region_columns() == ["code", "x"]


@pytest.mark.parametrize("form", [np.array, lambda table: table.to_numpy().tolist()])
def test_plain_tables_go_by_position(form, expected):
    numbers, mixed = form(X[["x", "code"]]), form(X[["x", "zone"]])
    assert_array_equal(model({1: 1}, {1: 2}, (0, 1)).fit(numbers, Y).predict(numbers), expected)
    fitted = model({1: ["inland", "hill"]}, {1: "coast"}).fit(mixed, Y)
    assert_array_equal(fitted.predict(mixed), expected)


def test_data_frames_go_by_name(expected):
    y = pd.DataFrame({"s": Y[:, 1], "h": Y[:, 0]})
    fitted = by_code(inputs=["x"]).fit(X, y)
    assert fitted.outputs_ == ["s", "h"]
    assert_allclose(fitted.predict(X[["code", "x"]].assign(more=0)), expected[:, ::-1])
    assert fitted.score(X, y[["h", "s"]]) == fitted.score(X, Y[:, ::-1])
    assert_allclose(by_code(inputs=["x"], outputs=["h", "s"]).fit(X, y).predict(X), expected)


def test_unnamed_outputs_follow_the_kernels(expected):
    fitted = by_code(inputs=["x"], kernels={"s": MEDIAN, "h": MEDIAN}).fit(X, Y[:, ::-1])
    assert fitted.outputs_ == ["s", "h"]
    assert_allclose(fitted.predict(X)[:, 1], expected[:, 0])


def test_a_combinations_components_are_not_taken_for_outputs(expected):
    regions = {"all": {"combine": {"h": {"near": 0.6, "far": 0.8}}}}
    kernels = {"near": MEDIAN, "far": MEDIAN}
    fitted = LocalisedRegressor(regions, kernels, ["x"], gamma_a=0.01 * 5 / 4, gamma_w=0)
    assert_allclose(fitted.fit(X, Y[:, 0]).predict(X), expected[:, 0])
    assert (fitted.outputs_, fitted.components_) == (["h"], ["near", "far"])


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"zone": "inland"}, {"zone": "coast"}, r"row 1 .*zone = hill\) is in no region.* 1 of 5"),
        ({"x": {"to": 0.2}}, {"code": 2}, "row 2 .* more than one region: 'first' and 'second'"),
        ({"x": {"to": 0}}, {"code": 2}, "row 2 .* more than one region"),
        (None, {"code": 2}, "more than one region"),
        ({"zones": "inland"}, {"code": 2}, "first: where: X has no column 'zones'. Did you mean"),
        ({"x": {"from": 1, "to": 0}}, {"code": 2}, "regions: first: where: x: .* a range"),
        ({"x": {"below": 0}}, {"code": 2}, "a range"),
        ({"x": []}, {"code": 2}, "a list of values"),
        ("inland", {"code": 2}, "a mapping such as"),
        (lambda X: X.x, {"code": 2}, "true or false for each row"),
    ],
)
def test_a_bad_where_names_its_cause(first, second, words):
    with pytest.raises(InputError, match=words):
        model(first, second, inputs=["x"]).fit(X, Y)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (X.assign(code=3), "in no region"),
        (X.assign(code=np.nan), "in no region"),
        (X.drop(columns="code"), "no column 'code'"),
        (X.drop(columns="x"), "no column 'x'"),
        (X.assign(x=np.inf), "infinity"),
        (X.assign(x="far"), "inputs: "),
        (np.ones((2, 3)), "3 features"),
    ],
)
def test_bad_rows_are_refused_at_prediction(table, words):
    with pytest.raises(InputError, match=words):
        by_code(inputs=["x"]).fit(X, Y).predict(table)


@pytest.mark.parametrize(
    ("regions", "words"),
    [
        ({}, "names no region"),
        ({"a": ["h"]}, "a: .* is no mapping"),
        ({"a": {"target": ["h"]}}, "Did you mean 'targets'"),
        ({"a": {"targets": "h"}}, "a: targets: .* a list"),
        ({"a": {"loss": "square"}}, "Did you mean 'squared'"),
        ({"a": {"combine": {"h": {"u": "half"}}}}, "combine: h: u: weight: give numbers"),
    ],
)
def test_bad_regions_are_refused_without_data(regions, words):
    with pytest.raises(InputError, match=f"^regions: .*{words}"):
        checked_spec(LocalisedRegressor(regions))


def test_regions_may_differ_only_in_case(expected):
    table = X[["x"]].assign(gas=["Co", "Co", "CO", "CO", "CO"])
    assert_array_equal(model({"gas": "Co"}, {"gas": "CO"}).fit(table, Y).predict(table), expected)
