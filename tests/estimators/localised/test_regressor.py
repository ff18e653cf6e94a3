import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import lmv
from lmv import Graph, InputError, LocalisedRegressor
from lmv.estimators.base import spec_of
from lmv.hilbert.reductions import separated
from lmv.kernels import Exponential, Gaussian, MatrixFunction, PerOutput, Separable, Wendland
from lmv.linalg import grams, low_rank
from lmv.losses import ExpSquared
from lmv.solution import Starts
from tests.steps import check, held_out, prepare, reloaded, run_starts, solve

SMOOTH, ROUGH, OWN = Gaussian(0.6), Exponential(0.8), Exponential(0.3)
KERNELS = {"h": SMOOTH, "s": ROUGH}
B = np.array([[1.5, 0.7], [0.7, 1.0]])
GRAPH = Graph(neighbors=4)
GAMMAS = {"gamma_a": 0.01, "gamma_w": 0.05, "graph": GRAPH}
COLUMNS = {"inputs": ["a", "b"], "outputs": ["h", "s"]}


def regions(inland=(), coast=()):
    return {
        "inland": {"where": {"zone": "inland"}, "targets": ["h"], **dict(inland)},
        "coast": {"where": {"zone": "coast"}, "targets": ["h", "s"], **dict(coast)},
    }


def survey(rows=60, seed=0, hidden=0.3, noise=0.1):
    """X, noisy labels with gaps, and the truth."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 2))
    X = pd.DataFrame({"a": x[:, 0], "zone": np.where(x[:, 0] < 0, "inland", "coast"), "b": x[:, 1]})
    truth = np.c_[np.sin(3 * x[:, 0]) + x[:, 1], np.where(x[:, 0] < 0, np.nan, 2 * x[:, 1] ** 2)]
    y = truth + noise * rng.normal(size=truth.shape)
    y[rng.uniform(size=y.shape) < hidden] = np.nan
    return X, y, truth


def points(X):
    return X[["a", "b"]].to_numpy()


def separable(kernel, coupling):
    return lambda x, y: kernel(x, y)[:, None, :, None] * np.asarray(coupling)[:, None]


def each(x, y):
    return separable(SMOOTH, np.diag([1, 0]))(x, y) + separable(ROUGH, np.diag([0, 1]))(x, y)


def lopsided(u, v):
    return (np.outer([1, u[0]], [1, v[0]]) + np.eye(2)) * np.exp(-((u - v) ** 2).sum())


def own_height(x, y):
    """The coast has its own kernel for the first output."""
    blocks, left, right = each(x, y), x[:, :1] >= 0, y[:, 0] >= 0
    blocks[:, 0, :, 0] = np.where(left, OWN(x, y), SMOOTH(x, y)) * (left == right)
    return blocks


def own_coast(x, y):
    left, right = (x[:, 0] >= 0)[:, None, None, None], (y[:, 0] >= 0)[:, None]
    return np.where(left, separable(OWN, B)(x, y), separable(SMOOTH, B)(x, y)) * (left == right)


def mixed(x, y):
    return np.einsum("ab,ibjc,cd->iajd", sqrtm(B), each(x, y), sqrtm(B))


def case(blocks, inland=None, coast=None, loss=("squared", "squared"), **keywords):
    """Keywords, and their twin: K as (n, 2, m, 2) blocks, and each zone's C on both components."""
    combine = [np.array(inland or [[1, 0], [0, 0]]), np.array(coast or [[1, 0], [0, 1]])]
    return (
        {"regions": regions(), "kernels": KERNELS, "coupling": None, **keywords},
        blocks,
        combine,
        loss,
    )


