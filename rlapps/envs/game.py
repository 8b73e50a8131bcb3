"""The contract of a game for two players, with perfect information, whose points add up to zero."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.envs.game_board import Board
from rlapps.errors import UserError, shown
from rlapps.spaces.columns import Floats, Integers

MOVE, CHANCE, OVER = range(3)
PASS = "pass"
MAX_TEXT = 100_000

# Positions along the first axis, in any form that the game likes: rows of integers, or objects.
States = NDArray[Any]


class Status(NamedTuple):
    """Where each of some positions stands."""

    phases: Integers
    sides: Integers  # Who moves now, or next: 0 or 1.
    outcomes: Floats  # The points of side 0, once the game is over.


class Moves(NamedTuple):
    """What may happen in each of some positions. Those of position i start at `starts[i]`."""

    codes: Integers
    odds: Floats  # 1 for a move; for an outcome of chance, its probability.
    starts: Integers

    @property
    def owners(self) -> Integers:
        return np.arange(len(self.starts) - 1).repeat(self.starts[1:] - self.starts[:-1])

    def best(self, scores: Floats) -> Integers:
        """The place of each position's first highest score. Each must have a move."""
        firsts = self.starts[:-1]
        tops = np.maximum.reduceat(scores, firsts).repeat(self.starts[1:] - firsts)
        places = np.flatnonzero(~(scores < tops))
        return places[places.searchsorted(firsts)]

    def drawn(self, weights: Floats, rng: np.random.Generator) -> Integers:
        """The place of a move for each position, drawn in proportion to the `weights`."""
        return self.best(weights / rng.standard_exponential(len(weights)))

    def shares(self, weights: Floats) -> Floats:
        totals = np.add.reduceat(weights, self.starts[:-1])
        result: Floats = weights / totals[self.owners]
        return result

    def softmax(self, logits: Floats) -> Floats:
        tops = np.maximum.reduceat(logits, self.starts[:-1])
        return self.shares(np.exp(logits - tops[self.owners]))

    def only(self, kept: NDArray[np.bool_]) -> "Moves":
        return Moves(self.codes[kept], self.odds[kept], np.append(0, kept.cumsum())[self.starts])


