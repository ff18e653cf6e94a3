"""Each structured path against one dense problem, written out from (2.14) and (2.16)."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

import lmv
from lmv.estimators.base import spec_of
from lmv.fitting.hilbert import problem
from lmv.hilbert.reductions import assembly, landmarks
from lmv.kernels import Exponential, Gaussian
from lmv.losses import ExpSquared
from tests.steps import held_out, prepare, solve

VIEWS = [[0, 1], [2], [3, 4]]
KERNELS = [Gaussian(1.5), Exponential(1.0), Gaussian(1.0) + 0.5 * Exponential(2.0)]
COUPLING = np.array([[1.0, 0.6, 0.1], [0.6, 2.0, -0.3], [0.1, -0.3, 0.5]])
GRAPH = lmv.Graph(neighbors=3, power=2, joint=False)

CASES = {
    "supervised": {"gamma_w": 0},
    "within": {},
    "between": {"gamma_w": 0, "gamma_b": 0.02},
    "both": {"gamma_b": 0.02},
    "odd power": {"graph": lmv.Graph(neighbors=3, power=3, normalized=False, joint=False)},
    "coupled": {"gamma_w": 0, "coupling": COUPLING},
    "coupled both": {"gamma_b": 0.02, "coupling": COUPLING},
    "singular coupling": {"coupling": np.ones((3, 3))},
}


def table(gaps, rows=24):
    """With `gaps`, some rows lack a view and some labels a component."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 5))
    y = np.sin(X[:, :3]) + 0.1 * rng.normal(size=(rows, 3))
    y[rng.permutation(rows)[: rows // 3]] = np.nan
    if gaps:
        y[rng.random(y.shape) < 0.25] = np.nan
        X[::4, :2] = X[::3, 2] = np.nan
    return X, y


def regressor(**keywords):
    defaults = {"gamma_a": 1e-2, "gamma_w": 0.05, "graph": GRAPH, "view_weights": [1, 2, 0.5]}
    defaults |= {"standardize_targets": False, "coupling": None}
    return lmv.MultiviewRegressor(VIEWS, KERNELS, **(defaults | keywords))


def twin(model, X, y, centres=None):
    """The dense problem, and the map from its coefficients to the predictions.

    With `centres`, each view's kernel is its projection on those rows.
    """
    (n, d), m = y.shape, len(VIEWS)
    has = np.array([~np.isnan(X[:, view[0]]) for view in VIEWS]).T
    gram, manifold = np.zeros((2, n, m, n, m))
    for v, (view, kernel) in enumerate(zip(VIEWS, KERNELS, strict=True)):
        points, block = X[has[:, v]][:, view], np.ix_(has[:, v], has[:, v])
        own = kernel(points)
        if centres is not None:
            z = X[centres[v]][:, view]
            own = kernel(points, z) @ np.linalg.solve(kernel(z), kernel(z, points))
        gram[:, v, :, v][block] = (own + own.T) / 2
        manifold[:, v, :, v][block] = model.gamma_w * model.graph.laplacian(points).toarray()
    for j in range(n):
        manifold[j, :, j, :] += model.gamma_b * (has[j].sum() * np.eye(m) - 1)
    kept = np.ix_(has.ravel(), has.ravel())
    coupling = np.eye(d) if model.coupling is None else model.coupling
    gram = np.kron(gram.reshape(n * m, -1)[kept], coupling)
    weights = [np.array(model.view_weights)[own] for own in has]
    means = [np.kron(w / w.sum(), np.eye(d)) for w in weights]
    known = ~np.isnan(y)
    problem = lmv.Problem.from_blocks(
        gram,
        np.kron(manifold.reshape(n * m, -1)[kept], np.eye(d)),
        d * has.sum(axis=1),
        [label[own] if own.any() else None for label, own in zip(y, known, strict=True)],
        [mean[own] if own.any() else None for mean, own in zip(means, known, strict=True)],
        loss=model.loss,
        gamma_a=model.gamma_a,
        gamma_i=1,
    )
    return problem, has, lambda coef: (block_diag(*means) @ gram @ coef).reshape(n, d)


def assert_like_twin(model, X, y, centres=None, tolerance=1e-8):
    problem, has, predict = twin(model, X, y, centres)
    dense = lmv.solve(problem, starts=model.starts)
    assert model.solution_.converged
    assert model.solution_.objective == pytest.approx(dense.objective, rel=tolerance)
    np.testing.assert_allclose(model.transduction_, predict(dense.coef), atol=100 * tolerance)
    np.testing.assert_allclose(model.predict(X), model.transduction_, atol=tolerance)
    if centres is None:
        assert problem.objective(model.dual_coef_[has].ravel()) == pytest.approx(dense.objective)
        assert problem.residual(model.dual_coef_[has].ravel()) < 1e3 * tolerance


@pytest.fixture
def streamed(monkeypatch):
    """Small problems take the path of many labels, with kernel rows that are never held."""
    monkeypatch.setattr("lmv.linalg.low_rank._FEW", 0)
    monkeypatch.setattr(landmarks, "_PATCH", 8)
    monkeypatch.setattr("lmv.linalg.low_rank.budget", lambda: 0)


def landmark_rows(model):
    return [np.flatnonzero(model.dual_coef_[:, v].any(axis=1)) for v in range(len(VIEWS))]


@pytest.mark.parametrize("small", [0, 1000], ids=["separated", "dense"])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_an_exact_fit_equals_its_dense_twin(case, gaps, small, monkeypatch):
    monkeypatch.setattr(assembly, "SMALL", small)
    X, y = table(gaps)
    assert_like_twin(regressor(**CASES[case]).fit(X, y), X, y)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_landmark_fit_equals_the_twin_with_the_projected_kernel(case, gaps, streamed):
    X, y = table(gaps)
    model = regressor(landmarks=4, **CASES[case]).fit(X, y)
    assert model._fitted.report.facts["landmarks"] == model.landmarks_ == 4
    assert [len(rows) for rows in landmark_rows(model)] == [4, 4, 4]
    assert_like_twin(model, X, y, landmark_rows(model))


@pytest.mark.parametrize("case", CASES)
def test_with_every_row_a_landmark_the_fit_is_exact(case):
    X, y = table(gaps=True)
    X[1, 3:] = np.nan  # now n − 1 landmarks cover every view, and take the landmarks' own path
    exact, full = (regressor(landmarks=len(X) - less, **CASES[case]).fit(X, y) for less in (0, 1))
    assert (exact.landmarks_, full.landmarks_) == (0, len(X) - 1)
    np.testing.assert_allclose(full.predict(X + 0.1), exact.predict(X + 0.1), atol=1e-9)


@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.parametrize("case", ["both", "coupled"])
@pytest.mark.parametrize("loss", [ExpSquared(1), "hinge", "leaky_hockey_stick", "sigmoid"])
def test_every_loss_equals_its_twin(loss, case, count, streamed):
    X, y = table(gaps=True)
    y = y if loss == ExpSquared(1) else np.sign(y)
    model = regressor(loss=loss, landmarks=count, starts=8, **CASES[case]).fit(X, y)
    assert_like_twin(model, X, y, landmark_rows(model) if count else None, tolerance=1e-7)


@pytest.mark.parametrize("gamma_a", [1e-10, 1e-6, 1e3])
@pytest.mark.parametrize("case", ["supervised", "within", "between", "both"])
def test_extreme_gammas_give_the_minimum(case, gamma_a):
    """The reference is a least-squares solve in feature space, which forms no G."""
    X, y = table(gaps=True)
    y = y[:, :1]
    model = regressor(gamma_a=gamma_a, **CASES[case]).fit(X, y)
    problem, _, predict = twin(model, X, y)
    features = np.linalg.cholesky(problem.gram)
    values, vectors = np.linalg.eigh(sparse.csr_array(problem.manifold).toarray())
    labels = y[~np.isnan(y)]
    stacked = np.vstack(
        [
            problem.picks @ features / np.sqrt(len(labels)),
            np.sqrt(gamma_a) * np.eye(len(features)),
            np.sqrt(np.maximum(values, 0))[:, None] * vectors.T @ features,
        ]
    )
    rhs = np.pad(labels / np.sqrt(len(labels)), (0, 2 * len(features)))
    coef = np.linalg.solve(features.T, np.linalg.lstsq(stacked, rhs)[0])
    assert model.solution_.converged
    np.testing.assert_allclose(model.transduction_, predict(coef), atol=1e-5)


def test_one_view_without_a_graph_is_kernel_ridge():
    X, y = table(gaps=False)
    known = ~np.isnan(y[:, 0])
    ridge = KernelRidge(alpha=1e-3 * known.sum(), kernel="rbf", gamma=1 / 4)
    model = lmv.MultiviewRegressor(kernel=Gaussian(2), gamma_a=1e-3, gamma_w=0)
    centre = y[known].mean(axis=0)
    expected = ridge.fit(X[known], y[known] - centre).predict(X) + centre
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-10)
    model.set_params(standardize_targets=False)
    expected = ridge.fit(X[known], y[known]).predict(X)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=1e-10)


