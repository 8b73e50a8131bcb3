"""What the files of markets and utilities leave unsaid, and which of their rows count."""

import re
from typing import NamedTuple

import numpy as np

from rlapps.api import Booleans, Column
from rlapps.api.tables import DateOrder, Table, Unit, has_word, words
from rlapps_power.series.quantities import price_unit


class Publisher(NamedTuple):
    headings: tuple[str, ...] = ()  # A pattern for each that its files have.
    date_order: DateOrder | None = None
    zone: str = ""
    price_unit: str = ""


_PUBLISHERS = {
    "ENTSO-E": Publisher(("mtu",), "day-first"),
    "ERCOT": Publisher(
        ("delivery ?date", "settlement ?point ?price"), "month-first", "America/Chicago", "$/MWh"
    ),
    # Market time is UTC+10 all year, as in Brisbane.
    "AEMO": Publisher(
        ("settlement ?date", "rrp|scheduled demand"), "day-first", "Australia/Brisbane", "AUD/MWh"
    ),
    "Green Button": Publisher(("^type$", "^date$", "^start time$", "^end time$"), "month-first"),
}


def _other(role: str, *patterns: str) -> Column:
    return Column(role, patterns=patterns, required=False)


BESIDE = (
    Column(
        "location",
        also=("region", "region id", "settlement point", "settlement point name"),
        required=False,
        single=True,
        unless="^location$",  # Anywhere else, that could be a remark.
    ),
    _other("currency"),
    _other("sequence"),
    _other("settlement point type"),
    _other("intervention"),
)
# Rows that repeat a time with a price other than the market's main one.
_SECOND_PRICES = {
    "sequence": (".*sequence 2", "of a second auction"),
    "settlement point type": ("lz ?(dc)?ew", "with a load zone's energy-weighted price"),
    "intervention": ("1( 0)?", "of an intervention run"),
}


def publisher_of(table: Table) -> Publisher:
    def has(pattern: str) -> bool:
        return any(has_word(heading, pattern) for heading in table.layout.headings)

    return next((p for p in _PUBLISHERS.values() if all(map(has, p.headings))), Publisher())


def main_rows(table: Table) -> Booleans:
    """--where can choose the second prices instead."""
    kept = np.ones(len(table), bool)
    for role, (pattern, why) in _SECOND_PRICES.items():
        if role in table.texts:
            codes, values = table.texts[role]
            second = np.array([bool(re.fullmatch(pattern, words(v))) for v in values])[codes]
            if (kept & ~second).any():
                table.leave_out(kept & second, why)
                kept &= ~second
    return kept


def unit_of_prices(table: Table, role: str) -> Unit | None:
    """ENTSO-E heads every zone's prices with EUR, and gives the true currency beside each."""
    unit = table.units.get(role)
    if not unit and (unit := price_unit(publisher_of(table).price_unit)):
        table.numbers[role] *= unit.factor
    if unit and "currency" in table.texts:
        codes, values = table.texts["currency"]
        named = np.array([v.upper() if re.fullmatch("[A-Za-z]{3}", v) else "" for v in values])
        if first := next(filter(None, named), ""):
            both = " and ".join(sorted({*named} - {""}))
            cause = f"the prices are in {both}. Convert them to one currency."
            table.refuse(~np.isin(named, ["", first])[codes], cause, "currency")
            unit = unit._replace(name=re.sub(".*/", f"{first}/", unit.name))
    return unit
