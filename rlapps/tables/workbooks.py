"""A workbook's sheets."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from rlapps.errors import UserError
from rlapps.tables.delimited import Piece, columns_of
from rlapps.tables.parts import (
    HEADER_WITHIN,
    MOST_IN_MEMORY,
    SAMPLE_ROWS,
    Header,
    Part,
    cell_text,
    header_of,
)
from rlapps.tables.source import WORKBOOKS, file_of
from rlapps.tables.text import (
    ZIP_FAULTS,
    chosen_part,
    open_bytes,
)

_MOST_SHEET_CELLS = 100_000_000


class Sheet:
    counted_in = "row"

    def __init__(self, sheet: Any, count: int | None = None) -> None:
        """Of its first `count` rows."""
        cells = sheet.to_python(skip_empty_area=False, nrows=count)
        self.rows = rows = [[*map(cell_text, row)] for row in cells]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for row in rows[top + 1 : bottom + 1]:  # A cell merged downwards holds for each row.
                row[left : left + 1] = rows[top][left : left + 1]

    def headers(self) -> Iterator[Header]:
        for line, row in enumerate(self.rows[:HEADER_WITHIN], 1):
            if any(row):
                yield header_of(row, line, ",", lambda start: islice(self.rows, start, None))

    def pieces(self, header: Header) -> Iterator[Piece]:
        if rows := self.rows[header.line :]:
            lines = np.arange(len(rows), dtype=np.int32) + header.line + 1
            yield Piece(lines, columns_of(rows, len(header.headings)), True)


def _require_small_sheets(path: Path, contents: io.BytesIO) -> None:
    """A sheet is read as a full grid, so one far cell could take all memory."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(contents) as archive:
        if sum(member.file_size for member in archive.infolist()) > 2 * MOST_IN_MEMORY:
            raise UserError(f"{path} is over the limit of 2 GB unpacked. Save the sheet as CSV.")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as sheet:
                found = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
            width = sum(26**i * (c - 64) for i, c in enumerate(found[1][::-1])) if found else 0
            if found and width * int(found[2]) > _MOST_SHEET_CELLS:
                raise UserError(
                    f"A sheet of {path} reaches to {(found[1] + found[2]).decode()}, over the "
                    f"limit of {_MOST_SHEET_CELLS:,} cells. Delete the far rows and columns."
                )
    contents.seek(0)


def _opened(path: Path, contents: io.BytesIO) -> tuple[Any, list[str]]:
    """The workbook, and the names of its visible sheets."""
    _require_small_sheets(path, contents)
    book = CalamineWorkbook.from_filelike(contents)
    return book, [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]


def read_sheet(path: Path, contents: io.BytesIO, suits: Callable[[Part], bool] | None) -> Sheet:
    """The one that was named, or the only one that is filled, or the only one that `suits`."""
    file, wanted = file_of(path)
    wanted = wanted if file.suffix.lower() in WORKBOOKS else file_of(Path(wanted))[1]
    try:
        book, visible = _opened(path, contents)
        names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=True)
        if not wanted and len(names) > 1:
            names = [name for name in visible if load(name).height]
        if not wanted and len(names) > 1 and suits:
            top = HEADER_WITHIN + SAMPLE_ROWS
            names = [name for name in names if suits(Sheet(load(name), top))] or names
        return Sheet(load(chosen_part(file, "sheet", wanted, names)))
    except UserError:
        raise
    except (CalamineError, *ZIP_FAULTS) as error:
        raise UserError(f"{file} cannot be read as a workbook: {error}") from None


def filled_sheets(path: Path) -> list[str]:
    """The visible sheets of a workbook that have more than a header. None if it is damaged."""
    with open_bytes(path, MOST_IN_MEMORY) as stream:
        contents = io.BytesIO(stream.read())
    with suppress(CalamineError, *ZIP_FAULTS):
        book, visible = _opened(path, contents)
        if len(book.sheet_names) > 1:
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            return [name for name in visible if load(name).height > 1]
    return []
