"""What a user sees of an estimator: its names, types and help."""

import doctest
import inspect
import typing

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import lmv
from docs.reference import ESTIMATORS, entries, methods, sections

pytestmark = pytest.mark.parametrize("cls", ESTIMATORS)


def documented(owner, heading):
    return [name.lstrip("*") for name, _, _ in entries(owner, heading)]


def test_it_inherits_from_at_most_three_of_lmvs_classes(cls):
    assert 0 < sum(base.__module__.startswith("lmv.") for base in cls.__mro__[1:]) <= 3


def test_each_keyword_has_a_type_and_its_help_gives_its_default(cls):
    parameters = inspect.signature(cls).parameters
    assert documented(cls, "Parameters") == list(parameters)
    hints = typing.get_type_hints(cls)
    for name, kind, _ in entries(cls, "Parameters"):
        assert hints[name] is not typing.Any
        assert eval(kind.rpartition("default=")[2]) == parameters[name].default


def test_each_method_has_help_for_its_arguments_and_result(cls):
    assert {"fit", "predict", "score", "suggest"} <= set(methods(cls))
    for method in methods(cls).values():
        assert documented(method, "Parameters") == list(inspect.signature(method).parameters)[1:]
        assert documented(method, "Returns")


def test_its_example_runs(cls):
    example = doctest.DocTestParser().get_doctest(sections(cls)["Examples"], {}, "", "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > 3
    assert not failed


def test_a_fitted_one_shows_just_the_names_of_its_help(cls):
    X = pd.DataFrame({"x1": np.linspace(0, 1, 8), "x2": 0.5, "region": 2})
    y = X.x1 > 0.5 if cls is lmv.MultiviewClassifier else np.c_[X.x1, X.x1**2]
    public = {name for name in dir(cls().fit(X, y)) if not name.startswith("_")}
    of_sklearn = {name for name in public if name.endswith("_request")} | set(dir(BaseEstimator))
    helped = {*documented(cls, "Parameters"), *documented(cls, "Attributes"), *methods(cls)}
    assert public - of_sklearn == helped - of_sklearn
