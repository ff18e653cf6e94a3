"""The active-set steps against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest

from lmv.banach import programme
from lmv.banach.programme import cone_step, damped_cholesky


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
