import datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lmv import InputError

NAN = float("nan")


@pytest.mark.parametrize("mark", [".", ","])
def test_floats_are_exact(column, mark):
    values = np.random.default_rng(0).integers(0, 2**64, 2000, np.uint64).view(float)
    values = values[np.isfinite(values)]
    cells = [repr(value).replace(".", mark) for value in values.tolist()]
    assert_array_equal(column(*cells)["x"].numbers(), values)


@pytest.mark.parametrize(
    ("cells", "form", "expected"),
    [
        (["", "NA", "nan", "#N/A", "+1", ".5"], {}, [NAN] * 4 + [1, 0.5]),
        (["1,234", "0,5"], {}, [1.234, 0.5]),
        (["1.234"], {}, [1.234]),
        (["1 234,5", "2"], {}, [1234.5, 2]),
        (["1 234,567"], {}, [1234.567]),
        (["1,234.5", "0.125", "NA", "-2"], {}, [1234.5, 0.125, NAN, -2]),
        (["1.234,500", "2,125"], {}, [1234.5, 2.125]),
        (["1,234", "1,234,567", "12"], {}, [1234, 1234567, 12]),
        (["1.234", "1.234.567"], {}, [1234, 1234567]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234", "1,234,567.5"], {"decimal": "."}, [1234, 1234567.5]),
        (["1.234", "1.234,5"], {"decimal": ","}, [1234, 1234.5]),
        (["N.D.", "-999.0", "1"], {"missing": ["n.d.", -999]}, [NAN, NAN, 1]),
        (["-", "1"], {"missing": "-"}, [NAN, 1]),
    ],
)
def test_numbers(column, cells, form, expected):
    table = column(*cells, **form)
    assert table["x"].kind() == "number"
    assert_array_equal(table["x"].numbers(), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "~0.5"], "row 3, column 'x': '~0.5' is not a number"),
        (["n.d."] * 2000 + ["1"], "row 2, column 'x': 'n.d.' .*1,999 more"),
        (["<0.5", "n.d."], "row 3"),
        (["1", "BDL"], "row 3.* is a limit with no number"),
        (["12 kg", "3 kg"], "row 2"),
        (["5‰"], "row 2"),
        (["1", "10²"], "row 3"),
        (["1", "1_000"], "row 3"),
        (["1", "0x10"], "row 3"),
        (["1", "-inf"], "row 3.*infinite"),
        (["1,5", "1e999"], "row 3.*infinite"),
        (["1,234", "12"], r"row 2.*data\.decimal"),
        (["1.5", "2.5", "1,234"], r"row 4.*data\.decimal"),
        (["1,234.5", "1,234"], r"data\.decimal"),
        (["1,234.5", "0,5"], r"row 3.*data\.decimal"),
        (["1,234.5", "1.234,5"], r"row 3.*data\.decimal"),
        (["1,234.5", "12,34.5"], "row 3"),
    ],
)
def test_a_bad_cell_is_reported_and_never_retypes_its_column(column, cells, message):
    table = column(*cells)
    assert table["x"].kind() == "number"
    with pytest.raises(InputError, match=message):
        table["x"].numbers()


@pytest.mark.parametrize("marks", [",.", ".,"])
@pytest.mark.parametrize("places", [0, 1, 2, 3])
def test_grouped_thousands_are_read_rightly_or_refused(column, marks, places):
    """Whole numbers under a million with points are left out: there, 1.234 is a plain number."""
    rng, read = np.random.default_rng(places), 0
    for _ in range(40):
        values = (rng.choice([-1, 1], 3) * 10 ** rng.uniform([-1, -1, 3], 8)).round(places)
        cells = [f"{v:,.{places}f}".translate(str.maketrans(",.", marks)) for v in values]
        if places or abs(values).max() >= 1e6:
            assert_array_equal(column(*cells)["x"].numbers(), values)
            read += 1
        elif marks == ",.":
            with pytest.raises(InputError, match=r"data\.decimal"):
                column(*cells)["x"].numbers()
    assert read > 10


def test_other_columns_bear_on_the_decimal_mark(read):
    table = read("a;b;c\n0,5;2,386;1.234\n1,25;3,077;12.500\n")
    assert table["b"].numbers().tolist() == [2.386, 3.077]
    with pytest.raises(InputError, match=r"data\.decimal"):
        table["c"].numbers()


