"""Each table in a file, with its quantities in their units, and its times."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlapps.api import Column, Floats, Integers, UserError, read_table
from rlapps.api.errors import shown
from rlapps.api.tables import NoColumnError, Table, Unit, tables_in
from rlapps_power.series.green_button import green_button_rows
from rlapps_power.series.options import SeriesOptions
from rlapps_power.series.outliers import drop_outliers
from rlapps_power.series.publishers import BESIDE, main_rows, unit_of_prices
from rlapps_power.series.pvgis import is_pvgis, read_pvgis
from rlapps_power.series.quantities import price_unit
from rlapps_power.series.stamps import CITYLEARN, TIME, Stamps, read_stamps


class Sheet(NamedTuple):
    """Rows oldest first. `rows` gives the place of each in the table."""

    table: Table
    rows: Integers
    stamps: Stamps | None
    values: dict[str, Floats]
    units: dict[str, Unit]

    @property
    def is_modelled_sun(self) -> bool:
        return is_pvgis(self.table.layout.headings)


def _table(path: Path, quantities: Sequence[Column], alone: bool) -> Table:
    # A column that has an element's very name is that element's, whatever words it mentions.
    columns = [*sorted(quantities, key=lambda column: bool(column.across)), *BESIDE]
    roles, rows = [column.role for column in quantities], green_button_rows(path)
    solar = quantities[roles.index("solar")] if rows is None and "solar" in roles else None
    if solar and (table := read_pvgis(path, TIME, solar)):
        return table
    try:
        return read_table(path, [TIME, *columns], any_of=roles, rows=rows)
    except NoColumnError:
        with suppress(NoColumnError):
            if alone:  # Among other sheets, one with no times is a summary.
                return read_table(path, [*CITYLEARN, *columns], any_of=roles, rows=rows)
        raise


def _unit(table: Table, column: Column) -> Unit:
    role, is_price = column.role, column.units is price_unit
    unit = unit_of_prices(table, role) if is_price else table.units.get(role)
    if unit and role not in table.columns:  # It is modelled.
        return unit
    what = f"the {role}" if role in table.layout.across else shown(table.heading(role))
    if not unit:
        usual = "EUR/MWh, EUR/kWh or ct/kWh" if is_price else "kW, kWh, W, Wh or MW"
        way = f", or give {column.unit_option}" * bool(column.unit_option)
        raise UserError(
            f"{table.path}, {table.counted_in} {table.layout.line or 1}: nothing says the unit of "
            f"{what}, which could be {usual}. Put it in brackets in the heading{way}."
        )
    if unit.kind == "gas or water":
        raise NoColumnError(f"{table.path} gives {what} in {unit.name}, which is no electricity.")
    table.describe(role, unit.name)
    drop_outliers(table, role, unit.factor, is_price)
    return unit


def _sheet(table: Table, quantities: Sequence[Column], options: SeriesOptions) -> Sheet:
    found = [column for column in quantities if column.role in table]
    # Beside a wide table's readings stand daily totals.
    used = [c for c in found if c.role in table.layout.across] or found
    used = [c for c in used if not np.isnan(table.numbers[c.role]).all()]
    if not used:
        raise UserError(f"{table.path} has no numbers under {shown(table.heading(found[0].role))}.")
    for column in found:
        if column not in used:
            table.discard(column.role)
    units = {column.role: _unit(table, column) for column in used}
    kept, stamps = main_rows(table), read_stamps(table, options)
    blank = kept & np.all([np.isnan(table.numbers[role]) for role in units], axis=0)
    counted = sum(n for why, n in table.reading.left_out.items() if why.endswith(tuple(units)))
    table.reading.left_out["with no value"] += max(int(blank.sum()) - counted, 0)
    rows = np.flatnonzero(kept)
    if stamps:
        steps = np.diff(stamps.minutes[rows])
        newest_first = (steps < 0).sum() > (steps > 0).sum()
        rows = rows[::-1] if newest_first else rows
    values = {role: table.numbers[role][rows] for role in units}
    return Sheet(table, rows, stamps and stamps[rows], values, units)


def read_sheets(
    path: Path, quantities: Sequence[Column], options: SeriesOptions, notes: list[str]
) -> list[Sheet]:
    """Of a workbook or an archive, all the tables that have a quantity, such as a year's months."""
    sheets, others = [], {}
    for member in tables_in(path):
        try:
            sheets.append(_sheet(_table(member, quantities, member is path), quantities, options))
        except NoColumnError as error:
            others[str(member).rpartition("#")[2]] = error
    if not sheets:
        raise next(iter(others.values()))
    if others:
        notes.append(f"Not used in {path.name}: {', '.join(map(shown, list(others)[:12]))}.")
    return sheets
