"""Reading a whole table, as users save it, into the columns that were declared."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rlapps.errors import UserError, shown
from rlapps.tables.batches import Batch, read_batches
from rlapps.tables.columns import FLAGS, Column, is_number
from rlapps.tables.numbers import Spelled, encoded, read_numbers, ungrouped
from rlapps.tables.parts import as_text
from rlapps.tables.series import choosing
from rlapps.tables.source import Use, choices_of
from rlapps.tables.table import Table, Texts
from rlapps.tables.units import UNITS, convert, without_unit

log = logging.getLogger(__name__)


def read_table(
    path: Path,
    columns: Sequence[Column],
    footer: str = "",
    *,
    any_of: Sequence[str] = (),
    rows: Any = None,
    most_rows: int | None = None,
) -> Table:
    """From any file that docs/files.md lists, under the user's --column and --where.

    A row whose first cell starts with the regular expression `footer` is left out. The header must
    have one of the optional roles in `any_of`. For a format that only the caller can parse,
    `rows` is an Arrow table that stands for the file.
    """
    if any(column.units for column in columns):
        columns = [*columns, UNITS]
    table, spelled = _gathered(
        path, read_batches(path, columns, any_of=any_of, footer=footer, rows=rows), most_rows
    )
    table.parsed = rows
    declared = {key: table.columns[_role_of(table, key)] for key in spelled}
    kinds = {key: _kind(column, spelled, key) for key, column in declared.items()}
    _record_uses(table, kinds)
    for key in (key for key, column in declared.items() if column.marks):
        codes, values = spelled[key]
        marked = pc.match_substring_regex(values, f"(?i)^(?:{declared[key].marks})$")
        words, distinct = encoded([pc.if_else(marked, pc.utf8_lower(values), "")])
        table.marks[key] = Texts(words[codes], distinct.to_pylist())
        spelled[key] = codes, pc.if_else(marked, "", values)
    for key in (key for key, kind in kinds.items() if kind == "number"):
        spelled[key] = spelled[key][0], without_unit(table, key, declared[key], spelled[key][1])
    readings = {key for key, column in declared.items() if column.within}
    read_numbers(table, {k: v for k, v in spelled.items() if kinds[k] == "number"}, readings)
    for key, (codes, values) in spelled.items():
        if kinds[key] == "flag":
            table.flags[key] = _flags(table, key, codes, values.to_pylist())
        elif kinds[key] != "number":
            table.texts[key] = Texts(codes, values.to_pylist())
    for key, column in declared.items():
        if column.single and key in table.texts:
            require_single(table, key)
        if column.units and key in table.numbers:
            convert(table, key, column)
        if column.within and key in table.numbers:
            (low, high), numbers = column.within, table.numbers[key]
            advice = f"If its unit is wrong, give {column.unit_option}." * bool(column.unit_option)
            table.drop_impossible(
                key, (numbers < low) | (numbers > high) | np.isinf(numbers), advice
            )
    return table


def _role_of(table: Table, key: str) -> str:
    """A key is a role, a time's part such as `time.hour`, or a group's member such as `dose[0]`."""
    return key if key in table.columns else re.sub(r"\.\w+$|\[\d+\]$", "", key)


def _gathered(
    path: Path, batches: Iterator[Batch], most_rows: int | None
) -> tuple[Table, dict[str, Spelled]]:
    pieces: dict[int, list[Any]] = {}
    lines, batch = list[Any](), None
    for batch in batches:
        layout = batch.layout
        for place in {*layout.positions.values()}.union(
            *layout.groups.values(), *layout.across.values()
        ):
            # A key of JSON Lines may first appear far into the file.
            earlier = pieces.setdefault(place, [pa.repeat("", sum(map(len, lines)))])
            earlier.append(as_text(batch.cells[place]))
        lines.append(batch.lines)
        batch.cells = []
        if most_rows and sum(map(len, lines)) > most_rows:
            raise UserError(f"{path} has more than the limit of {most_rows:,} rows.")
    if batch is None:
        kept = " that --where keeps" if choices_of(path).where else ""
        raise UserError(f"{path} has a header, but no rows{kept}.")
    layout = batch.layout
    table = Table(
        path, layout, np.concatenate(lines), batch.reading, batch.counted_in, batch.columns
    )
    table.groups = {r: [f"{r}[{i}]" for i in range(len(p))] for r, p in layout.groups.items()}
    keys = [*layout.positions, *(key for group in table.groups.values() for key in group)]
    wide = {
        role: encoded([c for i in places for c in pieces[i]])
        for role, places in layout.across.items()
    }
    by_place = {place: encoded(pieces[place]) for place in {*map(table.place, keys)}}
    spelled = {key: by_place[table.place(key)] for key in keys}
    for role, cells in wide.items():
        spelled = _stacked(table, role, cells, spelled)
    pa.default_memory_pool().release_unused()
    return table, spelled


def _stacked(
    table: Table, role: str, cells: Spelled, others: dict[str, Spelled]
) -> dict[str, Spelled]:
    """A wide table as a long one, in which each row's cells follow one another."""
    across, places, count = table.columns[role].across, table.layout.across[role], len(table)
    assert across is not None
    headings = [table.layout.headings[i] for i in places]
    matches = [(h, re.fullmatch(across.pattern, h, re.I)) for h in headings]
    names = [m[1] if m and m.groups() and m[1] else heading for heading, m in matches]
    key = across.key
    if table.columns[key].kind == "time":
        key += ".clock" if any(re.search(r":|[ap]m", name, re.I) for name in names) else ".interval"
    which = np.tile(np.arange(len(places), dtype=np.int32), count)
    table.lines = np.repeat(table.lines, len(places))
    table.places = dict.fromkeys((role, key), np.array(places, np.int32)[which])
    reading = table.reading
    reading.notes.append(
        f"Each of its {count:,} rows is read as {len(places)}, one for each column."
    )
    reading.rows += len(table) - count
    codes, distinct = encoded([pa.array(names)])
    return {name: (np.repeat(its, len(places)), texts) for name, (its, texts) in others.items()} | {
        role: (cells[0].reshape(len(places), count).T.ravel(), cells[1]),
        key: (codes[which], distinct),
    }


