"""What every kind of file gives: rows that could be its header, and then columns of cells."""

import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import orjson
import pyarrow as pa

from rlapps.tables.delimited import Piece, trimmed
from rlapps.tables.shapes import are_units

MOST_COLUMNS, MOST_IN_MEMORY = 5000, 2**30
HEADER_WITHIN, SAMPLE_ROWS = 200, 300


class Header(NamedTuple):
    """A row that could be the header."""

    line: int  # Its last.
    separator: str
    headings: list[str]
    sample: Callable[[int], list[str]]  # A column's first cells, as text.


class Part(Protocol):
    """Rows under one header. Most files have one part."""

    @property
    def counted_in(self) -> str: ...

    def headers(self) -> Iterator[Header]: ...

    def pieces(self, header: Header) -> Iterator[Piece]: ...


def header_of(
    cells: list[str], line: int, separator: str, rows_from: Callable[[int], Iterator[list[str]]]
) -> Header:
    """It takes in the next row if that is a rule of dashes, or gives the columns' units."""
    headings, below = [" ".join(cell.split()) for cell in cells], rows_from(line)
    under = [cell.strip() for cell in next(below, [])]
    is_rule = re.fullmatch(r"[-=+:|]{3,}", "".join(under)) and "---" in "".join(under[:3])
    if is_rule or {*under} - {""} == {"-"}:
        line += 1
    elif are_units(under, islice(below, 20)):
        units = [re.sub(r"^[\[(]|[\])]$|^-$", "", cell) for cell in under] + [""] * len(headings)
        pairs, line = zip(headings, units, strict=False), line + 1
        headings = [f"{name} ({unit})" if unit and name else name for name, unit in pairs]

    @cache  # Few rows are looked at as headers for long enough to need it.
    def rows() -> list[list[str]]:
        return list(islice(rows_from(line), SAMPLE_ROWS))

    def sample(place: int) -> list[str]:
        return [row[place].strip() if place < len(row) else "" for row in rows()]

    return Header(line, separator, headings, sample)


def cell_text(value: Any) -> str:
    """A typed cell, as a program would write it to a CSV file."""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    if isinstance(value, dict | list):
        return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    if isinstance(value, timedelta):  # Excel's 24:00.
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def is_text(column: Any) -> bool:
    return not isinstance(column, list) and column.type == pa.string()


def as_text(column: Any) -> Any:
    """Any column of a piece, as Arrow text with no nulls."""
    if isinstance(column, list):
        return pa.array(map(cell_text, column), pa.string(), size=len(column))
    if pa.types.is_floating(column.type):
        column = pa.array(column.to_numpy(False), from_pandas=True)  # NaN is an empty cell.
    return column.cast(pa.string()).fill_null("")


def plain_column(column: Any) -> Any:
    """Text is trimmed, and has no nulls."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        return column.to_pylist()
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        return as_text(
            [cell and cell.decode(errors="backslashreplace") for cell in column.tolist()]
        )
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(column.type):
        return as_text(column.to_pylist())
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return trimmed(as_text(column))
    return column


class Typed:
    """Columns that came with their names, from Parquet or from a reader of another format."""

    def __init__(self, names: list[str], pieces: Iterator[Piece], counted_in: str = "row") -> None:
        self.names, self.counted_in = names, counted_in
        self.first, self.rest = list(islice(pieces, 1)), pieces

    def headers(self) -> Iterator[Header]:
        def sample(place: int) -> list[str]:
            cells = (as_text(piece.cells[place][:SAMPLE_ROWS]) for piece in self.first)
            return [cell for part in cells for cell in part.to_pylist()]

        line = int(self.first[0].lines[0]) if self.first and self.counted_in == "line" else 0
        yield Header(line, ",", [name.strip() for name in self.names], sample)

    def pieces(self, header: Header) -> Iterator[Piece]:
        return chain(self.first, self.rest)
