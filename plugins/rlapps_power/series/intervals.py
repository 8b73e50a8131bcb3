"""Rows as intervals of even time, each with a rate: a price, or a mean power."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from rlapps.api import Booleans, Floats, Integers, UserError
from rlapps.api.tables import choice_of_series
from rlapps_power.series.clocks import NEVER, changing_rule, in_utc
from rlapps_power.series.files import Sheet
from rlapps_power.series.stamps import DAY_MINUTES

_NEIGHBOURS = 97  # Rows that settle each one's length, as a file may change its resolution.


class Intervals(NamedTuple):
    starts: Integers  # In minutes, ascending.
    lengths: Integers
    rates: Floats
    ahead: Integers  # The minutes from `starts` to the clock in the file.


def _filled(sheet: Sheet, role: str) -> Booleans:
    """A table with room for a 25th hour has blanks or zeros there on other days."""
    assert sheet.stamps is not None
    values = sheet.values[role]
    days, which = np.unique(sheet.stamps.minutes // DAY_MINUTES, return_inverse=True)
    extra = sheet.stamps.counted >= DAY_MINUTES
    used = np.bincount(which, extra & (np.nan_to_num(values) != 0), len(days)) > 0
    filled: Booleans = ~np.isnan(values) & (~extra | used[which])
    return filled


def zone_for_bare_times(sheets: Sequence[Sheet], timezone: str) -> str:
    """The zone in which to read times that name none. It may be right only in when it changes."""
    stamped = [(sheet, sheet.stamps) for sheet in sheets if sheet.stamps]
    bare = [(sheet, s) for sheet, s in stamped if not s.zone and np.isnan(s.ahead[0])]
    if timezone or not bare:
        return timezone
    if len(bare) < len(stamped):
        raise UserError(
            f"The times in {bare[0][0].table.path} name no zone, so they cannot be lined up with "
            "the other files. Give one, such as --option timezone=Europe/Paris."
        )
    return changing_rule([s[_filled(sheet, next(iter(sheet.values)))] for sheet, s in bare])


def _is_register(sheet: Sheet, role: str, order: Integers) -> bool:
    """Use in an interval falls about as often as it rises. A running total hardly ever does."""
    order = order[~np.isnan(sheet.values[role][order])]
    steps = np.diff(sheet.values[role][order])
    rises, falls = len(up := steps[steps > 0]), np.flatnonzero(steps < 0)
    # A made-up profile may climb all day too, but no meter does so in equal steps.
    is_profile = len(falls) > 1 and rises and np.isclose(up, np.median(up), 0.01).mean() > 0.9
    if rises < max(24, 5 * len(falls)) or is_profile or (len(falls) and sheet.table.layout.across):
        return False
    if len(falls):
        raise sheet.table.fault(
            int(sheet.rows[order[falls[0] + 1]]),
            f"the {role} is a running total, but falls here, as after a reset or a bad reading. "
            "Give the use in each interval, or a total that never falls.",
        )
    return True


def _lengths(sheet: Sheet, starts: Integers, ends: bool) -> Integers:
    steps = np.diff(starts)
    if not len(steps) or np.median(steps) > 60:
        raise UserError(f"{sheet.table.path} must have a row for at least every hour.")
    own = np.append(steps[0], steps) if ends else np.append(steps, steps[-1])
    usual = median_filter(own, _NEIGHBOURS, mode="mirror")
    lengths: Integers = np.minimum(usual, 60)
    return lengths


def _leave_out(sheet: Sheet, role: str, rows: Integers, why: str) -> None:
    """A row is counted once, under the sheet's first role."""
    if role == next(iter(sheet.values)):
        sheet.table.leave_out(np.isin(np.arange(len(sheet.table)), sheet.rows[rows]), why)