FULL = [[1, 0], [0, 1]]
VIEWS = {"h": {"near": 0.25, "far": 0.75}}
CASES = {
    "a kernel for each output": case(each),
    "one kernel": case(separable(ROUGH, FULL), kernels=ROUGH),
    "one kernel everywhere": case(separable(ROUGH, FULL), FULL, regions=None, kernels=ROUGH),
    "coupled": case(separable(ROUGH, B), kernels=ROUGH, coupling=B),
    "coupled everywhere": case(separable(ROUGH, B), FULL, regions=None, kernels=ROUGH, coupling=B),
    "coupling of rank one": case(
        separable(ROUGH, np.ones((2, 2))),
        FULL,
        regions=None,
        kernels=Separable(ROUGH, np.ones((2, 2))),
    ),
    "coupled kernels": case(mixed, coupling=B),
    "sum": case(
        lambda x, y: each(x, y) + separable(OWN, B)(x, y),
        kernels=PerOutput([SMOOTH, ROUGH]) + Separable(OWN, B),
    ),
    "function": case(
        lambda x, y: np.array([[lopsided(u, v) for v in y] for u in x]).swapaxes(1, 2),
        kernels=lopsided,
    ),
    "own kernel": case(own_height, regions=regions(coast={"kernels": {"h": OWN}})),
    "own coupled kernel": case(
        own_coast, regions=regions(coast={"kernels": OWN}), kernels=SMOOTH, coupling=B
    ),
    "own combination": case(
        each,
        coast=[[1, 0], [-0.5, 2]],
        regions=regions(coast={"combine": {"s": {"h": -0.5, "s": 2}}}),
    ),
    "two views of one output": case(
        each,
        [[0.25, 0.75], [0, 0]],
        [[0.25, 0.75], [0, 1]],
        regions=regions({"combine": VIEWS}, {"combine": VIEWS | {"s": {"far": 1}}}),
        kernels={"near": SMOOTH, "far": ROUGH},
    ),
    "own loss": case(
        each, loss=("squared", "exp_squared"), regions=regions(coast={"loss": ExpSquared(1)})
    ),
    "margin loss": case(each, loss=("hinge", "squared"), regions=regions({"loss": "hinge"})),
}


def signed(X, y, loss):
    return np.where((X[["zone"]] == "inland") & (loss[0] == "hinge"), np.sign(y), y)


def dense_twin(X, y, blocks, combine, loss, gamma_w):
    x, zones = points(X), (X.zone == "coast").to_numpy(int)
    uses = np.array([matrix.any(axis=0) for matrix in combine])[zones]
    manifold = np.zeros((len(x), 2, len(x), 2))
    for c, rows in enumerate(uses.T):
        manifold[:, c, :, c][np.ix_(rows, rows)] = GRAPH.laplacian(x[rows]).toarray()
    cells = np.ix_(uses.ravel(), uses.ravel())
    problem = lmv.Problem.from_blocks(
        *(table.reshape(uses.size, -1)[cells] for table in (blocks(x, x), manifold)),
        uses.sum(axis=1),
        y,
        [combine[zone][:, own] for zone, own in zip(zones, uses, strict=True)],
        [loss[zone] for zone in zones],
        GAMMAS["gamma_a"],
        gamma_w,
    )
    return problem, uses


@pytest.mark.parametrize("rows", [20, 60])
@pytest.mark.parametrize("gamma_w", [0, 0.05])
@pytest.mark.parametrize("name", CASES)
def test_each_structure_equals_its_dense_twin(name, gamma_w, rows):
    keywords, blocks, combine, loss = CASES[name]
    (X, y, _), new = survey(rows), survey(15, seed=1)[0]
    y = signed(X, y, loss)
    problem, uses = dense_twin(X, y, blocks, combine, loss, gamma_w)
    expected = lmv.solve(problem, starts=8)
    model = LocalisedRegressor(**keywords, **GAMMAS, **COLUMNS, starts=8)
    model.set_params(gamma_w=gamma_w, standardize_targets=False, bounds=None).fit(X, y)
    assert model.solution_.objective == pytest.approx(expected.objective, rel=1e-8)
    assert_allclose(model.solution_.coef, expected.coef, atol=1e-6)
    assert problem.residual(model.solution_.coef) < 1e-6
    assert model.problem(X, y).objective(expected.coef) == pytest.approx(expected.objective)
    assert model.function_.norm() ** 2 == pytest.approx(
        expected.coef @ problem.gram @ expected.coef
    )
    values = blocks(points(new), points(X))[:, :, uses] @ expected.coef
    matrices = np.array(combine)[(new.zone == "coast").to_numpy(int)]
    predicted = np.where(matrices.any(axis=2), np.einsum("itc,ic->it", matrices, values), np.nan)
    assert_allclose(model.predict(new), predicted, atol=1e-6)
    assert_allclose(model.transduction_, model.predict(X), atol=1e-10)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("gamma_w", [0, 0.05])
