import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskLasso
from sklearn.utils.estimator_checks import check_estimator

from lmv import GroupLassoRegressor, InputError, Status
from lmv.banach.solvers import working_set
from lmv.errors import LimitError
from lmv.estimators.base import checked_spec
from lmv.fitting.targets import correlation
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel, Wendland
from lmv.losses import Squared
from tests.steps import check, held_out, prepare, reloaded, solve

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

KERNEL = Exponential(0.3)
NAMED = {
    "Exponential(scale=0.2)": Exponential(0.2),
    "Brownian(t=1)": Brownian(1),
    "Brownian(t=0.5) + Wendland()": Brownian(0.5) + Wendland(),
}


def truth(x):
    return np.sin(x * [4, 7, 9]) + 2


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.random((80, 1))
    return x, truth(x) + rng.normal(0, 0.1, (80, 3))


@pytest.mark.parametrize("number", range(15))
def test_reference_cases(cases, number):
    file = cases("group_lasso")
    case = file["cases"][number]
    model = GroupLassoRegressor(
        NAMED[case["kernel"]],
        float(case["p"]),
        case["alpha"],
        file["coupling"],
        fit_intercept=False,
    ).fit(np.c_[file["x"]], file["y"])
    assert model.objective_ == pytest.approx(case["objective"], rel=1e-7)
    assert model.solution_.certified
    assert 0 < len(model.support_) < len(file["x"])


def test_scikit_learn_checks():
    check_estimator(GroupLassoRegressor(), on_skip=None)


def test_alpha_is_twice_scikit_learns(data):
    x, y = data
    kernel = Exponential(0.01)
    model = GroupLassoRegressor(kernel, alpha=0.01).fit(x, y)
    peer = MultiTaskLasso(alpha=0.005, tol=1e-13, max_iter=100_000).fit(kernel(x), y)
    np.testing.assert_allclose(model.dual_coef_, peer.coef_.T, atol=1e-7)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-7)
    np.testing.assert_array_equal(model.support_, np.flatnonzero(peer.coef_.any(axis=0)))


@pytest.mark.parametrize("p", [1, 2, 4, "inf"])
def test_alpha_max_is_where_the_first_row_enters(data, p):
    above, below = GroupLassoRegressor(KERNEL, p).path(*data, [0.999, 1])
    assert (len(above.support_), len(below.support_)) == (0, 1)
    np.testing.assert_allclose(above.predict(data[0][:1])[0], data[1].mean(axis=0))


@pytest.mark.parametrize("p", [1, 2, "inf"])
def test_a_path_agrees_with_cold_starts_in_fewer_rounds(data, p):
    path = GroupLassoRegressor(KERNEL, p).path(*data)
    cold = [clone(model).fit(*data) for model in path]
    for a, b in zip(path, cold, strict=True):
        np.testing.assert_array_equal(a.support_, b.support_)
        np.testing.assert_allclose(a.transduction_, b.transduction_, atol=1e-9)
    assert sum(model.n_iter_ for model in path) < sum(model.n_iter_ for model in cold)


def test_cross_validation_finds_a_good_alpha_in_any_row_order(data):
    x, y = data
    model = GroupLassoRegressor().fit(x, y)
    alpha = model.cv_alphas_[model.cv_losses_.argmin()]
    assert model.chosen_ == {"alpha": alpha, "kernel": model.kernel_.spec()}
    assert model.score(x, truth(x)) > 0.99
    assert GroupLassoRegressor().fit(x[::-1], y[::-1]).alpha_ == pytest.approx(model.alpha_)


def test_cross_validation_looks_past_a_flat_stretch():
    x = np.linspace(0, 1, 300)[:, None]
    y = np.sin(60 * x[:, 0])
    assert GroupLassoRegressor(Exponential(2)).fit(x, y).score(x, y) > 0.99


def test_unlabelled_rows_change_nothing(data):
    x, y = data
    y[::2] = np.nan
    model = GroupLassoRegressor(KERNEL, alpha=0.01)
    full, half = clone(model).fit(x, y), model.fit(x[1::2], y[1::2])
    np.testing.assert_array_equal(full.dual_coef_[1::2], half.dual_coef_)
    assert not full.dual_coef_[::2].any()
    np.testing.assert_allclose(full.transduction_, half.predict(x))
    np.testing.assert_array_equal(full._fitted.kernel_sets()[0][1], x[1::2])


