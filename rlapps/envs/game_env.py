"""A game against a fixed opponent, as an environment for agents that know no games."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rlapps.compiled.jit import compiled
from rlapps.envs.env import Env, record_steps
from rlapps.envs.game import OVER, Game, States
from rlapps.envs.spec import EnvSpec
from rlapps.envs.state import State, copy_into, packed, unpacked
from rlapps.errors import UserError
from rlapps.spaces import Booleans, Integers

Opponent = Callable[[States, np.random.Generator], Integers]

_TRIES = 1000


def random_starts(game: Game, plies: Integers, rng: np.random.Generator) -> States:
    """Positions after so many random moves each, or fewer where the next would end the game."""
    states, left = game.settle(game.start(len(plies)), rng), plies.copy()
    while len(going := np.flatnonzero(left > 0)):
        following = game.settle(game.at_random(states[going], rng), rng)
        alive = game.status(following).phases != OVER
        states[going[alive]] = following[alive]
        left[going] = (left[going] - 1) * alive
    return states


def random_openings(game: Game, count: int, most_plies: int, rng: np.random.Generator) -> States:
    return random_starts(game, rng.integers(most_plies + 1, size=count), rng)


class OpponentEnv(Env):
    """Each episode has a random side and opening. The reward is the outcome, in points.

    An action is a slot, and stands for the first legal move that has it. The envs share one
    generator, which all of their seeds decide.
    """

    def __init__(
        self, game: Game, opponent: Opponent, plies: int, problem: EnvSpec, n_envs: int
    ) -> None:
        super().__init__(problem, n_envs)
        self.game, self.opponent, self.plies = game, opponent, plies
        self.states, self.sides = game.start(n_envs), np.zeros(n_envs, np.int64)
        self.rng = np.random.default_rng(0)

    def _reply(self, env_ids: Integers) -> Booleans:
        """Play on to the learner's turn, and say which games ended instead."""
        while True:
            self.states[env_ids] = states = self.game.settle(self.states[env_ids], self.rng)
            status = self.game.status(states)
            over: Booleans = status.phases == OVER
            if not (theirs := ~over & (status.sides != self.sides[env_ids])).any():
                return over
            codes = self.opponent(states[theirs], self.rng)
            self.states[env_ids[theirs]] = self.game.play(states[theirs], codes)

    def _restart(self, env_ids: Integers) -> None:
        for _ in range(_TRIES):
            if not len(env_ids):
                return
            self.states[env_ids] = random_openings(self.game, len(env_ids), self.plies, self.rng)
            self.sides[env_ids] = self.rng.integers(2, size=len(env_ids))
            env_ids = env_ids[self._reply(env_ids)]
        raise UserError(f"Games of {self.game.name} end before the learner has a move.")

    def _look(self, env_ids: Integers) -> None:
        game, frame, states = self.game, self.frame, self.states[env_ids]
        moves = game.legal(states)
        frame.observations[env_ids] = game.encode(states) * game.board.scale
        frame.masks[env_ids] = False
        frame.masks[env_ids[moves.owners], moves.codes % game.slots] = True

    def _reset(self, seeds: NDArray[np.uint64]) -> None:
        self.rng, everyone = np.random.default_rng(seeds), np.arange(len(self.sides))
        self._restart(everyone)
        self._look(everyone)

    def _step(self, active: Booleans) -> bool:
        game, frame, env_ids = self.game, self.frame, np.flatnonzero(active)
        if not len(env_ids):
            return True
        moves = game.legal(states := self.states[env_ids])
        meant = moves.codes % game.slots == frame.actions[env_ids, 0][moves.owners]
        self.states[env_ids] = game.play(states, moves.codes[moves.best(meant.astype(float))])
        frame.terminated[env_ids] = over = self._reply(env_ids)
        ended, frame.rewards[env_ids] = env_ids[over], 0.0
        frame.rewards[ended] = game.status(self.states[ended]).outcomes * (
            1 - 2 * self.sides[ended]
        )
        self._restart(ended)
        self._look(env_ids)
        return bool(compiled(record_steps)(frame, self.stats, env_ids))

    def picture(self) -> NDArray[np.uint8]:
        raise UserError("A game has no video. Watch it with `rlapps games play`.")

    def state(self) -> State:
        own = {"states": self.game.pack(self.states), "rng": packed(self.rng.bit_generator.state)}
        return super().state() | own | {"sides": self.sides}

    def restore(self, state: State) -> bool:
        copy_into(super().state() | {"sides": self.sides}, state)
        self.states = self.game.unpack(state["states"])
        self.rng.bit_generator.state = unpacked(state["rng"])
        return True

    def close(self) -> None:
        """Arrays need no closing."""
