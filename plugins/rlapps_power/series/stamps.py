"""The times of a series' rows, on the clock that its file uses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlapps.api import Booleans, Column, Floats, Integers, UserError
from rlapps.api.tables import Table, timestamps
from rlapps_power.series.options import SeriesOptions
from rlapps_power.series.publishers import publisher_of
from rlapps_power.series.pvgis import in_one_year, is_pvgis, is_typical_year

DAY_MINUTES = 1440

TIME = Column("time", "time", unless=r"ahead|type|week\w*|price|[km]?wh?")
CITYLEARN = [
    Column(f"calendar {name}", "number", also=(name,), required=False)
    for name in ("month", "hour", "day type")
]


@dataclass(frozen=True, eq=False)
class Stamps:
    minutes: Integers  # Since 1970.
    ahead: Floats  # The clock's minutes ahead of UTC; NaN where the file does not say.
    repeated: Booleans  # Flagged as the second of two equal times.
    counted: Integers  # Minutes since midnight, where hours or periods are numbered; else -1.
    zone: str = ""  # If the heading or the publisher settles it.
    ends: bool = False  # They mark the end of each interval.

    def __getitem__(self, rows: Any) -> "Stamps":
        arrays: dict[str, Any] = {k: v for k, v in vars(self).items() if np.ndim(v)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})


def _citylearn_minutes(table: Table) -> Integers:
    """Its files give no date: these are the first, from 2016 on, with their months and weekdays."""
    month, hour, weekday = (table.numbers[column.role] for column in CITYLEARN)
    hours = np.arange(len(table)) + np.nan_to_num(hour[0] - 1).astype(np.int64)
    table.refuse(hour != hours % 24 + 1, "Hour must count from 1 to 24, with no row left out.")
    days = np.arange(hours[-1] // 24 + 1)
    rows = np.searchsorted(hours // 24, days)
    ordinary = weekday[rows] <= 7  # 8 is a holiday.
    first = int(np.datetime64("2016-01-01").astype(np.int64))
    for start in range(first, first + 28 * 365):
        dates = start + days
        months = dates.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
        if (months == month[rows]).all() and ((dates + 3) % 7 + 1 == weekday[rows])[ordinary].all():
            minutes: Integers = start * DAY_MINUTES + hours * 60
            return minutes
    raise UserError(f"The months and day types of {table.path} fit no calendar. Add a time column.")


def read_stamps(table: Table, options: SeriesOptions) -> Stamps | None:
    unflagged, uncounted = np.zeros(len(table), bool), np.full(len(table), -1)
    if "time" not in table:
        if not all(column.role in table for column in CITYLEARN):
            return None
        return Stamps(_citylearn_minutes(table), np.full(len(table), np.nan), unflagged, uncounted)
    publisher = publisher_of(table)
    times = timestamps(table, date_order=publisher.date_order)
    table.refuse(np.isnat(times.clock), "it has no time.", "time")
    minutes, ahead = (times.clock.astype(np.int64) + 30_000) // 60_000, times.offset_minutes
    if is_pvgis(table.layout.headings):  # It stamps an hour with the satellite's minute.
        minutes = in_one_year(minutes) if is_typical_year(table) else minutes
        return Stamps(minutes // 60 * 60, np.nan_to_num(ahead), unflagged, uncounted)
    if not np.isnan(ahead).all():
        cause = "its time has no offset from UTC, and others have one."
        table.refuse(np.isnan(ahead), cause, "time")
    counted = uncounted if times.counted_minutes is None else times.counted_minutes.astype(np.int64)
    ends = (options.stamps == "end" if options.stamps else times.ends) and not times.is_interval
    return Stamps(minutes, ahead, times.repeated, counted, times.zone or publisher.zone, ends)
