"""PVGIS's hourly data and its typical year, as solar power."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rlapps.api import Column, Floats, Integers, UserError, read_table
from rlapps.api.tables import Table, Unit, headings_of, open_bytes, words

CONVERSION = (
    "The solar power is modelled from PVGIS's irradiance, temperature and wind, for crystalline "
    "silicon with 14% losses."
)
_FLAT = ' Its panels lie flat. For tilted ones, download "Hourly data" with "PV power" ticked.'
_MOST_JSON_BYTES = 2**27
_LEGEND = r"pvgis\b|[a-z][\w()]*:\s"
_WEATHER = (
    Column("irradiance", "number", mentions="^g h$|^g i$|^g[bdr] i$", many=True, within=(-5, 1600)),
    Column("temperature", "number", also=("T2m",), within=(-90, 60)),
    Column("wind speed", "number", also=("WS10m",), within=(-1, 120)),
)
# PVGIS 5's for free-standing crystalline silicon, and its default for the system's losses.
_HULD = (-0.017237, -0.040465, -0.004702, 0.000149, 0.000170, 0.000005)
_FAIMAN, _LOSSES = (26.9, 6.2), 0.14


def share_of_rating(irradiance_w_m2: Floats, air_c: Floats, wind_m_s: Floats) -> Floats:
    """The module's temperature after Faiman (2008), and its efficiency after Huld et al. (2011)."""
    suns = irradiance_w_m2.clip(0) / 1000
    heat = air_c + 1000 * suns / (_FAIMAN[0] + _FAIMAN[1] * wind_m_s) - 25
    log = np.log(suns.clip(1e-9))
    terms = (log, log**2, heat, heat * log, heat * log**2, heat**2)
    efficiency = 1 + sum(k * term for k, term in zip(_HULD, terms, strict=True))
    result: Floats = suns * np.maximum(efficiency, 0) * (1 - _LOSSES)
    return result


def is_pvgis(headings: list[str]) -> bool:
    return {"t2m", "ws10m"} <= set(map(words, headings))


def _json_rows(path: Path) -> Any:
    """Of its download as JSON; None for any other file."""
    if path.is_dir():
        return None
    with open_bytes(path) as file:
        if not re.match(rb'\W*"inputs"', file.peek(100)):
            return None
        try:
            outputs = json.loads(file.read(_MOST_JSON_BYTES))["outputs"]
            return pa.Table.from_pylist(outputs.get("tmy_hourly") or outputs["hourly"])
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise UserError(f"{path} is not PVGIS's hourly data or typical year.") from None


def read_pvgis(path: Path, time: Column, solar: Column) -> Table | None:
    """None for any other file."""
    rows = _json_rows(path)
    if not is_pvgis(headings := headings_of(path, is_pvgis) if rows is None else rows.column_names):
        return None
    if "p" in map(words, headings):
        power = replace(solar, patterns=("p",), unit="W", required=True)
        return read_table(path, [time, power], _LEGEND, rows=rows)
    table = read_table(path, [time, *_WEATHER], _LEGEND, rows=rows)
    keys, numbers = table.groups["irradiance"], table.numbers
    for key, unit in (
        *((key, "W/m2") for key in keys),
        ("temperature", "°C"),
        ("wind speed", "m/s"),
    ):
        table.describe(key, unit)
    irradiance = np.sum([numbers[key] for key in keys], axis=0)
    numbers["solar"] = share_of_rating(irradiance, numbers["temperature"], numbers["wind speed"])
    table.units["solar"] = Unit("pu", 1.0, "share")
    table.notes.append(CONVERSION + _FLAT * (words(table.heading(keys[0]), True) == "g h"))
    return table


def is_typical_year(table: Table) -> bool:
    return any(words(heading, with_unit=True) == "g h" for heading in table.layout.headings)


def in_one_year(minutes: Integers) -> Integers:
    """The same dates and times in 2001. The 29th of February becomes the 28th."""
    moments = minutes.astype("datetime64[m]")
    months = moments.astype("datetime64[M]")
    within, month = (moments - months).astype(np.int64), months.astype(np.int64) % 12
    within -= 1440 * ((month == 1) & (within >= 28 * 1440))
    starts = (np.datetime64("2001-01") + month).astype("datetime64[m]")
    result: Integers = starts.astype(np.int64) + within
    return result