@pytest.mark.parametrize("alpha", ["auto", 0.1, 0])
def test_an_intercept_alone_can_be_the_answer(data, alpha):
    x, y = data
    constant = GroupLassoRegressor(alpha=alpha).fit(x, np.full(80, 0.1))
    one_point = GroupLassoRegressor(alpha=alpha).fit(np.ones_like(x), y)
    np.testing.assert_allclose(constant.predict(x), 0.1)
    np.testing.assert_allclose(one_point.predict(x[:1])[0], y.mean(axis=0))
    assert not len(constant.support_)
    assert not len(one_point.support_)


@pytest.mark.parametrize("p", [1, 2, 3, "inf"])
def test_units_and_a_large_mean_do_not_matter(data, p):
    x, y = data
    model = GroupLassoRegressor(KERNEL, p, alpha_ratio=0.01)
    plain = model.fit(x, y).predict(x)
    np.testing.assert_allclose(model.fit(x, 1e-9 * y).predict(x), 1e-9 * plain, rtol=1e-7)
    np.testing.assert_allclose(model.fit(x, y + 1e8).predict(x) - 1e8, plain, atol=1e-5)


def test_a_users_convex_loss(data):
    @dataclass(frozen=True)
    class Mine(Squared):
        is_squared = False  # so that it takes the path of any convex loss

    own, known = (
        GroupLassoRegressor(alpha=0.01, loss=loss).fit(*data) for loss in (Mine(), Squared())
    )
    np.testing.assert_array_equal(own.support_, known.support_)
    assert own.objective_ == pytest.approx(known.objective_, rel=1e-10)


def test_interpolation_recovers_a_sparse_function(data):
    x, _ = data
    y = KERNEL(x, x[[3, 40]]) @ [[1, 2], [-1, 0.5]]
    for intercept in (False, True):
        model = GroupLassoRegressor(KERNEL, alpha=0, fit_intercept=intercept).fit(x, y)
        assert model.support_.tolist() == [3, 40]


def test_interpolation_takes_the_mean_of_repeats_and_meets_a_pinned_end():
    x, y = np.array([[0], [0.5], [0.5], [0.7]]), [3.0, 1.0, 2.0, -1.0]
    model = GroupLassoRegressor(Brownian(0), alpha=0).fit(x, y)
    np.testing.assert_allclose(model.predict(x), [3, 1.5, 1.5, -1])
    assert model.solution_.certified
    with pytest.warns(ConvergenceWarning, match="misses a label by 3"):
        model.set_params(fit_intercept=False).fit(x, y)


def test_interpolation_with_a_singular_kernel_matrix_says_so(data):
    with pytest.warns(ConvergenceWarning, match="ill-conditioned"):
        model = GroupLassoRegressor(Gaussian(0.5), alpha=0).fit(*data)
    assert model.solution_.status == Status.STALLED
    assert not model.solution_.certified
    miss = np.abs(model.transduction_ - data[1]).max()
    assert model.solution_.residual == pytest.approx(miss, rel=0.1)


def test_the_iteration_limit_is_not_silent(data, monkeypatch):
    best = GroupLassoRegressor(alpha_ratio=1e-3).fit(*data).objective_
    monkeypatch.setattr(working_set, "ROUNDS", 2)
    with pytest.warns(ConvergenceWarning, match="MAX_ITERATIONS"):
        solution = GroupLassoRegressor(alpha_ratio=1e-3).fit(*data).solution_
    assert solution.lower_bound < best < solution.objective
    assert solution.residual == solution.gap


@pytest.mark.parametrize(
    "keywords",
    [
        {"p": 0.5},
        {"p": np.nan},
        {"p": "two"},
        {"alpha": -1},
        {"alpha_ratio": 0.1, "alpha": 1},
        {"coupling": [[1, 1], [1, 1]]},
        {"coupling": [[1, 2, 3]]},
        {"coupling": "covariance"},
        {"loss": {"type": "huber", "width": [1, 2]}},
        {"centres": "anywhere"},
        {"centres": "free", "space": "sharp"},
        {"penalty": -1},
        {"kernel": "laplace"},
        {"tol": 0},
        {"fit_intercept": "yes"},
    ],
    ids=str,
)
def test_a_bad_keyword_is_named(keywords):
    with pytest.raises(InputError, match=f"^{next(iter(keywords))}: "):
        checked_spec(GroupLassoRegressor(**keywords))