@pytest.mark.parametrize("name", CASES)
def test_landmarks_equal_the_twin_with_the_projected_kernel(name, gamma_w, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(low_rank, "_FEW", 0)
    keywords, blocks, combine, loss = CASES[name]
    X, y, _ = survey()
    y = signed(X, y, loss)
    model = LocalisedRegressor(**keywords, **GAMMAS, **COLUMNS, starts=8, landmarks=4)
    model.set_params(gamma_w=gamma_w, standardize_targets=False).fit(X, y)
    centres = np.flatnonzero(model.solution_.coef)
    assert model.landmarks_ == 4 <= len(centres) <= 4 * model.function_.kernel.size
    problem, _ = dense_twin(X, y, blocks, combine, loss, gamma_w)
    columns = problem.gram[:, centres]
    projected = replace(problem, gram=columns @ np.linalg.pinv(columns[centres]) @ columns.T)
    expected = lmv.solve(projected, starts=8)
    assert model.solution_.objective == pytest.approx(expected.objective, rel=1e-7)
    assert problem.objective(model.solution_.coef) == pytest.approx(expected.objective, rel=1e-7)
    assert_allclose(model.transduction_, model.predict(X), atol=1e-10)


def random_model(rng):
    """Three zones with random outputs, own kernels and combinations."""

    def some(options):
        return [option for option in options if rng.uniform() < 0.7] or options[:1]

    def kernel():
        return [SMOOTH, ROUGH, OWN][rng.integers(3)]

    zones = {}
    for zone in range(3):
        targets = some([0, 1, 2]) if zone else [0, 1, 2]
        zones[zone] = {"where": {2: zone}, "targets": targets}
        if rng.uniform() < 0.3:
            zones[zone]["kernels"] = {target: kernel() for target in some(targets)}
        elif rng.uniform() < 0.3:
            zones[zone]["combine"] = {targets[0]: {targets[0]: 1, rng.integers(3): -0.5}}
    coupling = [None, "correlation", [[1, 0, 0.5], [0, 2, 0], [0.5, 0, 1]]][rng.integers(3)]
    kernels = kernel() if rng.uniform() < 0.5 else {target: kernel() for target in range(3)}
    return LocalisedRegressor(zones, kernels, coupling=coupling, **GAMMAS)


@pytest.mark.parametrize("seed", range(30))
def test_random_layouts_equal_their_dense_problem(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng).set_params(gamma_w=0.05 * (seed % 3))
    X, y = np.c_[rng.uniform(size=(70, 2)), rng.integers(3, size=70)], rng.normal(size=(70, 3))
    has = np.array([np.isin([0, 1, 2], model.regions[zone]["targets"]) for zone in X[:, 2]])
    y[~has | (rng.uniform(size=y.shape) < 0.5)] = np.nan
    expected = lmv.solve(model.problem(X, y))
    assert_allclose(model.fit(X, y).solution_.coef, expected.coef, atol=1e-8)
    assert_array_equal(np.isfinite(model.predict(X)), has)


@pytest.mark.parametrize("name", ["a kernel for each output", "own kernel", "own loss", "coupled"])
def test_held_out_labels_are_those_of_a_refit(name):
    X, y, _ = survey(90)
    folds = np.where(np.isnan(y), -1, np.arange(90)[:, None] % 3)
    model = LocalisedRegressor(**CASES[name][0], **GAMMAS, standardize_targets=False, starts=4)
    assert_held_out_as_refitted(model, X, y, folds)


@pytest.mark.parametrize("large", [10, 2000])
@pytest.mark.parametrize("lone", [False, True])
@pytest.mark.parametrize("name", ["own kernel", "own combination", "two views of one output"])
def test_each_fold_finds_its_own_centre(name, lone, large, monkeypatch):
    monkeypatch.setattr("lmv.hilbert.held_out.LARGE_FOLD", large)
    X, y, _ = survey(90)
    y += [7, -30]
    folds = np.where(np.isnan(y), -1, [0, 1] if lone else np.arange(90)[:, None] % 2)
    model = LocalisedRegressor(**CASES[name][0], **GAMMAS, bounds=None)
    assert_held_out_as_refitted(model, X, y, folds)


def assert_held_out_as_refitted(model, X, y, folds):
    prepared = prepare(model, X)
    found = held_out(solve(model, prepared, y), folds, prepared.cache)
    for fold in range(folds.max() + 1):
        left = np.where(folds == fold, np.nan, y)
        # Every label keeps its weight 1/l, which is the same as larger γ for a smaller l.
        ratio = np.isfinite(y).any(axis=1).sum() / np.isfinite(left).any(axis=1).sum()
        refit = clone(model).set_params(gamma_a=0.01 * ratio, gamma_w=0.05 * ratio).fit(X, left)
        assert_allclose(
            found[folds == fold], np.nan_to_num(refit.transduction_[folds == fold]), atol=1e-6
        )


def test_without_regions_or_a_graph_it_is_kernel_ridge():
    X, y, _ = survey(80, hidden=0)
    x, y = points(X), y[:, 0]
    model = LocalisedRegressor(kernels=Gaussian(0.5), gamma_a=1e-3, gamma_w=0).fit(x, y)
    ridge = KernelRidge(alpha=80 * 1e-3, kernel="rbf", gamma=4).fit(x, y - y.mean())
    assert_allclose(model.predict(x + 0.1), ridge.predict(x + 0.1) + y.mean(), atol=1e-10)


@pytest.mark.parametrize(
    ("keywords", "systems"),
    [
        ({"regions": regions(), "kernels": KERNELS}, 2),
        ({"regions": None, "kernels": ROUGH}, 1),
        ({"regions": None, "kernels": ROUGH, "coupling": B}, 2),
    ],
)
def test_outputs_that_separate_share_no_system(keywords, systems, monkeypatch):
    X, y, _ = survey(100, hidden=0)
    y = y if keywords["regions"] else y[:, [0, 0]] * [1, 2]
    sizes, factor = [], separated.reverse_cholesky
    monkeypatch.setattr(separated, "reverse_cholesky", lambda m: sizes.append(len(m)) or factor(m))
    labels, shifted = [], grams.cholesky
    monkeypatch.setattr(grams, "cholesky", lambda m: labels.append(len(m)) or shifted(m))
    LocalisedRegressor(**keywords, **GAMMAS).fit(X, y)
    assert len(sizes) == len(labels) == systems
    assert max(sizes) <= max(labels) == 100


def test_a_region_with_its_own_kernel_ignores_the_other_labels():
    X, y, _ = survey()
    coast, other = (X.zone == "coast").to_numpy(), y.copy()
    other[~coast] += 5
    keywords = {"gamma_a": 0.01, "gamma_w": 0, "standardize_targets": False}
    model = LocalisedRegressor(regions(coast={"kernels": OWN}), KERNELS, **keywords)
    assert_allclose(model.fit(X, y).predict(X)[coast], model.fit(X, other).predict(X)[coast])


def test_the_graph_leaves_a_constant_second_output_free():
    X, y, _ = survey()
    y[:, 1] = np.where(np.isnan(y[:, 1]), np.nan, 3.0)
    model = LocalisedRegressor(
        regions(), ROUGH, coupling=None, gamma_a=1e-8, gamma_w=10, standardize_targets=False
    )
    assert_allclose(model.fit(X, y).transduction_[X.zone == "coast", 1], 3, atol=1e-4)


def test_correlation_is_that_of_the_labels():
    X, y, _ = survey(hidden=0)
    y[:, 1] = y[:, 0] + X.b
    given = LocalisedRegressor(kernels=ROUGH, coupling=np.corrcoef(y.T), **GAMMAS).fit(X, y)
    spec = {"type": "separable", "kernel": ROUGH.spec(), "coupling": "correlation"}
    for keywords in [{"kernels": ROUGH, "coupling": "correlation"}, {"kernels": [spec]}]:
        model = LocalisedRegressor(**keywords, **GAMMAS)
        prepared = prepare(model, X)
        solve(model, prepared, y * [1, -1])
        assert_allclose(solve(model, prepared, y).predict(X), given.predict(X), atol=1e-10)


def test_predictions_follow_the_units_of_the_targets():
    X, y, _ = survey()
    model = LocalisedRegressor(regions(), KERNELS, loss="exp_squared", coupling="correlation")
    plain = model.fit(X, y).predict(X)
    scale, shift = np.array([1e4, 1e-3]), np.array([-50, 7])
    assert_allclose((model.fit(X, y * scale + shift).predict(X) - shift) / scale, plain, atol=1e-6)


def test_a_combination_holds_in_the_units_of_y():
    """Inland only the sum is measured, and on the coast only its two parts."""
    X = survey(80)[0].assign(a=lambda X: np.abs(X.a))
    parts = np.c_[100 + 10 * X.a, 3 * X.b]
    y = np.where((X.zone == "coast").to_numpy()[:, None], [1, 1, np.nan], [np.nan, np.nan, 1])
    y = y * np.c_[parts, parts.sum(axis=1)]
    zones = regions({"targets": ["sum"], "combine": {"sum": {"h": 1, "s": 1}}})
    model = LocalisedRegressor(zones, Gaussian(2), outputs=["h", "s", "sum"]).fit(X, y)
    coast, inland = model.predict(X.assign(zone="coast")), model.predict(X.assign(zone="inland"))
    assert_allclose(inland[:, 2], coast[:, 0] + coast[:, 1])
    assert_allclose(coast[:, :2], parts, atol=0.05)
    assert model.components_ == ["h", "s"]


def test_signs_under_a_margin_loss_are_not_rescaled():
    X, y, _ = survey()
    y = np.sign(y[:, 0] + 1)
    model = LocalisedRegressor(kernels=ROUGH, loss="hinge", **GAMMAS)
    raw = clone(model).set_params(standardize_targets=False)
    assert_allclose(model.fit(X, y).predict(X), raw.fit(X, y).predict(X))


@pytest.mark.parametrize("rows", [30, 120])
@pytest.mark.parametrize("name", ["a kernel for each output", "coupled", "own combination"])
def test_auto_takes_the_most_probable_noise(name, rows):
    X, y, _ = survey(rows, noise=0.3)
    model = LocalisedRegressor(**CASES[name][0], gamma_w=0, standardize_targets=False).fit(X, y)
    problem = model.problem(X, y)
    gram, labels = problem.picks @ problem.gram @ problem.picks.T, problem.labels
    size = gram.diagonal().mean()

    def cost(decade):
        shifted = gram + size * 10**decade * np.eye(len(gram))
        fit = len(gram) * np.log(labels.values @ np.linalg.solve(shifted, labels.values))
        return fit + np.linalg.slogdet(shifted)[1] + ((decade + 1) / 1.5) ** 2

    best = min(np.arange(-9, 2, 1 / 8), key=cost)
    assert model.gamma_a_ == pytest.approx(size * 10**best / labels.count, rel=1e-3)


def test_the_defaults_use_a_graph_where_it_helps():
    rng = np.random.default_rng(0)
    turn = np.linspace(1, 14, 400)
    x, y = turn[:, None] * np.c_[np.cos(turn), np.sin(turn)], np.full(400, np.nan)
    labelled = rng.choice(400, 12, replace=False)
    y[labelled] = turn[labelled]
    errors = []
    for gamma_w in [0, "auto"]:
        model = LocalisedRegressor(kernels=Exponential(3), gamma_w=gamma_w).fit(x, y)
        errors.append(np.abs(model.transduction_ - turn).mean())
    assert "Diffusion" in repr(model._fitted.kernel_sets()[0][0])
    assert errors[1] < errors[0] / 2


def test_a_robust_region_shrugs_off_outliers():
    X, y, truth = survey(150, hidden=0, noise=0.05)
    y[np.flatnonzero(X.zone == "coast")[:5], 0] += 8
    errors = []
    for loss in ["squared", "exp_squared"]:
        model = LocalisedRegressor(regions(coast={"loss": loss}), KERNELS, starts=8).fit(X, y)
        errors.append(np.abs(model.transduction_ - truth)[:, 0].mean())
    assert errors[1] < errors[0] / 3


@pytest.mark.parametrize("gamma_a", [1e-10, 1e3, "auto"])
@pytest.mark.parametrize("rows", [12, 60])
def test_awkward_data_give_finite_right_answers(gamma_a, rows):
    """Repeated rows, a constant column, a far cluster with no label, and an unlabelled output."""
    X, y, _ = survey(rows, hidden=0)
    X = pd.concat([X, X, X.assign(b=X.b + 100)]).assign(constant=1.0)
    y = np.vstack([y, y, y * np.nan]) * [1, np.nan]
    model = LocalisedRegressor(regions(), {"h": OWN, "s": ROUGH}, gamma_a=gamma_a, gamma_w=1e-12)
    predicted = model.fit(X, y).predict(X)
    assert np.isnan(predicted[:, 1]).all()
    assert_allclose(predicted[2 * rows :, 0], np.nanmean(y[:, 0]))
    if gamma_a != "auto":
        expected = y[:rows, 0] if gamma_a < 1 else np.nanmean(y[:, 0])
        assert_allclose(predicted[:rows, 0], expected, atol=1e-3)


@pytest.mark.parametrize("rows", [1, 2, 80])
def test_one_label_and_an_empty_region_are_enough(rows):
    X, y = survey(rows)[0].assign(zone="inland"), np.full((rows, 2), np.nan)
    y[0, 0] = 4
    model = LocalisedRegressor(regions(coast={"kernels": "exponential"})).fit(X, y)
    assert_allclose(model.predict(X.assign(zone="coast")), np.tile([4, np.nan], (rows, 1)))


@pytest.mark.parametrize("name", ["own combination", "own coupled kernel", "one kernel everywhere"])
def test_arrays_and_pickles_give_the_same_model(name):
    (X, y, _), new = survey(), survey(9, seed=1)[0]
    model = LocalisedRegressor(**CASES[name][0])
    model.set_params(kernels="exponential", coupling="correlation").fit(X, 3 * y + 1)
    for twin in [reloaded(model, X, 3 * y + 1), pickle.loads(pickle.dumps(model))]:
        assert_array_equal(twin.predict(new), model.predict(new))
        assert [k for k, _ in twin._fitted.kernel_sets()] == [
            k for k, _ in model._fitted.kernel_sets()
        ]


def test_each_scalar_kernel_comes_with_its_own_points():
    X, y, _ = survey()
    zones = regions({"kernels": Wendland(domain=(-1, 0))})
    model = LocalisedRegressor(zones, {"h": SMOOTH, "s": Exponential("median")}, inputs=["a"]).fit(
        X, y
    )
    coast, inland = (X.loc[X.zone == zone, ["a"]].to_numpy() for zone in ["coast", "inland"])
    kernels, sets = zip(*model._fitted.kernel_sets(), strict=True)
    assert kernels == (SMOOTH, Exponential().resolved(coast), Wendland(domain=(-1, 0)))
    for found, expected in zip(sets, [coast, coast, inland], strict=True):
        assert_array_equal(found, expected)


def test_the_fitted_function_reproduces_its_predictions():
    (X, y, _), new = survey(), survey(5, seed=1)[0].assign(zone="coast")
    model = LocalisedRegressor(regions(), KERNELS, coupling=B, standardize_targets=False).fit(X, y)
    f, h = model.function_, np.arange(10.0)
    assert f.inner(f.section(model.cells(new), h)) == pytest.approx(model.predict(new).ravel() @ h)


@pytest.mark.parametrize("method", ["reduced", "cube"])
def test_blocks_of_starts_join_into_one_solve(method):
    X, y, _ = survey(8)
    model = LocalisedRegressor(regions(coast={"loss": "exp_squared"}), OWN, **GAMMAS, starts=6)
    prepared = prepare(clone(model).set_params(kernels=SMOOTH, gamma_a=1), X)
    model.set_params(method=method)
    earlier = Starts.join(
        [run_starts(model, prepared, y, part) for part in [range(2), range(2, 4)]]
    )
    joined, whole = solve(model, prepared, y, earlier).solution_, clone(model).fit(X, y).solution_
    assert (spec_of(model).convex, spec_of(model).closed_form) == (False, False)
    assert_allclose(joined.starts.objective, whole.starts.objective)
    assert_allclose(joined.coef, whole.coef, atol=1e-8)


def test_a_grid_search_scores_the_known_labels():
    X, y, _ = survey(90)
    model = LocalisedRegressor(regions(), Gaussian(1), gamma_w=0)
    search = GridSearchCV(model, {"kernels__scale": [1e-3, 0.8]}, cv=3).fit(X, y)
    assert search.best_params_ == {"kernels__scale": 0.8}
    assert search.best_score_ > 0.8


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"kernels": {"h": SMOOTH}}, "'s' has no kernel"),
        ({"kernels": KERNELS | {"ss": OWN}}, "no output 'ss'. Did you mean 's'"),
        ({"kernels": {"h": "gausian", "s": OWN}}, "kernels: h: .* Did you mean 'gaussian'"),
        ({"kernels": lambda u, v: np.eye(2) * np.abs(u - v).sum()}, "not positive semidefinite"),
        ({"kernels": lambda u, v: np.array([[1, 1], [0, 1]])}, "not symmetric"),
        ({"kernels": MatrixFunction(lambda u, v: np.eye(3))}, "2×2 matrix"),
        ({"kernels": lopsided, "coupling": B}, "scalar kernels"),
        ({"coupling": np.eye(3)}, "does not fit 2 outputs"),
        ({"coupling": -B}, "coupling: .* not positive semidefinite"),
        ({"regions": regions({"kernels": {"s": OWN}})}, "inland: kernels: there is no output 's'"),
        ({"regions": regions({"combine": {"s": {"h": 1}}})}, "not among the region's `targets`"),
        ({"regions": regions(coast={"targets": ["h"]}), "outputs": ["h", "s"]}, "label for 's'"),
        ({"outputs": ["s", "h"]}, "label for 's' in row .* 'inland' does not have"),
        ({"outputs": ["h", "salt"]}, "y has no column 's'"),
        ({"outputs": ["h", "s", "t"]}, "y has 2 columns"),
        ({"gamma_a": 0}, "gamma_a"),
        ({"method": "newton"}, "method"),
        ({"method": "cube", "landmarks": 5}, "landmarks: .* exact problem"),
    ],
)
def test_bad_keywords_name_their_cause(keywords, words):
    X, y, _ = survey(20)
    with pytest.raises(InputError, match=words):
        LocalisedRegressor(**{"regions": regions()} | keywords).fit(X, y)


