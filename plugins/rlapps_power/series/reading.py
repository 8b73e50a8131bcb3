"""Users' files as one series, with even steps and its gaps accounted for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Booleans, Column, Floats, Integers, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import Unit
from rlapps_power.series.clocks import on_the_clock
from rlapps_power.series.files import Sheet, read_sheets
from rlapps_power.series.intervals import (
    Intervals,
    intervals_of,
    joined,
    means_between,
    zone_for_bare_times,
)
from rlapps_power.series.options import SeriesOptions
from rlapps_power.series.pvgis import in_one_year, is_typical_year
from rlapps_power.series.quantities import currency_of
from rlapps_power.series.stamps import DAY_MINUTES

MAX_YEARS = 40


@dataclass(frozen=True, eq=False)
class Series:
    """Prices are per kWh, and powers in kW or as a share of the rating. A long gap is NaN."""

    step_minutes: int
    clock: NDArray[np.datetime64]  # At the start of each step.
    values: dict[str, Floats]
    units: dict[str, Unit] = field(default_factory=dict)
    zone: str = ""  # Of the clock, if it is known.
    notes: tuple[str, ...] = ()
    named: frozenset[str] = frozenset()  # The roles whose columns the user named.

    @property
    def steps_a_day(self) -> int:
        return DAY_MINUTES // self.step_minutes

    @property
    def days(self) -> Integers:
        return self.clock.astype("datetime64[D]").astype(np.int64)

    @property
    def hours(self) -> Floats:
        return self.clock.astype(np.int64) % DAY_MINUTES / 60

    @property
    def weekdays(self) -> Integers:
        """Monday is 0."""
        return (self.days + 3) % 7

    @property
    def currency(self) -> str:
        return currency_of(self.units["price"]) if "price" in self.units else ""

    def cut(self, steps: slice) -> "Series":
        values = {role: column[steps] for role, column in self.values.items()}
        return replace(self, clock=self.clock[steps], values=values)

    def at_step(self, minutes: int | None) -> "Series":
        """A series with no gaps, at another step."""
        if minutes is None or minutes == self.step_minutes:
            return self
        finest, count = self.step_minutes // 15, len(self.clock) * self.step_minutes // minutes
        values = {
            role: np.repeat(v, finest)[: count * minutes // 15].reshape(count, -1).mean(axis=1)
            for role, v in self.values.items()
        }
        clock = self.clock[0] + np.arange(count) * minutes
        return replace(self, step_minutes=minutes, clock=clock, values=values)


def runs_of(flags: Booleans) -> Integers:
    """Each run of true flags, as a row of its first index and the one after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _dated(sheets: list[Sheet]) -> list[Sheet]:
    """A file with no times, such as CityLearn's prices, runs beside one with as many rows."""
    stamps = {len(s.rows): (s.stamps, s.rows) for s in sheets if s.stamps}
    for sheet in sheets:
        if not sheet.stamps and len(sheet.rows) not in stamps:
            raise UserError(
                f"{sheet.table.path} has no column of times. Name one with --column "
                "time=NAME, or give it beside a file with times and as many rows."
            )

    def beside(sheet: Sheet) -> Sheet:
        times, rows = stamps[len(sheet.rows)]
        order = slice(None, None, 1 if rows[0] <= rows[-1] else -1)
        values = {role: column[order] for role, column in sheet.values.items()}
        return sheet._replace(stamps=times, rows=sheet.rows[order], values=values)

    return [sheet if sheet.stamps else beside(sheet) for sheet in sheets]


