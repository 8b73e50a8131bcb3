"""Reading a maze from a text drawing."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rlapps.api import UserError, fault_at, open_text, shown

Cells = NDArray[np.uint8]

WALL, FLOOR, START, EXIT, NOISE = b"#.SG?"
MAX_CELLS = 4_000_000

_SPELLINGS = str.maketrans("sgeE _\u00a0\u2588", "SGGG...#")
_KEY = "Use # for a wall, . for floor, S for the start, G for the exit and ? for noise."


def _is_title(line: str) -> bool:
    return bool(re.search(r"[^\W\d_]{3}", line)) and len(re.findall(r"[^\W_sgeSGE]", line)) > 1


def _without_separators(rows: dict[int, str]) -> dict[int, str]:
    """A drawing saved from a spreadsheet, or typed with a space between its cells."""
    if any(re.search("[,;\t]", row.strip()) for row in rows.values()):
        return {
            n: "".join(c.strip() or "." for c in re.split("[,;\t]", row)) for n, row in rows.items()
        }
    indent = min(len(row) - len(row.lstrip()) for row in rows.values())
    rows = {number: row[indent:] for number, row in rows.items()}
    if not any(row[1::2].strip() for row in rows.values()) and any(
        "." in row for row in rows.values()
    ):
        return {number: row[::2] for number, row in rows.items()}
    return rows


def read_drawing(path: Path) -> tuple[Cells, list[int]]:
    """The cells, and the line of the file that each row is on."""
    with open_text(path, max_bytes=4 * MAX_CELLS) as file:
        rows = {number: line.rstrip("\n") for number, line in enumerate(file, 1) if line.strip()}
    while rows and _is_title(rows[first := next(iter(rows))]):
        del rows[first]
    if not rows:
        raise UserError(f"{path} has no maze in it. {_KEY}")
    rows = _without_separators(rows)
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
