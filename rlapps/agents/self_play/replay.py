"""The positions of self-play, with their targets, in a buffer that has a column for each game."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.learner import require_memory
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.game import OVER, Game, Moves, Status
from rlapps.envs.state import State
from rlapps.spaces import Booleans, Floats

_KEPT_SLOTS = 32  # A target has next to no weight beyond its likeliest slots.
_LOOK_BACK = 400  # Moves whose value targets follow what happens later in their game.


class Positions(NamedTuple):
    features: NDArray[Any]
    legal: Booleans
    policies: NDArray[np.float32]
    values: NDArray[np.float32]


@kernel
def revise(
    values: Floats,
    ended: Booleans,
    returns: Floats,
    rounds: int,
    last_values: Floats,
    td_lambda: float,
) -> None:
    """Work the lambda-returns (Sutton, 1988) of each game backwards, from the `last_values`."""
    for game in range(len(last_values)):
        later = last_values[game]
        for back in range(min(rounds, len(values), _LOOK_BACK)):
            row = (rounds - 1 - back) % len(values)
            if back and ended[row, game]:
                break
            later = returns[row, game] = (1 - td_lambda) * values[row, game] + td_lambda * later


class PositionBuffer:
    def __init__(self, game: Game, games: int, size: int) -> None:
        self.game, board, kept = game, game.board, min(game.slots, _KEPT_SLOTS)
        each = board.size * np.dtype(board.dtype).itemsize + game.slots // 8 + 6 * kept + 20
        require_memory(2 * size * each, f"A buffer of {size:,} positions", "Lower buffer_size.")
        shape = max(size // games, 2), games
        self.features: NDArray[Any] = np.zeros((*shape, board.size), board.dtype)
        self.legal = np.zeros((*shape, -(-game.slots // 8)), np.uint8)
        self.slots = np.zeros((*shape, kept), np.int32)
        self.probs = np.zeros((*shape, kept), np.float16)
        self.values, self.returns = np.zeros((2, *shape))  # For side 0.
        self.signs, self.ended = np.zeros(shape, np.int8), np.zeros(shape, bool)
        self.rounds = np.zeros(1, np.int64)

    def add(
        self,
        features: NDArray[Any],
        signs: Any,
        moves: Moves,
        policy: Floats,
        values: Floats,
        then: Status,
        td_lambda: float,
    ) -> None:
        """A position of each game, the search's results there, and how the game stood after."""
        row, shape = self.rounds[0] % len(self.values), (len(features), self.game.slots)
        places = moves.owners * shape[1] + moves.codes % shape[1]
        dense = np.bincount(places, policy, shape[0] * shape[1]).reshape(shape)
        legal = np.zeros(shape, bool)
        legal.ravel()[places] = True
        self.slots[row] = slots = np.argsort(-dense, kind="stable")[:, : self.slots.shape[2]]
        self.probs[row] = np.take_along_axis(dense, slots, axis=1)
        self.features[row], self.legal[row] = features, np.packbits(legal, axis=1)
        self.signs[row], self.values[row], self.ended[row] = signs, values, then.phases == OVER
        self.rounds += 1
        last_values = np.where(self.ended[row], then.outcomes / self.game.stakes, values)
        compiled(revise)(
            self.values, self.ended, self.returns, self.rounds[0], last_values, td_lambda
        )

    def sample(self, count: int, rng: np.random.Generator) -> Positions:
        """From the later half of all play so far, in a random symmetry of the board."""
        rounds, (length, games), board = int(self.rounds[0]), self.values.shape, self.game.board
        window = min(rounds, length, max(rounds // 2, 64))
        at = (
            (rounds - 1 - rng.integers(window, size=count)) % length,
            rng.integers(games, size=count),
        )
        features, legal = self.features[at], np.unpackbits(self.legal[at], 1, self.game.slots) > 0
        policies, probs = np.zeros(legal.shape, np.float32), self.probs[at].astype(np.float32)
        np.put_along_axis(policies, self.slots[at], probs / probs.sum(1, keepdims=True), axis=1)
        for image, symmetry in enumerate(board.symmetries[1:], 1):
            rows = slice(image, None, len(board.symmetries))
            features[rows] = features[rows].take(board.feature_orders[image], axis=1)
            legal[rows] = legal[rows].take(symmetry.slots, axis=1)
            policies[rows] = policies[rows].take(symmetry.slots, axis=1)
        values = (self.returns[at] * self.signs[at]).astype(np.float32)
        return Positions(features, legal, policies, values)

    def state(self) -> State:
        names = "features", "legal", "slots", "values", "returns", "signs", "ended", "rounds"
        return {name: getattr(self, name) for name in names} | {"chances": self.probs}
