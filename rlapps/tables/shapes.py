"""Whether a line looks like one of a table's rows, or like a part of a cell or a footer."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rlapps.tables.columns import MISSING

_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d|\d\d?:\d\d|\d{8}[:T]|[A-Za-z]{3,9} \d\d?,? \d{4}")
_NUMBER = re.compile(r"[-+(\s$\u20ac\u00a3\u2212]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[%)kmb\u20ac\s]*")
_TYPED = ("\0date", "\0number")
_UNIT = re.compile(r"[\[(].*[\])]|.{0,9}[%$\u20ac\u00a3\u00b0/].{0,9}|[a-z\u00b5]{1,4}", re.I)
_FEW = 30


def _shape(cell: str) -> str:
    cell = cell[:100].strip().casefold()
    return _TYPED[0] if _DATE.match(cell) else _TYPED[1] if _NUMBER.fullmatch(cell) else cell


class Shapes:
    """Learned from rows that are beyond doubt. Each has a cell for every column."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.count = len(rows)
        self.columns = [Counter(map(_shape, column)) for column in zip(*rows, strict=True)]
        self.types = [self._type(seen) for seen in self.columns]

    def _type(self, seen: Counter[str]) -> str:
        filled = self.count - seen[""]
        return next((kind for kind in _TYPED if filled and seen[kind] >= 0.8 * filled), "")

    def is_usually_filled(self, place: int) -> bool:
        return self.columns[place][""] <= 0.1 * self.count

    def agreeing(self, cells: Sequence[str]) -> int:
        """How many cells hold what their columns hold."""
        pairs = zip(map(_shape, cells), self.columns, self.types, strict=False)
        return sum(bool(its) and (its == kind or seen[its] > 1) for its, seen, kind in pairs)

    def is_row(self, cells: Sequence[str]) -> bool:
        for place, kind in enumerate(self.types):
            its = _shape(cells[place]) if place < len(cells) else ""
            odd = self.is_usually_filled(place) if not its else not self.columns[place][its]
            if kind and odd:
                return False
        return self.agreeing(cells) >= (1 if any(self.types) else max(len(self.columns) // 2, 1))

    def has_strange_name(self, cells: Sequence[str], quoted: int) -> bool:
        """In a column that otherwise repeats a few. The `quoted` column is not looked at."""
        return any(
            not kind and len(seen) <= min(_FEW, self.count / 10) and not seen[_shape(cell)]
            for place, (cell, seen, kind) in enumerate(
                zip(cells, self.columns, self.types, strict=False)
            )
            if cell.strip() and place != quoted
        )


def typed_cells(cells: Sequence[str]) -> set[tuple[int, str]]:
    """The places of its dates and of its numbers, and which each is."""
    return {pair for pair in enumerate(map(_shape, cells[:_FEW])) if pair[1] in _TYPED}


def are_units(cells: Sequence[str], below: Iterable[Sequence[str]]) -> bool:
    """Whether the row under a header has units, above numbers, and no data."""
    filled = {i: cell for i, cell in enumerate(cells) if cell not in ("", "-")}
    if any(_shape(cell) in _TYPED for cell in filled.values()):
        return False
    if not any(_UNIT.fullmatch(cell) and cell.lower() not in MISSING for cell in filled.values()):
        return False
    rows = [row for row in below if len(row) >= len(cells) and any(row)]
    types = Shapes([row[: len(cells)] for row in rows]).types
    return bool(rows and {*map(_shape, rows[0])} & {*_TYPED}) and all(
        types[i] or cell[0] in "[(" for i, cell in filled.items()
    )
