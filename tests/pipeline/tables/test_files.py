"""Workbooks, Parquet, npz and .mat, and the limits and damage that all types share."""

import datetime
import decimal
import re
import zipfile

import h5py
import matio
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
import xlwt
from numpy.testing import assert_allclose, assert_array_equal

from lmv import InputError
from lmv.errors import LimitError
from lmv.pipeline.tables import Format, form, read_array, read_table

COLUMNS = {
    "x": np.array([0.1, 1 / 3, np.nan]),
    "y": np.array([-1.0, 3.0, np.nan]),
    "soil": np.array(["Forêt", "", "Pré"]),
    "day": np.array(["1970-01-02", "2024-02-01", "1969-12-31"], "datetime64[D]"),
}
SUFFIXES = [".csv", ".xlsx", ".parquet", ".npz", ".mat"]


def save(folder, suffix, columns):
    path = folder / f"data{suffix}"
    if suffix == ".npz":
        np.savez_compressed(path, **columns)
    elif suffix == ".mat":
        text = {k: v.astype(str).astype(object) for k, v in columns.items() if v.dtype.kind in "UM"}
        scipy.io.savemat(path, columns | text, do_compression=True)
    else:
        writer = {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[suffix]
        getattr(pd.DataFrame(columns), writer)(path, index=False)
    return path


def workbook(folder, merge=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
    book.save(folder / "data.xlsx")
    return folder / "data.xlsx"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_all_types_agree(tmp_path, suffix):
    table = read_table(save(tmp_path, suffix, COLUMNS), Format(), list(COLUMNS))
    assert table.columns == list(COLUMNS)
    assert [table[name].kind() for name in COLUMNS] == ["number", "number", "text", "date"]
    assert_array_equal(table["x"].numbers(), COLUMNS["x"])
    assert table["y"].categories().tolist() == ["-1", "3", ""]
    assert_array_equal(table["soil"].categories(), COLUMNS["soil"])
    assert_array_equal(table["day"].dates(), COLUMNS["day"].astype(int))
    assert_array_equal(table["day"].categories(), COLUMNS["day"].astype(str))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_infinity_and_missing_codes(tmp_path, suffix):
    columns = {"x": np.array([1, np.inf]), "y": np.array([-99.5, 2], np.float32)}
    table = read_table(save(tmp_path, suffix, columns), Format(missing=["-99.5"]))
    assert_array_equal(table["y"].numbers(), [np.nan, 2])
    with pytest.raises(InputError, match="column 'x': 'inf' is infinite"):
        table["x"].numbers()


def test_sheet_cells(tmp_path):
    rows = [
        [],
        [None, "Survey"],
        [None, "a", "b", "when", "class"],
        [None, 1.234, 1, datetime.datetime(1970, 1, 2, 12), "oak"],
        [None, "2,5", "#DIV/0!", "01/02/1970"],
    ]
    path = workbook(tmp_path, ["B2:E2", "E4:E5"], data=rows)
    table = read_table(path, Format(decimal=",", date_format="%d/%m/%Y"))
    assert table["a"].numbers().tolist() == [1.234, 2.5]
    assert table["when"].dates().tolist() == [1.5, 31]
    assert table["class"].categories().tolist() == ["oak", "oak"]
    with pytest.raises(InputError, match="row 5, column 'b': '#DIV/0!'"):
        table["b"].numbers()


def test_choice_of_sheet(tmp_path):
    notes = [["a", "the input"], ["b", "the target"]]
    path = workbook(tmp_path, notes=notes, old=[["a", "b"], [1, 2]], new=[["a", "b", "c"], [3] * 3])
    assert read_table(path, Format(), ["a", "c"])["a"].numbers() == 3
    assert read_table(path, Format(sheet="OLD"))["a"].numbers() == 1
    with pytest.raises(InputError, match=r"'old', 'new'.*data\.sheet"):
        read_table(path, Format(), ["a", "b"])
    with pytest.raises(InputError, match="mean 'new'"):
        read_table(path, Format(sheet="news"))


def test_parquet_types(tmp_path):
    columns = {
        "class": pa.array(["a", None]).dictionary_encode(),
        "price": [decimal.Decimal("0.30"), None],
        "id": [2**60 + 1, None],
        "flag": [True, False],
        "when": pa.array([43_200, None], pa.timestamp("s", "Europe/Paris")),
        "lists": [[1], [2]],
    }
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", Format())
    assert table["class"].categories().tolist() == ["a", ""]
    assert_array_equal(table["price"].numbers(), [0.3, np.nan])
    assert table["id"].categories().tolist() == [str(2**60 + 1), ""]
    assert table["flag"].categories().tolist() == ["true", "false"]
    assert_array_equal(table["when"].dates(), [0.5, np.nan])
    with pytest.raises(InputError, match="'lists' holds"):
        table["lists"].kind()


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_arrays(tmp_path, suffix):
    fou, draws = np.arange(6.0).reshape(3, 2), np.arange(40).reshape(5, 8)
    path = save(tmp_path, suffix, {"fou": fou, "y": np.arange(3), "draws": draws})
    table = read_table(path, Format(), ["fou_*", "y"])
    assert table.columns == ["fou_0", "fou_1", "y"]
    assert table.select("FOU") == table.select("fou_*") == ["fou_0", "fou_1"]
    assert_array_equal(table["fou_1"].numbers(), fou[:, 1])
    with pytest.raises(InputError, match=r"shape \(5, 8\), but the data have 3 rows"):
        table.select("draws")
    assert_array_equal(read_array(path, "draws"), draws)
    with pytest.raises(InputError, match="mean 'draws'"):
        read_array(path, "draw")


def test_numpy_types(tmp_path):
    kinds = [">f8", "f2", "g", "u1", "?", "U3", "S3"]
    ones = {f"a{n}": np.ones((2, 2), kind) for n, kind in enumerate(kinds)}
    table = read_table(save(tmp_path, ".npz", ones), Format())
    assert [table[name].numbers().tolist() for name in table.columns] == [[1, 1]] * 14


def test_matlab_cells_structs_and_sparse_matrices(tmp_path):
    views = np.empty(2, object)
    views[:] = [np.ones((3, 2)), scipy.sparse.csc_array(np.eye(3))]
    scipy.io.savemat(tmp_path / "data.mat", {"X": views, "s": {"y": np.arange(3)[:, None]}})
    table = read_table(tmp_path / "data.mat", Format(), ["X{1}", "X{2}", "s.y"])
    assert table.select("X{1}") == ["X{1}_0", "X{1}_1"]
    assert table["X{2}_1"].numbers().tolist() == [0, 1, 0]
    assert table["s.y"].numbers().tolist() == [0, 1, 2]


def test_a_matlab_matrix_of_one_row(tmp_path):
    path = save(tmp_path, ".mat", {"x": np.array([[1.0, 2.0]])})
    assert read_table(path, Format(), ["x_0", "x_1"])["x_1"].numbers().tolist() == [2]


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
def test_matlab_7_3(tmp_path):
    x, path = np.arange(6.0).reshape(3, 2), tmp_path / "data.mat"
    with h5py.File(path, "w", userblock_size=512) as file:  # MATLAB stores a matrix transposed
        for name, matrix in {"x": x, "y": x[:, :1] + 1}.items():
            file.create_dataset(name, data=matrix.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    table = read_table(path, Format(), ["x", "y"])
    assert table.columns == ["x_0", "x_1", "y"]
    assert [table[name].numbers().tolist() for name in ("x_1", "y")] == [[1, 3, 5]] * 2


def test_durations_are_days(tmp_path):
    spans = [datetime.timedelta(hours=6), datetime.timedelta(hours=36)]
    pq.write_table(pa.table({"t": pa.array(spans, pa.duration("ms"))}), tmp_path / "data.parquet")
    np.savez(tmp_path / "data.npz", t=np.array(spans, "m8[h]"))
    workbook(tmp_path, data=[["t"], *([span] for span in spans)])
    for path in tmp_path.iterdir():
        column = read_table(path, Format(), ["t"])["t"]
        assert (column.kind(), column.numbers().tolist()) == ("number", [0.25, 1.5])


@pytest.mark.parametrize("saved", [b"<v />", b"<v>0</v>", b"<v>4</v>"])
def test_a_formula_that_was_never_calculated_is_no_number(tmp_path, saved):
    """openpyxl saves no value for a formula, and XlsxWriter saves 0."""
    path = workbook(tmp_path, data=[[], [None, "a", "b"], [None, 1, 2], [None, 2, "=B4*2"]])
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, re.sub(rb"<v ?/>|<v></v>", saved, xml))
    table = read_table(path, Format(), ["a", "b"])
    assert table["a"].numbers().tolist() == [1, 2]
    if b"4" in saved:
        assert table["b"].numbers().tolist() == [2, 4]
    else:
        with pytest.raises(InputError, match=r"row 4, column 'b'.*C4.*never calculated"):
            table["b"].numbers()


@pytest.mark.parametrize("chart_first", [False, True])
def test_a_formula_is_found_behind_a_chart_and_beside_a_calculated_one(tmp_path, chart_first):
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as book:
        if chart_first:
            (chart := book.add_chart({"type": "line"})).add_series({"values": "=data!A2:A3"})
            book.add_chartsheet().set_chart(chart)
        sheet = book.add_worksheet("data")
        for at, row in enumerate([["a", "b"], [1], [2, "=A3*2"]]):
            sheet.write_row(at, 0, row)
        sheet.write_formula("B2", "=A2*2", value=2)
    with pytest.raises(InputError, match=r"row 3, column 'b'.*never calculated"):
        read_table(path, Format(), ["a", "b"])["b"].numbers()


def test_a_sheets_minutes_and_seconds_are_days(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "data.xlsx") as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "mm:ss"})
        sheet.write("A1", "t")
        sheet.write_column("A2", [90 / 86400, 754.5 / 86400], clock)
    assert_allclose(read_table(path, Format(), ["t"])["t"].numbers() * 86400, [90, 754.5])


