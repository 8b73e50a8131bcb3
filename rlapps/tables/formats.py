"""Which kind of file holds a table. Delimited text is the kind that is left."""

import io
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path, PurePath

from rlapps.errors import UserError
from rlapps.tables import delimited
from rlapps.tables.delimited import Piece, record_at
from rlapps.tables.json_objects import Translate, json_array, json_lines, object_parts
from rlapps.tables.parquet import read_parquet, read_parquet_folder
from rlapps.tables.parts import (
    HEADER_WITHIN,
    MOST_IN_MEMORY,
    SAMPLE_ROWS,
    Header,
    Part,
    Typed,
    as_text,
    header_of,
)
from rlapps.tables.source import WORKBOOKS, file_of, is_parquet, require_data
from rlapps.tables.text import (
    encoding_of,
    open_bytes,
    open_text_as,
)
from rlapps.tables.workbooks import Sheet, read_sheet

_SEPARATORS = ",;\t|"
_HEADER_LINES = 20


class _Delimited:
    counted_in = "line"

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding

    @cached_property
    def _first_lines(self) -> list[str]:
        with open_text_as(self.path, self.encoding) as file:
            lines = file.read(2**21).split("\n", HEADER_WITHIN + SAMPLE_ROWS)
            return lines[:-1] if len(lines) > HEADER_WITHIN + SAMPLE_ROWS else lines

    def _rows_from(self, separator: str, start: int) -> Iterator[list[str]]:
        return (record_at([line], 0, separator)[0] for line in self._first_lines[start:])

    def headers(self) -> Iterator[Header]:
        lines = self._first_lines
        for start, line in enumerate(lines[:HEADER_WITHIN]):
            present = [each for each in _SEPARATORS if each in line]
            # A title that mentions the columns in a sentence is not a header split by spaces.
            # Nor is one heading with its unit.
            spaces = [] if re.search(r" [(\[]", line) else [" "]
            for separator in present or [",", *spaces] * bool(line.strip()):
                near = lines[start : start + _HEADER_LINES]
                cells, used = record_at(near, 0, separator)
                if used > len(near):
                    cells, used = record_at([line.replace('"', "")], 0, separator)
                rows = partial(self._rows_from, separator)
                yield header_of(cells, start + used, separator, rows)

    def pieces(self, header: Header) -> Iterator[Piece]:
        with open_text_as(self.path, self.encoding) as file:
            for _ in range(header.line):
                file.readline()
            width = len(header.headings)
            yield from delimited.split(self.path, file, header.line + 1, header.separator, width)


def parts_of(
    path: Path,
    translate: Translate = lambda record: record,
    suits: Callable[[Part], bool] | None = None,
) -> Iterator[Part]:
    require_data(path)
    file, _ = file_of(path)
    if file.is_dir():
        yield read_parquet_folder(file)
        return
    if is_parquet(file):
        yield read_parquet(path, str(file))
        return
    with open_bytes(path) as stream:
        suffix = PurePath(stream.raw.name).suffix.lower()  # type: ignore[attr-defined]
    if suffix in (*WORKBOOKS, ".parquet"):
        with open_bytes(path, MOST_IN_MEMORY) as stream:
            contents = io.BytesIO(stream.read())
        yield (
            read_parquet(path, contents)
            if suffix == ".parquet"
            else read_sheet(path, contents, suits)
        )
        return
    encoding = encoding_of(path)
    with open_text_as(path, encoding) as text:
        opening = text.read(4096)
    if re.match(r'\s*\{\s*["}]', opening):
        yield from object_parts(path, json_lines(path, encoding), translate, "line")
    elif re.match(r"\s*\[\s*\{", opening):
        yield from object_parts(path, json_array(path, encoding), translate, "object")
    elif opening.count("\0") > len(opening) / 500:
        raise UserError(f"{path} is not text, Parquet or a workbook. Save it as CSV or .xlsx.")
    else:
        yield _Delimited(path, encoding)


def typed_rows(path: Path, max_bytes: int) -> list[list[str]] | None:
    """All rows of a small workbook or Parquet file, headings included. None for a text file."""
    file, _ = file_of(path)
    if file.is_file() and file.stat().st_size > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes / 2**20:,.0f} MB for such a file.")
    part = next(parts_of(path), None)
    if not isinstance(part, Typed):
        return part.rows if isinstance(part, Sheet) else None
    rows, header = [part.names], next(part.headers())
    for piece in part.pieces(header):
        rows += map(list, zip(*(as_text(cells).to_pylist() for cells in piece.cells), strict=True))
        if len(rows) * len(part.names) > max_bytes:
            raise UserError(f"{path} is over the limit of {max_bytes:,} cells for such a table.")
    return rows
