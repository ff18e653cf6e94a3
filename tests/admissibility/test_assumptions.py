import numpy as np
import pytest

from lmv import InputError, check_admissibility
from lmv.kernels import Brownian, Exponential, Gaussian, PerOutput, Wendland

POINTS = [0.1, 0.35, 0.8]
COUPLING = np.array([[1.0, 2.0], [0.0, 1.0]])


def outcomes(report):
    return [a.holds for a in (report.a1, report.a2, report.a3, report.a4)]


@pytest.mark.parametrize(
    "kernel", [Exponential(1), Brownian(1), Brownian(0.25), 3 * Wendland()], ids=repr
)
def test_an_admissible_kernel_meets_all_four(kernel):
    report = check_admissibility(kernel, POINTS * 2)
    assert outcomes(report) == [True] * 4
    assert report.verdict == "admissible"
    assert report.condition == pytest.approx(np.linalg.cond(kernel(POINTS)))
    assert report.kappa == pytest.approx(kernel(np.linspace(0, 1, 101)).max())


@pytest.mark.parametrize(("p", "q"), [(1, np.inf), (1.5, 3), (2, 2), (4, 4 / 3), (np.inf, 1)])
def test_a_coupling_enters_the_condition_number_and_kappa(p, q):
    report = check_admissibility(Wendland(), POINTS, coupling=COUPLING, p=p)
    assert report.verdict == "admissible"
    assert report.condition == pytest.approx(np.linalg.cond(np.kron(Wendland()(POINTS), COUPLING)))
    angles = np.linspace(0, np.pi, 2001)
    c = np.stack([np.cos(angles), np.sin(angles)])
    norm = (np.linalg.norm(COUPLING @ c, q, axis=0) / np.linalg.norm(c, p, axis=0)).max()
    assert norm * (1 - 1e-12) <= report.kappa <= norm * (1 + 1e-5 if p in (1, 2) else 1.2)


def test_each_way_to_fail():
    refuted = check_admissibility(Brownian(-1), [0.25, 0.5])
    singular = check_admissibility(Wendland(), POINTS, coupling=np.ones((2, 2)))
    pinned = check_admissibility(Brownian(1), [0, 0.5])
    assert outcomes(refuted) == [True, True, True, False]
    assert outcomes(singular)[:3] == [False, True, False]
    assert outcomes(pinned) == [False, True, True, True]
    assert {refuted.verdict, singular.verdict, pinned.verdict} == {"not_admissible"}
    assert singular.condition == pinned.condition == np.inf
    assert "(A4) fails, 1.333333 ≤ Λ" in str(refuted)


def test_what_is_not_shown_is_not_said():
    close = check_admissibility(Gaussian(0.3), np.linspace(0, 1, 500))
    assert (close.condition, close.verdict) == (np.inf, "undetermined")
    custom = check_admissibility(lambda x, y: np.exp(-abs(x - y)), POINTS)
    assert outcomes(custom) == [True, None, None, None]
    assert (custom.kappa, custom.verdict) == (np.inf, "undetermined")
    assert check_admissibility(lambda x, y: x * y, POINTS).a1.holds is None


def test_a_long_line_is_proved_without_its_matrix():
    report = check_admissibility(Exponential(1), np.linspace(0, 1, 10**6))
    assert report.verdict == "admissible"
    assert np.isnan(report.condition)


def test_a_block_kernel():
    kernel = PerOutput([Exponential(1), Wendland()])
    report = check_admissibility(kernel, POINTS, p=1)
    assert report.verdict == "admissible"
    assert report.condition == pytest.approx(np.linalg.cond(kernel(POINTS)))
    assert report.kappa == 1
    with pytest.raises(InputError, match="scalar kernel"):
        check_admissibility(kernel, POINTS, coupling=np.eye(2))


@pytest.mark.parametrize("coupling", [[1, 2], [[1, 2]], [[np.nan]], "correlation"])
def test_a_bad_coupling_is_named(coupling):
    with pytest.raises(InputError, match="square matrix"):
        check_admissibility(Wendland(), POINTS, coupling=coupling)
