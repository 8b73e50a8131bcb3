"""JSON Lines, and arrays of objects."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from rlapps.errors import UserError
from rlapps.tables.delimited import Piece
from rlapps.tables.parts import MOST_COLUMNS, MOST_IN_MEMORY, Part, Typed, plain_column
from rlapps.tables.text import (
    fault_at,
    open_text_as,
)

_OBJECTS_AT_ONCE = 20_000

Record = dict[str, Any]
# It gives the record that an object stands for, or None to skip it. It may raise ValueError.
Translate = Callable[[Record], Record | None]


def json_lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text_as(path, encoding) as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                cause = f"it is not JSON ({error.msg}). Each line must be one whole object."
                raise fault_at(path, number, cause) from None


def json_array(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    with open_text_as(path, encoding, MOST_IN_MEMORY // 4) as file:
        try:
            return enumerate(orjson.loads(file.read()), 1)
        except orjson.JSONDecodeError as error:
            raise fault_at(path, error.lineno, f"it is not JSON ({error.msg}).") from None


def object_parts(
    path: Path, values: Iterator[tuple[int, Any]], translate: Translate, counted_in: str
) -> Iterator[Part]:
    """A later object may have keys that no earlier one had, so each batch is a part."""

    def records() -> Iterator[tuple[int, Record]]:
        for number, value in values:
            try:
                if not isinstance(value, dict):
                    raise ValueError("it is not an object.")
                record = translate(value)
            except ValueError as error:
                raise UserError(f"{path}, {counted_in} {number}: {error}") from None
            if record is not None:
                yield number, record

    numbered, keys = records(), dict[str, Any]()
    while batch := list(islice(numbered, _OBJECTS_AT_ONCE)):
        lines, objects = zip(*batch, strict=True)
        for record in objects:
            keys.update(record)
        if len(keys) > MOST_COLUMNS:
            raise UserError(f"{path} has more than the limit of {MOST_COLUMNS:,} different keys.")
        cells = [_json_column([record.get(key) for record in objects]) for key in keys]
        yield Typed(list(keys), iter([Piece(np.array(lines, np.int32), cells)]), counted_in)


def _json_column(values: list[Any]) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return values
    if kinds <= {int, float} and max(map(abs, filter(None, values)), default=0) < 2**53:
        return pa.array(values, pa.float64())
    return plain_column(pa.array([v if v is None else str(v) for v in values], pa.string()))
