"""Splitting delimited text into cells, so that a stray quote never costs a row.

Arrow splits each block in which every line is a row of the same width. The csv module splits the
rest, where a quote that runs past its line is told from a real line break in a cell.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from rlapps.tables.shapes import Shapes
from rlapps.tables.text import fault_at

BLOCK = 2**24  # Characters.
LONGEST_LINE = 2**26
_TAIL = 2**16  # A last block this small joins the one before, so that a footer is in one piece.
_SAMPLE_LINES, _MOST_QUOTES = 2000, 50

csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_LINE))


class Piece(NamedTuple):
    """Rows of a table. A column is an Arrow array, or a list of JSON values."""

    lines: NDArray[np.int32]  # Where each row starts.
    cells: list[Any]
    is_last: bool = False
    too_wide: dict[int, int] = {}  # noqa: RUF012 (By row, how many cells it has.)
    mended: Sequence[int] = ()  # Lines with a stray quote, which was ignored.


def trimmed(column: Any) -> Any:
    """Text with no spaces around it, and accents joined to their letters. Most has no need."""
    data = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    if not (data.view(np.int8) <= ord(" ")).any():
        return column
    if (data == 0xCC).any():  # It starts the usual combining accents, which macOS writes.
        column = pc.utf8_normalize(column, "NFC")
    return pc.utf8_trim_whitespace(column)


def columns_of(rows: Sequence[Sequence[str]], width: int) -> list[Any]:
    padded = (row if len(row) == width else [*row, *[""] * width][:width] for row in rows)
    flat = pa.array(chain.from_iterable(padded), pa.string(), size=len(rows) * width)
    return [trimmed(flat.take(np.arange(i, len(flat), width))) for i in range(width)]


def record_at(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """Its cells, and how many lines it takes: one more than there are, if a quote stays open."""
    line = lines[start]
    if '"' not in line:
        return (line.split() if separator == " " else line.split(separator)), 1
    rest = chain((f"{lines[i]}\n" for i in range(start, len(lines))), ["\n"])
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    return next(reader, []), reader.line_num


def _width(cells: list[str], expected: int) -> int:
    """Separators that only trail a line do not count."""
    return len(cells) if "".join(cells[expected:]).strip() else min(len(cells), expected)


class _Careful:
    """Splits one block line by line."""

    def __init__(
        self, path: Path, lines: list[str], first: int, separator: str, width: int
    ) -> None:
        self.path, self.lines, self.first = path, lines, first
        self.separator, self.width = separator, width
        self.mended: list[int] = []

    @cached_property
    def shapes(self) -> Shapes:
        """A few lines inside quotes may be pieces of a cell. Many that are as wide are rows."""
        odd = np.array([line.count('"') % 2 for line in self.lines])
        inside, rows = odd.cumsum() % 2, (list[list[str]](), list[list[str]]())
        for i in np.flatnonzero(odd == 0)[:: -(-len(odd) // (4 * _SAMPLE_LINES))]:
            cells = record_at([self.lines[i]], 0, self.separator)[0]
            if any(cells) and _width(cells, self.width) == self.width:
                rows[inside[i]].append(cells[: self.width])
        return Shapes(rows[0] + rows[1] if len(rows[1]) >= 5 or not rows[0] else rows[0])

    def alone(self, line: str) -> list[str]:
        """A line's cells, less the quote that keeps it from being a row, if there is one."""
        opening = re.finditer(rf'(?:^|{re.escape(self.separator)}) *"', line)
        ends = [found.end() for found in islice(opening, _MOST_QUOTES)]
        texts = chain([line], (line[: end - 1] + line[end:] for end in ends))
        records = [record_at([text], 0, self.separator) for text in texts]
        closed = [cells for cells, used in records if used == 1]
        fitting = (cells for cells in closed if _width(cells, self.width) == self.width)
        return next(fitting, closed[0] if closed else records[0][0])

    def is_row(self, cells: list[str]) -> bool:
        return 1 < _width(cells, self.width) <= self.width and self.shapes.is_row(cells)

    def is_stray(self, start: int, cells: list[str], used: int) -> bool:
        """Whether the quote that runs from a line over `used` lines takes in other rows."""
        is_open = start + used > len(self.lines)
        own, fits = self.alone(self.lines[start]), _width(cells, self.width) <= self.width
        taken = [*filter(str.strip, self.lines[start + 1 : start + min(used, _SAMPLE_LINES)])]
        below = [self.alone(line) for line in taken]
        rows = [*map(self.is_row, below)]
        if self.is_row(own) and (is_open or 2 * sum(rows) > len(rows)):
            # One line with an unheard-of name may as well be a note that has separators in it.
            quoted = next((i for i, cell in enumerate(cells) if "\n" in cell), 0)
            strange = (self.shapes.has_strange_name(each, quoted) for each in below)
            if is_open or len(rows) > 2 or not any(strange):
                return True
        elif fits and not is_open and not any(rows if self.is_row(own) else rows[:-1]):
            return False
        if is_open:
            cause = "a quote is opened and never closed. Remove it, or close it."
        else:
            cause = (
                f"a quote is opened and not closed until line {self.first + start + used - 1}, so "
                "the lines between could be rows or one cell. Remove the quote, or those breaks."
            )
        raise fault_at(self.path, self.first + start, cause)

    def piece(self, is_last: bool) -> tuple[Piece, int]:
        """And the number of lines that it took. The others start a record that the block cuts."""
        rows, numbers, start = [], [], 0
        while start < len(self.lines):
            cells, used = record_at(self.lines, start, self.separator)
            if start + used > len(self.lines) and start and not is_last:
                break
            if used > 1 and self.is_stray(start, cells, used):
                cells, used = self.alone(self.lines[start]), 1
                self.mended.append(self.first + start)
            elif used == 1 and len(cells) < self.width and '"' in self.lines[start]:
                alone = self.alone(self.lines[start])  # Two stray quotes may join its cells.
                if alone != cells and self.is_row(alone):
                    cells = [cell.strip('"') for cell in alone]
                    self.mended.append(self.first + start)
            rows.append(cells)
            numbers.append(self.first + start)
            start += used
        wide = (i for i, row in enumerate(rows) if len(row) > self.width)
        too_wide = {i: len(rows[i]) for i in wide if _width(rows[i], self.width) > self.width}
        columns = columns_of(rows, self.width)
        return Piece(np.array(numbers, np.int32), columns, is_last, too_wide, self.mended), start