def assert_held_out_like_refits(model, X, y, folds):
    """A fold has the centre of the labels that it keeps, and the spread of all."""
    y = y + np.array([3, -20, 0.5])
    prepared, spread = prepare(model, X), np.nanstd(y, axis=0)
    fitted = solve(clone(model).set_params(standardize_targets=True), prepared, y)
    found = held_out(fitted, folds, prepared.cache)
    for fold in range(folds.max() + 1):
        hidden = (folds == fold) & ~np.isnan(y)
        rest = np.where(hidden, np.nan, y)
        centre = np.ma.masked_invalid(rest).mean(axis=0).filled(0)
        # Fewer labels weigh more each, which a larger γ undoes.
        factor = np.isfinite(y).any(axis=1).sum() / np.isfinite(rest).any(axis=1).sum()
        gammas = {key: factor * getattr(model, key) for key in ("gamma_a", "gamma_w", "gamma_b")}
        refit = solve(clone(model).set_params(**gammas), prepared, (rest - centre) / spread)
        expected = np.nan_to_num(refit.transduction_) * spread + centre
        np.testing.assert_allclose(found[hidden], expected[hidden], atol=1e-7)


@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("case", ["both", "coupled", "coupled both"])
@pytest.mark.parametrize("hidden", [[0, 1, 2], [1]])
def test_the_closed_form_equals_refits(hidden, case, gaps, count, streamed):
    X, y = table(gaps)
    folds = np.full(y.shape, -1)
    folds[:, hidden] = np.arange(len(y))[:, None] % 5 - 1
    assert_held_out_like_refits(regressor(landmarks=count, **CASES[case]), X, y, folds)


