"""Othello on bitboards. Bit 0 is a1, at the top left, and bit 7 is h1. X is Black, and starts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from scipy.ndimage import label

from rlapps.api import Floats, Integers, UserError, kernel
from rlapps.api.games import (
    MOVE,
    OVER,
    PASS,
    Board,
    CompiledGame,
    Player,
    Rules,
    States,
    Weighed,
    square_symmetries,
)
from rlapps_games import grids

u64 = np.uint64

_MINE, _THEIRS, _SIDE = range(3)
_PASS, _FEW = 64, 8
_INNER = u64(0x7E7E7E7E7E7E7E7E)  # A run that goes sideways must not wrap round the edge.
_ONE = u64(1)
_CENTRE = [27, 28, 35, 36]


@kernel
def _runs(start: u64, theirs: u64, step: u64) -> tuple[u64, u64]:
    """Their discs that lie in an unbroken line from `start`, in the two senses of a direction."""
    between = theirs if step == 8 else theirs & _INNER
    up, down = between & (start << step), between & (start >> step)
    for _ in range(5):
        up, down = up | between & (up << step), down | between & (down >> step)
    return up, down


@kernel
def _mobility(mine: u64, theirs: u64) -> u64:
    ends = u64(0)
    for step in (u64(1), u64(7), u64(8), u64(9)):
        up, down = _runs(mine, theirs, step)
        ends |= up << step | down >> step
    return ends & ~(mine | theirs)


@kernel
def _count(discs: u64) -> int:
    count = 0
    while discs:
        discs, count = discs & discs - _ONE, count + 1
    return count


@kernel
def _status(state: States) -> tuple[int, int, float]:
    mine, theirs, side = state[_MINE], state[_THEIRS], int(np.int64(state[_SIDE]))
    if _mobility(mine, theirs) or _mobility(theirs, mine):
        return MOVE, side, 0.0
    return OVER, side, float(np.sign(_count(mine) - _count(theirs)) * (1 - 2 * side))


@kernel
def _legal(state: States, codes: Integers) -> int:
    cells, count, codes[0] = _mobility(state[_MINE], state[_THEIRS]), 0, _PASS
    while cells:
        codes[count] = trailing_zeros(cells)
        cells &= cells - _ONE
        count += 1
    return max(count, 1)


@kernel
def _play(state: States, code: int) -> None:
    mine, theirs = state[_MINE], state[_THEIRS]
    if code != _PASS:
        disc, flipped = _ONE << u64(code), u64(0)
        for step in (u64(1), u64(7), u64(8), u64(9)):
            up, down = _runs(disc, theirs, step)
            flipped |= (up if up << step & mine else u64(0)) | (
                down if down >> step & mine else u64(0)
            )
        mine, theirs = mine | disc | flipped, theirs ^ flipped
    state[_MINE], state[_THEIRS], state[_SIDE] = theirs, mine, state[_SIDE] ^ _ONE


@kernel
def _encode(state: States, features: Any) -> None:
    """The discs; and for a side that has few, how many, since it may be wiped out."""
    mine, theirs = state[_MINE], state[_THEIRS]
    for side in range(2):
        count = _count(state[side])
        for few in range(_FEW):
            features[128 + _FEW * side + few] = count <= few + 1
    for cell in range(64):
        features[2 * cell] = mine >> u64(cell) & _ONE
        features[2 * cell + 1] = theirs >> u64(cell) & _ONE


def _state(cells: list[int], side: int) -> States:
    discs = [sum(1 << i for i, c in enumerate(cells) if c == mark) for mark in (1 + side, 2 - side)]
    return np.array([*discs, side], u64)


def _cells(state: Any) -> list[int]:
    mine, theirs, side = state.tolist()
    return [(mine >> i & 1) * (1 + side) + (theirs >> i & 1) * (2 - side) for i in range(64)]


class Othello(CompiledGame):
    name, slots, longest, room = "othello", 65, 128, 64
    board = Board(
        8,
        8,
        2,
        pieces=2,
        extras=2 * _FEW,
        symmetries=square_symmetries(8, lambda cells: np.append(cells, _PASS)),
    )
    rules = Rules(_status, _legal, _play, _encode)
    first = _state([0] * 27 + [2, 1] + [0] * 6 + [1, 2] + [0] * 27, 0)
    sides = ("Black (X)", "White (O)")
    position_form = "a transcript, as f5d6c3, or the 64 squares from a1 and then X or O to move"
    move_form, example = "f5", ("f5", "d6")

    def margins(self, states: States) -> Floats:
        """The lead in discs, as a share of those on the board."""
        mine, theirs = np.bitwise_count(states[:, :_SIDE]).T.astype(float)
        shares: Floats = (mine - theirs) / (mine + theirs) * (1 - 2.0 * states[:, _SIDE])
        return shares

    def move_text(self, state: Any, code: int) -> str:
        return PASS if code == _PASS else f"{'abcdefgh'[code % 8]}{code // 8 + 1}"

    def split(self, text: str) -> list[str] | None:
        return grids.split_squares(text)

    def read_position(self, text: str) -> Any:
        cells, side = grids.read_with_side(text, 64)
        for cell in _CENTRE:
            if not cells[cell]:
                raise UserError(f"{self.move_text(None, cell)} is empty, but the centre never is.")
        groups = label(np.reshape(cells, (8, 8)), np.ones((3, 3)))[0].ravel()
        for cell in np.flatnonzero((groups > 0) & (groups != groups[_CENTRE[0]])).tolist():
            raise UserError(f"The disc on {self.move_text(None, cell)} is cut off from the centre.")
        return _state(cells, side)

    def position_text(self, state: Any) -> str:
        return f"{grids.cells_text(_cells(state), 8)} {'XO'[state[_SIDE]]}"

    def draw(self, state: Any, viewer: int) -> str:
        cells = _cells(state)
        glyphs = ["·XO"[mark] for mark in cells]
        if state[_SIDE] == viewer:
            for code in set(self.legal(state[None]).codes.tolist()) - {_PASS}:
                glyphs[code] = "+"
        score = f"X {cells.count(grids.X)}, O {cells.count(grids.O)}"
        return f"{grids.drawn(glyphs, 'abcdefgh', '12345678')}\n    {score}"


class SquareWeights(Player):
    """It takes the move after which its squares weigh the most, less those of its opponent."""

    def __init__(self, weights: Floats) -> None:
        self.weights = np.outer(weights, [-1, 1]).ravel()  # After a move, the view is theirs.

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        moves = self.game.legal(states)
        children = self.game.play(states[moves.owners], moves.codes)
        return Weighed(moves, self.game.encode(children)[:, :128].dot(self.weights))
