import numpy as np
import pytest

from rlapps.errors import UserError
from rlapps.tables.columns import Column
from rlapps.tables.reader import read_table
from rlapps.tables.times import read_times


def times(tmp_path, *cells, **keywords):
    path = tmp_path / "times.csv"
    path.write_text("time,n\n" + "".join(f'"{cell}",1\n' for cell in cells))
    return read_times(read_table(path, [Column("time")]), "time", **keywords)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25T13:30:00Z", "2024-03-25 14:30+01:00", "2024-03-25T08:00:00.000-0530",
        "25/03/2024 13:30", "3/25/24 1:30 PM", "25.03.2024 13:30:00", "2024/3/25 13:30",
        "25-Mar-24 13:30", "Monday, March 25th, 2024 1:30 p.m.", "20240325:1330", "20240325T133000",
        "1711373400", "1711373400000", "45376.5625",
    ],
)  # fmt: skip
def test_each_spelling_is_the_same_moment(tmp_path, cell):
    assert times(tmp_path, cell).utc[0] == np.datetime64("2024-03-25T13:30")


def test_one_telling_date_settles_the_order_of_all(tmp_path):
    read = times(tmp_path, "01/02/2024 12 AM", "", "02/13/2024 24:00").clock
    assert read.astype("datetime64[m]").astype(str).tolist() == [
        "2024-01-02T00:00",
        "NaT",
        "2024-02-14T00:00",
    ]
    assert times(tmp_path, "01/02/2024", order="day-first").clock[0] == np.datetime64("2024-02-01")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: time '01/02/2024' could have the day or the month"),
        (["13/02/2024", "02/13/2024"], "line 3: .* as dates here are day-first"),
        (["2024-02-30"], "line 2: .* is not a date"),
        (["2024-02-03 25:00"], "is not a time of day"),
        (["soon"], "is not a date"),
    ],
)
def test_a_doubtful_date_names_its_line(tmp_path, cells, message):
    with pytest.raises(UserError, match=message):
        times(tmp_path, *cells)
