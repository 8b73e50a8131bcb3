"""English draughts on OpenSpiel's rules, with a whole chain of jumps as one move.

Moves are in the standard notation, 11-15 or 22x15x8. Black starts, from the squares 1 to 12.
A code is a square and a direction as the mover sees them, and above those any further jumps.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Integers, UserError
from rlapps.api.errors import shown
from rlapps.api.games import Board, States, rectangles
from rlapps_games import grids, pgn
from rlapps_games.openspiel import OpenSpielGame, objects

_SLOTS = 128
_STEPS = (-9, -7, 9, 7)  # OpenSpiel's action is (cell * 4 + direction) * 2 + whether it jumps.
_DARK = [cell for cell in range(64) if (cell // 8 + cell) % 2]
_RESULTS = ("2-0", "0-2", "1-1", "0-0")


@cache
def _code(side: int, actions: tuple[int, ...]) -> int:
    cell, turn, jumps = actions[0] // 8, 2 * side, actions[0] % 2
    for action in actions[1:]:
        jumps = 4 * jumps + (action // 2 + turn) % 4
    return jumps * _SLOTS + (63 - cell if side else cell) // 2 * 4 + (actions[0] // 2 + turn) % 4


@cache
def _actions(side: int, code: int) -> tuple[int, ...]:
    jumps, slot = divmod(code, _SLOTS)
    cell, actions = 63 - _DARK[slot // 4] if side else _DARK[slot // 4], []
    later = [jumps >> shift for shift in range(jumps.bit_length() - 3, -1, -2)]
    for direction in ((seen + 2 * side) % 4 for seen in (slot, *later)):
        actions.append((cell * 4 + direction) * 2 + bool(jumps))
        cell += 2 * _STEPS[direction]
    return tuple(actions)


def _chains(state: Any, side: int, so_far: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    for action in state.legal_actions():
        if action % 2 and (child := state.child(action)).current_player() == side:
            yield from _chains(child, side, (*so_far, action))
        else:
            yield (*so_far, action)


def _after(state: Any, code: int) -> Any:
    first, *rest = _actions(state.current_player(), code)
    state = state.child(first)
    for action in rest:
        state.apply_action(action)
    return state


def _quiet_moves(state: Any) -> int:
    """OpenSpiel draws the game after 40 moves with no capture."""
    latest = state.history()[:-31:-1]
    return next((count for count, action in enumerate(latest) if action % 2), len(latest))


def _squares(state: Any, code: int) -> list[int]:
    actions = _actions(state.current_player(), code)
    end = actions[-1] // 8 + _STEPS[actions[-1] // 2 % 4] * (1 + actions[-1] % 2)
    return [32 - cell // 2 for cell in (*(action // 8 for action in actions), end)]


class Checkers(OpenSpielGame):
    sides, glyphs = ("Black (x)", "White (o)"), ("xX", "oO")

    def __init__(self) -> None:
        super().__init__("checkers")
        self.slots, self.example = _SLOTS, ("11-15", "23-19")

    def _board(self) -> Board:
        areas = rectangles(8, 8, 3, 4) + rectangles(8, 8, 4, 3)
        dark = [tuple(cell for cell in area if cell in _DARK) for area in areas]
        return Board(8, 8, 4, pieces=4, extras=8, regions=dark)

    def codes_in(self, state: Any) -> list[int]:
        side, actions = state.current_player(), state.legal_actions()
        if actions and actions[0] % 2:
            return [_code(side, chain) for chain in _chains(state, side, ())]
        return [_code(side, (action,)) for action in actions]

    def turn_by(self, state: Any, choose: Callable[[Any], int]) -> int:
        side, actions = state.current_player(), list[int]()
        while state.current_player() == side:
            actions.append(choose(state))
            state = state.child(actions[-1])
        return _code(side, tuple(actions))

    def play(self, states: States, codes: Integers) -> States:
        return objects(map(_after, states, codes.tolist()), len(codes))

    def encode(self, states: States) -> NDArray[Any]:
        """The mover's men and kings, and then the other side's, with the mover at the bottom.

        Then the mover's lead in men and in kings, how few are left, and how near the draw is.
        """
        sides = self.status(states).sides
        planes = self.tensors(states, 0 * sides).reshape(-1, 5, 64)[:, :4].astype(np.int8)
        planes[sides == 1] = planes[sides == 1][:, [2, 3, 0, 1], ::-1]
        counts, quiet = planes.sum(axis=2).T, np.array([*map(_quiet_moves, states)])
        few = (counts.sum(axis=0) <= n for n in (4, 8, 12))
        near = (quiet >= n for n in (10, 20, 30))
        return self.features(planes, *(counts[:2] - counts[2:]), *few, *near)

    def move_text(self, state: Any, code: int) -> str:
        return ("x" if code >= _SLOTS else "-").join(map(str, _squares(state, code)))

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        """A chain of jumps may be given by its two ends, if only one has them."""
        given = (
            [int(n) for n in re.findall(r"[0-9]+", text)]
            if re.fullmatch(r"[-xX:\s0-9]+[*!?]*", text)
            else []
        )
        paths = {code: _squares(state, code) for code in codes}
        fitting = [c for c, path in paths.items() if given == path]
        fitting = fitting or [c for c, path in paths.items() if given == [path[0], path[-1]]]
        return fitting[0] if len(fitting) == 1 else None

    def read_transcript(self, text: str) -> tuple[str, list[str]]:
        """PDN, in which English draughts is game type 21."""
        if re.match(r"[BW]:", text):
            return text, []
        record = pgn.read_record(re.sub(r"(?<=\d) ?([-x]) ?(?=\d)", r"\1", text), _RESULTS)
        kind = record.tags.get("gametype", "21")
        if kind.partition(",")[0].strip() != "21":
            raise UserError(f"The game has GameType {shown(kind)}, but English draughts is 21.")
        return pgn.setup_of(record), record.moves

    def read_position(self, text: str) -> Any:
        """PDN's FEN, if it is that of the start."""
        white, black = (",".join(map(str, range(first, first + 12))) for first in (21, 1))
        listed = re.sub(r'[\s."]', "", text).replace("21-32", white).replace("1-12", black)
        side, *pieces = listed.split(":")
        if (side, sorted(pieces)[:2]) != ("B", [f"B{black}", f"W{white}"]):
            raise UserError(
                f"OpenSpiel cannot set up {shown(text)}. Give the moves from the start."
            )
        return self.start(1)[0]

    def draw(self, state: Any, viewer: int) -> str:
        marks = "".join(line[1:9] for line in str(state).splitlines()[:8])
        glyphs = {"o": "x", "8": "X", "+": "o", "*": "O", ".": "·"}
        cells = range(64)[:: -1 if viewer else 1]
        lines = grids.drawn(
            [glyphs[marks[c]] if c in _DARK else " " for c in cells], " " * 8, [""] * 8
        )
        numbers = [f"{32 - cell // 2:2}" if cell in _DARK else "  " for cell in cells]
        keys = ["", *("".join(numbers[first : first + 8]) for first in range(0, 64, 8)), ""]
        return "\n".join(
            f"{a}   {b}".rstrip() for a, b in zip(lines.splitlines(), keys, strict=False)
        )
