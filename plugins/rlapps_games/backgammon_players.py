"""The two outside referees of backgammon."""

from collections.abc import Mapping
from importlib.util import find_spec

import numpy as np

from rlapps.api import Floats, UserError
from rlapps.api.games import Player, States, Weighed
from rlapps_games.backgammon import halves
from rlapps_games.backgammon_rules import BAR, HIGH, LOW, OFF, POINTS, SIDE


def _sides(states: States, sides: States) -> tuple[States, States]:
    both, rows = states[:, :SIDE].reshape(-1, 2, POINTS), np.arange(len(states))
    return both[rows, sides], both[rows, 1 - sides]


class Pubeval(Player):
    """Linear in the position after the move, with other weights once it is a race."""

    def __init__(self, contact: Floats, race: Floats) -> None:
        weights, count = np.array([contact, race]), np.arange(-15, 16)
        features = [count == -1, count == 1, count >= 2, count == 3, np.maximum(count - 3, 0) / 2]
        # By phase, by point from 1 up, and by its checkers: the opponent's count as negative.
        self.by_point = weights[:, :120].reshape(2, 24, 5)[:, ::-1].dot(features)
        self.bar, self.off = weights[:, 120] / 2, weights[:, 121] / 15

    def score(self, own: States, other: States, race: States) -> Floats:
        counts = own[:, 1:BAR] - other[:, BAR - 1 : 0 : -1] + 15
        total = self.by_point[race[:, None], np.arange(24), counts].sum(axis=1)
        total += self.bar[race] * other[:, BAR] + self.off[race] * own[:, OFF]
        return np.where(own[:, OFF] == 15, 1e8, total)

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        moves = self.game.legal(states)
        owners, sides = moves.owners, states[:, SIDE]
        last, their_last = (
            ((half > 0) * np.arange(POINTS)).max(1) for half in _sides(states, sides)
        )
        race = (last + their_last < BAR).astype(np.int64)
        children = self.game.play(states[owners], moves.codes)
        return Weighed(moves, self.score(*_sides(children, sides[owners]), race[owners]))


class GnuBackgammon(Player):
    """Its networks at 0-ply, in a game for money."""

    def __init__(self) -> None:
        if not find_spec("gnubg_nn"):
            raise UserError("This needs GNU Backgammon (GPL). Run: pip install --pre gnubg-nn")
        import gnubg_nn

        self.gnubg = gnubg_nn

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        moves = self.game.legal(states)
        owners, wanted = moves.owners, np.zeros((len(states), 2, BAR), np.int8)
        forced = np.diff(moves.starts) == 1
        for i in np.flatnonzero(~forced):
            board = [half[1:].tolist() for half in halves(states[i])[::-1]]
            dice = states[i, [HIGH, LOW]].tolist()
            key = self.gnubg.best_move(board, *dice, n=0, b=1)[1]
            wanted[i] = self.gnubg.board_from_position_key(key)
        children = self.game.play(states[owners], moves.codes)
        results = np.stack(_sides(children, states[owners, SIDE]), axis=1)[:, :, 1:]
        chosen = forced[owners] | (results == wanted[owners]).all(axis=(1, 2))
        if chosen.sum() != len(states):
            raise UserError("GNU Backgammon chose a move that is not legal.")
        return Weighed(moves, chosen.astype(float))