@pytest.mark.parametrize("count", [0, 4])
@pytest.mark.parametrize("coupling", [None, COUPLING], ids=["apart", "coupled"])
@pytest.mark.parametrize("loss", ["squared", ExpSquared(1)])
def test_refitted_folds_equal_refits(loss, coupling, count, monkeypatch, streamed):
    monkeypatch.setattr("lmv.hilbert.held_out.LARGE_FOLD", 9)
    X, y = table(gaps=True)
    folds = np.tile(np.arange(len(y))[:, None] % 7 // 3, 3)
    model = regressor(loss=loss, starts=4, coupling=coupling, landmarks=count)
    assert_held_out_like_refits(model, X, y, folds)


@pytest.mark.parametrize("case", ["within", "coupled"])
def test_an_output_whose_labels_are_all_hidden_has_no_centre(case):
    X, y = table(gaps=False)
    model = regressor(**CASES[case], bounds=None)
    assert_held_out_like_refits(model, X, y, np.tile([0, 1, 1], (len(y), 1)))


@pytest.mark.parametrize("loss", ["squared", ExpSquared(1)])
def test_of_two_labels_each_is_predicted_as_the_other(loss):
    model, y = lmv.MultiviewRegressor(loss=loss), np.array([1.0, 5.0])
    prepared = prepare(model, [[0.0], [1.0]])
    found = held_out(solve(model, prepared, y), np.arange(2), prepared.cache)
    np.testing.assert_allclose(found, [5, 1])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("loss", ["squared", "hinge"])
def test_a_classifier_holds_out_what_a_refit_predicts(loss, classes):
    X, y = table(gaps=False, rows=12)[0], np.arange(12) % classes
    model = lmv.MultiviewClassifier(loss=loss, gamma_a=0.1, gamma_w=0)
    prepared = prepare(model, X)
    found = held_out(solve(model, prepared, y), np.arange(12), prepared.cache)
    model.set_params(gamma_a=0.1 * 12 / 11)
    for row, others in enumerate(~np.eye(12, dtype=bool)):
        labels = np.where(others, y, np.nan)
        assert found[row] == solve(model, prepared, labels).transduction_[row]


def test_a_sweep_on_one_preparation_equals_separate_fits():
    X, y = table(gaps=True)
    prepared = prepare(regressor(), X)
    for gamma in 10.0 ** np.arange(-6, 1):
        for keywords in ({"gamma_w": 0}, {"gamma_w": 3 * gamma}, {"coupling": "correlation"}):
            model = regressor(gamma_a=gamma, **keywords)
            swept = solve(clone(model), prepared, y)
            np.testing.assert_allclose(swept.predict(X), model.fit(X, y).predict(X), atol=1e-8)
            assert swept.n_features_in_ == 5


def test_the_reduction_gives_what_its_matrix_does():
    X, y = table(gaps=True)
    model = regressor(**CASES["coupled both"])
    prepared = prepare(model, X)
    mine = problem(spec_of(model), prepared, model.fit(X, y)._fitted.targets).reduction(
        prepared.cache
    )
    dense = twin(model, X, y)[0].reduction
    vector, folds = np.linspace(1, 2, mine.size), np.arange(mine.size) % 5 - 1
    np.testing.assert_allclose(mine.matrix, dense.matrix, atol=1e-10)
    for method, arguments in [
        ("diagonal", ()),
        ("residual", (vector,)),
        ("solve", (vector, vector)),
    ]:
        found, expected = (getattr(own, method)(*arguments) for own in (mine, dense))
        np.testing.assert_allclose(found, expected, atol=1e-10)
    found, expected = (own.inverse(2.0).held_out_residuals(vector, folds) for own in (mine, dense))
    np.testing.assert_allclose(found, expected, atol=1e-10)
