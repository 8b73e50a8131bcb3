"""What the exports of devices and studies need of the reader."""

import numpy as np
import openpyxl
import pytest

from rlapps.api import Column, UserError, read_table
from rlapps.api.commands import data_files
from rlapps.api.tables import Unit, flags_for, kind_of_table

LEVEL = Column("level", "number", units={"m": Unit("m"), "cm": Unit("cm", 0.01)}, only_units=True)


def test_of_several_sheets_the_only_one_with_the_columns_is_read(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (["Column", "Meaning"], ["level", "Of the water"], ["day", "From the start"]):
        book.active.append(row)

    def add(name):
        sheet = book.create_sheet(name)
        for row in (["day", "level"], [1, 2.5]):
            sheet.append(row)
        book.save(path)

    add("North")
    assert read_table(path, [Column("day"), LEVEL]).numbers["level"].tolist() == [2.5]
    kinds = {"doses": [Column("dose")], "levels": [Column("day"), LEVEL]}
    assert kind_of_table(path, kinds) == ("levels", True)
    add("South")
    with pytest.raises(UserError, match="several sheets: North, South"):
        read_table(path, [Column("day"), LEVEL])


def test_marks_stand_beside_numbers_and_sections_are_joined(table_of):
    text = "n,level\n1,3\n2,LOW\n-------,Sensor\nn,level\n3,4\n"
    table = table_of(text, [Column("level", "number", marks="low|high")])
    codes, marks = table.marks["level"]
    assert [marks[code] for code in codes] == ["", "low", ""]
    np.testing.assert_array_equal(table.numbers["level"], [3, np.nan, 4])


@pytest.mark.parametrize("text", ["level (ft)\n3\n", "level,unit\n3,ft\n"])
def test_a_unit_that_is_not_declared_is_refused(text, table_of):
    with pytest.raises(UserError, match=r"cannot be in 'ft'\. Use m or cm"):
        table_of(text, [LEVEL])


def test_a_row_with_two_impossible_readings_is_left_out_once(table_of):
    columns = [Column(role, "number", within=(0, 9)) for role in "ab"]
    table = table_of("a,b\n1,2\n99,99\n3,4\n", columns)
    assert table.reading.left_out.total() == 1
    assert np.isnan(table.numbers["b"][1])


def test_a_list_of_headings_keeps_its_order_and_brackets_can_tell_two_apart(table_of):
    columns = [Column("dose", many=True), Column("race", patterns=("race omb",))]
    text = "a,b,ab,Race (Reported),Race (OMB)\nx,y,z,Irish,White\n"
    for names in ("a,b", ["b", "a"]):
        table = table_of(text, columns, columns={"dose": names})
        assert [*map(table.heading, table.groups["dose"])] == [n for n in names if n != ","]
    assert table.texts["race"].values == ["White"]


def test_a_sparse_column_holds_numbers_and_blood_pressures_do_not(table_of):
    rest = Column("rest", "auto", patterns=(".+",), many=True)
    table = table_of("later,bp\n" + ",120/80\n5,130/85\n" * 2000, [rest])
    assert ([*table.numbers], [*table.texts]) == (["rest[0]"], ["rest[1]"])


def test_flags_to_copy_keep_the_choices_so_far(table_of, tmp_path):
    (path := tmp_path / "my file.csv").write_text("site,a\nnorth,1\n")
    with data_files(path, where={"site": "north"}) as (given,):
        read_table(given, [Column("a")])
    expected = f"--data '{path}' --column 'b=x y' --where site=north"
    assert flags_for(given, {"b": "x y"}) == expected


@pytest.mark.parametrize(
    ("heading", "cells", "metres"),
    [
        ("level", ("150 cm", "1200cm"), [1.5, 12]),
        ("level (m)", ("1.5 m", "12 m"), [1.5, 12]),
        ("level (m)", ("-", "\uff11.\uff15", "12"), [1.5, 12]),
    ],
)
def test_a_unit_may_stand_in_each_cell(table_of, heading, cells, metres):
    text = "\n".join([heading, *cells])
    assert table_of(text, [LEVEL]).numbers["level"].tolist() == metres


@pytest.mark.parametrize("text", ["level (m)\n150 cm\n20 cm", "level\n150 cm\n2 m"])
def test_cells_that_disagree_on_their_unit_are_refused(table_of, text):
    with pytest.raises(UserError, match="line 2: level '150 cm' is not a number"):
        table_of(text, [LEVEL])


def test_a_name_is_one_however_its_accents_are_stored(table_of):
    table = table_of("city,n\nZ\u00fcrich,1\nZu\u0308rich,2\n", [Column("city")])
    assert table.texts["city"].values == ["Z\u00fcrich"]


def test_a_header_is_found_under_a_long_table_of_other_figures(table_of):
    months = "".join(f"{month},{2000 + month}\n" for month in range(150))
    table = table_of(f"month,year\n{months}day,level (m)\n1,2.5\n", [Column("day"), LEVEL])
    assert table.numbers["level"].tolist() == [2.5]
