"""Data frames reach every estimator by column name, with their text and dates."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE

import lmv
from lmv.kernels import Gaussian

KERNEL = Gaussian(1.0)
MODELS = {
    "multiview": lambda: lmv.MultiviewRegressor(kernel=KERNEL, gamma_a=1e-3, gamma_w=0),
    "classifier": lambda: lmv.MultiviewClassifier(kernel=KERNEL, gamma_a=1e-3, gamma_w=0),
    "localised": lambda: lmv.LocalisedRegressor(kernels=KERNEL, gamma_a=1e-3, gamma_w=0),
    "curves": lambda: lmv.FunctionalRegressor(kernel=KERNEL, gamma_a=1e-3, gamma_w=0),
    "lasso": lambda: lmv.GroupLassoRegressor(kernel=KERNEL, alpha_ratio=0.01),
}
RNG = np.random.default_rng(0)
DAYS = RNG.integers(0, 3, 30)
FRAME = pd.DataFrame(
    {
        "heat": RNG.uniform(size=30),
        "base": RNG.choice(["lime", "potash", "soda"], 30),
        "day": pd.to_datetime(DAYS, unit="D"),
        "time": RNG.uniform(size=30),
    }
)
LABELS = np.sin(3 * FRAME.heat.to_numpy()) + (FRAME.base == "soda").to_numpy()


def fitted(name, X):
    y = {"classifier": LABELS > 1, "curves": np.outer(LABELS, [1, 2, 4])}.get(name, LABELS)
    return MODELS[name]().fit(X, y)


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("name", MODELS)
def test_text_and_dates_are_flags_and_days_in_any_order_of_columns(name, library):
    flags = pd.get_dummies(FRAME.base, dtype=float)
    by_hand = np.column_stack([FRAME.heat, flags, DAYS, FRAME.time])
    expected = outputs(fitted(name, by_hand), by_hand)
    model = fitted(name, library(FRAME))
    assert model.feature_names_in_.tolist() == list(FRAME)
    for other in (pd.DataFrame, pl.from_pandas):
        assert_allclose(outputs(model, other(FRAME.iloc[:, ::-1])), expected, atol=1e-7)
    assert_allclose(outputs(pickle.loads(pickle.dumps(model)), FRAME), expected, atol=1e-7)
    assert model.feature_importances_.shape == (4,)
    with pytest.raises(lmv.InputError, match="no column 'heat'"):
        model.predict(library(FRAME.rename(columns={"heat": "warmth"})))


@pytest.mark.parametrize("name", MODELS)
def test_a_polars_frame_of_numbers_goes_by_name(name):
    X = pl.from_pandas(FRAME[["heat", "time"]])
    model = fitted(name, X)
    assert_allclose(outputs(model, X.select("time", "heat")), outputs(model, X.to_numpy()))


@pytest.mark.parametrize("name", ["multiview", "localised"])
@pytest.mark.parametrize("names", [[400, 500], ["heat", 500]])
def test_numbers_are_names_too(name, names):
    X = FRAME[["heat", "time"]].set_axis(names, axis=1)
    model = fitted(name, X)
    assert_allclose(model.predict(X.iloc[:, ::-1]), model.predict(X.to_numpy()))
    assert_allclose(model.predict(pd.DataFrame(X.to_numpy())), model.predict(X))
    with pytest.raises(lmv.InputError, match="has no column"):
        model.predict(X.set_axis([500, 600], axis=1))


def test_percentages_are_not_taken_for_fractions():
    model = fitted("multiview", FRAME[["heat"]].assign(share=[f"{i + 1}%" for i in range(30)]))
    new = pd.DataFrame({"heat": [0.5]})
    assert model.predict(new.assign(share=47)) == model.predict(new.assign(share="47%"))
    with pytest.raises(lmv.InputError, match="may be a fraction"):
        model.predict(new.assign(share=0.47))


def test_a_merge_of_spellings_is_told():
    with pytest.warns(UserWarning, match="'A' and 'a' are one category"):
        fitted("multiview", FRAME.assign(allele=["A", "a"] * 15))


def test_a_frame_without_rows_is_refused():
    with pytest.raises(lmv.InputError, match="no rows"):
        fitted("multiview", FRAME).predict(FRAME[:0])


def test_the_dtype_category_makes_numbers_names():
    codes = FRAME[["heat"]].assign(site=pd.Categorical(DAYS * 50))
    by_hand = np.column_stack([FRAME.heat, np.eye(3)[DAYS]])
    expected = fitted("multiview", by_hand).predict(by_hand)
    assert_allclose(fitted("multiview", codes).predict(codes), expected)


def test_targets_go_by_name_too():
    y = pl.DataFrame({"u": LABELS, "v": -3 * LABELS})
    model = MODELS["multiview"]().fit(FRAME, y)
    assert model.score(FRAME, y.select("v", "u")) == model.score(FRAME, y) > 0.9


@pytest.mark.parametrize(
    ("cells", "words"),
    [(["~0.5", *range(29)], "'~0.5' is not a number"), ([f"pit{i}" for i in range(30)], "Drop it")],
)
def test_a_column_that_cannot_be_an_input_is_named(cells, words):
    with pytest.raises(lmv.InputError, match=f"'odd'.*{words}"):
        fitted("multiview", FRAME.assign(odd=cells))


@pytest.mark.parametrize("name", ["multiview", "lasso"])
def test_a_selector_keeps_the_input_that_matters(name):
    X = np.random.default_rng(1).uniform(size=(40, 3))
    selector = RFE(MODELS[name](), n_features_to_select=1).fit(X, np.sin(3 * X[:, 1]))
    assert selector.support_.tolist() == [False, True, False]
    assert not hasattr(selector.estimator_, "coef_")