def _split_at_once(text: str, separator: str, width: int) -> list[Any] | None:
    """The columns, if every line is a row, and all have as many cells."""
    quoted = '"' in text
    if separator == " " or (quoted and (f'{separator} "' in text or '\n "' in text)):
        return None
    count = max(width, len(record_at([text[: text.index("\n")]], 0, separator)[0]))
    names, data = [*map(str, range(min(count, width + 8)))], text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    if quoted and (len(table) != data.count(b"\n") or "\n" in table[-1][-1].as_py()):
        return None
    columns = [trimmed(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()) for c in table]
    if any(pc.max(pc.binary_length(surplus)).as_py() for surplus in columns[width:]):
        return None
    return columns[:width]


def _block(path: Path, file: TextIO, line: int) -> str:
    text = file.read(BLOCK)
    end = file.readline(LONGEST_LINE)
    if len(end) == LONGEST_LINE:
        cause = f"a line from here on is over the limit of {LONGEST_LINE:,} characters."
        raise fault_at(path, line, cause)
    return text + end if not text or (end or text).endswith("\n") else f"{text}{end}\n"


def split(path: Path, file: TextIO, first: int, separator: str, width: int) -> Iterator[Piece]:
    """The rest of a file, whose next line has the number `first`."""
    text = _block(path, file, first)
    while text:
        following = _block(path, file, first)
        if len(following) < min(_TAIL, BLOCK):
            text, following = text + following, ""
        if columns := _split_at_once(text, separator, width):
            count = len(columns[0])
            yield Piece(np.arange(first, first + count, dtype=np.int32), columns, not following)
        else:
            lines = text.split("\n")[:-1]
            piece, count = _Careful(path, lines, first, separator, width).piece(not following)
            following = "".join(f"{line}\n" for line in lines[count:]) + following
            del lines
            yield piece
        text, first = following, first + count
