"""Tree search that a network guides. Its outputs are a logit for each slot, and then a value."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.self_play import tree
from rlapps.agents.self_play.search import Evaluator, Search, in_parts
from rlapps.compiled.jit import array_kernel, compiled
from rlapps.envs.game import CHANCE, OVER, Game, Moves, States, Status
from rlapps.policy.players import Player, Weighed
from rlapps.spaces import Floats, Integers

_LEAST_PRIOR = 1e-12


@array_kernel
def _priors(
    outputs: NDArray[Any],
    columns: Integers,
    phases: Integers,
    codes: Integers,
    odds: Floats,
    starts: Integers,
    temperature: float,
) -> Floats:
    """A softmax over the legal slots. Moves that have the same slot share its probability."""
    priors, sharing, slots = np.empty(len(codes)), np.zeros(len(columns), np.int64), len(columns)
    for i in range(len(phases)):
        top, total = -math.inf, 0.0
        for move in range(starts[i], starts[i + 1]):
            priors[move] = outputs[i, columns[codes[move] % slots]] / temperature
            sharing[codes[move] % slots] += 1
            top = max(top, priors[move])
        for move in range(starts[i], starts[i + 1]):
            priors[move] = math.exp(priors[move] - top) / sharing[codes[move] % slots]
            total += priors[move]
        for move in range(starts[i], starts[i + 1]):
            sharing[codes[move] % slots] = 0
            share = max(priors[move] / total, _LEAST_PRIOR)
            priors[move] = odds[move] if phases[i] == CHANCE else share
    return priors


def network_evaluator(
    game: Game,
    network: Callable[[Any], NDArray[Any]],
    rng: np.random.Generator,
    temperature: float = 1.0,
    first_symmetry: int = 0,
) -> Evaluator:
    """Each round of a search sees another symmetry of the board, so errors even out."""
    orders = game.board.feature_orders
    columns = [np.argsort(s.slots) for s in game.board.symmetries] or [np.arange(game.slots)]

    def evaluate(leaves: States, status: Status, moves: Moves, round: int) -> tuple[Floats, Floats]:
        image, seen = (first_symmetry + round) % len(orders), status
        if game.has_chance:  # The network knows only positions in which a player is to move.
            seen = game.status(leaves := game.settle(leaves, rng))
        features = game.encode(leaves)
        outputs = network(features.take(orders[image], axis=1) if image else features)
        priors = compiled(_priors)(outputs, columns[image], status.phases, *moves, temperature)
        values = np.tanh(outputs[:, game.slots], dtype=np.float64) * (1 - 2 * seen.sides)
        if game.has_chance:
            values = np.where(seen.phases == OVER, seen.outcomes / game.stakes, values)
        return priors, values

    return evaluate


class Puct(Player):
    """The priors are softened by `temperature`: they were learned from a far shorter search."""

    def __init__(self, exploration: float, temperature: float) -> None:
        self.exploration, self.temperature = float(exploration), float(temperature)

    def outputs(self, features: Any) -> Floats:
        outputs = super().outputs(features)
        if outputs.shape != (len(features), self.game.slots + 1):
            raise ValueError("its network does not fit its game")
        return outputs

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        simulations = options["simulations"]
        evaluate = network_evaluator(self.game, self.outputs, rng, self.temperature)

        def searched(roots: States) -> Weighed:
            search = Search(self.game, roots, simulations, evaluate, rng)
            search.run(tree.by_puct, self.exploration)
            return search.weighed()

        return in_parts(searched, states, simulations)
