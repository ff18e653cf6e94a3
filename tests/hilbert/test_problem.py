import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import lmv
from lmv import InputError, Problem
from lmv.errors import LimitError
from lmv.hilbert.labels import Labels
from lmv.losses import ExpSquared, Hinge, Squared
from tests.hilbert.problems import Cauchy, picks_of, random_blocks


@pytest.fixture
def paper(cases):
    return cases("paper_example")


def test_objective_of_the_papers_vectors(paper):
    problem = Problem.from_blocks(**paper["problem"])
    assert problem.objective(np.zeros(9)) == pytest.approx(paper["objective_at_zero"], abs=1e-12)
    assert problem.objective(paper["published_coef"]) == pytest.approx(paper["published_objective"])
    assert problem.residual(paper["coef"]) < 1e-7 < 1 < problem.residual(paper["published_coef"])


def test_residual_is_the_gradient_over_two_gamma_k():
    problem = Problem.from_blocks(**random_blocks(0, 6, ["exp_squared", "sigmoid", "squared"]))
    a = 0.3 * np.random.default_rng(1).normal(size=len(problem.gram))
    steps = 1e-6 * np.eye(len(a))
    gradient = [(problem.objective(a + h) - problem.objective(a - h)) / 2e-6 for h in steps]
    expected = np.linalg.norm(np.linalg.solve(2 * problem.gamma_a * problem.gram, gradient))
    assert problem.residual(a) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("gamma_a", [1e-2, 1e-7])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_reduction_matches_its_definition(gamma_a, form):
    blocks = random_blocks(0, 6, ["squared"], gamma_a, gamma_i=1.0)
    gram, manifold, picks = blocks["gram"], blocks["manifold"], picks_of(blocks)
    reduction = Problem.from_blocks(**blocks | {"manifold": form(manifold)}).reduction
    lifting = np.linalg.solve(gamma_a * np.eye(len(gram)) + manifold @ gram, picks.T)
    matrix, beta = picks @ gram @ lifting, np.linspace(1, 2, len(picks))
    assert_allclose(reduction.matrix, matrix, atol=1e-7 * matrix.max())
    assert_allclose(reduction.lift(beta), lifting @ beta, atol=1e-6 * np.abs(lifting).max())
    for shift in (3.0, beta, 3.0):
        solved = reduction.solve(shift, beta)
        assert_allclose(reduction.apply(solved) + shift * solved, beta, atol=1e-7)


def test_a_missing_component_drops_its_row(paper):
    blocks = paper["problem"]
    gapped = Problem.from_blocks(**blocks | {"labels": [1.2, [np.nan, 0.4], np.nan, *[None] * 3]})
    combine = [None, [[0, 1]], *[None] * 4]
    dropped = Problem.from_blocks(**blocks | {"labels": [1.2, 0.4, *[None] * 4]}, combine=combine)
    assert gapped.labels.count == 2
    assert_allclose(lmv.solve(gapped).coef, lmv.solve(dropped).coef)


def test_labels_add_up_point_by_point():
    rng = np.random.default_rng(0)
    sizes, losses = [2, 1, 3, 2, 2], [ExpSquared(), Hinge(), Squared(), Hinge(), ExpSquared()]
    y, z = rng.normal(size=10), rng.normal(size=(4, 10))
    parts = list(zip(losses, np.split(np.arange(10), np.cumsum(sizes)[:-1]), strict=True))
    labels = Labels(y, sizes, losses)
    assert_allclose(labels.mean(z), sum(v.value(y[i], z[:, i]) for v, i in parts) / 5)
    assert_allclose(labels.gradient(z), np.hstack([v.gradient(y[i], z[:, i]) for v, i in parts]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma_a": 0}, "gamma_a: 0 is not allowed"),
        ({"gamma_i": -1}, "gamma_i"),
        ({"gram": np.eye(8)}, "gram: its shape"),
        ({"gram": np.full((9, 9), np.nan)}, "gram: it holds NaN"),
        ({"gram": np.tri(9)}, "gram: it is not symmetric"),
        ({"gram": 1j * np.eye(9)}, "gram: .* conjugate transpose"),
        ({"gram": [[1], [1, 2]]}, "gram: give numbers"),
        ({"manifold": 1 - np.eye(9)}, "manifold: it is not positive semidefinite"),
        ({"dims": [1, 2, 1, 1, 4, 0]}, "dims: .* 0] is not allowed"),
        ({"dims": 9}, "dims: 9 is not allowed. Give a list"),
        ({"labels": [None] * 6}, "no label at all"),
        ({"labels": [1.0]}, "labels: give a list with one entry for each of the 6"),
        ({"labels": [np.inf, *[None] * 5]}, r"labels\[0\]: it holds infinity"),
        ({"labels": [[1, 2], *[None] * 5]}, r"labels\[0\]: its shape"),
        ({"combine": [np.eye(2)] * 6}, r"labels\[0\]: its shape"),
        ({"loss": "sqared"}, "Did you mean 'squared'"),
        ({"loss": ["squared"]}, "loss: give a list"),
    ],
)
def test_bad_blocks_are_refused(paper, change, message):
    with pytest.raises(InputError, match=message):
        Problem.from_blocks(**paper["problem"] | change)


def test_a_loss_that_sums_over_every_axis_is_refused(paper):
    class Summed(Cauchy):
        def value(self, y, z):
            return super().value(y, z).sum()

    with pytest.raises(InputError, match="Summed returns the wrong shapes"):
        Problem.from_blocks(**paper["problem"] | {"loss": Summed()})


def test_bad_coefficients_are_refused(paper):
    with pytest.raises(InputError, match="coef: its shape"):
        Problem.from_blocks(**paper["problem"]).objective(np.zeros(3))


def test_too_large_a_problem_is_refused(paper, monkeypatch):
    monkeypatch.setenv("LMV_MEMORY_GB", "1e-7")
    with pytest.raises(LimitError):
        Problem.from_blocks(**paper["problem"])
