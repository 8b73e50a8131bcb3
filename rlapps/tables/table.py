"""A table that has been read, with every fault traced to its line and its column."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.errors import UserError, shown
from rlapps.tables.columns import UNIT, Column, Unit, plain_key
from rlapps.tables.layout import Layout
from rlapps.tables.source import Reading, Use, choices_of

log = logging.getLogger(__name__)

_MOST_IMPOSSIBLE = 0.02


def _are_many(faulty: int, among: int) -> bool:
    return faulty > max(1, _MOST_IMPOSSIBLE * among) or 2 * faulty >= among > 0


class Texts(NamedTuple):
    """Row i holds `values[codes[i]]`. Values are trimmed, and in order of first appearance."""

    codes: NDArray[np.int32]
    values: list[str]

    @property
    def empty(self) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = self.codes == (
            self.values.index("") if "" in self.values else -1
        )
        return found


@dataclass
class Table:
    """Columns by role. An empty number is NaN. An optional column may be absent.

    A number that has `units` is converted. A time is text, for `timestamps` to read.
    """

    path: Path
    layout: Layout
    lines: NDArray[np.int32]  # Where each row starts in the file.
    reading: Reading
    counted_in: str = "line"
    columns: dict[str, Column] = field(default_factory=dict)  # As they were declared.
    texts: dict[str, Texts] = field(default_factory=dict)
    numbers: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    flags: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    marks: dict[str, Texts] = field(default_factory=dict)  # In lower case; empty by a number.
    units: dict[str, Unit] = field(default_factory=dict)  # Of those whose unit is stated.
    # For a role with `many` columns, the keys under which they are held, in the file's order.
    groups: dict[str, list[str]] = field(default_factory=dict)
    places: dict[str, NDArray[np.int32]] = field(default_factory=dict)  # If wide: by row.
    notes: list[str] = field(default_factory=list)  # What was left out since it was read.
    gone: Any = np.False_  # By row, whether it has been left out. Each counts once.
    parsed: Any = None  # The Arrow table that stood for the file, if one did.

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, role: str) -> bool:
        return any(role in held for held in (self.texts, self.numbers, self.flags, self.groups))

    def place(self, role: str, row: int = 0) -> int:
        """Of its column, from 0."""
        if role in self.places:
            return int(self.places[role][row])
        group, _, index = role.removesuffix("]").rpartition("[")
        if role not in self.layout.positions and group in self.layout.groups:
            return self.layout.groups[group][int(index)]
        return self.layout.positions[role]

    def heading(self, role: str, row: int = 0) -> str:
        return self.layout.headings[self.place(role, row)]

    def label(self, role: str) -> str:
        """What a message calls it."""
        is_member = role.endswith("]") and role not in self.layout.positions
        return self.heading(role) if is_member else role.partition(".")[0] or role

    def unit(self, role: str) -> str:
        """What its heading has in brackets, or else nothing."""
        found = re.search(UNIT, self.heading(role))
        return found[0].strip()[1:-1].strip() if found else ""

    def fault(self, row: int, cause: str, role: str = "") -> UserError:
        """With `role`, it names that column too, where the cause does not."""
        try:
            heading = self.heading(role, row)
        except LookupError:
            heading = ""
        if heading and plain_key(heading) != plain_key(self.label(role)):
            cause += f" That is in the column {shown(heading)}."
        return UserError(f"{self.path}, {self.counted_in} {self.lines[row]}: {cause}")

    def refuse(self, wrong: NDArray[np.bool_], cause: str, role: str = "") -> None:
        """Stop at the first row that is `wrong`, if there is one."""
        if wrong.any():
            raise self.fault(int(wrong.argmax()), cause, role)

    def leave_out(self, rows: NDArray[np.bool_], why: str) -> str:
        """Count rows that the caller will not use, such as those "with no skill". Gives a note."""
        rows, self.gone = rows & ~self.gone, rows | self.gone
        if not (count := int(np.count_nonzero(rows))):
            return ""
        self.reading.left_out[why] += count
        first = f"{self.counted_in} {self.lines[rows.argmax()]}"
        self.notes.append(f"Left out {count:,} row(s) of {self.path.name} {why}, first on {first}.")
        return self.notes[-1]

    def leave_out_few(self, wrong: NDArray[np.bool_], why: str, cause: str, role: str = "") -> None:
        """Faulty rows, as `leave_out` if they are few. Many mean a misread file, as `refuse`."""
        if _are_many(count := int(wrong.sum()), len(self)):
            more = f" There are {count:,} such rows in {len(self):,}." * (count > 1)
            self.refuse(wrong, cause + more, role)
        self.leave_out(wrong, why)

    def drop_impossible(self, role: str, wrong: NDArray[np.bool_], advice: str = "") -> None:
        """A few impossible readings become NaN, and are counted. Many mean a misread file."""
        numbers, name = self.numbers[role], self.label(role)
        count, filled = int(wrong.sum()), int((wrong | ~np.isnan(numbers)).sum())
        if _are_many(count, filled):
            unit = self.units.get(role, Unit(""))
            value = numbers[wrong.argmax()] / unit.factor
            written = f"{value:g} {unit.name}".strip()
            what = (
                f"{name} {written} is impossible" if np.isfinite(value) else f"{name} is no number"
            )
            cause = f"{what}, as {count:,} of {filled:,} readings are. {advice}"
            self.refuse(wrong, cause.strip(), role)
        if count:
            numbers[wrong] = np.nan
        if note := self.leave_out(wrong, f"with an impossible {name}"):
            log.warning(note)

    def discard(self, role: str) -> None:
        """For a column that turns out to be of no use, so that `rlapps inspect` says so."""
        self.reading.uses.pop(self.place(role), None)
        self.texts.pop(role, None)
        self.numbers.pop(role, None)

    def describe(self, role: str, unit: str = "", taken_for: str = "", kind: str = "") -> None:
        """Record a unit, a truer role or a kind that the caller settled, for `rlapps inspect`."""
        uses = self.reading.uses
        for place in self.layout.across.get(role) or [self.place(role)]:
            use = uses.get(place, Use(role, ""))
            uses[place] = Use(taken_for or use.role, kind or use.kind, unit or use.unit)

    def describe_times(self, clock: NDArray[np.datetime64], offset_minutes: Any = 0) -> None:
        """Likewise the times of the rows in use. With their offsets, daylight saving is no gap."""
        if choices_of(self.path).inspecting:
            self.reading.times, self.reading.offset_minutes = clock, offset_minutes
