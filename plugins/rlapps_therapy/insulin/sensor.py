"""Reading a glucose sensor's export."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from rlapps.api import Column, Floats, Settings, UserError
from rlapps.api.errors import shown
from rlapps.api.tables import (
    MISSING,
    Table,
    Unit,
    choice_of_series,
    choices_of,
    has_word,
    layout_of,
)
from rlapps_therapy.insulin.glycaemia import MG_DL_PER_MMOL_L
from rlapps_therapy.insulin.records import read_log, times_of

POSSIBLE = {"mg/dL": (10.0, 1000.0), "mmol/L": (0.5, 55.0)}
# What a sensor writes beyond its range counts as just beyond the usual ends of that.
_BEYOND_MG_DL = dict.fromkeys(
    ["<", "below", "low", "lo", "niedrig", "bas", "basse", "bajo", "baja", "basso", "laag"], 39.0
)
_BEYOND_MG_DL |= dict.fromkeys(
    [">", "above", "high", "hi", "hoch", "haut", "élevé", "élevée", "alto", "alta", "hoog"], 401.0
)
_HEADINGS = (
    # LibreView's history, which its scans and test strips stand beside.
    r"historic glucose( value)?|glukose(wert)? verlauf|historique de la glyc[eé]mie"
    r"|hist(orial de|[oó]rico) glucosa|storico del glucosio|historische glucose"
    # CareLink's, Dexcom's and Nightscout's.
    r"|(sensor|cgm) glucose( value)?|glucose value|glukosewert"
    r"|valeur du glucose|valor de glucosa|sgv|cgm|egv",
    r"(blood )?glucose( (level|reading))?|bg|gl|readings?|glukose|glyc[eé]mie|glucosa|glucosio",
    r"value",
)
_UNIT = r"mg ?d ?l|mmol( ?l)?"
_TELLING = rf"\w*gl[uy][ck]\w*|bg|gl|sgv|cgm|egv|{_UNIT}"
_GLUCOSE = Column(
    "glucose",
    "number",
    patterns=tuple(rf"({heading})( ?({_UNIT}))?" for heading in _HEADINGS),
    missing=(*MISSING, "err", "error"),
    marks=r"\pL+|#.+|([<>]|below|above) ?[\d.,]+",
    units={r"mg[ /]?dl": Unit("mg/dL"), r"mmol([ /]?l)?": Unit("mmol/L", kind="molar")},
    only_units=True,
    unit_option="--unit",
)
_EVENT = Column("event type", also=("ereignisart", "tipo de evento"), required=False)
_MISSED_READINGS = 3  # Any longer without one is a gap.
_SLOWEST_MIN = 30


class Readings(NamedTuple):
    clock: NDArray[np.datetime64]
    mg_dl: Floats
    minutes: Floats  # That each stands for.
    span_minutes: float
    unit: str
    left_out: dict[str, int]  # Rows, by why.
    notes: list[str]


def _unit(table: Table) -> str:
    if "glucose" in table.units:
        return table.units["glucose"].name
    # Nobody lives at a median of 2 to 25 mg/dL, or of 50 mmol/L.
    median = float(np.nanmedian(table.numbers["glucose"]))
    if not (2 <= median <= 25 or median >= 50):
        raise UserError(
            f"In {table.path}, {shown(table.heading('glucose'))} has no unit, and a median of "
            f"{median:g} fits neither. Give --unit."
        )
    unit = "mmol/L" if median <= 25 else "mg/dL"
    table.describe("glucose", unit)
    table.notes.append(
        f"The file names no unit. Its median of {median:g} is possible only in {unit}."
    )
    return unit


def _levels(table: Table) -> tuple[Floats, str]:
    """In mg/dL, with NaN for a row that is left out; and the file's own unit."""
    values, (codes, marks) = table.numbers["glucose"], table.marks["glucose"]
    sensed = ~(np.isnan(values) & table.marks["glucose"].empty)
    # Dexcom's export holds alert levels and finger pricks in the same column as its readings.
    events = table.texts.get("event type")
    if events and "egv" in (kinds := [kind.lower() for kind in events.values]):
        sensed &= np.array([kind == "egv" for kind in kinds])[events.codes]
    values[~sensed] = np.nan
    if (~np.isnan(values)).sum() < 2:
        raise UserError(
            f"{table.path} has fewer than two readings under {shown(table.heading('glucose'))}. "
            "Name another column with --column glucose=NAME."
        )
    table.leave_out(~sensed, "with no reading from the sensor")
    bare = (mark.rstrip(" .,0123456789") for mark in marks)
    beyond = np.array([_BEYOND_MG_DL.get(mark, np.nan) for mark in bare])[codes]
    strange = sensed & np.isnan(values) & np.isnan(beyond)
    # A word that recurs may be another language's Low, and leaving those out would hide lows.
    for row in np.flatnonzero(strange & (np.bincount(codes, strange)[codes] > 1))[:1]:
        cause = (
            f"glucose {shown(marks[codes[row]])} is not a number. Write Low or High, or nothing."
        )
        raise table.fault(int(row), cause, "glucose")
    unit = _unit(table)
    (low, high), values[strange] = POSSIBLE[unit], np.inf
    advice = f"It is read in {unit}. If that is wrong, correct its heading or --unit."
    table.drop_impossible("glucose", (values < low) | (values > high), advice)
    if unit == "mmol/L":  # To whole mg/dL, so that 3.9 and 10.0 are in range, as by consensus.
        values = np.round(values * MG_DL_PER_MMOL_L)
    if (capped := sensed & ~np.isnan(beyond)).any():
        table.notes.append(f"{capped.sum():,} reading(s) of Low or High count as 39 or 401 mg/dL.")
    return np.where(capped, beyond, values), unit


