import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lmv import InputError
from lmv.pipeline.report.csv_files import write_csv
from lmv.pipeline.tables import Format, read_table


def test_round_trip(tmp_path):
    values = np.append(np.random.default_rng(0).normal(size=2) * 1e-7, np.nan)
    names = np.array(["été", 'a, "b"', "-1"])
    write_csv(tmp_path / "out.csv", {"µ": values, "class": names})
    table = read_table(tmp_path / "out.csv", Format())
    assert_array_equal(table["µ"].numbers(), values)
    assert_array_equal(table["class"].categories(), names)
    assert (tmp_path / "out.csv").read_bytes().endswith(b"\n,-1\n")


def test_text_cannot_become_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1"]
    write_csv(tmp_path / "out.csv", {"=name": np.array([*formulas, "-1.5", "a\r=1"])})
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *[f"'{formula}" for formula in formulas], "-1.5", "a\n=1"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="shorter"):
        write_csv(path, {"a": np.ones(2), "b": np.ones(1)})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="Cannot write"):
        write_csv(tmp_path / "absent" / "out.csv", {"a": np.ones(1)})
