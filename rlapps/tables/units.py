"""The unit of a column: from its heading, from a column of units, or as the user gave it."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from rlapps.errors import UserError, shown
from rlapps.tables.columns import UNIT_AFTER, Column, Unit, is_number
from rlapps.tables.sifting import listing
from rlapps.tables.table import Table

_UNIT = "units?|uom|einheit|eenheid|unit[eé]|unidad"
# A table that has any column with `units` is also read for this one.
UNITS = Column(
    "unit of measure",
    patterns=(f"unit of measure|{_UNIT}",),
    required=False,
)
_LABEL = rf"(?i)\W*({_UNIT})\b"


def unit_in(column: Column, text: str) -> Unit | None:
    """A pattern must match the whole text, or stand apart in it. The longest match wins."""
    if not isinstance(column.units, Mapping):
        return column.units(text) if column.units and text else None
    spaced = text.replace("_", " ")
    found = [
        (len(match[0]), unit)
        for pattern, unit in column.units.items()
        for match in re.finditer(rf"(?i)(?<![^\W\d])(?<!/)(?:{pattern})(?![\w/])", spaced)
    ]
    return max(found, key=lambda pair: pair[0], default=(0, None))[1]


def without_unit(table: Table, role: str, column: Column, values: Any) -> Any:
    """Cells such as 1.5 kWh, less the unit that all of them have, if the heading has no other."""
    numerals = values[:1000].filter(pc.match_substring_regex(values[:1000], r"\d"))
    found = {m and m["unit"] for m in (re.search(UNIT_AFTER, n) for n in numerals.to_pylist())}
    if len(found) != 1 or not (written := found.pop()):
        return values
    unit = unit_in(column, written)
    if unit and unit_in(column, table.heading(role)) in (None, unit):
        table.units[role] = unit
    elif written.casefold() != table.unit(role).casefold() or is_number(f"1{written}"):
        return values
    return pc.replace_substring_regex(values, rf" ?\Q{written}\E$", "")


def _stated_by_rows(table: Table, role: str, column: Column) -> Unit | None:
    if UNITS.role not in table.texts:
        return None
    codes, values = table.texts[UNITS.role]
    names = [values[i] for i in np.unique(codes[~np.isnan(table.numbers[role])]) if values[i]]
    units = {unit_in(column, name) for name in names}
    if len(units) > 1:
        heading = table.heading(UNITS.role)
        raise UserError(
            f"{table.path} gives {shown(table.heading(role))} in several units: {listing(names)}. "
            f"Keep the rows of one with --where {shown(f'{heading}=UNIT')}."
        )
    if column.only_units and units == {None} and re.search(r"[^\W\d]", names[0]):
        raise _foreign(table, role, column, names[0])
    return next(iter(units), None)


def _usual(column: Column) -> str:
    known = column.units.values() if isinstance(column.units, Mapping) else ()
    return f" Use {' or '.join(dict.fromkeys(unit.name for unit in known))}." if known else ""


def _foreign(table: Table, role: str, column: Column, unit: str) -> UserError:
    return UserError(
        f"In {table.path}, {shown(table.heading(role))} is the {column.role}, which cannot be in "
        f"{shown(unit)}.{_usual(column)}"
    )


def _stated_nearby(table: Table, role: str, column: Column) -> Unit | None:
    """By a row such as "Unit: kWh" above the header. A wide table may say it in any heading."""
    layout = table.layout
    texts = [row for row in layout.preamble if re.match(_LABEL, row)]
    if not texts and role in layout.across:
        texts = [*layout.preamble, *layout.headings]
    units = {unit_in(column, text) for text in texts} - {None}
    return units.pop() if len(units) == 1 else None


def convert(table: Table, role: str, column: Column) -> None:
    """A unit that nothing states is left to the caller, and is not among the table's `units`."""
    heading = table.heading(role)
    usual = _usual(column)
    given = unit_in(column, column.unit)
    if column.unit and not given:
        way = usual or f" Mend {column.unit_option}." * bool(column.unit_option)
        raise UserError(f"The unit of the {column.role} cannot be {shown(column.unit)}.{way}")
    own = unit_in(column, table.unit(role)) or unit_in(column, heading)
    own = own or table.units.get(role) or _stated_by_rows(table, role, column)
    if column.only_units and not (own or given) and table.unit(role):
        raise _foreign(table, role, column, table.unit(role))
    if own and given and (own.factor, own.kind) != (given.factor, given.kind):
        way = f", or leave out {column.unit_option}" if column.unit_option else ""
        raise UserError(
            f"{table.path} states a unit for {shown(heading)} that is not {shown(column.unit)}. "
            f"Correct the file{way}."
        )
    if unit := own or given or _stated_nearby(table, role, column):
        table.units[role] = unit
        table.numbers[role] = table.numbers[role] * unit.factor
        table.describe(role, unit.name)