class Game(ABC):
    """Its rules take batches, and change no position in place. Its notation takes one position.

    A move is a code from 0 up. Networks score its slot: the code modulo `slots`.
    """

    name: str
    slots: int
    board: Board
    longest: int  # No list of moves is longer, with the outcomes of chance.
    stakes = 1  # The most points that one game can win.
    has_chance = False
    sides = ("X", "O")
    glyphs = ("X", "O")  # The characters in a drawing that belong to each side.
    position_form = ""  # How positions are written; empty if only lists of moves are.
    move_form = ""
    example: tuple[str, ...] = ()  # Moves after which a player is to move.

    @abstractmethod
    def start(self, count: int) -> States: ...

    @abstractmethod
    def status(self, states: States) -> Status: ...

    @abstractmethod
    def legal(self, states: States) -> Moves:
        """At least one for each position, and none where the game is over."""

    @abstractmethod
    def play(self, states: States, codes: Integers) -> States: ...

    @abstractmethod
    def encode(self, states: States) -> NDArray[Any]:
        """A row of features for each, as `board` describes."""

    def margins(self, states: States) -> Floats:
        """Where the game is over, by how much side 0 has won, on the scale of the outcomes."""
        return self.status(states).outcomes

    def settle(self, states: States, rng: np.random.Generator) -> States:
        """The positions once chance has had its turns."""
        while self.has_chance and (waiting := self.status(states).phases == CHANCE).any():
            states = states.copy()
            states[waiting] = self.at_random(states[waiting], rng)
        return states

    def at_random(self, states: States, rng: np.random.Generator) -> States:
        moves = self.legal(states)
        return self.play(states, moves.codes[moves.drawn(moves.odds, rng)])

    def roll_out(self, states: States, rng: np.random.Generator) -> Floats:
        """The outcomes of playing on at random."""
        states = states.copy()
        while (going := (status := self.status(states)).phases != OVER).any():
            states[going] = self.at_random(states[going], rng)
        return status.outcomes

    def pack(self, states: States) -> NDArray[Any]:
        """As an array of numbers, for a checkpoint."""
        return states

    def unpack(self, packed: NDArray[Any]) -> States:
        return packed.copy()

    @abstractmethod
    def move_text(self, state: Any, code: int) -> str: ...

    @abstractmethod
    def draw(self, state: Any, viewer: int) -> str:
        """The board as lines of text, for someone who plays the side `viewer`."""

    def position_text(self, state: Any) -> str | None:
        return None

    def read_position(self, text: str) -> Any:
        """The position, or a UserError that says why it cannot be one."""
        raise UserError(f"{self.name} has no notation for positions. Send a list of moves.")

    def split(self, text: str) -> list[str] | None:
        """The moves in a game's transcript; None if the text is a position."""
        return None

    def read_transcript(self, text: str) -> tuple[str, list[str]]:
        """The position that a text starts from, empty for the usual one, and the moves after it."""
        moves = self.split(text)
        return (text, []) if moves is None else ("", moves)

    def played_on(self, state: Any) -> Any:
        """The position for players who went on, where the rules only let them claim a draw."""
        return state

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        """The one of the legal `codes` that the text means."""
        names = {self.move_text(state, code): code for code in codes}
        loose = [code for name, code in names.items() if _squeezed(name) == _squeezed(text)]
        return names.get(text, loose[0] if len(loose) == 1 else None)

    def after(self, state: Any, code: int) -> Any:
        return self.play(np.array([state]), np.array([code]))[0]

    def read_move(self, state: Any, text: str) -> int:
        codes = self.legal(np.array([state])).codes.tolist()
        if not codes:
            raise UserError(f"{shown(text)} comes after the end of the game.")
        code = self.match_move(state, text.strip(), codes) if len(text) <= 200 else None
        if code is None:
            names = [self.move_text(state, code) for code in codes[:24]]
            more = f" and {len(codes) - 24} more" * (len(codes) > 24)
            raise UserError(f"{shown(text)} is not legal here. Legal: {', '.join(names)}{more}.")
        return code

    def read(self, observation: Any) -> Any:
        """The position that a text, a list of moves, or an object with both, stands for."""
        position, moves = _parts(observation)
        position, transcript = self._transcript(position)
        if isinstance(moves, str):
            setup, moves = self._transcript(moves)
            if setup and (position or transcript):
                raise UserError("moves holds a position of its own, so leave position out.")
            position = position or setup
        state = self.read_position(position) if position else self.start(1)[0]
        moves = [*transcript, *moves]
        if len(moves) > self.longest:
            raise UserError(f"There are {len(moves):,} moves: no game of {self.name} is so long.")
        for number, move in enumerate(moves, 1):
            try:
                if isinstance(move, bool) or not isinstance(move, str | int | np.integer):
                    raise UserError(f"{shown(move)} must be text, such as {self.move_form}.")
                state = self._followed(state, str(move))
            except UserError as error:
                raise UserError(f"Move {number}: {error}") from None
        return state

    def _transcript(self, text: str) -> tuple[str, list[str]]:
        if len(text) > MAX_TEXT:
            raise UserError(f"Give one position or one game, of at most {MAX_TEXT:,} characters.")
        text = text.removeprefix("\ufeff").strip()
        return self.read_transcript(text) if text else ("", [])

    def _followed(self, state: Any, text: str) -> Any:
        state = self.played_on(state)
        codes = self.legal(np.array([state])).codes.tolist()
        forced = len(codes) == 1 and self.move_text(state, codes[0]) == PASS
        if forced and self.match_move(state, text.strip(), codes) is None:
            state = self.after(state, codes[0])  # Transcripts leave such passes out.
        return self.after(state, self.read_move(state, text))


def _squeezed(text: str) -> str:
    return re.sub(r"\s", "", text).lower()


def _parts(observation: Any) -> tuple[str, Any]:
    position, moves = "", observation.tolist() if type(observation) is np.ndarray else observation
    if isinstance(observation, str):
        position, moves = observation, []
    elif isinstance(observation, Mapping):
        for key in observation.keys() - {"position", "moves"}:
            raise UserError(f"observation has no field {shown(key)}. It has position and moves.")
        position, moves = observation.get("position", ""), observation.get("moves", [])
    if not (isinstance(position, str) and isinstance(moves, list | tuple | str)):
        raise UserError(
            f"observation is {shown(observation)}, but must be a position as text, a list of "
            'moves, or {"position": TEXT, "moves": LIST}.'
        )
    return position, moves
