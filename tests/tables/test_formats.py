"""A table reads the same whatever holds it."""

import csv
import gzip
import io
import json
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlapps.data import data_files
from rlapps.errors import UserError
from rlapps.tables import delimited
from rlapps.tables.cells import splittings
from rlapps.tables.columns import Column
from rlapps.tables.reader import read_table
from rlapps.tables.text import open_text
from rlapps.tables.timestamps import timestamps

COLUMNS = [
    Column("time", "time"),
    Column("name"),
    Column("price", "number"),
    Column("sold", "flag"),
]
HEADINGS = ["Time", "Name", "Price", "Sold"]


def as_csv(rows, separator=",", mark=".", quoting=csv.QUOTE_MINIMAL, dates="%Y-%m-%d %H:%M"):
    out = io.StringIO()
    spelled = [(t.strftime(dates), n, repr(p).replace(".", mark), s) for t, n, p, s in rows]
    csv.writer(out, delimiter=separator, quoting=quoting).writerows([HEADINGS, *spelled])
    return out.getvalue()


def frame(rows):
    return pd.DataFrame(rows, columns=HEADINGS)


def written(path, contents):
    path.write_bytes(contents)
    return path


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def parts(folder, rows):
    for i, row in enumerate(rows):
        pq.write_table(pa.table(frame([row])), folder / f"part-{i}.parquet")
    (folder / "_SUCCESS").touch()
    return folder


def database(path, rows):
    with closing(sqlite3.connect(path)) as connection:
        frame(rows).to_sql("sales", connection, index=False)
    return f"sqlite:///{path}"


def objects(rows):
    return [dict(zip(HEADINGS, (str(t), *rest), strict=True)) for t, *rest in rows]


WAYS = {
    "csv": lambda f, r: written(f / "t.csv", as_csv(r).encode()),
    "all quoted": lambda f, r: written(f / "t.csv", as_csv(r, quoting=csv.QUOTE_ALL).encode()),
    "German Excel": lambda f, r: written(
        f / "t.csv", as_csv(r, ";", ",", dates="%d.%m.%Y %H:%M").encode("cp1252")
    ),
    "Unicode text": lambda f, r: written(f / "t.txt", as_csv(r, "\t").encode("utf-16")),
    "title and footer": lambda f, r: written(
        f / "t.csv", f"Sales report\n\n{as_csv(r)}\nSource: our own shop\n".encode("utf-8-sig")
    ),
    "gzip": lambda f, r: written(f / "t.csv.gz", gzip.compress(as_csv(r).encode())),
    "zip": lambda f, r: zipped(f / "t.zip", **{"a/t.csv": as_csv(r), "__MACOSX/a/._t.csv": "x"}),
    "only sheet": lambda f, r: workbook(f / "t.xlsx", Sales=[["Sales"], [], HEADINGS, *r]),
    "named sheet": lambda f, r: f"{workbook(f / 't.xlsx', A=[[1]], Q1=[HEADINGS, *r])}#q1",
    "JSON Lines": lambda f, r: written(
        f / "t.jsonl", "\n".join(map(json.dumps, objects(r))).encode()
    ),
    "JSON": lambda f, r: written(f / "t.json", json.dumps(objects(r), indent=1).encode()),
    "Parquet": lambda f, r: written(f / "t.parquet", frame(r).to_parquet()),
    "Parquet parts": parts,
    "SQL table": lambda f, r: f"{database(f / 't.db', r)}#Sales",
    "SQL query": lambda f, r: f"{database(f / 't.db', r)}#SELECT * FROM sales WHERE 'a%' <> ':b'",
    "pandas": lambda f, r: frame(r).set_index("Time").astype({"Name": "category"}),
    "Polars": lambda f, r: pl.from_pandas(frame(r)).lazy(),
    "Arrow": lambda f, r: pa.table(frame(r)),
}
NAMES = st.sampled_from(["NA", "none", "1.10", "[US] Spring", "007", "Café €5", "{x}", "Total"])
NAMES |= st.text('ab ,;"\n\t|éß', min_size=1).filter(lambda text: text.strip() == text)
TIMES = st.datetimes(pd.Timestamp("1990"), pd.Timestamp("2050")).map(
    lambda time: time.replace(second=0, microsecond=0, fold=0)
)
PRICES = st.integers(-(10**9), 10**9).map(lambda cents: cents / 100)


