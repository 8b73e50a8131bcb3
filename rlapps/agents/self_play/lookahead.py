"""Choosing moves by the positions that they lead to, with expectiminimax to any depth."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlapps.agents.self_play import outcomes
from rlapps.agents.self_play.outcomes import Predictor
from rlapps.agents.self_play.settings import MAX_LOOKAHEAD
from rlapps.compiled.jit import compiled
from rlapps.envs.game import CHANCE, MOVE, Game, Moves, States, Status
from rlapps.errors import UserError
from rlapps.policy.manifest import Manifest
from rlapps.policy.players import Player, Weighed
from rlapps.spaces import Floats, Integers

_AT_ONCE = 512  # Positions that are opened together. Memory grows with this, times the depth.


class Evaluation(NamedTuple):
    probs: Floats  # Of side 0.
    leaves: States  # Where the best line ends.


class Expectiminimax(NamedTuple):
    """With `rng`, a best line takes a random outcome of chance, so that TD-leaf is unbiased."""

    game: Game
    predictor: Predictor
    margins: bool = False
    rng: np.random.Generator | None = None

    def _status(self, states: States) -> Status:
        status = self.game.status(states)
        return status._replace(outcomes=self.game.margins(states)) if self.margins else status

    def static(self, states: States, starts: Integers) -> Floats:
        logits = self.predictor(self.game.encode(states), starts)
        probs = np.empty(logits.shape)
        compiled(outcomes.for_side_0)(logits, *self._status(states), probs)
        return probs

    def options(self, states: States, depth: int) -> tuple[Moves, States, Evaluation]:
        """The moves, where each leads, and how that looks after `depth` further moves."""
        moves = self.game.legal(states)
        children = self.game.play(states.repeat(np.diff(moves.starts), axis=0), moves.codes)
        if not depth:
            return moves, children, Evaluation(self.static(children, moves.starts), children)
        return moves, children, self._searched(children, depth)

    def _searched(self, states: States, depth: int) -> Evaluation:
        status, leaves = self._status(states), states.copy()
        probs = np.empty((len(states), outcomes.width(self.game.stakes)))
        # This is right where the game is over. The rest is overwritten.
        compiled(outcomes.for_side_0)(np.zeros(probs.shape, np.float32), *status, probs)
        for phase in (MOVE, CHANCE):
            rows = np.flatnonzero(status.phases == phase)
            for first in range(0, len(rows), _AT_ONCE):
                part = rows[first : first + _AT_ONCE]
                moves, _, below = self.options(states[part], depth - (phase == MOVE))
                if phase == MOVE:
                    places = moves.best(mover_points(moves, status.sides[part], below.probs))
                    probs[part] = below.probs[places]
                else:
                    places = moves.drawn(moves.odds, self.rng) if self.rng else moves.starts[:-1]
                    weighted = below.probs * moves.odds[:, None]
                    probs[part] = np.add.reduceat(weighted, moves.starts[:-1])
                leaves[part] = below.leaves[places]
        return Evaluation(probs, leaves)


def mover_points(moves: Moves, sides: Integers, probs: Floats) -> Floats:
    return outcomes.points(probs) * (1 - 2 * sides).repeat(np.diff(moves.starts))


class LooksAhead(Player):
    def __init__(self, margins: bool) -> None:
        self.margins = margins

    def bind(self, operations: Sequence[Any], manifest: Manifest) -> None:
        super().bind(operations, manifest)
        (predictor,) = self.operations
        predictor.check(self.game.board, outcomes.width(self.game.stakes))
        self.evaluator = Expectiminimax(self.game, predictor, self.margins)

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        if not 0 <= options["lookahead"] <= MAX_LOOKAHEAD:
            raise UserError(f"A lookahead is from 0 to {MAX_LOOKAHEAD} moves.")
        moves, _, (probs, _) = self.evaluator.options(states, options["lookahead"])
        sides, more = self.game.status(states).sides, self.game.stakes - 1
        values, turned = mover_points(moves, sides, probs), sides[moves.owners] == 1
        details = {"value": values}
        if more:
            details["win"] = np.where(turned, 1 - probs[:, 0], probs[:, 0])
            for k in range(1, more + 1):
                details[f"win_{k + 1}"] = np.where(turned, probs[:, k + more], probs[:, k])
                details[f"lose_{k + 1}"] = np.where(turned, probs[:, k], probs[:, k + more])
        return Weighed(moves, values, details)
