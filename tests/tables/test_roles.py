"""Which column plays which role, in what unit, and at what time."""

import numpy as np
import pytest

from rlapps.errors import UserError
from rlapps.tables.batches import kind_of_table
from rlapps.tables.columns import MISSING, Across, Column, Unit
from rlapps.tables.timestamps import timestamps

TIME, PRICE = Column("time", "time"), Column("price", "number", patterns=(r".*\bprice", "rrp"))


def test_a_heading_takes_a_role_only_where_its_values_fit(table_of):
    done = Column("ended", "flag", also=("done", "timeout"), required=False)
    table = table_of("List Price,RRP,timeout\nhigh,1,30\nlow,2,60\n", [PRICE, done])
    assert (table.heading("price"), "ended" in table) == ("RRP", False)


def test_a_title_that_mentions_the_columns_is_no_header(table_of):
    text = "Time,Price\nTime,Hub,Spot price\n2024-01-01 00:00,N,5\n"
    assert table_of(text, [TIME, PRICE]).numbers["price"].tolist() == [5]


def test_a_heading_may_be_wrapped(table_of):
    table = table_of('id,"Spot\nprice (EUR)"\na,5\n', [PRICE])
    assert (table.unit("price"), table.lines.tolist()) == ("EUR", [3])


def test_the_user_names_a_column_or_says_that_there_is_none(table_of):
    wanted = [PRICE, Column("next state", required=False), Column("step", required=False)]
    named = {"price": "preis", "next_state": "Ziel", "step": ""}
    table = table_of("Preis [€],Ziel,step\n5,a,1\n", wanted, columns=named)
    assert (table.numbers["price"].tolist(), "next state" in table, "step" in table) == (
        [5],
        True,
        False,
    )


