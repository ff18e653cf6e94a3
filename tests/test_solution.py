import numpy as np
import pytest

from lmv import Solution, Status
from lmv.solution import Starts

OK, STALLED, FAILED = Status.CONVERGED, Status.STALLED, Status.FAILED


def starts(*outcomes):
    return Starts.join([Starts.single([np.nan, value], 0.0, status) for value, status in outcomes])


def test_a_start_is_accepted_if_it_converged_below_all_before_it():
    outcomes = starts((3.0, OK), (1.0, STALLED), (2.0, OK), (2 - 1e-15, OK), (2.5, OK), (0.5, OK))
    assert outcomes.accepted.tolist() == [True, False, True, False, False, True]
    assert outcomes.best == 5
    assert outcomes[:4].accepted.tolist() == outcomes.accepted[:4].tolist()


def test_an_unconverged_start_wins_only_if_clearly_lower():
    assert starts((2.0, OK), (2 - 1e-12, STALLED)).best == 0
    assert starts((2.0, OK), (1.0, STALLED)).best == 1
    assert starts((np.nan, FAILED), (4.0, STALLED)).best == 1


def test_basins_count_distinct_converged_objectives():
    outcomes = starts((2.0, OK), (1.0, OK), (1 + 1e-12, OK), (0.5, STALLED), (1.0, OK))
    assert outcomes.basin_sizes.tolist() == [3, 1]
    assert outcomes.new_basin_chance == pytest.approx(2 / 5)
    assert starts((1.0, STALLED)).new_basin_chance == 1


@pytest.mark.parametrize(
    ("objective", "gap", "certified"),
    [
        (0.1, 9e-8, True),
        (0.1, 2e-7, False),
        (0, 9e-10, True),
        (0, 2e-9, False),
        (-100, 9e-5, True),
        (1, np.inf, False),
        (np.nan, 0, False),
    ],
)
@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_certified_means_a_small_gap_in_any_unit(objective, gap, certified, unit):
    value, bound = unit * objective, unit * (objective - gap)
    solution = Solution(np.zeros(1), value, 0.0, OK, bound, starts((value, OK)), at_zero=unit)
    assert solution.certified is certified


def test_stored_status_codes_are_fixed():
    names = ["NOT_RUN", "CONVERGED", "MAX_ITERATIONS", "STALLED", "SADDLE", "FAILED"]
    assert [Status(code).name for code in range(6)] == names
