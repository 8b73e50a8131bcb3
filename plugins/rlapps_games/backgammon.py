"""Backgammon's notation: moves as 24/18* 13/11, and GNU Backgammon's position IDs."""

import base64
import re
from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from rlapps.api import UserError
from rlapps.api.errors import shown
from rlapps.api.games import PASS, Board, CompiledGame, Rules
from rlapps_games import backgammon_rules as rules
from rlapps_games.backgammon_rules import BAR, HIGH, LOW, OFF, OPENING, POINTS, SIDE

_START = np.bincount([24] * 2 + [13] * 5 + [8] * 3 + [6] * 5, minlength=POINTS)
_NAMES = {OFF: "off", BAR: "bar"}
_NUMBERS = {"off": OFF, "bar": BAR} | {str(point): point for point in range(POINTS)}
_ROLL = r"([1-6])[-, ]?([1-6])"
_SHOWN = 5  # Checkers that a point has room for in the drawing.


def halves(state: Any) -> tuple[Any, Any]:
    """The checkers of the side to move, and of the other."""
    both, side = state[:SIDE].reshape(2, POINTS), state[SIDE]
    return both[side], both[1 - side]


def _paths(state: Any, code: int) -> list[list[tuple[int, bool]]]:
    """Each checker's points, and whether it hit there."""
    paths: list[list[tuple[int, bool]]] = []
    blots = {point for point in range(1, BAR) if halves(state)[1][BAR - point] == 1}
    for source, die in sorted(rules.steps(state.tolist(), code), reverse=True):
        if source:
            to = max(source - die, 0)
            path = next((path for path in paths if path[-1][0] == source), None)
            if path is None:
                paths.append(path := [(source, False)])
            elif not path[-1][1]:
                path.pop()  # Only a hit on the way needs naming.
            path.append((to, to in blots))
            blots.discard(to)
    return sorted(paths, reverse=True)


def _written_paths(text: str) -> list[list[int]] | None:
    paths: list[list[int]] = []
    for word in re.sub(r"\s+\(", "(", text.lower().replace("*", "")).replace(",", " ").split():
        parts = re.fullmatch(r"(\w+(?:/\w+)+)(?:\(([1-4])\))?", word)
        if not parts or not set(names := parts[1].split("/")) <= _NUMBERS.keys():
            return None
        paths += [[_NUMBERS[name] for name in names]] * int(parts[2] or 1)
    return paths