def test_the_old_excel_format(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for at, row in enumerate([["Pit 4"], ["x", "y", "soil"], [0.1, 1, "Forêt"], [2, 3, "Pré"]]):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell)
    book.save(tmp_path / "data.xls")
    table = read_table(tmp_path / "data.xls", Format(), ["y"])
    assert table["x"].numbers().tolist() == [0.1, 2]
    assert table["soil"].categories().tolist() == ["Forêt", "Pré"]


def test_stata_with_its_labels_and_dates(tmp_path):
    frame = pd.DataFrame(COLUMNS).assign(soil=["peat", "", "clay"], grade=[1, 2, 1])
    labels = {"grade": {1: "low", 2: "high"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    table = read_table(tmp_path / "a.dta", Format())
    assert_array_equal(table["x"].numbers(), COLUMNS["x"])
    assert table["grade"].categories().tolist() == ["low", "high", "low"]
    assert_array_equal(table["day"].dates(), COLUMNS["day"].astype(float))


@pytest.mark.parametrize("index", [[2, 0, 1], pd.RangeIndex(3)])
@pytest.mark.parametrize("name", [None, "pit"])
def test_the_index_of_pandas_is_a_column_only_if_it_has_a_name(tmp_path, index, name):
    pd.DataFrame({"x": COLUMNS["x"]}, index).rename_axis(name).to_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", Format()).columns == ["x", *filter(None, [name])]


@pytest.mark.parametrize("version", ["v7", "v7.3"])
@pytest.mark.filterwarnings("ignore")
def test_matlabs_logicals_are_numbers_and_only_its_objects_are_refused(tmp_path, version):
    content = {"wet": np.array([[True], [False]]), "t": pd.DataFrame({"a": [1.0, 2.0]})}
    matio.save_to_mat(str(tmp_path / "a.mat"), content, version=version)
    table = read_table(tmp_path / "a.mat", Format(), ["wet", "t"])
    assert (table["wet"].kind(), table["wet"].numbers().tolist()) == ("number", [1, 0])
    with pytest.raises(InputError, match="not a plain array"):
        table.select("t")


def test_npz_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    path = save(tmp_path, ".npz", {"x": np.ones(1), "trap": np.array([Trap()])})
    table = read_table(path, Format(), ["x", "trap"])
    assert table["x"].numbers() == 1
    with pytest.raises(InputError, match="not a plain array"):
        table.select("trap")
    with pytest.raises(InputError, match="not a plain array"):
        read_array(path, "trap")
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_damaged_files(tmp_path, suffix):
    path = save(tmp_path, suffix, COLUMNS)
    whole = path.read_bytes()
    for content in [b"", whole[: len(whole) // 2 + 1], b"a,b\n1,2\n" * 50]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=path.name):
            read_table(path, Format())


def test_wrong_files(tmp_path):
    renamed = save(tmp_path, ".xlsx", COLUMNS).rename(tmp_path / "book.csv")
    (tmp_path / "data.sav").write_text("x")
    for path in [renamed, tmp_path / "data.sav", tmp_path / "absent.csv", tmp_path]:
        with pytest.raises(InputError, match=path.name):
            read_table(path, Format())


def test_file_size_limit(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(3 * 10**9)  # A hole, which takes no room.
    with pytest.raises(LimitError, match=r"3\.0 GB, and the limit is 2 GB"):
        read_table(tmp_path / "data.csv", Format())


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_unpacked_size_limit(tmp_path, monkeypatch, suffix):
    path = save(tmp_path, suffix, {"x": np.zeros(4000)})
    monkeypatch.setattr(form, "UNPACKED_BYTES", 30_000)

    with pytest.raises(LimitError, match="would unpack"):
        read_table(path, Format())
