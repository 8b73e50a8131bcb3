"""The user's table of venues, as slots and their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rlapps.api import Column, Integers, UserError, read_table
from rlapps.api.errors import shown, unknown
from rlapps.api.logs import category_code
from rlapps.api.tables import Table, choices_of, has_word, layout_of
from rlapps_dialogue.options import Options

EXAMPLE = Path(__file__).with_name("restaurants.csv")
DONT_CARE = "dontcare"
MAX_VENUES, MAX_SLOTS, MAX_VALUES = 5000, 12, 500

_NAMES = (
    "name",
    *(f"{kind}{end}" for kind in ("venue", "restaurant", "hotel") for end in ("", " name")),
)
_BLANKS = ("?", "-", "n/a", "#n/a", "null", "unknown", DONT_CARE)
_COLUMNS = (
    Column("name", patterns=(*_NAMES, "title", "id")),
    Column("slot", patterns=(".+",), many=True, required=False, missing=_BLANKS),
)
# Almost any table has names and categories. One of venues has such a heading too.
_SIGNS = "venue|restaurant|hotel|food|cuisine|stars|price ?range|parking|seating|neighbou?rhood"


@dataclass(frozen=True, eq=False)
class Venues:
    """All slots' values are numbered in one sequence, in which each slot's first is DONT_CARE."""

    names: tuple[str, ...]
    slots: dict[str, tuple[str, ...]]
    table: Integers  # By venue and slot. Where a cell is blank, only DONT_CARE matches.
    notes: tuple[str, ...] = ()

    @cached_property
    def values(self) -> list[str]:
        return [value for values in self.slots.values() for value in values]

    @cached_property
    def sizes(self) -> Integers:
        return np.array([len(values) for values in self.slots.values()])

    @cached_property
    def words(self) -> dict[str, int]:
        """Each distinct spelling, by its number in an action. Slots may share one, such as yes."""
        return {word: i for i, word in enumerate(dict.fromkeys(["", *self.values]))}

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """What the tracker and the simulated caller know of the table."""
        return {
            "table": self.table,
            "sizes": self.sizes,
            "codes": np.array([category_code(value) for value in self.values]),
            "words": np.array([self.words[value] for value in self.values]),
        }


def _slot_name(heading: str) -> str:
    """As it stands in a request."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def _keys(table: Table, options: Options) -> dict[str, str]:
    """Where the table holds each column that could be a slot."""
    keys: dict[str, str] = {}
    for key in table.groups.get("slot", ()):
        if keys.setdefault(slot := _slot_name(table.heading(key)), key) != key:
            raise UserError(
                f"{table.path} has two columns named {shown(slot)}. Rename one, or name the "
                "others with --column slot=A,B."
            )
    wanted = [*filter(None, map(_slot_name, options.slots.split(",")))]
    for slot in set(wanted) - set(keys):
        raise unknown(f"column of {table.path}", slot, keys)
    return {slot: keys[slot] for slot in wanted or keys}


def _categories(table: Table, key: str) -> tuple[tuple[str, ...], Integers]:
    """A column's values, whatever their case or a last full stop, and each row's place in them."""
    rows, texts = table.texts[key]
    codes, spellings = [category_code(text.rstrip(".")) for text in texts], dict[float, str]()
    for code, text in zip(codes, texts, strict=True):
        spellings[code] = min(spellings.get(code, text), text, key=len)
    kept = sorted(set(codes) - {category_code("")}, key=lambda code: spellings[code].casefold())
    places = {code: place for place, code in enumerate(kept, 1)}
    values = (DONT_CARE, *(spellings[code] for code in kept))
    return values, np.array([places.get(code, 0) for code in codes])[rows]


def read_venues(path: Path, options: Options) -> Venues:
    if choices_of(path).guessing:
        headings = layout_of(path, _COLUMNS).headings
        if not any(has_word(heading, _SIGNS) for heading in headings):
            raise UserError(f"No heading of {path} suggests venues.")
    table = read_table(path, _COLUMNS, most_rows=MAX_VENUES)
    ids, names = table.texts["name"]
    way = "Mend it, or add --column name=NAME."
    table.refuse(table.texts["name"].empty, f"the venue has no name. {way}", "name")
    keys, named = _keys(table, options), options.slots or "slot" in table.layout.named
    columns = {slot: _categories(table, key) for slot, key in keys.items()}
    # Nobody asks for a venue by its address or phone number, of which each has its own.
    slots = {
        slot: values
        for slot, (values, places) in columns.items()
        if named or 2 <= len(values) - 1 <= max(0.7 * np.count_nonzero(places), 3)
    }
    for slot in (slot for slot, values in slots.items() if len(values) < 2):
        raise UserError(f"{path} has nothing in its column {shown(slot)}. Name other slots.")
    count = sum(map(len, slots.values()))
    if not 0 < len(slots) <= MAX_SLOTS or count > MAX_VALUES:
        raise UserError(
            f"{path} has {len(slots)} columns with {count:,} values to ask about, and must have 1 "
            f"to {MAX_SLOTS}, with at most {MAX_VALUES}. Name them with --column slot=area,price."
        )
    places = np.column_stack([columns[slot][1] for slot in slots])
    table.refuse(places.max(axis=1) == 0, "it has a name, but no value in any slot.")
    firsts = np.unique(ids, return_index=True)[1]
    for row in np.flatnonzero((places != places[firsts[ids]]).any(axis=1)).tolist():
        cause = f"another venue is named {shown(names[ids[row]])} too. An offer must say which."
        raise table.fault(row, f"{cause} {way}", "name")
    table.leave_out(firsts[ids] != np.arange(len(ids)), "that repeat a venue")
    for key in {*table.groups["slot"]} - {keys[slot] for slot in slots}:
        table.discard(key)
    note = f"There are {len(names):,} venues, with the slots {', '.join(slots)}."
    if unused := [slot for slot in columns if slot not in slots]:
        note += f" Left out, as their values are all alike or seldom recur: {', '.join(unused)}."
    starts = np.cumsum([0, *map(len, slots.values())])[:-1]
    return Venues(tuple(names), slots, places[firsts] + starts, (note, *table.notes))


def read(options: Options, data: Sequence[Path]) -> tuple[str, ...]:
    """For `rlapps inspect`."""
    return read_venues(data[0], options).notes