@pytest.mark.parametrize(
    ("text", "named", "cause"),
    [
        ("Ort,Preis\na,1\n", {}, "line 1: .*no column for price.*'Preis'.*--column price=NAME"),
        ("Ort,Price\na,1\n", {"price": "Prix"}, "no column for price named 'Prix'"),
        ("Ort,Price\na,1\n", {"prize": "Price"}, "role 'prize'. Did you mean price"),
        ("Buy price,Sell price\n1,2\n", {}, "could each be the price. Name one with --column"),
        ("Ort,RRP\na,1\nb,2\nc,x\n", {}, "line 4: price 'x' is not a number.*column 'RRP'"),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(table_of, text, named, cause):
    with pytest.raises(UserError, match=cause):
        table_of(text, [PRICE], columns=named)


def test_numbers_as_sites_export_them(table_of):
    table = table_of('price,x\n"8,746.6",a\n1.38M,a\n610.66K,a\n-2.5B,a\n', [PRICE])
    assert table.numbers["price"].tolist() == [8746.6, 1_380_000, 610_660, -2_500_000_000]


def test_the_rest_are_numbers_or_categories_by_their_values(table_of):
    rest = Column("rest", "auto", patterns=(".+",), many=True, missing=MISSING)
    text = "price,age,weight,zip\n" + "1,25,70.5,01234\n" * 20 + "1,65+,NA,75001\n"
    table = table_of(text, [PRICE, rest])
    kinds = {table.heading(key): key in table.numbers for key in table.groups["rest"]}
    assert kinds == {"age": False, "weight": True, "zip": False}


POWER = Column(
    "load",
    "number",
    patterns=(r"load( \w+)?",),
    units={"kw": Unit("kW"), "w": Unit("W", 0.001), "kwh": Unit("kWh", kind="energy")},
    within=(0, 100),
)


@pytest.mark.parametrize(
    "text",
    ["load [W],x\n2000,a\n", "load_kW,x\n2,a\n", "load,UOM\n2000,W\n", "Load (kW),unit\n2,5\n"],
)
def test_a_unit_comes_from_the_heading_or_from_a_column(table_of, text):
    assert table_of(text, [POWER]).numbers["load"].tolist() == [2]


@pytest.mark.parametrize("under", ["W,", "[W],[text]"])
def test_a_row_of_units_belongs_to_the_header(table_of, under):
    assert table_of(f"load,x\n{under}\n2000,a\n", [POWER]).numbers["load"].tolist() == [2]


def test_a_table_may_be_pasted_from_a_terminal_or_from_markdown(table_of):
    for text in (
        " x | price\n---+------\n a | 5\n(1 row)\n",
        "```\n|x|price|\n|---|---|\n|a|5|\n```",
    ):
        assert table_of(text, [PRICE]).numbers["price"].tolist() == [5]


def test_several_units_need_a_choice(table_of):
    with pytest.raises(UserError, match=r"several units: 'W', 'kWh'.*--where"):
        table_of("load,unit\n1,W\n1,kWh\n", [POWER])


@pytest.mark.parametrize("bad", ["-5", "99999", "#VALUE!"])
def test_one_impossible_reading_is_left_out_and_many_are_refused(table_of, bad):
    table = table_of("load,x\n" + "2,a\n" * 10 + f"{bad},a\n", [POWER])
    assert np.isnan(table.numbers["load"]).tolist() == [False] * 10 + [True]
    assert table.reading.left_out == {"with an impossible load": 1}
    with pytest.raises(UserError, match=r"line 12: load .* as 3 of 13 readings are"):
        table_of("load,x\n" + "2,a\n" * 10 + f"{bad},a\n" * 3, [POWER])


@pytest.mark.parametrize(
    ("header", "first", "second", "ends"),
    [
        ("Gerätezeitstempel", "13-03-2025 00:00", "13-03-2025 23:45", False),
        ("", "2025-03-13 00:00", "2025-03-13 23:45", False),
        ("Datum,Uhrzeit", "13.03.2025,00:00", "13.03.2025,23:45", False),
        ("Date,End,Start", "3/13/25,12:15 AM,12:00 AM", "3/13/25,12:00 AM,11:45 PM", False),
        ("Date,Interval", "2025-03-13,00:00-00:15", "2025-03-13,23:45-24:00", False),
        (
            "Delivery Date,Delivery Hour,Delivery Interval",
            "03/13/2025,1,1",
            "03/13/2025,24,4",
            False,
        ),
        ("Date,Hour Ending,Interval", "03/13/2025,01:00,1", "03/13/2025,24:00,4", False),
        ("Settlement Date,Settlement Period", "2025-03-13,1", "2025-03-13,96", False),
        ("Year,Month,Day,Hour,Minute", "2025,3,13,0,0", "2025,3,13,23,45", False),
        ("TIMESTAMP", "202503130000", "202503132345", False),
        ("SETTLEMENTDATE", "2025/03/13 00:00:00", "2025/03/13 23:45:00", True),
        ("Interval End", "2025-03-13T00:00", "2025-03-13T23:45", True),
    ],
)
def test_times_in_parts(table_of, header, first, second, ends):
    stamps = timestamps(table_of(f"{header},price\n{first},1\n{second},2\n", [TIME, PRICE]))
    assert stamps.clock.astype("datetime64[m]").astype(str).tolist() == [
        "2025-03-13T00:00",
        "2025-03-13T23:45",
    ]
    assert stamps.ends == ends


def test_the_hour_that_comes_twice_is_flagged(table_of):
    text = "Date,Hour,Repeated Hour Flag,price\n11/03/2024,2,N,1\n11/03/2024,2,Y,1\n11/03/2024,24,N,1\n"
    with pytest.raises(UserError, match="--date-order"):
        timestamps(table_of(text, [TIME, PRICE]))
    stamps = timestamps(table_of(text, [TIME, PRICE], date_order="month-first"))
    assert stamps.repeated.tolist() == [False, True, False]
    assert str(stamps.clock[1])[:16] == "2024-11-03T01:00"


def test_parts_in_another_language_are_named(table_of):
    named = {"date": "Päivä", "hour": "Tunti"}
    table = table_of(
        "Luotu,Päivä,Tunti,price\n1.1.2020,13.3.2025,5,1\n", [TIME, PRICE], columns=named
    )
    assert str(timestamps(table).clock[0])[:16] == "2025-03-13T05:00"


def test_a_wide_table_is_read_as_a_long_one(table_of):
    hours = Column("load", "number", across=Across(r"\d\d?:\d\d", "time"))
    table = table_of("Date,00:00,12:00,Total\n2025-03-13,1,2,3\n2025-03-14,4,5,9\n", [TIME, hours])
    assert table.numbers["load"].tolist() == [1, 2, 4, 5]
    assert (
        np.diff(timestamps(table).clock).astype("timedelta64[h]").astype(int).tolist() == [12] * 3
    )

    quiz = [
        Column("name"),
        Column("item"),
        Column("mark", "number", across=Across(r"(Q\d) /1", "item")),
    ]
    table = table_of("Name,Q1 /1,Q2 /1\na,1,0\nb,0,1\n", quiz)
    assert table.texts["item"].values == ["Q1", "Q2"]
    assert table.texts["name"].codes.tolist() == [0, 0, 1, 1]
    with pytest.raises(UserError, match=r"line 3: mark 'x'.*column 'Q2 /1'"):
        table_of("Name,Q1 /1,Q2 /1\na,1,0\nb,0,x\n", quiz)


@pytest.mark.parametrize("names", ["add..mul", "add,sub,mul", "add,sub..mul"])
def test_the_columns_of_a_wide_table_can_be_named(table_of, names):
    wanted = [Column("mark", "number", across=Across(r"q\d", "question")), Column("question")]
    table = table_of("who,add,sub,mul,all\na,1,0,1,2\n", wanted, columns={"mark": names})
    assert table.texts["question"].values == ["add", "sub", "mul"]
    assert table.numbers["mark"].tolist() == [1, 0, 1]


def test_a_heading_that_is_ruled_out_is_no_part_of_a_time(table_of):
    table = table_of("date,time taken\n2024-03-01,1:45\n", [Column("time", "time", unless="taken")])
    assert str(timestamps(table).clock[0]) == "2024-03-01T00:00:00.000"


@pytest.mark.parametrize(
    ("header", "found"),
    [
        ("a,b,c", ("long", True)),
        ("a,x,y", ("pair", True)),
        ("a,z", ("pair", False)),
        ("a,z,w", ("long", False)),
        ("y,z", ("long", False)),
    ],
)
def test_a_table_is_of_the_kind_that_fits_or_else_of_the_nearest(tmp_path, header, found):
    (tmp_path / "t.csv").write_text(f"{header}\n1,2\n")
    kinds = {"long": [*map(Column, "abc")], "pair": [*map(Column, "ax")]}
    assert kind_of_table(tmp_path / "t.csv", kinds) == found


def test_a_few_faulty_rows_are_left_out_and_many_are_refused(table_of):
    table = table_of("price\n" + "1\n" * 100, [PRICE])
    table.leave_out_few(np.arange(100) >= 98, "that are odd", "it is odd.")
    assert table.notes == ["Left out 2 row(s) of t.csv that are odd, first on line 100."]
    with pytest.raises(UserError, match=r"line 99: it is odd\. There are 3 such rows in 100"):
        table.leave_out_few(np.arange(100) >= 97, "that are odd", "it is odd.")