def read(data):
    with data_files(data) as (path,):
        table = read_table(path, COLUMNS)
    codes, names = table.texts["name"]
    columns = timestamps(table).clock, np.array(names)[codes], table.numbers["price"]
    return list(zip(*(c.tolist() for c in (*columns, table.flags["sold"])), strict=True))


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=12)
@given(st.lists(st.tuples(TIMES, NAMES, PRICES, st.booleans()), min_size=1, max_size=12))
def test_a_table_written_in_any_way_reads_back_equal(tmp_path_factory, way, rows):
    assert read(WAYS[way](tmp_path_factory.mktemp("way"), rows)) == rows


@given(
    st.lists(st.tuples(TIMES, NAMES, PRICES, st.booleans()), min_size=1, max_size=30),
    st.integers(100, 400),
)
def test_where_a_block_ends_changes_nothing(tmp_path_factory, rows, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        assert read(WAYS["csv"](tmp_path_factory.mktemp("way"), rows)) == rows


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zürich;5 €;„so“", "cp1252"),
        ("Algebra \x81\x9d é", "latin-1"),
        ("東京,é", "utf-8"),
        ("東京,é😀", "utf-16"),
        ("a" * 70_000 + "é", "cp1252"),
        ("a" * 70_000 + "é", "utf-8"),
        ("a" + "я" * 70_000, "utf-8"),
        ("charset=utf-8,é", "cp1252"),
    ],
    ids=lambda value: value[-8:],
)
def test_text_comes_back_as_it_was_written(tmp_path, text, encoding):
    with open_text(written(tmp_path / "t.csv", text.encode(encoding))) as file:
        assert file.read() == text


def test_folders_of_a_partitioned_table_are_a_column(tmp_path):
    for name, price in (("1.10", 1), ("NA", 2.5)):
        (folder := tmp_path / f"name={name}").mkdir()
        pq.write_table(pa.table({"price": [price]}), folder / "0.parquet")
    table = read_table(tmp_path, COLUMNS[1:3])
    assert (table.texts["name"].values, table.numbers["price"].tolist()) == (
        ["1.10", "NA"],
        [1, 2.5],
    )


def test_a_matrix_comes_from_a_workbook_too(tmp_path):
    path = workbook(tmp_path / "t.xlsx", A=[[None, "x", "y"], ["a", 1, 2.5]])
    ((_, lines),) = splittings(path, 2**20)
    assert [line.cells for line in lines] == [["", "x", "y"], ["a", "1", "2.5"]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda f: workbook(f / "t.xlsx", A=[[1]], B=[[2]]), r'A, B. Name one, as in "t.xlsx#A"'),
        (lambda f: f"{workbook(f / 't.xlsx', Sales=[[1]])}#Sale", "Did you mean Sales"),
        (lambda f: written(f / "t.xlsx", b"name,price"), "cannot be read as a workbook"),
        (lambda f: zipped(f / "t.zip", a="1", b="2"), "several files: a, b"),
        (lambda f: written(f / "t.zip", b"name,price"), "cannot be unpacked"),
        (lambda f: written(f / "t.gz", gzip.compress(b"name,price\n" * 99)[:-9]), "is damaged"),
        (lambda f: written(f / "t.parquet", b"PAR1 and no more"), "is damaged"),
        (lambda f: f, "no Parquet files"),
        (lambda f: f / "t.csv", "no data file"),
        (lambda f: f"sqlite:///{f}/t.db#sales", "There is no database at"),
        (lambda f: database(f / "t.db", []), "Add a table or a query.*has: sales"),
        (lambda f: f"{database(f / 't.db', [])}#sale", "Did you mean sales"),
        (
            lambda f: f"{database(f / 't.db', [])}#WITH x AS (SELECT 1) DELETE FROM sales",
            "readonly",
        ),
        (lambda f: {"name": [1]}, "Data cannot be a dict"),
    ],
)
def test_a_container_that_cannot_be_read_says_why(tmp_path, make, cause):
    with pytest.raises(UserError, match=cause):
        read(make(tmp_path))


def test_what_unpacks_to_too_much_is_refused(tmp_path):
    path = written(tmp_path / "t.txt.gz", gzip.compress(b"." * 2**22))
    with pytest.raises(UserError, match="limit of 1 MB"), open_text(path, 2**20) as file:
        file.read()
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "name", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(UserError, match="reaches to XFD1000000"):
        read(tmp_path / "far.xlsx")
