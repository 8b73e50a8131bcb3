"""Monte Carlo tree search with random playouts."""

from collections.abc import Mapping

import numpy as np

from rlapps.agents.learner import Job, Progress
from rlapps.agents.self_play import tree
from rlapps.agents.self_play.search import Search, in_parts
from rlapps.agents.self_play.settings import MctsSettings
from rlapps.agents.self_play.tree import EDGES, NODES, Records
from rlapps.compiled.jit import array_kernel, compiled
from rlapps.compiled.rng import Rng
from rlapps.compiled.rows import copy_row
from rlapps.envs.game import Moves, States, Status
from rlapps.envs.game_kernels import CompiledGame, Kernel, options_in, play_on
from rlapps.envs.state import State
from rlapps.policy.contests import game_policy
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.players import Player, Weighed
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Floats, Integers
from rlapps.tasks.problem import Problem


@array_kernel
def _simulate(
    status: Kernel,
    legal: Kernel,
    play: Kernel,
    odds: Kernel,
    nodes: Records,
    edges: Records,
    used: Integers,
    states: States,
    rngs: Rng,
    simulations: int,
    exploration: float,
    room: int,
    stakes: int,
) -> bool:
    """`Search.run` with compiled rules inside it. False means that the edges ran out of room."""
    codes, probs, spare = np.empty(room, np.int64), np.empty(room), np.empty_like(states[0])
    for root in range(len(rngs)):
        rng = rngs[root:]
        while nodes[root].visits <= simulations:
            if used[EDGES] + room > len(edges):
                return False
            parent, via = tree.descend(tree.by_uct, nodes, edges, root, -1, exploration, rng)
            if via >= 0:
                leaf = states[used[NODES]]
                copy_row(states[parent], leaf)
                play(leaf, edges[via].code)
                copy_row(leaf, spare)
                value = play_on(status, legal, play, odds, spare, codes, rng, True) / stakes
                phase, side, _ = status(leaf)
                count = options_in(status, legal, odds, leaf, codes, probs)
                tree.attach(
                    nodes, edges, used, parent, via, phase, side, value, codes[:count], probs
                )
    return True


class Uct(Player):
    draws = True

    def __init__(self, exploration: float) -> None:
        self.exploration = float(exploration)

    def weigh(
        self, states: States, options: Mapping[str, int], rng: np.random.Generator
    ) -> Weighed:
        simulations = options["simulations"]
        return in_parts(lambda roots: self._one(roots, simulations, rng), states, simulations)

    def _one(self, roots: States, simulations: int, rng: np.random.Generator) -> Weighed:
        game = self.game

        def playouts(leaves: States, _: Status, moves: Moves, round: int) -> tuple[Floats, Floats]:
            outcomes = game.roll_out(leaves, rng) if round else np.zeros(len(leaves))
            return moves.odds, outcomes / game.stakes

        search = Search(game, roots, simulations, playouts, rng)
        if not isinstance(game, CompiledGame):
            search.run(tree.by_uct, self.exploration)
            return search.weighed()
        rules, fixed = game.rules, (simulations, self.exploration, game.room, game.stakes)
        loop = compiled(_simulate, rules.status, rules.legal, rules.play, rules.odds)
        while not loop(search.nodes, search.edges, search.used, search.states, search.rngs, *fixed):
            search.make_room(game.room)
        return search.weighed()


def uct_player(problem: Problem, settings: MctsSettings | None = None) -> Policy:
    """A policy that searches by UCT with random rollouts, and needs no training."""
    settings = settings or MctsSettings()
    stages = [stage("game-uct", exploration=settings.exploration)]
    head = DiscreteHead(scores="probabilities")
    return game_policy(problem, stages, head, options=settings.request_options())


class Mcts:
    """It has nothing to learn."""

    def __init__(self, job: Job, settings: MctsSettings) -> None:
        self.job, self.settings = job, settings

    def advance(self, steps: int) -> Progress:
        return Progress(0, {}, finished=True)

    def policy(self) -> Policy:
        return uct_player(self.job.problem, self.settings)

    def state(self) -> State:
        return {}

    def restore(self, state: State, restarted: bool) -> None:
        """There is nothing to restore."""