def read_sensor(path: Path, unit: str | None = None) -> Readings:
    """Each reading stands for the time until the next, so overlapping exports count once."""
    table = read_log(path, replace(_GLUCOSE, unit=unit or ""), _EVENT)
    values, unit = _levels(table)
    read, times = times_of(table, ~np.isnan(values))
    clock, utc, notes = times.clock[read], times.utc[read], [*table.reading.notes, *table.notes]
    moments, which, counts = np.unique(utc, return_inverse=True, return_counts=True)
    if len(moments) < 2:
        raise UserError(f"{path} has readings at only one time.")
    steps = np.diff(moments) / np.timedelta64(1, "m")
    # The upper quartile is still the sensor's pace where a second export interleaves with it.
    usual = float(np.percentile(steps, 75, method="lower"))
    if usual > _SLOWEST_MIN:
        raise UserError(
            f"{path} has a reading only every {usual:.0f} minutes, which is no sensor's trace."
        )
    # For a while, a slower sensor may have been worn.
    nearby = median_filter(steps, 9, mode="mirror")
    pace = np.where(nearby <= _SLOWEST_MIN, np.maximum(nearby, usual), usual)
    held = np.append(np.where(steps > _MISSED_READINGS * pace, pace, steps), pace[-1])
    if repeats := len(utc) - len(moments):
        notes.append(f"{repeats:,} reading(s) repeat a time, and share its weight.")
        if 4 * repeats > len(utc):
            every = np.where(read, 0, -1 - np.arange(len(table)))
            every[read] = which
            notes[-1] += choice_of_series(table, every)
    minutes, span = (held / counts)[which], float(steps.sum() + pace[-1])
    return Readings(clock, values[read], minutes, span, unit, dict(table.reading.left_out), notes)


def describe(options: Settings, data: Sequence[Path]) -> list[str]:
    if choices_of(data[0]).guessing:  # Any series has a time and a value.
        layout = layout_of(data[0], [_GLUCOSE])
        if not any(has_word(heading, _TELLING) for heading in layout.headings):
            raise UserError(f"No heading of {data[0]} speaks of glucose.")
    found = read_sensor(data[0])
    worn, days = found.minutes.sum() / found.span_minutes, found.span_minutes / 1440
    return [f"{len(found.mg_dl):,} readings cover {worn:.1%} of {days:.1f} days.", *found.notes]
