"""Text tables as other programs write them, and what stands between a header and its data."""

import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lmv import InputError
from lmv.errors import LimitError
from lmv.pipeline.tables import Format, delimited, read_table

NAMES = ["depth", "pH", "clay"]
VALUES = np.array([[10, 6.5, 22.5], [35, 5.25, 31], [20, 7, 18.75], [5, 6.1, 40], [60, 4.9, 27]])


def lines(template):
    return "".join(template.format(*row, i=i) + "\n" for i, row in enumerate(VALUES.tolist(), 1))


CSV = lines("{},{},{}")
ARFF = "% soils\n@RELATION s\n@ATTRIBUTE depth REAL\n@attribute 'pH' numeric\n@attribute clay real"
FORMS = {
    "units": "depth,pH,clay\ncm,-,%\n" + CSV,
    "bracketed units": "depth,pH,clay\n[cm],,[g/100 g]\n" + CSV,
    "two rows of remarks": "depth,pH,clay\nbelow surface,in water,by pipette\ncm,,%\n" + CSV,
    "aligned": "  depth     pH   clay\n" + lines("{:7} {:6} {:6}"),
    "aligned under a title": "Pit 4, north face\n\ndepth  pH  clay\n" + lines("{}   {} \t{}"),
    "space at each end": "depth pH clay \n" + lines("{} {} {} "),
    "R": '"depth" "pH" "clay"\n' + lines('"{i}" {} {} {}'),
    "R with tabs": "depth\tpH\tclay\n" + lines("pit{i}\t{}\t{}\t{}"),
    "R with commas": '"depth","pH","clay"\n' + lines('"{i}",{},{},{}'),
    "R with decimal names": '"depth" "pH" "clay"\n' + lines('"{i}.1" {} {} {}'),
    "separators as cells": "depth;pH;clay;;,,\n" + lines("{};{};{};;,,"),
    "R's write.csv": '"","depth","pH","clay"\n' + lines('"{i}",{},{},{}'),
    "GSLIB": "Pit 4\n3\ndepth\npH     in water\nclay\n" + lines(" {}  {}\t{}"),
    "GSLIB with a grid": "Pit 4\n3 5 1 1\ndepth\npH\nclay\n" + lines("{} {} {}"),
    "ARFF": f"{ARFF}\n\n@DATA\n% first pit\n{CSV}",
}


@pytest.mark.parametrize("name", ["soils.data", "soils", "soils.TXT.GZ"])
@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_clean_result(tmp_path, form, name):
    content = FORMS[form].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("GZ") else content)
    for wanted in (NAMES, ["*", "clay"]):
        table = read_table(tmp_path / name, Format(), wanted)
        assert table.columns == NAMES
        assert_array_equal(np.transpose([table[own].numbers() for own in NAMES]), VALUES)
    assert table.rows[-1] == FORMS[form].count("\n")


def test_a_row_of_units_is_told_and_can_be_kept(read):
    assert "Row 2" in read(FORMS["units"], NAMES).notes[0]
    assert len(read(FORMS["units"], NAMES, unit_rows=0)) == 6


@pytest.mark.parametrize("first", ["n.d.,6,20", "<5,<1,<1", "NA,NA,NA", "n.d.,n.d.,"])
def test_a_first_row_of_remarks_is_no_row_of_units(read, first):
    assert len(read(f"depth,pH,clay\n{first}\n{CSV}n.d.,n.d.,5\n", NAMES)) == 7


def test_a_second_header_of_numbers_stops(read):
    text = "kind,400,500,600\n1/cm,25000,20000,16667\n" + lines("oak,{},{},{}")
    with pytest.raises(InputError, match=r"row 2 .*data\.unit_rows to 1"):
        read(text, ["kind", "?00"])
    assert [len(read(text, ["kind"], unit_rows=count)) for count in (0, 1)] == [6, 5]


