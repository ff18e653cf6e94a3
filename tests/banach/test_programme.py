"""The active-set steps against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import block_diag

from lmv.banach.numerics import programme
from lmv.banach.numerics.programme import cone_step, damped_cholesky
from lmv.banach.real import RealSpace
from lmv.banach.subproblems import any_loss
from lmv.banach.subproblems.hessians import Hessian


@pytest.mark.parametrize("shares", [programme._SHARES, (0.0,)])
@pytest.mark.parametrize(("seed", "entries"), list(enumerate([0, 5, 40, 40, 80])))
def test_a_cone_step_descends_to_the_minimum_of_its_face(seed, entries, shares, monkeypatch):
    monkeypatch.setattr(programme, "_SHARES", shares)
    rng, heights = np.random.default_rng(seed), 20
    size, owners = heights + entries, rng.integers(heights, size=entries)
    root, descent = rng.normal(size=(size + 5, size)), rng.normal(0, 10, size)
    tops = rng.random(heights) * (rng.random(heights) < 0.8)
    x = np.concatenate([tops, tops[owners] * rng.normal(size=entries).clip(-1, 1)])

    z = cone_step(damped_cholesky(root.T @ root), descent, x, owners)

    picks = np.eye(size)
    bounds = np.vstack([picks[:heights], *(picks[owners] + s * picks[heights:] for s in (1, -1))])
    assert (bounds @ z >= 0).all()
    met, step = bounds[bounds @ z == 0], cp.Variable(size)
    objective = cp.sum_squares(root @ step) / 2 - descent @ step
    least = cp.Problem(cp.Minimize(objective), [met @ (x + step) == 0]).solve(cp.CLARABEL)
    assert least < 0
    np.testing.assert_allclose(z, x + step.value, atol=1e-6)


def test_a_newton_step_by_outputs_equals_the_joint_one():
    rng = np.random.default_rng(0)
    roots, right = rng.normal(size=(3, 50, 60)), rng.normal(size=(50, 3))
    grams, diagonal, normal = roots @ roots.mT, 1 + rng.random((50, 3)), rng.random((50, 3)) / 2
    joint = np.einsum("aij,ab->iajb", grams, np.eye(3)).reshape(150, 150)
    joint += block_diag(
        *(np.diag(d) - np.outer(n, n) for d, n in zip(diagonal, normal, strict=True))
    )
    step = any_loss._solve(Hessian(grams, RealSpace([]), 3), diagonal, normal, None, right)
    np.testing.assert_allclose(joint @ step.ravel(), right.ravel(), atol=1e-9)