def test_bad_data_are_refused(data, monkeypatch):
    x, y = data
    with pytest.raises(InputError, match="3 outputs"):
        GroupLassoRegressor(coupling=np.eye(2)).fit(x, y)
    with pytest.raises(InputError, match="singular"):
        GroupLassoRegressor(coupling="correlation").fit(x, y[:, [0, 0]])
    with pytest.raises(InputError, match="Give a `domain`"):
        GroupLassoRegressor(Wendland()).fit(x + 1, y)
    with pytest.raises(InputError, match="outside the domain"):
        GroupLassoRegressor(Wendland(), alpha_ratio=1).fit(x, y).predict(x + 1)
    with pytest.raises(InputError, match="one sign"):
        GroupLassoRegressor(loss="leaky_hockey_stick").fit(x, np.ones(80))
    monkeypatch.setenv("LMV_MEMORY_GB", "1e-5")
    with pytest.raises(LimitError, match="kernel matrix"):
        GroupLassoRegressor(Gaussian(1)).fit(x, y)


@pytest.mark.parametrize(
    ("kernel", "keywords", "gigabytes", "message"),
    [
        (Gaussian(1), {"alpha": 0}, 1e-5, "kernel matrix.*Use fewer rows"),
        (Gaussian(1), {}, 1e-4, r"Cross-validation.*Give an alpha\."),
        (Gaussian(1), {"alpha": 0}, 1e-4, "Interpolation.*above 0"),
        (KERNEL, {"alpha": 0}, 1e-5, "Interpolation.*above 0"),
        (KERNEL, {"alpha_ratio": 1e-4}, 1e-5, "working set.*larger alpha"),
        (KERNEL, {"alpha_ratio": 1e-2, "loss": "hinge"}, 1e-6, "working set.*larger alpha"),
    ],
)
def test_a_refusal_names_the_remedy_that_helps(
    data, monkeypatch, kernel, keywords, gigabytes, message
):
    monkeypatch.setenv("LMV_MEMORY_GB", str(gigabytes))
    y = data[1] - 2
    with pytest.raises(LimitError, match=message):
        GroupLassoRegressor(kernel, **keywords).fit(
            data[0], np.sign(y) if "loss" in keywords else y
        )


class OnUnitInterval(Kernel):
    interval = (0.0, 1.0)

    def matrix(self, x, y):
        return np.minimum(x, y.T)


class OfPositives(Kernel):
    def matrix(self, x, y):
        if min(x.min(), y.min()) < 0:
            raise InputError("A point is negative.")
        return np.minimum(x, y.T)


@pytest.mark.parametrize("kernel", [Brownian(), 2 * Wendland() + KERNEL, KERNEL * OnUnitInterval()])
def test_a_check_refuses_inputs_that_the_kernel_cannot_take(data, kernel):
    x, model = data[0], GroupLassoRegressor(kernel)
    check(model, *data)
    with pytest.raises(InputError, match="one input column"):
        check(model, np.hstack([x, x]), data[1])
    with pytest.raises(InputError, match=r"to 1\.5"):
        check(model, np.vstack([x[1:], [[1.5]]]), data[1])


def test_a_check_tries_a_users_kernel(data):
    with pytest.raises(InputError, match="negative"):
        check(GroupLassoRegressor(OfPositives()), data[0] - 0.1, data[1])


@pytest.mark.parametrize("shape", [(2, 2), (4, 4), (3, 2), (2, 3)])
def test_check_data_refuses_a_coupling_of_the_wrong_shape(data, shape):
    model = GroupLassoRegressor(coupling=np.eye(*shape))
    with pytest.raises(InputError, match=r"a row (and a column )?for each"):
        check(model, data[0], data[1])


def test_held_out_refits_each_fold_at_the_same_alpha(data):
    x, y = data
    folds = np.full(y.shape, -1)
    folds[:, 0], folds[:40, 1:] = np.arange(80) % 3, np.arange(40)[:, None] % 3
    model = GroupLassoRegressor(KERNEL, alpha_ratio=0.01, coupling="correlation")
    prepared = prepare(model, x)
    result = held_out(solve(model, prepared, y), folds, prepared.cache)
    for number in range(3):
        rest = np.where(folds == number, np.nan, y)
        twin = GroupLassoRegressor(KERNEL, alpha=model.alpha_, coupling=correlation(rest))
        expected = twin.fit(x, rest).predict(x)
        np.testing.assert_allclose(result[folds == number], expected[folds == number], atol=1e-9)