class Backgammon(CompiledGame):
    name, slots, longest, room = "backgammon", rules.SLOTS, 10_000, rules.ROOM
    stakes, has_chance = 3, True
    board = Board(
        1,
        24,
        8,
        pieces=8,
        extras=16,
        scale=1 / rules.UNIT,
        regions=[tuple(range(first, first + 6)) for first in range(19)],
    )
    first = np.array([*_START, *_START, 0, 0, 0, 1], np.int8)
    position_form = "GNU Backgammon's position ID and the dice, as 4HPwATDgc/ABMA 31"
    move_form, example = "24/18 13/11", ("31", "8/5 6/5", "62")
    rules = Rules(rules.status, rules.legal, rules.play, rules.encode, rules.odds)

    def move_text(self, state: Any, code: int) -> str:
        if not state[HIGH]:
            return str(code)
        words = Counter(
            "/".join(_NAMES.get(point, str(point)) + "*" * hit for point, hit in path)
            for path in _paths(state, code)
        )
        return " ".join(word + f"({n})" * (n > 1) for word, n in words.items()) or PASS

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        """Any spelling with the same result. A hit needs no star, nor naming if it is forced."""
        if not state[HIGH]:
            dice = re.fullmatch(_ROLL, text)
            code = int(max(dice.groups()) + min(dice.groups())) if dice else None
            return code if code in codes else None
        paths = [] if text.lower() == PASS else _written_paths(text)
        if paths is None or any(a <= b for path in paths for a, b in pairwise(path)):
            return None
        own, other = (half.astype(int) for half in halves(state))
        for path in paths:
            own[path[0]] -= 1
            own[path[-1]] += 1
        named = {point for path in paths for point in path[1:] if point and other[BAR - point]}
        fitting = {}
        for code, child in zip(
            codes, self.play(state[None][[0] * len(codes)], np.array(codes)), strict=True
        ):
            theirs, ours = halves(child)
            hit = set((BAR - np.flatnonzero(theirs < other)).tolist())
            if (ours == own).all() and hit >= named:
                fitting[code] = hit
        exact = [code for code, hit in fitting.items() if hit == named] or list(fitting)
        return exact[0] if len(exact) == 1 else None

    def read_position(self, text: str) -> Any:
        parts = re.fullmatch(rf"([A-Za-z0-9+/]{{14}})(?:[\s:]+{_ROLL})?", text)
        if not parts:
            raise UserError(f"{shown(text)} is not a position. Send {self.position_form}.")
        bits = f"{int.from_bytes(base64.b64decode(parts[1] + '=='), 'little'):080b}"[::-1]
        counts = [len(run) for run in bits.split("0")]
        other, own = counts[:25], counts[25:50]
        if len(counts) < 51 or any(counts[50:]) or max(sum(own), sum(other)) > 15:
            raise UserError(f"In the position {parts[1]}, a side has more than 15 checkers.")
        if not (sum(own) and sum(other)):
            raise UserError(f"In the position {parts[1]}, a side has no checkers left.")
        for point in range(1, BAR):
            if own[point - 1] and other[24 - point]:
                raise UserError(f"In the position {parts[1]}, both sides are on point {point}.")
        dice = sorted((int(die or 0) for die in parts.groups()[1:]), reverse=True)
        return np.array([15 - sum(own), *own, 15 - sum(other), *other, 0, *dice, 0], np.int8)

    def position_text(self, state: Any) -> str:
        own, other = halves(state)
        bits = "".join("1" * count + "0" for count in [*other[1:].tolist(), *own[1:].tolist()])
        id = base64.b64encode(int(bits[::-1], 2).to_bytes(10, "little")).decode()[:14]
        return f"{id} {state[HIGH]}{state[LOW]}" if state[HIGH] and not state[OPENING] else id

    def draw(self, state: Any, viewer: int) -> str:
        both = state[:SIDE].reshape(2, POINTS).astype(int)

        def cell(point: int, row: int) -> str:
            ours, theirs = both[viewer, point], both[1 - viewer, BAR - point]
            if row == _SHOWN - 1 and ours + theirs > _SHOWN:
                return f"{ours + theirs:2}"
            mark = "XO"[viewer if ours else 1 - viewer]
            return f" {mark if row < ours + theirs else ' ' if row else '·'}"

        def line(cells: list[str], edge: str = "│") -> str:
            return f"{edge}{' '.join(cells[:6])} {edge}{' '.join(cells[6:])} {edge}"

        top, bottom, rule = range(13, 25), range(12, 0, -1), ["─" * 18] * 2
        lines = [line([f"{point:2}" for point in top], " "), f"┌{'┬'.join(rule)}┐"]
        lines += [line([cell(point, row) for point in top]) for row in range(_SHOWN)]
        lines += [line(["  "] * 12)]
        lines += [line([cell(point, row) for point in bottom]) for row in range(_SHOWN)[::-1]]
        lines += [f"└{'┴'.join(rule)}┘", line([f"{point:2}" for point in bottom], " ")]
        for at, side in ((2, 1 - viewer), (-3, viewer)):
            pips = both[side].dot(np.arange(POINTS))
            lines[at] += f"  {'XO'[side]}: {pips} pips, {both[side, BAR]} on the bar, "
            lines[at] += f"{both[side, OFF]} off"
        lines[2 + _SHOWN] += f"  Dice: {state[HIGH]} {state[LOW]}" * bool(state[HIGH])
        return "\n".join(lines)
