import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale

import lmv
from lmv.gp import operator
from lmv.pipeline.data.snapshot import Snapshot
from lmv.pipeline.report.text import summary_lines
from lmv.pipeline.store.read import Store

FIXED = {"kernel": {"type": "gaussian", "scale": "median"}}
WIDE = {"type": "exp_squared", "width": 1}
CLASSIFIER = {"type": "multiview_classifier", "gamma_a": None, "gamma_w": None}


def test_errors_match_scikit_learn(lab):
    kernel = {"type": "gaussian", "scale": 2}
    store = lab.run({"transform": "log"}, {"kernel": kernel}, metric="mae", validation={}).squeeze()
    x, y = scale(lab.table[["a", "b"]]), lab.table["u"].to_numpy()

    def predict(rows):
        centre = np.log(y[rows]).mean()
        ridge = KernelRidge(alpha=30 * 0.01, kernel="rbf", gamma=1 / 4)
        return np.exp(ridge.fit(x[rows], np.log(y[rows]) - centre).predict(x) + centre)

    train = np.arange(30)
    left_out = [predict(np.delete(train, i))[i] for i in train]
    means = [np.exp(np.log(np.delete(y[:30], i)).mean()) for i in train]
    np.testing.assert_allclose(store.prediction, predict(train), 1e-9)
    np.testing.assert_allclose(store.test_error, np.abs(predict(train) - y)[30:].mean(), 1e-9)
    np.testing.assert_allclose(store.validation_error, np.abs(left_out - y[:30]).mean(), 1e-9)
    constant = store.baseline_validation_error.sel(baseline="constant")
    np.testing.assert_allclose(constant, np.abs(means - y[:30]).mean(), 1e-12)
    assert store.role.values.tolist() == ["labelled"] * 30 + ["test"] * 10


@pytest.mark.parametrize("test", [{"column": "split", "value": "test"}, {"fraction": 0.3}])
@pytest.mark.parametrize("classes", [False, True])
def test_test_labels_change_nothing_but_the_test_error(lab, test, classes):
    if classes:
        data, model = {"targets": ["kind"], "test": test}, CLASSIFIER
    else:
        data = {"targets": ["u", "v"], "transform": "log", "test": test | {"targets": ["u"]}}
        model = {"coupling": "correlation", "gamma_a": "auto", "gamma_w": "auto"}
    before = lab.run(data, model | {"kernel": "gaussian"}, sweep={"kernel.scale": [0.5, 1, 2]})
    rows = (before.role == "test").any("target").values[0]
    lab.table.loc[rows, data["targets"][0]] = "a new class" if classes else 1e6
    lab.save()
    after = lab.run()
    for name in ("prediction", "validation_error", "selected", "baseline_validation_error"):
        assert before[name].values.tolist() == after[name].values.tolist()
    assert (after.test_error > before.test_error).all()


def test_one_setting_wins_for_each_seed_and_compared_value(lab):
    sweep = {"gamma_a": [1e-3, 1e-2, 1], "loss": {"plain": "squared", "robust": WIDE}}
    data = {"test": {"fraction": 0.25}}
    store = lab.run(data, FIXED, sweep=sweep, compare=["loss"], seeds=2, starts=4, validation={})
    least = store.validation_error == store.validation_error.min("gamma_a")
    assert store.selected.equals(least)
    assert store.prediction.dims == ("loss", "seed", "row", "target")
    assert store.role.isel(loss=0, drop=True).equals(store.role.isel(loss=1, drop=True))
    assert not store.role.isel(seed=0, drop=True).equals(store.role.isel(seed=1, drop=True))
    assert store.validation_folds.isel(gamma_a=0, seed=0).values.tolist() == [0, 5]
    assert store.n_starts.isel(gamma_a=0, seed=0).values.tolist() == [1, 4]


def test_competing_settings_share_their_folds(lab):
    store = lab.run(None, FIXED, sweep={"loss": ["squared", WIDE]}, starts=4, validation={})
    assert (store.validation_folds == 5).all()
    store = lab.run(sweep={"kernel": ["auto", FIXED["kernel"]]}, validation={})
    assert (store.validation_folds == 10).all()


def test_a_kernel_is_learnt_once_for_each_set_of_labels(lab, monkeypatch):
    seen, learn = [], operator.learn_scalar
    monkeypatch.setattr(
        operator, "learn_scalar", lambda *given: seen.append(len(given[1].y)) or learn(*given)
    )
    sweep = {
        "gamma_a": [1e-3, 1e-2],
        "gamma_w": [0, 1e-4],
        "loss": ["squared", "sigmoid_difference"],
    }
    assert not lab.run(sweep=sweep, starts=2, validation={}).failed.any()
    assert sorted(seen) == [27] * 10 + [30]


