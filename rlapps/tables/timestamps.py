"""A table's times, put together from the columns that tell them."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rlapps.errors import shown
from rlapps.tables.columns import FLAGS, has_word
from rlapps.tables.source import DateOrder
from rlapps.tables.table import Table, Texts
from rlapps.tables.time_columns import COUNT, END, HOUR_ENDING, are_clock_digits
from rlapps.tables.times import Times, read_times

_ZONES = {
    "cet cest|mtu cet": "Europe/Brussels",
    "eet eest|mtu eet": "Europe/Athens",
    "wet west|mtu wet": "Europe/Lisbon",
}
# AEMO stamps each interval with its end, under these headings.
_ENDING = rf"{END}|{HOUR_ENDING}|settlement ?date|interval ?datetime"
_RANGE = r"(?i)^(\d\d?(?::\d\d|(?::\d\d)?\s*[ap]m))\s*(?:-|\x{2013}|to)\s*\d\d?(?::\d\d|\s*[ap]m).*"
_INTERVALS_A_DAY = (24, 48, 96, 144, 288)


@dataclass(frozen=True, eq=False)
class Timestamps:
    """A time for each row of a table. An hour or an interval that is counted gives its start."""

    clock: NDArray[np.datetime64]  # In milliseconds; NaT where there is none.
    offset_minutes: NDArray[np.float64]  # Ahead of UTC; NaN where neither cell nor heading says.
    ends: bool  # The file shows that each marks the end of an interval.
    is_interval: bool  # Each was written or counted as an interval, so it is surely the start.
    repeated: NDArray[np.bool_]  # Flagged as the second of the hours when clocks go back.
    zone: str  # As the heading names it, if it does.
    # Where hours or intervals are counted: from midnight. On a day of 23 or 25 hours, the count
    # may not follow the clock.
    counted_minutes: NDArray[np.float64] | None = None

    @property
    def utc(self) -> NDArray[np.datetime64]:
        """A time with no offset is taken as it stands."""
        return Times(self.clock, self.offset_minutes).utc


class _Parts:
    def __init__(self, table: Table, role: str, rows: NDArray[np.bool_] | None) -> None:
        self.table, self.role, self.rows = table, role, rows
        self.is_interval = self.runs_to_24 = False
        self.names: dict[str, str] = {}
        if self.has("clock") and self._clock_counts_hours():
            self.names = {"hour": "clock", "clock": "absent"}

    def _clock_counts_hours(self) -> bool:
        """As under "Hour Ending", from 01:00 to 24:00, or to 25:00 when clocks go back."""
        found = [re.fullmatch(COUNT, value) for value in self.texts("clock").values if value]
        hours = {int(each[1]) if each else 0 for each in found}
        return 0 not in hours and (25 in hours or has_word(self.heading("clock"), HOUR_ENDING))

    def key(self, part: str) -> str:
        return f"{self.role}.{self.names.get(part, part)}".rstrip(".")

    def heading(self, part: str) -> str:
        return self.table.heading(self.key(part))

    def has(self, part: str) -> bool:
        return self.key(part) in self.table.texts

    def texts(self, part: str) -> Texts:
        """Rows that are not wanted are empty."""
        codes, values = self.table.texts[self.key(part)]
        if self.names.get(part, part) == "clock" and are_clock_digits(values):
            values = [value and f"{int(value) // 100:02}:{int(value) % 100:02}" for value in values]
        if self.rows is None:
            return Texts(codes, values)
        used, places = np.unique(np.where(self.rows, codes, -1), return_inverse=True)
        return Texts(places.astype(np.int32), [values[i] if i >= 0 else "" for i in used.tolist()])

    def times(self, part: str, date: str = "", usual: DateOrder | None = None) -> Times:
        """A range, such as "10:00 - 11:00 (CET)", gives its start."""
        codes, values = self.texts(part)
        whole = pc.replace_substring_regex(pa.array(values, pa.string()), r"[\x{a0}\x{202f}]", " ")
        texts = pc.replace_substring_regex(whole, r"(:\d\d.*?)\s+(-|\x{2013}|to)\s+\d.*$", r"\1")
        texts = pc.replace_substring_regex(texts, _RANGE, r"\1")
        self.is_interval |= bool(pc.any(pc.not_equal(texts, whole)).as_py())
        self.runs_to_24 |= bool(pc.any(pc.match_substring_regex(texts, r"(^|[ T])24:00")).as_py())
        texts = pc.replace_substring_regex(texts, r"\s*\((CE|EE|WE)S?T\)$", "")
        if date:
            texts = pc.replace_substring_regex(texts, "^(.)", rf"{date} \1")
        return read_times(
            self.table, self.key(part), None, texts=Texts(codes, texts.tolist()), usual=usual
        )

    def counts(self, part: str, low: int, high: int) -> NDArray[np.float64]:
        codes, values = self.texts(part)
        found = [re.fullmatch(COUNT, value) for value in values]
        # The range 0-1 is the first hour.
        counts = np.array([int(each[1]) + bool(each[2]) if each else np.nan for each in found])
        self.is_interval |= any(each and each[2] for each in found)
        wrong = np.array([*map(bool, values)]) & ~((counts >= low) & (counts <= high))
        for row in np.flatnonzero(wrong[codes])[:1]:
            cause = (
                f"{part} {shown(values[codes[row]])} is not a whole number from {low} to {high}."
            )
            raise self.table.fault(row, cause, self.key(part))
        return counts[codes]

    def dates(self, usual: DateOrder | None) -> Times:
        if not self.has("year"):
            return self.times("", usual=usual)
        year, month = self.counts("year", 1800, 2200), self.counts("month", 1, 12)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months + (self.counts("day", 1, 31) - 1).astype("timedelta64[D]")
        overrun = ~np.isnat(days) & (days.astype("datetime64[M]") != months)
        self.table.refuse(overrun, "its month has no such day.", self.key("day"))
        return Times(days.astype("datetime64[ms]"), np.full(len(days), np.nan))

    def of_day(self, dates: NDArray[np.datetime64]) -> tuple[NDArray[np.timedelta64], Any]:
        """The time since midnight, and its offset. A 0:00 that closes each day is its 24:00."""
        clock, offsets = self.times("clock", "1970-01-01")
        since = clock - np.datetime64("1970-01-01")
        midnights = np.flatnonzero(since[1:] == np.timedelta64(0)) + 1
        late = since[midnights - 1] >= np.timedelta64(23, "h")
        closing = late & (dates[midnights] == dates[midnights - 1])
        if len(midnights) and closing.all() and since[0] and not self.is_interval:
            since[midnights], self.runs_to_24 = np.timedelta64(24, "h"), True
        return since, offsets

    def minutes_into_the_day(self) -> NDArray[np.float64]:
        """From a counted hour, minute and interval. Hours from 1 to 24 are named for their ends."""
        minutes, span = np.zeros(len(self.table)), 1440
        if self.has("hour"):
            hours, span = self.counts("hour", 0, 25), 60
            said = has_word(self.heading("hour"), _ENDING) or self.has("interval")
            said |= self.is_interval
            self.is_interval = bool((said or (hours >= 24).any()) and not (hours == 0).any())
            minutes = (hours - self.is_interval) * 60
            if self.has("minute"):
                return minutes + self.counts("minute", 0, 60)
        if self.has("interval"):
            numbers = self.counts("interval", 0, 300)
            numbers -= not (numbers == 0).any()
            count = np.nanmax(numbers, initial=0) + 1
            # A day on which clocks go back has a twenty-fourth more.
            usual = _INTERVALS_A_DAY if span == 1440 else (1, 2, 4, 6, 12, 60, 300)
            per = next((n for n in usual if count <= n + n // 24 * (span == 1440)), 288)
            minutes, self.is_interval = minutes + numbers * span / per, True
        return minutes

    def repeated(self) -> NDArray[np.bool_]:
        flagged = np.zeros(len(self.table), bool)
        if self.has("repeated"):
            codes, values = self.texts("repeated")
            flagged = np.array([FLAGS.get(value.lower(), False) for value in values])[codes]
        for part in filter(self.has, ("hour", "interval")):
            codes, values = self.texts(part)
            flagged |= np.array([value.endswith(("*", "x", "X")) for value in values])[codes]
        return flagged


def _tells_the_time(dates: NDArray[np.datetime64]) -> bool:
    """Midnights that were moved to UTC have two times of day at most."""
    known = dates[~np.isnat(dates)]
    return len(np.unique(known - known.astype("datetime64[D]"))) > 2


def _offset_in(heading: str) -> float:
    if fixed := re.search(r"(?i)(?:UTC|GMT)\s*([-+])(\d\d?):?(\d\d)?", heading):
        return (int(fixed[2]) * 60 + int(fixed[3] or 0)) * (1 if fixed[1] == "+" else -1)
    return 0.0 if has_word(heading, "utc|gmt") else np.nan


def timestamps(
    table: Table,
    role: str = "time",
    rows: NDArray[np.bool_] | None = None,
    date_order: DateOrder | None = None,
) -> Timestamps:
    """Of a column of the kind "time". With `rows`, other rows may hold anything, and get NaT.

    `date_order` is like that of a `Column`, for a file whose publisher shows only in its header.
    """
    parts, counted = _Parts(table, role, rows), None
    clock, offsets = parts.dates(date_order or table.columns[role].date_order)
    used = ["", "clock", "hour"]
    if any(map(parts.has, ("clock", "hour", "interval"))) and _tells_the_time(clock):
        used = [""]  # Its first rows, all at midnight, looked like dates.
    elif parts.has("clock"):
        since, its_offsets = parts.of_day(clock)
        clock, offsets = clock + since, np.where(np.isnan(its_offsets), offsets, its_offsets)
    elif parts.has("hour") or parts.has("interval"):
        counted = parts.minutes_into_the_day()
        clock = clock + (counted * 60_000).astype("timedelta64[ms]")
    headings = [parts.heading(part) for part in used if parts.has(part)]
    ends = not parts.is_interval and (parts.runs_to_24 or has_word(headings[-1], _ENDING))
    said = " ".join(headings)
    zone = next((zone for words, zone in _ZONES.items() if has_word(said, words)), "")
    offsets = np.where(np.isnan(offsets), _offset_in(said), offsets)
    table.describe_times(clock, offsets)
    return Timestamps(clock, offsets, ends, parts.is_interval, parts.repeated(), zone, counted)