def _from_other_years(sun: Intervals, edges: Integers) -> Floats:
    """Each step's sun from the nearest year that has its date."""
    means = means_between(sun, edges)
    away = (sun.starts[len(sun.starts) // 2] - edges[len(edges) // 2]) / DAY_MINUTES / 365.25
    reach = int((edges[-1] - edges[0] + np.ptp(sun.starts)) / DAY_MINUTES / 730) + 2
    for years in sorted(range(round(away) - reach, round(away) + reach + 1), key=abs):
        if np.isnan(means).any():
            moved = means_between(sun, edges + round(years * 365.25) * DAY_MINUTES)
            means = np.where(np.isnan(means), moved, means)
    return means


def _from_typical_year(sun: Intervals, edges: Integers) -> Floats:
    year = in_one_year(np.zeros(1, np.int64))[0] + 60 * np.arange(365 * 24 + 1)
    hours = np.arange(edges[0] // 60, edges[-1] // 60 + 1) * 60
    rates = means_between(sun, year)[(in_one_year(hours) - year[0]) // 60]
    known = ~np.isnan(rates)
    if not known.any():
        return np.full(len(edges) - 1, np.nan)
    starts = hours[known]
    return means_between(Intervals(starts, 0 * starts + 60, rates[known], 0 * starts), edges)


def _require_one_location(sheets: list[Sheet]) -> None:
    """Files for different months would otherwise join, whatever their regions."""
    first: dict[str, tuple[str, Path]] = {}
    for sheet in (sheet for sheet in sheets if "location" in sheet.table.texts):
        place, path = max(sheet.table.texts["location"].values).upper(), sheet.table.path
        other, where = first.setdefault(next(iter(sheet.values)), (place, path))
        if other != place:
            raise UserError(
                f"{where} is for {shown(other)}, and {path} for {shown(place)}. "
                "Give the files of one."
            )


def _filled(series: Series, max_gap_hours: float) -> Series:
    """A short gap holds the value before it: interpolating would tell a policy the future."""
    values, notes, hours = dict(series.values), list(series.notes), series.step_minutes / 60
    for role, column in series.values.items():
        values[role] = column = column.copy()
        gaps = runs_of(np.isnan(column))
        inner = (gaps[:, 0] > 0) & (gaps[:, 1] < len(column))
        short = inner & ((gaps[:, 1] - gaps[:, 0]) * hours <= max_gap_hours)
        for first, last in gaps[short]:
            column[first:last] = column[first - 1]
        for chosen, what in (
            (short, "filled with the value before"),
            (inner & ~short, "too long to fill, where the series is split"),
        ):
            if chosen.any():
                total, when = np.diff(gaps[chosen]).sum() * hours, series.clock[gaps[chosen][0, 0]]
                notes.append(
                    f"The {role} has {chosen.sum():,} gap(s) {what}: {total:,g} h in all, "
                    f"the first at {str(when).replace('T', ' ')}."
                )
    return replace(series, values=values, notes=tuple(dict.fromkeys(notes)))


def _common_unit(sheets: list[Sheet], role: str) -> Unit:
    units = [sheet.units[role] for sheet in sheets]
    currencies = sorted({*map(currency_of, units)} - {""})
    if len(currencies) > 1 or len({unit.kind == "share" for unit in units}) > 1:
        what = " and ".join(currencies) or "units that cannot be compared"
        raise UserError(f"The files give the {role} in {what}. Convert them to one.")
    return max(units, key=currency_of)


def read_series(
    paths: Sequence[Path], quantities: Sequence[Column], options: SeriesOptions, zone: str = ""
) -> Series:
    """The time that all the quantities cover, on the clock of the first that the files hold.

    `zone` is for the clock of files that know their offset from UTC, if the options name none.
    """
    notes: list[str] = []
    sheets = _dated([s for path in paths for s in read_sheets(path, quantities, options, notes)])
    _require_one_location(sheets)
    bare = zone_for_bare_times(sheets, options.timezone)
    holders = {q.role: [s for s in sheets if q.role in s.values] for q in quantities}
    typical = [sheet for sheet in sheets if sheet.is_modelled_sun and is_typical_year(sheet.table)]
    if typical and len(holders["solar"]) > len(typical):
        raise UserError(
            f"{typical[0].table.path} is a typical year of sun, and another file has solar power "
            "too. Leave one of them out."
        )
    holders = {role: found for role, found in holders.items() if found}
    units = {role: _common_unit(found, role) for role, found in holders.items()}
    rows: dict[str, Intervals] = {}
    for role, found in holders.items():
        parts = [(sheet, intervals_of(sheet, role, bare, notes)) for sheet in found]
        rows[role] = joined(parts, role)
        if not len(rows[role].starts):
            raise UserError(f"{found[0].table.path} has no usable {role}.")
        ending = max(part.starts[-1] for _, part in parts) - rows[role].starts[-1]
        if ending:
            notes.append(f"The last {ending / 60:,g} h have no {role} yet, and are left out.")
    modelled = [r for r, found in holders.items() if all(s.is_modelled_sun for s in found)]
    measured = {r: rows[r] for r in rows if r not in modelled} or rows
    role, lead = next(iter(measured.items()))
    finest = min(int(np.quantile(its.lengths, 0.02)) for its in measured.values())
    step = options.step_minutes or next(m for m in (15, 30, 60) if finest <= m)
    first = max(its.starts[0] for its in measured.values())
    last = min(its.starts[-1] + its.lengths[-1] for its in measured.values())
    if last - first < step:
        raise UserError(f"The files' {' and '.join(measured)} have no time in common.")
    if last - first > MAX_YEARS * 366 * DAY_MINUTES:
        span = " to ".join(str(np.datetime64(int(m), "m"))[:10] for m in (first, last))
        raise UserError(f"The data runs from {span}, over the limit of {MAX_YEARS} years.")
    edges = np.arange(first + -(first + lead.ahead[0]) % step, last + 1, step)
    values = {role: means_between(its, edges) for role, its in rows.items()}
    for sun in modelled:
        if typical:
            values[sun] = _from_typical_year(rows[sun], edges)
            notes.append("PVGIS's typical year gives the sun for the same date in any year.")
        elif np.isnan(values[sun]).any():
            values[sun] = _from_other_years(rows[sun], edges)
            notes.append("Where PVGIS lacks the year, the sun is that of its nearest year.")

    stamps = holders[role][0].stamps
    assert stamps is not None
    located = bool(stamps.zone) or not np.isnan(stamps.ahead[0])
    zone = options.timezone or (zone if located else "") or stamps.zone
    if zone or not located:
        clock = on_the_clock(edges[:-1], zone or bare)
    else:
        clock = edges[:-1] + lead.ahead[np.searchsorted(lead.starts, edges[:-1], "right") - 1]
        zone = "" if lead.ahead.any() else "UTC"
    notes += [note for sheet in sheets for note in sheet.table.notes]
    named = frozenset[str]().union(*(sheet.table.layout.named for sheet in sheets))
    series = Series(step, clock.astype("datetime64[m]"), values, units, zone, tuple(notes), named)
    return _filled(series, options.max_gap_hours)
