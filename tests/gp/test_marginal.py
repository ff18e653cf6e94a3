"""The evidence and its gradients, against SciPy, scikit-learn and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import lmv
from lmv.gp import candidate, columns, evidence, relation, scales
from lmv.gp.examples import Examples
from lmv.inputs.transform import InputTransform
from lmv.kernels import Gaussian, Matern
from lmv.linalg.grams import Dense
from lmv.linalg.low_rank import LowRank
from lmv.linalg.outputs import Coupled, Separate


def examples(rows=30, outputs=1, classes=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4)) * [1, 10, 0.1, 1]
    y = np.sin(X[:, [0]] + np.arange(outputs)) + 0.1 * rng.normal(size=(rows, outputs))
    return Examples(X, y, InputTransform.of(X), (3, 1), classes)


def test_the_misfit_is_minus_the_log_density():
    own = examples(outputs=2)
    covariance = Gaussian(3)(own.points) + 0.1 * np.eye(30)
    expected = -multivariate_normal(cov=covariance).logpdf(own.y.T).sum() - 30 * np.log(2 * np.pi)
    assert evidence.misfit(covariance, own.y)[0] == pytest.approx(expected)


def with_gaps():
    own = examples(outputs=3)
    own.y[::2, 0] = own.y[::5, 2] = np.nan

    def grams(rows):
        return [Matern(scale)(own.points[rows]) for scale in (1, 3, 9)]

    return relation.learn_relation(grams, np.array([0.1, 0.2, 0.05]), own, True, True)


SEARCHES = {
    "columns": (candidate, lambda: columns.learn_columns(examples(outputs=2))),
    "classes": (candidate, lambda: columns.learn_columns(examples(classes=True))),
    "scales": (scales, lambda: scales.learn_scales(Gaussian() + Matern(), examples())),
    "relation": (relation, with_gaps),
    "blend": (
        evidence,
        lambda: evidence.blend(
            [(np.array([Gaussian(s)(examples().points) for s in (1, 9)]), examples().y)],
            np.array([(0, 1), (-1, 2), (-2, 3)], "d"),
        ),
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_each_gradient_is_the_slope_of_its_cost(name, monkeypatch):
    (module, run), rng, checked = SEARCHES[name], np.random.default_rng(1), []

    def check(likelihood, start, *_):
        x, step = 0.4 * rng.normal(size=(2, len(start)))
        slope = (likelihood(x + 1e-5 * step)[0] - likelihood(x - 1e-5 * step)[0]) / 2e-5
        checked.append(likelihood(x)[1] @ step == pytest.approx(slope, rel=1e-3, abs=1e-5))
        return evidence.Optimum(start, 0.0)

    monkeypatch.setattr(module, "most_probable", check)
    run()
    assert checked
    assert all(checked)


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("recipe", [*columns.FOR_NUMBERS[2::3], columns.FOR_CLASSES[2]], ids=str)
def test_the_kernel_that_is_given_back_has_the_evidence_that_was_found(recipe, classes):
    own = examples(classes=classes)
    frame = columns.Frame(own, recipe.onto, recipe.power)
    one = candidate.Candidate(recipe.nu, recipe.spread, frame.base, frame.views, (-2, 1))
    terms = [frame.terms(own.batches[0])]
    x = 0.5 * np.random.default_rng(0).normal(size=len(one.start(terms)))
    kernel = columns._mean([(1.0, columns.FittedCandidate(frame, one, x, 0))]).on(own.cloud)
    cost = evidence.misfit(kernel(own.points) + one.values(x).noise * np.eye(30), own.standard)[0]
    assert cost == pytest.approx(one.likelihood(x, terms)[0], abs=0.02)


def test_with_many_labels_a_named_scale_is_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(240, 2))
    y = rng.multivariate_normal(np.zeros(240), 3 * Matern(0.15)(X) + 0.05 * np.eye(240))
    peer = sk.ConstantKernel() * sk.Matern(0.2) + sk.WhiteKernel(0.1)
    peer = GaussianProcessRegressor(peer, normalize_y=True).fit(X, y)
    model = lmv.MultiviewRegressor(kernel="matern").fit(X, y)
    assert model.kernels_[0].scale == pytest.approx(peer.kernel_.k1.k2.length_scale, rel=0.1)
    assert_allclose(model.transduction_, peer.predict(X), atol=0.06)


@pytest.mark.parametrize("form", ["dense", "spectral", "low rank", "apart", "coupled", "gaps"])
def test_each_inverse_knows_its_determinant(form):
    rng = np.random.default_rng(0)
    factor, known = rng.normal(size=(9, 4)), rng.random((9, 2)) < 0.7
    known[:, 0] = True
    dense, spectrum = Dense(factor @ factor.T), np.linalg.eigh([[2, 1], [1, 3]])
    gram = {
        "low rank": LowRank(9, lambda rows: factor[rows], np.eye(4)),
        "apart": Separate.of(dense, known),
        "coupled": Coupled([dense] * 2, *spectrum, known | True),
        "gaps": Coupled([dense] * 2, *spectrum, known),
    }.get(form, dense)
    for shift in [1, 2, 3] * (form == "spectral") + [0.3]:
        expected = np.linalg.slogdet(gram.entries() + shift * np.eye(gram.size))[1]
        assert gram.inverse(shift).log_determinant() == pytest.approx(expected)
