"""AlphaZero (Silver et al., 2018) with the Gumbel search of Danihelka et al. (2022).

That search improves on the network's policy even with a few simulations, where visit counts do not.
"""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job, Progress, require_memory
from rlapps.agents.self_play import tree
from rlapps.agents.self_play.experience import Batch, Experience
from rlapps.agents.self_play.guided import guide
from rlapps.agents.self_play.search import Search
from rlapps.agents.self_play.settings import AlphaZeroSettings
from rlapps.envs.game import OVER, Game, States
from rlapps.envs.game_env import random_starts
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.errors import DivergedError
from rlapps.nn.architecture import Architecture, Tower
from rlapps.nn.network import new_network
from rlapps.policy.contests import GAME, game_policy
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import stage
from rlapps.spaces import Float32Array, Floats

_PLAYING_TEMPERATURE = 1.5


def completed_values(search: Search) -> Floats:
    """Each root move's value for its mover. An untried one gets a mix (the paper's equation 33)."""
    edges, roots, firsts = search.root_edges, search.roots, search.moves.starts[:-1]
    means, weights = search.means(), edges["prior"].astype(np.float64) * (edges["visits"] > 0)
    tried = np.add.reduceat(weights * means, firsts) / np.add.reduceat(weights, firsts)
    mixed = (roots["value"] * roots["sign"] + search.simulations * tried) / (1 + search.simulations)
    return np.where(edges["visits"] > 0, means, mixed[search.moves.owners])


def loss_gradient(outputs: Float32Array, lesson: Batch) -> tuple[Any, dict[str, float]]:
    """At the outputs, of the cross-entropies of the policy and of the value, as means."""
    logits = np.where(lesson.legal, outputs[:, :-1], -np.inf)
    probs = np.exp(logits - logits.max(axis=1, keepdims=True))
    probs /= probs.sum(axis=1, keepdims=True)
    errors = np.tanh(outputs[:, -1]) - lesson.values
    surprise = -float((lesson.policies * np.log(probs + 1e-12)).sum(axis=1).mean())
    deltas = np.column_stack([probs - lesson.policies, errors]) / len(outputs)
    return deltas, {"policy_loss": surprise, "value_error": float((errors**2).mean())}


class AlphaZero:
    def __init__(self, job: Job, settings: AlphaZeroSettings) -> None:
        self.job, self.settings = job, settings
        self.game: Game = job.problem.offers[GAME].game
        board, self.rng = self.game.board, np.random.default_rng(job.rng())
        tower = Tower(board.height, board.width, board.planes, settings.blocks, settings.filters)
        shape = Architecture(
            board.size,
            settings.net_arch,
            self.game.slots + 1,
            relu=True,
            tower=tower if settings.blocks else None,
        )
        rows = max(settings.batch_size, settings.n_games)
        nodes = settings.n_games * settings.training_simulations
        require_memory(
            24 * shape.size
            + 8 * rows * sum(shape.dense_sizes) * len(shape.dense_sizes)
            + 2e3 * nodes,
            "The network and the search",
            "Lower net_arch, batch_size, n_games or training_simulations.",
        )
        self.network = new_network(shape, self.rng, "auto", job.device, rows)
        size = min(settings.buffer_size, job.steps + settings.n_games)
        self.experience = Experience(self.game, settings.n_games, size)
        self.states = self._openings(settings.n_games)
        self.metrics: dict[str, float] = {"games": 0}

    def start_from(self, policy: Policy) -> None:
        self.network.load(policy)

    def _openings(self, count: int) -> States:
        plies = self.rng.integers(self.settings.random_plies + 1, size=count)
        return random_starts(self.game, plies, self.rng)

    def _outputs(self, features: Any, learning: bool = False) -> Float32Array:
        inputs = np.multiply(features, self.game.board.scale, dtype=np.float32)
        return self.network.forward(inputs, learning)

    def _move(self) -> None:
        game, settings, rng = self.game, self.settings, self.rng
        evaluate = guide(game, self._outputs, rng, first_image=int(rng.integers(2**16)))
        search = Search(game, self.states, settings.training_simulations, evaluate, rng)
        moves, logits = search.moves, np.log(search.root_edges["prior"], dtype=np.float64)
        noisy = logits + rng.gumbel(size=len(logits))
        search.run(
            tree.by_puct, settings.exploration, noisy, settings.considered, settings.value_scale
        )

        visits, values = search.root_edges["visits"], completed_values(search)
        most = np.maximum.reduceat(visits, moves.starts[:-1])[moves.owners]
        bonus = tree.value_weight(most, settings.value_scale) * values
        improved, signs = moves.softmax(logits + bonus), search.roots["sign"]
        chosen = moves.best(np.where(visits == most, noisy + bonus, -np.inf))
        worth = np.add.reduceat(improved * values, moves.starts[:-1]) * signs

        features = game.encode(self.states)
        self.states = game.settle(game.play(self.states, moves.codes[chosen]), rng)
        status = game.status(self.states)
        self.experience.add(features, signs, moves, improved, worth, status, settings.td_lambda)
        if ended := int((over := status.phases == OVER).sum()):
            self.states[over] = self._openings(ended)
            self.metrics["games"] += ended

    def _learn(self) -> None:
        settings, rounds = self.settings, int(self.experience.rounds[0])
        each = settings.n_games * settings.replays / settings.batch_size
        rate = settings.learning_rate * max(1 - self.steps / self.job.steps, 0.01)
        for _ in range(int(rounds * each) - int((rounds - 1) * each)):
            lesson = self.experience.draw(settings.batch_size, self.rng)
            deltas, losses = loss_gradient(self._outputs(lesson.features, learning=True), lesson)
            if not np.isfinite(sum(losses.values())):
                raise DivergedError("the loss is no longer finite; try a lower learning_rate")
            self.network.learn(deltas, rate, max_norm=5.0)
            self.metrics |= losses

    @property
    def steps(self) -> int:
        return int(self.experience.rounds[0]) * self.settings.n_games

    def advance(self, steps: int) -> Progress:
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(0, steps, self.settings.n_games):
                self._move()
                self._learn()
        return Progress(self.steps, self.metrics)

    def policy(self) -> Policy:
        network, settings = self.network, self.settings
        stages = network.shape.stages(network.numpy(network.means))
        stages.append(
            stage("game-puct", exploration=settings.exploration, temperature=_PLAYING_TEMPERATURE)
        )
        head = DiscreteHead(scores="probabilities")
        return game_policy(self.job.problem, stages, head, options=settings.request_options())

    def state(self) -> State:
        rest = packed([self.rng.bit_generator.state, self.metrics])
        state = {"states": self.game.pack(self.states), "rest": rest}
        state |= nested("experience", self.experience.state())
        return state | nested("network", self.network.state())

    def restore(self, state: State, restarted: bool) -> None:
        self.states = self.game.unpack(state["states"])
        self.rng.bit_generator.state, self.metrics = unpacked(state["rest"])
        copy_into(self.experience.state(), part("experience", state))
        self.network.restore(part("network", state))
