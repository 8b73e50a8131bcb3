"""Any OpenSpiel game for two players with perfect information. A position is one of its states."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.api import Floats, Integers, UserError
from rlapps.api.errors import require_extra, shown, unknown
from rlapps.api.games import CHANCE, MOVE, OVER, Board, Game, Moves, Player, States, Status, Weighed

require_extra("games", "pyspiel")
import pyspiel  # noqa: E402
from open_spiel.python.observation import make_observation  # noqa: E402

_CHANCE, _TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)
_LARGEST = 2_000_000  # Moves, or numbers in an observation.


def _misfit(kind: Any) -> str:
    if kind.dynamics.name != "SEQUENTIAL" or kind.information.name != "PERFECT_INFORMATION":
        return "its players do not take turns with everything in view"
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        return "it does not give the odds of its chance events"
    if not kind.min_num_players <= 2 <= kind.max_num_players:
        return "it is not for two players"
    return "" if kind.utility.name in ("ZERO_SUM", "CONSTANT_SUM") else "both players can win"


def _loaded(name: str) -> Any:
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    short = name.partition("(")[0]
    if short not in kinds:
        raise unknown(
            "OpenSpiel game", short, [k for k, kind in kinds.items() if not _misfit(kind)]
        )
    if "filename" in name or "filename" in kinds[short].parameter_specification:
        raise UserError(f"{shown(name)} would read a file, which a policy's game may not do.")
    if not name.isprintable():  # OpenSpiel prints its errors by itself, with the name in them.
        raise UserError(f"{shown(name)} is not the name of a game.")
    try:
        game = pyspiel.load_game(name)
    except (pyspiel.SpielError, ValueError, IndexError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"OpenSpiel cannot load {shown(name)}: {cause}") from None
    cause = _misfit(game.get_type()) or "it is not for two players" * (game.num_players() != 2)
    if cause or not 0 < game.num_distinct_actions() <= _LARGEST:
        raise UserError(f"rlapps cannot play {shown(name)}: {cause or 'it is too large'}.")
    return game


def objects(states: Iterable[Any], count: int) -> States:
    return np.fromiter(states, object, count)


def listed(codes: list[list[int]]) -> Moves:
    starts = np.cumsum([0, *map(len, codes)])
    return Moves(np.fromiter(chain(*codes), np.int64, starts[-1]), np.ones(starts[-1]), starts)


class OpenSpielGame(Game):
    """Its features are the game's observation tensor, the side, and whether chance is to move."""

    sides, glyphs = ("Player 0", "Player 1"), ("xX", "oO")

    def __init__(self, game: str) -> None:
        self.spiel = spiel = _loaded(game.strip())
        self.name, self.slots = str(spiel).removesuffix("()"), spiel.num_distinct_actions()
        self.has_chance = spiel.get_type().chance_mode.name != "DETERMINISTIC"
        self.longest = spiel.max_move_number()
        self._span = spiel.max_utility() - spiel.min_utility()
        observable = spiel.get_type().provides_observation_tensor
        self._shape = spiel.observation_tensor_shape() if observable else [0]
        if np.prod(self._shape, dtype=float) > _LARGEST:
            raise UserError(f"rlapps cannot play {shown(game)}: it is too large.")
        self.board = self._board()
        state, self.example = spiel.new_initial_state(), ()
        while state.is_chance_node():
            self.example += (self.move_text(state, code := state.legal_actions()[0]),)
            state.apply_action(code)
        if state.is_terminal():
            raise UserError(f"rlapps cannot play {shown(game)}: it ends before anyone moves.")
        self.move_form = self.move_text(state, self.codes_in(state)[0])

    def _board(self) -> Board:
        size = int(np.prod(self._shape))
        planes, height, width = self._shape if len(self._shape) == 3 else (1, 1, size)
        return Board(height, width, planes, pieces=planes, extras=2, dtype=np.float32)

    def codes_in(self, state: Any) -> list[int]:
        codes: list[int] = state.legal_actions()
        return codes

    def turn_by(self, state: Any, choose: Callable[[Any], int]) -> int:
        """The code of the move that a chooser of OpenSpiel's actions makes."""
        return choose(state)

    def start(self, count: int) -> States:
        return objects((self.spiel.new_initial_state() for _ in range(count)), count)

    def status(self, states: States) -> Status:
        # A few games can go round in circles. At their own stated limit they are drawn.
        players = np.array(
            [s.current_player() if s.move_number() < self.longest else _TERMINAL for s in states],
            np.int64,
        )
        phases, sides = np.where(players >= 0, MOVE, CHANCE), np.maximum(players, 0)
        outcomes = np.zeros(len(states))
        for i in np.flatnonzero(players < 0).tolist():
            if players[i] == _TERMINAL or states[i].is_terminal():
                phases[i], outcomes[i] = OVER, self._outcome(states[i].returns())
            else:
                movers = (step.player for step in reversed(states[i].full_history()))
                sides[i] = 1 - next((mover for mover in movers if mover >= 0), 1)
        return Status(phases, sides, outcomes)

    def _outcome(self, returns: list[float]) -> float:
        return float((returns[0] - returns[1]) / self._span)

    def legal(self, states: States) -> Moves:
        moves = listed([self.codes_in(s) if s.move_number() < self.longest else [] for s in states])
        for i, state in enumerate(states if self.has_chance else ()):
            part = slice(*moves.starts[i : i + 2])
            if part.stop > part.start and state.current_player() == _CHANCE:
                odds = dict(state.chance_outcomes())
                moves.odds[part] = [odds.get(code, 0.0) for code in moves.codes[part].tolist()]
        return moves

    def play(self, states: States, codes: Integers) -> States:
        return objects(map(pyspiel.State.child, states, codes.tolist()), len(codes))

    def tensors(self, states: States, sides: Integers) -> NDArray[np.float32]:
        """OpenSpiel's observations; zeros where the game is over."""
        tensors = np.zeros((len(states), int(np.prod(self._shape))), np.float32)
        if tensors.size:
            observation = make_observation(self.spiel)
            for i, (state, side) in enumerate(zip(states, sides.tolist(), strict=True)):
                if not state.is_terminal():
                    observation.set_from(state, side)
                    tensors[i] = observation.tensor
        return tensors

    def features(self, planes: NDArray[Any], *extras: Any) -> NDArray[Any]:
        """Rows for the board, from planes by position, plane and cell."""
        features: NDArray[Any] = np.zeros((len(planes), self.board.size), self.board.dtype)
        size = self.board.cells * self.board.planes
        features[:, :size] = planes.transpose(0, 2, 1).reshape(len(planes), size)
        for column, values in enumerate(extras, size):
            features[:, column] = values
        return features

    def encode(self, states: States) -> NDArray[Any]:
        status, board = self.status(states), self.board
        planes = self.tensors(states, status.sides).reshape(len(states), board.planes, board.cells)
        return self.features(planes, status.sides, status.phases == CHANCE)

    def pack(self, states: States) -> NDArray[Any]:
        """Each state's number of actions, and then those actions."""
        histories = [state.history() for state in states]
        return np.array([len(states), *map(len, histories), *chain(*histories)])

    def unpack(self, packed: NDArray[Any]) -> States:
        states, (lengths, actions) = self.start(packed[0]), np.split(packed[1:], [packed[0]])
        for state, history in zip(states, np.split(actions, lengths.cumsum()[:-1]), strict=True):
            for action in history.tolist():
                state.apply_action(action)
        return states

    def move_text(self, state: Any, code: int) -> str:
        return str(state.action_to_string(code)).strip()

    def match_move(self, state: Any, text: str, codes: list[int]) -> int | None:
        """OpenSpiel's own name for an action, or else its number."""
        named = super().match_move(state, text, codes)
        numbered = int(text) if text.isdecimal() and int(text) in codes else None
        return numbered if named is None else named

    def draw(self, state: Any, viewer: int) -> str:
        return str(state).rstrip()


class SpielMcts(Player):
    """OpenSpiel's C++ search as its examples set it up: one playout a leaf, and its solver on."""

    draws = True

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        game, seeds = self.game, rng.integers(2**31, size=2).tolist()
        if not isinstance(game, OpenSpielGame):
            raise ValueError("openspiel-mcts needs a game from OpenSpiel")
        playouts = pyspiel.RandomRolloutEvaluator(1, seeds[0])
        bot = pyspiel.MCTSBot(
            game.spiel, playouts, 2.0, options["simulations"], 1000, True, seeds[1], False
        )

        def choose(state: Any) -> int:
            actions = state.legal_actions()
            return int(bot.step(state) if len(actions) > 1 else actions[0])

        moves, codes = game.legal(states), np.array([game.turn_by(s, choose) for s in states])
        scores: Floats = (moves.codes == codes[moves.owners]).astype(float)
        return Weighed(moves, scores)
