"""Reading a long table piece by piece, whatever holds it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from rlapps.errors import UserError
from rlapps.tables.columns import Column
from rlapps.tables.formats import parts_of
from rlapps.tables.json_objects import Translate
from rlapps.tables.layout import K, Layout, find_layout, has_columns, nearest_kind, roles_of
from rlapps.tables.parquet import in_memory
from rlapps.tables.parts import Part
from rlapps.tables.sifting import Sieve
from rlapps.tables.source import Reading, choices_of
from rlapps.tables.table import Table


@dataclass
class Batch(Table):
    """Each column is an Arrow array, of text in a text file, or else a list of JSON values."""

    cells: list[Any] = field(default_factory=list)


def read_batches(
    path: Path,
    columns: Sequence[Column],
    translate: Translate = lambda record: record,
    *,
    any_of: Sequence[str] = (),
    footer: str = "",
    rows: Any = None,
) -> Iterator[Batch]:
    """Less empty rows, repeated headers, totals, a footer, and what --where rules out."""
    choices, sieve = choices_of(path), None
    declared = {column.role: column for column in columns}
    suits = partial(has_columns, path, columns, any_of)
    parts: Iterator[Part] = (
        parts_of(path, translate, suits) if rows is None else iter([in_memory(path, rows)])
    )
    for part in parts:
        header, layout = find_layout(path, part.headers(), columns, any_of)
        if sieve is None:
            sieve = Sieve(
                Reading(path, [], roles=roles_of(columns)), choices, footer, part.counted_in
            )
            sieve.require_columns(layout)
            choices.readings.append(sieve.reading)
        sieve.reading.headings, sieve.reading.found = layout.headings, layout.found
        if choices.inspecting:
            sieve.reading.sample = header.sample
        sieve.reading.obeyed |= {("columns", role) for role in layout.named}
        for piece in part.pieces(header):
            if len((piece := sieve.sifted(piece, layout)).lines):
                yield Batch(
                    path, layout, piece.lines, sieve.reading, part.counted_in, declared,
                    cells=piece.cells,
                )  # fmt: skip
    if sieve:
        sieve.finish()


def layout_of(path: Path, columns: Sequence[Column], any_of: Sequence[str] = ()) -> Layout:
    """What `read_table` would find, from the first rows alone. It raises as that would."""
    for part in parts_of(path, suits=partial(has_columns, path, columns, any_of)):
        return find_layout(path, part.headers(), columns, any_of)[1]
    raise UserError(f"{path} has no rows.")


def kind_of_table(path: Path, kinds: Mapping[K, Sequence[Column]]) -> tuple[K, bool]:
    """For a reader of several kinds of table: the first that fits, and True.

    If none does, it is the one whose refusal will say most, and False.
    """

    def suits(part: Part) -> bool:
        return any(has_columns(path, columns, (), part) for columns in kinds.values())

    for part in parts_of(path, suits=suits):
        return nearest_kind(path, part, kinds)
    raise UserError(f"{path} has no rows.")


def headings_of(path: Path, fits: Callable[[list[str]], bool]) -> list[str]:
    """The first row that `fits`, for a reader that knows its columns only once it has seen them."""
    for part in parts_of(path):
        return next(filter(fits, (header.headings for header in part.headers())), [])
    return []
