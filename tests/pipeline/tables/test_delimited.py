import pytest
from numpy.testing import assert_array_equal

from lmv import InputError

CLEAN = "Höhe,Cd [µg/l],soil\n2.386,0.5,Forêt\n-1.25,,Pré\n30,1e-3,Forêt\n"
WANTED = ["Höhe", "Cd [µg/l]", "soil"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Survey, 2024\n\n" + EUROPEAN,
    "full title": "Site,North,soil\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after data": CLEAN.replace("\n", ",\n").replace("soil,", "soil"),
    "header case": CLEAN.replace("Höhe", " HO\u0308HE ").replace("Cd ", "cd\u00a0 "),
    "minus sign": CLEAN.replace("-1", "−1"),
    **{name: CLEAN.encode(name) for name in ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"]},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(read, variant):
    table = read(VARIANTS[variant], WANTED)
    assert [table[name].kind() for name in WANTED] == ["number", "number", "text"]
    assert_array_equal(table["Höhe"].numbers(), [2.386, -1.25, 30])
    assert_array_equal(table["Cd [µg/l]"].numbers(), [0.5, float("nan"), 0.001])
    assert table["soil"].categories().tolist() == ["Forêt", "Pré", "Forêt"]


def test_an_accent_far_down_sets_the_encoding(read):
    table = read(("a,b\n" + "1,plain words\n" * 20_000 + "2,año\n").encode("cp1252"))
    assert table["b"].categories()[-1] == "año"


def test_other_encodings_are_named(read):
    content = "глубина,y\n1,2\n".encode("cp1251")
    with pytest.raises(InputError, match=r"data\.encoding"):
        read(content).select("глубина")
    assert read(content, encoding="cp1251").columns == ["глубина", "y"]
    for wrong in ["utf-8", "no-such-encoding"]:
        with pytest.raises(InputError, match=r"data\.encoding"):
            read(content, encoding=wrong)


def test_rows_are_the_editors_lines(read):
    table = read('Title\n\na,b\n1,"two\nlines"\n\n3,x\n', ["a"])
    assert table.rows.tolist() == [4, 7]


def test_one_column_and_one_row(read):
    assert read("x\n1.5\n")["x"].numbers().tolist() == [1.5]
    assert read("x\n1,5\n2,5\n", separator=";")["x"].numbers().tolist() == [1.5, 2.5]


def test_a_header_may_be_numbers(read):
    table = read("Spectra\ny,400,410,420\n1,2,3,4\n", ["y", "4*"])
    assert table.select("4*") == ["400", "410", "420"]


def test_data_are_never_taken_for_a_title(read):
    table = read("a,b,c\n1,2,x\n3,4,train\n5,6,x\n", ["train"])
    assert len(table) == 3


def test_header_row(read):
    assert read("a,b\n1,2\nc,d\n3,4\n", header_row=3).columns == ["c", "d"]
    with pytest.raises(InputError, match=r"data\.header_row"):
        read("a,b\n1,2\n", header_row=9)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1,2,3\n4,5\n7,8,9\n", "row 3 should have 3 cells but has 2"),
        ("1,2,3\n4,5,6,\n7,8,9\n", "row 3 should have 3 cells but has 4"),
        ("1,2,3,4\n5,6,7,8\n", "row 2 should have 3 cells but has 4"),
        ("1,2,3\n4,5,6\nSource: survey\n", r"row 4 .*data\.footer_rows"),
        ("x,2,3\ny,5,6\nTotal,7,9\n", r"row 4: 'Total'.*data\.footer_rows to 1"),
        ('1,2,3\n4,"5,6\n7,8,9\n', "row 3: .*quote"),
        ('1,"x,3\n4,y,6\n7,z",9\n', "row 2: .*runs on to row 4"),
        ("", "no rows"),
    ],
)
def test_no_row_is_lost_or_gained_in_silence(read, body, message):
    with pytest.raises(InputError, match=message):
        read("a,b,c\n" + body, ["b", "c"])


@pytest.mark.parametrize(("footer_rows", "length"), [(0, 3), (1, 2)])
def test_footer_rows(read, footer_rows, length):
    assert len(read("a,b\nx,1\ny,2\n\nTotal,3\n", footer_rows=footer_rows)) == length


def test_a_category_called_total_is_data(read):
    assert len(read("a,b\ntotal,1\ndissolved,2\ntotal,3\n")) == 3


def test_select(read):
    table = read("f_2,Cd [mg/kg],Cd m,F_1,Co,CO,z,z\n1,2,3,4,5,6,7,8\n")
    assert table.select("f_*") == ["f_2", "F_1"]
    assert table.select(" cd  [MG/kg]") == ["Cd [mg/kg]"]
    assert table["CO"].numbers().tolist() == [6]
    for name, message in [("co", "exact spelling"), ("z", "Rename"), ("f2", "mean 'f_2'")]:
        with pytest.raises(InputError, match=message):
            table.select(name)
