"""Baselines and competitors, against scikit-learn by hand on the stored split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, StackingRegressor
from sklearn.linear_model import LogisticRegression, MultiTaskLasso, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, SVR

from lmv import InputError
from lmv.estimators import forest
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.report.page import render
from lmv.pipeline.report.text import store_lines

FIXED = {"kernel": {"type": "gaussian", "scale": 1}}
CLASSIFIER = {"type": "multiview_classifier", **FIXED}
SVM = {"type": "sklearn.svm.SVR", "sweep": {"C": [0.01, 3, 0.1]}}


def split(lab, store):
    role = store.role.values[:, 0]
    return scale(lab.table[["a", "b"]]), role == "labelled", role == "test"


def test_numbers_on_the_stored_split_and_folds(lab):
    trees = {"type": "sklearn.ensemble.ExtraTreesRegressor", "n_estimators": 5}
    keys = {"competitors": {"svm": SVM, "trees": trees}, "validation": {"folds": 3}, "seeds": 2}
    store = lab.run({"test": {"fraction": 0.3}, "transform": "log"}, FIXED, **keys).sel(seed=1)
    (X, train, test), y = split(lab, store), lab.table.u.to_numpy()
    folds = PredefinedSplit(store.fold.values[train, 0])

    def errors(model):
        held = cross_val_predict(model, X[train], np.log(y[train]), cv=folds)
        found = model.fit(X[train], np.log(y[train])).predict(X[test])
        return rmse(y[train], np.exp(held)), rmse(y[test], np.exp(found))

    by_hand = {
        "svm": min(errors(SVR(C=C)) for C in SVM["sweep"]["C"]),
        "trees": errors(ExtraTreesRegressor(5, random_state=1)),
        "forest": errors(ExtraTreesRegressor(random_state=1)),
        "linear": errors(RidgeCV(np.geomspace(1e-4, 1e4, 17))),
    }
    for name, expected in by_hand.items():
        own = store.sel(baseline=name)
        assert_allclose([own.baseline_validation_error, own.baseline_test_error], expected, 1e-7)
    assert store.baseline_setting.sel(baseline="svm") == "C=3"
    assert "C=3" in render(lab.store)


@pytest.mark.parametrize("metric", ["error_rate", "log_loss", "auc"])
def test_classes_and_the_unlabelled_rows(lab, metric):
    lab.table["kind"] = np.where(lab.table.u > lab.table.u.median(), "high", "low")
    lab.save()
    models = {
        "spreading": LabelSpreading(gamma=3),
        "linear": LogisticRegression(max_iter=1000),
        "forest": ExtraTreesClassifier(random_state=0),
    }
    competitors = {"spreading": {"type": "sklearn.semi_supervised.LabelSpreading", "gamma": 3}}
    if metric != "log_loss":
        models["svm"], competitors["svm"] = SVC(), "sklearn.svm.SVC"
    data = {"targets": "kind", "test": None, "labelled": {"per_class": 3}}
    store = lab.run(data, CLASSIFIER, competitors=competitors, metric=metric).sel(seed=0)
    (X, train, test), y = split(lab, store), (lab.table.kind == "low").to_numpy(int)
    for name, model in models.items():
        model.fit(*((X, np.where(train, y, -1)) if name == "spreading" else (X[train], y[train])))
        if metric == "error_rate":
            expected = np.mean(model.predict(X[test]) != y[test])
        elif name == "svm":
            expected = roc_auc_score(y[test], model.decision_function(X[test]))
        else:
            score = log_loss if metric == "log_loss" else roc_auc_score
            expected = score(y[test], model.predict_proba(X[test])[:, 1].clip(1e-15, 1 - 1e-15))
        assert store.baseline_test_error.sel(baseline=name) == pytest.approx(expected, 1e-5), name


def test_targets_are_fitted_together_where_their_labels_allow(lab):
    lasso = {"type": "sklearn.linear_model.MultiTaskLasso", "alpha": 0.2}
    for gaps in (0, 9):
        lab.table.loc[: gaps - 1, "v"] = np.nan
        lab.save()
        model = FIXED | {"coupling": "correlation"}
        keys = {"competitors": {"lasso": lasso}, "validation": {}}
        store = lab.run({"targets": ["u", "v"]}, model, **keys).sel(seed=0)
        (X, _, test), Y = split(lab, store), lab.table[["u", "v"]].to_numpy()
        found = MultiTaskLasso(0.2).fit(X[gaps:30], Y[gaps:30, bool(gaps) :]).predict(X[test])
        stored = store.baseline_target_test_error.sel(baseline="lasso", target="v")
        assert stored == pytest.approx(rmse(Y[test, 1], found[:, -1]))
    assert store.baseline_folds.values.tolist() == [0, 0, 10, 10, 0]


def test_nested_estimators_and_empty_cells(lab):
    steps = [["scale", {"type": "sklearn.preprocessing.MinMaxScaler", "feature_range": [0, 2]}]]
    steps.append(["fit", {"type": "sklearn.svm.SVR"}])
    piped = {"type": "sklearn.pipeline.Pipeline", "steps": steps, "sweep": {"fit__C": [1e-3, 9]}}
    tuned = {"type": "sklearn.model_selection.GridSearchCV", "param_grid": {"C": [1, 9]}, "cv": 2}
    competitors = {"piped": piped, "tuned": tuned | {"estimator": {"type": "sklearn.svm.SVR"}}}
    store = lab.run(model=FIXED, competitors=competitors).sel(seed=0)
    (X, train, test), y = split(lab, store), lab.table.u.to_numpy()
    found = GridSearchCV(SVR(), {"C": [1, 9]}, cv=2).fit(X[train], y[train]).predict(X[test])
    assert store.baseline_test_error.sel(baseline="tuned") == pytest.approx(rmse(y[test], found))
    assert store.baseline_setting.sel(baseline="piped") == "fit__C=9"
    lab.table.loc[[2, 35], "a"] = np.nan
    lab.save()
    assert np.isfinite(lab.run().baseline_test_error).all()


@pytest.mark.parametrize(
    "model",
    [
        {"type": "group_lasso", "sweep": {"alpha_ratio": [0.5, 0.01]}},
        {
            "type": "localised",
            "kernels": FIXED["kernel"],
            "gamma_w": 0,
            "regions": {soil: {"where": {"soil": soil}} for soil in ("clay", "sand")},
            "sweep": {"gamma_a": [1, 0.001]},
        },
    ],
)
def test_a_model_of_lmv_scores_as_in_a_study_of_its_own(lab, new_lab, model):
    folds = {"validation": {"folds": 3}}
    plain = lab.run(model=FIXED, **folds)
    store = lab.run(model=FIXED, competitors={"other": model}, **folds)
    assert store.prediction.equals(plain.prediction)
    own = {"gamma_a": None, "gamma_w": None} | model | {"sweep": None}
    alone = new_lab().run(model=own, sweep=model["sweep"], **folds)
    for name in ("test_error", "validation_error"):
        found = store[f"baseline_{name}"].sel(baseline="other")
        assert_allclose(found, alone[name].where(alone.selected).max(), 1e-5)


def test_only_new_or_failed_settings_are_computed(lab):
    lab.run(model=FIXED, competitors={"svm": SVM})
    near = {"type": "sklearn.neighbors.KNeighborsRegressor", "sweep": {"n_neighbors": [2, 99]}}
    wider = SVM | {"sweep": {"C": [0.01, 3, 0.1, 30]}}
    store = lab.run(model=FIXED, competitors={"renamed": wider, "near": near}).squeeze()
    assert [job.arguments["name"] for job in lab.done] == ["renamed", "near", "near"]
    assert "1 of 2 settings failed" in store.baseline_message.sel(baseline="near").item()
    assert np.isfinite(store.baseline_test_error).all()
    lab.run()
    assert len(lab.done) == 1


@pytest.mark.parametrize(
    ("competitor", "words"),
    [
        ({"C": 1}, r"x\.type: this key is missing"),
        ("SVR", "a class with its module"),
        ("sklearn.svm.SVRR", "Did you mean 'SVR'"),
        ("absent.Model", "No module named 'absent'"),
        ({"type": "subprocess.Popen", "args": "true"}, "no scikit-learn estimator"),
        ("sklearn.svm.SVC", "is no regressor"),
        ("multiview_classifier", "predicts no numbers"),
        ({"type": "sklearn.svm.SVR", "gama": 1}, r"x\.gama: unknown key.*'gamma'"),
        ({"type": "sklearn.svm.SVR", "sweep": {"C": [1, -1]}}, "'C' parameter of SVR"),
        ({"type": "group_lasso", "sweep": {"labelled.count": [5]}}, r"sweep\.labelled: unknown"),
        ({"type": "lmv.GroupLassoRegressor", "p": 0}, r"x\.p: "),
        (
            {"type": "sklearn.svm.SVR", "sweep": {"C": {"from": 1, "to": 9, "count": 99999}}},
            "limit",
        ),
    ],
)
def test_a_bad_competitor_is_named_before_any_solve(lab, competitor, words):
    with pytest.raises(InputError, match=rf"competitors\.x.*{words}|competitors\.{words}"):
        Snapshot.take(lab.write(competitors={"x": competitor}))


def test_a_standard_name_is_refused(lab):
    with pytest.raises(InputError, match="keeps the name 'forest'"):
        Snapshot.take(lab.write(competitors={"forest": SVM}))


def test_a_large_forest_draws_rows_and_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr(forest, "MOST_ROWS", 20)
    X = np.linspace(0, 1, 200)[:, None]
    y = np.r_[2, (X[1:, 0] > 0.5).astype(int)]
    model = forest.ForestClassifier(0).fit(X, y)
    assert 0 < model.predict_proba(X[:1])[0, 2] < 0.3
    assert np.mean(model.predict(X) == y) > 0.95


def test_a_competitor_that_did_not_converge_is_named(lab):
    early = {"type": "sklearn.svm.SVR", "max_iter": 1}
    keys = {"competitors": {"early": early}, "datasets": {"u": {}}}
    summary = lab.run_rules(model=FIXED, **keys)
    assert (lab.open("u").baseline_warning != "").values.tolist() == [[False] * 4 + [True]]
    assert "u: The baseline early did not converge" in summary.attrs["failures"]
    assert "early did not converge" in " ".join(store_lines(lab.workspace.part("u").store))


def test_class_weights_reach_a_nested_estimator(lab):
    lab.table["kind"] = np.where(lab.table.a > 0.5, 1, 2)
    lab.save()
    weighted = {"type": "sklearn.linear_model.LogisticRegression", "class_weight": {1: 1000}}
    piped = {"type": "sklearn.pipeline.Pipeline", "steps": [["model", weighted]]}
    keys = {"competitors": {"top": weighted, "piped": piped}}
    errors = lab.run({"targets": ["kind"]}, CLASSIFIER, **keys).baseline_validation_error.squeeze()
    assert (
        errors.sel(baseline="top") == errors.sel(baseline="piped") > errors.sel(baseline="linear")
    )


def test_a_stack_is_a_regressor(lab):
    members = [["svm", {"type": "sklearn.svm.SVR"}]]
    stack = {"type": "sklearn.ensemble.StackingRegressor", "estimators": members}
    store = lab.run(model=FIXED, competitors={"stack": stack})
    (X, train, test), y = split(lab, store.squeeze("seed")), lab.table.u
    expected = StackingRegressor([("svm", SVR())]).fit(X[train], y[train]).predict(X[test])
    assert_allclose(store.baseline_test_error.sel(baseline="stack"), rmse(y[test], expected), 1e-6)