def test_no_label_or_too_little_memory_is_an_error(monkeypatch):
    X, y, _ = survey(600)
    with pytest.raises(InputError, match="no label at all"):
        LocalisedRegressor(regions()).fit(X, y * np.nan)
    monkeypatch.setenv("LMV_MEMORY_GB", "0.002")
    with pytest.raises(InputError, match=r"needs about .* Set landmarks to 'auto'"):
        LocalisedRegressor(regions(), **GAMMAS, landmarks=0).fit(X, y)


def test_many_rows_with_few_labels_need_no_matrix_of_all_rows(monkeypatch):
    X, y, truth = survey(20_000)
    y[150:] = np.nan
    monkeypatch.setenv("LMV_MEMORY_GB", "0.05")
    model = LocalisedRegressor(regions()).fit(X, y)
    assert model.chosen_["graph"] == "none"
    assert np.nanmean(np.abs(model.transduction_ - truth)) < 0.1


def test_it_passes_scikit_learns_checks(unlike_copies):
    model = LocalisedRegressor(gamma_a=1e-4)
    check_estimator(model, on_skip=None, expected_failed_checks=unlike_copies)


def test_a_study_learns_of_a_stray_label_before_any_solve():
    X, y, _ = survey()
    model = LocalisedRegressor(regions())
    with pytest.raises(InputError, match="does not have that output"):
        check(model, X, np.nan_to_num(y))
