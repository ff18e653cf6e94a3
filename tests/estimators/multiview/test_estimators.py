"""The multiview estimators as a user meets them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from lmv import Graph, InputError, Loss, MultiviewClassifier, MultiviewRegressor
from lmv.estimators.base import checked_spec, spec_of
from lmv.kernels import Brownian, Exponential, Gaussian, Kernel
from lmv.solution import Starts
from tests.steps import check, held_out, prepare, reloaded, run_starts, solve

HALVES = [[0, 1], [2, 3]]


def blobs(labels=12):
    X, classes = make_blobs(60, 4, centers=3, random_state=1)
    return X, np.where(np.arange(60) < labels, classes, -1), classes


def wave(rows=90, labels=45, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (rows, 4))
    X[:, 1:] = X[:, :1] ** [2, 3, 0.5]
    truth = np.sin(6 * X[:, 0])
    y = np.where(np.arange(rows) < labels, truth + noise * rng.normal(size=rows), np.nan)
    return X, y, truth


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [MultiviewRegressor(), MultiviewClassifier()], ids=repr)
def test_scikit_learn_accepts_the_estimator(model, unlike_copies):
    check_estimator(model, expected_failed_checks=unlike_copies)


def test_a_pipeline_is_searched_and_pickled():
    X, y, truth = wave()
    pipeline = make_pipeline(StandardScaler(), MultiviewRegressor(HALVES, gamma_w=0))
    grid = {"multiviewregressor__kernel__scale": [1e-3, 2.0]}
    order = np.random.default_rng(0).permutation(len(y))
    search = GridSearchCV(pipeline, grid, cv=3).fit(X[order], y[order])
    assert search.best_params_ == {"multiviewregressor__kernel__scale": 2.0}
    assert pickle.loads(pickle.dumps(search)).score(X, truth) > 0.98


@pytest.mark.parametrize(
    "views",
    [
        [["a", "b"], ["c", "d"]],
        [slice("a", "b"), slice(2, 4)],
        [range(2), np.array([False, False, True, True, False])],
    ],
)
def test_views_select_from_a_frame_with_other_columns(views):
    X, y, _ = wave()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(note="text")
    model = MultiviewRegressor(views).fit(frame, pd.Series(y))
    expected = MultiviewRegressor(HALVES).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(frame), expected)
    np.testing.assert_allclose(model.predict(frame[["b", "a", "c", "d"]]), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda names: np.array([name or -1 for name in names], dtype=object),
        lambda names: [name or -1 for name in names],
        lambda names: pd.Series(names),
        lambda names: pd.Categorical(names),
    ],
)
def test_classes_may_be_text(write):
    X, y, classes = blobs()
    names = np.array(["ash", "birch", "cedar", None])
    model = MultiviewClassifier(HALVES).fit(X, write(names[y]))
    assert model.classes_.tolist() == ["ash", "birch", "cedar"]
    assert model.transduction_.tolist() == model.predict(X).tolist() == names[classes].tolist()
    assert model.score(X, write(names[y])) == 1
    assert model.decision_function(X).shape == (60, 3)


def test_minus_one_is_a_class_only_beside_one():
    X, y, classes = blobs()
    signs = np.where(classes == 0, -1, 1)
    model = MultiviewClassifier().fit(X, signs)
    assert (np.sign(model.decision_function(X)) == signs).all()
    assert model.score(X, np.full(60, -1)) == pytest.approx(1 / 3)
    assert model.fit(X, np.where(y < 0, np.nan, signs)).score(X, signs) == 1
    assert model.fit(X, y).classes_.tolist() == [0, 1, 2]


def test_minus_one_on_a_scale_is_a_class():
    X, _, classes = blobs()
    model = MultiviewClassifier().fit(X, classes - 2)
    assert model.classes_.tolist() == [-2, -1, 0]
    assert model.score(X, np.where(classes == 0, -2, -1)) == pytest.approx(2 / 3)


def test_one_label_a_class_spreads_along_the_graph():
    X, classes = make_circles(200, noise=0.03, factor=0.5, random_state=0)
    y = np.full(200, -1)
    y[[classes.argmin(), classes.argmax()]] = 0, 1
    assert MultiviewClassifier().fit(X, y).score(X, classes) == 1
    assert MultiviewClassifier(gamma_w=0).fit(X, y).score(X, classes) < 0.8


@pytest.mark.parametrize("loss", ["hinge", "leaky_hockey_stick", "sigmoid", "exp_squared"])
def test_auto_serves_every_loss(loss):
    X, y, classes = blobs()
    model = MultiviewClassifier(HALVES, loss=loss, starts=4).fit(X, y)
    assert model.solution_.converged
    assert model.score(X, classes) == 1


def test_auto_follows_the_noise_and_is_not_fooled_by_copies():
    X, quiet, truth = wave(labels=90, noise=1e-3)
    noisy = wave(labels=90, noise=0.5)[1]
    first, second = (MultiviewRegressor().fit(X, y) for y in (quiet, noisy))
    assert first.gamma_a_ < 1e-3 * second.gamma_a_
    assert second.score(X, truth) > 0.9
    rough = MultiviewRegressor(kernel=Exponential())
    assert rough.fit(np.tile(X, (3, 1)), np.tile(noisy, 3)).score(X, truth) > 0.8


def test_auto_learns_the_levels_of_a_design():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (20, 1))
    truth = X[:, 0] ^ X[:, 1]
    y = truth + 0.1 * np.random.default_rng(0).normal(size=80)
    assert MultiviewRegressor().fit(X, y).score(X, truth) > 0.99


@pytest.mark.parametrize(
    "fixed",
    [{}, {"gamma_a": 1e-6}, {"gamma_w": 1e-3}, {"gamma_w": 0}, {"gamma_b": 1e-4, "neighbors": 4}],
)
def test_the_choice_respects_fixed_keywords_and_can_be_repeated(fixed):
    X, y, _ = wave()
    model = MultiviewRegressor(HALVES, **fixed).fit(X, y)
    open_keys = {"kernel", "gamma_a", "gamma_w", "graph"} - set(fixed)
    is_mixture = not any(fixed.values())
    assert set(model.chosen_) == open_keys | ({"likelihood"} if is_mixture else set())
    for key, value in (fixed | model.chosen_).items():
        assert getattr(model, f"{key}_", value) == value
    again = clone(model).set_params(**model.chosen_).fit(X, y)
    assert again.chosen_ == {}
    np.testing.assert_allclose(again.transduction_, model.transduction_, atol=1e-6)


def test_auto_scales_with_the_kernel():
    X, y, _ = wave()
    small, large = (MultiviewRegressor(kernel=c * Gaussian()).fit(X, y) for c in (1, 1e6))
    assert large.gamma_a_ == pytest.approx(1e6 * small.gamma_a_)
    np.testing.assert_allclose(large.transduction_, small.transduction_, atol=1e-6)


def test_exp_squared_ignores_outliers_in_any_units():
    X, y, truth = wave()
    y[:4] += 8
    robust = MultiviewRegressor(loss="exp_squared", starts=8)
    assert MultiviewRegressor().fit(X, y).score(X, truth) < 0.5
    assert robust.fit(X, y).score(X, truth) > 0.98
    scaled = clone(robust).fit(X, 1e6 * y + 5).predict(X)
    np.testing.assert_allclose((scaled - 5) / 1e6, robust.predict(X), atol=1e-6)


@pytest.mark.parametrize("coupling", [None, "correlation"])
@pytest.mark.parametrize("landmarks", ["auto", 20])
def test_awkward_tables_give_right_answers(landmarks, coupling):
    """Repeated rows, a constant view, a far cluster with no label and an output with none."""
    X, y, truth = wave()
    X = np.column_stack([np.vstack([X, X, X[:20] + 100]), np.ones(200)])
    y = np.column_stack([np.r_[y, y, np.full(20, np.nan)], np.full(200, np.nan)])
    model = MultiviewRegressor([*HALVES, [4]], coupling=coupling, gamma_w=1e-4, landmarks=landmarks)
    fitted = model.fit(X, y).transduction_
    assert np.isfinite(fitted[:, 0]).all()
    assert np.abs(fitted[:90, 0] - truth).mean() < 0.1
    assert np.isnan(fitted[:, 1]).all()


def test_a_users_weights_and_a_graph_for_each_view():
    X, y, _ = wave()
    graph = Graph(neighbors=4, normalized=False, joint=False)
    weights = [graph.weights(X[:, view]) for view in HALVES]
    model = MultiviewRegressor(HALVES, Gaussian("median"), gamma_a=1e-5, gamma_w=0.01)

    def fit(spec):
        return model.set_params(graph=spec).fit(X, y).transduction_

    np.testing.assert_allclose(fit(weights), fit(graph), atol=1e-9)
    np.testing.assert_allclose(fit([{"neighbors": 4, "normalized": False}] * 2), fit(graph))
    np.testing.assert_allclose(fit([weights[0], None]), fit([weights[0].toarray(), 0 * weights[1]]))
    joint = np.hstack([X[:, v] / k.scale for v, k in zip(HALVES, model.kernels_, strict=True)])
    np.testing.assert_allclose(
        fit(graph.weights(joint)), fit(Graph(neighbors=4, normalized=False)), atol=1e-9
    )


def test_rows_that_lack_a_view_are_fitted_and_predicted():
    X, y, classes = blobs(24)
    X[::3, :2] = X[1::6, 2:] = np.nan
    model = MultiviewClassifier(HALVES, gamma_b=1e-6).fit(X, y)
    assert model.score(X, classes) > 0.9
    assert not model.dual_coef_[::3, 0].any()
    assert model.predict(X[:1]) == model.transduction_[0]


@pytest.mark.parametrize("classify", [False, True])
def test_a_model_comes_back_from_its_arrays(classify):
    X, y, _ = blobs() if classify else wave()
    cls = MultiviewClassifier if classify else MultiviewRegressor
    model = cls(HALVES, [Gaussian(), 2 * Exponential()], coupling="correlation").fit(X, y)
    loaded = reloaded(model, X, y)
    np.testing.assert_array_equal(loaded.predict(X + 0.1), model.predict(X + 0.1))
    assert [kernel for kernel, _ in loaded._fitted.kernel_sets()] == model.kernels_


def test_searched_starts_join_into_the_same_fit():
    X, y, _ = wave(labels=20)
    y[:3] += 4
    model = MultiviewRegressor(loss={"type": "exp_squared", "width": 0.3}, starts=70, gamma_w=0)
    prepared = prepare(model, X)
    parts = [run_starts(clone(model), prepared, y, part) for part in (range(64), range(64, 70))]
    joined = solve(clone(model), prepared, y, Starts.join(parts)).solution_
    whole = model.fit(X, y).solution_
    np.testing.assert_allclose(joined.starts.objective, whole.starts.objective)
    assert not spec_of(model).convex
    assert len(whole.starts) == 70


def test_a_classifier_holds_out_whole_rows():
    X, y, _ = blobs()
    y[0] = (y[0] + 1) % 3
    model = MultiviewClassifier(gamma_a=1e-4, gamma_w=0, kernel=Exponential())
    prepared = prepare(model, X)
    held = held_out(solve(model, prepared, y), np.where(y < 0, -1, np.arange(60)), prepared.cache)
    assert model.transduction_[0] == y[0] != held[0]


class Absolute(Loss):
    """Its minimum is at a kink, where no gradient vanishes."""

    floor = 0.0

    def value(self, y, z):
        return np.abs(z - y).sum(axis=-1)

    def gradient(self, y, z):
        return np.sign(z - y)


def test_a_fit_that_does_not_converge_warns():
    X, y, _ = wave(rows=10)
    with pytest.warns(ConvergenceWarning):
        MultiviewRegressor(loss=Absolute(), gamma_a=1e-3, starts=1).fit(X, y)


@pytest.mark.parametrize(
    "keywords",
    [
        {"views": "a"},
        {"views": [[]]},
        {"kernel": "gausian"},
        {"kernel": [Gaussian(), Gaussian()]},
        {"loss": "tukey"},
        {"coupling": [[1, 2], [2, 1]]},
        {"gamma_a": 0},
        {"gamma_w": -1},
        {"gamma_b": "auto"},
        {"neighbors": 0},
        {"landmarks": 0.5},
        {"view_weights": [1, 1]},
        {"view_weights": [0]},
        {"graph": {"kind": "tree"}},
        {"graph": sparse.csr_array([[0, 1], [0, 0]])},
        {"graph": np.array([[1, -1], [-1, 1]])},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_keyword_is_refused_by_name(keywords):
    with pytest.raises(InputError, match=f"^{next(iter(keywords))}: "):
        checked_spec(MultiviewRegressor(**keywords))


class Indefinite(Kernel):
    def matrix(self, x, y):
        return 1 + np.abs(x[:, :1] - y[:, 0])


@pytest.mark.parametrize(
    ("keywords", "gaps", "message"),
    [
        ({"views": [[0], [7]]}, (), "does not fit the 4 columns"),
        ({"views": [["a"]]}, (), "no column 'a'"),
        ({"views": HALVES}, (slice(None), slice(2)), "view 0 is empty or NaN in every row"),
        ({"graph": sparse.eye_array(5)}, (), "5 rows and X has 90"),
        ({"coupling": np.eye(2)}, (), "does not fit 1 output"),
        ({"views": [[0]], "kernel": Brownian(domain=(0, 0.5))}, (), "domain"),
        ({"kernel": Indefinite()}, (), "not positive semidefinite"),
        ({"kernel": Indefinite(), "gamma_w": 0}, (), "not positive semidefinite"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(keywords, gaps, message):
    X, y, _ = wave()
    if gaps:
        X[gaps] = np.nan
    with pytest.raises(InputError, match=message):
        MultiviewRegressor(**keywords).fit(X, y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MultiviewRegressor(), [np.nan] * 3, "no label at all"),
        (MultiviewClassifier(), [-1] * 3, "no label at all"),
        (MultiviewClassifier(), [0, 0, -1], "only one class"),
    ],
)
def test_too_few_labels_are_refused_before_any_solve(model, y, message):
    with pytest.raises(InputError, match=message):
        check(model, np.eye(3), y)
