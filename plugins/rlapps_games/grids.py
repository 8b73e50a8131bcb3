"""Boards of X and O as text: reading them, writing them and drawing them."""

import re
from collections.abc import Sequence

from rlapps.api import UserError
from rlapps.api.errors import shown

EMPTY, X, O = range(3)  # noqa: E741

_MARKS = dict.fromkeys(".-_+", EMPTY) | dict.fromkeys("XB*", X) | dict.fromkeys("OW", O)


def _read_cells(text: str, count: int) -> tuple[list[int], int | None]:
    """The cells row by row, and the side to move if a last X or O names it."""
    marks = re.sub(r"[\s/|,;]", "", text).upper()
    for mark in marks:
        if mark not in _MARKS:
            raise UserError(f"The position holds {shown(mark)}. A cell is X, O, or . if empty.")
    cells = [_MARKS[mark] for mark in marks]
    if len(cells) == count + 1 and cells[-1] != EMPTY:
        return cells[:-1], cells[-1] - X
    if len(cells) != count:
        raise UserError(f"The position has {len(cells)} cells, but the board has {count}.")
    return cells, None


def read_with_side(text: str, count: int) -> tuple[list[int], int]:
    cells, side = _read_cells(text, count)
    if side is None:
        raise UserError("The position must end with X or O, for the side to move.")
    return cells, side


def read_alternating(text: str, count: int) -> tuple[list[int], int]:
    """For a game in which X starts, and each move adds one mark."""
    cells, named = _read_cells(text, count)
    side = cells.count(X) - cells.count(O)
    if side not in (0, 1):
        raise UserError(
            f"The position has {cells.count(X)} of X and {cells.count(O)} of O. X moves first, so "
            "it must have as many as O, or one more."
        )
    if named not in (None, side):
        raise UserError(f"It is the turn of {'XO'[side]} in this position, as X moves first.")
    return cells, side


def cells_text(cells: Sequence[int], width: int) -> str:
    marks = "".join(".XO"[cell] for cell in cells)
    return "/".join(marks[first : first + width] for first in range(0, len(marks), width))


def split_squares(text: str) -> list[str] | None:
    """The moves of a transcript such as f5d6c3. A position has no digits."""
    if not re.search(r"\d", text):
        return None
    return re.findall(r"(?i)pass|[a-z]\d+|[^\s,;]+", text)


def drawn(glyphs: Sequence[str], columns: Sequence[str], rows: Sequence[str]) -> str:
    """A framed board, from a character for each cell and the labels of its columns and rows."""
    width, margin = len(columns), max(map(len, rows))
    lines = [
        f"{label:>{margin}} │ {' '.join(glyphs[i * width : (i + 1) * width])} │"
        for i, label in enumerate(rows)
    ]
    edge, gap = "─" * (2 * width + 1), " " * margin
    return "\n".join([f"{gap} ┌{edge}┐", *lines, f"{gap} └{edge}┘", f"{gap}   {' '.join(columns)}"])
