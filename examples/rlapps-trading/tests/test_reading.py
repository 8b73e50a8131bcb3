from datetime import date, timedelta

import numpy as np
import pytest

from rlapps.api import UserError
from rlapps.api.commands import data_files
from rlapps_trading.options import Options
from rlapps_trading.prices import periods_a_year
from rlapps_trading.reading import read_prices

DAYS, CLOSES = [18319, 18320, 18323], [1273.52, 1273.36, 1298.81]  # From 2020-02-27.
LAYOUTS = {
    "nasdaq": "Date, Close/Last, Volume, Open\n03/02/2020, $1298.81, 85, $1\n02/28/2020, $1273.36, 10, $1\n02/27/2020, $1273.52, 80, $1\n",
    "yahoo": "Date,Open,Close,Adj Close,Volume\n2020-02-27,1,9,1273.52,8\n2020-02-28,1,9,1273.36,8\n2020-02-29,null,null,null,null\n2020-03-02,1,9,1298.81,8\n",
    "yahoo-page": 'Date\tClose*\tAdj Close**\nMar 02, 2020\t9\t1,298.81\nFeb 28, 2020\t9\t1,273.36\nFeb 27, 2020\t9\t1,273.52\n',
    "yfinance": "Price,Close,High\nTicker,X,X\nDate,,\n2020-02-27 00:00:00+09:00,1273.52,1\n2020-02-28 00:00:00+09:00,1273.36,1\n2020-03-02 00:00:00+09:00,1298.81,1\n",
    "stooq": "Data,Otwarcie,Zamkniecie\n2020-02-27,1,1273.52\n2020-02-28,1,1273.36\n2020-03-02,1,1298.81\n",
    "stooq-bulk": "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nX.US,D,20200227,000000,1273.52\nX.US,D,20200228,000000,1273.36\nX.US,D,20200302,000000,1298.81\n",
    "spreadsheet": "My fund\n\nDATE;Adjusted close\n28.02.2020;1.273,36\n;\n27.02.2020;1.273,52\n28.02.2020;1.273,36\n02.03.2020;1.298,81\n",
    "investing": '\ufeff"Date","Price","Vol.","Change %"\n"03/02/2020","1,298.81","85.35M","2.00%"\n"02/28/2020","1,273.36","","-0.01%"\n"02/27/2020","1,273.52","1.2K","1%"\n',
    "investing-german": '"Datum","Zuletzt","Eröffn."\n"02.03.2020","1.298,81","1,00"\n"28.02.2020","1.273,36","1,00"\n"27.02.2020","1.273,52","1,00"\n',
    "investing-spanish": '"Fecha","Último","Vol.","% var."\n"02.03.2020","1.298,81","10,36M","2,00%"\n"28.02.2020","1.273,36","","-0,01%"\n"27.02.2020","1.273,52","1,50K","0%"\n',
    "french-months": "Date;Clôture\n27 févr. 2020;1 273,52\n28 févr. 2020;1 273,36\n2 mars 2020;1 298,81\n",
    "currency": "Date,Close ($),Adj Close ($)\n2020-02-27,9,1273.52\n2020-02-28,9,1273.36\n2020-03-02,9,1298.81\n*Adjusted for splits.\n",
    "title": "Adjusted closing prices;\nDate;Close\n27.02.2020;1273,52\n28.02.2020;1273,36\n02.03.2020;1298,81\n",
    "yfinance-adjusted": "Price,Adj Close,Close\nTicker,X,X\nDate,,\n2020-02-27,1273.52,9\n2020-02-28,1273.36,9\n2020-03-02,1298.81,9\n",
}  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def from_text(text, columns=None, where=None, date_order=None, **options):
        (tmp_path / "prices.csv").write_text(text, "utf-8")
        with data_files(tmp_path / "prices.csv", columns, where, date_order) as (path,):
            return read_prices(path, Options(**options))

    return from_text


def daily(closes, heading="Close"):
    rows = (f"{date(2020, 1, 1) + timedelta(i)},{close}\n" for i, close in enumerate(closes))
    return f"Date,{heading}\n" + "".join(rows)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_exports_give_the_same_prices(read, layout):
    prices = read(LAYOUTS[layout])
    assert (prices.days.tolist(), prices.closes.tolist()) == (DAYS, CLOSES)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("2020-01-02,10\n2020-01-03,11\n2020-01-02,12", "line 4: 2020-01-02 has two prices"),
        ("2020-01-02,10\n2020-01-03,0", "line 3: price 0 is impossible"),
        ("2020-01-02,10\n,11", "line 3: it has a price, but no date"),
        ("01/02/2020,10\n01/03/2020,11", "day or the month first.*--date-order"),
        ("2020-01-02,null\n2020-01-03,null", "has 0 price"),
        (
            "2020-01-01,9\n2020-01-02,9\n2020-01-03,9\n2020-03-03,9",
            "line 5: there is no price between 2020-01-03 and 2020-03-03.*max_gap_days=60",
        ),
    ],
)
def test_a_fault_is_named_with_its_line(read, rows, message):
    with pytest.raises(UserError, match=message):
        read(f"Date,Close\n{rows}\n")