def test_a_file_without_a_header(read):
    for wanted in (["*", "22.5"], NAMES):
        with pytest.raises(InputError, match=r"no header.*data\.columns"):
            read(CSV, wanted)
    for text in (CSV, lines("{}  {} {}"), "Pit 4\n" + CSV, "depth,pH,clay\n" + CSV):
        assert_array_equal(read(text, NAMES, columns=NAMES)["clay"].numbers(), VALUES[:, 2])
    assert len(read("a,b,c\n" + CSV, NAMES, columns=NAMES, header_row=1)) == 5
    with pytest.raises(InputError, match=r"should have 2 cells.*data\.columns"):
        read(CSV, NAMES[:2], columns=NAMES[:2])


def test_arff_classes_quotes_and_gaps(read):
    head = "@relation r\n@attribute x numeric\n@attribute site string\n@attribute y {1,2}\n@data\n"
    table = read(head + "0.5,'Elm, north',1\n?,'it\\'s',2\n2,plain,?\n")
    assert_array_equal(table["x"].numbers(), [0.5, np.nan, 2])
    assert table["site"].categories().tolist() == ["Elm, north", "it's", "plain"]
    assert (table["y"].kind(), table["y"].categories().tolist()) == ("text", ["1", "2", ""])


def test_arff_tokens_and_dates(read):
    head = (
        "@attribute x real\n@attribute on date 'dd.MM.yy'\n@attribute soil {'a b',c}\n@data % 4\n"
    )
    rows = ["1,02.01.70,'a b'", '2, 03.01.70, "a b" % wet', "3\t04.01.70\tc", "4 05.01.70 'a b' "]
    table = read(head + "\n".join(rows))
    assert table["soil"].categories().tolist() == ["a b", "a b", "c", "a b"]
    assert table["on"].read(table["on"].kind()).tolist() == table["x"].numbers().tolist()


def test_first_rows_with_one_cell_are_no_title(read):
    rows = "1,?,?\n2,?,?\n" + CSV
    assert len(read(f"{ARFF}\n@data\n{rows}", NAMES)) == 7
    assert len(read(rows.replace("?", ""), NAMES, columns=NAMES)) == 7


def test_a_row_of_the_full_length_that_is_left_out_is_told(read):
    notes = read(f"Pit 4,,\ndepth,pH,clay\n{CSV},,\n1,2,3\n", NAMES).notes
    assert re.fullmatch(r".*title.*row 1;.* Empty.*row 8\.", " ".join(notes))


def test_a_header_of_two_rows_names_repeated_columns(read):
    table = read(",Visit 1,Visit 2\nage,HR,HR\n" + CSV, ["age"])
    assert (table.columns, len(table)) == (["age", "Visit 1 HR", "Visit 2 HR"], 5)


def test_a_question_mark_makes_no_header(read):
    with pytest.raises(InputError, match="has no header"):
        read("12,?,20.5\n" + CSV, ["*"])


def test_gslib_names_may_start_with_digits(read):
    table = read("Pit 4\n3\n137Cs\n210Pb\nclay\n" + lines("{} {} {}"), ["clay"])
    assert_array_equal(table["137Cs"].numbers(), VALUES[:, 0])


def test_the_escaped_quotes_of_r(read):
    table = read('"core" "x"\n"1" "a 2\\" tube" 1\n"2" "plain" 2\n', ["x"])
    assert table["core"].categories().tolist() == ['a 2" tube', "plain"]


def test_spaces_within_cells_part_nothing(read):
    assert read("tree\nred pine\nred oak\n", ["tree"])["tree"].categories()[0] == "red pine"
    assert read("top soil,sub soil\n1 234,2 345\n", ["*"]).columns == ["top soil", "sub soil"]


def test_an_empty_cell_among_runs_of_spaces_stops(read):
    with pytest.raises(InputError, match="row 3 should have 3 cells but has 2"):
        read("a  b  c\n1  2  3\n4     6\n7  8  9\n", ["a", "c"])


def test_the_limit_holds_for_what_gzip_unpacks(tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000))
    for module in ("form", "delimited"):
        monkeypatch.setattr(f"{delimited.__package__}.{module}.FILE_BYTES", 1000)
    with pytest.raises(LimitError, match="limit"):
        read_table(tmp_path / "a.csv.gz", Format())
