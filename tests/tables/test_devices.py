"""What the exports of devices and studies need of the reader."""

import numpy as np
import openpyxl
import pytest

from rlapps.api import Column, UserError, read_table
from rlapps.api.commands import data_files
from rlapps.api.tables import Unit, flags_for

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
    columns = [Column("dose", many=True), Column("race", patterns=("race omb",), brackets=True)]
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