def test_a_learnt_kernel_gains_nothing_from_having_seen_the_labels(lab):
    rng = np.random.default_rng(0)
    lab.table = lab.table.assign(
        u=rng.normal(size=40), **{f"x{i}": rng.random(40) for i in range(30)}
    )
    lab.save()
    store = lab.run({"inputs": ["x*"]}, {"gamma_a": 1e-3}, seeds=3, validation={})
    assert store.validation_error.mean() > store.baseline_validation_error.mean("seed")[0]


@pytest.mark.parametrize("kind", ["multiview_regressor", "localised"])
def test_what_a_store_says_was_learnt_can_be_given_back(lab, kind, monkeypatch):
    lab.table.loc[:9, "v"] = np.nan
    lab.save()
    data, model = {"targets": ["u", "v"]}, {"type": kind, "gamma_w": None, "loss": "exp_squared"}
    store = lab.run(data, model, sweep={"gamma_a": [1e-3, 10]}, starts=2)
    chosen = Store(lab.store).chosen(1)
    monkeypatch.setattr("lmv.gp.scalar.draw", None)
    refitted = lmv.load_model(lab.store, gamma_a=10).predict(lab.table)
    given = lab.run(data, model | chosen | {"gamma_a": 10}, starts=2)
    np.testing.assert_allclose(given.prediction.squeeze(), refitted)
    assert given.best_objective.item() == pytest.approx(store.best_objective[1].item())


def test_a_swept_scale_with_no_kernel_is_the_gaussians(lab):
    swept = lab.run(sweep={"kernel.scale": [2]})
    named = lab.run(None, {"kernel": {"type": "gaussian", "scale": 2}})
    assert swept.best_objective.item() == named.best_objective.item()


def test_budgets_are_nested_and_hidden_labels_are_the_test(lab):
    data = {"targets": ["kind"], "test": "unlabelled"}
    store = lab.run(data, CLASSIFIER, sweep={"labelled.per_class": [2, 6]}).squeeze()
    few, many = (store.role == "labelled").values
    assert (few.sum(), many.sum(), (few & many).sum()) == (4, 12, 4)
    assert ((store.role == "test").values == ~np.array([few, many])).all()
    assert set(store.prediction.values.flat) == {"-2", "=high"}


def test_given_draws_have_a_row_for_each_seed(lab):
    draws = np.array([[0, 5, 9], [1, 2, 39]])
    np.savez(lab.folder / "draws.npz", three=draws)
    store = lab.run(
        {"test": None, "labelled": {"file": "draws.npz", "array": "three"}}, FIXED, seeds=2
    )
    labelled = (store.role == "labelled").squeeze().values
    assert [np.flatnonzero(row).tolist() for row in labelled] == draws.tolist()


def test_groups_leave_together_and_identical_rows_do_not_chain_them(lab):
    lab.table.loc[29, ["a", "b"]] = lab.table.loc[0, ["a", "b"]]
    lab.save()
    with Snapshot.take(lab.write(validation={"groups": "site"})).opened() as cases:
        folds = cases.folds(cases.case(0), 0)[:, 0]
    assert (folds[30:] == -1).all()
    assert (folds[:28].reshape(7, 4) == folds[:28:4, None]).all()
    assert len(set(folds[:30])) == 8


def test_a_test_fraction_takes_whole_groups(lab):
    store = lab.run({"test": {"fraction": 0.3}}, FIXED, validation={"groups": "site", "folds": 3})
    assert sorted((store.role == "test").values.reshape(10, 4).sum(axis=1)) == [0] * 7 + [4] * 3


def test_validation_hides_only_the_tested_targets(lab):
    test = {"column": "split", "value": "test", "targets": ["v"]}
    store = lab.run({"targets": ["u", "v"], "test": test}, {"coupling": "correlation"}).squeeze()
    assert (store.role.sel(target="u") == "labelled").all()
    assert np.isnan(store.target_validation_error.sel(target="u"))
    assert store.validation_error == store.target_validation_error.sel(target="v")


def test_several_targets_are_each_divided_by_their_spread(lab):
    store = lab.run({"targets": ["u", "v"]}, FIXED).squeeze()
    spread = lab.table[["u", "v"]][:30].std(ddof=0).to_numpy()
    np.testing.assert_allclose(store.test_error, (store.target_test_error / spread).mean())


def test_one_label_a_class_cannot_rank_settings_and_says_so(lab):
    data = {"targets": ["kind"], "labelled": {"per_class": 1}}
    store = lab.run(data, CLASSIFIER, sweep={"kernel.scale": [0.001, 1, 3]}).squeeze()
    assert store.validation_error.isnull().all()
    assert store.selected.values.tolist() == [False, True, False]
    assert "too few labels to validate" in "".join(summary_lines(Store(lab.store)))


def test_swept_inputs_share_their_folds(lab):
    sweep = {"inputs": [["site"], ["site", "b"]]}
    with Snapshot.take(lab.write(sweep=sweep)).opened() as cases:
        first, second = (cases.folds(cases.case(number), 3) for number in (0, 1))
    assert first.tolist() == second.tolist()
