import numpy as np
import pytest

from lmv.inputs.copies import copies
from lmv.validation import deal_folds


def sets(X, y):
    return deal_folds(copies(X, y.reshape(len(X), -1))).tolist()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "copy", [np.copy, np.float32, lambda x: x.round(3), lambda x: x.round(2), lambda x: x / 3 * 3]
)
def test_a_row_and_its_rounded_copy_are_one_set(copy, seed):
    table = np.random.default_rng(seed).normal(size=(60, 4))
    both = np.vstack([table, copy(table)])
    assert sets(both[:, :3], both[:, 3]) == [*range(60)] * 2


@pytest.mark.parametrize("blanks", [0, 2])
def test_a_record_number_does_not_tell_copies_apart(blanks):
    rng = np.random.default_rng(0)
    table, which = rng.normal(size=(40, 4)), rng.permutation(120) % 40
    X = np.column_stack([np.arange(101, 221), table[which, :3]])
    X[:blanks, 0] = np.nan
    assert sets(X, table[which, 3]) == deal_folds(which).tolist()


@pytest.mark.parametrize("columns", [1, 2, 3, 20])
@pytest.mark.parametrize("rows", [30, 2000])
def test_rows_that_are_only_close_stay_apart(rows, columns):
    X = np.random.default_rng(rows).uniform(size=(rows, columns))
    # Among many rows of one column, a pair may be equal in single precision.
    assert len(set(sets(X, np.sin(X.sum(axis=1))))) >= rows - (columns == 1)


def test_a_series_of_dilutions_has_no_copies():
    X = np.column_stack([np.geomspace(1e-9, 1, 60), np.full(60, 7.4)])
    assert sets(X, np.random.default_rng(0).normal(size=60)) == [*range(60)]


def test_a_blank_is_no_third_value_of_a_flag():
    X = np.repeat([[a, b, c] for a in (0, 1, np.nan) for b in (0, 1) for c in (0, 1)], 8, axis=0)
    assert sets(X, np.random.default_rng(0).normal(size=96)) == [*range(96)]


def test_replicates_leave_together_but_a_crowded_level_does_not():
    y = np.random.default_rng(0).normal(size=60)
    assert sets(np.arange(60.0)[:, None] // 3, y) == (np.arange(60) // 3).tolist()
    assert sets(np.arange(60.0)[:, None] // 30, y) == [*range(60)]


@pytest.mark.parametrize(("points", "columns", "replicates"), [(10, 2, 6), (20, 1, 6), (6, 2, 12)])
def test_many_replicates_of_measured_inputs_leave_together(points, columns, replicates):
    rng, which = np.random.default_rng(0), np.arange(points * replicates) // replicates
    X = rng.normal(size=(points, columns))[which]
    assert sets(X, rng.normal(size=len(X))) == which.tolist()