def test_only_the_columns_asked_for_are_judged(read):
    assert read("a,b\n1,inf\n2,<3\n")["a"].numbers().tolist() == [1, 2]


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y"],
        *["%B %d, %Y", "%Y-%m-%dT00:00:00Z", "%Y-%m-%d 01:00+01:00", "%d/%m/%Y 00:00"],
    ],
)
def test_dates(column, spelling):
    dates = [datetime.date(2024, 5, 2), datetime.date(1969, 12, 31), datetime.date(2024, 1, 2)]
    table = column(*[date.strftime(spelling) for date in dates], "NA")
    assert table["x"].kind() == "date"
    days = [(date - datetime.date(1970, 1, 1)).days for date in dates]
    assert_array_equal(table["x"].dates(), [*days, NAN])


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        (["01/01/2024", "01/02/2024"], 3),
        (["01/02/24"], 2),
        (["13/01/2024", "14/01/2024", "01/15/2024"], 4),
        (["2024-01-02", "13/02/2024"], 3),
        (["2024-01-02", "2024-02-30"], 3),
        (["2024-01-02", "2024-01-03", "45292"], 4),
        (["2024-01-02", "soon", "soon"], 3),
    ],
)
def test_doubtful_dates_are_reported(column, cells, row):
    table = column(*cells)
    assert table["x"].kind() == "date"
    with pytest.raises(InputError, match=rf"row {row}, column 'x'.*data\.date_format"):
        table["x"].dates()


@pytest.mark.parametrize(
    ("cell", "date_format", "days"),
    [("01/02/70", "%d/%m/%y", 31), ("19700103", "%Y%m%d", 2), ("1970-01-01 12:00", "%d/%m", 0.5)],
)
def test_date_format(column, cell, date_format, days):
    table = column(cell, date_format=date_format)
    assert (table["x"].kind(), table["x"].dates().tolist()) == ("date", [days])


def test_a_wrong_date_format_is_reported(column):
    with pytest.raises(InputError, match=r"data\.date_format"):
        column("01/02/2024", date_format="%d/%Q")["x"].dates()


@pytest.mark.parametrize(
    ("cells", "form", "expected"),
    [
        (["3", "3.0", "3,0", "+3", "3.000e+00"], {}, ["3"] * 5),
        (["−1", "-1.0", "-0", "0,50"], {}, ["-1", "-1", "0", "0.5"]),
        (["007", "7", "1E5", "12345678901234567891"], {}, None),
        (["1,000", "1"], {}, None),
        (["1,000"], {"decimal": "."}, ["1000"]),
        (["OAK", " oak ", "oak", "Elm"], {}, ["oak", "oak", "oak", "Elm"]),
        (["oak.", "oak", "\uff4f\uff41\uff4b", "oak"], {}, ["oak"] * 4),
        (["m²", "m2", "v1.", "v1", ".", "..", "sp."], {}, None),
        (["None", "Na", "K"], {}, None),
        (["oak", "#N/A", ""], {}, ["oak", "", ""]),
        (["1", "NA"], {}, ["1", ""]),
        (["1", "-9.0"], {"missing": [-9]}, ["1", ""]),
        (["EU", "NA"], {"missing": ["NA"]}, ["EU", ""]),
        (["EU", "NA"], {"missing": []}, None),
        (["NA"], {"missing": []}, None),
        (["", ""], {}, None),
    ],
)
def test_categories(column, cells, form, expected):
    assert column(*cells, **form)["x"].categories().tolist() == (expected or cells)


def test_na_among_words_has_to_be_settled(column):
    with pytest.raises(InputError, match=r"row 3.*data\.missing"):
        column("EU", "NA")["x"].categories()


def test_kinds(column):
    assert column("2A", "A1", "10-20", "May")["x"].kind() == "text"
    assert column("1", "2", categories="X")["x"].kind() == "text"
    with pytest.raises(InputError, match="no column 'y'"):
        column("1", categories=["y"])["x"].kind()


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["47%", "3,5 %", "12"], {}, [47, 3.5, 12]),
        (["142.3 ± 1.5", "99+/-2", "7", "(4.5 ± 0.1)%"], {}, [142.3, 99, 7, 4.5]),
        (["12:00:00", "36:00:00"], {}, [0.5, 1.5]),
        (["12:00", "6:00"], {"date_format": "%H:%M"}, [0.5, 0.25]),
        (["1440:00", "2160:00"], {"date_format": "%M:%S"}, [1, 1.5]),
    ],
)
def test_numbers_with_a_sign_an_error_or_a_colon(column, cells, keys, values):
    x = column(*cells, **keys)["x"]
    assert (x.kind(), x.numbers().tolist()) == ("number", values)


@pytest.mark.parametrize(
    ("cells", "words"),
    [(["47%", "0.3"], "fraction or a percentage"), (["12:30", "1:05"], "hours and minutes, or")],
)
def test_numbers_that_read_two_ways_stop(column, cells, words):
    with pytest.raises(InputError, match=words):
        column(*cells)["x"].numbers()


@pytest.mark.parametrize("cells", [["c1ccccc1", "C1CCCCC1"], ["Co", "CO"], ["AaBb", "AABB"]])
def test_case_may_part_symbols(column, cells):
    with pytest.raises(InputError, match=r"only in case.*data\.case_sensitive"):
        column(*cells)["x"].categories()
    assert column(*cells, case_sensitive=["x"])["x"].categories().tolist() == cells
    assert len(set(column(*cells, case_sensitive=[])["x"].categories())) == 1