def _kind(column: Column, spelled: dict[str, Spelled], key: str) -> str:
    """It also empties the cells that spell a missing value."""
    codes, values = spelled[key]
    if column.missing:
        absent = pc.is_in(pc.utf8_lower(values), pa.array(column.missing, values.type))
        values = pc.if_else(absent, pa.scalar("", values.type), values)
    spelled[key] = codes, ungrouped(values) if column.whole else values
    if column.kind != "auto":
        return column.kind
    filled = codes[np.asarray(pc.not_equal(values, ""))[codes]]
    sample = values.take(filled[:: max(len(filled) // 2000, 1)]).to_pylist()
    odd = [c for c in sample if not is_number(c) or re.fullmatch(r"0\d+|\d+([kKMB]|/\d+)", c)]
    # A band such as 65+ makes categories of all, and one typo does not.
    banded = pc.any(pc.match_substring_regex(values, r"^(\d+\s*\+|[<>≤≥]=?\s*\d+|\d+\s*-\s*\d+)$"))
    return "number" if len(odd) < 0.2 * len(sample) and not banded.as_py() else "text"


def _record_uses(table: Table, kinds: dict[str, str]) -> None:
    uses, layout = table.reading.uses, table.layout
    for key, kind in kinds.items():
        role = re.sub(r"\[\d+\]$", "", key) if key not in table.columns else key
        if key in layout.across:
            uses |= dict.fromkeys(layout.across[key], Use(role, kind))
        elif key not in table.places:
            uses.setdefault(table.place(key), Use(role.replace(".", ": "), kind, table.unit(key)))
    unused = [heading for i, heading in enumerate(layout.headings) if heading and i not in uses]
    if unused and not choices_of(table.path).inspecting:
        names = ", ".join(map(shown, unused[:12]))
        log.info("Not used in %s: the column(s) %s.", table.path.name, names)


def _flags(table: Table, key: str, codes: Any, values: list[str]) -> Any:
    meanings = [FLAGS.get(value.lower()) for value in values]
    if None in meanings:
        code = meanings.index(None)
        cause = f"{table.label(key)} is {shown(values[code])}, not true or false."
        table.refuse(codes == code, cause, key)
    return np.array(meanings)[codes]


def require_single(table: Table, key: str) -> None:
    """Refuse a column of text that has several values, and say how to choose one."""
    codes, values = table.texts[key]
    spellings = {value.casefold(): value for value in reversed(values) if value}
    if len(spellings) > 1:
        first = next(filter(None, values)).casefold()
        others = np.array([value.casefold() not in ("", first) for value in values])
        choice = choosing(table.heading(key), sorted(spellings.values()))
        table.refuse(others[codes], f"this row has another {table.label(key)}: {choice}")