def test_options_settle_what_the_file_leaves_open(read):
    text = "Date,Close,Bid\n01/02/2020,9,5\n01/03/2020,9,6\n01/04/2020,9,7\n03/04/2020,9,8\n"
    prices = read(text, date_order="month-first", max_gap_days=60, columns={"price": "bid"})
    assert (np.diff(prices.days).tolist(), prices.closes.tolist()) == ([1, 1, 60], [5, 6, 7, 8])
    with pytest.raises(UserError, match=r"has 'observation_date', 'SP500'.*--column price=NAME"):
        read("observation_date,SP500\n2020-01-02,9\n2020-01-03,9\n")


@pytest.mark.parametrize(("ratio", "spelled"), [(2, "2"), (7, "7"), (1.5, "1.5"), (0.1, "1/10")])
def test_a_split_is_caught_and_its_advice_undoes_it(read, ratio, spelled):
    rng = np.random.default_rng(0)
    true, place = 50 * np.cumprod(1 + rng.normal(0, 0.01, 30)), 19
    text = daily(true * np.where(np.arange(30) < place, ratio, 1))
    with pytest.raises(UserError, match=f"line 21.* splits=2020-01-20:{spelled}\\. If"):
        read(text)
    assert read(text, splits=f"2020-01-20:{spelled}").closes == pytest.approx(true)
    with pytest.raises(UserError, match="shows no split"):
        read(daily(true), splits=f"2020-01-20:{spelled}")


def test_a_real_crash_can_be_kept(read):
    closes = [100, 101, 100, 48, 49, 48]
    assert read(daily(closes), splits="2020-01-04:1").closes.tolist() == closes
    assert read(daily(closes, "Adj Close")).closes.tolist() == closes
    assert read(daily([100, 101, 100, 79, 80])).closes[3] == 79


@pytest.mark.parametrize("word", ["none", "None", None])
def test_one_word_says_that_there_are_no_splits(read, word):
    closes = [100, 101, 100, 200, 201, 200, 400, 401]
    with pytest.raises(UserError, match="--option splits=none"):
        read(daily(closes))
    assert read(daily(closes), splits=word).closes.tolist() == closes


def test_a_jump_is_no_split_if_it_is_rounding_or_was_traded(read):
    coin = [0.1] * 9 + [0.2, 0.2, 0.1, 0.2, 0.3, 0.3]
    assert read(daily(coin)).closes.tolist() == coin
    calm, heading = ["100,100,1M", "101,100,1M"] * 3, "Close,Open,Volume"
    for day in ("50,99,2M", "50,51,20M"):
        assert read(daily([*calm, day], heading)).closes[-1] == 50
    with pytest.raises(UserError, match="as in a split"):
        read(daily([*calm, "50,51,3M"], heading))


@pytest.mark.parametrize("bad", ["-9999", "0", "1e9", "#VALUE!"])
def test_one_impossible_price_is_left_out(read, bad):
    assert read(daily([100, 101, bad, 102, 101])).closes.tolist() == [100, 101, 102, 101]


def test_several_tickers_are_listed(read):
    text = "Date,Symbol,Close\n" + "".join(
        f"2020-01-0{day},{name},{price + day}\n"
        for name, price in (("AAA", 50), ("BBB", 90))
        for day in (1, 2, 3)
    )
    with pytest.raises(UserError, match=r"'Symbol' has 'AAA', 'BBB'.*--where Symbol=AAA"):
        read(text)
    assert read(text, where={"symbol": "bbb"}).closes.tolist() == [91, 92, 93]


def test_the_change_settles_the_decimal_mark_and_the_language_the_date(read):
    prices = read(
        'Date,Dernier,Variation %\n03/02/2020,"10,074","0,14%"\n02/02/2020,"10,060","0,00%"\n'
    )
    assert (prices.days.tolist(), prices.closes.tolist()) == ([18294, 18295], [10.06, 10.074])


def test_the_order_of_rows_and_repeated_ones_do_not_matter(read):
    rng = np.random.default_rng(0)
    for _ in range(10):
        closes = (50 + rng.random(rng.integers(2, 40))).round(2)
        header, *rows = daily(closes).splitlines()
        mixed = rng.permutation([*rows, *rng.choice(rows, 3), ""])
        assert read("\n".join([header, *mixed])).closes.tolist() == closes.tolist()


def test_periods_a_year_follow_from_the_dates():
    months = np.arange("2000-01", "2020-02", dtype="datetime64[M]").astype("datetime64[D]")
    assert periods_a_year(months.astype(float)) == pytest.approx(12)
    assert periods_a_year(np.arange(0, 700, 7.0)) == pytest.approx(52.18, abs=0.01)