def _in_order(sheet: Sheet, role: str, utc: Integers, filled: Booleans) -> Integers:
    """One row for each time."""
    table, values = sheet.table, sheet.values[role]
    order = np.lexsort((~filled, utc))
    order = order[utc[order] != NEVER]
    again = np.append(False, np.diff(utc[order]) == 0)
    differs = again & filled[order] & (np.diff(values[order], prepend=0) != 0)
    if differs.any():
        rows = order[filled[order]]
        way = choice_of_series(replace(table, lines=table.lines[sheet.rows[rows]]), utc[rows])
        cause = f"an earlier row has the same time, and another {role}."
        cause += way or " Mend the file, or keep one series with --where COLUMN=VALUE."
        raise table.fault(int(sheet.rows[order[differs.argmax()]]), cause, role)
    _leave_out(
        sheet, role, np.flatnonzero(filled & (utc == NEVER)), "in an hour that clocks skipped"
    )
    _leave_out(sheet, role, order[again & filled[order]], "that repeat another")
    kept: Integers = order[~again]
    return kept


def intervals_of(sheet: Sheet, role: str, zone: str, notes: list[str]) -> Intervals:
    stamps, filled, name = sheet.stamps, _filled(sheet, role), sheet.table.path.name
    assert stamps is not None
    if np.isnan(stamps.ahead[0]):
        utc = in_utc(stamps, stamps.zone or zone, filled)
    else:
        utc = stamps.minutes - stamps.ahead.astype(np.int64)
    order = _in_order(
        sheet, role, np.where(filled | (stamps.counted < DAY_MINUTES), utc, NEVER), filled
    )
    starts, rates, ahead = utc[order], sheet.values[role][order], (stamps.minutes - utc)[order]
    lengths = _lengths(sheet, starts, stamps.ends)
    if role == next(iter(sheet.values)):
        clock = (starts + ahead - lengths * stamps.ends).astype("datetime64[m]")
        sheet.table.describe_times(clock[filled[order]], ahead[filled[order]])
    if sheet.units[role].kind == "energy" and _is_register(sheet, role, order):
        notes.append(f"{name}: the {role} is a running total, so its differences are used.")
        return Intervals(
            starts[:-1], lengths[:-1], np.diff(rates) * 60 / np.diff(starts), ahead[:-1]
        )
    if sheet.units[role].kind == "energy":
        rates = rates * 60 / lengths
    return Intervals(starts - lengths * stamps.ends, lengths, rates, ahead)


def joined(parts: Sequence[tuple[Sheet, Intervals]], role: str) -> Intervals:
    """Several files' rows that have a value. Where files overlap, they must agree."""
    columns = (np.concatenate(column) for column in zip(*(p for _, p in parts), strict=True))
    whole = Intervals._make(columns)
    source = np.repeat(np.arange(len(parts)), [len(part.starts) for _, part in parts])
    order = np.argsort(whole.starts, kind="stable")
    order = order[~np.isnan(whole.rates[order])]
    again = np.append(False, np.diff(whole.starts[order]) == 0)
    differs = again[1:] & ~np.isclose(whole.rates[order[1:]], whole.rates[order[:-1]], atol=1e-9)
    if differs.any():
        first, second = (parts[i][0].table.path for i in source[order[differs.argmax() :][:2]])
        raise UserError(
            f"{first} and {second} give different values of the {role} for the same time. "
            "Give the files of one site, or of one region."
        )
    return Intervals._make(column[order[~again]] for column in whole)


def means_between(intervals: Intervals, edges: Integers) -> Floats:
    """The mean rate from each edge to the next; NaN where rows cover under half of that time."""
    starts, rates = intervals.starts, intervals.rates
    ends = np.minimum(starts + intervals.lengths, np.append(starts[1:], starts[-1] + 60))
    cuts = np.unique(np.concatenate([starts, ends, edges]).clip(edges[0], edges[-1]))
    row = np.searchsorted(starts, cuts[:-1], "right") - 1
    widths = np.diff(cuts) * ((row >= 0) & (cuts[:-1] < ends[row]))
    slot = np.searchsorted(edges, cuts[:-1], "right") - 1
    covered = np.bincount(slot, widths, len(edges) - 1)
    shares = widths / np.maximum(covered, 1)[slot]
    means = np.bincount(slot, shares * rates[row], len(edges) - 1)
    return np.where(2 * covered >= np.diff(edges), means, np.nan)
