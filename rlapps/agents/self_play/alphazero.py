"""AlphaZero (Silver et al., 2018) with the Gumbel search of Danihelka et al. (2022).

That search improves on the network's policy even with a few simulations, where visit counts do not.
With z the lambda-return, from -1 to 1, and v the tanh of the network's last output:

    loss = mean(cross_entropy(improved policy, pi(. | s)) + cross_entropy((1 + z) / 2, (1 + v) / 2))
"""

from typing import Any

import numpy as np

from rlapps.agents.learner import Job, Progress, diverged, require_memory
from rlapps.agents.losses import masked, softmax
from rlapps.agents.self_play import tree
from rlapps.agents.self_play.guided import network_evaluator
from rlapps.agents.self_play.replay import PositionBuffer, Positions
from rlapps.agents.self_play.search import Search
from rlapps.agents.self_play.settings import AlphaZeroSettings
from rlapps.envs.game import OVER, Game
from rlapps.envs.game_env import random_openings
from rlapps.envs.state import State, copy_into, nested, packed, part, unpacked
from rlapps.nn.architecture import Architecture, Tower
from rlapps.nn.backends import new_network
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


def loss_gradient(outputs: Float32Array, batch: Positions) -> tuple[Any, dict[str, float]]:
    """At the network's outputs; and what to report."""
    probs = softmax(masked(outputs[:, :-1], batch.legal))
    errors = np.tanh(outputs[:, -1]) - batch.values
    cross_entropy = -float((batch.policies * np.log(probs + 1e-12)).sum(axis=1).mean())
    deltas = np.column_stack([probs - batch.policies, errors]) / len(outputs)
    return deltas, {"policy_loss": cross_entropy, "value_error": float((errors**2).mean())}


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
            2 * shape.training_bytes(rows) + 2e3 * nodes,
            "The network and the search",
            "Lower net_arch, batch_size, n_games or training_simulations.",
        )
        self.network = new_network(shape, self.rng, "auto", job.device, rows)
        size = min(settings.buffer_size, job.steps + settings.n_games)
        self.buffer = PositionBuffer(self.game, settings.n_games, size)
        self.states = random_openings(self.game, settings.n_games, settings.random_plies, self.rng)
        self.metrics: dict[str, float] = {"games": 0}

    def start_from(self, policy: Policy) -> None:
        self.network.load(policy)

    def _outputs(self, features: Any, training: bool = False) -> Float32Array:
        inputs = np.multiply(features, self.game.board.scale, dtype=np.float32)
        return self.network.forward(inputs, training)

    def _move(self) -> None:
        game, settings, rng = self.game, self.settings, self.rng
        evaluate = network_evaluator(
            game, self._outputs, rng, first_symmetry=int(rng.integers(2**16))
        )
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
        root_values = np.add.reduceat(improved * values, moves.starts[:-1]) * signs

        features = game.encode(self.states)
        self.states = game.settle(game.play(self.states, moves.codes[chosen]), rng)
        status = game.status(self.states)
        self.buffer.add(features, signs, moves, improved, root_values, status, settings.td_lambda)
        if ended := int((over := status.phases == OVER).sum()):
            self.states[over] = random_openings(game, ended, settings.random_plies, rng)
            self.metrics["games"] += ended

    def _learn(self) -> None:
        settings, rounds = self.settings, int(self.buffer.rounds[0])
        each = settings.n_games * settings.replays / settings.batch_size
        learning_rate = settings.learning_rate * max(1 - self.steps / self.job.steps, 0.01)
        for _ in range(int(rounds * each) - int((rounds - 1) * each)):
            batch = self.buffer.sample(settings.batch_size, self.rng)
            deltas, losses = loss_gradient(self._outputs(batch.features, training=True), batch)
            if not np.isfinite(sum(losses.values())):
                raise diverged("the loss is")
            self.network.learn(deltas, learning_rate, max_norm=5.0)
            self.metrics |= losses

    @property
    def steps(self) -> int:
        return int(self.buffer.rounds[0]) * self.settings.n_games

    def advance(self, steps: int) -> Progress:
        with np.errstate(over="ignore", invalid="ignore"):  # Divergence gets its own message.
            for _ in range(0, steps, self.settings.n_games):
                self._move()
                self._learn()
        return Progress(self.steps, self.metrics)

    def policy(self) -> Policy:
        stages, settings = self.network.stages(), self.settings
        stages.append(
            stage("game-puct", exploration=settings.exploration, temperature=_PLAYING_TEMPERATURE)
        )
        head = DiscreteHead(scores="probabilities")
        return game_policy(self.job.problem, stages, head, options=settings.request_options())

    def state(self) -> State:
        rest = packed([self.rng.bit_generator.state, self.metrics])
        state = {"states": self.game.pack(self.states), "rest": rest}
        state |= nested("experience", self.buffer.state())
        return state | nested("network", self.network.state())

    def restore(self, state: State, restarted: bool) -> None:
        self.states = self.game.unpack(state["states"])
        self.rng.bit_generator.state, self.metrics = unpacked(state["rest"])
        copy_into(self.buffer.state(), part("experience", state))
        self.network.restore(part("network", state))
