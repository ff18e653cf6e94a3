"""What a study must learn of before any solve."""

import numpy as np
import pandas as pd
import pytest

from lmv import InputError, LocalisedRegressor, MultiviewRegressor, ToyRegressor
from lmv.errors import LimitError
from tests.steps import check

MODELS = {
    "multiview": lambda kernel="gaussian", **rest: MultiviewRegressor(
        kernel=kernel, landmarks=0, **rest
    ),
    "localised": lambda kernel="gaussian", **rest: LocalisedRegressor(
        kernels=kernel, landmarks=0, **rest
    ),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("keywords", "X", "message"),
    [
        ({"kernel": "brownian"}, [[0.1, 0.2], [0.3, 0.4]], "one input column"),
        ({"kernel": "brownian"}, [[0.1], [1.5]], "outside the domain"),
        ({"coupling": np.eye(3)}, [[0.1], [0.5]], "does not fit 2 outputs"),
    ],
)
def test_keywords_that_do_not_fit_the_data(kind, keywords, X, message):
    with pytest.raises(InputError, match=message):
        check(MODELS[kind](**keywords, gamma_a=0.1, gamma_w=0), X, np.eye(2))


@pytest.mark.parametrize("kind", MODELS)
def test_an_exact_fit_past_the_memory_limit(kind, monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.01")
    X = np.random.default_rng(0).random((1000, 2))
    few = np.where(np.arange(1000) < 20, X[:, 0], np.nan)
    check(MODELS[kind](), X, few)
    for keywords, y in [
        ({"gamma_w": 0}, X[:, 0]),
        ({"gamma_w": 0.1}, few),
        ({"graph": "plain"}, few),
    ]:
        with pytest.raises(LimitError, match="the limit is"):
            check(MODELS[kind](**keywords), X, y)


def test_a_toy_past_the_memory_limit(monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "0.01")
    y = np.random.default_rng(0).random((1000, 2))
    with pytest.raises(LimitError, match="exact fit of 1,000 rows"):
        check(ToyRegressor(), pd.DataFrame(y, columns=["x1", "x2"]).assign(region=2), y)