def test_a_preparation_serves_other_estimators_and_labels(data):
    frame, y = pd.DataFrame(data[0], columns=["day"]), data[1]
    prepared = prepare(GroupLassoRegressor(), frame)
    for p, labels in [(2, y), ("inf", y), (2, y[:, 0]), (2, y[::-1]), (2, y)]:
        model = solve(GroupLassoRegressor(p=p, alpha_ratio=0.01), prepared, labels)
        assert model.feature_names_in_.tolist() == ["day"]
        np.testing.assert_allclose(
            model.predict(frame), clone(model).fit(frame, labels).predict(frame)
        )
    assert model.n_iter_ == 0  # the first answer was kept
    assert model._fitted.report.facts.keys() >= {"alpha", "alpha_max", "support_size", "domain_gap"}


@pytest.mark.parametrize("columns", [0, slice(None)])
def test_arrays_and_pickles_give_the_same_model(data, columns):
    x, y = data
    model = GroupLassoRegressor(alpha=0.01, coupling="correlation").fit(x, y[:, columns])
    for copy in (reloaded(model, x, y[:, columns]), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(x / 2), model.predict(x / 2))
        assert copy._fitted.kernel_sets()[0][0] == model.kernel_


@pytest.mark.parametrize("coupling", [None, [[1, 0.3], [0.2, 1]]])
def test_a_target_in_a_large_unit_does_not_drown_another(coupling):
    rng = np.random.default_rng(0)
    x = rng.random((80, 1))
    y = np.c_[1000 * x, np.sin(12 * x)] + rng.normal(0, [100, 0.05], (80, 2))
    model = GroupLassoRegressor(Exponential(0.3), coupling=coupling).fit(x, y)
    assert np.std(model.predict(x)[:, 1] - y[:, 1]) < 0.1
    units, folds = y.std(axis=0), np.arange(80) % 2
    by_hand = GroupLassoRegressor(Exponential(0.3), alpha=model.alpha_, coupling=coupling)
    assert_allclose(model.predict(x) / units, by_hand.fit(x, y / units).predict(x), atol=1e-5)
    assert_allclose(held_out(model, folds) / units, held_out(by_hand, folds), atol=1e-5)
    again = clone(model).set_params(**model.chosen_).fit(x, y)
    assert_allclose(again.predict(x) / units, model.predict(x) / units, atol=1e-5)


def test_one_far_label_is_no_other_unit():
    rng = np.random.default_rng(0)
    x, y = rng.random((40, 1)), rng.normal(size=(40, 2))
    y[0, 0] = 1e4
    assert "standardize_targets" not in GroupLassoRegressor(Exponential(1)).fit(x, y).chosen_


def test_a_target_that_is_mostly_zero_has_a_unit_too():
    x = np.linspace(0, 1, 24)[:, None]
    y = np.c_[np.maximum(np.sin(12 * x) - 0.3, 0), 1000 * x]
    for keywords in ({}, {"space": "sharp", "coupling": [[1, 0.5], [0, 1]]}):
        model = GroupLassoRegressor(Exponential(0.3), **keywords).fit(x, y)
        assert model.chosen_["standardize_targets"]
        assert model.score(x, y) > 0.9


def test_the_quantile_of_equal_labels_is_their_value():
    model = GroupLassoRegressor(loss="quantile").fit(np.arange(8.0)[:, None], np.full(8, 1e-4))
    assert model.predict([[0.5]]) == 1e-4


@pytest.mark.parametrize("keys", [{}, {"alpha_ratio": 0.05}, {"kernel": "gaussian", "p": 1}])
def test_an_open_scale_makes_the_fit_the_same_in_any_units(keys):
    X = (rng := np.random.default_rng(0)).random((160, 3))
    y = np.sin(6 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.1, 160)
    plain, other = (
        GroupLassoRegressor(**keys).fit(rows[:60], y[:60]).predict(rows[60:])
        for rows in (X, X * [0.01, 1, 100] + 5)
    )
    assert_allclose(other, plain, atol=1e-5)


@pytest.mark.parametrize("centres", ["samples", "free"])
def test_a_column_that_was_constant_counts_in_no_unit(centres):
    X = np.column_stack([np.random.default_rng(0).random(30), np.zeros(30)])
    model = GroupLassoRegressor(kernel="gaussian", alpha_ratio=0.1, centres=centres)
    model.fit(X, np.sin(6 * X[:, 0]))
    assert_allclose(model.predict(X + np.array([0, 100])), model.predict(X), atol=1e-8)
