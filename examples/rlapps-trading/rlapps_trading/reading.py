"""A price export, checked for the faults that would spoil a backtest."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlapps.api import Column, Floats, Integers, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import MISSING, Table, choice_of_series, timestamps, words
from rlapps_trading.operations import DAYS, PRICES
from rlapps_trading.options import Options
from rlapps_trading.periods import LEAST_TO_FIT, own_start, require_test
from rlapps_trading.prices import Prices, periods_a_year, spelled
from rlapps_trading.splits import split_factors

MAX_PRICES = 50_000

_ADJUSTED = r"(adj(usted)? ?(clos(e|ing)|price)|close ?adj).*"
_FOREIGN = (  # Whoever writes these puts the day first.
    "schluss|schlusskurs|zuletzt|clôture|dernier|cierre|[uú]ltimo|chiusura|slotkoers|laatste"
    "|zamkni[eę]cie|ostatnio"
)
_EMPTY = (*MISSING, ".")
_COLUMNS = (
    Column("date", "time", unless="hour|period|interval"),
    Column(
        "price",
        "number",
        patterns=(_ADJUSTED, "close", "close ?(last|price)|closing ?price", _FOREIGN),
        also=("last", "last price", "nav", "value"),
        missing=_EMPTY,
        within=PRICES,
    ),
    Column("open", also=("eröffn", "apertura", "ouv", "abertura", "otwarcie"), required=False),
    Column("volume", also=("vol", "volumen", "wolumen"), required=False),
    # It settles the decimal mark of prices such as 10,074.
    Column(
        "change",
        "number",
        patterns=("(change|var|variation)?",),
        fits=lambda cells: all(cell.endswith("%") for cell in cells),
        required=False,
        missing=_EMPTY,
    ),
)
_GLITCH = np.log(20)


def _drop_glitches(table: Table, rows: Integers) -> None:
    """A price that is twenty times off for one day."""
    moves = np.diff(np.log(table.numbers["price"][rows]))
    wild = (moves[:-1] * moves[1:] < 0) & (np.minimum(abs(moves[:-1]), abs(moves[1:])) > _GLITCH)
    table.drop_impossible("price", np.isin(np.arange(len(table)), rows[1:-1][wild]))


def _rows_in_order(table: Table, days: Floats) -> Integers:
    """Oldest first, without rows that have no price or that only repeat another."""
    closes = table.numbers["price"]
    priced = ~np.isnan(closes)
    if blank := int((~priced).sum()) - table.reading.left_out["with an impossible price"]:
        table.reading.left_out["with no price"] += blank
    table.refuse(priced & np.isnan(days), "it has a price, but no date.", "date")
    outside = priced & ((days < DAYS[0]) | (days > DAYS[1]))
    table.refuse(outside, "the year must be 1800 to 2199.", "date")
    rows = np.flatnonzero(priced)[np.argsort(days[priced], kind="stable")]
    repeated = np.diff(days[rows], prepend=-np.inf) == 0
    for row in rows[repeated & (np.diff(closes[rows], prepend=0) != 0)]:
        way = choice_of_series(replace(table, lines=table.lines[rows]), days[rows])
        way = way or " Give one asset, with one price a day."
        raise table.fault(row, f"{spelled(days[row])} has two prices.{way}")
    table.reading.left_out["that repeat another"] += int(repeated.sum())
    rows = np.delete(rows, repeated)
    _drop_glitches(table, rows)
    return rows[~np.isnan(closes[rows])]


def _refuse_gaps(table: Table, rows: Integers, days: Floats, allowed: int | None) -> None:
    steps = np.diff(days)
    for i in np.flatnonzero(steps > (allowed or max(15, 3 * np.median(steps)))):
        raise table.fault(
            rows[i + 1],
            f"there is no price between {spelled(days[i])} and {spelled(days[i + 1])}. Fill the "
            f"gap, or hold through it with --option max_gap_days={steps.max():.0f}.",
        )


def read_prices(path: Path, options: Options) -> Prices:
    # yfinance has two more rows of headings under its header.
    table = read_table(path, _COLUMNS, footer=r"ticker$|date$|\*")
    for role in {"open", "volume"} & table.texts.keys():  # They are parsed only if they are needed.
        table.describe(role, kind="number")
    heading = table.heading("price")
    adjusted = bool(re.fullmatch(_ADJUSTED, words(heading)))
    foreign = re.fullmatch(_FOREIGN, words(heading))
    times = timestamps(table, "date", date_order="day-first" if foreign else None)
    dates = times.clock.astype("datetime64[D]")
    days = np.where(np.isnat(dates), np.nan, dates.astype(float))
    rows = _rows_in_order(table, days)
    if not 2 <= len(rows) <= MAX_PRICES:
        raise UserError(f"{path} has {len(rows):,} price(s), and must have 2 to {MAX_PRICES:,}.")
    table.describe_times(dates[rows])
    days, closes = days[rows], table.numbers["price"][rows]
    _refuse_gaps(table, rows, days, options.max_gap_days)
    closes = closes / split_factors(table, rows, days, closes, options.splits, adjusted)
    notes = [f"Prices are from the column {shown(heading)}."]
    if not adjusted:
        notes.append("Unless it counts dividends, holding the asset earns more than is shown.")
    if dropped := len(table) - len(rows):
        notes.append(f"{dropped:,} row(s) had no price, or repeated another.")
    return Prices(days, closes, (" ".join(notes), *table.notes))


def read(options: Options, data: Sequence[Path]) -> list[str]:
    prices = read_prices(data[0], options)
    count, frequency = len(prices.days), periods_a_year(prices.days)
    notes = [f"There are {count:,} prices, or {frequency:.0f} a year.", *prices.notes]
    try:
        require_test(prices.days, own_start(prices, options), LEAST_TO_FIT)
    except UserError as error:
        notes.append(f"This is not yet enough to train on. {error}")
    return notes
