"""Connect Four on bitboards. Each column has seven bits, from the bottom; the last stays clear."""

import re
from typing import Any

import numpy as np

from rlapps.api import Integers, UserError, kernel
from rlapps.api.games import (
    MOVE,
    OVER,
    Board,
    CompiledGame,
    Rules,
    States,
    Symmetry,
    lines,
    rectangles,
)
from rlapps_games import grids

_MINE, _ALL, _PLIES = range(3)  # The discs of the side to move, every disc, and how many.
_BOTTOM = sum(1 << 7 * column for column in range(7))
_CELLS = _BOTTOM * 63
_STEPS = (1, 6, 7, 8)  # Up, and along the two diagonals and a row.
_PLANES = 5
_BITS = np.array([7 * column + 5 - row for row in range(6) for column in range(7)])


@kernel
def _status(state: States) -> tuple[int, int, float]:
    theirs, side, fours = state[_MINE] ^ state[_ALL], state[_PLIES] & 1, 0
    for step in _STEPS:
        pairs = theirs & (theirs >> step)
        fours |= pairs & (pairs >> 2 * step)
    if fours:
        return OVER, side, 2.0 * side - 1
    return OVER if state[_PLIES] == 42 else MOVE, side, 0.0


@kernel
def _legal(state: States, codes: Integers) -> int:
    count = 0
    for column in range(7):
        codes[count] = column
        count += ~state[_ALL] >> 7 * column + 5 & 1
    return count


@kernel
def _play(state: States, code: int) -> None:
    state[_MINE] ^= state[_ALL]
    state[_ALL] |= state[_ALL] + (1 << 7 * code)
    state[_PLIES] += 1


@kernel
def _threats(discs: int, empty: int) -> int:
    """The empty cells that would make four of these discs."""
    cells = 0
    for step in _STEPS:
        below, above = (discs << step) & (discs << 2 * step), (discs >> step) & (discs >> 2 * step)
        cells |= below & (discs << 3 * step | discs >> step)
        cells |= above & (discs >> 3 * step | discs << step)
    return cells & empty


@kernel
def _encode(state: States, features: Any) -> None:
    """Each side's discs, each side's threats, and where a disc would land."""
    mine, theirs, empty = state[_MINE], state[_MINE] ^ state[_ALL], _CELLS & ~state[_ALL]
    planes = mine, theirs, _threats(mine, empty), _threats(theirs, empty), state[_ALL] + _BOTTOM
    for cell in range(42):
        for plane in range(_PLANES):
            features[_PLANES * cell + plane] = planes[plane] >> _BITS[cell] & 1
    features[_PLANES * 42] = state[_PLIES] & 1


def _can_be_stacked(columns: list[list[int]]) -> bool:
    """Whether the sides can have dropped these discs in turn."""
    reached: set[tuple[int, ...]] = {(0,) * 7}
    for ply in range(sum(map(len, columns))):
        reached = {
            (*heights[:i], height + 1, *heights[i + 1 :])
            for heights in reached
            for i, height in enumerate(heights)
            if columns[i][height : height + 1] == [grids.X + ply % 2]
        }
        if len(reached) > 2000:  # With so many ways, the search for one is not worth its time.
            return True
    return bool(reached)


class ConnectFour(CompiledGame):
    name, slots, longest, room = "connect-four", 7, 42, 8
    board = Board(
        6,
        7,
        _PLANES,
        pieces=2,
        extras=1,
        symmetries=[
            Symmetry(np.arange(42).reshape(6, 7)[:, ::step].ravel(), np.arange(7)[::step])
            for step in (1, -1)
        ],
        regions=[*lines(6, 7, 4), *rectangles(6, 7, 2, 4), *rectangles(6, 7, 4, 2)],
    )
    rules, first = Rules(_status, _legal, _play, _encode), np.zeros(3, np.int64)
    position_form = "the columns played, as 4453, or the six rows from the top in X, O and ."
    move_form, example = "4", ("4", "4", "5")

    def move_text(self, state: Any, code: int) -> str:
        return str(code + 1)

    def split(self, text: str) -> list[str] | None:
        return re.findall(r"[^\s,;]", text) if re.search(r"\d", text) else None

    def _cells(self, state: Any) -> list[int]:
        side, mine = int(state[_PLIES]) & 1, state[_MINE] >> _BITS & 1
        cells: list[int] = ((state[_ALL] >> _BITS & 1) * (2 - (mine ^ side))).tolist()
        return cells

    def read_position(self, text: str) -> Any:
        cells, side = grids.read_alternating(text, 42)
        columns = [cells[column::7][::-1] for column in range(7)]
        for number, column in enumerate(columns, 1):
            while column and not column[-1]:
                column.pop()
            if not all(column):
                raise UserError(f"A disc floats in column {number}. The rows go from the top down.")
        if not _can_be_stacked(columns):
            raise UserError("The sides cannot have dropped these discs in turn, with X first.")
        marks = np.array(cells)
        mine, every = (int((1 << _BITS[which]).sum()) for which in (marks == 1 + side, marks > 0))
        if self.status(np.array([[mine ^ every, every, 0]])).outcomes[0]:
            raise UserError(f"{'XO'[side]} already has four in a row, so the game ended earlier.")
        return np.array([mine, every, np.count_nonzero(marks)])

    def position_text(self, state: Any) -> str:
        return grids.cells_text(self._cells(state), 7)

    def draw(self, state: Any, viewer: int) -> str:
        return grids.drawn(["·XO"[mark] for mark in self._cells(state)], "1234567", [""] * 6)
