"""Go on OpenSpiel's rules: area scoring with no dead stones removed, and no suicide."""

from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Integers, UserError
from rlapps.api.games import PASS, Board, Game, States, square_symmetries
from rlapps.api.kernels import array_kernel, compiled
from rlapps_games import grids
from rlapps_games.openspiel import OpenSpielGame

_LETTERS = "abcdefghjklmnopqrst"


@array_kernel
def liberties(stones: NDArray[np.int8], size: int) -> Integers:
    """For rows of cells that hold 0, 1 or 2: the liberties of each stone's group."""
    counts = np.zeros(stones.shape, np.int64)
    group, seen_by = np.empty(size * size, np.int64), np.empty(size * size, np.int64)
    for row in range(len(stones)):
        seen_by[:] = -1
        for first in range(size * size):
            if stones[row, first] and seen_by[first] < 0:
                group[0], seen_by[first], members, done, free = first, first, 1, 0, 0
                while done < members:
                    cell, done = group[done], done + 1
                    left, right = cell - (cell % size > 0), cell + (cell % size < size - 1)
                    for near in (cell - size, cell + size, left, right):
                        if 0 <= near < size * size and seen_by[near] != first:
                            if not stones[row, near]:
                                seen_by[near], free = first, free + 1
                            elif stones[row, near] == stones[row, first]:
                                seen_by[near], group[members], members = first, near, members + 1
                for i in range(members):
                    counts[row, group[i]] = free
    return counts


class Go(OpenSpielGame):
    """Cells count from a1, at the bottom left. The last code is the pass."""

    sides, glyphs = ("Black (X)", "White (O)"), ("X", "O")
    position_form = "the rows from the top in X, O and ., and then X or O to move"

    def __init__(self, size: int, komi: float) -> None:
        self.size = int(size)
        super().__init__(f"go(board_size={self.size},komi={float(komi):.1f})")
        self.move_form, self.example = "C3", ("C3",)

    def _board(self) -> Board:
        images = square_symmetries(self.size, lambda cells: np.append(cells, len(cells)))
        return Board(self.size, self.size, 6, pieces=2, extras=3, symmetries=images)

    def encode(self, states: States) -> NDArray[Any]:
        """Each side's stones, and those with one and two liberties.

        Then who gets the komi, whether a pass would end the game, and whether its limit is near.
        """
        sides, cells = self.status(states).sides, self.size**2
        stones = self.tensors(states, sides).reshape(-1, 4, cells)[:, :2].astype(np.int8)
        stones[sides == 1] = stones[sides == 1][:, ::-1]
        free = compiled(liberties)(stones[:, 0] + 2 * stones[:, 1], self.size)[:, None]
        planes = np.concatenate([stones, stones * (free == 1), stones * (free == 2)], axis=1)
        histories = [state.history() for state in states]
        passed = [history[-1:] == [cells] for history in histories]
        late = [len(history) > self.longest - 10 for history in histories]
        return self.features(planes, sides, passed, late)

    def move_text(self, state: Any, code: int) -> str:
        row, column = divmod(code, self.size)
        return PASS if row == self.size else f"{_LETTERS[column].upper()}{row + 1}"

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        return Game.match_move(self, state, text, codes)

    def split(self, text: str) -> list[str] | None:
        return grids.split_squares(text)

    def _rows(self, state: Any) -> list[int]:
        """The cells from the top left."""
        planes = np.reshape(state.observation_tensor(0), (4, self.size, self.size))[:, ::-1]
        cells: list[int] = (planes[0] + 2 * planes[1]).astype(int).ravel().tolist()
        return cells

    def read_position(self, text: str) -> Any:
        """OpenSpiel cannot set a position up, so its stones are played. It has no ko."""
        rows, side = grids.read_with_side(text, self.size**2)
        cells = np.array(rows, np.int8).reshape(self.size, -1)[::-1].ravel()
        for cell in np.flatnonzero(cells * (compiled(liberties)(cells[None], self.size)[0] == 0)):
            raise UserError(f"The stone on {self.move_text(None, int(cell))} has no liberties.")
        black, white = (np.flatnonzero(cells == mark).tolist()[::-1] for mark in (grids.X, grids.O))
        # Worked backwards, so that passes come early, and the last move is a stone if it can be.
        pairs = zip_longest(*((black, white) if side else (white, black)), fillvalue=len(cells))
        moves = [move for pair in pairs for move in pair]
        if len(moves) % 2 != side:
            moves = moves[:-1] if moves[-1:] == [len(cells)] else [*moves, len(cells)]
        state = self.spiel.new_initial_state()
        for move in reversed(moves):
            if state.is_terminal():
                raise UserError("OpenSpiel cannot set this position up. Send its list of moves.")
            state.apply_action(move)
        return state

    def position_text(self, state: Any) -> str:
        return f"{grids.cells_text(self._rows(state), self.size)} {'XO'[state.move_number() % 2]}"

    def draw(self, state: Any, viewer: int) -> str:
        numbers = [str(row) for row in range(self.size, 0, -1)]
        return grids.drawn(["·XO"[c] for c in self._rows(state)], _LETTERS[: self.size], numbers)
