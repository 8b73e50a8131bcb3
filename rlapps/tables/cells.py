"""A small table whose headings are data, such as a matrix, so that no column can be asked for."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from rlapps.errors import UserError
from rlapps.tables.formats import typed_rows
from rlapps.tables.numerals import could_be_either, decimal_mark, parse_number
from rlapps.tables.text import open_text

_SEPARATORS = "\t;|, "  # Those that may also stand inside a cell come last.
_MOST_ROWS = 1000
_RULED = re.compile(r"[-=+|:\s]*|```\w*\s*")

_Row = TypeVar("_Row")


class Line(NamedTuple):
    """A line's cells, and its number in the file."""

    number: int
    cells: list[str]


def _cells(text: str, separator: str) -> list[str]:
    """Trimmed, with no empty ones at the end. A separator inside brackets does not count."""
    cells: list[list[str]] = []
    depth = 0
    for piece in next(csv.reader([text], delimiter=separator, skipinitialspace=True), []):
        if depth <= 0:
            cells.append([])
        cells[-1].append(piece)
        depth = max(depth, 0) + sum(map(piece.count, "([")) - sum(map(piece.count, ")]"))
    return _trimmed([separator.join(pieces) for pieces in cells])


def _trimmed(cells: Sequence[str]) -> list[str]:
    whole = [cell.strip() for cell in cells]
    while whole and not whole[-1]:
        whole.pop()
    return whole


def _few(path: Path, rows: Iterator[_Row]) -> list[_Row]:
    if len(first := list(islice(rows, _MOST_ROWS + 1))) > _MOST_ROWS:
        raise UserError(f"{path} has more than the limit of {_MOST_ROWS:,} rows for such a table.")
    return first


def _lines(path: Path, max_bytes: int) -> Iterator[tuple[str, list[Line]]]:
    if (rows := typed_rows(path, max_bytes)) is not None:
        yield ",", _few(path, (Line(n, c) for n, row in enumerate(rows, 1) if (c := _trimmed(row))))
        return
    with open_text(path, max_bytes) as file:
        filled = ((n, t.rstrip("\n")) for n, t in enumerate(file, 1) if not _RULED.fullmatch(t))
        texts = _few(path, (each for each in filled if each[1].strip(",;")))
    for separator in _SEPARATORS:
        yield separator, [Line(n, cells) for n, text in texts if (cells := _cells(text, separator))]


def splittings(path: Path, max_bytes: int) -> Iterator[tuple[str, list[Line]]]:
    """The file's lines under each separator that it may have, less empty rows and margins."""
    for separator, lines in _lines(path, max_bytes):
        wide = [cells for _, cells in lines if len(cells) > 1]
        if wide:
            margin = min(next(i for i, cell in enumerate(cells) if cell) for cells in wide)
            yield separator, [Line(n, c[margin:] if len(c) > 1 else c) for n, c in lines]


def parse_numbers(texts: Sequence[str], separator: str) -> list[float | None]:
    """With one decimal mark for all. None is no number, or one such as 1,234 that may be two."""
    mark = decimal_mark(texts)

    def parsed(text: str) -> float | None:
        unclear = mark is None and could_be_either(text) and (separator == ";" or "," in text)
        return None if unclear else parse_number(text, mark or ".")

    known = {text: parsed(text) for text in set(texts)}
    return [known[text] for text in texts]
