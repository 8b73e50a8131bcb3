"""Dates and times as people, devices and spreadsheets write them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.tables.dates import CLOCK, readings
from rlapps.tables.source import DateOrder, choices_of
from rlapps.tables.table import Table, Texts

_PARTS = rf"(?i)^(?P<day>.*?)(?:[\s,T]+{CLOCK})?$"
ORDER_ADVICE = "Add --date-order day-first or --date-order month-first."
_DAY_MS = 86_400_000
_SPREADSHEET_EPOCH = 25_569  # The serial number of 1970-01-01.


class Times(NamedTuple):
    """A column of times."""

    clock: NDArray[np.datetime64]  # As written, in milliseconds; NaT for an empty cell.
    offset_minutes: NDArray[np.float64]  # Ahead of UTC; NaN where the cell does not say.

    @property
    def utc(self) -> NDArray[np.datetime64]:
        """A time with no offset is taken as it stands."""
        ahead = np.nan_to_num(self.offset_minutes).astype("timedelta64[m]")
        result: NDArray[np.datetime64] = self.clock - ahead
        return result


def _numbers(texts: Any) -> NDArray[np.float64]:
    filled = pc.if_else(pc.equal(texts, ""), "0", pc.replace_substring(texts, ",", "."))
    return np.asarray(filled.cast(pa.float64()))


def _offset(zone: str) -> float:
    if found := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return (int(found[2]) * 60.0 + int(found[3] or 0)) * (-1 if found[1] == "-" else 1)
    return 0.0 if zone else np.nan


def iso_times(texts: Any) -> Times | None:
    """Quick, for what programs write: an Arrow array in ISO 8601, all in UTC or with no offset."""
    utc = any(pc.all(pc.ends_with(texts, ending)).as_py() for ending in ("Z", "+00:00"))
    try:
        texts[:10].cast(pa.timestamp("ns", "UTC" if utc else None))  # Failing on all is slow.
        moments = texts.cast(pa.timestamp("ns", "UTC" if utc else None))
    except pa.ArrowInvalid:
        return None
    clock = np.asarray(moments).astype("datetime64[ms]")
    return Times(clock, np.full(len(clock), 0.0 if utc else np.nan))


def read_times(
    table: Table,
    role: str,
    order: DateOrder | None = None,
    advice: str = ORDER_ADVICE,
    texts: Texts | None = None,
    usual: DateOrder | None = None,
) -> Times:
    """A text column, or `texts` made from it. `advice` ends the message for an unclear order.

    The order is `order`, or that of --date-order, or that of the first date that reads only one
    way, or `usual`. Bare numbers are Unix times, or a spreadsheet's serial days.
    """
    codes, values = texts or table.texts[role]
    order = order or choices_of(table.path).date_order

    def refuse(wrong: NDArray[np.bool_], cause: str) -> None:
        if wrong.any():
            row = int(wrong[codes].argmax())
            raise table.fault(row, f"{table.label(role)} {shown(values[codes[row]])} {cause}", role)

    given = pa.array(values, pa.string())
    if written := iso_times(given):
        return Times(written.clock[codes], written.offset_minutes[codes])
    spelled = pc.replace_substring_regex(  # 20200101:0010 and 20200101T001000
        given, r"^(\d{8})[:T](\d\d)(\d\d)(\d\d)?", r"\1 \2:\3:\4"
    )
    spelled = pc.replace_substring_regex(  # As Unix times, these would be in 1976 or in 2600.
        spelled, r"^((?:19|20)\d\d[01]\d[0-3]\d)(\d\d)(\d\d)(\d\d)?$", r"\1 \2:\3:\4"
    )
    spelled = pc.replace_substring_regex(spelled, r":$|[\x{a0}\x{202f}\n]", " ")
    counted = np.asarray(pc.match_substring_regex(spelled, r"^(\d{5}|\d{9,19})([.,]\d+)?$"))
    counts = _numbers(pc.if_else(counted, spelled, ""))
    parts = pc.extract_regex(pc.if_else(counted, "", pc.utf8_trim_whitespace(spelled)), _PARTS)

    days = parts.field("day").dictionary_encode()
    which, read = np.asarray(days.indices), [*map(readings, days.dictionary.to_pylist())]
    empty = np.asarray(pc.equal(spelled, ""))
    first, second = (
        np.array([reading.get(way, np.nan) for reading in read])[which]
        for way in ("day-first", "month-first")
    )
    dated = ~(counted | empty)
    refuse(dated & np.isnan(first) & np.isnan(second), "is not a date.")
    if order is None:
        # The first date that reads only one way settles the order of all.
        telling = np.flatnonzero(np.isnan(first) != np.isnan(second))
        if len(telling):
            order = "month-first" if np.isnan(first[telling[0]]) else "day-first"
        elif not usual:
            refuse(dated & (first != second), f"could have the day or the month first. {advice}")
        order = order or usual or "day-first"
    day = first if order == "day-first" else second
    way = "Mend it, or give another --date-order."
    refuse(dated & np.isnan(day), f"is not a date, as dates here are {order}. {way}")

    hour, minute, seconds = (_numbers(parts.field(name)) for name in ("hour", "minute", "second"))
    half = pc.binary_join_element_wise(parts.field("half"), parts.field("bare"), "")
    twelve = np.asarray(pc.not_equal(half, ""))
    wrong = (minute > 59) | (seconds >= 61) | (hour * 60 + minute > 1440) | (twelve & (hour > 12))
    refuse(wrong, "is not a time of day.")
    afternoon = np.asarray(pc.starts_with(half, "p", ignore_case=True))
    hour = np.where(twelve, hour % 12 + 12 * afternoon, hour)
    total = day * _DAY_MS + ((hour * 60 + minute) * 60 + seconds) * 1000
    serial = np.round((counts - _SPREADSHEET_EPOCH) * 86_400) * 1000
    unix = counts * np.select([counts < 1e11, counts < 1e14, counts < 1e17], [1000, 1, 1e-3], 1e-6)
    milliseconds = np.where(counted, np.where(counts < 1e5, serial, unix), total)
    clock = np.nan_to_num(milliseconds).round().astype(np.int64).astype("datetime64[ms]")
    clock[empty] = np.datetime64("NaT")
    zones = parts.field("zone").dictionary_encode()
    offsets = np.array([*map(_offset, zones.dictionary.to_pylist())])[np.asarray(zones.indices)]
    return Times(clock[codes], np.where(counts >= 1e5, 0.0, offsets)[codes])
