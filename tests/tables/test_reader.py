import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlapps.errors import UserError
from rlapps.tables.columns import Column
from rlapps.tables.reader import read_table

COLUMNS = [
    Column("unit name", also=("id",)),
    Column("price", "number"),
    Column("sold", "flag", required=False),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(contents):
        path = tmp_path_factory.mktemp("table") / "t.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_table(path, COLUMNS)

    return read


def names(table):
    codes, values = table.texts["unit name"]
    return [values[code] for code in codes]


@pytest.mark.parametrize(
    "contents",
    [
        "unit name,price\na,1234.5\nNA,-0.25\n",
        "\ufeffUnit_Name;PRICE [EUR]\r\na;1.234,5\r\nNA;-0,25\r\n",
        "Prices, by unit\n\nprice\tnote\tID\n1 234,5\t\ta\n\n\t\t\n\u22120,25\tx\tNA",
        'sep=,\n"UnitName", "Price ($)",\n a , "$1,234.50",\nNA,(0.25),,\n',
        "id | price\na | 1.2345E+03\nid | price\nNA | -25%\n   \n",
        "id   price\na    1234.5\nNA   -1/4\n",
        "id,price\ra,1234.5\rNA,-.25\r",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, contents):
    table = read(contents)
    assert names(table) == ["a", "NA"]
    assert table.numbers["price"].tolist() == [1234.5, -0.25]


@pytest.mark.parametrize("cell", ["3 0", "3  0", "3 \t 000"])
def test_two_numbers_in_a_cell_are_not_run_together(read, cell):
    with pytest.raises(UserError, match="is not a number"):
        read(f"id,price\na,{cell}\n")


texts = st.text('ab ,;"\n\t=é', min_size=1).filter(lambda text: text.strip() == text)


@given(st.lists(st.tuples(texts, st.floats(-1e9, 1e9)), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_reads_back(read, rows, separator):
    import io

    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("id", "price"), ("first", 0.5), *rows])
    table = read(out.getvalue())
    assert list(zip(names(table), table.numbers["price"], strict=True))[1:] == rows


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "is empty"),
        ("a,1\nb,2\n", "has no header.*unit name, price"),
        ("id,price\n\n", "no rows"),
        ("Title\nid,cost\na,1\n", "line 2: there is no column for price.*'cost'"),
        ("id,price,Price\na,1,2\n", "line 1: 'price' and 'Price'"),
        ('Title\nid,price\n"two\nlines",1\n\nb,ten\n', "line 6: price 'ten' is not a number"),
        ("id,price\na,1\nb,inf\n", "line 3: price 'inf' is not a number"),
        ("id,price\na,(-5)\n", "line 2: price .* is not a number"),
        ("id,price\na,1 5\n", "line 2: price '1 5' is not a number"),
        ("id,price\na,1\nb,0,5\n", "line 3: it has 3 cells, and the header has 2"),
        ("id,price\na,1,2,3,4,5,6,7,8\n", "line 2: it has 9 cells"),
        ("id;price\na;5\nb;1.250\n", "line 3: price '1.250' is ambiguous. Write 1250 or 1.2500"),
        ('id,price\na,"1,250"\n', "line 2: price '1,250' is ambiguous"),
        ("id;price\na;0,5\nb;0.25\n", "line 3: .*other numbers have ','"),
        ('id,price\na,1\n"b\nc,3\n', "line 3: a quote is opened"),
        ("id,price,sold\na,1,maybe\n", "line 2: sold is 'maybe'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not text"),
    ],
)
def test_a_fault_is_named_with_its_line(read, contents, cause):
    with pytest.raises(UserError, match=cause):
        read(contents)


def test_one_telling_number_settles_the_rest_of_the_file(read):
    assert read("id;price\na;1.250\nb;0,5\n").numbers["price"].tolist() == [1250, 0.5]
    assert read("id;price\na;1.250\nb;0.5\n").numbers["price"].tolist() == [1.25, 0.5]


def test_empty_cells_and_flags(read):
    table = read("id,price,sold\na,,Yes\nb,2\nc,3,0\n")
    assert np.isnan(table.numbers["price"][0])
    assert table.flags["sold"].tolist() == [True, False, False]
