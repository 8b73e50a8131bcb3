"""TD(lambda) on the positions after moves, as in TD-Gammon (Tesauro, 1995).

A game is learned from when it ends, backwards, by its lambda-returns. That is TD(lambda)'s forward
view, and needs no traces, so many games can run side by side. With `td_leaf`, the position that
learns is the one at the end of the search's best line (Baxter, Tridgell and Weaver, 1998).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlapps.agents.learner import Job, Progress, diverged, require_memory
from rlapps.agents.self_play import outcomes
from rlapps.agents.self_play.lookahead import Expectiminimax, mover_points
from rlapps.agents.self_play.n_tuples import NTuples, new_n_tuples
from rlapps.agents.self_play.settings import TdSettings
from rlapps.agents.self_play.value_network import ValueNetwork, new_value_network, region_links
from rlapps.compiled.jit import compiled, kernel
from rlapps.envs.game import OVER, States
from rlapps.envs.game_env import random_openings
from rlapps.envs.state import State, copy_into, nested, packed, unpacked
from rlapps.errors import UserError
from rlapps.policy.contests import GAME, Contest, game_policy
from rlapps.policy.manifest import DiscreteHead
from rlapps.policy.players import player_of
from rlapps.policy.runtime import Policy
from rlapps.policy.spec import Stage, stage
from rlapps.spaces import Booleans, Floats, Integers

_HORIZON = 128  # A longer game is learned from in parts.
_UNLEARNED = -1


@kernel
def lambda_returns(
    best: Floats, greedy: Booleans, sides: Integers, last: Floats, td_lambda: float, targets: Floats
) -> None:
    """The target of the position after each move, for its side to move. `last` is overwritten.

    `best` is the value of each turn's best move. What follows a random move says nothing about good
    play, so the return is cut there (Watkins, 1989).
    """
    for turn in range(len(targets) - 1, -1, -1):
        trust = td_lambda * greedy[turn]
        for k in range(len(last)):
            targets[turn, k] = last[k]
            last[k] = (1 - trust) * best[turn, k] + trust * last[k]
        if sides[turn] == 1:
            outcomes.turn_over(targets[turn])


class TdSelfPlay:
    def __init__(self, job: Job, settings: TdSettings) -> None:
        contest: Contest = job.problem.offers[GAME]
        self.job, self.settings, self.game = job, settings, contest.game
        self.rng, games = np.random.default_rng(job.rng()), settings.n_games
        board, width = self.game.board, outcomes.width(self.game.stakes)
        require_memory(8 * games * _HORIZON * board.size, "The open games", "Lower n_games.")
        self.predictor = self._predictor(width)
        self.evaluator = Expectiminimax(self.game, self.predictor, settings.margins, self.rng)
        self.opponent = player_of(contest.opponent()) if settings.opponent == "fixed" else None
        # The turns of each open game: the position that will learn, and its side to move.
        self.features: NDArray[Any] = np.zeros((games, _HORIZON, board.size), board.dtype)
        self.sides = np.zeros((games, _HORIZON), np.int64)
        self.best, self.greedy = np.zeros((games, _HORIZON, width)), self.sides > 0
        self.lengths, self.finished = np.zeros(games, np.int64), np.zeros(1, np.int64)
        # The side that is neither fixed nor given a style.
        self.learner_sides = np.arange(games) % 2
        self.states = random_openings(self.game, games, settings.random_plies, self.rng)
        self.styles = self._styles(games)
        self._kinds = np.zeros((board.size, board.pieces), np.float32)
        kinds = np.eye(board.planes, board.pieces) * board.scale
        self._kinds[: board.cells * board.planes] = np.tile(kinds, (board.cells, 1))

    def _predictor(self, outputs: int) -> ValueNetwork | NTuples:
        settings, board = self.settings, self.game.board
        if settings.network == "n-tuples":
            return new_n_tuples(board, outputs)
        structured = settings.network == "structured"
        hidden = len(board.areas()) * settings.units_per_region if structured else settings.hidden
        require_memory(32 * board.size * hidden, "The network", "Use fewer hidden units.")
        links = np.ones((board.size, hidden), np.float32)
        if structured:
            links = region_links(board, settings.units_per_region)
        return new_value_network(board, links, outputs, self.rng)

    def _stage(self) -> Stage:
        predictor, board = self.predictor, self.game.board
        if isinstance(predictor, ValueNetwork):
            return stage("game-value-network", scale=board.scale, **predictor.arrays)
        sizes = dict(zip(("planes", "pieces", "distinct"), predictor.sizes, strict=True))
        sizes["cells"] = board.cells
        return stage("game-n-tuples", scale=board.scale, **sizes, **predictor.arrays)

    def start_from(self, policy: Policy) -> None:
        ours, theirs = self.predictor.arrays, policy.arrays_of(self._stage().call.id)
        if {k: v.shape for k, v in ours.items()} != {k: v.shape for k, v in theirs.items()}:
            raise UserError(f"Cannot start from {policy.name}: its network is not like this one.")
        copy_into(ours, theirs)

    def _styles(self, count: int) -> Floats:
        """Noise that lasts a game (Plappert et al., 2018) makes opponents with other habits.

        Random moves do not: in Othello they never show that a greedy side can wipe one out.
        """
        return self.rng.normal(0, self.settings.style_noise, (count, self.game.board.pieces))

    def _tallies(self, states: States) -> Floats:
        """How many pieces of each kind there are."""
        tallies: Floats = self.game.encode(states).astype(np.float32).dot(self._kinds)
        return tallies

    def _take_turns(self, games: Integers, sides: Integers) -> None:
        settings, game = self.settings, self.game
        moves, children, evaluation = self.evaluator.options(
            self.states[games], settings.training_lookahead
        )
        values = mover_points(moves, sides, evaluation.probs)
        chosen = best = moves.best(values)
        if settings.style_noise:
            tastes = self.styles[games] * (sides != self.learner_sides[games])[:, None]
            chosen = moves.best(
                values + (self._tallies(children) * tastes[moves.owners]).sum(axis=1)
            )
        if settings.epsilon:
            exploring, place = self.rng.random((2, len(games)))
            anywhere = moves.starts[:-1] + (place * np.diff(moves.starts)).astype(np.int64)
            chosen = np.where(exploring < settings.epsilon, anywhere, chosen)
        self.states[games] = reached = children[chosen]
        learning = evaluation.leaves[chosen] if settings.td_leaf else reached
        status, at = game.status(learning), (games, self.lengths[games])
        self.features[at], self.best[at] = game.encode(learning), evaluation.probs[best]
        self.sides[at] = np.where(status.phases == OVER, _UNLEARNED, status.sides)
        self.greedy[at] = chosen == best
        self.lengths[games] += 1

    def _learn(self, index: int, last: Floats) -> None:
        length, self.lengths[index] = self.lengths[index], 0
        sides, targets = self.sides[index, :length], np.empty((length, len(last)))
        turns = self.best[index], self.greedy[index], sides
        compiled(lambda_returns)(*turns, last, self.settings.td_lambda, targets)
        rows, orders = np.flatnonzero(sides != _UNLEARNED)[::-1], self.game.board.feature_orders
        features = self.features[index, rows]
        if len(orders) > 1 and isinstance(self.predictor, ValueNetwork):
            features = features.take(orders[self.rng.integers(len(orders))], axis=1)
        learning_rate = self.settings.learning_rate_at(self.finished[0] / self.job.steps)
        self.predictor.learn(features, targets[rows], learning_rate)

    def _round(self) -> None:
        game, sides = self.game, self.game.status(self.states).sides
        ours = np.arange(len(sides))
        if self.opponent:
            ours, theirs = ours[sides == self.learner_sides], ours[sides != self.learner_sides]
            if len(theirs):
                codes = self.opponent.moves(self.states[theirs], self.rng)
                self.states[theirs] = game.play(self.states[theirs], codes)
        if len(ours):
            self._take_turns(ours, sides[ours])
        self.states = game.settle(self.states, self.rng)
        if len(ended := np.flatnonzero(game.status(self.states).phases == OVER)):
            finals = self.evaluator.static(self.states[ended], np.array([0, len(ended)]))
            for index, final in zip(ended.tolist(), finals, strict=True):
                self._learn(index, final)
            self.states[ended] = random_openings(
                game, len(ended), self.settings.random_plies, self.rng
            )
            self.learner_sides[ended] ^= 1
            self.styles[ended] = self._styles(len(ended))
            self.finished += len(ended)
        for index in np.flatnonzero(self.lengths == _HORIZON).tolist():
            self.sides[index, -1] = _UNLEARNED
            self._learn(index, self.best[index, -1].copy())

    def advance(self, steps: int) -> Progress:
        goal = self.finished[0] + steps
        while self.finished[0] < goal:
            self._round()
        if not np.isfinite(self.best).all():
            raise diverged("the values are")
        learning_rate = self.settings.learning_rate_at(self.finished[0] / self.job.steps)
        return Progress(int(self.finished[0]), {"learning_rate": learning_rate})

    def policy(self) -> Policy:
        stages, head = [self._stage()], DiscreteHead(scores="values")
        stages.append(stage("game-lookahead", margins=self.settings.margins))
        return game_policy(self.job.problem, stages, head, options=self.settings.request_options())

    def _arrays(self) -> State:
        names = "features", "sides", "best", "greedy", "lengths", "finished", "styles"
        own = {name: getattr(self, name) for name in names} | {"seats": self.learner_sides}
        return own | nested("predictor", self.predictor.arrays)

    def state(self) -> State:
        rest = {"states": self.game.pack(self.states), "rng": packed(self.rng.bit_generator.state)}
        return self._arrays() | rest

    def restore(self, state: State, restarted: bool) -> None:
        copy_into(self._arrays(), state)
        self.states = self.game.unpack(state["states"])
        self.rng.bit_generator.state = unpacked(state["rng"])
