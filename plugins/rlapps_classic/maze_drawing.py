"""Reading a maze from a text drawing."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlapps.api import UserError
from rlapps.api.errors import shown
from rlapps.api.tables import fault_at, open_text, typed_rows

Cells = NDArray[np.uint8]

WALL, FLOOR, START, EXIT, NOISE = b"#.SG?"
MAX_CELLS = 4_000_000
_MOST_TITLE_LINES = 200

_SPELLINGS = str.maketrans("sgeE _\u00a0\u2588", "SGGG...#")
_KEY = "Use # for a wall, . for floor, S for the start, G for the exit and ? for noise."


def _is_title(line: str) -> bool:
    """Words, with hardly any of the marks that only a drawing has."""
    letters = len(re.findall(r"[^\W_sgeSGE]", line))
    return bool(re.search(r"[^\W\d_]{3}", line)) and letters > 1 + 2 * len(
        re.findall("[#.?]", line)
    )


def _cells_only(rows: dict[int, str]) -> dict[int, str]:
    """Without empty lines, indentation, or the separators of a spreadsheet or of spaced cells."""
    drawn = {number: row for number, row in rows.items() if row.strip()}
    if any(re.search("[,;]", row) for row in drawn.values()) or _has_tab_cells(drawn):
        split = {number: re.split("[,;\t]", row) for number, row in rows.items() if row.strip(" ")}
        return {
            number: "".join(cell.strip() or "." for cell in row) for number, row in split.items()
        }
    if not any("." in row for row in drawn.values()):  # Floor is spaces, so a row may be only that.
        width = max(len(row.rstrip()) for row in drawn.values())
        inside = range(min(drawn), max(drawn) + 1)
        drawn = {
            n: row for n, row in rows.items() if n in drawn or (n in inside and len(row) >= width)
        }
    indent = min(len(row) - len(row.lstrip()) for row in drawn.values())
    rows = {number: row[indent:] for number, row in drawn.items()}
    spaced = not any(row[1::2].strip() for row in rows.values())
    if spaced and any("." in row for row in rows.values()):
        return {number: row[::2] for number, row in rows.items()}
    return rows


def _has_tab_cells(rows: dict[int, str]) -> bool:
    """Tabs that only indent or trail a drawing do not count."""
    parts = [part.strip() for row in rows.values() for part in row.split("\t")]
    return any("\t" in row for row in rows.values()) and max(map(len, parts)) == 1


def _lines(path: Path) -> Iterator[str]:
    """A sheet gives those that it would have as CSV."""
    if (cells := typed_rows(path, 4 * MAX_CELLS)) is not None:
        yield from map(",".join, cells)
        return
    with open_text(path, 4 * MAX_CELLS) as file:
        yield from (line.rstrip("\n") for line in file)


def read_drawing(path: Path) -> tuple[Cells, list[int]]:
    """The cells, and the line of the file that each row is on."""
    rows: dict[int, str] = {}
    for number, row in enumerate(_lines(path), 1):
        if rows or number > _MOST_TITLE_LINES or (row.strip(" ") and not _is_title(row)):
            rows[number] = row
            if re.search(r"[^\W_sgeSGE]", row):
                break  # It will be refused, and may be a long file of another kind.
    if not "".join(rows.values()).strip():
        raise UserError(f"{path} has no maze in it. {_KEY}")
    rows = _cells_only(rows)
    width = max(len(row.rstrip()) for row in rows.values())
    if width * len(rows) > MAX_CELLS:
        raise UserError(f"{path} has more than the limit of {MAX_CELLS:,} cells.")
    widest = next(number for number, row in rows.items() if len(row.rstrip()) == width)
    rows = {number: row[:width].translate(_SPELLINGS) for number, row in rows.items()}
    for number, row in rows.items():
        if wrong := re.search(r"[^#.SG?]", row):
            raise fault_at(
                path, number, f"{shown(wrong[0])} in column {wrong.start() + 1} is no cell. {_KEY}"
            )
    for number, row in rows.items():
        if len(row) < width:
            raise fault_at(path, number, f"it has {len(row)} cells, and line {widest} has {width}.")
    cells = np.frombuffer("".join(rows.values()).encode(), np.uint8).reshape(len(rows), width)
    lines = list(rows)
    for mark, name in ((START, "start (S)"), (EXIT, "exit (G)")):
        if mark not in cells:
            raise UserError(f"{path}, lines {lines[0]} to {lines[-1]}: the maze has no {name}.")
    return cells.copy(), lines
