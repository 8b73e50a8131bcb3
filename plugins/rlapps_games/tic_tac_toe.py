"""Tic-tac-toe. A position is nine cells from the top left, and then the side to move."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from rlapps.api import Integers, kernel
from rlapps.api.games import (
    MOVE,
    OVER,
    Board,
    CompiledGame,
    Player,
    Rules,
    States,
    Weighed,
    lines,
    square_symmetries,
)
from rlapps_games import grids

_SIDE = 9
_LINES = np.array(lines(3, 3))


@kernel
def _status(state: States) -> tuple[int, int, float]:
    for i in range(len(_LINES)):
        mark = state[_LINES[i, 0]]
        if mark and mark == state[_LINES[i, 1]] and mark == state[_LINES[i, 2]]:
            return OVER, state[_SIDE], 3.0 - 2 * mark
    for cell in range(9):
        if not state[cell]:
            return MOVE, state[_SIDE], 0.0
    return OVER, state[_SIDE], 0.0


@kernel
def _legal(state: States, codes: Integers) -> int:
    count = 0
    for cell in range(9):
        codes[count] = cell
        count += state[cell] == 0
    return count


@kernel
def _play(state: States, code: int) -> None:
    state[code] = 1 + state[_SIDE]
    state[_SIDE] ^= 1


@kernel
def _encode(state: States, features: Any) -> None:
    for cell in range(9):
        features[2 * cell] = state[cell] == 1 + state[_SIDE]
        features[2 * cell + 1] = state[cell] == 2 - state[_SIDE]


class TicTacToe(CompiledGame):
    name, slots, longest, room = "tic-tac-toe", 9, 9, 10
    board = Board(3, 3, 2, pieces=2, symmetries=square_symmetries(3, lambda cells: cells))
    rules, first = Rules(_status, _legal, _play, _encode), np.zeros(10, np.int64)
    position_form, move_form, example = "the rows from the top, as X../.O./...", "b2", ("b2",)

    def move_text(self, state: Any, code: int) -> str:
        return f"{'abc'[code % 3]}{3 - code // 3}"

    def split(self, text: str) -> list[str] | None:
        return grids.split_squares(text)

    def read_position(self, text: str) -> Any:
        cells, side = grids.read_alternating(text, 9)
        return np.array([*cells, side])

    def position_text(self, state: Any) -> str:
        return grids.cells_text(state[:9], 3)

    def draw(self, state: Any, viewer: int) -> str:
        return grids.drawn(["·XO"[mark] for mark in state[:9]], "abc", "321")


@cache
def _worth(*state: int) -> float:
    """For the side that has just moved, with perfect play."""
    game, states = TicTacToe(), np.array([state])
    (phase,), (side,), (outcome,) = game.status(states)
    if phase == OVER:
        return float(outcome * (2 * side - 1))
    codes = game.legal(states).codes
    return -max(_worth(*child) for child in game.play(states[0 * codes], codes).tolist())


class Perfect(Player):
    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        moves = self.game.legal(states)
        children = self.game.play(states[moves.owners], moves.codes)
        values = np.array([_worth(*child) for child in children.tolist()])
        best = values == values[moves.best(values)][moves.owners]
        return Weighed(moves, best.astype(float), {"value": values})
